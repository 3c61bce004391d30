//! Codecs that are composed of other codecs.

use std::{hash::Hash, marker::PhantomData, path::Path};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Codec, Definitions, report_mismatch, scalar::Name};
use crate::scenario::{
    Spanned,
    reader::Reader,
    tree::{Entry, Kind, Node},
};

/// The value of a key that may be left out.
impl<F: Codec> Codec for Option<F> {
    type Value = Option<F::Value>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        F::read(node, reader).map(Some)
    }

    fn write(value: &Self::Value, directory: &Path) -> Value {
        value.as_ref().map(|value| F::write(value, directory)).into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        F::schema(definitions)
    }
}

/// Attaches the source span to a value.
pub(in crate::scenario) struct WithSpan<F>(PhantomData<F>);

impl<F: Codec> Codec for WithSpan<F> {
    type Value = Spanned<F::Value>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        let span = reader.label_span;
        F::read(node, reader).map(|value| Spanned { place: span, value })
    }

    fn write(value: &Self::Value, directory: &Path) -> Value {
        F::write(value, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        F::schema(definitions)
    }
}

/// A list. A single item is read as a list of one, and is also written that way if `SHORTHAND_KEY` is true.
pub(in crate::scenario) struct List<F, const SHORTHAND_KEY: bool = false>(PhantomData<F>);

pub(in crate::scenario) type OneOrMore<F> = List<F, true>;

impl<F: Codec, const SHORTHAND_KEY: bool> Codec for List<F, SHORTHAND_KEY> {
    type Value = Vec<F::Value>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        // An empty `has:` is a mistake, whereas an empty `steps:` is a valid empty list.
        let items = if SHORTHAND_KEY && node.is_null() { std::slice::from_ref(node) } else { node.items() };
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            reader.label_span = item.span;
            values.extend(F::read(item, reader));
        }
        Some(values)
    }

    fn write(values: &Self::Value, directory: &Path) -> Value {
        match &values[..] {
            [only] if SHORTHAND_KEY => F::write(only, directory),
            _ => values.iter().map(|value| F::write(value, directory)).collect(),
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        let item = F::schema(definitions);
        json!({"anyOf": [{"type": "array", "items": item}, item]})
    }
}

/// The entries of a map. Null stands for an empty one.
pub(super) fn read_entries<'a>(node: &'a Node, reader: &mut Reader) -> Option<&'a [Entry]> {
    match &node.kind {
        Kind::Map(entries) => Some(entries),
        _ if node.is_null() => Some(&[]),
        _ => report_mismatch(node, "a map", reader),
    }
}

pub(super) fn read_entry<F: Codec>(entry: &Entry, reader: &mut Reader) -> Option<F::Value> {
    reader.label_span = entry.span();
    F::read(&entry.value, reader)
}

/// A map with user-defined keys. `K` is the codec of the keys, and `F` that of the values.
pub(super) struct MapCodec<F, K = Name>(PhantomData<(F, K)>);

impl<F: Codec, K: Codec<Value: Hash + Eq + ToString>> Codec for MapCodec<F, K> {
    type Value = IndexMap<K::Value, F::Value>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        let entries = read_entries(node, reader)?;
        let mut table = IndexMap::with_capacity(entries.len());
        for entry in entries {
            let key = Node { span: entry.key_span, kind: Kind::Scalar { text: entry.key.clone(), is_unquoted: false } };
            table.extend(K::read(&key, reader).zip(read_entry::<F>(entry, reader)));
        }
        Some(table)
    }

    fn write(table: &Self::Value, directory: &Path) -> Value {
        table.iter().map(|(key, value)| (key.to_string(), F::write(value, directory))).collect()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({"type": ["object", "null"], "additionalProperties": F::schema(definitions)})
    }
}

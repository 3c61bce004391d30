//! Maps with a fixed set of keys.

use std::{marker::PhantomData, path::Path};

use serde_json::{Map, Value, json};

use super::{Codec, Definitions, collection::read_entries, define_schema, explain_missing_space};
use crate::scenario::{
    reader::{Reader, quote_text},
    suggest::{format_choices, suggest_name},
    tree::{Entry, Kind, Node, explain_confusable_character},
};

/// One key of the record `R`. [`key!`] makes it.
pub(in crate::scenario) struct Key<R> {
    pub name: &'static str,
    pub description: &'static str,
    pub read: fn(&mut R, &Entry, &mut Reader),
    /// Returns `None` if the field equals that of the second argument, the default record, if one is given.
    pub write: fn(&R, Option<&R>, &Path) -> Option<Value>,
    pub schema: fn(&mut Definitions) -> Value,
}

/// `key!("name", field: Form, "What it means.")`
macro_rules! key {
    ($name:literal, $($field:tt).+ : $codec:ty, $description:expr) => {
        $crate::scenario::codec::record::Key {
            name: $name,
            description: $description,
            read: |record, entry, reader| {
                if let Some(value) = $crate::scenario::codec::collection::read_entry::<$codec>(entry, reader) {
                    record.$($field).+ = value;
                }
            },
            write: |record, defaults, directory| {
                let is_default = defaults.is_some_and(|defaults| record.$($field).+ == defaults.$($field).+);
                (!is_default).then(|| <$codec>::write(&record.$($field).+, directory))
            },
            schema: <$codec>::schema,
        }
    };
}
pub(super) use key;

/// A struct that is written as a map. Keys that are left out keep the values of its `Default`.
pub(in crate::scenario) trait Record: Default + 'static {
    /// The record's name in messages and in the schema.
    const NAME: &str;
    const KEYS: &[Key<Self>];
    const REQUIRED: &[&str] = &[];
    /// The key that receives the value if a scalar is given instead of the map.
    const SHORTHAND_KEY: Option<&str> = None;

    /// Validates combinations of keys. Called only if every key was read without an error.
    fn finish(&mut self, _node: &Node, _reader: &mut Reader) {}
}

impl<R: Record> Codec for R {
    type Value = R;

    fn read(node: &Node, reader: &mut Reader) -> Option<R> {
        read_into_record(R::default(), node, reader)
    }

    fn write(record: &R, directory: &Path) -> Value {
        let defaults = R::default();
        let written = R::KEYS.iter().filter_map(|key| {
            let optional_defaults = (!R::REQUIRED.contains(&key.name)).then_some(&defaults);
            Some((key.name.to_owned(), (key.write)(record, optional_defaults, directory)?))
        });
        written.collect::<Map<_, _>>().into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        define_schema(R::NAME, definitions, |definitions| {
            let properties: Map<_, _> = R::KEYS
                .iter()
                .map(|key| (key.name.to_owned(), add_description(key.description, (key.schema)(definitions))))
                .collect();
            let shorthand = R::SHORTHAND_KEY.map(|name| properties[name].clone());
            let mut map = json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
            if !R::REQUIRED.is_empty() {
                map["type"] = "object".into();
                map["required"] = R::REQUIRED.into();
            }
            match shorthand {
                Some(shorthand) => json!({"anyOf": [map, shorthand]}),
                None => map,
            }
        })
    }
}

pub(super) fn add_description(description: &str, mut schema: Value) -> Value {
    // Draft 7 ignores the siblings of `$ref`.
    if schema.get("$ref").is_some() {
        schema = json!({"allOf": [schema]});
    }
    schema["description"] = description.into();
    schema
}

/// Writes `record` as a scalar if only its shorthand key is set, and otherwise as a map.
fn write_shorthand<R: Record>(record: &R, directory: &Path) -> Value {
    let mut map = R::write(record, directory);
    let has_one_key = map.as_object().is_some_and(|keys| keys.len() == 1);
    R::SHORTHAND_KEY.filter(|_| has_one_key).and_then(|name| map.get_mut(name)).map(Value::take).unwrap_or(map)
}

/// Reads the keys of `node` into `record`.
pub(super) fn read_into_record<R: Record>(mut record: R, node: &Node, reader: &mut Reader) -> Option<R> {
    let shorthand;
    let entries = match (R::SHORTHAND_KEY, &node.kind) {
        (Some(name), Kind::Scalar { .. }) if !node.is_blank() => {
            shorthand = [Entry { key: name.into(), key_span: node.span, value: node.clone() }];
            &shorthand
        }
        _ => read_entries(node, reader)?,
    };
    let (label_span, problems) = (reader.label_span, reader.problems.len());
    let has = |name: &str| entries.iter().any(|entry| *entry.key == *name);
    let mut suggested_keys = Vec::new();
    for entry in entries {
        if let Some(key) = R::KEYS.iter().find(|key| *key.name == *entry.key) {
            (key.read)(&mut record, entry, reader);
        } else if let Some(index) = report_unknown_key(entry, R::NAME, R::KEYS.iter().map(|key| key.name), reader) {
            let key = &R::KEYS[index];
            suggested_keys.push(key.name);
            if !has(key.name) {
                suppress_errors(reader, |reader| (key.read)(&mut record, entry, reader));
            }
        }
    }
    for name in R::REQUIRED.iter().filter(|name| !has(name) && !suggested_keys.contains(name)) {
        reader.report(node.span, format!("{} needs the key `{name}`", add_article(R::NAME)), None);
    }
    reader.label_span = label_span;
    if reader.problems.len() == problems && !reader.is_error_limit_reached() {
        record.finish(node, reader);
    }
    Some(record)
}

/// Reports the key, and returns the index of the one that was probably meant.
pub(super) fn report_unknown_key<'a>(
    entry: &Entry,
    record_name: &str,
    mut known: impl Iterator<Item = &'a str> + Clone,
    reader: &mut Reader,
) -> Option<usize> {
    if reader.is_error_limit_reached() {
        return None;
    }
    let suggestion = suggest_name(&entry.key, known.clone());
    let help = match explain_confusable_character(&entry.key).or_else(|| explain_missing_space(&entry.key)) {
        Some(help) => help.to_owned(),
        None if suggestion.is_none() && entry.value.is_blank() && entry.key.contains(' ') => {
            "text with a comma needs quotes between `{` and `}`".to_owned()
        }
        None => format_choices(&entry.key, "keys", known.clone()),
    };
    reader.report(
        entry.key_span,
        format!("unknown key {} in {}", quote_text(&entry.key), add_article(record_name)),
        Some(help),
    );
    known.position(|name| Some(name) == suggestion)
}

/// Runs `read` and discards its errors. A misspelled key is read as the suggested one, to avoid follow-up errors.
pub(super) fn suppress_errors<T>(reader: &mut Reader, read: impl FnOnce(&mut Reader) -> T) -> T {
    let problems = reader.problems.len();
    let value = read(reader);
    reader.problems.truncate(problems);
    value
}

fn add_article(name: &str) -> String {
    match name.as_bytes()[0] {
        b'`' => name.to_owned(),
        b'a' | b'e' | b'i' | b'o' | b'u' | b'A'..=b'Z' => format!("an {name}"),
        _ => format!("a {name}"),
    }
}

/// A value that is converted from and to an intermediate [`Record`], because its YAML has a different structure.
pub(super) trait FromRecord: Sized {
    type Keys: Record;

    /// Reports what is wrong with the combination of keys.
    fn from_keys(keys: Self::Keys, node: &Node, reader: &mut Reader) -> Option<Self>;

    fn to_keys(&self, directory: &Path) -> Self::Keys;
}

pub(super) struct RecordCodec<S>(PhantomData<S>);

impl<S: FromRecord> Codec for RecordCodec<S> {
    type Value = S;

    fn read(node: &Node, reader: &mut Reader) -> Option<S> {
        let problems = reader.problems.len();
        let keys = S::Keys::read(node, reader)?;
        if reader.problems.len() == problems {
            S::from_keys(keys, node, reader)
        } else {
            suppress_errors(reader, |reader| S::from_keys(keys, node, reader))
        }
    }

    fn write(value: &S, directory: &Path) -> Value {
        write_shorthand(&value.to_keys(directory), directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        S::Keys::schema(definitions)
    }
}

/// A record that is printed as a scalar where it can be.
pub(super) struct ShorthandCodec<R>(PhantomData<R>);

impl<R: Record> Codec for ShorthandCodec<R> {
    type Value = R;

    fn read(node: &Node, reader: &mut Reader) -> Option<R> {
        R::read(node, reader)
    }

    fn write(record: &R, directory: &Path) -> Value {
        write_shorthand(record, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        R::schema(definitions)
    }
}

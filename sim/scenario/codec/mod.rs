//! The YAML codecs of a scenario's parts. Each codec reads a value, writes it and provides its JSON Schema.

mod collection;
mod expect;
mod http;
mod record;
mod scalar;
mod script;
mod setup;
mod step;
mod turn;

use std::path::Path;

use serde_json::{Map, Value, json};

pub use self::scalar::parse_duration;
pub(super) use self::{
    collection::{OneOrMore, WithSpan},
    scalar::{Json, Text},
};
use super::{
    Scenario, emit, paths,
    reader::{Reader, quote_text},
    tree::{BARE_TILDE_MESSAGE, Kind, Node, QUOTE_TILDE_HELP, explain_confusable_character},
};

/// The named parts of the JSON Schema.
pub(super) type Definitions = Map<String, Value>;

/// Converts a value from and to YAML.
pub(super) trait Codec {
    type Value;

    /// Reports every problem to `reader`. It may still return a value then, so that later checks can go on.
    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value>;

    /// `directory` is the absolute directory of the file that is being written.
    fn write(value: &Self::Value, directory: &Path) -> Value;

    fn schema(definitions: &mut Definitions) -> Value;
}

/// The scenario as one YAML file, without includes or aliases, to be saved in `directory`.
pub fn to_yaml(scenario: &Scenario, directory: &Path) -> String {
    let keys = Scenario::write(scenario, &paths::to_absolute(directory));
    emit::format_document(keys.as_object().expect("a scenario is written as a map"))
}

/// The JSON Schema of a scenario file.
pub fn schema() -> Value {
    let mut definitions = Definitions::new();
    Scenario::schema(&mut definitions);
    let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "dsh-sim scenario"});
    for (key, value) in definitions.shift_remove("scenario").iter().filter_map(Value::as_object).flatten() {
        schema[key] = value.clone();
    }
    schema["definitions"] = definitions.into();
    schema
}

/// A reference to the definition `name`, which is made on first use. It may refer to itself.
fn define_schema(name: &str, definitions: &mut Definitions, make: impl FnOnce(&mut Definitions) -> Value) -> Value {
    let name = name.replace('`', "").replace(' ', "-");
    if !definitions.contains_key(&name) {
        definitions.insert(name.clone(), Value::Null);
        definitions[&name] = make(definitions);
    }
    json!({"$ref": format!("#/definitions/{name}")})
}

/// Reports that `node` is not of the `expected` kind.
fn report_mismatch<T>(node: &Node, expected: &str, reader: &mut Reader) -> Option<T> {
    let (found, help) = match &node.kind {
        _ if node.as_unquoted() == Some("~") => {
            return reader.reject_with_help(node.span, BARE_TILDE_MESSAGE, QUOTE_TILDE_HELP);
        }
        _ if node.is_blank() => ("nothing".to_owned(), (expected == "text").then_some("write \"\" for an empty text")),
        _ if node.is_null() => ("null".to_owned(), (expected == "text").then_some("the word needs quotes to be text")),
        Kind::Scalar { text, .. } => {
            (quote_text(text), explain_confusable_character(text).or_else(|| explain_missing_space(text)))
        }
        Kind::List(_) => {
            ("a list".to_owned(), (expected == "text").then_some("text that starts with `[` needs quotes"))
        }
        Kind::Map(_) => (
            "a map".to_owned(),
            (expected == "text").then_some("text that starts with `{` or contains `: ` needs quotes"),
        ),
    };
    reader.report(node.span, format!("expected {expected}, found {found}"), help.map(str::to_owned));
    None
}

fn explain_missing_space(text: &str) -> Option<&'static str> {
    let (key, _) = text.split_once(':')?;
    key.chars().all(|c| c.is_ascii_alphabetic() || c == '_').then_some("YAML needs a space after `:`")
}

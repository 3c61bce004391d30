//! TypeScript declarations from JSON Schema, for the keywords that this crate's schemas use.

use indexmap::IndexSet;
use serde_json::{Map, Value};

const GENERATED_FILE_HEADER: &str = "// Generated from the Rust types. To update it: dsh-sim types > npm/types.d.ts\n";

#[derive(Default)]
pub struct Declarations(String);

impl Declarations {
    /// Declares the type `name`, and its `definitions` in a namespace of the same name. Arrays are read-only.
    pub fn add_input(&mut self, name: &str, schema: &Value) {
        let formatter = TypeFormatter { namespace: Some(name) };
        self.0 += &formatter.format_declaration(name, schema, 0);
        if let Some(definitions) = schema["definitions"].as_object() {
            let members = definitions.iter().map(|(name, schema)| formatter.format_declaration(name, schema, 1));
            self.0 += &format!("\nexport namespace {name} {{{}}}\n", members.collect::<String>());
        }
    }

    pub fn add_outputs(&mut self, definitions: &Map<String, Value>) {
        let formatter = TypeFormatter { namespace: None };
        self.0.extend(definitions.iter().map(|(name, schema)| formatter.format_declaration(name, schema, 0)));
    }

    pub fn finish(self) -> String {
        GENERATED_FILE_HEADER.to_owned() + &self.0
    }
}

struct TypeFormatter<'a> {
    /// The namespace of an input type. `None` for outputs.
    namespace: Option<&'a str>,
}

impl TypeFormatter<'_> {
    fn format_declaration(&self, name: &str, schema: &Value, depth: usize) -> String {
        let (comment, indent) = (format_comment(schema, depth), "  ".repeat(depth));
        format!("\n{comment}{indent}export type {} = {}\n", to_pascal_case(name), self.format_type(schema, depth))
    }

    fn format_type(&self, schema: &Value, depth: usize) -> String {
        Vec::from_iter(self.list_union_members(schema, depth)).join(" | ")
    }

    /// The members of the union that `schema` describes.
    fn list_union_members(&self, schema: &Value, depth: usize) -> IndexSet<String> {
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        if let Some(reference) = schema["$ref"].as_str() {
            let name = to_pascal_case(reference.rsplit('/').next().unwrap_or(reference));
            return [self.namespace.map_or_else(|| name.clone(), |namespace| format!("{namespace}.{name}"))].into();
        }
        if schema.get("const").is_some() || schema.get("enum").is_some() {
            return schema.get("const").into_iter().chain(list("enum")).map(Value::to_string).collect();
        }
        let kinds = schema["type"].as_str().into_iter().chain(list("type").filter_map(Value::as_str));
        let mut operands: Vec<IndexSet<_>> =
            vec![kinds.map(|kind| self.format_json_type(kind, schema, depth)).collect()];
        operands.extend(list("allOf").map(|schema| self.list_union_members(schema, depth)));
        operands
            .push(list("anyOf").chain(list("oneOf")).flat_map(|item| self.list_union_members(item, depth)).collect());
        operands.retain(|operand| !operand.is_empty());
        match operands.len() {
            0 => ["unknown".to_owned()].into(),
            1 => operands.remove(0),
            _ => [Vec::from_iter(operands.into_iter().map(format_operand)).join(" & ")].into(),
        }
    }

    fn format_json_type(&self, kind: &str, schema: &Value, depth: usize) -> String {
        match (kind, &schema["items"]) {
            ("integer", _) => "number".into(),
            ("object", _) => self.format_object(schema, depth),
            ("array", Value::Array(items)) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|item| self.format_type(item, depth))).join(", "))
            }
            ("array", item) if self.namespace.is_some() => format!("ReadonlyArray<{}>", self.format_type(item, depth)),
            ("array", item) => format_operand(self.list_union_members(item, depth)) + "[]",
            _ => kind.into(),
        }
    }

    fn format_object(&self, schema: &Value, depth: usize) -> String {
        let Some(properties) = schema["properties"].as_object() else {
            return format!("{{ [key: string]: {} }}", self.format_type(&schema["additionalProperties"], depth));
        };
        let indent = "  ".repeat(depth);
        let format_property = |(name, property): (&String, &Value)| {
            let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|item| item == name));
            let is_identifier = name.chars().all(|c| c.is_ascii_alphabetic());
            let key = if is_identifier { name.clone() } else { Value::from(&**name).to_string() };
            let (comment, modifier) = (format_comment(property, depth + 1), if is_required { "" } else { "?" });
            format!("{comment}{indent}  {key}{modifier}: {}\n", self.format_type(property, depth + 1))
        };
        format!("{{\n{}{indent}}}", properties.iter().map(format_property).collect::<String>())
    }
}

/// Joins `alternatives`, in parentheses if there are several.
fn format_operand(alternatives: IndexSet<String>) -> String {
    let (count, union) = (alternatives.len(), Vec::from_iter(alternatives).join(" | "));
    if count > 1 { format!("({union})") } else { union }
}

fn format_comment(schema: &Value, depth: usize) -> String {
    let format =
        |text: &str| format!("{}/** {} */\n", "  ".repeat(depth), text.replace('\n', " ").replace("*/", "*\\/"));
    schema["description"].as_str().map(format).unwrap_or_default()
}

fn to_pascal_case(name: &str) -> String {
    name.split(|c: char| !c.is_ascii_alphanumeric()).map(capitalize).collect()
}

pub(super) fn capitalize(word: &str) -> String {
    let mut characters = word.chars();
    characters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(characters).collect()
}

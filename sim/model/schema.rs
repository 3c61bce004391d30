//! Validates DSH's subset of JSON Schema, with DSH's messages, and model providers' requirements for tool parameters.

use std::fmt;

use serde_json::Map;

use crate::engine::{Json, get_member};

type Node = Map<String, Json>;

const JSON_SCHEMA_TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const SCALAR_TYPES: &[&str] = JSON_SCHEMA_TYPES.split_at(2).1;
const ANNOTATION_KEYWORDS: [&str; 4] = ["description", "title", "default", "examples"];
/// Each type-specific keyword, with the types that it applies to.
const TYPE_KEYWORDS: [(&str, &[&str]); 6] = [
    ("properties", &["object"]),
    ("required", &["object"]),
    ("additionalProperties", &["object"]),
    ("items", &["array"]),
    ("enum", SCALAR_TYPES),
    ("const", SCALAR_TYPES),
];
const MAX_NAME_LENGTH: usize = 64;

/// Returns the reasons why `tools.register` rejects an output `schema`.
pub fn find_subset_violations(schema: &Json) -> Vec<String> {
    let mut problems = Vec::new();
    check_schema_subset(schema, &Path::Root("schema"), &mut problems);
    problems
}

/// Validates `value` against a `schema` of the subset. `root` is `value` for output, and empty for arguments.
pub fn find_violations(schema: &Json, value: &Json, root: &str) -> Vec<String> {
    let mut problems = Vec::new();
    check_value(schema, value, &Path::Root(root), &mut problems);
    problems
}

/// Returns the reasons why a model request with this tool would fail. Any valid JSON Schema with an object root passes.
pub fn find_parameter_problems(name: &str, parameters: Option<&Json>) -> Vec<String> {
    let mut problems = Vec::new();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_allowed) {
        problems.push(format!("the name must be 1 to {MAX_NAME_LENGTH} letters, digits, underscores or dashes"));
    }
    match parameters {
        None => problems.push("parameters is missing, or is not lossless JSON".into()),
        Some(schema) if schema["type"] == "object" => {
            check_request_schema(schema, &Path::Root("parameters"), &mut problems)
        }
        Some(Json::Object(map)) if !map.is_empty() && map.values().all(is_property_spec) => problems.push(
            "parameters is a map from name to spec, which only defineTool accepts; \
             tools.register needs a JSON Schema of type \"object\""
                .into(),
        ),
        Some(_) => problems.push("parameters must be a JSON Schema of type \"object\"".into()),
    }
    problems
}

fn is_property_spec(spec: &Json) -> bool {
    spec["type"].is_string() || spec["oneOf"].is_array()
}

/// A path into a JSON value, formatted only for an error message.
enum Path<'a> {
    Root(&'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root("") => f.write_str("arguments"),
            Self::Root(name) | Self::Key(Self::Root(""), name) => f.write_str(name),
            Self::Key(parent, key) => write!(f, "{parent}.{key}"),
            Self::Index(Self::Root(""), index) => write!(f, "[{index}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

fn has_type(value: &Json, name: &str) -> bool {
    match name {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "boolean" => value.is_boolean(),
        _ => value.is_null(),
    }
}

fn is_same_scalar(a: &Json, b: &Json) -> bool {
    a == b || (a.is_number() && a.as_f64() == b.as_f64())
}

fn as_strings(list: &Json) -> Option<Vec<&str>> {
    list.as_array()?.iter().map(Json::as_str).collect()
}

fn check_schema_subset(schema: &Json, path: &Path, problems: &mut Vec<String>) {
    let Some(node) = schema.as_object() else { return problems.push(format!("{path} must be a schema object")) };
    for key in node.keys().map(String::as_str) {
        if !matches!(key, "type" | "oneOf")
            && !ANNOTATION_KEYWORDS.contains(&key)
            && TYPE_KEYWORDS.iter().all(|row| row.0 != key)
        {
            problems.push(format!(
                "{path}.{key} is not a supported keyword \
                 (subset: type/oneOf/properties/required/additionalProperties/items/enum/const + annotations)"
            ));
        }
    }
    for key in ["description", "title"] {
        if node.get(key).is_some_and(|text| !text.is_string()) {
            problems.push(format!("{path}.{key} must be a string"));
        }
    }
    let type_keywords = TYPE_KEYWORDS.iter().filter(|(key, _)| node.contains_key(*key));
    match (node.get("type"), node.get("oneOf")) {
        (Some(_), Some(_)) => problems.push(format!("{path} cannot declare both type and oneOf")),
        (None, None) => problems.extend(type_keywords.map(|(key, _)| format!("{path}.{key} requires type or oneOf"))),
        (None, Some(branches)) => {
            match branches.as_array().filter(|branches| branches.len() >= 2) {
                Some(branches) => branches.iter().enumerate().for_each(|(index, branch)| {
                    check_schema_subset(branch, &Path::Index(&Path::Key(path, "oneOf"), index), problems);
                }),
                None => problems.push(format!("{path}.oneOf must be an array of at least two schemas")),
            }
            problems.extend(type_keywords.map(|(key, _)| format!("{path}.{key} is not supported beside oneOf")));
        }
        (Some(Json::String(name)), None) if JSON_SCHEMA_TYPES.contains(&name.as_str()) => {
            let inapplicable_keywords = type_keywords.filter(|(_, types)| !types.contains(&name.as_str()));
            problems.extend(
                inapplicable_keywords.map(|(key, _)| format!("{path}.{key} is not supported on type \"{name}\"")),
            );
            match name.as_str() {
                "object" => check_object_keywords(node, path, problems),
                "array" => node.get("items").into_iter().for_each(|items| {
                    check_schema_subset(items, &Path::Key(path, "items"), problems);
                }),
                scalar => check_scalar_keywords(node, scalar, path, problems),
            }
        }
        (Some(Json::Array(_)), None) => {
            problems.push(format!("{path}.type must be a single type string (type arrays are not supported)"));
        }
        (Some(_), None) => problems.push(format!("{path}.type must be one of {}", JSON_SCHEMA_TYPES.join("/"))),
    }
}

fn check_object_keywords(node: &Node, path: &Path, problems: &mut Vec<String>) {
    let properties = node.get("properties");
    match properties {
        Some(Json::Object(properties)) => properties.iter().for_each(|(key, property)| {
            check_schema_subset(property, &Path::Key(&Path::Key(path, "properties"), key), problems);
        }),
        Some(_) => problems.push(format!("{path}.properties must be an object of schemas")),
        None => {}
    }
    match node.get("required").map(as_strings) {
        Some(Some(required)) => problems.extend(
            required
                .iter()
                .filter(|key| properties.and_then(|properties| properties.get(key)).is_none())
                .map(|key| format!("{path}.required names \"{key}\" which is not in properties")),
        ),
        Some(None) => problems.push(format!("{path}.required must be an array of strings")),
        None => {}
    }
    if node.get("additionalProperties").is_some_and(|open| !open.is_boolean()) {
        problems.push(format!("{path}.additionalProperties must be a boolean"));
    }
}

fn check_scalar_keywords(node: &Node, name: &str, path: &Path, problems: &mut Vec<String>) {
    let is_valid_enum = |list: &&Vec<Json>| !list.is_empty() && list.iter().all(|item| has_type(item, name));
    let allowed = node.get("enum").map(|list| list.as_array().filter(is_valid_enum));
    if let Some(None) = allowed {
        problems.push(format!("{path}.enum must be a non-empty array of {name} values"));
    }
    let Some(constant) = node.get("const") else { return };
    if !has_type(constant, name) {
        problems.push(format!("{path}.const must be a {name} value"));
    } else if allowed.flatten().is_some_and(|list| !list.iter().any(|item| is_same_scalar(item, constant))) {
        problems.push(format!("{path}.const must be one of {path}.enum when both are declared"));
    }
}

fn check_value(schema: &Json, value: &Json, path: &Path, problems: &mut Vec<String>) {
    if let Some(branches) = get_member(schema, "oneOf").as_array() {
        let matched = branches.iter().filter(|branch| find_violations(branch, value, "").is_empty()).count();
        if matched != 1 {
            problems.push(format!("\"{path}\" must match exactly one oneOf branch (matched {matched})"));
        }
        return;
    }
    let Some(name) = get_member(schema, "type").as_str() else { return };
    if !has_type(value, name) {
        let article = match name {
            "null" => "",
            "object" | "array" | "integer" => "an ",
            _ => "a ",
        };
        return problems.push(format!("\"{path}\" must be {article}{name}"));
    }
    match value {
        Json::Object(members) => check_members(schema, members, path, problems),
        Json::Array(items) => {
            let item_schema = get_member(schema, "items");
            for (index, item) in items.iter().enumerate() {
                check_value(item_schema, item, &Path::Index(path, index), problems);
            }
        }
        _ => match (get_member(schema, "enum"), schema.get("const")) {
            (list @ Json::Array(allowed), _) if !allowed.iter().any(|item| is_same_scalar(item, value)) => {
                problems.push(format!("\"{path}\" must be one of {list}"));
            }
            (_, Some(constant)) if !is_same_scalar(constant, value) => {
                problems.push(format!("\"{path}\" must be {constant}"))
            }
            _ => {}
        },
    }
}

fn check_members(schema: &Json, members: &Node, path: &Path, problems: &mut Vec<String>) {
    for key in get_member(schema, "required").as_array().into_iter().flatten().filter_map(Json::as_str) {
        if !members.contains_key(key) {
            problems.push(format!("missing required property \"{}\"", Path::Key(path, key)));
        }
    }
    let properties = get_member(schema, "properties");
    for (key, property) in properties.as_object().into_iter().flatten() {
        if let Some(given) = members.get(key) {
            check_value(property, given, &Path::Key(path, key), problems);
        }
    }
    if *get_member(schema, "additionalProperties") == false {
        problems.extend(members.keys().filter(|key| properties.get(key).is_none()).map(|key| {
            format!("\"{}\" is not a declared property (additionalProperties: false)", Path::Key(path, key))
        }));
    }
}

/// Finds what no draft of JSON Schema allows. Keywords outside DSH's subset are passed on to the provider untouched.
fn check_request_schema(schema: &Json, path: &Path, problems: &mut Vec<String>) {
    let node = match schema {
        Json::Object(node) => node,
        Json::Bool(_) => return,
        _ => return problems.push(format!("{path} must be a schema object")),
    };
    for (key, member) in node {
        let member_path = Path::Key(path, key);
        let is_type = |name: &Json| name.as_str().is_some_and(|name| JSON_SCHEMA_TYPES.contains(&name));
        match (key.as_str(), member) {
            ("type", Json::Array(names)) if names.iter().all(is_type) => {}
            ("type", name) if !is_type(name) => problems.push(format!("{member_path} is {name}, which is no JSON Schema type")),
            ("required", Json::Bool(_)) => problems.push(format!(
                "{member_path} is a boolean, as in defineTool's form; JSON Schema lists required names on the parent object"
            )),
            ("required", list) if as_strings(list).is_none() => problems.push(format!("{member_path} must be an array of strings")),
            ("properties" | "$defs" | "definitions", Json::Object(schemas)) => {
                schemas.iter().for_each(|(name, schema)| check_request_schema(schema, &Path::Key(&member_path, name), problems));
            }
            ("properties", _) => problems.push(format!("{member_path} must be an object of schemas")),
            ("oneOf" | "anyOf" | "allOf" | "items", Json::Array(schemas)) => {
                for (index, schema) in schemas.iter().enumerate() {
                    check_request_schema(schema, &Path::Index(&member_path, index), problems);
                }
            }
            ("oneOf" | "anyOf" | "allOf" | "enum", list) if !list.is_array() => {
                problems.push(format!("{member_path} must be an array"));
            }
            ("items" | "additionalProperties", schema) => check_request_schema(schema, &member_path, problems),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({}), "")]
    #[case(json!([]), "schema must be a schema object")]
    #[case(json!({"type": ["string"]}), "schema.type must be a single type string (type arrays are not supported)")]
    #[case(json!({"oneOf": [{}], "enum": []}),
        "schema.oneOf must be an array of at least two schemas; schema.enum is not supported beside oneOf")]
    #[case(json!({"type": "object", "required": ["b"], "properties": {"a": {"type": "string", "required": true}}}),
        "schema.properties.a.required is not supported on type \"string\"; \
         schema.required names \"b\" which is not in properties")]
    #[case(json!({"type": "integer", "enum": [1], "const": 2}),
        "schema.const must be one of schema.enum when both are declared")]
    fn subset_violations_are_reported(#[case] schema: Json, #[case] expected: &str) {
        assert_eq!(find_subset_violations(&schema).join("; "), expected);
    }

    #[rstest]
    #[case("", json!("{"), "\"arguments\" must be an object")]
    #[case("", json!({"n": [1.0, 1.5]}), "\"n[1]\" must be an integer")]
    #[case("value", json!({"x": 1, "k": "c"}),
        "missing required property \"value.n\"; \"value.k\" must be one of [\"a\",\"b\"]; \
         \"value.x\" is not a declared property (additionalProperties: false)")]
    #[case("value", json!({"n": [], "k": "a"}), "")]
    fn values_are_validated_against_schema(#[case] root: &str, #[case] value: Json, #[case] expected: &str) {
        let schema = json!({"type": "object", "required": ["n"], "additionalProperties": false, "properties": {
            "n": {"type": "array", "items": {"type": "integer"}},
            "k": {"type": "string", "enum": ["a", "b"]},
        }});
        assert_eq!(find_violations(&schema, &value, root).join("; "), expected);
    }

    #[rstest]
    #[case("a.b", json!({"type": "object"}), "the name must be")]
    #[case("t", json!({}), "must be a JSON Schema of type")]
    #[case("t", json!({"type": {"type": "string"}}), "only defineTool accepts")]
    #[case("t", json!({"type": "object", "properties": {"a": {"required": true}}}), "a.required is a boolean")]
    #[case("t", json!({"type": "object", "properties": {"a": {"items": {"type": "json"}}}}), "no JSON Schema type")]
    fn invalid_parameters_are_rejected(#[case] name: &str, #[case] parameters: Json, #[case] expected: &str) {
        let problems = find_parameter_problems(name, Some(&parameters));
        assert_matches!(&problems[..], [problem] if problem.contains(expected));
    }

    #[test]
    fn parameters_may_exceed_subset() {
        let parameters = json!({"type": "object", "$schema": "x", "required": ["undeclared"], "properties": {
            "type": {"type": ["string", "null"], "minLength": 1},
            "required": {"anyOf": [{"$ref": "#"}, true], "additionalProperties": {"type": "number"}},
        }});
        assert_eq!(find_parameter_problems("mcp__a-b", Some(&parameters)), [""; 0]);
    }
}

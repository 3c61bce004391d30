//! Arguments for a tool, made from its JSON Schema and from what its parameters are called.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::base_scenario::{SAMPLE_FILE, SEARCH_TERM};

/// How many values of one `enum` are tried, how many items or characters a minimum may ask for, and how deep to go.
const MAX_ENUM_VALUES: usize = 8;
const MAX_GENERATED_ITEMS: u64 = 8;
const MAX_GENERATED_CHARS: u64 = 1000;
const MAX_DEPTH: usize = 5;

/// Texts with a conventional format, by the last word of the parameter's name.
const SAMPLES_BY_PARAMETER_NAME: [(&[&str], &str); 13] = [
    (&["branch", "ref", "base"], "main"),
    (&["color"], "#336699"),
    (&["cron"], "0 9 * * *"),
    (&["domain", "host", "hostname"], "example.com"),
    (&["duration", "every", "interval"], "5m"),
    (&["email"], "user@example.com"),
    (&["lang", "language", "locale"], "en"),
    (&["message", "subject"], "fix: update the notes"),
    (&["source", "src"], SAMPLE_FILE),
    (&["sql"], "SELECT 1"),
    (&["time"], "09:00"),
    (&["timezone"], "UTC"),
    (&["version"], "1.0.0"),
];

#[derive(Clone, Copy, PartialEq)]
enum PropertySelection {
    Required,
    All,
}

/// Only what is required, then everything, then each further value of the first `enum`, which often picks an action.
pub(super) fn generate_argument_variants(parameters: &Value) -> Vec<Value> {
    let (required_arguments, all_arguments) = (
        generate_object(parameters, PropertySelection::Required, 0),
        generate_object(parameters, PropertySelection::All, 0),
    );
    let enums = || {
        list_properties(parameters)
            .map(|(name, schema)| (name, list_choices(schema)))
            .filter(|(_, values)| !values.is_empty())
    };
    let action = enums().find(|(name, _)| required_arguments.get(name).is_some()).or_else(|| enums().next());
    let mut variants = vec![required_arguments.clone(), all_arguments.clone()];
    if let Some((name, choices)) = action {
        for choice in choices.iter().take(MAX_ENUM_VALUES).filter(|choice| **choice != all_arguments[name]) {
            let mut arguments = all_arguments.clone();
            arguments[name] = choice.clone();
            variants.push(arguments);
        }
    }
    variants.dedup();
    variants
}

/// The values of an `enum`, or else those that a text parameter's description lists as `a | b`, `a/b` or `"a", "b"`.
pub(super) fn list_choices(schema: &Value) -> Vec<Value> {
    if let Some(values) = schema["enum"].as_array() {
        return values.clone();
    }
    let description = schema["description"].as_str().filter(|_| schema["type"] == "string").unwrap_or_default();
    static CHOICE_LIST_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)[\w-]+(?: ?[|/] ?[\w-]+)+|['"`][\w-]+['"`]"#).expect("it is valid"));
    let lists = CHOICE_LIST_PATTERN.find_iter(description).flat_map(|list| list.as_str().split(['|', '/']));
    let listed = lists.map(|word| word.trim_matches([' ', '\'', '"', '`']));
    let listed: Vec<Value> = listed.map(Value::from).collect();
    if listed.len() > 1 { listed } else { Vec::new() }
}

fn list_properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn generate_object(schema: &Value, fill: PropertySelection, depth: usize) -> Value {
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let selected =
        list_properties(schema).filter(|(name, _)| is_required(name) || (fill == PropertySelection::All && depth < 3));
    Value::Object(
        selected
            .map(|(name, schema)| (name.clone(), generate_value(name, schema, fill, depth + 1)))
            .collect::<Map<_, _>>(),
    )
}

fn generate_value(name: &str, schema: &Value, fill: PropertySelection, depth: usize) -> Value {
    let declared = [&schema["const"], &schema["default"], &schema["examples"][0], &schema["enum"][0]];
    if let Some(declared) = declared.into_iter().find(|declared| !declared.is_null()) {
        return declared.clone();
    }
    if depth > MAX_DEPTH {
        return Value::Null;
    }
    if let Some(branch) = ["oneOf", "anyOf", "allOf"].into_iter().find_map(|key| schema[key].get(0)) {
        return generate_value(name, branch, fill, depth + 1);
    }
    let words = split_words(name);
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => generate_object(schema, fill, depth),
        Some("array") => {
            let count =
                schema["minItems"].as_u64().unwrap_or(1).clamp(1, if depth < 3 { MAX_GENERATED_ITEMS } else { 1 });
            Value::Array(vec![generate_value(name, &schema["items"], fill, depth + 1); count as usize])
        }
        Some("boolean") => json!(true),
        Some("null") => Value::Null,
        Some("integer" | "number") => generate_number(&words, schema),
        _ => json!(generate_string(&words, schema)),
    }
}

/// `filePaths` and `file_paths` are both `file`, `path`.
pub(super) fn split_words(name: &str) -> Vec<String> {
    let mut spaced_text = String::new();
    let mut follows_lowercase = false;
    for c in name.chars() {
        spaced_text.extend((c.is_uppercase() && follows_lowercase).then_some(' '));
        spaced_text.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = c.is_lowercase();
    }
    let singular = |word: &str| word.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(word).to_owned();
    spaced_text.split_whitespace().map(singular).collect()
}

pub(super) fn contains_keyword(words: &[String], any: &[&str]) -> bool {
    words.iter().any(|word| any.contains(&word.as_str()))
}

fn generate_number(words: &[String], schema: &Value) -> Value {
    // A duration of 1 would make the plugin poll or time out immediately.
    let preferred: f64 = if contains_keyword(words, &["ms", "milli", "millisecond"]) {
        30_000.0
    } else if contains_keyword(words, &["timeout", "interval", "second", "sec", "period"]) {
        30.0
    } else {
        1.0
    };
    let minimum = schema["minimum"].as_f64().or(schema["exclusiveMinimum"].as_f64().map(|minimum| minimum + 1.0));
    let number = preferred.max(minimum.unwrap_or(f64::MIN)).min(schema["maximum"].as_f64().unwrap_or(f64::MAX));
    if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
}

/// The first example in a description such as `The period, e.g. "5m"`.
fn find_example(description: &str) -> Option<&str> {
    static EXAMPLE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:[eE]\.g\.|[eE]xample|such as|如)[,:： ]*(?:["'`“「]([^"'`”」]+)|([A-Za-z0-9][A-Za-z0-9@/:._-]*[A-Za-z0-9]))"#)
            .expect("the pattern is valid")
    });
    EXAMPLE_PATTERN.captures(description)?.iter().skip(1).flatten().next().map(|example| example.as_str())
}

fn generate_string(words: &[String], schema: &Value) -> String {
    let format = schema["format"].as_str().unwrap_or("");
    let last = &words[words.len().saturating_sub(1)..];
    let description = schema["description"].as_str().unwrap_or_default();
    let description_contains_any = |words: &[&str]| words.iter().any(|word| description.to_lowercase().contains(word));
    let is_path = contains_keyword(last, &["file", "path", "filename", "filepath"]);
    let preferred = if contains_keyword(words, &["url", "uri", "endpoint"]) || matches!(format, "uri" | "url") {
        "https://example.com/"
    } else if contains_keyword(
        words,
        &["dir", "directory", "folder", "cwd", "workdir", "root", "repo", "project", "workspace"],
    ) || (is_path
        && description_contains_any(&["directory", "folder", "目录"])
        && !description_contains_any(&["file", "文件"]))
    {
        "."
    } else if is_path {
        SAMPLE_FILE
    } else if contains_keyword(last, &["command", "cmd"]) {
        "echo hello"
    } else if contains_keyword(last, &["date"]) || format == "date" {
        "2026-01-01"
    } else if format == "date-time" {
        "2026-01-01T00:00:00Z"
    } else if let Some(example) = find_example(description) {
        example
    } else if description_contains_any(&["json array", "json 数组"]) {
        "[]"
    } else if contains_keyword(last, &["json"])
        || description_contains_any(&["json object", "json string", "json 对象"])
    {
        "{}"
    } else if let Some((_, value)) = SAMPLES_BY_PARAMETER_NAME.iter().find(|(names, _)| contains_keyword(last, names)) {
        value
    } else if contains_keyword(words, &["new"]) {
        "thread"
    } else {
        SEARCH_TERM
    };
    let length =
        (preferred.chars().count() as u64).max(schema["minLength"].as_u64().unwrap_or(0).min(MAX_GENERATED_CHARS));
    preferred.chars().cycle().take(length.min(schema["maxLength"].as_u64().unwrap_or(length)) as usize).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("filePaths", json!({"type": "array", "items": {"type": "string"}, "minItems": 2}), json!([SAMPLE_FILE, SAMPLE_FILE]))]
    #[case("base_url", json!({"type": "string"}), json!("https://example.com/"))]
    #[case("profile", json!({"type": "string", "maxLength": 3}), json!("nee"))]
    #[case("timeoutMs", json!({"type": "number", "maximum": 500}), json!(500))]
    #[case("count", json!({"type": "integer", "minimum": 4}), json!(4))]
    #[case("mode", json!({"type": "string", "enum": ["a", "b"], "default": "b"}), json!("b"))]
    #[case("either", json!({"oneOf": [{"type": "boolean"}, {"type": "string"}]}), json!(true))]
    #[case("period", json!({"type": "string", "description": "How often, e.g. \"90s\"."}), json!("90s"))]
    #[case("model", json!({"type": "string", "description": "模型，例如 chat-v2。"}), json!("chat-v2"))]
    #[case("path", json!({"type": "string", "description": "The directory to scan"}), json!("."))]
    #[case("targetBranch", json!({"type": "string"}), json!("main"))]
    fn a_value_suits_its_name_and_schema(#[case] name: &str, #[case] schema: Value, #[case] expected: Value) {
        assert_eq!(generate_value(name, &schema, PropertySelection::Required, 1), expected);
    }

    #[test]
    fn each_action_is_tried_with_every_parameter() {
        let properties = json!({"action": {"enum": ["list", "add"]}, "text": {"type": "string"}});
        assert_eq!(
            generate_argument_variants(&json!({"type": "object", "properties": properties, "required": ["action"]})),
            [
                json!({"action": "list"}),
                json!({"action": "list", "text": SEARCH_TERM}),
                json!({"action": "add", "text": SEARCH_TERM})
            ]
        );
    }

    #[rstest]
    fn a_description_may_list_the_choices(
        #[values("One of add | list.", "操作：add/list", "Use 'add' or `list`")] text: &str,
    ) {
        assert_eq!(list_choices(&json!({"type": "string", "description": text})), ["add", "list"]);
    }

    #[test]
    fn a_broken_schema_gets_no_arguments() {
        assert_eq!(generate_argument_variants(&json!("text")), [json!({})]);
    }
}

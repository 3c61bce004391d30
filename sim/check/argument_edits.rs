//! Changes of one member of a tool's arguments that its schema allows.

use serde_json::{Value, json};

use super::{arguments::list_choices, compared_strings::ComparedStrings};

const MAX_VALUES_PER_MEMBER: usize = 16;
/// Tried for a string that has no known values or format.
const SAMPLE_TEXTS: [&str; 3] = ["", "missing.txt", "First line, with 2 words.\n\n# Second line"];

pub(super) struct ArgumentEdit {
    /// The JSON pointer of the object that has the member.
    parent_json_pointer: String,
    name: String,
    /// `None` removes the member.
    value: Option<Value>,
}

impl ArgumentEdit {
    /// Returns `None` if `arguments` lacks the member's object.
    pub fn apply(&self, arguments: &Value) -> Option<Value> {
        let mut edited = arguments.clone();
        let owner = edited.pointer_mut(&self.parent_json_pointer)?.as_object_mut()?;
        match &self.value {
            Some(value) => owner.insert(self.name.clone(), value.clone()),
            None => owner.shift_remove(&self.name),
        };
        Some(edited)
    }
}

/// Lists the edits of each member of `sample`, a value of `schema` at `pointer`, and of the objects inside it.
pub(super) fn list_argument_edits(
    schema: &Value,
    sample: &Value,
    pointer: &str,
    strings: &ComparedStrings,
) -> Vec<ArgumentEdit> {
    if let Some(item) = sample.get(0) {
        return list_argument_edits(&schema["items"], item, &format!("{pointer}/0"), strings);
    }
    let mut edits = Vec::new();
    for (name, member) in sample.as_object().into_iter().flatten() {
        let member_schema = &schema["properties"][name];
        if member_schema.is_null() {
            continue;
        }
        let is_optional = schema["required"].as_array().is_none_or(|names| !names.contains(&json!(name)));
        let values =
            list_candidate_values(name, member_schema, member, strings).into_iter().take(MAX_VALUES_PER_MEMBER);
        let values = values.chain([member.clone()]).map(Some).chain(is_optional.then_some(None));
        edits.extend(values.map(|value| ArgumentEdit {
            parent_json_pointer: pointer.into(),
            name: name.clone(),
            value,
        }));
        let member_pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        edits.extend(list_argument_edits(member_schema, member, &member_pointer, strings));
    }
    edits
}

fn list_candidate_values(name: &str, schema: &Value, sample: &Value, strings: &ComparedStrings) -> Vec<Value> {
    let has_schema_keyword = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    let is_within_schema_bounds = |number: f64, [lower, upper]: [&str; 2]| {
        schema[lower].as_f64().is_none_or(|limit| number >= limit)
            && schema[upper].as_f64().is_none_or(|limit| number <= limit)
    };
    let mut values = list_choices(schema);
    if has_schema_keyword(&["enum", "const", "oneOf", "anyOf", "allOf", "pattern", "format", "multipleOf"]) {
        return values;
    }
    match sample {
        Value::Bool(value) => values.push(json!(!value)),
        // A step or a period of 0 would make many loops endless.
        Value::Number(_) => values.extend(
            ([2, 100].into_iter())
                .filter(|number| is_within_schema_bounds(f64::from(*number), ["minimum", "maximum"]))
                .filter(|number| schema["exclusiveMinimum"].as_f64().is_none_or(|limit| f64::from(*number) > limit))
                .filter(|number| schema["exclusiveMaximum"].as_f64().is_none_or(|limit| f64::from(*number) < limit))
                .map(Value::from),
        ),
        Value::String(_) => {
            let unconstrained_strings = if values.is_empty() { &SAMPLE_TEXTS[..] } else { &[] };
            let texts = unconstrained_strings.iter().copied().chain(strings.list_strings(name));
            let texts =
                texts.filter(|text| is_within_schema_bounds(text.chars().count() as f64, ["minLength", "maxLength"]));
            values.extend(texts.map(Value::from));
        }
        Value::Array(items) => {
            let extended_items = [&items[..], &items[..items.len().min(1)]].concat();
            let arrays = [Vec::new()].into_iter().chain((schema["uniqueItems"] != true).then_some(extended_items));
            values.extend(
                arrays
                    .filter(|items| is_within_schema_bounds(items.len() as f64, ["minItems", "maxItems"]))
                    .map(Value::Array),
            );
        }
        Value::Object(_) | Value::Null => {}
    }
    values
}

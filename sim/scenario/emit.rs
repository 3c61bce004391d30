//! Formats a JSON value as YAML: in flow style where it fits on one line, and with minimal quoting.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::trace::is_hidden;

const MAX_LINE_WIDTH: usize = 110;
/// YAML requires `?` before a key of over 1024 characters.
const MAX_IMPLICIT_KEY_LENGTH: usize = 1000;

pub fn format_document(keys: &Map<String, Value>) -> String {
    let mut output = String::new();
    for (key, value) in keys {
        // Sections such as `steps` and `files` read best with a line for each item.
        let uses_block_style = match value {
            Value::Array(items) => items.iter().any(Value::is_object),
            Value::Object(entries) => !entries.is_empty(),
            _ => false,
        };
        write_entry(key, value, 0, uses_block_style, &mut output);
    }
    if output.is_empty() { "{}\n".to_owned() } else { output }
}

/// Writes `key: value`. The current line of `output` ends at column `indent`.
fn write_entry(key: &str, value: &Value, indent: usize, uses_block_style: bool, output: &mut String) {
    let mut name = String::new();
    write_key(key, &mut name);
    if name.len() > MAX_IMPLICIT_KEY_LENGTH {
        name = format!("? {name}\n{:indent$}", "");
    }
    output.extend([&name, ":"]);
    if uses_block_style || !write_inline(value, indent + name.len() + 2, indent, output) {
        output.push('\n');
        output.extend((0..indent + 2).map(|_| ' '));
        write_block(value, indent + 2, output);
    }
}

/// Writes a collection in block style. The current line of `output` ends at column `indent`.
fn write_block(value: &Value, indent: usize, output: &mut String) {
    let write_indent =
        |index: usize, output: &mut String| output.extend((0..if index == 0 { 0 } else { indent }).map(|_| ' '));
    for (index, (key, value)) in value.as_object().into_iter().flatten().enumerate() {
        write_indent(index, output);
        write_entry(key, value, indent, is_nested_list(value), output);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        write_indent(index, output);
        output.push('-');
        if as_single_entry(item).is_some() || !write_inline(item, indent + 2, indent, output) {
            output.push(' ');
            write_block(item, indent + 2, output);
        }
    }
}

fn is_nested_list(value: &Value) -> bool {
    value.as_array().and_then(|items| items.first()).is_some_and(Value::is_array)
}

fn as_single_entry(value: &Value) -> Option<(&String, &Value)> {
    value.as_object().filter(|entries| entries.len() == 1)?.iter().next()
}

/// Ends the line with `value`. Returns false and writes nothing if it is a collection that does not fit after `column`.
fn write_inline(value: &Value, column: usize, indent: usize, output: &mut String) -> bool {
    let start = output.len();
    output.push(' ');
    match value {
        Value::String(text) if column + text.len() > MAX_LINE_WIDTH && supports_block_scalar(text) => {
            output.push_str(if text.ends_with('\n') { "|" } else { "|-" });
            for line in text.lines() {
                let indent = if line.is_empty() { 0 } else { indent + 2 };
                _ = write!(output, "\n{:indent$}{line}", "");
            }
        }
        Value::String(text) => write_text(text, output),
        _ => {
            let has_items = value.as_array().is_some_and(|items| !items.is_empty())
                || value.as_object().is_some_and(|entries| !entries.is_empty());
            let end = if has_items { start + MAX_LINE_WIDTH.saturating_sub(column) } else { usize::MAX };
            if !write_flow_style(value, end, output) {
                output.truncate(start);
                return false;
            }
        }
    }
    output.push('\n');
    true
}

/// Writes `value` in flow style. Returns false once `output` is longer than `end`.
fn write_flow_style(value: &Value, end: usize, output: &mut String) -> bool {
    let get_separator = |index| if index == 0 { "" } else { ", " };
    let write_flow_entry = |(key, value): (&String, &Value), output: &mut String| {
        write_key(key, output);
        output.push_str(": ");
        write_flow_style(value, end, output)
    };
    let (fits, close) = match value {
        Value::String(text) if output.len() + text.len() > end => return false,
        Value::String(text) => {
            write_text(text, output);
            (true, "")
        }
        Value::Array(items) => {
            output.push('[');
            let fits = items.iter().enumerate().all(|(index, item)| {
                output.push_str(get_separator(index));
                if let Some(pair) = as_single_entry(item) {
                    write_flow_entry(pair, output)
                } else {
                    write_flow_style(item, end, output)
                }
            });
            (fits, "]")
        }
        Value::Object(entries) => {
            output.push('{');
            let fits = entries.iter().enumerate().all(|(index, entry)| {
                output.push_str(get_separator(index));
                write_flow_entry(entry, output)
            });
            (fits, "}")
        }
        other => (write!(output, "{other}").is_ok(), ""),
    };
    output.push_str(close);
    fits && output.len() <= end
}

fn write_key(key: &str, output: &mut String) {
    if key.parse::<u32>().is_ok_and(|number| number.to_string() == key) {
        output.push_str(key)
    } else {
        write_text(key, output)
    }
}

fn write_text(text: &str, output: &mut String) {
    if is_plain(text) {
        return output.push_str(text);
    }
    output.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => output.extend(c.escape_default()),
            c if is_hidden(c) => _ = write!(output, "\\u{:04x}", c as u32),
            c => output.push(c),
        }
    }
    output.push('"');
}

/// Whether YAML 1.1 and 1.2 both parse the unquoted `text` as a string.
fn is_plain(text: &str) -> bool {
    const RESERVED_WORDS: [&str; 11] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n", ".inf", ".nan"];
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_plain_start = match text.as_bytes() {
        [b'0'..=b'9', ..] => matches!(unit, "ms" | "s" | "m") || text.matches('.').count() > 1,
        [b'.', b'0'..=b'9' | b'_', ..] | [b'.', b'.', b'.', ..] => false,
        _ => text.starts_with(|c: char| c.is_alphabetic() || matches!(c, '.' | '/' | '_')),
    };
    has_plain_start
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " ._-/@+()!=;'".contains(c))
        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether a `|` block scalar preserves `text` exactly.
fn supports_block_scalar(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && !text.chars().any(|c| c != '\n' && is_hidden(c))
}

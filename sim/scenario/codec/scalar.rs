//! Scalar codecs. The key determines a scalar's type, so `no` and `010` are strings wherever a string is expected.

use std::{marker::PhantomData, path::Path};

use serde_json::{Number, Value, json};

use super::{Codec, Definitions, define_schema, explain_missing_space, report_mismatch};
use crate::{
    scenario::{
        Pattern, limits,
        reader::{Reader, quote_text},
        suggest::format_choices,
        tree::{Kind, Node, explain_confusable_character},
    },
    trace::{DisplayDuration, Millis},
};

/// The text of a scalar that is not null.
pub(super) fn read_scalar<'a>(node: &'a Node, expected: &str, reader: &mut Reader) -> Option<&'a str> {
    match &node.kind {
        Kind::Scalar { text, .. } if !node.is_null() => check_confusable_punctuation(node, reader).then_some(text),
        _ => report_mismatch(node, expected, reader),
    }
}

/// Reports text that is valid YAML but probably mistyped syntax, such as `“a”` or `[a，b]`. A `lacks` with it could
/// never fail.
fn check_confusable_punctuation(node: &Node, reader: &mut Reader) -> bool {
    let Some(text) = node.as_unquoted().filter(|text| !text.is_ascii() && !reader.is_dsh_file) else { return true };
    let is_enclosed_by = |open, close| text.strip_circumfix(open, close).is_some_and(|inner| !inner.contains(close));
    let source = &reader.sources.0[node.span.file as usize].text;
    let is_flow_sequence_item = source[..node.span.start as usize].trim_end().ends_with(['[', ',']);
    let message = if is_enclosed_by('“', '”') || is_enclosed_by('‘', '’') {
        "these curly quotes would be part of the text"
    } else if is_flow_sequence_item && text.split('，').all(str::is_ascii) {
        "this is one item, since `，` is a full-width comma"
    } else {
        return true;
    };
    let help = "use the ASCII character; or, to keep this one, put the text in straight quotes";
    reader.report(node.span, message, Some(help.into()));
    false
}

pub(in crate::scenario) struct Text;

impl Codec for Text {
    type Value = String;

    fn read(node: &Node, reader: &mut Reader) -> Option<String> {
        read_scalar(node, "text", reader).map(str::to_owned)
    }

    fn write(text: &String, _: &Path) -> Value {
        text.as_str().into()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": ["string", "number", "boolean"]})
    }
}

/// Text that names something: a session, a plugin, a program or a path.
pub(super) struct Name;

impl Codec for Name {
    type Value = String;

    fn read(node: &Node, reader: &mut Reader) -> Option<String> {
        let name = read_scalar(node, "a name or a path", reader)?;
        if name.is_empty() {
            return reader.reject(node.span, "a name or a path cannot be empty");
        }
        if let Kind::Scalar { text, .. } = &node.kind {
            reader.mentions.push((text.clone(), node.span));
        }
        Some(name.to_owned())
    }

    fn write(name: &String, directory: &Path) -> Value {
        Text::write(name, directory)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": ["string", "number"], "minLength": 1})
    }
}

pub(super) fn parse_boolean(node: &Node) -> Option<bool> {
    match node.as_unquoted()? {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl Codec for bool {
    type Value = bool;

    fn read(node: &Node, reader: &mut Reader) -> Option<bool> {
        match read_scalar(node, "true or false", reader)?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => report_mismatch(node, "true or false", reader),
        }
    }

    fn write(flag: &bool, _: &Path) -> Value {
        (*flag).into()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": "boolean"})
    }
}

/// An integer in `MIN..=MAX`.
pub(super) struct BoundedInteger<T, const MIN: i64, const MAX: i64>(PhantomData<T>);

pub(super) type Count = BoundedInteger<u32, 0, { u32::MAX as i64 }>;
pub(super) type Positive<T = u32> = BoundedInteger<T, 1, { u32::MAX as i64 }>;

fn has_leading_zero(text: &str) -> bool {
    matches!(text.trim_start_matches(['+', '-']).as_bytes(), [b'0', b'0'..=b'9', ..])
}

impl<T: Copy + TryFrom<i64> + Into<Value>, const MIN: i64, const MAX: i64> Codec for BoundedInteger<T, MIN, MAX> {
    type Value = T;

    fn read(node: &Node, reader: &mut Reader) -> Option<T> {
        let text = read_scalar(node, "an integer", reader)?;
        if has_leading_zero(text) {
            return reader.reject_with_help(
                node.span,
                format!("{} may be decimal or octal", quote_text(text)),
                "drop the leading zero",
            );
        }
        match text.strip_suffix(".0").unwrap_or(text).parse::<i64>() {
            Ok(number) if number < MIN => {
                reader.reject(node.span, format!("{number} is too small; the minimum is {MIN}"))
            }
            Ok(number) if number > MAX => {
                reader.reject(node.span, format!("{number} is too large; the limit is {MAX}"))
            }
            Ok(number) => T::try_from(number).ok(),
            Err(_) => report_mismatch(node, &format!("an integer from {MIN} to {MAX}"), reader),
        }
    }

    fn write(number: &T, _: &Path) -> Value {
        (*number).into()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

pub(super) struct Duration;

impl Codec for Duration {
    type Value = Millis;

    fn read(node: &Node, reader: &mut Reader) -> Option<Millis> {
        let text = read_scalar(node, "a duration", reader)?;
        parse_duration(text)
            .map_or_else(|cause| reader.reject(node.span, format!("{} {cause}", quote_text(text))), Some)
    }

    fn write(millis: &Millis, _: &Path) -> Value {
        DisplayDuration(*millis).to_string().into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        define_schema("duration", definitions, |_| {
            let pattern = r"^\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*[A-Za-z]+\s*$";
            json!({"anyOf": [{"type": "string", "pattern": pattern, "examples": ["250ms", "2s", "5m"]}, {"const": 0}]})
        })
    }
}

/// Parses a duration such as `250ms` or `2.5 s`. The error is a predicate, to be printed after `text`.
pub fn parse_duration(text: &str) -> Result<Millis, &'static str> {
    const MALFORMED_DURATION_MESSAGE: &str = "is not a duration such as 250ms, 2s or 5m";
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().map_err(|_| MALFORMED_DURATION_MESSAGE)?;
    let scale = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" if number == 0.0 => 1,
        "" => return Err("has no unit; write a duration such as 250ms, 2s or 5m"),
        "ms" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        _ => return Err(MALFORMED_DURATION_MESSAGE),
    };
    match number * f64::from(scale) {
        millis if millis > limits::MAX_DURATION_MS as f64 => Err("is longer than the limit of 30 days"),
        millis if (millis - millis.round()).abs() > 1e-4 => Err("is not a whole number of milliseconds"),
        millis => Ok(millis.round() as Millis),
    }
}

impl Codec for Pattern {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let error = match Self::try_from(Text::read(node, reader)?) {
            Ok(pattern) => return Some(pattern),
            Err(error) => error.to_string(),
        };
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        reader.reject(node.span, format!("invalid regular expression: {cause}"))
    }

    fn write(pattern: &Self, _: &Path) -> Value {
        pattern.as_str().into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Text::schema(definitions)
    }
}

/// An enum that is written as one of a fixed set of keywords.
pub(super) trait KeywordEnum: Copy + PartialEq + 'static {
    /// The name of the enum in messages. Its plural is formed with `s`.
    const TYPE_NAME: &str;

    /// The keywords and their values. A value is written as its first keyword.
    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone;
}

pub(super) struct EnumCodec<C>(PhantomData<C>);

impl<C: KeywordEnum> Codec for EnumCodec<C> {
    type Value = C;

    fn read(node: &Node, reader: &mut Reader) -> Option<C> {
        let text = read_scalar(node, "a word", reader)?;
        C::list_keywords().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| value).or_else(|| {
            let help = format_choices(text, &format!("{}s", C::TYPE_NAME), C::list_keywords().map(|(word, _)| word));
            reader.reject_with_help(node.span, format!("unknown {} {}", C::TYPE_NAME, quote_text(text)), help)
        })
    }

    fn write(value: &C, _: &Path) -> Value {
        C::list_keywords().find(|(_, known)| known == value).map(|(word, _)| word).into()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"enum": C::list_keywords().map(|(word, _)| word).collect::<Vec<_>>()})
    }
}

/// Anything that JSON can hold. Scalars are read by YAML 1.2's core schema, except that `010` stays text.
pub(in crate::scenario) struct Json;

impl Codec for Json {
    type Value = Value;

    fn read(node: &Node, reader: &mut Reader) -> Option<Value> {
        // `{path:a}` is a map from the key `path:a` to null.
        if let Kind::Map(entries) = &node.kind {
            for entry in entries.iter().filter(|entry| entry.value.is_blank()) {
                let after = &reader.sources.0[entry.key_span.file as usize].text[entry.key_span.end as usize..];
                let has_no_colon = !reader.is_dsh_file && !after.trim_start().starts_with(':');
                if let Some(help) = explain_confusable_character(&entry.key)
                    .or_else(|| explain_missing_space(&entry.key))
                    .filter(|_| has_no_colon)
                {
                    reader.report(
                        entry.key_span,
                        format!("{} is a key with no value", quote_text(&entry.key)),
                        Some(help.into()),
                    );
                }
            }
        }
        check_confusable_punctuation(node, reader).then_some(())?;
        let mut inner = |node| Self::read(node, reader).unwrap_or_default();
        Some(match &node.kind {
            Kind::List(items) => items.iter().map(inner).collect(),
            Kind::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), inner(&entry.value))).collect(),
            Kind::Scalar { text, is_unquoted: false } => (**text).into(),
            Kind::Scalar { text, .. } if &**text == "~" && !reader.is_dsh_file => {
                return report_mismatch(node, "a value", reader);
            }
            Kind::Scalar { .. } if node.is_null() => Value::Null,
            Kind::Scalar { text, .. } => match (parse_boolean(node), parse_number(text)) {
                (Some(flag), _) => flag.into(),
                (_, Some(Some(number))) => number.into(),
                (_, Some(None)) => {
                    let message = format!("JSON has no number {}", quote_text(text));
                    return reader.reject_with_help(node.span, message, "if it is text, it needs quotes");
                }
                (None, None) => (**text).into(),
            },
        })
    }

    fn write(value: &Value, _: &Path) -> Value {
        value.clone()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({})
    }
}

/// Returns `None` if `text` is not a YAML number, and `Some(None)` if JSON cannot represent it.
fn parse_number(text: &str) -> Option<Option<Number>> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') || has_leading_zero(text) {
        return None;
    }
    if digits.eq_ignore_ascii_case(".inf") || digits.eq_ignore_ascii_case(".nan") {
        return Some(None);
    }
    let radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    let unsigned_integer = text.parse::<u64>().ok().or_else(|| radix("0x", 16)).or_else(|| radix("0o", 8));
    let integer = unsigned_integer.map(Number::from).or_else(|| text.parse::<i64>().ok().map(Number::from));
    integer.map(Some).or_else(|| text.parse().ok().map(Number::from_f64))
}

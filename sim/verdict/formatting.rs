//! Formats expected and actual values.

use std::fmt::Display;

use crate::{
    scenario::{Elapsed, TextMatch},
    trace::{DisplayDuration, Level},
};

/// The maximum number of characters of a text and items of a list, that a message shows.
const MAX_DISPLAY_CHARS: usize = 600;
const MAX_DISPLAY_ITEMS: usize = 30;
/// How much is shown before the point of interest in a long text.
const LEADING_CONTEXT_BYTES: usize = 120;

pub(super) fn format_list<T: Display>(items: impl IntoIterator<Item = T>, if_empty: &str) -> String {
    let mut items = items.into_iter();
    let displayed_items: Vec<String> = items.by_ref().take(MAX_DISPLAY_ITEMS).map(|item| item.to_string()).collect();
    match (displayed_items.is_empty(), items.next()) {
        (true, _) => if_empty.to_owned(),
        (false, None) => displayed_items.join(", "),
        (false, Some(_)) => displayed_items.join(", ") + ", …",
    }
}

pub(super) fn quote_text(text: &str) -> String {
    quote_excerpt(text, 0)
}

/// The text between quotes. Of a long one, the part around the byte `focus_offset`.
fn quote_excerpt(text: &str, focus_offset: usize) -> String {
    if text.chars().nth(MAX_DISPLAY_CHARS).is_none() {
        return format!("\"{text}\"");
    }
    let start = text.floor_char_boundary(focus_offset.saturating_sub(LEADING_CONTEXT_BYTES));
    let end = text[start..].char_indices().nth(MAX_DISPLAY_CHARS).map_or(text.len(), |(length, _)| start + length);
    let gap = |is_cut| if is_cut { "…" } else { "" };
    format!("{}\"{}\"{} ({} bytes)", gap(start > 0), &text[start..end], gap(end < text.len()), text.len())
}

/// The conditions that `text` breaks, and the text where it breaks them. `None` if it meets all.
pub(super) fn describe_mismatch(expected: &TextMatch, text: &str) -> Option<(String, String)> {
    if expected.is_match(text) {
        return None;
    }
    let unmet_conditions = TextMatch {
        is: expected.is.clone().filter(|is| is != text),
        has: expected.has.iter().filter(|part| !text.contains(*part)).cloned().collect(),
        lacks: expected.lacks.iter().filter(|part| text.contains(*part)).cloned().collect(),
        matches: expected.matches.clone().filter(|pattern| !pattern.is_match(text)),
        json: expected.json.clone().filter(|_| !expected.is_json_match(text)),
    };
    let first_difference =
        unmet_conditions.is.as_ref().map(|is| is.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count());
    let focus_offset = first_difference.or_else(|| text.find(unmet_conditions.lacks.first()?)).unwrap_or(0);
    Some((format_conditions_at(&unmet_conditions, focus_offset), quote_excerpt(text, focus_offset)))
}

pub(super) fn format_conditions(expected: &TextMatch) -> String {
    format_conditions_at(expected, 0)
}

fn format_conditions_at(expected: &TextMatch, focus_offset: usize) -> String {
    let mut clauses: Vec<String> =
        expected.is.iter().map(|is| format!("is {}", quote_excerpt(is, focus_offset))).collect();
    clauses.extend(expected.has.iter().map(|part| format!("has {}", quote_text(part))));
    clauses.extend(expected.lacks.iter().map(|part| format!("lacks {}", quote_text(part))));
    clauses.extend(expected.matches.iter().map(|pattern| format!("matches /{}/", pattern.as_str())));
    clauses.extend(expected.json.iter().map(|json| format!("is JSON with {json}")));
    if clauses.is_empty() { "any text".to_owned() } else { format!("text that {}", clauses.join(" and ")) }
}

pub(super) fn format_bounds(elapsed: Elapsed) -> String {
    match (elapsed.min.map(DisplayDuration), elapsed.max.map(DisplayDuration)) {
        (Some(min), Some(max)) if min.0 == max.0 => min.to_string(),
        (Some(min), Some(max)) => format!("{min} to {max}"),
        (Some(min), None) => format!("at least {min}"),
        (None, Some(max)) => format!("at most {max}"),
        (None, None) => "any time".to_owned(),
    }
}

pub(super) fn format_level(level: Level) -> String {
    format!("{level:?}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_the_broken_conditions() {
        let expected = TextMatch { has: vec!["a".into(), "z".into()], lacks: vec!["b".into()], ..TextMatch::default() };
        assert_eq!(
            describe_mismatch(&expected, "ab").unwrap(),
            (r#"text that has "z" and lacks "b""#.into(), r#""ab""#.into())
        );
        assert_eq!(describe_mismatch(&expected, "az"), None);
    }

    #[test]
    fn a_long_text_is_shown_where_it_goes_wrong() {
        let text = format!("{}secret{}", "中".repeat(5000), "文".repeat(5000));
        let (_, actual) =
            describe_mismatch(&TextMatch { lacks: vec!["secret".into()], ..TextMatch::default() }, &text).unwrap();
        assert!(actual.starts_with("…\"中") && actual.contains("secret") && actual.ends_with("… (30006 bytes)"));
        assert!(actual.chars().count() < 700);
    }
}

//! Formats a multi-line text, or its changes, as the continuation lines of a trace line.

use std::fmt::Write;

use similar::{ChangeTag, TextDiff};
use xxhash_rust::xxh3::xxh3_64;

use super::Escaped;

pub(super) const BLOCK_INDENT: &str = "    ";
/// The lines after these are replaced by their count and the hash of the text.
const MAX_LINES: usize = 100;
/// The same limit for the characters of one line.
const MAX_LINE_CHARS: usize = 1000;
/// Longer texts are not compared, because the cost is quadratic.
const MAX_DIFF_LINES: usize = 1000;
/// Shorter JSON stays on one line.
const MAX_COMPACT_JSON_BYTES: usize = 80;

/// Appends the lines of `new`, each after `|`. Given `old`, appends only the removed (`-`) and added (`+`) lines, with
/// one line of context.
pub(super) fn write_block(out: &mut String, old: Option<&str>, new: &str) {
    if new.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return write_line(out, '|', &format!("(binary data, #{:08x})", compute_hash(new)));
    }
    let new_lines: Vec<&str> = new.split_terminator('\n').collect();
    let old_lines = old.map(|old| old.split_terminator('\n').collect::<Vec<_>>());
    let lines: Vec<(char, &str)> =
        match old_lines.filter(|old_lines| old_lines.len().max(new_lines.len()) <= MAX_DIFF_LINES) {
            Some(old_lines) => list_changed_lines(&old_lines, &new_lines),
            None => new_lines.iter().map(|&line| ('|', line)).collect(),
        };
    lines.iter().take(MAX_LINES).for_each(|&(sign, line)| write_line(out, sign, line));
    if lines.len() > MAX_LINES {
        write_line(out, '…', &format!("({} more lines, #{:08x})", lines.len() - MAX_LINES, compute_hash(new)));
    }
}

fn list_changed_lines<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let mut lines = Vec::new();
    for (index, group) in TextDiff::from_slices(old, new).grouped_ops(1).iter().enumerate() {
        lines.extend((index > 0).then_some(('…', "")));
        for change in group.iter().flat_map(|operation| operation.iter_changes(old, new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => '|',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push((sign, change.value()));
        }
    }
    lines
}

fn write_line(out: &mut String, sign: char, line: &str) {
    let end = line.char_indices().nth(MAX_LINE_CHARS).map_or(line.len(), |(index, _)| index);
    _ = write!(out, "\n{BLOCK_INDENT}{sign} {}", Escaped(&line[..end]));
    if end < line.len() {
        _ = write!(out, "… ({} bytes, #{:08x})", line.len(), compute_hash(line));
    }
}

fn compute_hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes()) >> 32
}

/// Indents `text` if it is long, compact JSON, so that a change affects few lines. Other text is returned unchanged.
pub(super) fn indent_json(text: &str) -> String {
    let is_long_line = text.len() > MAX_COMPACT_JSON_BYTES && text.starts_with(['{', '[']);
    let value = is_long_line.then(|| serde_json::from_str::<serde_json::Value>(text).ok()).flatten();
    // If parsing lost anything, such as a duplicate key or the digits of a large number, the text is not changed.
    match value.filter(|value| serde_json::to_string(value).is_ok_and(|compact| compact == text.trim_end())) {
        Some(value) => format!("{value:#}"),
        None => text.to_owned(),
    }
}

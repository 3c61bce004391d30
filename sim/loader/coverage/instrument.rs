//! Inserts counters into a script without changing any line number.
//!
//! QuickJS records a position at each variable, call, binary operator and expression statement, and reports the latest
//! one for an error. A counter has none of these: it is a member of `true`, and as a statement it is an empty `switch`.

use std::fmt::Write;

use super::{
    counters::register_script,
    counts::ScriptKey,
    sites::{CounterSites, Insertion},
};
use crate::{
    engine::INSTRUMENTATION_DELIMITER,
    loader::{lookup::Importer, source::Source},
};

/// The member of `Boolean.prototype` that has the counters.
pub(super) const COUNTERS_PROPERTY: &str = "$counters";

pub(in crate::loader) struct InstrumentedScript {
    pub text: String,
    /// Identifies the script within this process.
    pub(super) index: usize,
    pub(super) counter_count: usize,
    /// The offset in `text` of each line.
    line_starts: Vec<u32>,
    /// For each insertion, the offset of its end in `text`, and its offset in the original text.
    insertion_offsets: Vec<(u32, u32)>,
}

impl InstrumentedScript {
    pub fn new(source: &Source, importer: &Importer) -> Self {
        let (root, file) = (importer.location.root.to_path_buf(), importer.location.file.to_path_buf());
        let index = register_script(ScriptKey::new(root, file, importer.is_unbuilt, source));
        let (sites, original) = (CounterSites::collect(source), &source.text);
        let (mut text, mut insertion_offsets, mut copied_bytes) = (String::new(), Vec::new(), 0);
        for (offset, insertion) in sites.insertions {
            text.extend([&original[copied_bytes..offset as usize], INSTRUMENTATION_DELIMITER]);
            let (before, counter, after) = match insertion {
                Insertion::Statement(counter) => (";switch(", Some(counter), "){}"),
                Insertion::ExpressionStart(counter) => ("(", Some(counter), ","),
                Insertion::Condition(counter) => ("", Some(counter), ","),
                Insertion::ExpressionEnd => (")", None, ""),
                Insertion::BlockStart => ("{", None, ""),
                Insertion::BlockEnd => ("}", None, ""),
            };
            text.push_str(before);
            if let Some(counter) = counter {
                write!(text, "true.{COUNTERS_PROPERTY}.script{index}[{counter}]++").expect("a String takes any text");
            }
            text.extend([after, INSTRUMENTATION_DELIMITER]);
            insertion_offsets.push((text.len() as u32, offset));
            copied_bytes = offset as usize;
        }
        text.push_str(&original[copied_bytes..]);
        let line_starts = list_line_starts(&text);
        Self { text, index, counter_count: sites.counter_offsets.len(), line_starts, insertion_offsets }
    }

    /// `prefix_bytes` is the length of the wrapper code on line 1. Returns `None` for a position in wrapper code.
    pub(super) fn find_original_column(
        &self,
        original: &str,
        prefix_bytes: u32,
        line: u32,
        column: u32,
    ) -> Option<u32> {
        // QuickJS counts columns from 0 on line 1, and from 1 on the others.
        let first_column = if line == 1 { prefix_bytes } else { 1 };
        let line_start = *self.line_starts.get((line as usize).checked_sub(1)?)?;
        let offset = line_start + column.checked_sub(first_column)?;
        let (mut original_offset, follows_insertion) = self.to_original_offset(offset);
        let original_line_start = self.to_original_offset(line_start).0;
        let line_prefix = original.get(original_line_start as usize..original_offset as usize)?;
        if follows_insertion && !original[original_offset as usize..].starts_with(is_identifier_start) {
            original_offset = original_line_start + find_last_column_update(line_prefix) as u32;
        }
        Some((original_offset - original_line_start + first_column).max(1))
    }

    /// Also returns whether an insertion ends at `offset`.
    fn to_original_offset(&self, offset: u32) -> (u32, bool) {
        let index = self.insertion_offsets.partition_point(|(end, _)| *end <= offset);
        let previous = index.checked_sub(1).map(|index| self.insertion_offsets[index]);
        let (end, original_offset) = previous.unwrap_or_default();
        let next_original_offset = self.insertion_offsets.get(index).map_or(u32::MAX, |(_, offset)| *offset);
        ((original_offset + offset - end).min(next_original_offset), previous.is_some() && end == offset)
    }
}

pub(super) fn list_line_starts(text: &str) -> Vec<u32> {
    [0].into_iter().chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end as u32 + 1)).collect()
}

fn is_identifier_start(character: char) -> bool {
    character.is_alphabetic() || character == '_' || character == '$'
}

/// QuickJS gives a literal or a punctuator the column of the last identifier, keyword or end of whitespace before it.
/// Returns that offset for a token that follows `line_prefix`.
fn find_last_column_update(line_prefix: &str) -> usize {
    let mut remainder = line_prefix;
    loop {
        let text_before_word = remainder.trim_end_matches(|c: char| is_identifier_start(c) || c.is_ascii_digit());
        if remainder[text_before_word.len()..].starts_with(is_identifier_start) && !text_before_word.ends_with('#') {
            return text_before_word.len();
        }
        let Some((index, last)) = text_before_word.char_indices().next_back() else { return 0 };
        if last.is_whitespace() || text_before_word.ends_with("*/") {
            return text_before_word.len();
        }
        remainder = &text_before_word[..index];
        if matches!(last, '"' | '\'' | '`') {
            let mut texts_before_quote = remainder.rmatch_indices(last).map(|(index, _)| &remainder[..index]);
            remainder = texts_before_quote.find(|before| !before.ends_with('\\')).unwrap_or_default();
        }
    }
}

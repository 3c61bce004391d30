//! The line of a scenario or of a plugin that a message points at.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    ops::Range,
    path::Path,
};

use annotate_snippets::{AnnotationKind, Element, Origin, Snippet};

use super::format_path;
use crate::{
    scenario::{Source, Span},
    trace::is_hidden,
};

/// How far into a plugin's file a line is looked for.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(super) struct Excerpt {
    path: String,
    number: u32,
    line: String,
    highlighted_range: Range<usize>,
}

impl Excerpt {
    /// The first line of `place`.
    pub fn from_scenario(source: &Source, place: Span) -> Self {
        let text = &source.text;
        let (start, end) = (text.floor_char_boundary(place.to_byte_range().start), place.to_byte_range().end);
        let line_start = text[..start].rfind(['\n', '\r']).map_or(0, |at| at + 1);
        let line = text[line_start..].split(['\n', '\r']).next().unwrap_or("");
        let to_line_offset = |at: usize| line.floor_char_boundary(at.saturating_sub(line_start));
        Self::new(&source.path, place.line, line, to_line_offset(start)..to_line_offset(end.max(start)))
    }

    /// `None` if the file has no such line.
    pub fn from_plugin_file(path: &Path, number: u32) -> Option<Self> {
        let file = File::open(path).ok()?.take(MAX_SOURCE_BYTES);
        let line = BufReader::new(file).lines().nth(number.checked_sub(1)? as usize)?.ok()?;
        let line = line.trim_end();
        Some(Self::new(path, number, line, line.len() - line.trim_start().len()..line.len()))
    }

    fn new(path: &Path, number: u32, line: &str, highlighted_range: Range<usize>) -> Self {
        // The placeholder has the same byte length as the character, so that `highlighted_range` stays valid.
        let placeholder = |c: char| ['?', '¿', '\u{fffd}'][c.len_utf8() - 1];
        let line = line.chars().map(|c| if c != '\t' && is_hidden(c) { placeholder(c) } else { c }).collect();
        Self { path: format_path(path), number, line, highlighted_range }
    }

    pub fn into_element(self, kind: AnnotationKind, label: Option<&'static str>) -> Element<'static> {
        if self.number == 0 {
            return Origin::path(self.path).into();
        }
        let snippet = Snippet::source(self.line).path(self.path).line_start(self.number as usize);
        snippet.annotation(kind.span(self.highlighted_range).label(label)).into()
    }
}

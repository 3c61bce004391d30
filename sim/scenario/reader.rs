//! The parser state of one scenario: its source files, its size budget and the errors found so far.

use std::{path::Path, rc::Rc};

use super::{
    Error, PluginPath, Sources, Span,
    error::ParseError,
    limits::{self, Budget},
};
use crate::trace::Truncated;

#[derive(Default)]
pub(super) struct Reader<'a> {
    pub sources: Sources,
    pub budget: Budget,
    /// Replacement paths, by plugin id.
    pub replacements: &'a [(String, PluginPath)],
    /// The file is one of DSH's own, in which `~` is null and `!!js` marks an expression.
    pub is_dsh_file: bool,
    /// The span of the key or list item whose value is being read.
    pub label_span: Span,
    /// The spans of session, plugin and program names, which the scenario's types do not store.
    pub mentions: Vec<(Rc<str>, Span)>,
    pub problems: Vec<ParseError>,
}

impl Reader<'_> {
    /// Records an error and returns `None`, for use as a decoder's return value.
    pub fn reject<T>(&mut self, span: Span, message: impl Into<String>) -> Option<T> {
        self.report(span, message, None);
        None
    }

    pub fn reject_with_help<T>(
        &mut self,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.report(span, message, Some(help.into()));
        None
    }

    pub fn report(&mut self, span: Span, message: impl Into<String>, help: Option<String>) {
        let message = message.into();
        // An alias repeats its anchor's problems.
        let same = |error: &ParseError| {
            (error.span.file, error.span.start) == (span.file, span.start) && error.message == message
        };
        if !self.is_error_limit_reached() && !self.problems.iter().any(same) {
            self.problems.push(ParseError { span, message, help });
        }
    }

    /// Whether further problems would go unreported.
    pub fn is_error_limit_reached(&self) -> bool {
        self.problems.len() >= limits::MAX_PROBLEMS
    }

    /// The directory of the file that holds `span`.
    pub fn directory(&self, span: Span) -> &Path {
        let parent = self.sources.0[span.file as usize].path.parent();
        parent.filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The span of the first occurrence of `name` at or after `from`, or else `from`.
    pub fn find_name_span(&self, name: &str, from: Span) -> Span {
        let is_after_start = |span: &Span| span.file == from.file && span.start >= from.start;
        let found = self.mentions.iter().filter(|(text, span)| **text == *name && is_after_start(span));
        found.map(|(_, span)| *span).min_by_key(|span| span.start).unwrap_or(from)
    }

    pub fn into_error(mut self) -> Error {
        self.problems.sort_by_key(|error| (error.span.file, error.span.start));
        let problems = self.problems.into_iter().map(|error| {
            let source = &self.sources.0[error.span.file as usize];
            error.into_problem(source)
        });
        Error { problems: problems.collect() }
    }
}

/// Truncates `text` and wraps it in backticks, for an error message.
pub(super) fn quote_text(text: &str) -> String {
    format!("`{}`", Truncated(text))
}

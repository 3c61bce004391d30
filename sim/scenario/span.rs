//! Source locations of the parts of a scenario. Spans never affect equality.

use std::{ops::Deref, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

/// A range in one of a scenario's files. The default, with line 0, is for values constructed in code.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Span {
    /// An index into [`Sources`].
    pub file: u32,
    /// Lines and columns count from 1.
    pub line: u32,
    pub column: u32,
    /// Byte offsets into [`Source::text`].
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn to_byte_range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl PartialEq for Span {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A file that a scenario was read from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Source {
    /// The path as the user gave it.
    pub path: PathBuf,
    pub text: String,
}

/// A scenario's own file, then those it includes. Empty for a scenario made in code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sources(pub Vec<Arc<Source>>);

impl Sources {
    /// The file that contains `span`. `None` for the default span.
    pub fn get_source(&self, span: Span) -> Option<&Source> {
        self.0.get(span.file as usize).filter(|_| span.line > 0).map(Arc::as_ref)
    }
}

impl PartialEq for Sources {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A value with the span of its key or list item. `value.into()` uses the default span.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spanned<T> {
    pub place: Span,
    pub value: T,
}

impl<T> From<T> for Spanned<T> {
    fn from(value: T) -> Self {
        Self { place: Span::default(), value }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

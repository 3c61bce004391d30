//! What an `expect` step asserts.

use std::fmt;

use indexmap::IndexMap;

use super::{Spanned, TextMatch};
use crate::trace::{Level, Millis};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expect {
    /// `None` is the last finished turn: in a branch, of that branch, and otherwise of any session.
    pub session: Option<String>,

    pub order: Option<Spanned<Order>>,
    pub peak: Option<Spanned<u32>>,
    pub elapsed: Option<Spanned<Elapsed>>,
    pub ended: Option<Spanned<String>>,
    pub offered: Option<Spanned<Offered>>,
    pub prompt: Option<Spanned<TextMatch>>,
    pub messages: Option<Spanned<TextMatch>>,
    pub results: IndexMap<u32, Spanned<ResultMatch>>,
    pub spilled: Option<Spanned<Vec<SpillMatch>>>,
    pub asked: Option<Spanned<u32>>,
    pub command: Option<Spanned<CommandMatch>>,
    pub response: Option<Spanned<ResponseMatch>>,

    pub processes: IndexMap<String, Spanned<u32>>,
    pub spawned: IndexMap<String, Spanned<u32>>,
    pub logs: Vec<Spanned<LogMatch>>,
    pub requests: Option<Spanned<Vec<Spanned<RequestMatch>>>>,
    pub llm: Option<Spanned<Vec<Spanned<LlmMatch>>>>,
    pub files: IndexMap<String, Spanned<FileMatch>>,
    pub written: Option<Spanned<Vec<String>>>,
    pub registered: Option<Spanned<Vec<String>>>,
    pub turns: Option<Spanned<u32>>,

    /// These calls of the turn must have a result that is no error, or the rule `not-recovered` fires.
    pub recovered: Option<Spanned<Vec<u32>>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order(pub Vec<OrderItem>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderItem {
    Call(u32),
    Result { call: u32, error: bool },
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { " " };
            match item {
                OrderItem::Call(call) => write!(f, "{separator}C{call}")?,
                OrderItem::Result { call, error } => write!(f, "{separator}R{call}{}", if *error { "!" } else { "" })?,
            }
        }
        Ok(())
    }
}

/// Inclusive bounds. A plain duration sets both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Elapsed {
    pub min: Option<Millis>,
    pub max: Option<Millis>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offered {
    pub has: Vec<String>,
    pub lacks: Vec<String>,
    pub schema: IndexMap<String, TextMatch>,
    /// Counts from 1 within the turn. `None` is the first.
    pub request: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResultMatch {
    pub text: TextMatch,
    pub error: Option<bool>,
    /// The assertion also passes if the result or the turn is missing.
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpillMatch {
    pub name: String,
    pub content: Option<TextMatch>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogMatch {
    /// `None` is any level.
    pub level: Option<Level>,
    pub text: TextMatch,
    /// `None` is one or more.
    pub count: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandMatch {
    pub text: TextMatch,
    pub error: Option<bool>,
}

/// Conditions on the response to a `request` step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResponseMatch {
    pub status: Option<u16>,
    pub headers: IndexMap<String, TextMatch>,
    pub body: Option<TextMatch>,
    pub complete: Option<bool>,
}

/// Conditions on the plugins' HTTP requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestMatch {
    /// Applies to the whole request: method, URL, headers and body.
    pub text: TextMatch,
    pub method: Option<String>,
    pub url: Option<TextMatch>,
    pub headers: IndexMap<String, TextMatch>,
    pub body: Option<TextMatch>,
    /// `None` is one or more.
    pub count: Option<u32>,
    /// The assertion also passes if no request matches.
    pub optional: bool,
}

/// Conditions on the plugins' own model requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LlmMatch {
    /// Applies to the system prompt and the messages together.
    pub text: TextMatch,
    pub model: Option<TextMatch>,
    pub prompt: Option<TextMatch>,
    pub messages: Option<TextMatch>,
    /// `None` is one or more.
    pub count: Option<u32>,
    /// The assertion also passes if no request matches.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileMatch {
    Absent,
    Text(TextMatch),
}

impl FileMatch {
    /// If not, it asserts only whether the path exists, and the path may be a directory or a glob.
    pub(crate) fn has_text_conditions(&self) -> bool {
        matches!(self, Self::Text(text) if *text != TextMatch::default())
    }
}

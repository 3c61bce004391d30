//! Findings and notes. Text is unescaped; the renderer must escape it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{
    scenario::{Rule, Span},
    trace::{EntryIndex, LoadErrorCause, SourceLocation, Text},
};

/// A broken rule, a failed expectation or a changed snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    /// The message, without the plugin and source location.
    pub title: String,
    pub plugin: Option<Text>,
    /// The plugin's own frames, innermost first.
    pub stack: Vec<SourceLocation>,
    /// The expectation, or the step that was under way.
    pub place: Span,
    /// The event at which it first happened.
    pub entry: EntryIndex,
    /// The event that started the call or process that it is about.
    pub subject_entry: EntryIndex,
    pub detail: Detail,
    /// How often it happened in the run.
    pub times: u32,
    /// The tool that a `tool-schema`, `tool-output` or `cancel-ignored` finding is about.
    pub tool: Option<Text>,
    /// The message of the thrown error, for `load-failed`, `create-failed`, `turn-failed`, `uncaught` and
    /// `plugin-error`.
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    None,
    Mismatch {
        expected: String,
        actual: String,
    },
    Diff {
        old: String,
        new: String,
    },
    /// The first line that differs between two backends, with the common lines `before` it.
    SideBySide {
        before: Vec<String>,
        model: String,
        real: String,
    },
}

/// Information for a plugin's author that does not fail the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Note {
    pub plugin: Option<Text>,
    pub site: Option<SourceLocation>,
    pub text: String,
}

impl Finding {
    pub fn new(rule: Rule, title: impl Into<String>) -> Self {
        let (title, place) = (title.into(), Span::default());
        Self {
            rule,
            title,
            plugin: None,
            stack: Vec::new(),
            place,
            entry: EntryIndex::default(),
            subject_entry: EntryIndex::default(),
            detail: Detail::None,
            times: 1,
            tool: None,
            error_message: None,
        }
    }

    /// Classifies the error of a `load-failed` finding.
    pub fn get_load_error_cause(&self) -> Option<LoadErrorCause<'_>> {
        LoadErrorCause::from_message(self.error_message.as_deref().filter(|_| self.rule == Rule::LoadFailed)?)
    }

    pub(super) fn mismatch(place: Span, title: impl Into<String>, expected: String, actual: String) -> Self {
        Self { place, detail: Detail::Mismatch { expected, actual }, ..Self::new(Rule::Expect, title) }
    }
}

fn write_origin(f: &mut fmt::Formatter<'_>, plugin: Option<&str>, site: Option<&SourceLocation>) -> fmt::Result {
    match (plugin, site) {
        (Some(plugin), Some(SourceLocation { file, line })) => write!(f, "{plugin} ({file}:{line}): "),
        (None, Some(SourceLocation { file, line })) => write!(f, "{file}:{line}: "),
        (Some(plugin), None) => write!(f, "{plugin}: "),
        (None, None) => Ok(()),
    }
}

/// The complete message, including the plugin and source location.
impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_origin(f, self.plugin.as_deref(), self.stack.first())?;
        f.write_str(&self.title)?;
        match &self.detail {
            Detail::Mismatch { expected, actual } => write!(f, ": expected {expected}; actual: {actual}"),
            Detail::SideBySide { model, real, .. } => write!(f, ": the model has {model}; the real DSH has {real}"),
            Detail::None | Detail::Diff { .. } => Ok(()),
        }
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_origin(f, self.plugin.as_deref(), self.site.as_ref())?;
        f.write_str(&self.text)
    }
}

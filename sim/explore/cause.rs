//! The key by which failures are grouped.

use serde::{Deserialize, Serialize};

use crate::{
    scenario::Rule,
    trace::{SourceLocation, Text},
    verdict::Finding,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// A rule violation. `tool` and `error` are set only if there is no source location.
    Violation {
        rule: Rule,
        plugin: Option<Text>,
        site: Option<SourceLocation>,
        tool: Option<Text>,
        error: Option<ErrorKind>,
    },
    /// A failed assertion, identified by the file index and byte offset of its key.
    Assertion { file: u32, offset: u32 },
    /// A call of `tool` still fails after the faults.
    NotRecovered { tool: String, error: Option<ErrorKind> },
    /// The variation reached this API, which is not modelled.
    Unsupported(String),
    /// Two runs of the variation produced different traces.
    Nondeterministic,
}

/// Distinguishes the errors of plugins and of DSH, which have only a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The error of an injected file fault, whose code and path vary.
    InjectedFileError,
    /// The message without its digits, because times, counts and ids vary.
    Message(String),
}

impl ErrorKind {
    fn from_finding(finding: &Finding) -> Option<Self> {
        let message = finding.error_message.as_ref()?;
        Some(match super::fault::FILE_ERRORS.iter().any(|code| message.contains(code)) {
            true => Self::InjectedFileError,
            false => Self::Message(message.replace(|c: char| c.is_ascii_digit(), "")),
        })
    }
}

impl Cause {
    pub(super) fn from_finding(finding: &Finding) -> Self {
        let (rule, plugin) = (finding.rule, finding.plugin.clone());
        match finding.stack.first() {
            _ if matches!(rule, Rule::Expect | Rule::NotRecovered) => {
                Self::Assertion { file: finding.place.file, offset: finding.place.start }
            }
            Some(site) => Self::Violation { rule, plugin, site: Some(site.clone()), tool: None, error: None },
            None => Self::Violation {
                rule,
                plugin,
                site: None,
                tool: finding.tool.clone(),
                error: ErrorKind::from_finding(finding),
            },
        }
    }

    /// `finding` is that of a failed recovery probe, which calls `tool`.
    pub(super) fn from_failed_probe(tool: &str, finding: &Finding) -> Self {
        Self::NotRecovered { tool: tool.to_owned(), error: ErrorKind::from_finding(finding) }
    }

    /// Returns a name that is usable in a file name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Violation { rule, .. } => rule.name(),
            Self::Assertion { .. } => Rule::Expect.name(),
            Self::NotRecovered { .. } => Rule::NotRecovered.name(),
            Self::Unsupported(_) => "unsupported",
            Self::Nondeterministic => "unrepeatable",
        }
    }

    /// Whether this cause counts as a failure only if the baseline run passes.
    pub(super) fn needs_passing_baseline(&self) -> bool {
        matches!(self, Self::Assertion { .. } | Self::NotRecovered { .. })
    }
}

//! The names of the rules, and how a scenario refers to their findings.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hosts::{HostId, HostRange, is_admitted};

macro_rules! rules {
    ($($variant:ident $name:literal,)*) => {
        /// A rule that every run is checked against.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
        pub enum Rule {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

rules! {
    LoadFailed "load-failed",
    CreateFailed "create-failed",
    TurnFailed "turn-failed",
    Uncaught "uncaught",
    PluginError "plugin-error",
    Hang "hang",
    TimerLeak "timer-leak",
    ProcessLeak "process-leak",
    HandleLeak "handle-leak",
    RegistrationLeak "registration-leak",
    PatchLeak "patch-leak",
    SpillLost "spill-lost",
    UnsafeParallel "unsafe-parallel",
    ToolSchema "tool-schema",
    ToolOutput "tool-output",
    ChainCut "chain-cut",
    CancelIgnored "cancel-ignored",
    RemovedApi "removed-api",
    PackageInvalid "package-invalid",
    SessionLogInvalid "session-log-invalid",
    NotRecovered "not-recovered",
    NoEffect "no-effect",
    Expect "expect",
    Snapshot "snapshot",
    Conform "conform",
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An item of `findings` or `allow`.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleMatch {
    pub rule: Rule,
    pub plugin: Option<String>,
    /// Parts of the finding's message.
    pub has: Vec<String>,
    /// Empty for every host.
    pub hosts: Vec<HostRange>,
}

impl RuleMatch {
    pub fn applies_on(&self, host: impl Into<HostId>) -> bool {
        is_admitted(&self.hosts, host)
    }
}

impl From<Rule> for RuleMatch {
    fn from(rule: Rule) -> Self {
        Self { rule, plugin: None, has: Vec::new(), hosts: Vec::new() }
    }
}

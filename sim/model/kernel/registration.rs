//! The kind and name of something that a plugin adds to the host.

use std::fmt;

use crate::trace::Text;

pub struct Registration {
    /// The noun of `Event::Registered`, such as `tool` or `section`.
    pub(super) kind: Text,
    pub(super) name: Option<Text>,
}

impl Registration {
    pub fn named(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: Some(name.into()) }
    }

    pub fn anonymous(kind: &str) -> Self {
        Self { kind: kind.into(), name: None }
    }

    /// A child plugin, a scope or a listener has an effect only once it runs.
    pub(super) fn has_immediate_effect(&self) -> bool {
        !matches!(&*self.kind, "child plugin" | "scope" | "listener")
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.kind {
            "listener" => f.write_str("listener for")?,
            kind @ ("section" | "context" | "variable") => write!(f, "prompt {kind}")?,
            kind => f.write_str(kind)?,
        }
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " \"{name}\""))
    }
}

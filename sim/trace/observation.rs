//! Observations about a plugin. Backends record them; the verdict decides which violate a rule.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Millis, Text};

/// The plugin and source line that an event is attributed to, if known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Attribution {
    pub plugin: Option<Text>,
    pub site: Option<SourceLocation>,
}

/// A line of a plugin's source. `file` is relative to the plugin's directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SourceLocation {
    pub file: Text,
    pub line: u32,
}

/// Something a plugin threw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    /// The plugin's own frames, innermost first.
    pub stack: Vec<SourceLocation>,
    #[serde(default)]
    pub origin: ErrorOrigin,
}

/// The code that created an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorOrigin {
    /// The plugin constructed it, as in `throw new TypeError(…)`.
    #[default]
    Plugin,
    /// A library of the plugin constructed it.
    Library,
    /// Text that was passed to `eval` or `Function` raised it.
    Evaluated,
    /// The JS engine, Node or DSH raised it.
    Runtime,
}

/// The kind of plugin code whose error DSH contained.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallbackKind {
    /// The body of the named tool.
    Tool(Text),
    /// The handler of a command or a route.
    Handler,
    /// A child plugin's `apply`, or a `ctx.inject` callback.
    Activation,
    #[default]
    Other,
}

impl CallbackKind {
    /// Whether the callback processes a caller's input, and fails only that call if it throws.
    pub fn is_handler(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Handler)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    LoadFailed {
        error: Failure,
    },
    CreateFailed {
        session: Text,
        error: Failure,
    },
    /// DSH could not store or read the log of a session that it had to resume. The run stops here.
    LogRefused {
        session: Text,
        reason: String,
    },
    /// Never recorded for a scripted model error.
    TurnFailed {
        session: Text,
        error: Failure,
    },
    Uncaught {
        error: Failure,
    },
    /// A step cannot finish. `waits` says what was waiting on what, outermost first.
    Stuck {
        waits: Vec<String>,
    },
    /// The run used up a budget of work, memory or trace.
    Exhausted {
        budget: String,
    },

    TimerLeft {
        delay: Millis,
        repeats: bool,
        unref: bool,
    },
    /// A timeout was set again each time that it fired after the unload.
    TimerRearmed {
        delay: Millis,
    },
    ProcessLeft {
        program: Text,
        cwd: Text,
        /// The plugin subscribed to its exit.
        is_exit_awaited: bool,
        /// The plugin wrote to its standard input, and did not close it.
        has_open_input: bool,
    },
    /// `what` reads like `a watcher of /path`.
    HandleLeft {
        what: String,
    },
    /// `what` reads like `tool "x" on session a`.
    RegistrationLeft {
        what: String,
    },
    PatchLeft {
        what: String,
    },

    SpillLost {
        tool: Text,
    },
    WroteInParallel {
        tool: Text,
        path: Text,
    },
    BadToolSchema {
        tool: Text,
        problem: String,
    },
    BadToolOutput {
        tool: Text,
        problem: String,
    },
    NextNotCalled {
        event: Text,
    },
    /// The call was still running this long after its signal was aborted.
    RanAfterAbort {
        tool: Text,
        millis: Millis,
    },
    /// A listener that a turn awaits was still running this long after the turn's signal was aborted.
    ListenerRanAfterAbort {
        event: Text,
        millis: Millis,
    },
    /// A member that this host removed was read.
    RemovedRead {
        member: Text,
    },
    /// A plugin's callback threw, and the host logged the error or converted it to a result.
    Contained {
        during: String,
        #[serde(default)]
        callback: CallbackKind,
        error: Failure,
    },

    /// The run stops here: the host does not model `api`, or a real run cannot do it.
    Unsupported {
        api: String,
    },
    /// Information for the plugin's author that does not fail the run.
    Note {
        text: String,
    },
}

impl Observation {
    /// Whether this is a tool's failure that the call's error result already shows in full.
    pub fn is_ordinary_tool_failure(&self) -> bool {
        matches!(self, Self::Contained { callback: CallbackKind::Tool(_), error, .. }
            if !["TypeError", "ReferenceError"].iter().any(|class| error.message.starts_with(class)))
    }
}

//! The steps of a scenario. Once it is loaded, every `session` is filled in.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Expect, Files, Preset, Script, Span};
use crate::trace::Millis;

/// One item of `steps`. `action.into()` makes one in code.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub place: Span,
    pub action: Action,
}

impl Step {
    /// The number of steps in this subtree, including the step itself.
    pub fn count_steps(&self) -> u32 {
        StepIterator::new(std::slice::from_ref(self)).count() as u32
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { place: Span::default(), action }
    }
}

/// Steps depth first, a `together` before its branches.
#[derive(Clone)]
pub struct StepIterator<'a>(Vec<std::slice::Iter<'a, Step>>);

impl<'a> StepIterator<'a> {
    pub fn new(steps: &'a [Step]) -> Self {
        Self(vec![steps.iter()])
    }
}

impl<'a> Iterator for StepIterator<'a> {
    type Item = &'a Step;

    fn next(&mut self) -> Option<&'a Step> {
        loop {
            let Some(step) = self.0.last_mut()?.next() else {
                self.0.pop();
                continue;
            };
            if let Action::Together(branches) = &step.action {
                self.0.extend(branches.iter().rev().map(|branch| branch.iter()));
            }
            return Some(step);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Open(Open),
    Turn(Turn),
    Command(Command),
    Request(Request),
    Cd(Cd),
    Preset(SwitchPreset),
    Cancel(String),
    Close(String),
    Write(Files),
    Remove(String),
    Install(IndexMap<String, Script>),
    Uninstall(String),
    Kill(Processes),
    Freeze(Processes),
    Fail(Fault),
    Load(String),
    Unload(String),
    Reload(Reload),
    Restart(Restart),
    Configure(Configure),
    Wait(Millis),
    Together(Vec<Vec<Step>>),
    Expect(Box<Expect>),
}

impl Action {
    /// The session, opened by an earlier step, that this one names.
    pub fn session_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Open(Open { parent, .. }) => parent.as_mut(),
            Self::Expect(expect) => expect.session.as_mut(),
            Self::Turn(Turn { session, .. })
            | Self::Command(Command { session, .. })
            | Self::Cd(Cd { session, .. })
            | Self::Preset(SwitchPreset { session, .. })
            | Self::Cancel(session)
            | Self::Close(session) => Some(session),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Open {
    pub session: String,
    pub cwd: Option<String>,
    /// `None` is `standard`, or for a subagent whatever DSH gives it.
    pub preset: Option<Preset>,
    pub parent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub session: String,
    pub say: Option<String>,
    /// Any further model request gets the response "done".
    pub replies: Vec<Reply>,
    pub approvals: Vec<Approval>,
}

impl Turn {
    /// The user's message.
    pub fn get_message(&self) -> &str {
        self.say.as_deref().unwrap_or("go")
    }

    /// The calls of all replies, in the order that numbers them.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.replies.iter().flat_map(|reply| &reply.calls)
    }
}

/// One response of the model: an error, or else text, calls or both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: Option<String>,
    pub calls: Vec<Call>,
    pub error: Option<ModelError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModelError {
    pub code: String,
    pub message: String,
}

/// The outcome of an approval request. It serialises as DSH's own word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Approval {
    AllowedOnce,
    Rejected,
    Cancelled,
    Unavailable,
}

impl Approval {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllowedOnce => "allowed-once",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    pub session: String,
    pub line: String,
}

/// An HTTP request to DSH's web server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub path: String,
    pub headers: IndexMap<String, String>,
    pub body: Option<String>,
    /// When the client disconnects. With `None` it waits for the response to start, then reads for a default time.
    pub timeout: Option<Millis>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cd {
    pub session: String,
    pub to: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SwitchPreset {
    pub session: String,
    pub to: Preset,
}

/// The live processes of a program: a key of `programs` or `shell`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Processes {
    pub program: String,
    pub cwd: Option<String>,
}

/// A transient fault: for the duration `lasts`, each operation of a plugin on `target` fails with the errno `code`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub target: FaultTarget,
    pub code: String,
    pub lasts: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FaultTarget {
    /// Any file operation at or under this path.
    File(String),
    /// A spawn of this key of `programs` or `shell`.
    Spawn(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reload {
    pub id: String,
    /// `None` keeps the config.
    pub config: Option<Value>,
    pub fresh: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Restart {
    /// The process is killed, so that no disposer runs.
    pub abrupt: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configure {
    pub id: String,
    /// Merged into the plugin's current settings.
    pub settings: IndexMap<String, Value>,
    /// Before DSH 0.2, selects one of the plugin's settings namespaces.
    pub namespace: Option<String>,
}

//! The events of a run. The model and the real backend record the same types.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Attribution, HttpResponse, ModelRequest, Observation, RouteKind, Text};

/// A `session` is the scenario's name for it. A `call` counts from 1 within its turn, a `process` within the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TraceEvent")]
pub enum Event {
    Loaded {
        plugin: Text,
    },
    Unloaded {
        plugin: Text,
    },

    /// The creation has finished.
    Opened {
        session: Text,
        cwd: Option<Text>,
        preset: Text,
        parent: Option<Text>,
    },
    /// A session that was open before a restart has been resumed from its stored log.
    Resumed {
        session: Text,
    },
    /// The process of DSH has ended, and a new one starts. A turn that was still running gets no `TurnEnded`.
    Restarted,
    Moved {
        session: Text,
        to: Text,
    },
    PresetSwitched {
        session: Text,
        to: Text,
    },
    Cancelled {
        session: Text,
    },
    Closed {
        session: Text,
    },

    TurnStarted {
        session: Text,
        turn: u32,
    },
    /// A message joined the conversation. A request carries all its session's messages and results so far.
    Message {
        session: Text,
        from: Speaker,
        text: Text,
    },
    Request {
        session: Text,
        tools: Arc<[ToolSchema]>,
        prompt: Text,
    },
    Called {
        session: Text,
        call: u32,
        tool: Text,
        arguments: Text,
    },
    /// The call took a slot of the pool, and gave it back. A denied call does neither.
    Dispatched {
        session: Text,
        call: u32,
    },
    Settled {
        session: Text,
        call: u32,
    },
    Spilled {
        session: Text,
        call: u32,
        name: Text,
        content: Text,
    },
    Result {
        session: Text,
        call: u32,
        is_error: bool,
        code: Option<Text>,
        text: Text,
    },
    /// `reason` is DSH's own `reason.kind`; `detail` the cancel cause or the error's message.
    TurnEnded {
        session: Text,
        reason: Text,
        detail: Option<Text>,
    },

    Asked {
        session: Text,
        tool: Text,
        answer: Text,
    },
    Command {
        session: Text,
        line: Text,
        is_error: bool,
        answer: Text,
    },
    /// The `request` step with this number has ended. `None` means that the connection closed before a response.
    Response {
        step: u32,
        method: Text,
        path: Text,
        response: Option<HttpResponse>,
    },
    /// A plugin serves `path`. If `methods` is empty, its handler receives every method. Not rendered.
    RouteAdded {
        attribution: Attribution,
        kind: RouteKind,
        path: Text,
        methods: Vec<Text>,
    },

    /// `program` is the key under `programs` or `shell` that scripts it.
    Spawned {
        process: u32,
        program: Text,
        args: Vec<Text>,
        cwd: Text,
    },
    SpawnFailed {
        program: Text,
        code: Text,
    },
    Exited {
        process: u32,
        code: Option<i32>,
        signal: Option<Text>,
    },

    Log {
        plugin: Text,
        level: Level,
        text: Text,
    },
    /// A plugin made, changed or removed this path.
    Wrote {
        plugin: Text,
        path: Text,
    },
    /// A plugin created this directory. Not rendered.
    DirectoryCreated {
        plugin: Text,
        path: Text,
    },
    /// The content of a file that a plugin wrote, at the end of a step or of the run.
    FileContent {
        path: Text,
        text: Text,
    },
    /// A plugin called `fetch`. Header names are in lower case.
    HttpRequest {
        method: Text,
        url: Text,
        headers: Vec<(Text, Text)>,
        body: Text,
    },
    /// A plugin's own model request reached the scripted model.
    ModelRequest {
        request: ModelRequest,
    },
    /// A plugin's file operation failed because of a `fail` step.
    FileFailed {
        path: Text,
        code: Text,
    },
    /// A file operation found nothing at this absolute path. Only the model records it, once for each path. Not rendered.
    PathMissing {
        path: Text,
    },
    /// A process wrote output, or an HTTP response arrived. Not rendered; used by `explore`.
    InputReceived {
        process: Option<u32>,
    },
    /// A deadline passed: a tool's, or a plugin's own one-shot timer. Not rendered; exploration reads it.
    TimerFired {
        plugin: Option<Text>,
        delay: u64,
    },

    /// A plugin added a `tool`, `command`, `route` or the like to the host. Not rendered.
    Registered {
        attribution: Attribution,
        kind: Text,
        name: Text,
    },
    /// One of a plugin's listeners was called for the first time. Not rendered.
    ListenerCalled {
        event: Text,
    },
    /// A plugin asked `ctx.get` for a service that it does not inject, while it was being activated. Not rendered.
    ServiceRequested {
        attribution: Attribution,
        service: Text,
    },
    /// A plugin created its first effect, timer or handle. Not rendered.
    SideEffect {
        plugin: Text,
    },
    /// A `ctx.inject` callback or child plugin was unloaded while it still waited for these services. Not rendered.
    NeverActivated {
        attribution: Attribution,
        services: Vec<Text>,
    },
    /// The model cannot let a plugin replace this built-in service. An `Unsupported` observation follows. Not rendered.
    ServiceNotReplaceable {
        service: Text,
    },
    /// A plugin uses a service of DSH, or a member of one, that the model lacks. An `Unsupported` observation follows. Not rendered.
    ServiceNotModelled {
        service: Text,
    },
    /// The log got an entry with which DSH's reader refuses it. Not rendered.
    InvalidEntryLogged {
        attribution: Attribution,
        defect: Text,
    },
    /// The messages of the first model request after a plugin wrote to the conversation directly. Not rendered.
    RequestHistory {
        attribution: Attribution,
        messages: Vec<HistoryMessage>,
    },
    /// The real DSH cannot start with this service late or absent. An `Unsupported` observation follows. Not rendered.
    ServiceRequired {
        service: Text,
    },

    /// The interpreter began this step; steps are numbered depth first, from 0. Not rendered.
    StepStarted {
        step: u32,
    },
    /// This step has finished. It is not recorded for `together` and `expect`. Not rendered.
    StepEnded {
        step: u32,
    },
    /// A running step did nothing. `action` is its YAML key, or empty if the backend does not know it.
    StepSkipped {
        action: Text,
        reason: Text,
    },
    /// An external step could not change `target`. `action` is its YAML key.
    StepFailed {
        action: Text,
        target: Text,
        reason: Text,
    },
    /// This line of a `command` step names no registered command. A `Command` event follows. Not rendered.
    CommandUnknown {
        line: Text,
    },
    /// The `cwd` of this `open` step did not exist, so the step creates it. Not rendered.
    CwdMissing {
        step: u32,
    },
    /// `path` exists and matches `pattern`, a key under `files` of the next `ExpectReached` event. Not rendered.
    PathFound {
        pattern: Text,
        path: Text,
    },
    /// Describes an external change to the world.
    ExternalAction {
        text: Text,
    },
    /// The interpreter reached this `expect`, and read these files. `None` is an absent file.
    ExpectReached {
        step: u32,
        files: Vec<(Text, Option<Text>)>,
    },
    /// The steps are over, and the closing sequence begins.
    Ending,

    Observation {
        attribution: Attribution,
        observation: Observation,
    },
}

impl Event {
    /// The byte length of the fields whose size a plugin controls.
    pub(super) fn count_text_bytes(&self) -> usize {
        match self {
            Self::Log { text, .. } | Self::Message { text, .. } | Self::Result { text, .. } => text.len(),
            Self::Spilled { content: text, .. } | Self::Command { answer: text, .. } => text.len(),
            Self::HttpRequest { url, body, .. } => url.len() + body.len(),
            Self::Response { response: Some(response), .. } => response.body.len(),
            Self::ModelRequest { request } => request.system.len() + request.messages.len(),
            Self::Spawned { args, .. } => args.iter().map(|arg| arg.len()).sum(),
            _ => 0,
        }
    }
}

/// A tool's schema in a model request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ToolSchema {
    pub name: Text,
    /// `{name, description, parameters}` as compact JSON.
    pub json: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    /// A plugin, or one of the host's own services.
    Plugin,
    Model,
}

/// The level of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

/// A message of a model request, other than a system or developer message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HistoryMessage {
    User,
    Assistant { call_ids: Vec<Text> },
    ToolResult { call_id: Text },
}

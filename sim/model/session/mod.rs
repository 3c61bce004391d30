//! Sessions: each agent's header, log and working directory.

mod bindings;
pub mod directory;
mod log;
pub mod message;
mod rewriting;
pub mod stored;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use hashlink::LinkedHashMap;
use rustc_hash::FxHashMap;

use super::{
    builtin::ObservedFileVersions,
    kernel::{Scope, emit_isolated, emit_with_sync_errors, has_feature},
};
use crate::{
    engine::{Call, JsResult, Json, Thrown, Value, get_engine, get_world},
    hosts::{Feature, LogValidator},
    trace::{Attribution, Text},
};
pub use bindings::{METHODS, build_service};
pub use log::Surface;
pub use stored::StoredSession;

pub struct Session {
    pub id: Text,
    /// The `cwd` of the header, which never changes.
    pub cwd: Option<Text>,
    pub header: Json,
    /// The agent's scope, whose key is `agent`.
    pub scope: Scope,
    pub agent: Value,
    pub js_object: Value,
    pub observed_versions: ObservedFileVersions,
    /// The IDs of this turn's calls. A call's number is its index plus one.
    pub calls: RefCell<Vec<Text>>,
    log: log::Log,
    /// The plugin that last appended a message itself, until the next model request.
    last_direct_writer: Cell<Option<Attribution>>,
    /// Whether the log has an entry that DSH's reader refuses.
    has_invalid_entry: Cell<bool>,
    log_validator: RefCell<LogValidator>,
    is_context_replaced: Cell<bool>,
    changed_directory: RefCell<Option<Text>>,
    /// Serializes the checks and changes of the working directory.
    directory_lock: tokio::sync::Mutex<()>,
    is_announced: Cell<bool>,
    /// Whether the `session/created` listeners are running.
    is_announcing: Cell<bool>,
}

#[derive(Default)]
struct Sessions {
    live: RefCell<LinkedHashMap<Text, Rc<Session>>>,
    /// Keyed by the identity of the session's JS object, and of its agent's.
    by_js_object: RefCell<FxHashMap<usize, Rc<Session>>>,
    methods: bindings::Methods,
}

fn get_sessions() -> Rc<Sessions> {
    get_engine().state()
}

fn build_header(id: &str, meta: Json) -> Json {
    let is_session_format_v4 = has_feature(Feature::SessionFormatV4);
    let mut header = serde_json::json!({"version": if is_session_format_v4 { 4 } else { 0 }, "id": id, "createdAt": get_world().clock.unix_millis()});
    for key in ["createdAt", "cwd", "parentSession", "isSeeded", "origin", "delegationDepth", "agentPreset"] {
        match &meta[key] {
            Json::Null if key == "isSeeded" && is_session_format_v4 => header[key] = false.into(),
            Json::Null => {}
            value => header[key] = value.clone(),
        }
    }
    header
}

impl Session {
    /// `meta` holds the header's optional members, and `agent_methods` is its agent's prototype.
    pub fn new(id: Text, meta: Json, agent_methods: &Value) -> JsResult<Rc<Self>> {
        if Self::find_live(&id).is_some() {
            return Err(Thrown::error(format!("session \"{id}\" already exists")));
        }
        let header = build_header(&id, meta);
        let (agent, js_object) =
            (Value::from_prototype(agent_methods), Value::from_prototype(&get_sessions().methods.0));
        let session = Rc::new(Self {
            scope: Scope::from_key(&agent, &format!("session {id}")),
            cwd: header["cwd"].as_str().map(Into::into),
            js_object: js_object
                .clone()
                .with("header", Value::from_json_frozen(&header))
                .with_non_enumerable("_session", &js_object),
            agent: agent.with_non_enumerable("_session", js_object),
            id,
            header,
            observed_versions: ObservedFileVersions::default(),
            calls: RefCell::default(),
            log: log::Log::default(),
            last_direct_writer: Cell::default(),
            has_invalid_entry: Cell::default(),
            log_validator: RefCell::default(),
            is_context_replaced: Cell::default(),
            changed_directory: RefCell::default(),
            directory_lock: Default::default(),
            is_announced: Cell::default(),
            is_announcing: Cell::default(),
        });
        let js_objects =
            [&session.js_object, &session.agent].map(|js_object| Some((js_object.identity()?, session.clone())));
        get_sessions().by_js_object.borrow_mut().extend(js_objects.into_iter().flatten());
        Ok(session)
    }

    /// Returns the session of a session or agent JS object.
    pub fn from_js(js_object: &Value) -> Option<Rc<Self>> {
        get_sessions().by_js_object.borrow().get(&js_object.identity()?).cloned()
    }

    /// Like [`Self::from_js`], but throws a `TypeError` for any other value.
    pub fn require_from_js(js_object: &Value) -> JsResult<Rc<Self>> {
        Self::from_js(js_object)
            .ok_or_else(|| Thrown::type_error(format!("expected an agent or its session, got {}", js_object.type_of())))
    }

    /// Returns the session of `call.this`: a session or an agent, possibly through a proxy or a derived object.
    pub fn from_receiver(call: &Call) -> JsResult<Rc<Self>> {
        Self::require_from_js(&call.this.read("_session")?)
    }

    pub fn find_live(id: &str) -> Option<Rc<Self>> {
        get_sessions().live.borrow().get(id).cloned()
    }

    pub fn enter(self: &Rc<Self>) {
        get_sessions().live.borrow_mut().replace(self.id.clone(), self.clone());
    }

    pub fn emit_created(&self) -> JsResult<()> {
        self.is_announced.set(true);
        self.is_announcing.set(true);
        let result = emit_with_sync_errors("session/created", self.scope, || vec![self.js_object.clone()]);
        self.is_announcing.set(false);
        result
    }

    pub fn leave(&self) {
        if self.is_announced.replace(false) {
            get_sessions().live.borrow_mut().remove(&self.id);
            emit_isolated("session/disposed", self.scope, || vec![self.js_object.clone()]);
        }
    }
}

//! Agents: their lifecycle, inbox and turn loop.

mod activity;
mod attempt;
mod bindings;
mod header;
mod inbox;
mod lifecycle;
mod model_selection;
pub mod presets;
mod request;
mod scheduler;
mod stored;
mod turn;

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use hashlink::LinkedHashMap;
use rustc_hash::FxHashMap;

use super::{
    kernel::{Effect, Fiber, LazyProperty, Scope, emit_isolated},
    llm::Script,
    session::Session,
};
use crate::{
    engine::{Value, get_engine},
    scenario::{Approval, Preset, Settings},
    trace::Text,
};
pub use bindings::{METHODS, SERVICE};
pub use inbox::{Message, Queue};
pub use lifecycle::{AgentSpec, build_cancel_cause, clear_inboxes, dispose_all};
pub use stored::{StoredAgent, find_stored_agent, list_session_ids, store_all_agents};

const DEFAULT_MAX_PARALLEL_CALLS: usize = 10;

pub struct Agent {
    pub session: Rc<Session>,
    /// Owns what is registered through `agent.ctx`.
    fiber: Fiber,
    context: Value,
    /// The scope of the agent whose context created this agent.
    owner: Option<Scope>,
    preset: Cell<Option<Preset>>,
    inbox: inbox::Inbox,
    inbox_js_object: LazyProperty,
    model_js_object: LazyProperty,
    activity: activity::Activity,
    turn_count: Cell<u32>,
    script: Rc<RefCell<Script>>,
    requests: request::RequestState,
    lifecycle: lifecycle::Lifecycle,
    /// The effect on the creator's fiber that disposes this agent.
    creator_effect: OnceCell<Effect>,
}

#[derive(Default)]
struct Agents {
    /// The agents that `agents.list()` returns.
    listed: RefCell<LinkedHashMap<Text, Rc<Agent>>>,
    by_scope: RefCell<FxHashMap<Scope, Rc<Agent>>>,
    /// The newest published agent of each session ID, including the disposed ones.
    published: RefCell<LinkedHashMap<Text, Rc<Agent>>>,
    max_parallel: Cell<usize>,
}

fn get_agents() -> Rc<Agents> {
    get_engine().state()
}

pub fn boot(settings: &Settings) {
    get_agents()
        .max_parallel
        .set(settings.max_parallel_tool_calls.map_or(DEFAULT_MAX_PARALLEL_CALLS, |cap| cap as usize));
}

impl Agent {
    pub fn from_js(js_object: &Value) -> Option<Rc<Self>> {
        Self::from_scope(Scope::from_js(js_object))
    }

    fn from_scope(scope: Scope) -> Option<Rc<Self>> {
        get_agents().by_scope.borrow().get(&scope).cloned()
    }

    pub fn fiber(&self) -> Fiber {
        self.fiber
    }

    /// Takes the next scripted approval response of the current turn.
    pub fn next_approval(&self) -> Option<Approval> {
        self.script.borrow_mut().approvals.pop_front()
    }

    /// The base payload of an agent event: `{agent}`.
    fn payload(&self) -> Value {
        Value::object().with("agent", &self.session.agent)
    }

    fn emit_isolated(&self, event: &'static str, fill: impl FnOnce(Value) -> Value) {
        emit_isolated(event, self.session.scope, || vec![fill(self.payload())]);
    }
}

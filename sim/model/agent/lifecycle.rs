//! Creating and disposing an agent.

use std::{
    cell::{Cell, OnceCell},
    future::Future,
    pin::pin,
    rc::Rc,
};

use futures_util::future::{Either, FutureExt, join_all, select};
use tokio::sync::Notify;

use super::{Agent, bindings, get_agents};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, spawn, spawn_promise, yield_microtasks, yield_now},
    hosts::Feature,
    model::{
        kernel::{
            Fiber, emit_with_sync_errors, get_host_version, has_feature, record_caught_error, serial, with_signal,
        },
        session::Session,
    },
    trace::{Attribution, Text},
};

/// The parameters of a new agent.
pub struct AgentSpec {
    pub id: Text,
    /// The optional members of its session's header.
    pub meta: Json,
    pub options: Value,
    /// The agent is disposed when this fiber unloads.
    pub creator: Fiber,
    /// The agent that `agents.isOwnedBy` reports.
    pub owner: Option<Rc<Agent>>,
}

#[derive(Default)]
pub(super) struct Lifecycle {
    /// Aborted once the disposal begins.
    disposal_signal: Signal,
    is_announced: Cell<bool>,
    /// Whether the creation's listeners are running. A disposal waits for them.
    is_publishing: Cell<bool>,
    is_created: Cell<bool>,
    is_creation_settled: Cell<bool>,
    is_disposed: Cell<bool>,
    change_notify: Notify,
}

impl Lifecycle {
    async fn wait_until(&self, condition: impl Fn(&Self) -> bool) {
        while !condition(self) {
            self.change_notify.notified().await;
        }
    }
}

impl Agent {
    /// Builds an agent without listing it or emitting events.
    pub fn build(AgentSpec { id, meta, options, creator, owner }: AgentSpec) -> JsResult<Rc<Self>> {
        let session = Session::new(id, meta, &bindings::get_prototype())?;
        let fiber = Fiber::LOOP.open_scope(session.scope, Attribution::default())?;
        let context = fiber.context();
        let context = if has_feature(Feature::ContextAgent) {
            context.with_non_enumerable("agent", &session.agent)
        } else {
            context
        };
        let agent = Rc::new(Self {
            session,
            fiber,
            context,
            owner: owner.map(|owner| owner.session.scope),
            preset: Cell::default(),
            inbox: Default::default(),
            inbox_js_object: Default::default(),
            model_js_object: Default::default(),
            activity: Default::default(),
            turn_count: Cell::default(),
            script: Rc::default(),
            requests: Default::default(),
            lifecycle: Lifecycle::default(),
            creator_effect: OnceCell::new(),
        });
        bindings::init_js_object(&agent, options);
        get_agents().by_scope.borrow_mut().insert(agent.session.scope, agent.clone());
        let owned_agent = agent.clone();
        let creator_effect = creator
            .on_unload(move || (!owned_agent.is_closing()).then(|| owned_agent.dispose_as_promise()).transpose())?;
        agent.creator_effect.get_or_init(|| creator_effect);
        Ok(agent)
    }

    /// Runs `setup`, emits the creation events and calls `on_created`. Disposes the agent if one of them fails.
    pub async fn publish(
        self: &Rc<Self>,
        setup: impl Future<Output = JsResult<()>>,
        on_created: impl FnOnce(),
    ) -> JsResult<()> {
        let (lifecycle, counts) = (&self.lifecycle, get_host_version().get_microtask_counts());
        let maintenance = has_feature(Feature::AwaitedCreation).then(|| self.begin_maintenance()).transpose()?;
        let result = self.run_creation(setup).await;
        lifecycle.is_created.set(result.is_ok());
        if lifecycle.is_publishing.take() {
            lifecycle.change_notify.notify_waiters();
        }
        if result.is_ok() {
            on_created();
        }
        if let Some(maintenance) = maintenance {
            if result.is_err() {
                self.cancel(build_cancel_cause("disposed"), true)?;
            }
            yield_microtasks(counts.end_creation).await;
            maintenance.end();
        }
        if result.is_err() {
            yield_microtasks(has_feature(Feature::AwaitedCreation).into()).await;
            self.dispose().await;
            yield_microtasks(1).await;
        }
        yield_microtasks(counts.resolve_creation).await;
        lifecycle.is_creation_settled.set(true);
        lifecycle.change_notify.notify_waiters();
        result
    }

    /// Waits until the creation has ended, and returns whether it succeeded.
    pub async fn wait_for_creation(&self) -> bool {
        self.lifecycle.wait_until(|lifecycle| lifecycle.is_creation_settled.get()).await;
        self.lifecycle.is_created.get()
    }

    async fn run_creation(self: &Rc<Self>, setup: impl Future<Output = JsResult<()>>) -> JsResult<()> {
        let (session, counts) = (&self.session, get_host_version().get_microtask_counts());
        let is_session_created_first = has_feature(Feature::SessionBeforeSetup);
        if is_session_created_first {
            self.lifecycle.is_publishing.set(true);
            yield_microtasks(counts.flush_session).await;
            self.assert_not_closing()?;
            session.enter();
            session.emit_created()?;
            self.assert_not_closing()?;
        }
        if let Either::Left((result, _)) =
            select(pin!(setup), pin!(self.lifecycle.disposal_signal.wait_for_abort())).await
        {
            result?;
        }
        yield_microtasks(counts.publish_agent).await;
        self.assert_not_closing()?;
        self.lifecycle.is_publishing.set(has_feature(Feature::AwaitedCreation));
        session.enter();
        get_agents().listed.borrow_mut().insert(session.id.clone(), self.clone());
        get_agents().published.borrow_mut().insert(session.id.clone(), self.clone());
        if !is_session_created_first {
            session.emit_created()?;
        }
        self.assert_not_closing()?;
        let result = self.emit_created().await;
        yield_microtasks(counts.end_publication).await;
        result.and_then(|()| self.assert_not_closing())
    }

    async fn emit_created(&self) -> JsResult<()> {
        let scope = self.session.scope;
        let source = if self.requests.is_resumed.get() { "resume" } else { "startup" };
        self.lifecycle.is_announced.set(true);
        if has_feature(Feature::AwaitedCreation) {
            let payload = || vec![with_signal(self.payload().with("source", source), &self.lifecycle.disposal_signal)];
            return serial("agent/created", scope, payload).await.map(drop);
        }
        emit_with_sync_errors("agent/created", scope, || vec![self.payload()])?;
        self.assert_not_closing()?;
        if has_feature(Feature::SessionStartEvent) {
            self.emit_isolated("agent/session-start", |payload| payload.with("source", source));
        }
        Ok(())
    }

    fn assert_not_closing(&self) -> JsResult<()> {
        if self.is_closing() { Err(Thrown(self.lifecycle.disposal_signal.reason())) } else { Ok(()) }
    }

    pub fn is_closing(&self) -> bool {
        self.lifecycle.disposal_signal.is_aborted()
    }

    /// Whether `thrown` is, or was caused by, the abort reason of this agent's disposal.
    pub fn is_disposal_error(&self, thrown: &Thrown) -> bool {
        let reason = self.lifecycle.disposal_signal.reason();
        thrown.0.is(&reason) || thrown.0.get("cause").is_ok_and(|cause| cause.is(&reason))
    }

    pub async fn dispose(self: &Rc<Self>) {
        if !self.is_closing() {
            self.lifecycle
                .disposal_signal
                .abort(Thrown::error(format!("agent \"{}\" lifecycle disposed", self.session.id)).0);
            spawn(self.clone().tear_down());
        }
        self.lifecycle.wait_until(|lifecycle| lifecycle.is_disposed.get()).await;
    }

    /// Disposes it, with a promise of the end.
    pub(super) fn dispose_as_promise(self: &Rc<Self>) -> JsResult<Value> {
        let agent = self.clone();
        spawn_promise(async move { agent.dispose().map(Ok).await })
    }

    async fn tear_down(self: Rc<Self>) {
        let counts = get_host_version().get_microtask_counts();
        self.lifecycle.wait_until(|lifecycle| !lifecycle.is_publishing.get()).await;
        let keeps_inbox = has_feature(Feature::SessionBeforeSetup) && !self.lifecycle.is_created.get();
        if let Err(thrown) = self.cancel(build_cancel_cause("disposed"), keeps_inbox) {
            record_caught_error("an agent's disposal", &thrown);
        }
        yield_microtasks(self.is_idle().into()).await;
        self.when_idle().await;
        yield_now().await;
        self.fiber.dispose().await;
        yield_microtasks(counts.close_session).await;
        if get_agents().listed.borrow().get(&self.session.id).is_some_and(|listed| Rc::ptr_eq(listed, &self)) {
            get_agents().listed.borrow_mut().remove(&self.session.id);
        }
        if self.lifecycle.is_announced.get() {
            self.emit_isolated("agent/disposed", |payload| payload);
        }
        self.session.leave();
        let _already_closing = self.creator_effect.get().map(|creator_effect| creator_effect.dispose());
        yield_microtasks(counts.resolve_disposal).await;
        self.lifecycle.is_disposed.set(true);
        self.lifecycle.change_notify.notify_waiters();
    }
}

/// Discards the pending messages of the live agents.
pub fn clear_inboxes() {
    let agents: Vec<_> = get_agents().listed.borrow().values().cloned().collect();
    for thrown in agents.iter().rev().filter_map(|agent| agent.clear_inbox().err()) {
        record_caught_error("an agent's disposal", &thrown);
    }
}

/// Disposes the live agents concurrently, the newest first.
pub async fn dispose_all() {
    let agents: Vec<_> = get_agents().listed.borrow().values().cloned().collect();
    join_all(agents.iter().rev().map(Agent::dispose)).await;
}

pub fn build_cancel_cause(kind: &str) -> Value {
    Value::object().with("kind", kind)
}

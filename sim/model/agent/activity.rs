//! An agent's activity state (idle, running or maintenance), with waking and cancellation.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use tokio::sync::Notify;

use super::{Agent, Message, Queue};
use crate::{
    engine::{JsResult, Signal, Thrown, Value, spawn, yield_microtasks},
    hosts::Feature,
    model::kernel::has_feature,
};

#[derive(Default)]
pub(super) struct Activity {
    /// The abort signal of the current turn or maintenance job.
    signal: RefCell<Option<Signal>>,
    is_running: Cell<bool>,
    is_wake_pending: Cell<bool>,
    idle_notify: Notify,
}

/// Defers waking the agent until `end` is called.
pub(super) struct Maintenance {
    agent: Rc<Agent>,
    pub(super) signal: Signal,
}

impl Maintenance {
    pub(super) fn end(self) {
        if has_feature(Feature::AwaitedCreation) && is_aborted_by_disposal(&self.signal) {
            self.agent.activity.is_wake_pending.set(false);
        }
        self.agent.transition_to_idle();
    }
}

fn is_aborted_by_disposal(signal: &Signal) -> bool {
    signal.is_aborted() && signal.reason().get("kind").is_ok_and(|kind| kind.is_text("disposed"))
}

impl Agent {
    pub(super) fn is_running(&self) -> bool {
        self.activity.is_running.get()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.activity.signal.borrow().is_none()
    }

    fn signal(&self) -> Option<Signal> {
        self.activity.signal.borrow().clone()
    }

    pub fn send(self: &Rc<Self>, message: Rc<Message>, queue: Queue, should_wake: bool) -> JsResult<()> {
        let is_after_abort = should_wake && self.is_aborted();
        self.enqueue(if is_after_abort { Queue::NextTurn } else { queue }, message)?;
        if should_wake {
            self.request_turn(is_after_abort);
        }
        Ok(())
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.signal().is_some_and(|signal| signal.is_aborted())
    }

    /// Starts a turn now, or after the current maintenance job or aborted turn.
    pub(super) fn request_turn(self: &Rc<Self>, is_after_abort: bool) {
        match self.signal() {
            None => self.wake(),
            Some(signal) if is_aborted_by_disposal(&signal) => {}
            Some(_) => {
                self.activity.is_wake_pending.update(|is_pending| is_pending || is_after_abort || !self.is_running())
            }
        }
    }

    pub fn cancel(&self, cause: Value, keeps_inbox: bool) -> JsResult<()> {
        let clear_result = if keeps_inbox { Ok(()) } else { self.clear_inbox() };
        if clear_result.is_ok() || has_feature(Feature::ReturnedClaims) {
            self.activity.is_wake_pending.update(|is_pending| is_pending && keeps_inbox);
            self.signal().inspect(|signal| signal.abort(cause));
        }
        clear_result
    }

    pub async fn when_idle(&self) {
        while self.signal().is_some() {
            let is_turn_running = self.is_running();
            self.activity.idle_notify.notified().await;
            yield_microtasks(is_turn_running.into()).await;
        }
    }

    pub(super) fn begin_maintenance(self: &Rc<Self>) -> JsResult<Maintenance> {
        if self.signal().is_some() {
            return Err(Thrown::error(format!("agent \"{}\" already has active work", self.session.id)));
        }
        Ok(Maintenance { agent: self.clone(), signal: self.reset_abort_signal() })
    }

    fn reset_abort_signal(&self) -> Signal {
        let signal = Signal::new();
        self.activity.signal.replace(Some(signal.clone()));
        self.activity.is_wake_pending.set(false);
        signal
    }

    fn wake(self: &Rc<Self>) {
        if has_feature(Feature::NoTurnAfterDisposal) && self.is_closing() {
            return;
        }
        let (agent, mut signal) = (self.clone(), self.reset_abort_signal());
        self.log_unrecorded_preset();
        self.set_running(true);
        spawn(async move {
            while agent.run_turn(&signal).await && agent.inbox.has_pending_messages() {
                signal = agent.reset_abort_signal();
                yield_microtasks(1).await;
            }
            yield_microtasks(1).await;
            agent.transition_to_idle();
        });
    }

    fn transition_to_idle(self: &Rc<Self>) {
        let is_wake_pending = self.activity.is_wake_pending.take();
        self.activity.signal.take();
        self.set_running(false);
        if is_wake_pending && self.inbox.has_pending_messages() && self.signal().is_none() {
            self.wake();
        }
        self.activity.idle_notify.notify_waiters();
    }

    fn set_running(&self, is_running: bool) {
        if self.activity.is_running.replace(is_running) != is_running {
            self.emit_isolated("agent/status", |payload| payload.with("status", self.status()));
        }
    }

    pub(super) fn status(&self) -> &'static str {
        if self.is_running() { "running" } else { "idle" }
    }
}

//! `fiber.signal` and `fiber.task`, whose state lasts from one load of a fiber to its unload.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use super::{Fiber, has_feature, modules::create_fiber_error, wait_for};
use crate::{
    engine::{JsResult, Signal, Value},
    hosts::Feature,
    trace::Attribution,
};

#[derive(Default)]
pub(super) struct Execution {
    is_in_use: Cell<bool>,
    signal: RefCell<Option<Signal>>,
    next_task_id: Cell<u32>,
    pending_tasks: RefCell<BTreeMap<u32, Value>>,
}

impl Execution {
    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.get()
    }

    pub(super) fn abort_signal(&self) {
        if let Some(signal) = self.signal.take() {
            signal.abort(());
        }
    }

    pub(super) async fn finish_tasks(&self, attribution: &Attribution) {
        self.is_in_use.set(false);
        for task in self.pending_tasks.take().into_values() {
            // The caller of `task()` receives the rejection.
            let _result = wait_for(task, attribution, || "a `fiber.task()`".into()).await;
        }
    }
}

impl Fiber {
    fn is_running(self) -> bool {
        self.is_live() && (!self.is_disposed() || has_feature(Feature::LiveFibers))
    }

    pub(super) fn get_signal(self) -> Value {
        if !self.is_running() {
            let signal = Signal::new();
            signal.abort(());
            return signal.value();
        }
        let execution = &self.node().execution;
        execution.is_in_use.set(true);
        let signal = execution.signal.borrow_mut().get_or_insert_with(Signal::new).clone();
        signal.value()
    }

    pub(super) fn start_task(self, callback: &Value) -> JsResult<Value> {
        if !self.is_running() {
            return Err(create_fiber_error("NOT_LIVE", &[]));
        }
        let execution = &self.node().execution;
        execution.is_in_use.set(true);
        let id = execution.next_task_id.replace(execution.next_task_id.get() + 1);
        let remove_task = Value::function(move |_| {
            let _task = self.node().execution.pending_tasks.borrow_mut().remove(&id);
            Ok(())
        });
        let task =
            Value::global("Promise")?.invoke("resolve", &[callback.run(&[])?])?.invoke("finally", &[remove_task])?;
        execution.pending_tasks.borrow_mut().insert(id, task.clone());
        Ok(task)
    }
}

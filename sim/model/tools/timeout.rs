//! DSH's timeout policy: a stage of `tools/execute` that aborts a call at its deadline, and still waits for it.

use std::{cell::Cell, rc::Rc};

use super::{Exec, ToolResult};
use crate::{
    engine::{AbortGuard, JsResult, Signal, Thrown, Value, get_engine, get_world},
    model::kernel::allocate_listener_order,
    trace::{Event, Millis},
    world::{Phase, TimerKey},
};

#[derive(Default)]
struct TimeoutListenerOrder(Cell<i64>);

pub(super) fn boot() {
    get_engine().state::<TimeoutListenerOrder>().0.set(allocate_listener_order(false));
}

pub(super) fn get_timeout_listener_order() -> i64 {
    get_engine().state::<TimeoutListenerOrder>().0.get()
}

/// A signal that aborts when any source aborts, until this value is dropped.
pub(super) struct LinkedSignal<const N: usize> {
    pub(super) signal: Signal,
    _guards: [AbortGuard; N],
}

impl<const N: usize> LinkedSignal<N> {
    pub(super) fn from_sources(sources: [&Signal; N]) -> Self {
        let signal = Signal::new();
        let guards = sources.map(|source| {
            let (follower, followed) = (signal.clone(), source.clone());
            source.on_abort(move || follower.abort(followed.reason()))
        });
        Self { signal, _guards: guards }
    }
}

pub(super) struct Deadline {
    millis: f64,
    caller_signal: Signal,
    has_expired: Rc<Cell<bool>>,
    timer_key: TimerKey,
    _linked_signal: LinkedSignal<1>,
}

impl Deadline {
    /// Starts the timer if the tool has a `timeoutMs`.
    pub(super) fn start(exec: &Exec) -> JsResult<Option<Self>> {
        let limit = exec.capture_tool().map(|tool| tool.timeout_ms()).transpose()?.flatten();
        let Some(millis) = limit.filter(|&millis| millis > 0.0) else { return Ok(None) };
        if millis > f64::from(i32::MAX) {
            return Err(Thrown::error(format!(
                "deadline timeoutMs must be a positive finite number no greater than {}",
                i32::MAX
            )));
        }
        let caller_signal = exec.signal();
        let (follower, has_expired) = (LinkedSignal::from_sources([&caller_signal]), Rc::new(Cell::new(false)));
        let (signal, expired_flag, delay) = (follower.signal.clone(), has_expired.clone(), (millis as Millis).max(1));
        exec.set_signal(signal.clone());
        let timer_key = get_world().clock.schedule(delay, Phase::Timer, move || {
            expired_flag.set(!signal.is_aborted());
            get_world().record(Event::TimerFired { plugin: None, delay });
            signal.abort(build_timeout_reason(millis));
        });
        Ok(Some(Self { millis, caller_signal, has_expired, timer_key, _linked_signal: follower }))
    }

    /// Cancels the timer. Returns the timeout result if the deadline passed.
    pub(super) fn end(self, exec: &Exec) -> Option<ToolResult> {
        get_world().clock.cancel(self.timer_key);
        exec.set_signal(self.caller_signal);
        let message = || format!("tool call timed out after {}ms", self.millis);
        self.has_expired.get().then(|| ToolResult::failure(&message(), Some(("ToolTimeoutError", "TOOL_TIMEOUT"))))
    }
}

fn build_timeout_reason(millis: f64) -> Value {
    let error = Thrown::error(format!("TOOL_TIMEOUT after {millis}ms"));
    error.with("code", "TOOL_TIMEOUT").with("timeoutMs", millis).with("name", "TimeoutReason").0
}

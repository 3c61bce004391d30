//! Observes whether a listener that a turn awaits continues after the turn's signal was aborted.

use std::{cell::Cell, rc::Rc};

use crate::{
    engine::{AbortGuard, Signal, Value, get_engine, get_world, handles},
    trace::{ABORT_GRACE_MS, Attribution, Observation, Text},
    world::Phase,
};

/// The events, other than a tool call's, whose listeners get the turn's signal and block the turn.
pub(super) const TURN_EVENTS: [&str; 5] =
    ["agent/pre-step", "agent/request", "agent/request-error", "agent/turn-stopping", "system-prompt/assemble"];

/// The abort listeners of the calls whose result may still be pending.
#[derive(Default)]
struct WatchedCalls(Cell<Vec<(Value, AbortGuard)>>);

/// Watches the promise `returned` by a listener. It attaches no handler, so the order of microtasks is unchanged.
pub(super) fn watch_listener(event: Option<&'static str>, attribution: &Attribution, args: &[Value], returned: &Value) {
    let is_pending = |promise: &Value| promise.may_be_pending() && promise.get_settled_result().is_none();
    let Some(event) = event.filter(|_| is_pending(returned)) else { return };
    let Some(signal) = args.iter().find_map(|arg| Signal::from_js(&arg.get("signal").ok()?)) else { return };
    let (event, attribution, promise, since) =
        (Text::from(event), attribution.clone(), returned.clone(), get_world().clock.now());
    let report = move || {
        // A listener that has no operation of its own only waits for `next()`.
        if let Some(operation) = handles::find_pending_operation(&attribution, since).filter(|_| is_pending(&promise)) {
            let observation = Observation::ListenerRanAfterAbort { event, millis: ABORT_GRACE_MS };
            get_world().record_observation(operation, observation);
        }
    };
    let abort_guard = signal.on_abort(move || {
        get_world().clock.schedule(ABORT_GRACE_MS, Phase::Script, report);
    });
    let watched_calls: Rc<WatchedCalls> = get_engine().state();
    let mut calls = watched_calls.0.take();
    // Pruning only a full list, and then doubling its room, keeps the cost linear in the number of calls.
    if calls.len() == calls.capacity() {
        calls.retain(|(promise, _)| is_pending(promise));
        calls.reserve(calls.len());
    }
    calls.push((returned.clone(), abort_guard));
    watched_calls.0.set(calls);
}

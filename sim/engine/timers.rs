//! `setTimeout`, `setInterval` and `setImmediate` on the virtual clock. A callback is attributed to the plugin that set
//! it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
};

use super::{
    Call, JsResult, Value, build_invalid_type_error, context::Context, get_attribution, get_engine, get_world, require,
    run_callback, with_attribution,
};
use crate::{
    trace::{Attribution, Event, Millis, Observation},
    world::{Phase, TimerKey},
};

/// Node makes a longer delay 1 ms.
const MAX_TIMER_DELAY_MS: f64 = i32::MAX as f64;
/// A loop that polls with `setImmediate` must let time pass, so this many in one instant take a millisecond.
const MAX_IMMEDIATES_PER_TIMESTAMP: u32 = 1000;

// A handle carries its timer, since it can be refreshed after it has fired. Most names are Node's own.
const TIMER_ID_PROPERTY: &str = "_id";
const CALLBACK_PROPERTY: &str = "_onTimeout";
const ARGUMENTS_PROPERTY: &str = "_timerArgs";
const DELAY_PROPERTY: &str = "_idleTimeout";
const TIMER_REPEAT_PROPERTY: &str = "_repeat";
const HAS_REF_PROPERTY: &str = "_hasRef";

#[derive(Default)]
struct Timers {
    pending: RefCell<BTreeMap<u32, PendingTimer>>,
    last_timer_id: Cell<u32>,
    /// The latest instant at which an immediate was set, and how many were.
    immediate_count_at_time: Cell<(Millis, u32)>,
    prototype: OnceCell<Value>,
}

#[derive(Clone)]
struct PendingTimer {
    handle: Value,
    attribution: Attribution,
    /// 0 for an immediate.
    delay: Millis,
    repeats: bool,
    timer_key: TimerKey,
    started: Millis,
}

/// Like `setTimeout` or `setInterval`.
pub fn start(delay: f64, repeats: bool, callback: Value) -> Value {
    create_timer(if (1.0..=MAX_TIMER_DELAY_MS).contains(&delay) { delay as Millis } else { 1 }, repeats, callback)
}

/// Like `clearTimeout`: takes a handle or its number, and ignores anything else.
pub fn clear(handle: &Value) {
    let Some(id) = get_timer_id(handle) else { return };
    let handle = cancel_timer(id).map_or_else(|| handle.clone(), |timer| timer.handle);
    // With no callback it cannot be refreshed. A number, or a frozen handle, has nothing to change.
    let _ = handle.set(CALLBACK_PROPERTY, Value::null());
}

/// The timers that have not fired, oldest first.
pub fn list_leaked_timers() -> Vec<(Attribution, Observation)> {
    let pending: Vec<_> = get_engine().state::<Timers>().pending.borrow().values().cloned().collect();
    let describe = |PendingTimer { handle, attribution, delay, repeats, .. }| {
        (attribution, Observation::TimerLeft { delay, repeats, unref: !has_ref(&handle) })
    };
    pending.into_iter().filter(|timer| timer.delay > 0).map(describe).collect()
}

/// The start time and attribution of each pending one-shot timer.
pub(super) fn list_pending_timeouts() -> Vec<(Millis, Attribution)> {
    let timers = get_engine().state::<Timers>();
    let pending = timers.pending.borrow();
    pending.values().filter(|timer| !timer.repeats).map(|timer| (timer.started, timer.attribution.clone())).collect()
}

/// Fires each pending timer once, in the order they are due, with no time passing.
pub async fn fire_pending_timers() {
    let timers = get_engine().state::<Timers>();
    let mut due: Vec<_> = timers.pending.borrow().iter().map(|(id, timer)| (timer.timer_key, *id)).collect();
    due.sort_unstable();
    for (_, id) in due {
        get_world().clock.schedule(0, Phase::Timer, move || {
            fire_timer(id);
            cancel_timer(id);
        });
    }
    get_world().clock.sleep(0, Phase::Script).await;
}

pub(crate) fn set_timeout(call: &Call) -> JsResult<Value> {
    set(call, false)
}

pub(crate) fn set_interval(call: &Call) -> JsResult<Value> {
    set(call, true)
}

pub(crate) fn set_immediate(call: &Call) -> JsResult<Value> {
    Ok(with_timer_arguments(create_timer(0, false, get_callback_argument(call)?), call, 1))
}

/// The first argument, which must be a function.
pub(crate) fn get_callback_argument(call: &Call) -> JsResult<Value> {
    let callback = call.arg(0);
    if callback.is_function() {
        Ok(callback)
    } else {
        Err(build_invalid_type_error("callback", "of type function", &callback))
    }
}

fn set(call: &Call, repeats: bool) -> JsResult<Value> {
    let (callback, delay) = (get_callback_argument(call)?, call.arg(1));
    let delay = if delay.as_f64().is_some() { delay } else { Value::global("Number")?.run(&[delay])? };
    Ok(with_timer_arguments(start(delay.as_f64().unwrap_or(1.0), repeats, callback), call, 2))
}

fn with_timer_arguments(handle: Value, call: &Call, first: usize) -> Value {
    handle.with_optional_property(
        ARGUMENTS_PROPERTY,
        call.args.get(first..).filter(|args| !args.is_empty()).map(Value::array),
    )
}

fn create_timer(delay: Millis, repeats: bool, callback: Value) -> Value {
    let timers = get_engine().state::<Timers>();
    timers.last_timer_id.set(timers.last_timer_id.get() + 1);
    let handle = Value::from_prototype(timers.prototype.get_or_init(prototype))
        .with(TIMER_ID_PROPERTY, timers.last_timer_id.get())
        .with(CALLBACK_PROPERTY, callback)
        .with(DELAY_PROPERTY, delay)
        .with(TIMER_REPEAT_PROPERTY, repeats)
        .with(HAS_REF_PROPERTY, true);
    schedule_timer(timers.last_timer_id.get(), handle.clone(), get_attribution(), delay, repeats);
    handle
}

fn schedule_timer(id: u32, handle: Value, attribution: Attribution, delay: Millis, repeats: bool) {
    let (timers, clock) = (get_engine().state::<Timers>(), get_world().clock.clone());
    let (wait, phase) = if delay > 0 {
        (delay, Phase::Timer)
    } else {
        let (instant, count) = timers.immediate_count_at_time.get();
        let count = if instant == clock.now() { count + 1 } else { 1 };
        timers.immediate_count_at_time.set((clock.now(), count));
        (Millis::from(count > MAX_IMMEDIATES_PER_TIMESTAMP), Phase::Immediate)
    };
    let context = Context::current();
    let timer_key = clock.schedule(wait, phase, move || context.run(|| fire_timer(id)));
    get_world().record_side_effect(&attribution);
    let started = clock.now();
    timers.pending.borrow_mut().insert(id, PendingTimer { handle, attribution, delay, repeats, timer_key, started });
}

fn cancel_timer(id: u32) -> Option<PendingTimer> {
    let timer = get_engine().state::<Timers>().pending.borrow_mut().remove(&id)?;
    get_world().clock.cancel(timer.timer_key);
    Some(timer)
}

fn fire_timer(id: u32) {
    let timers = get_engine().state::<Timers>();
    let Some(timer) = timers.pending.borrow().get(&id).cloned() else { return };
    if !timer.repeats {
        cancel_timer(id);
        if timer.delay > 0 {
            get_world().record(Event::TimerFired { plugin: timer.attribution.plugin.clone(), delay: timer.delay });
        }
    }
    with_attribution(&timer.attribution, || {
        run_callback(|| {
            let args = timer.handle.get_non_nullish(ARGUMENTS_PROPERTY)?.map(|args| args.items()).transpose()?;
            timer.handle.get(CALLBACK_PROPERTY)?.call(&timer.handle, &args.unwrap_or_default())
        });
    });
    // An interval goes behind the timers that its callback set.
    if let Some(PendingTimer { handle, attribution, delay, .. }) = timer.repeats.then(|| cancel_timer(id)).flatten() {
        schedule_timer(id, handle, attribution, delay, true);
    }
}

fn get_timer_id(handle: &Value) -> Option<u32> {
    let id = if handle.is_object() { handle.get(TIMER_ID_PROPERTY).ok()? } else { handle.clone() };
    id.as_f64().map(|id| id as u32).or_else(|| id.as_string()?.parse().ok())
}

fn has_ref(handle: &Value) -> bool {
    handle.get(HAS_REF_PROPERTY).is_ok_and(|flag| flag.is_truthy())
}

fn refresh(handle: &Value) -> JsResult<()> {
    let Some(id) = get_timer_id(handle) else { return Ok(()) };
    if handle.get(CALLBACK_PROPERTY)?.is_function() {
        let attribution = cancel_timer(id).map_or_else(get_attribution, |timer| timer.attribution);
        let delay = handle.get(DELAY_PROPERTY)?.as_f64().unwrap_or(1.0) as Millis;
        schedule_timer(id, handle.clone(), attribution, delay, handle.get(TIMER_REPEAT_PROPERTY)?.is_truthy());
    }
    Ok(())
}

fn prototype() -> Value {
    let make_chainable =
        |change: fn(&Value) -> JsResult<()>| move |call: &Call| change(&call.this).map(|()| call.this.clone());
    let close = Value::function(make_chainable(|handle| {
        clear(handle);
        Ok(())
    }));
    Value::object()
        .with_method("ref", make_chainable(|handle| handle.set(HAS_REF_PROPERTY, true)))
        .with_method("unref", make_chainable(|handle| handle.set(HAS_REF_PROPERTY, false)))
        .with_method("hasRef", |call| Ok(has_ref(&call.this)))
        .with_method("refresh", make_chainable(refresh))
        .with("close", &close)
        .with_well_known_symbol("dispose", close)
        .with_well_known_symbol("toPrimitive", Value::function(|call| call.this.get(TIMER_ID_PROPERTY)))
}

/// A timer function, with the promise form that `util.promisify` looks for.
pub(crate) fn build_timer_function(name: &'static str, set: fn(&Call) -> JsResult<Value>) -> JsResult<Value> {
    let key = Value::global("Symbol")?.invoke("for", &["nodejs.util.promisify.custom".into()])?;
    let promisified = Value::stateless_function(move |call| require("node:timers/promises")?.invoke(name, call.args));
    Ok(Value::stateless_function(set).with_symbol_property(&key, promisified))
}

//! Reading the virtual clock, and `performance`.

use std::cell::Cell;

use crate::{
    engine::{Call, JsResult, Value, get_attribution, get_engine, get_world},
    trace::{Millis, Observation},
    world::START_UNIX_MS,
};

/// After this many clock reads at one instant, the code is treated as busy-waiting and the clock advances.
const BUSY_WAIT_READ_THRESHOLD: u32 = 100_000;
const CLOCK_READS_PER_MILLISECOND: u32 = 10;

/// The time of the latest clock read, and the number of reads since other code last advanced the clock.
#[derive(Clone, Default)]
struct ClockReadCounter(Cell<(Millis, u32)>);

/// Returns the milliseconds since the run started. Advances the clock if the caller is busy-waiting.
pub(super) fn read_elapsed_ms() -> Millis {
    let (read_counter, clock) = (get_engine().restorable_state::<ClockReadCounter>(), &get_world().clock);
    let count = match read_counter.0.get() {
        (instant, count) if instant == clock.now() => count.wrapping_add(1),
        _ => 1,
    };
    if count > BUSY_WAIT_READ_THRESHOLD && count % CLOCK_READS_PER_MILLISECOND == 0 {
        clock.block_for(1);
    }
    read_counter.0.set((clock.now(), count));
    clock.now()
}

/// `Atomics.wait`. No other thread exists to notify it, so it is a blocking sleep.
pub(super) fn atomics_wait(call: &Call) -> JsResult<&'static str> {
    if !call.arg(0).get(&call.text(1)?)?.is(&call.arg(2)) {
        return Ok("not-equal");
    }
    match call.arg(3).as_f64().filter(|timeout| timeout.is_finite()) {
        Some(timeout) => get_world().clock.block_for(timeout.ceil() as Millis),
        None => get_engine()
            .stop(get_attribution(), Observation::Stuck { waits: vec!["Atomics.wait with no timeout".into()] }),
    }
    Ok("timed-out")
}

pub(super) fn build_exports() -> JsResult<Value> {
    Ok(Value::object().with_method("elapsed", |_| Ok(read_elapsed_ms())).with("epoch", START_UNIX_MS))
}

pub(super) fn build_perf_hooks() -> JsResult<Value> {
    let performance = Value::object().with_method("now", |_| Ok(read_elapsed_ms())).with("timeOrigin", START_UNIX_MS);
    // Every function that could read the entry is unsupported.
    let performance = performance.with_method("markResourceTiming", |_| Ok(()));
    let unmodelled_members = [
        "mark",
        "measure",
        "clearMarks",
        "clearMeasures",
        "clearResourceTimings",
        "getEntries",
        "getEntriesByName",
        "getEntriesByType",
        "eventLoopUtilization",
        "nodeTiming",
        "timerify",
        "toJSON",
    ];
    let add_unsupported_member = |object: Value, name: &&'static str| {
        let api = format!("performance.{name}");
        object.with_stateless_lazy_property(name, move || crate::engine::create_unsupported_stub(&api))
    };
    Ok(Value::object().with("performance", unmodelled_members.iter().fold(performance, add_unsupported_member)))
}

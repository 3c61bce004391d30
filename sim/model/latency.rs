//! How long the built-in tools and the model take.

use std::{cell::RefCell, pin::pin};

use futures_util::future::{Either, select};
use rustc_hash::FxHashMap;

use crate::{
    engine::{Signal, get_world},
    scenario::Latency,
    world::Phase,
};

#[derive(Default)]
struct LatencyState {
    latency: RefCell<Latency>,
    use_counts: RefCell<FxHashMap<&'static str, usize>>,
}

pub fn boot(latency: &Latency) {
    get_world().state::<LatencyState>().latency.replace(latency.clone());
}

/// Sleeps for the next latency of `name`. Returns false if `signal` aborts first.
pub async fn wait_latency(name: &'static str, signal: &Signal) -> bool {
    let sleep = {
        let (world, state) = (get_world(), get_world().state::<LatencyState>());
        let use_index = *state.use_counts.borrow_mut().entry(name).and_modify(|count| *count += 1).or_default();
        world.clock.sleep(state.latency.borrow().get_duration(name, use_index), Phase::Io)
    };
    matches!(select(pin!(signal.wait_for_abort()), sleep).await, Either::Right(_))
}

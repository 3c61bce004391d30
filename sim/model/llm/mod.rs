//! The scripted model, and the `llm` service in front of it.

mod response;
mod stream;

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use super::{
    kernel::{DispatchScope, get_last_plugin, has_listeners_for},
    latency,
};
use crate::{
    engine::{JsResult, Signal, Value, get_engine, get_world, report_unsupported, yield_microtasks},
    scenario::{Action, Approval, Latency, Scenario, Turn},
    trace::{Millis, Observation},
};
pub use response::{Block, Chunk, Response};
pub use stream::build_service;

/// The provider and the model of every agent that a scenario opens.
pub const SCRIPTED_MODEL_NAME: &str = "scripted";
/// More consecutive unscripted requests than this are treated as an infinite loop.
const MAX_UNSCRIPTED_REPLIES: u32 = 1000;
/// The limit is raised to this many for each session that the scenario opens, if that is higher.
const UNSCRIPTED_REPLIES_PER_SESSION: u32 = 10;
const MAX_CONSECUTIVE_REPLY_INTERVAL_MS: Millis = 100;
/// The microtasks that a chunk takes from an adapter to the agent loop, as through the generators of `adapter.js`.
const CHUNK_MICROTASKS: u32 = 4;

/// The scripted model replies and approval responses of one turn.
#[derive(Default)]
pub struct Script {
    replies: VecDeque<Rc<Response>>,
    pub approvals: VecDeque<Approval>,
}

#[derive(Default)]
struct Model {
    /// For the requests that plugins make themselves.
    plugin_replies: RefCell<VecDeque<Rc<Response>>>,
    has_default_stub: Cell<bool>,
    is_booted: Cell<bool>,
    call_count: Cell<u64>,
    /// The number of consecutive unscripted requests, and the time of the last one.
    consecutive_unscripted_replies: Cell<(u32, Millis)>,
    max_unscripted_replies: Cell<u32>,
}

fn get_model() -> Rc<Model> {
    get_world().state()
}

pub fn boot(scenario: &Scenario) {
    // After a restart, the script continues.
    if get_model().is_booted.replace(true) {
        return;
    }
    get_model().plugin_replies.replace(scenario.llm.iter().map(Response::scripted).collect());
    get_model().has_default_stub.set(scenario.unscripted.is_some());
    let sessions = scenario.iter_steps().filter(|(_, step)| matches!(step.action, Action::Open(_))).count() as u32;
    get_model().max_unscripted_replies.set(MAX_UNSCRIPTED_REPLIES.max(sessions * UNSCRIPTED_REPLIES_PER_SESSION));
}

impl Script {
    pub fn from_turn(turn: &Turn) -> Self {
        get_model().consecutive_unscripted_replies.take();
        Self {
            replies: turn.replies.iter().map(Response::scripted).collect(),
            approvals: turn.approvals.iter().copied().collect(),
        }
    }

    fn next_reply(&mut self) -> Rc<Response> {
        self.replies.pop_front().unwrap_or_else(|| {
            let (now, (count, last)) =
                (get_engine().world.clock.now(), get_model().consecutive_unscripted_replies.get());
            get_model()
                .consecutive_unscripted_replies
                .set((if now - last <= MAX_CONSECUTIVE_REPLY_INTERVAL_MS { count + 1 } else { 1 }, now));
            if count == get_model().max_unscripted_replies.get() {
                let waits = vec![format!("the agent is sent back to the model again and again, {count} times so far")];
                get_engine().stop(get_last_plugin(), Observation::Stuck { waits });
            }
            Response::done()
        })
    }
}

/// Sends a request of the agent loop. It calls `on_start` before it reads the stream, and `on_chunk` with each chunk.
/// An abort returns an interrupted response.
pub async fn request(
    script: &Rc<RefCell<Script>>,
    is_ptc: bool,
    provider: &str,
    signal: &Signal,
    options: impl FnOnce() -> JsResult<Value>,
    on_start: impl FnOnce(),
    mut on_chunk: impl FnMut(Chunk) -> JsResult<()>,
) -> JsResult<Rc<Response>> {
    let script = script.clone();
    let reply = move || {
        let reply = script.borrow_mut().next_reply();
        Ok(if is_ptc { reply.wrap_in_run_code() } else { reply })
    };
    if has_listeners_for("llm/stream", DispatchScope::All) || stream::has_adapter(provider) {
        return Box::pin(stream::collect(stream::open(options()?, reply)?, signal, on_start, on_chunk)).await;
    }
    on_start();
    let reply = reply()?;
    if !latency::wait_latency(Latency::MODEL, signal).await {
        yield_microtasks(CHUNK_MICROTASKS + 2).await;
        return Ok(Response::interrupted(Vec::new()));
    }
    yield_microtasks(1).await;
    let build_interrupted_response =
        |count| Response::interrupted((0..count).map(|number| reply.chunk(number)).collect());
    for number in 0..reply.chunk_count() {
        yield_microtasks(CHUNK_MICROTASKS).await;
        if signal.is_aborted() {
            yield_microtasks(CHUNK_MICROTASKS).await;
            return Ok(build_interrupted_response(number));
        }
        on_chunk(Chunk::Scripted(reply.clone(), number))?;
    }
    yield_microtasks(2).await;
    Ok(if signal.is_aborted() { build_interrupted_response(reply.chunk_count()) } else { reply })
}

fn next_plugin_reply() -> JsResult<Rc<Response>> {
    let scripted = get_model().plugin_replies.borrow_mut().pop_front();
    let reply = scripted.or_else(|| get_model().has_default_stub.get().then(Response::done));
    reply.ok_or_else(|| report_unsupported("a plugin's own model call that `llm` does not script"))
}

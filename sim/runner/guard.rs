//! Executes one run, and converts a panic, crash or timeout into a trace.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    engine,
    hosts::HostVersion,
    loader::coverage,
    model,
    scenario::Scenario,
    trace::{Attribution, DisplayDuration, Entry, Event, Observation, Trace},
};

/// A run that crashed its worker or timed out. `run` is its zero-based index within the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AbortedRun {
    pub run: u32,
    pub observation: Observation,
}

/// Returns the observation for a run that exceeded the wall-clock `timeout`.
pub(super) fn build_timeout_observation(timeout: Duration) -> Observation {
    Observation::Exhausted { budget: format!("{} of real time", DisplayDuration(timeout.as_millis() as u64)) }
}

/// A worker's state for its current job.
pub(super) struct WatchdogState {
    started_run_count: u32,
    aborted_runs: Vec<AbortedRun>,
    notify_run_start: Box<dyn Fn(u32)>,
}

thread_local! {
    pub(super) static WATCHDOG_STATE: RefCell<Option<WatchdogState>> = const { RefCell::new(None) };
}

impl WatchdogState {
    pub fn new(aborted_runs: Vec<AbortedRun>, notify_run_start: impl Fn(u32) + 'static) -> Self {
        Self { started_run_count: 0, aborted_runs, notify_run_start: Box::new(notify_run_start) }
    }

    /// Notifies the watchdog that a run starts. If an earlier attempt aborted in this run, returns the observation to
    /// record instead of running it.
    fn begin_run(&mut self) -> Option<Observation> {
        let run = self.started_run_count;
        (self.notify_run_start)(run);
        self.started_run_count += 1;
        self.aborted_runs
            .iter()
            .find(|aborted_run| aborted_run.run == run)
            .map(|aborted_run| aborted_run.observation.clone())
    }
}

/// Runs `scenario` on the model of `host`. It needs a large stack: call it from a [`Job`](super::Job), or inside
/// [`on_large_stack`].
pub fn simulate(scenario: &Scenario, host: HostVersion, seed: u64) -> Trace {
    let run = || simulate_once(scenario, host, seed);
    if coverage::is_measuring_coverage() { simulate_with_counters(run) } else { run() }
}

/// Counters add to the work and memory of a run. If it reaches a limit, the trace comes from a run without them.
fn simulate_with_counters(run: impl Fn() -> Trace) -> Trace {
    let exceeds_work_limit = |trace: &Trace| {
        let mut events = trace.entries.iter().map(|entry| &entry.event);
        events.any(|event| matches!(event, Event::Observation { observation: Observation::Exhausted { .. }, .. }))
    };
    let ((measured, has_exceeded_size_limit), counts) =
        coverage::measure_coverage_if(true, || engine::with_reduced_work_limit(&run));
    let exceeded_work_limit = exceeds_work_limit(&measured);
    let trace = if exceeded_work_limit || has_exceeded_size_limit {
        coverage::measure_coverage_if(false, &run).0
    } else {
        measured
    };
    match exceeded_work_limit && !exceeds_work_limit(&trace) {
        // Only the reduced limit stopped the first run, so its counts are incomplete.
        true => drop(run()),
        false => coverage::record_counts(&counts),
    }
    trace
}

fn simulate_once(scenario: &Scenario, host: HostVersion, seed: u64) -> Trace {
    if let Some(observation) = WATCHDOG_STATE.with_borrow_mut(|watch| watch.as_mut()?.begin_run()) {
        return build_single_observation_trace(observation);
    }
    catch_unwind(AssertUnwindSafe(|| model::simulate(scenario, host, seed))).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        // A panic in the simulator is reported as unsupported: it is neither a plugin failure nor a pass.
        build_single_observation_trace(Observation::Unsupported {
            api: format!("this run, which hit a bug in dsh-sim: {}", message.unwrap_or("a panic")),
        })
    })
}

pub(super) fn build_single_observation_trace(observation: Observation) -> Trace {
    Trace {
        entries: vec![Entry { at: 0, event: Event::Observation { attribution: Attribution::default(), observation } }],
    }
}

pub(super) fn build_large_stack_thread() -> thread::Builder {
    thread::Builder::new().stack_size(engine::STACK_BYTES)
}

/// Calls `body` on a thread with the stack that the JS engine needs.
pub fn on_large_stack<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let thread = build_large_stack_thread().spawn_scoped(scope, body);
        thread.expect("failed to spawn a thread").join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

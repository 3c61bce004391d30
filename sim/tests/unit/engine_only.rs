//! Runs a module in the engine with the Node APIs and without the DSH model.

use std::{path::Path, rc::Rc, thread};

use crate::{
    engine, loader,
    scenario::{PluginPath, Scenario},
    trace::{Attribution, Event, Observation, Trace},
    world::{Phase, World},
};

/// Longer than any timer of a fixture.
const TIMER_DRAIN_MS: u64 = 60_000;

/// The log lines of a run, and the observations that the engine recorded.
#[derive(Debug, PartialEq)]
pub struct RunOutput {
    pub text: String,
    pub observations: Vec<(Attribution, Observation)>,
}

/// Imports `entry` as the plugin `p`, and lets its timers run.
pub fn run_module(entry: &Path) -> RunOutput {
    run_module_in(&Scenario::default(), entry)
}

pub fn run_module_in(scenario: &Scenario, entry: &Path) -> RunOutput {
    run_in_engine(scenario, async || {
        load_plugin(entry, false).await;
        engine::get_world().clock.sleep(TIMER_DRAIN_MS, Phase::Script).await;
    })
}

/// Imports `entry`. An import error stops the run, as it does in the DSH model.
pub async fn load_plugin(entry: &Path, fresh: bool) {
    if let Err(thrown) = loader::import_plugin("p", &PluginPath::Local(entry.into()), fresh).await {
        let (attribution, error) = engine::describe_exception(&thrown);
        engine::get_engine().stop(attribution, Observation::LoadFailed { error });
    }
}

pub fn run_in_engine(scenario: &Scenario, main: impl AsyncFnOnce() + Send) -> RunOutput {
    let run_main = || {
        let world = Rc::new(World::new(scenario, 0));
        loader::run_without_model(world.clone(), main());
        collect_output(world.recorder.finish())
    };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(engine::STACK_BYTES).spawn_scoped(scope, run_main).unwrap().join()
    })
    .unwrap()
}

pub fn collect_output(trace: Trace) -> RunOutput {
    let mut output = RunOutput { text: String::new(), observations: Vec::new() };
    for entry in trace.entries {
        match entry.event {
            Event::Log { text, .. } => output.text += &format!("{text}\n"),
            Event::Observation { attribution, observation } => output.observations.push((attribution, observation)),
            _ => {}
        }
    }
    output
}

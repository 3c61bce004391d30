//! The model of DSH, bottom up: `kernel`, `session`, `tools`, `prompt`, `llm`, `agent` and `services`.

mod agent;
pub mod builtin;
mod import_snapshot;
mod injected_bug;
mod kernel;
mod latency;
mod leak_check;
mod llm;
mod prompt;
mod row_configs;
mod rows;
pub mod schema;
pub mod services;
mod session;
mod shutdown;
mod steps;
mod tools;
pub use tools::HostTool;

use std::rc::Rc;

use crate::{
    backend::{ProcessEnd, Progress, RunAborted, run_scenario},
    engine::{self, EngineGuard, JsResult, PrebuiltObjects},
    hosts::{Feature, HostVersion},
    loader,
    scenario::Scenario,
    trace::Trace,
    world::World,
};
#[cfg(test)]
pub use import_snapshot::get_import_snapshot_size;
pub use injected_bug::InjectedBug;
use kernel::ServiceSupport;

/// The objects that nearly every run needs.
static PREBUILT_OBJECTS: PrebuiltObjects =
    &[&kernel::ROOT_CONTEXT_PROXY, &session::METHODS, &tools::SERVICE, &agent::METHODS, &agent::SERVICE];

/// Runs `scenario` on the model. The thread needs a stack of [`engine::STACK_BYTES`].
pub fn simulate(scenario: &Scenario, host: HostVersion, seed: u64) -> Trace {
    let world = Rc::new(World::new(scenario, seed));
    let mut restored_engine = import_snapshot::start_engine(scenario, host, &world);
    let progress = Progress::default();
    loop {
        let is_restored = restored_engine.is_some();
        let running = restored_engine.take().unwrap_or_else(|| loader::start_engine(world.clone(), PREBUILT_OBJECTS));
        let is_restarting = run_process(&running, scenario, host, &progress) == Ok(ProcessEnd::Restarting);
        // The line at which a limit interrupts a run depends on the work before it, which a snapshot changes slightly.
        // The runner repeats such a run itself if it is measured.
        let must_rerun_without_snapshot =
            is_restored && !is_restarting && running.was_interrupted() && !loader::coverage::is_measuring_coverage();
        loader::coverage::record_counters();
        drop(running);
        if must_rerun_without_snapshot {
            import_snapshot::disable(scenario, host);
            return simulate(scenario, host, seed);
        }
        if !is_restarting {
            return world.recorder.finish();
        }
        world.prepare_restart(scenario);
    }
}

/// Runs one process of DSH on the engine `running`.
fn run_process(
    running: &EngineGuard,
    scenario: &Scenario,
    host: HostVersion,
    progress: &Progress,
) -> Result<ProcessEnd, RunAborted> {
    loader::set_host(host);
    engine::run_callback(|| boot(scenario, host));
    let mut result = Err(RunAborted);
    // Every step that can stall has a timeout, which records the cause.
    running.run_event_loop(async {
        result = run_scenario(&steps::ModelBackend::new(engine::get_world(), scenario), scenario, progress).await;
        // No microtask runs after the end of the process.
        if result == Ok(ProcessEnd::Restarting) {
            engine::get_engine().halt();
        }
    });
    result
}

/// Initializes modules in the order of DSH's own rows, which determines their listener order.
fn boot(scenario: &Scenario, host: HostVersion) -> JsResult<()> {
    kernel::boot(scenario, host, get_core_service_support);
    latency::boot(&scenario.latency);
    tools::boot();
    prompt::boot();
    llm::boot(scenario);
    agent::boot(&scenario.settings);
    agent::presets::boot(scenario.settings.layout)?;
    services::check_legacy_settings()
}

fn get_core_service_support(name: &str) -> ServiceSupport {
    ServiceSupport::Modelled(match name {
        "agentPresets" => agent::presets::build_service,
        "agents" => || Ok(agent::SERVICE.get()),
        "llm" => llm::build_service,
        "sessions" => session::build_service,
        "spillStore" => tools::spill::build_service,
        "systemPrompt" => prompt::build_service,
        "tools" => tools::build_service,
        "workingDirectory" if kernel::has_feature(Feature::WorkingDirectory) => session::directory::build_service,
        _ => return services::get_service_support(name),
    })
}

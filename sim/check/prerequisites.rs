//! Repeats the basic checks with the files and directories that a plugin looks for before it activates.

use rustc_hash::FxHashSet;

use super::{
    Category,
    base_scenario::{APP_DIRECTORY, WAIT_FOR_STARTUP, build_open_step, build_turn_step},
    calls::{add_echo_script, build_built_in_calls},
    loading::{IDLE_DURATION, LoadResult},
    runner::CheckRunner,
    stub_files::{ExtensionlessPathKind, add_stub_paths, list_missing_paths},
    trace_queries,
};
use crate::{
    scenario::{Action, Scenario},
    trace::{ErrorKind, Event, Observation, Speaker, Trace},
    world::Paths,
};

/// One path may lead to the next, as a directory leads to a file in it.
const MAX_PATH_STUB_ITERATIONS: usize = 3;
/// How many paths are also tried alone, since another one may be a marker that disables the plugin.
const MAX_INDIVIDUALLY_STUBBED_PATHS: usize = 3;

/// Counts the distinct things that plugins register, start and send in `trace`.
fn count_plugin_effects(trace: &Trace) -> usize {
    let activities = trace_queries::list_events(trace).filter_map(|event| match event {
        Event::Registered { kind, name, .. } => Some((&**kind, &**name)),
        Event::Spawned { program, .. } => Some(("program", &**program)),
        Event::HttpRequest { url, .. } => Some(("request", &**url)),
        Event::SideEffect { plugin } => Some(("effect", &**plugin)),
        Event::Wrote { plugin, .. } => Some(("write", &**plugin)),
        Event::Message { from: Speaker::Plugin, .. } => Some(("message", "")),
        _ => None,
    });
    activities.collect::<FxHashSet<_>>().len()
}

/// Whether `trace` shows a failure that no content of a stub file can explain.
fn has_invalid_code(trace: &Trace) -> bool {
    trace_queries::list_observations(trace).any(|observation| {
        matches!(observation, Observation::LoadFailed { error } | Observation::Uncaught { error }
            if error.get_kind() == ErrorKind::InvalidCode)
    })
}

impl CheckRunner<'_> {
    /// `built_in_trace` is the run in which the built-in tools passed through the plugin's listeners.
    pub fn check_prerequisites(&mut self, loaded: &LoadResult, built_in_trace: &Trace) {
        if self.list_stub_candidates(&loaded.trace).is_empty() && self.list_stub_candidates(built_in_trace).is_empty() {
            return;
        }
        let steps = [
            build_open_step("a", APP_DIRECTORY),
            WAIT_FOR_STARTUP,
            build_turn_step("a", &build_built_in_calls()[..6]),
            Action::Wait(IDLE_DURATION),
            build_turn_step("a", &[]),
        ];
        let mut scenario = self.build_scenario("The files and directories that the plugin looks for exist.", steps);
        add_echo_script(&mut scenario);
        let mut trace = self.run_without_reporting(&scenario);
        let (original_scenario, original_count) = (scenario.clone(), count_plugin_effects(&trace));
        for _ in 0..MAX_PATH_STUB_ITERATIONS {
            let Some(extended) = self.find_most_active_run(&scenario, &trace) else { break };
            (scenario, trace) = extended;
        }
        if scenario == original_scenario {
            return;
        }
        let first_run_index = self.report.runs.len();
        self.record_run(Category::Load, "load", &scenario, &trace);
        if count_plugin_effects(&trace) > original_count && !trace_queries::is_stopped_early(&trace) {
            let trace_without_plugin = self.run_without_plugin(&scenario);
            let mut tools = trace_queries::list_plugin_tools(&trace, &trace_without_plugin, None);
            tools.retain(|tool| loaded.tools.iter().all(|known| known.name != tool.name));
            self.check_with_setup(&scenario, |runner| {
                let representative_calls = runner.check_tools(&tools);
                runner.check_commands(&trace);
                runner.check_built_in_tools();
                runner.check_hook_cancellation();
                runner.run_session_scenarios(&representative_calls.all);
                runner.check_reload(&representative_calls.all);
                runner.check_unload(&representative_calls.all);
            });
        }
        for run in &mut self.report.runs[first_run_index..] {
            run.case.name = format!("with-files-{}", run.case.name);
        }
    }

    /// If the plugin declines to load in `trace`, and loads once the paths that it missed exist, adds them to `scenario`
    /// and to every later one.
    pub fn add_required_paths(&mut self, scenario: &mut Scenario, trace: &mut Trace) {
        let Some(error) = trace_queries::get_deliberate_load_error(trace).map(str::to_owned) else { return };
        let Some(loaded) = self.find_most_active_run(scenario, trace) else { return };
        (*scenario, *trace) = loaded;
        self.base_scenario.files.clone_from(&scenario.files);
        self.base_scenario.programs.clone_from(&scenario.programs);
        self.add_coverage_gap(format!(
            "the plugin without the files that it requires, as it then declines to load: {error}"
        ));
    }

    fn list_stub_candidates<'t>(&self, trace: &'t Trace) -> Vec<&'t str> {
        let paths = Paths::new(self.base_scenario.platform);
        let mut missing_paths = list_missing_paths(trace_queries::list_events(trace), trace, &paths);
        // A listener may look at the files that the built-in calls name.
        missing_paths.retain(|path| {
            let name = paths.style.basename(path);
            build_built_in_calls().iter().all(|call| call.arguments["file_path"] != name)
        });
        missing_paths
    }

    /// Adds the paths that `trace` missed to `scenario` in several ways, and returns the run with the most activity.
    fn find_most_active_run(&mut self, scenario: &Scenario, trace: &Trace) -> Option<(Scenario, Trace)> {
        let missing_paths = self.list_stub_candidates(trace);
        let first_path = missing_paths.first()?;
        let path_subsets =
            [&missing_paths[..]].into_iter().chain(missing_paths.chunks(1).take(MAX_INDIVIDUALLY_STUBBED_PATHS));
        let attempts = path_subsets.flat_map(|selection| {
            [(selection, ExtensionlessPathKind::Directory), (selection, ExtensionlessPathKind::File)]
        });
        let (mut tried, mut best) = (vec![scenario.clone()], None);
        for (selection, kind) in attempts {
            let mut candidate = scenario.clone();
            add_stub_paths(&mut candidate, selection, kind, &self.get_source_hints().extensions);
            if tried.contains(&candidate) {
                continue;
            }
            tried.push(candidate.clone());
            let candidate_trace = self.run_without_reporting(&candidate);
            if count_plugin_effects(&candidate_trace) > count_plugin_effects(trace)
                && !trace_queries::is_stopped_early(&candidate_trace)
                || has_invalid_code(&candidate_trace)
            {
                return Some((candidate, candidate_trace));
            }
            if best.is_none() && !trace_queries::is_stopped_early(&candidate_trace) {
                best = Some((candidate, candidate_trace));
            }
        }
        if best.is_none() && tried.len() > 1 {
            self.add_coverage_gap(format!("a run in which {first_path} exists: give a real one with --with"));
        }
        best
    }
}

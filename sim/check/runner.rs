//! Runs generated scenarios on one host, and records the results.

use std::{cell::OnceCell, time::Instant};

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::{
    Category, CheckJob, CheckRun, HostReport, base_scenario::build_base_scenario, input_errors::find_input_errors,
    servers::ProgramLaunch, source_hints::SourceHints, trace_queries,
};
use crate::{
    runner::{Case, Run},
    scenario::{Action, Rule, Scenario, to_yaml},
    trace::{Event, Level, Observation, Text, Trace},
    verdict::{Note, Status, is_plugin_error},
};

pub(super) struct CheckRunner<'a> {
    pub job: &'a CheckJob,
    /// What each scenario starts from.
    pub base_scenario: Scenario,
    pub report: HostReport,
    /// A run's duration starts here, so that it includes the unreported runs that prepared it.
    pub last_recorded_at: Instant,
    /// The events that the plugin listens to, and whether any has reached it.
    pub listeners: IndexMap<String, bool>,
    /// The setup before `check` added stubs of its own.
    user_setup: Scenario,
    /// The tools that have succeeded with generated arguments and the default stubs.
    pub working_tools: FxHashSet<Text>,
    pub program_launches: IndexMap<String, ProgramLaunch>,
    /// The unmodelled services that every scenario runs without.
    pub removed_services: Vec<String>,
    /// Whether the plugin has done anything in any run.
    has_effect: bool,
    source_hints: OnceCell<SourceHints>,
}

impl<'a> CheckRunner<'a> {
    pub fn new(job: &'a CheckJob) -> Self {
        let base_scenario = build_base_scenario(&job.subject);
        let (report, listeners, working_tools, program_launches, has_effect) = Default::default();
        let user_setup = base_scenario.clone();
        Self {
            job,
            base_scenario,
            report,
            listeners,
            user_setup,
            working_tools,
            program_launches,
            has_effect,
            source_hints: OnceCell::new(),
            removed_services: Vec::new(),
            last_recorded_at: Instant::now(),
        }
    }

    pub fn build_scenario(&self, description: impl Into<String>, steps: impl IntoIterator<Item = Action>) -> Scenario {
        let steps = steps.into_iter().map(Into::into).collect();
        let mut scenario = Scenario { description: description.into(), steps, ..self.base_scenario.clone() };
        scenario.set_host_ranges(vec![self.job.backend.get_host().into()]);
        scenario
    }

    pub fn get_source_hints(&self) -> &SourceHints {
        self.source_hints.get_or_init(|| SourceHints::from_plugin(&self.job.subject))
    }

    /// Runs `check` with the files, variables and stubs of `setup` in each scenario that it builds.
    pub fn check_with_setup(&mut self, setup: &Scenario, check: impl FnOnce(&mut Self)) {
        let original = std::mem::replace(&mut self.base_scenario, setup.clone());
        check(self);
        self.base_scenario = original;
    }

    /// Runs `scenario` without adding it to the report.
    pub fn run_without_reporting(&self, scenario: &Scenario) -> Trace {
        self.job.backend.run_scenario(scenario)
    }

    /// Runs `scenario` and adds it to the report.
    pub fn run_and_report(&mut self, topic: Category, name: &str, scenario: &Scenario) -> Trace {
        let trace = self.run_without_reporting(scenario);
        self.record_run(topic, name, scenario, &trace);
        trace
    }

    /// Whether a plugin crashed in `trace` for another reason than its generated input.
    pub fn has_crash_with_any_input(&self, scenario: &Scenario, trace: &Trace) -> bool {
        let crashes = trace_queries::list_observations(trace).filter(|observation| {
            matches!(observation, Observation::Contained { callback, error, .. } if is_plugin_error(callback, error))
        });
        let input_errors = find_input_errors(scenario, &self.user_setup, &self.working_tools, trace);
        crashes.count() > input_errors.iter().filter(|error| error.rule == Rule::PluginError).count()
    }

    pub fn record_run(&mut self, topic: Category, name: &str, scenario: &Scenario, trace: &Trace) -> &mut Run {
        let mut input_errors = find_input_errors(scenario, &self.user_setup, &self.working_tools, trace);
        // An error that an earlier run reported does not depend on the input.
        let earlier_findings = || self.report.runs.iter().flat_map(|run| &run.case.runs[0].verdict.findings);
        input_errors.retain(|error| !earlier_findings().any(|finding| error.is_reported_by(finding)));
        let mut scenario = scenario.clone();
        for rule_match in input_errors.iter().map(|error| error.to_rule_match()) {
            if scenario.allow.iter().all(|item| **item != rule_match) {
                scenario.allow.push(rule_match.into());
            }
        }
        let scenario = &scenario;
        let mut run = Run::from_trace(scenario, self.job.backend.get_host(), trace, self.job.include_traces);
        run.duration = Some(std::mem::replace(&mut self.last_recorded_at, Instant::now()).elapsed());
        for error in input_errors {
            if !error.prevents_later_checks() {
                self.add_coverage_gap(error.to_string());
            } else {
                // The failure hides everything that would have followed it.
                let (plugin, site) = (error.attribution.plugin.clone(), error.attribution.site.clone());
                run.verdict.unsupported.get_or_insert(Note { plugin, site, text: error.to_string() });
            }
        }
        self.discard_uncertain_findings(&mut run.verdict);
        let yaml = (run.verdict.status() != Status::Passed).then(|| to_yaml(scenario, &self.job.output_directory));
        for (program, args) in trace_queries::list_spawned_programs(trace_queries::list_events(trace)) {
            if scenario.programs.contains_key(program) || scenario.shell.contains_key(program) {
                continue;
            }
            self.report.stubbed_programs.insert(program.into());
            if matches!(topic, Category::Load | Category::Tools | Category::Commands | Category::BuiltInTools) {
                let build_program_launch = || ProgramLaunch { scenario: scenario.clone(), args: args.to_vec() };
                self.program_launches.entry(program.into()).or_insert_with(build_program_launch);
            }
        }
        self.has_effect |= !run.verdict.findings.is_empty()
            || trace_queries::list_events(trace).any(|event| self.is_plugin_effect(scenario, event));
        for event in trace_queries::list_events(trace) {
            match event {
                Event::Registered { kind, name, .. } if &**kind == "listener" => {
                    self.listeners.entry(name.to_string()).or_default();
                }
                Event::ListenerCalled { event } => drop(self.listeners.insert(event.to_string(), true)),
                _ => {}
            }
        }
        self.report.runs.push(CheckRun { topic, case: Case::new(name, scenario, vec![run]), yaml });
        &mut self.report.runs.last_mut().expect("it was just added").case.runs[0]
    }

    /// Whether `event` shows that the plugin did something, other than to log why it does nothing.
    fn is_plugin_effect(&self, scenario: &Scenario, event: &Event) -> bool {
        let is_target_plugin = |plugin: &str| self.job.subject.rows.iter().any(|row| row.id == plugin);
        match event {
            Event::Registered { attribution, kind, .. } => {
                !["listener", "child plugin"].contains(&&**kind)
                    && attribution.plugin.as_deref().is_some_and(is_target_plugin)
            }
            Event::SideEffect { plugin }
            | Event::Wrote { plugin, .. }
            | Event::TimerFired { plugin: Some(plugin), .. }
            | Event::Log { plugin, level: Level::Info | Level::Debug, .. } => is_target_plugin(plugin),
            Event::Spawned { program, .. } => !scenario.shell.contains_key(&**program),
            Event::ListenerCalled { .. } | Event::InputReceived { process: None } => true,
            _ => false,
        }
    }

    /// Makes the check unsupported if its runs passed only because the plugin did nothing.
    pub fn report_missing_effect(&mut self) {
        if !self.has_effect {
            let text = "checking a plugin that had no observable effect: it registered nothing that ran, and started, \
                        wrote and requested nothing. Give it the config, files or variables that it needs with --config \
                        or --with";
            for run in &mut self.report.runs {
                run.case.runs[0].verdict.unsupported.get_or_insert_with(|| Note {
                    plugin: None,
                    site: None,
                    text: text.into(),
                });
            }
        }
    }

    /// Adds a note to the first run.
    pub fn add_note(&mut self, note: Note) {
        self.report.runs[0].case.runs[0].verdict.notes.push(note);
    }

    pub fn report_uncalled_listeners(&mut self) {
        for (event, _) in std::mem::take(&mut self.listeners).into_iter().filter(|(_, was_called)| !was_called) {
            self.add_coverage_gap(format!("the listener for {event}: nothing emitted it"));
        }
    }

    /// Says what could not be exercised.
    pub fn add_coverage_gap(&mut self, text: impl Into<String>) {
        self.report.gaps.insert(text.into());
    }
}

//! Scenarios for reload, unload, restart, other schedules and missing programs.

use indexmap::IndexSet;
use serde_json::json;

use super::{
    Category,
    base_scenario::{self, APP_DIRECTORY, OTHER_DIRECTORY, WAIT_FOR_STARTUP, build_open_step, build_turn_step},
    runner::CheckRunner,
    trace_queries,
};
use crate::{
    explore::{self, FaultKind},
    scenario::{Action, Call, Reload, Restart, Rule, RuleMatch, Scenario},
    trace::{Event, Observation},
    verdict::judge,
};

const VARIATION_COUNT: u64 = 16;
const MAX_EXPLORED_TOOLS: usize = 4;
const FAULT_KINDS: [FaultKind; 5] =
    [FaultKind::Cancel, FaultKind::Close, FaultKind::ExtraSession, FaultKind::Reload, FaultKind::ModelError];

/// Describes the injected faults that remain in `shrunk`.
fn describe_faults(shrunk: &Scenario) -> String {
    let words = shrunk.iter_steps().filter_map(|(_, step)| match &step.action {
        Action::Cancel(_) => Some("a cancel"),
        Action::Close(_) => Some("a close"),
        Action::Reload(_) => Some("a reload"),
        Action::Turn(turn) if turn.replies.iter().any(|reply| reply.error.is_some()) => Some("a model error"),
        _ => None,
    });
    let words: Vec<_> = words.collect::<IndexSet<_>>().into_iter().collect();
    if words.is_empty() {
        "A session runs with different timing.".into()
    } else {
        format!("A session is interrupted by {}.", words.join(" and "))
    }
}

impl CheckRunner<'_> {
    fn build_plugin_steps(&self, step: impl Fn(String) -> Action) -> Vec<Action> {
        self.job.subject.rows.iter().map(|row| step(row.id.clone())).collect()
    }

    pub fn check_reload(&mut self, calls: &[Call]) {
        let reload = |fresh| self.build_plugin_steps(|id| Action::Reload(Reload { id, config: None, fresh }));
        let steps = [
            vec![build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", calls)],
            reload(false),
            vec![WAIT_FOR_STARTUP, build_turn_step("a", calls), build_open_step("b", OTHER_DIRECTORY)],
            reload(true),
            vec![WAIT_FOR_STARTUP, build_turn_step("b", calls), WAIT_FOR_STARTUP],
        ];
        let concurrent_steps = [
            reload(false),
            vec![build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", &[]), WAIT_FOR_STARTUP],
        ];

        let description = "The plugin is reloaded while sessions are open, then again from fresh modules.";
        let scenario = self.build_scenario(description, steps.concat());
        self.run_and_report(Category::Reload, "reload", &scenario);
        let scenario =
            self.build_scenario("The plugin is reloaded as soon as it has loaded.", concurrent_steps.concat());
        self.run_and_report(Category::Reload, "reload-at-once", &scenario);
    }

    pub fn check_unload(&mut self, calls: &[Call]) {
        let mut unload = self.build_plugin_steps(Action::Unload);
        unload.reverse();
        let final_steps =
            vec![build_turn_step("a", calls), build_open_step("b", OTHER_DIRECTORY), build_turn_step("b", &[])];
        let steps = [
            vec![build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", calls)],
            unload.clone(),
            final_steps,
        ];
        let scenario = self.build_scenario("Sessions continue after the plugin is unloaded.", steps.concat());
        self.run_and_report(Category::Unload, "unload", &scenario);
        let scenario = self.build_scenario("The plugin is unloaded as soon as it has loaded.", unload);
        self.run_and_report(Category::Unload, "unload-at-once", &scenario);
    }

    pub fn check_restart(&mut self, calls: &[Call]) {
        let steps = [
            build_open_step("a", APP_DIRECTORY),
            WAIT_FOR_STARTUP,
            build_turn_step("a", calls),
            Action::Restart(Restart::default()),
            WAIT_FOR_STARTUP,
            build_turn_step("a", calls),
            build_open_step("b", OTHER_DIRECTORY),
            build_turn_step("b", &[]),
            WAIT_FOR_STARTUP,
        ];
        let scenario = self.build_scenario("DSH restarts, and a session resumes from its stored log.", steps);
        self.run_and_report(Category::Restart, "restart", &scenario);
    }

    /// A few variations of one busy scenario, with only what a user does to a session or a plugin.
    pub fn check_variations(&mut self, calls: &[Call]) {
        let read = base_scenario::build_call("read", json!({"file_path": base_scenario::SAMPLE_FILE}));
        let calls: Vec<Call> = calls.iter().take(MAX_EXPLORED_TOOLS).cloned().chain([read]).collect();
        let steps = [
            build_open_step("a", APP_DIRECTORY),
            WAIT_FOR_STARTUP,
            build_turn_step("a", &calls),
            build_turn_step("a", &calls[..1]),
        ];
        let mut scenario = self.build_scenario("A session calls the tools.", steps);
        let trace = self.run_without_reporting(&scenario);
        let is_uncaught =
            |event: &Event| matches!(event, Event::Observation { observation: Observation::Uncaught { .. }, .. });
        if trace_queries::is_stopped_early(&trace) || trace_queries::list_events(&trace).any(is_uncaught) {
            return self.add_coverage_gap("exploration, since its baseline run did not complete");
        }
        let verdict = &self.record_run(Category::Exploration, "explored", &scenario, &trace).verdict;
        // A crash is known by its message, so that it hides no other.
        let (crashes, known): (Vec<_>, Vec<_>) =
            verdict.findings.iter().chain(&verdict.accepted).partition(|finding| finding.rule == Rule::PluginError);
        let known_crashes = crashes.iter().map(|crash| RuleMatch { has: vec![crash.to_string()], ..crash.rule.into() });
        scenario.allow.extend(known_crashes.map(Into::into));
        // Generated calls may fail for many reasons, so they need not recover.
        let allowed: IndexSet<Rule> = known.iter().map(|finding| finding.rule).chain([Rule::NotRecovered]).collect();
        scenario.allow.extend(allowed.into_iter().map(|rule| RuleMatch::from(rule).into()));
        for (number, mut shrunk) in
            (1..).zip(explore::find_failures(&scenario, self.job.backend.clone(), VARIATION_COUNT, &FAULT_KINDS))
        {
            shrunk.description = describe_faults(&shrunk);
            let trace = self.run_without_reporting(&shrunk);
            match trace_queries::get_unsupported_api(&trace) {
                Some(api) => self.add_coverage_gap(format!("some variations, which reach {api}")),
                // The scenario has no expectations of its own: this one only asked for a recovery.
                None if judge(&shrunk, self.job.backend.get_host(), &trace)
                    .findings
                    .iter()
                    .all(|finding| finding.rule == Rule::Expect) => {}
                None => drop(self.record_run(Category::Exploration, &format!("explored-{number}"), &shrunk, &trace)),
            }
        }
    }

    /// The plugin may fail without its programs, but it must not terminate DSH.
    pub fn check_missing_programs(&mut self, calls: &[Call]) {
        if self.report.stubbed_programs.is_empty() {
            return;
        }
        let mut scenario = self.build_scenario(
            "The programs that the plugin starts are not installed.",
            [build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", calls), WAIT_FOR_STARTUP],
        );
        (scenario.unscripted, scenario.programs) = Default::default();
        let trace = self.run_without_reporting(&scenario);
        let is_crash = |observation: &Observation| matches!(observation, Observation::Uncaught { error } if error.message.contains("ENOENT"));
        if trace_queries::list_observations(&trace).any(is_crash) {
            self.record_run(Category::Exploration, "missing-programs", &scenario, &trace);
        }
    }
}

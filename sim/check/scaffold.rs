//! A first scenario for a plugin: the tools that it really registers, and what they really answer.

use std::path::PathBuf;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    TargetPlugin,
    base_scenario::{self, APP_DIRECTORY, WAIT_FOR_STARTUP, build_open_step},
    input_errors::find_input_errors,
    load_options::adapt_load_options,
    trace_queries,
};
use crate::{
    hosts::HostVersion,
    runner::{Case, Job, simulate},
    scenario::{
        Action, Call, Command, CommandMatch, Expect, Offered, ResultMatch, Rule, RuleMatch, Scenario, TextMatch,
        to_yaml,
    },
    trace::{Event, Trace, Truncated},
    verdict::judge,
};

/// The maximum number of characters of an answer that an expectation quotes.
const MAX_QUOTED_CHARS: usize = 60;
/// The maximum number of tools and commands, that a first scenario uses: it is meant to be read.
const MAX_SCAFFOLD_CALLS: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct ScaffoldJob {
    pub subject: TargetPlugin,
    /// The hosts that the package admits. Never empty.
    pub hosts: Vec<HostVersion>,
    /// Where the scenario will be saved.
    pub output_directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Scaffold {
    pub yaml: String,
    /// Its runs, with rendered traces. They fail only if no scenario of the plugin can pass.
    pub case: Case,
    /// What had to be left out or waived.
    pub caveats: Vec<String>,
}

impl Job for ScaffoldJob {
    const NAME: &str = "new";

    type Output = Scaffold;

    fn perform(&self) -> Scaffold {
        let mut builder =
            ScaffoldBuilder { scenario: base_scenario::build_base_scenario(&self.subject), caveats: Vec::new() };
        builder.scenario.files.retain(|path, _| !base_scenario::is_unreferenced_sample_file(path));
        builder.scenario.description = format!("A session uses {}.", self.subject.name);
        builder.scenario.snapshot = true;
        builder.scenario.hosts.clone_from(&self.hosts);
        builder.build_steps(&self.subject);
        let ScaffoldBuilder { mut scenario, caveats } = builder;
        let case = Case::run_on_hosts(&self.subject.name, &scenario, &scenario.hosts, true);
        if scenario.hosts == self.hosts {
            // They are the default, so the scenario needs no `hosts`.
            scenario.set_host_ranges(Vec::new());
        }
        Scaffold { yaml: to_yaml(&scenario, &self.output_directory), case, caveats }
    }
}

struct ScaffoldBuilder {
    scenario: Scenario,
    caveats: Vec<String>,
}

/// Whether the run completed, with no finding other than those that `allow` can accept.
fn is_run_completed(scenario: &Scenario, host: HostVersion, trace: &Trace) -> bool {
    let verdict = judge(scenario, host, trace);
    !trace_queries::is_stopped_early(trace)
        && verdict.unsupported.is_none()
        && verdict.findings.iter().all(|finding| finding.rule != Rule::Expect)
}

/// Explains why a run did not complete.
fn describe_stop_reason(scenario: &Scenario, host: HostVersion, trace: &Trace) -> String {
    match (trace_queries::get_unsupported_api(trace), judge(scenario, host, trace).findings.first()) {
        (Some(api), _) => format!("it reaches {api}, which dsh-sim does not support"),
        (None, Some(finding)) if trace_queries::is_stopped_early(trace) => finding.to_string(),
        _ => "its result differs between hosts".into(),
    }
}

fn build_expect_step(expect: Expect) -> Action {
    Action::Expect(Box::new(expect))
}

/// The start of the first line, which says what kind of answer it is.
fn build_prefix_matcher(text: &str) -> TextMatch {
    let line = text.lines().map(str::trim).find(|line| line.chars().any(char::is_alphanumeric));
    match line {
        Some(line) => TextMatch { has: vec![line.chars().take(MAX_QUOTED_CHARS).collect()], ..TextMatch::default() },
        None => TextMatch { is: Some(text.into()), ..TextMatch::default() },
    }
}

impl ScaffoldBuilder {
    fn with_steps(&self, steps: impl IntoIterator<Item = Action>) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.steps.extend(steps.into_iter().map(Into::into));
        scenario
    }

    fn run_on_first_host(scenario: &Scenario) -> Trace {
        simulate(scenario, scenario.hosts[0], 0)
    }

    /// Adds the steps if the scenario then still holds on all its hosts.
    fn try_append_steps(&mut self, steps: impl IntoIterator<Item = Action>) -> bool {
        let extended_scenario = self.with_steps(steps);
        let passes_on_all_hosts = extended_scenario
            .hosts
            .iter()
            .all(|&host| is_run_completed(&extended_scenario, host, &simulate(&extended_scenario, host, 0)));
        if passes_on_all_hosts {
            self.scenario = extended_scenario;
        }
        passes_on_all_hosts
    }

    fn build_steps(&mut self, subject: &TargetPlugin) {
        let mut base_scenario = self.with_steps([
            build_open_step("a", APP_DIRECTORY),
            WAIT_FOR_STARTUP,
            base_scenario::build_turn_step("a", &[]),
        ]);
        self.caveats = adapt_load_options(subject, &mut base_scenario, &self.scenario.hosts[0].into()).notes;
        self.scenario = Scenario { steps: Vec::new(), ..base_scenario.clone() };
        let completes_on_host =
            |host: &HostVersion| is_run_completed(&base_scenario, *host, &simulate(&base_scenario, *host, 0));
        let (hosts, others): (Vec<_>, Vec<_>) = base_scenario.hosts.iter().copied().partition(completes_on_host);
        if hosts.is_empty() {
            self.scenario = base_scenario;
            return;
        }
        let excluded_host_notes = |&host| {
            format!(
                "{host} is left out: {}",
                describe_stop_reason(&base_scenario, host, &simulate(&base_scenario, host, 0))
            )
        };
        self.caveats.extend(others.iter().map(excluded_host_notes));
        self.scenario.hosts = hosts;

        let base_scenario = Scenario { hosts: self.scenario.hosts.clone(), ..base_scenario };
        let (trace, without) = (
            Self::run_on_first_host(&base_scenario),
            Self::run_on_first_host(&subject.remove_own_plugins(&base_scenario)),
        );
        let tools = trace_queries::list_plugin_tools(&trace, &without, None);
        let offered = Offered { has: tools.iter().map(|tool| tool.name.to_string()).collect(), ..Offered::default() };
        let first = build_expect_step(Expect {
            ended: Some("completed".to_owned().into()),
            offered: (!tools.is_empty()).then(|| offered.into()),
            ..Expect::default()
        });
        self.scenario = self.with_steps([build_open_step("a", APP_DIRECTORY)]);
        let turn = || base_scenario::build_turn_step("a", &[]);
        if !self.try_append_steps([turn(), first.clone()]) && !self.try_append_steps([WAIT_FOR_STARTUP, turn(), first])
        {
            self.scenario = self.with_steps([WAIT_FOR_STARTUP, turn()]);
        }
        // A plugin with no tools of its own most likely watches the built-in ones.
        let read = base_scenario::build_call("read", serde_json::json!({"file_path": base_scenario::SAMPLE_FILE}));
        tools
            .iter()
            .take(MAX_SCAFFOLD_CALLS)
            .map(|tool| &tool.calls[0])
            .chain(tools.is_empty().then_some(&read))
            .for_each(|call| self.add_call(call));
        trace_queries::list_registered_names(&trace, "command")
            .into_iter()
            .take(MAX_SCAFFOLD_CALLS)
            .for_each(|name| self.add_command(name));
        self.remove_unused_stubs();
        self.remove_no_effect_exemption();
        self.allow_findings(&base_scenario::build_base_scenario(subject));
    }

    fn add_call(&mut self, call: &Call) {
        let turn = base_scenario::build_turn_step("a", std::slice::from_ref(call));
        let extended_scenario = self.with_steps([turn.clone()]);
        let trace = Self::run_on_first_host(&extended_scenario);
        let was_added = trace_queries::list_call_outcomes(&trace).pop().is_some_and(|outcome| {
            let build_result_expectation = |text| {
                let result = ResultMatch { text, error: Some(outcome.is_error), optional: false };
                build_expect_step(Expect { results: [(1, result.into())].into(), ..Expect::default() })
            };
            let was_added = [build_prefix_matcher(outcome.text), TextMatch::default()]
                .into_iter()
                .any(|text| self.try_append_steps([turn.clone(), build_result_expectation(text)]));
            if was_added && outcome.is_error {
                self.report_expected_failure(&call.tool, outcome.text);
            }
            was_added
        });
        if !was_added {
            self.caveats.push(format!(
                "{} is left out: {}",
                call.tool,
                describe_stop_reason(&extended_scenario, extended_scenario.hosts[0], &trace)
            ));
        }
    }

    fn report_expected_failure(&mut self, name: &str, error: &str) {
        self.caveats.push(format!(
            "{name} failed, and the scenario expects that failure: {}. Fix the plugin, or give the call the input that it needs",
            Truncated(error)
        ));
        self.scenario.description += &format!(" It expects {name} to fail.");
    }

    fn add_command(&mut self, name: &str) {
        let command = Action::Command(Command { session: "a".into(), line: format!("/{name}") });
        let extended_scenario = self.with_steps([command.clone()]);
        let trace = Self::run_on_first_host(&extended_scenario);
        let command_results = trace_queries::list_events(&trace).filter_map(|event| match event {
            Event::Command { answer, is_error, .. } => {
                Some(CommandMatch { text: build_prefix_matcher(answer), error: is_error.then_some(true) })
            }
            _ => None,
        });
        let build_result_expectation = command_results
            .last()
            .map(|text| build_expect_step(Expect { command: Some(text.into()), ..Expect::default() }));
        if !build_result_expectation
            .is_some_and(|build_result_expectation| self.try_append_steps([command, build_result_expectation]))
        {
            self.caveats.push(format!(
                "/{name} is left out: {}",
                describe_stop_reason(&extended_scenario, extended_scenario.hosts[0], &trace)
            ));
        } else if let Some(Event::Command { is_error: true, answer, .. }) =
            trace_queries::list_events(&trace).filter(|event| matches!(event, Event::Command { .. })).last()
        {
            self.report_expected_failure(&format!("/{name}"), answer);
        }
    }

    /// Removes the stubs and approvals that affect no trace.
    fn remove_unused_stubs(&mut self) {
        let compute_trace_digests = |scenario: &Scenario| {
            scenario.hosts.iter().map(|&host| simulate(scenario, host, 0).digest()).collect::<Vec<_>>()
        };
        let before = compute_trace_digests(&self.scenario);
        let edits: [fn(&mut Scenario); 3] = [
            |scenario| scenario.unscripted = None,
            |scenario| scenario.http.clear(),
            |scenario| {
                for step in &mut scenario.steps {
                    if let Action::Turn(turn) = &mut step.action {
                        turn.approvals.clear();
                    }
                }
            },
        ];
        for edit in edits {
            let mut simplified_scenario = self.scenario.clone();
            edit(&mut simplified_scenario);
            if compute_trace_digests(&simplified_scenario) == before {
                self.scenario = simplified_scenario;
            }
        }
    }

    /// Removes the approvals of each turn that needs none, and then `no-effect` from `allow` if it does not fire.
    fn remove_no_effect_exemption(&mut self) {
        let mut strict_scenario = self.scenario.clone();
        strict_scenario.allow.retain(|item| item.rule != Rule::NoEffect);
        let mut approval_step_indices = IndexSet::new();
        for &host in &strict_scenario.hosts {
            let mut current_step = 0;
            for event in trace_queries::list_events(&simulate(&strict_scenario, host, 0)) {
                match event {
                    Event::StepStarted { step } => current_step = *step as usize,
                    Event::Asked { .. } => _ = approval_step_indices.insert(current_step),
                    _ => {}
                }
            }
        }
        for (_, step) in
            strict_scenario.steps.iter_mut().enumerate().filter(|(index, _)| !approval_step_indices.contains(index))
        {
            if let Action::Turn(turn) = &mut step.action {
                turn.approvals.clear();
            }
        }
        let case = Case::run_on_hosts("", &strict_scenario, &strict_scenario.hosts, false);
        if case.runs.iter().flat_map(|run| &run.verdict.findings).all(|finding| finding.rule != Rule::NoEffect) {
            self.scenario = strict_scenario;
        }
    }

    /// Adds an `allow` item and a caveat for each finding. A crash is named by its message, so that it hides no other.
    fn allow_findings(&mut self, user_setup: &Scenario) {
        for host in self.scenario.hosts.clone() {
            let trace = simulate(&self.scenario, host, 0);
            for error in find_input_errors(&self.scenario, user_setup, &Default::default(), &trace) {
                self.allow(error.to_message_match(), format!("not exercised: {error}"));
            }
            for finding in judge(&self.scenario, host, &trace).findings {
                let has = finding.error_message.clone().filter(|_| finding.rule == Rule::PluginError);
                let caveat = format!("`allow` accepts this {} finding until you fix it: {finding}", finding.rule);
                self.allow(RuleMatch { has: has.into_iter().collect(), ..finding.rule.into() }, caveat);
            }
        }
    }

    fn allow(&mut self, rule_match: RuleMatch, caveat: String) {
        if self.scenario.allow.iter().all(|item| **item != rule_match) {
            self.scenario.allow.push(rule_match.into());
            self.caveats.push(caveat);
        }
    }
}

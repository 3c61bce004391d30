//! The scenarios that call things: the plugin's tools and commands, and the built-in tools through its hooks.

use indexmap::IndexMap;
use serde_json::json;

use super::{
    Category,
    base_scenario::{
        self, APP_DIRECTORY, SAMPLE_FILE, SEARCH_TERM, WAIT_FOR_STARTUP, build_call, build_concurrent_step,
        build_open_step, build_open_step_with_preset, build_turn_step, build_turn_step_with_approval,
    },
    runner::CheckRunner,
    trace_queries::{self, Tool},
};
use crate::{
    hosts::{Feature, HostVersion},
    scenario::{
        Action, Approval, Call, Command, Expect, FileMatch, FileSpec, ModelError, Preset, Reply, Rule, RuleMatch,
        Scenario, Script, Turn,
    },
    trace::{ABORT_GRACE_MS, Event, Millis, Trace, Truncated},
    verdict::Note,
    world::Paths,
};

/// Longer than the abort grace period, and shorter than the delay before the leak check.
const SLOW_STUB_DURATION: Millis = 8000;

const MAX_CANCELLATION_POINTS: u32 = 12;
const MAX_RETRIED_TOOLS: usize = 24;

/// How many paths DSH's glob shows.
const GLOB_RESULT_LIMIT: usize = 100;

/// Each run registers every tool again, so the cost is quadratic in this limit.
const MAX_CHECKED_ITEMS: usize = 100;

/// One call of each tool that can be part of a longer scenario.
#[derive(Default)]
pub(super) struct RepresentativeCalls {
    pub all: Vec<Call>,
    /// Those that succeeded.
    pub working: Vec<Call>,
}

/// Six calls that succeed, then two that fail.
pub(super) fn build_built_in_calls() -> [Call; 8] {
    [
        build_call("read", json!({"file_path": SAMPLE_FILE})),
        build_call("grep", json!({"pattern": SEARCH_TERM})),
        build_call("glob", json!({"pattern": "*.txt"})),
        build_call("edit", json!({"file_path": SAMPLE_FILE, "old_string": SEARCH_TERM, "new_string": "thread"})),
        build_call("write", json!({"file_path": "new.md", "content": "# New\n"})),
        build_call("bash", json!({"command": "echo hello", "description": "Say hello"})),
        build_call("read", json!({"file_path": "missing.txt"})),
        build_call("no_such_tool", json!({})),
    ]
}

/// Scripts the command of the built-in `bash` call.
pub(super) fn add_echo_script(scenario: &mut Scenario) {
    scenario.shell.insert("echo hello".into(), Script { stdout: "hello\n".into(), ..Script::default() });
}

/// Cancels the turn `turn_step` one millisecond after `offset`, and runs another turn.
fn build_cancel_steps(turn_step: Action, offset: Millis) -> Vec<Action> {
    let cancel_steps = vec![Action::Wait(offset + 1), Action::Cancel("a".into())];
    vec![
        build_concurrent_step([vec![turn_step], cancel_steps]),
        build_turn_step("a", &[]),
        Action::Wait(SLOW_STUB_DURATION),
    ]
}

impl CheckRunner<'_> {
    pub fn check_tools(&mut self, tools: &[Tool]) -> RepresentativeCalls {
        let mut representative_calls = RepresentativeCalls::default();
        let (mut in_host_directory, mut failing) = (Vec::new(), Vec::new());
        for tool in self.limit_items("tools", tools) {
            let Tool { name, preset, calls } = tool;
            let turns = calls.iter().map(|call| build_turn_step("a", std::slice::from_ref(call)));
            let steps = [build_open_step_with_preset("a", APP_DIRECTORY, *preset), WAIT_FOR_STARTUP]
                .into_iter()
                .chain(turns)
                .chain([WAIT_FOR_STARTUP]);
            let scenario =
                self.build_scenario(format!("The model calls {name}, with arguments made from its schema."), steps);
            let trace = self.run_and_report(Category::Tools, &format!("tool-{name}"), &scenario);
            if trace_queries::is_stopped_early(&trace) {
                continue;
            }
            if !self.check_write_directory(tool, &scenario, &trace)
                && let Some(evidence) =
                    trace_queries::find_host_directory_use(&trace, Paths::new(scenario.platform).host)
            {
                in_host_directory.push((&**name, evidence));
            }
            let outcomes = trace_queries::list_call_outcomes(&trace);
            let iter_calls_with_outcomes = || calls.iter().zip(&outcomes);
            let working = iter_calls_with_outcomes().find(|(_, outcome)| !outcome.is_error).map(|(call, _)| call);
            if let (None, Some(last_outcome)) = (working, outcomes.iter().take(2).next_back()) {
                failing.push((tool, Truncated(last_outcome.text).to_string(), trace.clone()));
            }
            if outcomes.iter().all(|outcome| !outcome.is_error) {
                self.working_tools.insert(name.clone());
            }
            if preset.is_none() {
                representative_calls.all.push(working.unwrap_or(&calls[0]).clone());
                representative_calls.working.extend(working.cloned());
            }
            if let Some((call, _)) = iter_calls_with_outcomes()
                .rev()
                .max_by_key(|(_, outcome)| outcome.duration)
                .filter(|(_, outcome)| outcome.duration > 0)
            {
                self.check_cancellation(tool, call);
            }
        }
        self.remove_unsupported_calls(&mut representative_calls);
        let mut tool_names_by_error = IndexMap::<_, Vec<_>>::new();
        for (index, (tool, error, trace)) in failing.into_iter().enumerate() {
            if index >= MAX_RETRIED_TOOLS || !self.retry_failing_tool(tool, trace, &representative_calls.working) {
                tool_names_by_error.entry(error).or_default().push(&*tool.name);
            }
        }
        for (error, names) in tool_names_by_error {
            self.add_coverage_gap(format!(
                "a successful call of tool {}: every call failed, for example with {error}",
                names.join(", ")
            ));
        }
        if let [(name, evidence), others @ ..] = &in_host_directory[..] {
            let mut text = format!(
                "tool {name} seems to use the directory that DSH runs in, not exec.agent.session.header.cwd: {evidence}"
            );
            if !others.is_empty() {
                text += &format!("; likewise {}", Vec::from_iter(others.iter().map(|(name, _)| *name)).join(", "));
            }
            self.add_note(Note { plugin: None, site: None, text });
        }
        representative_calls
    }

    /// Reports `tool` if it wrote the file that its argument names in DSH's directory, and returns whether it did.
    fn check_write_directory(&mut self, tool: &Tool, scenario: &Scenario, trace: &Trace) -> bool {
        let paths = Paths::new(scenario.platform);
        let host_directory_path = paths.style.resolve(paths.host, SAMPLE_FILE);
        let is_host_directory_write =
            |event: &Event| matches!(event, Event::Wrote { path, .. } if **path == *host_directory_path);
        if !trace_queries::list_events(trace).any(is_host_directory_write) {
            return false;
        }
        let expect = Expect { files: [(host_directory_path, FileMatch::Absent.into())].into(), ..Expect::default() };
        let mut scenario = scenario.clone();
        scenario.steps.push(Action::Expect(expect.into()).into());
        let trace = self.run_without_reporting(&scenario);
        let run = self.record_run(Category::Tools, &format!("tool-{}-directory", tool.name), &scenario, &trace);
        for finding in run.verdict.findings.iter_mut().filter(|finding| finding.rule == Rule::Expect) {
            finding.title = format!(
                "tool {} writes a relative path in the directory that DSH runs in; resolve it against \
                 exec.agent.session.header.cwd",
                tool.name
            );
        }
        true
    }

    /// A tool may reach an unmodelled API only once others have run, and would then stop every longer scenario.
    fn remove_unsupported_calls(&mut self, representative_calls: &mut RepresentativeCalls) {
        loop {
            let turns = representative_calls
                .all
                .iter()
                .chain(&representative_calls.all)
                .map(|call| build_turn_step("a", std::slice::from_ref(call)));
            let scenario = self.build_scenario(
                "The model calls each tool in turn, twice.",
                [build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP].into_iter().chain(turns),
            );
            let trace = self.run_without_reporting(&scenario);
            let unsupported_call = representative_calls
                .all
                .iter()
                .chain(&representative_calls.all)
                .nth(trace_queries::list_call_outcomes(&trace).len());
            let (Some(api), Some(Call { tool, .. })) =
                (trace_queries::get_unsupported_api(&trace), unsupported_call.cloned())
            else {
                return;
            };
            self.record_run(Category::Tools, &format!("tools-up-to-{tool}"), &scenario, &trace);
            self.add_coverage_gap(format!("tool {tool} together with the other tools, since it then reaches {api}"));
            representative_calls.all.retain(|call| call.tool != tool);
            representative_calls.working.retain(|call| call.tool != tool);
        }
    }

    fn limit_items<'a, T>(&mut self, what: &str, all: &'a [T]) -> &'a [T] {
        if all.len() > MAX_CHECKED_ITEMS {
            self.add_coverage_gap(format!("all but the first {MAX_CHECKED_ITEMS} of the {} {what}", all.len()));
        }
        &all[..all.len().min(MAX_CHECKED_ITEMS)]
    }

    pub fn check_cancellation(&mut self, Tool { name, preset, .. }: &Tool, call: &Call) {
        let description = format!("The user cancels {name} while it waits. Programs and URLs are slow.");
        let turn_step = build_turn_step("a", std::slice::from_ref(call));
        let baseline = self.run_without_reporting(&self.build_slow_scenario("", *preset, vec![turn_step.clone()]));
        let outcome = trace_queries::list_call_outcomes(&baseline).into_iter().next();
        if let Some(outcome) = outcome.filter(|outcome| outcome.duration > 1) {
            let scenario =
                self.build_slow_scenario(&description, *preset, build_cancel_steps(turn_step, outcome.start_offset));
            self.run_and_report(Category::Cancel, &format!("cancel-{name}"), &scenario);
        }
    }

    /// Cancels a turn of built-in calls at the start of each long wait, which only the plugin's listeners can cause.
    pub fn check_hook_cancellation(&mut self) {
        if !self.listeners.values().any(|was_called| *was_called) {
            return;
        }
        let turn_step = build_turn_step("a", &build_built_in_calls()[..6]);
        let build_scenario = |runner: &Self, steps| {
            let description = "The user cancels a turn while a listener waits. Programs and URLs are slow.";
            let mut scenario = runner.build_slow_scenario(description, None, steps);
            add_echo_script(&mut scenario);
            scenario
        };
        let baseline = self.run_without_reporting(&build_scenario(self, vec![turn_step.clone()]));
        let times = baseline.entries.iter().filter_map(|entry| match entry.event {
            Event::TurnStarted { .. }
            | Event::Request { .. }
            | Event::Called { .. }
            | Event::Settled { .. }
            | Event::Result { .. }
            | Event::TurnEnded { .. } => Some(entry.at),
            _ => None,
        });
        let times: Vec<Millis> = times.collect();
        let wait_start_times = times.windows(2).filter(|pair| pair[1] - pair[0] > ABORT_GRACE_MS).map(|pair| pair[0]);
        for (number, start) in (1..=MAX_CANCELLATION_POINTS).zip(wait_start_times) {
            let scenario = build_scenario(self, build_cancel_steps(turn_step.clone(), start - times[0]));
            self.run_and_report(Category::Cancel, &format!("cancel-listener-{number}"), &scenario);
        }
    }

    fn build_slow_scenario(&self, description: &str, preset: Option<Preset>, steps: Vec<Action>) -> Scenario {
        let open_steps = [build_open_step_with_preset("a", APP_DIRECTORY, preset), WAIT_FOR_STARTUP];
        let mut scenario = self.build_scenario(description, open_steps.into_iter().chain(steps));
        base_scenario::set_stub_duration(&mut scenario, SLOW_STUB_DURATION);
        // Two slow stubs in sequence would be reported as a leak.
        scenario.allow.push(RuleMatch::from(Rule::ProcessLeak).into());
        scenario
    }

    pub fn check_commands(&mut self, loaded: &Trace) {
        for name in
            self.limit_items("commands", &Vec::from_iter(trace_queries::list_registered_names(loaded, "command")))
        {
            let run = |line| Action::Command(Command { session: "a".into(), line });
            let steps = [
                build_open_step("a", APP_DIRECTORY),
                WAIT_FOR_STARTUP,
                run(format!("/{name}")),
                run(format!("/{name} {SEARCH_TERM}")),
                WAIT_FOR_STARTUP,
            ];
            let scenario = self.build_scenario(format!("The user runs /{name}, alone and with a word."), steps);
            self.run_and_report(Category::Commands, &format!("command-{name}"), &scenario);
        }
    }

    pub fn check_built_in_tools(&mut self) -> Trace {
        let calls = build_built_in_calls();
        let error = ModelError { code: "AUTH".into(), message: "the key was refused".into() };
        let replies = vec![Reply { error: Some(error), ..Reply::default() }];
        let mut steps = vec![
            build_open_step("a", APP_DIRECTORY),
            WAIT_FOR_STARTUP,
            build_turn_step("a", &calls),
            build_turn_step_with_approval("a", &calls[4..], Approval::Rejected),
            Action::Turn(Turn { session: "a".into(), replies, ..Turn::default() }),
            build_turn_step("a", &calls[..1]),
            WAIT_FOR_STARTUP,
        ];
        let host = HostVersion::find_latest_up_to(self.job.backend.get_host().get_version());
        if host.is_some_and(|host| host.has(Feature::ApplyPatch)) {
            let input = "*** Begin Patch\n*** Add File: added.md\n+# Added\n*** Update File: new.md\n@@\n-# New\n+# Patched\n*** End Patch";
            steps.insert(3, build_turn_step("a", &[build_call("apply_patch", json!({"input": input}))]));
        }
        let description = "The built-in tools succeed, overflow and fail, and then the model fails.";
        let mut scenario = self.build_scenario(description, steps);
        scenario.files.insert(
            format!("{APP_DIRECTORY}/big.txt"),
            FileSpec::Repeat { text: format!("{SEARCH_TERM} {{n}}\n"), times: 300 },
        );
        add_echo_script(&mut scenario);
        let trace = self.run_and_report(Category::BuiltInTools, "built-in-tools", &scenario);
        if trace_queries::list_registered_names(&trace, "tool").into_iter().any(|name| name == "glob") {
            let steps = [build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", &calls[2..3])];
            let mut scenario = self.build_scenario("A glob finds more files than it may show.", steps);
            scenario.files.extend(
                (0..=GLOB_RESULT_LIMIT).map(|n| (format!("{APP_DIRECTORY}/{n}.txt"), FileSpec::Text(String::new()))),
            );
            self.run_and_report(Category::BuiltInTools, "over-limit-glob", &scenario);
        }
        trace
    }
}

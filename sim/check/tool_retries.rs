//! Calls a tool that has never succeeded again, with what its last failure suggests that it needs.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    Category,
    arguments::{contains_keyword, split_words},
    base_scenario::{
        ANY_URL, APP_DIRECTORY, SAMPLE_FILE, SEARCH_TERM, WAIT_FOR_STARTUP, build_open_step_with_preset,
        build_turn_step,
    },
    runner::CheckRunner,
    stub_files::{ExtensionlessPathKind, add_stub_paths, build_stub_file, list_missing_paths},
    trace_queries::{self, CallOutcome, Tool},
};
use crate::{
    scenario::{Call, Reply, Scenario, Step},
    trace::{Event, Trace},
    world::Paths,
};

const MAX_ATTEMPTS: usize = 4;
const MAX_SETUP_CALLS: usize = 8;
/// A tool with one of these words in its name would undo what the other calls prepare.
const DESTRUCTIVE_VERBS: [&str; 9] =
    ["cancel", "clear", "close", "delete", "forget", "kill", "remove", "reset", "stop"];
/// The members by which common APIs report success.
const SUCCESS_JSON_BODY: &str = r#"{"ok":true,"success":true,"code":0,"status":"ok","id":"1","text":"done","data":[],"items":[],"results":[],"choices":[{"message":{"role":"assistant","content":"done"}}]}"#;

/// An id after its label, or else a token such as `job-1`, a UUID or `#1`.
static RESULT_ID_PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r#"(?-u)(?:\b[iI][dD]|_id|[a-z]Id)["']?[:= ]+["'`#]?([\w-]*\d[\w-]*)"#,
        r"(?-u)(?:#|\b)((?:[a-z][a-z0-9]*[-_]|[0-9a-f]{8}-)[\w-]*\d[\w-]*|\d+)",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});
static EXTENSION_IN_ERROR_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)[ ,(/"'*]\.([a-z][a-z0-9]{1,4})\b"#).expect("the pattern is valid"));
static CHOICE_IN_ERROR_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)one of[: \["'`]+([\w-]+)"#).expect("the pattern is valid"));

/// Calls `visit` with each string of `value`, and the name of the property that holds it.
fn visit_strings(name: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => visit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(name, item, visit)),
        Value::Object(members) => members.iter_mut().for_each(|(name, member)| visit_strings(name, member, visit)),
        _ => {}
    }
}

/// Replaces the generated strings of `call` by the id in one of `earlier_outcomes`, and by what `error` asks for.
fn adapt_arguments(call: &mut Call, error: &str, earlier_outcomes: &[CallOutcome], scenario: &mut Scenario) {
    let successes = || earlier_outcomes.iter().filter(|outcome| !outcome.is_error);
    let id =
        RESULT_ID_PATTERNS.iter().find_map(|pattern| successes().find_map(|outcome| pattern.captures(outcome.text)));
    let extension =
        EXTENSION_IN_ERROR_PATTERN.captures_iter(error).find(|captures| !SAMPLE_FILE.ends_with(&captures[1]));
    let choice = CHOICE_IN_ERROR_PATTERN.captures(error);
    let paths = Paths::new(scenario.platform);
    visit_strings("", &mut call.arguments, &mut |name, text| {
        if let Some(extension) = extension.as_ref().filter(|_| text.ends_with(SAMPLE_FILE)) {
            *text = paths.to_absolute(&format!("{APP_DIRECTORY}/sample.{}", &extension[1]));
            scenario.files.insert(text.clone(), build_stub_file(&extension[1]));
        } else if text == SAMPLE_FILE {
            *text = paths.to_absolute(&format!("{APP_DIRECTORY}/{SAMPLE_FILE}"));
        } else if text == SEARCH_TERM {
            let id = id.as_ref().filter(|_| contains_keyword(&split_words(name), &["id", "uuid", "handle"]));
            let replacement = id.or(choice.as_ref().filter(|_| error.contains(name)));
            replacement.into_iter().for_each(|captures| *text = captures[1].to_owned());
        }
    });
}

fn build_steps(tool: &Tool, setup_calls: &[Call], calls: &[Call]) -> Vec<Step> {
    let turns = setup_calls.iter().chain(calls).map(|call| build_turn_step("a", std::slice::from_ref(call)));
    let setup_steps = [build_open_step_with_preset("a", APP_DIRECTORY, tool.preset), WAIT_FOR_STARTUP];
    setup_steps.into_iter().chain(turns).chain([WAIT_FOR_STARTUP]).map(Into::into).collect()
}

/// Prefers the tools that `error` names, and then those whose names share a word with that of `tool`.
fn select_setup_calls(tool: &Tool, error: &str, working_calls: &[Call]) -> Vec<Call> {
    let tool_name_words = split_words(&tool.name);
    let mut calls: Vec<Call> = working_calls
        .iter()
        .filter(|call| !contains_keyword(&split_words(&call.tool), &DESTRUCTIVE_VERBS))
        .cloned()
        .collect();
    calls.sort_by_key(|call| {
        (!error.contains(&call.tool), !split_words(&call.tool).iter().any(|word| tool_name_words.contains(word)))
    });
    calls.truncate(MAX_SETUP_CALLS);
    calls
}

impl CheckRunner<'_> {
    /// Returns whether a call of `tool` succeeds. All its calls failed in `trace`. The `working_calls` of other tools
    /// run first, since they may create what it refers to.
    pub fn retry_failing_tool(&mut self, tool: &Tool, mut trace: Trace, working_calls: &[Call]) -> bool {
        let first_error = trace_queries::list_call_outcomes(&trace).first().map_or("", |outcome| outcome.text);
        let setup_calls = select_setup_calls(tool, first_error, working_calls);
        let mut calls: Vec<Call> = tool.calls.iter().take(2).cloned().collect();
        let description = format!("The model calls {} with the files, variables and replies that it needs.", tool.name);
        let mut scenario = Scenario { steps: build_steps(tool, &[], &calls), ..self.build_scenario(description, []) };
        let mut setup_call_count = 0;
        for _ in 0..MAX_ATTEMPTS {
            let previous_scenario = scenario.clone();
            let outcomes = trace_queries::list_call_outcomes(&trace);
            let Some((earlier_outcomes, own_outcomes)) = outcomes.split_at_checked(setup_call_count) else { break };
            for (call, outcome) in calls.iter_mut().zip(own_outcomes) {
                adapt_arguments(call, outcome.text, earlier_outcomes, &mut scenario);
            }
            // Another tool may create a file that this one missed, with better content than a stub's.
            if setup_call_count == setup_calls.len() {
                self.adapt_stubs(&mut scenario, tool, &trace);
            }
            (scenario.steps, setup_call_count) = (build_steps(tool, &setup_calls, &calls), setup_calls.len());
            if scenario == previous_scenario {
                break;
            }
            trace = self.run_without_reporting(&scenario);
            if trace_queries::is_stopped_early(&trace) {
                break;
            }
            let outcomes = trace_queries::list_call_outcomes(&trace);
            let success =
                calls.iter().zip(outcomes.iter().skip(setup_call_count)).find(|(_, outcome)| !outcome.is_error);
            if success.is_some() || self.has_crash_with_any_input(&scenario, &trace) {
                self.record_run(Category::Tools, &format!("tool-{}-retry", tool.name), &scenario, &trace);
            }
            if let Some((call, outcome)) = success {
                if outcome.duration > 0 {
                    self.check_with_setup(&scenario, |runner| runner.check_cancellation(tool, call));
                }
                return true;
            }
        }
        false
    }

    /// Gives `scenario` the paths and credentials that `tool` may have missed in `trace`, and replies in JSON.
    fn adapt_stubs(&self, scenario: &mut Scenario, tool: &Tool, trace: &Trace) {
        let is_retried_tool_call =
            |event: &Event| matches!(event, Event::Called { tool: name, .. } if *name == tool.name);
        let list_events_from_tool_call =
            || trace_queries::list_events(trace).skip_while(|event| !is_retried_tool_call(event));
        let (hints, paths) = (self.get_source_hints(), Paths::new(scenario.platform));
        let mut missing_paths = list_missing_paths(list_events_from_tool_call(), trace, &paths);
        // The sample file exists. The tool looked for it in the wrong directory.
        missing_paths.retain(|path| paths.style.basename(path) != SAMPLE_FILE);
        add_stub_paths(scenario, &missing_paths, ExtensionlessPathKind::Directory, &hints.extensions);
        for name in &hints.secret_variables {
            scenario.env.entry(name.clone()).or_insert_with(|| "stub-credential".into());
        }
        for event in list_events_from_tool_call() {
            match event {
                Event::Spawned { .. } => {
                    let script_without_stdout = scenario.unscripted.as_mut().filter(|script| script.stdout.is_empty());
                    script_without_stdout.into_iter().for_each(|script| script.stdout = SUCCESS_JSON_BODY.into());
                }
                Event::HttpRequest { .. } => {
                    let empty_reply = scenario.http.get_mut(ANY_URL).filter(|reply| reply.body == "{}");
                    empty_reply.into_iter().for_each(|reply| reply.body = SUCCESS_JSON_BODY.into());
                }
                Event::ModelRequest { .. } if scenario.llm.is_empty() => {
                    scenario.llm =
                        vec![Reply { text: Some(SUCCESS_JSON_BODY.into()), ..Reply::default() }; MAX_SETUP_CALLS];
                }
                _ => {}
            }
        }
    }
}

//! The comparable form of a trace: lines grouped by category, without times, ids or an order between categories.

use std::{collections::BTreeMap, fmt};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::normalize;
use crate::{
    model::HostTool,
    trace::{Entry, Escaped, Event, Millis, Observation, ToolSchema, Trace},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NormalizedTrace {
    pub(super) categories: BTreeMap<String, Vec<String>>,
}

/// These categories mix events from several sessions, so their lines are sorted.
const UNORDERED_CATEGORIES: [&str; 4] = [LOG_CATEGORY, PROCESS_CATEGORY, LEAK_CATEGORY, FILE_CATEGORY];
const LOG_CATEGORY: &str = "the plugins' log lines";
const PROCESS_CATEGORY: &str = "the processes";
const LEAK_CATEGORY: &str = "what the plugins left behind";
const FILE_CATEGORY: &str = "the files that `expect` read";

impl NormalizedTrace {
    pub fn from_trace(trace: &Trace) -> Self {
        let mut normalizer = TraceNormalizer::default();
        trace.entries.iter().for_each(|entry| normalizer.add_entry(entry));
        normalizer.finish()
    }

    fn add_line(&mut self, category: impl Into<String>, line: &str) {
        self.categories.entry(category.into()).or_default().push(normalize::mask_ids(line));
    }
}

impl fmt::Display for NormalizedTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (category, lines) in &self.categories {
            writeln!(f, "{category}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {}", Escaped(line)))?;
        }
        Ok(())
    }
}

/// A tool call of a session's current reply.
struct Call<'a> {
    number: u32,
    line: String,
    dispatched: Option<Millis>,
    settled: Option<Millis>,
    tool: &'a str,
}

/// One reply's calls and results. Their interleaving within one instant depends on microtask order, and is not
/// compared.
#[derive(Default)]
struct Batch<'a> {
    calls: Vec<Call<'a>>,
    results: Vec<String>,
    approvals: Vec<String>,
    /// Whether a spill file of the result that comes next names paths.
    spilled_paths: bool,
}

#[derive(Default)]
struct TraceNormalizer<'a> {
    normalized_trace: NormalizedTrace,
    batches: BTreeMap<&'a str, Batch<'a>>,
    request_tools: FxHashMap<&'a str, &'a [ToolSchema]>,
    processes: BTreeMap<u32, String>,
}

impl<'a> TraceNormalizer<'a> {
    fn add_entry(&mut self, Entry { at, event }: &'a Entry) {
        let session = event.session().unwrap_or_default();
        match event {
            Event::Called { call, tool, arguments, .. } => {
                let line = format!("call {call} {tool} {arguments}");
                self.get_batch(session).calls.push(Call { number: *call, line, dispatched: None, settled: None, tool });
            }
            Event::Dispatched { call, .. } => self.update_call(session, *call, |call| call.dispatched = Some(*at)),
            Event::Settled { call, .. } => self.update_call(session, *call, |call| call.settled = Some(*at)),
            Event::Asked { tool, answer, .. } => {
                self.get_batch(session).approvals.push(format!("approval of {tool}: {answer}"))
            }
            Event::Spilled { call, name, content, .. } => {
                let batch = self.get_batch(session);
                batch.spilled_paths |= normalize::contains_simulated_path(content);
                let content = normalize::normalize_result(name.split('-').next().unwrap_or_default(), content, false);
                batch.results.push(format!("spill {call} {name}: {content}"));
            }
            Event::Result { call, is_error, code, text, .. } => {
                let batch = self.get_batch(session);
                let tool = batch
                    .calls
                    .iter()
                    .rfind(|candidate| candidate.number == *call)
                    .map_or("", |candidate| candidate.tool);
                let (kind, code) = (if *is_error { "error" } else { "result" }, format_optional(" ", code));
                let text = normalize::normalize_result(tool, text, std::mem::take(&mut batch.spilled_paths));
                batch.results.push(format!("{kind} {call}{code}: {text}"));
            }

            Event::Opened { cwd, preset, parent, .. } => {
                self.request_tools.remove(session);
                self.add_session_line(
                    session,
                    &format!(
                        "opened with {preset}{}{}",
                        format_optional(" in ", cwd),
                        format_optional(" under ", parent)
                    ),
                );
            }
            Event::PresetSwitched { to, .. } => self.add_session_line(session, &format!("switched to {to}")),
            Event::Resumed { .. } => self.add_session_line(session, "resumed"),
            Event::Closed { .. } => self.add_session_line(session, "closed"),
            Event::TurnStarted { turn, .. } => self.add_session_line(session, &format!("turn {turn}")),
            Event::Message { from, text, .. } => {
                self.add_session_line(session, &format!("message from {from:?}: {text}"))
            }
            Event::Request { tools, .. } => self.add_request(session, tools),
            Event::TurnEnded { reason, detail, .. } => {
                self.add_session_line(session, &format!("ended {reason}{}", format_optional(": ", detail)))
            }
            Event::Command { line, is_error, answer, .. } => {
                let outcome = if *is_error { "failed" } else { "answered" };
                self.normalized_trace
                    .add_line(format!("the commands of session {session}"), &format!("{line} {outcome}: {answer}"));
            }

            Event::Response { step, method, path, response } => {
                let outcome = response
                    .as_ref()
                    .map(|it| (it.status, Vec::from_iter(it.list_content_headers()), &it.body, it.is_complete));
                self.normalized_trace
                    .add_line(format!("the request of step {step}"), &format!("{method} {path}: {outcome:?}"));
            }
            Event::Loaded { plugin } => self.normalized_trace.add_line(format!("plugin {plugin}"), "loaded"),
            Event::Unloaded { plugin } => self.normalized_trace.add_line(format!("plugin {plugin}"), "unloaded"),
            Event::Log { plugin, level, text } => {
                self.normalized_trace.add_line(LOG_CATEGORY, &format!("{plugin} {level:?}: {text}"))
            }
            Event::Spawned { process, program, args, cwd } => {
                self.processes.insert(*process, format!("{program} {args:?} in {cwd}"));
            }
            Event::Exited { process, code, signal } => {
                let line = self.processes.entry(*process).or_default();
                *line += &format!(", ended{}{}", format_optional(" with ", code), format_optional(" by ", signal));
            }
            Event::SpawnFailed { program, code } => {
                self.normalized_trace.add_line(PROCESS_CATEGORY, &format!("{program} failed with {code}"))
            }
            Event::ExpectReached { step, files } => {
                for (path, text) in files {
                    self.normalized_trace.add_line(
                        FILE_CATEGORY,
                        &format!("step {step}, {path}: {}", text.as_deref().unwrap_or("absent")),
                    );
                }
            }
            Event::Observation { observation, .. } => self.add_observation(session, observation),
            _ => {}
        }
    }

    /// Adds only what both hosts can observe. The message of a fatal failure is host-specific, and is omitted.
    fn add_observation(&mut self, session: &'a str, observation: &Observation) {
        const RUN_END_CATEGORY: &str = "how the run ended";
        match observation {
            Observation::CreateFailed { error, .. } => {
                self.add_session_line(session, &format!("creation failed: {}", error.message))
            }
            Observation::LoadFailed { .. } => {
                self.normalized_trace.add_line(RUN_END_CATEGORY, "a plugin failed to load")
            }
            Observation::LogRefused { .. } => {
                self.normalized_trace.add_line(RUN_END_CATEGORY, "a stored log was refused")
            }
            Observation::Uncaught { .. } => self.normalized_trace.add_line(RUN_END_CATEGORY, "an error was not caught"),
            Observation::Stuck { .. } | Observation::Exhausted { .. } => {
                self.normalized_trace.add_line(RUN_END_CATEGORY, "it hung")
            }
            Observation::TimerLeft { .. } | Observation::ProcessLeft { .. } => {
                self.normalized_trace.add_line(LEAK_CATEGORY, &observation.to_string())
            }
            _ => {}
        }
    }

    fn add_request(&mut self, session: &'a str, tools: &'a [ToolSchema]) {
        let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
        self.add_session_line(session, &format!("offered {}", names.join(" ")));
        let before = self.request_tools.insert(session, tools).unwrap_or_default();
        for tool in tools.iter().filter(|tool| !before.contains(tool)) {
            self.add_session_line(session, &format!("schema {}", normalize_schema(tool)));
        }
    }

    fn get_batch(&mut self, session: &'a str) -> &mut Batch<'a> {
        self.batches.entry(session).or_default()
    }

    fn update_call(&mut self, session: &'a str, number: u32, change: impl FnOnce(&mut Call)) {
        self.get_batch(session).calls.iter_mut().rfind(|call| call.number == number).map(change);
    }

    /// Ends the batch of `session`, then adds `line`, which cannot occur between the calls of one reply.
    fn add_session_line(&mut self, session: &'a str, line: &str) {
        self.end_batch(session);
        self.normalized_trace.add_line(format!("session {session}"), line);
    }

    fn end_batch(&mut self, session: &str) {
        let Batch { calls, results, approvals, .. } = self.batches.remove(session).unwrap_or_default();
        let mut running = Vec::new();
        let calls = calls.iter().map(|call| {
            let Some(start) = call.dispatched else { return format!("{}, never dispatched", call.line) };
            // The calls still running after `start` reveal barriers and the concurrency limit.
            running.retain(|earlier: &&Call| earlier.settled.is_none_or(|end| end > start));
            let concurrent_call_numbers: Vec<_> = running.iter().map(|earlier| earlier.number.to_string()).collect();
            running.push(call);
            format!(
                "{}, {}",
                call.line,
                if concurrent_call_numbers.is_empty() {
                    "alone".into()
                } else {
                    format!("beside {}", concurrent_call_numbers.join(" "))
                }
            )
        });
        for line in calls.chain(approvals).chain(results) {
            self.normalized_trace.add_line(format!("session {session}"), &line);
        }
    }

    fn finish(mut self) -> NormalizedTrace {
        for session in self.batches.keys().copied().collect::<Vec<_>>() {
            self.end_batch(session);
        }
        self.processes.values().for_each(|line| self.normalized_trace.add_line(PROCESS_CATEGORY, line));
        for (_, lines) in self
            .normalized_trace
            .categories
            .iter_mut()
            .filter(|(category, _)| UNORDERED_CATEGORIES.contains(&category.as_str()))
        {
            lines.sort();
        }
        self.normalized_trace
    }
}

fn format_optional(prefix: &str, value: &Option<impl fmt::Display>) -> String {
    value.as_ref().map_or_else(String::new, |value| format!("{prefix}{value}"))
}

/// Removes the descriptions of built-in tools, because the model's wording differs from DSH's.
fn normalize_schema(tool: &ToolSchema) -> String {
    fn remove_descriptions(value: &mut Value) {
        let Value::Object(members) = value else { return };
        members.retain(|name, member| name != "description" || !member.is_string());
        members.values_mut().for_each(remove_descriptions);
    }
    let mut json: Value = serde_json::from_str(&tool.json).unwrap_or_default();
    if HostTool::is_host_tool_name(&tool.name) {
        remove_descriptions(&mut json);
    }
    json.to_string()
}

//! Decides which of a trace's observations break a rule.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Note};
use crate::{
    hosts::{Api, HostVersion},
    scenario::{Rule, Scenario, Span},
    trace::{
        ABORT_GRACE_MS, Attribution, CallbackKind, DisplayDuration, Entry, ErrorKind, ErrorOrigin, Event, Failure,
        Level, Millis, Observation, Text, Trace, parse_quoted_name,
    },
};

#[derive(Default)]
pub(super) struct RuleResults {
    pub found: Vec<Violation>,
    pub notes: Vec<Note>,
    pub unsupported: Option<Note>,
}

pub(super) struct Violation {
    pub finding: Finding,
    /// The index of the violation that caused this one. Accepting the cause accepts this one too.
    pub cause: Option<usize>,
}

/// A read of a removed member that has not caused a failure yet.
struct RemovedMemberRead<'a> {
    member: &'a str,
    attribution: &'a Attribution,
    at: Millis,
}

#[derive(Default)]
struct RuleEvaluator<'a> {
    found: Vec<Violation>,
    notes: IndexSet<Note>,
    unsupported: Option<Note>,
    now: Millis,
    entry_index: usize,
    place: Span,
    /// The latest read of a removed member in the current step.
    removed_read: Option<RemovedMemberRead<'a>>,
    /// The index and time of the step's latest violation that could cause a later failure.
    last_possible_cause: Option<(usize, Millis)>,
    invalid_schema_indices: FxHashMap<&'a str, usize>,
    running_turn_count: usize,
    /// Whether a `fail` step has made a file operation fail. A later one may then find no file.
    has_file_fault: bool,
}

pub(super) fn evaluate_rules(scenario: &Scenario, trace: &Trace) -> RuleResults {
    let step_spans: Vec<Span> = scenario.iter_steps().map(|(_, step)| step.place).collect();
    let mut evaluator = RuleEvaluator::default();
    for (index, Entry { at, event }) in trace.entries.iter().enumerate() {
        (evaluator.now, evaluator.entry_index) = (*at, index);
        match event {
            Event::StepStarted { step } => {
                evaluator.start_step(step_spans.get(*step as usize).copied().unwrap_or_default())
            }
            Event::TurnStarted { .. } => evaluator.running_turn_count += 1,
            Event::TurnEnded { .. } => evaluator.running_turn_count = evaluator.running_turn_count.saturating_sub(1),
            Event::Restarted => evaluator.running_turn_count = 0,
            Event::FileFailed { .. } => evaluator.has_file_fault = true,
            Event::Ending => evaluator.start_step(Span::default()),
            Event::Observation { attribution, observation } => evaluator.process_observation(attribution, observation),
            // The plugin may have caught the error itself.
            Event::Log { plugin, level: Level::Error | Level::Warn, text } => {
                evaluator.process_error_text(Some(plugin), text)
            }
            Event::Result { is_error: true, text, .. } | Event::Command { is_error: true, answer: text, .. } => {
                evaluator.process_error_text(None, text);
            }
            _ => {}
        }
    }
    evaluator.flush_removed_read();
    let RuleEvaluator { found, notes, unsupported, .. } = evaluator;
    // Drop the notes for source lines that are already reported as `removed-api`.
    let removed_api_findings =
        found.iter().map(|violation| &violation.finding).filter(|finding| finding.rule == Rule::RemovedApi);
    let failing_locations: FxHashSet<_> = removed_api_findings.filter_map(|finding| finding.stack.first()).collect();
    let is_unreported = |note: &Note| !note.site.as_ref().is_some_and(|site| failing_locations.contains(site));
    RuleResults { notes: notes.into_iter().filter(is_unreported).collect(), found, unsupported }
}

/// Whether `message` is a JS error from using `undefined`. Text that only prints it, like "pid undefined", is not.
fn is_undefined_value_error(message: &str) -> bool {
    ["of undefined", "Received undefined", "convert undefined", "(NaN)", "not a function", "not iterable"]
        .iter()
        .any(|words| message.contains(words))
}

/// Whether an error that DSH contained in `callback` breaks the rule `plugin-error`.
pub(crate) fn is_plugin_error(callback: &CallbackKind, error: &Failure) -> bool {
    match error.get_kind() {
        ErrorKind::InvalidCode | ErrorKind::InvalidValue => true,
        // A handler may let a parser or the file system reject its input.
        ErrorKind::InvalidText | ErrorKind::InvalidPath => !callback.is_handler(),
        // The child is missing although the plugin did not decide so. An unload during its start is not its fault.
        ErrorKind::Operational => {
            *callback == CallbackKind::Activation
                && error.origin != ErrorOrigin::Plugin
                && !error.message.ends_with("inactive context")
                && !error.message.starts_with("AbortError")
        }
    }
}

fn build_note(attribution: &Attribution, text: String) -> Note {
    Note { plugin: attribution.plugin.clone(), site: attribution.site.clone(), text }
}

impl<'a> RuleEvaluator<'a> {
    fn start_step(&mut self, place: Span) {
        self.flush_removed_read();
        self.last_possible_cause = None;
        self.place = place;
    }

    fn process_observation(&mut self, attribution: &'a Attribution, observation: &'a Observation) {
        let (rule, title) = match observation {
            Observation::LoadFailed { error } => {
                return self.record_failure(Rule::LoadFailed, "failed to load", attribution, error);
            }
            Observation::CreateFailed { session, error } => {
                return self.record_failure(
                    Rule::CreateFailed,
                    &format!("session {session} could not be created"),
                    attribution,
                    error,
                );
            }
            Observation::TurnFailed { session, error } => {
                return self.record_failure(
                    Rule::TurnFailed,
                    &format!("a turn of session {session} failed"),
                    attribution,
                    error,
                );
            }
            Observation::Uncaught { error } => {
                return self.record_failure(Rule::Uncaught, "uncaught error", attribution, error);
            }
            // See `session_log`.
            Observation::LogRefused { .. } => return,
            Observation::Stuck { waits } => (Rule::Hang, format!("a step can never finish: {}", waits.join("; "))),
            Observation::Exhausted { budget } => (Rule::Hang, format!("the run used up its budget: {budget}")),

            Observation::TimerLeft { repeats: false, unref: true, .. } => return,
            Observation::TimerLeft { delay, repeats, .. } => {
                let kind = if *repeats { "interval" } else { "timeout" };
                (Rule::TimerLeak, format!("a {} {kind} is still set after the unload", DisplayDuration(*delay)))
            }
            Observation::TimerRearmed { delay } => (
                Rule::TimerLeak,
                format!("a {} timeout keeps being set again after the unload", DisplayDuration(*delay)),
            ),
            Observation::HandleLeft { what } => (Rule::HandleLeak, format!("{what} is still open after the unload")),
            Observation::ProcessLeft { program, cwd, .. } => {
                (Rule::ProcessLeak, format!("{program} is still running in {cwd} after the unload"))
            }
            Observation::RegistrationLeft { what } => {
                (Rule::RegistrationLeak, format!("{what} is left after the unload"))
            }
            Observation::PatchLeft { what } => (Rule::PatchLeak, format!("a patch is left after the unload: {what}")),

            Observation::SpillLost { tool } => {
                (Rule::SpillLost, format!("{tool} is shadowed, so its over-limit result was cut with no spill file"))
            }
            Observation::WroteInParallel { tool, path } => {
                (Rule::UnsafeParallel, format!("tool \"{tool}\" is declared concurrency-safe, but wrote {path}"))
            }
            Observation::BadToolSchema { tool, problem } => {
                self.invalid_schema_indices.insert(tool, self.found.len());
                (Rule::ToolSchema, format!("tool \"{tool}\" would be refused: {problem}"))
            }
            Observation::BadToolOutput { tool, problem } => {
                (Rule::ToolOutput, format!("tool \"{tool}\" returned invalid output: {problem}"))
            }
            Observation::NextNotCalled { event } => {
                (Rule::ChainCut, format!("a listener of {event} returned nothing, and did not call next()"))
            }
            Observation::RanAfterAbort { millis, .. } if *millis < ABORT_GRACE_MS => return,
            Observation::RanAfterAbort { tool, millis } => (
                Rule::CancelIgnored,
                format!("tool \"{tool}\" was still running {} after its abort", DisplayDuration(*millis)),
            ),
            // DSH has stopped waiting for the listener.
            Observation::ListenerRanAfterAbort { .. } if self.running_turn_count == 0 => return,
            Observation::ListenerRanAfterAbort { event, millis } => (
                Rule::CancelIgnored,
                format!("a listener for \"{event}\" was still running {} after its abort", DisplayDuration(*millis)),
            ),

            Observation::RemovedRead { member } => {
                self.flush_removed_read();
                self.removed_read = Some(RemovedMemberRead { member, attribution, at: self.now });
                return;
            }
            Observation::Contained { during, callback, error } => {
                return self.process_contained_error(attribution, during, callback, error);
            }
            Observation::Unsupported { api } => {
                self.unsupported.get_or_insert_with(|| build_note(attribution, api.clone()));
                return;
            }
            Observation::Note { text } => {
                self.notes.insert(build_note(attribution, text.clone()));
                return;
            }
        };
        let cause = self.last_possible_cause.map(|(index, _)| index).filter(|&index| {
            matches!(observation, Observation::Stuck { .. }) && self.found[index].finding.rule == Rule::CancelIgnored
        });
        let tool = match observation {
            Observation::BadToolSchema { tool, .. }
            | Observation::BadToolOutput { tool, .. }
            | Observation::RanAfterAbort { tool, .. } => Some(tool.clone()),
            _ => None,
        };
        self.add(Finding { tool, ..self.finding(rule, title, attribution) }, cause);
    }

    fn process_contained_error(
        &mut self,
        attribution: &Attribution,
        during: &str,
        callback: &CallbackKind,
        error: &Failure,
    ) {
        if is_undefined_value_error(&error.message)
            && self.attribute_to_removed_read(attribution.plugin.as_ref(), &error.message)
        {
            return;
        }
        let title = format!("threw in {during}: {}", error.message);
        let follows_from_fault = self.has_file_fault && error.get_kind() == ErrorKind::InvalidPath;
        if attribution.plugin.is_some() && is_plugin_error(callback, error) && !follows_from_fault {
            let mut finding = self.finding(Rule::PluginError, title, attribution);
            finding.error_message = Some(error.message.clone());
            if !error.stack.is_empty() {
                finding.stack.clone_from(&error.stack);
            }
            // DSH throws on the missing result of a listener that did not call `next()`.
            let cause = self.last_possible_cause.filter(|&(_, at)| at == self.now && error.stack.is_empty());
            if cause.is_none_or(|(index, _)| self.found[index].finding.rule != Rule::ChainCut) {
                self.add(finding, None);
            }
        } else if !callback.is_handler() {
            // A handler's deliberate error is its result.
            let site = error.stack.first().or(attribution.site.as_ref()).cloned();
            self.notes.insert(Note { site, ..build_note(attribution, title) });
        }
    }

    fn finding(&self, rule: Rule, title: String, attribution: &Attribution) -> Finding {
        let (plugin, stack) = (attribution.plugin.clone(), attribution.site.iter().cloned().collect());
        Finding { plugin, stack, place: self.place, ..Finding::new(rule, title) }
    }

    fn add(&mut self, mut finding: Finding, cause: Option<usize>) {
        finding.entry.0 = Some(self.entry_index);
        if matches!(finding.rule, Rule::ToolSchema | Rule::ChainCut | Rule::RemovedApi | Rule::CancelIgnored) {
            self.last_possible_cause = Some((self.found.len(), self.now));
        }
        self.found.push(Violation { finding, cause });
    }

    fn record_failure(&mut self, rule: Rule, what: &str, attribution: &Attribution, error: &Failure) {
        self.attribute_to_removed_read(attribution.plugin.as_ref(), &error.message);
        let simultaneous_cause_index =
            self.last_possible_cause.filter(|&(_, at)| at == self.now).map(|(index, _)| index);
        let cause = simultaneous_cause_index
            .or_else(|| self.invalid_schema_indices.get(parse_quoted_name(&error.message)?).copied());
        let mut finding = self.finding(rule, format!("{what}: {}", error.message), attribution);
        finding.error_message = Some(error.message.clone());
        if !error.stack.is_empty() {
            finding.stack.clone_from(&error.stack);
        }
        // DSH threw on the plugin's input, so the stack has no plugin frame: use the location of the cause.
        if let Some(cause) = cause.map(|index| &self.found[index].finding).filter(|_| finding.stack.is_empty()) {
            finding.plugin = finding.plugin.or_else(|| cause.plugin.clone());
            finding.stack.clone_from(&cause.stack);
        }
        self.add(finding, cause);
    }

    fn process_error_text(&mut self, plugin: Option<&Text>, text: &str) {
        if self.removed_read.as_ref().is_some_and(|removed_read| removed_read.at == self.now)
            && is_undefined_value_error(text)
        {
            self.attribute_to_removed_read(plugin, text);
        }
    }

    /// Reports `removed-api` if the failure has the same timestamp as the latest read, or `message` is about
    /// `undefined`.
    fn attribute_to_removed_read(&mut self, plugin: Option<&Text>, message: &str) -> bool {
        let now = self.now;
        let Some(RemovedMemberRead { member, attribution, .. }) = self.removed_read.take_if(|removed_read| {
            plugin.is_none_or(|plugin| removed_read.attribution.plugin.as_ref() == Some(plugin))
                && (removed_read.at == now || is_undefined_value_error(message))
        }) else {
            return false;
        };
        let mut title = format!("read {member}, which this DSH version removed, and then failed: {message}");
        title.extend(
            Api::parse(member)
                .and_then(|api| api.describe_removal(HostVersion::NEWEST))
                .map(|text| format!(" (it {text})")),
        );
        self.add(self.finding(Rule::RemovedApi, title, attribution), None);
        true
    }

    fn flush_removed_read(&mut self) {
        if let Some(RemovedMemberRead { member, attribution, .. }) = self.removed_read.take() {
            self.notes.insert(build_note(
                attribution,
                format!("read {member}, which this DSH version removed, and carried on"),
            ));
        }
    }
}

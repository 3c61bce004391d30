//! The parts of a failed run's trace that explain its findings: the lines around each, and the plugins' log output.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{
    scenario::{Action, Expect, Scenario},
    trace::{Entry, EntryIndex, Escaped, Event, Line, Millis, Observation, Trace},
    verdict::Finding,
};

/// The number of trace lines before and after that of a finding.
const CONTEXT_LINES_BEFORE: usize = 6;
const CONTEXT_LINES_AFTER: usize = 2;
const MAX_LOG_COUNT: usize = 20;
const MAX_LOG_BYTES: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FailureContext {
    /// In trace order.
    lines: Vec<ContextLine>,
    /// The last log events up to the last finding, with their unquoted text.
    pub logs: Vec<Entry>,
    pub omitted_log_count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextLine {
    pub entry_index: usize,
    /// Consecutive lines of the trace have consecutive numbers.
    pub number: usize,
    pub at: Millis,
    pub session: String,
    pub text: String,
}

impl FailureContext {
    /// Also sets the `subject_entry` of each of `findings`.
    pub(super) fn extract(scenario: &Scenario, trace: &Trace, findings: &mut [Finding]) -> Self {
        let finding_indices: FxHashSet<_> = findings.iter().filter_map(|finding| finding.entry.0).collect();
        let Some(&last_index) = finding_indices.iter().max() else { return Self::default() };
        let expectations: FxHashMap<_, _> = scenario
            .iter_steps()
            .filter_map(|(number, step)| match &step.action {
                Action::Expect(expect) => Some((number, &**expect)),
                _ => None,
            })
            .collect();
        for finding in findings {
            let entries = finding.entry.0.map_or(&[][..], |index| &trace.entries[..=index]);
            finding.subject_entry = EntryIndex(find_finding_subject_index(entries, finding, &expectations));
        }

        let is_log = |entry: &&Entry| matches!(entry.event, Event::Log { .. });
        let logs: Vec<_> = trace.entries[..=last_index].iter().filter(is_log).collect();
        let omitted_log_count = logs.len().saturating_sub(MAX_LOG_COUNT);
        let logs = logs[omitted_log_count..].iter().map(|entry| truncate_log(entry)).collect();
        Self { lines: select_context_lines(trace, &finding_indices), logs, omitted_log_count }
    }

    /// Returns the line of `finding`, and the lines around it.
    pub fn get_lines(&self, finding: &Finding) -> Option<(&ContextLine, &[ContextLine])> {
        let index = self.lines.binary_search_by_key(&finding.entry.0?, |line| line.entry_index).ok()?;
        let end = self.lines.len().min(index + CONTEXT_LINES_AFTER + 1);
        Some((&self.lines[index], &self.lines[index.saturating_sub(CONTEXT_LINES_BEFORE)..end]))
    }
}

fn select_context_lines(trace: &Trace, finding_indices: &FxHashSet<usize>) -> Vec<ContextLine> {
    let (mut rendered_lines, mut lines) = (trace.lines().peekable(), Vec::new());
    for (entry_index, entry) in trace.entries.iter().enumerate() {
        let text = match rendered_lines.next_if(|line| std::ptr::eq(line.entry, entry)) {
            Some(Line { text, .. }) => text,
            None if !finding_indices.contains(&entry_index) => continue,
            None if matches!(entry.event, Event::ExpectReached { .. }) => "* expect".into(),
            None => "* the finding".into(),
        };
        let session = Escaped(entry.event.session().unwrap_or("")).to_string();
        lines.push(ContextLine { entry_index, number: lines.len(), at: entry.at, session, text });
    }
    let finding_lines = lines.iter().filter(|line| finding_indices.contains(&line.entry_index));
    let selected: FxHashSet<_> = finding_lines
        .flat_map(|line| line.number.saturating_sub(CONTEXT_LINES_BEFORE)..=line.number + CONTEXT_LINES_AFTER)
        .collect();
    lines.retain(|line| selected.contains(&line.number));
    lines
}

fn truncate_log(entry: &Entry) -> Entry {
    let mut entry = entry.clone();
    if let Event::Log { text, .. } = &mut entry.event
        && text.len() > MAX_LOG_BYTES
    {
        *text = format!("{}…", &text[..text.floor_char_boundary(MAX_LOG_BYTES)]).into();
    }
    entry
}

/// Returns the index of the event that started the call or process that `finding` is about. The last of `entries` is
/// that of the finding.
fn find_finding_subject_index(
    entries: &[Entry],
    finding: &Finding,
    expectations: &FxHashMap<u32, &Expect>,
) -> Option<usize> {
    let find_call = |name: &str| {
        entries.iter().rposition(|entry| matches!(&entry.event, Event::Called { tool, .. } if **tool == *name))
    };
    match &entries.last()?.event {
        Event::ExpectReached { step, .. } => find_expected_call(entries, finding, expectations.get(step)?),
        Event::Observation { observation, .. } => match observation {
            Observation::ProcessLeft { program, cwd, .. } => find_running_process(entries, program, cwd),
            Observation::SpillLost { tool } | Observation::WroteInParallel { tool, .. } => find_call(tool),
            _ => find_call(finding.tool.as_deref()?),
        },
        _ => None,
    }
}

/// Finds the call whose item of `results` failed.
fn find_expected_call(entries: &[Entry], finding: &Finding, expect: &Expect) -> Option<usize> {
    let is_failed_expectation = |start: u32| finding.place.line > 0 && start == finding.place.start;
    let (&expected_call, _) = expect.results.iter().find(|(_, matcher)| is_failed_expectation(matcher.place.start))?;
    let is_selected = |session: &str| expect.session.as_deref().is_none_or(|name| name == session);
    let turn_end = entries
        .iter()
        .rposition(|entry| matches!(&entry.event, Event::TurnEnded { session, .. } if is_selected(session)))?;
    let session = entries[turn_end].event.session();
    (0..turn_end)
        .rev()
        .filter(|&index| entries[index].event.session() == session)
        .take_while(|&index| !matches!(entries[index].event, Event::TurnStarted { .. }))
        .find(|&index| matches!(entries[index].event, Event::Called { call, .. } if call == expected_call))
}

fn find_running_process(entries: &[Entry], leaked_program: &str, leaked_cwd: &str) -> Option<usize> {
    let mut exited_processes = FxHashSet::default();
    entries.iter().rposition(|entry| match &entry.event {
        Event::Exited { process, .. } => {
            exited_processes.insert(process);
            false
        }
        Event::Spawned { process, program, cwd, .. } => {
            (&**program, &**cwd) == (leaked_program, leaked_cwd) && !exited_processes.contains(process)
        }
        _ => false,
    })
}

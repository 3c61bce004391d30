//! The rule `no-effect`: a step, reply, approval or fault of the scenario matched nothing or was never used.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Note, unknown_names};
use crate::{
    scenario::{Action, Fault, FaultTarget, Rule, Scenario, Span, Step, Turn},
    trace::{DisplayDuration, Entry, Event, Millis, Observation, Trace},
    world::Paths,
};

/// What happened in a session during one turn.
#[derive(Clone, Copy, Default)]
struct TurnUsage {
    request_count: usize,
    approval_count: usize,
    /// The turn was cancelled, or a plugin stopped it. Its remaining replies and approvals are then expected.
    is_interrupted: bool,
}

#[derive(Default)]
struct SessionState {
    running_turn: Option<TurnUsage>,
    finished_turns: Vec<TurnUsage>,
    /// The number of running `open` and `turn` steps.
    running_step_count: u32,
    /// The number of cancels and closes.
    interruption_count: u32,
}

/// A step that has started and not ended.
struct RunningStep {
    is_skipped: bool,
    /// Its session's numbers of finished turns and of interruptions at its start.
    turn_count: usize,
    interruption_count: u32,
}

struct ActiveFault<'a> {
    fault: &'a Fault,
    place: Span,
    expires_at: Millis,
    is_used: bool,
}

struct NoEffectEvaluator<'a> {
    steps: Vec<&'a Step>,
    paths: Paths,
    running: BTreeMap<u32, RunningStep>,
    sessions: FxHashMap<&'a str, SessionState>,
    active_faults: Vec<ActiveFault<'a>>,
    findings: Vec<Finding>,
}

pub(super) fn build_finding(place: Span, title: String) -> Finding {
    Finding { place, ..Finding::new(Rule::NoEffect, title) }
}

pub(super) fn find_ineffective_steps(scenario: &Scenario, trace: &Trace, notes: &mut Vec<Note>) -> Vec<Finding> {
    let mut evaluator = NoEffectEvaluator {
        steps: scenario.iter_steps().map(|(_, step)| step).collect(),
        paths: Paths::new(scenario.platform),
        running: BTreeMap::new(),
        sessions: FxHashMap::default(),
        active_faults: Vec::new(),
        findings: Vec::new(),
    };
    let (mut has_ended, mut model_request_count, mut missing_cwds) = (false, 0, FxHashSet::default());
    for entry in &trace.entries {
        match &entry.event {
            // The later steps do nothing as a consequence of this failure, which has its own rule.
            Event::Observation {
                observation: Observation::LoadFailed { .. } | Observation::CreateFailed { .. },
                ..
            } => return evaluator.findings,
            Event::Ending => has_ended = true,
            Event::ModelRequest { .. } => model_request_count += 1,
            Event::CwdMissing { step } => _ = missing_cwds.insert(*step),
            Event::StepSkipped { .. } if has_ended => {}
            _ => evaluator.process_entry(entry),
        }
    }
    // In a run that stopped early, the rest might have been used later.
    if has_ended {
        evaluator.expire_faults(Millis::MAX);
        if model_request_count < scenario.llm.len() {
            let title = format!("reply {} of `llm` was never requested by a plugin", model_request_count + 1);
            evaluator.findings.push(build_finding(Span::default(), title));
        }
        evaluator.findings.extend(unknown_names::find_unknown_names(scenario, trace));
        evaluator.findings.extend(super::responses::find_unrouted_requests(scenario, trace));
        evaluator.findings.extend(unknown_names::find_missing_cwds(scenario, &missing_cwds, notes));
    }
    evaluator.findings
}

/// Returns the YAML key of `action`, if a backend can skip it.
fn get_action_key(action: &Action) -> &'static str {
    match action {
        Action::Open(_) => "open",
        Action::Turn(_) => "turn",
        Action::Command(_) => "command",
        Action::Cd(_) => "cd",
        Action::Preset(_) => "preset",
        Action::Cancel(_) => "cancel",
        Action::Close(_) => "close",
        Action::Write(_) => "write",
        Action::Remove(_) => "remove",
        Action::Install(_) => "install",
        Action::Uninstall(_) => "uninstall",
        Action::Kill(_) => "kill",
        Action::Freeze(_) => "freeze",
        Action::Load(_) => "load",
        Action::Unload(_) => "unload",
        Action::Configure(_) => "configure",
        _ => "",
    }
}

/// Returns the session that a `cancel` could interrupt `action` in.
fn get_interruptible_session(action: &Action) -> Option<&str> {
    match action {
        Action::Open(open) => Some(&open.session),
        Action::Turn(turn) => Some(&turn.session),
        _ => None,
    }
}

impl<'a> NoEffectEvaluator<'a> {
    fn process_entry(&mut self, Entry { at, event }: &'a Entry) {
        match event {
            Event::StepStarted { step } => self.start_step(*step, *at),
            Event::StepEnded { step } => self.end_step(*step),
            Event::StepSkipped { action, reason } => {
                self.report_running_step(action, format!("the step was skipped: {reason}"))
            }
            Event::StepFailed { action, target, reason } => {
                self.report_running_step(action, format!("could not {action} {target}: {reason}"));
            }
            Event::FileFailed { path, code } => {
                let path = self.paths.style.resolve(self.paths.host, path);
                self.mark_faults_used(*at, |fault, paths| match &fault.target {
                    FaultTarget::File(directory) if fault.code == **code => {
                        Some(paths.contains(&paths.to_absolute(directory), &path))
                    }
                    _ => None,
                });
            }
            Event::SpawnFailed { program, code } => self.mark_faults_used(*at, |fault, _| match &fault.target {
                FaultTarget::Spawn(name) if fault.code == **code => Some(name.trim() == program.trim()),
                _ => None,
            }),
            _ => event.session().into_iter().for_each(|session| self.process_session_event(session, event)),
        }
    }

    fn process_session_event(&mut self, name: &'a str, event: &Event) {
        let session = self.sessions.entry(name).or_default();
        match (event, &mut session.running_turn) {
            (Event::TurnStarted { .. }, turn) => *turn = Some(TurnUsage::default()),
            (Event::Request { .. }, Some(turn)) => turn.request_count += 1,
            (Event::Asked { .. }, Some(turn)) => turn.approval_count += 1,
            (Event::Observation { observation: Observation::TurnFailed { .. }, .. }, turn) => {
                turn.as_mut()
                    .or(session.finished_turns.last_mut())
                    .into_iter()
                    .for_each(|turn| turn.is_interrupted = true);
            }
            (Event::TurnEnded { reason, .. }, turn) => {
                let mut usage = turn.take().unwrap_or_default();
                usage.is_interrupted |= !matches!(&**reason, "completed" | "error");
                session.finished_turns.push(usage);
            }
            (Event::Cancelled { .. }, None) if session.running_step_count == 0 => {
                self.report_running_step("cancel", format!("session {name} has no turn to cancel"));
            }
            (Event::Cancelled { .. }, _) => session.interruption_count += 1,
            _ => {}
        }
    }

    fn start_step(&mut self, number: u32, now: Millis) {
        let Some(&Step { place, ref action }) = self.steps.get(number as usize).copied() else { return };
        let mut running = RunningStep { is_skipped: false, turn_count: 0, interruption_count: 0 };
        match action {
            Action::Together(_) | Action::Expect(_) => return,
            Action::Close(name) => self.sessions.entry(name).or_default().interruption_count += 1,
            Action::Fail(fault) => {
                self.expire_faults(now);
                self.active_faults.push(ActiveFault {
                    fault,
                    place,
                    expires_at: now.saturating_add(fault.lasts),
                    is_used: false,
                });
            }
            _ => {}
        }
        if let Some(name) = get_interruptible_session(action) {
            let session = self.sessions.entry(name).or_default();
            session.running_step_count += 1;
            (running.turn_count, running.interruption_count) =
                (session.finished_turns.len(), session.interruption_count);
        }
        self.running.insert(number, running);
    }

    fn end_step(&mut self, number: u32) {
        let Some(running) = self.running.remove(&number) else { return };
        let Step { place, action } = self.steps[number as usize];
        let Some(session) = get_interruptible_session(action).and_then(|name| self.sessions.get_mut(name)) else {
            return;
        };
        session.running_step_count -= 1;
        if let Action::Turn(turn) = action
            && !running.is_skipped
            && session.interruption_count == running.interruption_count
        {
            let titles = describe_unused_script(turn, &session.finished_turns[running.turn_count..]);
            self.findings.extend(titles.into_iter().map(|title| build_finding(*place, title)));
        }
    }

    /// Reports the running step with the YAML key `key` that comes last. An empty `key` matches any that can be skipped.
    fn report_running_step(&mut self, key: &str, title: String) {
        let steps = &self.steps;
        let step = self.running.iter_mut().rev().find(|(number, running)| {
            let action_key = get_action_key(&steps[**number as usize].action);
            !running.is_skipped && if key.is_empty() { !action_key.is_empty() } else { action_key == key }
        });
        let place = step.map(|(number, running)| {
            running.is_skipped = true;
            steps[*number as usize].place
        });
        self.findings.push(build_finding(place.unwrap_or_default(), title));
    }

    /// Marks the faults that caused a failed operation. `matches_target` returns `None` for a fault that cannot have
    /// caused it, and otherwise whether the names match. If none does, a symlink or `PATH` led to the target.
    fn mark_faults_used(&mut self, now: Millis, matches_target: impl Fn(&Fault, &Paths) -> Option<bool>) {
        self.expire_faults(now);
        let paths = &self.paths;
        let has_exact_match =
            self.active_faults.iter().any(|pending| matches_target(pending.fault, paths) == Some(true));
        for pending in &mut self.active_faults {
            pending.is_used |= matches_target(pending.fault, paths) == Some(has_exact_match);
        }
    }

    fn expire_faults(&mut self, now: Millis) {
        let expired_faults = self.active_faults.extract_if(.., |pending| pending.expires_at < now);
        for ActiveFault { fault, place, .. } in expired_faults.filter(|pending| !pending.is_used) {
            let operation = match &fault.target {
                FaultTarget::File(path) => format!("no plugin accessed {path}"),
                FaultTarget::Spawn(program) => format!("nothing spawned {program}"),
            };
            let title = format!("{operation} in the {} that the fault lasts", DisplayDuration(fault.lasts));
            self.findings.push(build_finding(place, title));
        }
    }
}

/// Describes the first unused reply and approval of `turn`. `usages` are the turns that finished during its step.
fn describe_unused_script(turn: &Turn, usages: &[TurnUsage]) -> Vec<String> {
    let mut titles = Vec::new();
    if usages.iter().any(|usage| usage.is_interrupted) {
        return titles;
    }
    let request_count = usages.iter().map(|usage| usage.request_count).max().unwrap_or(0);
    if request_count < turn.replies.len() {
        titles.push(format!("reply {} was never requested, because the turn ended before it", request_count + 1));
    }
    let approval_count = usages.iter().map(|usage| usage.approval_count).max().unwrap_or(0);
    if approval_count < turn.approvals.len() {
        titles.push(format!("approval {} was never requested", approval_count + 1));
    }
    titles
}

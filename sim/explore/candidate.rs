//! A shrink candidate (a scenario and a variation of it), and the edits that make it smaller.

use std::ops::Range;

use super::{
    Variation,
    fault::InjectionTime,
    steps::{StepTag, assign_step_tags, get_tag, retain_steps, visit_steps_mut},
};
use crate::{
    scenario::{Action, Expect, Scenario, Step, StepIterator, Turn},
    trace::Millis,
};

#[derive(Clone, PartialEq)]
pub(super) struct ShrinkCandidate {
    pub original: Scenario,
    pub variation: Variation,
}

/// The nearest times with fewer significant digits than `time`, roundest first.
pub(super) fn list_rounded_times(time: Millis) -> impl Iterator<Item = Millis> {
    let rounding_units = (0..=time.checked_ilog10().unwrap_or(0)).rev().map(|power| 10_u64.pow(power));
    rounding_units
        .take_while(move |unit| !time.is_multiple_of(*unit))
        .flat_map(move |unit| [time - time % unit, time - time % unit + unit])
}

pub(super) fn list_step_tags(steps: &[Step]) -> Vec<StepTag> {
    StepIterator::new(steps).map(get_tag).collect()
}

/// Removes the steps at `numbers`. A `together` is removed only when its branches are.
pub(super) fn remove_steps(steps: &mut Vec<Step>, numbers: Range<usize>) {
    let mut next = 0..;
    retain_steps(steps, &mut |step| {
        !next.next().is_some_and(|number| numbers.contains(&number)) || matches!(step.action, Action::Together(_))
    });
}

pub(super) fn find_action(candidate: &mut ShrinkCandidate, step: StepTag) -> Option<&mut Action> {
    fn find(steps: &mut [Step], target_tag: StepTag) -> Option<&mut Action> {
        steps.iter_mut().find_map(|step| match (get_tag(step) == target_tag, &mut step.action) {
            (true, action) => Some(action),
            (false, Action::Together(branches)) => branches.iter_mut().find_map(|branch| find(branch, target_tag)),
            _ => None,
        })
    }
    find(&mut candidate.original.steps, step)
}

pub(super) fn find_turn(candidate: &mut ShrinkCandidate, step: StepTag) -> Option<&mut Turn> {
    if let Action::Turn(turn) = find_action(candidate, step)? { Some(turn) } else { None }
}

pub(super) fn find_expect(candidate: &mut ShrinkCandidate, step: StepTag) -> Option<&mut Expect> {
    if let Action::Expect(expect) = find_action(candidate, step)? { Some(expect) } else { None }
}

/// Removes a turn's calls at these indices, and renumbers the results that are expected of it.
pub(super) fn remove_calls(candidate: &mut ShrinkCandidate, step: StepTag, indices: Range<usize>) {
    let Some(turn) = find_turn(candidate, step) else { return };
    let (session, mut next) = (turn.session.clone(), 0..);
    turn.replies.retain_mut(|reply| {
        let had_calls = !reply.calls.is_empty();
        reply.calls.retain(|_| !next.next().is_some_and(|index| indices.contains(&index)));
        !had_calls || !reply.calls.is_empty()
    });
    let mut is_latest_turn = false;
    visit_steps_mut(&mut candidate.original.steps, &mut |other| match (get_tag(other), &mut other.action) {
        (other, Action::Turn(turn)) if turn.session == session => is_latest_turn = other == step,
        (_, Action::Expect(expect))
            if is_latest_turn && expect.session.as_ref().is_none_or(|name| *name == session) =>
        {
            let renumber_call =
                |call: u32| if call as usize > indices.end { call - indices.len() as u32 } else { call };
            expect.results = expect.results.drain(..).map(|(call, result)| (renumber_call(call), result)).collect();
        }
        _ => {}
    });
}

/// Removes the `open` of `source_session`, and reassigns its steps to `target_session`.
pub(super) fn merge_sessions(candidate: &mut ShrinkCandidate, source_session: &str, target_session: &str) {
    retain_steps(
        &mut candidate.original.steps,
        &mut |step| !matches!(&step.action, Action::Open(open) if open.session == source_session),
    );
    let rename = |session: &mut String| {
        if session == source_session {
            target_session.clone_into(session);
        }
    };
    let added = candidate.variation.faults.iter_mut().map(|fault| &mut fault.steps);
    for steps in added.chain([&mut candidate.original.steps]) {
        visit_steps_mut(steps, &mut |step| step.action.session_mut().into_iter().for_each(rename));
    }
    candidate.variation.probes.iter_mut().for_each(|probe| rename(&mut probe.open.session));
}

/// Replaces a fault with a milder one that needs no cleanup in the recovery phase.
pub(super) fn simplify_fault(step: &mut Step) {
    match &step.action {
        Action::Close(session) => step.action = Action::Cancel(session.clone()),
        Action::Freeze(target) => step.action = Action::Kill(target.clone()),
        _ => {}
    }
}

/// If the only fault is an extra session that is closed concurrently, makes it the scenario's only session.
pub(super) fn promote_extra_session(candidate: &mut ShrinkCandidate) {
    let [fault] = &mut candidate.variation.faults[..] else { return };
    let Some(Action::Together(branches)) = fault.action() else { return };
    let [session_steps, close_steps] = &branches[..] else { return };
    let [Step { action: Action::Wait(delay), .. }, close] = &close_steps[..] else { return };
    candidate.original.steps.clone_from(session_steps);
    assign_step_tags(&mut candidate.original.steps);
    (fault.step, fault.when, fault.steps) =
        (session_steps.len() as StepTag, InjectionTime::During(*delay), vec![close.clone()]);
}

/// Drops a step's optional keys.
pub(super) fn remove_optional_keys(action: &mut Action) {
    match action {
        Action::Open(open) => (open.preset, open.parent) = (None, None),
        Action::Turn(turn) => (turn.say, turn.approvals) = (None, Vec::new()),
        Action::Reload(reload) => (reload.config, reload.fresh) = (None, false),
        Action::Restart(restart) => restart.abrupt = false,
        Action::Kill(target) | Action::Freeze(target) => target.cwd = None,
        _ => {}
    }
}

/// Each function removes up to three keys from an `expect`.
pub(super) const EXPECTATION_REMOVERS: [fn(&mut Expect); 14] = [
    |expect| (expect.order, expect.peak, expect.elapsed) = (None, None, None),
    |expect| expect.ended = None,
    |expect| expect.offered = None,
    |expect| expect.prompt = None,
    |expect| expect.messages = None,
    |expect| expect.spilled = None,
    |expect| (expect.asked, expect.command) = (None, None),
    |expect| expect.processes.clear(),
    |expect| expect.spawned.clear(),
    |expect| expect.logs.clear(),
    |expect| (expect.requests, expect.llm) = (None, None),
    |expect| expect.files.clear(),
    |expect| (expect.written, expect.registered) = (None, None),
    |expect| (expect.turns, expect.recovered) = (None, None),
];

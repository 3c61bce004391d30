//! Editing steps.
//!
//! Step indices change when steps are added or removed, so each step of the original scenario gets a stable tag. The
//! tag is stored in the step's source span, which exploration does not otherwise use.

use indexmap::IndexMap;

use crate::{
    scenario::{Action, Scenario, Span, Step, StepIterator},
    trace::Millis,
};

/// Tags increase in the order of [`Scenario::iter_steps`].
pub(super) type StepTag = u32;

/// The tag of an injected fault's steps.
pub(super) const INJECTED_STEP_TAG: StepTag = 0;
/// The tag of everything after the original steps.
pub(super) const END_STEP_TAG: StepTag = StepTag::MAX;

pub(super) fn get_tag(step: &Step) -> StepTag {
    step.place.start
}

pub(super) fn build_tagged_step(tag: StepTag, action: Action) -> Step {
    Step { place: Span { start: tag, ..Span::default() }, action }
}

pub(super) fn assign_step_tags(steps: &mut [Step]) {
    let mut last = INJECTED_STEP_TAG;
    visit_steps_mut(steps, &mut |step| {
        last += 1;
        step.place = Span { start: last, ..Span::default() };
    });
}

/// The scenario's steps by their numbers in a trace.
pub(super) fn flatten_steps(scenario: &Scenario) -> Vec<&Step> {
    StepIterator::new(&scenario.steps).collect()
}

pub(super) fn visit_steps_mut(steps: &mut [Step], visit: &mut impl FnMut(&mut Step)) {
    for step in steps {
        visit(step);
        if let Action::Together(branches) = &mut step.action {
            branches.iter_mut().for_each(|branch| visit_steps_mut(branch, visit));
        }
    }
}

/// Retains the steps that satisfy `keep`, at any depth. A `together` with one remaining branch is replaced by that
/// branch.
pub(super) fn retain_steps(steps: &mut Vec<Step>, keep: &mut impl FnMut(&Step) -> bool) {
    for mut step in std::mem::take(steps) {
        if !keep(&step) {
            continue;
        }
        if let Action::Together(branches) = &mut step.action {
            branches.iter_mut().for_each(|branch| retain_steps(branch, keep));
            branches.retain(|branch| !branch.is_empty());
            if branches.len() < 2 {
                steps.extend(branches.drain(..).flatten());
                continue;
            }
        }
        steps.push(step);
    }
}

/// Prepends a `wait` of `delay`. Even with a delay of 0, `steps` start in their own event loop iteration, like an
/// external event.
pub(super) fn prepend_wait(delay: Millis, steps: impl IntoIterator<Item = Step>) -> Vec<Step> {
    [Action::Wait(delay).into()].into_iter().chain(steps).collect()
}

/// Counts the branches that start in the same tick as another. Their microtasks interleave, unlike those of separate
/// events.
pub(super) fn count_simultaneous_branches(scenario: &Scenario) -> usize {
    let starts_without_wait =
        |branch: &&Vec<Step>| branch.first().is_some_and(|step| !matches!(step.action, Action::Wait(_)));
    let counts = scenario.iter_steps().map(|(_, step)| match &step.action {
        Action::Together(branches) => branches.iter().filter(starts_without_wait).skip(1).count(),
        _ => 0,
    });
    counts.sum()
}

/// The open session that the action needs.
fn get_required_session(action: &Action) -> Option<&str> {
    match action {
        Action::Open(open) => open.parent.as_deref(),
        Action::Turn(turn) => Some(&turn.session),
        Action::Command(command) => Some(&command.session),
        Action::Cd(cd) => Some(&cd.session),
        Action::Preset(switch) => Some(&switch.session),
        Action::Cancel(session) | Action::Close(session) => Some(session),
        _ => None,
    }
}

/// Open sessions and their parents, parents first.
pub(super) type Sessions = IndexMap<String, Option<String>>;

/// Removes the steps whose session is not open, and returns the sessions that are open at the end.
pub(super) fn remove_orphan_steps(steps: &mut Vec<Step>) -> Sessions {
    let mut open = Sessions::new();
    let has_session =
        |open: &Sessions, step: &Step| get_required_session(&step.action).is_none_or(|name| open.contains_key(name));
    for step in std::mem::take(steps) {
        let mut retained_steps = vec![step];
        // Any branch may use a session that another opens or closes, so `close` steps apply only after all branches.
        for applies_closes in [false, true] {
            for step in StepIterator::new(&retained_steps) {
                match &step.action {
                    Action::Open(new) if has_session(&open, step) => {
                        open.insert(new.session.clone(), new.parent.clone());
                    }
                    Action::Close(session) if applies_closes => close_session(session, &mut open),
                    _ => {}
                }
            }
            if !applies_closes {
                retain_steps(&mut retained_steps, &mut |step| has_session(&open, step));
            }
        }
        steps.append(&mut retained_steps);
    }
    open
}

fn close_session(session: &str, open: &mut Sessions) {
    let mut closed = vec![session.to_owned()];
    open.retain(|name, parent| {
        let is_closed = name == session || parent.as_ref().is_some_and(|parent| closed.contains(parent));
        closed.extend(is_closed.then(|| name.clone()));
        !is_closed
    });
}

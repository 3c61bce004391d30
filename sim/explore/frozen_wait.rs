//! Interrupts a turn or a command that waits for a frozen process. It is a hang only if the interruption does not end it.

use rustc_hash::FxHashSet;

use super::steps::{prepend_wait, visit_steps_mut};
use crate::{
    runner::BackendSpec,
    scenario::{Action, Scenario, Step},
    trace::{Event, Millis, Observation, Trace},
};

/// How long a turn waits before it is cancelled. A plugin's own timeout is usually shorter.
const CANCEL_DELAY_MS: Millis = 30 * 60 * 1000;
/// Each further turn that waits for the same process needs one more run.
const MAX_RERUNS: usize = 12;

/// Runs `scenario`. If it has a `freeze` step, interrupts each turn and command that never ends, and runs it again.
pub(super) fn run_with_cancels(scenario: &mut Scenario, backend: &BackendSpec) -> Trace {
    let mut trace = backend.run_scenario(scenario);
    let build_kill_step = |(_, step): (_, &Step)| match &step.action {
        Action::Freeze(frozen) => Some(Action::Kill(frozen.clone()).into()),
        _ => None,
    };
    let kill_steps: Vec<Step> = scenario.iter_steps().filter_map(build_kill_step).collect();
    if kill_steps.is_empty() {
        return trace;
    }
    for _ in 0..MAX_RERUNS {
        if !add_interruptions(scenario, &list_unfinished_steps(&trace), &kill_steps) {
            break;
        }
        trace = backend.run_scenario(scenario);
    }
    trace
}

/// Returns the numbers of the steps that were running when the run was stopped as deadlocked.
fn list_unfinished_steps(trace: &Trace) -> FxHashSet<u32> {
    let mut running = FxHashSet::default();
    for entry in &trace.entries {
        match &entry.event {
            Event::StepStarted { step } => _ = running.insert(*step),
            Event::StepEnded { step } => _ = running.remove(step),
            Event::Observation { observation: Observation::Stuck { .. }, .. } => return running,
            _ => {}
        }
    }
    FxHashSet::default()
}

/// Builds the branch that interrupts `action`. DSH itself stops waiting for a command when the user aborts it, whatever
/// the handler does. No step does that, so `kill_steps` end the frozen processes instead.
fn build_interrupting_branch(action: &Action, kill_steps: &[Step]) -> Option<Vec<Step>> {
    match action {
        Action::Turn(turn) => Some(prepend_wait(CANCEL_DELAY_MS, [Action::Cancel(turn.session.clone()).into()])),
        Action::Command(_) => Some(prepend_wait(CANCEL_DELAY_MS, kill_steps.iter().cloned())),
        _ => None,
    }
}

/// Adds an interrupting branch to each of `stuck_steps` that has none yet, and returns whether there was one.
fn add_interruptions(scenario: &mut Scenario, stuck_steps: &FxHashSet<u32>, kill_steps: &[Step]) -> bool {
    let mut targets = stuck_steps.clone();
    for (number, step) in scenario.iter_steps() {
        match &step.action {
            Action::Turn(_) | Action::Command(_) => {}
            Action::Together(branches) if is_interrupted(branches, kill_steps) => {
                targets.retain(|&target| target != number && target != number + 1)
            }
            _ => _ = targets.remove(&number),
        }
    }
    // A wrapped step is visited again inside its new `together`, with the added steps. Those are not counted.
    let (mut next_number, mut added_step_count) = (0, 0);
    visit_steps_mut(&mut scenario.steps, &mut |step| {
        if added_step_count > 0 {
            return added_step_count -= 1;
        }
        if targets.contains(&next_number)
            && let Some(branch) = build_interrupting_branch(&step.action, kill_steps)
        {
            *step = Action::Together(vec![vec![step.clone()], branch]).into();
            added_step_count = step.count_steps() - 1;
        }
        next_number += 1;
    });
    !targets.is_empty()
}

fn is_interrupted(branches: &[Vec<Step>], kill_steps: &[Step]) -> bool {
    let [own_branch, other_branch, ..] = branches else { return false };
    matches!(&own_branch[..], [step] if build_interrupting_branch(&step.action, kill_steps).as_ref() == Some(other_branch))
}

//! A set of changes to a scenario, and how they are applied.

use super::{
    fault::{FaultKind, InjectedFault, InjectionTime},
    recovery::{self, Probe},
    steps::{END_STEP_TAG, get_tag, prepend_wait, remove_orphan_steps, retain_steps, visit_steps_mut},
    timing::{self, Timing},
};
use crate::{
    scenario::{Action, Latency, ModelError, Reply, Restart, Scenario, Step},
    trace::Millis,
};

const ADDED_LATENCY_MS: Millis = 2;
/// Longer than `ADDED_LATENCY_MS`, so that a write that nobody awaits outlasts the rest of its turn.
const SLOW_DISK_LATENCY_MS: Millis = 5;

/// Timing changes and faults for one run. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variation {
    pub(super) timing: Timing,
    /// The 0ms latencies that become `ADDED_LATENCY_MS`, so that a fault can occur during them.
    pub(super) added_latencies: Vec<&'static str>,
    /// Whether the scenario gets the setting `splitWrites`.
    pub(super) splits_writes: bool,
    pub(super) faults: Vec<InjectedFault>,
    pub(super) probes: Vec<Probe>,
}

/// How to run a variation. The last three modes test whether a recovery failure is caused by the plugin.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplayMode {
    Normal,
    /// Each call gets a second try.
    WithRetry,
    /// No fault is injected. Each call is made twice, to exclude calls that cannot be repeated.
    WithoutFaults,
    /// No turn or command precedes the recovery phase, so a call cannot depend on an earlier one.
    WithoutTurns,
}

impl Variation {
    /// Among variations with the same cause, the least complex is shrunk, because shrinking cannot remove
    /// interdependent faults.
    pub fn get_complexity(&self) -> usize {
        self.faults.len().max(1)
    }

    pub(super) fn has_fault(&self, kind: FaultKind) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind)
    }

    pub(super) fn apply(&self, original: &Scenario, mode: ReplayMode) -> Scenario {
        let mut scenario = original.clone();
        timing::apply(&self.timing, &mut scenario);
        scenario.latency.0.extend(self.added_latencies.iter().map(|&name| (name.to_owned(), vec![ADDED_LATENCY_MS])));
        if self.faults.iter().any(|fault| fault.replaces_restart(&original.steps))
            && !original.latency.0.contains_key(Latency::FS)
        {
            scenario.latency.0.insert(Latency::FS.to_owned(), vec![SLOW_DISK_LATENCY_MS]);
        }
        scenario.settings.split_writes |= self.splits_writes;
        if self.faults.is_empty() && self.probes.is_empty() {
            return scenario;
        }
        let mut baseline_steps =
            matches!(mode, ReplayMode::WithoutFaults | ReplayMode::WithoutTurns).then(|| scenario.steps.clone());
        scenario.steps = self.inject_faults(scenario.steps);
        let open = remove_orphan_steps(&mut scenario.steps);
        if let Some(steps) = baseline_steps.as_mut().filter(|_| mode == ReplayMode::WithoutTurns) {
            retain_steps(steps, &mut |step| {
                !matches!(step.action, Action::Turn(_) | Action::Command(_) | Action::Request(_))
            });
        }
        let faults = if baseline_steps.is_some() { &[][..] } else { &self.faults };
        scenario.steps = baseline_steps.unwrap_or(scenario.steps);
        scenario.steps.extend(recovery::build_steps(
            &self.probes,
            faults,
            &open,
            matches!(mode, ReplayMode::WithRetry | ReplayMode::WithoutFaults),
        ));
        scenario
    }

    fn inject_faults(&self, mut original: Vec<Step>) -> Vec<Step> {
        let mut pending = Vec::new();
        for fault in &self.faults {
            match fault.when {
                InjectionTime::Reply(index) => {
                    visit_steps_mut(&mut original, &mut |step| fail_reply(step, fault, index))
                }
                _ if fault.replaces_restart(&original) => {
                    let replaced = original.iter_mut().filter(|step| get_tag(step) == fault.step);
                    replaced.for_each(|step| step.action = Action::Restart(Restart { abrupt: true }));
                }
                _ => pending.push(fault),
            }
        }
        let mut steps = Vec::new();
        for step in original.into_iter().map(Some).chain([None]) {
            // If shrinking removed a fault's step, the fault is injected before the next step.
            let current_step_tag = step.as_ref().map_or(END_STEP_TAG, get_tag);
            let mut branches = Vec::new();
            for fault in pending.extract_if(.., |fault| fault.step <= current_step_tag) {
                let added = fault.steps.iter().cloned();
                match fault.when {
                    InjectionTime::During(delay) if fault.step == current_step_tag => {
                        branches.push(prepend_wait(delay, added))
                    }
                    _ => steps.extend(added),
                }
            }
            match step {
                Some(Step { place, action: Action::Together(own_branches) }) => {
                    steps.push(Step {
                        place,
                        action: Action::Together(own_branches.into_iter().chain(branches).collect()),
                    });
                }
                step if branches.is_empty() => steps.extend(step),
                step => {
                    branches.insert(0, step.into_iter().collect());
                    steps.push(Action::Together(branches).into());
                }
            }
        }
        steps
    }
}

fn fail_reply(step: &mut Step, fault: &InjectedFault, index: usize) {
    if get_tag(step) == fault.step
        && let Action::Turn(turn) = &mut step.action
    {
        let error = ModelError { code: "SERVER".to_owned(), message: "the provider is overloaded".to_owned() };
        turn.replies.insert(index.min(turn.replies.len()), Reply { error: Some(error), ..Reply::default() });
    }
}

//! Shrinks a failing variation while it keeps failing with the same cause.
//!
//! The original scenario and the variation shrink together. For a failed expectation, each candidate's baseline run
//! must still pass; otherwise removing the step that the expectation checks would also reproduce the failure.

use std::ops::Range;

use indexmap::IndexMap;

use super::{
    Baseline, Cause, Variation,
    candidate::{
        EXPECTATION_REMOVERS, ShrinkCandidate, find_action, find_expect, find_turn, list_rounded_times, list_step_tags,
        merge_sessions, promote_extra_session, remove_calls, remove_optional_keys, remove_steps, simplify_fault,
    },
    fault::{InjectedFault, InjectionTime},
    invariants::Invariants,
    live_targets,
    signature::ScheduleSignature,
    steps::{
        StepTag, assign_step_tags, count_simultaneous_branches, get_tag, remove_orphan_steps, retain_steps,
        visit_steps_mut,
    },
    timing::{self, TimingParameter},
    variation::ReplayMode,
    variation_run::ReferenceRun,
};
use crate::{
    runner::BackendSpec,
    scenario::{Action, Expect, Scenario, StepIterator},
    trace::{Event, Millis, Observation, Trace},
    verdict::{Status, judge},
};

/// The maximum number of candidates that run for one failure.
const MAX_SHRINK_ATTEMPTS: u32 = 1500;
/// The limit if each candidate runs until it exceeds a resource limit.
const MAX_SLOW_SHRINK_ATTEMPTS: u32 = 20;
/// The limit on a real DSH, where each candidate starts Node.
const MAX_REAL_SHRINK_ATTEMPTS: u32 = 100;

/// The number of sessions that are merged pairwise.
const MAX_MERGED_SESSIONS: usize = 6;

const MAX_RETARGET_GAPS: usize = 5;

struct Shrinker<'a> {
    backend: &'a BackendSpec,
    cause: &'a Cause,
    smallest_candidate: ShrinkCandidate,
    /// The plain scenario that `smallest_candidate` produces, and its trace.
    best_run: (Scenario, Trace),
    remaining_attempts: u32,
}

impl Baseline {
    /// A small plain scenario that fails as `variation` does.
    pub fn shrink(&self, variation: Variation, cause: &Cause) -> Scenario {
        let trial = self.run_variation(&variation);
        let exceeds_resource_limit =
            trial.trace.entries.iter().any(|entry| {
                matches!(entry.event, Event::Observation { observation: Observation::Exhausted { .. }, .. })
            });
        let mut shrinker = Shrinker {
            backend: &self.reference.backend,
            cause,
            smallest_candidate: ShrinkCandidate { original: self.reference.scenario.clone(), variation },
            best_run: (remove_empty_expects(trial.scenario), trial.trace),
            remaining_attempts: match cause {
                Cause::Nondeterministic => 0,
                _ if exceeds_resource_limit => MAX_SLOW_SHRINK_ATTEMPTS,
                _ if self.reference.backend.is_real() => MAX_REAL_SHRINK_ATTEMPTS,
                _ => MAX_SHRINK_ATTEMPTS,
            },
        };
        shrinker.shrink_to_fixpoint();
        if !cause.needs_passing_baseline() {
            // A rule violation needs no baseline run, so the injected steps can shrink like any other step.
            let mut original = shrinker.best_run.0.clone();
            assign_step_tags(&mut original.steps);
            shrinker.smallest_candidate = ShrinkCandidate { original, variation: Variation::default() };
            shrinker.shrink_to_fixpoint();
        }
        shrinker.best_run.0
    }
}

/// Removes the `expect` steps that have no assertion left.
fn remove_empty_expects(mut scenario: Scenario) -> Scenario {
    let is_empty = |expect: &Expect| *expect == Expect { session: expect.session.clone(), ..Expect::default() };
    retain_steps(&mut scenario.steps, &mut |step| !matches!(&step.action, Action::Expect(expect) if is_empty(expect)));
    scenario
}

impl Shrinker<'_> {
    /// Applies `edit` to `smallest_candidate` if the failure still reproduces, and returns whether it did.
    fn try_edit(&mut self, edit: impl FnOnce(&mut ShrinkCandidate)) -> bool {
        if self.remaining_attempts == 0 {
            return false;
        }
        let mut candidate = self.smallest_candidate.clone();
        edit(&mut candidate);
        // A fault may match nothing, in a candidate or once the plugin is fixed.
        candidate.original.allow_no_effect();
        let mut added = candidate.variation.faults.iter().filter_map(|fault| fault.action());
        let reloads_missing_plugin = added.any(
            |action| matches!(action, Action::Reload(action) if candidate.original.find_plugin(&action.id).is_none()),
        );
        if candidate == self.smallest_candidate || reloads_missing_plugin || !candidate.original.is_valid() {
            return false;
        }
        self.remaining_attempts -= 1;
        let (scenario, backend) = (candidate.original.clone(), self.backend.clone());
        let (mut signature, mut invariants) = Default::default();
        if self.cause.needs_passing_baseline() {
            let trace = backend.run_scenario(&scenario);
            if judge(&scenario, backend.get_host(), &trace).status() != Status::Passed {
                return false;
            }
            signature = ScheduleSignature::from_trace(&scenario, &trace);
            invariants = Invariants::from_baseline(&scenario, &trace);
        }
        let trial = ReferenceRun { scenario, backend, signature, invariants }.run_variation(&candidate.variation);
        let scenario = remove_empty_expects(trial.scenario);
        let still_fails = trial.causes.contains(self.cause)
            && scenario.is_valid()
            && count_simultaneous_branches(&scenario) <= count_simultaneous_branches(&self.best_run.0);
        if still_fails {
            (self.smallest_candidate, self.best_run) = (candidate, (scenario, trial.trace));
        }
        still_fails
    }

    /// Like [`try_edit`](Self::try_edit), for an `edit` that shifts events: moves the first timed fault into each new
    /// gap.
    fn try_edit_and_retarget(&mut self, edit: impl Fn(&mut ShrinkCandidate)) -> bool {
        let is_injected_during_step = |fault: &InjectedFault| matches!(fault.when, InjectionTime::During(_));
        let Some(index) = self.smallest_candidate.variation.faults.iter().position(is_injected_during_step) else {
            return false;
        };
        let mut candidate = self.smallest_candidate.clone();
        edit(&mut candidate);
        if self.remaining_attempts == 0 || candidate == self.smallest_candidate || !candidate.original.is_valid() {
            return false;
        }
        let step = candidate.variation.faults[index].step;
        let fault_free_variation = Variation { faults: Vec::new(), probes: Vec::new(), ..candidate.variation };
        let fault_free_variation = fault_free_variation.apply(&candidate.original, ReplayMode::Normal);
        let injection_points = live_targets::find_injection_points(
            &fault_free_variation,
            &self.backend.run_scenario(&fault_free_variation),
        );
        let mut gaps: Vec<_> =
            injection_points.iter().filter(|point| point.step == step).filter_map(|point| point.gap).collect();
        gaps.dedup();
        gaps.into_iter().take(MAX_RETARGET_GAPS).any(|(from, _)| {
            self.try_edit(|candidate| {
                edit(candidate);
                candidate.variation.faults[index].when = InjectionTime::During(from);
            })
        })
    }

    /// Removes as many items as possible, in ranges whose length halves in each pass.
    fn minimize(
        &mut self,
        count: impl Fn(&mut ShrinkCandidate) -> usize,
        remove: impl Fn(&mut ShrinkCandidate, Range<usize>),
    ) {
        let mut length = count(&mut self.smallest_candidate);
        while length > 0 && self.remaining_attempts > 0 {
            let mut end = count(&mut self.smallest_candidate);
            while end > 0 {
                let start = end.saturating_sub(length);
                self.try_edit(|candidate| remove(candidate, start..end));
                end = start.min(count(&mut self.smallest_candidate));
            }
            length = if length == 1 { 0 } else { length.div_ceil(2) };
        }
    }

    fn minimize_list<T>(&mut self, list: impl Fn(&mut ShrinkCandidate) -> &mut Vec<T>) {
        self.minimize(|candidate| list(candidate).len(), |candidate, range| drop(list(candidate).drain(range)));
    }

    fn minimize_map<K, V>(&mut self, map: impl Fn(&mut ShrinkCandidate) -> &mut IndexMap<K, V>) {
        self.minimize(|candidate| map(candidate).len(), |candidate, range| drop(map(candidate).drain(range)));
    }

    /// Tries `edit` on each step of the original scenario.
    fn edit_each_step(&mut self, edit: impl Fn(&mut Action)) {
        for step in list_step_tags(&self.smallest_candidate.original.steps) {
            self.edit_step(step, &edit);
        }
    }

    fn edit_step(&mut self, step: StepTag, edit: impl Fn(&mut Action)) -> bool {
        self.try_edit(|candidate| find_action(candidate, step).into_iter().for_each(edit))
    }

    fn shrink_to_fixpoint(&mut self) {
        loop {
            let before = self.smallest_candidate.clone();
            self.shrink_variation();
            self.shrink_steps();
            self.shrink_sessions();
            self.shrink_expectations();
            self.shrink_calls();
            self.shrink_setup();
            self.shrink_times();
            if self.smallest_candidate == before {
                break;
            }
        }
    }

    fn shrink_variation(&mut self) {
        self.minimize_list(|candidate| &mut candidate.variation.probes);
        self.minimize_list(|candidate| &mut candidate.variation.faults);
        self.minimize_map(|candidate| &mut candidate.variation.timing);
        self.try_edit(|candidate| candidate.variation.splits_writes = false);
        self.try_edit(promote_extra_session);
        for name in self.smallest_candidate.variation.added_latencies.clone() {
            let remove_latency =
                |candidate: &mut ShrinkCandidate| candidate.variation.added_latencies.retain(|other| *other != name);
            _ = self.try_edit(remove_latency) || self.try_edit_and_retarget(remove_latency);
        }
        for index in 0..self.smallest_candidate.variation.faults.len() {
            self.try_edit(|candidate| candidate.variation.faults[index].steps.iter_mut().for_each(simplify_fault));
            // A fault between two steps is simpler than a concurrent one.
            if matches!(self.smallest_candidate.variation.faults[index].when, InjectionTime::During(_)) {
                _ = [0, 1].into_iter().any(|later| {
                    self.try_edit(|candidate| {
                        let fault = &mut candidate.variation.faults[index];
                        (fault.when, fault.step) = (InjectionTime::Before, fault.step.saturating_add(later));
                    })
                });
            }
            self.try_edit(|candidate| {
                visit_steps_mut(&mut candidate.variation.faults[index].steps, &mut |step| {
                    remove_optional_keys(&mut step.action)
                })
            });
            let count =
                |candidate: &mut ShrinkCandidate| StepIterator::new(&candidate.variation.faults[index].steps).count();
            self.minimize(count, |candidate, range| remove_steps(&mut candidate.variation.faults[index].steps, range));
        }
    }

    fn shrink_steps(&mut self) {
        self.minimize(
            |candidate| candidate.original.iter_steps().count(),
            |candidate, range| {
                remove_steps(&mut candidate.original.steps, range);
                remove_orphan_steps(&mut candidate.original.steps);
            },
        );
        self.edit_each_step(|action| {
            if let Action::Together(branches) = action {
                *branches = vec![branches.concat()];
            }
        });
        self.try_edit(|candidate| retain_steps(&mut candidate.original.steps, &mut |_| true));
        self.edit_each_step(remove_optional_keys);
    }

    /// Merges sessions pairwise.
    fn shrink_sessions(&mut self) {
        let opened_sessions =
            self.smallest_candidate.original.iter_steps().filter_map(|(_, step)| match &step.action {
                Action::Open(open) => Some(open.session.clone()),
                _ => None,
            });
        let opened_sessions: Vec<String> = opened_sessions.take(MAX_MERGED_SESSIONS).collect();
        let probed_sessions = self.smallest_candidate.variation.probes.iter().map(|probe| probe.open.session.clone());
        for source_session in opened_sessions.iter().cloned().chain(probed_sessions).collect::<Vec<_>>().iter().rev() {
            _ = opened_sessions.iter().any(|target_session| {
                target_session != source_session
                    && self.try_edit(|candidate| merge_sessions(candidate, source_session, target_session))
            });
        }
    }

    fn shrink_expectations(&mut self) {
        for clear in EXPECTATION_REMOVERS {
            self.edit_each_step(|action| {
                if let Action::Expect(expect) = action {
                    clear(expect);
                }
            });
        }
        for step in list_step_tags(&self.smallest_candidate.original.steps) {
            self.minimize(
                |candidate| find_expect(candidate, step).map_or(0, |expect| expect.results.len()),
                |candidate, range| {
                    find_expect(candidate, step)
                        .into_iter()
                        .for_each(|expect| drop(expect.results.drain(range.clone())))
                },
            );
        }
    }

    fn shrink_calls(&mut self) {
        for step in list_step_tags(&self.smallest_candidate.original.steps) {
            let count =
                |candidate: &mut ShrinkCandidate| find_turn(candidate, step).map_or(0, |turn| turn.calls().count());
            self.minimize(count, |candidate, range| remove_calls(candidate, step, range));
            while count(&mut self.smallest_candidate) > 1
                && self.try_edit_and_retarget(|candidate| remove_calls(candidate, step, 0..1))
            {}
            self.minimize(
                |candidate| find_turn(candidate, step).map_or(0, |turn| turn.replies.len()),
                |candidate, range| {
                    find_turn(candidate, step).into_iter().for_each(|turn| drop(turn.replies.drain(range.clone())))
                },
            );
        }
    }

    fn shrink_setup(&mut self) {
        self.minimize_list(|candidate| &mut candidate.original.plugins);
        self.minimize_list(|candidate| &mut candidate.original.allow);
        self.minimize_list(|candidate| &mut candidate.original.llm);
        self.minimize_map(|candidate| &mut candidate.original.files);
        self.minimize_map(|candidate| &mut candidate.original.env);
        self.minimize_map(|candidate| &mut candidate.original.http);
        self.minimize_map(|candidate| &mut candidate.original.services);
        self.minimize_map(|candidate| &mut candidate.original.latency.0);
        self.try_edit(|candidate| candidate.original.settings = Default::default());
        self.try_edit(|candidate| candidate.original.platform = Default::default());
        for index in 0..self.smallest_candidate.original.plugins.len() {
            self.try_edit(|candidate| candidate.original.plugins[index].config = None);
        }
        // Spawned programs are kept, because a missing program would cause a different failure.
        let spawned = self.best_run.1.entries.iter().filter_map(|entry| match &entry.event {
            Event::Spawned { program, .. } | Event::SpawnFailed { program, .. } => Some(program.to_string()),
            _ => None,
        });
        let spawned: Vec<String> = spawned.collect();
        self.try_edit(|candidate| candidate.original.programs.retain(|name, _| spawned.contains(name)));
        self.try_edit(|candidate| candidate.original.shell.retain(|name, _| spawned.contains(name)));
        for index in 0..self.smallest_candidate.original.programs.len() {
            if self.smallest_candidate.original.programs[index].mcp.is_some() {
                self.minimize_map(|candidate| {
                    &mut candidate.original.programs[index].mcp.get_or_insert_default().tools
                });
            }
        }
    }

    fn shrink_times(&mut self) {
        for (id, parameter) in timing::list_parameters(&self.smallest_candidate.original) {
            let TimingParameter::Time(original) = parameter else { continue };
            match self.smallest_candidate.variation.timing.get(&id) {
                Some(&updated) => {
                    self.round_time(updated, |candidate, time| _ = candidate.variation.timing.insert(id, time))
                }
                None => self.round_time(original, |candidate, time| {
                    timing::visit_parameters(&mut candidate.original, &mut |other, _| (other == id).then_some(time));
                }),
            }
        }
        for index in 0..self.smallest_candidate.variation.faults.len() {
            if let InjectionTime::During(delay) = self.smallest_candidate.variation.faults[index].when {
                self.round_time(delay, |candidate, delay| {
                    candidate.variation.faults[index].when = InjectionTime::During(delay)
                });
            }
        }
        let waits = self.smallest_candidate.original.iter_steps().filter_map(|(_, step)| match step.action {
            Action::Wait(time) => Some((get_tag(step), time)),
            _ => None,
        });
        for (step, time) in waits.collect::<Vec<_>>() {
            _ = list_rounded_times(time).any(|time| self.edit_step(step, |action| *action = Action::Wait(time)));
        }
    }

    fn round_time(&mut self, time: Millis, set: impl Fn(&mut ShrinkCandidate, Millis)) {
        _ = list_rounded_times(time).any(|time| self.try_edit(|candidate| set(candidate, time)));
    }
}

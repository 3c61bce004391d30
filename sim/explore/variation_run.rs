//! Runs one variation, and evaluates the expectations that still apply to it.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::{
    Baseline, Cause, FaultKind, Variation, fault,
    frozen_wait::run_with_cancels,
    invariants::Invariants,
    recovery::get_probe_index,
    signature::ScheduleSignature,
    steps::{END_STEP_TAG, StepTag, get_tag, visit_steps_mut},
    variation::ReplayMode,
};
use crate::{
    runner::BackendSpec,
    scenario::{Action, Expect, FileMatch, Scenario, StepIterator},
    trace::Trace,
    verdict::{Verdict, judge},
};

/// A scenario with tagged steps, and the schedule signature of its baseline run.
pub(super) struct ReferenceRun {
    pub scenario: Scenario,
    pub backend: BackendSpec,
    pub signature: ScheduleSignature,
    pub invariants: Invariants,
}

/// The result of one variation.
pub struct VariationResult {
    /// The scenario that ran, with only the expectations that apply.
    pub scenario: Scenario,
    pub trace: Trace,
    /// Why it failed: the first finding, or each call that did not recover. Empty if it passed.
    pub causes: Vec<Cause>,
    pub injected_kinds: Vec<FaultKind>,
}

impl Baseline {
    pub fn run_variation(&self, variation: &Variation) -> VariationResult {
        self.reference.run_variation(variation)
    }
}

impl ReferenceRun {
    pub fn run_variation(&self, variation: &Variation) -> VariationResult {
        let (scenario, trace, verdict) = self.run_in_mode(variation, ReplayMode::Normal);
        let first = verdict.findings.iter().find(|finding| get_probe_index(finding).is_none());
        let causes = match (first, &verdict.unsupported) {
            (Some(finding), _) => vec![Cause::from_finding(finding)],
            (None, Some(note)) => vec![Cause::Unsupported(note.text.clone())],
            (None, None) => self.list_recovery_failures(variation, &verdict),
        };
        let injected_kinds = fault::list_injected_kinds(&variation.faults, &scenario, &trace);
        VariationResult { scenario, trace, causes, injected_kinds }
    }

    fn run_in_mode(&self, variation: &Variation, mode: ReplayMode) -> (Scenario, Trace, Verdict) {
        let mut scenario = variation.apply(&self.scenario, mode);
        let trace = run_with_cancels(&mut scenario, &self.backend);
        self.filter_expectations(&mut scenario, &trace, variation, mode);
        let verdict = judge(&scenario, self.backend.get_host(), &trace);
        (scenario, trace, verdict)
    }

    /// Removes the assertions that do not apply from each `expect`. The steps remain, so the trace's step indices stay
    /// valid.
    fn filter_expectations(&self, scenario: &mut Scenario, trace: &Trace, variation: &Variation, mode: ReplayMode) {
        let signature = ScheduleSignature::from_trace(scenario, trace);
        // What a plugin has acknowledged must survive a restart, even an abrupt one.
        let is_abrupt_restart =
            matches!(&variation.faults[..], [fault] if fault.replaces_restart(&self.scenario.steps));
        let is_timing_only = (variation.faults.is_empty() || is_abrupt_restart) && mode == ReplayMode::Normal;
        let divergences = is_timing_only
            .then(|| [false, true].map(|ignores_work| self.signature.find_divergence(&signature, ignores_work)));
        let has_extra_session = variation.has_fault(FaultKind::ExtraSession);
        let concurrent_step_tags = list_tags_in_branches(&self.scenario);
        visit_steps_mut(&mut scenario.steps, &mut |step| {
            let tag = get_tag(step);
            let Action::Expect(expect) = &mut step.action else { return };
            if tag == END_STEP_TAG {
                return;
            }
            let Some((baseline, varied)) = self.signature.expects.get(&tag).zip(signature.expects.get(&tag)) else {
                return **expect = Expect::default();
            };
            let [has_same_order, has_same_outcomes] = divergences.as_ref().map_or([false; 2], |injection_points| {
                injection_points.each_ref().map(|point| point.precedes_divergence(tag, varied))
            });
            if has_same_order && !is_abrupt_restart {
                return (expect.order, expect.peak, expect.elapsed) = (None, None, None);
            }
            // An extra session can repeat a later turn, and other branches can overtake this step.
            let is_order_dependent =
                concurrent_step_tags.contains(&tag) || (has_extra_session && tag < self.invariants.last_session_step);
            let mut selected = match mode {
                ReplayMode::WithoutTurns => Expect::default(),
                _ => self.invariants.select(tag, baseline, varied, is_order_dependent, variation),
            };
            if has_same_outcomes {
                selected.session = expect.session.take();
                if !is_order_dependent {
                    selected.files = std::mem::take(&mut expect.files);
                    // No disposer has removed a lock or a temporary file.
                    selected.files.retain(|_, item| !is_abrupt_restart || item.value != FileMatch::Absent);
                }
                if baseline.turn == varied.turn {
                    selected.results = std::mem::take(&mut expect.results);
                }
                if baseline
                    .command
                    .zip(varied.command)
                    .is_some_and(|(own, other)| own.step == other.step && !own.is_timed)
                {
                    selected.command = expect.command.take();
                }
            }
            **expect = selected;
        });
    }

    /// Returns a cause for each failed probe that also fails a retry, but succeeds without faults and without earlier
    /// turns.
    fn list_recovery_failures(&self, variation: &Variation, verdict: &Verdict) -> Vec<Cause> {
        let mut failing_probes: Vec<_> =
            verdict.findings.iter().filter_map(|finding| Some((get_probe_index(finding)?, finding))).collect();
        for (mode, must_pass) in
            [(ReplayMode::WithRetry, false), (ReplayMode::WithoutFaults, true), (ReplayMode::WithoutTurns, true)]
        {
            if failing_probes.is_empty() {
                break;
            }
            let passing = self.find_passing_probes(variation, mode);
            failing_probes.retain(|(probe, _)| passing.contains(probe) == must_pass);
        }
        let causes = failing_probes
            .into_iter()
            .map(|(probe, finding)| Cause::from_failed_probe(&variation.probes[probe].call.tool, finding));
        causes.collect::<IndexSet<_>>().into_iter().collect()
    }

    /// Returns the indices of the probes that succeed, or none if the run has any other failure.
    pub fn find_passing_probes(&self, variation: &Variation, mode: ReplayMode) -> Vec<usize> {
        let (_, _, verdict) = self.run_in_mode(variation, mode);
        let failing_probes = Vec::from_iter(verdict.findings.iter().filter_map(get_probe_index));
        let has_only_probe_failures = verdict.findings.len() == failing_probes.len() && verdict.unsupported.is_none();
        (0..variation.probes.len()).filter(|probe| has_only_probe_failures && !failing_probes.contains(probe)).collect()
    }
}

fn list_tags_in_branches(scenario: &Scenario) -> FxHashSet<StepTag> {
    let nested_steps = scenario.steps.iter().flat_map(|step| StepIterator::new(std::slice::from_ref(step)).skip(1));
    nested_steps.map(get_tag).collect()
}

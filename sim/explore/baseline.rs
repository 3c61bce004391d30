//! A scenario's baseline run, from which its variations are generated.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    FaultKind, Variation,
    fault::FaultGenerator,
    invariants::Invariants,
    live_targets::{self, InjectionPoint},
    recovery::{self, Probe},
    signature::ScheduleSignature,
    steps::{assign_step_tags, get_tag, visit_steps_mut},
    timing::{self, ParameterId, TimingParameter},
    variation::ReplayMode,
    variation_run::ReferenceRun,
};
use crate::{
    runner::BackendSpec,
    scenario::{Action, Latency, Scenario, Sources},
    trace::{Event, Trace},
    verdict::{Status, judge},
};

/// The probability that a variation has injected faults.
const FAULT_PROBABILITY: f64 = 0.7;
/// For a variation with faults: the probabilities that its timing also changes, and that 0ms latencies become nonzero.
const TIMING_CHANGE_PROBABILITY: f64 = 0.3;
const ADDED_LATENCY_PROBABILITY: f64 = 0.5;
/// For a scenario in which a plugin writes files: the probability that asynchronous writes are not atomic.
const SPLIT_WRITES_PROBABILITY: f64 = 0.5;

pub struct Baseline {
    pub(super) reference: ReferenceRun,
    injection_points: Vec<InjectionPoint>,
    /// The names of the 0ms latencies, and the injection points of a run in which they are nonzero.
    added_latencies: (Vec<&'static str>, Vec<InjectionPoint>),
    parameters: Vec<(ParameterId, TimingParameter)>,
    probes: Vec<Probe>,
    has_writes: bool,
}

impl Baseline {
    /// Runs the unmodified scenario. If it does not pass, the error is its trace.
    pub fn run(original: &Scenario, backend: impl Into<BackendSpec>) -> Result<Self, Trace> {
        let backend = backend.into();
        let host = backend.get_host();
        let trace = backend.run_scenario(original);
        if judge(original, host, &trace).status() != Status::Passed {
            return Err(trace);
        }
        let mut scenario = Scenario { sources: Sources::default(), snapshot: false, ..original.clone() };
        scenario.set_host_ranges(vec![host.into()]);
        assign_step_tags(&mut scenario.steps);
        // A variation may avoid a required finding or change its message, so the finding becomes optional.
        for mut required in std::mem::take(&mut scenario.findings) {
            required.value.has.clear();
            scenario.allow.push(required);
        }
        scenario.allow_no_effect();
        let signature = ScheduleSignature::from_trace(&scenario, &trace);
        set_expect_sessions(&mut scenario, &signature);

        let (injection_points, parameters) =
            (live_targets::find_injection_points(&scenario, &trace), timing::list_parameters(&scenario));
        let added_latencies = add_latencies(&scenario, &backend);
        let invariants = Invariants::from_baseline(&scenario, &trace);
        let reference = ReferenceRun { scenario, backend, signature, invariants };
        Ok(Self {
            probes: filter_repeatable_probes(&reference, recovery::find_probes(original, &trace)),
            reference,
            injection_points,
            added_latencies,
            parameters,
            has_writes: trace.entries.iter().any(|entry| matches!(entry.event, Event::Wrote { .. })),
        })
    }

    /// Generates the variation at `index` in the sequence of `seed`, with faults of `kinds` only.
    pub fn generate_variation(&self, seed: u64, index: u64, kinds: &[FaultKind]) -> Variation {
        // Without a salt for each scenario, short campaigns would try the same fault kinds on every scenario.
        let scenario_hash =
            xxh3_64_with_seed(self.reference.scenario.description.as_bytes(), self.injection_points.len() as u64);
        let mut rng = ChaCha8Rng::seed_from_u64(seed ^ scenario_hash);
        rng.set_stream(index);
        let splits_writes = self.has_writes && rng.random_bool(SPLIT_WRITES_PROBABILITY);
        let mut variation = Variation { splits_writes, ..Variation::default() };
        let has_durations = self.parameters.iter().any(|(_, parameter)| !matches!(parameter, TimingParameter::Time(0)));
        if rng.random_bool(FAULT_PROBABILITY) || !(has_durations || splits_writes) {
            let (names, injection_points) = if rng.random_bool(ADDED_LATENCY_PROBABILITY) {
                (&self.added_latencies.0[..], &self.added_latencies.1)
            } else {
                (&[][..], &self.injection_points)
            };
            let scenario = &self.reference.scenario;
            // A crash can only damage state that a plugin stores.
            let has_restart = scenario.steps.iter().any(|step| matches!(step.action, Action::Restart(_)));
            let is_fault_applicable = |kind: &FaultKind| *kind != FaultKind::Crash || self.has_writes || has_restart;
            let kinds: Vec<_> = kinds.iter().copied().filter(is_fault_applicable).collect();
            variation.faults = FaultGenerator { scenario, injection_points, rng: &mut rng }.generate(&kinds);
            variation.added_latencies.extend(names.iter().filter(|_| !variation.faults.is_empty()));
        }
        if variation.faults.is_empty() || rng.random_bool(TIMING_CHANGE_PROBABILITY) {
            variation.timing = timing::generate(&self.parameters, &mut rng);
        }
        if !variation.faults.is_empty() {
            variation.probes.clone_from(&self.probes);
        }
        variation
    }
}

fn add_latencies(scenario: &Scenario, backend: &BackendSpec) -> (Vec<&'static str>, Vec<InjectionPoint>) {
    let has_zero_latency =
        |name: &&str| scenario.latency.0.get(*name).is_none_or(|times| times.iter().all(|&time| time == 0));
    let added_latencies = [Latency::MODEL, Latency::FS].into_iter().filter(has_zero_latency).collect();
    let variation = Variation { added_latencies, ..Variation::default() };
    let scenario = variation.apply(scenario, ReplayMode::Normal);
    (variation.added_latencies, live_targets::find_injection_points(&scenario, &backend.run_scenario(&scenario)))
}

/// Sets the session of each `expect` explicitly, because another session may finish last when the timing changes.
fn set_expect_sessions(scenario: &mut Scenario, signature: &ScheduleSignature) {
    visit_steps_mut(&mut scenario.steps, &mut |step| {
        let turn = signature.expects.get(&get_tag(step)).and_then(|reached| reached.turn.as_ref());
        if let (Action::Expect(expect), Some((session, Some(_)))) = (&mut step.action, turn)
            && expect.turns.is_none()
            && expect.command.is_none()
        {
            expect.session = Some(session.to_string());
        }
    });
}

/// Returns the `probes` that succeed after the baseline run.
fn filter_repeatable_probes(reference: &ReferenceRun, probes: Vec<Probe>) -> Vec<Probe> {
    let variation = Variation { probes, ..Variation::default() };
    if variation.probes.is_empty() {
        return Vec::new();
    }
    let passing = reference.find_passing_probes(&variation, ReplayMode::WithoutFaults);
    passing.into_iter().map(|index| variation.probes[index].clone()).collect()
}

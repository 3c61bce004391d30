//! The injected races in `fixtures/races`. Call these functions inside `on_large_stack`.

use std::path::Path;

use crate::{
    explore::{Baseline, FaultKind},
    runner::Case,
    scenario::{self, Rule, Scenario},
    verdict::Status,
};
use serde_json::json;

/// Each race, and the rule that it breaks.
pub const RACES: [(&str, Rule); 14] = [
    ("reference-not-taken", Rule::NotRecovered),
    ("double-spawn", Rule::ProcessLeak),
    ("lost-update", Rule::Expect),
    ("timer-after-unload", Rule::TimerLeak),
    ("reply-after-timeout", Rule::Expect),
    ("no-restart", Rule::NotRecovered),
    ("cached-failure", Rule::NotRecovered),
    ("lock-kept-on-cancel", Rule::NotRecovered),
    ("split-output", Rule::Uncaught),
    ("closed-while-starting", Rule::Uncaught),
    ("hook-after-unload", Rule::RegistrationLeak),
    ("spawn-after-read", Rule::ProcessLeak),
    ("no-deadline", Rule::Hang),
    ("unguarded-write", Rule::Uncaught),
];

pub const MAX_RUNS: u64 = 500;
pub const MAX_STEPS: usize = 8;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/tests/fixtures/races");

pub struct Race {
    scenario: Scenario,
    rule: Rule,
}

pub struct ShrunkFailure {
    pub runs: u64,
    pub original_step_count: usize,
    /// The shrunk scenario, after a round trip through YAML.
    pub shrunk: Scenario,
}

fn to_fixed_variant(scenario: &Scenario) -> Scenario {
    let mut fixed_variant = scenario.clone();
    fixed_variant.plugins[0].config = Some(json!({"isFixed": true}));
    fixed_variant
}

/// Returns one baseline per host. Variations cycle through them, as in `dsh-sim explore`.
fn run_baselines(scenario: &Scenario) -> Vec<Baseline> {
    let run_baseline =
        |&host| Baseline::run(scenario, host).unwrap_or_else(|trace| panic!("the baseline run fails:\n{trace}"));
    scenario.hosts.iter().map(run_baseline).collect()
}

impl Race {
    pub fn new(name: &str) -> Self {
        let (_, rule) = RACES.into_iter().find(|(known, _)| *known == name).unwrap();
        Self { scenario: scenario::load(&Path::new(DIRECTORY).join(format!("{name}.yaml"))).unwrap(), rule }
    }

    /// Shrinks the first of the simplest failures, which has to break the race's rule with no seed.
    pub fn find_and_shrink(&self, seed: u64) -> Option<ShrunkFailure> {
        let (baselines, mut failures) = (run_baselines(&self.scenario), Vec::new());
        for (index, baseline) in (0..MAX_RUNS).zip(baselines.iter().cycle()) {
            let variation = baseline.generate_variation(seed, index, &FaultKind::ALL);
            let (trial, complexity) = (baseline.run_variation(&variation), variation.get_complexity());
            let Some(cause) = trial.causes.first().cloned() else { continue };
            failures.push((index, baseline, variation, cause, trial.scenario.iter_steps().count()));
            if complexity == 1 {
                break;
            }
        }
        let runs = failures.first()?.0 + 1;
        let (_, baseline, variation, cause, original_step_count) =
            failures.into_iter().min_by_key(|(_, _, variation, ..)| variation.get_complexity())?;
        let yaml = scenario::to_yaml(&baseline.shrink(variation, &cause), Path::new(DIRECTORY));
        let shrunk = scenario::parse(&yaml, &Path::new(DIRECTORY).join("shrunk.yaml")).unwrap();
        let case = Case::run_on_hosts("shrunk", &shrunk, &shrunk.hosts, false);
        let rules: Vec<_> = case.runs[0].verdict.findings.iter().map(|finding| finding.rule).collect();
        assert!(rules.contains(&self.rule), "{rules:?} with seed {seed}:\n{yaml}");
        Some(ShrunkFailure { runs, original_step_count, shrunk })
    }

    pub fn is_passed_by_fixed_variant(&self, shrunk: &Scenario) -> bool {
        Case::run_on_hosts("fixed", &to_fixed_variant(shrunk), &shrunk.hosts, false).get_status() == Status::Passed
    }

    /// Describes each of the first `runs` variations that the fixed variant fails.
    pub fn find_false_positives(&self, seed: u64, runs: u64) -> Vec<String> {
        let baselines = run_baselines(&to_fixed_variant(&self.scenario));
        let trials = (0..runs).zip(baselines.iter().cycle()).map(|(index, baseline)| {
            baseline.run_variation(&baseline.generate_variation(seed, index, &FaultKind::ALL))
        });
        let descriptions = trials.filter_map(|trial| {
            Some(format!(
                "{:?}\n{}{}",
                trial.causes.first()?,
                scenario::to_yaml(&trial.scenario, Path::new(DIRECTORY)),
                trial.trace
            ))
        });
        descriptions.collect()
    }
}

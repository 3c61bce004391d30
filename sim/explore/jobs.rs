//! The worker jobs of an exploration: run a batch of variations, and shrink one variation.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Baseline, Cause, FaultKind, Summary};
use crate::{
    loader::coverage::{Counts, measure_coverage_if},
    runner::{BackendSpec, Case, Job, Run},
    scenario::{self, Scenario},
    verdict::{Note, Status},
};

/// One variation in this many runs twice, to check determinism.
const DETERMINISM_CHECK_INTERVAL: u64 = 29;

/// A scenario file on one host, and the seed of its variations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExploreTarget {
    pub path: PathBuf,
    pub backend: BackendSpec,
    pub seed: u64,
    /// Whether failed runs include their rendered traces.
    pub include_traces: bool,
}

/// Why a scenario cannot be varied.
#[derive(Serialize, Deserialize)]
pub enum SkipReason {
    Invalid(scenario::Error),
    /// The baseline run does not pass.
    Failed(Box<Case>),
}

impl ExploreTarget {
    fn run_baseline(&self) -> Result<(Scenario, Baseline), SkipReason> {
        let scenario = scenario::load(&self.path).map_err(SkipReason::Invalid)?;
        match Baseline::run(&scenario, self.backend.clone()) {
            Ok(baseline) => Ok((scenario, baseline)),
            Err(trace) => {
                let run = Run::from_trace(&scenario, self.backend.get_host(), &trace, self.include_traces);
                Err(SkipReason::Failed(Case::new(self.path.to_string_lossy(), &scenario, vec![run]).into()))
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct VariationJob {
    pub(super) target: ExploreTarget,
    pub(super) indices: Vec<u64>,
    /// Only the first variation may start after this time.
    pub(super) deadline: Option<SystemTime>,
    pub(super) measures_coverage: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub(super) summary: Summary,
    /// The cause, complexity and index of each failed variation.
    pub(super) failures: Vec<(Cause, usize, u64)>,
    /// The ids of the scenario's plugins.
    pub(super) plugins: Vec<String>,
}

impl Job for VariationJob {
    const NAME: &str = "vary";

    type Output = (ExploreTarget, Result<Batch, SkipReason>, Counts);

    fn perform(&self) -> Self::Output {
        let (batch, counts) = measure_coverage_if(self.measures_coverage, || {
            self.target.run_baseline().map(|(scenario, baseline)| self.run_batch(&scenario, &baseline))
        });
        (self.target.clone(), batch, counts)
    }
}

impl VariationJob {
    fn run_batch(&self, scenario: &Scenario, baseline: &Baseline) -> Batch {
        let (mut summary, mut failures) = (Summary::default(), Vec::new());
        for &index in &self.indices {
            let variation = baseline.generate_variation(self.target.seed, index, &FaultKind::ALL);
            let mut trial = baseline.run_variation(&variation);
            // The trace of a real DSH has random ids, so only the model is checked for determinism.
            if index.is_multiple_of(DETERMINISM_CHECK_INTERVAL) && !self.target.backend.is_real() {
                summary.replayed += 1;
                if baseline.run_variation(&variation).trace != trial.trace {
                    trial.causes = vec![Cause::Nondeterministic];
                }
            }
            summary.record_trial(&trial);
            failures.extend(trial.causes.into_iter().map(|cause| (cause, variation.get_complexity(), index)));
            if self.deadline.is_some_and(|deadline| SystemTime::now() >= deadline) {
                break;
            }
        }
        let plugins = scenario.plugins.iter().map(|plugin| plugin.id.clone()).collect();
        Batch { summary, failures, plugins }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShrinkJob {
    pub(super) target: ExploreTarget,
    pub(super) index: u64,
    pub(super) cause: Cause,
    /// The existing directory that the shrunk scenario will be saved in.
    pub(super) output_directory: PathBuf,
}

/// A shrunk scenario, which is yet to be saved.
#[derive(Serialize, Deserialize)]
pub struct ShrunkScenario {
    pub path: PathBuf,
    pub yaml: String,
    /// The step counts before and after shrinking, including each `together` and the steps in its branches.
    pub steps: (usize, usize),
    /// The result of `dsh-sim run` on the shrunk scenario.
    pub case: Case,
}

impl Job for ShrinkJob {
    const NAME: &str = "shrink";

    type Output = Result<ShrunkScenario, SkipReason>;

    fn perform(&self) -> Self::Output {
        let ExploreTarget { path: source, backend, seed, include_traces } = &self.target;
        let (_, baseline) = self.target.run_baseline()?;
        let variation = baseline.generate_variation(*seed, self.index, &FaultKind::ALL);
        let before = baseline.run_variation(&variation).scenario.iter_steps().count();
        let mut shrunk = baseline.shrink(variation, &self.cause);
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        shrunk.description = format!("A variation of {stem}, shrunk from a failure: {}.", self.cause.name());

        let yaml = scenario::to_yaml(&shrunk, &self.output_directory);
        let path = build_shrunk_path(&self.output_directory, &stem, &self.cause, &yaml);
        // Parse the YAML again, so that findings refer to the file and the report equals that of `run`.
        let scenario = scenario::parse(&yaml, &path).map_err(SkipReason::Invalid)?;
        let run = Run::from_trace(&scenario, backend.get_host(), &backend.run_scenario(&scenario), *include_traces);
        let mut case = Case::new(path.to_string_lossy(), &scenario, vec![run]);
        if self.cause == Cause::Nondeterministic || case.get_status() == Status::Passed {
            let text = match backend {
                BackendSpec::Model(_) => {
                    "this scenario, which gave two different traces: that is a bug in dsh-sim".into()
                }
                BackendSpec::Real(_) => {
                    format!("this scenario, which ended in {} once and then passed", self.cause.name())
                }
            };
            case.runs[0].verdict.unsupported = Some(Note { plugin: None, site: None, text });
        }
        Ok(ShrunkScenario { path, yaml, steps: (before, scenario.iter_steps().count()), case })
    }
}

/// The name holds a hash of the text, so that no other failure's file is replaced, another shard's included.
fn build_shrunk_path(output_directory: &Path, stem: &str, cause: &Cause, yaml: &str) -> PathBuf {
    let stem: String = stem.trim_start_matches(['_', '.']).chars().take(60).collect();
    scenario::choose_output_path(
        output_directory,
        &format!("{stem}-{}-{:06x}", cause.name(), xxh3_64(yaml.as_bytes()) >> 40),
        yaml,
    )
}

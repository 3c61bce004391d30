//! Varies a scenario's timing, injects faults, and shrinks each failure to a plain scenario.
//!
//! A variation depends only on a seed and an index, so any worker can regenerate it.

mod baseline;
mod campaign;
mod candidate;
mod cause;
mod fault;
mod frozen_wait;
mod invariants;
mod jobs;
mod live_targets;
mod recovery;
mod shrink;
mod signature;
mod steps;
mod summary;
mod timing;
mod variation;
mod variation_run;

pub use baseline::Baseline;
pub use campaign::{Budget, Campaign, CampaignResult, FailureGroup};
pub use cause::Cause;
pub use fault::FaultKind;
pub use jobs::{ShrinkJob, VariationJob};
pub use summary::Summary;
pub use variation::Variation;
pub use variation_run::VariationResult;

use indexmap::IndexMap;

use crate::{runner::BackendSpec, scenario::Scenario};

/// Runs `runs` variations on this thread, and returns a shrunk scenario for each failure cause. The result is empty if
/// the baseline run fails. The stack requirement of [`simulate`](crate::runner::simulate) applies.
pub fn find_failures(
    scenario: &Scenario,
    backend: impl Into<BackendSpec>,
    runs: u64,
    kinds: &[FaultKind],
) -> Vec<Scenario> {
    let Ok(baseline) = Baseline::run(scenario, backend) else { return Vec::new() };
    let mut failed = IndexMap::new();
    for index in 0..runs {
        let variation = baseline.generate_variation(0, index, kinds);
        for cause in baseline.run_variation(&variation).causes {
            failed.entry(cause).or_insert_with(|| variation.clone());
        }
    }
    failed.into_iter().map(|(cause, variation)| baseline.shrink(variation, &cause)).collect()
}

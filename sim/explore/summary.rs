//! Statistics of an exploration, in constant memory.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{FaultKind, VariationResult};

/// Distinct traces are counted exactly up to this many. Beyond it, the count is off by about 1%.
const MAX_STORED_DIGESTS: usize = 16_384;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub runs: u64,
    /// The number of runs that were repeated to check determinism.
    pub replayed: u64,
    /// For each fault kind, the number of runs in which it had a target.
    injected_counts: BTreeMap<FaultKind, u64>,
    /// The smallest digests (a k-minimum-values sketch). Their density estimates the number of distinct traces.
    digests: BTreeSet<u64>,
}

impl Summary {
    pub(super) fn record_trial(&mut self, trial: &VariationResult) {
        self.runs += 1;
        trial.injected_kinds.iter().for_each(|kind| *self.injected_counts.entry(*kind).or_default() += 1);
        self.insert_digest(trial.trace.digest());
    }

    pub(super) fn add(&mut self, other: Self) {
        self.runs += other.runs;
        self.replayed += other.replayed;
        other
            .injected_counts
            .into_iter()
            .for_each(|(kind, runs)| *self.injected_counts.entry(kind).or_default() += runs);
        other.digests.into_iter().for_each(|digest| self.insert_digest(digest));
    }

    fn insert_digest(&mut self, digest: u64) {
        self.digests.insert(digest);
        if self.digests.len() > MAX_STORED_DIGESTS {
            self.digests.pop_last();
        }
    }

    pub fn get_injected_count(&self, kind: FaultKind) -> u64 {
        self.injected_counts.get(&kind).copied().unwrap_or_default()
    }

    pub fn count_distinct_traces(&self) -> u64 {
        match self.digests.last() {
            Some(&largest) if self.is_estimate() => {
                (((MAX_STORED_DIGESTS - 1) as f64 * (u64::MAX as f64 / largest as f64)) as u64).min(self.runs)
            }
            _ => self.digests.len() as u64,
        }
    }

    /// Whether the count of distinct traces is an estimate.
    pub fn is_estimate(&self) -> bool {
        self.digests.len() == MAX_STORED_DIGESTS
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    fn build_summary(distinct: u64) -> Summary {
        let mut summary = Summary { runs: 2 * distinct, ..Summary::default() };
        (0..2 * distinct).for_each(|run| summary.insert_digest(xxh3_64(&(run % distinct).to_le_bytes())));
        summary
    }

    #[test]
    fn counts_small_sets_exactly_and_estimates_large_ones() {
        assert_eq!((build_summary(1000).count_distinct_traces(), build_summary(1000).is_estimate()), (1000, false));
        let large_summary = build_summary(100_000);
        assert!(
            large_summary.is_estimate() && large_summary.count_distinct_traces().abs_diff(100_000) < 3000,
            "{}",
            large_summary.count_distinct_traces()
        );
    }
}

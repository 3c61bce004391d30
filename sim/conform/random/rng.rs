//! The seeded random number generator of generated scenarios.

use std::{cell::RefCell, ops::RangeInclusive};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::hosts::HostVersion;

pub(super) struct Rng {
    source: RefCell<ChaCha8Rng>,
    /// The host that the scenario is for.
    pub host: HostVersion,
}

impl Rng {
    pub fn new(seed: u64, host: HostVersion) -> Self {
        Self { source: ChaCha8Rng::seed_from_u64(seed).into(), host }
    }

    pub fn random_range(&self, range: RangeInclusive<u64>) -> u64 {
        self.source.borrow_mut().random_range(range)
    }

    pub fn sample_probability_percent(&self, percent: u64) -> bool {
        self.random_range(1..=100) <= percent
    }

    /// Like [`Self::sample_probability_percent`], but always false on a host before `since`.
    pub fn sample_probability_since_version(&self, since: HostVersion, percent: u64) -> bool {
        self.host >= since && self.sample_probability_percent(percent)
    }

    /// Chooses among the `choices` that the host has. Each is paired with the first host that has it.
    pub fn choose_for_host_version<T: Clone>(&self, choices: &[(HostVersion, T)]) -> T {
        let available: Vec<_> = choices.iter().filter(|(since, _)| self.host >= *since).collect();
        self.choose(&available).1.clone()
    }

    pub fn choose<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.random_range(0..=choices.len() as u64 - 1) as usize].clone()
    }

    pub fn generate_list<T>(&self, count: RangeInclusive<u64>, mut make: impl FnMut() -> T) -> Vec<T> {
        (0..self.random_range(count)).map(|_| make()).collect()
    }
}

//! The seeded random generator of a run.

use std::cell::RefCell;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct Random(RefCell<ChaCha8Rng>);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(ChaCha8Rng::seed_from_u64(seed)))
    }

    pub(super) fn get_position(&self) -> u128 {
        self.0.borrow().get_word_pos()
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        self.0.borrow_mut().fill_bytes(bytes);
    }

    /// Like `Math.random()`.
    pub fn next_f64(&self) -> f64 {
        self.0.borrow_mut().random()
    }

    /// A version 4 UUID.
    pub fn generate_uuid(&self) -> String {
        let mut bytes = [0; 16];
        self.fill(&mut bytes);
        bytes[6] = bytes[6] & 0x0f | 0x40;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
    }
}

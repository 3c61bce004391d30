//! Detects whether code has used the world.

use super::{Env, World};
use crate::trace::Millis;

/// Two values are equal if the code between them has changed nothing, and has read only the platform, the environment
/// variables and the time.
#[derive(PartialEq, Eq)]
pub struct WorldUsage {
    trace_entry_count: usize,
    now: Millis,
    clock_sequence: u64,
    random_position: u128,
    file_lookup_count: u64,
    has_file_watchers: bool,
    env: Env,
    state_count: usize,
}

impl World {
    pub fn get_usage(&self) -> WorldUsage {
        WorldUsage {
            trace_entry_count: self.recorder.borrow_trace().entries.len(),
            now: self.clock.now(),
            clock_sequence: self.clock.next_sequence.get(),
            random_position: self.random.get_position(),
            file_lookup_count: self.files.lookup_count.get(),
            has_file_watchers: self.files.has_watchers(),
            env: self.env.borrow().clone(),
            state_count: self.states.borrow().len(),
        }
    }
}

//! A hash of everything in a trace, including what its text leaves out.

use std::hash::Hash;

use xxhash_rust::xxh3::Xxh3Default;

use super::Trace;

impl Trace {
    /// Equal traces have equal digests, under one build of the simulator.
    pub fn digest(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        self.hash(&mut hasher);
        hasher.digest()
    }
}

#[cfg(test)]
mod tests {
    use crate::trace::{Entry, Event, Trace};

    fn request(at: u64, prompt: &str) -> Trace {
        let event = Event::Request { session: "a".into(), tools: [].into(), prompt: prompt.into() };
        Trace { entries: vec![Entry { at, event }] }
    }

    #[test]
    fn covers_time_and_what_the_text_omits() {
        assert_eq!(request(0, "one").digest(), request(0, "one").digest());
        assert_ne!(request(0, "one").digest(), request(1, "one").digest());
        assert_ne!(request(0, "one").digest(), request(0, "two").digest());
        assert_eq!(request(0, "one").to_string(), request(0, "two").to_string());
    }
}

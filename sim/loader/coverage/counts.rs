//! The counter values of scripts, summed over runs.

use std::{cell::RefCell, path::PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::loader::{PluginScript, source::Source};

thread_local! {
    /// `None` outside [`measure_coverage_if`].
    static CURRENT_COUNTS: RefCell<Option<Counts>> = const { RefCell::new(None) };
}

/// One version of a plugin's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ScriptKey {
    /// The root directory of its package.
    pub root: PathBuf,
    pub file: PathBuf,
    pub is_unbuilt: bool,
    /// The hash of its JavaScript, which determines the meaning of each counter.
    pub text_hash: u64,
}

impl ScriptKey {
    pub fn new(root: PathBuf, file: PathBuf, is_unbuilt: bool, source: &Source) -> Self {
        Self { root, file, is_unbuilt, text_hash: xxh3_64(source.text.as_bytes()) }
    }
}

/// The value of each counter of each script that was loaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts(#[serde(with = "indexmap::map::serde_seq")] pub(super) IndexMap<ScriptKey, Vec<u64>>);

impl Counts {
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(script, values)| self.add_script(script, values.iter().copied()));
    }

    fn add_script(&mut self, script: &ScriptKey, values: impl ExactSizeIterator<Item = u64>) {
        match self.0.get_mut(script) {
            Some(totals) => totals.iter_mut().zip(values).for_each(|(total, value)| *total += value),
            None => drop(self.0.insert(script.clone(), values.collect())),
        }
    }

    /// Removes the scripts of every package but the one in one of `roots`.
    pub fn retain_packages(&mut self, roots: &[PathBuf]) {
        self.0.retain(|script, _| roots.contains(&script.root));
    }
}

/// Whether the runs of this thread count what they execute.
pub fn is_measuring_coverage() -> bool {
    CURRENT_COUNTS.with_borrow(Option::is_some)
}

/// Calls `body`, and returns the counts of its runs. They are empty unless `is_enabled`. An enclosing call does not
/// receive them.
pub fn measure_coverage_if<T>(is_enabled: bool, body: impl FnOnce() -> T) -> (T, Counts) {
    let outer_counts = CURRENT_COUNTS.replace(is_enabled.then(Counts::default));
    let output = body();
    (output, CURRENT_COUNTS.replace(outer_counts).unwrap_or_default())
}

/// Whether `counts` has run code that this thread's measurement has not.
pub fn reaches_new_code(counts: &Counts) -> bool {
    CURRENT_COUNTS.with_borrow(|current| {
        counts.0.iter().any(|(script, values)| {
            let totals = current.as_ref().and_then(|current| current.0.get(script));
            totals.is_none_or(|totals| totals.iter().zip(values).any(|(total, value)| *total == 0 && *value > 0))
        })
    })
}

/// Adds `counts` to this thread's measurement.
pub fn record_counts(counts: &Counts) {
    CURRENT_COUNTS.with_borrow_mut(|current| current.as_mut().map(|current| current.add(counts)));
}

/// The scripts of this thread's measurement, in the order of their paths.
pub fn list_measured_scripts() -> Vec<PluginScript> {
    CURRENT_COUNTS.with_borrow(|current| {
        let mut scripts: Vec<_> = current.iter().flat_map(|counts| counts.0.keys()).collect();
        scripts.sort_by_key(|script| &script.file);
        scripts.into_iter().filter_map(|script| PluginScript::load(&script.file, script.is_unbuilt)).collect()
    })
}

pub(super) fn record_script(script: &ScriptKey, values: impl ExactSizeIterator<Item = u64>) {
    CURRENT_COUNTS.with_borrow_mut(|counts| counts.as_mut().map(|counts| counts.add_script(script, values)));
}

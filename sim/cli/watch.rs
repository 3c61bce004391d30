//! `--watch`: waits for a change to an input file of the last runs.
//!
//! It polls modification times, which works on every platform, on network drives, and for editors that save by
//! renaming.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    thread,
    time::{Duration, SystemTime},
};

use walkdir::{DirEntry, WalkDir};

use super::shared::is_input;
use crate::verdict::snapshot;

const POLL_INTERVAL: Duration = Duration::from_millis(150);

pub(super) struct Watcher {
    roots: BTreeSet<PathBuf>,
    /// When the last runs started.
    last_run_start: SystemTime,
}

type ModificationTimes = BTreeMap<PathBuf, Option<SystemTime>>;

impl Watcher {
    pub fn new(paths: &[PathBuf]) -> Self {
        Self { roots: paths.iter().cloned().collect(), last_run_start: SystemTime::now() }
    }

    /// `inputs` starts with a scenario's own file.
    pub fn add_inputs(&mut self, inputs: Vec<PathBuf>) {
        self.roots.extend(inputs.first().map(|scenario| snapshot::get_snapshot_path(scenario)));
        self.roots.extend(inputs);
    }

    /// Blocks until a file is modified, created or removed, and returns its path.
    pub fn wait_for_change(&mut self) -> PathBuf {
        let (before, now) = (self.list_files(), SystemTime::now());
        let modified_during_run =
            before.iter().find(|(_, time)| time.is_some_and(|time| self.last_run_start < time && time <= now));
        let mut changed = modified_during_run.map(|(path, _)| path.clone());
        while changed.is_none() {
            thread::sleep(POLL_INTERVAL);
            let after = self.list_files();
            changed = after.keys().chain(before.keys()).find(|path| before.get(*path) != after.get(*path)).cloned();
        }
        self.last_run_start = SystemTime::now();
        changed.expect("the loop ends on a change")
    }

    fn list_files(&self) -> ModificationTimes {
        let is_watched = |entry: &DirEntry| {
            entry.depth() == 0
                || !matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | b"node_modules" | b"target")
        };
        let entries = self
            .roots
            .iter()
            .flat_map(|root| WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_watched));
        let modified = |entry: &DirEntry| entry.metadata().ok()?.modified().ok();
        // Reports and logs written to a plugin's directory must not trigger another run.
        entries
            .flatten()
            .filter(|entry| is_input(entry.path()))
            .map(|entry| (entry.path().to_owned(), modified(&entry)))
            .collect()
    }
}

//! The record that `run --failed` reads. It is in the user's cache, so that a run adds no file to a project.

use std::{
    collections::BTreeSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    hosts::libraries::get_cache_directory,
    runner::{BackendSpec, FileResult},
    verdict::Status,
};

/// A scenario file, and a host on which it did not pass. An invalid scenario has no host.
type Failure = (PathBuf, Option<String>);

pub(super) struct LastFailures {
    path: Option<PathBuf>,
    failures: BTreeSet<Failure>,
    is_modified: bool,
}

impl LastFailures {
    /// Each current directory and `configuration` has its own record. A missing or corrupt record is empty.
    pub fn load(configuration: &impl Serialize) -> Self {
        let key = serde_json::to_vec(&(env::current_dir().ok(), configuration)).ok();
        let path = get_cache_directory()
            .zip(key)
            .map(|(directory, key)| directory.join(format!("last-failures/{:016x}.json", xxh3_64(&key))));
        let failures = path.as_ref().and_then(|path| serde_json::from_slice(&fs::read(path).ok()?).ok());
        Self { path, failures: failures.unwrap_or_default(), is_modified: false }
    }

    /// The existing files that are invalid, or did not pass on one of `backends`.
    pub fn list_files(&self, backends: &[BackendSpec]) -> BTreeSet<PathBuf> {
        let is_selected = |host: &str| backends.iter().any(|backend| backend.get_host().name() == host);
        let failures = self.failures.iter().filter(|(_, host)| host.as_deref().is_none_or(is_selected));
        failures.map(|(path, _)| path.clone()).filter(|path| path.is_file()).collect()
    }

    /// Replaces what is recorded for the file at `path` on `backends`.
    pub fn update(&mut self, path: &Path, backends: &[BackendSpec], result: &FileResult) {
        let failed_hosts: Vec<_> = match &result.case {
            Err(_) => vec![None],
            Ok(case) => {
                let failed_runs = case.runs.iter().filter(|run| run.verdict.status() != Status::Passed);
                failed_runs.map(|run| Some(run.host.name())).collect()
            }
        };
        if result.is_filtered_out || (failed_hosts.is_empty() && self.failures.is_empty()) {
            return;
        }
        let path = normalize_path(path);
        for host in backends.iter().map(|backend| Some(backend.get_host().name())).chain([None]) {
            let failure = (path.clone(), host.map(str::to_owned));
            self.is_modified |= match failed_hosts.contains(&host) {
                true => self.failures.insert(failure),
                false => self.failures.remove(&failure),
            };
        }
    }

    pub fn save(&self) -> io::Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| self.is_modified) else { return Ok(()) };
        if self.failures.is_empty() {
            return fs::remove_file(path);
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, serde_json::to_vec(&self.failures)?)
    }
}

/// Makes `./a.yaml`, `a.yaml` and its absolute path equal. Symlinks stay, since they decide the snapshot's path.
pub(super) fn normalize_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    path.strip_prefix(env::current_dir().unwrap_or_default()).unwrap_or(&path).into()
}

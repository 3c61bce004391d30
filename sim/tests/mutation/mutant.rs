//! A copy of a plugin with one change, and its result in a scenario.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    runner,
    scenario::{self, PluginPath, Scenario},
    verdict::{Status, judge},
};
use tempfile::TempDir;

use super::get_repository_path;

/// Reads a file such as `parallel-search/index.js`.
pub fn read_source(file: &str) -> String {
    fs::read_to_string(get_repository_path("plugins").join(file)).unwrap()
}

/// A scenario that passes with the plugins as they are.
pub struct Baseline {
    path: PathBuf,
    scenario: Scenario,
    /// One for each of its hosts.
    traces: Vec<String>,
}

impl Baseline {
    pub fn run(path: &Path) -> Self {
        let scenario = scenario::load(path).unwrap_or_else(|error| panic!("{error}"));
        let traces = scenario.hosts.iter().map(|&host| {
            let trace = runner::simulate(&scenario, host, 0);
            let verdict = judge(&scenario, host, &trace);
            assert_eq!(verdict.status(), Status::Passed, "{} on {host}\n{trace}\n{verdict:#?}", path.display());
            trace.to_string()
        });
        Self { path: path.into(), traces: traces.collect(), scenario }
    }
}

/// Ordered from undetected to killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MutantStatus {
    Survived,
    ChangedSnapshot,
    /// An expectation or a rule failed.
    Killed,
}

pub struct Mutant {
    plugin: String,
    directory: TempDir,
}

impl Mutant {
    pub fn new(file: &str, span: Range<usize>, replacement: &str) -> Self {
        let (plugin, name) = file.split_once('/').unwrap();
        let directory = TempDir::new().unwrap();
        for entry in fs::read_dir(get_repository_path("plugins").join(plugin)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
        }
        let mut source = read_source(file);
        source.replace_range(span, replacement);
        // A syntax error would be killed by any scenario, and prove nothing.
        super::systematic::parse(&Default::default(), &source);
        fs::write(directory.path().join(name), source).unwrap();
        Self { plugin: plugin.into(), directory }
    }

    pub fn from_replacement(file: &str, old: &str, new: &str) -> Self {
        let source = read_source(file);
        let matches: Vec<_> = source.match_indices(old).collect();
        assert_eq!(matches.len(), 1, "`{old}` must be in {file} exactly once");
        Self::new(file, matches[0].0..matches[0].0 + old.len(), new)
    }

    pub fn run_scenario(&self, baseline: &Baseline) -> MutantStatus {
        if baseline.scenario.find_plugin(&self.plugin).is_none() {
            return MutantStatus::Survived;
        }
        let replacement = (self.plugin.clone(), PluginPath::Local(self.directory.path().into()));
        let scenario = scenario::load_replacing(&baseline.path, &[replacement]).unwrap();
        let mut status = MutantStatus::Survived;
        for (&host, baseline_trace) in scenario.hosts.iter().zip(&baseline.traces) {
            let trace = runner::simulate(&scenario, host, 0);
            if judge(&scenario, host, &trace).status() == Status::Failed {
                return MutantStatus::Killed;
            }
            if scenario.snapshot && trace.to_string() != *baseline_trace {
                status = MutantStatus::ChangedSnapshot;
            }
        }
        status
    }
}

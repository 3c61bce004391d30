//! The results of one command.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::{Case, FileResult, Run, on_large_stack};
use crate::{
    hosts::{DshVersion, Exclusion},
    loader::coverage::{Counts, Coverage},
    scenario::Problem,
    verdict::Status,
};

/// The input of every report format.
#[derive(Debug, Default)]
pub struct Results {
    pub cases: Vec<Case>,
    /// The errors of scenarios that could not be loaded.
    pub problems: Vec<Problem>,
    /// Snapshots that no scenario owns.
    pub orphans: Vec<PathBuf>,
    /// The total number of runs, if `cases` lists only some of them.
    pub total_run_count: Option<u64>,
    /// Additional fields for `--json`.
    pub extra_json_fields: serde_json::Map<String, serde_json::Value>,
    /// The version of the real DSH, if the runs used one.
    pub real: Option<DshVersion>,
    /// Whether each run compares the model with the real DSH.
    pub conform: bool,
    /// The scenarios whose `hosts` exclude the real DSH, or without one, every modelled host.
    pub not_run: Vec<String>,
    /// The hosts that did not run because a plugin's `package.json` excludes them.
    pub exclusions: IndexSet<Exclusion>,
    /// The number of scenario files after the failure at which `--bail` stopped.
    pub skipped_file_count: usize,
    /// Present if it was measured.
    pub coverage: Option<Coverage>,
}

impl Results {
    pub fn add(&mut self, outcome: FileResult) {
        self.orphans.extend(outcome.orphan);
        self.exclusions.extend(outcome.exclusions);
        match outcome.case {
            Ok(case) if case.runs.is_empty() => self.not_run.extend(outcome.reports_not_run.then_some(case.name)),
            Ok(case) => self.cases.push(case),
            Err(error) => self.problems.extend(error.problems),
        }
    }

    pub fn set_coverage(&mut self, counts: Counts) {
        self.coverage = Some(on_large_stack(|| Coverage::from_counts(counts)));
    }

    pub fn runs(&self) -> impl Iterator<Item = (&Case, &Run)> {
        self.cases.iter().flat_map(|case| case.runs.iter().map(move |run| (case, run)))
    }

    pub fn get_total_run_count(&self) -> u64 {
        self.total_run_count.unwrap_or_else(|| self.runs().count() as u64)
    }

    /// Counts the listed runs that have `status`.
    pub fn count_runs(&self, status: Status) -> usize {
        self.runs().filter(|(_, run)| run.verdict.status() == status).count()
    }

    /// Returns the most severe status among all runs.
    pub fn get_status(&self) -> Status {
        self.cases.iter().map(Case::get_status).max().unwrap_or(Status::Passed)
    }
}

impl FromIterator<Case> for Results {
    fn from_iter<I: IntoIterator<Item = Case>>(cases: I) -> Self {
        Self { cases: cases.into_iter().collect(), ..Self::default() }
    }
}

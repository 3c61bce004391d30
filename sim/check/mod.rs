//! Tests a plugin that has no scenarios, by writing some. Each host is a job, since its runs decide what to try next.

mod argument_edits;
mod arguments;
mod base_scenario;
mod bundle;
mod calls;
mod compared_strings;
mod dataflow;
mod guided_arguments;
mod input_errors;
mod lifecycle;
mod load_options;
mod loading;
mod optional_services;
mod package;
mod platforms;
mod prerequisites;
mod route_hints;
mod routes;
mod runner;
mod scaffold;
mod servers;
mod sessions;
mod source_hints;
mod stub_files;
mod summary;
mod tool_retries;
mod trace_queries;
mod upgrade;

use std::{
    io,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use base_scenario::DEFAULT_STUBS_SUMMARY;
pub use bundle::TargetPlugin;
pub use scaffold::{Scaffold, ScaffoldJob};
pub use summary::{Cell, CheckReport, DistinctFinding};

use self::runner::CheckRunner;
use crate::{
    loader::coverage::{Counts, measure_coverage_if},
    runner::{BackendSpec, Case, Job, Runner},
};

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Category {
    Load,
    Tools,
    Cancel,
    Commands,
    Routes,
    BuiltInTools,
    LateServices,
    Presets,
    Sessions,
    Reload,
    Unload,
    Restart,
    Exploration,
    RemovedApis,
    Platforms,
}

impl Category {
    pub const ALL: [(Self, &str); 15] = [
        (Self::Load, "load"),
        (Self::Tools, "each tool"),
        (Self::Cancel, "cancel midway"),
        (Self::Commands, "each command"),
        (Self::Routes, "each route"),
        (Self::BuiltInTools, "built-in tools"),
        (Self::LateServices, "late services"),
        (Self::Presets, "presets, layouts"),
        (Self::Sessions, "sessions"),
        (Self::Reload, "reload"),
        (Self::Unload, "unload"),
        (Self::Restart, "restart"),
        (Self::Exploration, "exploration"),
        (Self::RemovedApis, "removed APIs"),
        (Self::Platforms, "other platforms"),
    ];
}

/// Checks the subject on each of `backends`. Paths in the scenarios that it keeps are relative to `directory`.
pub fn check_plugin(
    subject: TargetPlugin,
    backends: &[BackendSpec],
    output_directory: &Path,
    include_traces: bool,
    runner: &Runner,
) -> io::Result<CheckReport> {
    // The newest host has the most to do, so it starts first.
    let jobs = backends.iter().rev().enumerate().map(|(index, backend)| CheckJob {
        subject: subject.clone(),
        backend: backend.clone(),
        explores: index == 0,
        output_directory: output_directory.to_owned(),
        include_traces,
    });
    let mut reports = runner.run_all(jobs)?;
    reports.reverse();
    Ok(CheckReport::new(subject, backends.iter().map(BackendSpec::get_host).collect(), reports))
}

/// The whole check on one host.
#[derive(Serialize, Deserialize)]
pub struct CheckJob {
    subject: TargetPlugin,
    backend: BackendSpec,
    explores: bool,
    output_directory: PathBuf,
    include_traces: bool,
}

/// The results on one host.
#[derive(Default, Serialize, Deserialize)]
pub struct HostReport {
    runs: Vec<CheckRun>,
    /// What could not be exercised.
    gaps: IndexSet<String>,
    /// The programs and shell commands that were stubbed.
    stubbed_programs: IndexSet<String>,
    counts: Counts,
}

/// A generated scenario and its one run.
#[derive(Serialize, Deserialize)]
struct CheckRun {
    topic: Category,
    case: Case,
    /// The scenario's text, unless it passed.
    yaml: Option<String>,
}

impl Job for CheckJob {
    const NAME: &str = "check";

    type Output = HostReport;

    fn perform(&self) -> HostReport {
        let (report, counts) = measure_coverage_if(true, || self.run_checks());
        HostReport { counts, ..report }
    }
}

impl CheckJob {
    fn run_checks(&self) -> HostReport {
        let mut runner = CheckRunner::new(self);
        if self.subject.rows.is_empty() {
            runner.check_package();
            return runner.report;
        }
        let loaded = runner.check_load();
        if let Some(loaded) = &loaded {
            let representative_calls = runner.check_tools(&loaded.tools);
            runner.check_commands(&loaded.trace);
            runner.check_routes(&loaded.trace);
            let built_in_trace = runner.check_built_in_tools();
            runner.check_hook_cancellation();
            runner.check_late_services(loaded, &representative_calls.working);
            runner.check_presets(&representative_calls.all);
            runner.run_session_scenarios(&representative_calls.all);
            runner.check_reload(&representative_calls.all);
            runner.check_unload(&representative_calls.all);
            runner.check_prerequisites(loaded, &built_in_trace);
            runner.check_restart(&representative_calls.all);
            runner.check_servers();
            if self.explores {
                runner.check_variations(&representative_calls.all);
            }
            runner.check_missing_programs(&representative_calls.all);
            runner.report_missing_effect();
            if self.explores {
                runner.check_mutated_arguments(&loaded.tools, &loaded.trace);
                runner.check_other_platforms();
            }
        }
        runner.check_outdated_apis();
        runner.check_package();
        if loaded.is_some() {
            runner.report_uncalled_listeners();
        }
        runner.report
    }
}

//! The data that reports need about one scenario and its runs.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{FailureContext, simulate, trace_text::format_trace};
use crate::{
    hosts::{HostId, HostVersion},
    loader::Package,
    real,
    scenario::{PluginPath, Scenario, Sources},
    trace::{Timeline, Trace},
    verdict::{Status, Verdict, judge},
};

/// A scenario and its result on each host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// The scenario's file path, or a display name for a generated scenario.
    pub name: String,
    pub description: String,
    pub runs: Vec<Run>,
    /// The source files that the spans of findings refer to.
    pub sources: Sources,
    /// Each plugin's id, and the directory that its stack frames are relative to.
    pub plugins: Vec<(String, PathBuf)>,
    /// The path of the snapshot or pending snapshot that was written.
    pub written_path: Option<PathBuf>,
}

/// One scenario on one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub host: HostId,
    pub digest: u64,
    pub verdict: Verdict,
    /// Present only if a report needs it.
    pub rendered_trace: Option<RenderedTrace>,
    /// Present only if it was requested, and only in the process that made the run.
    #[serde(skip)]
    pub trace: Option<Trace>,
    pub failure_context: FailureContext,
    /// The wall-clock time, if it was measured.
    pub duration: Option<Duration>,
}

/// A trace in the two forms that reports show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenderedTrace {
    pub text: String,
    pub timeline: Timeline,
}

impl Case {
    pub fn new(name: impl Into<String>, scenario: &Scenario, runs: Vec<Run>) -> Self {
        Self {
            name: name.into(),
            description: scenario.description.clone(),
            runs,
            sources: scenario.sources.clone(),
            plugins: scenario
                .plugins
                .iter()
                .map(|plugin| (plugin.id.clone(), find_plugin_root(&plugin.path)))
                .collect(),
            written_path: None,
        }
    }

    /// Runs and evaluates `scenario` on each of `hosts`, without a snapshot. The stack requirement of [`simulate`]
    /// applies.
    pub fn run_on_hosts(
        name: impl Into<String>,
        scenario: &Scenario,
        hosts: &[HostVersion],
        include_traces: bool,
    ) -> Self {
        let runs =
            hosts.iter().map(|&host| Run::from_trace(scenario, host, &simulate(scenario, host, 0), include_traces));
        Self::new(name, scenario, runs.collect())
    }

    /// Returns the most severe status among `runs`.
    pub fn get_status(&self) -> Status {
        self.runs.iter().map(|run| run.verdict.status()).max().unwrap_or(Status::Passed)
    }
}

/// Returns the package root of the plugin at `path`, or the requested path if the package cannot be located.
fn find_plugin_root(path: &PluginPath) -> PathBuf {
    let (PluginPath::Local(requested_path) | PluginPath::Package { from: requested_path, .. }) = path;
    Package::locate(path).map_or_else(|_| requested_path.clone(), |package| package.root.clone())
}

impl Run {
    pub fn new(host: HostId, digest: u64, verdict: Verdict, rendered_trace: Option<RenderedTrace>) -> Self {
        let failure_context = FailureContext::default();
        Self { host, digest, verdict, rendered_trace, trace: None, failure_context, duration: None }
    }

    pub fn from_trace(scenario: &Scenario, host: impl Into<HostId>, trace: &Trace, include_trace: bool) -> Self {
        let host = host.into();
        let mut verdict = judge(scenario, host, trace);
        if let (HostId::Real(_), Some(note)) = (host, &mut verdict.unsupported) {
            note.text = format!("{}: {}", real::UNSUPPORTED_PREFIX, note.text);
        }
        let failure_context = FailureContext::extract(scenario, trace, &mut verdict.findings);
        let rendered_trace =
            include_trace.then(|| RenderedTrace { text: format_trace(trace, host), timeline: trace.to_timeline() });
        Self { failure_context, ..Self::new(host, trace.digest(), verdict, rendered_trace) }
    }
}

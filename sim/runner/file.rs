//! The job of `dsh-sim run`: loads a scenario file, runs it, evaluates the traces and compares the snapshot.

use std::{fs, io, path::PathBuf, time::Instant};

use serde::{Deserialize, Serialize};

use super::{
    BackendSpec, Case, DefaultHosts, Job, Run, is_reported_as_not_run, select_backends,
    trace_text::format_snapshot_text,
};
use crate::{
    hosts::{Exclusion, HostId, HostVersion},
    loader::coverage::{Counts, measure_coverage_if},
    scenario::{self, PluginPath, Preset, Problem, Scenario, Source, Sources, Span},
    trace::Trace,
    verdict::{
        Note, Status,
        snapshot::{self, HostTrace, Mode},
    },
};

/// Options for running scenario files. The default runs every modelled host and skips snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOptions {
    /// A scenario runs on those of these that its `hosts` admit.
    pub backends: Vec<BackendSpec>,
    /// The preset of each `open` step that names none.
    pub preset: Option<Preset>,
    /// Replacement implementations, each with the id of the plugin that it replaces.
    pub replacements: Vec<(String, PluginPath)>,
    /// Only the model has snapshots.
    pub snapshots: Option<Mode>,
    /// Whether each run includes its rendered trace.
    pub include_traces: bool,
    /// Whether each run retains its typed trace.
    pub retains_traces: bool,
    /// Only a scenario whose path or description contains this text runs. Case is ignored.
    pub filter: Option<String>,
    pub measures_coverage: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        let backends = HostVersion::ALL.map(BackendSpec::Model).into();
        Self {
            backends,
            preset: None,
            replacements: Vec::new(),
            snapshots: None,
            include_traces: false,
            retains_traces: false,
            filter: None,
            measures_coverage: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileJob {
    pub path: PathBuf,
    pub options: RunOptions,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileResult {
    /// It has no runs if none of the scenario's hosts was selected.
    pub case: Result<Case, scenario::Error>,
    /// Whether the report lists the scenario as not run, if the case has no runs.
    pub reports_not_run: bool,
    /// The files and directories on disk that the scenario depends on.
    pub inputs: Vec<PathBuf>,
    /// The path of a snapshot that exists although the scenario has `snapshot: false`.
    pub orphan: Option<PathBuf>,
    pub exclusions: Vec<Exclusion>,
    /// Whether [`RunOptions::filter`] excludes the scenario.
    pub is_filtered_out: bool,
    pub counts: Counts,
}

impl Job for FileJob {
    const NAME: &str = "file";

    type Output = FileResult;

    fn perform(&self) -> FileResult {
        self.run_loaded_scenario(scenario::load_replacing(&self.path, &self.options.replacements))
    }
}

impl FileJob {
    /// Runs `loaded`, which stands for the file at `path`.
    pub fn run_loaded_scenario(&self, loaded: Result<Scenario, scenario::Error>) -> FileResult {
        if !self.matches_filter(&loaded) {
            let case = Ok(Case::new(self.path.to_string_lossy(), &Scenario::default(), Vec::new()));
            return FileResult {
                case,
                reports_not_run: false,
                inputs: Vec::new(),
                orphan: None,
                exclusions: Vec::new(),
                is_filtered_out: true,
                counts: Counts::default(),
            };
        }
        let (mut scenario, default_hosts) = match loaded.and_then(|scenario| self.with_default_hosts(scenario)) {
            Ok(loaded) => loaded,
            Err(error) => {
                let inputs = error.problems.iter().map(|problem| problem.source.path.clone()).collect();
                return FileResult {
                    case: Err(error),
                    reports_not_run: false,
                    inputs,
                    orphan: None,
                    exclusions: Vec::new(),
                    is_filtered_out: false,
                    counts: Counts::default(),
                };
            }
        };
        if let Some(preset) = self.options.preset {
            scenario.set_default_preset(preset);
        }
        let backends = default_hosts.filter_backends(&self.options.backends);
        let (case, counts) =
            measure_coverage_if(self.options.measures_coverage, || self.run_on_backends(&scenario, &backends));
        let roots = case.iter().flat_map(|case| &case.plugins).map(|(_, root)| root.clone());
        FileResult {
            reports_not_run: is_reported_as_not_run(&self.options.backends, &scenario),
            inputs: scenario.sources.0.iter().map(|source| source.path.clone()).chain(roots).collect(),
            orphan: (!scenario.snapshot).then(|| snapshot::get_snapshot_path(&self.path)).filter(|path| path.exists()),
            case: case.map_err(|error| self.build_error(format!("cannot use the snapshot {error}"))),
            exclusions: default_hosts.exclusions,
            is_filtered_out: false,
            counts,
        }
    }

    fn matches_filter(&self, loaded: &Result<Scenario, scenario::Error>) -> bool {
        let Some(filter) = &self.options.filter else { return true };
        let normalize = |text: &str| text.to_lowercase().replace('\\', "/");
        let matches = |text: &str| normalize(text).contains(&normalize(filter));
        matches(&self.path.to_string_lossy())
            || match loaded {
                Ok(scenario) => matches(&scenario.description),
                // The description of an invalid scenario is unknown, but it is part of the file's text.
                Err(_) => fs::read(&self.path).is_ok_and(|bytes| matches(&encoding_rs::UTF_8.decode(&bytes).0)),
            }
    }

    fn with_default_hosts(&self, scenario: Scenario) -> Result<(Scenario, DefaultHosts), scenario::Error> {
        let default_hosts = DefaultHosts::for_scenario(&scenario, &self.options.backends);
        Ok((scenario, default_hosts.map_err(|message| self.build_error(message))?))
    }

    fn run_on_backends(&self, scenario: &Scenario, backends: &[BackendSpec]) -> io::Result<Case> {
        let RunOptions { snapshots, include_traces, retains_traces, .. } = &self.options;
        let mode = snapshots.filter(|_| scenario.snapshot);
        let (mut runs, mut traces) = (Vec::new(), Vec::new());
        for backend in select_backends(backends, scenario) {
            let started_at = Instant::now();
            let trace = backend.run_scenario(scenario);
            let run = Run::from_trace(scenario, backend.get_host(), &trace, *include_traces);
            runs.push(Run {
                trace: retains_traces.then(|| trace.clone()),
                duration: Some(started_at.elapsed()),
                ..run
            });
            if let (HostId::Model(host), Some(_)) = (backend.get_host(), mode) {
                traces.push((host, trace));
            }
        }
        let mut case = Case::new(self.path.to_string_lossy(), scenario, runs);
        if let Some(mode) = mode.filter(|_| !traces.is_empty()) {
            self.review_snapshot(scenario, &mut case, &traces, mode)?;
        }
        if case.get_status() == Status::Passed {
            case.sources = Sources::default();
        }
        Ok(case)
    }

    fn build_error(&self, message: String) -> scenario::Error {
        let source = Source { path: self.path.clone(), text: String::new() }.into();
        scenario::Error { problems: vec![Problem { source, place: Span::default(), message, help: None }] }
    }

    fn review_snapshot(
        &self,
        scenario: &Scenario,
        case: &mut Case,
        traces: &[(HostVersion, Trace)],
        mode: Mode,
    ) -> io::Result<()> {
        let texts: Vec<_> =
            traces.iter().map(|(host, trace)| format_snapshot_text(scenario, &self.path, *host, trace)).collect();
        let legacy_trace_formatters: Vec<_> = traces.iter().map(|(_, trace)| || trace.to_format_1_text()).collect();
        let find_run = |case: &Case, host: HostVersion| {
            case.runs.iter().position(|run| run.host == host).expect("only hosts that ran are reviewed")
        };
        let host_traces =
            traces.iter().zip(&texts).zip(&legacy_trace_formatters).map(|((&(host, _), text), formatter)| {
                let status = case.runs[find_run(case, host)].verdict.status();
                HostTrace { host, status, text, get_format_1_text: formatter }
            });
        let mut review =
            snapshot::review_snapshot(&self.path, &scenario.hosts, &host_traces.collect::<Vec<_>>(), mode)?;
        if snapshot::is_pass_forced() {
            let ignored_findings = review.findings.drain(..);
            review.notes.extend(
                ignored_findings.map(|(host, finding)| (host, format!("{finding}, which INSTA_FORCE_PASS ignores"))),
            );
        }
        for (host, finding) in review.findings {
            let index = find_run(case, host);
            case.runs[index].verdict.findings.push(finding);
        }
        for (host, text) in review.notes {
            let index = find_run(case, host);
            case.runs[index].verdict.notes.push(Note { plugin: None, site: None, text });
        }
        case.written_path = review.written;
        Ok(())
    }
}

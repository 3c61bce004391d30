//! Options and helpers that the commands share.

use std::{
    env, fs,
    num::NonZeroUsize,
    path::{Path, PathBuf, is_separator},
    thread,
    time::Duration,
};

use clap::{Args, value_parser};

use super::{CliResult, ExitStatus};
use crate::{
    hosts::{DshVersion, HostId, HostRange, HostVersion, is_admitted, select_modelled_hosts},
    real::{Installation, RealDsh, ReleaseSpec, find_release, list_releases},
    report,
    runner::{BackendSpec, Results, Runner, Shard, Workers, discover_scenarios},
    scenario::is_yaml,
    verdict::Status,
};

pub(super) const DEFAULT_TIMEOUT_SECONDS: u32 = 60;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Shared options")]
pub(super) struct SharedOptions {
    /// Run only on this host, DSH tag or semver range; may be repeated
    #[arg(long = "host", value_name = "RANGE", value_parser = str::parse::<HostRange>)]
    hosts: Vec<HostRange>,
    /// Use a real DSH: a project, global install or profile, or a version from `dsh-sim install VERSION`
    #[arg(long, value_name = "PATH|VERSION")]
    pub dsh: Option<String>,
    /// The number of parallel runs [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run only shard I of N, counted from 1
    #[arg(long, value_name = "I/N", default_value = "1/1", hide_default_value = true)]
    pub shard: Shard,
    /// The wall-clock time after which a run is stopped and fails as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = parse_report_path)]
    junit: Option<PathBuf>,
    /// Also write an HTML report with timelines, findings and snapshot diffs
    #[arg(long, value_name = "FILE", value_parser = parse_report_path)]
    html: Option<PathBuf>,
    /// Write the plugins' line, branch and function coverage as lcov, and print a summary
    #[arg(long, value_name = "FILE", value_parser = parse_report_path)]
    pub coverage: Option<PathBuf>,
}

/// More workers than this would only use up memory and file descriptors.
const MAX_JOBS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Whether the file is of a kind that runs read: a scenario, a snapshot or a plugin's source.
pub(super) fn is_input(path: &Path) -> bool {
    const INPUT_FILE_EXTENSIONS: [&str; 8] = ["snap", "json", "js", "mjs", "cjs", "ts", "mts", "cts"];
    is_yaml(path)
        || path.extension().is_some_and(|extension| INPUT_FILE_EXTENSIONS.iter().any(|known| extension == *known))
}

/// Rejects input files: in `run --html scenarios/*.yaml`, the shell makes the first scenario the report path.
fn parse_report_path(text: &str) -> Result<PathBuf, &'static str> {
    match Path::new(text) {
        path if is_input(path) => {
            Err("the report would replace a scenario or a source file; name an .html, .xml or .lcov file")
        }
        path if path.is_dir() || text.ends_with(is_separator) => {
            Err("the report path is a directory; expected an .html, .xml or .lcov file")
        }
        path => Ok(path.into()),
    }
}

/// Validates the path before the command starts, so that a long search does not fail when it saves its results.
pub(super) fn parse_output_directory(text: &str) -> Result<PathBuf, String> {
    match Path::new(text).ancestors().find(|path| path.is_file()) {
        Some(file) => Err(format!("{} is a file, and not a directory", file.display())),
        None => Ok(text.into()),
    }
}

impl SharedOptions {
    /// The options of a request of the JavaScript API.
    pub fn new(hosts: Vec<HostRange>, dsh: Option<String>, timeout_seconds: u32) -> Self {
        Self { hosts, dsh, timeout: timeout_seconds, ..Self::default() }
    }

    pub fn get_job_count(&self) -> NonZeroUsize {
        self.jobs.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN).min(MAX_JOBS)
    }

    /// Whether `--host` or `--dsh` is given.
    pub fn has_host_selection(&self) -> bool {
        !self.hosts.is_empty() || self.dsh.is_some()
    }

    /// The real DSH of `--dsh`, or else the modelled hosts that `--host` selects.
    pub fn find_backends(&self) -> CliResult<Vec<BackendSpec>> {
        if self.dsh.is_some() {
            return Ok(vec![BackendSpec::Real(self.find_real_dsh()?)]);
        }
        if let Some(range) = self.hosts.iter().find(|range| !HostVersion::ALL.iter().any(|&host| range.admits(host))) {
            let names = HostVersion::ALL.map(HostVersion::name).join(", ");
            let help = "use `--dsh` to run on a real DSH";
            return Err(format!("`--host {range}` admits none of the modelled hosts {names}\n{help}").into());
        }
        Ok(select_modelled_hosts(&self.hosts).into_iter().map(BackendSpec::Model).collect())
    }

    /// The real DSH of `--dsh`, or else the pinned packages. `--host` must admit its version.
    pub fn find_real_dsh(&self) -> CliResult<RealDsh> {
        let (program, timeout) = (env::current_exe()?, Duration::from_secs(self.timeout.into()));
        let real = match &self.dsh {
            Some(dsh) => RealDsh::new(find_installation(dsh)?, program, timeout)?,
            None => RealDsh::find(program, timeout)?,
        };
        let version = real.installation.version;
        if !is_admitted(&self.hosts, HostId::Real(version)) {
            return Err(format!("nothing is selected: the real DSH is {version}, which `--host` excludes").into());
        }
        Ok(real)
    }

    pub fn build_runner(&self, backends: &[BackendSpec]) -> CliResult<Runner> {
        let workers = self.build_workers()?;
        Ok(if backends.iter().any(BackendSpec::is_real) {
            Runner::Threads(workers.count)
        } else {
            Runner::Workers(workers)
        })
    }

    fn build_workers(&self) -> CliResult<Workers> {
        let reports = [("--junit", &self.junit), ("--html", &self.html), ("--coverage", &self.coverage)];
        for (index, (option, path)) in reports.iter().enumerate().filter(|(_, (_, path))| path.is_some()) {
            if let Some((other_option, _)) = reports[index + 1..].iter().find(|(_, other_path)| other_path == path) {
                return Err(format!("`{option}` and `{other_option}` name the same file").into());
            }
        }
        let timeout = Duration::from_secs(self.timeout.into());
        Ok(Workers { program: env::current_exe()?, count: self.get_job_count(), timeout })
    }

    /// Whether a report needs each run's rendered trace.
    pub fn needs_traces(&self) -> bool {
        self.html.is_some()
    }

    /// Writes every requested report. With `print_traces`, standard output includes the traces.
    pub fn write_reports(&self, results: &Results, print_traces: bool) -> CliResult {
        self.write_reports_with(results, print_traces, || report::render_terminal(results, print_traces))
    }

    /// Like [`write_reports`](Self::write_reports), but `terminal` builds the text for standard output.
    pub fn write_reports_with(
        &self,
        results: &Results,
        print_traces: bool,
        terminal: impl FnOnce() -> String,
    ) -> CliResult {
        let is_github_actions = report::is_github_actions();
        let escape = |text: String| if is_github_actions { report::escape_workflow_commands(&text) } else { text };
        report::print_stderr(&escape(report::render_problems(&results.problems)));
        report::print_stdout(&escape(if self.json { report::render_json(results, print_traces) } else { terminal() }))?;
        report::print_stderr(&escape(format_real_dsh_hint(results).unwrap_or_default()));
        if is_github_actions {
            report::print_stderr(&report::render_annotations(results));
        }
        self.junit.iter().try_for_each(|path| write_file(path, &report::render_junit(results)))?;
        self.html.iter().try_for_each(|path| write_file(path, &report::render_html(results)))?;
        if let (Some(path), Some(coverage)) = (&self.coverage, &results.coverage) {
            write_file(path, &report::render_lcov(coverage))?;
        }
        Ok(ExitStatus::from(results))
    }
}

/// If the model could not judge a run and nothing failed, the current command line with `--dsh` in place of `--host`.
fn format_real_dsh_hint(results: &Results) -> Option<String> {
    if results.real.is_some() || results.conform || results.get_status() != Status::Unsupported {
        return None;
    }
    let (_, run) = results.runs().find(|(_, run)| run.verdict.unsupported.is_some())?;
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let (version, mut words) = (run.host.get_version().as_str(), Vec::new());
    while let Some(argument) = arguments.next() {
        if argument == "--host" || argument == "--shard" {
            arguments.next();
        } else if !argument.starts_with("--host=") && !argument.starts_with("--shard=") {
            words.push(report::quote_shell_argument(&argument));
        }
    }
    let separator_index = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.insert(separator_index, format!("--dsh {version}"));
    Some(format!("To run this on a real DSH:\n  dsh-sim install {version}\n  dsh-sim {}\n", words.join(" ")))
}

/// The installation that the value of `--dsh` names: an existing directory, or else a release in the cache.
fn find_installation(dsh: &str) -> CliResult<Installation> {
    let release = dsh.parse::<ReleaseSpec>().ok().filter(|_| !Path::new(dsh).is_dir());
    let Some(release) = release else { return Ok(Installation::find(Path::new(dsh))?) };
    let Some(directory) = find_release(&release) else {
        let mut message = format!("`{dsh}` is neither a directory nor an installed DSH version\n");
        message += &format!("to install that version, run `dsh-sim install {dsh}`");
        let installed: Vec<_> = list_releases().into_iter().map(DshVersion::as_str).collect();
        message.extend((!installed.is_empty()).then(|| format!("; installed: {}", installed.join(", "))));
        return Err(message.into());
    };
    Ok(Installation::find(&directory)?)
}

pub(super) fn write_file(path: &Path, text: &str) -> CliResult<()> {
    let result = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    result.map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// Returns the scenario files in `paths`, or an error if there is none.
pub(super) fn find_scenario_files(paths: &[PathBuf]) -> CliResult<Vec<PathBuf>> {
    const NO_SCENARIO_HINT: &str = "`dsh-sim new PLUGIN` writes a first one, and `dsh-sim check PLUGIN` needs none";
    if paths == [Path::new("scenarios")] && !paths[0].exists() {
        return Err(format!("there is no `scenarios` directory here; name a scenario\n{NO_SCENARIO_HINT}").into());
    }
    let files = discover_scenarios(paths)?;
    if files.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        return Err(format!("there is no scenario (.yaml or .yml) in {}\n{NO_SCENARIO_HINT}", paths.join(", ")).into());
    }
    Ok(files)
}

/// The error for a command in which no scenario admits any of `backends`.
pub(super) fn format_empty_selection(backends: &[BackendSpec], not_run: &[String]) -> String {
    let hosts: Vec<_> = backends.iter().map(|backend| backend.get_host().name()).collect();
    let message = format!("nothing is selected: no scenario lists the host {}", hosts.join(" or "));
    match not_run.first().filter(|_| !backends.iter().any(BackendSpec::is_real)) {
        Some(name) => format!("{message}\n{name} was not run: its `hosts` admit no modelled host; use `--dsh`"),
        None => message,
    }
}

/// The version of the real DSH among `backends`.
pub(super) fn get_real_dsh_version(backends: &[BackendSpec]) -> Option<DshVersion> {
    backends.iter().find(|backend| backend.is_real()).map(|backend| backend.get_host().get_version())
}

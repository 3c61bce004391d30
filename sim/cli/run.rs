//! `dsh-sim run`.

use std::{
    env,
    num::NonZeroUsize,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use clap::{
    ArgGroup, Args,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};
use indexmap::IndexSet;

use super::{
    CliResult, ExitStatus, SharedOptions,
    last_failures::{LastFailures, normalize_path},
    shared::{find_scenario_files, format_empty_selection, get_real_dsh_version},
    watch::Watcher,
};
use crate::{
    loader::coverage::Counts,
    report::{self, Progress},
    runner::{BackendSpec, FileJob, Results, RunOptions, Runner, Shard, find_orphan_snapshots},
    scenario::{self, PluginPath, Preset, suggest_name},
    verdict::{Status, snapshot::Mode},
};

const MAX_BATCH_SIZE: usize = 32;
const DEFAULT_SCENARIO_DIRECTORY: &str = "scenarios";

#[derive(Args)]
#[command(group = ArgGroup::new("real_dsh").args(["dsh", "real"]).multiple(true))]
pub(super) struct Arguments {
    /// Scenario files, or directories of them [default: scenarios]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the scenarios whose path or description contains this text, in any case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    filter: Option<String>,
    /// Run only the scenarios that did not pass when they last ran from this directory
    #[arg(long)]
    failed: bool,
    /// Stop at the first scenario that fails or is invalid
    #[arg(long, conflicts_with = "update")]
    bail: bool,
    /// With a real DSH, wait for a debugger on 127.0.0.1 before each scenario [default port: 9229]
    #[arg(long, value_name = "PORT", requires = "real_dsh")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "9229")]
    inspect: Option<u16>,
    /// Accept new and changed snapshots
    #[arg(long, short, conflicts_with_all = ["dsh", "preset"])]
    update: bool,
    /// Print each run's trace and timeline
    #[arg(long)]
    trace: bool,
    /// Run on the pinned real DSH of `dsh-sim install`, without snapshots
    #[arg(long, conflicts_with_all = ["update", "watch"])]
    real: bool,
    /// Use this preset for each `open` that names none, and skip snapshots
    #[arg(long, value_name = "NAME", value_parser = build_preset_parser())]
    preset: Option<Preset>,
    /// Replace a plugin with another implementation, and skip snapshots; may be repeated
    #[arg(long = "plugin", value_name = "ID=PATH", value_parser = parse_replacement)]
    replacements: Vec<(String, PluginPath)>,
    /// Run again whenever a scenario, snapshot or plugin changes
    #[arg(long, short, conflicts_with_all = ["json", "dsh"])]
    watch: bool,
    #[command(flatten)]
    shared: SharedOptions,
}

fn build_preset_parser() -> impl TypedValueParser<Value = Preset> {
    PossibleValuesParser::new(Preset::ALL.map(Preset::name))
        .try_map(|name| Preset::from_name(&name).ok_or("unknown preset"))
}

fn parse_replacement(text: &str) -> Result<(String, PluginPath), String> {
    let (id, path) =
        text.split_once('=').ok_or("expected ID=PATH: a plugin's id, `=`, and the path of its replacement")?;
    let directory = env::current_dir().map_err(|error| error.to_string())?;
    Ok((id.to_owned(), PluginPath::find(path, &directory)?))
}

pub(super) fn execute(arguments: &Arguments) -> CliResult {
    if arguments.update && !arguments.replacements.is_empty() {
        report::print_stderr(&report::render_warning(
            "`--update` has no effect, since `--plugin` leaves snapshots out",
        ));
    }
    if !arguments.watch {
        return arguments.run_once(drop);
    }
    let mut watcher = Watcher::new(&arguments.get_paths());
    loop {
        ExitStatus::from_result(arguments.run_once(|inputs| watcher.add_inputs(inputs)));
        report::print_stderr("Watching for changes. Ctrl-C stops.\n");
        report::print_stderr(&format!("\n{} changed.\n\n", report::format_path(&watcher.wait_for_change())));
    }
}

impl Arguments {
    fn get_paths(&self) -> Vec<PathBuf> {
        if self.paths.is_empty() { vec![DEFAULT_SCENARIO_DIRECTORY.into()] } else { self.paths.clone() }
    }

    fn find_backends(&self) -> CliResult<Vec<BackendSpec>> {
        match self.real || self.shared.dsh.is_some() {
            true => Ok(vec![BackendSpec::Real(self.shared.find_real_dsh()?.with_inspector(self.inspect))]),
            false => self.shared.find_backends(),
        }
    }

    /// The recorded failures among `paths`, or all of them if there are no `paths`.
    fn find_failed_files(&self, last_failures: &LastFailures, backends: &[BackendSpec]) -> CliResult<Vec<PathBuf>> {
        let failed_files = last_failures.list_files(backends);
        let mut files = if self.paths.is_empty() {
            Vec::from_iter(failed_files.clone())
        } else {
            find_scenario_files(&self.paths)?
        };
        files.retain(|path| failed_files.contains(&normalize_path(path)));
        match files.is_empty() {
            true => Err("nothing is selected: `--failed` has no recorded failure for these paths and options".into()),
            false => Ok(files),
        }
    }

    fn run_once(&self, mut on_inputs: impl FnMut(Vec<PathBuf>) + Send) -> CliResult {
        let (paths, backends) = (self.get_paths(), self.find_backends()?);
        let mut last_failures = LastFailures::load(&(self.preset, &self.replacements));
        let files =
            if self.failed { self.find_failed_files(&last_failures, &backends)? } else { find_scenario_files(&paths)? };
        let selected: Vec<_> = self.shared.shard.select(&files).collect();
        let real = get_real_dsh_version(&backends);
        let has_snapshots = real.is_none() && self.replacements.is_empty() && self.preset.is_none();
        let options = RunOptions {
            backends: backends.clone(),
            preset: self.preset,
            replacements: self.replacements.clone(),
            snapshots: has_snapshots.then(|| Mode::from_env(self.update)).transpose()?,
            include_traces: self.trace || self.shared.needs_traces(),
            retains_traces: false,
            filter: self.filter.clone(),
            measures_coverage: self.shared.coverage.is_some(),
        };
        let (mut results, mut progress) =
            (Results { real, ..Results::default() }, Progress::new(selected.len() as u64));
        let job = |path: &&PathBuf| FileJob { path: path.to_path_buf(), options: options.clone() };
        // Each worker still gets many batches, so that a slow one does not leave the others idle.
        let max_batch_size = if real.is_some() || self.bail { 1 } else { MAX_BATCH_SIZE };
        let batch_size =
            (selected.len() / (self.shared.get_job_count().get() * MAX_BATCH_SIZE)).clamp(1, max_batch_size);
        let has_stopped_on_failure = AtomicBool::new(false);
        let batches = selected.chunks(batch_size).map(|paths| paths.iter().map(job).collect::<Vec<_>>());
        let runner = match self.inspect {
            // The runs share one port.
            Some(_) => Runner::Threads(NonZeroUsize::MIN),
            None => self.shared.build_runner(&backends)?,
        };
        let (mut pending_paths, mut has_filter_match, mut counts) = (selected.iter(), false, Counts::default());
        runner.run_each(batches.take_while(|_| !has_stopped_on_failure.load(Ordering::Relaxed)), |outcomes| {
            // Results after the first failure are dropped, so that the report is the same for any `--jobs`.
            for mut outcome in outcomes.into_iter().take_while(|_| !has_stopped_on_failure.load(Ordering::Relaxed)) {
                on_inputs(std::mem::take(&mut outcome.inputs));
                last_failures.update(pending_paths.next().expect("each file has one result"), &backends, &outcome);
                let is_failure = outcome.case.as_ref().map_or(true, |case| case.get_status() == Status::Failed);
                has_stopped_on_failure.store(self.bail && is_failure, Ordering::Relaxed);
                has_filter_match |= !outcome.is_filtered_out;
                counts.add(&outcome.counts);
                results.add(outcome);
                progress.advance(1);
            }
        })?;
        drop(progress);
        if options.measures_coverage {
            results.set_coverage(counts);
        }
        // A read-only cache must not change the result of a run.
        last_failures.save().ok();
        results.skipped_file_count = pending_paths.len();
        if !self.failed {
            results.orphans.extend(find_orphan_snapshots(&paths, &files));
        }
        if let Some(filter) = self.filter.as_ref().filter(|_| !has_filter_match && !selected.is_empty()) {
            return Err(format!("nothing is selected: no scenario's path or description contains `{filter}`").into());
        }
        if results.problems.is_empty() && results.skipped_file_count == 0 {
            self.check_selection(&results, &backends, &files, selected.is_empty())?;
        }
        self.shared.write_reports(&results, self.trace)
    }

    /// An option that selects nothing must not look like a pass.
    fn check_selection(
        &self,
        results: &Results,
        backends: &[BackendSpec],
        files: &[PathBuf],
        shard_is_empty: bool,
    ) -> CliResult<()> {
        if shard_is_empty {
            return Err("nothing is selected: there are fewer scenarios than shards".into());
        }
        if results.cases.is_empty() {
            return Err(format_empty_selection(backends, &results.not_run).into());
        }
        let mut ids: IndexSet<_> =
            results.cases.iter().flat_map(|case| &case.plugins).map(|(id, _)| id.clone()).collect();
        if self.shared.shard != Shard::default() && self.replacements.iter().any(|(id, _)| !ids.contains(id)) {
            // The plugin may be in another shard's scenarios.
            let scenarios = files.iter().filter_map(|path| scenario::load_replacing(path, &self.replacements).ok());
            ids.extend(scenarios.flat_map(|scenario| scenario.plugins).map(|plugin| plugin.id));
        }
        let Some((id, _)) = self.replacements.iter().find(|(id, _)| !ids.contains(id.as_str())) else { return Ok(()) };
        let hint = match suggest_name(id, ids.iter().map(String::as_str)) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None => format!("their plugins are [{}]", Vec::from_iter(ids).join(", ")),
        };
        Err(format!("no selected scenario has a plugin with the id `{id}`; {hint}").into())
    }
}

//! `dsh-sim new`.

use std::{
    fs::{self, File},
    io::Write,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;

use super::{CliResult, ExitStatus, check::PluginArguments};
use crate::{
    check::{Scaffold, ScaffoldJob},
    report,
    runner::{DefaultHosts, FileJob, Results, RunOptions, Runner, Workers},
    scenario::is_yaml,
    verdict::{
        Status,
        snapshot::{self, Mode},
    },
};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: PluginArguments,
    /// The path of the new scenario [default: scenarios/ID.yaml]
    #[arg(long, value_name = "FILE", value_parser = parse_scenario_path)]
    out: Option<PathBuf>,
}

fn parse_scenario_path(text: &str) -> Result<PathBuf, &'static str> {
    is_yaml(Path::new(text)).then(|| text.into()).ok_or("name a .yaml file, such as scenarios/first.yaml")
}

pub(super) fn execute(Arguments { target, out }: &Arguments) -> CliResult {
    let subject = target.find_plugin()?;
    if subject.rows.is_empty() {
        let reason = subject.package.defects.first().or(subject.package.unsupported.as_ref());
        return Err(format!("there is no plugin to load: {}", reason.map_or("", String::as_str)).into());
    }
    let stem = subject.rows[0].id.replace(['/', '\\', ':'], "-");
    let path = out
        .clone()
        .unwrap_or_else(|| Path::new("scenarios").join(format!("{}.yaml", stem.trim_start_matches(['_', '.']))));
    if let Some(existing) =
        [path.clone(), snapshot::get_snapshot_path(&path)].iter().find(|path| path.symlink_metadata().is_ok())
    {
        return Err(format!("{} already exists; name another file with --out", report::format_path(existing)).into());
    }
    let output_directory = path.parent().unwrap_or(Path::new("")).to_owned();
    let workers =
        Workers { program: std::env::current_exe()?, count: NonZeroUsize::MIN, timeout: Duration::from_secs(60) };
    let default_hosts = DefaultHosts::for_plugins(&subject.plugins())?;
    for exclusion in &default_hosts.exclusions {
        report::print_stderr(&report::render_warning(&exclusion.to_string()));
    }
    let job = ScaffoldJob { subject, hosts: default_hosts.list_hosts(), output_directory: output_directory.clone() };
    let runner = Runner::Workers(workers);
    let Scaffold { yaml, case, caveats } = runner.run_all([job])?.remove(0);
    if case.get_status() != Status::Passed {
        let results = Results::from_iter([case]);
        report::print_stdout(&report::render_terminal(&results, false))?;
        report::print_stderr(&report::render_error(
            "nothing was written, since the plugin does not complete a turn on any host",
        ));
        return Ok(ExitStatus::from(&results));
    }

    let written =
        fs::create_dir_all(&output_directory).and_then(|()| File::create_new(&path)?.write_all(yaml.as_bytes()));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    let options = RunOptions { snapshots: Some(Mode::Update), ..RunOptions::default() };
    let outcome = runner.run_all([vec![FileJob { path: path.clone(), options }]])?.remove(0).remove(0);
    let snapshot = outcome.case.map_err(|error| error.to_string())?.written_path;

    caveats.iter().for_each(|caveat| report::print_stderr(&report::render_warning(caveat)));
    let files: String =
        [&path].into_iter().chain(&snapshot).map(|file| format!("wrote {}\n", report::format_path(file))).collect();
    let hint = "It expects the plugin's current behaviour, so review it. Then run it with";
    report::print_stdout(&format!("{files}{hint} `dsh-sim run {}`.\n", report::format_path(&path)))?;
    Ok(ExitStatus::Passed)
}

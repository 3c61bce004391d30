//! `dsh-sim conform`.

use std::path::{Path, PathBuf};

use clap::{Args, value_parser};

use super::{
    CliResult, ExitStatus, SharedOptions,
    shared::{find_scenario_files, parse_output_directory, write_file},
};
use crate::{
    conform::{self, ConformCase, Options, Reference, write_probe},
    hosts::{HostVersion, libraries},
    real::Error,
    report::{self, Progress},
    runner::Results,
    scenario::{choose_output_path, to_yaml},
    verdict::Status,
};

#[derive(Args)]
#[command(mut_arg("coverage", |option| option.hide(true)))]
pub(super) struct Arguments {
    /// Scenario files, or directories of them [default: scenarios, unless --random is given]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also compare this many generated scenarios
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=100_000))]
    random: Option<u64>,
    /// The seed of the first generated scenario; it increases by 1 for each further scenario
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Save each generated scenario whose traces differ in this directory
    #[arg(long, value_name = "DIR", value_parser = parse_output_directory)]
    out: Option<PathBuf>,
    /// Also save the real DSH's traces in this directory, for --replay
    #[arg(long, value_name = "DIR", value_parser = parse_output_directory)]
    record: Option<PathBuf>,
    /// Compare with the traces that --record saved in this directory, without Node
    #[arg(long, value_name = "DIR", conflicts_with_all = ["record", "dsh"])]
    replay: Option<PathBuf>,
    /// Print the traces of both hosts
    #[arg(long)]
    trace: bool,
    #[command(flatten)]
    shared: SharedOptions,
}

pub(super) fn execute(arguments: &Arguments) -> CliResult {
    let Arguments { paths, random, seed, out, record, replay, trace, shared } = arguments;
    if shared.coverage.is_some() {
        return Err("`conform` does not measure coverage; use `--coverage` with `run`, `check` or `explore`".into());
    }
    let files = match (paths.is_empty(), random) {
        (true, Some(_)) => Vec::new(),
        (true, None) => find_scenario_files(&["scenarios".into()])?,
        (false, _) => find_scenario_files(paths)?,
    };
    let real = replay.is_none().then(|| shared.find_real_dsh()).transpose()?;
    let (reference, hosts) = match (&real, replay) {
        (Some(dsh), _) => {
            let version = dsh.installation.version;
            let Some(host) = HostVersion::find_for_version(version) else {
                let hosts = HostVersion::ALL.map(HostVersion::name).join(", ");
                let help = "`run`, `check` and `explore` work on it with `--dsh`";
                report::print_stderr(&report::render_error(&format!(
                    "there is no model of DSH {version} to compare with; the modelled hosts are {hosts}\n{help}"
                )));
                return Ok(ExitStatus::Unsupported);
            };
            (Reference::Real { dsh, recording_directory: record.as_deref() }, vec![host])
        }
        (None, directory) => {
            let directory = directory.as_deref().expect("without a real DSH, `--replay` is given");
            if !directory.is_dir() {
                return Err(format!("`--replay {}` is not a directory", directory.display()).into());
            }
            let versions = shared.find_backends()?.into_iter().map(|backend| backend.get_host().get_version());
            (Reference::Recorded(directory), versions.filter_map(HostVersion::find_for_version).collect())
        }
    };
    let probe = match random {
        None => PathBuf::new(),
        Some(_) => {
            let cache = libraries::get_cache_directory().ok_or(Error::NoCache)?.join("probes");
            let output_directory = out.as_ref().unwrap_or(&cache);
            write_probe(output_directory)
                .map_err(|error| format!("cannot write to {}: {error}", output_directory.display()))?
        }
    };
    let list_conform_cases = |host| -> Vec<_> {
        let seeds = (0..random.unwrap_or(0)).map(|index| seed.wrapping_add(index));
        let generated = seeds.map(|seed| ConformCase::Random { seed, host, probe: probe.clone() });
        let subjects: Vec<_> = files.iter().cloned().map(ConformCase::File).chain(generated).collect();
        shared.shard.select(&subjects).cloned().collect()
    };
    let cases_by_host: Vec<_> = hosts.iter().map(|&host| (host, list_conform_cases(host))).collect();

    let mut progress = Progress::new(cases_by_host.iter().map(|(_, subjects)| subjects.len() as u64).sum());
    let mut results = Results { conform: true, ..Results::default() };
    for (host, subjects) in cases_by_host {
        let options = Options {
            runner: &shared.build_runner(&[host.into()])?,
            host,
            reference,
            jobs: shared.get_job_count(),
            include_traces: *trace || shared.needs_traces(),
        };
        let mut host_results = conform::conform(&subjects, &options, || progress.advance(1))?;
        if let Some(output_directory) = out {
            save_differing_scenarios(&subjects, &mut host_results, output_directory)?;
        }
        results.cases.extend(host_results.cases);
        results.problems = host_results.problems;
        if hosts.len() == 1 {
            (results.real, results.not_run) = (host_results.real, host_results.not_run);
        }
    }
    drop(progress);
    if results.cases.is_empty() && results.problems.is_empty() {
        let hosts: Vec<_> = hosts
            .iter()
            .map(|host| real.as_ref().map_or(host.name(), |dsh| dsh.installation.version.as_str()))
            .collect();
        return Err(format!("nothing is selected: no scenario lists the host {}", hosts.join(" or ")).into());
    }
    shared.write_reports(&results, *trace)
}

fn save_differing_scenarios(subjects: &[ConformCase], results: &mut Results, output_directory: &Path) -> CliResult<()> {
    for case in results.cases.iter_mut().filter(|case| case.get_status() != Status::Passed) {
        let Some(subject) = subjects.iter().find(|subject| subject.is_random() && subject.name() == case.name) else {
            continue;
        };
        let yaml = to_yaml(&subject.load_scenario()?, &output_directory.canonicalize()?);
        let path = choose_output_path(output_directory, &case.name, &yaml);
        write_file(&path, &yaml)?;
        case.written_path = Some(path);
    }
    Ok(())
}

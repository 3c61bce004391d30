//! `dsh-sim explore`.

use std::{
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::{Args, value_parser};

use super::{
    CliResult, SharedOptions,
    shared::{find_scenario_files, format_empty_selection, get_real_dsh_version, parse_output_directory, write_file},
};
use crate::{
    explore::{Budget, Campaign, CampaignResult},
    report::{self, Progress},
    runner::{BackendSpec, DefaultHosts, Results, Runner, is_reported_as_not_run, select_backends},
    scenario,
};

const DEFAULT_SIMULATED_RUN_COUNT: u64 = 1000;
/// Each run on a real DSH starts Node.
const DEFAULT_REAL_DSH_RUN_COUNT: u64 = 50;

#[derive(Args)]
pub(super) struct Arguments {
    /// Scenario files, or directories of them
    #[arg(value_name = "PATH", default_value = "scenarios")]
    paths: Vec<PathBuf>,
    /// The number of variations of each scenario, distributed over its hosts [default: 1000, or 50 with --dsh]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 48))]
    runs: Option<u64>,
    /// Run for this duration instead of --runs, such as 30s or 5m
    #[arg(long, value_name = "DURATION", conflicts_with = "runs", value_parser = parse_time_budget)]
    time: Option<Duration>,
    /// The seed of the variations [default: a random one]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// The directory that receives a shrunk scenario for each distinct failure
    #[arg(long, value_name = "DIR", default_value = "explored", value_parser = parse_output_directory)]
    out: PathBuf,
    #[command(flatten)]
    shared: SharedOptions,
}

/// A bare number is seconds, as for `--timeout`.
fn parse_time_budget(text: &str) -> Result<Duration, String> {
    let text_with_unit =
        if text.ends_with(|c: char| c.is_ascii_digit()) { format!("{text}s") } else { text.to_owned() };
    match scenario::parse_duration(&text_with_unit) {
        Ok(0) => Err("the duration must be greater than 0".to_owned()),
        Ok(millis) => Ok(Duration::from_millis(millis)),
        Err(cause) => Err(format!("it {cause}")),
    }
}

pub(super) fn execute(arguments: &Arguments) -> CliResult {
    let Arguments { runs, time, seed, out, shared, .. } = arguments;
    let backends = shared.find_backends()?;
    let mut results = Results { real: get_real_dsh_version(&backends), ..Results::default() };
    let runs =
        runs.unwrap_or(if results.real.is_some() { DEFAULT_REAL_DSH_RUN_COUNT } else { DEFAULT_SIMULATED_RUN_COUNT });
    let campaign = Campaign {
        scenarios: arguments.select_scenarios(&backends, &mut results)?,
        seed: seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 32),
        budget: time.map_or(Budget::Runs(runs), Budget::Time),
        shard: shared.shard,
        output_directory: out.clone(),
        include_traces: shared.needs_traces(),
        measures_coverage: shared.coverage.is_some(),
    };
    // Print the seed first, so that an interrupted exploration can be repeated.
    report::print_stderr(&format!("Exploring with seed {}.\n", campaign.seed));
    let mut explored = explore(&campaign, &shared.build_runner(&backends)?)?;
    results.problems.append(&mut explored.problems);
    if explored.summary.runs == 0 && explored.baseline_failures.is_empty() && results.problems.is_empty() {
        return Err("nothing is selected: there are fewer runs than shards".into());
    }
    explored.failures.iter().try_for_each(|failure| write_file(&failure.shrunk.path, &failure.shrunk.yaml))?;

    if campaign.measures_coverage {
        results.set_coverage(std::mem::take(&mut explored.counts));
    }
    let shrunk = explored.failures.iter().map(|failure| failure.shrunk.case.clone());
    let baseline_run_count: usize = explored.baseline_failures.iter().map(|case| case.runs.len()).sum();
    let results = Results {
        cases: explored.baseline_failures.iter().cloned().chain(shrunk).collect(),
        total_run_count: Some(explored.summary.runs + baseline_run_count as u64),
        extra_json_fields: report::build_exploration_json(&explored, campaign.seed),
        ..results
    };
    let exit = shared.write_reports_with(&results, false, || {
        report::render_exploration(&explored, &results, campaign.seed, shared.dsh.as_deref())
    })?;
    report::print_stderr(&report::render_throughput(&explored));
    Ok(exit)
}

fn explore(campaign: &Campaign, runner: &Runner) -> CliResult<CampaignResult> {
    let (start_time, mut reported_seconds) = (Instant::now(), 0);
    let mut progress = Progress::new(match campaign.budget {
        Budget::Runs(runs) => campaign.shard.estimate_item_count(runs).saturating_mul(campaign.scenarios.len() as u64),
        Budget::Time(time) => time.as_secs().max(1),
    });
    let advance = |runs| match campaign.budget {
        Budget::Runs(_) => progress.advance(runs),
        Budget::Time(_) => {
            let seconds = start_time.elapsed().as_secs();
            progress.advance(seconds - std::mem::replace(&mut reported_seconds, seconds));
        }
    };
    Ok(campaign.explore(runner, advance)?)
}

impl Arguments {
    /// Returns each valid scenario with the `backends` that it admits.
    fn select_scenarios(
        &self,
        backends: &[BackendSpec],
        results: &mut Results,
    ) -> CliResult<Vec<(PathBuf, Vec<BackendSpec>)>> {
        let mut selected = Vec::new();
        for path in find_scenario_files(&self.paths)? {
            match scenario::load(&path) {
                Ok(scenario) => match select_backends(backends, &scenario) {
                    admitted if !admitted.is_empty() => {
                        let default_hosts = DefaultHosts::for_scenario(&scenario, backends);
                        let default_hosts = default_hosts.map_err(|reason| format!("{}: {reason}", path.display()))?;
                        selected.push((path, default_hosts.filter_backends(&admitted)));
                        results.exclusions.extend(default_hosts.exclusions);
                    }
                    _ if is_reported_as_not_run(backends, &scenario) => {
                        results.not_run.push(path.to_string_lossy().into())
                    }
                    _ => {}
                },
                Err(error) => results.problems.extend(error.problems),
            }
        }
        if selected.is_empty() && results.problems.is_empty() {
            return Err(format_empty_selection(backends, &results.not_run).into());
        }
        Ok(selected)
    }
}

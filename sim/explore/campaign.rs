//! Distributes variations over workers, groups the failures by cause, and shrinks one failure of each group.

use std::{
    fs, io,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use indexmap::{IndexMap, IndexSet};

use super::{
    Cause, Summary,
    jobs::{ExploreTarget, ShrinkJob, ShrunkScenario, SkipReason, VariationJob},
};
use crate::{
    hosts::HostId,
    loader::coverage::Counts,
    runner::{BackendSpec, Case, Runner, Shard},
    scenario::Problem,
};

/// The maximum number of variations in one job. Each job repeats the baseline run, which then costs about 1%.
const MODEL_BATCH_SIZE: u64 = 200;
/// The limit on a real DSH, where campaigns are short and must still be spread over the threads.
const REAL_BATCH_SIZE: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub enum Budget {
    /// This many variations of each scenario, in all shards together.
    Runs(u64),
    Time(Duration),
}

pub struct Campaign {
    /// Scenario files, each with a nonempty list of backends that its variations use round-robin.
    pub scenarios: Vec<(PathBuf, Vec<BackendSpec>)>,
    pub seed: u64,
    pub budget: Budget,
    pub shard: Shard,
    /// The directory for shrunk scenarios. It is created only if there is a failure.
    pub output_directory: PathBuf,
    pub include_traces: bool,
    pub measures_coverage: bool,
}

#[derive(Default)]
pub struct CampaignResult {
    pub summary: Summary,
    /// The wall-clock duration of the variations.
    pub elapsed: Duration,
    pub failures: Vec<FailureGroup>,
    /// The scenarios whose baseline run does not pass. They are not varied.
    pub baseline_failures: Vec<Case>,
    pub problems: Vec<Problem>,
    /// The coverage counts of the variations, if they were measured.
    pub counts: Counts,
}

/// All the variations that failed for one cause.
pub struct FailureGroup {
    pub runs: u64,
    /// The rule name, or the name of another cause.
    pub name: &'static str,
    /// The scenario that the shrunk one was a variation of.
    pub source: PathBuf,
    pub shrunk: ShrunkScenario,
}

/// The number of variations that failed for one cause, and the first one with the lowest complexity.
struct PendingFailureGroup {
    runs: u64,
    target: ExploreTarget,
    index: u64,
    complexity: usize,
}

impl Campaign {
    /// Calls `progress` with the run count of each batch.
    pub fn explore(&self, runner: &Runner, mut progress: impl FnMut(u64) + Send) -> io::Result<CampaignResult> {
        let (mut explored, mut groups, start_time) = (CampaignResult::default(), IndexMap::new(), Instant::now());
        let skipped = Mutex::new(IndexSet::new());
        let is_active =
            |path: &PathBuf, host| !skipped.lock().expect("the lock is not poisoned").contains(&(path.clone(), host));
        let jobs = self.generate_jobs(is_active);
        runner.run_each(jobs, |(target, batch, counts)| match batch {
            Ok(batch) => {
                explored.counts.add(&counts);
                progress(batch.summary.runs);
                explored.summary.add(batch.summary);
                for (cause, complexity, index) in batch.failures {
                    // These findings name no plugin, so the group key also includes the scenario or its plugin ids.
                    let scope = match cause {
                        Cause::Assertion { .. } => vec![target.path.to_string_lossy().into_owned()],
                        Cause::NotRecovered { .. } => batch.plugins.clone(),
                        _ => Vec::new(),
                    };
                    let build_group = |runs| PendingFailureGroup { runs, target: target.clone(), index, complexity };
                    let group = groups.entry((cause, scope)).or_insert_with(|| build_group(0));
                    if complexity < group.complexity {
                        *group = build_group(group.runs);
                    }
                    group.runs += 1;
                }
            }
            Err(skip_reason) => {
                if skipped.lock().expect("the lock is not poisoned").insert((target.path, target.backend.get_host())) {
                    explored.counts.add(&counts);
                    explored.record_skip(skip_reason);
                }
            }
        })?;
        explored.elapsed = start_time.elapsed();
        self.shrink(runner, groups.into_iter().map(|((cause, _), group)| (cause, group)).collect(), &mut explored)?;
        Ok(explored)
    }

    /// Cycles through the scenarios, so that each gets a share of a time budget.
    fn generate_jobs(
        &self,
        is_active: impl Fn(&PathBuf, HostId) -> bool + Copy + Send,
    ) -> impl Iterator<Item = VariationJob> + Send {
        let (runs, deadline) = match self.budget {
            Budget::Runs(runs) => (runs, None),
            Budget::Time(time) => (u64::MAX, Some(SystemTime::now() + time)),
        };
        // Short rounds first, or a small budget of time would be spent on the first scenarios alone.
        let has_real_backend = self.scenarios.iter().flat_map(|(_, backends)| backends).any(BackendSpec::is_real);
        let batch_size = if has_real_backend { REAL_BATCH_SIZE } else { MODEL_BATCH_SIZE };
        let first = if deadline.is_some() { 4 } else { batch_size };
        let rounds = std::iter::successors(Some(0..first), move |last: &std::ops::Range<u64>| {
            Some(last.end..last.end + last.end.min(batch_size))
        });
        let targets = move || {
            self.scenarios
                .iter()
                .flat_map(|(path, hosts)| (0..hosts.len()).map(move |host_index| (path, hosts, host_index)))
        };
        let has_remaining_runs = move |start: u64| {
            targets().any(|(path, hosts, host_index)| {
                is_active(path, hosts[host_index].get_host()) && start * (hosts.len() as u64) < runs
            })
        };
        let jobs = rounds.take_while(move |round| has_remaining_runs(round.start)).flat_map(move |round| {
            targets().filter(move |(path, hosts, host_index)| is_active(path, hosts[*host_index].get_host())).map(
                move |(path, hosts, host_index)| {
                    // Each shard has its share of every host.
                    let shard_positions = round
                        .clone()
                        .filter(|&position| self.shard.contains((position as usize).wrapping_add(host_index)));
                    let indices = shard_positions
                        .map(|position| position * hosts.len() as u64 + host_index as u64)
                        .filter(|&index| index < runs);
                    let target = ExploreTarget {
                        path: path.clone(),
                        backend: hosts[host_index].clone(),
                        seed: self.seed,
                        include_traces: self.include_traces,
                    };
                    VariationJob {
                        target,
                        indices: indices.collect(),
                        deadline,
                        measures_coverage: self.measures_coverage,
                    }
                },
            )
        });
        let mut is_first = true;
        let is_before_deadline = move |_: &VariationJob| {
            std::mem::take(&mut is_first) || deadline.is_none_or(|deadline| SystemTime::now() < deadline)
        };
        jobs.filter(|job| !job.indices.is_empty()).take_while(is_before_deadline)
    }

    fn shrink(
        &self,
        runner: &Runner,
        groups: Vec<(Cause, PendingFailureGroup)>,
        explored: &mut CampaignResult,
    ) -> io::Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(&self.output_directory).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create {}: {error}", self.output_directory.display()))
        })?;
        let jobs = groups.iter().map(|(cause, PendingFailureGroup { target, index, .. })| ShrinkJob {
            target: target.clone(),
            index: *index,
            cause: cause.clone(),
            output_directory: self.output_directory.clone(),
        });
        for (shrunk, (cause, PendingFailureGroup { target, runs, .. })) in runner.run_all(jobs)?.into_iter().zip(groups)
        {
            match shrunk {
                Ok(shrunk) => {
                    explored.failures.push(FailureGroup { runs, name: cause.name(), source: target.path, shrunk })
                }
                Err(skip_reason) => explored.record_skip(skip_reason),
            }
        }
        Ok(())
    }
}

impl CampaignResult {
    fn record_skip(&mut self, skip_reason: SkipReason) {
        match skip_reason {
            SkipReason::Invalid(error) => self.problems.extend(error.problems),
            SkipReason::Failed(case) => match self.baseline_failures.iter_mut().find(|known| known.name == case.name) {
                Some(known) => known.runs.extend(case.runs),
                None => self.baseline_failures.push(*case),
            },
        }
    }
}

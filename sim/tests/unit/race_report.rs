//! Measures how soon exploration finds each injected race, how far it shrinks it, and whether its fixed variant passes.
//!
//! `cargo test --release --lib race_report -- --ignored --nocapture`

use std::{path::Path, time::Instant};

use super::races::{MAX_RUNS, MAX_STEPS, RACES, Race};
use crate::{runner::on_large_stack, scenario::to_yaml};

const SEED_COUNT: u64 = 20;
const FIXED_VARIANT_RUNS: u64 = 10_000;

/// The median and the largest.
fn format_median_and_max(values: impl Iterator<Item = u64>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.last().map_or_else(|| "-".to_owned(), |max| format!("{} / {max}", values[values.len() / 2]))
}

/// Prints the row of the race `name`. Returns whether every seed found and shrank it, with no false positive.
fn measure_race(name: &str) -> bool {
    let race = Race::new(name);
    let failures: Vec<_> = (1..=SEED_COUNT).filter_map(|seed| race.find_and_shrink(seed)).collect();
    let oversized_failures: Vec<_> =
        failures.iter().filter(|failure| failure.shrunk.iter_steps().count() > MAX_STEPS).collect();
    oversized_failures.iter().for_each(|failure| eprintln!("{}", to_yaml(&failure.shrunk, Path::new("."))));
    let start_time = Instant::now();
    let false_positives = race.find_false_positives(1, FIXED_VARIANT_RUNS);
    let runs_per_second = FIXED_VARIANT_RUNS as f64 / start_time.elapsed().as_secs_f64();
    let fixed_pass_count = failures.iter().filter(|failure| race.is_passed_by_fixed_variant(&failure.shrunk)).count();
    println!(
        "| {name} | {} | {} | {} | {} | {fixed_pass_count} | {} | {runs_per_second:.0} |",
        failures.len(),
        format_median_and_max(failures.iter().map(|failure| failure.runs)),
        format_median_and_max(failures.iter().map(|failure| failure.original_step_count as u64)),
        format_median_and_max(failures.iter().map(|failure| failure.shrunk.iter_steps().count() as u64)),
        false_positives.len(),
    );
    false_positives.iter().take(1).for_each(|variation| eprintln!("{variation}"));
    failures.len() as u64 == SEED_COUNT && oversized_failures.is_empty() && false_positives.is_empty()
}

#[test]
#[ignore = "takes minutes; see docs/explore.md"]
fn every_seed_finds_each_race_and_no_fixed_variant_fails() {
    println!(
        "{SEED_COUNT} seeds of up to {MAX_RUNS} runs each; {FIXED_VARIANT_RUNS} runs of each fixed variant. Pairs are median / maximum.\n"
    );
    println!(
        "| Race | Seeds that find it | Runs to first failure | Steps before | Steps after | Shrunk files that the fixed variant passes | False positives | Runs per second |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let names = RACES.into_iter().map(|(name, _)| name);
    let failed_race_count = on_large_stack(|| names.filter(|name| !measure_race(name)).count());
    assert_eq!(failed_race_count, 0);
}

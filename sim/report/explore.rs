//! What `dsh-sim explore` prints.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{
    format_count, format_path,
    style::{BOLD, DIM, apply_style},
    terminal::{describe_backend, format_not_run_summary, format_totals, render_findings, render_notices},
};
use crate::{
    explore::{CampaignResult, FailureGroup, FaultKind, Summary},
    runner::Results,
};

/// Renders each distinct failure with the command that reproduces it, then the summary, with no wall-clock times. `dsh`
/// is the value of `--dsh`, which the command repeats.
pub fn render_exploration(explored: &CampaignResult, results: &Results, seed: u64, dsh: Option<&str>) -> String {
    let mut out: String = results.cases.iter().map(|case| render_findings(case, &case.runs)).collect();
    out.extend(render_notices(results));
    for case in &explored.baseline_failures {
        out +=
            &format!("{} does not pass as it is written, so it was not varied.\n", format_path(Path::new(&case.name)));
    }
    out.extend(explored.failures.iter().map(|item| render_failure(item, dsh)));
    out += &format_not_run_summary(results);
    out += &render_summary(&explored.summary);
    out.extend(results.coverage.iter().map(super::coverage::render_coverage));
    out += &format!("Seed {seed}, {}\n", format_totals(results));
    out.extend(describe_backend(results).map(|text| apply_style(DIM, text) + "\n"));
    out
}

fn render_failure(FailureGroup { runs, name, source, shrunk }: &FailureGroup, dsh: Option<&str>) -> String {
    let (before, after) = shrunk.steps;
    let (runs, source) = (format_count(*runs, "run"), format_path(source));
    let option =
        dsh.map(|dsh| format!("--dsh {} ", quote_shell_argument(&format_path(Path::new(dsh))))).unwrap_or_default();
    let command =
        apply_style(BOLD, format_args!("dsh-sim run {option}{}", quote_shell_argument(&format_path(&shrunk.path))));
    format!("{name} in {runs}, such as one of {source}; shrunk from {before} steps to {after}:\n  {command}\n")
}

/// The text as one word of a shell command.
pub fn quote_shell_argument(text: &str) -> String {
    let is_shell_safe = |c: char| c.is_alphanumeric() || "/._-+:@".contains(c) || cfg!(windows) && c == '\\';
    match text.chars().all(is_shell_safe) {
        true => text.to_owned(),
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn render_summary(summary: &Summary) -> String {
    if summary.runs == 0 {
        return String::new();
    }
    let (injected_faults, uninjected_faults): (Vec<_>, Vec<_>) =
        FaultKind::ALL.into_iter().partition(|&kind| summary.get_injected_count(kind) > 0);
    let injected_faults: Vec<_> = injected_faults
        .into_iter()
        .map(|kind| format!("{} {}", kind.name(), summary.get_injected_count(kind)))
        .collect();
    let uninjected_faults: Vec<_> = uninjected_faults.into_iter().map(|kind| kind.name().to_owned()).collect();
    let fault_lists = [("Faults injected", injected_faults), ("Not injected in any run", uninjected_faults)]
        .into_iter()
        .filter(|(_, items)| !items.is_empty());
    let mut out: String = fault_lists.map(|(title, items)| format!("{title}: {}.\n", items.join(", "))).collect();
    let estimate_prefix = if summary.is_estimate() { "About " } else { "" };
    let (traces, replayed) =
        (format_count(summary.count_distinct_traces(), "distinct trace"), format_count(summary.replayed, "run"));
    out += &match summary.replayed {
        0 => format!("{estimate_prefix}{traces}.\n"),
        _ => format!("{estimate_prefix}{traces}; {replayed} executed twice to check the simulator.\n"),
    };
    out
}

/// Renders the runs per second, for stderr.
pub fn render_throughput(CampaignResult { summary, elapsed, .. }: &CampaignResult) -> String {
    if summary.runs == 0 {
        return String::new();
    }
    let seconds = elapsed.as_secs_f64();
    let rate = summary.runs as f64 / seconds;
    let precision = usize::from(rate < 10.0);
    apply_style(DIM, format_args!("{rate:.precision$} runs a second, for {seconds:.1} s.")) + "\n"
}

/// The keys that `--json` has beside those of `run`.
pub fn build_exploration_json(CampaignResult { summary, .. }: &CampaignResult, seed: u64) -> Map<String, Value> {
    let injected_faults: Map<_, _> = FaultKind::ALL
        .map(|kind| (kind.name().replace(' ', "-"), summary.get_injected_count(kind).into()))
        .into_iter()
        .collect();
    let keys = [
        ("seed", json!(seed)),
        ("distinctTraces", json!(summary.count_distinct_traces())),
        ("replayed", json!(summary.replayed)),
        ("fired", json!(injected_faults)),
    ];
    keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

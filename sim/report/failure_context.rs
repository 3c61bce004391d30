//! The trace lines around a run's findings, and the log output of its plugins.

use std::collections::BTreeMap;

use unicode_width::UnicodeWidthStr;

use super::{
    format_count,
    style::{BOLD, DIM, FAILURE_STYLE, apply_style},
};
use crate::{
    runner::{FailureContext, Run},
    trace::{Escaped, Event},
    verdict::Finding,
};

/// The number of findings of one run whose trace lines are shown.
const MAX_EXCERPT_COUNT: usize = 3;

/// The context of each of `runs` whose findings differ from those of the newer hosts.
pub(super) fn render_distinct_failure_contexts(runs: &[Run]) -> String {
    let list_findings = |run| Vec::from_iter(list_located_findings(run));
    let has_distinct_findings =
        |&index: &usize| runs[index + 1..].iter().all(|newer| list_findings(newer) != list_findings(&runs[index]));
    (0..runs.len())
        .filter(has_distinct_findings)
        .map(|index| render_context(&runs[index], list_findings(&runs[index])))
        .collect()
}

fn list_located_findings(run: &Run) -> impl Iterator<Item = &Finding> {
    run.verdict.findings.iter().filter(|finding| finding.entry.0.is_some())
}

/// Empty if none of `findings`, which are those of `run`, has a position in the trace.
pub(super) fn render_context<'a>(run: &Run, findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let excerpts = findings.into_iter().filter_map(|finding| run.failure_context.get_lines(finding));
    let excerpts: BTreeMap<_, _> = excerpts.map(|(line, excerpt)| (line.number, excerpt)).collect();
    let lines = excerpts.values().take(MAX_EXCERPT_COUNT).flat_map(|excerpt| excerpt.iter());
    let lines: BTreeMap<_, _> = lines.map(|line| (line.number, line)).collect();
    let Some(session_width) = lines.values().map(|line| line.session.width()).max() else { return String::new() };

    let mut out = apply_style(BOLD, format_args!("trace on {}:", run.host)) + "\n";
    let mut next_line_number = 0;
    for (number, line) in lines {
        if number != next_line_number {
            out += &(apply_style(DIM, "    …") + "\n");
        }
        next_line_number = number + 1;
        let (time, padding) = (format!("{}ms", line.at), session_width - line.session.width());
        let text = format!("{time:<8} {}{:padding$}  {}", line.session, "", line.text.trim_end());
        out += &match excerpts.contains_key(&number) {
            true => apply_style(FAILURE_STYLE, format_args!("  > {text}")),
            false => apply_style(DIM, format_args!("    {text}")),
        };
        out.push('\n');
    }
    out + &render_logs(run) + "\n"
}

/// `console` and `ctx.logger` output, with its line breaks.
fn render_logs(run: &Run) -> String {
    let FailureContext { logs, omitted_log_count, .. } = &run.failure_context;
    if logs.is_empty() {
        return String::new();
    }
    let mut out = apply_style(BOLD, format_args!("console output on {}:", run.host)) + "\n";
    if *omitted_log_count > 0 {
        let count = format_count(*omitted_log_count as u64, "earlier message");
        out += &(apply_style(DIM, format_args!("    … {count}")) + "\n");
    }
    for entry in logs {
        let Event::Log { plugin, level, text } = &entry.event else { continue };
        let (time, level) = (format!("{}ms", entry.at), format!("{level:?}").to_lowercase());
        let mut prefix = format!("    {time:<8} {} {level:<5}", Escaped(plugin));
        for line in text.trim_end().split('\n') {
            out += &format!("{} {}\n", apply_style(DIM, format_args!("{prefix} |")), Escaped(line.trim_end()));
            prefix = " ".repeat(prefix.width());
        }
    }
    out
}

//! The report on standard output: every failure in full, and what passed as a count.
//!
//! It holds no real times, so that equal results print equal bytes.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use similar::ChangeTag;

use super::{
    coverage::render_coverage,
    diagnostic,
    diff::list_changes,
    failure_context::render_distinct_failure_contexts,
    format_count, format_path, group_by_hosts, render_diff,
    style::{BOLD, DIM, FAILURE_STYLE, apply_style, get_status_label},
    timeline,
};
use crate::{
    hosts::Exclusion,
    runner::{Case, RenderedTrace, Results, Run},
    scenario::Rule,
    trace::Escaped,
    verdict::{Detail, Finding, Note, Status},
};

/// With `include_traces`, each run's trace and timeline come before its findings.
pub fn render_terminal(results: &Results, include_traces: bool) -> String {
    let mut out = String::new();
    for case in &results.cases {
        for (hosts, rendered_trace) in group_traces(case).into_iter().filter(|_| include_traces) {
            let heading = apply_style(BOLD, format_args!("{} on {hosts}", format_path(Path::new(&case.name))));
            out +=
                &format!("{heading}\n{}\n{}", rendered_trace.text, timeline::render_timeline(&rendered_trace.timeline));
        }
        out += &render_findings(case, &case.runs);
    }
    out.extend(render_notices(results));
    out.extend(results.coverage.iter().map(render_coverage));
    out + &render_summary(results)
}

/// What failed in these runs of the case. What several hosts found is shown once.
pub fn render_findings(case: &Case, runs: &[Run]) -> String {
    // If the run has another finding, a missing snapshot is not printed: its whole trace would obscure the cause.
    let is_summarized_snapshot_finding = |run: &Run, finding: &Finding| {
        matches!(&finding.detail, Detail::Diff { old, .. } if old.is_empty())
            && run.verdict.findings.iter().any(|other| other.rule != Rule::Snapshot)
    };
    let mut out = String::new();
    for (hosts, finding) in group_findings(runs, |run, finding| !is_summarized_snapshot_finding(run, finding)) {
        out += &diagnostic::render_finding(case, &hosts, finding);
        if let Detail::Diff { old, new } = &finding.detail {
            out.pop();
            out += &(render_diff(old, new) + "\n");
        }
    }
    out += &render_distinct_failure_contexts(runs);
    let summarized_runs = runs
        .iter()
        .filter(|run| run.verdict.findings.iter().any(|finding| is_summarized_snapshot_finding(run, finding)));
    out.extend(
        group_by_hosts(summarized_runs.map(|run| (run.host, ())))
            .iter()
            .map(|(hosts, ())| diagnostic::render_snapshot_summary(hosts)),
    );
    out
}

pub(super) fn group_findings(runs: &[Run], should_include: impl Fn(&Run, &Finding) -> bool) -> Vec<(String, &Finding)> {
    let all = runs.iter().flat_map(|run| run.verdict.findings.iter().map(move |finding| (run, finding)));
    let included_findings = all.filter(|(run, finding)| should_include(run, finding));
    let findings_with_hosts = included_findings.map(|(run, finding)| (run.host, GroupedFinding::new(finding)));
    group_by_hosts(findings_with_hosts).into_iter().map(|(hosts, grouped)| (hosts, grouped.finding)).collect()
}

/// A finding that compares equal to those that are shown together with it.
struct GroupedFinding<'a> {
    finding: &'a Finding,
    /// The changed lines of a snapshot diff. A missing snapshot has none.
    changes: Option<Vec<(ChangeTag, String)>>,
}

impl<'a> GroupedFinding<'a> {
    fn new(finding: &'a Finding) -> Self {
        let changes = match &finding.detail {
            Detail::Diff { old, .. } if old.is_empty() => Some(Vec::new()),
            Detail::Diff { old, new } => Some(list_changes(old, new)),
            _ => None,
        };
        Self { finding, changes }
    }
}

impl PartialEq for GroupedFinding<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (own, others) = (self.finding, other.finding);
        match self.changes {
            Some(_) => own.title == others.title && self.changes == other.changes,
            // Spans always compare equal, so the offsets keep identical failures of two expectations distinct.
            None => (own.place.file, own.place.start) == (others.place.file, others.place.start) && own == others,
        }
    }
}

pub(super) fn group_traces(case: &Case) -> Vec<(String, &RenderedTrace)> {
    group_by_hosts(case.runs.iter().filter_map(|run| Some((run.host, run.rendered_trace.as_ref()?))))
}

/// Notes, unmodelled APIs and stray snapshots. One that many scenarios share is shown for the first.
pub(super) fn render_notices(results: &Results) -> Vec<String> {
    let notes = render_distinct_notes(results, |run| &run.verdict.notes, diagnostic::render_note);
    let unsupported =
        render_distinct_notes(results, |run| run.verdict.unsupported.as_slice(), diagnostic::render_unsupported);
    let orphans = results.orphans.iter().map(|path| format!("no scenario owns the snapshot {}", format_path(path)));
    notes.into_iter().chain(unsupported).chain(orphans.map(|text| diagnostic::render_warning(&text))).collect()
}

fn render_distinct_notes(
    results: &Results,
    get_notes: fn(&Run) -> &[Note],
    render: fn(&Case, &str, &Note) -> String,
) -> Vec<String> {
    let mut printed_notices = IndexMap::new();
    for case in &results.cases {
        for (hosts, note) in
            group_by_hosts(case.runs.iter().flat_map(|run| get_notes(run).iter().map(|note| (run.host, note))))
        {
            printed_notices.entry(note).or_insert_with(|| render(case, &hosts, note));
        }
    }
    printed_notices.into_values().collect()
}

fn render_summary(results: &Results) -> String {
    let mut out = String::new();
    for case in &results.cases {
        let name = || format_path(Path::new(&case.name));
        for (hosts, status) in group_by_hosts(case.runs.iter().map(|run| (run.host, run.verdict.status()))) {
            let (word, style) = get_status_label(status);
            if status != Status::Passed {
                out += &format!(
                    "{} {} on {hosts}{}\n",
                    apply_style(style.bold(), word),
                    name(),
                    format_failed_rules(case, status)
                );
            }
        }
        out.extend(
            case.written_path.iter().map(|path| format!("{} {}\n", apply_style(BOLD, "wrote"), format_path(path))),
        );
    }
    out += &format_not_run_summary(results);
    out += &(format_totals(results) + "\n");
    out.extend(describe_backend(results).map(|text| apply_style(DIM, text) + "\n"));
    out
}

/// Why the scenarios of [`Results::not_run`] did not run.
pub(super) fn explain_not_run(results: &Results) -> String {
    match results.real {
        Some(version) => format!("its `hosts` do not admit {version}"),
        None => "its `hosts` admit no modelled host; use `--dsh`".into(),
    }
}

pub(super) fn format_not_run_summary(results: &Results) -> String {
    let (label, reason) = (apply_style(DIM, "not run"), explain_not_run(results));
    results.not_run.iter().map(|name| format!("{label} {}: {reason}\n", format_path(Path::new(name)))).collect()
}

fn format_failed_rules(case: &Case, status: Status) -> String {
    let rules: IndexSet<_> =
        case.runs.iter().flat_map(|run| &run.verdict.findings).map(|finding| finding.rule).collect();
    let names: Vec<_> = rules.into_iter().map(Rule::name).collect();
    if status == Status::Failed { format!(": {}", names.join(", ")) } else { String::new() }
}

/// The counts, on one line.
pub(super) fn format_totals(results: &Results) -> String {
    let (runs, scenarios) =
        (format_count(results.get_total_run_count(), "run"), format_count(results.cases.len() as u64, "scenario"));
    let mut counts = Vec::new();
    for status in [Status::Passed, Status::Failed, Status::Unsupported] {
        let ((word, style), count) = (get_status_label(status), results.count_runs(status));
        counts.extend((count > 0).then(|| apply_style(style.bold(), format_args!("{count} {word}"))));
    }
    let mut line = match (results.total_run_count, counts.is_empty()) {
        (Some(_), true) => {
            format!("{runs}: {}", apply_style(get_status_label(Status::Passed).1.bold(), "nothing failed"))
        }
        (Some(_), false) => format!("{runs}, with {} distinct: {}", results.cases.len(), counts.join(", ")),
        (None, true) => runs,
        (None, false) => format!("{runs} of {scenarios}: {}", counts.join(", ")),
    };
    if !results.not_run.is_empty() {
        line += &format!("; left out {} for other hosts", format_count(results.not_run.len() as u64, "scenario"));
    }
    if results.skipped_file_count > 0 {
        line += &format!("; `--bail` skipped {}", format_count(results.skipped_file_count as u64, "scenario"));
    }
    if !results.problems.is_empty() {
        let errors = format_count(results.problems.len() as u64, "error");
        line += &format!(
            "; {}",
            apply_style(FAILURE_STYLE.bold(), format_args!("{errors} in scenarios that were not run"))
        );
    }
    line
}

/// Names the real DSH that the runs used, or else the hosts that the plugins' packages exclude.
pub(super) fn describe_backend(results: &Results) -> Option<String> {
    match results.real {
        Some(version) if results.conform => {
            Some(format!("A run passes if the model agrees with the real DSH {version}."))
        }
        Some(version) => Some(format!("Run on the real DSH {version}.")),
        None => {
            let format_line = |exclusion: &Exclusion| format!("Not run, since {}", Escaped(&exclusion.to_string()));
            (!results.exclusions.is_empty())
                .then(|| results.exclusions.iter().map(format_line).collect::<Vec<_>>().join("\n"))
        }
    }
}

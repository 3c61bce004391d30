//! What `check` prints: a table of hosts and checks, each finding once, and what was not exercised.

use indexmap::{IndexMap, IndexSet};

use super::{
    coverage::render_coverage,
    diagnostic,
    failure_context::render_context,
    format_count, format_path,
    style::{BOLD, DIM, apply_style, get_status_label},
    terminal::describe_backend,
};
use crate::{
    check::{Cell, CheckReport, DEFAULT_STUBS_SUMMARY, DistinctFinding},
    hosts::HostId,
    runner::{Case, Results},
    trace::{Escaped, Truncated},
    verdict::{Note, Status, Verdict},
};

/// The maximum number of stubbed programs that are listed.
const MAX_LISTED_PROGRAMS: usize = 8;

pub fn render_check_report(checked: &CheckReport) -> String {
    let CheckReport { subject, results, findings, gaps, stubbed_programs, .. } = checked;
    let entries: Vec<_> = subject.rows.iter().map(|row| format_path(&row.entry)).collect();
    let mut out = format!(
        "{} ({})\n\n{}\n",
        apply_style(BOLD, Escaped(&subject.name)),
        entries.join(", "),
        render_table(checked)
    );
    for DistinctFinding { finding, case, hosts } in findings {
        out += &diagnostic::render_finding(&results.cases[*case], &join_host_names(hosts), finding);
        out += &render_context(&results.cases[*case].runs[0], [finding]);
    }
    out += &render_distinct_notes(results, |verdict| &verdict.notes, diagnostic::render_note);
    out += &render_distinct_notes(results, |verdict| verdict.unsupported.as_slice(), diagnostic::render_unsupported);

    out += &format!("{} {DEFAULT_STUBS_SUMMARY}.\n", apply_style(BOLD, "Stubs:"));
    if !stubbed_programs.is_empty() {
        let mut programs: Vec<_> =
            stubbed_programs.iter().take(MAX_LISTED_PROGRAMS).map(|program| Truncated(program).to_string()).collect();
        programs.extend(
            (stubbed_programs.len() > MAX_LISTED_PROGRAMS)
                .then(|| format!("and {} more", stubbed_programs.len() - MAX_LISTED_PROGRAMS)),
        );
        out += &format!("The plugin ran: {}\n", programs.join("; "));
    }
    if !gaps.is_empty() {
        out += &(apply_style(BOLD, "Not exercised:") + "\n");
    }
    for (gap, hosts) in gaps {
        let host_suffix =
            if *hosts == checked.hosts { String::new() } else { format!(" (on {})", join_host_names(hosts)) };
        out += &format!("  - {}{host_suffix}\n", Escaped(gap));
    }
    out.extend(results.coverage.iter().map(render_coverage));
    let saved: Vec<_> = results.cases.iter().filter_map(|case| case.written_path.as_ref()).collect();
    out.extend(saved.iter().map(|path| format!("{} {}\n", apply_style(BOLD, "wrote"), format_path(path))));

    let (word, style) = get_status_label(results.get_status());
    let counts = format!(
        "{} in {}",
        format_count(findings.len() as u64, "finding"),
        format_count(results.get_total_run_count(), "run")
    );
    let hint = if saved.is_empty() && !findings.is_empty() { "; --out DIR saves the scenario of each" } else { "" };
    out += &format!("\n{}: {counts}{hint}\n", apply_style(style.bold(), word));
    out.extend(describe_backend(results).map(|text| apply_style(DIM, text) + "\n"));
    out
}

/// Each note for the first run that has it, with all the hosts that do.
fn render_distinct_notes(
    results: &Results,
    get_notes: fn(&Verdict) -> &[Note],
    render: fn(&Case, &str, &Note) -> String,
) -> String {
    let mut notes = IndexMap::new();
    for (case, run) in results.runs() {
        for note in get_notes(&run.verdict) {
            notes.entry(note).or_insert_with(|| (case, IndexSet::new())).1.insert(run.host);
        }
    }
    notes.iter().map(|(note, (case, hosts))| render(case, &join_host_names(hosts), note)).collect()
}

fn join_host_names<'a>(hosts: impl IntoIterator<Item = &'a HostId>) -> String {
    hosts.into_iter().map(|host| host.name()).collect::<Vec<_>>().join(", ")
}

/// Each rule has its own line, so that the table stays narrow.
fn list_cell_lines(Cell { status, rules }: &Cell) -> Vec<&'static str> {
    match status {
        None => vec!["-"],
        Some(Status::Passed) => vec!["ok"],
        Some(Status::Unsupported) => vec!["unsupported"],
        Some(Status::Failed) if rules.is_empty() => vec!["as above"],
        Some(Status::Failed) => rules.iter().map(|rule| rule.name()).collect(),
    }
}

fn render_table(CheckReport { hosts, table, .. }: &CheckReport) -> String {
    let heading = ("", hosts.iter().map(|host| (BOLD, host.name())).collect::<Vec<_>>());
    let body = table.iter().flat_map(|(topic, cells)| {
        let line_count = cells.iter().map(|cell| list_cell_lines(cell).len()).max().unwrap_or(0);
        (0..line_count).map(move |line| {
            let get_cell_style = |cell: &Cell| cell.status.map_or(DIM, |status| get_status_label(status).1);
            let get_styled_cell_line =
                |cell| (get_cell_style(cell), list_cell_lines(cell).get(line).copied().unwrap_or_default());
            (if line == 0 { *topic } else { "" }, cells.iter().map(get_styled_cell_line).collect())
        })
    });
    let rows: Vec<_> = [heading].into_iter().chain(body).collect();
    let first = rows.iter().map(|(topic, _)| topic.len()).max().unwrap_or(0);
    let width = |column: usize| rows.iter().map(|(_, cells)| cells[column].1.len()).max().unwrap_or(0);
    let mut out = String::new();
    for (topic, cells) in &rows {
        out += &format!("{topic:first$}");
        for (column, (style, text)) in cells.iter().enumerate() {
            let width = if column + 1 == hosts.len() { 0 } else { width(column) };
            out += &format!("   {}", apply_style(*style, format_args!("{text:width$}")));
        }
        out.push('\n');
    }
    out
}

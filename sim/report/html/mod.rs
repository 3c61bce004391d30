//! `--html`: one page with no script and nothing to fetch.

mod coverage;
mod matrix;
mod timeline;

use std::{
    cmp::Reverse,
    fmt::{self, Display, Write},
    path::Path,
};

use indexmap::IndexMap;
use similar::ChangeTag;

use self::{matrix::write_matrix, timeline::TimelineWithFindings};
use super::{
    diagnostic, diff,
    failure_context::render_distinct_failure_contexts,
    format_path, group_by_hosts, strip_styles,
    style::get_status_label,
    terminal::{describe_backend, format_totals, group_findings, group_traces, render_notices},
};
use crate::{
    runner::{Case, Results},
    trace::Escaped,
    verdict::{Detail, Status},
};

const DOCUMENT_HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dsh-sim report</title>
"#;
const MAX_DIFF_LINES: usize = 2000;

/// The matrix, then each scenario in order of severity. Those that passed are collapsed, unless there is only one.
pub fn render_html(results: &Results) -> String {
    let mut out = format!("{DOCUMENT_HEAD}<style>\n{}</style>\n", include_str!("page.css"));
    write_body(&mut out, results).expect("a String takes any text");
    out
}

fn write_body(out: &mut String, results: &Results) -> fmt::Result {
    writeln!(
        out,
        "<header><h1>dsh-sim</h1><p class=tally>{}</p>",
        HtmlEscaped(&strip_styles(&format_totals(results)))
    )?;
    describe_backend(results).iter().try_for_each(|text| writeln!(out, "<p class=faint>{}</p>", HtmlEscaped(text)))?;
    results.coverage.iter().try_for_each(|coverage| coverage::write_coverage_link(out, coverage))?;
    out.push_str("</header>\n<main>\n");
    results
        .problems
        .iter()
        .try_for_each(|problem| write_message(out, "failed", &diagnostic::render_problem(problem)))?;
    let mut cases = merge_cases(&results.cases);
    cases.sort_by_key(|case| Reverse(case.get_status()));
    write_matrix(out, &cases)?;
    let not_passed_count = cases.partition_point(|case| case.get_status() != Status::Passed);
    (0..not_passed_count).try_for_each(|index| write_case(out, index, &cases[index], true))?;
    render_notices(results).iter().try_for_each(|notice| write_message(out, "unsupported", notice))?;
    (not_passed_count..cases.len()).try_for_each(|index| write_case(out, index, &cases[index], cases.len() == 1))?;
    results.coverage.iter().try_for_each(|coverage| coverage::write_coverage(out, coverage))?;
    out.write_str("</main>\n</html>\n")
}

/// Joins the cases that are one scenario on different hosts, as `check` makes them.
fn merge_cases(cases: &[Case]) -> Vec<Case> {
    let mut groups: IndexMap<_, Vec<Case>> = IndexMap::new();
    for case in cases {
        let group = groups.entry((&case.name, &case.description)).or_default();
        let has_other_hosts = |merged: &&mut Case| {
            merged.runs.iter().all(|merged_run| case.runs.iter().all(|run| run.host != merged_run.host))
        };
        match group.iter_mut().find(has_other_hosts) {
            Some(merged) => merged.runs.extend(case.runs.iter().cloned()),
            None => group.push(case.clone()),
        }
    }
    groups.into_values().flatten().collect()
}

fn write_case(out: &mut String, index: usize, case: &Case, is_open: bool) -> fmt::Result {
    let name = format_path(Path::new(&case.name));
    write!(out, "<details class=case{}><summary><b>{}</b>", if is_open { " open" } else { "" }, HtmlEscaped(&name))?;
    for (hosts, status) in group_by_hosts(case.runs.iter().map(|run| (run.host, run.verdict.status()))) {
        write!(out, " <span class=\"badge {0}\">{0} on {hosts}</span>", get_status_label(status).0)?;
    }
    write!(out, "<div class=faint>{}</div></summary>", HtmlEscaped(&Escaped(case.description.trim()).to_string()))?;
    // A link to an element inside `details` expands it.
    writeln!(out, "<div class=anchor id=case-{index}></div>")?;

    let mut timelines =
        group_by_hosts(case.runs.iter().filter_map(|run| Some((run.host, TimelineWithFindings::from_run(run)?))));
    // The newest of the hosts with the most severe status, whose trace lines are shown below.
    let primary_timeline =
        case.runs.iter().max_by_key(|run| run.verdict.status()).and_then(TimelineWithFindings::from_run);
    if let Some(index) = timelines.iter().position(|(_, timeline)| Some(timeline) == primary_timeline.as_ref()) {
        let (hosts, timeline) = timelines.remove(index);
        writeln!(out, "<h2>Timeline on {hosts}</h2>")?;
        timeline.write(out)?;
    }
    for (hosts, finding) in group_findings(&case.runs, |_, _| true) {
        write_message(out, "failed", &diagnostic::render_finding(case, &hosts, finding))?;
        if let Detail::Diff { old, new } = &finding.detail {
            write_diff(out, old, new)?;
        }
    }
    let context = strip_styles(&render_distinct_failure_contexts(&case.runs));
    if !context.is_empty() {
        writeln!(out, "<pre class=context>{}</pre>", HtmlEscaped(context.trim_end()))?;
    }
    for (hosts, timeline) in timelines {
        writeln!(out, "<details><summary>Timeline on {hosts}</summary>")?;
        timeline.write(out)?;
        out.push_str("</details>\n");
    }
    for (hosts, trace) in group_traces(case) {
        writeln!(out, "<details><summary>Trace on {hosts}</summary><pre>{}</pre></details>", HtmlEscaped(&trace.text))?;
    }
    out.write_str("</details>\n")
}

fn write_message(out: &mut String, class: &str, styled: &str) -> fmt::Result {
    let text = strip_styles(styled);
    let (title, rest) = text.split_once('\n').unwrap_or((&text, ""));
    writeln!(
        out,
        "<pre class=\"message {class}\"><b>{}</b>\n{}</pre>",
        HtmlEscaped(title),
        HtmlEscaped(rest.trim_end())
    )
}

fn write_diff(out: &mut String, old: &str, new: &str) -> fmt::Result {
    out.push_str("<pre class=diff>");
    for (tag, line) in diff::compute_diff_lines(old, new, MAX_DIFF_LINES) {
        let element = match tag {
            Some(ChangeTag::Delete) => "del",
            Some(ChangeTag::Insert) => "ins",
            Some(ChangeTag::Equal) | None => "span",
        };
        write!(out, "<{element}>{}</{element}>", HtmlEscaped(&line))?;
    }
    out.write_str("</pre>\n")
}

/// Escapes text for an HTML element or a double-quoted attribute.
struct HtmlEscaped<'a>(&'a str);

impl Display for HtmlEscaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            c => f.write_char(c),
        })
    }
}

//! The table of scenarios and hosts at the top of the page.

use std::{
    fmt::{self, Write},
    path::Path,
};

use indexmap::IndexSet;

use super::HtmlEscaped;
use crate::{
    hosts::HostId,
    report::{format_count, format_path},
    runner::{Case, Run},
    trace::Escaped,
    verdict::Status,
};

/// With more scenarios than this, those that passed are in a second table, which is collapsed.
const MAX_ROW_COUNT: usize = 12;

/// `cases` are ordered by severity. Each row links to the element `case-INDEX`.
pub(super) fn write_matrix(out: &mut String, cases: &[Case]) -> fmt::Result {
    let mut hosts: IndexSet<_> = cases.iter().flat_map(|case| &case.runs).map(|run| run.host).collect();
    hosts.sort_by_cached_key(|host| host.get_version().to_semver());
    let not_passed_count = cases.partition_point(|case| case.get_status() != Status::Passed);
    let visible_count =
        if cases.len() <= MAX_ROW_COUNT || not_passed_count == 0 { cases.len() } else { not_passed_count };
    let (visible, collapsed) = cases.split_at(visible_count);
    write_table(out, &hosts, visible, 0)?;
    if !collapsed.is_empty() {
        write!(out, "<details><summary>{} passed</summary>", format_count(collapsed.len() as u64, "more scenario"))?;
        write_table(out, &hosts, collapsed, visible_count)?;
        out.push_str("</details>\n");
    }
    Ok(())
}

fn write_table(out: &mut String, hosts: &IndexSet<HostId>, cases: &[Case], first_index: usize) -> fmt::Result {
    if cases.is_empty() {
        return Ok(());
    }
    out.push_str("<div class=matrix><table><thead><tr><th>Scenario");
    hosts.iter().try_for_each(|host| write!(out, "<th>{host}"))?;
    out.push_str("<tbody>\n");
    for (index, case) in (first_index..).zip(cases) {
        let (name, description) = (format_path(Path::new(&case.name)), Escaped(case.description.trim()).to_string());
        write!(
            out,
            "<tr><th><a href=\"#case-{index}\" title=\"{}\">{}</a>",
            HtmlEscaped(&description),
            HtmlEscaped(&name)
        )?;
        hosts.iter().try_for_each(|host| write_cell(out, case.runs.iter().find(|run| run.host == *host)))?;
        out.push('\n');
    }
    out.write_str("</table></div>\n")
}

fn write_cell(out: &mut String, run: Option<&Run>) -> fmt::Result {
    let Some(Run { verdict, .. }) = run else { return out.write_str("<td class=faint>not run") };
    match verdict.status() {
        Status::Passed => out.write_str("<td class=passed>passed"),
        Status::Unsupported => out.write_str("<td class=unsupported>unsupported"),
        Status::Failed => {
            let rules: IndexSet<_> = verdict.findings.iter().map(|finding| finding.rule.name()).collect();
            write!(out, "<td class=failed>{}", Vec::from_iter(rules).join("<br>"))
        }
    }
}

//! Coverage as a summary for the terminal, as JSON and as lcov.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    format_count, format_path,
    style::{BOLD, apply_style},
};
use crate::{
    loader::coverage::{Coverage, FileCoverage, Ratio, UnreachedRange},
    trace::Truncated,
};

const MAX_LISTED_RANGES: usize = 5;
const MAX_JSON_RANGES: usize = 20;
const MAX_LISTED_FUNCTIONS: usize = 3;

/// Rounds down, so that only complete coverage is 100%.
pub(super) fn format_percentage(Ratio { covered, total }: Ratio) -> String {
    (covered * 100).checked_div(total).map_or_else(|| "-".into(), |percentage| format!("{percentage}%"))
}

/// "80% of lines (8/10), …", without the kinds that the plugin has none of.
pub(super) fn format_coverage_ratios(coverage: &Coverage) -> String {
    let CoverageJson { lines, branches, functions, .. } = CoverageJson::new(coverage);
    let ratios = [(lines, "lines"), (branches, "branches"), (functions, "functions")];
    let texts: Vec<_> = (ratios.into_iter().filter(|(ratio, _)| ratio.total > 0))
        .map(|(ratio, noun)| format!("{} of {noun} ({}/{})", format_percentage(ratio), ratio.covered, ratio.total))
        .collect();
    if texts.is_empty() { "no code of a plugin was loaded".into() } else { texts.join(", ") }
}

/// The totals, and the largest ranges that did not run.
pub(super) fn render_coverage(coverage: &Coverage) -> String {
    let mut out = format!("{} {}\n", apply_style(BOLD, "Coverage:"), format_coverage_ratios(coverage));
    let ranges = coverage.list_unreached_ranges();
    if !ranges.is_empty() {
        out += &(apply_style(BOLD, "Largest parts not reached:") + "\n");
    }
    out.extend(ranges.iter().take(MAX_LISTED_RANGES).map(|range| format!("  - {}\n", format_unreached_range(range))));
    out
}

fn format_unreached_range(
    UnreachedRange { file, first_line, last_line, line_count, function_names }: &UnreachedRange,
) -> String {
    let mut text = format!("{}:{first_line}", format_path(file));
    text.extend((last_line > first_line).then(|| format!("-{last_line}")));
    text += &format!(", {}", format_count(*line_count as u64, "line"));
    let mut names: Vec<_> =
        function_names.iter().take(MAX_LISTED_FUNCTIONS).map(|name| Truncated(name).to_string()).collect();
    let omitted_count = function_names.len() - names.len();
    names.extend((omitted_count > 0).then(|| format!("and {omitted_count} more")));
    text.extend((!names.is_empty()).then(|| format!(" in {}", names.join(", "))));
    text
}

/// The coverage of the plugin's own files.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Coverage")]
pub(super) struct CoverageJson<'a> {
    lines: Ratio,
    branches: Ratio,
    functions: Ratio,
    /// The largest ranges of lines that never ran, largest first.
    unreached: Vec<UnreachedRangeJson<'a>>,
}

/// Consecutive executable lines that never ran.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "UnreachedRange")]
struct UnreachedRangeJson<'a> {
    file: String,
    first_line: u32,
    last_line: u32,
    /// The number of executable lines.
    line_count: usize,
    /// The names of the functions that contain the lines.
    functions: Vec<&'a str>,
}

impl<'a> CoverageJson<'a> {
    pub fn new(coverage: &'a Coverage) -> Self {
        let ranges = coverage.list_unreached_ranges().into_iter().take(MAX_JSON_RANGES);
        let ranges = ranges.map(|UnreachedRange { file, first_line, last_line, line_count, function_names }| {
            let functions = function_names.into_iter().collect();
            UnreachedRangeJson { file: format_path(file), first_line, last_line, line_count, functions }
        });
        Self {
            lines: coverage.get_total(FileCoverage::get_line_ratio),
            branches: coverage.get_total(FileCoverage::get_branch_ratio),
            functions: coverage.get_total(FileCoverage::get_function_ratio),
            unreached: ranges.collect(),
        }
    }
}

/// An lcov tracefile. Paths inside the current directory are relative to it.
pub fn render_lcov(coverage: &Coverage) -> String {
    let mut out = String::new();
    for (file, file_coverage) in &coverage.files {
        write_lcov_record(&mut out, &format_path(file), file_coverage).expect("a String takes any text");
    }
    out
}

fn write_lcov_record(out: &mut String, path: &str, coverage: &FileCoverage) -> fmt::Result {
    let write_ratio =
        |out: &mut String, prefix, Ratio { covered, total }| writeln!(out, "{prefix}F:{total}\n{prefix}H:{covered}");
    writeln!(out, "TN:\nSF:{path}")?;
    // lcov identifies a function by its name.
    let (mut name_counts, mut call_counts) = (FxHashMap::<&str, u32>::default(), String::new());
    for ((line, _), (name, count)) in &coverage.functions {
        let name = name.as_deref().unwrap_or("(anonymous)");
        let name = match *name_counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
            1 => name.to_owned(),
            occurrence => format!("{name}#{occurrence}"),
        };
        writeln!(out, "FN:{line},{name}")?;
        writeln!(call_counts, "FNDA:{count},{name}")?;
    }
    out.push_str(&call_counts);
    write_ratio(out, "FN", coverage.get_function_ratio())?;
    let (mut block_index, mut previous_decision) = (0, None);
    for (&(line, column, outcome_index), count) in &coverage.branches {
        block_index += u32::from(previous_decision.replace((line, column)).is_some_and(|it| it != (line, column)));
        writeln!(out, "BRDA:{line},{block_index},{outcome_index},{count}")?;
    }
    write_ratio(out, "BR", coverage.get_branch_ratio())?;
    coverage.lines.iter().try_for_each(|(line, count)| writeln!(out, "DA:{line},{count}"))?;
    write_ratio(out, "L", coverage.get_line_ratio())?;
    out.write_str("end_of_record\n")
}

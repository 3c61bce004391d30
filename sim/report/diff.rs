//! What changed between two traces, line by line.

use std::{sync::LazyLock, time::Duration};

use regex::{Captures, Regex};
use similar::{ChangeTag, DiffOp, TextDiff};

use super::style::{DIM, FAILURE_STYLE, SUCCESS_STYLE, apply_style};
use crate::trace::Escaped;

/// Unchanged lines on each side of a change.
const CONTEXT_LINES: usize = 2;
/// What a terminal is shown of a change, and of a text that is all new.
const MAX_CHANGED_LINES: usize = 60;
const MAX_NEW_LINES: usize = 20;
/// After this timeout, a non-minimal diff is used.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// The interval in which a call ran, in a line of a snapshot.
static CALL_INTERVAL_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\(ran (\d{1,15})-(\d{1,15})ms\)").expect("the pattern is valid"));

/// Returns the lines of `text` with relative times, so that a shift in time changes only the first line that it affects.
fn list_relative_time_lines(text: &str) -> Vec<String> {
    let mut previous_time = 0;
    let to_relative_time_line = |line: &str| {
        let Some((time, rest)) =
            line.split_once("ms ").and_then(|(time, rest)| Some((time.parse::<i64>().ok()?, rest)))
        else {
            return line.to_owned();
        };
        let rest = CALL_INTERVAL_PATTERN.replace(rest.trim_start(), |captures: &Captures| {
            format!("{:?}", [1, 2].map(|group| time.saturating_sub(captures[group].parse().unwrap_or(0))))
        });
        format!("{} {rest}", time.saturating_sub(std::mem::replace(&mut previous_time, time)))
    };
    text.lines().map(to_relative_time_line).collect()
}

/// Compares the lines of `old` and `new`, and returns the groups of changes with `context` lines around each.
fn group_changes(old: &str, new: &str, context: usize) -> Vec<Vec<DiffOp>> {
    let compare = |old: &[&str], new: &[&str]| {
        TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(old, new).grouped_ops(context)
    };
    let [old_lines, new_lines] = [old, new].map(list_relative_time_lines);
    let groups = compare(
        &Vec::from_iter(old_lines.iter().map(String::as_str)),
        &Vec::from_iter(new_lines.iter().map(String::as_str)),
    );
    // Texts with equal relative lines can still differ in white space.
    if groups.is_empty() { compare(&Vec::from_iter(old.lines()), &Vec::from_iter(new.lines())) } else { groups }
}

/// Returns the removed and added lines with relative times. Hosts for which these are equal share one diff.
pub(super) fn list_changes(old: &str, new: &str) -> Vec<(ChangeTag, String)> {
    let [old_lines, new_lines] = [old, new].map(list_relative_time_lines);
    let operations = group_changes(old, new, 0).into_iter().flatten();
    let changes = operations.flat_map(|operation| operation.iter_changes(&old_lines, &new_lines).collect::<Vec<_>>());
    changes.map(|change| (change.tag(), change.value())).collect()
}

/// Lines that start with their sign, and remarks, which have no tag.
pub(super) fn compute_diff_lines(old: &str, new: &str, max_lines: usize) -> Vec<(Option<ChangeTag>, String)> {
    let [old_lines, new_lines] = [old, new].map(|text| Vec::from_iter(text.lines()));
    let (mut lines, mut is_shifted) = (Vec::new(), false);
    for (index, group) in group_changes(old, new, CONTEXT_LINES).iter().enumerate() {
        lines.extend((index > 0).then(|| (None, "  …".to_owned())));
        for change in group.iter().flat_map(|operation| operation.iter_changes(&old_lines, &new_lines)) {
            let line = change.new_index().map_or(change.value(), |index| new_lines[index]);
            is_shifted |= line != change.value();
            lines.push((Some(change.tag()), format!("{} {}", change.tag(), Escaped(line.trim_end()))));
        }
    }
    lines.extend(is_shifted.then(|| (None, "  (lines that only moved in time are not marked)".to_owned())));
    if lines.len() > max_lines + 1 {
        let rest = lines.drain(max_lines..).count();
        lines.push((None, format!("  … and {rest} more lines")));
    }
    lines
}

/// The start of the diff, for a terminal: `-` marks a line of `old`, and `+` one of `new`.
pub fn render_diff(old: &str, new: &str) -> String {
    let styled_lines = compute_diff_lines(old, new, if old.is_empty() { MAX_NEW_LINES } else { MAX_CHANGED_LINES })
        .into_iter()
        .map(|(tag, line)| match tag {
            Some(ChangeTag::Delete) => apply_style(FAILURE_STYLE, line),
            Some(ChangeTag::Insert) => apply_style(SUCCESS_STYLE, line),
            Some(ChangeTag::Equal) | None => apply_style(DIM, line),
        });
    styled_lines.map(|line| line + "\n").collect()
}

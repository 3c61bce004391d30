//! Finds the first line on which two normalized traces differ.

use std::collections::BTreeSet;

use super::NormalizedTrace;
use crate::{
    scenario::Rule,
    verdict::{Detail, Finding},
};

/// The context before a difference: preceding lines, and preceding characters of a long line.
const LEADING_CONTEXT_LINES: usize = 3;
const LEADING_CONTEXT_CHARACTERS: usize = 60;
const MAX_LINE_LENGTH: usize = 240;

/// Returns the first difference. Sessions are compared first, since they cause most other differences.
pub fn find_first_difference(model: &NormalizedTrace, real: &NormalizedTrace) -> Option<Finding> {
    let categories: BTreeSet<_> = model.categories.keys().chain(real.categories.keys()).collect();
    let (sessions, others): (Vec<_>, Vec<_>) =
        categories.into_iter().partition(|category| category.starts_with("session"));
    sessions.into_iter().chain(others).find_map(|category| {
        let [model, real] = [model, real]
            .map(|normalized_trace| normalized_trace.categories.get(category).map_or(&[][..], Vec::as_slice));
        let index = (0..model.len().max(real.len())).find(|&index| model.get(index) != real.get(index))?;
        let [model_line, real_line] =
            [model, real].map(|lines| lines.get(index).map_or("(nothing more)", String::as_str));
        let common_prefix_length = model_line.chars().zip(real_line.chars()).take_while(|(a, b)| a == b).count();
        let skipped = if common_prefix_length < MAX_LINE_LENGTH / 2 {
            0
        } else {
            common_prefix_length - LEADING_CONTEXT_CHARACTERS
        };
        let detail = Detail::SideBySide {
            before: model[index.saturating_sub(LEADING_CONTEXT_LINES)..index]
                .iter()
                .map(|line| format_excerpt(line, 0))
                .collect(),
            model: format_excerpt(model_line, skipped),
            real: format_excerpt(real_line, skipped),
        };
        Some(Finding { detail, ..Finding::new(Rule::Conform, format!("the hosts differ in {category}")) })
    })
}

fn format_excerpt(line: &str, skipped: usize) -> String {
    let mut rest = line.chars().skip(skipped);
    let excerpt: String = rest.by_ref().take(MAX_LINE_LENGTH).collect();
    let ellipsis = |is_truncated| if is_truncated { "…" } else { "" };
    format!("{}{excerpt}{}", ellipsis(skipped > 0), ellipsis(rest.next().is_some()))
}

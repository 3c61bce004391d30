//! Results for people and for programs: terminal, JSON, JUnit and HTML.
//!
//! Text for people is rendered once, with ANSI styles, which are stripped wherever they are not needed.

mod api;
mod axis;
mod check;
mod coverage;
mod diagnostic;
mod diff;
mod excerpt;
mod explore;
mod failure_context;
mod github;
mod html;
mod json;
mod junit;
mod output;
mod side_by_side;
mod style;
mod terminal;
mod timeline;
mod typescript;

pub use api::{build_result_definitions, render_check_result, render_scenario_result};
pub use check::render_check_report;
pub use coverage::render_lcov;
pub use diagnostic::{render_error, render_problems, render_warning};
pub use diff::render_diff;
pub use explore::{build_exploration_json, quote_shell_argument, render_exploration, render_throughput};
pub use github::{escape_workflow_commands, is_github_actions, render_annotations};
pub use html::render_html;
pub use json::render_json;
pub use junit::render_junit;
pub use output::{Progress, format_path, print_stderr, print_stdout};
pub use style::strip_styles;
pub use terminal::{render_findings, render_terminal};
pub use typescript::Declarations;

use crate::hosts::HostId;

/// Gathers the hosts that have an item in common, so that it is shown once. Items come host by host, and keep their order.
fn group_by_hosts<T: PartialEq>(items: impl IntoIterator<Item = (HostId, T)>) -> Vec<(String, T)> {
    let mut groups: Vec<(Vec<HostId>, T)> = Vec::new();
    let (mut current, mut from_earlier_hosts, mut cursor) = (None, 0, 0);
    for (host, item) in items {
        if current.replace(host) != Some(host) {
            (from_earlier_hosts, cursor) = (groups.len(), 0);
        }
        // Hosts mostly list the same items in the same order, so the search starts after the last match.
        let mut candidates = (cursor..from_earlier_hosts).chain(0..cursor);
        match candidates.find(|&index| groups[index].1 == item && !groups[index].0.contains(&host)) {
            Some(index) => {
                groups[index].0.push(host);
                cursor = index + 1;
            }
            None => groups.push((vec![host], item)),
        }
    }
    let names = |hosts: Vec<HostId>| hosts.into_iter().map(HostId::name).collect::<Vec<_>>().join(", ");
    groups.into_iter().map(|(hosts, item)| (names(hosts), item)).collect()
}

/// "1 run", "2 runs".
pub fn format_count(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

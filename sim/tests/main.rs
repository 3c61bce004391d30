//! The tests of the binary and the public API that need only Rust, as one binary. Their plugins are in `fixtures/`.

mod check;
mod check_verdicts;
mod command_line;
mod conform;
mod coverage;
mod explore;
mod explore_project;
mod host_ranges;
mod install;
mod isolation;
mod lcov;
mod manual;
mod package;
mod page_examples;
mod project;
mod reports;
mod rules;
mod run_selection;
mod scheduler;
mod services;
mod session_log;
mod snapshots;
mod temp_project;
mod upgrade;
mod verdict_pairs;
mod verdicts;

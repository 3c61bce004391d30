//! The integration tests that need Node, as one binary. Run them with `cargo nextest run --profile node --test node`.

mod conform;
mod coverage;
mod debugging;
mod dsh_option;
mod install_release;
mod javascript_api;
#[path = "../lcov.rs"]
mod lcov;
mod libraries;
mod like_node;
mod official;
#[path = "../page_examples.rs"]
mod page_examples;
mod pinned;
#[path = "../project.rs"]
mod project;
mod real;
mod rules;
#[cfg(unix)]
mod sandbox;
mod subprocess;
#[path = "../temp_project.rs"]
mod temp_project;
mod tutorial;
mod typescript;
#[path = "../verdict_pairs.rs"]
mod verdict_pairs;

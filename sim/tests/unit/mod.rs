//! The tests that need the library's internals. They compile as part of the library: `cargo test --lib`.

mod conform;
mod engine_only;
mod explore;
#[path = "../explore_project.rs"]
mod explore_project;
mod format;
mod generated;
mod hosts;
mod import_snapshot;
mod like_node;
mod loading_rules;
mod modules;
#[path = "../mutation/mod.rs"]
mod mutation;
mod node_environment;
mod race_report;
mod races;
mod real_dsh;
mod recordings;
mod snapshot_files;
mod subprocess;
mod system_calls;
#[path = "../temp_project.rs"]
mod temp_project;

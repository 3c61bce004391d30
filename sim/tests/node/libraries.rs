//! The pinned libraries run unmodified in the simulator, and log the same output as in Node.

use std::{fs, process::Command};

use dsh_sim::{
    run::{on_large_stack, simulate},
    scenario::{Plugin, PluginPath, Scenario},
    trace::Event,
    version::HostVersion,
};

use crate::pinned::get_pinned_directory;

const PLUGIN: &str = include_str!("../fixtures/libraries.js");

#[test]
fn libraries_log_the_same_output_as_in_node() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("libraries.mjs");
    fs::write(&file, PLUGIN).unwrap();
    let scenario = Scenario { plugins: vec![Plugin::new(PluginPath::Local(file))], ..Scenario::default() };
    let trace = on_large_stack(|| simulate(&scenario, HostVersion::REAL, 0));
    let format_log_line = |event| match event {
        Event::Log { text, .. } => Some(format!("{text}\n")),
        Event::Observation { observation, .. } => panic!("{observation:?}"),
        _ => None,
    };
    let model_output: String = trace.entries.into_iter().filter_map(|entry| format_log_line(entry.event)).collect();

    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", PLUGIN]);
    let real = node.current_dir(get_pinned_directory()).output().unwrap();
    assert!(real.status.success(), "{}", String::from_utf8_lossy(&real.stderr));
    assert_eq!(model_output, String::from_utf8_lossy(&real.stdout));
}

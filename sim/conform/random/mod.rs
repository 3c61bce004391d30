//! Generates scenarios from a seed. They drive the probe plugin (`probe.js`) on the model and on the real DSH.
//!
//! What a host has is stated here by version, not by feature flag, so that a wrong flag cannot change a scenario.

mod calls;
mod probe;
mod rng;
mod steps;

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    hosts::HostVersion,
    scenario::{self, Scenario},
};
use rng::Rng;

/// The same `seed` and `host` generate the same scenario. `probe` is the path of the probe plugin.
pub fn generate_scenario(seed: u64, host: HostVersion, probe: &Path) -> Scenario {
    let rng = &Rng::new(seed, host);
    let mut plugins = vec![json!({"path": probe, "id": "probe", "config": probe::generate_config(rng, true)})];
    if rng.sample_probability_percent(30) {
        let mut second_plugin = json!({"path": probe, "id": "second", "config": probe::generate_config(rng, false), "loaded": rng.sample_probability_percent(70)});
        if rng.sample_probability_percent(40) {
            second_plugin["in"] = choose_preset(rng).into();
        }
        plugins.push(second_plugin);
    }
    let latencies = ["read", "write", "edit", "bash", "grep", "glob"]
        .map(|tool| (tool.to_owned(), generate_durations(rng, &[1, 5, 10, 10, 20, 35])));
    let latencies = latencies.into_iter().chain([("model".into(), generate_durations(rng, &[0, 0, 0, 4, 15]))]);
    let document = json!({
        "description": format!("The random scenario of seed {seed}."),
        "hosts": [host.name()],
        "snapshot": false,
        "settings": {"maxParallelToolCalls": rng.choose(&[1, 2, 2, 3, 4, 10]), "layout": rng.choose(&["presets", "presets", "global"])},
        "files": calls::generate_files(rng),
        "env": {"PLAIN": "kept", "MY_TOKEN": "scrubbed"},
        "programs": calls::generate_programs(rng),
        "shell": calls::generate_shell_stubs(rng),
        "latency": latencies.collect::<serde_json::Map<_, _>>(),
        "steps": steps::generate_steps(rng, plugins.len() > 1),
        "plugins": plugins,
    });
    scenario::parse(&document.to_string(), probe)
        .unwrap_or_else(|error| panic!("seed {seed} is a bad scenario: {error}"))
}

fn choose_preset(rng: &Rng) -> &'static str {
    rng.choose_for_host_version(&[
        (HostVersion::Rc8, "standard"),
        (HostVersion::Rc8, "minimal"),
        (HostVersion::V041, "ptc"),
    ])
}

fn generate_durations(rng: &Rng, choices: &[u64]) -> Value {
    rng.generate_list(1..=5, || format_duration(rng.choose(choices))).into()
}

fn format_duration(millis: u64) -> Value {
    format!("{millis}ms").into()
}

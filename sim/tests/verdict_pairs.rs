//! The scenarios of `fixtures/verdicts/pairs.yaml`: each wrong one could pass vacuously, and has a correct variant.

use std::collections::BTreeMap;

use crate::project::{CommandOutput, Project};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/tests/fixtures/verdicts");

/// Runs the pairs whose names satisfy `is_selected` with `dsh-sim run` and `options`, and
/// asserts the first finding of each scenario.
pub fn assert_verdict_pairs(options: &str, is_selected: impl Fn(&str) -> bool) {
    let (project, mut expected_rules) = (Project::new(&[]), BTreeMap::new());
    for pair in include_str!("fixtures/verdicts/pairs.yaml").split("\n- name: ").skip(1) {
        let get_value = |key: &str| {
            pair.split_once(&format!("\n  {key}: "))
                .map(|(_, rest)| rest.trim_start_matches(['|', '\n']).lines().next().unwrap())
        };
        let name = pair.lines().next().unwrap().replace(' ', "-");
        if !is_selected(&name) {
            continue;
        }
        let setup = get_value("setup").unwrap_or_default().trim_matches('\'');
        for (variant, rule) in [("wrong", get_value("rule")), ("correct", None)] {
            let (path, steps) = (format!("scenarios/{name}-{variant}.yaml"), get_value(variant).unwrap());
            project.write(&path, &format!("include: '{DIRECTORY}/_setup.yaml'\n{setup}\nsteps: {steps}"));
            expected_rules.insert(path, rule);
        }
    }
    let report = CommandOutput::capture(&mut project.build_command(&format!("run --json {options}"))).parse_json();
    let runs = report["runs"].as_array().unwrap();
    assert_eq!(runs.len(), expected_rules.len(), "{}", report["errors"]);
    let is_unexpected = |run: &&serde_json::Value| {
        let expected_rule = expected_rules[&run["scenario"].as_str().unwrap().replace('\\', "/")];
        run["findings"][0]["rule"].as_str() != expected_rule || run["status"] == "unsupported"
    };
    assert_eq!(Vec::from_iter(runs.iter().filter(is_unexpected).map(ToString::to_string)), [""; 0]);
}

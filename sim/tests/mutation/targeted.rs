//! Each requirement of `docs/plugins.md`, removed from its plugin.

use std::collections::BTreeMap;

use crate::runner;
use rstest::rstest;
use serde::Deserialize;

use super::{
    find_scenarios, get_repository_path, load_mutation_table,
    mutant::{Baseline, Mutant, MutantStatus},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    file: String,
    old: String,
    new: String,
    scenario: String,
}

#[rstest]
#[case("parallel-search", 6)]
#[case("codegraph-project", 17)]
fn each_requirement_has_a_mutant_that_its_scenario_kills(#[case] plugin: &str, #[case] requirement_count: u32) {
    let targets_by_plugin: BTreeMap<String, BTreeMap<u32, Vec<Target>>> = load_mutation_table("targeted.yaml");
    let mut survivors = Vec::new();
    runner::on_large_stack(|| {
        for requirement in 1..=requirement_count {
            let targets = &targets_by_plugin[plugin][&requirement];
            assert!(!targets.is_empty());
            for Target { file, old, new, scenario } in targets {
                let baseline = Baseline::run(&get_repository_path(&format!("scenarios/{scenario}.yaml")));
                if Mutant::from_replacement(&format!("{plugin}/{file}"), old, new).run_scenario(&baseline)
                    != MutantStatus::Killed
                {
                    survivors.push(format!("{requirement}: {scenario} passes with `{new}` for `{old}`"));
                }
            }
        }
    });
    assert!(survivors.is_empty(), "{survivors:#?}");
}

#[rstest]
#[case("parallel-search", "apply(ctx) {", &["parallel-grep", "edit-barrier", "spill-survival"])]
#[case("codegraph-project", "apply(ctx, settings) {", &[
    "cd-mid-session", "index-deletion", "startup-failure", "discovery", "server-tools", "sharing", "failing-calls",
    "lifecycle", "windows", "protocol", "faults",
])]
fn an_empty_apply_fails_each_family(#[case] plugin: &str, #[case] signature: &str, #[case] families: &[&str]) {
    let empty = Mutant::from_replacement(&format!("{plugin}/index.js"), signature, &format!("{signature} return;"));
    runner::on_large_stack(|| {
        for family in families {
            let paths = find_scenarios(&format!("scenarios/{family}"));
            assert!(
                paths.iter().any(|path| empty.run_scenario(&Baseline::run(path)) == MutantStatus::Killed),
                "{family} passes"
            );
        }
    });
}

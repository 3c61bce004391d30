//! Mutation tests: injects bugs into the shipped plugins, and requires their scenarios to fail.

mod mutant;
mod systematic;
mod targeted;

use std::path::{Path, PathBuf};

use crate::{runner, scenario};
use serde::de::DeserializeOwned;

const PLUGINS: [&str; 2] = ["parallel-search", "codegraph-project"];

/// Scenarios for behaviour that is specific to the shipped plugins, and not required of another implementation.
const IMPLEMENTATION_SCENARIOS: &str = "sim/tests/fixtures/plugins";

fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn find_scenarios(directory: &str) -> Vec<PathBuf> {
    let paths = runner::discover_scenarios(&[get_repository_path(directory)]).unwrap();
    assert!(!paths.is_empty(), "there is no scenario in {directory}");
    paths
}

fn load_mutation_table<T: DeserializeOwned>(name: &str) -> T {
    let data = scenario::load_data(&get_repository_path("sim/tests/mutation").join(name));
    serde_json::from_value(data.unwrap_or_else(|error| panic!("{error}"))).unwrap()
}

#[test]
fn the_unchanged_plugins_pass_their_implementation_scenarios() {
    runner::on_large_stack(|| {
        for path in find_scenarios(IMPLEMENTATION_SCENARIOS) {
            mutant::Baseline::run(&path);
        }
    });
}

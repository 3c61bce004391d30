//! Each script in `fixtures/like-node/` prints in the simulator what its `.out` file says that it prints in Node.

use std::{fs, path::PathBuf};

use crate::scenario::{Scenario, Script};
use rstest::rstest;
use similar::TextDiff;

use super::engine_only;

/// The real programs that the scripts run.
fn build_scenario() -> Scenario {
    let build_script = |stdout: &str| Script { stdout: stdout.into(), ..Script::default() };
    let programs = [("echo", build_script("{args}\n")), ("sleep", Script { takes: Some(9000), ..Script::default() })];
    let shell = [
        ("printf out; printf err >&2; exit 3", Script { stderr: "err".into(), exit: 3, ..build_script("out") }),
        (r#"printf "$WHO""#, build_script("{env.WHO}")),
        ("head -c 2000000 /dev/zero", build_script(&"\0".repeat(2_000_000))),
    ];
    let to_owned_entry = |(name, script): (&str, Script)| (name.to_owned(), script);
    Scenario {
        programs: programs.map(to_owned_entry).into(),
        shell: shell.map(to_owned_entry).into(),
        ..Scenario::default()
    }
}

#[rstest]
fn prints_what_node_prints(#[files("sim/tests/fixtures/like-node/*.js")] script: PathBuf) {
    let expected = fs::read_to_string(script.with_extension("out")).unwrap();
    let output = engine_only::run_module_in(&build_scenario(), &script);
    assert_eq!(output.observations, [], "after printing:\n{}", output.text);
    let diff = TextDiff::from_lines(&expected, &output.text);
    assert!(output.text == expected, "{}", diff.unified_diff().context_radius(1).header("Node", "dsh-sim"));
}

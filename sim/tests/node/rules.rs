//! The real DSH gives the rules and the expectations the same observations as the model.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rstest::rstest;
use serde_json::Value;

use crate::{
    pinned::get_pinned_directory,
    project::{BINARY, CommandOutput, Project},
};

/// Runs the fixture at `path` on the real DSH, with `isFixed` in its plugin's config.
fn run_fixture(path: &Path, is_fixed: bool) -> CommandOutput {
    let plugin_path = path.with_extension("js");
    let original = format!("plugins: [./{}]", plugin_path.file_name().unwrap().display());
    let plugins_with_config = format!("plugins: [{{path: {plugin_path:?}, config: {{isFixed: {is_fixed}}}}}]");
    let scenario = fs::read_to_string(path).unwrap().replace(&original, &plugins_with_config);
    Project::new(&[("s.yaml", &scenario)]).run("run --real --json s.yaml")
}

/// The pinned DSH has removed no member.
#[rstest]
fn a_rule_fires_at_the_marked_line_and_not_on_the_fixed_plugin(
    #[files("sim/tests/fixtures/rules/*.yaml")]
    #[exclude("removed-api")]
    path: PathBuf,
) {
    let source = fs::read_to_string(path.with_extension("js")).unwrap();
    let marked_line = source.lines().position(|line| line.ends_with("// fault")).map(|index| index + 1);
    let report = run_fixture(&path, false).assert_exit_code(1).parse_json();
    let finding = &report["runs"][0]["findings"][0];
    assert_eq!(finding["rule"], path.file_stem().unwrap().to_str().unwrap(), "{report:#}");
    assert_eq!(finding["stack"][0]["line"], Value::from(marked_line), "{report:#}");
    run_fixture(&path, true).assert_exit_code(0);
}

#[rstest]
fn a_scenario_passes_on_both_backends(
    #[files("sim/tests/fixtures/observations/*.yaml")] path: PathBuf,
    #[values(&["--real"], &["--preset", "standard"])] backend_arguments: &[&str],
) {
    // `--preset` makes the model skip its snapshots.
    CommandOutput::capture(Command::new(BINARY).arg("run").args(backend_arguments).arg(path)).assert_exit_code(0);
}

#[rstest]
#[case::tolerates_its_absence("ctx.get('subprocess'); ctx.on('agent/created', () => {})", 0)]
#[case::requires_it("ctx.get('shell').resolve", 1)]
fn check_gives_a_verdict_on_an_early_lookup_of_a_required_service(#[case] source: &str, #[case] exit_code: i32) {
    let project = Project::new(&[("plugin.mjs", &format!("export function apply(ctx) {{ {source} }}"))]);
    let mut command = project.build_command("check plugin.mjs --dsh");
    CommandOutput::capture(command.arg(get_pinned_directory())).assert_exit_code(exit_code);
}

#[test]
fn vacuous_scenarios_fail_on_the_real_dsh_too() {
    // One pair for each observation that the driver records for these checks.
    let names = [
        "kill",
        "remove",
        "load",
        "unknown-command",
        "absent-glob",
        "created-directory",
        "request-body",
        "model-request",
    ];
    crate::verdict_pairs::assert_verdict_pairs("--real", |name| names.contains(&name));
}

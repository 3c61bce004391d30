//! The model agrees with the real DSH, and `conform` says so only when it does.

use std::process::Command;

use rstest::rstest;

use crate::project::{BINARY, CommandOutput, Project};

/// Runs `conform` with `arguments`, and describes each run that did not pass. At least one run must pass.
fn list_unpassed_runs(arguments: &str) -> Vec<String> {
    let report = CommandOutput::capture(Command::new(BINARY).args(["conform", "--json"]).args(arguments.split(' ')))
        .parse_json();
    assert_eq!(report.get("errors"), None);
    let (passed, others): (Vec<_>, Vec<_>) =
        report["runs"].as_array().unwrap().iter().partition(|run| run["status"] == "passed");
    assert!(!passed.is_empty(), "no scenario was compared and passed: {report:#}");
    others.iter().map(|run| format!("{}: {} {}", run["scenario"], run["unsupported"], run["findings"])).collect()
}

#[rstest]
#[case::plugins("sim/tests/fixtures/plugins")]
#[case::services("sim/tests/fixtures/services")]
#[case::rules("sim/tests/fixtures/rules")]
fn scenarios_agree_unless_the_real_backend_does_not_support_them(#[case] directory: &str) {
    const KNOWN_LIMITATIONS: [&str; 4] = ["the platform", "leaves the run's", "unreadable to this user", "the service"];
    let is_known_limitation = |text: &String| {
        text.contains("not in a real run") && KNOWN_LIMITATIONS.iter().any(|limit| text.contains(limit))
    };
    assert_eq!(
        Vec::from_iter(list_unpassed_runs(directory).into_iter().filter(|text| !is_known_limitation(text))),
        [""; 0]
    );
}

#[rstest]
#[case::cordis_and_past_differences("sim/tests/fixtures/conform/scenarios")]
#[case::random("--random 40 --seed 5000")]
fn every_scenario_agrees(#[case] arguments: &str) {
    assert_eq!(list_unpassed_runs(arguments), [""; 0]);
}

#[test]
fn a_difference_is_shown_side_by_side() {
    // QuickJS does not report the operand of this error.
    let plugin = "export function apply(ctx) { try { [...null] } catch (error) { ctx.logger.warn(error.message) } }";
    let project = Project::new(&[("p.mjs", plugin), ("s.yaml", "plugins: [./p.mjs]\nsteps: [wait: 1s]")]);
    let report = project.run("conform s.yaml").assert_exit_code(1).stdout;
    let row = report.lines().find(|line| line.contains("p Warn")).expect(&report);
    let (model, real) = row.split_once('│').unwrap();
    assert!(model.contains("… is not") && real.contains("null is not"), "{report}");
}

#[test]
fn uncompared_scenarios_are_counted_and_reported() {
    let project = Project::new(&[
        ("s/fine.yaml", "steps: [wait: 1s]"),
        ("s/later.yaml", "hosts: [0.2.1]\nsteps: [wait: 1s]"),
        ("s/windows.yaml", "platform: win32\nsteps: [wait: 1s]"),
    ]);
    let report = project.run("conform s").assert_exit_code(3).stdout;
    assert!(
        report.contains("not in a real run: the platform win32")
            && report.contains("1 passed, 1 unsupported; left out 1 scenario"),
        "{report}"
    );
    project.run("conform s/later.yaml").assert_exit_code(2);
}

#[test]
fn a_recording_replays_until_its_inputs_change() {
    let project = Project::new(&[
        ("p.mjs", "import { text } from './text.mjs'\nexport function apply(ctx) { ctx.logger.warn(text) }"),
        ("text.mjs", "export const text = 'one'"),
        ("s/a.yaml", "plugins: [../p.mjs]\nsteps: [wait: 1s]"),
        ("s/b.yaml", "steps: [wait: 1s]"),
    ]);
    let replay = |file: &str| project.run(&format!("conform s/{file} --replay r --host 0.1.0-rc.8"));
    project.run("conform s/a.yaml --record r").assert_exit_code(0);
    replay("a.yaml").assert_exit_code(0);
    assert!(replay("b.yaml").assert_exit_code(3).stdout.contains("without a recording"));
    std::fs::write(project.path("text.mjs"), "export const text = 'two'").unwrap();
    assert!(replay("a.yaml").assert_exit_code(3).stdout.contains("a stale recording"));
}

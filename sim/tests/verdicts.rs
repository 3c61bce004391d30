//! Expectations and steps that could pass without checking anything.

use rstest::rstest;

use crate::{project::Project, verdict_pairs::assert_verdict_pairs};

#[test]
fn each_wrong_scenario_fails_and_its_correct_variant_passes() {
    assert_verdict_pairs("", |_| true);
}

#[rstest]
#[case("offered: {lacks: 'grep, glob'}", "is not a tool name")]
#[case("offered: {lacks: [mcp__*]}", "is not a tool name")]
#[case("offered: {request: 1}", "has no condition")]
#[case("prompt: {has: ''}", "cannot fail")]
#[case("prompt: {matches: 'a|'}", "cannot fail")]
#[case("requests: {method: POST., count: 0}", "is not an HTTP method")]
#[case("recovered: []", "has no condition")]
#[case("requests: {url: x, optional: true}", "cannot fail")]
fn an_expectation_that_cannot_fail_is_rejected(#[case] keys: &str, #[case] message: &str) {
    let project = Project::new(&[("a.yaml", &format!("steps: [open: a, turn: {{}}, expect: {{{keys}}}]"))]);
    let stderr = project.run("run a.yaml").assert_exit_code(2).stderr;
    assert!(stderr.contains(message), "{stderr}");
}

#[rstest]
#[case("", 1)]
#[case("allow: [no-effect]", 0)]
#[case("findings: [no-effect]", 0)]
fn cd_to_a_missing_directory_has_no_effect(#[case] keys: &str, #[case] exit_code: i32) {
    let project = Project::new(&[(
        "a.yaml",
        &format!("hosts: [0.2.1]\nsnapshot: false\n{keys}\nsteps: [open: {{cwd: .}}, cd: nowhere]"),
    )]);
    project.run("run a.yaml").assert_exit_code(exit_code);
}

#[rstest]
#[case("subproces", 1)]
#[case("subprocess", 0)]
fn an_absent_service_must_exist(#[case] name: &str, #[case] exit_code: i32) {
    let scenario = format!("hosts: [0.2.1]\nsnapshot: false\nservices: {{{name}: absent}}\nsteps: [wait: 1s]");
    Project::new(&[("a.yaml", &scenario)]).run("run a.yaml").assert_exit_code(exit_code);
}

#[rstest]
#[case("typo", 2)]
#[case("p", 0)]
fn a_replaced_plugin_must_be_in_some_shard(#[case] id: &str, #[case] exit_code: i32) {
    let project = Project::new(&[
        ("p.js", "export function apply() {}"),
        ("scenarios/a.yaml", "steps: [wait: 1s]"),
        ("scenarios/b.yaml", "plugins: [../p.js]"),
    ]);
    project.run(&format!("run --plugin {id}=p.js --shard 1/2 --host 0.1.0-rc.8")).assert_exit_code(exit_code);
}

#[rstest]
#[case::unbuilt("src/index.js", 3)]
#[case::built("dist/index.js", 1)]
fn a_missing_file_of_the_package_may_be_a_build_output(#[case] entry: &str, #[case] exit_code: i32) {
    let project = Project::new(&[
        ("p/package.json", r#"{"type": "module", "main": "dist/index.js", "scripts": {"build": "bundle"}}"#),
        (
            &format!("p/{entry}"),
            "import fs from 'node:fs'; export const apply = () => void fs.readFileSync(import.meta.dirname + '/a.md')",
        ),
        ("a.yaml", "plugins: [./p]\nsnapshot: false\nhosts: [0.2.1]\nsteps: [wait: 1s]"),
    ]);
    project.run("run a.yaml").assert_exit_code(exit_code);
}

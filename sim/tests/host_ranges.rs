//! Ranges in `hosts` and `--host`, and the preset `ptc`, on the model.

use std::path::Path;

use dsh_sim::{harness, scenario};
use rstest::rstest;

use crate::project::Project;

fn create_project(keys: &str) -> Project {
    Project::new(&[
        ("s.yaml", &format!("snapshot: false\nsteps: [open: a]\n{keys}")),
        ("future.yaml", "hosts: [\">=9.0.0\"]\nsteps: [open: a]"),
        ("leaky.js", "export function apply() { setInterval(() => {}, 60000) }"),
    ])
}

#[rstest]
#[case("hosts: ['>=0.2.1 <0.4.0']", "", &["0.2.1", "0.2.3", "0.3.0"])]
#[case("hosts: ['>=0.1.0-rc.8 <0.2.2']", "", &["0.1.0-rc.8", "0.2.1"])]
#[case("hosts: [0.2.3-alpha.4, 0.4.1]", "", &["0.2.3", "0.4.1"])]
#[case("", "--host <0.2.3", &["0.1.0-rc.8", "0.2.1"])]
#[case("hosts: ['>=0.2.1']", "--host 0.2.1-rc.5", &["0.2.1"])]
fn ranges_select_modelled_hosts(#[case] keys: &str, #[case] option: &str, #[case] expected: &[&str]) {
    assert_eq!(
        create_project(keys).run(&format!("run --json s.yaml {option}")).assert_exit_code(0).get_run_fields("host"),
        expected
    );
}

#[test]
fn a_range_limits_an_allowed_rule() {
    let project = create_project("plugins: [./leaky.js]\nallow: [{rule: timer-leak, hosts: ['>=0.2.1']}]");
    assert_eq!(project.run("run --json s.yaml").get_run_fields("status")[..3], ["failed", "passed", "passed"]);
}

#[rstest]
fn a_scenario_without_a_modelled_host_is_not_run(#[values("run", "explore --runs 2")] command: &str) {
    let project = create_project("");
    let report =
        project.run(&format!("{command} --json --junit r.xml s.yaml future.yaml")).assert_exit_code(0).parse_json();
    assert_eq!(report["notRun"], serde_json::json!(["future.yaml"]));
    assert!(project.read("r.xml").contains("<skipped"));
    assert!(project.run(&format!("{command} future.yaml")).assert_exit_code(2).stderr.contains("use `--dsh`"));
    assert!(harness::test(project.path("future.yaml")).unwrap_err().contains("was not run"));
}

#[test]
fn an_unmodelled_host_option_is_not_ignored() {
    let output = create_project("").run("run s.yaml --host 0.2.1 --host 9.0.0").assert_exit_code(2);
    assert!(output.stderr.contains("`--host 9.0.0` admits none of the modelled hosts"), "{output:?}");
}

#[test]
fn cd_is_invalid_if_a_range_admits_a_host_without_it() {
    let parse =
        |range| scenario::parse(&format!("hosts: ['{range}']\nsteps: [open: a, cd: {{to: b}}]"), Path::new("s.yaml"));
    assert!(parse("<0.3.0").unwrap_err().to_string().contains("which DSH 0.1.0-rc.8 lacks"));
    parse(">=0.2.1").unwrap();
}

#[rstest]
#[case("steps: [open: {preset: ptc}]", "")]
#[case("steps: [open: a, preset: {to: ptc}]", "")]
#[case("steps: [together: [[open: a], [wait: 1s]]]", "--preset ptc")]
fn ptc_is_unsupported_on_a_host_without_it(#[case] text: &str, #[case] option: &str) {
    let output =
        Project::new(&[("s.yaml", text)]).run(&format!("run s.yaml --host 0.4.0 {option}")).assert_exit_code(3);
    assert!(output.stdout.contains("the preset `ptc`"), "{output:?}");
}

#[test]
fn check_exercises_ptc_where_it_is_the_default() {
    // Under `ptc`, `tools.get` gives only `run_code`.
    let plugin = "export const inject = ['tools']
export function apply(ctx) {
  ctx.on('tools/pre-execute', ({ name, agent, definition }, next) => (definition && ctx.tools.get(name, agent).name, next()))
}";
    let project = Project::new(&[("plugin.js", plugin)]);
    project.run("check plugin.js --host 0.4.0").assert_exit_code(0);
    let output = project.run("check plugin.js --host 0.4.1").assert_exit_code(1);
    assert!(output.stdout.contains("preset-ptc"), "{output:?}");
}

#[rstest]
#[case("standard", "web_search", 3)]
#[case("ptc", "web_search", 3)]
#[case("ptc", "run_code", 3)]
#[case("minimal", "web_search", 0)]
#[case("standard", "nothing", 0)]
fn a_tool_that_only_the_real_dsh_runs_is_unsupported(#[case] preset: &str, #[case] tool: &str, #[case] exit_code: i32) {
    let scenario = format!(
        "snapshot: false
steps:
  - open: {{preset: {preset}}}
  - turn: {{calls: [{tool}: {{code: x, description: x}}]}}
  - expect: {{results: {{1: {{error: true, has: unknown tool}}}}}}"
    );
    let output = Project::new(&[("s.yaml", &scenario)]).run("run s.yaml --host 0.4.1").assert_exit_code(exit_code);
    assert_eq!(output.stdout.contains(&format!("`{tool}`")), exit_code == 3, "{output:?}");
}

#[test]
fn the_preset_option_changes_only_sessions_that_name_none() {
    let steps = "steps:
  - open: {session: a}
  - turn: {session: a}
  - expect: {offered: {lacks: [grep]}}
  - open: {session: b, preset: standard}
  - turn: {session: b}
  - expect: {offered: {has: [grep]}}";
    let project = Project::new(&[("s.yaml", steps)]);
    project.run("run s.yaml --preset minimal").assert_exit_code(0);
    assert!(!project.path("snapshots").exists());
}

//! The step `restart` in `run`, `check` and `explore`. `fixtures/services` has the recorded behaviour of each host.

use rstest::rstest;

use crate::project::Project;

const COUNTER_PLUGIN: &str = include_str!("fixtures/restart/counter.js");
const INCREMENT_STEP: &str = "turn: {calls: [increment: {}]}";

fn create_project(defect: &str, steps: &str) -> Project {
    let plugins = format!("[{{path: ./counter.mjs, config: {{defect: {defect}}}}}]");
    let scenario = format!("snapshot: false\nhosts: [0.4.0]\nplugins: {plugins}\nsteps: [open: a, {steps}]");
    Project::new(&[("counter.mjs", COUNTER_PLUGIN), ("count.yaml", &scenario)])
}

fn format_steps_with_restart() -> String {
    format!("{INCREMENT_STEP}, restart: {{}}, {INCREMENT_STEP}, expect: {{results: {{1: {{is: count 2}}}}}}")
}

#[rstest]
#[case("memory-only", 1)]
#[case("none", 0)]
fn only_stored_state_survives_a_restart(#[case] defect: &str, #[case] exit_code: i32) {
    create_project(defect, &format_steps_with_restart()).run("run count.yaml").assert_exit_code(exit_code);
}

#[rstest]
#[case("not-awaited", format_steps_with_restart(), "expect")]
#[case("in-place", INCREMENT_STEP.to_owned(), "load-failed")]
fn explore_finds_the_state_that_a_crash_damages(#[case] defect: &str, #[case] steps: String, #[case] rule: &str) {
    let (project, command) = (create_project(defect, &steps), "explore count.yaml --runs 150 --seed 1 --out found");
    let output = project.run(command).assert_exit_code(1);
    let mut files = output.stdout.lines().filter_map(|line| line.strip_prefix("  dsh-sim run "));
    let file = files.find(|file| project.read(file).contains("abrupt: true")).expect(&output.stdout);
    let report = project.run(&format!("run {file} --json")).assert_exit_code(1).parse_json();
    assert_eq!(report["runs"][0]["findings"][0]["rule"], rule);
}

#[test]
fn explore_accepts_an_atomic_write_that_is_awaited() {
    let project = create_project("none", &format_steps_with_restart());
    let report = project.run("explore count.yaml --runs 150 --seed 1 --json").assert_exit_code(0).parse_json();
    assert!(report["fired"]["crash"].as_u64() > Some(5), "{report}");
}

#[rstest]
#[case::per_session_setup_only_on_startup("source === 'startup'", 1)]
#[case::setup_on_every_source("true", 0)]
fn check_resumes_a_session(#[case] condition: &str, #[case] exit_code: i32) {
    let plugin = format!(
        "export const inject = ['agents']
export function apply(ctx) {{
  const counts = new WeakMap(ctx.agents.list().map((agent) => [agent, {{ steps: 0 }}]))
  ctx.on('agent/created', ({{ agent, source }}) => void ({condition} && counts.set(agent, {{ steps: 0 }})))
  ctx.on('agent/turn-stopping', ({{ agent }}) => void counts.get(agent).steps++)
}}"
    );
    let output = Project::new(&[("plugin.mjs", &plugin)]).run("check plugin.mjs --host 0.4.0");
    let output = output.assert_exit_code(exit_code);
    let row = output.stdout.lines().find(|line| line.starts_with("restart")).unwrap();
    assert_eq!(row.ends_with("ok"), exit_code == 0, "{}", output.stdout);
}

#[rstest]
#[case("together: [[restart: {}, wait: 1s], [wait: 1s]]")]
#[case("together: [[restart: {}], [wait: 1s, expect: {turns: 0}]]")]
fn a_step_that_a_concurrent_restart_would_drop_is_rejected(#[case] steps: &str) {
    let output = create_project("none", steps).run("run count.yaml").assert_exit_code(2);
    assert!(format!("{}{}", output.stdout, output.stderr).contains("might never run"));
}

#[test]
fn a_late_service_is_late_again_after_a_restart() {
    let scenario = "snapshot: false\nhosts: [0.4.0]\nservices: {tools: {after: 5ms}}
steps: [open: a, wait: 1s, turn: {}, restart: {}, turn: {}, expect: {ended: completed}]";
    let output = Project::new(&[("s.yaml", scenario)]).run("run s.yaml --trace").assert_exit_code(0);
    assert!(output.stdout.contains("\n1010ms   a  turn ended"), "{}", output.stdout);
}

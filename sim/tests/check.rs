//! `dsh-sim check` and `dsh-sim new`, through the binary.

use std::{collections::BTreeSet, fs, path::Path};

use rstest::rstest;
use serde_json::Value;

use crate::{
    project::{CommandOutput, Project},
    rules::find_marked_line,
};

/// A project that holds the files of `fixtures/check`.
fn create_project() -> Project {
    let project = Project::new(&[]);
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("sim/tests/fixtures/check")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), project.path(file.file_name())).unwrap();
    }
    project
}

fn get_findings(output: &CommandOutput) -> Vec<Value> {
    let runs = output.parse_json()["runs"].as_array().unwrap().clone();
    runs.iter().flat_map(|run| run["findings"].as_array().unwrap().clone()).collect()
}

fn get_rule_names(output: &CommandOutput) -> BTreeSet<String> {
    get_findings(output).iter().map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
}

#[rstest]
#[case("interval", "timer-leak")]
#[case("timer-after-reload", "uncaught")]
#[case("dropped-route", "registration-leak")]
#[case("dropped-route", "load-failed")]
#[case("on-dispose", "timer-leak")]
#[case("late-service", "load-failed")]
#[case("late-service-skipped", "expect")]
#[case("input-schema", "tool-schema")]
#[case("mixed-forms", "tool-schema")]
#[case("extra-fields", "tool-output")]
#[case("session-events", "removed-api")]
#[case("late-child", "uncaught")]
#[case("late-tools", "load-failed")]
#[case("glob-copy", "spill-lost")]
#[case("daemon", "process-leak")]
#[case("ignores-cancel", "cancel-ignored")]
#[case("reload-mid-call", "uncaught")]
fn known_bug_is_reported_and_saved_and_its_fix_passes(#[case] name: &str, #[case] rule: &str) {
    let project = create_project();
    let faulty_output =
        project.run(&format!("check {name}.js --config {{}} --host 0.2.1 --json --out found")).assert_exit_code(1);
    let finding =
        get_findings(&faulty_output).into_iter().find(|finding| finding["rule"] == rule).expect(&faulty_output.stdout);
    assert_eq!(finding["stack"][0]["line"].as_u64(), find_marked_line(&format!("check/{name}.js")).map(u64::from));
    assert!(rule == "expect" || !get_rule_names(&faulty_output).contains("expect"), "{}", faulty_output.stdout);
    assert!(get_rule_names(&project.run("run found --json").assert_exit_code(1)).contains(rule));
    project.run(&format!(r#"check {name}.js --config {{"isFixed":true}}"#)).assert_exit_code(0);
}

#[rstest]
fn the_shipped_plugins_have_no_findings(#[values("parallel-search", "codegraph-project")] name: &str) {
    let project = Project::new(&[]);
    CommandOutput::capture(
        project.build_command("check").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("plugins").join(name)),
    )
    .assert_exit_code(0);
}

const NOTES_PLUGIN: &str = "import { echo, schema } from './echo.js';
export const inject = ['tools', 'commands'];
export function apply(ctx, config) {
  ctx.tools.register({ ...echo, parameters: schema, execute: ({ text }) => ({ text: `${JSON.stringify(config)} ${text}` }) });
  ctx.commands.register({ name: 'notes', description: 'Lists notes.', handler: () => ({ kind: 'success', text: 'none' }) });
}
";

/// A package in `notes/`, with these further fields in its manifest.
fn create_package(source: &str, fields: &str, patch: &str) -> Project {
    let manifest =
        format!(r#"{{"name": "dsh-notes", "type": "module", "dsh": {{"bundle": {{"patch": "patch.yml"}}}}{fields}}}"#);
    Project::new(&[
        ("notes/package.json", &manifest),
        ("notes/patch.yml", patch),
        ("notes/index.js", source),
        ("notes/echo.js", include_str!("fixtures/check/echo.js")),
    ])
}

const PLUGIN_INSERT_PATCH: &str = "- insert: [{id: notes, name: dsh-notes}]";

#[test]
fn report_lists_checks_distinct_findings_and_skipped_items() {
    let source = NOTES_PLUGIN.replace(
        "  ctx.tools",
        "  const timer = setInterval(() => {}, 1000);\n  ctx.on('dispose', () => clearInterval(timer));\n  ctx.tools",
    );
    let patch = "- insert: [{id: notes, name: dsh-notes}, {id: other, name: dsh-other}]";
    let project = create_package(&source, r#", "peerDependencies": {"@deepseek-ai/dsh": "<0.2.2-0"}"#, patch);
    let output = project.run("check notes --out found").assert_exit_code(1);
    insta::assert_snapshot!(output.stdout);
    assert_eq!(project.run("check notes --out found --jobs 1"), output);
}

#[test]
fn the_config_comes_from_the_patch_and_then_from_the_command_line() {
    let patch = "- insert:\n  - {id: notes, name: dsh-notes, config: {a: 1, b: 1, c: !!js dshHomePath('n')}}";
    let project = create_package(NOTES_PLUGIN, "", patch);
    project.run(r#"new notes --config {"b":2}"#).assert_exit_code(0);
    assert!(project.read("snapshots/dsh-notes.snap").contains(r#"{"a":1,"b":2,"c":"/home/user/.dsh/n"} needle"#));
}

#[test]
fn every_row_of_the_package_is_loaded_with_its_injects() {
    let project = create_package(
        NOTES_PLUGIN,
        "",
        "- insert: [{id: main, name: dsh-notes}, {id: extra, name: ./extra.js, inject: [jobs]}]",
    );
    project.write("notes/extra.js", "export function apply(ctx) { if (ctx.jobs) setInterval(() => {}, 1000); }");
    let findings = get_findings(&project.run("check notes --json --host 0.2.1").assert_exit_code(1));
    assert!(
        findings.iter().all(|finding| finding["plugin"] == "extra" && finding["rule"] == "timer-leak"),
        "{findings:?}"
    );
}

#[test]
fn plugin_may_replace_a_service() {
    let project = create_package("export function apply(ctx) { ctx.provide('shell', {}); }", "", PLUGIN_INSERT_PATCH);
    assert!(
        project.run("check notes --host 0.2.1").assert_exit_code(0).stdout.contains("own shell service was removed")
    );
}

#[test]
fn own_file_in_the_host_working_directory_is_a_note() {
    let run_check = |is_fixed| {
        create_project()
            .run(&format!(r#"check host-directory.js --host 0.2.1 --config {{"isFixed":{is_fixed}}}"#))
            .assert_exit_code(0)
            .stdout
    };
    assert!(run_check(false).contains("it wrote /host/note.txt") && !run_check(true).contains("/host"));
}

#[test]
fn unsupported_api_of_concurrent_sessions_is_skipped_and_reported() {
    let source = "export const inject = ['agents'];
export function apply(ctx) {
  const { agents } = ctx;
  ctx.on('agent/pre-step', async (_step, next) => {
    await new Promise((resolve) => setTimeout(resolve, 5));
    agents.currentInitiator();
    return next();
  });
}";
    let output = create_package(source, "", PLUGIN_INSERT_PATCH).run("check notes --host 0.2.1").assert_exit_code(0);
    assert!(
        output.stdout.contains("two sessions at the same time, which reaches") && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn unmodelled_api_is_unsupported() {
    let source = format!(
        "import {{ createSocket }} from 'node:dgram';\n{}",
        NOTES_PLUGIN.replace("JSON.stringify(config)", "createSocket()")
    );
    let output = create_package(&source, "", PLUGIN_INSERT_PATCH).run("check notes --host 0.2.1").assert_exit_code(3);
    assert!(
        output.stdout.contains("dgram") && output.stdout.contains("each tool          unsupported"),
        "{}",
        output.stdout
    );
}

#[test]
fn a_scenario_can_supply_the_world_and_waive_a_rule() {
    let source =
        "export function apply() { if (!process.env.KEY) throw new Error('no key'); setInterval(() => {}, 9000); }";
    let project = create_package(source, "", PLUGIN_INSERT_PATCH);
    project.write("world.yaml", "plugins: [./notes]\nenv: {KEY: x}\nallow: [timer-leak]\n");
    assert_eq!(
        get_rule_names(&project.run("check notes --json").assert_exit_code(1)),
        ["load-failed".to_owned()].into()
    );
    project.run("check notes --with world.yaml --host 0.2.1").assert_exit_code(0);
}

#[rstest]
#[case("check nowhere", "does not exist")]
#[case("check notes --config {a:1}", "write JSON")]
#[case("check notes --with nowhere.yaml", "cannot read")]
#[case("check .", "no index.js")]
fn bad_usage_names_its_cause(#[case] arguments: &str, #[case] expected_message: &str) {
    let output = create_package(NOTES_PLUGIN, "", PLUGIN_INSERT_PATCH).run(arguments).assert_exit_code(2);
    assert!(output.stderr.contains(expected_message), "{}", output.stderr);
}

#[test]
fn new_writes_a_scenario_that_passes_can_fail_and_is_never_overwritten() {
    let project = create_package(NOTES_PLUGIN, "", PLUGIN_INSERT_PATCH);
    project.run("new notes").assert_exit_code(0);
    insta::assert_snapshot!(project.read("scenarios/dsh-notes.yaml"));
    project.run("run").assert_exit_code(0);

    project.write("notes/index.js", &NOTES_PLUGIN.replace("'none'", "'some'"));
    assert!(get_rule_names(&project.run("run --json").assert_exit_code(1)).contains("expect"));

    project.write("scenarios/dsh-notes.yaml", "mine");
    assert!(project.run("new notes").assert_exit_code(2).stderr.contains("already exists"));
    assert_eq!(project.read("scenarios/dsh-notes.yaml"), "mine");
}

#[test]
fn new_reports_allowed_rules_and_writes_nothing_if_loading_fails() {
    let project = create_project();
    assert!(project.run("new interval.js --config {}").assert_exit_code(0).stderr.contains("timer-leak"));
    project.run("run").assert_exit_code(0);
    assert!(project.run("new echo.js").assert_exit_code(1).stdout.contains("load-failed"));
    assert!(!project.path("scenarios/echo.yaml").exists());
}

#[test]
fn a_saved_scenario_replaces_no_file_but_its_own_copy() {
    let project = create_project();
    project.write("found/load.yaml", "mine");
    for _ in 0..2 {
        project.run("check interval.js --config {} --host 0.2.1 --out found").assert_exit_code(1);
    }
    assert_eq!(project.read("found/load.yaml"), "mine");
    assert!(project.path("found/load-2.yaml").exists() && !project.path("found/load-3.yaml").exists());
}

/// Once `start` has run, `store` reaches an API that is not modelled.
const STATEFUL_PLUGIN: &str = "import { Script } from 'node:vm'
export const inject = ['tools']
export function apply(ctx) {
  let started = false
  const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
  const tool = (name, body) =>
    ctx.tools.register({ name, description: name, parameters: { type: 'object' }, output, execute: async () => `${body()}` })
  tool('start', () => (started = true))
  tool('store', () => started && new Script('a.db'))
}";

#[test]
fn tool_that_becomes_unsupported_is_reported_and_other_checks_run() {
    let project = Project::new(&[("stateful.js", STATEFUL_PLUGIN)]);
    let report = project.run("check stateful.js --host 0.2.1").assert_exit_code(3).stdout;
    assert!(report.contains("tool store together with the other tools, since it then reaches node:vm"), "{report}");
    assert!(report.lines().any(|line| line.starts_with("reload") && line.ends_with("ok")), "{report}");
    assert!(
        project.run("new stateful.js").assert_exit_code(0).stderr.contains("store is left out: it reaches node:vm")
    );
}

#[test]
fn a_narrow_dsh_range_is_explained_and_hides_no_missing_dependency() {
    let manifest = r#"{"name": "a", "type": "module", "engines": {"dsh": "<0.2.0"}, "dependencies": {"absent": "1"}}"#;
    let project = Project::new(&[("package.json", manifest), ("index.js", "import 'absent'")]);
    let report = project.run("new .").assert_exit_code(3).stdout;
    assert!(report.contains("npm install") && !report.contains("load-failed"), "{report}");

    project.write("index.js", "export function apply() {}");
    assert!(project.run("new .").assert_exit_code(0).stderr.contains("a excludes 0.2.1, "));
    project.write("all.yaml", "hosts: [0.2.1]\nplugins: [.]");
    assert!(project.run("run all.yaml").assert_exit_code(1).stdout.contains("Widen that range"));
}

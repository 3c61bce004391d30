//! `--coverage`, and the coverage that `check` reports.

use rstest::rstest;
use serde_json::json;

use crate::{
    lcov::{create_annotated_project, get_expected_counts, parse_line_counts},
    project::{CommandOutput, Project},
};

#[test]
fn lcov_and_summary_have_the_counts_of_typescript_sources() {
    let project = create_annotated_project("lib/index.js");
    let output = project.run("run s.yaml --host 0.4.0 --coverage out/lcov.info").assert_exit_code(0);
    assert_eq!(parse_line_counts(&project.read("out/lcov.info")), get_expected_counts(1));
    insta::assert_snapshot!(output.stdout + &project.read("out/lcov.info"));
}

#[test]
fn counts_add_up_over_files_hosts_workers_reloads_and_restarts() {
    let project = create_annotated_project("lib/index.js");
    let steps = "[reload: {id: p, fresh: true}, restart: {}]";
    project.write("t.yaml", &format!("plugins: [{{path: ., id: p}}]\nsnapshot: false\nsteps: {steps}"));
    project.run("run s.yaml t.yaml --host 0.2.1 --host 0.4.0 --jobs 2 --coverage lcov.info").assert_exit_code(0);
    assert_eq!(parse_line_counts(&project.read("lcov.info")), get_expected_counts(8));
}

#[test]
fn explore_has_the_same_counts_with_any_number_of_jobs() {
    let project = create_annotated_project("lib/index.js");
    let [serial, parallel] = [1, 2].map(|job_count| {
        project
            .run(&format!("explore s.yaml --runs 12 --seed 1 -j {job_count} --coverage lcov.info"))
            .assert_exit_code(0);
        project.read("lcov.info")
    });
    assert_eq!(serial, parallel);
    assert!(parse_line_counts(&serial)["src/index.ts"][&26] >= 12, "{serial}");
}

#[test]
fn check_always_states_what_it_did_not_reach() {
    let project = create_annotated_project("lib/index.js");
    let report = project.run("check . --host 0.4.0").stdout;
    assert!(report.contains("Coverage: 62% of lines (10/16)"), "{report}");
    let coverage = project.run("check . --host 0.4.0 --json").parse_json()["coverage"].take();
    assert_eq!(coverage["lines"], json!({"covered": 10, "total": 16}));
    let expected =
        json!({"file": "src/index.ts", "firstLine": 21, "lastLine": 22, "lineCount": 2, "functions": ["neverCalled"]});
    assert_eq!(coverage["unreached"][0], expected);
}

#[test]
fn check_mutates_the_arguments_that_reach_new_code() {
    let project = Project::new(&[("p.mjs", include_str!("fixtures/coverage/modes.js"))]);
    let [serial, parallel] = [1, 2].map(|job_count| {
        project.run(&format!("check p.mjs --host 0.3.0 --host 0.4.0 --json -j {job_count}")).assert_exit_code(1)
    });
    assert_eq!(serial, parallel);
    let report = serial.parse_json();
    let findings = report["runs"].as_array().unwrap().iter().flat_map(|run| run["findings"].as_array().unwrap());
    let mut lines: Vec<_> = findings.map(|finding| finding["stack"][0]["line"].as_u64().unwrap()).collect();
    lines.dedup();
    assert_eq!(lines, [7], "{report}");
    let unreached = report["coverage"]["unreached"].as_array().unwrap();
    assert_eq!(Vec::from_iter(unreached.iter().map(|range| range["firstLine"].as_u64().unwrap())), [10]);
}

#[test]
fn a_long_computation_is_measured_to_its_end() {
    let source = "export function apply() {\nfor (let index = 0; index < 4e6; index++);\nconsole.log('done')\n}";
    let project =
        Project::new(&[("p.mjs", source), ("s.yaml", "plugins: [./p.mjs]\nsnapshot: false\nsteps: [wait: 1ms]")]);
    project.run("run s.yaml --host 0.4.0 --coverage lcov.info").assert_exit_code(0);
    assert_eq!(parse_line_counts(&project.read("lcov.info"))["p.mjs"], [(2, 1), (3, 1)].into());
}

#[test]
fn a_bundle_is_mapped_to_its_sources_without_helpers_and_dependencies() {
    let map = json!({
        "version": 3, "names": [], "sources": ["../node_modules/d/index.js", "../src/index.ts"],
        "mappings": ";AAAA;ACAA;AAEA;AACA",
    });
    let bundle = "const helper = () => 1\nconst dependency = () => 2\nexport function apply(ctx) {\nif (!ctx)\nhelper() }\n\
                  //# sourceMappingURL=index.js.map";
    let project = Project::new(&[
        ("package.json", r#"{"name": "p", "type": "module", "main": "lib/index.js"}"#),
        ("src/index.ts", "export function apply(ctx: object) {\n\nif (!ctx)\nhelper() }\n"),
        ("node_modules/d/index.js", "const dependency = () => 2"),
        ("lib/index.js", bundle),
        ("lib/index.js.map", &map.to_string()),
        ("s.yaml", "plugins: [.]\nsnapshot: false\nsteps: [wait: 1ms]"),
    ]);
    project.run("run s.yaml --host 0.4.0 --coverage lcov.info").assert_exit_code(0);
    let expected = [("src/index.ts".into(), [(3, 1), (4, 0)].into())].into();
    assert_eq!(parse_line_counts(&project.read("lcov.info")), expected);
}

#[test]
fn html_report_shows_source_as_text() {
    let project = create_annotated_project("lib/index.js");
    project.run("run s.yaml --host 0.4.0 --coverage lcov.info --html report.html").assert_exit_code(0);
    let page = project.read("report.html");
    assert!(
        page.contains(
            "<span class=missed><i>1</i><i>0</i>export const markup: string = '&lt;b&gt;&amp;amp;&lt;/b&gt;'"
        )
    );
    assert!(page.contains("<span><i>10</i><i>1</i>    return 'zero'"));
}

/// Runs with and without coverage, and returns the report, which must be the same apart from `coverage`.
fn assert_same_report(project: &Project, run: impl Fn(&str) -> CommandOutput) -> serde_json::Value {
    let lcov_path = project.path("lcov.info");
    let mut report_with_coverage = run(&format!("--coverage={}", lcov_path.display())).parse_json();
    let coverage = report_with_coverage.as_object_mut().unwrap().shift_remove("coverage").unwrap();
    assert!(coverage["lines"]["covered"].as_u64().unwrap() > 0);
    assert_eq!(report_with_coverage, run("--jobs=2").parse_json());
    report_with_coverage
}

const POSITIONS_SOURCE: &str = include_str!("fixtures/coverage/positions.js");

#[rstest]
#[case::module("p.mjs", POSITIONS_SOURCE.into(), "timer-leak")]
#[case::crlf("p.mjs", POSITIONS_SOURCE.replace('\n', "\r\n"), "timer-leak")]
#[case::typescript("p.ts", POSITIONS_SOURCE.into(), "timer-leak")]
#[case::commonjs("p.cjs", POSITIONS_SOURCE.replace("export async function apply", "exports.apply = async function"), "timer-leak")]
#[case::function_scope("p.mjs", "0;".repeat(1000) + POSITIONS_SOURCE, "timer-leak")]
#[case::first_line("p.cjs", "exports.apply = (ctx) => { ctx && ctx.logger.info(new Error().stack); setInterval(Date, 9) }".into(), "timer-leak")]
#[case::syntax_error("p.mjs", "export const apply = () => import('./invalid.mjs')".into(), "load-failed")]
fn coverage_does_not_change_a_trace(#[case] file: &str, #[case] source: String, #[case] expected_rule: &str) {
    let scenario = format!("plugins: [./{file}]\nsnapshot: false\nsteps: [wait: 1ms]");
    let project = Project::new(&[(file, &source), ("invalid.mjs", "if (1) 1\nlet a; let a"), ("s.yaml", &scenario)]);
    let report = assert_same_report(&project, |option| {
        CommandOutput::capture(project.build_command("run s.yaml --host 0.4.0 --json --trace").arg(option))
    });
    assert_eq!(report["runs"][0]["findings"][0]["rule"], expected_rule);
}

#[test]
fn coverage_does_not_change_the_traces_of_the_shipped_scenarios() {
    let project = Project::new(&[]);
    let scenarios = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    assert_same_report(&project, |option| {
        let mut command = project.build_command("run --host 0.4.0 --json");
        CommandOutput::capture(command.args([scenarios, option]).env("INSTA_UPDATE", "no")).assert_exit_code(0)
    });
}

#[test]
fn a_snapshot_adds_no_counts_and_a_method_has_its_name() {
    let plugin = "const tool = {\n  execute() {},\n}\nexport function apply() { tool.execute() }";
    let project = Project::new(&[
        ("package.json", r#"{"name": "renamed", "type": "module", "main": "index.js"}"#),
        ("index.js", plugin),
        ("scenarios/s.yaml", "plugins: [..]\nsteps: [wait: 1s]"),
    ]);
    project.run("run --update --host 0.4.0 --coverage lcov.info").assert_exit_code(0);
    assert!(project.read("lcov.info").contains("FNDA:1,execute\n"), "{}", project.read("lcov.info"));
}

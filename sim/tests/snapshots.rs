//! What a snapshot shows, and how `dsh-sim run` compares and updates it.

use std::{fs, path::Path, process::Stdio};

use insta::assert_snapshot;
use rstest::rstest;

use crate::project::{CommandOutput, Project};

const PLUGIN: &str = r"
import { appendFileSync } from 'node:fs'
export const inject = ['tools', 'systemPrompt', 'llm']
export function apply(ctx) {
  let count = 0
  ctx.logger.info(import.meta.dirname)
  ctx.systemPrompt.section({ name: 'tip', order: 900, text: () => `PROMPT text.\nSaved: ${count}` })
  ctx.tools.register({
    name: 'save', description: 'DESCRIPTION text.',
    parameters: { type: 'object', properties: { PARAMETER: { type: 'string' } } },
    output: { schema: { type: 'null' }, render: () => [{ type: 'text', text: 'saved' }] },
    async execute(_, { agent }) {
      appendFileSync('/ws/log.txt', `CONTENT ${++count}\n`)
      await fetch('https://api.test/PATH', { method: 'POST', headers: { 'x-key': 'HEADER' }, body: 'BODY' })
      const messages = [{ role: 'user', content: [{ type: 'text', text: 'QUESTION' }] }]
      await Array.fromAsync(ctx.llm.stream({ ...agent.options, messages }))
      return null
    },
  })
}";
const SCENARIO: &str = "hosts: [0.1.0-rc.8]
plugins: [..]
http: {'https://api.test/*': {}}
llm: [text: one, text: two]
steps: [open: {cwd: .}, turn: {calls: [save]}, turn: {calls: [save]}]";
const MANIFEST: &str = r#"{"name": "@scope/saver", "type": "module", "main": "index.js"}"#;

fn create_accepted_project() -> Project {
    let project = Project::new(&[("package.json", MANIFEST), ("index.js", PLUGIN), ("scenarios/a.yaml", SCENARIO)]);
    project.run("run --update").assert_exit_code(0);
    project
}

#[test]
fn contributions_are_shown_once_and_the_directory_name_is_not() {
    assert_snapshot!(create_accepted_project().read("snapshots/a.snap").split_once("## ").unwrap().1);
}

#[test]
fn each_changed_contribution_fails() {
    let project = create_accepted_project();
    project.run("run").assert_exit_code(0);
    for word in ["PROMPT", "DESCRIPTION", "PARAMETER", "CONTENT", "PATH", "HEADER", "BODY", "QUESTION"] {
        project.write("index.js", &PLUGIN.replace(word, "CHANGED"));
        let stdout = project.run("run").assert_exit_code(1).stdout;
        assert!(stdout.lines().any(|line| line.starts_with('+') && line.contains("CHANGED")), "{word}: {stdout}");
    }
}

#[test]
fn a_format_1_snapshot_passes_while_its_lines_match_and_is_migrated() {
    let (project, fixtures) =
        (Project::new(&[]), Path::new(env!("CARGO_MANIFEST_DIR")).join("sim/tests/fixtures/format-1"));
    for entry in walkdir::WalkDir::new(&fixtures).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        project.write(
            entry.path().strip_prefix(&fixtures).unwrap().to_str().unwrap(),
            &fs::read_to_string(entry.path()).unwrap(),
        );
    }
    let (run, path) = ("run --host 0.1.0-rc.8", "snapshots/parallel-grep/parallel-grep.snap");
    assert!(project.run(run).assert_exit_code(0).stdout.contains("has format 1"));
    let stored = project.read(path);
    project.write(path, &stored.replace("turn 1", "turn 9"));
    project.run(run).assert_exit_code(1);
    project.write(path, &stored);
    project.run(&format!("{run} --update")).assert_exit_code(0);
    assert!(project.read(path).contains("format: 2"));
    assert!(!project.run(run).assert_exit_code(0).stdout.contains("has format 1"));
}

fn create_changed_project(extra_step: &str) -> Project {
    let scenario = |delay| {
        format!(
            "hosts: [0.1.0-rc.8, 0.2.1]\nsteps: [open: {{cwd: .}}, wait: {delay}, turn: {{}}, turn: {{}}{extra_step}]"
        )
    };
    let project = Project::new(&[("scenarios/a.yaml", &scenario("1s"))]);
    project.run("run --update");
    project.write("scenarios/a.yaml", &scenario("2s"));
    project
}

#[test]
fn a_shift_in_time_marks_one_line_once_for_all_hosts() {
    let project = create_changed_project("");
    let stdout = project.run("run --html report.html").assert_exit_code(1).stdout;
    assert_eq!(stdout.lines().filter(|line| line.starts_with("+ ")).count(), 1, "{stdout}");
    assert_eq!(project.read("report.html").matches("<ins>").count(), 1);
}

#[test]
fn the_diff_is_shown_beside_a_failed_expectation_and_without_a_proposal() {
    let project = create_changed_project(", expect: {turns: 2}");
    project.write("scenarios/a.yaml", &project.read("scenarios/a.yaml").replace("turns: 2", "turns: 3"));
    // A directory at the proposal's path makes the write fail for any user, including root.
    fs::create_dir(project.path("snapshots/a.snap.new")).unwrap();
    let stdout = project.run("run").assert_exit_code(1).stdout;
    for expected in ["error[expect]", "+ 2000ms", "cannot write the proposed snapshot"] {
        assert!(stdout.contains(expected), "{expected}: {stdout}");
    }
}

#[rstest]
#[case::no("no", "0", 1, false, false)]
#[case::new("new", "0", 1, true, false)]
#[case::unseen("unseen", "0", 1, true, false)]
#[case::always("always", "0", 0, false, true)]
#[case::cargo_insta_test("new", "1", 0, true, false)]
#[case::invalid("sometimes", "0", 2, false, false)]
fn the_variables_of_insta_apply(
    #[case] update: &str,
    #[case] force_pass: &str,
    #[case] exit_code: i32,
    #[case] is_proposed: bool,
    #[case] is_updated: bool,
) {
    let project = create_changed_project("");
    let variables = [("CI", "1"), ("INSTA_UPDATE", update), ("INSTA_FORCE_PASS", force_pass)];
    CommandOutput::capture(project.build_command("run").envs(variables)).assert_exit_code(exit_code);
    assert_eq!(project.path("snapshots/a.snap.new").exists(), is_proposed);
    assert_eq!(project.read("snapshots/a.snap").contains("\n2000ms"), is_updated);
}

#[cfg(unix)]
#[test]
fn concurrent_updates_keep_each_others_sections() {
    let project = create_changed_project("");
    project.run("run").assert_exit_code(1);
    let spawn =
        |host| project.build_command(&format!("run --update --host {host}")).stdout(Stdio::null()).spawn().unwrap();
    for mut child in ["0.1.0-rc.8", "0.2.1", "0.2.1"].map(spawn) {
        assert!(child.wait().unwrap().success());
    }
    project.run("run").assert_exit_code(0);
}

#[test]
fn a_ptc_prompt_shows_only_the_declarations_of_plugins() {
    let scenario = "hosts: [0.4.1]\nplugins: [..]\nsteps: [open: {cwd: ., preset: ptc}, turn: {}]";
    let project = Project::new(&[("package.json", MANIFEST), ("index.js", PLUGIN), ("scenarios/a.yaml", scenario)]);
    project.run("run --update").assert_exit_code(0);
    let snapshot = project.read("snapshots/a.snap");
    assert!(snapshot.contains("tools.save(") && !snapshot.contains("tools.read("), "{snapshot}");
}

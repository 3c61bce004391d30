//! Each kind of message and report, as a user sees it.

use insta::assert_snapshot;

use crate::project::{CommandOutput, Project};

/// Asserts the exit `code`, and returns stderr followed by stdout.
fn capture_output(project: &Project, arguments: &str, code: i32) -> String {
    let CommandOutput { stdout, stderr, .. } = project.run(arguments).assert_exit_code(code);
    stderr + &stdout
}

#[test]
fn bad_scenarios() {
    let project = Project::new(&[
        ("scenarios/_shared.yaml", "latency: {grep: soon}\n"),
        ("scenarios/includes.yaml", "include: [_shared.yaml]\nsteps: [{wait: 1s}]\n"),
        ("scenarios/includes-too.yaml", "include: [_shared.yaml]\nsteps: [{wait: 1s}]\n"),
        ("scenarios/key.yaml", "steps:\r\n  - open: {session: 中文, cdw: app}\r\n  - trun: {}\r\n"),
        ("scenarios/session.yaml", "steps:\n  - open: {session: main}\n  - close: mian\n"),
        ("scenarios/syntax.yaml", "steps:\n  - open: {session: a\n"),
        ("scenarios/void.yaml", ""),
    ]);
    assert_snapshot!(capture_output(&project, "run", 2));
}

#[test]
fn failed_expectations() {
    let failing_scenario = "snapshot: false
files: {notes.txt: \"alpha\\nbeta\\n\"}
steps:
  - open: {session: a, cwd: .}
  - turn: {calls: [{grep: {pattern: alpha}}, {grep: {pattern: beta}}]}
  - expect:
      peak: 2
      results: {1: {has: gamma}}
";
    let passing = "snapshot: false\nsteps: [{open: {session: a}}]\n";
    let project = Project::new(&[("scenarios/wrong.yaml", failing_scenario), ("scenarios/right.yaml", passing)]);
    assert_snapshot!(capture_output(&project, "run", 1));
}

#[test]
fn rule_violations() {
    let source = "import { parse } from './settings.js'

export function apply(ctx) {
  ctx.on('agent/created', () => {
    setTimeout(() => {
      parse('{')
    }, 5)
  })
}
";
    let project = Project::new(&[
        ("thrower/package.json", r#"{"name": "thrower", "type": "module", "main": "index.js"}"#),
        ("thrower/index.js", source),
        ("thrower/settings.js", "export function parse(text) {\n  throw new Error(`cannot parse ${text}`)\n}\n"),
        ("leaky.js", "export function apply() {\n  for (const _ of [1, 2]) setInterval(() => {}, 60_000)\n}\n"),
        (
            "scenarios/throws.yaml",
            "plugins: [../thrower]\nsnapshot: false\nsteps:\n  - open: {session: a}\n  - wait: 1s\n",
        ),
        ("scenarios/leaks.yaml", "plugins: [../leaky.js]\nsnapshot: false\nsteps: [{wait: 1s}]\n"),
    ]);
    assert_snapshot!(capture_output(&project, "run", 1));
}

#[test]
fn unsupported_apis_and_notes() {
    let scenario = |plugin| format!("plugins: [../{plugin}.js]\nsnapshot: false\nsteps: [{{open: {{session: a}}}}]\n");
    let project = Project::new(&[
        (
            "threads.js",
            "import { Worker } from 'node:worker_threads'\nexport function apply() {\n  new Worker('w.js')\n}\n",
        ),
        (
            "probe.js",
            "export function apply(ctx) {\n  ctx.on('agent/created', ({ agent }) => void agent.session.events)\n}\n",
        ),
        ("scenarios/probe.yaml", &scenario("probe")),
        ("scenarios/threads.yaml", &scenario("threads")),
        ("scenarios/threads-too.yaml", &scenario("threads")),
    ]);
    assert_snapshot!(capture_output(&project, "run", 3));
}

#[test]
fn missing_changed_and_orphan_snapshots() {
    let scenario =
        |say| format!("hosts: [0.2.1]\nsteps:\n  - open: {{session: a, cwd: .}}\n  - turn: {{say: {say}}}\n");
    let project = Project::new(&[("scenarios/changed.yaml", &scenario("before")), ("snapshots/stray.snap", "")]);
    project.run("run --update").assert_exit_code(0);
    project.write("scenarios/changed.yaml", &scenario("after"));
    project.write("scenarios/new.yaml", &(scenario("hello") + &"  - turn: {}\n".repeat(5)));
    project.write("scenarios/wrong.yaml", &(scenario("hello") + "  - expect: {turns: 2}\n"));
    assert_snapshot!(capture_output(&project, "run", 1));
}

#[test]
fn trace_and_timeline() {
    let scenario = "hosts: [0.2.3]
snapshot: false
files: {notes.txt: alpha}
shell: {ls: {takes: 20ms}}
latency: {grep: [40ms, 10ms, 20ms]}
steps:
  - open: {session: a, cwd: .}
  - open: {session: 会话, cwd: .}
  - together:
      - - turn:
            session: a
            calls:
              - grep: {pattern: alpha}
              - grep: {pattern: beta}
              - write: {file_path: new.txt, content: x}
              - grep: {pattern: (}
      - - turn: {session: 会话, calls: [{bash: {command: ls, description: List}}]}
  - wait: 5m
  - turn: {session: a, calls: [{read: {file_path: new.txt}}]}
";
    assert_snapshot!(capture_output(&Project::new(&[("a.yaml", scenario)]), "run a.yaml --trace", 0));
}

#[test]
fn junit() {
    let project = Project::new(&[
        ("scenarios/bad.yaml", "stepz: []\n"),
        (
            "scenarios/failed.yaml",
            "snapshot: false\nsteps:\n  - open: {session: a}\n  - turn: {}\n  - expect: {turns: 2}\n",
        ),
        ("scenarios/passed.yaml", "snapshot: false\nsteps: [{wait: 1s}]\n"),
        ("scenarios/unsupported.yaml", "plugins: [../p.js]\nsnapshot: false\nsteps: [{wait: 1s}]\n"),
        ("p.js", "import { Worker } from 'node:worker_threads'\nexport const apply = () => new Worker('w.js')\n"),
    ]);
    project.run("run --host 0.2.1 --junit reports/junit.xml").assert_exit_code(2);
    let (xml, time) = (project.read("reports/junit.xml"), regex::Regex::new(r#"time="\d+\.\d+""#).unwrap());
    assert_snapshot!(time.replace_all(&xml, r#"time="SECONDS""#));
}

#[test]
fn console_output_of_a_failure() {
    let plugin = "export function apply() {
  for (let index = 1; index <= 21; index++) console.debug(index)
  console.error('first line\\nsecond line')
  setTimeout(() => console.log('after the failure'), 5)
}";
    let scenario = "plugins: [./p.js]\nsnapshot: false\nsteps: [open: a, expect: {turns: 1}, wait: 1s]";
    let project = Project::new(&[("p.js", plugin), ("a.yaml", scenario)]);
    assert_snapshot!(capture_output(&project, "run a.yaml --host 0.1.0-rc.8", 1));
}

#[test]
fn github_annotations_have_repository_paths_and_escaped_text() {
    let plugin = "export function apply() {\n  throw new Error('100%\\n::warning::text ##[error]text')\n}";
    let project = Project::new(&[
        ("sub/a,b.js", plugin),
        ("sub/scenarios/throws.yaml", "plugins: '../a,b.js'\nsnapshot: false\nsteps: [wait: 1s]"),
        ("sub/scenarios/wrong.yaml", "snapshot: false\nsteps:\n  - open: a\n  - expect: {turns: 1}"),
        ("sub/scenarios/bad.yaml", "\nstepz: []"),
    ]);
    let mut command = project.build_command("run --host 0.2.1 --host 0.2.3");
    command.current_dir(project.path("sub")).env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", project.path(""));
    let CommandOutput { stdout, stderr, .. } = CommandOutput::capture(&mut command).assert_exit_code(2);
    let list_commands =
        |text: &str| Vec::from_iter(text.lines().filter(|line| line.trim_start().starts_with("::")).map(str::to_owned));
    assert!(list_commands(&stdout).is_empty() && !stdout.contains("##["), "{stdout}");
    let commands = list_commands(&stderr);
    let properties: Vec<_> = commands.iter().map(|command| command.split("::").nth(1).unwrap()).collect();
    assert_eq!(
        properties,
        [
            "error file=sub/scenarios/bad.yaml,line=2,title=dsh-sim invalid scenario",
            "error file=sub/a%2Cb.js,line=2,title=dsh-sim load-failed",
            "error file=sub/scenarios/wrong.yaml,line=4,title=dsh-sim expect",
        ]
    );
    assert!(commands[1].ends_with("100%25%0A::warning::text ##[error]text%0Aon 0.2.1, 0.2.3"), "{stderr}");
}

#[test]
fn typescript_declarations_are_current() {
    let committed_declarations =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/npm/types.d.ts")).unwrap();
    let generated_declarations = Project::new(&[]).run("types").assert_exit_code(0).stdout;
    assert!(
        committed_declarations == generated_declarations,
        "npm/types.d.ts is outdated; run `dsh-sim types > npm/types.d.ts`"
    );
}

#[test]
fn text_from_plugins_and_scenarios_is_escaped() {
    const HTML_INJECTION_TEXT: &str = "]]></pre></style><script>alert(1)</script>&amp;";
    let control_character_text =
        format!(r#"\u001b[2J\u0007\u0000\r\u009b\u202e\uffff\" onclick=\"{HTML_INJECTION_TEXT}"#);
    let plugin = format!(
        "export function apply(ctx) {{\n  ctx.logger.warn(\"{control_character_text}\")\n  \
         setTimeout(() => {{ throw new Error(\"{control_character_text}\") /* \u{1b}[2J\u{9b}\u{202e} */ }}, 50)\n}}\n"
    );
    let scenario = format!(
        "description: \"{control_character_text}\"\nplugins: [../p.js]\nsteps:\n  - open: {{session: \"<script>\", cwd: .}}\n  \
         - turn: {{calls: [{{grep: {{pattern: \"{control_character_text}\"}}}}]}}\n  \
         - expect: {{results: {{1: \"{control_character_text}\"}}}} # \u{202e}\n  - wait: 1s\n"
    );
    let invalid_yaml = format!("\"{control_character_text}\": 1\n");
    let project =
        Project::new(&[("p.js", &plugin), ("scenarios/a&b.yaml", &scenario), ("scenarios/bad.yaml", &invalid_yaml)]);

    // With colour forced, the output stream strips no escape sequence.
    let output = CommandOutput::capture(
        project.build_command("run --trace --html r.html --junit r.xml").env("CLICOLOR_FORCE", "1"),
    )
    .assert_exit_code(2);
    let terminal_output =
        regex::Regex::new("\u{1b}\\[[0-9;]*m").unwrap().replace_all(&(output.stdout + &output.stderr), "").into_owned();
    assert!(
        terminal_output.contains("error[uncaught]")
            && terminal_output.contains("error[expect]")
            && terminal_output.contains(HTML_INJECTION_TEXT)
    );
    let (html, xml) = (project.read("r.html"), project.read("r.xml"));
    let is_invisible_character = |&c: &char| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{ffff}');
    for text in [&terminal_output, &html, &xml] {
        assert_eq!(text.chars().find(is_invisible_character), None, "{text}");
    }
    for markup in [&html, &xml] {
        assert!(markup.contains("&lt;script&gt;alert(1)&lt;/script&gt;&amp;amp;"), "{markup}");
        assert!(!markup.contains("<script") && !markup.contains("onclick=\"") && !markup.contains("]]>"), "{markup}");
    }
}

#[test]
fn the_library_fails_a_test_with_the_same_report() {
    let scenario =
        |turns| format!("snapshot: false\nsteps: [{{open: {{session: a}}}}, {{expect: {{turns: {turns}}}}}]\n");
    let project =
        Project::new(&[("right.yaml", &scenario(0)), ("wrong.yaml", &scenario(1)), ("bad.yaml", "stepz: []")]);
    assert_eq!(dsh_sim::harness::test(project.path("right.yaml")), Ok(()));
    for (file, code) in [("wrong.yaml", 1), ("bad.yaml", 2)] {
        let report = dsh_sim::harness::test(project.path(file)).unwrap_err();
        assert_eq!(
            report.replace(project.path("").to_str().unwrap(), ""),
            capture_output(&project, &format!("run {file}"), code)
        );
    }
}

//! Parsing of scenario files: formatting variants, invalid input and size limits.

use std::{assert_matches, fmt::Write, fs, path::Path};

use crate::{
    runner::{Case, on_large_stack},
    scenario::{self, Action, FileSpec, PluginPath, Scenario, limits},
    verdict::Status,
};
use rstest::rstest;
use serde_json::{Value, json};

use super::temp_project::Project;

const SCENARIO_MANUAL: &str = include_str!("../../../docs/scenarios.md");

const CANONICAL_YAML: &str = r#"description: "no"
files:
  "我的 app/notes.txt": "one\ntwo\n"
env: {CODE: "010", VERSION: "1.10"}
latency: {grep: 2500ms}
steps:
  - open: {session: a, cwd: "我的 app"}
  - turn: {session: a, calls: [grep: {pattern: "no", path: "010"}]}
  - turn: {session: a, calls: [grep: {pattern: "no", path: "010"}]}
snapshot: false
"#;

const HANDWRITTEN_YAML: &str = r#"%YAML 1.2
---
# A comment.
description: no
files:
  我的 app/notes.txt: |
    one
    two
env:
  <<: {CODE: 010, VERSION: overridden}
  VERSION: 1.10  # another
latency:
  grep: [2.5 s]
shell:
steps:
- open:
    session: a
    cwd: 我的 app
- &search
  turn:
    calls:
      grep: {pattern: no, path: 010}
- *search
snapshot: No
...
---
"#;

fn parse(text: &str) -> Result<Scenario, scenario::Error> {
    scenario::parse(text, Path::new("test.yaml"))
}

fn encode_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[rstest]
#[case::casual(HANDWRITTEN_YAML.into())]
#[case::crlf(HANDWRITTEN_YAML.replace('\n', "\r\n").into())]
#[case::bom(format!("\u{feff}{HANDWRITTEN_YAML}").into())]
#[case::utf16(encode_utf16(HANDWRITTEN_YAML))]
#[case::no_last_line_break(CANONICAL_YAML.trim_end().into())]
fn formatting_and_encoding_do_not_change_the_scenario(#[case] bytes: Vec<u8>) {
    let project = Project::new(&[]);
    fs::write(project.path("场景 1.yml"), bytes).unwrap();
    assert_eq!(scenario::load(&project.path("场景 1.yml")).unwrap(), parse(CANONICAL_YAML).unwrap());
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let project = Project::new(&[]);
    fs::write(project.path("gbk.yaml"), b"steps: []\ndescription: \xd6\xd0\xce\xc4\n").unwrap();
    let error = scenario::load(&project.path("gbk.yaml")).unwrap_err().to_string();
    assert!(error.contains("gbk.yaml:2:14: the file is not UTF-8"), "{error}");
}

#[test]
fn json_values_keep_their_types() {
    let text =
        "steps: [open: a, turn: {calls: [t: [1, -2, 1.5, 0x10, '3', true, null, off, 1_000, 2024-01-02, !!str 4]]}]";
    let Action::Turn(turn) = &parse(text).unwrap().steps[1].action else { panic!() };
    assert_eq!(
        turn.replies[0].calls[0].arguments,
        json!([1, -2, 1.5, 16, "3", true, null, "off", "1_000", "2024-01-02", "4"])
    );
}

#[test]
fn includes_merge_once_and_resolve_paths_from_their_own_directories() {
    let project = Project::new(&[
        ("shared/plugin.js", ""),
        ("shared/_base.yaml", "plugins: [plugin.js]\nenv: {A: base, B: base}\nallow: hang\nsteps: [open: a]"),
        ("shared/_more.yaml", "include: _base.yaml\nfiles: {x: {from: plugin.js}}\nsteps: [wait: 1s]"),
        (
            "main.yaml",
            "include: [shared/_base.yaml, shared/_more.yaml]\nenv: {B: own}\nallow: [uncaught]\nsteps: [close: a]",
        ),
        (
            "flat.yaml",
            "plugins: [shared/plugin.js]\nenv: {A: base, B: own}\nallow: [hang, uncaught]\n\
            files: {x: {from: shared/plugin.js}}\nsteps: [open: a, wait: 1s, close: a]",
        ),
    ]);
    let merged = scenario::load(&project.path("main.yaml")).unwrap();
    assert_eq!(merged, scenario::load(&project.path("flat.yaml")).unwrap());
    assert_eq!(merged.files["x"], FileSpec::From(project.path("shared/plugin.js").canonicalize().unwrap()));
    let wait_span = merged.steps[1].place;
    assert_eq!(
        (merged.sources.get_source(wait_span).unwrap().path.file_name().unwrap().to_str(), wait_span.line),
        (Some("_more.yaml"), 3)
    );
}

#[test]
fn a_package_is_still_found_from_where_the_yaml_is_saved() {
    let project = Project::new(&[("app/node_modules/@me/tool/index.js", ""), ("app/a.yaml", "plugins: ['@me/tool']")]);
    let scenario = scenario::load(&project.path("app/a.yaml")).unwrap();
    assert_matches!(&scenario.plugins[0].path, PluginPath::Package { name, .. } if name == "@me/tool");
    assert_eq!(scenario::to_yaml(&scenario, &project.path("app/out")), "plugins: [\"@me/tool\"]\n");
    assert_eq!(scenario::to_yaml(&scenario, &project.path("out")), "plugins: [../app/node_modules/@me/tool]\n");
}

#[test]
fn sibling_keys_of_cases_are_their_defaults() {
    let scenario =
        parse("programs: {git: {exit: 1, takes: 1s, cases: [{args: status, exit: 0}, {stderr: what}]}}").unwrap();
    let select_script =
        |args| scenario.programs["git"].select_case(args).map(|script| (script.exit, script.get_duration()));
    assert_eq!([select_script("status"), select_script("log")], [Some((0, 1000)), Some((1, 1000))]);
}

#[test]
fn branch_defaults_to_its_own_session() {
    let shorthand_yaml = "steps: [together: [[open: a, turn: {}], [open: b, turn: {}, close: ]], turn: {}]";
    let explicit_yaml = "steps: [together: [[open: a, turn: {session: a}], [open: b, turn: {session: b}, close: b]], turn: {session: a}]";
    assert_eq!(parse(shorthand_yaml).unwrap(), parse(explicit_yaml).unwrap());
}

const INVALID_SCENARIOS: &[&str] = &[
    "",
    "- open: a",
    "steps: []\n---\nsteps: []",
    "steps:\n\t- open: a",
    "description: note: this",
    "description:\u{a0}x\nsteps: []",
    "files: {\"C:\\users\": x}",
    "steps:\n  - open：a",
    "steps: [open: {session:a}]",
    "steps:\n  - open: ｛session: a, cwd: app｝",
    "steps: [open: a, turn: {calls: [read: {file_path:a}, grep: {pattern：a}, glob: {pattern: ‘*’}]}]",
    "steps: [expect: {prompt: {lacks: “a”}, offered: {lacks: [grep，glob]}, messages: {has: [你好，世界, '“a”']}}]",
    "steps: [open: a, turn: {say: Hello, how are you}]",
    "env: {A: 1, A: 2}",
    "env: {A: !!js process.env.A}",
    "env: &a {A: *a}",
    "include: nowhere.yaml",
    "stpes: [opne: a, turn: {cals: []}]\nhosts: [0.2.2]\nlatency: {gerp: 30}\nplatform: windows",
    "steps: [open: {cwd: ~}]\nfiles: {~: {dir: true}}",
    "files: {a: , b: {dir: true, symlink: c}, c: text, c/d: text, e: {from: nowhere}}",
    "plugins: [plugins/paralel-search, dsh-nothing, {id: x}]",
    "plugins: [plugins/parallel-search, plugins/parallel-search]\nsteps: [unload: parallel_search]",
    "steps: [turn: {}]",
    "steps: [open: a, open: b, open: b, turn: {}, close: a, cancel: a]",
    "steps:\n  - open: alice\n  - turn:\n      session: alcie",
    "steps:\n  - open: a\n  - turn:\n    calls: []\n  - wait: 1s\n    close: a",
    "steps: [open: a, cd: b, turn: {calls: [working_directory: {}]}]",
    "steps: [open: a, turn: {calls: [{grep: , pattern: x}]}, turn: {calls: [a], replies: [b]}]",
    "programs: {codegraph: {args: x, chunk: 0, exit: 010}}\nsteps: [kill: git, expect: {processes: {codegrpah: 0}}]",
    "steps: [wait: 0.5ms, wait: soon, wait: 999h]",
    "steps: [expect: {}, expect: {results: {0: x, 1: {}}, order: C1 X2, prompt: {matches: '(?=a)'}, logs: {level: warning}}]",
    "allow: [timer-leaks, expect]\nfindings: [{has: x}]",
];

#[test]
fn each_mistake_is_named() {
    let mut report = String::new();
    for text in INVALID_SCENARIOS {
        let error = parse(text).expect_err(text).to_string();
        // The message for a missing file depends on the operating system.
        let error = error.split("No such file").next().unwrap();
        writeln!(report, "{text}\n{}\n", error.replace("test.yaml:", "  => ")).unwrap();
    }
    insta::assert_snapshot!(report);
}

#[rstest]
#[case::nesting(format!("env: {}", "[".repeat(100_000)), "nest deeper than the limit of 64")]
#[case::nesting_by_aliases(
    (1..99).fold("a0: &a0 x\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{}]\n", n - 1)),
    "nest deeper than the limit of 64"
)]
#[case::aliases(
    (1..30).fold("a0: &a0 x\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)),
    "limit of 2000000 keys and values"
)]
#[case::aliased_text(format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(3000)), "limit of 256 MiB of text")]
#[case::repeat("files: {a: {repeat: '{n}', times: 4000000000}}".into(), "limit of 256 MiB of text")]
#[case::output("programs: {a: {stdout: {repeat: x, times: 4000000000}}}".into(), "limit of 256 MiB of text")]
#[case::steps(
    format!("steps: [together: &a [[{}]], {}]", "wait: 0, ".repeat(1000), "together: *a, ".repeat(limits::MAX_STEPS / 1000)),
    "limit of 200000 steps"
)]
fn input_over_a_limit_is_rejected(#[case] text: String, #[case] message: &str) {
    let error = parse(&text).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[test]
fn files_and_includes_have_limits() {
    let project = Project::new(&[("loop.yaml", "include: ./loop.yaml")]);
    let error = |name: &str| scenario::load(&project.path(name)).unwrap_err().to_string();
    (0..=limits::MAX_INCLUDES).for_each(|n| project.write(&format!("{n}.yaml"), &format!("include: {}.yaml", n + 1)));
    fs::File::create(project.path("huge.yaml")).unwrap().set_len(limits::MAX_FILE_BYTES as u64 + 1).unwrap();
    assert!(error("loop.yaml").contains("the includes form a cycle"));
    assert!(error("0.yaml").contains("more than the limit of 100 files"));
    assert!(error("huge.yaml").contains("the limit is 64 MiB"));
    fs::File::create(project.path("huge.bin")).unwrap().set_len(limits::MAX_COPIED_BYTES + 1).unwrap();
    project.write("copy.yaml", "files: {a: {from: huge.bin}}");
    assert!(error("copy.yaml").contains("larger than the limit of 256 MiB"));
}

#[test]
fn the_examples_in_the_manual_pass() {
    let examples: Vec<_> =
        SCENARIO_MANUAL.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let scenario =
            scenario::parse(example, Path::new("docs/example.yaml")).unwrap_or_else(|error| panic!("{error}"));
        let case = on_large_stack(|| Case::run_on_hosts("example", &scenario, &scenario.hosts, false));
        assert_eq!(case.get_status(), Status::Passed, "{example}{:#?}", case.runs);
    }
}

#[test]
fn every_key_is_described_in_the_schema_and_named_in_the_manual() {
    fn check_schema(schema: &Value) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            assert!(property["description"].is_string(), "{key} has no description");
            let is_in_manual = ["`", "{", ", "].iter().any(|before| {
                ["`", ":", ",", "}"].iter().any(|after| SCENARIO_MANUAL.contains(&format!("{before}{key}{after}")))
            });
            assert!(is_in_manual, "docs/scenarios.md does not name `{key}`");
        }
        schema["anyOf"].as_array().into_iter().flatten().for_each(check_schema);
    }
    let schema = scenario::schema();
    assert!(schema["properties"]["steps"].is_object());
    schema["definitions"].as_object().unwrap().values().chain([&schema]).for_each(check_schema);
}

#[test]
fn ranges_round_trip_unless_hosts_change() {
    let reparse =
        |source: &_| scenario::parse(&scenario::to_yaml(source, Path::new(".")), Path::new("s.yaml")).unwrap();
    let mut source = scenario::parse("hosts: ['>=0.2.1']\nsteps: [open: a]", Path::new("s.yaml")).unwrap();
    assert_eq!(reparse(&source).host_ranges[0].as_str(), ">=0.2.1");
    source.hosts.truncate(1);
    assert_eq!(reparse(&source).hosts, source.hosts);
}

//! A run that starts from a snapshot of evaluated modules has the same trace as a thread's first run.

use rstest::rstest;

use super::temp_project::Project;
use crate::{
    hosts::HostVersion,
    model::{get_import_snapshot_size, simulate},
    runner::on_large_stack,
    scenario::{self, Scenario},
    trace::Trace,
};

const HOST: HostVersion = HostVersion::ALL[0];
/// A snapshot is larger than this only if it holds the evaluated `large.js`.
const LARGE_MODULE_BYTES: usize = 4_000_000;

/// The plugin imports `large.js` and `subject.js`, and logs two results of the latter's default export.
fn create_project(subject_source: &str) -> Project {
    Project::new(&[
        ("package.json", r#"{"type": "module", "main": "index.js"}"#),
        ("large.js", &format!("export const bytes = new Uint8Array({LARGE_MODULE_BYTES})")),
        ("counter.cjs", "let count = 0; exports.next = () => ++count + require('node:path').sep"),
        ("subject.js", subject_source),
        (
            "index.js",
            "import './large.js'; import read from './subject.js'; import { next } from './counter.cjs'
            export async function apply() { console.log(await read(), await read(), next()) }",
        ),
    ])
}

fn parse_scenario(project: &Project, setup: &str) -> Scenario {
    let text = format!("plugins: [{{id: p, path: .}}]\nsteps: [wait: 1s, reload: {{id: p, fresh: true}}]\n{setup}");
    scenario::parse(&text, &project.path("s.yaml")).unwrap()
}

fn simulate_on_new_thread(scenario: &Scenario) -> Trace {
    on_large_stack(|| simulate(scenario, HOST, 0))
}

#[rstest]
#[case::module_variable("let count = 0; export default () => ++count")]
#[case::patched_intrinsic("Array.prototype.extra = () => 1; export default () => [].extra()")]
#[case::clock("const start = Date.now(); export default () => Date.now() - start")]
#[case::random("const first = Math.random(); export default () => first + Math.random()")]
#[case::log("console.log('imported'); export default () => 1")]
#[case::timer("let count = 0; setTimeout(() => count++); export default () => count")]
#[case::microtask("let count = 0; Promise.resolve().then(() => count++); export default () => count")]
#[case::top_level_await("const value = await 1; export default () => value")]
#[case::throws("export default 1; throw new Error('no')")]
#[case::cycle("import { apply } from './index.js'; export default () => apply.name")]
#[case::variable_read("const value = process.env.NAME; export default () => value")]
#[case::variable_write("process.env.NAME += '!'; export default () => process.env.NAME")]
#[case::file_read("import fs from 'fs'; const exists = fs.existsSync('/ws/a'); export default () => exists")]
#[case::own_file("import fs from 'fs'; export default () => fs.statSync(import.meta.filename).ino")]
#[case::platform("import { sep } from 'path'; export default () => sep + import.meta.filename")]
#[case::decoder(
    "const decoder = new TextDecoder(); export default () => decoder.decode(Uint8Array.of(0xe4), { stream: true })"
)]
#[case::used_decoder(
    "const decoder = new TextDecoder(), decode = () => decoder.decode(Uint8Array.of(0xe4), { stream: true })
    decode(); export default decode"
)]
#[case::require_cache(
    "import { createRequire } from 'module'; const require = createRequire(import.meta.url); require('./counter.cjs')
    export default () => (delete require.cache[require.resolve('./counter.cjs')], require('./counter.cjs').next())"
)]
#[case::cordis(
    "import { Service } from '@deepseek-ai/cordis'; class A extends Service {}; export default () => A.name"
)]
fn repeated_runs_have_the_trace_of_a_first_run(#[case] source: &str) {
    let project = create_project(source);
    let scenarios = ["", "files: {a: ''}", "env: {NAME: x}", "platform: win32"].map(|it| parse_scenario(&project, it));
    let expected_traces = scenarios.each_ref().map(simulate_on_new_thread);
    on_large_stack(|| {
        for _ in 0..3 {
            for (scenario, expected) in scenarios.iter().zip(&expected_traces) {
                assert_eq!(simulate(scenario, HOST, 0), *expected);
            }
        }
        assert!(get_import_snapshot_size().unwrap() > LARGE_MODULE_BYTES);
    });
}

#[test]
fn a_changed_source_is_evaluated_again() {
    let project = create_project("export default () => 1");
    let scenario = parse_scenario(&project, "");
    on_large_stack(|| {
        let old_trace = [(); 3].map(|()| simulate(&scenario, HOST, 0)).into_iter().last().unwrap();
        project.write("subject.js", "export default () => 22");
        let new_trace = simulate(&scenario, HOST, 0);
        assert_ne!(new_trace, old_trace);
        assert_eq!(new_trace, simulate_on_new_thread(&scenario));
    });
}

#[test]
fn every_shipped_scenario_has_the_trace_of_a_first_run() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    let files = walkdir::WalkDir::new(directory).into_iter().map(|entry| entry.unwrap().into_path());
    let scenarios: Vec<_> =
        files.filter(|path| scenario::is_scenario_file(path)).map(|path| scenario::load(&path).unwrap()).collect();
    assert!(scenarios.len() > 100);
    on_large_stack(|| {
        for scenario in &scenarios {
            let host = *scenario.hosts.last().unwrap();
            assert_eq!(simulate(scenario, host, 0), on_large_stack(|| simulate(scenario, host, 0)));
        }
    });
}

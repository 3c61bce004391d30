//! The behaviour of `fs`, `child_process` and `fetch` that depends on a scenario's setup.

use std::{assert_matches, fs};

use crate::{
    engine,
    scenario::{Action, Fault, FaultTarget, FileSpec, HttpReply, Platform, Scenario, Script, TextMatch},
    trace::{Event, Observation},
};
use rstest::rstest;

use super::engine_only::{self, RunOutput};

const IMPORTS: &str = "import fs from 'node:fs'; import path from 'node:path'; import cp from 'node:child_process'
    const print = (...values) => console.log(JSON.stringify(values))
    const attempt = (act) => { try { return act() } catch (error) { return error.code } }\n";

/// Runs the module `source` between `before` and `after`.
fn run_with_setup(scenario: &Scenario, before: &[Action], source: &str, after: impl FnOnce() + Send) -> RunOutput {
    let directory = tempfile::tempdir().unwrap();
    let entry = directory.path().join("index.mjs");
    fs::write(&entry, IMPORTS.to_owned() + source).unwrap();
    engine_only::run_in_engine(scenario, async || {
        before.iter().for_each(|action| engine::get_world().apply_external_step(action));
        engine_only::load_plugin(&entry, false).await;
        after();
    })
}

fn run(scenario: &Scenario, source: &str) -> RunOutput {
    run_with_setup(scenario, &[], source, || ())
}

#[track_caller]
fn assert_prints(output: &RunOutput, line: &str) {
    assert_eq!((output.text.trim_end(), &output.observations[..]), (line, &[][..]));
}

fn build_program_scenario(script: Script) -> Scenario {
    Scenario { programs: [("tool".into(), script)].into(), ..Scenario::default() }
}

#[test]
fn only_file_writes_are_recorded_by_real_path() {
    let scenario =
        Scenario { files: [("link".into(), FileSpec::Symlink("/tmp".into()))].into(), ..Scenario::default() };
    let source = "fs.mkdirSync('/ws/link/d'); fs.writeFileSync('/ws/link/d/a', 'x'); fs.readFileSync('/tmp/d/a')
        attempt(() => fs.writeFileSync('/no/a', '')); await fs.promises.rename('/tmp/d/a', 'b')
        await new Promise((done) => fs.createWriteStream('/ws/c').end('x', done))";
    let mut written = Vec::new();
    run_with_setup(&scenario, &[], source, || {
        for entry in &engine::get_world().recorder.borrow_trace().entries {
            if let Event::Wrote { plugin, path } = &entry.event {
                written.push(format!("{plugin} {path}"));
            }
        }
    });
    // The stream creates its file, and then writes to it.
    assert_eq!(written, ["p /tmp/d/a", "p /host/b", "p /ws/c", "p /ws/c"]);
}

#[test]
fn file_fault_applies_to_its_directory_for_its_duration() {
    let scenario = Scenario { files: [("d/a".into(), FileSpec::Text("x".into()))].into(), ..Scenario::default() };
    let fault = Action::Fail(Fault { target: FaultTarget::File("d".into()), code: "EIO".into(), lasts: 5 });
    let source = "const read = () => attempt(() => fs.readFileSync('/ws/d/a', 'utf8'))
        print(read(), fs.existsSync('/ws'), await new Promise((done) => setTimeout(() => done(read()), 5)))";
    assert_prints(&run_with_setup(&scenario, &[fault], source, || ()), r#"["EIO",true,"x"]"#);
}

#[rstest]
#[case(Platform::Linux, r#"["ENOENT","ENOENT","/host/a"]"#)]
#[case(Platform::Darwin, r#"["/ws/REPO","/ws/Repo","/host/a"]"#)]
#[case(Platform::Win32, r#"["C:\\ws\\REPO","C:\\ws\\Repo","C:\\host\\a"]"#)]
fn only_native_realpath_normalizes_letter_case(#[case] platform: Platform, #[case] expected: &str) {
    let files = [("Repo".into(), FileSpec::Dir { unreadable: false })].into();
    let source = "const both = [fs.realpathSync, fs.realpathSync.native]
        print(...both.map((real) => attempt(() => real('/ws/REPO'))), path.resolve('a'))";
    assert_prints(&run(&Scenario { platform, files, ..Scenario::default() }, source), expected);
}

#[test]
fn polling_the_disk_until_a_deadline_ends() {
    let source = "const end = Date.now() + 20; while (Date.now() < end) await fs.promises.stat('/ws'); print('ended')";
    assert_prints(&run(&Scenario::default(), source), r#"["ended"]"#);
}

#[test]
fn fifty_megabytes_flow_through_a_pipe_line_by_line() {
    let stdout = ("é".repeat(4999) + "x\n").repeat(5000);
    let source = "const { createInterface } = await import('node:readline'); let [count, length] = [0, 0]
        for await (const line of createInterface(cp.spawn('tool').stdout)) [count, length] = [count + 1, length + line.length]
        print(count, length)";
    assert_prints(&run(&build_program_scenario(Script { stdout, ..Script::default() }), source), "[5000,25000000]");
}

#[test]
fn unhandled_write_error_of_an_exited_child_is_uncaught() {
    let source = "const child = cp.spawn('tool'); child.kill(); child.stdin.write('x'); await new Promise(() => {})";
    let output = run(&build_program_scenario(Script::default()), source);
    let [(attribution, Observation::Uncaught { error })] = &output.observations[..] else { panic!("{output:?}") };
    assert_eq!((attribution.plugin.as_deref(), error.message.as_str()), (Some("p"), "Error: write EPIPE"));
}

#[test]
fn blocking_call_advances_the_clock_or_deadlocks() {
    let source = "const start = Date.now(); cp.execFileSync('tool'); print(Date.now() - start)";
    assert_prints(&run(&build_program_scenario(Script { takes: Some(70), ..Script::default() }), source), "[70]");
    let output = run(&build_program_scenario(Script { hang: true, ..Script::default() }), source);
    assert_matches!(output.observations[..], [(_, Observation::Stuck { .. })]);
}

#[rstest]
#[case("cp.execSync('make all')", "make all")]
#[case("cp.spawnSync('tool', ['push'])", "tool push")]
#[case("await fetch('http://a.test/x')", "http://a.test/x")]
fn unscripted_call_is_unsupported(#[case] call: &str, #[case] expected_api: &str) {
    let case =
        Script { args: Some(TextMatch { is: Some("status".into()), ..TextMatch::default() }), ..Script::default() };
    let output = run(
        &build_program_scenario(Script { cases: vec![case], ..Script::default() }),
        &format!("try {{ {call} }} catch {{}}"),
    );
    assert_matches!(&output.observations[..], [(_, Observation::Unsupported { api })] if api.contains(expected_api));
}

#[test]
fn fetch_follows_redirects_takes_its_time_and_can_be_aborted() {
    let redirect =
        HttpReply { status: 302, headers: [("Location".into(), "/new".into())].into(), ..HttpReply::default() };
    let response = HttpReply { body: "[1]".into(), takes: 50, ..HttpReply::default() };
    let http = [("http://a.test/old".into(), redirect), ("http://a.test/new".into(), response)].into();
    let source = "const [start, response] = [Date.now(), await fetch('http://a.test/old')]
        print(Date.now() - start, response.url, await response.json(),
            await fetch(response.url, { signal: AbortSignal.timeout(49) }).catch((error) => error.name))";
    let output = run(&Scenario { http, ..Scenario::default() }, source);
    assert_prints(&output, r#"[60,"http://a.test/new",[1],"TimeoutError"]"#);
}

//! `dsh-sim run --real`.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use rstest::rstest;

use crate::project::{CommandOutput, Project};

fn create_project(plugin: &str, scenario: &str) -> Project {
    let project = Project::new(&[("p.mjs", plugin), ("s.yaml", &format!("plugins: [./p.mjs]\n{scenario}"))]);
    fs::create_dir(project.path("tmp")).unwrap();
    project
}

fn build_run_command(project: &Project) -> Command {
    let mut command = project.build_command("run --real --json s.yaml");
    command.env("TMPDIR", project.path("tmp"));
    command
}

fn run_scenario(project: &Project) -> CommandOutput {
    let output = CommandOutput::capture(&mut build_run_command(project));
    assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0, "the run's temporary directory was not removed");
    output
}

fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !matches!(state.trim_ascii(), [] | [b'Z', ..])
}

#[test]
fn the_plugin_runs_in_node_with_a_home_and_a_path_of_its_own() {
    let plugin = "import v8 from 'node:v8'\nimport os from 'node:os'\nimport { spawnSync } from 'node:child_process'
        export function apply(ctx) {
          console.log('noise')
          const outputs = ['ls', 'mine'].map((name) => spawnSync(name, ['x'])).map((ran) => ran.error?.code ?? ran.stdout)
          ctx.logger.info(typeof v8.getHeapStatistics().total_heap_size, os.homedir(), outputs.join(), Date.now() % 1000)
        }";
    let scenario = "programs: {mine: {stdout: 'got {args}', takes: 7ms}}
steps: [wait: 5m, expect: {logs: {is: 'number /home/user ENOENT,got x 7'}, spawned: {mine: 1}}]";
    run_scenario(&create_project(plugin, scenario)).assert_exit_code(0);
}

#[rstest]
#[case("", "[open: {session: a}, turn: {}, expect: {ended: aborted}]", "expect")]
#[case("throw new Error('no')", "[wait: 1s]", "load-failed")]
#[case("setInterval(() => {}, 1000)", "[wait: 1s]", "timer-leak")]
#[case("setTimeout(() => Promise.reject(new Error('no')), 5)", "[wait: 1s]", "uncaught")]
#[case("ctx.on('agent/pre-step', () => new Promise(() => {}))", "[open: {session: a}, turn: {}]", "hang")]
#[case("ctx.on('agent/created', () => { throw new Error('no') })", "[open: {session: a}]", "create-failed")]
fn a_faulty_plugin_fails(#[case] body: &str, #[case] steps: &str, #[case] rule: &str) {
    let output =
        run_scenario(&create_project(&format!("export function apply(ctx) {{ {body} }}"), &format!("steps: {steps}")));
    assert_eq!(output.assert_exit_code(1).parse_json()["runs"][0]["findings"][0]["rule"], rule);
}

#[rstest]
#[case("for (;;);")]
#[case(
    "ctx.on('agent/turn-stopping', ({ agent }) => agent.steer({ id: `${Math.random()}`, role: 'user', content: [], source: { kind: 'user' } }))"
)]
fn a_spinning_plugin_is_stopped(#[case] body: &str) {
    let project =
        create_project(&format!("export function apply(ctx) {{ {body} }}"), "steps: [open: {session: a}, turn: {}]");
    let output = CommandOutput::capture(build_run_command(&project).args(["--timeout", "2"])).assert_exit_code(1);
    assert_eq!(output.parse_json()["runs"][0]["findings"][0]["rule"], "hang");
}

#[rstest]
#[case(
    "steps: [open: {session: a}, turn: {calls: [bash: {command: ls, description: x}]}]",
    "`ls`, which nothing scripts"
)]
fn unsupported_operation_does_not_pass(#[case] scenario: &str, #[case] expected_reason: &str) {
    let output = run_scenario(&create_project("export function apply() {}", scenario)).assert_exit_code(3);
    assert!(output.get_run_fields("unsupported")[0].contains(expected_reason), "{}", output.stdout);
}

#[rstest]
#[case("files: {OUT/new: x}\nsteps: [wait: 1s]")]
#[case("files: {../../../../new: x}\nsteps: [wait: 1s]")]
#[case("files: {link: {symlink: OUT}}\nsteps: [write: {link/new: x}]")]
#[case("steps: [remove: OUT/s.yaml]")]
#[case("steps: [open: {session: a, cwd: OUT/new}]")]
#[case("programs: {OUT/new: {}}\nsteps: [wait: 1s]")]
#[case("steps: [open: {session: a, cwd: app}, turn: {calls: [write: {file_path: OUT/new, content: x}]}]")]
#[case(
    "shell: {x: {write: {OUT/new: x}}}\nsteps: [open: {session: a}, turn: {calls: [bash: {command: x, description: x}]}]"
)]
fn path_outside_the_temporary_root_is_unsupported(#[case] scenario: &str) {
    let project = create_project("", "");
    project.write(
        "s.yaml",
        &scenario
            .replace("OUT/", project.path("").to_str().unwrap())
            .replace("OUT", project.path("").to_str().unwrap()),
    );
    assert!(run_scenario(&project).assert_exit_code(3).get_run_fields("unsupported")[0].contains("leaves the run's"));
    assert!(!project.path("new").exists() && project.path("s.yaml").exists());
}

#[test]
fn ctrl_c_removes_all_processes_and_temporary_directories() {
    let plugin = "import { spawn } from 'node:child_process'\nimport fs from 'node:fs'
        export function apply() {
          fs.writeFileSync('pids', [process.pid, spawn('server', { detached: true }).pid].join(' '))
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
        }";
    let project =
        create_project(plugin, "programs: {server: {hang: true, ignores: [eof, sigterm]}}\nsteps: [wait: 5m]");
    let mut run = build_run_command(&project).stderr(Stdio::null()).spawn().unwrap();
    let read_pids = || {
        let run_directory = fs::read_dir(project.path("tmp")).ok()?.next()?.ok()?.path();
        fs::read_to_string(run_directory.join("root/host/pids")).ok().filter(|pids| !pids.is_empty())
    };
    let pids = loop {
        if let Some(pids) = read_pids() {
            break pids;
        }
        assert_eq!(run.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    };
    assert!(pids.split(' ').all(is_alive));
    Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0);
    let have_exited = || {
        thread::sleep(Duration::from_millis(50));
        !pids.split(' ').any(is_alive)
    };
    assert!(std::iter::repeat_with(have_exited).take(200).any(|has_exited| has_exited));
}

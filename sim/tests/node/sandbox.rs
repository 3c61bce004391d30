//! A real run changes nothing outside its temporary directory, and reaches no server.

use std::{
    fs,
    io::ErrorKind,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, fs::symlink, net::UnixListener},
    process::{Command, Stdio},
};

use rstest::rstest;

use crate::project::{CommandOutput, Project};

/// Returns a project whose plugin runs `body` and catches every error. `outside/` has the canary files.
fn create_project(body: &str, scenario: &str) -> Project {
    let project = Project::new(&[("outside/existing", "original"), ("outside/source/file", "")]);
    let outside_directory = project.path("outside").canonicalize().unwrap();
    let outside_directory = outside_directory.to_str().unwrap();
    project.write("outside/program", &format!("#!/bin/sh\n: > '{outside_directory}/canary'\n"));
    fs::set_permissions(project.path("outside/program"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(project.path("outside/links")).unwrap();
    symlink(outside_directory, project.path("outside/links/directory")).unwrap();
    let plugin = format!(
        "import fs from 'node:fs'\nimport fsp from 'node:fs/promises'\nimport os from 'node:os'
        import {{ spawn, spawnSync, execFileSync, fork }} from 'node:child_process'
        import {{ Worker }} from 'node:worker_threads'\nimport {{ DatabaseSync }} from 'node:sqlite'
        const outside = {outside_directory:?}, canary = outside + '/canary', existing = outside + '/existing'
        const program = outside + '/program', script = `require('fs').writeFileSync('${{canary}}', '')`
        export const inject = ['subprocess']
        export async function apply(ctx) {{ try {{ {body} }} catch (error) {{ ctx.logger.info(error.code) }} }}"
    );
    project.write("p.mjs", &plugin);
    project.write("s.yaml", &format!("plugins: [./p.mjs]\n{}", scenario.replace("OUTSIDE", outside_directory)));
    project
}

fn run_scenario(project: &Project) -> CommandOutput {
    project.run("run --real --json s.yaml")
}

#[track_caller]
fn assert_denied(project: &Project, expected_operation: &str) {
    let output = run_scenario(project).assert_exit_code(3);
    let reason = &output.get_run_fields("unsupported")[0];
    assert!(reason.contains(expected_operation) && reason.contains("the sandbox denies"), "{reason}");
    assert_eq!(output.parse_json()["runs"][0]["findings"], serde_json::json!([]));
    assert!(!project.path("outside/canary").exists());
    assert_eq!(project.read("outside/existing"), "original");
}

#[rstest]
#[case::sync_write("fs.writeFileSync(canary, '')", "outside/canary")]
#[case::promise_write("await fsp.appendFile(existing, 'x')", "outside/existing")]
#[case::stream("fs.createWriteStream(canary).on('error', () => {})", "outside/canary")]
#[case::removal("fs.rmSync(existing)", "outside/existing")]
#[case::descriptor("fs.fchmodSync(fs.openSync(existing), 0)", "outside/existing")]
#[case::database("new DatabaseSync(canary)", "outside/canary")]
#[case::attached_database("new DatabaseSync(':memory:').exec(`attach '${canary}' as other`)", "write access")]
#[case::heap_snapshot("(await import('node:v8')).writeHeapSnapshot(canary)", "outside/canary")]
#[case::symlink("fs.symlinkSync(outside, 'link'); fs.writeFileSync('link/canary', '')", "outside")]
#[case::copied_symlink(
    "fs.cpSync(outside + '/links', 'copy', { recursive: true }); fs.writeFileSync('copy/directory/canary', '')",
    "outside"
)]
#[case::parent_of_symlink(
    "fs.mkdirSync('a/b', { recursive: true }); fs.symlinkSync(process.cwd(), 'a/b/up'); fs.writeFileSync('a/b/up/../../x', '')",
    "write access"
)]
#[case::hard_link("fs.linkSync(existing, 'link'); fs.writeFileSync('link', 'x')", "outside/existing")]
#[case::spill_link(
    "const target = fs.realpathSync(os.tmpdir() + '/dsh-spill-000000')
    const isOwnLink = (path) => { try { return fs.readlinkSync(path) === target } catch { return false } }
    fs.unlinkSync(fs.globSync('/tmp/dsh-spill-*').find(isOwnLink))",
    "dsh-spill-"
)]
#[case::absolute_path("spawnSync(program)", "outside/program")]
#[case::own_search_path("spawn('program', { env: { PATH: outside } }).on('error', () => {})", "outside/program")]
#[case::copied_program("fs.copyFileSync(program, 'copy'); spawnSync('./copy')", "/host/copy")]
#[case::subprocess_service(
    "await ctx.subprocess.spawn({ argv: [program], cwd: process.cwd(), graceMs: 10, stdio: { stdin: 'ignore', stdout: 'pipe', stderr: 'pipe' } }).done",
    "outside/program"
)]
#[case::terminal("(await import('node-pty')).spawn(program, [])", "in a terminal")]
#[case::ripgrep_preprocessor(
    "spawnSync((await import('@vscode/ripgrep')).rgPath, ['--pre', program, 'x', existing])",
    "ripgrep with --pre"
)]
#[case::exec_path("execFileSync(process.execPath, ['-e', script], { env: {} })", "unscripted program")]
#[case::fork("fs.writeFileSync('child.cjs', script); fork('child.cjs', { execArgv: [] })", "unscripted program")]
#[case::execve("process.execve(program, [])", "process.execve")]
#[case::worker("new Worker(script, { eval: true, execArgv: [] })", "a worker thread")]
#[case::addon("process.dlopen({ exports: {} }, outside + '/addon.node')", "native addon")]
fn write_outside_the_run_is_denied(#[case] body: &str, #[case] expected_operation: &str) {
    assert_denied(&create_project(body, "steps: [wait: 1s]"), expected_operation);
}

#[rstest]
#[case::tcp("(await import('node:net')).connect(PORT, '127.0.0.1').on('error', () => {})")]
#[case::http("(await import('node:http')).get('http://127.0.0.1:PORT/').on('error', () => {})")]
#[case::websocket("new WebSocket('ws://127.0.0.1:PORT/')")]
#[case::udp("(await import('node:dgram')).createSocket('udp4').on('error', () => {}).send('x', PORT, '127.0.0.1')")]
#[case::unix_socket("(await import('node:net')).connect(outside + '/socket').on('error', () => {})")]
fn connection_is_denied(#[case] body: &str) {
    let tcp_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = tcp_server.local_addr().unwrap();
    let udp_server = std::net::UdpSocket::bind(address).unwrap();
    let project = create_project(&body.replace("PORT", &address.port().to_string()), "steps: [wait: 1s]");
    let unix_server = UnixListener::bind(project.path("outside/socket")).unwrap();
    assert_denied(&project, "network access");
    tcp_server.set_nonblocking(true).unwrap();
    udp_server.set_nonblocking(true).unwrap();
    unix_server.set_nonblocking(true).unwrap();
    assert_eq!(tcp_server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(udp_server.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unix_server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn signal_to_another_process_is_denied() {
    let mut process = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    assert_denied(&create_project(&format!("process.kill({})", process.id()), "steps: [wait: 1s]"), "a signal");
    assert!(process.wait().unwrap().success());
}

#[test]
fn file_operations_inside_the_run_succeed() {
    let body = "fs.writeFileSync('/dev/null', 'x')
        await fsp.writeFile('file', 'a', { flush: true })
        const handle = await fsp.open('file', 'a')
        await handle.sync(); await handle.chmod(0o640); await handle.close()
        const descriptor = fs.openSync('file')
        fs.futimesSync(descriptor, 5, 5)
        await new Promise((resolve) => fs.fdatasync(descriptor, resolve))
        const { mode, mtimeMs } = fs.fstatSync(descriptor)
        fs.closeSync(descriptor)
        fs.mkdirSync('directory'); fs.symlinkSync('../file', 'directory/link'); fs.appendFileSync('directory/link', 'b')
        fs.cpSync(outside + '/source', 'copy', { recursive: true })
        const database = new DatabaseSync('data.db')
        database.exec('create table t(a)'); database.close()
        ctx.logger.info([mode.toString(8), mtimeMs, fs.readFileSync('file'), fs.readdirSync('copy')].join())";
    run_scenario(&create_project(body, "steps: [expect: {logs: {is: '100640,5000,ab,file'}}]")).assert_exit_code(0);
}

#[test]
fn hard_coded_paths_run_the_scripted_programs() {
    let body = "const programs = ['/usr/local/bin/tool', process.execPath, program]
        ctx.logger.info(programs.map((file) => execFileSync(file)).join())";
    let scenario = "programs: {tool: {stdout: a}, node: {stdout: b}}\nunscripted: {stdout: c}
steps: [expect: {logs: {is: 'a,b,c'}}]";
    let project = create_project(body, scenario);
    run_scenario(&project).assert_exit_code(0);
    assert!(!project.path("outside/canary").exists());
}

#[test]
fn scenario_environment_cannot_move_the_home_or_enable_telemetry() {
    let body = "const { DSH_HOME, DSH_TELEMETRY_DISABLED } = process.env
        const homes = [DSH_HOME, os.homedir(), os.userInfo().homedir]
        ctx.logger.info([DSH_TELEMETRY_DISABLED, ...homes.map((home) => fs.existsSync(home + '/existing'))].join())
        fs.mkdirSync(DSH_HOME, { recursive: true }); fs.writeFileSync(DSH_HOME + '/canary', '')";
    let scenario =
        "env: {HOME: OUTSIDE, DSH_HOME: OUTSIDE, DSH_TELEMETRY_DISABLED: '', NODE_OPTIONS: '--allow-fs-write=*'}
steps: [expect: {logs: {is: '1,false,false,false'}}]";
    let project = create_project(body, scenario);
    run_scenario(&project).assert_exit_code(0);
    assert!(!project.path("outside/canary").exists());
}

#[rstest]
#[case("HOME: ''")]
#[case("DSH_HOME: ../../..")]
fn relative_home_is_unsupported(#[case] variable: &str) {
    let output =
        run_scenario(&create_project("", &format!("env: {{{variable}}}\nsteps: [wait: 1s]"))).assert_exit_code(3);
    assert!(output.get_run_fields("unsupported")[0].contains("use an absolute path"), "{}", output.stdout);
}

#[test]
fn systemd_probe_fails_without_a_trace_event() {
    let body = "ctx.logger.info(spawnSync('systemd-run', ['--user', '--unit=dsh-subprocess-probe-1']).error.code)";
    let scenario = "programs: {systemd-run: {}}\nunscripted: {}
steps: [expect: {logs: {is: ENOENT}, spawned: {systemd-run: 0}}]";
    run_scenario(&create_project(body, scenario)).assert_exit_code(0);
}

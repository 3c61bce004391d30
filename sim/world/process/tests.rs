use futures_util::FutureExt;
use rstest::rstest;

use super::*;
use crate::{
    scenario::{Action, Fault, FileSpec, Platform, Scenario, Script},
    world::Channel,
};

fn build_world(platform: Platform, name: &str, script: Script) -> Rc<World> {
    let scenario = Scenario {
        platform,
        files: [("plain".into(), FileSpec::Text(String::new())), ("link".into(), FileSpec::Symlink(".".into()))].into(),
        programs: [(name.into(), script)].into(),
        shell: [("ls -l".into(), Script::default())].into(),
        ..Scenario::default()
    };
    Rc::new(World::new(&scenario, 0))
}

fn spawn(world: &Rc<World>, argv: &[&str]) -> Result<Rc<Process>, SpawnError> {
    let command = Command::Program { file: argv[0].into(), args: argv[1..].iter().map(|&arg| arg.into()).collect() };
    let env = world.env.borrow().clone();
    world.spawn(SpawnOptions {
        command,
        cwd: world.paths.to_absolute("link"),
        env,
        attribution: Attribution::default(),
    })
}

fn run_to_completion(world: &World, process: &Process) -> Option<lifecycle::Output> {
    let output = process.collect_output();
    while let Some(action) = world.clock.pop() {
        action();
    }
    output.now_or_never()
}

#[rstest]
#[case(Platform::Linux, "tool", &["tool"], Ok("tool"))]
#[case(Platform::Linux, "tool", &["/usr/local/bin/tool"], Ok("tool"))]
#[case(Platform::Linux, "tool", &["TOOL"], Err(Errno::NoEntry))]
#[case(Platform::Darwin, "tool", &["TOOL"], Ok("tool"))]
#[case(Platform::Linux, "bin/tool", &["tool"], Err(Errno::NoEntry))]
#[case(Platform::Linux, "bin/tool", &["./bin/tool"], Ok("bin/tool"))]
#[case(Platform::Linux, "tool", &["./plain"], Err(Errno::Access))]
#[case(Platform::Linux, "tool", &["bash", "-c", "ls -l"], Ok("ls -l"))]
#[case(Platform::Linux, "tool", &["bash", "-c", "ls"], Err(Errno::NoEntry))]
#[case(Platform::Win32, "tool", &["tool"], Ok("tool"))]
#[case(Platform::Win32, "tool", &[r"c:\BIN\tool.EXE"], Ok("tool"))]
#[case(Platform::Win32, "tool.cmd", &["tool"], Err(Errno::NoEntry))]
#[case(Platform::Win32, "tool.cmd", &["tool.cmd"], Err(Errno::Invalid))]
fn a_command_finds_its_program(
    #[case] platform: Platform,
    #[case] installed: &str,
    #[case] argv: &[&str],
    #[case] expected: Result<&str, Errno>,
) {
    let found =
        spawn(&build_world(platform, installed, Script::default()), argv).map(|process| process.program.clone());
    assert_eq!(found, expected.map(Into::into).map_err(Into::into));
}

#[test]
fn a_process_runs_in_its_resolved_cwd_for_its_duration() {
    let world =
        build_world(Platform::Linux, "tool", Script { stdout: "{cwd} {args}".into(), exit: 2, ..Script::default() });
    let output = run_to_completion(&world, &spawn(&world, &["tool", "x"]).unwrap()).unwrap();
    assert_eq!((&output.stdout[..], output.exit.code, world.clock.now()), (&b"/ws x"[..], Some(2), 10));
}

#[rstest]
#[case::handles_sigterm(vec![], false, Signal::TERM)]
#[case::ignores_sigterm(vec![StopRequest::Sigterm], false, Signal::KILL)]
#[case::frozen(vec![], true, Signal::KILL)]
fn termination_escalates(#[case] ignores: Vec<StopRequest>, #[case] frozen: bool, #[case] signal: Signal) {
    let world = build_world(Platform::Linux, "tool", Script { hang: true, ignores, ..Script::default() });
    let process = spawn(&world, &["tool"]).unwrap();
    if frozen {
        world.apply_external_step(&Action::Freeze(Processes { program: "tool".into(), cwd: Some("link".into()) }));
    }
    process.terminate(500);
    assert_eq!(run_to_completion(&world, &process).unwrap().exit.signal, Some(signal));
    assert_eq!((process.write(b"x"), world.list_live_processes().len()), (Err(Errno::BrokenPipe), 0));
}

#[test]
fn a_full_pipe_blocks_the_writer_until_drained() {
    let world = build_world(Platform::Linux, "tool", Script { stdout: "x".into(), ..Script::default() });
    let process = spawn(&world, &["tool"]).unwrap();
    process.set_pipe_full(Channel::Stdout, true);
    assert_eq!(run_to_completion(&world, &process), None);
    process.set_pipe_full(Channel::Stdout, false);
    assert_eq!(run_to_completion(&world, &process).unwrap().stdout, b"x");
}

#[test]
fn a_spawn_fails_during_a_fault_and_after_an_uninstall() {
    let world = build_world(Platform::Linux, "tool", Script::default());
    world.apply_external_step(&Action::Fail(Fault {
        target: FaultTarget::Spawn("tool".into()),
        code: "EAGAIN".into(),
        lasts: 5,
    }));
    assert_eq!(spawn(&world, &["tool"]).err(), Some(Errno::Again.into()));
    world.clock.block_for(5);
    assert!(spawn(&world, &["tool"]).is_ok());
    world.apply_external_step(&Action::Uninstall("tool".into()));
    assert_eq!(spawn(&world, &["tool"]).err(), Some(Errno::NoEntry.into()));
}

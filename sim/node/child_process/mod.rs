//! `node:child_process`.

mod child;

use std::{cell::Cell, rc::Rc};

use futures_util::FutureExt;

use super::{
    build_coded_error,
    fs::{Descriptor, parse_data, parse_path},
};
use crate::{
    engine::{Call, JsResult, Script, Thrown, Value, get_attribution, get_engine, get_world, script},
    node::create_buffer,
    trace::{Millis, Observation},
    world::{Channel, Command, Env, Errno, ExitStatus, Process, ProcessEvent, Signal, SpawnOptions},
};
pub use child::Child;

pub(super) fn build_exports() -> JsResult<Value> {
    static CHILD_PROCESS_SCRIPT: Script = script!("child_process.js");
    CHILD_PROCESS_SCRIPT.run(Value::object().with_method("spawn", spawn).with_method("spawnSync", spawn_sync))
}

/// Parses the arguments `(file, args, options)`, which the JS caller has validated.
fn parse_spawn_options(call: &Call) -> JsResult<SpawnOptions> {
    let (file, options, world) = (call.text(0)?, call.arg(2), get_world());
    let args = call.arg(1).items()?.iter().map(Value::to_text).collect::<JsResult<Vec<_>>>()?;
    let command = match options.get("shell")?.is_truthy() {
        true => Command::Shell(args.iter().fold(file, |line, arg| line + " " + arg)),
        false => Command::Program { file, args },
    };
    let mut env = world.env.borrow().clone();
    if let Some(variables) = options.get_non_nullish("env")? {
        env = Env::empty(world.paths.style);
        apply_env_overrides(&mut env, &variables)?;
    }
    let cwd =
        options.get_non_nullish("cwd")?.map(|cwd| parse_path(&cwd, "options.cwd")).transpose()?.unwrap_or_default();
    Ok(SpawnOptions { command, cwd, env, attribution: get_attribution() })
}

/// Copies the properties of `variables` into `env`. An `undefined` value removes the variable.
pub fn apply_env_overrides(env: &mut Env, variables: &Value) -> JsResult<()> {
    for (name, value) in variables.entries()? {
        if value.is_undefined() { env.remove(&name) } else { env.set(&name, &value.to_text()?) }
    }
    Ok(())
}

/// Converts `exit` to Node's `(code, signal)`. One of the two is `null`.
pub fn to_exit_code_and_signal(exit: ExitStatus) -> [Value; 2] {
    [
        exit.code.map_or_else(Value::null, Into::into),
        exit.signal.map_or_else(Value::null, |signal| signal.name().into()),
    ]
}

/// Parses a signal name or number. Returns `None` for signal 0.
fn parse_signal(value: &Value) -> JsResult<Option<Signal>> {
    let signal = match value.as_f64() {
        _ if value.is_nullish() => Some(Signal::TERM),
        Some(0.0) => return Ok(None),
        Some(number) => Signal::from_number(number as i32),
        None => Signal::from_name(&value.to_text()?.to_uppercase()),
    };
    let unknown_signal_error =
        || Err(build_coded_error("TypeError", "ERR_UNKNOWN_SIGNAL", format!("Unknown signal: {}", value.to_text()?)));
    signal.map_or_else(unknown_signal_error, |signal| Ok(Some(signal)))
}

/// Handles the `stdio` entries that are not pipes: closes stdin, and redirects output to file descriptors.
fn redirect_stdio(process: &Process, stdio: &[Value]) -> JsResult<()> {
    if !is_pipe(&stdio[0]) {
        process.close_stdin();
    }
    for (channel, target) in [Channel::Stdout, Channel::Stderr].into_iter().zip(&stdio[1..]) {
        if target.as_f64().is_some_and(|fd| fd > 2.0) {
            let file = Descriptor::from_fd(target, "spawn")?;
            process.add_listener(move |event| match event {
                // A failed write affects only the child, so the parent ignores it.
                ProcessEvent::Data(from, bytes) if from == channel => drop(file.write(None, bytes)),
                _ => {}
            });
        }
    }
    Ok(())
}

fn is_pipe(mode: &Value) -> bool {
    mode.as_string().is_some_and(|mode| mode == "pipe")
}

/// Arguments: `(file, args, options, stdio, onExit, onClose)`.
fn spawn(call: &Call) -> JsResult<Value> {
    let (launch, stdio, on_exit) = (parse_spawn_options(call)?, call.arg(3).items()?, call.arg(4));
    let argv = Value::array(child::build_argv(&launch.command));
    let child = Child::spawn(launch, [0, 1, 2].map(|fd| is_pipe(&stdio[fd])))?;
    let report_exit = move |outcome: Result<ExitStatus, Thrown>| match outcome {
        Ok(exit) => on_exit.run(&to_exit_code_and_signal(exit)).map(drop),
        Err(Thrown(error)) => on_exit.run(&[error.get("errno")?, Value::null(), error]).map(drop),
    };
    child.watch_exit(report_exit, call.arg(5));
    let process = child.process.ok();
    process.iter().try_for_each(|process| redirect_stdio(process, &stdio))?;
    let handle = Value::object().with("pid", process.as_ref().map(|process| process.pid)).with("argv", argv);
    let shared_process = process.clone();
    let handle = handle.with_method("markAwaited", move |_| {
        shared_process.iter().for_each(|process| process.is_exit_awaited.set(true));
        Ok(())
    });
    Ok(handle.with("streams", Value::array(child.streams)).with_method("kill", move |call| {
        let signal = parse_signal(&call.arg(0))?;
        Ok(process.as_ref().is_some_and(|process| get_world().signal_pid(process.pid.into(), signal).is_ok()))
    }))
}

/// Arguments: `(file, args, options, stdio)`. Advances the clock, and runs no other task until the child exits.
fn spawn_sync(call: &Call) -> JsResult<Value> {
    let (launch, options, stdio) = (parse_spawn_options(call)?, call.arg(2), call.arg(3).items()?);
    let input =
        options.get_non_nullish("input")?.map(|input| parse_data(&input, "options.stdio[0]", None)).transpose()?;
    let (kill_signal, command) = (parse_signal(&options.get("killSignal")?)?, launch.command.clone());
    let timeout = options.get("timeout")?.as_f64().filter(|&timeout| timeout > 0.0);
    let max_buffer = options.get("maxBuffer")?.as_f64().map_or(1 << 20, |max_buffer| max_buffer as usize);
    let process = match child::start_process(launch, "spawnSync")? {
        Ok(process) => process,
        Err((_, Thrown(error))) => return Ok(Value::object().with("error", error)),
    };
    // The process has just started, so its stdin is open and the write cannot fail.
    let _ = process.write(&input.unwrap_or_default());
    process.close_stdin();
    redirect_stdio(&process, &stdio)?;
    let (output, first_errno) = (process.collect_output(), Rc::new(Cell::new(None)));
    let stop = {
        let (process, first_errno) = (Rc::downgrade(&process), first_errno.clone());
        move |errno| {
            first_errno.set(first_errno.get().or(Some(errno)));
            process.upgrade().zip(kill_signal).into_iter().for_each(|(process, signal)| process.send_signal(signal));
        }
    };
    let (piped, output_byte_count, stop_on_overflow) =
        ([1, 2].map(|fd| is_pipe(&stdio[fd])), Cell::new(0), stop.clone());
    process.add_listener(move |event| match event {
        ProcessEvent::Data(channel, bytes) if piped[channel as usize] => {
            output_byte_count.set(output_byte_count.get() + bytes.len());
            if output_byte_count.get() > max_buffer {
                stop_on_overflow(Errno::NoBuffers);
            }
        }
        _ => {}
    });
    if timeout
        .is_some_and(|timeout| !process.run_blocking(Some(get_world().clock.now().saturating_add(timeout as Millis))))
    {
        stop(Errno::TimedOut);
    }
    process.run_blocking(None);
    let Some(output) = output.now_or_never() else {
        let waits = vec![format!("a synchronous call waits for {}, which never exits", process.program)];
        get_engine().stop(process.attribution.clone(), Observation::Stuck { waits });
        return Err(Thrown::error("the child never exits"));
    };
    let [status, signal] = to_exit_code_and_signal(output.exit);
    let to_output_value = |piped, bytes| if piped { create_buffer(bytes) } else { Ok(Value::null()) };
    Ok(Value::object()
        .with_optional_property(
            "error",
            first_errno.get().map(|errno| child::build_spawn_error(errno, "spawnSync", &command).0),
        )
        .with("status", status)
        .with("signal", signal)
        .with(
            "output",
            Value::array([
                Value::null(),
                to_output_value(piped[0], &output.stdout)?,
                to_output_value(piped[1], &output.stderr)?,
            ]),
        )
        .with("pid", process.pid))
}

//! A child process as Node's `spawn` represents it: started or failed, with a stream for each pipe.

use std::rc::Rc;

use crate::{
    engine::{JsResult, Thrown, Value, next_tick, run_callback, with_attribution},
    engine::{context::Context, get_world, report_unsupported, require},
    node::create_buffer,
    node::fs::build_system_error,
    trace::Attribution,
    world::{Channel, Command, Errno, ExitStatus, PathStyle, Phase, Process, ProcessEvent, SpawnError, SpawnOptions},
};

#[derive(Clone)]
pub struct Child {
    /// The process, or the spawn error to emit as the child's `error` event.
    pub process: Result<Rc<Process>, Thrown>,
    /// Standard input, output and error; `undefined` for a stream that is not piped.
    pub streams: [Value; 3],
}

impl Child {
    pub fn spawn(launch: SpawnOptions, piped: [bool; 3]) -> JsResult<Self> {
        let process = match start_process(launch, "spawn")? {
            Err((errno, _)) if errno.is_thrown_by_spawn() => {
                return Err(build_system_error(errno, "spawn", format!("spawn {}", errno.code())));
            }
            started => started.map_err(|(_, error)| error),
        };
        let running = process.as_ref().ok();
        let streams = [
            piped[0].then(|| create_stdin_stream(running.cloned())).transpose()?.into(),
            piped[1].then(|| create_output_stream(running.cloned(), Channel::Stdout)).transpose()?.into(),
            piped[2].then(|| create_output_stream(running.cloned(), Channel::Stderr)).transpose()?.into(),
        ];
        Ok(Self { process, streams })
    }

    /// Calls `on_exit` with the exit status or spawn error, then `on_close` after the piped output has been read.
    pub fn watch_exit(
        &self,
        on_exit: impl FnOnce(Result<ExitStatus, Thrown>) -> JsResult<()> + 'static,
        on_close: Value,
    ) {
        let streams = self.streams.clone();
        let finish = move |outcome| {
            on_exit(outcome)?;
            if streams.iter().all(Value::is_undefined) {
                return on_close.run(&[]);
            }
            require("sim:pipes")?.invoke("release", &[Value::array(streams), on_close])
        };
        match self.process.clone() {
            Ok(process) => {
                let finish = std::cell::Cell::new(Some((finish, SpawnContext::from_process(&process))));
                process.add_listener(move |event| {
                    let ProcessEvent::Exit(exit) = event else { return };
                    let Some((finish, spawn_context)) = finish.take() else { return };
                    // Deferred so that the pipes emit end-of-file before the exit event.
                    get_world()
                        .clock
                        .schedule(0, Phase::Io, move || spawn_context.run(|| run_callback(|| finish(Ok(exit)))));
                });
            }
            Err(error) => next_tick(move || run_callback(|| finish(Err(error)))),
        }
    }
}

/// The attribution and async context of the code that spawned a child. The child's events run in them.
struct SpawnContext(Attribution, Context);

impl SpawnContext {
    fn from_process(process: &Process) -> Self {
        Self(process.attribution.clone(), Context::current())
    }

    fn run(&self, body: impl FnOnce()) {
        with_attribution(&self.0, || self.1.run(body));
    }
}

/// Spawns a process. `caller` is the Node function whose name appears in the error message.
pub(super) fn start_process(launch: SpawnOptions, caller: &str) -> JsResult<Result<Rc<Process>, (Errno, Thrown)>> {
    let command = launch.command.clone();
    match get_world().spawn(launch) {
        Ok(process) => Ok(Ok(process)),
        Err(SpawnError::Unscripted(api)) => Err(report_unsupported(api)),
        Err(SpawnError::Failed(errno)) => Ok(Err((errno, build_spawn_error(errno, caller, &command)))),
    }
}

/// Returns the executable and arguments that Node would pass to the OS.
pub(super) fn build_argv(command: &Command) -> Vec<String> {
    let shell: &[&str] =
        if get_world().paths.style == PathStyle::Posix { &["/bin/sh", "-c"] } else { &["cmd.exe", "/d", "/s", "/c"] };
    match command {
        Command::Program { file, args } => std::iter::once(file).chain(args).cloned().collect(),
        Command::Shell(text) => shell.iter().map(|&word| word.into()).chain([text.clone()]).collect(),
    }
}

pub(super) fn build_spawn_error(errno: Errno, caller: &str, command: &Command) -> Thrown {
    let argv = build_argv(command);
    let syscall = format!("{caller} {}", argv[0]);
    let error = build_system_error(errno, &syscall, format!("{syscall} {}", errno.code()));
    error.with("path", &argv[0]).with("spawnargs", Value::array(&argv[1..]))
}

/// It prevents a runaway writer from exhausting real memory.
const MAX_UNREAD_INPUT_BYTES: usize = 64 << 20;

fn create_stdin_stream(process: Option<Rc<Process>>) -> JsResult<Value> {
    let process_to_close = process.clone();
    let write = Value::function(move |call| {
        let bytes = call.arg(0).as_bytes().unwrap_or_default();
        if process.as_ref().is_some_and(|process| process.count_unread_input() + bytes.len() > MAX_UNREAD_INPUT_BYTES) {
            let limit = MAX_UNREAD_INPUT_BYTES >> 20;
            return Err(crate::engine::report_unsupported(format!(
                "more than {limit} MiB of unread input for a child process"
            )));
        }
        let errno = process.as_ref().map_or(Some(Errno::BrokenPipe), |process| process.write(&bytes).err());
        Ok(errno.map(|errno| build_system_error(errno, "write", format!("write {}", errno.code())).0))
    });
    let close = Value::function(move |_| {
        process_to_close.iter().for_each(|process| process.close_stdin());
        Ok(())
    });
    require("sim:pipes")?.get("Input")?.construct(&[write, close])
}

fn create_output_stream(process: Option<Rc<Process>>, channel: Channel) -> JsResult<Value> {
    let writer = process.clone();
    let set_pipe_full = Value::function(move |call| {
        writer.iter().for_each(|process| process.set_pipe_full(channel, call.arg(0).is_truthy()));
        Ok(())
    });
    let stream = require("sim:pipes")?.get("Output")?.construct(&[set_pipe_full])?;
    let reader = stream.clone();
    let deliver_output_chunk = move |chunk: JsResult<Value>| run_callback(|| reader.invoke("_receive", &[chunk?]));
    let Some(process) = process else {
        get_world().clock.schedule(0, Phase::Io, move || deliver_output_chunk(Ok(Value::null())));
        return Ok(stream);
    };
    let spawn_context = SpawnContext::from_process(&process);
    process.add_listener(move |event| match event {
        ProcessEvent::Data(source_channel, bytes) if source_channel == channel => {
            spawn_context.run(|| deliver_output_chunk(create_buffer(bytes)))
        }
        ProcessEvent::Data(..) => {}
        ProcessEvent::Exit(_) => spawn_context.run(|| deliver_output_chunk(Ok(Value::null()))),
    });
    Ok(stream)
}

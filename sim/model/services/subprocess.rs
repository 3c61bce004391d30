//! `ctx.subprocess`, modelled on `dsh-subprocess-local`. Its processes outlive the plugin that started them.

use std::{
    cell::{Cell, RefCell},
    pin::pin,
    rc::Rc,
};

use futures_util::future::{Either, select};

use crate::{
    engine::{self, Call, JsResult, Json, Signal, Thrown, Value, get_world},
    hosts::{Feature, HostVersion},
    model::{
        builtin::child::{OutputTail, build_scrubbed_env},
        kernel::build_removed_member_proxy,
    },
    node::{self, Child},
    trace::Millis,
    world::{self as os, Channel, Command, Env, PathStyle, Phase, Process, ProcessEvent, SpawnOptions},
};

const MAX_GRACE: f64 = i32::MAX as f64;
/// The interval at which DSH polls for the exit of a process group.
const EXIT_POLL_INTERVAL: Millis = 15;

pub fn build_service(host: HostVersion) -> Value {
    Value::object().with_method("spawn", move |call| spawn(host, &call.arg(0))).with_method(
        "resolveExecutable",
        move |call| {
            let (found, lookup_delay) = (resolve_executable(host, call), get_world().clock.sleep(0, Phase::Io));
            let signal = Signal::from_js(&call.arg(2));
            engine::spawn_promise(async move {
                lookup_delay.await;
                signal.filter(Signal::is_aborted).map_or(found, |signal| Err(Thrown(signal.reason())))
            })
        },
    )
}

fn build_error(host: HostVersion, name: &str, code: &str, message: &str) -> Thrown {
    let error = Thrown::error(message);
    if host.has(Feature::CodedErrors) {
        Thrown(error.0.with("name", name).with("code", code).with_non_enumerable("_harness", true))
    } else {
        error
    }
}

fn build_child_env(extra: &Value) -> JsResult<Env> {
    let mut env = build_scrubbed_env(&get_world());
    node::apply_env_overrides(&mut env, extra)?;
    Ok(env)
}

fn resolve_executable(host: HostVersion, call: &Call) -> JsResult<String> {
    let (command, env, world) =
        (require_defined(&call.arg(0), "length")?.to_text()?, build_child_env(&call.arg(1))?, get_world());
    let style = world.paths.style;
    let format_problem = |problem| format!("subprocess-local: command {} {problem}", Json::from(command.as_str()));
    let (candidates, problem) = if command.is_empty() {
        return Err(Thrown::error("subprocess-local: executable must be non-empty"));
    } else if style.is_absolute(&command) {
        (vec![command.clone()], "is not an executable file")
    } else if command.contains(|c| style.is_separator(c)) {
        return Err(Thrown::error(format_problem("is a relative path; use an absolute path or a bare PATH name")));
    } else {
        let tries_extensions = style == PathStyle::Windows && style.extname(&command).is_empty();
        let extensions = if tries_extensions { env.get("PATHEXT").unwrap_or(".COM;.EXE;.BAT;.CMD") } else { "" };
        let directories = env.get("PATH").unwrap_or_default().split(style.delimiter());
        let paths_without_extension =
            directories.map(|directory| style.resolve_all(&[world.paths.host, directory, &command]));
        let candidates = paths_without_extension
            .flat_map(|stem| extensions.split(';').map(move |extension| stem.clone() + extension));
        (candidates.collect(), "was not found on PATH")
    };
    let found = candidates.into_iter().find(|path| world.find_executable_inode(path).is_ok());
    found.or_else(|| world.has_default_stub().then(|| world.get_program_path(&command))).ok_or_else(|| {
        let name = "SubprocessExecutableNotFoundError";
        let error = build_error(host, name, "SUBPROCESS_EXECUTABLE_NOT_FOUND", &format_problem(problem));
        if host.has(Feature::ReworkedServices) { error.with("name", name) } else { error }
    })
}

/// Throws the `TypeError` that DSH gets from reading `member` of a nullish `value`. DSH supplies no defaults.
fn require_defined(value: &Value, member: &str) -> JsResult<Value> {
    let missing =
        |value_text| Thrown::type_error(format!("Cannot read properties of {value_text} (reading '{member}')"));
    if value.is_nullish() { Err(missing(value.to_text()?)) } else { Ok(value.clone()) }
}

fn is_stdio_mode(mode: &Value, word: &str) -> bool {
    mode.as_string().is_some_and(|mode| mode == word)
}

/// Throws the error of a spawn whose `signal` is already aborted.
pub fn throw_if_aborted(host: HostVersion, signal: &Signal) -> JsResult<()> {
    if !signal.is_aborted() {
        return Ok(());
    }
    let reason = signal.reason().into_option().map_or_else(|| "aborted".into(), |reason| Thrown(reason).text());
    let error = Thrown::error(format!("aborted before spawn: {reason}"));
    Err(if host.has(Feature::CodedErrors) { error.with("name", "AbortError") } else { error })
}

fn spawn(host: HostVersion, spec: &Value) -> JsResult<Value> {
    let grace =
        require_defined(spec, "graceMs")?.get("graceMs")?.as_f64().filter(|&grace| grace > 0.0 && grace <= MAX_GRACE);
    let format_grace_period_error =
        || format!("subprocess graceMs must be a positive finite number no greater than {MAX_GRACE}");
    let grace = (grace.ok_or_else(|| Thrown::error(format_grace_period_error()))? as Millis).max(1);
    let signal = Signal::from_js(&spec.get("signal")?);
    signal.as_ref().map_or(Ok(()), |signal| throw_if_aborted(host, signal))?;
    let launch = build_spawn_options(host, spec)?;
    let stdio = require_defined(&spec.get("stdio")?, "stdout")?;
    if !host.has(Feature::ProcessId) && stdio.get_non_nullish("control")?.is_some() {
        return Err(engine::report_unsupported("ctx.subprocess.spawn with stdio.control"));
    }
    let stdio_modes = [stdio.get("stdin")?, stdio.get("stdout")?, stdio.get("stderr")?];
    let child = Child::spawn(launch, stdio_modes.each_ref().map(|mode| is_stdio_mode(mode, "pipe")))?;
    let process = child.process.clone().ok();
    let mut output_collectors = Value::object();
    for (name, channel, mode) in
        [("stdout", Channel::Stdout, &stdio_modes[1]), ("stderr", Channel::Stderr, &stdio_modes[2])]
    {
        if !is_stdio_mode(mode, "pipe") && !is_stdio_mode(mode, "inherit") {
            output_collectors = output_collectors
                .with(name, build_output_collector(process.as_deref(), channel, &require_defined(mode, "maxBytes")?)?);
        }
    }
    if let Some(process) =
        process.as_ref().filter(|_| stdio_modes[0].is_object() || is_stdio_mode(&stdio_modes[0], "ignore"))
    {
        let data =
            stdio_modes[0].get_non_nullish("data")?.map(|data| node::parse_data(&data, "chunk", None)).transpose()?;
        // The write cannot fail, since the process has just started.
        let _ = process.write(&data.unwrap_or_default());
        process.close_stdin();
    }
    let pid = process.as_ref().map_or(-1, |process| i64::from(process.pid));
    let group =
        Rc::new(ProcessGroup { process, grace, is_terminating: Cell::default(), polling_start_time: Cell::default() });
    let (stopping, waiting, [stdin, stdout, stderr]) = (group.clone(), group.clone(), child.streams.clone());
    let (awaited, done) = (group.process.clone(), build_done_promise(&child, group, signal)?);
    let get_done_promise = Value::function(move |_| {
        awaited.iter().for_each(|process| process.is_exit_awaited.set(true));
        Ok(done.clone())
    });
    let handle = if host.has(Feature::ProcessId) {
        Value::object().with("pid", pid)
    } else {
        build_removed_member_proxy("handle", "pid")
    };
    Ok(handle
        .with("stdin", stdin)
        .with("stdout", stdout)
        .with("stderr", stderr)
        .with("collected", output_collectors)
        .with_accessor("done", &get_done_promise, &Value::undefined())
        .with_method("terminate", move |_| {
            stopping.terminate();
            Ok(())
        })
        .with_method("waitForExit", move |call| {
            engine::spawn_promise(waiting.clone().wait_for_exit(Signal::from_js(&call.arg(0))))
        }))
}

fn build_spawn_options(host: HostVersion, spec: &Value) -> JsResult<SpawnOptions> {
    let argv = spec.get_non_nullish("argv")?.ok_or_else(|| Thrown::type_error("spec.argv is not iterable"))?.items()?;
    let Some(file) = argv.first().filter(|file| !file.is_undefined() && !is_stdio_mode(file, "")) else {
        let message = "invalid argv: expected a non-empty program name at argv[0]";
        return Err(build_error(host, "SubprocessError", "SUBPROCESS_INVALID_ARGV", message));
    };
    let file = file.as_string().ok_or_else(|| node::build_invalid_type_error("file", "of type string", file))?;
    let args = argv[1..].iter().map(Value::to_text).collect::<JsResult<_>>()?;
    let cwd =
        spec.get_non_nullish("cwd")?.map(|cwd| node::parse_path(&cwd, "options.cwd")).transpose()?.unwrap_or_default();
    Ok(SpawnOptions {
        command: Command::Program { file, args },
        cwd,
        env: build_child_env(&spec.get("env")?)?,
        attribution: engine::get_attribution(),
    })
}

fn build_output_collector(process: Option<&Process>, channel: Channel, mode: &Value) -> JsResult<Value> {
    let limit = |limits: &Value| Ok::<_, Thrown>(limits.get("maxBytes")?.as_f64().map(|bytes| bytes as usize));
    let output_tail = Rc::new(RefCell::new(OutputTail::new(
        channel,
        limit(mode)?.unwrap_or(usize::MAX),
        limit(&mode.get("spill")?)?,
    )));
    if let Some(process) = process {
        let sink = output_tail.clone();
        process.add_listener(move |process_event| match process_event {
            ProcessEvent::Data(from, bytes) if from == channel => sink.borrow_mut().push(bytes),
            _ => {}
        });
    }
    Ok(Value::object().with_method("readFrom", move |call| {
        let read = output_tail.borrow_mut().read_from(&get_world(), call.index(0));
        let object = Value::object().with("text", read.text).with("nextOffset", read.next_offset);
        Ok(object.with("lossy", read.lossy).with_optional_property("spillPath", read.spill_path))
    }))
}

/// The promise resolves when the pipes close, or `graceMs` after the exit. Until then, an abort terminates the process.
fn build_done_promise(child: &Child, group: Rc<ProcessGroup>, signal: Option<Signal>) -> JsResult<Value> {
    let deferred = Value::global("Promise")?.invoke("withResolvers", &[])?;
    let (promise, resolve, reject) = (deferred.get("promise")?, deferred.get("resolve")?, deferred.get("reject")?);
    // The service itself waits on it, so a rejection is never unhandled.
    promise.invoke("catch", &[Value::function(|_| Ok(()))])?;
    let (grace, outcome, deadline) = (group.grace, Value::object(), Rc::new(Cell::new(None)));
    let guard = Cell::new(signal.map(|signal| signal.on_abort(move || group.terminate())));
    let settle = Value::function({
        let (outcome, deadline) = (outcome.clone(), deadline.clone());
        move |_| {
            drop(guard.take());
            deadline.take().into_iter().for_each(|timer_key| get_world().clock.cancel(timer_key));
            resolve.run(std::slice::from_ref(&outcome))
        }
    });
    let closed = settle.clone();
    let ended = move |result: Result<os::ExitStatus, Thrown>| match result {
        Ok(exit) => {
            deadline.set(Some(
                get_world().clock.schedule(grace, Phase::Timer, move || engine::run_callback(|| settle.run(&[]))),
            ));
            ["exitCode", "signal"]
                .into_iter()
                .zip(node::to_exit_code_and_signal(exit))
                .try_for_each(|(key, value)| outcome.set(key, value))
        }
        Err(Thrown(error)) => reject.run(&[error]).map(drop),
    };
    child.watch_exit(ended, closed);
    Ok(promise)
}

/// A process and its descendants. A scripted one has none.
struct ProcessGroup {
    process: Option<Rc<Process>>,
    grace: Millis,
    is_terminating: Cell<bool>,
    polling_start_time: Cell<Option<Millis>>,
}

impl ProcessGroup {
    fn start_polling(&self) {
        let is_alive = self.process.as_ref().is_some_and(|process| process.is_alive());
        self.polling_start_time.set(self.polling_start_time.get().or(is_alive.then(|| get_world().clock.now())));
    }

    fn terminate(&self) {
        self.start_polling();
        let Some(process) = self.process.as_ref().filter(|_| !self.is_terminating.replace(true)) else { return };
        match get_world().paths.style {
            // On Windows, DSH runs `taskkill /F`.
            PathStyle::Windows => process.send_signal(os::Signal::KILL),
            PathStyle::Posix => process.terminate(self.grace),
        }
    }

    async fn wait_until_exited(&self) {
        self.start_polling();
        let (Some(process), Some(since), clock) = (&self.process, self.polling_start_time.get(), &get_world().clock)
        else {
            return;
        };
        if process.is_alive() {
            process.wait_for_exit().await;
        }
        let exit_time = process.exited_at().unwrap_or(since);
        let detected_at = exit_time + EXIT_POLL_INTERVAL - (exit_time - since) % EXIT_POLL_INTERVAL;
        if detected_at > clock.now() {
            clock.sleep(detected_at - clock.now(), Phase::Timer).await;
        }
    }

    async fn wait_for_exit(self: Rc<Self>, signal: Option<Signal>) -> JsResult<bool> {
        let signal = signal.unwrap_or_default();
        Ok(matches!(select(pin!(self.wait_until_exited()), pin!(signal.wait_for_abort())).await, Either::Left(_)))
    }
}

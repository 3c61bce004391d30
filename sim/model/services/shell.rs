//! `shell`: DSH's bash executor, over the scenario's `shell` commands.

use std::{cell::Cell, future::pending, rc::Rc};

use super::subprocess::throw_if_aborted;
use crate::{
    engine::{self, JsResult, Signal, Thrown, Value, get_world, report_unsupported, spawn_promise},
    hosts::Feature,
    model::{
        builtin::{
            bash,
            child::{SHELL_GRACE_PERIOD, SHELL_OUTPUT_BYTES, ShellChild, ShellRequest},
        },
        kernel::{get_host_version, has_feature},
    },
    world::{Channel, ExitStatus, Phase, SpawnError},
};

pub fn build() -> JsResult<Value> {
    Ok(Value::object()
        .with("sandboxMode", ())
        .with("program", Value::object().with("dialect", "bash").with("executable", "bash"))
        .with_method("resolve", |call| resolve(&call.arg(0)))
        .with_method("run", |call| {
            let spec = call.arg(0);
            spawn_promise(async move { wait_for_result(&spec, &*launch(&spec)??, read_timeout(&spec)?).await })
        })
        .with_method("start", |call| build_background_handle(&call.arg(0), &launch(&call.arg(0))?, false))
        .with_method("execute", |call| {
            let spec = call.arg(0);
            spawn_promise(async move { execute(&spec) })
        }))
}

fn read_positive_number(request: &Value, key: &str) -> JsResult<Option<f64>> {
    let value = request.read(key)?;
    match value.as_f64() {
        Some(number) if number.is_finite() && number > 0.0 => Ok(Some(number)),
        _ if value.is_undefined() => Ok(None),
        _ => Err(Thrown::error(format!("bash-local: request.{key} must be a positive finite number"))),
    }
}

fn read_timeout(spec: &Value) -> JsResult<f64> {
    read_positive_number(spec, "timeoutMs").map(bash::clamp_timeout)
}

fn resolve(request: &Value) -> JsResult<Value> {
    let expiry_policy = request.get_non_nullish("onExpiry")?.unwrap_or_else(|| "kill".into());
    let spec = Value::object()
        .with("command", request.read("command")?)
        .with("workdir", request.get_non_nullish("workdir")?.unwrap_or_else(|| get_world().paths.host.into()))
        .with("timeoutMs", read_timeout(request)?)
        .with_optional_property("onExpiry", has_feature(Feature::ReworkedServices).then_some(expiry_policy))
        .with("stdoutMaxBytes", read_positive_number(request, "stdoutMaxBytes")?.unwrap_or(SHELL_OUTPUT_BYTES as f64));
    let forwarded_keys = ["signal", "stdin", "env", "dshEnv", "sandboxPolicy"];
    forwarded_keys
        .into_iter()
        .try_fold(spec, |spec, key| Ok(spec.with_optional_property(key, request.get_non_nullish(key)?)))
}

/// The inner error is a failure to start, which DSH reports only through the process's outcome.
type LaunchResult = JsResult<Rc<ShellChild>>;

fn launch(spec: &Value) -> JsResult<LaunchResult> {
    Signal::from_js(&spec.read("signal")?).map_or(Ok(()), |signal| throw_if_aborted(get_host_version(), &signal))?;
    let requested_variables = [spec.get("env")?.entries()?, spec.get("dshEnv")?.entries()?].concat();
    let variables: Vec<_> =
        requested_variables.into_iter().filter_map(|(name, value)| Some((name, value.as_string()?))).collect();
    let request = ShellRequest {
        command: &spec.get("command")?.to_text()?,
        cwd: &spec.get("workdir")?.as_string().unwrap_or_default(),
        variables: &variables,
        stdout_bytes: spec.get("stdoutMaxBytes")?.as_f64().map_or(SHELL_OUTPUT_BYTES, |bytes| bytes as usize),
        attribution: engine::get_attribution(),
    };
    let child = match ShellChild::start(&get_world(), request) {
        Ok(child) => child,
        Err(SpawnError::Unscripted(api)) => return Err(report_unsupported(api)),
        Err(SpawnError::Failed(errno)) if errno.is_thrown_by_spawn() => {
            let error = Thrown::error(format!("spawn {}", errno.code())).with("errno", errno.number());
            return Err(error.with("code", errno.code()).with("syscall", "spawn"));
        }
        Err(SpawnError::Failed(errno)) => {
            let error = Thrown::error(format!("spawn bash {}", errno.code())).with("errno", errno.number());
            return Ok(Err(error.with("code", errno.code()).with("syscall", "spawn bash").with("path", "bash")));
        }
    };
    if let Some(input) = spec.get("stdin")?.as_string() {
        // A process that has just started is still reading.
        let _ = child.process.write(input.as_bytes());
    }
    child.process.close_stdin();
    Ok(Ok(child.into()))
}

async fn wait_for_result(spec: &Value, child: &ShellChild, timeout: f64) -> JsResult<Value> {
    child.process.is_exit_awaited.set(true);
    let signal = Signal::from_js(&spec.get("signal")?);
    let aborted = async {
        match &signal {
            Some(signal) => signal.wait_for_abort().await,
            None => pending().await,
        }
    };
    Ok(Value::from_json(&bash::wait_for_result(&get_world(), child, timeout, aborted).await))
}

/// `shell.execute` of later hosts: returns a background handle that also has a foreground `result`.
fn execute(spec: &Value) -> JsResult<Value> {
    let (launched, has_deadline) = (launch(spec), spec.read("onExpiry")?.is_text("kill"));
    let (failed_synchronously, launched) = (launched.is_err(), launched.flatten());
    let handle = build_background_handle(spec, &launched, failed_synchronously)?;
    let offset_readers = Value::object()
        .with("stdout", build_offset_reader(launched.clone(), Channel::Stdout))
        .with("stderr", build_offset_reader(launched.clone(), Channel::Stderr));
    let (spec, done) = (spec.clone(), handle.get("done")?);
    let result = spawn_promise(async move {
        if !has_deadline || launched.is_err() {
            done.clone().settled().await?;
        }
        let result = wait_for_result(&spec, &*launched?, read_timeout(&spec)?).await?;
        done.settled().await?;
        let is_aborted = spec.get("signal")?.get("aborted")?.is_truthy() && !result.get("timedOut")?.is_truthy();
        Ok(result.with("aborted", is_aborted))
    })?;
    // Only a caller of `result()` receives a failure to start.
    result.invoke("catch", &[Value::function(|_| Ok(()))])?;
    Ok(handle.with("observed", offset_readers).with_method("result", move |_| Ok(result.clone())))
}

fn build_background_handle(spec: &Value, launched: &LaunchResult, failed_synchronously: bool) -> JsResult<Value> {
    let handle =
        Value::object().with("status", "running").with("exitCode", Value::null()).with("signal", Value::null());
    let was_stopped = Rc::new(Cell::new(false));
    let stop = {
        let (launched, was_stopped) = (launched.clone(), was_stopped.clone());
        move || {
            let child = launched.as_ref().ok().filter(|child| child.process.is_alive() && !was_stopped.replace(true));
            child.inspect(|child| child.process.terminate(SHELL_GRACE_PERIOD)).is_some()
        }
    };
    let on_abort = stop.clone();
    let guard = Signal::from_js(&spec.get("signal")?).map(|signal| signal.on_abort(move || _ = on_abort()));
    let (ended, exited) = (handle.clone(), launched.as_ref().ok().map(|child| child.process.wait_for_exit()));
    let done = spawn_promise(async move {
        let exit = match exited {
            Some(exited) => exited.await,
            None => {
                // Node reports a failure to start after the microtasks that follow the call.
                if !failed_synchronously {
                    get_world().clock.sleep(0, Phase::Io).await;
                }
                ExitStatus { code: None, signal: None }
            }
        };
        drop(guard);
        ended.set("status", if exit.code.is_none() || was_stopped.get() { "killed" } else { "completed" })?;
        ended.set("exitCode", exit.code.map_or_else(Value::null, Value::from))?;
        ended.set("signal", exit.signal.map_or_else(Value::null, |signal| signal.name().into()))
    })?;
    let handle_for_kill = handle.clone();
    Ok(handle.with("done", done).with("readOutput", build_output_reader(launched.clone())).with_method(
        "kill",
        move |_| if stop() { handle_for_kill.set("status", "killed").map(|()| true) } else { Ok(false) },
    ))
}

/// The text that takes the place of stderr when the process could not start.
fn describe_failure(thrown: &Thrown) -> String {
    let prefix = if has_feature(Feature::ReworkedServices) {
        "subprocess failed before reporting an outcome"
    } else {
        "spawn failed"
    };
    format!("{prefix}: {}", thrown.text())
}

/// Builds a reader of `observed`, which reads `channel` from a byte offset and does not affect `readOutput`.
fn build_offset_reader(launched: LaunchResult, channel: Channel) -> Value {
    Value::object().with_method("readFrom", move |call| {
        Ok(match &launched {
            Ok(child) => {
                let read = child.read_from(&get_world(), channel, call.index(0));
                let object = Value::object().with("text", read.text).with("nextOffset", read.next_offset);
                object.with("lossy", read.lossy).with_optional_property("spillPath", read.spill_path)
            }
            Err(thrown) => {
                let failure = if channel == Channel::Stderr { describe_failure(thrown) } else { String::new() };
                let text = String::from_utf8_lossy(failure.as_bytes().get(call.index(0)..).unwrap_or_default());
                Value::object().with("text", text.as_ref()).with("nextOffset", failure.len()).with("lossy", false)
            }
        })
    })
}

/// Builds `readOutput`, which returns the output since its previous call.
fn build_output_reader(launched: LaunchResult) -> Value {
    let (offsets, failure) = ([Cell::new(0), Cell::new(0)], Cell::new(launched.as_ref().err().map(describe_failure)));
    Value::function(move |_| {
        let Ok(child) = &launched else {
            let new_output = failure.take().map(|error| format!("[stderr]\n{error}")).unwrap_or_default();
            return Ok(Value::object().with("delta", new_output).with("lossy", false));
        };
        let [stdout, stderr] = [Channel::Stdout, Channel::Stderr].map(|channel| {
            let read = child.read_from(&get_world(), channel, offsets[channel as usize].get());
            offsets[channel as usize].set(read.next_offset);
            read
        });
        let read = Value::object().with("delta", bash::join_streams(stdout.text, &stderr.text));
        let read = read
            .with("lossy", stdout.lossy || stderr.lossy)
            .with_optional_property("stdoutSpillPath", stdout.spill_path);
        Ok(read.with_optional_property("stderrSpillPath", stderr.spill_path))
    })
}

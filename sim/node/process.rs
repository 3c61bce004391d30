//! `process`: the host's own process, as a plugin sees it.

use super::{build_coded_error, console};
use crate::{
    engine::{
        Call, JsResult, Script, Thrown, Value, get_attribution, get_world, next_tick, report_uncaught, require,
        run_callback, script, timers, with_attribution,
    },
    scenario::Platform,
    trace::Level,
    world::{Errno, Signal},
};

/// The Node version whose API is modelled.
const NODE_VERSION: &str = "26.0.0";

const EMITTER_METHODS: [&str; 15] = [
    "addListener",
    "emit",
    "eventNames",
    "getMaxListeners",
    "listenerCount",
    "listeners",
    "off",
    "on",
    "once",
    "prependListener",
    "prependOnceListener",
    "rawListeners",
    "removeAllListeners",
    "removeListener",
    "setMaxListeners",
];

pub(super) fn get_platform() -> &'static str {
    match get_world().paths.platform {
        Platform::Linux => "linux",
        Platform::Darwin => "darwin",
        Platform::Win32 => "win32",
    }
}

pub(super) fn get_arch() -> &'static str {
    if get_world().paths.platform == Platform::Darwin { "arm64" } else { "x64" }
}

pub(super) fn build_exports() -> JsResult<Value> {
    let is_windows = get_world().paths.platform == Platform::Win32;
    let executable = &get_world().get_program_path("node");
    let entry = get_world().paths.style.join(&[get_world().paths.host, "dsh"]);
    let process = Value::object()
        .with("title", "node")
        .with("platform", get_platform())
        .with("arch", get_arch())
        .with("pid", get_world().get_host_pid())
        .with("ppid", 1)
        .with("version", format!("v{NODE_VERSION}"))
        .with(
            "versions",
            Value::object()
                .with("node", NODE_VERSION)
                .with("modules", "147")
                .with("napi", "10")
                .with("openssl", "3.5.10")
                .with("sqlite", rusqlite::version())
                .with("undici", "8.14.1")
                .with("uv", "1.52.1")
                .with("v8", "14.6.202.34"),
        )
        .with("release", Value::object().with("name", "node"))
        .with("execPath", executable)
        .with("execArgv", Value::array::<Value>([]))
        .with("argv", Value::array([executable, &entry]))
        .with("argv0", "node")
        .with("exitCode", ())
        .with_lazy_property("env", build_env_proxy)
        .with_method("cwd", |_| Ok(get_world().paths.host))
        .with_method("uptime", |_| Ok(super::clock::read_elapsed_ms() as f64 / 1000.0))
        .with_method("nextTick", schedule_next_tick)
        .with_method("kill", kill)
        .with_method("exit", |call| {
            report_host_exit_attempt(&format!("process.exit({})", call.arg(0).as_f64().unwrap_or(0.0)))
        })
        .with_method("abort", |_| report_host_exit_attempt("process.abort()"))
        .with_method("getBuiltinModule", |call| {
            super::resolve_node_module_name(&call.text(0)?)
                .map(|name| super::builtins::get_exports_with_stubs(&name))
                .transpose()
        });
    // Windows has no user or group IDs, so these functions are undefined there.
    let get_id = (!is_windows).then(|| Value::function(|_| Ok(1000)));
    let process = ["getuid", "geteuid", "getgid", "getegid"]
        .iter()
        .fold(process, |object, name| object.with(name, get_id.clone()));
    let lazy_members = ["hrtime", "stdout", "stderr", "emitWarning", "memoryUsage", "umask", "features"];
    let process = lazy_members
        .iter()
        .fold(process, |object, name| object.with_stateless_lazy_property(name, || require("sim:process")?.get(name)));
    Ok(EMITTER_METHODS.iter().fold(process, |object, name| {
        object.with_stateless_method(name, |call| {
            super::leaks::track_process_listener(call);
            require("node:events")?.get("prototype")?.get(name)?.call(&call.this, call.args)
        })
    }))
}

/// Builds the rarely used members, which are implemented in JS and loaded on first use.
pub(super) fn build_lazy_members() -> JsResult<Value> {
    static PROCESS_SCRIPT: Script = script!("process.js");
    let write =
        |level| Value::stateless_function(move |call| call.text(0).map(|text| console::record_log(level, &text)));
    let native = Value::object().with("info", write(Level::Info)).with("warn", write(Level::Warn));
    PROCESS_SCRIPT.run(native.with("error", write(Level::Error)))
}

/// Builds `process.env`: a proxy for the world's environment variables, which child processes inherit.
fn build_env_proxy() -> JsResult<Value> {
    let read = |key: Value| Some(Value::from(get_world().env.borrow().get(&key.as_string()?)?));
    let write = |key: Value, value: Value| {
        let (name, text) = (key.to_text()?, value.to_text()?);
        super::leaks::track_env_variable(&name);
        get_world().env.borrow_mut().set(&name, &text);
        Ok(true)
    };
    let forward_to_reflect = |method, call: &Call| Value::global("Reflect")?.invoke(method, &call.args[..2]);
    let traps = Value::object()
        .with_method("get", move |call| read(call.arg(1)).map_or_else(|| forward_to_reflect("get", call), Ok))
        .with_method("has", move |call| Ok(read(call.arg(1)).is_some() || forward_to_reflect("has", call)?.is_truthy()))
        .with_method("set", move |call| write(call.arg(1), call.arg(2)))
        .with_method("defineProperty", move |call| write(call.arg(1), call.arg(2).get("value")?))
        .with_method("deleteProperty", |call| {
            if let Some(name) = call.arg(1).as_string() {
                super::leaks::track_env_variable(&name);
                get_world().env.borrow_mut().remove(&name);
            }
            Ok(true)
        })
        .with_method("ownKeys", |_| Ok(Value::array(get_world().env.borrow().iter().map(|(name, _)| name))))
        .with_method("getOwnPropertyDescriptor", move |call| {
            let descriptor_flags = ["writable", "enumerable", "configurable"];
            let build_descriptor = |value| {
                descriptor_flags
                    .iter()
                    .fold(Value::object().with("value", value), |object, flag| object.with(flag, true))
            };
            Ok(read(call.arg(1)).map(build_descriptor))
        });
    Value::global("Proxy")?.construct(&[Value::object(), traps])
}

fn schedule_next_tick(call: &Call) -> JsResult<()> {
    let (function, args, author) = (timers::get_callback_argument(call)?, call.args[1..].to_vec(), get_attribution());
    next_tick(move || with_attribution(&author, || run_callback(|| function.run(&args))));
    Ok(())
}

/// Reports `api_call` as an uncaught error, because it would terminate DSH and all its sessions.
fn report_host_exit_attempt(api_call: &str) -> JsResult<()> {
    let thrown = Thrown::error(format!("{api_call} would end DSH itself"));
    report_uncaught(&thrown);
    Err(thrown)
}

fn kill(call: &Call) -> JsResult<bool> {
    let pid =
        call.arg(0).as_f64().ok_or_else(|| super::build_invalid_type_error("pid", "of type number", &call.arg(0)))?
            as i64;
    let name = call.arg(1).into_option().map_or(Ok("SIGTERM".into()), |name| name.to_text())?;
    let unknown_signal_error =
        || build_coded_error("TypeError", "ERR_UNKNOWN_SIGNAL", format!("Unknown signal: {name}"));
    let signal = match name.parse() {
        Ok(0) => None,
        Ok(number) => Some(Signal::from_number(number).ok_or_else(unknown_signal_error)?),
        Err(_) => Some(Signal::from_name(&name).ok_or_else(unknown_signal_error)?),
    };
    if pid == 0 || pid == i64::from(get_world().get_host_pid()) {
        return signal.map_or(Ok(true), |_| report_host_exit_attempt("process.kill(process.pid)").map(|()| true));
    }
    let build_kill_error = |errno: Errno| {
        let error = Thrown::error(format!("kill {}", errno.code())).with("errno", errno.number());
        error.with("code", errno.code()).with("syscall", "kill")
    };
    get_world().signal_pid(pid, signal).map(|()| true).map_err(build_kill_error)
}

//! `node:os`, with fixed values for each platform.

use serde_json::json;

use super::process::{get_arch, get_platform};
use crate::{
    engine::{JsResult, Value, get_world},
    scenario::Platform,
    world::{Errno, Signal},
};

pub(super) const CPU_COUNT: usize = 4;
const MEMORY_BYTES: u64 = 16 << 30;

pub(super) fn build_exports() -> JsResult<Value> {
    let (kind, release, machine, line_end, null_device) = match get_world().paths.platform {
        Platform::Linux => ("Linux", "6.8.0", "x86_64", "\n", "/dev/null"),
        Platform::Darwin => ("Darwin", "24.0.0", "arm64", "\n", "/dev/null"),
        Platform::Win32 => ("Windows_NT", "10.0.26100", "x86_64", "\r\n", r"\\.\nul"),
    };
    let string_results_by_method = [
        ("platform", get_platform()),
        ("arch", get_arch()),
        ("type", kind),
        ("release", release),
        ("version", release),
        ("machine", machine),
        ("hostname", "dsh-sim"),
        ("endianness", "LE"),
    ];
    Ok(string_results_by_method
        .into_iter()
        .fold(Value::object(), |os, (name, text)| os.with_stateless_method(name, move |_| Ok(text)))
        .with("EOL", line_end)
        .with("devNull", null_device)
        .with_method("homedir", |_| Ok(get_env_directory(&["HOME"], &["USERPROFILE"], get_world().paths.home)))
        .with_method("tmpdir", |_| {
            Ok(get_env_directory(&["TMPDIR", "TMP", "TEMP"], &["TEMP", "TMP"], get_world().paths.temp))
        })
        .with_method("userInfo", |_| Ok(build_user_info()))
        .with_method("availableParallelism", |_| Ok(CPU_COUNT))
        .with_method("cpus", |_| {
            let times = json!({ "user": 0, "nice": 0, "sys": 0, "idle": 0, "irq": 0 });
            Ok(Value::from_json(
                &vec![json!({ "model": "simulated", "speed": 3000, "times": times }); CPU_COUNT].into(),
            ))
        })
        .with_method("totalmem", |_| Ok(MEMORY_BYTES))
        .with_method("freemem", |_| Ok(MEMORY_BYTES / 2))
        .with_method("loadavg", |_| Ok(Value::array([0; 3])))
        .with_method("uptime", |_| Ok(get_world().clock.now() as f64 / 1000.0))
        .with_method("networkInterfaces", |_| Ok(Value::object()))
        .with_lazy_property("constants", || Ok(build_constants())))
}

/// Returns the first non-empty environment variable among the platform's names, or else `default`.
fn get_env_directory(posix: &[&str], windows: &[&str], default: &str) -> String {
    let world = get_world();
    let (env, names) = (world.env.borrow(), if world.paths.platform == Platform::Win32 { windows } else { posix });
    names.iter().find_map(|name| env.get(name).filter(|path| !path.is_empty())).unwrap_or(default).into()
}

fn build_user_info() -> Value {
    let (id, shell) =
        if get_world().paths.platform == Platform::Win32 { (-1, None) } else { (1000, Some("/bin/bash")) };
    let home = get_world().paths.home;
    Value::from_json(&json!({ "uid": id, "gid": id, "username": "user", "homedir": home, "shell": shell }))
}

fn build_constants() -> Value {
    let signals = Signal::all().map(|signal| (signal.name(), signal.number()));
    Value::object()
        .with("signals", signals.fold(Value::object(), |object, (name, number)| object.with(name, number)))
        .with(
            "errno",
            Errno::all().fold(Value::object(), |object, errno| object.with(errno.code(), errno.number().abs())),
        )
}

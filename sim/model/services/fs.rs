//! `fs`: DSH's local file backend, as plugins call it.

use super::helpers;
use crate::{
    engine::{self, Call, JsResult, Thrown, Value, get_world, spawn_promise},
    hosts::Feature,
    model::builtin::{
        ToolError,
        disk::{self, Change, Edit, Target, WriteIntent},
    },
    model::kernel::{get_host_service, get_host_version, has_feature},
    node,
    world::{Errno, FileKind, Stat},
};

const UMASK: u32 = 0o022;

/// A deferred file operation whose arguments are already parsed.
type Operation = Box<dyn FnOnce() -> Result<Value, ToolError>>;

pub fn build() -> JsResult<Value> {
    Ok(Value::object()
        .with("sandboxMode", ())
        .with_method("processPath", |call| call.arg(0).read("targetKey"))
        .with_method("processPathFromHostPath", |call| {
            let (paths, path) = (get_world().paths.style, require_string(&call.arg(0), "path")?);
            Ok(paths.is_absolute(&path).then(|| paths.resolve(get_world().paths.host, &path)))
        })
        .with_method("fileUrl", |call| {
            engine::require("node:url")?.invoke("pathToFileURL", &[call.arg(0).read("targetKey")?])?.get("href")
        })
        .with_method("contains", |call| {
            let (paths, parent, child) = (
                get_world().paths.style,
                Target::from_js(&call.arg(0), get_host_version())?,
                Target::from_js(&call.arg(1), get_host_version())?,
            );
            let relative_path = paths.relative(&parent.key, &child.key);
            Ok(!paths.is_absolute(&relative_path) && paths.split_components(&relative_path).next() != Some(".."))
        })
        .with_method("resolve", |call| run_operation("resolve", &call.arg(1).get("signal")?, resolve(call)))
        .with_method("stat", |call| run_operation("stat", &call.arg(1), stat(call)))
        .with_method("lstat", |call| run_operation("lstat", &call.arg(2), lstat(call)))
        .with_method("readText", |call| run_operation("read", &call.arg(1), read_text(call)))
        .with_method("streamText", |call| {
            let (helpers, args) = (helpers::get_helpers()?, [get_host_service("fs")?.into(), call.arg(0), call.arg(1)]);
            spawn_promise(async move { helpers.invoke("streamText", &args) })
        })
        .with_method("readBytes", |call| run_operation("read", &call.arg(1), read_bytes(call)))
        .with_method("readByteRange", |call| run_operation("read", &call.arg(2), read_byte_range(call)))
        .with_method("listDir", |call| run_operation("list", &call.arg(1), list(call)))
        .with_method("writeText", |call| run_operation("write", &call.arg(3), write(call)))
        .with_method("editText", |call| run_operation("edit", &call.arg(3), edit(call))))
}

fn run_operation(verb: &'static str, signal: &Value, operation: JsResult<Operation>) -> JsResult<Value> {
    let signal = signal.clone();
    spawn_promise(async move {
        let operation = operation?;
        helpers::wait_for_io().await;
        if signal.get("aborted")?.is_truthy() {
            return Err(ToolError::fs("FS_ABORTED", format!("{verb} aborted")).into());
        }
        operation().map_err(Thrown::from)
    })
}

fn require_string(value: &Value, name: &str) -> JsResult<String> {
    value.as_string().ok_or_else(|| node::build_invalid_type_error(name, "of type string", value))
}

/// Returns the base directory and the path argument of `call`.
fn read_path_arguments(call: &Call) -> JsResult<(String, String)> {
    let (world, cwd) = (get_world(), call.arg(1).get("cwd")?.as_string().unwrap_or_default());
    Ok((world.paths.style.resolve(world.paths.host, &cwd), require_string(&call.arg(0), "path")?))
}

fn get_file_type_name(stat: &Stat) -> &'static str {
    match stat.kind {
        FileKind::File => "file",
        FileKind::Directory => "directory",
        FileKind::Symlink => "symlink",
        FileKind::NullDevice => "other",
    }
}

fn stat_to_js(stat: Option<Stat>) -> Value {
    let describe = |stat: Stat| {
        Value::object()
            .with("version", disk::get_file_version(&stat))
            .with("type", get_file_type_name(&stat))
            .with("size", stat.size)
    };
    stat.map(describe).into()
}

fn resolve(call: &Call) -> JsResult<Operation> {
    let (cwd, path) = read_path_arguments(call)?;
    Ok(Box::new(move || Ok(Target::resolve(&get_world(), get_host_version(), &cwd, &path)?.get_js_object())))
}

fn stat(call: &Call) -> JsResult<Operation> {
    let target = Target::from_js(&call.arg(0), get_host_version())?;
    Ok(Box::new(move || {
        let stat = target.stat(&get_world())?;
        if stat.is_none() {
            get_world().record_missing_path(&target.key);
        }
        Ok(stat_to_js(stat))
    }))
}

fn lstat(call: &Call) -> JsResult<Operation> {
    let (cwd, path) = read_path_arguments(call)?;
    Ok(Box::new(move || {
        let path = disk::resolve_absolute(&get_world(), get_host_version(), &cwd, &path)?;
        disk::stat_if_exists(get_world().files.lstat(&path), "lstat", &path).map(stat_to_js)
    }))
}

fn read_text(call: &Call) -> JsResult<Operation> {
    let target = Target::from_js(&call.arg(0), get_host_version())?;
    Ok(Box::new(move || Ok(target.decode(&target.read_bytes(&get_world())?)?.into())))
}

fn read_bytes(call: &Call) -> JsResult<Operation> {
    let (target, limit) =
        (Target::from_js(&call.arg(0), get_host_version())?, call.arg(2).as_f64().unwrap_or(f64::INFINITY));
    Ok(Box::new(move || {
        let bytes = target.read_bytes(&get_world())?;
        if bytes.len() as f64 > limit {
            let reason = format!("{} bytes exceeds the {limit}-byte limit", bytes.len());
            return Err(target.operation_error("read", "FS_TOO_LARGE", &reason));
        }
        node::create_buffer(&bytes).map_err(|thrown| ToolError::plain(thrown.message()))
    }))
}

fn read_byte_range(call: &Call) -> JsResult<Operation> {
    let target = Target::from_js(&call.arg(0), get_host_version())?;
    let read_integer_option = |key| call.arg(1).read(key).map(|count| count.as_f64().unwrap_or_default() as usize);
    let (offset, length) = (read_integer_option("offset")?, read_integer_option("length")?);
    Ok(Box::new(move || {
        let bytes: Vec<_> = target.read_bytes(&get_world())?.iter().skip(offset).take(length).copied().collect();
        node::create_buffer(&bytes).map_err(|thrown| ToolError::plain(thrown.message()))
    }))
}

fn list(call: &Call) -> JsResult<Operation> {
    let directory = Target::from_js(&call.arg(0), get_host_version())?;
    Ok(Box::new(move || {
        let world = get_world();
        let mut entries = world.files.read_dir(&directory.key).map_err(|errno| match errno {
            Errno::Access => directory.operation_error("list", "FS_PERMISSION_DENIED", "permission denied"),
            _ if world.files.stat(&directory.key).is_ok() => {
                directory.operation_error("list", "FS_NOT_DIRECTORY", "not a directory")
            }
            _ => directory.operation_error("list", disk::NOT_FOUND, "not found"),
        })?;
        // DSH sorts by locale, where letter case only breaks ties.
        entries.reverse();
        entries.sort_by_cached_key(|entry| entry.name.to_lowercase());
        let describe = |name: &str| {
            let display = world.paths.style.join(&[&directory.display, name]);
            let child = Target { display, ..Target::resolve(&world, get_host_version(), &directory.key, name)? };
            let stat = child.stat(&world)?;
            let entry =
                Value::object().with("name", name).with("type", stat.as_ref().map_or("other", get_file_type_name));
            let entry = entry
                .with("target", child.get_js_object())
                .with_optional_property("version", stat.as_ref().map(disk::get_file_version));
            Ok(entry
                .with_optional_property("size", stat.filter(|stat| stat.kind == FileKind::File).map(|stat| stat.size)))
        };
        entries.iter().map(|entry| describe(&entry.name)).collect::<Result<Vec<_>, _>>().map(Value::array)
    }))
}

fn write(call: &Call) -> JsResult<Operation> {
    let content = require_string(&call.arg(1), "data")?;
    let (guard, create_mode) = if has_feature(Feature::FileCreateMode) {
        let Some((guard, mode)) = parse_write_options(&call.arg(2))? else {
            let reason =
                "set createMode to an integer from 0o000 through 0o777 and put the write guard in options.expected";
            return Err(Target::from_js(&call.arg(0), get_host_version())?
                .operation_error("write", "FS_INVALID_ARGUMENT", reason)
                .into());
        };
        (guard, Some(mode))
    } else {
        (call.arg(2), None)
    };
    let intent = WriteIntent::from_js(&guard)?;
    build_file_mutation(call, true, move |target| {
        let change = target.write(&get_world(), &content, &intent)?;
        let Some(mode) = create_mode.filter(|_| !change.existed) else { return Ok(change) };
        target.set_mode(&get_world(), mode & !UMASK)?;
        let version = target.stat(&get_world())?.as_ref().map_or(change.version, disk::get_file_version);
        Ok(Change { version, ..change })
    })
}

/// Returns the guard and the mode of `{createMode, expected}`, or `None` if `options` has another shape.
fn parse_write_options(options: &Value) -> JsResult<Option<(Value, u32)>> {
    let guard = options.get("expected")?;
    let is_precondition_valid = match (guard.get("kind")?.as_string().as_deref(), guard.entries()?.len()) {
        (Some("createIfAbsent"), 1) => true,
        (Some("replaceIfVersion"), 2) => guard.get("version")?.as_string().is_some(),
        _ => guard.is_undefined(),
    };
    let has_only_supported_keys =
        options.entries()?.iter().all(|(key, _)| ["createMode", "expected"].contains(&key.as_str()));
    let mode = options.get("createMode")?.as_f64().filter(|mode| mode.fract() == 0.0 && (0.0..=511.0).contains(mode));
    Ok(mode.filter(|_| is_precondition_valid && has_only_supported_keys).map(|mode| (guard, mode as u32)))
}

fn edit(call: &Call) -> JsResult<Operation> {
    let request = call.arg(1);
    let [old, new] = ["oldString", "newString"].map(|key| require_string(&request.read(key)?, key));
    let (old, new, all) = (old?, new?, request.get("replaceAll")?.is_truthy());
    let intent = WriteIntent::from_js(&call.arg(2))?;
    build_file_mutation(call, false, move |target| {
        target.edit(&get_world(), &Edit { old: &old, new: &new, all }, &intent)
    })
}

fn build_file_mutation(
    call: &Call,
    may_create: bool,
    make: impl FnOnce(&Target) -> Result<Change, ToolError> + 'static,
) -> JsResult<Operation> {
    let (target, attribution) = (Target::from_js(&call.arg(0), get_host_version())?, engine::get_attribution());
    Ok(Box::new(move || {
        let Change { existed, before, after, version } = make(&target)?;
        get_world().record_plugin_write(&attribution, &target.key);
        let operation = may_create.then_some(if existed { "update" } else { "create" });
        let outcome = Value::object().with_optional_property("operation", operation).with("version", version);
        Ok(outcome.with("before", before.map_or_else(Value::null, Value::from)).with("after", after))
    }))
}

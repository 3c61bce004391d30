//! `node:fs` and `node:fs/promises`. Each operation is written once, and takes effect when it is called.

mod arguments;
mod changes;
mod descriptors;
mod entries;
mod kernel_files;
mod watch;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use indexmap::IndexSet;

use crate::{
    engine::{
        Call, JsResult, Script, Thrown, Value, context::Context, get_engine, get_world, require, run_callback, script,
        spawn_promise,
    },
    node::build_invalid_type_error,
    scenario::Latency,
    trace::{Attribution, Millis},
    world::{FileKind, Files, Phase},
};
pub(super) use arguments::build_system_error;
use arguments::{O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY};
pub use arguments::{parse_data, parse_path};
use changes::{COPYFILE_EXCL, copy_file, run_on_two_paths, run_syscall_on_path};
pub(super) use descriptors::Descriptor;
pub use descriptors::interrupt_writes;
pub(super) use watch::build_exports as build_watch_exports;

type Operation = fn(&Call) -> JsResult<Value>;

/// Operations on paths. `node:fs/promises` also exports them.
const PATH_OPERATIONS: &[(&str, Operation)] = &[
    ("access", entries::access),
    ("appendFile", |call| descriptors::write_file(call, "a")),
    ("chmod", changes::chmod),
    ("copyFile", |call| {
        let exclusive = call.index(2) as u32 & COPYFILE_EXCL != 0;
        run_on_two_paths(call, ["copyfile", "src", "dest"], |files, from, to| copy_file(files, from, to, exclusive))
    }),
    ("cp", changes::cp),
    ("glob", entries::glob),
    ("link", |call| run_on_two_paths(call, ["link", "existingPath", "newPath"], Files::hard_link)),
    ("lstat", |call| entries::stat(call, "lstat", Files::lstat)),
    ("mkdir", changes::mkdir),
    ("mkdtemp", changes::mkdtemp),
    ("open", descriptors::open),
    ("opendir", entries::opendir),
    ("readFile", descriptors::read_file),
    ("readdir", |call| entries::readdir(call, "scandir")),
    ("readlink", entries::readlink),
    ("realpath", entries::realpath),
    ("rename", |call| run_on_two_paths(call, ["rename", "oldPath", "newPath"], Files::rename)),
    ("rm", changes::rm),
    ("rmdir", changes::rmdir),
    ("stat", |call| entries::stat(call, "stat", Files::stat)),
    ("symlink", |call| run_on_two_paths(call, ["symlink", "target", "path"], Files::symlink)),
    ("truncate", |call| parse_path(&call.arg(0), "path").and_then(|_| descriptors::truncate(call))),
    ("unlink", |call| run_syscall_on_path(call, "unlink", Files::unlink)),
    ("utimes", changes::utimes),
    ("writeFile", |call| descriptors::write_file(call, "w")),
];

const DESCRIPTOR_OPERATIONS: &[(&str, Operation)] = &[
    ("close", descriptors::close),
    ("fchmod", descriptors::fchmod),
    ("fdatasync", |call| descriptors::sync(call, "fdatasync")),
    ("fstat", descriptors::fstat),
    ("fsync", |call| descriptors::sync(call, "fsync")),
    ("ftruncate", |call| Descriptor::from_fd(&call.arg(0), "ftruncate").and_then(|_| descriptors::truncate(call))),
    ("futimes", descriptors::futimes),
    ("read", descriptors::read),
    ("write", descriptors::write),
    ("writev", descriptors::writev),
];

/// The exports that are implemented in JS, by internal module.
const JS_IMPLEMENTED_EXPORTS: &[(&str, &[&str])] = &[
    ("sim:fs/entries", &["Stats", "Dirent"]),
    ("sim:fs/handles", &["Dir"]),
    ("sim:fs/streams", &["ReadStream", "WriteStream", "createReadStream", "createWriteStream"]),
    ("sim:fs/watch", &["watch", "watchFile", "unwatchFile"]),
];

pub(super) fn build_exports() -> JsResult<Value> {
    let mut fs = Value::object();
    for &(name, operation) in PATH_OPERATIONS.iter().chain(DESCRIPTOR_OPERATIONS) {
        fs = fs
            .with_stateless_method(&format!("{name}Sync"), operation)
            .with(name, to_callback_function(name, operation));
    }
    fs.set("writeFile", to_callback_function("writeFile", descriptors::write_file_async))?;
    fs.get("realpathSync")?.set("native", Value::function(entries::native_realpath))?;
    fs.get("realpath")?.set("native", to_callback_function("realpath", entries::native_realpath))?;
    for (name, result_names) in [
        ("read", ["bytesRead", "buffer"]),
        ("write", ["bytesWritten", "buffer"]),
        ("writev", ["bytesWritten", "buffer"]),
    ] {
        let _function = fs.get(name)?.with_symbol_property(
            &Value::registered_symbol(c"dsh-sim.promisify.resultNames"),
            Value::array(result_names),
        );
    }
    for &(module, names) in JS_IMPLEMENTED_EXPORTS {
        fs = names
            .iter()
            .fold(fs, |fs, &name| fs.with_stateless_lazy_property(name, move || require(module)?.get(name)));
    }
    Ok(fs
        .with_method("existsSync", |call| Ok(entries::exists(&call.arg(0))))
        .with_lazy_property("exists", || require("sim:fs/handles")?.get("exists"))
        .with_lazy_property("constants", build_constants)
        .with_lazy_property("promises", || require("node:fs/promises")))
}

pub(super) fn build_promises_exports() -> JsResult<Value> {
    let from_js = |module: &'static str, name: &'static str| move || require(module)?.get(name);
    Ok(build_promise_api(PATH_OPERATIONS.iter())
        .with("realpath", to_promise_function(entries::native_realpath))
        .with("writeFile", to_chunked_write_function(descriptors::write_file_async))
        .with_stateless_lazy_property("open", from_js("sim:fs/handles", "open"))
        .with_stateless_lazy_property("glob", from_js("sim:fs/handles", "glob"))
        .with_stateless_lazy_property("watch", from_js("sim:fs/watch", "changes"))
        .with_lazy_property("constants", build_constants))
}

pub(super) fn build_handle_exports() -> JsResult<Value> {
    static FILE_HANDLES_SCRIPT: Script = script!("handles.js");
    FILE_HANDLES_SCRIPT.run(build_promise_api(PATH_OPERATIONS.iter().chain(DESCRIPTOR_OPERATIONS)))
}

fn build_promise_api<'a>(operations: impl Iterator<Item = &'a (&'a str, Operation)>) -> Value {
    operations.fold(Value::object(), |object, &(name, operation)| object.with(name, to_promise_function(operation)))
}

fn to_promise_function(operation: Operation) -> Value {
    Value::stateless_function(move |call| {
        let (result, io_delay) = (operation(call), get_world().clock.sleep(next_latency(), Phase::Io));
        spawn_promise(async move {
            io_delay.await;
            result
        })
    })
}

/// Like `to_promise_function`, but the data may also be an iterable or a stream.
fn to_chunked_write_function(operation: Operation) -> Value {
    let write_all = to_promise_function(operation);
    Value::stateless_function(move |call| match call.arg(1) {
        data if data.is_object() && !data.has("byteLength")? => {
            require("sim:fs/handles")?.invoke("writeChunks", call.args)
        }
        _ => write_all.run(call.args),
    })
}

/// Wraps `operation` in callback style. An invalid argument throws; an operation error goes to the callback.
fn to_callback_function(name: &'static str, operation: Operation) -> Value {
    Value::stateless_function(move |call| {
        let mut args = call.args.to_vec();
        let on_complete = args.pop_if(|last| last.is_function());
        if on_complete.is_none() && name != "close" {
            return Err(build_invalid_type_error("cb", "of type function", &Value::undefined()));
        }
        let callback_arguments = match operation(&Call { this: Value::undefined(), args: &args }) {
            Ok(value) if matches!(name, "read" | "write" | "writev") => vec![Value::null(), value, call.arg(1)],
            Ok(value) if value.is_undefined() => vec![Value::null()],
            Ok(value) => vec![Value::null(), value],
            Err(Thrown(error)) if error.has("syscall")? || error.get("name")?.to_text()? == "AbortError" => vec![error],
            Err(thrown) => return Err(thrown),
        };
        if let Some(on_complete) = on_complete {
            let context = Context::current();
            get_world().clock.schedule(next_latency(), Phase::Io, move || {
                context.run(|| run_callback(|| on_complete.run(&callback_arguments)))
            });
        }
        Ok(())
    })
}

/// The time of the last asynchronous operation, the operation count at that time, and the total count.
#[derive(Default)]
struct FsOperationCounter(Cell<(Millis, u32, usize)>);

/// Returns the next operation's latency. The default is 0, with a rate limit so that polling until a deadline ends.
fn next_latency() -> Millis {
    const OPERATIONS_PER_MILLISECOND: u32 = 100;
    let (counter, now) = (get_engine().state::<FsOperationCounter>(), get_world().clock.now());
    let (instant, previous_count, total) = counter.0.get();
    let count = if instant == now { previous_count + 1 } else { 1 };
    counter.0.set((now, count, total + 1));
    get_world().latency.get_duration(Latency::FS, total).max(Millis::from(count > OPERATIONS_PER_MILLISECOND))
}

/// Returns a lower bound of the next result of [`next_latency`], without counting an operation.
fn peek_latency() -> Millis {
    let (_, _, total) = get_engine().state::<FsOperationCounter>().0.get();
    get_world().latency.get_duration(Latency::FS, total)
}

/// Runs `operation`, and records each file that it changes as a write by `writer`.
fn record_writes<T>(writer: impl FnOnce() -> Attribution, operation: impl FnOnce() -> T) -> T {
    let (world, changed) = (get_world(), Rc::new(RefCell::new(IndexSet::<String>::new())));
    let changed_paths = changed.clone();
    let watcher = world.files.watch(move |_, path| _ = changed_paths.borrow_mut().insert(path.into()));
    let result = operation();
    world.files.unwatch(watcher);
    let changed = changed.take();
    if !changed.is_empty() {
        let writer = writer();
        changed.iter().for_each(|path| world.record_plugin_write(&writer, path));
    }
    result
}

/// Builds `fs.constants`, with the values of Linux.
fn build_constants() -> JsResult<Value> {
    let mut constants = Value::object();
    let named_values = [
        ("F_OK", 0),
        ("R_OK", 4),
        ("W_OK", 2),
        ("X_OK", 1),
        ("COPYFILE_EXCL", COPYFILE_EXCL),
        ("COPYFILE_FICLONE", 2),
        ("O_RDONLY", 0),
        ("O_WRONLY", O_WRONLY),
        ("O_RDWR", O_RDWR),
        ("O_CREAT", O_CREAT),
        ("O_EXCL", O_EXCL),
        ("O_TRUNC", O_TRUNC),
        ("O_APPEND", O_APPEND),
        ("COPYFILE_FICLONE_FORCE", 4),
        ("O_NONBLOCK", 0o4000),
        ("O_DIRECTORY", arguments::O_DIRECTORY),
        ("S_IFCHR", entries::get_file_type_bits(FileKind::NullDevice)),
        ("S_IFBLK", 0o060_000),
        ("S_IFIFO", 0o010_000),
        ("S_IFSOCK", 0o140_000),
        ("O_NOFOLLOW", arguments::O_NOFOLLOW),
        ("O_SYNC", 0o4_010_000),
        ("S_IFMT", 0o170_000),
        ("S_IFREG", entries::get_file_type_bits(FileKind::File)),
        ("S_IFDIR", entries::get_file_type_bits(FileKind::Directory)),
        ("S_IFLNK", entries::get_file_type_bits(FileKind::Symlink)),
    ];
    for (permission_class, shift) in [("USR", 6), ("GRP", 3), ("OTH", 0)] {
        constants = constants.with(&format!("S_IRWX{}", &permission_class[..1]), 7 << shift);
        for (permission, bit) in [("R", 4), ("W", 2), ("X", 1)] {
            constants = constants.with(&format!("S_I{permission}{permission_class}"), bit << shift);
        }
    }
    Ok(named_values.into_iter().fold(constants, |constants, (name, value)| constants.with(name, value)))
}

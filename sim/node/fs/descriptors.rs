//! File descriptors, and the operations on a file's content.

use std::{cell::RefCell, rc::Rc};

use slab::Slab;

use super::{
    arguments::{
        build_file_error, parse_data, parse_encoding, parse_mode, parse_open_mode, parse_path, syscall, to_byte_view,
        to_string_or_buffer, try_syscall,
    },
    entries::{build_stats, parse_time},
    peek_latency, record_writes,
};
use crate::{
    engine::{
        Call, JsResult, Thrown, Value, get_attribution, get_engine, get_world,
        handles::{self, HandleKey},
        report_unsupported, require,
    },
    node::{build_coded_error, build_invalid_type_error},
    trace::Attribution,
    world::{Errno, Files, OpenFile, OpenMode, Phase},
};

/// Node reserves lower descriptors for its own use.
const FIRST_DESCRIPTOR: usize = 20;

pub struct Descriptor {
    file: OpenFile,
    /// The plugin that opened the file for writing. A stream writes later, with no plugin on the stack.
    writer: Attribution,
}

#[derive(Default)]
struct DescriptorTable(RefCell<Slab<Rc<Descriptor>>>);

impl Descriptor {
    fn open(path: &Value, mode: OpenMode) -> JsResult<Rc<Self>> {
        let path = parse_path(path, "path")?;
        let writer = if mode.write || mode.create.is_some() { get_attribution() } else { Attribution::default() };
        let file = record_writes(|| writer.clone(), || syscall("open", &[&path], |files| files.open(&path, mode)))?;
        Ok(Rc::new(Self { file, writer }))
    }

    pub fn from_fd(fd: &Value, name: &str) -> JsResult<Rc<Self>> {
        let number = fd.as_f64().ok_or_else(|| build_invalid_type_error("fd", "of type number", fd))?;
        if matches!(number, 0.0 | 1.0 | 2.0) {
            return Err(report_unsupported(format!("fs.{name} on the host's standard streams")));
        }
        let table = get_engine().state::<DescriptorTable>();
        let descriptor =
            (number as usize).checked_sub(FIRST_DESCRIPTOR).and_then(|key| table.0.borrow().get(key).cloned());
        descriptor.ok_or_else(|| build_file_error(Errno::BadDescriptor, name, &[]))
    }

    /// Resolves `target`: a file descriptor, a `FileHandle`, or a path to open with `mode`.
    fn from_target(target: &Value, name: &str, mode: impl FnOnce() -> JsResult<OpenMode>) -> JsResult<Rc<Self>> {
        match target.get_non_nullish("fd")?.or_else(|| target.as_f64().map(Value::from)) {
            Some(fd) => Self::from_fd(&fd, name),
            None => Self::open(target, mode()?),
        }
    }

    fn run_syscall<T>(&self, name: &str, call: impl FnOnce(&Files, &OpenFile) -> Result<T, Errno>) -> JsResult<T> {
        let result =
            record_writes(|| self.writer.clone(), || try_syscall(&[&self.file.path], |files| call(files, &self.file)));
        result.map_err(|errno| build_file_error(errno, name, &[]))
    }

    pub fn write(&self, position: Option<usize>, data: &[u8]) -> JsResult<()> {
        self.run_syscall("write", |files, file| files.write_at(file, position, data))
    }
}

pub(super) fn open(call: &Call) -> JsResult<Value> {
    let descriptor = Descriptor::open(&call.arg(0), parse_open_mode(&call.arg(1), "r", &call.arg(2))?)?;
    let what = format!("the file {}", descriptor.file.path);
    let fd = get_engine().state::<DescriptorTable>().0.borrow_mut().insert(descriptor) + FIRST_DESCRIPTOR;
    handles::track_handle(HandleKey::File(fd), what);
    Ok(fd.into())
}

pub(super) fn close(call: &Call) -> JsResult<Value> {
    Descriptor::from_fd(&call.arg(0), "close")?;
    handles::release_handle(HandleKey::File(call.index(0)));
    get_engine().state::<DescriptorTable>().0.borrow_mut().remove(call.index(0) - FIRST_DESCRIPTOR);
    Ok(().into())
}

pub(super) fn read_file(call: &Call) -> JsResult<Value> {
    let options = call.arg(1);
    let encoding = parse_encoding(&options)?;
    throw_if_aborted(&options)?;
    let descriptor =
        Descriptor::from_target(&call.arg(0), "fstat", || parse_open_mode(&options.get("flag")?, "r", &().into()))?;
    to_string_or_buffer(&descriptor.run_syscall("read", |_, file| file.read_at(None, usize::MAX))?, encoding.as_deref())
}

pub(super) fn write_file(call: &Call, default_flag: &str) -> JsResult<Value> {
    let (data, options) = (call.arg(1), call.arg(2));
    let data = parse_data(&data, "data", parse_encoding(&options)?.as_deref())?;
    throw_if_aborted(&options)?;
    if !is_stdout_or_stderr(&call.arg(0)) {
        let mode = || parse_open_mode(&options.get("flag")?, default_flag, &options.get("mode")?);
        Descriptor::from_target(&call.arg(0), "write", mode)?.write(None, &data)?;
    }
    Ok(().into())
}

/// Node truncates the file and writes it in separate system calls. With `splitWrites`, other code can run between them.
pub(super) fn write_file_async(call: &Call) -> JsResult<Value> {
    let (result, world) = (write_file(call, "w")?, get_world());
    let has_default_flag = || JsResult::Ok(call.arg(2).get("flag")?.as_string().is_none_or(|flag| flag == "w"));
    if has_default_flag()?
        && let Ok(path) = parse_path(&call.arg(0), "path")
        && let Ok(file) = world.files.open(&path, OpenMode { write: true, ..OpenMode::default() })
    {
        let data = if world.splits_writes { world.files.read(&path).ok() } else { None };
        if data.is_some() {
            let _truncate_result = world.files.truncate(&file, 0);
        }
        let pending_writes = get_engine().state::<PendingWrites>();
        let index = pending_writes.0.borrow_mut().insert(file);
        world.clock.schedule(peek_latency(), Phase::Io, move || {
            let file = pending_writes.0.borrow_mut().remove(index);
            // The same write has just succeeded.
            let _write_result = data.map(|data| get_world().files.write_at(&file, Some(0), &data));
        });
    }
    Ok(result)
}

/// The files of the asynchronous `writeFile` calls that have not completed.
#[derive(Default)]
struct PendingWrites(RefCell<Slab<OpenFile>>);

/// Leaves the file of each pending `writeFile` empty, as when the process ends between its `open` and its `write`.
pub fn interrupt_writes() {
    for (_, file) in get_engine().state::<PendingWrites>().0.borrow().iter() {
        let _truncate_result = get_world().files.truncate(file, 0);
    }
}

pub(super) fn read(call: &Call) -> JsResult<Value> {
    let descriptor = Descriptor::from_fd(&call.arg(0), "read")?;
    let (view, buffer_range) = BufferRange::from_call(call)?;
    let bytes = descriptor.run_syscall("read", |_, file| file.read_at(buffer_range.position, buffer_range.length))?;
    view.invoke("set", &[Value::bytes(&bytes), buffer_range.offset.into()])?;
    Ok(bytes.len().into())
}

pub(super) fn write(call: &Call) -> JsResult<Value> {
    let (data, position) = if call.arg(1).type_of() == "string" {
        (parse_data(&call.arg(1), "buffer", call.arg(3).as_string().as_deref())?, parse_position(&call.arg(2))?)
    } else {
        let (view, BufferRange { offset, length, position }) = BufferRange::from_call(call)?;
        (view.with_bytes(|bytes| bytes[offset..offset + length].to_vec()).unwrap_or_default(), position)
    };
    write_bytes(call, position, &data)
}

pub(super) fn writev(call: &Call) -> JsResult<Value> {
    let chunks =
        call.arg(1).items()?.iter().map(|chunk| parse_data(chunk, "buffers", None)).collect::<JsResult<Vec<_>>>()?;
    write_bytes(call, parse_position(&call.arg(2))?, &chunks.concat())
}

fn write_bytes(call: &Call, position: Option<usize>, data: &[u8]) -> JsResult<Value> {
    if !is_stdout_or_stderr(&call.arg(0)) {
        Descriptor::from_fd(&call.arg(0), "write")?.write(position, data)?;
    }
    Ok(data.len().into())
}

pub(super) fn fstat(call: &Call) -> JsResult<Value> {
    build_stats(
        Descriptor::from_fd(&call.arg(0), "fstat")?.run_syscall("fstat", |_, file| Ok(file.stat()))?,
        &call.arg(1),
    )
}

/// `truncate` and `ftruncate`.
pub(super) fn truncate(call: &Call) -> JsResult<Value> {
    let descriptor =
        Descriptor::from_target(&call.arg(0), "ftruncate", || Ok(OpenMode { write: true, ..OpenMode::default() }))?;
    descriptor.run_syscall("ftruncate", |files, file| files.truncate(file, call.index(1))).map(Into::into)
}

pub(super) fn fchmod(call: &Call) -> JsResult<Value> {
    let descriptor = Descriptor::from_fd(&call.arg(0), "fchmod")?;
    descriptor
        .run_syscall("fchmod", |files, file| files.set_mode(&file.path, parse_mode(&call.arg(1), 0)))
        .map(Into::into)
}

pub(super) fn futimes(call: &Call) -> JsResult<Value> {
    let (descriptor, time) = (Descriptor::from_fd(&call.arg(0), "futime")?, parse_time(&call.arg(2))?);
    descriptor.run_syscall("futime", |files, file| files.set_modified(&file.path, time)).map(Into::into)
}

/// `fsync` and `fdatasync`. Simulated writes are not buffered, so only the descriptor is checked.
pub(super) fn sync(call: &Call, name: &str) -> JsResult<Value> {
    Descriptor::from_fd(&call.arg(0), name)?.run_syscall(name, |_, _| Ok(().into()))
}

/// Data written to these descriptors is discarded.
fn is_stdout_or_stderr(fd: &Value) -> bool {
    matches!(fd.as_f64(), Some(1.0 | 2.0))
}

fn throw_if_aborted(options: &Value) -> JsResult<()> {
    let signal = options.get("signal")?;
    if signal.get("aborted")?.is_truthy() {
        return Err(Thrown(require("sim:errors")?.invoke("aborted", &[signal.get("reason")?])?));
    }
    Ok(())
}

/// The buffer range that a read or write uses, and the position in the file.
struct BufferRange {
    offset: usize,
    length: usize,
    position: Option<usize>,
}

impl BufferRange {
    /// Parses `offset`, `length` and `position`, which follow the buffer as arguments or in one object.
    fn from_call(call: &Call) -> JsResult<(Value, Self)> {
        let (buffer, first) = (call.arg(1), call.arg(2));
        let expected = "an instance of Buffer, TypedArray, or DataView";
        let view = to_byte_view(&buffer)?.ok_or_else(|| build_invalid_type_error("buffer", expected, &buffer))?;
        let [offset, length, position] = match first.is_object() {
            true => [first.get("offset")?, first.get("length")?, first.get("position")?],
            false => [first, call.arg(3), call.arg(4)],
        };
        let size = view.with_bytes(<[u8]>::len).unwrap_or_default();
        let offset = check_range("offset", offset.as_f64().unwrap_or(0.0), size)?;
        let length = check_range("length", length.as_f64().unwrap_or((size - offset) as f64), size - offset)?;
        Ok((view, Self { offset, length, position: parse_position(&position)? }))
    }
}

fn check_range(name: &str, number: f64, max: usize) -> JsResult<usize> {
    if (0.0..=max as f64).contains(&number) {
        return Ok(number as usize);
    }
    let range = if number < 0.0 { ">= 0".into() } else { format!("<= {max}") };
    let message = format!("The value of \"{name}\" is out of range. It must be {range}. Received {number}");
    Err(build_coded_error("RangeError", "ERR_OUT_OF_RANGE", message))
}

/// Returns `None`, the file's current position, unless `value` is a non-negative integer or bigint.
fn parse_position(value: &Value) -> JsResult<Option<usize>> {
    Ok(if matches!(value.type_of(), "number" | "bigint") { value.to_text()?.parse().ok() } else { None })
}

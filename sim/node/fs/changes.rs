//! Operations that create, move and remove files and directories.

use super::{
    arguments::{
        build_file_error, build_invalid_value_error, build_system_error, encode_file_name, parse_boolean_option,
        parse_mode, parse_path, syscall, try_syscall,
    },
    entries::parse_time,
    record_writes,
};
use crate::{
    engine::{Call, JsResult, Thrown, Value, get_attribution, get_world, report_unsupported},
    node::{build_coded_error, build_invalid_type_error},
    trace::Event,
    world::{Errno, FileKind, Files, OpenMode},
};

pub(super) const COPYFILE_EXCL: u32 = 1;

fn run_mutating_syscall(name: &str, paths: &[&str], call: impl FnOnce(&Files) -> Result<(), Errno>) -> JsResult<Value> {
    record_writes(get_attribution, || syscall(name, paths, call)).map(Into::into)
}

/// Runs the system call `name` on the path in the first argument.
pub(super) fn run_syscall_on_path(
    call: &Call,
    name: &str,
    operation: impl FnOnce(&Files, &str) -> Result<(), Errno>,
) -> JsResult<Value> {
    let path = parse_path(&call.arg(0), "path")?;
    run_mutating_syscall(name, &[&path], |files| operation(files, &path))
}

/// Runs the system call `name` on two paths. The other two strings are the argument names used in errors.
pub(super) fn run_on_two_paths(
    call: &Call,
    [name, source_argument, destination_argument]: [&str; 3],
    operation: impl FnOnce(&Files, &str, &str) -> Result<(), Errno>,
) -> JsResult<Value> {
    let (from, to) = (parse_path(&call.arg(0), source_argument)?, parse_path(&call.arg(1), destination_argument)?);
    run_mutating_syscall(name, &[&from, &to], |files| operation(files, &from, &to))
}

pub(super) fn mkdir(call: &Call) -> JsResult<Value> {
    let (path, options) = (parse_path(&call.arg(0), "path")?, call.arg(1));
    let mode = parse_mode(&options.get_non_nullish("mode")?.unwrap_or_else(|| options.clone()), 0o777);
    if parse_boolean_option(&options, "recursive", true)? {
        let first_created_directory = syscall("mkdir", &[&path], |files| files.make_dir_all(&path, mode))?;
        first_created_directory.iter().for_each(|_| record_directory_created(&path));
        return Ok(first_created_directory.into());
    }
    syscall("mkdir", &[&path], |files| files.make_dir(&path, mode))
        .inspect(|()| record_directory_created(&path))
        .map(Into::into)
}

fn record_directory_created(path: &str) {
    if let (Some(plugin), Ok(path)) = (get_attribution().plugin, get_world().files.realpath(path)) {
        get_world().record(Event::DirectoryCreated { plugin, path: path.into() });
    }
}

pub(super) fn mkdtemp(call: &Call) -> JsResult<Value> {
    let prefix = parse_path(&call.arg(0), "prefix")?;
    let path = format!("{prefix}{}", &get_world().random.generate_uuid()[..6]);
    syscall("mkdtemp", &[&format!("{prefix}XXXXXX")], |files| files.make_dir(&path, 0o700))?;
    record_directory_created(&path);
    encode_file_name(&path, &call.arg(1))
}

pub(super) fn utimes(call: &Call) -> JsResult<Value> {
    let time = parse_time(&call.arg(2))?;
    run_syscall_on_path(call, "utime", |files, path| files.set_modified(path, time))
}

pub(super) fn chmod(call: &Call) -> JsResult<Value> {
    let mode = call.arg(1);
    match (parse_mode(&mode, u32::MAX), mode.as_string()) {
        (u32::MAX, Some(text)) => Err(build_invalid_value_error(
            "mode",
            &format!("must be a 32-bit unsigned integer or an octal string. Received '{text}'"),
        )),
        (u32::MAX, None) => Err(build_invalid_type_error("mode", "of type number", &mode)),
        (bits, _) => run_syscall_on_path(call, "chmod", |files, path| files.set_mode(path, bits)),
    }
}

pub(super) fn rmdir(call: &Call) -> JsResult<Value> {
    if let recursive = call.arg(1).get("recursive")?
        && !recursive.is_undefined()
    {
        let message =
            format!("The property 'options.recursive' is no longer supported. Received {}", recursive.to_text()?);
        return Err(build_coded_error("TypeError", "ERR_INVALID_ARG_VALUE", message));
    }
    run_syscall_on_path(call, "rmdir", Files::remove_dir)
}

pub(super) fn rm(call: &Call) -> JsResult<Value> {
    let (path, options) = (parse_path(&call.arg(0), "path")?, call.arg(1));
    if !options.is_undefined() && !options.is_object() {
        return Err(build_invalid_type_error("options", "of type object", &options));
    }
    let (is_recursive, is_forced) =
        (parse_boolean_option(&options, "recursive", false)?, parse_boolean_option(&options, "force", false)?);
    match try_syscall(&[&path], |files| files.lstat(&path)) {
        Err(Errno::NoEntry) if is_forced => Ok(Value::undefined()),
        Err(errno) => Err(build_file_error(errno, "lstat", &[&path])),
        Ok(stat) if stat.kind == FileKind::Directory && !is_recursive => {
            let message = format!("Path is a directory: rm returned EISDIR (is a directory) {path}");
            Err(build_validation_error(Errno::IsDirectory, "rm", "ERR_FS_EISDIR", &message)
                .with("path", path)
                .with("name", "SystemError"))
        }
        Ok(_) => run_mutating_syscall("rm", &[&path], |files| files.remove_all(&path)),
    }
}

/// Builds an error that Node raises itself, before any system call fails.
fn build_validation_error(errno: Errno, syscall: &str, code: &str, message: &str) -> Thrown {
    build_system_error(errno, syscall, message).with("code", code).with("errno", -errno.number())
}

pub(super) fn copy_file(files: &Files, from: &str, to: &str, exclusive: bool) -> Result<(), Errno> {
    let (bytes, create) = (files.read(from)?, Some(files.stat(from)?.mode));
    let mode = OpenMode { write: true, create, exclusive, truncate: true, ..OpenMode::default() };
    files.write_at(&files.open(to, mode)?, None, &bytes)
}

pub(super) fn cp(call: &Call) -> JsResult<Value> {
    let (from, to, paths) = (parse_path(&call.arg(0), "src")?, parse_path(&call.arg(1), "dest")?, &get_world().paths);
    let resolve_real_path =
        |path: &str| get_world().files.realpath(path).unwrap_or_else(|_| paths.style.resolve(paths.host, path));
    let is_directory = syscall("lstat", &[&from], |files| files.lstat(&from))?.kind == FileKind::Directory;
    let (source, destination) = (paths.style.resolve(paths.host, &from), paths.style.resolve(paths.host, &to));
    if !is_directory && source != destination && paths.contains(&source, &destination) {
        // The error depends on the form of the call.
        return Err(report_unsupported("fs.cp to a path below a source that is not a directory"));
    }
    if paths.contains(&resolve_real_path(&from), &resolve_real_path(&to)) {
        let message = format!("Cannot copy {from} to a subdirectory of self {to}");
        return Err(build_validation_error(Errno::Invalid, "cp", "ERR_FS_CP_EINVAL", &message));
    }
    copy_recursively(&from, &to, &call.arg(2)).map(Into::into)
}

fn copy_recursively(from: &str, to: &str, options: &Value) -> JsResult<()> {
    if let Some(filter) = options.get_non_nullish("filter")? {
        match filter.run(&[from.into(), to.into()])?.get_settled_result() {
            Some(should_copy) if !should_copy.clone()?.is_truthy() => return Ok(()),
            Some(_) => {}
            None => return Err(report_unsupported("fs.cp with a `filter` that waits")),
        }
    }
    let (world, stat_function) =
        (get_world(), if options.get("dereference")?.is_truthy() { Files::stat } else { Files::lstat });
    let (kind, style) = (syscall("lstat", &[from], |files| stat_function(files, from))?.kind, world.paths.style);
    match world.files.stat(to).map(|stat| stat.kind == FileKind::Directory) {
        Ok(true) if kind != FileKind::Directory => {
            let message = format!("Cannot overwrite directory {to} with non-directory {from}");
            return Err(build_validation_error(Errno::NotDirectory, "cp", "ERR_FS_CP_NON_DIR_TO_DIR", &message));
        }
        Ok(false) if kind == FileKind::Directory => {
            let message = format!("Cannot overwrite non-directory {to} with directory {from}");
            return Err(build_validation_error(Errno::IsDirectory, "cp", "ERR_FS_CP_DIR_TO_NON_DIR", &message));
        }
        _ => {}
    }
    if kind == FileKind::Directory && !options.get("recursive")?.is_truthy() {
        let message = format!("Recursive option not enabled, cannot copy a directory: {from}");
        return Err(build_validation_error(Errno::IsDirectory, "cp", "ERR_FS_EISDIR", &message));
    }
    let remove_link = |files: &Files| files.read_link(to).map_or(Ok(()), |_| files.unlink(to));
    let directory = if kind == FileKind::Directory { to } else { style.dirname(to) };
    syscall("mkdir", &[directory], |files| files.make_dir_all(directory, 0o777))?;
    match kind {
        FileKind::Directory => {
            syscall("opendir", &[from], |files| files.read_dir(from))?.iter().try_for_each(|entry| {
                copy_recursively(&style.join(&[from, &entry.name]), &style.join(&[to, &entry.name]), options)
            })
        }
        FileKind::File if world.files.lstat(to).is_ok() && options.get("force")?.as_bool() == Some(false) => {
            let already_exists_error =
                || build_validation_error(Errno::Exists, "cp", "ERR_FS_CP_EEXIST", &format!("{to} already exists"));
            if options.get("errorOnExist")?.is_truthy() { Err(already_exists_error()) } else { Ok(()) }
        }
        FileKind::File | FileKind::NullDevice => {
            let preserves_timestamps = options.get("preserveTimestamps")?.is_truthy();
            let copy = |files: &Files| {
                remove_link(files)?;
                copy_file(files, from, to, false)?;
                if preserves_timestamps { files.set_modified(to, files.stat(from)?.modified) } else { Ok(()) }
            };
            run_mutating_syscall("copyfile", &[from, to], copy).map(drop)
        }
        FileKind::Symlink => {
            let keeps_symlinks_verbatim = options.get("verbatimSymlinks")?.is_truthy();
            let copy_symlink = |files: &Files| {
                let link = files.read_link(from)?;
                let target = if keeps_symlinks_verbatim {
                    link
                } else {
                    style.resolve_all(&[world.paths.host, style.dirname(from), &link])
                };
                remove_link(files)?;
                files.symlink(&target, to)
            };
            run_mutating_syscall("symlink", &[from, to], copy_symlink).map(drop)
        }
    }
}

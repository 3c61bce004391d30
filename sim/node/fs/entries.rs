//! Operations that read metadata and list directories.

use std::collections::VecDeque;

use super::arguments::{build_file_error, encode_file_name, parse_path, syscall, try_syscall};
use crate::{
    engine::{Call, JsResult, Value, get_world, report_unsupported, require},
    node::build_invalid_type_error,
    node::path::compile_glob,
    world::{Errno, FileKind, Files, PathStyle, Stat},
};

/// Returns the file type bits of `st_mode`.
pub(super) fn get_file_type_bits(kind: FileKind) -> u32 {
    match kind {
        FileKind::File => 0o100_000,
        FileKind::Directory => 0o040_000,
        FileKind::Symlink => 0o120_000,
        FileKind::NullDevice => 0o020_000,
    }
}

pub(super) fn build_stats(stat: Stat, options: &Value) -> JsResult<Value> {
    let mode = get_file_type_bits(stat.kind) | stat.mode;
    let args = [mode.into(), stat.inode.into(), stat.size.into(), stat.modified.into(), stat.created.into()];
    let class = if options.get("bigint")?.is_truthy() { "BigIntStats" } else { "Stats" };
    require("sim:fs/entries")?.get(class)?.construct(&args)
}

/// Converts a `Date`, or seconds since 1970, to milliseconds.
pub(super) fn parse_time(value: &Value) -> JsResult<f64> {
    let number = Value::global("Number")?.run(std::slice::from_ref(value))?.as_f64().filter(|time| time.is_finite());
    let number =
        number.ok_or_else(|| build_invalid_type_error("time", "an instance of Date or an Time in seconds", value))?;
    Ok(if value.is_object() { number } else { number * 1000.0 })
}

pub(super) fn stat(call: &Call, name: &str, stat_function: fn(&Files, &str) -> Result<Stat, Errno>) -> JsResult<Value> {
    let (path, options) = (parse_path(&call.arg(0), "path")?, call.arg(1));
    let is_not_found = |errno| errno == Errno::NoEntry || (errno == Errno::NotDirectory && name == "stat");
    match try_syscall(&[&path], |files| stat_function(files, &path)) {
        Ok(stat) => build_stats(stat, &options),
        Err(errno) if is_not_found(errno) && options.get("throwIfNoEntry")?.as_bool() == Some(false) => Ok(().into()),
        Err(errno) => Err(build_file_error(errno, name, &[&path])),
    }
}

pub(super) fn exists(path: &Value) -> bool {
    parse_path(path, "path").is_ok_and(|path| try_syscall(&[&path], |files| files.access(&path, 0)).is_ok())
}

pub(super) fn access(call: &Call) -> JsResult<Value> {
    let (path, owner_bits) = (parse_path(&call.arg(0), "path")?, (call.index(1) as u32 & 0o7) << 6);
    syscall("access", &[&path], |files| files.access(&path, owner_bits)).map(Into::into)
}

pub(super) fn readlink(call: &Call) -> JsResult<Value> {
    let path = parse_path(&call.arg(0), "path")?;
    encode_file_name(&syscall("readlink", &[&path], |files| files.read_link(&path))?, &call.arg(1))
}

pub(super) fn native_realpath(call: &Call) -> JsResult<Value> {
    let path = parse_path(&call.arg(0), "path")?;
    encode_file_name(&syscall("realpath", &[&path], |files| files.realpath(&path))?, &call.arg(1))
}

pub(super) fn realpath(call: &Call) -> JsResult<Value> {
    encode_file_name(&resolve_symlinks(get_world().paths.host, &parse_path(&call.arg(0), "path")?)?, &call.arg(1))
}

/// Node's JS `realpath` algorithm, which resolves symlinks and preserves the letter case of `path`.
fn resolve_symlinks(from: &str, path: &str) -> JsResult<String> {
    let style = get_world().paths.style;
    let path = match style {
        // Only Windows normalizes `..` before it resolves the preceding symlink.
        PathStyle::Windows => style.resolve(from, path),
        _ if style.is_absolute(path) => path.into(),
        _ => format!("{from}/{path}"),
    };
    let (root, rest) = path.split_at(style.parse(&path).root.len());
    style.split_components(rest).try_fold(root.to_owned(), |resolved, name| {
        let entry = style.join(&[&resolved, name]);
        if syscall("lstat", &[&entry], |files| files.lstat(&entry))?.kind != FileKind::Symlink {
            return Ok(entry);
        }
        resolve_symlinks(
            &resolved,
            &syscall("stat", &[&entry], |files| files.stat(&entry).and_then(|_| files.read_link(&entry)))?,
        )
    })
}

fn build_dirent(name: Value, kind: FileKind, directory: &str) -> JsResult<Value> {
    require("sim:fs/entries")?.get("Dirent")?.construct(&[name, get_file_type_bits(kind).into(), directory.into()])
}

pub(super) fn readdir(call: &Call, name: &str) -> JsResult<Value> {
    let (root_directory, options, style) = (parse_path(&call.arg(0), "path")?, call.arg(1), get_world().paths.style);
    let (recursive, with_file_types) =
        (options.get("recursive")?.is_truthy(), options.get("withFileTypes")?.is_truthy());
    let (mut directories, mut results) = (VecDeque::from([(root_directory, String::new())]), Vec::new());
    while let Some((directory, prefix)) = directories.pop_front() {
        for entry in syscall(name, &[&directory], |files| files.read_dir(&directory))? {
            let relative = format!("{prefix}{}", entry.name);
            results.push(match with_file_types {
                true => build_dirent(encode_file_name(&entry.name, &options)?, entry.kind, &directory)?,
                false => encode_file_name(&relative, &options)?,
            });
            if recursive && entry.kind == FileKind::Directory {
                directories.push_back((style.join(&[&directory, &entry.name]), relative + style.separator()));
            }
        }
    }
    Ok(Value::array(results))
}

pub(super) fn opendir(call: &Call) -> JsResult<Value> {
    let options = Value::object().with("withFileTypes", true).with("recursive", call.arg(1).get("recursive")?);
    let entries = readdir(&Call { this: Value::undefined(), args: &[call.arg(0), options] }, "opendir")?;
    require("sim:fs/handles")?.get("Dir")?.construct(&[call.arg(0), entries])
}

pub(super) fn glob(call: &Call) -> JsResult<Value> {
    let (pattern_argument, options, world) = (call.arg(0), call.arg(1), get_world());
    let (style, patterns) = (
        world.paths.style,
        if pattern_argument.is_array() { pattern_argument.items()? } else { vec![pattern_argument] },
    );
    let cwd = options.get_non_nullish("cwd")?.map_or_else(|| Ok(".".into()), |cwd| parse_path(&cwd, "options.cwd"))?;
    let (exclude, with_file_types) = (options.get("exclude")?, options.get("withFileTypes")?.is_truthy());
    if exclude.is_function() {
        return Err(report_unsupported("fs.glob with a function as `exclude`"));
    }
    let exclude_patterns = if exclude.is_array() { exclude.items()? } else { Vec::new() };
    let exclude_patterns =
        exclude_patterns.iter().map(|text| compile_glob(&text.to_text()?)).collect::<JsResult<Vec<_>>>()?;
    let mut results = indexmap::IndexMap::new();
    for text in patterns {
        let text = parse_path(&text, "pattern")?.replace(style.separator(), "/");
        let text = text.trim_start_matches("./");
        let (matcher, literal_prefix) =
            (compile_glob(text)?, &text[..text.find(['*', '?', '[', '{']).unwrap_or(text.len())]);
        let mut directories =
            VecDeque::from([literal_prefix[..literal_prefix.rfind('/').map_or(0, |index| index + 1)].to_owned()]);
        while let Some(prefix) = directories.pop_front() {
            let directory = style.resolve_all(&[world.paths.host, &cwd, &prefix]);
            for entry in try_syscall(&[&directory], |files| files.read_dir(&directory)).unwrap_or_default() {
                let path = format!("{prefix}{}", entry.name);
                if exclude_patterns.iter().any(|glob| glob.is_match(&path)) {
                    continue;
                }
                if entry.kind == FileKind::Directory {
                    directories.push_back(format!("{path}/"));
                }
                if matcher.is_match(&path) {
                    let item = if with_file_types {
                        build_dirent(entry.name.into(), entry.kind, &directory)?
                    } else {
                        style.normalize(&path).into()
                    };
                    results.insert(path, item);
                }
            }
        }
    }
    Ok(Value::array(results.into_values()))
}

//! Parses the arguments of file operations and builds their errors, as Node does.

use crate::{
    engine::{JsResult, Thrown, Value, get_world, require},
    node::{build_coded_error, build_invalid_type_error, create_buffer, decode, encode},
    world::{Errno, Files, OpenMode},
};

pub(super) const O_WRONLY: u32 = 1;
pub(super) const O_RDWR: u32 = 2;
pub(super) const O_CREAT: u32 = 0o100;
pub(super) const O_EXCL: u32 = 0o200;
pub(super) const O_TRUNC: u32 = 0o1000;
pub(super) const O_APPEND: u32 = 0o2000;
pub(super) const O_DIRECTORY: u32 = 0o200_000;
pub(super) const O_NOFOLLOW: u32 = 0o400_000;

/// Parses a path from a string, a `Buffer` or a `file:` URL. `name` is the argument's name in errors.
pub fn parse_path(value: &Value, name: &str) -> JsResult<String> {
    let path = match value.as_string().or_else(|| value.as_bytes().map(String::from_utf8_lossy_owned)) {
        Some(path) => path,
        None if value.has("href")? => {
            require("node:url")?.invoke("fileURLToPath", std::slice::from_ref(value))?.to_text()?
        }
        None => return Err(build_invalid_type_error(name, "of type string or an instance of Buffer or URL", value)),
    };
    if path.contains('\0') {
        let display_path = path.replace('\0', r"\x00");
        let reason = format!("must be a string, Uint8Array, or URL without null bytes. Received '{display_path}'");
        return Err(build_invalid_value_error(name, &reason));
    }
    Ok(path)
}

pub(super) fn build_invalid_value_error(name: &str, reason: &str) -> Thrown {
    build_coded_error("TypeError", "ERR_INVALID_ARG_VALUE", format!("The argument '{name}' {reason}"))
}

/// Returns a `Uint8Array` over the memory of `value`, if it is a typed array or a `DataView`.
pub(super) fn to_byte_view(value: &Value) -> JsResult<Option<Value>> {
    if value.with_bytes(|_| ()).is_some() {
        return Ok(Some(value.clone()));
    }
    if !Value::global("ArrayBuffer")?.invoke("isView", std::slice::from_ref(value))?.is_truthy() {
        return Ok(None);
    }
    let view_arguments = [value.get("buffer")?, value.get("byteOffset")?, value.get("byteLength")?];
    Value::global("Uint8Array")?.construct(&view_arguments).map(Some)
}

/// Returns the bytes to write: `value` is a string in `encoding`, or a view of bytes.
pub fn parse_data(value: &Value, name: &str, encoding: Option<&str>) -> JsResult<Vec<u8>> {
    if let Some(text) = value.as_string() {
        return encode(&text, encoding.unwrap_or("utf8"));
    }
    let expected = "of type string or an instance of Buffer, TypedArray, or DataView";
    to_byte_view(value)?.and_then(|view| view.as_bytes()).ok_or_else(|| build_invalid_type_error(name, expected, value))
}

/// Returns the encoding. `options` is an encoding name or an object with an `encoding` property.
pub(super) fn parse_encoding(options: &Value) -> JsResult<Option<String>> {
    if !options.is_nullish() && !options.is_object() && options.as_string().is_none() {
        return Err(build_invalid_type_error("options", "one of type string or object", options));
    }
    let Some(encoding) = options.as_string().or(options.get("encoding")?.as_string()) else { return Ok(None) };
    if encoding != "buffer" && super::super::encoding::Encoding::from_name(&encoding).is_err() {
        return Err(build_invalid_value_error("encoding", &format!("is invalid encoding. Received '{encoding}'")));
    }
    Ok(Some(encoding))
}

/// Decodes `bytes` with `encoding`, or returns a `Buffer` if there is none.
pub(super) fn to_string_or_buffer(bytes: &[u8], encoding: Option<&str>) -> JsResult<Value> {
    match encoding {
        None | Some("buffer") => create_buffer(bytes),
        Some(encoding) => Ok(decode(bytes, encoding)?.into()),
    }
}

/// Converts a file name or path to the encoding in `options`. The default is a string.
pub(super) fn encode_file_name(name: &str, options: &Value) -> JsResult<Value> {
    parse_encoding(options)?
        .map_or_else(|| Ok(name.into()), |encoding| to_string_or_buffer(name.as_bytes(), Some(&encoding)))
}

/// Returns the boolean option `name`. Any other value is an error, and so is `undefined` unless `may_be_undefined`.
pub(super) fn parse_boolean_option(options: &Value, name: &str, may_be_undefined: bool) -> JsResult<bool> {
    let value = options.get(name)?;
    match value.as_bool() {
        Some(flag) => Ok(flag),
        None if value.is_undefined() && (may_be_undefined || !options.is_object() || !options.has(name)?) => Ok(false),
        None => Err(build_invalid_type_error(&format!("options.{name}"), "of type boolean", &value)),
    }
}

/// Parses a file mode from a number or a string of octal digits.
pub(super) fn parse_mode(value: &Value, default: u32) -> u32 {
    let octal = || u32::from_str_radix(&value.as_string()?, 8).ok();
    value.as_f64().map(|mode| mode as u32).or_else(octal).unwrap_or(default)
}

pub(super) fn parse_open_mode(flags: &Value, default: &str, mode: &Value) -> JsResult<OpenMode> {
    let bits = match flags.as_f64() {
        Some(bits) => bits as u32,
        None => parse_flags(&flags.as_string().unwrap_or_else(|| default.into()))?,
    };
    Ok(OpenMode {
        read: bits & O_WRONLY == 0,
        write: bits & (O_WRONLY | O_RDWR) != 0,
        create: (bits & O_CREAT != 0).then(|| parse_mode(mode, 0o666)),
        requires_directory: bits & O_DIRECTORY != 0,
        exclusive: bits & O_EXCL != 0,
        no_follow: bits & O_NOFOLLOW != 0,
        truncate: bits & O_TRUNC != 0,
        append: bits & O_APPEND != 0,
    })
}

fn parse_flags(flags: &str) -> JsResult<u32> {
    let access = |base_access| if flags.ends_with('+') { O_RDWR } else { base_access };
    Ok(match flags.strip_suffix('+').unwrap_or(flags) {
        "r" | "rs" | "sr" => access(0),
        "w" => access(O_WRONLY) | O_CREAT | O_TRUNC,
        "wx" | "xw" => access(O_WRONLY) | O_CREAT | O_TRUNC | O_EXCL,
        "a" | "as" | "sa" => access(O_WRONLY) | O_CREAT | O_APPEND,
        "ax" | "xa" => access(O_WRONLY) | O_CREAT | O_APPEND | O_EXCL,
        _ => return Err(build_invalid_value_error("flags", &format!("is invalid. Received '{flags}'"))),
    })
}

/// Builds an error with the `errno`, `code` and `syscall` of a failed system call.
pub fn build_system_error(errno: Errno, syscall: &str, message: impl AsRef<str>) -> Thrown {
    Thrown::error(message).with("errno", errno.number()).with("code", errno.code()).with("syscall", syscall)
}

/// Builds a file operation's error. `paths` holds up to two values: the error's `path` and `dest`.
pub(super) fn build_file_error(errno: Errno, syscall: &str, paths: &[&str]) -> Thrown {
    let quoted_paths: Vec<_> = paths.iter().map(|path| format!(" '{path}'")).collect();
    let error = build_system_error(errno, syscall, format!("{errno}, {syscall}{}", quoted_paths.join(" ->")));
    ["path", "dest"].into_iter().zip(paths).fold(error, |error, (key, path)| error.with(key, *path))
}

/// Runs `call`, unless the scenario injects a fault for one of `paths`.
pub(super) fn try_syscall<T>(paths: &[&str], call: impl FnOnce(&Files) -> Result<T, Errno>) -> Result<T, Errno> {
    let world = get_world();
    paths.iter().for_each(|path| super::kernel_files::prepare_kernel_file(&world, path));
    paths.iter().try_for_each(|path| world.check_file_fault(path))?;
    call(&world.files).inspect_err(|errno| {
        if let (Errno::NoEntry, [path]) = (errno, paths) {
            world.record_missing_path(path);
        }
    })
}

pub(super) fn syscall<T>(name: &str, paths: &[&str], call: impl FnOnce(&Files) -> Result<T, Errno>) -> JsResult<T> {
    try_syscall(paths, call).map_err(|errno| build_file_error(errno, name, paths))
}

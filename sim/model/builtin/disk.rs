//! DSH's local file backend: versioned text files. The file tools and the `fs` service both use it.

use std::iter;

use super::{ToolError, is_blank};
use crate::{
    engine::{JsResult, Value},
    hosts::{Feature, HostVersion},
    node::build_invalid_type_error,
    world::{Bytes, Content, Errno, FileKind, PathStyle, Stat, WRITE, World},
};

const BINARY_SAMPLE_BYTES: usize = 8192;
const LINE_ENDING_SAMPLE_UNITS: usize = 4096;
const MAX_DIFF_BYTES: usize = 10 << 20;

pub const NOT_FOUND: &str = "FS_NOT_FOUND";
pub const NOT_OBSERVED_CODE: &str = "FS_NOT_OBSERVED";
pub const PERMISSION_DENIED: &str = "FS_PERMISSION_DENIED";
pub const STALE_VERSION_CODE: &str = "FS_STALE_VERSION";
pub const NOT_TEXT_CODE: &str = "FS_NOT_TEXT";

type Result<T> = std::result::Result<T, ToolError>;

/// A file that need not exist.
pub struct Target {
    /// The absolute path, with symbolic links unresolved.
    pub display: String,
    /// The real path.
    pub key: String,
    pub host: HostVersion,
}

/// The precondition of a write.
pub enum WriteIntent {
    Anything,
    Absent,
    Version(String),
}

pub struct Edit<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub all: bool,
}

/// Both texts have `\n` line endings.
pub struct Change {
    pub existed: bool,
    /// `None` if the previous content was not text, or was too large to diff.
    pub before: Option<String>,
    pub after: String,
    pub version: String,
}

/// A file that is loaded to be changed.
pub struct TextFile {
    /// It has `\n` line endings.
    pub text: String,
    pub mode: u32,
    is_mostly_crlf: bool,
}

impl TextFile {
    /// Gives `text` the line endings that this file had.
    pub fn restore_line_endings(&self, text: &str) -> String {
        if self.is_mostly_crlf { normalize_line_endings(text).replace('\n', "\r\n") } else { text.into() }
    }
}

pub fn get_file_version(stat: &Stat) -> String {
    format!("1:{}:{}:{}", stat.inode, stat.size, (stat.modified * 1e3) as u64)
}

impl WriteIntent {
    /// Parses the `expected` argument of a write or an edit.
    pub fn from_js(expected: &Value) -> JsResult<Self> {
        let is_new = expected.get("kind")?.as_string().is_some_and(|kind| kind == "createIfAbsent");
        let version = expected.get("version")?.as_string();
        Ok(if is_new { Self::Absent } else { version.map_or(Self::Anything, Self::Version) })
    }

    pub fn get_js_object(self) -> Value {
        match self {
            Self::Anything => Value::undefined(),
            Self::Absent => Value::object().with("kind", "createIfAbsent"),
            Self::Version(version) => Value::object().with("kind", "replaceIfVersion").with("version", version),
        }
    }
}

impl Target {
    pub fn from_js(js_object: &Value, host: HostVersion) -> JsResult<Self> {
        let key = js_object.read("targetKey")?;
        let key = key.as_string().ok_or_else(|| build_invalid_type_error("path", "of type string", &key))?;
        Ok(Self { key, display: js_object.get("displayPath")?.to_text()?, host })
    }

    pub fn get_js_object(&self) -> Value {
        Value::object().with("targetKey", &self.key).with("displayPath", &self.display)
    }

    pub fn resolve(world: &World, host: HostVersion, cwd: &str, path: &str) -> Result<Self> {
        let display = resolve_absolute(world, host, cwd, path)?;
        let mut ancestor = display.as_str();
        let key = loop {
            match (world.files.realpath(ancestor), world.paths.style.dirname(ancestor)) {
                (Ok(real), _) if ancestor == display => break real,
                (Ok(_), _) if has_parent_segment(&display[ancestor.len()..]) => {
                    let message = format!("cannot resolve \"{display}\": parent traversal crosses a missing directory");
                    return Err(ToolError::fs(NOT_FOUND, message));
                }
                (Ok(real), _) => break world.paths.style.join(&[&real, &display[ancestor.len()..]]),
                (Err(Errno::NoEntry), parent) if parent == ancestor => break display.clone(),
                (Err(Errno::NoEntry), parent) => ancestor = parent,
                (Err(Errno::NotDirectory), _) => {
                    let message = format!("cannot resolve \"{display}\": a parent path segment is not a directory");
                    return Err(ToolError::fs(NOT_FOUND, message));
                }
                (Err(errno), _) => {
                    let target = Self { display: display.clone(), key: ancestor.into(), host };
                    return Err(target.system_error("resolve", errno, "realpath", ancestor));
                }
            }
        };
        Ok(Self { display, key, host })
    }

    pub fn operation_error(&self, verb: &str, code: &'static str, reason: &str) -> ToolError {
        ToolError::fs(code, format!("cannot {verb} \"{}\": {reason}", self.display))
    }

    /// The path in a tool's value.
    pub fn get_reported_path(&self) -> &str {
        if self.host.has(Feature::CanonicalPaths) { &self.key } else { &self.display }
    }

    /// The error for a system `call` on `path` that failed with `errno`.
    fn system_error(&self, verb: &str, errno: Errno, call: &str, path: &str) -> ToolError {
        let error = ToolError::system(errno, call, path);
        match errno.code() {
            _ if !self.host.has(Feature::CodedToolErrors) => error,
            "EACCES" | "EPERM" if verb == "delete" => self.operation_error(verb, PERMISSION_DENIED, &error.message),
            "EACCES" | "EPERM" => self.operation_error(verb, PERMISSION_DENIED, "permission denied"),
            _ => self.operation_error(verb, "FS_IO_ERROR", &error.message),
        }
    }

    pub fn build_stale_version_error(&self, verb: &str) -> ToolError {
        self.operation_error(verb, STALE_VERSION_CODE, "file changed since it was read")
    }

    pub fn build_not_observed_error(&self) -> ToolError {
        ToolError::fs(
            NOT_OBSERVED_CODE,
            format!("cannot overwrite existing \"{}\" without reading it first", self.display),
        )
    }

    pub fn not_regular_file_error(&self, verb: &str) -> ToolError {
        self.operation_error(verb, "FS_NOT_REGULAR_FILE", "not a regular file")
    }

    pub fn stat(&self, world: &World) -> Result<Option<Stat>> {
        stat_if_exists(world.files.stat(&self.key), "stat", &self.key)
    }

    /// Like [`Self::stat`], but fails if the path exists and is not a regular file.
    pub fn stat_file(&self, world: &World, verb: &str) -> Result<Option<Stat>> {
        match self.stat(world)? {
            Some(stat) if stat.kind != FileKind::File => Err(self.not_regular_file_error(verb)),
            stat => Ok(stat),
        }
    }

    pub fn read_bytes(&self, world: &World) -> Result<Bytes> {
        self.stat_file(world, "read")?.ok_or_else(|| self.operation_error("read", NOT_FOUND, "not found"))?;
        world.files.read(&self.key).map_err(|errno| self.system_error("read", errno, "open", &self.key))
    }

    /// Decodes the result of [`Self::read_bytes`] as text.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<&'a str> {
        self.decode_text("read", bytes, BINARY_SAMPLE_BYTES)
    }

    fn decode_text<'a>(&self, verb: &str, bytes: &'a [u8], sample: usize) -> Result<&'a str> {
        if bytes[..sample.min(bytes.len())].contains(&0) {
            return Err(self.operation_error(verb, NOT_TEXT_CODE, "binary file"));
        }
        let text =
            str::from_utf8(bytes).map_err(|_| self.operation_error(verb, NOT_TEXT_CODE, "invalid UTF-8 text"))?;
        Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    pub fn write(&self, world: &World, content: &str, intent: &WriteIntent) -> Result<Change> {
        let existing = self.stat_file(world, "write")?;
        match (intent, &existing) {
            (WriteIntent::Version(_), None) => {
                return Err(self.operation_error("write", STALE_VERSION_CODE, "file no longer exists"));
            }
            (WriteIntent::Version(expected_version), Some(stat)) if *expected_version != get_file_version(stat) => {
                return Err(self.build_stale_version_error("write"));
            }
            (WriteIntent::Absent, Some(_)) => return Err(self.build_not_observed_error()),
            // A dangling symbolic link blocks `createIfAbsent`. Any other write replaces it.
            (WriteIntent::Absent, None) if world.files.lstat(&self.key).is_ok() => {
                return Err(self.not_regular_file_error("write"));
            }
            (_, None) => _ = world.files.unlink(&self.key),
            _ => {}
        }
        let before = self.read_for_diff(world).filter(|_| content.len() < MAX_DIFF_BYTES);
        let version = self.replace(world, content.into())?;
        if existing.is_none() {
            self.set_mode(world, if self.host.has(Feature::ReadableNewFiles) { 0o644 } else { 0o600 })?;
        }
        Ok(Change { existed: existing.is_some(), before, after: normalize_line_endings(content), version })
    }

    /// Returns the current text, unless the file is absent, binary or too large.
    fn read_for_diff(&self, world: &World) -> Option<String> {
        let bytes = world.files.read(&self.key).ok().filter(|bytes| bytes.len() < MAX_DIFF_BYTES)?;
        self.decode_text("read", &bytes, usize::MAX).ok().map(normalize_line_endings)
    }

    pub fn set_mode(&self, world: &World, mode: u32) -> Result<()> {
        world.files.set_mode(&self.key, mode).map_err(|errno| self.system_error("write", errno, "chmod", &self.key))
    }

    /// Fails unless the file exists, in the version that `intent` expects.
    fn require_file(&self, world: &World, verb: &str, intent: &WriteIntent) -> Result<Stat> {
        let is_expected_version =
            |stat: &Stat| !matches!(intent, WriteIntent::Version(version) if *version != get_file_version(stat));
        self.stat_file(world, verb)?.filter(is_expected_version).ok_or_else(|| self.build_stale_version_error(verb))
    }

    /// Returns the text that the file had, as [`Change::before`] does.
    pub fn delete(&self, world: &World, intent: &WriteIntent) -> Result<Option<String>> {
        self.require_file(world, "delete", intent)?;
        let before = self.read_for_diff(world);
        world.files.unlink(&self.key).map_err(|errno| self.system_error("delete", errno, "unlink", &self.key))?;
        Ok(before)
    }

    pub fn load_text(&self, world: &World, verb: &str, intent: &WriteIntent) -> Result<TextFile> {
        let mode = self.require_file(world, verb, intent)?.mode & 0o777;
        let bytes = self.read_bytes(world)?;
        let raw = self.decode_text("edit", &bytes, usize::MAX)?;
        let sample = super::utf16_prefix(raw, LINE_ENDING_SAMPLE_UNITS);
        let is_mostly_crlf = 2 * sample.matches("\r\n").count() > sample.matches('\n').count();
        Ok(TextFile { text: normalize_line_endings(raw), mode, is_mostly_crlf })
    }

    pub fn edit(&self, world: &World, edit: &Edit, intent: &WriteIntent) -> Result<Change> {
        let file = self.load_text(world, "edit", intent)?;
        let (before, old, path) = (&file.text, normalize_line_endings(edit.old), &self.display);
        if old.is_empty() {
            return Err(ToolError::fs("FS_EDIT_NOT_FOUND", "old_string must be a non-empty string"));
        }
        match before.matches(&old).count() {
            0 => return Err(ToolError::fs("FS_EDIT_NOT_FOUND", format!("old_string was not found in \"{path}\""))),
            match_count @ 2.. if !edit.all => {
                let advice = "provide a more specific old_string or set replace_all to true";
                let message = format!("old_string matched {match_count} times in \"{path}\"; {advice}");
                return Err(ToolError::fs("FS_AMBIGUOUS_EDIT", message));
            }
            _ => {}
        }
        let after = before.replace(&old, &normalize_line_endings(edit.new));
        let version = self.replace(world, file.restore_line_endings(&after))?;
        Ok(Change { existed: true, before: Some(file.text), version, after })
    }

    /// DSH writes a temporary file and renames it, so the directory must be writable, not the file.
    pub fn replace(&self, world: &World, content: String) -> Result<String> {
        let (files, paths) = (&world.files, world.paths.style);
        let directory = paths.dirname(&self.key);
        let prepared = files.make_dir_all(directory, 0o777).and_then(|_| files.access(directory, WRITE));
        prepared.map_err(|errno| {
            let ancestors =
                iter::successors(Some(directory), |path| Some(paths.dirname(path)).filter(|parent| parent != path));
            match ancestors.skip(1).find(|path| files.read_link(path).is_ok()) {
                Some(broken_link) => self.system_error("write", Errno::NotDirectory, "mkdir", broken_link),
                None => self.system_error("write", errno, "mkdir", directory),
            }
        })?;
        let stat = files.put(&self.key, Content::File(content.into_bytes())).and_then(|()| files.stat(&self.key));
        Ok(get_file_version(&stat.map_err(|errno| self.system_error("write", errno, "rename", &self.key))?))
    }
}

pub fn has_parent_segment(path: &str) -> bool {
    path.split(['/', '\\']).any(|name| name == "..")
}

pub fn resolve_absolute(world: &World, host: HostVersion, cwd: &str, path: &str) -> Result<String> {
    if is_blank(path) {
        return Err(ToolError::fs(NOT_FOUND, "file_path must be a non-empty string"));
    }
    let style = world.paths.style;
    if host.has(Feature::CanonicalPaths) && style != PathStyle::Windows {
        let joined = if style.is_absolute(path) { path.into() } else { format!("{cwd}/{path}") };
        if has_parent_segment(&joined) {
            return Ok(if style.is_absolute(&joined) { joined } else { format!("{}/{joined}", world.paths.host) });
        }
    }
    Ok(style.resolve(cwd, path))
}

/// Maps a missing path to `None` instead of an error.
pub fn stat_if_exists(stat: std::result::Result<Stat, Errno>, call: &str, path: &str) -> Result<Option<Stat>> {
    match stat {
        Ok(stat) => Ok(Some(stat)),
        Err(Errno::NoEntry | Errno::NotDirectory) => Ok(None),
        Err(errno) => Err(ToolError::system(errno, call, path)),
    }
}

pub fn normalize_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n")
}

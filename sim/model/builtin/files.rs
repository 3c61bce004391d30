//! `read`, `write` and `edit`, with the rule that a session reads a file before it changes it.

use std::{cell::RefCell, fmt::Write};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::{
    Builtin, ToolError, Workspace, build_object,
    disk::{self, Change, Edit, Target, WriteIntent},
    get_array, get_string, is_blank, utf16_len, utf16_prefix,
};
use crate::{
    engine::Json,
    hosts::{Feature, HostVersion},
    world::World,
};

const MAX_READ_LINES: usize = 2000;
const MAX_LINE_UNITS: usize = 2000;
const MAX_READ_BYTES: usize = 51_200;

type Result<T> = std::result::Result<T, ToolError>;

/// The file versions that a session has observed, by real path. `None` means that the file was absent.
#[derive(Default)]
pub struct ObservedFileVersions(RefCell<FxHashMap<String, Option<String>>>);

impl ObservedFileVersions {
    pub fn record_version(&self, target: &Target, version: Option<String>) {
        self.0.borrow_mut().insert(target.key.clone(), version);
    }

    /// Returns the precondition of a `write` or an `edit` of `target`.
    pub fn intent(&self, tool: Builtin, target: &Target) -> Result<WriteIntent> {
        match self.0.borrow().get(&target.key) {
            Some(Some(version)) => Ok(WriteIntent::Version(version.clone())),
            _ if tool == Builtin::Write => Ok(WriteIntent::Absent),
            Some(None) => Err(target.operation_error("edit", disk::NOT_FOUND, "not found")),
            None => Err(ToolError::fs(
                disk::NOT_OBSERVED_CODE,
                format!("edit requires reading \"{}\" first", target.display),
            )),
        }
    }
}

pub(super) fn check_path(args: &Json) -> Result<()> {
    ToolError::require(!is_blank(get_string(args, "file_path")), "file_path must be a non-empty string")
}

pub(super) fn validate_read_args(args: &Json) -> Result<()> {
    check_path(args)?;
    for key in ["offset", "limit"] {
        if args[key].as_f64().is_some_and(|number| number.fract() != 0.0 || number < 1.0) {
            return Err(ToolError::plain(format!("{key} must be a positive integer")));
        }
    }
    ToolError::require(get_count(args, "limit", 1) <= MAX_READ_LINES, "limit must be less than or equal to 2000")
}

pub(super) fn validate_edit_args(args: &Json) -> Result<()> {
    check_path(args)?;
    ToolError::require(args["old_string"] != "", "old_string must be a non-empty string")?;
    ToolError::require(args["old_string"] != args["new_string"], "old_string and new_string must differ")
}

fn get_count(json: &Json, key: &str, default: usize) -> usize {
    json[key].as_f64().map_or(default, |number| number as usize)
}

pub fn resolve_target(workspace: &Workspace, args: &Json) -> Result<Target> {
    let path = get_string(args, "file_path");
    // Resolve `..` against the real directory, as a process in that directory would.
    let needs_real_directory = disk::has_parent_segment(path) && !workspace.host.has(Feature::CanonicalPaths);
    let real = needs_real_directory.then(|| workspace.world.files.realpath(workspace.dir).ok()).flatten();
    Target::resolve(workspace.world, workspace.host, real.as_deref().unwrap_or(workspace.dir), path)
}

pub(super) fn run(tool: Builtin, workspace: &Workspace, args: &Json) -> Result<Json> {
    let target = resolve_target(workspace, args)?;
    let requires_prior_read = tool != Builtin::Read && workspace.host.has(Feature::ReadBeforeWrite);
    let intent = if requires_prior_read {
        workspace
            .observed_versions
            .intent(tool, &target)
            .map_err(|error| add_retry_hint(error, target.host, &target.display))?
    } else {
        WriteIntent::Anything
    };
    let (observation, value) = run_file_tool(tool, workspace.world, args, &target, &intent);
    if let Some(version) = observation {
        workspace.observed_versions.record_version(&target, version);
    }
    value
}

/// Runs `tool`. Returns the observed version of `target`, if there was an observation, and the tool's value.
pub fn run_file_tool(
    tool: Builtin,
    world: &World,
    args: &Json,
    target: &Target,
    intent: &WriteIntent,
) -> (Option<Option<String>>, Result<Json>) {
    if tool == Builtin::Read {
        let version = target.stat(world).ok().map(|stat| stat.as_ref().map(disk::get_file_version));
        let value = read(world, args, target);
        return (version.filter(|version| version.is_none() || value.is_ok()), value);
    }
    let edit = Edit {
        old: get_string(args, "old_string"),
        new: get_string(args, "new_string"),
        all: args["replace_all"] == true,
    };
    let (path, is_edit) = (target.get_reported_path(), tool == Builtin::Edit);
    match if is_edit {
        target.edit(world, &edit, intent)
    } else {
        target.write(world, get_string(args, "content"), intent)
    } {
        Ok(Change { before, after, version, .. }) if is_edit => {
            (Some(Some(version)), Ok(json!({"path": path, "before": before, "after": after})))
        }
        Ok(Change { existed, before, after, version }) => {
            let operation = if existed { "update" } else { "create" };
            (Some(Some(version)), Ok(json!({"path": path, "operation": operation, "before": before, "after": after})))
        }
        Err(error) => (None, Err(add_retry_hint(error, target.host, &target.display))),
    }
}

fn read(world: &World, args: &Json, target: &Target) -> Result<Json> {
    let bytes = target.read_bytes(world)?;
    let content = target.decode(&bytes)?;
    let (offset, total) = (get_count(args, "offset", 1), content.split_terminator('\n').count());
    if offset > total.max(1) {
        let message = format!("offset {offset} is out of range for \"{}\" ({total} lines)", target.display);
        return Err(ToolError::fs(disk::NOT_FOUND, message));
    }
    let (mut lines, mut size) = (Vec::new(), 0);
    for line in content.split_terminator('\n').skip(offset - 1).take(get_count(args, "limit", MAX_READ_LINES)) {
        let line = truncate_line(line);
        size += line.len() + usize::from(!lines.is_empty());
        if size > MAX_READ_BYTES {
            break;
        }
        lines.push(build_object([("number", (offset + lines.len()).into()), ("text", line.into())]));
    }
    let path = target.get_reported_path().into();
    Ok(build_object([("path", path), ("offset", offset.into()), ("lines", lines.into()), ("totalLines", total.into())]))
}

fn truncate_line(line: &str) -> String {
    let line = line.strip_suffix('\r').unwrap_or(line);
    match utf16_prefix(line, MAX_LINE_UNITS) {
        head if head.len() == line.len() => line.into(),
        head => {
            // DSH truncates inside a surrogate pair, which leaves a lone surrogate.
            let split_surrogate = if utf16_len(head) < MAX_LINE_UNITS { "\u{fffd}" } else { "" };
            format!("{head}{split_surrogate}... (line truncated to {MAX_LINE_UNITS} chars)")
        }
    }
}

pub fn add_retry_hint(mut error: ToolError, host: HostVersion, path: &str) -> ToolError {
    match error.code {
        Some(disk::STALE_VERSION_CODE) => error.message += " — re-read the file, then retry",
        Some(disk::NOT_OBSERVED_CODE) if host.has(Feature::UniformUnreadError) => {
            error.message = format!("cannot modify \"{path}\": file has not been read — read the file, then retry");
        }
        Some(disk::NOT_OBSERVED_CODE) => error.message += " — read the file, then retry",
        _ => {}
    }
    error
}

pub(super) fn render_read(args: &Json, value: &Json) -> String {
    let (lines, first, total) =
        (get_array(value, "lines"), get_count(value, "offset", 1), get_count(value, "totalLines", 0));
    let last = lines.last().map_or(first.saturating_sub(1), |line| get_count(line, "number", 0));
    let mut body = String::new();
    for line in lines {
        let _ = writeln!(body, "{}: {}", line["number"], get_string(line, "text"));
    }
    if !lines.is_empty() {
        body.push('\n');
    }
    let next = last.saturating_add(1);
    body += &if last >= total {
        format!("(End of file - total {total} lines)")
    } else if lines.len() < get_count(args, "limit", MAX_READ_LINES) {
        format!("(Output capped. Showing lines {first}-{last}. Use offset={next} to continue.)")
    } else {
        format!("(Showing lines {first}-{last} of {total}. Use offset={next} to continue.)")
    };
    wrap_in_envelope(value, &body)
}

pub(super) fn render_write(value: &Json) -> String {
    wrap_in_envelope(value, if value["operation"] == "create" { "Created file" } else { "Updated file" })
}

pub(super) fn render_edit(args: &Json, value: &Json) -> String {
    let suffix =
        if args["replace_all"] == true { ". All occurrences were successfully replaced" } else { " successfully" };
    format!("The file {} has been updated{suffix}.", get_string(value, "path"))
}

fn wrap_in_envelope(value: &Json, body: &str) -> String {
    format!("<path>{}</path>\n<type>file</type>\n<content>\n{body}\n</content>", get_string(value, "path"))
}

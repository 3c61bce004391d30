//! `grep` and `glob`: their arguments, values and texts.

use std::{borrow::Cow, fmt::Write};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Builtin, ToolError, Workspace, build_object, get_array, get_string, is_blank, ripgrep};
use crate::{
    engine::{Json, get_member},
    hosts::{Feature, HostVersion},
};

pub const MAX_MATCHES: usize = 250;
pub const MAX_PATHS: usize = 100;
const MAX_LINE_BYTES: usize = 2000;
const MAX_RAW_BYTES: usize = 20_000_000;
/// The minimum number of bytes that ripgrep's JSON adds to the path and text of a match.
const RAW_BYTES_PER_MATCH: usize = 157;

type Result<T> = std::result::Result<T, ToolError>;

/// The locator of the spill file, and its retrieval hint.
pub type SpillLocation<'a> = Option<(&'a str, &'a str)>;

pub fn build_error(code: &'static str, message: String) -> ToolError {
    ToolError::coded("SearchError", code, message)
}

fn check_path(args: &Json) -> Result<()> {
    ToolError::require(!args["path"].as_str().is_some_and(is_blank), "path must be a non-empty string when given")
}

pub fn check_glob(args: &Json) -> Result<()> {
    ToolError::require(!is_blank(get_string(args, "pattern")), "pattern must be a non-empty string")?;
    check_path(args)
}

fn get_include_glob(host: HostVersion, args: &Json) -> Option<&str> {
    args["include"].as_str().filter(|include| !include.is_empty() || !host.has(Feature::CodedToolErrors))
}

pub fn check_grep(host: HostVersion, args: &Json) -> Result<()> {
    ToolError::require(args["pattern"] != "", "pattern must be a non-empty string")?;
    check_path(args)?;
    let Some(include) = get_include_glob(host, args) else { return Ok(()) };
    ToolError::require(!is_blank(include), "include must be a non-empty glob when given")?;
    ToolError::require(
        !include.starts_with('!'),
        "include must be a positive glob filter; negated patterns (\"!…\") are not supported",
    )?;
    let depth = include.chars().try_fold(0_usize, |depth, c| match c {
        '{' => Some(depth + 1),
        '}' => Some(depth.saturating_sub(1)),
        ',' if depth == 0 => None,
        _ => Some(depth),
    });
    ToolError::require(
        depth.is_some(),
        "include must be one glob, not a comma-separated list (use {a,b} alternation instead)",
    )
}

pub fn grep(workspace: &Workspace, args: &Json) -> Result<Json> {
    let (pattern, path, include) =
        (get_string(args, "pattern"), args["path"].as_str(), get_include_glob(workspace.host, args));
    check_ripgrep_spawn("grep", workspace, &[Some(pattern), path, include])?;
    let (mut matches, mut raw_bytes) = (Vec::new(), 0);
    let report = |path: &str, number: u64, line: &[u8]| {
        raw_bytes += RAW_BYTES_PER_MATCH + path.len() + line.len();
        if raw_bytes <= MAX_RAW_BYTES {
            let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            let line = str::from_utf8(line).unwrap_or("(line is not valid UTF-8)");
            let path = to_relative_path(workspace, path).into();
            matches.push(build_object([("path", path), ("lineNumber", number.into()), ("line", line.into())]));
        }
    };
    let stderr = ripgrep::search(workspace, pattern, path, include, report).err();
    let incomplete = check_search_errors("grep", workspace.host, stderr, matches.len())?;
    if raw_bytes > MAX_RAW_BYTES {
        let message = format!(
            "grep produced more raw output than the subprocess seam retained within the {MAX_RAW_BYTES}-byte cap; \
             narrow pattern, path, or include and retry"
        );
        return Err(build_error("SEARCH_RAW_OUTPUT_OVERFLOW", message));
    }
    Ok(with_incomplete_reason(build_object([("matches", matches.into())]), incomplete))
}

pub fn glob(workspace: &Workspace, args: &Json) -> Result<Json> {
    let (pattern, path) = (get_string(args, "pattern"), args["path"].as_str());
    check_ripgrep_spawn("glob", workspace, &[Some(pattern), path])?;
    let mut found = Vec::new();
    let stderr = ripgrep::list_files(workspace, pattern, path, &mut found).err();
    let incomplete = check_search_errors("glob", workspace.host, stderr, found.len())?;
    let paths = found.iter().map(|path| to_relative_path(workspace, path)).collect();
    let root = to_relative_path(workspace, path.unwrap_or(".")).into();
    Ok(with_incomplete_reason(build_object([("root", root), ("paths", paths)]), incomplete))
}

/// Returns `stderr` if the search succeeds in spite of it.
fn check_search_errors(
    tool: &str,
    host: HostVersion,
    stderr: Option<String>,
    found_count: usize,
) -> Result<Option<String>> {
    match stderr {
        Some(stderr) if found_count == 0 || !host.has(Feature::PartialSearchResults) => {
            Err(parse_ripgrep_error(tool, &stderr))
        }
        stderr => Ok(stderr),
    }
}

fn with_incomplete_reason(mut value: Json, stderr: Option<String>) -> Json {
    if let Some(stderr) = stderr {
        value["incomplete"] = stderr.into();
    }
    value
}

/// Renders the `value` of the search `tool`.
pub fn render(tool: Builtin, value: &Json, spill_location: SpillLocation) -> String {
    const INCOMPLETE_SEARCH_NOTE: &str =
        "(Incomplete result: ripgrep reported an error for part of this search, so some results are missing.)";
    let text =
        if tool == Builtin::Grep { render_grep(value, spill_location) } else { render_glob(value, spill_location) };
    match get_member(value, "incomplete").as_str() {
        None => text,
        Some("") => format!("{text}\n\n{INCOMPLETE_SEARCH_NOTE}"),
        Some(stderr) => format!("{text}\n\n{stderr}\n\n{INCOMPLETE_SEARCH_NOTE}"),
    }
}

/// Spawning fails if the working directory is missing or an argument contains NUL.
fn check_ripgrep_spawn(tool: &str, workspace: &Workspace, arguments: &[Option<&str>]) -> Result<()> {
    if workspace.world.files.is_directory(workspace.dir) && !arguments.iter().flatten().any(|text| text.contains('\0'))
    {
        return Ok(());
    }
    Err(build_error("SEARCH_FAILED", format!("{tool} could not start its search command (ripgrep launch failed)")))
}

fn parse_ripgrep_error(tool: &str, stderr: &str) -> ToolError {
    if stderr.contains("regex parse error") || stderr.contains("error parsing glob") {
        build_error("SEARCH_INVALID_PATTERN", format!("{tool} pattern rejected by ripgrep: {stderr}"))
    } else {
        build_error("SEARCH_FAILED", format!("{tool} search failed (exit 2): {stderr}"))
    }
}

/// Makes `path` relative if it is an absolute path inside the session's directory.
fn to_relative_path<'a>(workspace: &Workspace, path: &'a str) -> Cow<'a, str> {
    let paths = workspace.world.paths.style;
    if !paths.is_absolute(path) {
        return path.into();
    }
    let relative_path = paths.relative(workspace.dir, &paths.resolve(workspace.dir, path));
    let first = paths.split_components(&relative_path).next();
    match first {
        None => ".".into(),
        Some("..") => path.into(),
        Some(_) => relative_path.into(),
    }
}

fn format_recovery_hint(spill_location: SpillLocation, kind: &str, arguments: &str) -> String {
    match spill_location {
        Some((locator, hint)) => format!("Full {kind} result stored at: {locator}. {hint}"),
        None => format!("The complete result could not be saved; narrow {arguments} to see more."),
    }
}

fn render_grep(value: &Json, spill_location: SpillLocation) -> String {
    let matches = get_array(value, "matches");
    match matches.len() {
        0 => "No matches found".into(),
        1..=MAX_MATCHES => format_matches(matches),
        total => {
            let rest = format_recovery_hint(spill_location, "grep", "pattern, path, or include");
            let visible_text =
                format_matches_by_file(format!("Found {MAX_MATCHES} of {total} matches"), &matches[..MAX_MATCHES]);
            format!("{visible_text}\n\n({rest})")
        }
    }
}

pub fn format_matches(matches: &[Json]) -> String {
    format_matches_by_file(
        format!("Found {} {}", matches.len(), if matches.len() == 1 { "match" } else { "matches" }),
        matches,
    )
}

pub fn group_by_path(matches: &[Json]) -> IndexMap<&str, Vec<&Json>, FxBuildHasher> {
    let mut files: IndexMap<_, Vec<_>, _> = IndexMap::default();
    for found in matches {
        files.entry(get_string(found, "path")).or_default().push(found);
    }
    files
}

/// Returns the visible part of a matched line, and a truncation marker or an empty string.
pub fn truncate_line(found: &Json) -> [&str; 2] {
    let line = get_string(found, "line");
    let head = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
    [head, if head.len() < line.len() { " (line truncated)" } else { "" }]
}

fn format_matches_by_file(mut out: String, matches: &[Json]) -> String {
    for (path, matches) in group_by_path(matches) {
        out.extend(["\n\n", path]);
        for found in matches {
            let _ = write!(out, "\nLine {}: ", get_member(found, "lineNumber"));
            out.extend(truncate_line(found));
        }
    }
    out
}

fn render_glob(value: &Json, spill_location: SpillLocation) -> String {
    let (paths, total) = (get_array(value, "paths"), get_array(value, "paths").len());
    if total <= MAX_PATHS {
        return if total == 0 { "No files found".into() } else { format_paths(paths) };
    }
    let rest = format_recovery_hint(spill_location, "sorted", "pattern or path");
    format!("{}\n\n(Showing {MAX_PATHS} of {total} paths. {rest})", format_paths(&paths[..MAX_PATHS]))
}

pub fn format_paths(paths: &[Json]) -> String {
    paths.iter().filter_map(Json::as_str).collect::<Vec<_>>().join("\n")
}

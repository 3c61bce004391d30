//! DSH's built-in tools, which work on the virtual file system and return DSH's values and texts.
//!
//! Only `bash` takes virtual time or checks an abort signal. The pipeline does both for the other tools.

pub mod bash;
pub mod child;
pub mod disk;
mod error;
pub mod files;
mod meta;
pub mod patch;
mod ripgrep;
mod schemas;
mod search;
pub mod spill_policy;
#[cfg(test)]
mod tests;
mod walk;

use std::{rc::Rc, sync::OnceLock};

use serde_json::json;

use crate::{
    engine::{Json, get_member},
    hosts::{Feature, HostVersion},
    trace::{Millis, ToolSchema},
    world::World,
};
pub use error::{ToolError, ToolFailure};
pub use files::ObservedFileVersions;

const SEARCH_TIMEOUT: Millis = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Read,
    Write,
    Edit,
    ApplyPatch,
    Bash,
    Grep,
    Glob,
}

/// The environment in which a tool runs.
pub struct Workspace<'a> {
    pub world: &'a Rc<World>,
    pub host: HostVersion,
    /// The session's current directory, or the host's for a session that has none.
    pub dir: &'a str,
    pub observed_versions: &'a ObservedFileVersions,
}

/// Computes a value once for each tool and host, and caches it for the lifetime of the process.
macro_rules! once_per_tool {
    ($tool:expr, $host:expr, $type:ty, $make:expr) => {{
        static CACHE: [OnceLock<$type>; Builtin::ALL.len() * HostVersion::ALL.len()] = [const { OnceLock::new() }; _];
        CACHE[$host as usize * Builtin::ALL.len() + $tool as usize].get_or_init(|| $make)
    }};
}

impl Builtin {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Write, Self::Edit, Self::ApplyPatch, Self::Bash, Self::Grep, Self::Glob];

    pub fn name(self) -> &'static str {
        ["read", "write", "edit", "apply_patch", "bash", "grep", "glob"][self as usize]
    }

    pub fn description(self) -> &'static str {
        schemas::get_description(self)
    }

    pub fn parameters(self, host: HostVersion) -> &'static Json {
        once_per_tool!(self, host, Json, schemas::build_parameters(self, host))
    }

    pub fn get_accepted_parameters(self, host: HostVersion) -> &'static Json {
        once_per_tool!(self, host, Json, schemas::build_accepted_parameters(self, host))
    }

    pub fn output_schema(self, host: HostVersion) -> &'static Json {
        once_per_tool!(self, host, Json, schemas::build_output_schema(self, host))
    }

    pub fn get_tool_schema(self, host: HostVersion) -> ToolSchema {
        let json =
            || json!({"name": self.name(), "description": self.description(), "parameters": self.parameters(host)});
        once_per_tool!(self, host, ToolSchema, ToolSchema { name: self.name().into(), json: json().to_string().into() })
            .clone()
    }

    pub fn is_search(self) -> bool {
        matches!(self, Self::Grep | Self::Glob)
    }

    pub fn timeout_ms(self) -> Option<Millis> {
        self.is_search().then_some(SEARCH_TIMEOUT)
    }

    /// Whether the definition has `isConcurrencySafe`, which then returns true for any valid arguments.
    pub fn is_parallel(self, host: HostVersion) -> bool {
        self == Self::Read || (self.is_search() && host.has(Feature::ParallelSearch))
    }

    /// Validates `args` before the tool runs.
    pub fn check(self, host: HostVersion, args: &Json) -> Result<(), ToolError> {
        ToolError::validate_arguments(self.get_accepted_parameters(host), args)?;
        let checked = match self {
            Self::ApplyPatch => Ok(()),
            Self::Read => files::validate_read_args(args),
            Self::Write => files::check_path(args),
            Self::Edit => files::validate_edit_args(args),
            Self::Bash => bash::check(args),
            Self::Grep => search::check_grep(host, args),
            Self::Glob => search::check_glob(args),
        };
        checked.map_err(|error| {
            if host.has(Feature::CodedToolErrors) { ToolError::invalid_arguments(&error.message) } else { error }
        })
    }

    /// Runs the tool. `args` must have passed [`Self::check`].
    ///
    /// # Panics
    /// For `bash` and `apply_patch`, which are asynchronous: see [`bash::run`] and [`patch::run`].
    pub fn run(self, workspace: &Workspace, args: &Json) -> Result<Json, ToolError> {
        match self {
            Self::Read | Self::Write | Self::Edit => files::run(self, workspace, args),
            Self::Grep => search::grep(workspace, args),
            Self::Glob => search::glob(workspace, args),
            Self::Bash | Self::ApplyPatch => unreachable!("{} is asynchronous", self.name()),
        }
    }

    /// The error that the tool throws when it is aborted while running.
    pub fn aborted_error(self) -> ToolError {
        match self {
            Self::Bash => ToolError::coded("AbortError", "ABORTED", "tool call aborted"),
            Self::Grep | Self::Glob => search::build_error(
                "SEARCH_ABORTED",
                format!("{} was aborted before completion (tool timeout or caller cancellation)", self.name()),
            ),
            _ => ToolError::fs("FS_ABORTED", "resolve aborted"),
        }
    }

    /// Renders `value`, which must match [`Self::output_schema`], as text.
    pub fn render(self, host: HostVersion, args: &Json, value: &Json) -> String {
        match self {
            Self::Read => files::render_read(args, value),
            Self::Write => files::render_write(value),
            Self::Edit => files::render_edit(args, value),
            Self::Bash => bash::render(host, value),
            Self::ApplyPatch => patch::render_patch(value),
            Self::Grep | Self::Glob => search::render(self, value, None),
        }
    }

    pub fn meta(self, host: HostVersion, args: &Json, value: &Json) -> Json {
        meta::build_meta(self, host, args, value)
    }

    /// Whether a search found more than its text shows.
    pub fn exceeds_result_limit(self, value: &Json) -> bool {
        match self {
            Self::Grep => get_array(value, "matches").len() > search::MAX_MATCHES,
            Self::Glob => get_array(value, "paths").len() > search::MAX_PATHS,
            _ => false,
        }
    }

    /// The name and content of the spill file of a search that [`Self::exceeds_result_limit`].
    pub fn overflow(self, value: &Json) -> Option<(&'static str, String)> {
        self.exceeds_result_limit(value).then(|| match self {
            Self::Grep => ("grep-results.txt", search::format_matches(get_array(value, "matches"))),
            _ => ("glob-results.txt", search::format_paths(get_array(value, "paths"))),
        })
    }

    /// Renders an overflowing search result whose spill file is saved at `locator`.
    pub fn render_spilled_result(self, value: &Json, locator: &str, hint: &str) -> String {
        search::render(self, value, Some((locator, hint)))
    }
}

fn get_string<'a>(json: &'a Json, key: &str) -> &'a str {
    get_member(json, key).as_str().unwrap_or_default()
}

fn get_array<'a>(json: &'a Json, key: &str) -> &'a [Json] {
    get_member(json, key).as_array().map_or(&[], Vec::as_slice)
}

/// Unlike `json!`, moves its values.
fn build_object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{feff}')
}

/// DSH measures text as JavaScript does, in UTF-16 units.
fn utf16_len(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

fn utf16_prefix(text: &str, units: usize) -> &str {
    if text.len() <= units { text } else { &text[..count_prefix_utf8_bytes(text.chars(), units)] }
}

/// Returns the UTF-8 length of the longest prefix of `chars` that fits in `units` UTF-16 code units.
fn count_prefix_utf8_bytes(chars: impl Iterator<Item = char>, units: usize) -> usize {
    chars
        .scan(units, |left, c| {
            *left = left.checked_sub(c.len_utf16())?;
            Some(c.len_utf8())
        })
        .sum()
}

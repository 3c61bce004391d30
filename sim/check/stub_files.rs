//! Creates the files, directories and programs that a plugin looked for and did not find.

use indexmap::IndexSet;

use super::{base_scenario::SEARCH_TERM, trace_queries};
use crate::{
    scenario::{FileSpec, Scenario},
    trace::{Event, Trace},
    world::Paths,
};

const MAX_PATH_BYTES: usize = 255;
/// The top-level directories that belong to the plugin's package or to the operating system.
const RESERVED_DIRECTORIES: [&str; 4] = ["dev", "plugins", "proc", "sys"];

/// What to create for a path without an extension. A test such as `existsSync` does not show which it expects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExtensionlessPathKind {
    Directory,
    File,
}

/// The missing paths among `events`, except those that a plugin creates itself at any time in `trace`.
pub(super) fn list_missing_paths<'a>(
    events: impl Iterator<Item = &'a Event>,
    trace: &Trace,
    paths: &Paths,
) -> Vec<&'a str> {
    let created_paths = trace_queries::list_events(trace).filter_map(|event| match event {
        Event::Wrote { path, .. } | Event::DirectoryCreated { path, .. } => Some(&**path),
        _ => None,
    });
    let created_paths: IndexSet<&str> = created_paths.collect();
    let is_creatable = |path: &&str| {
        path.len() <= MAX_PATH_BYTES
            && path.split(['/', '\\']).nth(1).is_some_and(|top| !RESERVED_DIRECTORIES.contains(&top))
            && !created_paths.iter().any(|created| paths.contains(path, created))
    };
    let missing = events.filter_map(|event| if let Event::PathMissing { path } = event { Some(&**path) } else { None });
    missing.filter(is_creatable).collect()
}

/// Returns a small valid document of the format that `extension` names.
pub(super) fn build_stub_file(extension: &str) -> FileSpec {
    FileSpec::Text(match extension {
        "json" | "jsonc" | "yaml" | "yml" => "{}\n".into(),
        "txt" | "md" | "csv" | "log" => format!("A {SEARCH_TERM}.\n"),
        "html" | "svg" | "xml" => format!("<{extension}></{extension}>\n"),
        _ => "\n".into(),
    })
}

/// Adds `missing_paths` to `scenario`. Each new directory gets one file for each of `extensions`.
pub(super) fn add_stub_paths(
    scenario: &mut Scenario,
    missing_paths: &[&str],
    kind: ExtensionlessPathKind,
    extensions: &[String],
) {
    let paths = Paths::new(scenario.platform);
    for &path in missing_paths {
        let extension = paths.style.basename(path).rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map(|it| it.1);
        let mut known_paths = missing_paths.iter().copied().chain(scenario.files.keys().map(String::as_str));
        if known_paths.any(|other| other != path && paths.contains(path, other)) {
            continue;
        }
        let is_in_bin_directory = paths.style.basename(paths.style.dirname(path)) == "bin";
        match extension {
            Some("exe") | None if is_in_bin_directory || extension.is_some() => {
                scenario.programs.insert(path.into(), scenario.unscripted.clone().unwrap_or_default());
            }
            None if kind == ExtensionlessPathKind::Directory => {
                scenario.files.insert(path.into(), FileSpec::Dir { unreadable: false });
                let build_entry = |extension: &String| {
                    (paths.style.resolve(path, &format!("sample.{extension}")), build_stub_file(extension))
                };
                scenario.files.extend(extensions.iter().map(build_entry));
            }
            _ => drop(scenario.files.insert(path.into(), build_stub_file(extension.unwrap_or_default()))),
        }
    }
}

/// Whether `scenario` has a path from [`add_stub_paths`]. The other generated files have relative paths.
pub(super) fn has_stub_paths(scenario: &Scenario, user_setup: &Scenario) -> bool {
    let style = Paths::new(scenario.platform).style;
    scenario.files.keys().any(|path| style.is_absolute(path) && !user_setup.files.contains_key(path))
}

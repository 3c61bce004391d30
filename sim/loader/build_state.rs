//! Relates a package's build output to its sources.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use regex::Regex;
use rustc_hash::FxHashMap;
use walkdir::{DirEntry, WalkDir};

use super::{
    build_names::{has_name_missing_from_build, is_built_by_tsc},
    cache::FileVersion,
    mounts::format_relative_path,
    resolve::canonicalize,
    source::{is_in_node_modules, read_text},
    source_map::read_linked_source_map,
    typescript::is_typescript,
};
use crate::engine::Json;

const SOURCE_EXTENSIONS: [&str; 6] = ["ts", "tsx", "mts", "cts", "js", "mjs"];
const BUILD_SCRIPTS: [&str; 6] = ["build", "bundle", "compile", "prepare", "prepack", "prepublishOnly"];
/// A checkout writes the sources and a committed build in any order, within this time.
const CHECKOUT_MTIME_TOLERANCE: Duration = Duration::from_secs(2);

pub fn format_build_required_message(feature: &str) -> String {
    format!("{feature}: build the package first")
}

pub fn has_build_script(manifest: &Json) -> bool {
    let mut names = manifest["scripts"].as_object().into_iter().flat_map(|scripts| scripts.keys());
    names.any(|name| name.split(':').next().is_some_and(|name| BUILD_SCRIPTS.contains(&name)))
}

/// Finds the source file from which a build would generate `output`, a path relative to `root`.
pub(super) fn find_source_entry(root: &Path, output: &Path) -> Option<PathBuf> {
    let directories = [read_tsconfig_root_dir(root), Some("src".into())];
    let components: Vec<_> = output.components().filter(|component| component.as_os_str() != ".").collect();
    // `dist/esm/main.js` may come from `src/esm/main.ts` or from `src/main.ts`.
    let path_suffixes = (0..components.len()).map(|start| components[start..].iter().collect::<PathBuf>());
    let candidate_paths = path_suffixes.chain(["index.js".into()]);
    let paths =
        candidate_paths.flat_map(|stem| directories.iter().flatten().map(move |directory| directory.join(&stem)));
    let mut candidates = paths.flat_map(|path| SOURCE_EXTENSIONS.map(|extension| path.with_extension(extension)));
    let is_source = |path: &PathBuf| root.join(path).is_file() && root.join(path) != root.join(output);
    canonicalize(&root.join(candidates.find(is_source)?)).ok()
}

/// Finds the only source file outside the client code that exports `apply`, for a build that renames its entry.
pub(super) fn find_only_plugin_source(root: &Path) -> Option<PathBuf> {
    static APPLY_EXPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m-u)^export (?:async )?(?:function|const) apply\b").expect("the pattern is valid")
    });
    let is_browser_source =
        |file: &Path| ["client", "browser"].iter().any(|word| format_relative_path(root, file).contains(word));
    let sources = list_code_files(&root.join("src")).map(|(file, _)| file);
    let mut entries = sources
        .filter(|file| !is_browser_source(file) && read_text(file).is_ok_and(|text| APPLY_EXPORT.is_match(&text)));
    entries.next().filter(|_| entries.next().is_none())
}

fn read_tsconfig_root_dir(root: &Path) -> Option<PathBuf> {
    let file = root.join("tsconfig.json");
    let mut text = FileVersion::read(&file).and_then(|_| read_text(&file).ok())?;
    json_strip_comments::strip(&mut text).ok()?;
    serde_json::from_str::<Json>(&text).ok()?["compilerOptions"]["rootDir"].as_str().map(PathBuf::from)
}

/// Describes why `entry` must be built again, if a source file changed after the build. Content decides where it
/// can, and otherwise the modification times.
pub(super) fn find_stale_build(root: &Path, entry: &Path, manifest: &Json) -> Option<String> {
    let relative_entry =
        entry.strip_prefix(root).ok().filter(|_| !is_in_node_modules(root) && !is_typescript(entry))?;
    let mapped_sources = read_mapped_sources(entry, root);
    let is_in_subdirectory = relative_entry.components().count() > 1;
    let is_build_input = |source: &PathBuf| is_in_subdirectory && (is_typescript(source) || has_build_script(manifest));
    let source_entry = find_source_entry(root, relative_entry).filter(is_build_input);
    let source_entry = source_entry.or_else(|| mapped_sources.keys().min().cloned())?;
    let get_top_level_path = |file: &Path| Some(root.join(file.strip_prefix(root).ok()?.components().next()?));
    let (source_path, output_path) = (get_top_level_path(&source_entry)?, get_top_level_path(entry)?);
    if source_path == output_path {
        return None;
    }
    // An incremental build rewrites only the output of the changed sources.
    let build_time = list_code_files(&output_path).map(|(_, modified)| modified).max()?;
    let is_tsc_output = is_built_by_tsc(manifest);
    let find_output = |file: &Path| Some(output_path.join(file.strip_prefix(&source_path).ok()?).with_extension("js"));
    let is_changed = |(file, modified): &(PathBuf, SystemTime)| match mapped_sources.get(file) {
        Some(Some(content)) => read_text(file).is_ok_and(|text| text.lines().ne(content.lines())),
        _ if *modified > build_time + CHECKOUT_MTIME_TOLERANCE => true,
        _ if *modified + CHECKOUT_MTIME_TOLERANCE >= build_time || !is_tsc_output || !is_typescript(file) => false,
        // A copy or an archive can give a changed source any time.
        _ => find_output(file).and_then(|output| has_name_missing_from_build(file, &output)) == Some(true),
    };
    let (changed_file, _) = list_code_files(&source_path).find(is_changed)?;
    let [entry, changed_file] = [entry, &changed_file].map(|file| format_relative_path(root, file));
    Some(format_build_required_message(&format!("a stale build ({entry} is older than {changed_file})")))
}

/// The package's files that the source map of `entry` lists, each with its content at build time if the map has it.
fn read_mapped_sources(entry: &Path, root: &Path) -> FxHashMap<PathBuf, Option<String>> {
    let collect_sources = |map: &oxc_sourcemap::SourceMap, files: Vec<Option<PathBuf>>| {
        let get_content = |index| Some(map.get_source_content(index)?.trim_start_matches('\u{feff}').to_owned());
        let sources = (0..).zip(files).filter_map(|(index, file)| Some((file?, get_content(index))));
        sources.filter(|(file, _)| file.starts_with(root)).collect()
    };
    read_text(entry).ok().and_then(|text| read_linked_source_map(entry, &text, collect_sources)).unwrap_or_default()
}

/// Lists the code files under `path` with their modification times, except for tests and type declarations.
fn list_code_files(path: &Path) -> impl Iterator<Item = (PathBuf, SystemTime)> + use<> {
    let is_included = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !["node_modules", "test", "tests", "__tests__", "__mocks__"].contains(&&*name)
            && !name.starts_with('.')
            && ![".test.", ".spec.", ".d."].iter().any(|infix| name.contains(infix))
    };
    let is_code_file = |file: &PathBuf| {
        file.extension()
            .is_some_and(|extension| extension == "cjs" || SOURCE_EXTENSIONS.iter().any(|it| extension == *it))
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_included).flatten();
    entries.map(DirEntry::into_path).filter(is_code_file).filter_map(|file| {
        let modified = FileVersion::read(&file)?.modified?;
        Some((file, modified))
    })
}

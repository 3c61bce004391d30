//! Checks that a declared dependency is installed, so that no other version replaces it.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use nodejs_semver::{Range, Version};

use super::{cache::Cache, package::read_manifest, resolve::find_dependency_root, source::is_in_node_modules};
use crate::{engine::Json, hosts::libraries};

/// The importing package's root, the dependency's name and resolved file, and `is_unbuilt`.
type CacheKey = (PathBuf, String, PathBuf, bool);

/// The imports that passed [`check_version`].
static ACCEPTED_IMPORTS: LazyLock<Cache<CacheKey, ()>> = LazyLock::new(Cache::default);

pub(super) fn clear_cache() {
    ACCEPTED_IMPORTS.with(|imports| imports.clear());
}

/// Whether installing the package in `root` would have installed `name`.
pub(super) fn is_declared(root: &Path, name: &str, is_unbuilt: bool) -> bool {
    let manifest = read_manifest(root).unwrap_or_default();
    let is_listed_in_manifest = |key: &str| manifest[key].get(name).is_some();
    let is_optional = manifest["peerDependenciesMeta"][name]["optional"] == true;
    // A bundler may inline a development dependency.
    is_listed_in_manifest("dependencies")
        || (is_listed_in_manifest("peerDependencies") && !is_optional)
        || (is_listed_in_manifest("devDependencies") && is_unbuilt)
}

pub(super) fn format_missing_package(name: &str) -> String {
    format!("the package {name}, which is not installed: run `npm install` for the plugin")
}

/// Fails if `resolved_file` is in a version of `name` that the package in `root` would not be installed with.
pub(super) fn check_version(root: &Path, name: &str, resolved_file: &Path, is_unbuilt: bool) -> Result<(), String> {
    let is_in_library_cache =
        |path: &Path| libraries::get_cache_directory().is_some_and(|cache| path.starts_with(cache));
    let key = (root.to_owned(), name.to_owned(), resolved_file.to_owned(), is_unbuilt);
    if ACCEPTED_IMPORTS.with(|imports| imports.contains_key(&key)) {
        return Ok(());
    }
    // A copy that the package manager installed is accepted, since `overrides` can change its version.
    let has_in_node_modules = |directory: &Path| directory.join("node_modules").join(name).exists();
    let is_installed_for_importer = if is_in_node_modules(root) {
        is_in_library_cache(root) || root.ancestors().any(has_in_node_modules)
    } else {
        has_in_node_modules(root)
    };
    if !is_installed_for_importer
        && let Some(range) = find_declared_range(&read_manifest(root).unwrap_or_default(), name, is_unbuilt)
        && !is_range_satisfied(range, resolved_file).unwrap_or_else(|| root.ancestors().any(has_in_node_modules))
    {
        return Err(format_missing_package(&format!("{name}@{range}")));
    }
    ACCEPTED_IMPORTS.with(|imports| imports.insert(key, ()));
    Ok(())
}

/// DSH provides a peer dependency in its own version, whatever the range.
fn find_declared_range<'a>(manifest: &'a Json, name: &str, is_unbuilt: bool) -> Option<&'a str> {
    let get_version_range = |key: &str| manifest[key][name].as_str();
    let is_bundled =
        is_unbuilt && get_version_range("peerDependencies").is_none() && !name.starts_with("@deepseek-ai/");
    get_version_range("dependencies")
        .or(get_version_range("optionalDependencies"))
        .or(get_version_range("devDependencies").filter(|_| is_bundled))
}

/// `None` if `range` is a path, a URL or the like, or if the version is unknown.
fn is_range_satisfied(range: &str, resolved_file: &Path) -> Option<bool> {
    if ["", "*", "latest"].contains(&range) {
        return Some(true);
    }
    let range = Range::parse(range).ok().filter(|_| !range.contains([':', '/']))?;
    let manifest = read_manifest(&find_dependency_root(resolved_file)?.0).ok()?;
    Some(range.satisfies(&Version::parse(manifest["version"].as_str()?).ok()?))
}

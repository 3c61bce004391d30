//! Finds an existing path for a key of the expectation `files`, which may be a glob.

use globset::GlobBuilder;

use super::Backend;
use crate::{scenario::Platform, world::Paths};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// Returns `pattern` if an entry has that literal path, and otherwise the first path that it matches as a glob.
pub(super) fn find_path(backend: &impl Backend, pattern: &str, platform: Platform) -> Option<String> {
    if backend.has_entry(pattern) {
        return Some(pattern.to_owned());
    }
    let pattern = Paths::new(platform).to_glob(pattern);
    let root = &pattern[..=pattern[..pattern.find(GLOB_CHARACTERS)?].rfind('/')?];
    let glob = GlobBuilder::new(&pattern).literal_separator(true).case_insensitive(platform.ignores_case()).build();
    let glob = glob.ok()?.compile_matcher();
    let max_depth = if pattern.contains("**") { usize::MAX } else { pattern.matches('/').count() };
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for (name, is_directory) in backend.list_directory(&directory) {
            let path = format!("{directory}{name}");
            if glob.is_match(&path) {
                return Some(path);
            }
            if is_directory && path.matches('/').count() < max_depth {
                directories.push(path + "/");
            }
        }
    }
    None
}

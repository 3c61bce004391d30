//! Decides whether `npm pack` ships a file. Where npm's pattern matching has no equivalent here, the file is shipped.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

const NEVER_PACKED_PATTERNS: [&str; 6] =
    ["/.git", ".npmrc", "/package-lock.json", "/yarn.lock", "/pnpm-lock.yaml", "/bun.lockb"];
const ALWAYS_PACKED_PATTERNS: [&str; 3] =
    ["/package.json", "/{readme,copying,license,licence}", "/{readme,copying,license,licence}.*"];
const DEFAULT_IGNORE_PATTERNS: [&str; 11] =
    [".npmignore", ".gitignore", ".git", ".svn", ".hg", "CVS", "npm-debug.log", ".*.swp", ".DS_Store", "._*", "*.orig"];

pub(super) struct Packlist {
    root: PathBuf,
    never_packed: Gitignore,
    always_packed: Gitignore,
    ignored_by_default: Gitignore,
    /// Matches what `files` selects. `None` if `package.json` has no `files`.
    selected: Option<Gitignore>,
}

/// An invalid pattern matches nothing.
fn build_matcher(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    builder.case_insensitive(true).ok();
    for pattern in patterns {
        builder.add_line(None, pattern.as_ref().trim()).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Converts an item of `files` to gitignore patterns for the path and for its contents.
fn convert_files_item_to_patterns(item: &str, items: &[&str]) -> Vec<String> {
    let (sign, pattern) = item.strip_prefix('!').map_or(("", item), |pattern| ("!", pattern));
    let path = pattern.trim_start_matches("./").trim_matches('/');
    // gitignore syntax has no extended globs, such as `*.+(js|json)`.
    if path.contains('(') || path.is_empty() || path == "." {
        return sign.is_empty().then(|| "**".to_owned()).into_iter().collect();
    }
    let mut patterns = vec![format!("{sign}/{path}"), format!("{sign}/{path}/**")];
    // A pattern without a slash also matches in the directories that other items make npm enter.
    if !pattern.contains('/') {
        let directories = items.iter().filter_map(|item| Some(item.trim_start_matches("./").rsplit_once('/')?.0));
        match sign {
            "" => patterns.extend(directories.map(|directory| format!("/{directory}/{path}"))),
            _ => patterns.push(item.to_owned()),
        }
    }
    patterns
}

impl Packlist {
    pub fn new(root: &Path, manifest: &Value) -> Self {
        let items: Option<Vec<_>> =
            manifest["files"].as_array().map(|items| items.iter().filter_map(Value::as_str).collect());
        let commands = manifest["bin"].as_object().into_iter().flat_map(|commands| commands.values());
        let declared = [&manifest["main"], &manifest["browser"]].into_iter();
        // npm uses these two as patterns, and one that starts with `./` matches nothing.
        let declared = declared.filter(|path| path.as_str().is_some_and(|path| !path.starts_with("./")));
        let declared = declared.chain([&manifest["bin"]]).chain(commands);
        let listed_files = items.iter().flatten().copied().filter(|item| root.join(item).is_file());
        let required = declared.filter_map(Value::as_str).chain(listed_files);
        let required = required.map(|path| format!("/{}", path.trim_start_matches("./")));
        Self {
            root: root.to_owned(),
            never_packed: build_matcher(NEVER_PACKED_PATTERNS),
            always_packed: build_matcher(required.chain(ALWAYS_PACKED_PATTERNS.map(str::to_owned))),
            ignored_by_default: build_matcher(DEFAULT_IGNORE_PATTERNS),
            selected: items
                .as_ref()
                .map(|items| build_matcher(items.iter().flat_map(|item| convert_files_item_to_patterns(item, items)))),
        }
    }

    /// Returns why `file`, which is relative to the package's root, is not packed, or `None` if it is.
    pub fn find_exclusion_reason(&self, file: &Path) -> Option<String> {
        if self.never_packed.matched_path_or_any_parents(file, false).is_ignore() {
            return Some("npm never packs it".into());
        }
        if self.always_packed.matched(file, false).is_ignore() {
            return None;
        }
        // The innermost ignore file that has a matching pattern decides. `files` replaces the one in the root.
        let directories = file.ancestors().skip(1);
        for directory in directories.filter(|directory| self.selected.is_none() || *directory != Path::new("")) {
            let read_file = |name| Some((name, std::fs::read_to_string(self.root.join(directory).join(name)).ok()?));
            let Some((name, text)) = [".npmignore", ".gitignore"].into_iter().find_map(read_file) else { continue };
            let matcher = build_matcher(text.trim_start_matches('\u{feff}').lines());
            let outcome = matcher.matched_path_or_any_parents(file.strip_prefix(directory).ok()?, false);
            if !outcome.is_none() {
                return outcome.is_ignore().then(|| format!("{} excludes it", directory.join(name).display()));
            }
        }
        match &self.selected {
            Some(selected) => (!selected.matched(file, false).is_ignore())
                .then(|| "`files` in package.json does not include it".into()),
            None => (self.ignored_by_default.matched_path_or_any_parents(file, false).is_ignore())
                .then(|| "npm ignores it by default".into()),
        }
    }
}

//! Hashes the inputs of a run, so that a recording of other inputs is detected as stale.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use indexmap::IndexSet;
use regex::Regex;
use xxhash_rust::xxh3::Xxh3;

use crate::{
    loader::Package,
    scenario::{Scenario, to_yaml},
};

/// Increment this when the normalized form of a trace changes. Every recording is then stale.
const NORMALIZATION_VERSION: u8 = 2;

/// Hashes `scenario`, whose paths are relative to `directory`, and the sources of its plugins. The result depends
/// neither on the location of the files, nor on their line endings, nor on keys that do not affect a run.
pub(super) fn compute_fingerprint(scenario: &Scenario, directory: &Path) -> u64 {
    let Scenario { description, hosts, host_ranges, findings, allow, snapshot, .. } = Scenario::default();
    let inputs = Scenario { description, hosts, host_ranges, findings, allow, snapshot, ..scenario.clone() };
    let mut hasher = Xxh3::with_seed(NORMALIZATION_VERSION.into());
    let mut add_text = |text: &str| {
        hasher.update(text.replace("\r\n", "\n").as_bytes());
        hasher.update(&[0]);
    };
    add_text(&to_yaml(&inputs, directory));
    for package in scenario.plugins.iter().filter_map(|plugin| Package::locate(&plugin.path).ok()) {
        for key in ["name", "type", "engines", "dependencies", "peerDependencies", "dsh"] {
            add_text(&package.manifest[key].to_string());
        }
        read_sources(&package.entry).iter().for_each(|source| add_text(source));
    }
    hasher.digest()
}

/// Returns the text of `entry`, and of every file that it names by a quoted relative path, transitively.
fn read_sources(entry: &Path) -> Vec<String> {
    static RELATIVE_PATH_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"["'`](\.\.?/[^"'`\n]+)["'`]"#).expect("it is a valid pattern"));
    let (mut files, mut sources) = (IndexSet::<PathBuf>::from([entry.to_owned()]), Vec::new());
    while let Some(file) = files.get_index(sources.len()).cloned() {
        let source = String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).into_owned();
        let paths = RELATIVE_PATH_PATTERN.captures_iter(&source).map(|captures| file.with_file_name(&captures[1]));
        files.extend(paths.filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_file()));
        sources.push(source);
    }
    sources
}

//! Finds scenario files, and the snapshots that none of them owns.

use std::{
    io,
    path::{Path, PathBuf},
};

use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::{DirEntry, WalkDir};

use crate::{scenario::is_scenario_file, verdict::snapshot::SnapshotDirectory};

/// Returns the files in `paths` and the scenarios in its directories, sorted by name within each, without duplicates.
///
/// In a directory, a scenario is a `.yaml` or `.yml` file. Names that start with `_` (includes and fixtures) are
/// skipped, as are hidden names, `node_modules`, and the YAML files that belong to a plugin's package.
pub fn discover_scenarios(paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut visited) = (Vec::new(), FxHashSet::default());
    for path in paths {
        let root = path.canonicalize().map_err(|error| build_read_error(path, &error))?;
        // Siblings differ only in their file names, so comparing full paths avoids extracting the names.
        let compare_paths = |a: &DirEntry, b: &DirEntry| a.path().as_os_str().cmp(b.path().as_os_str());
        let directory_walker = WalkDir::new(path).follow_links(true).sort_by(compare_paths).into_iter();
        for entry in directory_walker.filter_entry(|entry| entry.depth() == 0 || !is_excluded(entry)) {
            let entry = match entry {
                Err(error) if is_ignorable_error(&error) => continue,
                entry => entry.map_err(|error| build_read_error(path, &error))?,
            };
            let is_selected = !entry.file_type().is_dir() && (entry.depth() == 0 || is_scenario_file(entry.path()));
            if !is_selected
                || !visited.insert(
                    root.join(entry.path().strip_prefix(path).expect("the path is under the searched directory")),
                )
            {
                continue;
            }
            if !entry.file_type().is_file() {
                return Err(build_read_error(entry.path(), &"it is not a regular file"));
            }
            if entry.path().to_str().is_none() {
                return Err(build_read_error(entry.path(), &"its name is not UTF-8"));
            }
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Whether `error` is a symlink loop, or a broken symlink without a scenario's extension.
fn is_ignorable_error(error: &walkdir::Error) -> bool {
    let is_broken_symlink = error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound);
    error.loop_ancestor().is_some() || (is_broken_symlink && !error.path().is_some_and(is_scenario_file))
}

fn is_excluded(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"));
    name.starts_with(['_', '.'])
        || name == "node_modules"
        || matches!(stem, Some("cordis" | "cordis.patch" | "pnpm-lock" | "pnpm-workspace"))
}

/// Returns the snapshots that are stored for a directory of `paths` but belong to none of the discovered `files`.
pub fn find_orphan_snapshots(paths: &[PathBuf], files: &[PathBuf]) -> Vec<PathBuf> {
    let searched: Vec<_> = paths.iter().filter(|path| path.is_dir()).collect();
    let mut files_by_directory: FxHashMap<&Path, Vec<&Path>> =
        searched.iter().map(|path| (path.as_path(), Vec::new())).collect();
    for file in files {
        files_by_directory.entry(file.parent().unwrap_or(file)).or_default().push(file);
    }
    let (mut stored, mut owned) = (Vec::new(), FxHashSet::default());
    for (directory, files) in files_by_directory {
        let snapshot_directory = SnapshotDirectory::for_scenario_directory(directory);
        owned.extend(files.into_iter().map(|file| snapshot_directory.get_snapshot_path(file)));
        if searched.iter().any(|path| directory.starts_with(path)) {
            stored.extend(WalkDir::new(&snapshot_directory.snapshots).into_iter().flatten().map(DirEntry::into_path));
        }
    }
    stored.retain(|path| path.extension().is_some_and(|extension| extension == "snap") && !owned.contains(path));
    stored.sort();
    stored.dedup();
    stored
}

fn build_read_error(path: &Path, cause: &dyn std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn discover_in_tree(files: &[&str], paths: &[&str]) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| directory.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let found =
            discover_scenarios(&paths.iter().map(|path| directory.path().join(path)).collect::<Vec<_>>()).unwrap();
        found.iter().map(|path| path.strip_prefix(&directory).unwrap().to_str().unwrap().replace('\\', "/")).collect()
    }

    #[test]
    fn lists_the_scenarios_of_a_directory_sorted_by_name() {
        let scenarios = ["s/a/深.yml", "s/b.yaml"];
        let others = ["s/_base.yaml", "s/_parts/c.yaml", "s/.d.yaml", "s/e.md", "s/p/cordis.yml"];
        assert_eq!(discover_in_tree(&[&others[..], &scenarios].concat(), &["s"]), scenarios);
    }

    #[test]
    fn includes_an_explicit_file_once_regardless_of_its_name() {
        let files = ["s/_base.yaml", "s/a.yaml", "s/b.yaml"];
        assert_eq!(
            discover_in_tree(&files, &["s/b.yaml", "s/_base.yaml", "s/../s"]),
            ["s/b.yaml", "s/_base.yaml", "s/../s/a.yaml"]
        );
    }

    #[cfg(unix)]
    #[test]
    fn only_a_broken_link_that_should_be_a_scenario_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let link = |target, name| std::os::unix::fs::symlink(target, directory.path().join(name)).unwrap();
        link(".", "loop");
        link("nowhere", ".#editor-lock.yaml");
        assert!(discover_scenarios(&[directory.path().into()]).unwrap().is_empty());
        link("nowhere", "moved.yaml");
        assert!(discover_scenarios(&[directory.path().into()]).unwrap_err().to_string().contains("moved.yaml"));
    }

    #[cfg(unix)]
    #[test]
    fn rejects_a_device_without_reading_it() {
        assert!(discover_scenarios(&["/dev/zero".into()]).unwrap_err().to_string().ends_with("not a regular file"));
    }

    #[test]
    fn error_names_the_missing_path() {
        assert!(
            discover_scenarios(&["no-such-directory".into()])
                .unwrap_err()
                .to_string()
                .starts_with("cannot read no-such-directory")
        );
    }
}

//! The temporary directory that is the file system root of a real run: the virtual path `/ws` is its `ws`.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use regex::{Captures, Regex};
use walkdir::WalkDir;

use super::os;
use crate::{
    scenario::{FileSpec, Files, Platform},
    trace::Millis,
    world::{Paths, START_UNIX_MS},
};

pub(super) static VIRTUAL_PATHS: LazyLock<Paths> = LazyLock::new(|| Paths::new(Platform::Linux));

/// The only virtual directories that a scenario may use in a real run.
static ALLOWED_DIRECTORIES: LazyLock<[&str; 3]> =
    LazyLock::new(|| [VIRTUAL_PATHS.workspace, VIRTUAL_PATHS.home, VIRTUAL_PATHS.host]);

/// Describes an operation that a real run does not support.
pub(super) type UnsupportedReason = String;

#[derive(Clone, Debug)]
pub(super) struct TempRoot {
    /// The canonical path of the directory.
    pub path: String,
}

impl TempRoot {
    /// Returns the real path of the absolute virtual `path`.
    pub fn to_real_path(&self, path: &str) -> String {
        self.path.clone() + &VIRTUAL_PATHS.style.resolve("/", path)
    }

    /// Returns the real path of `path`, relative to the virtual `directory`. Fails outside the allowed directories.
    pub fn resolve_path(&self, directory: &str, path: &str) -> Result<PathBuf, UnsupportedReason> {
        let absolute = VIRTUAL_PATHS.to_absolute_from(directory, &self.to_virtual_text(path));
        if !ALLOWED_DIRECTORIES.iter().any(|directory| VIRTUAL_PATHS.contains(directory, &absolute)) {
            return Err(format_outside_root_error(path));
        }
        let real_path = PathBuf::from(self.to_real_path(&absolute));
        self.check_inside_root(real_path.parent().unwrap_or(&real_path), path)?;
        Ok(real_path)
    }

    /// Fails if `real_path` resolves outside the root. `original_path` is the path for the error message.
    pub fn check_inside_root(&self, real_path: &Path, original_path: &str) -> Result<(), UnsupportedReason> {
        let resolved = real_path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        if resolved.is_some_and(|resolved| resolved.starts_with(&self.path)) {
            Ok(())
        } else {
            Err(format_outside_root_error(original_path))
        }
    }

    /// Replaces the virtual paths in `text` with real paths.
    pub fn to_real_text(&self, text: &str) -> String {
        static VIRTUAL_PATH_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            let alternatives = ALLOWED_DIRECTORIES.join("|");
            Regex::new(&format!(r"(^|file://|\\n|[^\w./~-])({alternatives})([\w.-]?)")).expect("the pattern is valid")
        });
        let prepend_temp_root = |captures: &Captures| match &captures[3] {
            "" => format!("{}{}{}", &captures[1], self.path, &captures[2]),
            _ => captures[0].to_owned(),
        };
        VIRTUAL_PATH_PATTERN.replace_all(text, prepend_temp_root).into_owned()
    }

    /// Replaces the real paths in `text` with virtual paths.
    pub fn to_virtual_text(&self, text: &str) -> String {
        text.replace(&self.path, "")
    }

    /// Removes the files of the previous run, and creates the allowed directories.
    pub fn reset(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            // DSH caches the paths of its temporary directories for the lifetime of its process.
            if path != Path::new(&self.to_real_path(VIRTUAL_PATHS.temp)) {
                remove_recursively(&path)?;
            }
        }
        ALLOWED_DIRECTORIES.iter().try_for_each(|directory| fs::create_dir_all(self.to_real_path(directory)))
    }

    pub fn write_files(&self, directory: &str, files: &Files, now: Millis) -> Result<(), UnsupportedReason> {
        for (path, spec) in files {
            let real_path = self.resolve_path(directory, path)?;
            let result = match spec {
                FileSpec::Text(text) => self.write_file(&real_path, text, now),
                FileSpec::Repeat { text, times } => {
                    self.write_file(&real_path, &FileSpec::expand_repeat(text, *times), now)
                }
                FileSpec::Dir { unreadable } => create_directory(&real_path, *unreadable),
                FileSpec::Symlink(target) => {
                    let target = self.resolve_path(directory, target)?;
                    clear_path(&real_path).and_then(|()| os::symlink(target, &real_path))
                }
                FileSpec::From(source) => copy_tree(source, &real_path),
            };
            result.map_err(|error| format!("writing {path}: {error}"))?;
        }
        Ok(())
    }

    fn write_file(&self, real_path: &Path, text: &str, now: Millis) -> io::Result<()> {
        // An existing file is overwritten in place, so that its watchers get an event.
        if !real_path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            clear_path(real_path)?;
        }
        fs::write(real_path, self.to_real_text(text))?;
        File::open(real_path)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(START_UNIX_MS + now))
    }
}

fn format_outside_root_error(path: &str) -> UnsupportedReason {
    format!("the path {path}, which leaves the run's directory")
}

/// Removes any entry at `path`, and creates its parent directories.
pub(super) fn clear_path(path: &Path) -> io::Result<()> {
    remove_recursively(path)?;
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Removes any entry at `path`, including unreadable directories. Does not follow symlinks.
pub(super) fn remove_recursively(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    os::set_mode(path, 0o700)?;
    fs::read_dir(path)?.try_for_each(|entry| remove_recursively(&entry?.path()))?;
    fs::remove_dir(path)
}

fn create_directory(path: &Path, unreadable: bool) -> io::Result<()> {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        clear_path(path)?;
        fs::create_dir(path)?;
    }
    os::set_mode(path, if unreadable { 0 } else { 0o755 })?;
    if unreadable && fs::read_dir(path).is_ok() {
        return Err(io::Error::other("no directory is unreadable to this user"));
    }
    Ok(())
}

/// Skips symlinks that point outside `source`, as a simulated run does.
fn copy_tree(source: &Path, destination: &Path) -> io::Result<()> {
    let source = source.canonicalize()?;
    let map_to_destination =
        |path: &Path| path.strip_prefix(&source).ok().map(|rest| destination.iter().chain(rest).collect::<PathBuf>());
    clear_path(destination)?;
    for entry in WalkDir::new(&source) {
        let entry = entry?;
        let copy_path = map_to_destination(entry.path()).expect("the entry is under `source`");
        if entry.file_type().is_dir() {
            fs::create_dir(copy_path)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), copy_path)?;
        } else if let Some(target) = entry.path().canonicalize().ok().and_then(|target| map_to_destination(&target)) {
            os::symlink(target, copy_path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("/ws", "/tmp/r/ws")]
    #[case(r#"["/ws/a","~","/home/user"]"#, r#"["/tmp/r/ws/a","~","/tmp/r/home/user"]"#)]
    #[case("gitdir: /ws/a\nfile:///host", "gitdir: /tmp/r/ws/a\nfile:///tmp/r/host")]
    #[case("/wsx a/ws https://host/ /ws.txt", "/wsx a/ws https://host/ /ws.txt")]
    fn only_complete_paths_are_translated(#[case] text: &str, #[case] translated: &str) {
        let temp_root = TempRoot { path: "/tmp/r".into() };
        assert_eq!(temp_root.to_real_text(text), translated);
        assert_eq!(temp_root.to_virtual_text(translated), text);
    }

    #[cfg(unix)]
    #[rstest]
    #[case("a/../b", true)]
    #[case("~/x", true)]
    #[case("../host/x", true)]
    #[case("..", false)]
    #[case("../../../etc/x", false)]
    #[case("/tmp/x", false)]
    #[case("~/../other", false)]
    #[case("out/x", false)]
    fn a_path_must_stay_in_the_root(#[case] path: &str, #[case] is_allowed: bool) {
        let (temp_directory, outside_directory) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let temp_root = TempRoot { path: temp_directory.path().canonicalize().unwrap().to_str().unwrap().into() };
        temp_root.reset().unwrap();
        os::symlink(outside_directory.path(), temp_root.to_real_path("/ws/out")).unwrap();
        assert_eq!(temp_root.resolve_path("/ws", path).is_ok(), is_allowed);
    }
}

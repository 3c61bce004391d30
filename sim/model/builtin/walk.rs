//! Traverses the virtual file system as ripgrep would. ripgrep's own walker supports only the real file system.

use std::{borrow::Cow, rc::Rc};

use ignore::{
    gitignore::{Gitignore, GitignoreBuilder},
    overrides::Override,
};

use crate::world::{DirEntry, Errno, FileKind, PathStyle, World};

/// Ignore files as a directory entry and a subpath, highest precedence first. The last two apply only in a repository.
const IGNORE_FILES: [(&str, &str); 4] =
    [(".rgignore", ""), (".ignore", ""), (".gitignore", ""), (".git", "info/exclude")];
const FIRST_GIT_IGNORE_INDEX: usize = 2;
const REPOSITORY_MARKERS: [&str; 2] = [".git", ".jj"];

pub struct VisitedFile<'a> {
    /// As ripgrep prints it.
    pub display_path: &'a str,
    pub real_path: &'a str,
    /// Named on the command line, and so exempt from every filter.
    pub is_explicit: bool,
}

pub struct DirectoryWalker<'a> {
    pub world: &'a World,
    pub cwd: &'a str,
    pub globs: Option<Rc<Override>>,
    /// Whether hidden and ignored files are skipped. If false, this is ripgrep's sorted walk, whose error messages
    /// differ.
    pub skips_ignored: bool,
    pub visit: &'a mut dyn FnMut(VisitedFile) -> Result<(), Errno>,
}

/// The ignore rules of one directory.
struct IgnoreRules {
    is_repository: bool,
    files: [Option<Box<Gitignore>>; IGNORE_FILES.len()],
}

#[derive(Default)]
struct WalkState {
    /// Whether the search has no path argument.
    is_default: bool,
    display_path: String,
    real_path: String,
    /// Outermost first. Directories without rules are omitted.
    rules: Vec<IgnoreRules>,
    errors: Vec<String>,
}

impl DirectoryWalker<'_> {
    /// Returns the lines that ripgrep would print on standard error.
    pub fn run(mut self, path: Option<&str>) -> Vec<String> {
        let (files, paths) = (&self.world.files, self.world.paths.style);
        let path_argument = path.unwrap_or("");
        let joined =
            if paths.is_absolute(path_argument) { path_argument.into() } else { [self.cwd, path_argument].join("/") };
        let real_path = match files.realpath(&joined) {
            Ok(real_path) => real_path,
            Err(errno) => return vec![format_io_error(path_argument, errno)],
        };
        if !files.is_directory(&real_path) {
            let visited =
                (self.visit)(VisitedFile { display_path: path_argument, real_path: &real_path, is_explicit: true });
            return visited.err().map(|errno| format_os_error(path_argument, errno)).into_iter().collect();
        }
        let mut progress =
            WalkState { is_default: path.is_none(), display_path: path_argument.into(), ..WalkState::default() };
        let mut directory = real_path.as_str();
        while self.skips_ignored && paths.dirname(directory) != directory {
            directory = paths.dirname(directory);
            if let Some(rules) =
                self.load_ignore_rules(directory, &files.list_dotfiles(directory), &mut progress.errors)
            {
                progress.rules.insert(0, rules);
            }
        }
        progress.real_path = real_path;
        self.descend(&mut progress);
        progress.errors
    }

    fn descend(&mut self, progress: &mut WalkState) {
        let entries = match self.world.files.read_dir(&progress.real_path) {
            Ok(entries) => entries,
            Err(errno) => return progress.errors.push(self.format_directory_error(progress, errno)),
        };
        let depth = progress.rules.len();
        if self.skips_ignored {
            let dotfile_names: Vec<_> =
                entries.iter().map(|entry| &*entry.name).filter(|name| name.starts_with('.')).collect();
            // A bad line in the searched tree's own ignore files is only a warning.
            progress.rules.extend(self.load_ignore_rules(&progress.real_path, &dotfile_names, &mut Vec::new()));
        }
        let parent_path_lengths = (progress.display_path.len(), progress.real_path.len());
        for entry in entries.iter().filter(|entry| entry.kind != FileKind::Symlink) {
            append_segment(self.world.paths.style, &mut progress.display_path, &entry.name);
            append_segment(self.world.paths.style, &mut progress.real_path, &entry.name);
            match entry.kind {
                _ if !self.is_included(progress, entry) => {}
                FileKind::Directory => self.descend(progress),
                _ => {
                    let visited = (self.visit)(VisitedFile {
                        display_path: &progress.display_path,
                        real_path: &progress.real_path,
                        is_explicit: false,
                    });
                    progress.errors.extend(visited.err().map(|errno| format_os_error(&progress.display_path, errno)));
                }
            }
            progress.display_path.truncate(parent_path_lengths.0);
            progress.real_path.truncate(parent_path_lengths.1);
        }
        progress.rules.truncate(depth);
    }

    fn format_directory_error(&self, progress: &WalkState, errno: Errno) -> String {
        // ripgrep strips the default path's `./` from file names only.
        let display_path =
            if progress.is_default { format!("./{}", progress.display_path) } else { progress.display_path.clone() };
        if self.skips_ignored { format_os_error(&display_path, errno) } else { format_io_error(&display_path, errno) }
    }

    fn is_included(&self, progress: &WalkState, entry: &DirEntry) -> bool {
        let (paths, is_directory) = (self.world.paths.style, entry.kind == FileKind::Directory);
        if let Some(globs) = &self.globs {
            let match_result = globs.matched(&*to_forward_slashes(paths, &progress.display_path), is_directory);
            if !match_result.is_none() {
                return match_result.is_whitelist();
            }
        }
        let is_visible = !(self.skips_ignored && entry.name.starts_with('.'));
        if progress.rules.is_empty() {
            return is_visible;
        }
        let repository_root_index =
            progress.rules.iter().rposition(|rules| rules.is_repository).unwrap_or(progress.rules.len());
        let real_path = to_forward_slashes(paths, &progress.real_path);
        let match_result = (0..IGNORE_FILES.len())
            .flat_map(|kind| {
                let applicable_rules =
                    &progress.rules[if kind < FIRST_GIT_IGNORE_INDEX { 0 } else { repository_root_index }..];
                applicable_rules.iter().rev().filter_map(move |rules| rules.files[kind].as_ref())
            })
            .map(|file| file.matched(&*real_path, is_directory))
            .find(|match_result| !match_result.is_none());
        match_result.map_or(is_visible, |match_result| match_result.is_whitelist())
    }

    fn load_ignore_rules(
        &self,
        directory: &str,
        dotfile_names: &[impl AsRef<str>],
        errors: &mut Vec<String>,
    ) -> Option<IgnoreRules> {
        if dotfile_names.is_empty() {
            return None;
        }
        let has_entry = |expected: &str| dotfile_names.iter().any(|name| name.as_ref() == expected);
        let files = IGNORE_FILES.map(|(entry, rest)| {
            let path = has_entry(entry).then(|| self.world.paths.style.join(&[directory, entry, rest]))?;
            let bytes = self.world.files.read(&path).ok()?;
            let mut builder = GitignoreBuilder::new(&*to_forward_slashes(self.world.paths.style, directory));
            for (index, line) in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().enumerate() {
                let error = builder.add_line(None, line).err();
                errors.extend(error.map(|error| format!("rg: {path}: line {}: {error}", index + 1)));
            }
            builder.build().ok().map(Box::new)
        });
        let is_repository = REPOSITORY_MARKERS.into_iter().any(has_entry);
        (is_repository || files.iter().any(Option::is_some)).then_some(IgnoreRules { is_repository, files })
    }
}

fn append_segment(paths: PathStyle, path: &mut String, name: &str) {
    if !path.is_empty() && !path.ends_with(|c| paths.is_separator(c)) {
        path.push_str(paths.separator());
    }
    path.push_str(name);
}

/// Globs are matched against forward slashes on every platform.
pub fn to_forward_slashes(paths: PathStyle, path: &str) -> Cow<'_, str> {
    if paths == PathStyle::Windows { path.replace('\\', "/").into() } else { path.into() }
}

fn format_os_error(path: &str, errno: Errno) -> String {
    let description = match errno {
        Errno::Loop => "too many levels of symbolic links",
        Errno::NameTooLong => "file name too long",
        _ => errno.description(),
    };
    format!("rg: {path}: {}{} (os error {})", description[..1].to_uppercase(), &description[1..], -errno.number())
}

fn format_io_error(path: &str, errno: Errno) -> String {
    format_os_error(&format!("{path}: IO error for operation on {path}"), errno)
}

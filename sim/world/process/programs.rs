//! The installed programs, and the resolution of a command to its script.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;

use super::{Command, SpawnError, SpawnOptions};
use crate::{
    scenario::{Scenario, Script, find_shell_text},
    trace::Text,
    world::{Content, EXECUTE, Env, Errno, FileKind, PathStyle, World},
};

#[derive(Clone)]
pub(super) struct Program {
    /// Its key in the scenario.
    pub name: Text,
    pub script: Rc<Script>,
}

pub(in crate::world) struct Programs {
    /// By inode, so that a program follows its file through links, renames and removal.
    installed: RefCell<FxHashMap<u64, Program>>,
    commands: FxHashMap<String, Program>,
    pub(super) default_stub: Option<Rc<Script>>,
    /// Where a bare name is installed: the first directory on the host's `PATH`.
    directory: String,
}

impl Programs {
    pub fn new(scenario: &Scenario, style: PathStyle, env: &Env) -> Self {
        let mut path = env.get("PATH").unwrap_or_default().split(style.delimiter());
        let command = |(text, script): (&String, &Script)| (text.trim().to_owned(), Program::new(text, script));
        Self {
            installed: RefCell::default(),
            commands: scenario.shell.iter().map(command).collect(),
            default_stub: scenario.unscripted.clone().map(Rc::new),
            directory: path.find(|directory| style.is_absolute(directory)).unwrap_or("/bin").into(),
        }
    }
}

impl Program {
    fn new(name: &str, script: &Script) -> Self {
        Self { name: name.into(), script: Rc::new(script.clone()) }
    }
}

impl World {
    /// Where the program with this key of `programs` is installed.
    pub fn get_program_path(&self, name: &str) -> String {
        let style = self.paths.style;
        if name.contains(|c| style.is_separator(c)) {
            return self.paths.to_absolute(name);
        }
        let needs_extension = style == PathStyle::Windows && !has_extension(style, name, &["com", "exe", "bat", "cmd"]);
        style.resolve(&self.programs.directory, name) + if needs_extension { ".exe" } else { "" }
    }

    pub(in crate::world) fn install(&self, name: &str, script: &Script) -> Result<(), Errno> {
        let path = self.get_program_path(name);
        // Preserves any content from `files`, such as an npm shim's.
        let text = self.files.read(&path).unwrap_or_default();
        self.files.put(&path, Content::Executable(text.to_vec()))?;
        self.programs.installed.borrow_mut().insert(self.files.stat(&path)?.inode, Program::new(name, script));
        Ok(())
    }

    /// Whether the scenario has a default stub (`unscripted`).
    pub fn has_default_stub(&self) -> bool {
        self.programs.default_stub.is_some()
    }

    /// The inode of a file that may be run.
    pub fn find_executable_inode(&self, path: &str) -> Result<u64, Errno> {
        let stat = self.files.stat(path)?;
        let is_executable = self.paths.style == PathStyle::Windows || stat.mode & EXECUTE != 0;
        if stat.kind == FileKind::File && is_executable { Ok(stat.inode) } else { Err(Errno::Access) }
    }

    /// The program that a launch runs, and the arguments that it gets.
    pub(super) fn resolve_program<'a>(
        &self,
        launch: &'a SpawnOptions,
        cwd: &str,
    ) -> Result<(Program, &'a [String]), SpawnError> {
        let default_stub =
            |name: &str| Some(Program { name: name.into(), script: self.programs.default_stub.clone()? });
        let (file, args) = match &launch.command {
            Command::Program { file, args } => (file, &args[..]),
            Command::Shell(text) => {
                let program = self.programs.commands.get(text.trim()).cloned().or_else(|| default_stub(text));
                let build_unscripted_error =
                    || SpawnError::Unscripted(format!("the shell command `{text}`, which `shell` lacks"));
                return Ok((program.ok_or_else(build_unscripted_error)?, &[]));
            }
        };
        if self.paths.style == PathStyle::Windows && has_extension(self.paths.style, file, &["bat", "cmd"]) {
            return Err(Errno::Invalid.into());
        }
        let program = match self.search_path(file, cwd, &launch.env) {
            Ok(inode) => {
                let program = self.programs.installed.borrow().get(&inode).cloned().or_else(|| default_stub(file));
                program.ok_or_else(|| SpawnError::Unscripted(format!("running {file}, which `programs` lacks")))?
            }
            Err(Errno::NoEntry) => match self.find_shell_command(file, args) {
                Some(program) => return Ok((program, &[])),
                None => default_stub(file).ok_or(Errno::NoEntry)?,
            },
            Err(errno) => return Err(errno.into()),
        };
        Ok((program, args))
    }

    /// `bash -c TEXT` and the like run a listed shell command, though no shell is installed.
    fn find_shell_command(&self, file: &str, args: &[String]) -> Option<Program> {
        self.programs.commands.get(find_shell_text(self.paths.style.parse(file).name, args)?.trim()).cloned()
    }

    /// Searches for `file` like `execvp`, or like libuv on Windows, which ignores `PATHEXT`. Returns the inode.
    fn search_path(&self, file: &str, cwd: &str, env: &Env) -> Result<u64, Errno> {
        let (style, host_env) = (self.paths.style, self.env.borrow());
        let is_bare_name = !file.contains(|c| style.is_separator(c));
        let path = env.get("PATH").or(host_env.get("PATH")).filter(|_| is_bare_name);
        let current_directory = (!is_bare_name || style == PathStyle::Windows).then_some("");
        let extensions: &[&str] = match style {
            PathStyle::Windows if is_bare_name && style.extname(file).is_empty() => &[".com", ".exe"],
            PathStyle::Windows => &["", ".com", ".exe"],
            PathStyle::Posix => &[""],
        };
        let mut failure = Errno::NoEntry;
        for directory in
            current_directory.into_iter().chain(path.into_iter().flat_map(|path| path.split(style.delimiter())))
        {
            for extension in extensions {
                match self.find_executable_inode(&(style.resolve_all(&[cwd, directory, file]) + extension)) {
                    Ok(inode) => return Ok(inode),
                    Err(errno) if style == PathStyle::Posix && (errno == Errno::Access || !is_bare_name) => {
                        failure = errno
                    }
                    Err(_) => {}
                }
            }
        }
        Err(failure)
    }
}

fn has_extension(style: PathStyle, file: &str, extensions: &[&str]) -> bool {
    let extension = style.extname(file).trim_start_matches('.');
    extensions.iter().any(|listed| listed.eq_ignore_ascii_case(extension))
}

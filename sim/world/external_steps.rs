//! The steps that change the world from outside DSH.

use indexmap::IndexMap;

use super::{Content, Errno, FileKind, Signal, World};
use crate::{
    scenario::{self, Action, FaultTarget, FileSpec, Script},
    trace::{Event, Millis, Text},
};

/// An injected fault that is active until the time `expires_at`.
pub(super) struct Fault {
    target: FaultTarget,
    errno: Errno,
    expires_at: Millis,
}

impl World {
    /// Applies `action` if it is an external step. Other actions are ignored: the backend executes them.
    pub fn apply_external_step(&self, action: &Action) {
        match action {
            Action::Write(files) => self.create_scenario_files(self.paths.workspace, files),
            Action::Remove(path) => {
                self.record_failure("remove", path, self.files.force_remove(&self.paths.to_absolute(path)))
            }
            Action::Install(programs) => self.install_programs(programs),
            Action::Uninstall(name) => {
                self.record_failure("uninstall", name, self.files.force_remove(&self.get_program_path(name)))
            }
            Action::Kill(target) => self.record_failure("kill", &target.program, self.signal_all(target, Signal::KILL)),
            Action::Freeze(target) => {
                self.record_failure("freeze", &target.program, self.signal_all(target, Signal::STOP))
            }
            Action::Fail(fault) => self.faults.borrow_mut().push(Fault {
                target: fault.target.clone(),
                errno: Errno::from_code(&fault.code).unwrap_or(Errno::Unknown),
                expires_at: self.clock.now().saturating_add(fault.lasts),
            }),
            _ => {}
        }
    }

    /// Reads the file at `path`, which is resolved like a path in a scenario.
    pub fn read_text(&self, path: &str) -> Option<Text> {
        Some(String::from_utf8_lossy(&self.files.read_unchecked(&self.paths.to_absolute(path))?).into())
    }

    /// Lists the name of each entry at the scenario path `directory`, and whether it is a directory.
    pub fn list_directory(&self, directory: &str) -> Vec<(String, bool)> {
        let entries = self.files.read_dir(&self.paths.to_absolute(directory)).unwrap_or_default();
        entries.into_iter().map(|entry| (entry.name.to_string(), entry.kind == FileKind::Directory)).collect()
    }

    pub(super) fn create_scenario_files(&self, directory: &str, files: &scenario::Files) {
        for (path, spec) in files {
            let content = match spec {
                FileSpec::Text(text) => Content::File(text.clone().into()),
                FileSpec::Repeat { text, times } => Content::File(FileSpec::expand_repeat(text, *times).into()),
                FileSpec::Dir { unreadable: false } => Content::Directory,
                FileSpec::Dir { unreadable: true } => Content::UnreadableDirectory,
                FileSpec::Symlink(target) => Content::Symlink(self.paths.to_absolute_from(directory, target)),
                FileSpec::From(real) => Content::Copy(real),
            };
            self.record_failure("write", path, self.files.put(&self.paths.to_absolute_from(directory, path), content));
        }
    }

    pub(super) fn install_programs(&self, programs: &IndexMap<String, Script>) {
        programs.iter().for_each(|(name, script)| self.record_failure("install", name, self.install(name, script)));
    }

    /// Records a trace line if `result` is an error.
    fn record_failure(&self, verb: &str, subject: &str, result: Result<(), Errno>) {
        if let Err(errno) = result {
            self.record(Event::StepFailed {
                action: verb.into(),
                target: subject.into(),
                reason: errno.description().into(),
            });
        }
    }

    /// Returns and records the errno of an active fault that covers `path`.
    pub fn check_file_fault(&self, path: &str) -> Result<(), Errno> {
        let result = self.check_fault(|target| {
            let FaultTarget::File(directory) = target else { return false };
            let (directory, path) =
                (self.paths.to_absolute(directory), self.paths.style.resolve(self.paths.host, path));
            self.paths.contains(&directory, &path)
                || self.files.realpath(&path).is_ok_and(|real| self.paths.contains(&directory, &real))
        });
        result.inspect_err(|errno| self.record(Event::FileFailed { path: path.into(), code: errno.code().into() }))
    }

    pub(super) fn check_fault(&self, is_match: impl Fn(&FaultTarget) -> bool) -> Result<(), Errno> {
        let mut faults = self.faults.borrow_mut();
        faults.retain(|fault| fault.expires_at > self.clock.now());
        faults.iter().rfind(|fault| is_match(&fault.target)).map_or(Ok(()), |fault| Err(fault.errno))
    }
}

//! The process table: spawns scripted programs, and looks up running processes.

mod lifecycle;
mod programs;
mod signal;
#[cfg(test)]
mod tests;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{EXECUTE, Env, Errno, HOST_PID, Interpreter, Invocation, World};
use crate::{
    scenario::{FaultTarget, Processes, StopRequest},
    trace::{Attribution, Event},
};
pub use lifecycle::{ExitStatus, Process, ProcessEvent};
pub(super) use programs::Programs;
pub use signal::Signal;

#[derive(Clone, Debug)]
pub enum Command {
    Program { file: String, args: Vec<String> },
    Shell(String),
}

#[derive(Clone, Debug)]
pub struct SpawnOptions {
    pub command: Command,
    pub cwd: String,
    pub env: Env,
    pub attribution: Attribution,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpawnError {
    Failed(Errno),
    /// The scenario has no script for the command. The string describes it in the unsupported API report.
    Unscripted(String),
}

impl From<Errno> for SpawnError {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

/// Processes by id. An entry remains until the process is reaped.
#[derive(Default)]
pub(super) struct ProcessTable {
    processes: RefCell<BTreeMap<u32, Rc<Process>>>,
    spawned: Cell<u32>,
}

impl ProcessTable {
    pub fn clear(&self) {
        self.processes.take().values().for_each(|process| process.drop_listeners());
    }
}

impl World {
    /// Spawns a process. It emits no event before the next event loop iteration.
    pub fn spawn(self: &Rc<Self>, launch: SpawnOptions) -> Result<Rc<Process>, SpawnError> {
        let (Command::Program { file: name, .. } | Command::Shell(name)) = &launch.command;
        let name = name.as_str().into();
        self.start(launch).inspect_err(|error| {
            if let SpawnError::Failed(errno) = error {
                self.record(Event::SpawnFailed { program: name, code: errno.code().into() });
            }
        })
    }

    fn start(self: &Rc<Self>, launch: SpawnOptions) -> Result<Rc<Process>, SpawnError> {
        let cwd = self.files.realpath(&format!("{}/", if launch.cwd.is_empty() { "." } else { &launch.cwd }))?;
        self.files.access(&cwd, EXECUTE)?;
        let (program, args) = self.resolve_program(&launch, &cwd)?;
        self.check_fault(|target| matches!(target, FaultTarget::Spawn(name) if **name == *program.name))?;
        let joined = args.join(" ");
        let script =
            program.script.select_case(&joined).or(self.programs.default_stub.as_deref()).ok_or_else(|| {
                SpawnError::Unscripted(format!(
                    "`{} {joined}`, which none of the program's `cases` matches",
                    program.name
                ))
            })?;
        let number = self.table.spawned.get() + 1;
        self.table.spawned.set(number);
        let args = args.iter().map(|arg| arg.as_str().into()).collect();
        self.record(Event::Spawned { process: number, program: program.name.clone(), args, cwd: cwd.as_str().into() });
        let identity = lifecycle::ProcessIdentity {
            pid: HOST_PID + number,
            program: program.name,
            cwd,
            attribution: launch.attribution,
        };
        let invocation = Invocation { args: joined, cwd: identity.cwd.clone(), env: launch.env };
        let ignores_sigterm = script.ignores.contains(&StopRequest::Sigterm);
        let process = Process::start(self, identity, Interpreter::new(script, invocation), ignores_sigterm);
        self.table.processes.borrow_mut().insert(process.pid, process.clone());
        Ok(process)
    }

    /// Oldest first.
    pub fn list_live_processes(&self) -> Vec<Rc<Process>> {
        self.table.processes.borrow().values().filter(|process| process.is_alive()).cloned().collect()
    }

    /// Like `kill(2)`. Each process is the only member of its group. If `signal` is `None`, only checks that `pid`
    /// exists.
    pub fn signal_pid(&self, pid: i64, signal: Option<Signal>) -> Result<(), Errno> {
        let process =
            u32::try_from(pid.unsigned_abs()).ok().and_then(|pid| self.table.processes.borrow().get(&pid).cloned());
        let process = process.ok_or(Errno::NoProcess)?;
        if let Some(signal) = signal {
            process.send_signal(signal);
        }
        Ok(())
    }

    pub(super) fn signal_all(&self, target: &Processes, signal: Signal) -> Result<(), Errno> {
        let cwd = target.cwd.as_ref().map(|cwd| self.paths.to_absolute(cwd));
        let cwd = cwd.map(|cwd| self.files.realpath(&cwd).unwrap_or(cwd));
        let mut processes = self.list_live_processes();
        processes.retain(|process| *process.program == target.program && cwd.iter().all(|cwd| *cwd == *process.cwd));
        processes.iter().for_each(|process| process.send_signal(signal));
        if processes.is_empty() { Err(Errno::NoProcess) } else { Ok(()) }
    }
}

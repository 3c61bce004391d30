//! The [`Backend`](crate::backend::Host) trait on the real DSH: a thin Node driver over JSON lines.
//!
//! DSH, Node, ripgrep, the files and the processes are real. The clock is virtual: it advances when Node has no work
//! to do, so that a run is deterministic on a busy machine and a long `wait` takes no real time.

mod backend;
mod commands;
mod driver;
mod install;
mod installation;
mod interrupt;
mod node;
#[expect(unsafe_code, reason = "signals and inherited file descriptors")]
mod os;
mod programs;
mod release;
mod removed;
mod requirements;
mod sandbox;
pub mod shim;
mod temp_root;
mod typescript;

use std::{cell::RefCell, io, num::NonZeroUsize, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::{hosts::libraries, scenario::Scenario, trace::Trace};
use driver::Driver;
pub use install::install;
pub use installation::{Installation, InstallationError};
use interrupt::run_until_interrupted;
pub use interrupt::{cancel_runs, is_interrupted};
pub use release::{ReleaseSpec, find_release, install_release, list_releases};
use requirements::Requirements;

/// An error that prevents every real run. An unsupported operation in one run is recorded in its trace instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the real DSH needs Node {} or later, and there is no `node` on PATH", node::MIN_MAJOR_VERSION)]
    NoNode,
    #[error("the real DSH needs Node {} or later, and the `node` on PATH is {version}", node::MIN_MAJOR_VERSION)]
    OldNode { version: String },
    #[error("the real DSH is not installed: run `dsh-sim install`")]
    NotInstalled,
    #[error(transparent)]
    Installation(#[from] InstallationError),
    #[error("there is no cache directory to install into: set DSH_SIM_CACHE")]
    NoCache,
    #[error("`npm {subcommand}` failed:\n{stderr}")]
    Npm { subcommand: &'static str, stderr: String },
    #[error("{0}")]
    Release(String),
    #[error("the real DSH did not start:\n{0}")]
    Boot(String),
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {operation}: {cause}")]
    Io { operation: &'static str, cause: io::Error },
}

impl Error {
    fn with_operation(operation: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { operation, cause }
    }
}

/// The real DSH on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RealDsh {
    node: PathBuf,
    pub installation: Arc<Installation>,
    /// The `dsh-sim` binary, which scripted programs run.
    program: PathBuf,
    /// The wall-clock timeout of each step.
    timeout: Duration,
    /// The loopback port on which each run waits for a debugger.
    inspector_port: Option<u16>,
}

/// The prefix of a message about an operation that a real run does not support.
pub const UNSUPPORTED_PREFIX: &str = "not in a real run";

/// A scenario to run, with a `tag` that identifies it to the caller.
pub struct RunRequest<T> {
    pub scenario: Scenario,
    /// Whether the run may share a Node process with other runs. Only safe if its plugins have no module state.
    pub reuses_process: bool,
    pub tag: T,
}

impl RealDsh {
    /// The pinned packages. `program` is the `dsh-sim` binary, and `timeout` applies to each step.
    pub fn find(program: PathBuf, timeout: Duration) -> Result<Self, Error> {
        let node = node::find_executable()?;
        let installation = Installation::find(&libraries::find_installed_packages().ok_or(Error::NotInstalled)?)?;
        Ok(Self { node, installation: installation.into(), program, timeout, inspector_port: None })
    }

    /// [`Self::find`], for any installation.
    pub fn new(installation: Installation, program: PathBuf, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            node: node::find_executable()?,
            installation: installation.into(),
            program,
            timeout,
            inspector_port: None,
        })
    }

    /// With a `port`, each run waits for a debugger on it, and its steps have no timeout.
    pub fn with_inspector(self, port: Option<u16>) -> Self {
        Self { inspector_port: port, ..self }
    }

    /// Runs `scenario` in a Node process of its own. Several threads may call this at once.
    pub fn run_scenario(&self, scenario: &Scenario) -> Result<Trace, Error> {
        run_until_interrupted(async { Ok(self.run_on_driver(None, scenario, false).await?.0) })
    }

    /// Runs `scenario` on `idle_driver` or a new one, and again whenever it turns out to need more of DSH.
    /// With `reuse`, also returns the driver if it can take another run.
    async fn run_on_driver(
        &self,
        mut idle_driver: Option<Driver>,
        scenario: &Scenario,
        reuse: bool,
    ) -> Result<(Trace, Option<Driver>), Error> {
        let mut requirements = Requirements::from_steps(scenario);
        // The debugger attaches to a repeat of the complete run, because a restart would disconnect it.
        let mut inspector_port = None;
        loop {
            let mut driver = idle_driver.take().map_or_else(|| Driver::start(self, inspector_port), Ok)?;
            let (trace, is_reusable) = backend::run_scenario(&mut driver, scenario, &requirements, reuse).await?;
            match driver.missing.take() {
                Some(missing) => requirements.extend(missing),
                None if inspector_port != self.inspector_port => inspector_port = self.inspector_port,
                None => return Ok((trace, is_reusable.then_some(driver))),
            }
        }
    }

    /// Runs `requests`, `jobs` at a time, and calls `on_finished` with each request and its trace.
    ///
    /// No process or directory outlives the call, even after Ctrl-C.
    pub fn run_all<T>(
        &self,
        requests: impl IntoIterator<Item = RunRequest<T>>,
        jobs: NonZeroUsize,
        on_finished: impl FnMut(RunRequest<T>, Trace),
    ) -> Result<(), Error> {
        let (requests, on_finished) = (RefCell::new(requests.into_iter().fuse()), RefCell::new(on_finished));
        let take_request = || requests.borrow_mut().next();
        let run_worker_loop = async || {
            let mut idle_driver = None;
            while let Some(request) = take_request() {
                let shared_driver = idle_driver.take().filter(|_| request.reuses_process);
                let (trace, driver) =
                    self.run_on_driver(shared_driver, &request.scenario, request.reuses_process).await?;
                idle_driver = driver;
                on_finished.borrow_mut()(request, trace);
            }
            Ok(())
        };
        run_until_interrupted(try_join_all((0..jobs.get()).map(|_| run_worker_loop()))).map(drop)
    }
}

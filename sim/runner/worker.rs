//! The parent's and the worker's side of the worker protocol.
//!
//! The parent writes one line of JSON for each job. The worker writes an empty line when each run starts, then one line
//! of JSON with the output. If the worker terminates, the number of empty lines identifies the run.

use std::{
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    process::{self, Stdio},
    sync::mpsc,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{
    Job,
    guard::{AbortedRun, WATCHDOG_STATE, WatchdogState, build_large_stack_thread, build_timeout_observation},
};
use crate::{
    real,
    trace::{Failure, Observation, Truncated},
};

/// The first argument of a worker process. The second is its [`Job::NAME`].
pub const WORKER_ARGUMENT: &str = "--worker";

/// Executes jobs from standard input, and exits the process at end of input.
pub fn serve<J: Job>() -> io::Result<()> {
    let (sender, lines) = mpsc::channel::<String>();
    let run_jobs = move || {
        for line in lines {
            let (job, aborted_runs): (J, _) = serde_json::from_str(&line)?;
            // The write fails only if the parent has exited, which also terminates the worker.
            WATCHDOG_STATE.set(Some(WatchdogState::new(aborted_runs, |_| drop(io::stdout().write_all(b"\n")))));
            io::stdout().write_all(&encode_json_line(&job.perform())?)?;
        }
        io::Result::Ok(())
    };
    // Jobs run on another thread, so that a blocked worker still detects end of input when its parent is killed.
    build_large_stack_thread().spawn(move || {
        if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(run_jobs)) {
            eprintln!("error: {error}");
        }
        process::exit(1)
    })?;
    io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)).ok();
    real::cancel_runs();
    process::exit(0)
}

fn encode_json_line(value: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub(super) struct Worker {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    pub fn start<J: Job>(program: &Path) -> io::Result<Self> {
        let mut child = Command::new(program)
            .args([WORKER_ARGUMENT, J::NAME])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot start {}: {error}", program.display())))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, input, output: BufReader::new(output) })
    }

    /// Returns the output of `job`. After a run crashes or times out, the job restarts in a new process of `program`.
    pub async fn run_job<J: Job>(&mut self, program: &Path, job: &J, run_timeout: Duration) -> io::Result<J::Output> {
        let mut aborted_runs = Vec::new();
        loop {
            match self.try_job(job, &aborted_runs, run_timeout).await? {
                Ok(output) => return Ok(output),
                Err(aborted_run) => aborted_runs.push(aborted_run),
            }
            *self = Self::start::<J>(program)?;
        }
    }

    /// Returns the output of `job`, or the run that crashed or timed out. `run_timeout` applies to each run.
    async fn try_job<J: Job>(
        &mut self,
        job: &J,
        aborted_runs: &[AbortedRun],
        run_timeout: Duration,
    ) -> io::Result<Result<J::Output, AbortedRun>> {
        self.input.write_all(&encode_json_line(&(job, aborted_runs))?).await?;
        self.input.flush().await?;
        let (mut line, mut started_run_count) = (Vec::new(), 0_u32);
        let observation = loop {
            line.clear();
            let Ok(read) = timeout(run_timeout, self.output.read_until(b'\n', &mut line)).await else {
                self.child.kill().await?;
                break build_timeout_observation(run_timeout);
            };
            read?;
            match line.as_slice() {
                b"\n" => started_run_count += 1,
                [.., b'\n'] => return Ok(Ok(serde_json::from_slice(&line)?)),
                _ => {
                    let message = format!("crash of the JavaScript engine ({})", self.child.wait().await?);
                    break Observation::Uncaught { error: Failure { message, ..Failure::default() } };
                }
            }
        };
        match started_run_count.checked_sub(1).filter(|&run| aborted_runs.iter().all(|known| known.run != run)) {
            Some(run) => Ok(Err(AbortedRun { run, observation })),
            None => Err(io::Error::other(format!(
                "worker process failed outside a run ({observation}); job: {}",
                Truncated(&serde_json::to_string(job)?)
            ))),
        }
    }

    /// Closes the worker's input and reaps the process, so that its resource usage is added to the parent's.
    pub async fn shut_down(self) -> io::Result<()> {
        let Self { mut child, input, .. } = self;
        drop(input);
        child.wait().await.map(drop)
    }
}

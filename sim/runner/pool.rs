//! Executes jobs concurrently, and delivers their outputs in job order.

use std::{
    cell::RefCell, collections::BTreeMap, io, num::NonZeroUsize, path::PathBuf, sync::Mutex, thread, time::Duration,
};

use futures_util::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};

use super::{guard::build_large_stack_thread, worker::Worker};
use crate::real;

/// A unit of work that executes runs through [`simulate`](super::simulate).
///
/// It must be deterministic: if a run aborts its worker, the job restarts in a new worker and skips that run.
pub trait Job: Serialize + DeserializeOwned + Send {
    /// Identifies the job type to a worker process.
    const NAME: &str;

    type Output: Serialize + DeserializeOwned + Send;

    fn perform(&self) -> Self::Output;
}

/// A batch of jobs, which saves a round trip to the worker for each job.
impl<J: Job> Job for Vec<J> {
    const NAME: &str = J::NAME;

    type Output = Vec<J::Output>;

    fn perform(&self) -> Self::Output {
        self.iter().map(J::perform).collect()
    }
}

/// The strategy for executing jobs.
#[derive(Clone, Debug)]
pub enum Runner {
    Workers(Workers),
    /// On this many threads. For a real DSH, whose runs have their own process and timeout, and must be cleaned up.
    Threads(NonZeroUsize),
}

/// A pool of worker processes. Each starts with its first job, and exits when no job is left.
#[derive(Clone, Debug)]
pub struct Workers {
    /// The `dsh-sim` binary.
    pub program: PathBuf,
    pub count: NonZeroUsize,
    /// The wall-clock timeout of one run.
    pub timeout: Duration,
}

impl Runner {
    /// Calls `on_output` with each job's output, in order. `jobs` is consumed lazily, as workers become idle.
    pub fn run_each<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = J, IntoIter: Send> + Send,
        on_output: impl FnMut(J::Output) + Send,
    ) -> io::Result<()> {
        match self {
            Self::Threads(thread_count) => run_on_threads(*thread_count, jobs.into_iter(), on_output)?,
            Self::Workers(workers) => {
                let jobs = RefCell::new(jobs.into_iter().fuse().enumerate());
                let reorder_buffer =
                    RefCell::new(ReorderBuffer { next_index: 0, pending_outputs: BTreeMap::new(), on_output });
                let worker_loops = (0..workers.count.get()).map(|_| {
                    workers.run_worker_loop(
                        || jobs.borrow_mut().next(),
                        |index, output| reorder_buffer.borrow_mut().push_output(index, output),
                    )
                });
                block_on(try_join_all(worker_loops))?;
            }
        }
        Ok(())
    }

    /// Runs `jobs` and returns their outputs in order.
    pub fn run_all<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = J, IntoIter: Send> + Send,
    ) -> io::Result<Vec<J::Output>> {
        let mut outputs = Vec::new();
        self.run_each(jobs, |output| outputs.push(output))?;
        Ok(outputs)
    }
}

/// Fails if Ctrl-C interrupted a real run, since the outputs are then incomplete.
fn run_on_threads<J: Job>(
    thread_count: NonZeroUsize,
    jobs: impl Iterator<Item = J> + Send,
    on_output: impl FnMut(J::Output) + Send,
) -> io::Result<()> {
    const POISONED_MUTEX_MESSAGE: &str = "another thread panicked";
    let jobs = Mutex::new(jobs.take_while(|_| !real::is_interrupted()).fuse().enumerate());
    let reorder_buffer = Mutex::new(ReorderBuffer { next_index: 0, pending_outputs: BTreeMap::new(), on_output });
    let run_jobs = || {
        for (index, job) in std::iter::from_fn(|| jobs.lock().expect(POISONED_MUTEX_MESSAGE).next()) {
            let output = job.perform();
            reorder_buffer.lock().expect(POISONED_MUTEX_MESSAGE).push_output(index, output);
        }
    };
    thread::scope(|scope| {
        (0..thread_count.get()).try_for_each(|_| build_large_stack_thread().spawn_scoped(scope, run_jobs).map(drop))
    })?;
    if real::is_interrupted() { Err(io::Error::other(real::Error::Interrupted)) } else { Ok(()) }
}

impl Workers {
    async fn run_worker_loop<J: Job>(
        &self,
        next: impl Fn() -> Option<(usize, J)>,
        push_output: impl Fn(usize, J::Output),
    ) -> io::Result<()> {
        let Some(first) = next() else { return Ok(()) };
        let mut worker = Worker::start::<J>(&self.program)?;
        for (index, job) in std::iter::once(first).chain(std::iter::from_fn(next)) {
            push_output(index, worker.run_job(&self.program, &job, self.timeout).await?);
        }
        worker.shut_down().await
    }
}

/// Runs `future` on a single-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}

/// Buffers each output until the outputs of all earlier jobs are delivered.
struct ReorderBuffer<T, F> {
    next_index: usize,
    pending_outputs: BTreeMap<usize, T>,
    on_output: F,
}

impl<T, F: FnMut(T)> ReorderBuffer<T, F> {
    fn push_output(&mut self, index: usize, output: T) {
        self.pending_outputs.insert(index, output);
        while let Some(output) = self.pending_outputs.remove(&self.next_index) {
            (self.on_output)(output);
            self.next_index += 1;
        }
    }
}

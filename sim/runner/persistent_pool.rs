//! A pool of worker processes that outlive their jobs, for jobs that arrive one at a time and can be cancelled.

use std::{cell::RefCell, io, marker::PhantomData, num::NonZeroUsize, path::PathBuf, pin::pin, time::Duration};

use tokio::sync::Semaphore;

use super::{Job, worker::Worker};

pub struct PersistentPool<J> {
    /// The `dsh-sim` binary.
    program: PathBuf,
    idle_workers: RefCell<Vec<Worker>>,
    /// One permit for each worker that may run at once.
    permits: Semaphore,
    job_type: PhantomData<J>,
}

impl<J: Job> PersistentPool<J> {
    pub fn new(program: PathBuf, worker_count: NonZeroUsize) -> Self {
        let permits = Semaphore::new(worker_count.get());
        Self { program, idle_workers: RefCell::default(), permits, job_type: PhantomData }
    }

    /// Returns the output of `job`, or `None` if `cancellation` completes first, which stops the job's worker.
    pub async fn run_job(
        &self,
        job: &J,
        run_timeout: Duration,
        cancellation: impl Future,
    ) -> io::Result<Option<J::Output>> {
        let mut cancellation = pin!(cancellation);
        let _permit = tokio::select! {
            biased;
            _ = &mut cancellation => return Ok(None),
            permit = self.permits.acquire() => permit.expect("the semaphore is never closed"),
        };
        let idle_worker = self.idle_workers.borrow_mut().pop();
        let mut worker = idle_worker.map_or_else(|| Worker::start::<J>(&self.program), Ok)?;
        let output = tokio::select! {
            biased;
            _ = cancellation => None,
            output = worker.run_job(&self.program, job, run_timeout) => Some(output?),
        };
        match output {
            Some(_) => self.idle_workers.borrow_mut().push(worker),
            None => worker.shut_down().await?,
        }
        Ok(output)
    }

    /// Stops the idle workers, and waits for them to exit.
    pub async fn shut_down(&self) -> io::Result<()> {
        for worker in self.idle_workers.take() {
            worker.shut_down().await?;
        }
        Ok(())
    }
}

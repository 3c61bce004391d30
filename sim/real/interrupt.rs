//! Turns Ctrl-C into cancellation of the work on every thread, so that destructors remove processes and directories.

use std::{
    future::pending,
    io,
    sync::{LazyLock, OnceLock, mpsc},
    thread,
    time::Duration,
};

use tokio::{runtime::Runtime, sync::watch};

use super::{Error, os};

/// Stays true after a signal, so that a signal between two runs is not lost.
static INTERRUPTED: LazyLock<watch::Sender<bool>> = LazyLock::new(|| watch::Sender::new(false));

/// Whether the process has received a termination signal since its first real run began.
pub fn is_interrupted() -> bool {
    *INTERRUPTED.borrow()
}

/// Cancels the real runs of every thread, and waits until their processes and directories are removed.
pub fn cancel_runs() {
    INTERRUPTED.send_replace(true);
    while INTERRUPTED.receiver_count() > 0 {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `future` to its end, or drops it when the process receives a termination signal.
pub(super) fn run_until_interrupted<T>(future: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    static SIGNAL_LISTENER_RESULT: OnceLock<Result<(), String>> = OnceLock::new();
    let started = SIGNAL_LISTENER_RESULT.get_or_init(|| start_signal_listener().map_err(|error| error.to_string()));
    started.clone().map_err(io::Error::other).map_err(Error::with_operation("listen for Ctrl-C"))?;
    let mut interrupted = INTERRUPTED.subscribe();
    build_tokio_runtime().map_err(Error::with_operation("start a runtime"))?.block_on(async {
        tokio::select! {
            biased;
            _ = interrupted.wait_for(|&is_set| is_set) => Err(Error::Interrupted),
            result = future => result,
        }
    })
}

fn build_tokio_runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Returns when the signal handlers are installed.
fn start_signal_listener() -> io::Result<()> {
    let (runtime, (sender, receiver)) = (build_tokio_runtime()?, mpsc::channel());
    let listen = async move {
        // The first poll of `wait_for_termination_signal` installs the handlers, and `biased` puts it before the second branch.
        tokio::select! {
            biased;
            result = os::wait_for_termination_signal() => match result {
                Ok(()) => INTERRUPTED.send_modify(|is_set| *is_set = true),
                Err(error) => drop(sender.send(Err(error))),
            },
            () = async { drop(sender.send(Ok(()))); pending().await } => {}
        }
    };
    thread::Builder::new().spawn(move || runtime.block_on(listen))?;
    receiver.recv().unwrap_or(Ok(()))
}

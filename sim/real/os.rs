//! Platform-specific calls. Real runs need Unix; `install` works on every platform.

use std::{io, thread, time::Duration};

pub(super) use system::*;
use tokio::process::{Child, Command};

/// A child in its own process group, which Ctrl-C does not signal. Dropping it kills the group.
pub(super) struct ProcessGroup(pub Child);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        command.process_group(0);
        command.spawn().map(Self)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.id().into_iter().for_each(kill_process_group);
        drop(self.0.start_kill());
        // Its directory is removed next, so the process must have exited.
        while let Ok(None) = self.0.try_wait() {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[cfg(unix)]
mod system {
    use std::{
        fs::{self, File, Permissions},
        io,
        os::{fd::FromRawFd, unix::fs::PermissionsExt},
        path::Path,
    };

    pub use std::os::unix::fs::symlink;
    use tokio::signal::unix::{SignalKind, signal};

    pub const NPM: &str = "npm";

    pub async fn wait_for_termination_signal() -> io::Result<()> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        Ok(())
    }

    /// Kills a process, and the group that it leads if there is one.
    pub fn kill_process_group(pid: u32) {
        for target in i32::try_from(pid).into_iter().filter(|&pid| pid > 1).flat_map(|pid| [-pid, pid]) {
            // SAFETY: `kill` takes no pointers.
            unsafe { libc::kill(target, libc::SIGKILL) };
        }
    }

    /// Ignores SIGTERM. `all` adds SIGINT, SIGHUP and SIGQUIT, which a stopped process would also leave pending.
    pub fn ignore_sigterm(all: bool) {
        for &signal in &[libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT][..if all { 4 } else { 1 }] {
            // SAFETY: `SIG_IGN` installs no handler function.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    /// # Safety
    /// The parent must have opened `descriptor` for this process, and nothing else may own it.
    pub unsafe fn open_inherited_descriptor(descriptor: i32) -> io::Result<File> {
        // SAFETY: the caller guarantees that `descriptor` is open and has no other owner.
        Ok(unsafe { File::from_raw_fd(descriptor) })
    }
}

#[cfg(not(unix))]
mod system {
    use std::{fs::File, io, path::Path};

    pub use tokio::signal::ctrl_c as wait_for_termination_signal;

    pub const NPM: &str = "npm.cmd";

    fn fail_without_unix<T>() -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "real runs need Linux or macOS"))
    }

    pub fn symlink(_: impl AsRef<Path>, _: impl AsRef<Path>) -> io::Result<()> {
        fail_without_unix()
    }

    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        fail_without_unix()
    }

    pub unsafe fn open_inherited_descriptor(_: i32) -> io::Result<File> {
        fail_without_unix()
    }

    pub fn kill_process_group(_: u32) {}

    pub fn ignore_sigterm(_: bool) {}
}

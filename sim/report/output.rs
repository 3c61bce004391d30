//! The terminal itself. Styles reach it only if it is one, and `NO_COLOR` is not set.

use std::{
    env,
    io::{self, Write},
    path::{MAIN_SEPARATOR, Path, PathBuf},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressFinish};

use crate::trace::Escaped;

/// Writes to stdout. A broken pipe, such as from `head`, is ignored.
pub fn print_stdout(styled: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(styled.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes to standard error, if there is one.
pub fn print_stderr(styled: &str) {
    anstream::stderr().write_all(styled.as_bytes()).ok();
}

/// Escapes `path` for display, relative to the current directory if it is inside it.
///
/// On Windows, it has `/` as the separator, and lacks the `\\?\` prefix of a canonical path.
pub fn format_path(path: &Path) -> String {
    let path = dunce::simplified(path);
    let strip_directory = |directory: io::Result<PathBuf>| path.strip_prefix(directory.ok()?).ok();
    let relative = path.is_absolute().then(|| {
        // They differ on Windows, for a short name such as `RUNNER~1`.
        strip_directory(env::current_dir()).or_else(|| strip_directory(dunce::canonicalize(".")))
    });
    Escaped(&relative.flatten().unwrap_or(path).to_string_lossy().replace(MAIN_SEPARATOR, "/")).to_string()
}

/// A bar on standard error, if that is a terminal. It appears only once the work has proved slow.
pub struct Progress {
    started_at: Instant,
    done: u64,
    total: u64,
    bar: Option<ProgressBar>,
}

impl Progress {
    const DISPLAY_DELAY: Duration = Duration::from_millis(500);

    pub fn new(total: u64) -> Self {
        Self { started_at: Instant::now(), done: 0, total, bar: None }
    }

    pub fn advance(&mut self, by: u64) {
        self.done += by;
        if self.started_at.elapsed() > Self::DISPLAY_DELAY {
            let new = || ProgressBar::new(self.total).with_finish(ProgressFinish::AndClear);
            self.bar.get_or_insert_with(new).set_position(self.done);
        }
    }
}

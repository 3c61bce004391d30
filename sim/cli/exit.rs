//! Exit codes.

use std::{error::Error, process::ExitCode};

use crate::{real, report, runner::Results, verdict::Status};

/// The result of a command. An error is a usage error, unless it is a `real::Error`.
pub(super) type CliResult<T = ExitStatus> = Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ExitStatus {
    Passed = 0,
    Failed = 1,
    Invalid = 2,
    Unsupported = 3,
    /// The code that a shell reports for SIGINT.
    Interrupted = 130,
}

impl ExitStatus {
    /// Converts `result` to an exit status, and prints its error to standard error.
    pub fn from_result(result: CliResult) -> Self {
        result.unwrap_or_else(|error| {
            report::print_stderr(&render_command_error(&*error));
            match error.downcast_ref() {
                _ if real::is_interrupted() => Self::Interrupted,
                Some(real::Error::Interrupted) => Self::Interrupted,
                Some(_) => Self::Unsupported,
                None => Self::Invalid,
            }
        })
    }
}

pub(super) fn render_command_error(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<crate::scenario::Error>() {
        Some(error) => report::render_problems(&error.problems),
        None => report::render_error(&error.to_string()),
    }
}

impl From<Status> for ExitStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Passed => Self::Passed,
            Status::Unsupported => Self::Unsupported,
            Status::Failed => Self::Failed,
        }
    }
}

impl From<&Results> for ExitStatus {
    fn from(results: &Results) -> Self {
        if results.problems.is_empty() { results.get_status().into() } else { Self::Invalid }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(exit: ExitStatus) -> Self {
        Self::from(exit as u8)
    }
}

//! Arguments and exit codes. Each command has a file of its own.

mod api;
mod check;
mod conform;
mod exit;
mod explore;
mod install;
mod last_failures;
mod new;
mod run;
mod serve;
mod shared;
mod watch;
mod worker;

use std::{
    env,
    path::PathBuf,
    process::{self, ExitCode},
};

use clap::{CommandFactory, Parser};

use self::{
    exit::{CliResult, ExitStatus},
    shared::SharedOptions,
};
use crate::{real::shim, report, runner::WORKER_ARGUMENT, scenario};

const EXIT_CODES_HELP: &str = "Exit codes:
  0  Everything passed
  1  An expectation, rule or snapshot failed
  2  Bad usage, a bad scenario, or nothing selected
  3  Nothing failed, but something could not be checked";

/// Tests DeepSeek Harness plugins in a deterministic simulator.
#[derive(Parser)]
#[command(name = "dsh-sim", version, after_help = EXIT_CODES_HELP, defer = true)]
enum Command {
    /// Run scenarios on each host, and check expectations, rules and snapshots
    Run(run::Arguments),
    /// Test a plugin that has no scenarios
    Check(check::Arguments),
    /// Vary the timing of scenarios, inject faults, and shrink each failure to a small scenario
    Explore(explore::Arguments),
    /// Run scenarios on the model and on the real DSH, and report where they differ
    Conform(conform::Arguments),
    /// Install a real DSH with npm, into your cache directory
    Install(install::Arguments),
    /// Write a first scenario for a plugin
    New(new::Arguments),
    /// Print the JSON Schema of scenario files
    Schema,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve the JavaScript API on standard input and output
    #[command(hide = true)]
    Serve,
    /// Print the generated TypeScript declarations of the JavaScript API
    #[command(hide = true)]
    Types,
    /// Execute a scripted program of a real run
    #[command(name = shim::SHIM_ARGUMENT, hide = true)]
    Shim { root: String, launcher: PathBuf, arguments: Vec<String> },
}

impl Command {
    fn execute(self) -> CliResult {
        match self {
            Self::Run(arguments) => run::execute(&arguments),
            Self::Check(arguments) => check::execute(&arguments),
            Self::Explore(arguments) => explore::execute(&arguments),
            Self::Conform(arguments) => conform::execute(&arguments),
            Self::Install(arguments) => install::execute(&arguments),
            Self::Shim { root, launcher, arguments } => process::exit(shim::run(root, &launcher, &arguments)?),
            Self::New(arguments) => new::execute(&arguments),
            Self::Serve => serve::execute(),
            Self::Types => print_output(&api::render_declarations()),
            Self::Schema => print_output(&format!("{:#}\n", scenario::schema())),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "dsh-sim", &mut script);
                print_output(&String::from_utf8(script)?)
            }
        }
    }
}

fn print_output(text: &str) -> CliResult {
    report::print_stdout(text)?;
    Ok(ExitStatus::Passed)
}

/// Parses the process arguments and executes the command.
pub fn main() -> ExitCode {
    // Workers bypass the argument parser, because their startup time adds to every command.
    let result = match &env::args_os().collect::<Vec<_>>()[..] {
        [_, flag, job] if flag == WORKER_ARGUMENT => worker::execute(&job.to_string_lossy()),
        arguments => Command::parse_from(arguments).execute(),
    };
    ExitStatus::from_result(result).into()
}

//! Runs the `dsh-sim` binary in a temporary project.

use std::process::Command;

pub use crate::temp_project::Project;

pub const BINARY: &str = env!("CARGO_BIN_EXE_dsh-sim");

/// The exit code and output of a process.
#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// Builds a command for `program` in the project directory, without the CI and colour variables.
    pub fn build_program_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(""));
        for name in [
            "CI",
            "GITHUB_ACTIONS",
            "TF_BUILD",
            "NO_COLOR",
            "CLICOLOR",
            "CLICOLOR_FORCE",
            "INSTA_UPDATE",
            "INSTA_FORCE_PASS",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// Builds a `dsh-sim` command. `arguments` is split at whitespace.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.build_program_command(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.build_command(arguments))
    }
}

impl CommandOutput {
    pub fn capture(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    /// Returns `field` of each run in the JSON report.
    #[track_caller]
    pub fn get_run_fields(&self, field: &str) -> Vec<String> {
        self.parse_json()["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run[field].as_str().unwrap().to_owned())
            .collect()
    }
}

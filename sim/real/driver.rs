//! The Node process that runs `driver/main.js`, its temporary directory, and the messages that it sends.

use std::{
    fs::{self, File},
    io,
    path::Path,
    process::Stdio,
    time::Duration,
};

use include_dir::{Dir, include_dir};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::{TempDir, TempPath};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout, Command},
    time::{Instant, timeout_at},
};

use super::{
    Error, RealDsh, os, programs,
    requirements::Requirements,
    sandbox,
    temp_root::{TempRoot, VIRTUAL_PATHS, remove_recursively},
    typescript,
};
use crate::{
    hosts::DshVersion,
    loader::coverage::is_measuring_coverage,
    trace::{Attribution, Event, Millis, Text},
};

static DRIVER_SOURCE_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sim/real/driver");

const SPILL_DIRECTORY: &str = "/tmp/dsh-spill-000000";

/// Replaces the step timeout during boot, since importing DSH is slow on a busy machine.
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
/// Replaces every timeout under a debugger, which can pause the run for any time.
const DEBUGGER_TIMEOUT: Duration = Duration::from_hours(24 * 365);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    pub virtual_time: Millis,
    pub payload: Payload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Payload {
    Event(Event),
    /// The name and parameters of a plugin's tool, for dsh-sim to validate.
    Schema {
        attribution: Attribution,
        name: Text,
        parameters: Option<serde_json::Value>,
    },
    /// The bytes that the `request` command with this id has received.
    ResponseBytes {
        id: usize,
        base64: String,
    },
    /// An entry that was appended to the log of `session`, for dsh-sim to validate. See [`crate::hosts::LogEntry`].
    #[serde(rename_all = "camelCase")]
    LogEntry {
        session: Text,
        attribution: Attribution,
        kind: String,
        is_known: bool,
        is_replacement: bool,
        #[serde(default)]
        data: serde_json::Value,
        #[serde(default)]
        surface: (Vec<u64>, Option<u64>),
    },
    /// The command with this id has finished, and the driver waits for more commands.
    Done(usize),
    /// The run has ended early. Its events contain the cause.
    Stopped,
    /// A command threw.
    Failed(String),
    /// A child process with this pid started. It must be killed if it outlives the driver.
    ProcessStarted(u32),
    ProcessExited(u32),
    /// Renews the deadline during a long `wait`.
    Heartbeat,
    /// The driver waits for a debugger at this URL.
    InspectorListening(String),
    /// The run has ended, and must restart with these services and tools mounted.
    Requires(Requirements),
}

/// A failure to receive a message.
pub(super) enum DriverError {
    Timeout(Duration),
    /// The process exited. Holds the last lines of its stderr.
    Exited(String),
}

pub(super) struct Driver {
    pub temp_root: TempRoot,
    pub launcher: String,
    pub version: DshVersion,
    /// The services and tools whose absence ended the last run.
    pub missing: Option<Requirements>,
    /// Has the same length as the model's path, because that length decides where a result is truncated.
    pub spill_directory: String,
    _spill_symlink: Option<TempPath>,
    /// Whether any command has finished. An earlier failure is not attributed to a plugin.
    pub has_booted: bool,
    timeout: Duration,
    /// When the next command must have finished.
    deadline: Instant,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    child_pids: FxHashSet<u32>,
    node_command: Command,
    node: Option<os::ProcessGroup>,
    temp_directory: TempDir,
}

impl Driver {
    pub fn start(real: &RealDsh, inspector_port: Option<u16>) -> Result<Self, Error> {
        Self::try_start(real, inspector_port).map_err(Error::with_operation("start the real DSH"))
    }

    fn try_start(real: &RealDsh, inspector_port: Option<u16>) -> io::Result<Self> {
        let temp_directory = tempfile::Builder::new().prefix("dsh-sim-").tempdir()?;
        os::set_mode(temp_directory.path(), 0o700)?;
        let base_directory = temp_directory.path().canonicalize()?;
        // The path is inserted unescaped into JSON, `PATH` and `--allow-fs-write`.
        if base_directory.to_str().is_none_or(|path| path.contains(|c: char| c.is_control() || r#""\:*"#.contains(c))) {
            return Err(io::Error::other(format!(
                "the temporary directory {} has a special character; set TMPDIR to a path without quotes, `\\`, `:` or `*`",
                base_directory.display()
            )));
        }
        let temp_root = TempRoot { path: base_directory.join("root").to_string_lossy().into_owned() };
        fs::create_dir_all(temp_root.to_real_path(SPILL_DIRECTORY))?;
        let create_link = |path: &Path| os::symlink(temp_root.to_real_path(SPILL_DIRECTORY), path);
        let link = tempfile::Builder::new()
            .prefix("dsh-spill-")
            .make_in(VIRTUAL_PATHS.temp, create_link)
            .ok()
            .map(|link| link.into_temp_path());
        let spill_directory = link
            .as_ref()
            .map_or_else(|| temp_root.to_real_path(SPILL_DIRECTORY), |link| link.to_string_lossy().into_owned());
        // Outside the root, so that Node does not treat the run's directories as part of this package.
        let source_directory = base_directory.join("driver");
        fs::create_dir(&source_directory)?;
        fs::write(source_directory.join("package.json"), r#"{"type": "module"}"#)?;
        DRIVER_SOURCE_FILES.extract(&source_directory)?;
        let removal_candidates = super::removed::build_removal_candidates(real.installation.version);
        fs::write(source_directory.join("removal-candidates.json"), removal_candidates.to_string())?;

        let launcher = programs::build_launcher_script(&real.program, &temp_root);
        let sandbox =
            json!({"root": temp_root.path, "reservedDirectory": temp_root.to_real_path(programs::RESERVED_DIRECTORY)});
        let options = json!({
            "installationDirectory": real.installation.directory,
            "version": real.installation.version,
            "packageDirectories": real.installation.packages,
            "defaultStub": temp_root.to_real_path(programs::DEFAULT_STUB),
            "launcher": launcher, "sandbox": sandbox, "inspectorPort": inspector_port,
            "measuresCoverage": is_measuring_coverage(),
        });
        let mut node_command = Command::new(&real.node);
        node_command
            .args(sandbox::build_node_flags(&temp_root, &spill_directory))
            .args((inspector_port.is_some() || is_measuring_coverage()).then_some("--allow-inspector"))
            .arg(source_directory.join("main.js"))
            .arg(options.to_string());
        node_command.env_clear().current_dir(&base_directory);
        node_command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(base_directory.join("stderr"))?);
        let (node, stdin, stdout) = spawn_node(&mut node_command)?;
        let timeout = if inspector_port.is_some() { DEBUGGER_TIMEOUT } else { real.timeout };
        let deadline = Instant::now() + BOOT_TIMEOUT;
        Ok(Self {
            temp_root,
            launcher,
            version: real.installation.version,
            missing: None,
            spill_directory,
            _spill_symlink: link,
            has_booted: false,
            timeout,
            deadline,
            stdin,
            stdout,
            child_pids: FxHashSet::default(),
            node_command,
            node: Some(node),
            temp_directory,
        })
    }

    /// Replaces the Node process with a new one. The files stay.
    pub fn respawn(&mut self) -> io::Result<()> {
        self.kill_processes();
        let (node, stdin, stdout) = spawn_node(&mut self.node_command)?;
        (self.node, self.stdin, self.stdout, self.has_booted) = (Some(node), stdin, stdout, false);
        Ok(())
    }

    fn kill_processes(&mut self) {
        self.child_pids.drain().for_each(os::kill_process_group);
        drop(self.node.take());
    }

    /// Ignores write errors: the next [`Self::receive`] reports that the driver has exited.
    pub async fn send(&mut self, commands: &impl Serialize) {
        self.renew_deadline();
        self.write_line(commands).await;
    }

    async fn write_line(&mut self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("messages are JSON") + "\n";
        drop(self.stdin.write_all(line.as_bytes()).await);
    }

    fn renew_deadline(&mut self) {
        self.deadline = Instant::now() + if self.has_booted { self.timeout } else { self.timeout.max(BOOT_TIMEOUT) };
    }

    /// Returns the next message, with real paths translated to virtual paths.
    pub async fn receive(&mut self) -> Result<Message, DriverError> {
        loop {
            let mut line = Vec::new();
            let read_result = timeout_at(self.deadline, self.stdout.read_until(b'\n', &mut line)).await;
            if read_result.map_err(|_| DriverError::Timeout(self.timeout))?.unwrap_or(0) == 0 {
                return Err(DriverError::Exited(read_stderr_tail(&self.temp_directory.path().join("stderr"))));
            }
            let line = String::from_utf8_lossy(&line);
            if let Some(request) = typescript::Request::parse(&line) {
                self.write_line(&request.build_response()).await;
                continue;
            }
            let line = self.temp_root.to_virtual_text(&line);
            let line = line.replace(&self.spill_directory, SPILL_DIRECTORY);
            // A plugin may have written to descriptor 1 itself.
            let Some(start) = line.find(r#"{"virtualTime":"#) else { continue };
            let message: Message = serde_json::from_str(&line[start..]).unwrap_or_else(|error| Message {
                virtual_time: 0,
                payload: Payload::Failed(format!("{error} in {line}")),
            });
            match message.payload {
                Payload::ProcessStarted(pid) => drop(self.child_pids.insert(pid)),
                Payload::ProcessExited(pid) => drop(self.child_pids.remove(&pid)),
                Payload::Heartbeat => self.renew_deadline(),
                Payload::InspectorListening(url) => {
                    eprintln!(
                        "Debugger listening on {url}\nWaiting for a debugger: open chrome://inspect, or attach from an editor."
                    );
                }
                _ => {
                    self.has_booted |= matches!(message.payload, Payload::Done(_));
                    return Ok(message);
                }
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.kill_processes();
        drop(remove_recursively(self.temp_directory.path()));
    }
}

fn spawn_node(command: &mut Command) -> io::Result<(os::ProcessGroup, ChildStdin, BufReader<ChildStdout>)> {
    let mut node = os::ProcessGroup::spawn(command)?;
    let (stdin, stdout) = node.0.stdin.take().zip(node.0.stdout.take()).expect("both are piped");
    Ok((node, stdin, BufReader::new(stdout)))
}

fn read_stderr_tail(stderr: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(stderr).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

//! Runs a scripted program as a real process: the model's [`Interpreter`] on real pipes and the driver's clock.
//!
//! The driver adds a control pipe. On it the shim identifies its program, and then responds to each [`ClockMessage`].

use std::{
    env,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    sync::mpsc::{self, Receiver},
    thread,
};

use serde::{Deserialize, Serialize};

use super::{
    os,
    programs::Programs,
    temp_root::{TempRoot, UnsupportedReason, VIRTUAL_PATHS},
};
use crate::{
    scenario::{Script, StopRequest},
    trace::Millis,
    world::{Channel, Effect, Env, Interpreter, Invocation},
};

/// The hidden command that a launcher runs.
pub const SHIM_ARGUMENT: &str = "shim";

/// `async FD`, or `sync FD` if the parent blocks and cannot send ticks. Unset if the parent is not the driver.
const SHIM_CONTROL_ENV_VAR: &str = "DSH_SIM_SHIM";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClockMessage {
    /// The virtual time since the process started.
    now: Millis,
    /// The number of bytes written to its stdin so far.
    input_length: usize,
    is_input_closed: bool,
    is_frozen: bool,
    /// Whether to execute the next effect that is due.
    should_execute: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Response {
    Started { program: String, args: Vec<String>, cwd: String },
    Progress { output_lengths: [usize; 2], due: Option<Millis>, is_exiting: bool },
    Unsupported(UnsupportedReason),
}

/// Runs the script of the launcher at `path`, in the run whose root directory is `root`. Returns its exit code.
pub fn run(root: String, path: &Path, args: &[String]) -> io::Result<i32> {
    let control = env::var(SHIM_CONTROL_ENV_VAR).unwrap_or_default();
    let (mode, descriptor) = control.split_once(' ').unwrap_or_default();
    // SAFETY: the driver opened `descriptor` for this process, and nothing else owns it.
    #[expect(unsafe_code, reason = "takes ownership of an inherited file descriptor")]
    let control =
        descriptor.parse().ok().map(|descriptor| unsafe { os::open_inherited_descriptor(descriptor) }).transpose()?;
    let send_response = |response: Response| match control.as_ref() {
        Some(mut control) => control.write_all(format!("{}\n", serde_json::to_string(&response)?).as_bytes()),
        None => Ok(()),
    };
    let temp_root = TempRoot { path: root };
    let programs = Programs::read(&temp_root)?;
    let args: Vec<_> = args.iter().map(|arg| temp_root.to_virtual_text(arg)).collect();
    let selection = match programs.select_script(&path.canonicalize()?, &args) {
        Ok(selection) => selection,
        Err(reason) => return send_response(Response::Unsupported(reason)).map(|()| 127),
    };
    let mut shim = Shim::new(temp_root, selection.script, selection.args)?;
    send_response(Response::Started {
        program: selection.program.into(),
        args: selection.args.into(),
        cwd: shim.cwd.clone(),
    })?;
    match control.as_ref().filter(|_| mode == "async") {
        Some(control) => {
            for line in BufReader::new(control).lines() {
                send_response(shim.handle_tick(&serde_json::from_str(&line?)?))?;
                if shim.exit_code.is_some() {
                    return Ok(shim.finish());
                }
            }
            // The driver has exited.
            Ok(1)
        }
        None => send_response(shim.run_synchronously()).map(|()| shim.finish()),
    }
}

/// Separate threads serve stdin and the output pipes, so that a full pipe cannot block a response to the driver.
struct Shim {
    temp_root: TempRoot,
    cwd: String,
    interpreter: Interpreter,
    input: Receiver<Vec<u8>>,
    received_length: usize,
    has_closed_input: bool,
    output: mpsc::Sender<(Channel, Vec<u8>)>,
    output_thread: thread::JoinHandle<()>,
    output_lengths: [usize; 2],
    exit_code: Option<i32>,
}

impl Shim {
    fn new(temp_root: TempRoot, script: &Script, args: &[String]) -> io::Result<Self> {
        if script.ignores.contains(&StopRequest::Sigterm) {
            os::ignore_sigterm(false);
        }
        let mut script = script.clone();
        let replies = script.mcp.iter_mut().flat_map(|server| server.tools.values_mut()).map(|tool| &mut tool.reply);
        replies.chain([&mut script.stdout, &mut script.stderr]).for_each(|text| *text = temp_root.to_real_text(text));
        let mut variables = Env::empty(VIRTUAL_PATHS.style);
        variables.extend(env::vars());
        let cwd = env::current_dir()?.to_string_lossy().into_owned();
        let invocation = Invocation { args: temp_root.to_real_text(&args.join(" ")), cwd: cwd.clone(), env: variables };

        let ((input_sender, input), (output, output_receiver)) =
            (mpsc::channel(), mpsc::channel::<(Channel, Vec<u8>)>());
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(size @ 1..) = io::stdin().read(&mut buffer) {
                drop(input_sender.send(buffer[..size].to_vec()));
            }
        });
        let output_thread = thread::spawn(move || {
            for (channel, bytes) in output_receiver {
                // A script continues after its reader has closed the pipe.
                drop(match channel {
                    Channel::Stdout => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
                    Channel::Stderr => io::stderr().write_all(&bytes),
                });
            }
        });
        let interpreter = Interpreter::new(&script, invocation);
        let (received_length, has_closed_input, output_lengths, exit_code) = (0, false, [0; 2], None);
        Ok(Self {
            cwd,
            temp_root,
            interpreter,
            input,
            received_length,
            has_closed_input,
            output,
            output_thread,
            output_lengths,
            exit_code,
        })
    }

    fn handle_tick(&mut self, tick: &ClockMessage) -> Response {
        if tick.is_frozen {
            os::ignore_sigterm(true);
            return self.build_progress_response(None);
        }
        self.read_input(tick.now, tick.input_length, tick.is_input_closed);
        match tick.should_execute.then(|| self.execute_next_effect(tick.now)) {
            Some(Err(reason)) => Response::Unsupported(reason),
            _ => self.build_progress_response(self.interpreter.get_next_due_time()),
        }
    }

    /// Runs the script to its end without waiting. The response's `due` is its virtual duration.
    fn run_synchronously(&mut self) -> Response {
        let mut now = 0;
        if self.interpreter.is_server() {
            self.read_input(now, usize::MAX, true);
        }
        while let Some(due) = self.interpreter.get_next_due_time() {
            now = due;
            if let Err(reason) = self.execute_next_effect(now) {
                return Response::Unsupported(reason);
            }
        }
        self.build_progress_response(Some(now))
    }

    fn read_input(&mut self, now: Millis, total_length: usize, is_input_closed: bool) {
        while self.received_length < total_length
            && let Ok(bytes) = self.input.recv()
        {
            self.received_length += bytes.len();
            self.interpreter.write_input(now, &bytes);
        }
        if is_input_closed && !std::mem::replace(&mut self.has_closed_input, true) {
            self.interpreter.end_input(now);
        }
    }

    fn execute_next_effect(&mut self, now: Millis) -> Result<(), UnsupportedReason> {
        match self.interpreter.poll(now) {
            Some(Effect::Print(channel, bytes)) => {
                self.output_lengths[channel as usize] += bytes.len();
                self.output.send((channel, bytes)).expect("the output thread runs until the exit");
            }
            Some(Effect::Write(files)) => {
                self.temp_root.write_files(&self.temp_root.to_virtual_text(&self.cwd), &files, now)?
            }
            Some(Effect::Exit(code)) => self.exit_code = Some(code),
            None => {}
        }
        Ok(())
    }

    fn build_progress_response(&self, due: Option<Millis>) -> Response {
        Response::Progress { output_lengths: self.output_lengths, due, is_exiting: self.exit_code.is_some() }
    }

    fn finish(self) -> i32 {
        drop(self.output);
        self.output_thread.join().expect("the output thread does not panic");
        self.exit_code.unwrap_or(1)
    }
}

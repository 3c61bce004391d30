//! The script interpreter. It has no I/O and no clock, so a real process can also drive it.

mod mcp;
mod placeholders;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{
    scenario::{Files, McpTool, Script, StopRequest},
    trace::Millis,
};
use mcp::{Action, Server};
pub use placeholders::Invocation;

/// The most that Node reads from a pipe at once.
const PIPE_READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// An observable action of the program.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Print(Channel, Vec<u8>),
    /// The paths are relative to the program's working directory.
    Write(Files),
    Exit(i32),
}

enum Task {
    Print { channel: Channel, bytes: Vec<u8>, sent: usize },
    Write(Files),
    StartServing,
    ReplaceTools(IndexMap<String, McpTool>),
    Exit,
}

impl Task {
    /// Prints a JSON-RPC `message` as one line.
    fn from_message(message: &Value) -> Self {
        Self::Print { channel: Channel::Stdout, bytes: format!("{message}\n").into(), sent: 0 }
    }
}

/// A task's deadline and sequence number.
type TaskKey = (Millis, u64);

/// One run of a script. Times count from its start.
pub struct Interpreter {
    invocation: Invocation,
    /// `None` for a program that reads nothing.
    server: Option<Server>,
    stops_at_eof: bool,
    exit: i32,
    chunk: usize,
    tasks: BTreeMap<TaskKey, Task>,
    task_count: u64,
    /// The responses that can still be cancelled, by request id.
    responses: FxHashMap<String, TaskKey>,
    input_buffer: Vec<u8>,
    input_ended: bool,
    is_serving: bool,
}

impl Interpreter {
    /// `script` is the one that [`Script::select_case`] chose.
    pub fn new(script: &Script, invocation: Invocation) -> Self {
        let mut this = Self {
            invocation,
            server: script.mcp.as_ref().filter(|_| !script.hang).cloned().map(Server::new),
            stops_at_eof: script.mcp.is_some() && !script.ignores.contains(&StopRequest::Eof),
            exit: script.exit,
            chunk: script.chunk.map_or(PIPE_READ_BYTES, |chunk| chunk.min(PIPE_READ_BYTES)),
            tasks: BTreeMap::new(),
            task_count: 0,
            responses: FxHashMap::default(),
            input_buffer: Vec::new(),
            input_ended: false,
            is_serving: false,
        };
        let due = script.get_duration();
        if !script.write.is_empty() {
            this.schedule_task(due, Task::Write(this.invocation.expand_files(&script.write)));
        }
        for (channel, text) in [(Channel::Stdout, &script.stdout), (Channel::Stderr, &script.stderr)] {
            if !text.is_empty() {
                this.schedule_task(
                    due,
                    Task::Print { channel, bytes: this.invocation.expand_placeholders(text, &[]).into(), sent: 0 },
                );
            }
        }
        if let Some(server) = &script.mcp {
            this.schedule_task(due, Task::StartServing);
            for update in &server.updates {
                this.schedule_task(due.saturating_add(update.after), Task::ReplaceTools(update.tools.clone()));
            }
        } else if !script.hang {
            this.schedule_task(due, Task::Exit);
        }
        this
    }

    pub fn write_input(&mut self, now: Millis, bytes: &[u8]) {
        if self.server.is_some() {
            self.input_buffer.extend(bytes);
            if self.is_serving && bytes.contains(&b'\n') {
                self.process_input(now);
            }
        }
    }

    pub fn count_unread_input(&self) -> usize {
        self.input_buffer.len()
    }

    /// Closes stdin. Only an MCP server exits in response.
    pub fn end_input(&mut self, now: Millis) {
        self.input_ended = true;
        if self.is_serving {
            self.process_input(now);
        }
    }

    /// Whether it reads its input.
    pub fn is_server(&self) -> bool {
        self.server.is_some()
    }

    /// The next time at which [`Self::poll`] has work, unless input arrives first.
    pub fn get_next_due_time(&self) -> Option<Millis> {
        self.tasks.first_key_value().map(|((due, _), _)| *due)
    }

    /// The next effect that is due by `now`. No effect follows an exit.
    pub fn poll(&mut self, now: Millis) -> Option<Effect> {
        let mut next = self.tasks.first_entry().filter(|next| next.key().0 <= now)?;
        if let Task::Print { channel, bytes, sent } = next.get_mut()
            && bytes.len() - *sent > self.chunk
        {
            *sent += self.chunk;
            return Some(Effect::Print(*channel, bytes[*sent - self.chunk..*sent].to_vec()));
        }
        match next.remove() {
            Task::Print { channel, bytes, sent } => Some(Effect::Print(channel, bytes[sent..].to_vec())),
            Task::Write(files) => Some(Effect::Write(files)),
            Task::StartServing => {
                self.is_serving = true;
                self.process_input(now);
                self.poll(now)
            }
            Task::ReplaceTools(tools) => {
                if let Some(notification) = self.server.as_mut().and_then(|server| server.replace_tools(tools)) {
                    self.schedule_task(now, Task::from_message(&notification));
                }
                self.poll(now)
            }
            Task::Exit => {
                self.tasks.clear();
                self.is_serving = false;
                Some(Effect::Exit(self.exit))
            }
        }
    }

    fn schedule_task(&mut self, due: Millis, task: Task) -> TaskKey {
        self.task_count += 1;
        self.tasks.insert((due, self.task_count), task);
        (due, self.task_count)
    }

    fn process_input(&mut self, now: Millis) {
        let complete_lines_length = memchr::memrchr(b'\n', &self.input_buffer).map_or(0, |offset| offset + 1);
        let lines: Vec<u8> = self.input_buffer.drain(..complete_lines_length).collect();
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
            match self.server.as_mut().and_then(|server| server.handle_message(&self.invocation, line)) {
                Some(Action::Respond { id, message, delay }) => {
                    let task_key = self.schedule_task(now.saturating_add(delay), Task::from_message(&message));
                    self.responses.insert(id.to_string(), task_key);
                }
                Some(Action::Request(message)) => {
                    self.schedule_task(now, Task::from_message(&message));
                }
                Some(Action::Cancel { id }) => {
                    // A response that is already due may be half sent.
                    if let Some(task_key) = self.responses.remove(&id.to_string()).filter(|task_key| task_key.0 > now) {
                        self.tasks.remove(&task_key);
                    }
                }
                None => {}
            }
        }
        if self.input_ended && self.stops_at_eof {
            self.schedule_task(now, Task::Exit);
        }
    }
}

//! What has happened up to a point of a trace, in the terms that expectations ask about.

use std::{collections::VecDeque, rc::Rc};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::ExpectTarget;
use crate::{
    scenario::{Action, Order, OrderItem, Scenario, list_program_names},
    trace::{Entry, Event, HttpResponse, Millis, ToolSchema},
};

#[derive(Default)]
pub(super) struct History<'a> {
    /// The scenario's actions, by step number.
    actions: Vec<&'a Action>,
    /// The commands that the scenario gives to the `bash` tool.
    bash_commands: FxHashSet<&'a str>,
    /// The keys of `programs`.
    scripted_programs: FxHashSet<&'a str>,
    /// Whether to copy each session's conversation, which only `messages` needs.
    uses_conversation: bool,
    sessions: Vec<Session<'a>>,
    /// A name that is opened again means the newer session.
    session_indices: FxHashMap<&'a str, usize>,
    last_finished_session: Option<usize>,
    last_command: Option<CallResult<'a>>,
    /// The running `turn` steps that have not started a turn yet, by session, oldest first.
    pending_turn_steps: FxHashMap<&'a str, VecDeque<u32>>,
    /// The running `command` steps that have no response yet, by session and line, oldest first.
    pending_command_steps: FxHashMap<(&'a str, &'a str), VecDeque<u32>>,
    ended_steps: FxHashSet<u32>,
    /// The last finished turn of each `turn` step, including those that plugins started after its own.
    turns_by_step: FxHashMap<u32, Rc<Turn<'a>>>,
    commands_by_step: FxHashMap<u32, CallResult<'a>>,
    /// The outcome of each `request` step, in the order of their ends.
    responses_by_step: IndexMap<u32, Option<&'a HttpResponse>>,
    programs: FxHashMap<&'a str, ProcessCounts>,
    names_by_process: FxHashMap<u32, IndexSet<&'a str>>,
    /// Each registration's kind and name.
    pub registered: IndexSet<(&'a str, &'a str)>,
    pub writes: Vec<Write<'a>>,
}

pub(super) struct Write<'a> {
    pub plugin: &'a str,
    pub path: &'a str,
    pub is_new_directory: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ProcessCounts {
    pub alive: u32,
    pub spawned: u32,
}

#[derive(Default)]
pub(super) struct Session<'a> {
    closed: bool,
    /// Every message and result so far, each ending a line.
    pub conversation: String,
    running: Turn<'a>,
    finished: Option<Rc<Turn<'a>>>,
    /// The `turn` step that last started a turn.
    turn_step: Option<u32>,
    turns: u32,
    last_command: Option<CallResult<'a>>,
}

#[derive(Default)]
pub(super) struct Turn<'a> {
    started_at: Millis,
    in_flight: u32,
    pub elapsed: Millis,
    pub reason: &'a str,
    pub detail: Option<&'a str>,
    pub order: Order,
    pub peak: u32,
    pub requests: Vec<Request<'a>>,
    pub results: FxHashMap<u32, CallResult<'a>>,
    /// In call order.
    pub spills: Vec<Spill<'a>>,
    pub asked: u32,
}

pub(super) struct Request<'a> {
    pub tools: &'a [ToolSchema],
    pub prompt: &'a str,
    /// How many bytes of the session's conversation it carried.
    pub messages: usize,
}

/// The result of a tool call or a command.
#[derive(Clone, Copy)]
pub(super) struct CallResult<'a> {
    pub is_error: bool,
    pub text: &'a str,
}

pub(super) struct Spill<'a> {
    call: u32,
    pub name: &'a str,
    pub content: &'a str,
}

impl<'a> History<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let actions: Vec<_> = scenario.iter_steps().map(|(_, step)| &step.action).collect();
        let uses_conversation =
            actions.iter().any(|action| matches!(action, Action::Expect(expect) if expect.messages.is_some()));
        let turns = actions.iter().filter_map(|action| if let Action::Turn(turn) = action { Some(turn) } else { None });
        let bash_calls = turns.flat_map(|turn| turn.calls()).filter(|call| call.tool == "bash");
        let bash_commands = bash_calls.filter_map(|call| call.arguments["command"].as_str()).collect();
        let scripted_programs = scenario.programs.keys().map(String::as_str).collect();
        Self { actions, bash_commands, scripted_programs, uses_conversation, ..Self::default() }
    }

    pub fn add(&mut self, Entry { at, event }: &'a Entry) {
        match event {
            Event::StepStarted { step } => {
                self.find_pending_steps(*step).into_iter().for_each(|steps| steps.push_back(*step))
            }
            Event::StepEnded { step } => {
                if let Some(steps) = self.find_pending_steps(*step) {
                    steps.retain(|pending| pending != step);
                    self.ended_steps.insert(*step);
                }
            }
            Event::Spawned { process, program, args, .. } => {
                let mut names = list_program_names(program, args);
                // A key of `programs` counts what plugins run, not the scenario's own `bash` calls.
                if self.bash_commands.contains(&**program) {
                    names.retain(|name| *name == &**program || !self.scripted_programs.contains(name));
                }
                for name in &names {
                    let count = self.programs.entry(name).or_default();
                    count.alive += 1;
                    count.spawned += 1;
                }
                self.names_by_process.insert(*process, names);
            }
            Event::Exited { process, .. } => {
                for name in self.names_by_process.remove(process).into_iter().flatten() {
                    self.programs.entry(name).or_default().alive -= 1;
                }
            }
            Event::Response { step, response, .. } => _ = self.responses_by_step.insert(*step, response.as_ref()),
            Event::Registered { kind, name, .. } => drop(self.registered.insert((kind, name))),
            Event::Wrote { plugin, path } => self.writes.push(Write { plugin, path, is_new_directory: false }),
            Event::DirectoryCreated { plugin, path } => {
                self.writes.push(Write { plugin, path, is_new_directory: true })
            }
            _ => event.session().into_iter().for_each(|name| self.add_session_event(name, *at, event)),
        }
    }

    /// Returns the queue for `step`, if it is a `turn` or `command` step.
    fn find_pending_steps(&mut self, step: u32) -> Option<&mut VecDeque<u32>> {
        match *self.actions.get(step as usize)? {
            Action::Turn(turn) => Some(self.pending_turn_steps.entry(&turn.session).or_default()),
            Action::Command(command) => {
                Some(self.pending_command_steps.entry((&command.session, &command.line)).or_default())
            }
            _ => None,
        }
    }

    fn add_session_event(&mut self, name: &'a str, at: Millis, event: &'a Event) {
        let index = self.resolve_session_index(name, event);
        let session = &mut self.sessions[index];
        session.add(at, event);
        match event {
            Event::Message { text, .. } | Event::Result { text, .. } if self.uses_conversation => {
                session.conversation.extend([text, "\n"]);
            }
            Event::TurnStarted { .. } => {
                session.turn_step =
                    self.pending_turn_steps.get_mut(name).and_then(VecDeque::pop_front).or(session.turn_step);
            }
            Event::TurnEnded { .. } => {
                self.last_finished_session = Some(index);
                self.turns_by_step.extend(session.turn_step.zip(session.finished.clone()));
            }
            Event::Command { line, is_error, answer, .. } => {
                let response = Some(CallResult { is_error: *is_error, text: answer });
                (session.last_command, self.last_command) = (response, response);
                let step = self.pending_command_steps.get_mut(&(name, &**line)).and_then(VecDeque::pop_front);
                self.commands_by_step.extend(step.zip(response));
            }
            _ => {}
        }
    }

    fn resolve_session_index(&mut self, name: &'a str, event: &Event) -> usize {
        // A plugin can start a turn before the creation has finished.
        let starts_session_or_turn = matches!(event, Event::Opened { .. } | Event::TurnStarted { .. });
        match self.session_indices.get(name) {
            Some(&index) if !(starts_session_or_turn && self.sessions[index].closed) => index,
            _ => {
                self.session_indices.insert(name, self.sessions.len());
                self.sessions.push(Session::default());
                self.sessions.len() - 1
            }
        }
    }

    /// The session of that name, or else the one that last finished a turn.
    pub fn get_session(&self, name: Option<&str>) -> Option<&Session<'a>> {
        let index = name.map_or(self.last_finished_session, |name| self.session_indices.get(name).copied());
        index.map(|index| &self.sessions[index])
    }

    /// Returns the turn that `target` is about, or the reason why there is none.
    pub fn find_turn(&self, target: &ExpectTarget) -> Result<&Turn<'a>, String> {
        if let Some((step, session)) = target.turn.filter(|(step, _)| self.ended_steps.contains(step)) {
            let turn = self
                .turns_by_step
                .get(&step)
                .ok_or_else(|| format!("the last `turn` step of session {session} ran no turn"))?;
            if target.is_in_branch {
                return Ok(turn);
            }
        }
        self.get_session(target.session).and_then(|session| session.finished.as_deref()).ok_or_else(|| {
            match target.session {
                Some(name) => format!("session {name} has finished no turn"),
                None => "no turn has finished".to_owned(),
            }
        })
    }

    /// How many turns that session has finished. Unnamed, it is the only open session if there is just one.
    pub fn turns(&self, name: Option<&str>) -> Option<u32> {
        if name.is_some() {
            return self.get_session(name).map(|session| session.turns);
        }
        let mut open = self.sessions.iter().rev().filter(|session| !session.closed);
        let sole_open_session = open.next().filter(|_| open.next().is_none());
        sole_open_session.or(self.get_session(None)).or(self.sessions.last()).map(|session| session.turns)
    }

    /// Returns the response that `target` is about. `session` is the `session` key of the `expect` step.
    pub fn find_command(&self, target: &ExpectTarget, session: Option<&str>) -> Result<CallResult<'a>, String> {
        match target.command.filter(|(step, _)| self.ended_steps.contains(step)) {
            Some((step, _)) => self.commands_by_step.get(&step).copied().ok_or("the last `command` step was skipped"),
            None => session
                .map_or(self.last_command, |_| self.get_session(session)?.last_command)
                .ok_or("no command has been answered"),
        }
        .map_err(str::to_owned)
    }

    /// Returns the HTTP response that `target` is about, or the reason why there is none.
    pub fn find_response(&self, target: &ExpectTarget) -> Result<&'a HttpResponse, &'static str> {
        let last = self.responses_by_step.last().map(|(_, response)| response);
        let outcome = target.request.map_or(last, |step| self.responses_by_step.get(&step));
        outcome.ok_or("no `request` step has run")?.ok_or("the connection closed with no response")
    }

    pub fn get_process_counts(&self, program: &str) -> ProcessCounts {
        self.programs.get(program).copied().unwrap_or_default()
    }
}

impl<'a> Session<'a> {
    fn add(&mut self, at: Millis, event: &'a Event) {
        let turn = &mut self.running;
        match event {
            Event::Closed { .. } => self.closed = true,
            Event::TurnStarted { .. } => *turn = Turn { started_at: at, ..Turn::default() },
            Event::Request { tools, prompt, .. } => {
                turn.requests.push(Request { tools, prompt, messages: self.conversation.len().saturating_sub(1) });
            }
            Event::Called { call, .. } => turn.order.0.push(OrderItem::Call(*call)),
            Event::Dispatched { .. } => {
                turn.in_flight += 1;
                turn.peak = turn.peak.max(turn.in_flight);
            }
            Event::Settled { .. } => turn.in_flight = turn.in_flight.saturating_sub(1),
            Event::Spilled { call, name, content, .. } => turn.spills.push(Spill { call: *call, name, content }),
            Event::Result { call, is_error, text, .. } => {
                turn.order.0.push(OrderItem::Result { call: *call, error: *is_error });
                turn.results.insert(*call, CallResult { is_error: *is_error, text });
            }
            Event::Asked { .. } => turn.asked += 1,
            Event::TurnEnded { reason, detail, .. } => {
                turn.spills.sort_by_key(|spill| spill.call);
                (turn.elapsed, turn.reason, turn.detail) =
                    (at.saturating_sub(turn.started_at), reason, detail.as_deref());
                self.finished = Some(std::mem::take(turn).into());
                self.turns += 1;
            }
            _ => {}
        }
    }
}

//! The lifecycle of a process: its script's schedule, its pipes and its exit.

use std::{
    cell::{Cell, RefCell},
    future::{Future, poll_fn},
    rc::{Rc, Weak},
    task::{Poll, Waker},
};

use super::{Signal, signal::Disposition};
use crate::{
    trace::{Attribution, Event, Millis, Text},
    world::{Channel, Effect, Errno, HOST_PID, Interpreter, Phase, TimerKey, World},
};

/// Exactly one of `code` and `signal` is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitStatus {
    pub code: Option<i32>,
    pub signal: Option<Signal>,
}

/// An event that the parent receives. Each arrives in a separate event loop iteration, and `Exit` is the last.
#[derive(Clone, Copy, Debug)]
pub enum ProcessEvent<'a> {
    Data(Channel, &'a [u8]),
    Exit(ExitStatus),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: ExitStatus,
}

type Listener = Rc<dyn Fn(ProcessEvent)>;

pub(super) struct ProcessIdentity {
    pub pid: u32,
    pub program: Text,
    pub cwd: String,
    pub attribution: Attribution,
}

pub struct Process {
    pub pid: u32,
    /// Its key under `programs` or `shell`.
    pub program: Text,
    pub cwd: Text,
    /// The plugin that spawned the process.
    pub attribution: Attribution,
    pub started: Millis,
    /// Whether the plugin has subscribed to the exit.
    pub is_exit_awaited: Cell<bool>,
    /// Whether the standard input has received data, and is not closed.
    pub has_open_input: Cell<bool>,
    weak_self: Weak<Self>,
    world: Weak<World>,
    interpreter: RefCell<Interpreter>,
    ignores_sigterm: bool,
    listeners: RefCell<Vec<Listener>>,
    next_script_timer: Cell<Option<TimerKey>>,
    /// For each channel, whether the pipe's buffer is full.
    full: [Cell<bool>; 2],
    /// Output that is blocked on a full pipe.
    blocked_output: RefCell<Option<(Channel, Vec<u8>)>>,
    frozen: Cell<bool>,
    /// A signal that came while it was frozen.
    deferred_signal: Cell<Option<Signal>>,
    exit: Cell<Option<ExitStatus>>,
    exited_at: Cell<Option<Millis>>,
    reaped: Cell<bool>,
}

impl Process {
    pub(super) fn start(
        world: &Rc<World>,
        identity: ProcessIdentity,
        interpreter: Interpreter,
        ignores_sigterm: bool,
    ) -> Rc<Self> {
        let process = Rc::new_cyclic(|weak_self| Self {
            pid: identity.pid,
            program: identity.program,
            cwd: identity.cwd.into(),
            attribution: identity.attribution,
            is_exit_awaited: Cell::default(),
            has_open_input: Cell::default(),
            weak_self: weak_self.clone(),
            world: Rc::downgrade(world),
            started: world.clock.now(),
            interpreter: interpreter.into(),
            ignores_sigterm,
            listeners: RefCell::default(),
            next_script_timer: Cell::default(),
            full: Default::default(),
            blocked_output: RefCell::default(),
            frozen: Cell::default(),
            deferred_signal: Cell::default(),
            exit: Cell::default(),
            exited_at: Cell::default(),
            reaped: Cell::default(),
        });
        process.schedule_script_timer();
        process
    }

    pub fn is_alive(&self) -> bool {
        self.exit.get().is_none()
    }

    pub fn exited_at(&self) -> Option<Millis> {
        self.exited_at.get()
    }

    pub fn add_listener(&self, listener: impl Fn(ProcessEvent) + 'static) {
        match self.exit.get().filter(|_| self.reaped.get()) {
            Some(exit) => listener(ProcessEvent::Exit(exit)),
            None => self.listeners.borrow_mut().push(Rc::new(listener)),
        }
    }

    /// Collects all further output, and the exit status.
    pub fn collect_output(&self) -> impl Future<Output = Output> + use<> {
        let (buffers, exited) = (Rc::new(RefCell::new([Vec::new(), Vec::new()])), self.wait_for_exit());
        let sink = buffers.clone();
        self.add_listener(move |event| {
            if let ProcessEvent::Data(channel, bytes) = event {
                sink.borrow_mut()[channel as usize].extend(bytes);
            }
        });
        async move {
            let exit = exited.await;
            let [stdout, stderr] = buffers.take();
            Output { stdout, stderr, exit }
        }
    }

    pub fn wait_for_exit(&self) -> impl Future<Output = ExitStatus> + use<> {
        let state = Rc::new((Cell::new(None), Cell::new(None::<Waker>)));
        let shared = state.clone();
        self.add_listener(move |event| {
            if let ProcessEvent::Exit(exit) = event {
                shared.0.set(Some(exit));
                shared.1.take().into_iter().for_each(Waker::wake);
            }
        });
        poll_fn(move |cx| {
            state.1.set(Some(cx.waker().clone()));
            state.0.get().map_or(Poll::Pending, Poll::Ready)
        })
    }

    pub fn write(&self, bytes: &[u8]) -> Result<(), Errno> {
        if !self.is_alive() {
            return Err(Errno::BrokenPipe);
        }
        self.has_open_input.set(true);
        self.interpreter.borrow_mut().write_input(self.get_uptime(), bytes);
        self.schedule_script_timer();
        Ok(())
    }

    /// The bytes of stdin that wait for the end of their line, or for the server to start.
    pub fn count_unread_input(&self) -> usize {
        self.interpreter.borrow().count_unread_input()
    }

    pub fn close_stdin(&self) {
        self.has_open_input.set(false);
        self.interpreter.borrow_mut().end_input(self.get_uptime());
        self.schedule_script_timer();
    }

    /// While a pipe is full, the process stalls at its next write to it.
    pub fn set_pipe_full(&self, channel: Channel, full: bool) {
        if self.full[channel as usize].replace(full) != full {
            self.schedule_script_timer();
        }
    }

    /// Delivers `signal` immediately. A frozen process reacts only to `SIGKILL` and `SIGCONT`.
    pub fn send_signal(&self, signal: Signal) {
        match signal.disposition() {
            _ if !self.is_alive() || (signal == Signal::TERM && self.ignores_sigterm) => {}
            Disposition::Ignore => {}
            Disposition::Stop => self.frozen.set(true),
            Disposition::Continue => {
                self.frozen.set(false);
                self.deferred_signal.take().into_iter().for_each(|signal| self.send_signal(signal));
            }
            Disposition::Terminate if self.frozen.get() && signal != Signal::KILL => {
                self.deferred_signal.set(Some(signal))
            }
            Disposition::Terminate => self.record_exit(ExitStatus { code: None, signal: Some(signal) }),
        }
        self.schedule_script_timer();
    }

    /// Sends `SIGTERM`, and `SIGKILL` if the process is still alive after `grace_period`.
    pub fn terminate(&self, grace_period: Millis) {
        self.send_signal(Signal::TERM);
        if self.is_alive() {
            let weak_self = self.weak_self.clone();
            let kill = move || weak_self.upgrade().into_iter().for_each(|process| process.send_signal(Signal::KILL));
            self.world().clock.schedule(grace_period, Phase::Timer, kill);
        }
    }

    /// Runs the process synchronously until it is reaped or `deadline` passes. Returns whether it was reaped.
    pub fn run_blocking(&self, deadline: Option<Millis>) -> bool {
        let clock = &self.world().clock;
        while let Some(tick) = self.next_script_timer.get().filter(|tick| deadline.is_none_or(|last| tick.due <= last))
        {
            clock.cancel(tick);
            clock.block_for(tick.due.saturating_sub(clock.now()));
            self.advance_script();
        }
        if let Some(deadline) = deadline.filter(|_| !self.reaped.get()) {
            clock.block_for(deadline.saturating_sub(clock.now()));
        }
        self.reaped.get()
    }

    pub(super) fn drop_listeners(&self) {
        drop(self.listeners.take());
    }

    fn world(&self) -> Rc<World> {
        self.world.upgrade().expect("a process is only touched while its world lasts")
    }

    fn get_uptime(&self) -> Millis {
        self.world().clock.now() - self.started
    }

    /// The delay until the next tick. `None` if nothing is pending.
    fn get_next_tick_delay(&self) -> Option<Millis> {
        match &*self.blocked_output.borrow() {
            _ if !self.is_alive() => (!self.reaped.get()).then_some(0),
            _ if self.frozen.get() => None,
            Some((channel, _)) => (!self.full[*channel as usize].get()).then_some(0),
            None => Some(self.interpreter.borrow().get_next_due_time()?.saturating_sub(self.get_uptime())),
        }
    }

    fn schedule_script_timer(&self) {
        let (clock, delay) = (&self.world().clock, self.get_next_tick_delay());
        if self.next_script_timer.get().map(|tick| tick.due.saturating_sub(clock.now())) == delay {
            return;
        }
        self.next_script_timer.take().into_iter().for_each(|tick| clock.cancel(tick));
        if let (Some(delay), Some(weak_self)) = (delay, self.weak_self.upgrade()) {
            self.next_script_timer.set(Some(clock.schedule(delay, Phase::Io, move || weak_self.advance_script())));
        }
    }

    fn advance_script(&self) {
        self.next_script_timer.set(None);
        if let Some(exit) = self.exit.get() {
            return self.reap(exit);
        }
        let blocked_effect = self.blocked_output.take().map(|(channel, bytes)| Effect::Print(channel, bytes));
        let effect = blocked_effect.or_else(|| self.interpreter.borrow_mut().poll(self.get_uptime()));
        match effect {
            Some(Effect::Print(channel, bytes)) if self.full[channel as usize].get() => {
                self.blocked_output.replace(Some((channel, bytes)));
            }
            Some(Effect::Print(channel, bytes)) => {
                self.world().record_unless_repeated(Event::InputReceived { process: Some(self.pid - HOST_PID) });
                let listeners = self.listeners.borrow().clone();
                listeners.iter().for_each(|listener| listener(ProcessEvent::Data(channel, &bytes)));
            }
            Some(Effect::Write(files)) => self.world().create_scenario_files(&self.cwd, &files),
            Some(Effect::Exit(code)) => self.record_exit(ExitStatus { code: Some(code), signal: None }),
            None => {}
        }
        self.schedule_script_timer();
    }

    /// The parent is notified in the next tick. A write before then fails with `EPIPE`.
    fn record_exit(&self, exit: ExitStatus) {
        self.exit.set(Some(exit));
        self.exited_at.set(Some(self.world().clock.now()));
        let signal = exit.signal.map(|signal| signal.name().into());
        self.world().record(Event::Exited { process: self.pid - HOST_PID, code: exit.code, signal });
    }

    fn reap(&self, exit: ExitStatus) {
        self.reaped.set(true);
        let _entry = self.world().table.processes.borrow_mut().remove(&self.pid);
        self.listeners.take().iter().for_each(|listener| listener(ProcessEvent::Exit(exit)));
    }
}

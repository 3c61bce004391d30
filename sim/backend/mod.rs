//! The [`BackendSpec`] trait, and the interpreter of a scenario's steps.

mod external_steps;
pub mod http;
mod path_search;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};

use futures_util::future::try_join_all;

use crate::{
    scenario::{Action, Expect, Open, Platform, Request, Restart, Scenario, Step},
    trace::{Event, Millis, Text},
};

/// The time that unloaded plugins have to clean up before the leak check.
pub const CLEANUP_GRACE_MS: Millis = 10_000;

/// DSH exits this long after a stop signal, even if a disposer is still running.
pub const SHUTDOWN_TIMEOUT_MS: Millis = 5000;

/// The search for re-arming timeouts fires the pending ones this many times, this far apart. A line that has a timeout
/// pending in `TIMER_REARM_LEAK_THRESHOLD` rounds is reported: in the others it may be between two timeouts.
pub const TIMER_REARM_SAMPLE_COUNT: u32 = 16;
pub const TIMER_REARM_LEAK_THRESHOLD: u32 = 12;
/// A prime, so that the rounds do not coincide with a plugin's period.
pub const TIMER_REARM_SAMPLE_INTERVAL_MS: Millis = 997;

/// The run was aborted. The backend has already recorded the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunAborted;

/// Executes a scenario's actions. The branches of a `together` call it concurrently, on one thread.
pub trait Backend {
    /// Appends `event` to the trace, at the backend's current time.
    fn record(&self, event: Event);

    /// Executes any `action` except `together`, `expect` and `request`, and records its effects. If its session is
    /// closed, or its plugin is already loaded or unloaded, it is skipped with an [`Event::StepSkipped`].
    /// A `restart` only stops DSH.
    async fn execute_action(&self, action: &Action) -> Result<(), RunAborted>;

    /// Opens `session` again from its stored log, if it was open when the previous process of DSH stopped.
    async fn resume_session(&self, session: &str) -> Result<(), RunAborted>;

    /// Sends `request` to the web server, and returns the bytes that arrive before the client disconnects.
    async fn send_request(&self, request: &Request) -> Result<Vec<u8>, RunAborted>;

    /// Converts the real paths in `text` to scenario paths.
    fn to_virtual_text(&self, text: Text) -> Text {
        text
    }

    /// Reads the file at the scenario path `path`, without advancing the time.
    async fn read_file(&self, path: &str) -> Option<Text>;

    /// Whether there is an entry of any kind at the scenario path `path`. A final symlink is not followed.
    fn has_entry(&self, path: &str) -> bool;

    /// Lists the name of each entry at the scenario path `directory`, and whether it is a directory and not a symlink.
    fn list_directory(&self, directory: &str) -> Vec<(String, bool)>;

    /// Calls [`Recorder::record_file_contents`](crate::trace::Recorder::record_file_contents).
    fn record_file_contents(&self, is_final: bool);

    /// Records the resources that plugins leaked, then fires the remaining timers once.
    async fn record_leaks(&self) -> Result<(), RunAborted>;

    /// Records the timeouts that plugins keep setting, unless [`Self::record_leaks`] found a leaked timer. It runs last,
    /// since it advances the time.
    async fn record_rearming_timers(&self) -> Result<(), RunAborted> {
        Ok(())
    }
}

/// The state of a run that outlives a process of DSH.
#[derive(Default)]
pub struct Progress {
    /// The plugins and sessions that teardown must unload and close, oldest first.
    plugins: RefCell<Vec<String>>,
    sessions: RefCell<Vec<String>>,
    /// The index of the next top-level step, and its number.
    next_step: Cell<(usize, u32)>,
    /// The number of the `restart` step that is in progress.
    restart_step: Cell<Option<u32>>,
}

/// Why [`run_scenario`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessEnd {
    Finished,
    /// DSH has stopped. The caller must start it again, and continue with the same [`Progress`].
    Restarting,
}

/// What ends all branches of the running step.
enum StepInterruption {
    Aborted,
    Restart(Restart, u32),
}

impl From<RunAborted> for StepInterruption {
    fn from(_: RunAborted) -> Self {
        Self::Aborted
    }
}

/// Runs the part of `scenario` that belongs to one process of DSH. It loads the plugins, resumes the sessions and
/// executes the steps up to the next `restart`. After the last step it unloads the plugins, checks for leaks and closes
/// the sessions.
pub async fn run_scenario(
    backend: &impl Backend,
    scenario: &Scenario,
    progress: &Progress,
) -> Result<ProcessEnd, RunAborted> {
    let Progress { plugins, sessions, next_step, restart_step } = progress;
    let interpreter = StepInterpreter { backend, platform: scenario.platform, plugins, sessions };
    let previous_plugins = restart_step.get().map(|_| plugins.take());
    if previous_plugins.is_some() {
        backend.record(Event::Restarted);
    }
    for plugin in &scenario.plugins {
        if previous_plugins.as_ref().map_or(plugin.loaded, |ids| ids.contains(&plugin.id)) {
            interpreter.run_action(&Action::Load(plugin.id.clone())).await?;
        }
    }
    if let Some(step) = restart_step.take() {
        let open_sessions = sessions.borrow().clone();
        for session in open_sessions {
            backend.resume_session(&session).await?;
        }
        interpreter.end_step(step);
    }
    while let (index, number) = next_step.get()
        && let Some(step) = scenario.steps.get(index)
    {
        next_step.set((index + 1, number + step.count_steps()));
        match interpreter.run_branch(std::slice::from_ref(step), number).await {
            Ok(()) => {}
            Err(StepInterruption::Aborted) => return Err(RunAborted),
            Err(StepInterruption::Restart(restart, step)) => {
                restart_step.set(Some(step));
                interpreter.run_action(&Action::Restart(restart)).await?;
                backend.record_file_contents(false);
                return Ok(ProcessEnd::Restarting);
            }
        }
    }
    interpreter.tear_down().await.map(|()| ProcessEnd::Finished)
}

struct StepInterpreter<'a, H> {
    backend: &'a H,
    platform: Platform,
    plugins: &'a RefCell<Vec<String>>,
    sessions: &'a RefCell<Vec<String>>,
}

impl<H: Backend> StepInterpreter<'_, H> {
    async fn run_branch(&self, steps: &[Step], mut number: u32) -> Result<(), StepInterruption> {
        for step in steps {
            self.backend.record(Event::StepStarted { step: number });
            match &step.action {
                Action::Together(branches) => self.run_together(branches, number + 1).await?,
                Action::Expect(expect) => self.record_observation(expect, number).await,
                Action::Restart(restart) => return Err(StepInterruption::Restart(*restart, number)),
                action => self.run_step(action, number).await?,
            }
            number += step.count_steps();
        }
        Ok(())
    }

    async fn run_step(&self, action: &Action, step: u32) -> Result<(), RunAborted> {
        if matches!(action, Action::Open(Open { cwd: Some(cwd), .. }) if !self.backend.has_entry(cwd)) {
            self.backend.record(Event::CwdMissing { step });
        }
        match action {
            Action::Request(request) => self.run_request(request, step).await?,
            action => self.run_action(action).await?,
        }
        self.end_step(step);
        Ok(())
    }

    fn end_step(&self, step: u32) {
        self.backend.record_file_contents(false);
        self.backend.record(Event::StepEnded { step });
    }

    async fn run_request(&self, request: &Request, step: u32) -> Result<(), RunAborted> {
        let Request { method, path, .. } = request;
        self.backend.record(Event::ExternalAction { text: format!("request {method} {path}").into() });
        let mut response = http::parse_response(method, &self.backend.send_request(request).await?);
        if let Some(response) = &mut response {
            for text in response.headers.iter_mut().map(|(_, value)| value).chain([&mut response.body]) {
                *text = self.backend.to_virtual_text(text.clone());
            }
        }
        self.backend.record(Event::Response {
            step,
            method: method.as_str().into(),
            path: path.as_str().into(),
            response,
        });
        Ok(())
    }

    async fn run_together(&self, branches: &[Vec<Step>], mut next_number: u32) -> Result<(), StepInterruption> {
        let branches = branches.iter().map(|steps| {
            let first = next_number;
            next_number += steps.iter().map(Step::count_steps).sum::<u32>();
            Box::pin(self.run_branch(steps, first))
        });
        try_join_all(branches).await.map(drop)
    }

    async fn record_observation(&self, expect: &Expect, step: u32) {
        let mut files = Vec::new();
        for path in expect.files.keys() {
            files.push((path.as_str().into(), self.backend.read_file(path).await));
        }
        for (pattern, _) in expect.files.iter().filter(|(_, matcher)| !matcher.has_text_conditions()) {
            if let Some(path) = path_search::find_path(self.backend, pattern, self.platform) {
                self.backend.record(Event::PathFound { pattern: pattern.as_str().into(), path: path.into() });
            }
        }
        self.backend.record(Event::ExpectReached { step, files });
    }

    async fn run_action(&self, action: &Action) -> Result<(), RunAborted> {
        match action {
            Action::Load(id) => push_unique(self.plugins, id),
            Action::Reload(reload) => push_unique(self.plugins, &reload.id),
            Action::Unload(id) => self.plugins.borrow_mut().retain(|loaded| loaded != id),
            Action::Open(open) => push_unique(self.sessions, &open.session),
            Action::Close(session) => self.sessions.borrow_mut().retain(|open| open != session),
            _ => {}
        }
        if let Some(text) = external_steps::describe_action(action) {
            self.backend.record(Event::ExternalAction { text: text.into() });
        }
        self.backend.execute_action(action).await
    }

    async fn tear_down(&self) -> Result<(), RunAborted> {
        self.backend.record(Event::Ending);
        for id in self.plugins.take().into_iter().rev() {
            self.backend.execute_action(&Action::Unload(id)).await?;
        }
        self.backend.execute_action(&Action::Wait(CLEANUP_GRACE_MS)).await?;
        self.backend.record_file_contents(true);
        self.backend.record_leaks().await?;
        // Newest first, so that a subagent goes before its parent.
        for session in self.sessions.take().into_iter().rev() {
            self.backend.execute_action(&Action::Close(session)).await?;
        }
        self.backend.record_rearming_timers().await
    }
}

fn push_unique(names: &RefCell<Vec<String>>, name: &str) {
    let mut names = names.borrow_mut();
    if names.iter().all(|known| known != name) {
        names.push(name.to_owned());
    }
}

//! Executes a scenario's steps on the model.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::{
    agent::{self, Agent, AgentSpec, Message, Queue, StoredAgent, build_cancel_cause},
    kernel::{
        Fiber, attribute_error, get_last_plugin, get_service_ready_time, has_feature, is_unattributed, list_waits,
        record_caught_error,
    },
    leak_check,
    llm::{SCRIPTED_MODEL_NAME, Script},
    rows::Rows,
    session::message,
    shutdown,
};
use crate::{
    backend::{Backend, RunAborted, http::ClientRequest},
    engine::{JsResult, Signal, Value, get_engine, run_callback, timers, yield_microtasks, yield_now},
    hosts::Feature,
    scenario::{Action, Open, Request, Scenario, Turn},
    trace::{DisplayDuration, Event, Millis, Observation, Text},
    world::{Phase, World},
};

/// A step that takes this much virtual time is treated as deadlocked.
const STEP_TIMEOUT: Millis = 2 * 60 * 60 * 1000;
/// The services that the agent loop needs.
const AGENT_LOOP_SERVICES: [&str; 5] = ["agents", "sessions", "llm", "tools", "systemPrompt"];

pub struct ModelBackend<'a> {
    world: Rc<World>,
    rows: Rows<'a>,
    agents: RefCell<FxHashMap<String, Rc<Agent>>>,
    /// The number of steps that are waiting for the microtask queue to drain.
    queued_step_count: Cell<usize>,
    has_timer_leak: Cell<bool>,
}

/// The `open` parameters of the sessions that were open when the previous process of DSH stopped.
#[derive(Default)]
struct InterruptedSessions(RefCell<FxHashMap<String, Open>>);

impl Backend for ModelBackend<'_> {
    fn record(&self, event: Event) {
        self.world.record(event);
    }

    async fn execute_action(&self, action: &Action) -> Result<(), RunAborted> {
        self.run_step(action, self.perform(action)).await
    }

    async fn resume_session(&self, session: &str) -> Result<(), RunAborted> {
        let Some(open) = self.world.state::<InterruptedSessions>().0.borrow_mut().remove(session) else {
            return Ok(());
        };
        self.run_step(&Action::Open(open.clone()), self.resume(&open)).await
    }

    async fn send_request(&self, request: &Request) -> Result<Vec<u8>, RunAborted> {
        let mut received = Vec::new();
        let http_exchange = async {
            self.world.clock.sleep(0, Phase::Drained).await;
            super::services::send_request(&ClientRequest::new(request)).await.map(|bytes| received = bytes)
        };
        self.run_step(&Action::Request(request.clone()), http_exchange).await?;
        Ok(received)
    }

    async fn read_file(&self, path: &str) -> Option<Text> {
        self.world.read_text(path)
    }

    fn has_entry(&self, path: &str) -> bool {
        self.world.files.lstat(&self.world.paths.to_absolute(path)).is_ok()
    }

    fn list_directory(&self, directory: &str) -> Vec<(String, bool)> {
        self.world.list_directory(directory)
    }

    fn record_file_contents(&self, is_final: bool) {
        self.world.recorder.record_file_contents(self.world.clock.now(), is_final, |path| self.world.read_text(path));
    }

    async fn record_leaks(&self) -> Result<(), RunAborted> {
        super::services::stop_jobs().await;
        run_callback(|| leak_check::record_leaks().map(|has_timer_leak| self.has_timer_leak.set(has_timer_leak)));
        timers::fire_pending_timers().await;
        if get_engine().is_halted() { Err(RunAborted) } else { Ok(()) }
    }

    async fn record_rearming_timers(&self) -> Result<(), RunAborted> {
        if !self.has_timer_leak.get() {
            leak_check::record_rearming_timers().await;
        }
        if get_engine().is_halted() { Err(RunAborted) } else { Ok(()) }
    }
}

/// Describes `action` if a plugin can block it.
fn describe_awaited_step(action: &Action) -> Option<String> {
    Some(match action {
        Action::Open(Open { session, .. }) => format!("the creation of session {session}"),
        Action::Turn(Turn { session, .. }) => format!("the turn of session {session}"),
        Action::Close(session) => format!("the closing of session {session}"),
        Action::Command(command) => format!("the command {}", command.line),
        Action::Request(Request { method, path, .. }) => format!("the request {method} {path}"),
        Action::Load(id) => format!("the load of {id}"),
        Action::Unload(id) => format!("the unload of {id}"),
        Action::Configure(configure) => format!("the change of the settings of {}", configure.id),
        Action::Reload(reload) => format!("the reload of {}", reload.id),
        _ => return None,
    })
}

fn report_deadlock(step: String) {
    let waits = list_waits();
    let attribution = waits
        .iter()
        .rev()
        .map(|(attribution, _)| attribution)
        .find(|attribution| attribution.plugin.is_some())
        .cloned();
    let named = waits.into_iter().map(|(attribution, what)| match attribution.plugin {
        Some(plugin) => format!("it waits for {what} of {plugin}"),
        None => format!("it waits for {what}"),
    });
    let mut waits: Vec<_> =
        [format!("{step} has not ended after {}", DisplayDuration(STEP_TIMEOUT))].into_iter().chain(named).collect();
    waits.dedup();
    get_engine().stop(attribution.unwrap_or_else(get_last_plugin), Observation::Stuck { waits });
}

impl<'a> ModelBackend<'a> {
    pub fn new(world: Rc<World>, scenario: &'a Scenario) -> Self {
        Self {
            world,
            rows: Rows::new(&scenario.plugins),
            agents: RefCell::default(),
            queued_step_count: Cell::new(0),
            has_timer_leak: Cell::new(false),
        }
    }

    /// Runs `body`, which performs `action`, with a step's timeout and checks.
    async fn run_step(&self, action: &Action, body: impl Future<Output = JsResult<()>>) -> Result<(), RunAborted> {
        self.wait_for_microtask_drain(action).await;
        leak_check::stop_after_load_failure().await;
        get_engine().begin_step();
        if !matches!(action, Action::Load(_)) {
            self.rows.check_services();
        }
        let limit = describe_awaited_step(action)
            .map(|what| self.world.clock.schedule(STEP_TIMEOUT, Phase::Script, move || report_deadlock(what)));
        let outcome = body.await;
        limit.inspect(|&timer_key| self.world.clock.cancel(timer_key));
        run_callback(|| outcome);
        // Drain the work that the step triggered at this instant before the next step or `expect`.
        if !matches!(action, Action::Wait(_) | Action::Restart(_)) {
            self.world.clock.sleep(0, Phase::Drained).await;
        }
        leak_check::stop_after_load_failure().await;
        if get_engine().is_halted() { Err(RunAborted) } else { Ok(()) }
    }

    /// A real load or unload is a separate macrotask, so it never starts among the microtasks of another branch's step.
    /// Later branches queue behind it, which preserves their order.
    async fn wait_for_microtask_drain(&self, action: &Action) {
        if self.queued_step_count.get() > 0 || matches!(action, Action::Load(_) | Action::Unload(_) | Action::Reload(_))
        {
            self.queued_step_count.set(self.queued_step_count.get() + 1);
            self.world.clock.sleep(0, Phase::Drained).await;
            self.queued_step_count.set(self.queued_step_count.get() - 1);
        }
    }

    async fn perform(&self, action: &Action) -> JsResult<()> {
        match action {
            Action::Open(open) => self.open(open, None).await?,
            Action::Turn(turn) => self.turn(turn).await?,
            Action::Command(command) => {
                if let Some(agent) = self.find_created_agent(&command.session, "command").await {
                    super::services::run_command(&agent.session, &command.line).await;
                }
            }
            Action::Cd(cd) => {
                let to = self.world.paths.to_absolute(&cd.to);
                let change = async |agent: &Agent| agent.session.change_directory(&to, &Signal::new()).await.map(drop);
                self.apply_to_agent(&cd.session, "cd", change).await;
            }
            Action::Preset(switch) => {
                self.apply_to_agent(&switch.session, "preset", async |agent| {
                    agent.select(switch.to).await?;
                    self.record(Event::PresetSwitched {
                        session: agent.session.id.clone(),
                        to: switch.to.name().into(),
                    });
                    Ok(())
                })
                .await
            }
            Action::Cancel(session) => {
                self.apply_to_agent(session, "cancel", async |agent| {
                    self.record(Event::Cancelled { session: agent.session.id.clone() });
                    agent.cancel(build_cancel_cause("user"), false)
                })
                .await
            }
            Action::Close(session) => self.close(session).await,
            Action::Load(id) if !self.rows.load(id).await => self.record_skip("load", format!("{id} is loaded")),
            Action::Unload(id) if !self.rows.unload(id).await => {
                self.record_skip("unload", format!("{id} is not loaded"))
            }
            Action::Load(_) | Action::Unload(_) => {}
            Action::Reload(reload) => self.rows.reload(reload).await,
            Action::Restart(restart) => self.stop(restart.abrupt).await?,
            Action::Configure(configure) => {
                self.wait_for_startup().await;
                if !self.rows.configure(configure).await {
                    self.record_skip("configure", format!("{} is not loaded", configure.id));
                }
            }
            Action::Wait(duration) => self.world.clock.sleep(*duration, Phase::Script).await,
            Action::Kill(_) => {
                self.world.apply_external_step(action);
                // Otherwise a model with zero latency would always respond before the exit event is delivered.
                self.world.clock.sleep(0, Phase::Immediate).await;
            }
            external_action => self.world.apply_external_step(external_action),
        }
        Ok(())
    }

    fn record_skip(&self, verb: &str, reason: String) {
        self.record(Event::StepSkipped { action: verb.into(), reason: reason.into() });
    }

    fn find_open_agent(&self, session: &str, verb: &str) -> Option<Rc<Agent>> {
        let agent = self.agents.borrow().get(session).filter(|agent| !agent.is_closing()).cloned();
        if agent.is_none() {
            self.record_skip(verb, format!("session {session} is not open"));
        }
        agent
    }

    /// Like [`Self::find_open_agent`], but waits for a creation whose listeners may take time.
    async fn find_created_agent(&self, session: &str, verb: &str) -> Option<Rc<Agent>> {
        let agent = self.find_open_agent(session, verb)?;
        (!has_feature(Feature::AwaitedCreation) || agent.wait_for_creation().await).then_some(agent)
    }

    /// Applies a user's `change` to a session. An error is recorded and the run continues, as in DSH.
    async fn apply_to_agent(&self, session: &str, verb: &str, change: impl AsyncFnOnce(&Agent) -> JsResult<()>) {
        let Some(agent) = self.find_created_agent(session, verb).await else { return };
        match change(&agent).await {
            Err(thrown) if is_unattributed(&thrown) => self.record_skip(verb, thrown.message()),
            Err(thrown) => record_caught_error(format!("the {verb} step"), &thrown),
            Ok(()) => {}
        }
    }

    /// Waits for delayed services, since DSH opens no session before its rows have started.
    async fn wait_for_startup(&self) {
        let clock = &self.world.clock;
        while let Some(time) = AGENT_LOOP_SERVICES
            .into_iter()
            .filter_map(get_service_ready_time)
            .chain(self.rows.get_next_service_ready_time())
            .min()
        {
            clock.sleep(time.saturating_sub(clock.now()), Phase::Script).await;
            self.rows.wait_until_settled().await;
            self.rows.check_services();
        }
    }

    async fn stop(&self, is_abrupt: bool) -> JsResult<()> {
        let describe_agent = |(session, agent): (&String, &Rc<Agent>)| {
            let header = &agent.session.header;
            let [cwd, parent] = ["cwd", "parentSession"].map(|key| header[key].as_str().map(str::to_owned));
            let open = Open { session: session.clone(), cwd, preset: agent.preset(), parent };
            (!agent.is_closing()).then(|| (session.clone(), open))
        };
        let open_sessions = self.agents.borrow().iter().filter_map(describe_agent).collect();
        self.world.state::<InterruptedSessions>().0.replace(open_sessions);
        if is_abrupt {
            shutdown::stop_abruptly();
            return Ok(());
        }
        shutdown::stop_gracefully(&self.rows).await
    }

    /// DSH stores no session without events, so such a session is created again.
    async fn resume(&self, open: &Open) -> JsResult<()> {
        let stored = agent::find_stored_agent(&open.session);
        if stored.as_ref().is_some_and(|stored| stored.session.has_invalid_entry) {
            let (session, reason) = (open.session.as_str().into(), "it has an invalid entry".into());
            get_engine().stop(Default::default(), Observation::LogRefused { session, reason });
            return Ok(());
        }
        self.open(open, stored).await
    }

    async fn open(&self, open: &Open, stored: Option<Rc<StoredAgent>>) -> JsResult<()> {
        self.wait_for_startup().await;
        let id: Text = open.session.as_str().into();
        let previous = self.agents.borrow().get(&open.session).cloned();
        match previous {
            Some(previous) if previous.is_closing() => previous.dispose().await,
            Some(_) => {
                self.record_skip("open", format!("session {id} is open"));
                return Ok(());
            }
            None => {}
        }
        let parent = match &open.parent {
            Some(parent) => match self.find_created_agent(parent, "open").await {
                None => return Ok(()),
                parent => parent,
            },
            None => None,
        };
        let cwd = self.resolve_session_directory(open, parent.as_deref());
        let preset = open.preset.or_else(|| parent.as_ref()?.preset()).unwrap_or_default();
        let mut meta = json!({"cwd": cwd, "agentPreset": preset.name()});
        if let Some(parent) = &parent {
            let depth = parent.session.header["delegationDepth"].as_u64().unwrap_or_default() + 1;
            (meta["parentSession"], meta["origin"], meta["delegationDepth"]) =
                (json!(parent.session.id), "subagent".into(), depth.into());
        }
        let meta = stored.as_ref().map_or(meta, |stored| stored.session.header.clone());
        let options = Value::object().with("provider", SCRIPTED_MODEL_NAME).with("model", SCRIPTED_MODEL_NAME);
        let creator = parent.as_ref().map_or(Fiber::ROOT, |parent| parent.fiber());
        let owner = parent.clone();
        let agent = Agent::build(AgentSpec { id: id.clone(), meta, options, creator, owner })?;
        stored.iter().for_each(|stored| agent.restore(stored));
        self.agents.borrow_mut().insert(open.session.clone(), agent.clone());
        let parent = parent.map(|parent| parent.session.id.clone());
        let record_session_opened = || match stored {
            Some(_) => self.record(Event::Resumed { session: id.clone() }),
            None => self.record(Event::Opened { session: id.clone(), cwd, preset: preset.name().into(), parent }),
        };
        let setup = async {
            let result = agent.mount_preset(preset).await;
            // The promise of `setup` settles after that of the mount.
            yield_microtasks(has_feature(Feature::PresetsMountAtLoad).into()).await;
            yield_now().await;
            result
        };
        match agent.publish(setup, record_session_opened).await {
            Ok(()) => {}
            Err(thrown) if agent.is_disposal_error(&thrown) => {
                self.record(Event::ExternalAction { text: format!("skip open: session {id} was closed first").into() })
            }
            Err(thrown) => {
                let (attribution, error) = attribute_error(&thrown);
                // The error reaches the caller concurrently with any turn that a listener has started.
                yield_microtasks(1).await;
                self.world.record_observation(attribution, Observation::CreateFailed { session: id, error });
            }
        }
        Ok(())
    }

    fn resolve_session_directory(&self, open: &Open, parent: Option<&Agent>) -> Option<Text> {
        let Some(cwd) = &open.cwd else {
            let session = &parent?.session;
            return session
                .changed_directory()
                .filter(|_| has_feature(Feature::ChildInheritsDirectory))
                .or_else(|| session.cwd.clone());
        };
        let cwd = self.world.paths.to_absolute(cwd);
        // Ignore errors: a session may be opened in a directory that cannot be created or read.
        let _mkdir_result = self.world.files.make_dir_all(&cwd, 0o755);
        Some(cwd.into())
    }

    async fn turn(&self, turn: &Turn) -> JsResult<()> {
        if let Some(agent) = self.find_created_agent(&turn.session, "turn").await {
            agent.send(
                Message::new(message::from_user(turn.get_message()), Some(Script::from_turn(turn))),
                Queue::NextTurn,
                true,
            )?;
            agent.when_idle().await;
        }
        Ok(())
    }

    async fn close(&self, session: &str) {
        if let Some(agent) = self.find_open_agent(session, "close") {
            agent.dispose().await;
            self.record(Event::Closed { session: agent.session.id.clone() });
        }
    }
}

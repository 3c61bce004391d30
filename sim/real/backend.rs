//! Runs one scenario on a driver. Rust and Node alternate, so the virtual clock is stopped while Rust selects a step.

use std::{
    cell::{Cell, RefCell},
    fs,
    path::{Path, PathBuf},
    pin::pin,
    task::{Context, Poll, Waker},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tokio::{sync::oneshot, task::unconstrained};

use super::{
    Error, commands,
    driver::{Driver, DriverError, Message, Payload},
    programs::Programs,
    requirements::Requirements,
    temp_root::{TempRoot, UnsupportedReason, VIRTUAL_PATHS, remove_recursively},
};
use crate::{
    backend::{
        self, Backend, ProcessEnd, Progress, RunAborted,
        http::{self, ClientRequest},
    },
    hosts::{HostVersion, LogEntry, LogValidator},
    loader::coverage::is_measuring_coverage,
    model::schema::find_parameter_problems,
    scenario::{Action, Cd, Fault, FaultTarget, Latency, Open, Platform, Processes, Request, Scenario, Turn},
    trace::{Attribution, Event, Millis, Observation, Recorder, Text, Trace},
    world::{Env, Errno},
};

/// The limit on the virtual duration of a step. For `wait`, it is added to the requested duration.
const MAX_STEP_DURATION: Millis = 2 * 60 * 60 * 1000;

/// The arguments of built-in tools that name a file.
const TOOL_PATH_ARGUMENTS: [(&str, &str); 6] = [
    ("read", "file_path"),
    ("write", "file_path"),
    ("edit", "file_path"),
    ("bash", "workdir"),
    ("grep", "path"),
    ("glob", "path"),
];

/// Returns the trace, and whether `driver` can take another run. That requires `reuse`.
pub(super) async fn run_scenario(
    driver: &mut Driver,
    scenario: &Scenario,
    requirements: &Requirements,
    reuse: bool,
) -> Result<(Trace, bool), Error> {
    driver.temp_root.reset().map_err(Error::with_operation("prepare the run's directory"))?;
    let mut env = Env::with_defaults(&VIRTUAL_PATHS);
    env.extend(&scenario.env);
    let backend = RealBackend {
        host: HostVersion::find_latest_up_to(driver.version).unwrap_or(HostVersion::ALL[0]),
        temp_root: driver.temp_root.clone(),
        programs: Programs::new(scenario, &env, &driver.launcher).into(),
        session_directories: RefCell::default(),
        recorder: Recorder::default(),
        now: Cell::default(),
        queued_commands: RefCell::default(),
        completion_senders: RefCell::default(),
        received_bytes: RefCell::default(),
    };
    let mut start_params = match backend.prepare_run(scenario, &env, &driver.spill_directory) {
        Ok(start_params) => start_params,
        Err(reason) => {
            backend.report_unsupported(reason);
            return Ok((backend.recorder.finish(), false));
        }
    };
    (start_params["version"], start_params["requirements"]) = (json!(driver.version.to_string()), json!(requirements));
    start_params["sessionCookie"] = json!(http::SESSION_COOKIE);
    start_params["cleanupGrace"] = json!(backend::CLEANUP_GRACE_MS);
    let progress = Progress::default();
    loop {
        let run = async {
            backend.execute_command("start", start_params.clone()).await;
            let result = backend::run_scenario(&backend, scenario, &progress).await;
            backend.recorder.close();
            if is_measuring_coverage() {
                backend.execute_command("reportCoverage", Value::Null).await;
            }
            if reuse && result == Ok(ProcessEnd::Finished) {
                backend.execute_command("finish", Value::Null).await;
            }
            result
        };
        match backend.exchange_messages(driver, run).await? {
            Ok(ProcessEnd::Restarting) => driver.respawn().map_err(Error::with_operation("restart the real DSH"))?,
            result => return Ok((backend.recorder.finish(), reuse && result.is_ok())),
        }
        backend.recorder.reopen();
    }
}

struct RealBackend {
    /// The modelled host whose log format this DSH is taken to have.
    host: HostVersion,
    temp_root: TempRoot,
    programs: RefCell<Programs>,
    /// The real directory of each session that has one.
    session_directories: RefCell<FxHashMap<String, PathBuf>>,
    recorder: Recorder,
    now: Cell<Millis>,
    queued_commands: RefCell<Vec<Value>>,
    /// The completion sender of each command, indexed by command id.
    completion_senders: RefCell<Vec<Option<oneshot::Sender<()>>>>,
    /// The response of each `request` command, by command id.
    received_bytes: RefCell<FxHashMap<usize, Vec<u8>>>,
}

impl RealBackend {
    async fn exchange_messages(
        &self,
        driver: &mut Driver,
        run: impl Future<Output = Result<ProcessEnd, RunAborted>>,
    ) -> Result<Result<ProcessEnd, RunAborted>, Error> {
        // `run` is polled once after each command, so Tokio's cooperative budget must not suspend it.
        let mut run = pin!(unconstrained(run));
        let mut log_validators = FxHashMap::<_, LogValidator>::default();
        loop {
            if let Poll::Ready(result) = run.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return Ok(result);
            }
            driver.send(&self.queued_commands.take()).await;
            let fatal_observation = loop {
                let Message { virtual_time, payload } = match driver.receive().await {
                    Ok(message) => message,
                    Err(DriverError::Exited(stderr)) if !driver.has_booted => return Err(Error::Boot(stderr)),
                    Err(DriverError::Exited(stderr)) => {
                        break Some(build_unsupported_observation(format!("a run that ends Node {stderr}")));
                    }
                    Err(DriverError::Timeout(_)) if !driver.has_booted => {
                        return Err(Error::Boot("it timed out".into()));
                    }
                    Err(DriverError::Timeout(timeout)) => {
                        break Some(Observation::Exhausted { budget: format!("{}s of real time", timeout.as_secs()) });
                    }
                };
                self.now.set(self.now.get().max(virtual_time));
                match payload {
                    Payload::Event(event) if self.is_consecutive_file_write(&event) => {}
                    Payload::Event(event) => self.record(event),
                    Payload::Schema { attribution, name, parameters } => {
                        for problem in find_parameter_problems(&name, parameters.as_ref()) {
                            let observation = Observation::BadToolSchema { tool: name.clone(), problem };
                            self.record(Event::Observation { attribution: attribution.clone(), observation });
                        }
                    }
                    Payload::ResponseBytes { id, base64 } => {
                        self.received_bytes.borrow_mut().insert(id, BASE64_STANDARD.decode(base64).unwrap_or_default());
                    }
                    Payload::LogEntry { session, attribution, kind, is_known, is_replacement, data, surface } => {
                        let (get_data, get_surface) = (&|| data.clone(), &|| surface.clone());
                        let entry = LogEntry { kind: &kind, is_known, is_replacement, get_data, get_surface };
                        if let Some(defect) =
                            log_validators.entry(session).or_default().find_validation_error(self.host, &entry)
                        {
                            self.record(Event::InvalidEntryLogged { attribution, defect: defect.into() });
                        }
                    }
                    Payload::Done(id) => {
                        self.completion_senders.borrow_mut()[id].take().map(|sender| sender.send(()));
                        break None;
                    }
                    Payload::Stopped => return Ok(Err(RunAborted)),
                    Payload::Requires(missing) => {
                        driver.missing = Some(missing);
                        return Ok(Err(RunAborted));
                    }
                    Payload::Failed(error) if !driver.has_booted => return Err(Error::Boot(error)),
                    Payload::Failed(error) => {
                        break Some(build_unsupported_observation(format!(
                            "a step that the real DSH rejects: {error}"
                        )));
                    }
                    Payload::ProcessStarted(_)
                    | Payload::ProcessExited(_)
                    | Payload::Heartbeat
                    | Payload::InspectorListening(_) => {}
                }
            };
            if let Some(observation) = fatal_observation {
                return Ok(Err(self.stop_run(observation)));
            }
        }
    }

    /// Consecutive writes to one file are recorded as one event.
    fn is_consecutive_file_write(&self, event: &Event) -> bool {
        matches!(event, Event::Wrote { .. })
            && self.recorder.borrow_trace().entries.last().is_some_and(|last| last.event == *event)
    }

    async fn execute_command(&self, command: &str, params: Value) {
        let (sender, receiver) = oneshot::channel();
        let id = self.completion_senders.borrow().len();
        self.completion_senders.borrow_mut().push(Some(sender));
        let timeout = params.as_u64().unwrap_or(0).saturating_add(MAX_STEP_DURATION);
        self.queued_commands
            .borrow_mut()
            .push(json!({"id": id, "command": command, "params": params, "timeout": timeout}));
        receiver.await.expect("the sender outlives the run");
    }

    fn stop_run(&self, observation: Observation) -> RunAborted {
        self.record(Event::Observation { attribution: Attribution::default(), observation });
        RunAborted
    }

    fn report_unsupported(&self, reason: UnsupportedReason) -> RunAborted {
        self.stop_run(build_unsupported_observation(reason))
    }

    fn prepare_run(&self, scenario: &Scenario, env: &Env, spill_directory: &str) -> Result<Value, UnsupportedReason> {
        let is_supported =
            |platform| platform == Platform::Linux || (platform == Platform::Darwin && cfg!(target_os = "macos"));
        if !is_supported(scenario.platform) {
            return Err(format!("the platform {}", scenario.platform.name()));
        }
        self.temp_root.write_files(VIRTUAL_PATHS.workspace, &scenario.files, 0)?;
        self.programs.borrow_mut().install(&self.temp_root, &scenario.programs)?;
        let mut start_params = commands::build_start_params(scenario, env, &self.temp_root, spill_directory)?;
        start_params["fileLatencies"] = json!(scenario.latency.0.get(Latency::FS).map_or(&[0][..], Vec::as_slice));
        let [workspace, dsh_home] = [VIRTUAL_PATHS.workspace, &VIRTUAL_PATHS.to_absolute("~/.dsh")]
            .map(|path| self.temp_root.to_real_path(path));
        start_params["directories"] = json!({"workspace": workspace, "dshHome": dsh_home});
        Ok(start_params)
    }

    /// Executes the Rust part of `action`. Returns the name and parameters of the driver command for the rest.
    fn prepare_command(&self, action: &Action) -> Result<(&'static str, Value), UnsupportedReason> {
        let temp_root = &self.temp_root;
        let to_flush_command = |()| ("flush", Value::Null);
        let remove = |action: &str, target: &str, real_path: PathBuf| {
            if real_path.symlink_metadata().is_err() {
                let reason = Errno::NoEntry.description().into();
                self.record(Event::StepFailed { action: action.into(), target: target.into(), reason });
            }
            remove_recursively(&real_path).map(to_flush_command).map_err(|error| format!("removing a file: {error}"))
        };
        Ok(match action {
            Action::Write(files) => {
                temp_root.write_files(VIRTUAL_PATHS.workspace, files, self.now.get()).map(to_flush_command)?
            }
            Action::Remove(path) => remove("remove", path, self.resolve_workspace_path(path)?)?,
            Action::Install(programs) => {
                self.programs.borrow_mut().install(temp_root, programs).map(to_flush_command)?
            }
            Action::Uninstall(name) => {
                remove("uninstall", name, self.programs.borrow().get_program_path(temp_root, name)?)?
            }
            Action::Fail(fault) => ("fail", self.serialize_fault(fault)?),
            Action::Cd(cd) => ("cd", self.change_directory(cd)?),
            Action::Together(_) | Action::Expect(_) | Action::Request(_) => {
                unreachable!("the step interpreter executes these actions")
            }
            Action::Open(open) => ("open", self.prepare_open_session_params(open)?),
            Action::Turn(turn) => {
                ("turn", self.check_turn_paths(turn).map(|()| commands::serialize_turn(turn, temp_root))?)
            }
            Action::Command(command) => {
                ("command", json!({"session": command.session, "line": temp_root.to_real_text(&command.line)}))
            }
            Action::Preset(switch) => ("preset", json!({"session": switch.session, "to": switch.to})),
            Action::Cancel(session) => ("cancel", json!({"session": session})),
            Action::Close(session) => ("close", json!({"session": session})),
            Action::Kill(target) => ("kill", self.serialize_process_filter(target)?),
            Action::Freeze(target) => ("freeze", self.serialize_process_filter(target)?),
            Action::Load(id) => ("load", json!({"id": id})),
            Action::Unload(id) => ("unload", json!({"id": id})),
            Action::Reload(reload) => (
                "reload",
                commands::with_config(
                    json!({"id": reload.id, "fresh": reload.fresh}),
                    reload.config.as_ref(),
                    temp_root,
                ),
            ),
            Action::Restart(restart) => {
                ("stop", json!({"isAbrupt": restart.abrupt, "timeout": backend::SHUTDOWN_TIMEOUT_MS}))
            }
            Action::Configure(configure) => {
                let params = json!({"id": configure.id, "namespace": configure.namespace});
                ("configure", commands::with_config(params, Some(&json!(configure.settings)), temp_root))
            }
            Action::Wait(millis) => ("wait", json!(millis)),
        })
    }

    fn resolve_workspace_path(&self, path: &str) -> Result<PathBuf, UnsupportedReason> {
        self.temp_root.resolve_path(VIRTUAL_PATHS.workspace, path)
    }

    /// Returns the real path of the scenario path `path`, unless it resolves outside the root.
    fn resolve_path_inside_root(&self, path: &str) -> Option<PathBuf> {
        let real_path = PathBuf::from(self.temp_root.to_real_path(&VIRTUAL_PATHS.to_absolute(path)));
        self.temp_root.check_inside_root(&real_path, path).ok().map(|()| real_path)
    }

    fn read_text(&self, real_path: &Path) -> Option<Text> {
        Some(self.temp_root.to_virtual_text(&String::from_utf8_lossy(&fs::read(real_path).ok()?)).into())
    }

    fn prepare_open_session_params(
        &self,
        Open { session, cwd, preset, parent }: &Open,
    ) -> Result<Value, UnsupportedReason> {
        let mut session_directories = self.session_directories.borrow_mut();
        let cwd = cwd.as_deref().map(|cwd| self.resolve_workspace_path(cwd)).transpose()?;
        // If a file has that path, the session gets a working directory that cannot be entered.
        drop(cwd.as_ref().map(fs::create_dir_all));
        match cwd.clone().or_else(|| session_directories.get(parent.as_ref()?).cloned()) {
            Some(directory) => session_directories.insert(session.clone(), directory),
            None => session_directories.remove(session),
        };
        Ok(json!({"session": session, "cwd": cwd, "preset": preset, "parent": parent}))
    }

    fn change_directory(&self, cd: &Cd) -> Result<Value, UnsupportedReason> {
        let directory = self.resolve_workspace_path(&cd.to)?;
        if directory.is_dir() {
            self.session_directories.borrow_mut().insert(cd.session.clone(), directory.clone());
        }
        Ok(json!({"session": cd.session, "to": directory}))
    }

    /// Fails if a call in `turn` gives a built-in tool a path outside the root.
    fn check_turn_paths(&self, turn: &Turn) -> Result<(), UnsupportedReason> {
        let directory = self.session_directories.borrow().get(&turn.session).cloned();
        let directory = directory.unwrap_or_else(|| self.temp_root.to_real_path(VIRTUAL_PATHS.host).into());
        for call in turn.calls() {
            let argument = TOOL_PATH_ARGUMENTS.iter().find(|(tool, _)| *tool == call.tool);
            let Some(path) = argument.and_then(|(_, name)| call.arguments[name].as_str()) else { continue };
            self.temp_root.resolve_path(&self.temp_root.to_virtual_text(&directory.to_string_lossy()), path)?;
            self.temp_root.check_inside_root(&directory.join(Path::new(&self.temp_root.to_real_text(path))), path)?;
        }
        Ok(())
    }

    fn serialize_fault(&self, Fault { target, code, lasts }: &Fault) -> Result<Value, UnsupportedReason> {
        let errno = Errno::from_code(code).unwrap_or(Errno::Unknown);
        let mut params = json!({"code": errno.code(), "description": errno.description(), "duration": lasts});
        match target {
            FaultTarget::File(path) => params["file"] = json!(self.resolve_workspace_path(path)?),
            FaultTarget::Spawn(name) => params["spawn"] = json!(self.temp_root.to_real_text(name)),
        }
        Ok(params)
    }

    fn serialize_process_filter(&self, Processes { program, cwd }: &Processes) -> Result<Value, UnsupportedReason> {
        let cwd = cwd.as_deref().map(|cwd| self.resolve_workspace_path(cwd)).transpose()?;
        Ok(json!({"program": program, "cwd": cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd))}))
    }
}

impl Backend for RealBackend {
    fn record(&self, event: Event) {
        self.recorder.record(self.now.get(), event);
    }

    async fn execute_action(&self, action: &Action) -> Result<(), RunAborted> {
        let (command, params) = self.prepare_command(action).map_err(|reason| self.report_unsupported(reason))?;
        self.execute_command(command, params).await;
        Ok(())
    }

    async fn resume_session(&self, session: &str) -> Result<(), RunAborted> {
        self.execute_command("resume", json!({"session": session})).await;
        Ok(())
    }

    async fn send_request(&self, request: &Request) -> Result<Vec<u8>, RunAborted> {
        let mut real_request = request.clone();
        for text in real_request.body.iter_mut().chain(real_request.headers.values_mut()) {
            *text = self.temp_root.to_real_text(text);
        }
        if let Some((path, query)) = request.path.split_once('?') {
            let decoded_query = query.replace("%2F", "/");
            let real_query = self.temp_root.to_real_text(&decoded_query);
            if real_query != decoded_query {
                real_request.path = format!("{path}?{real_query}");
            }
        }
        let command_id = self.completion_senders.borrow().len();
        let params = json!({
            "id": format!("{} {}", request.method, request.path),
            "commandId": command_id,
            "streamTimeout": http::STREAM_TIMEOUT,
            "request": ClientRequest::new(&real_request),
        });
        self.execute_command("request", params).await;
        Ok(self.received_bytes.borrow_mut().remove(&command_id).unwrap_or_default())
    }

    fn to_virtual_text(&self, text: Text) -> Text {
        self.temp_root.to_virtual_text(&text).into()
    }

    async fn read_file(&self, path: &str) -> Option<Text> {
        let real_path = self.resolve_workspace_path(path).map_err(|reason| self.report_unsupported(reason)).ok()?;
        self.read_text(&real_path)
    }

    fn has_entry(&self, path: &str) -> bool {
        self.resolve_workspace_path(path).is_ok_and(|real_path| real_path.symlink_metadata().is_ok())
    }

    fn list_directory(&self, directory: &str) -> Vec<(String, bool)> {
        let entries = self.resolve_path_inside_root(directory).and_then(|real_path| fs::read_dir(real_path).ok());
        let describe = |entry: fs::DirEntry| {
            (entry.file_name().to_string_lossy().into_owned(), entry.file_type().is_ok_and(|kind| kind.is_dir()))
        };
        let mut entries: Vec<_> = entries.into_iter().flatten().flatten().map(describe).collect();
        entries.sort();
        entries
    }

    fn record_file_contents(&self, is_final: bool) {
        self.recorder.record_file_contents(self.now.get(), is_final, |path| {
            self.read_text(&self.resolve_path_inside_root(path).filter(|real_path| real_path.is_file())?)
        });
    }

    async fn record_leaks(&self) -> Result<(), RunAborted> {
        self.execute_command("checkLeaks", Value::Null).await;
        Ok(())
    }

    async fn record_rearming_timers(&self) -> Result<(), RunAborted> {
        let params = json!({
            "rounds": backend::TIMER_REARM_SAMPLE_COUNT,
            "threshold": backend::TIMER_REARM_LEAK_THRESHOLD,
            "interval": backend::TIMER_REARM_SAMPLE_INTERVAL_MS,
        });
        self.execute_command("checkRearmingTimers", params).await;
        Ok(())
    }
}

fn build_unsupported_observation(api: String) -> Observation {
    Observation::Unsupported { api: api.trim_end().into() }
}

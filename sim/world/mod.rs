//! The simulated operating system of a run: clock, random generator, files, processes and network.

mod clock;
mod directories;
mod env;
mod errno;
mod external_steps;
mod files;
mod http;
mod path;
mod process;
mod random;
mod script;
mod usage;

use std::{
    any::{Any, TypeId},
    cell::{Cell, RefCell},
    rc::Rc,
};

use rustc_hash::FxHashMap;

use crate::{
    scenario::{Latency, Scenario},
    trace::{Attribution, Entry, Event, Observation, Recorder, Text},
};
pub use clock::{Checkpoint, Clock, Phase, START_UNIX_MS, TimerKey};
pub use directories::Paths;
pub use env::Env;
pub use errno::Errno;
pub use files::{Bytes, ChangeKind, Content, DirEntry, EXECUTE, FileKind, Files, OpenFile, OpenMode, Stat, WRITE};
pub use http::Http;
pub use path::PathStyle;
pub use process::{Command, ExitStatus, Process, ProcessEvent, Signal, SpawnError, SpawnOptions};
pub use random::Random;
pub use script::{Channel, Effect, Interpreter, Invocation};

/// The id of the first process of DSH. Those of its children count up from it.
pub const HOST_PID: u32 = 4000;

const MAX_MISSING_PATHS: usize = 64;

type WriteHook = Rc<dyn Fn(&Attribution, &str)>;

pub struct World {
    pub clock: Rc<Clock>,
    pub recorder: Recorder,
    pub paths: Paths,
    pub files: Files,
    /// The host's own environment.
    pub env: RefCell<Env>,
    pub random: Random,
    pub http: Http,
    /// For the asynchronous operations on `files`.
    pub latency: Latency,
    /// Whether an asynchronous `writeFile` leaves the file empty until it completes.
    pub splits_writes: bool,
    programs: process::Programs,
    table: process::ProcessTable,
    faults: RefCell<Vec<external_steps::Fault>>,
    write_hook: RefCell<Option<WriteHook>>,
    plugins_with_side_effects: RefCell<Vec<Text>>,
    restart_count: Cell<u32>,
    states: RefCell<FxHashMap<TypeId, Rc<dyn Any>>>,
    missing_paths: RefCell<Vec<String>>,
}

impl World {
    pub fn new(scenario: &Scenario, seed: u64) -> Self {
        let (clock, paths) = (Rc::<Clock>::default(), Paths::new(scenario.platform));
        let mut env = Env::with_defaults(&paths);
        env.extend(&scenario.env);
        let world = Self {
            files: Files::new(paths.style, scenario.platform.ignores_case(), paths.host.into(), clock.clone()),
            programs: process::Programs::new(scenario, paths.style, &env),
            table: process::ProcessTable::default(),
            clock,
            recorder: Recorder::default(),
            paths,
            env: env.into(),
            random: Random::new(seed),
            latency: scenario.latency.clone(),
            splits_writes: scenario.settings.split_writes,
            http: Http(scenario.http.clone()),
            faults: RefCell::default(),
            write_hook: RefCell::default(),
            plugins_with_side_effects: RefCell::default(),
            restart_count: Cell::default(),
            states: RefCell::default(),
            missing_paths: RefCell::default(),
        };
        for directory in [world.paths.workspace, world.paths.home, world.paths.host, world.paths.temp] {
            world.files.put(directory, Content::Directory).expect("an empty disk takes any directory");
        }
        world.create_scenario_files(world.paths.workspace, &scenario.files);
        world.install_programs(&scenario.programs);
        world
    }

    /// State that one module keeps across restarts of DSH. It must hold no JS value.
    pub fn state<T: Default + 'static>(&self) -> Rc<T> {
        let state = self.states.borrow_mut().entry(TypeId::of::<T>()).or_insert_with(|| Rc::new(T::default())).clone();
        state.downcast().expect("the key is the type of the value")
    }

    /// The id of the current process of DSH.
    pub fn get_host_pid(&self) -> u32 {
        // Far from the ids of the children.
        HOST_PID + self.restart_count.get() * 100_000
    }

    /// Prepares for another process of DSH, after [`Self::shut_down`].
    pub fn prepare_restart(&self, scenario: &Scenario) {
        self.restart_count.update(|count| count + 1);
        let mut env = Env::with_defaults(&self.paths);
        env.extend(&scenario.env);
        self.env.replace(env);
        self.plugins_with_side_effects.take();
        self.recorder.reopen();
    }

    pub fn record(&self, event: Event) {
        self.recorder.record(self.clock.now(), event);
    }

    /// Records `event`, unless it equals the last entry and has the same time.
    pub fn record_unless_repeated(&self, event: Event) {
        let now = self.clock.now();
        if self.recorder.borrow_trace().entries.last().is_none_or(|last| last.at != now || last.event != event) {
            self.record(event);
        }
    }

    pub fn record_observation(&self, attribution: Attribution, observation: Observation) {
        self.record(Event::Observation { attribution, observation });
    }

    /// Records the first side effect of the plugin of `attribution`.
    pub fn record_side_effect(&self, attribution: &Attribution) {
        let mut plugins = self.plugins_with_side_effects.borrow_mut();
        if let Some(plugin) = attribution.plugin.as_ref().filter(|plugin| !plugins.contains(plugin)) {
            plugins.push(plugin.clone());
            self.record(Event::SideEffect { plugin: plugin.clone() });
        }
    }

    /// Records the first [`MAX_MISSING_PATHS`] distinct paths that a plugin's operation did not find.
    pub fn record_missing_path(&self, path: &str) {
        let mut missing_paths = self.missing_paths.borrow_mut();
        if missing_paths.len() < MAX_MISSING_PATHS && missing_paths.iter().all(|known| known != path) {
            missing_paths.push(path.into());
            self.record(Event::PathMissing { path: self.paths.style.resolve(self.paths.host, path).into() });
        }
    }

    /// Sets `hook`, which is called synchronously with each real path that a plugin creates, changes or removes.
    pub fn set_write_hook(&self, hook: impl Fn(&Attribution, &str) + 'static) {
        self.write_hook.replace(Some(Rc::new(hook)));
    }

    pub fn record_plugin_write(&self, attribution: &Attribution, path: &str) {
        let Some(plugin) = attribution.plugin.clone() else { return };
        // Consecutive writes to one file are recorded once.
        let event = Event::Wrote { plugin, path: path.into() };
        let is_missing_path_entry = |entry: &Entry| matches!(entry.event, Event::PathMissing { .. });
        if self
            .recorder
            .borrow_trace()
            .entries
            .iter()
            .rfind(|entry| !is_missing_path_entry(entry))
            .is_none_or(|last| last.event != event)
        {
            self.record(event);
        }
        let hook = self.write_hook.borrow().clone();
        if let Some(hook) = hook {
            hook(attribution, path);
        }
    }

    /// Drops all stored callbacks, so that none outlives the run.
    pub fn shut_down(&self) {
        self.clock.clear();
        self.table.clear();
        self.files.drop_watchers();
        drop(self.write_hook.take());
    }
}

impl Default for World {
    fn default() -> Self {
        Self::new(&Scenario::default(), 0)
    }
}

//! [`Scenario`], and the types of its top-level keys.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Reply, Rule, RuleMatch, Script, Sources, Span, Spanned, Step, StepIterator};
use crate::{
    hosts::{HostId, HostRange, HostVersion, is_admitted, select_modelled_hosts},
    trace::Millis,
};

/// A test of DSH plugins. Paths in the simulated world are kept as written: relative to `/ws`, or starting with `~`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub sources: Sources,
    pub description: String,
    /// The modelled hosts that it runs on, oldest first. Empty if it runs only on a real DSH.
    pub hosts: Vec<HostVersion>,
    /// The items of the `hosts` key, where they say more than [`Self::hosts`]. They are ignored if they contradict it.
    pub host_ranges: Vec<HostRange>,
    pub plugins: Vec<Plugin>,
    pub platform: Platform,
    pub settings: Settings,
    pub files: Files,
    pub env: IndexMap<String, String>,
    pub programs: IndexMap<String, Script>,
    pub shell: IndexMap<String, Script>,
    /// The default stub for any program, shell command or arguments without a script.
    pub unscripted: Option<Script>,
    pub latency: Latency,
    pub services: IndexMap<String, Availability>,
    pub http: IndexMap<String, HttpReply>,
    /// Replies to a plugin's own model calls, in order.
    pub llm: Vec<Reply>,
    pub steps: Vec<Step>,
    pub findings: Vec<Spanned<RuleMatch>>,
    pub allow: Vec<Spanned<RuleMatch>>,
    pub snapshot: bool,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            sources: Sources::default(),
            description: String::new(),
            hosts: HostVersion::ALL.to_vec(),
            host_ranges: Vec::new(),
            plugins: Vec::new(),
            platform: Platform::default(),
            settings: Settings::default(),
            files: Files::default(),
            env: IndexMap::new(),
            programs: IndexMap::new(),
            shell: IndexMap::new(),
            unscripted: None,
            latency: Latency::default(),
            services: IndexMap::new(),
            http: IndexMap::new(),
            llm: Vec::new(),
            steps: Vec::new(),
            findings: Vec::new(),
            allow: Vec::new(),
            snapshot: true,
        }
    }
}

impl Scenario {
    /// Every step with its number in trace events: depth first from 0, a `together` before its branches.
    pub fn iter_steps(&self) -> impl Iterator<Item = (u32, &Step)> {
        (0..).zip(StepIterator::new(&self.steps))
    }

    /// The items of the `hosts` key. Empty if the scenario runs on every host.
    pub fn get_host_ranges(&self) -> Vec<HostRange> {
        if select_modelled_hosts(&self.host_ranges) == self.hosts {
            return self.host_ranges.clone();
        }
        self.hosts.iter().map(|&host| HostId::Model(host).into()).collect()
    }

    pub fn set_host_ranges(&mut self, ranges: Vec<HostRange>) {
        self.hosts = select_modelled_hosts(&ranges);
        let are_modelled_names = ranges.iter().all(|range| range.as_str().parse::<HostVersion>().is_ok());
        self.host_ranges = if are_modelled_names && self.hosts != HostVersion::ALL { Vec::new() } else { ranges };
    }

    /// Whether the scenario runs on `host`.
    pub fn admits(&self, host: HostId) -> bool {
        match host {
            HostId::Model(host) => self.hosts.contains(&host),
            HostId::Real(_) => is_admitted(&self.get_host_ranges(), host),
        }
    }

    /// Adds `no-effect` to `allow`. A generated scenario may have steps that match nothing.
    pub(crate) fn allow_no_effect(&mut self) {
        if !self.is_no_effect_allowed() {
            self.allow.push(RuleMatch::from(Rule::NoEffect).into());
        }
    }

    /// Whether `allow` has `no-effect` without conditions.
    pub(crate) fn is_no_effect_allowed(&self) -> bool {
        self.allow.iter().any(|item| item.value == Rule::NoEffect.into())
    }

    /// The presets that its plugins and steps name.
    pub fn list_presets(&self) -> Vec<Preset> {
        let step_presets = self.iter_steps().filter_map(|(_, step)| match &step.action {
            Action::Open(open) => open.preset,
            Action::Preset(switch) => Some(switch.to),
            _ => None,
        });
        self.plugins.iter().filter_map(|plugin| plugin.preset).chain(step_presets).collect()
    }

    /// Gives `preset` to each `open` step that names none. A subagent still inherits the preset of its parent.
    pub fn set_default_preset(&mut self, preset: Preset) {
        let mut pending: Vec<_> = self.steps.iter_mut().collect();
        while let Some(step) = pending.pop() {
            match &mut step.action {
                Action::Open(open) if open.parent.is_none() => open.preset = open.preset.or(Some(preset)),
                Action::Together(branches) => pending.extend(branches.iter_mut().flatten()),
                _ => {}
            }
        }
    }

    pub fn find_plugin(&self, id: &str) -> Option<&Plugin> {
        self.plugins.iter().find(|plugin| plugin.id == id)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plugin {
    pub place: Span,
    pub id: String,
    /// The span of the `id` key's value. It is the default span if the id is derived from the path.
    pub id_span: Span,
    pub path: PluginPath,
    pub config: Option<Value>,
    /// If false, it waits for a `load` step.
    pub loaded: bool,
    /// The `in` key: the preset to mount it in.
    pub preset: Option<Preset>,
    /// Services to inject in addition to those that the plugin declares.
    pub inject: Vec<String>,
    /// Whether it is loaded even on a host that its `package.json` excludes.
    pub exempt: bool,
}

impl Plugin {
    /// A plugin that is loaded at the start, with the default id and no config.
    pub fn new(path: PluginPath) -> Self {
        Self {
            place: Span::default(),
            id: path.default_id(),
            id_span: Span::default(),
            path,
            config: None,
            loaded: true,
            preset: None,
            inject: Vec::new(),
            exempt: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PluginPath {
    /// An absolute path to a package directory or an entry file.
    Local(PathBuf),
    /// An npm package name, to be resolved from the absolute directory `from`.
    Package { name: String, from: PathBuf },
}

impl PluginPath {
    /// The directory's name or the file's stem.
    pub fn default_id(&self) -> String {
        match self {
            Self::Local(path) => {
                let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
                name.unwrap_or_default().to_string_lossy().into_owned()
            }
            Self::Package { name, .. } => name.rsplit('/').next().unwrap_or(name).to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    #[default]
    Linux,
    Darwin,
    Win32,
}

impl Platform {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Darwin => "darwin",
            Self::Win32 => "win32",
        }
    }

    pub fn ignores_case(self) -> bool {
        self != Self::Linux
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    #[default]
    Standard,
    Minimal,
    /// Programmatic tool calling: the model calls tools from code that it passes to `run_code`.
    Ptc,
}

impl Preset {
    pub const ALL: [Self; 3] = [Self::Standard, Self::Minimal, Self::Ptc];

    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Minimal => "minimal",
            Self::Ptc => "ptc",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|preset| preset.name() == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// `None` leaves DSH's default.
    pub max_parallel_tool_calls: Option<u32>,
    pub layout: Layout,
    /// Whether an asynchronous `writeFile` leaves the file empty until it completes, as it can in Node.
    pub split_writes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    #[default]
    Presets,
    Global,
}

pub type Files = IndexMap<String, FileSpec>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileSpec {
    Text(String),
    Dir {
        unreadable: bool,
    },
    Symlink(String),
    /// `text` repeated `times` times, with `{n}` counting from 1. [`FileSpec::expand_repeat`] expands it.
    Repeat {
        text: String,
        times: u32,
    },
    /// A copy of the real file or directory at this absolute path.
    From(PathBuf),
}

impl FileSpec {
    /// The content of a [`FileSpec::Repeat`].
    pub fn expand_repeat(text: &str, times: u32) -> String {
        use std::fmt::Write;
        let text_segments: Vec<&str> = text.split("{n}").collect();
        let mut content = String::with_capacity(text.len() * times as usize);
        for n in 1..=times {
            content.push_str(text_segments[0]);
            for piece in &text_segments[1..] {
                write!(content, "{n}{piece}").expect("a String accepts any write");
            }
        }
        content
    }
}

/// How long each use of a built-in tool, of `model` or of `fs` takes. No list is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latency(pub IndexMap<String, Vec<Millis>>);

impl Latency {
    pub const MODEL: &str = "model";
    /// A plugin's asynchronous file operations.
    pub const FS: &str = "fs";
    /// Everything that has a latency.
    pub const NAMES: [&str; 10] =
        [Self::MODEL, Self::FS, "read", "write", "edit", "apply_patch", "bash", "grep", "glob", "working_directory"];

    /// Whether `name` is that of a built-in tool.
    pub fn is_tool(name: &str) -> bool {
        name != Self::MODEL && name != Self::FS && Self::NAMES.contains(&name)
    }

    /// The latency of the call of `name` with the zero-based `call_index`.
    pub fn get_duration(&self, name: &str, call_index: usize) -> Millis {
        let listed = self.0.get(name).and_then(|values| values.get(call_index).or(values.last()));
        listed.copied().unwrap_or(if name == Self::MODEL || name == Self::FS { 0 } else { 10 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Absent,
    After(Millis),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpReply {
    pub status: u16,
    pub headers: IndexMap<String, String>,
    pub body: String,
    pub takes: Millis,
}

impl Default for HttpReply {
    fn default() -> Self {
        Self { status: 200, headers: IndexMap::new(), body: String::new(), takes: 10 }
    }
}

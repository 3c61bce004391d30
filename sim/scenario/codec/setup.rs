//! The keys at the top of a scenario.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Codec, Definitions,
    collection::{List, MapCodec, OneOrMore, WithSpan, read_entry},
    record::{FromRecord, Key, Record, RecordCodec, key},
    scalar::{BoundedInteger, Duration, EnumCodec, Json, KeywordEnum, Name, Positive, Text, read_scalar},
    script::{FilesCodec, Program},
};
use crate::{
    hosts::{HOST_NAMES, HostRange, HostRangeError},
    scenario::{
        Availability, HttpReply, Latency, Layout, Platform, Plugin, PluginPath, Preset, Reply, Rule, RuleMatch,
        Scenario, Settings, Step,
        reader::{Reader, quote_text},
        suggest::format_choices,
        tree::{Kind, Node},
    },
    trace::Millis,
};

impl Record for Scenario {
    const NAME: &str = "scenario";
    const KEYS: &[Key<Self>] = &[
        key!("description", description: Text, "One sentence on what the scenario shows."),
        // Includes are merged in before any key is read.
        Key {
            name: "include",
            description: "Files merged in first: maps merge by key, lists are joined, and this file's scalars win.",
            read: |_, _, _| {},
            write: |_, _, _| None,
            schema: OneOrMore::<Text>::schema,
        },
        Key {
            name: "hosts",
            description: "The DSH versions to run on: host names, DSH tags or semver ranges. Default: all.",
            read: |scenario, entry, reader| {
                if let Some(ranges) = read_entry::<HostRangesCodec>(entry, reader) {
                    scenario.set_host_ranges(ranges);
                }
            },
            write: |scenario, _, directory| {
                let ranges = scenario.get_host_ranges();
                (!ranges.is_empty()).then(|| HostRangesCodec::write(&ranges, directory))
            },
            schema: HostRangesCodec::schema,
        },
        key!("plugins", plugins: List<RecordCodec<Plugin>>, "The plugins under test, loaded in order."),
        key!("platform", platform: EnumCodec<Platform>, "The simulated operating system. Default: linux."),
        key!("settings", settings: Settings, "DSH's own settings."),
        key!("files", files: FilesCodec, "The simulated files, by path. Relative paths start at /ws."),
        key!("env", env: MapCodec<Text>, "Environment variables."),
        key!("programs", programs: MapCodec<Program>, "Scripted programs. A bare name is on PATH. Any other program is missing."),
        key!("shell", shell: MapCodec<Program>, "Scripts by command text, for the bash tool, ctx.shell and exec."),
        key!("unscripted", unscripted: Option<Program>, "The default stub for any program or command that has no script."),
        key!("latency", latency.0: MapCodec<LatencyList, LatencyKey>, "How long a built-in tool, `model` or `fs` takes. The nth use takes a list's nth value, and the last repeats."),
        key!("services", services: MapCodec<RecordCodec<Availability>>, "Services that are `absent`, or appear `{after: 50ms}`."),
        key!("http", http: MapCodec<HttpReply>, "What `fetch` gets, by URL."),
        key!("llm", llm: List<Reply>, "Replies to a plugin's own model calls, in order."),
        key!("steps", steps: List<Step>, "What happens, in order. Each item has one action."),
        key!("findings", findings: List<WithSpan<RecordCodec<RuleMatch>>>, "Rules that must fire here."),
        key!("allow", allow: List<WithSpan<RecordCodec<RuleMatch>>>, "Rules that are suppressed here."),
        key!("snapshot", snapshot: bool, "False for no snapshot."),
    ];
}

impl Codec for HostRange {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let text = read_scalar(node, "a host or a range", reader)?;
        let (problem, help) = match text.parse() {
            Ok(range) => return Some(range),
            Err(HostRangeError::UnknownHost) => ("unknown host", format_choices(text, "hosts", HOST_NAMES.into_iter())),
            Err(error) => ("invalid host range", error.to_string()),
        };
        reader.reject_with_help(node.span, format!("{problem} {}", quote_text(text)), help)
    }

    fn write(range: &Self, _: &Path) -> Value {
        range.as_str().into()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"anyOf": [{"enum": HOST_NAMES}, {"type": "string", "pattern": "^[0-9<>=^~*x]", "examples": [">=0.2.1"]}]})
    }
}

/// At least one host or range.
struct HostRangesCodec;

impl Codec for HostRangesCodec {
    type Value = Vec<HostRange>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        if node.items().is_empty() {
            return reader.reject_with_help(node.span, "`hosts` is empty", "leave it out to run on every host");
        }
        List::<HostRange>::read(node, reader)
    }

    fn write(hosts: &Self::Value, directory: &Path) -> Value {
        List::<HostRange>::write(hosts, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        List::<HostRange>::schema(definitions)
    }
}

#[derive(Default)]
pub(super) struct PluginKeys {
    path: String,
    id: Option<String>,
    config: Option<Value>,
    loaded: Option<bool>,
    preset: Option<Preset>,
    inject: Vec<String>,
    exempt: bool,
}

impl Record for PluginKeys {
    const NAME: &str = "plugin";
    const REQUIRED: &[&str] = &["path"];
    const SHORTHAND_KEY: Option<&str> = Some("path");
    const KEYS: &[Key<Self>] = &[
        key!("path", path: Name, "A package directory or an entry file, relative to this file, or an npm package name."),
        key!("id", id: Option<Name>, "The id that steps use. Default: the directory's name or the file's stem."),
        key!("config", config: Option<Json>, "Its config."),
        key!("loaded", loaded: Option<bool>, "False to wait for a `load` step."),
        key!("in", preset: Option<EnumCodec<Preset>>, "The preset to mount it in."),
        key!("inject", inject: List<Name>, "More services for it to wait for, as a row of a bundle patch may list."),
        key!("exempt", exempt: bool, "True to load it on hosts that its package.json excludes, as after `dsh plugin allow-version`."),
    ];
}

impl FromRecord for Plugin {
    type Keys = PluginKeys;

    fn from_keys(keys: PluginKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        let path_span = node.get("path").unwrap_or(node).span;
        let found = PluginPath::find(&keys.path, reader.directory(path_span));
        // The name as written, since it may be that of a link.
        let unresolved_path = PluginPath::Local(reader.directory(path_span).join(keys.path.replace('\\', "/")));
        let id = keys.id.unwrap_or_else(|| match &found {
            Ok(path @ PluginPath::Package { .. }) => path.default_id(),
            Ok(path) if keys.path.trim_end_matches(['/', '\\']).ends_with('.') => path.default_id(),
            _ => unresolved_path.default_id(),
        });
        let replacement = reader.replacements.iter().find(|(replaced, _)| *replaced == id);
        let path = replacement.map(|(_, path)| Ok(path.clone())).unwrap_or(found).unwrap_or_else(|cause| {
            let help = "a plugin's path is relative to the file that names it".to_owned();
            reader.report(path_span, format!("cannot find the plugin: {cause}"), Some(help));
            unresolved_path
        });
        Some(Self {
            place: node.span,
            id,
            id_span: node.get("id").map(|id| id.span).unwrap_or_default(),
            path,
            config: keys.config,
            loaded: keys.loaded != Some(false),
            preset: keys.preset,
            inject: keys.inject,
            exempt: keys.exempt,
        })
    }

    fn to_keys(&self, directory: &Path) -> PluginKeys {
        PluginKeys {
            path: self.path.format_relative(directory),
            id: (self.id != self.path.default_id()).then(|| self.id.clone()),
            config: self.config.clone(),
            loaded: (!self.loaded).then_some(false),
            preset: self.preset,
            inject: self.inject.clone(),
            exempt: self.exempt,
        }
    }
}

impl KeywordEnum for Preset {
    const TYPE_NAME: &str = "preset";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        Self::ALL.into_iter().map(|preset| (preset.name(), preset))
    }
}

impl KeywordEnum for Platform {
    const TYPE_NAME: &str = "platform";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        [Self::Linux, Self::Darwin, Self::Win32].into_iter().map(|platform| (platform.name(), platform))
    }
}

impl KeywordEnum for Layout {
    const TYPE_NAME: &str = "layout";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        [("presets", Self::Presets), ("global", Self::Global)].into_iter()
    }
}

impl Record for Settings {
    const NAME: &str = "`settings`";
    const KEYS: &[Key<Self>] = &[
        key!("maxParallelToolCalls", max_parallel_tool_calls: Option<Positive>, "The maximum number of concurrent calls. Default: 10."),
        key!("layout", layout: EnumCodec<Layout>, "Where the built-in tools are registered. Default: presets."),
        key!("splitWrites", split_writes: bool, "Whether an asynchronous `writeFile` leaves the file empty until it completes. Default: false."),
    ];
}

impl KeywordEnum for &'static str {
    const TYPE_NAME: &str = "latency key";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        Latency::NAMES.into_iter().map(|name| (name, name))
    }
}

/// A key of `latency`.
struct LatencyKey;

impl Codec for LatencyKey {
    type Value = String;

    fn read(node: &Node, reader: &mut Reader) -> Option<String> {
        EnumCodec::<&str>::read(node, reader).map(str::to_owned)
    }

    fn write(name: &String, directory: &Path) -> Value {
        Text::write(name, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        EnumCodec::<&str>::schema(definitions)
    }
}

/// A non-empty list of latencies, one for each call.
struct LatencyList;

impl Codec for LatencyList {
    type Value = Vec<Millis>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self::Value> {
        if node.items().is_empty() {
            return reader.reject(node.span, "expected at least one duration");
        }
        OneOrMore::<Duration>::read(node, reader)
    }

    fn write(latencies: &Self::Value, directory: &Path) -> Value {
        OneOrMore::<Duration>::write(latencies, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        OneOrMore::<Duration>::schema(definitions)
    }
}

#[derive(Default)]
pub(super) struct ServiceKeys {
    is: Option<Availability>,
    after: Option<Millis>,
}

impl KeywordEnum for Availability {
    const TYPE_NAME: &str = "service state";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        [("absent", Self::Absent)].into_iter()
    }
}

impl Record for ServiceKeys {
    const NAME: &str = "service";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = &[
        key!("is", is: Option<EnumCodec<Availability>>, "The service never appears."),
        key!("after", after: Option<Duration>, "The service appears this long into the run."),
    ];
}

impl FromRecord for Availability {
    type Keys = ServiceKeys;

    fn from_keys(keys: ServiceKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        keys.is
            .xor(keys.after.map(Self::After))
            .or_else(|| reader.reject(node.span, "a service is either `absent` or `{after: DURATION}`"))
    }

    fn to_keys(&self, _: &Path) -> ServiceKeys {
        match *self {
            Self::Absent => ServiceKeys { is: Some(Self::Absent), after: None },
            Self::After(delay) => ServiceKeys { is: None, after: Some(delay) },
        }
    }
}

impl Record for HttpReply {
    const NAME: &str = "HTTP reply";
    const SHORTHAND_KEY: Option<&str> = Some("body");
    const KEYS: &[Key<Self>] = &[
        key!("status", status: BoundedInteger<u16, 100, 599>, "Default: 200."),
        key!("headers", headers: MapCodec<Text>, "The response's headers."),
        key!("body", body: Body, "Text, or a map or a list that is sent as JSON."),
        key!("takes", takes: Duration, "How long the response takes. Default: 10ms."),
    ];
}

pub(super) struct Body;

impl Codec for Body {
    type Value = String;

    fn read(node: &Node, reader: &mut Reader) -> Option<String> {
        match node.kind {
            Kind::Scalar { .. } => Text::read(node, reader),
            _ => Json::read(node, reader).map(|value| value.to_string()),
        }
    }

    fn write(body: &String, directory: &Path) -> Value {
        Text::write(body, directory)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": ["string", "number", "boolean", "object", "array"]})
    }
}

impl KeywordEnum for Rule {
    const TYPE_NAME: &str = "rule";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        // A scenario can neither waive nor require the failure of its own expectations or snapshot.
        Self::ALL
            .iter()
            .filter(|rule| !matches!(rule, Self::Expect | Self::Snapshot | Self::Conform))
            .map(|&rule| (rule.name(), rule))
    }
}

#[derive(Default)]
pub(super) struct RuleMatchKeys {
    rule: Option<Rule>,
    plugin: Option<String>,
    has: Vec<String>,
    hosts: Vec<HostRange>,
}

impl Record for RuleMatchKeys {
    const NAME: &str = "finding";
    const REQUIRED: &[&str] = &["rule"];
    const SHORTHAND_KEY: Option<&str> = Some("rule");
    const KEYS: &[Key<Self>] = &[
        key!("rule", rule: Option<EnumCodec<Rule>>, "The rule's name."),
        key!("plugin", plugin: Option<Name>, "The id of the plugin that breaks it."),
        key!("has", has: OneOrMore<Text>, "Parts of the finding's message."),
        key!("hosts", hosts: HostRangesCodec, "The hosts on which this applies. Default: all."),
    ];
}

impl FromRecord for RuleMatch {
    type Keys = RuleMatchKeys;

    fn from_keys(RuleMatchKeys { rule, plugin, has, hosts }: RuleMatchKeys, _: &Node, _: &mut Reader) -> Option<Self> {
        Some(Self { rule: rule?, plugin, has, hosts })
    }

    fn to_keys(&self, _: &Path) -> RuleMatchKeys {
        let Self { rule, plugin, has, hosts } = self.clone();
        RuleMatchKeys { rule: Some(rule), plugin, has, hosts }
    }
}

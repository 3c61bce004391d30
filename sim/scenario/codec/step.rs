//! The codecs of steps.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{
    Codec, Definitions,
    collection::{List, MapCodec, read_entry},
    define_schema,
    record::{
        FromRecord, Key, Record, RecordCodec, ShorthandCodec, add_description, key, report_unknown_key, suppress_errors,
    },
    report_mismatch,
    scalar::{Duration, EnumCodec, Json, Name},
    script::{FilesCodec, Program},
};
use crate::{
    scenario::{
        Action, Cd, Command, Configure, Expect, Fault, FaultTarget, Open, Preset, Processes, Reload, Restart, Step,
        SwitchPreset, Turn,
        reader::{Reader, quote_text},
        tree::{Entry, Kind, Node},
    },
    trace::Millis,
};

struct ActionCodec {
    name: &'static str,
    description: &'static str,
    read: fn(&Entry, &mut Reader) -> Option<Action>,
    schema: fn(&mut Definitions) -> Value,
}

macro_rules! action_codecs {
    ($($name:literal $variant:ident($codec:ty) $description:literal,)*) => {
        const ACTION_CODECS: &[ActionCodec] = &[$(ActionCodec {
            name: $name,
            description: $description,
            read: |entry, reader| read_entry::<$codec>(entry, reader).map(|value| Action::$variant(value.into())),
            schema: <$codec>::schema,
        },)*];

        fn write_action(action: &Action, directory: &Path) -> Value {
            match action {
                $(Action::$variant(value) => json!({$name: <$codec>::write(value, directory)}),)*
            }
        }
    };
}

action_codecs! {
    "open" Open(Open) "Creates an agent.",
    "turn" Turn(RecordCodec<Turn>) "Sends a message and waits for the turn to end.",
    "command" Command(Command) "Runs a slash command.",
    "request" Request(crate::scenario::Request) "Sends an HTTP request to the web server, and waits for the response.",
    "cd" Cd(Cd) "Moves the session through the workingDirectory service.",
    "preset" Preset(RecordCodec<SwitchPreset>) "Switches the session's preset, before its first turn.",
    "cancel" Cancel(Session) "Cancels the session's turn.",
    "close" Close(Session) "Disposes the agent, or aborts its creation if that is still under way.",
    "write" Write(FilesCodec) "Writes files, as something outside DSH would.",
    "remove" Remove(Name) "Removes a file or a directory.",
    "install" Install(MapCodec<Program>) "Adds or changes programs, for later spawns.",
    "uninstall" Uninstall(Name) "Removes a program, for later spawns.",
    "kill" Kill(Processes) "Kills the matching processes.",
    "freeze" Freeze(Processes) "Stalls the matching processes.",
    "fail" Fail(RecordCodec<Fault>) "Makes a plugin's file operations or spawns fail for a while.",
    "load" Load(Name) "Loads the plugin with this id.",
    "unload" Unload(Name) "Unloads the plugin with this id.",
    "reload" Reload(ShorthandCodec<Reload>) "Unloads a plugin and loads it again.",
    "restart" Restart(Restart) "Stops DSH and starts it again. Files stay, and the open sessions resume from their logs.",
    "configure" Configure(Configure) "Changes a running plugin's settings, as the user would.",
    "wait" Wait(Duration) "Advances the time, and runs everything that is due up to and including the end.",
    "together" Together(List<List<Step>>) "Runs these branches of steps at the same time, and waits for all.",
    "expect" Expect(Expect) "Asserts something of the last finished turn, or of the world now.",
}

impl Codec for Step {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let Kind::Map(entries) = &node.kind else { return report_mismatch(node, "a step such as `turn: {}`", reader) };
        let find_codec = |entry: &Entry| ACTION_CODECS.iter().find(|action_codec| *action_codec.name == *entry.key);
        let Some(entry) = entries.iter().find(|entry| find_codec(entry).is_some()).or(entries.first()) else {
            return reader.reject(node.span, "a step needs an action, such as `turn`");
        };
        let action = match find_codec(entry) {
            Some(action_codec) => (action_codec.read)(entry, reader),
            None => {
                let suggestion = report_unknown_key(
                    entry,
                    "step",
                    ACTION_CODECS.iter().map(|action_codec| action_codec.name),
                    reader,
                )?;
                suppress_errors(reader, |reader| (ACTION_CODECS[suggestion].read)(entry, reader))
            }
        };
        if let Some(extra) = entries.iter().find(|other| other.key != entry.key) {
            let help = match find_codec(extra) {
                Some(_) => "start the next step with `- `".to_owned(),
                None => format!("if it belongs to `{}`, indent it further", entry.key),
            };
            let message = format!("a step has one action, but this has {} as well", quote_text(&extra.key));
            reader.report(extra.key_span, message, Some(help));
        }
        Some(Self { place: entry.span(), action: action? })
    }

    fn write(step: &Self, directory: &Path) -> Value {
        write_action(&step.action, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        define_schema("step", definitions, |definitions| {
            let action_codecs: Map<_, _> = ACTION_CODECS
                .iter()
                .map(|action_codec| {
                    (
                        action_codec.name.to_owned(),
                        add_description(action_codec.description, (action_codec.schema)(definitions)),
                    )
                })
                .collect();
            json!({"type": "object", "properties": action_codecs, "additionalProperties": false, "minProperties": 1, "maxProperties": 1})
        })
    }
}

pub(super) const SESSION_DESCRIPTION: &str = "The session. It may be left out while exactly one is open.";

impl Record for Open {
    const NAME: &str = "`open`";
    const SHORTHAND_KEY: Option<&str> = Some("session");
    const KEYS: &[Key<Self>] = &[
        key!("session", session: Name, "What later steps call it. Default: main."),
        key!("cwd", cwd: Option<Name>, "Its directory. Without one, its header has none."),
        key!("preset", preset: Option<EnumCodec<Preset>>, "Default: standard."),
        key!("parent", parent: Option<Name>, "The session whose subagent it is."),
    ];
}

#[derive(Default)]
pub(super) struct SessionKeys(String);

impl Record for SessionKeys {
    const NAME: &str = "session";
    const SHORTHAND_KEY: Option<&str> = Some("session");
    const KEYS: &[Key<Self>] = &[key!("session", 0: Name, SESSION_DESCRIPTION)];
}

/// The session of `cancel` and `close`.
type Session = RecordCodec<String>;

impl FromRecord for String {
    type Keys = SessionKeys;

    fn from_keys(keys: SessionKeys, _: &Node, _: &mut Reader) -> Option<Self> {
        Some(keys.0)
    }

    fn to_keys(&self, _: &Path) -> SessionKeys {
        SessionKeys(self.clone())
    }
}

impl Record for Command {
    const NAME: &str = "`command`";
    const REQUIRED: &[&str] = &["line"];
    const SHORTHAND_KEY: Option<&str> = Some("line");
    const KEYS: &[Key<Self>] = &[
        key!("session", session: Name, SESSION_DESCRIPTION),
        key!("line", line: Name, "What the user types, such as /help."),
    ];
}

impl Record for Cd {
    const NAME: &str = "`cd`";
    const REQUIRED: &[&str] = &["to"];
    const SHORTHAND_KEY: Option<&str> = Some("to");
    const KEYS: &[Key<Self>] =
        &[key!("session", session: Name, SESSION_DESCRIPTION), key!("to", to: Name, "The new directory.")];
}

#[derive(Default)]
pub(super) struct PresetKeys {
    session: String,
    to: Option<Preset>,
}

impl Record for PresetKeys {
    const NAME: &str = "`preset`";
    const REQUIRED: &[&str] = &["to"];
    const SHORTHAND_KEY: Option<&str> = Some("to");
    const KEYS: &[Key<Self>] = &[
        key!("session", session: Name, SESSION_DESCRIPTION),
        key!("to", to: Option<EnumCodec<Preset>>, "The new preset."),
    ];
}

impl FromRecord for SwitchPreset {
    type Keys = PresetKeys;

    fn from_keys(keys: PresetKeys, _: &Node, _: &mut Reader) -> Option<Self> {
        Some(Self { session: keys.session, to: keys.to? })
    }

    fn to_keys(&self, _: &Path) -> PresetKeys {
        PresetKeys { session: self.session.clone(), to: Some(self.to) }
    }
}

impl Record for Processes {
    const NAME: &str = "choice of processes";
    const REQUIRED: &[&str] = &["program"];
    const SHORTHAND_KEY: Option<&str> = Some("program");
    const KEYS: &[Key<Self>] = &[
        key!("program", program: Name, "A key of `programs` or `shell`."),
        key!("cwd", cwd: Option<Name>, "Only those in this directory."),
    ];
}

#[derive(Default)]
pub(super) struct FaultKeys {
    file: Option<String>,
    spawn: Option<String>,
    code: Option<String>,
    lasts: Option<Millis>,
}

impl Record for FaultKeys {
    const NAME: &str = "`fail`";
    const REQUIRED: &[&str] = &["lasts"];
    const KEYS: &[Key<Self>] = &[
        key!("file", file: Option<Name>, "Operations at or under this path fail."),
        key!("spawn", spawn: Option<Name>, "Spawns of this key of `programs` or `shell` fail."),
        key!("code", code: Option<Name>, "The error's code. Default: EIO for a file, EAGAIN for a spawn."),
        key!("lasts", lasts: Option<Duration>, "For how long. The next step does not wait."),
    ];
}

impl FromRecord for Fault {
    type Keys = FaultKeys;

    fn from_keys(keys: FaultKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        let (target, code) = match (keys.file, keys.spawn) {
            (Some(path), None) => (FaultTarget::File(path), "EIO"),
            (None, Some(program)) => (FaultTarget::Spawn(program), "EAGAIN"),
            _ => return reader.reject(node.span, "`fail` needs either `file` or `spawn`"),
        };
        Some(Self { target, code: keys.code.unwrap_or_else(|| code.to_owned()), lasts: keys.lasts? })
    }

    fn to_keys(&self, _: &Path) -> FaultKeys {
        let (file, spawn) = match self.target.clone() {
            FaultTarget::File(path) => (Some(path), None),
            FaultTarget::Spawn(program) => (None, Some(program)),
        };
        FaultKeys { file, spawn, code: Some(self.code.clone()), lasts: Some(self.lasts) }
    }
}

impl Record for Reload {
    const NAME: &str = "`reload`";
    const REQUIRED: &[&str] = &["id"];
    const SHORTHAND_KEY: Option<&str> = Some("id");
    const KEYS: &[Key<Self>] = &[
        key!("id", id: Name, "The plugin's id."),
        key!("config", config: Option<Json>, "Its new config. Default: the one it has."),
        key!("fresh", fresh: bool, "Imports its module again."),
    ];
}

impl Record for Restart {
    const NAME: &str = "`restart`";
    const KEYS: &[Key<Self>] = &[key!("abrupt", abrupt: bool, "Kills the process, so that no disposer runs.")];
}

impl Record for Configure {
    const NAME: &str = "`configure`";
    const REQUIRED: &[&str] = &["id", "settings"];
    const KEYS: &[Key<Self>] = &[
        key!("id", id: Name, "The plugin's id."),
        key!("settings", settings: MapCodec<Json>, "The values to merge into its settings."),
        key!("namespace", namespace: Option<Name>, "Before DSH 0.2: its settings namespace, if it registers several."),
    ];
}

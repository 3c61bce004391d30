//! The checks that DSH's reader makes of a stored session log. Both backends apply them as entries are appended.

use serde_json::Value;

use super::{Feature, HostVersion};

/// An entry that has just been appended.
pub struct LogEntry<'a> {
    pub kind: &'a str,
    /// Whether DSH knows the type, or the entry is marked `ignorable`.
    pub is_known: bool,
    /// Whether it replaces a range of the conversation.
    pub is_replacement: bool,
    /// Called only for the types that are checked.
    pub get_data: &'a dyn Fn() -> Value,
    /// Returns the sequence numbers of the conversation's entries, and of its leading system message.
    pub get_surface: &'a dyn Fn() -> (Vec<u64>, Option<u64>),
}

struct OpenCompaction {
    /// Its `compactionId` and `sourceCommandId`.
    owner: [Value; 2],
    has_summary: bool,
}

/// The state of one session's log.
#[derive(Default)]
pub struct LogValidator {
    open_turn: Option<u64>,
    compaction: Option<OpenCompaction>,
}

fn get_compaction_identity(data: &Value) -> [Value; 2] {
    ["compactionId", "sourceCommandId"].map(|key| data[key].clone())
}

impl LogValidator {
    /// Returns why `host` refuses a log that has `entry`, if it does.
    pub fn find_validation_error(&mut self, host: HostVersion, entry: &LogEntry) -> Option<String> {
        let kind = entry.kind;
        if !entry.is_known {
            return Some(format!("DSH refuses to load a log with the unknown entry type \"{kind}\""));
        }
        if kind == "user/message"
            && let Some(defect) = find_message_error(host, &(entry.get_data)())
        {
            return Some(format!("DSH refuses a log with a user message that {defect}"));
        }
        let defect = host.has(Feature::SessionFormatV4).then(|| self.check_compaction(entry).err())??;
        Some(format!("DSH refuses to load a log in which a `{kind}` entry {defect}"))
    }

    fn check_compaction(&mut self, entry: &LogEntry) -> Result<(), &'static str> {
        let require = |condition: bool, defect| if condition { Ok(()) } else { Err(defect) };
        let is_open_turn = |data: &Value| data.get("turn") == Some(&self.open_turn.into());
        match entry.kind {
            "turn/start" | "turn/end" => {
                self.open_turn = (entry.kind == "turn/start").then(|| (entry.get_data)()["turn"].as_u64()).flatten();
                require(self.compaction.take().is_none(), "follows a `compaction/start` that has no `compaction/end`")
            }
            "compaction/start" => {
                let data = (entry.get_data)();
                let is_in_open_turn = is_open_turn(&data);
                let previous = self
                    .compaction
                    .replace(OpenCompaction { owner: get_compaction_identity(&data), has_summary: false });
                require(previous.is_none(), "overlaps an open compaction")?;
                require(is_in_open_turn, "does not have the open turn as its `turn`, or null between turns")?;
                require(data["compactionId"].as_str().is_some_and(|id| !id.is_empty()), "has no `compactionId`")
            }
            "compaction/prune" => check_shadowed_range(entry, &(entry.get_data)()),
            "compaction/summary" => {
                let data = (entry.get_data)();
                let is_duplicate_summary = std::mem::replace(&mut self.find_compaction(&data)?.has_summary, true);
                require(!is_duplicate_summary, "is the second of its compaction")?;
                check_shadowed_range(entry, &data)
            }
            "compaction/end" => {
                let data = (entry.get_data)();
                let is_in_open_turn = is_open_turn(&data);
                let has_summary = self.find_compaction(&data).map(|compaction| compaction.has_summary);
                self.compaction = None;
                require(has_summary? || data.get("error").is_some(), "has no `error`, and follows no summary")?;
                require(is_in_open_turn, "does not have the `turn` of its `compaction/start`")
            }
            "user/message" if entry.is_replacement => match &(entry.get_data)()["source"] {
                source if source["kind"] == "compact-checkpoint" => self.find_compaction(source).map(drop),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn find_compaction(&mut self, data: &Value) -> Result<&mut OpenCompaction, &'static str> {
        let compaction =
            self.compaction.as_mut().filter(|compaction| compaction.owner == get_compaction_identity(data));
        compaction.ok_or("has no matching `compaction/start`")
    }
}

fn check_shadowed_range(entry: &LogEntry, data: &Value) -> Result<(), &'static str> {
    let (surface, system_head) = (entry.get_surface)();
    let [start, end] =
        ["start", "end"].map(|bound| surface.iter().position(|&seq| data["shadowedRange"][bound] == seq));
    match start.zip(end).and_then(|(start, end)| surface.get(start..=end)) {
        Some(span) if span.is_empty() || data["shadowedSeqs"] != Value::from(span) => {
            Err("has `shadowedSeqs` that are not exactly the messages of its `shadowedRange`")
        }
        Some(span) if system_head.is_some_and(|seq| span.contains(&seq)) => Err("shadows the system prompt"),
        Some(_) => Ok(()),
        None => Err("has a `shadowedRange` that is not a range of the conversation"),
    }
}

fn find_message_error(host: HostVersion, message: &Value) -> Option<&'static str> {
    Some(match message["source"]["kind"].as_str() {
        _ if message["id"].as_str().is_none_or(str::is_empty) => "has no `id`",
        _ if message["role"] != "user" => "does not have `role: 'user'`",
        _ if !message["content"].is_array() => "has no `content` array",
        None | Some("") => "has no `source.kind`",
        Some("plugin") if host.has(Feature::SessionFormatV4) => {
            "has the source kind \"plugin\"; use a kind of your own, such as the plugin's name"
        }
        Some(_) => return None,
    })
}

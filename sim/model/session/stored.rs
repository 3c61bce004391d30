//! A session's stored log, and the repair of a turn that the end of the process interrupted.

use std::{borrow::Cow, rc::Rc};

use indexmap::IndexMap;
use serde_json::json;

use super::{Session, Surface, build_header, log::Log, message::build_text_blocks};
use crate::{
    engine::{Json, Value, get_world},
    hosts::Feature,
    model::kernel::has_feature,
    trace::Text,
};

const TOOL_OUTCOME_UNKNOWN_MESSAGE: &str = "The tool call was interrupted after it was recorded, but no result was durably \
    recorded. Its outcome is unknown. Decide whether to retry from the tool semantics: retry only if the operation is \
    read-only or idempotent; if it may have side effects, first verify external state or ask the user. Do not retry \
    blindly.";
const TOOL_NOT_STARTED_MESSAGE: &str =
    "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed.";

#[derive(Clone)]
pub(super) struct StoredEntry {
    pub kind: Cow<'static, str>,
    pub time: u64,
    pub surface: Surface,
    pub data: Rc<Json>,
}

pub struct StoredSession {
    pub header: Json,
    /// Whether DSH's reader refuses the log.
    pub has_invalid_entry: bool,
    entries: Vec<StoredEntry>,
    changed_directory: Option<Text>,
}

impl StoredSession {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns `{header, events, storedCount, isInvalid}`. The events after `storedCount` are those of the repair.
    pub fn to_js(&self) -> Value {
        let log = Log::default();
        self.copy_repaired_entries(&log);
        Value::object()
            .with("header", Value::from_json_frozen(&self.header))
            .with("events", Value::array((0..).map_while(|seq| log.get_event(seq))))
            .with("storedCount", self.entries.len())
            .with("isInvalid", self.has_invalid_entry)
    }

    fn copy_repaired_entries(&self, log: &Log) {
        for StoredEntry { kind, time, surface, data } in
            self.entries.iter().cloned().chain(self.build_closing_entries())
        {
            log.push_entry(kind, time, surface, Rc::new(move || Json::clone(&data)));
        }
    }

    /// Returns the entries with which DSH ends the open calls, step and turn of the log.
    fn build_closing_entries(&self) -> Vec<StoredEntry> {
        let Some(turn_start) = self.entries.iter().rposition(|entry| matches!(&*entry.kind, "turn/start" | "turn/end"))
        else {
            return Vec::new();
        };
        let (turn, mut step, mut open_calls) = (&self.entries[turn_start].data["turn"], None, IndexMap::new());
        for (seq, StoredEntry { kind, data, .. }) in (0..).zip(&self.entries).skip(turn_start) {
            match &**kind {
                "turn/end" => return Vec::new(),
                "step/start" => step = Some(&data["step"]),
                "step/end" => (step, open_calls) = Default::default(),
                "assistant/message" => {
                    let blocks = data["message"]["content"].as_array().into_iter().flatten();
                    let calls = blocks.filter(|block| block["type"] == "tool-call");
                    open_calls.extend(calls.filter_map(|call| Some((call["id"].as_str()?, None))));
                }
                "tool/call" => _ = open_calls.insert(data["callId"].as_str().unwrap_or_default(), Some(seq)),
                "tool/result" => {
                    open_calls.shift_remove(data["message"]["source"]["callId"].as_str().unwrap_or_default());
                }
                _ => {}
            }
        }
        let time = self.entries.last().map_or(0, |entry| entry.time);
        let build_entry = |kind: &'static str, surface, data: Json| StoredEntry {
            kind: kind.into(),
            time,
            surface,
            data: data.into(),
        };
        let results = (self.entries.len()..).zip(open_calls).map(|(seq, (call_id, call_seq))| {
            let (message, error) = build_interrupted_result(call_id, seq, call_seq.is_some());
            let sources = call_seq.map_or(0..0, |call_seq| call_seq..call_seq + 1);
            let data = json!({"turn": turn, "step": step, "message": message, "error": error});
            build_entry("tool/result", Surface::Appended(sources), data)
        });
        let step_end = step.map(|step| build_entry("step/end", Surface::No, json!({"turn": turn, "step": step})));
        let turn_end = build_entry("turn/end", Surface::No, json!({"turn": turn, "reason": {"kind": "interrupted"}}));
        results.chain(step_end).chain([turn_end]).collect()
    }
}

/// Returns the `message` and the `error` of the entry `seq`, which is the result of an interrupted call.
pub fn build_interrupted_result(call_id: &str, seq: usize, has_started: bool) -> (Json, Json) {
    let (text, name, code) = match has_started {
        true => (TOOL_OUTCOME_UNKNOWN_MESSAGE, "ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN"),
        false => (TOOL_NOT_STARTED_MESSAGE, "ToolNotStartedError", "TOOL_NOT_STARTED"),
    };
    let (id, content) = (format!("interrupted-tool-result-{call_id}-{seq}"), build_text_blocks(text));
    let source = json!({"kind": "tool", "callId": call_id});
    let message = if has_feature(Feature::ToolRoleMessages) {
        json!({"id": id, "role": "tool", "toolCallId": call_id, "isError": true, "source": source, "content": content})
    } else {
        let block = json!({"type": "tool-result", "toolCallId": call_id, "isError": true, "content": content});
        json!({"id": id, "role": "user", "source": source, "content": [block]})
    };
    (message, json!({"name": name, "code": code}))
}

impl Session {
    pub fn to_stored(&self) -> StoredSession {
        let mut header = self.header.clone();
        // The stored header always has a depth.
        header["delegationDepth"] = header["delegationDepth"].as_u64().unwrap_or_default().into();
        StoredSession {
            header: build_header(&self.id, header),
            has_invalid_entry: self.has_invalid_entry.get(),
            entries: self.list_stored_entries(),
            changed_directory: self.changed_directory(),
        }
    }

    /// Fills the empty log of this session from `stored`.
    pub fn restore(&self, stored: &StoredSession) {
        stored.copy_repaired_entries(&self.log);
        let _js_object = self.js_object.clone().with("firstLiveSeq", self.length());
        if !self.has_entry_type(self.length() - 1, "session/end-seed") {
            let now = get_world().clock.unix_millis();
            self.log.push_entry("session/end-seed".into(), now, Surface::No, Rc::new(|| json!({})));
        }
        self.changed_directory.replace(stored.changed_directory.clone());
    }
}

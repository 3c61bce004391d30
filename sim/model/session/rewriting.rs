//! A plugin's direct changes to the conversation, and the observations for `session-log-invalid`.

use std::rc::Rc;

use super::{Session, Surface, log::get_surface_range_keys, message::MessageProducer};
use crate::{
    engine::{JsResult, Json, Thrown, Value, get_attribution, get_world, report_unsupported},
    hosts::{LogEntry, NameList},
    model::kernel::get_host_version,
    trace::{Event, HistoryMessage, Text},
};

fn summarize_message(message: &Json) -> Vec<HistoryMessage> {
    let list_ids = |block_type: &str, key: &str| -> Vec<Text> {
        let blocks = message["content"].as_array().into_iter().flatten().filter(|block| block["type"] == block_type);
        blocks.filter_map(|block| block[key].as_str().map(Text::from)).collect()
    };
    let mut result_ids = list_ids("tool-result", "toolCallId");
    result_ids.extend(message["toolCallId"].as_str().map(Text::from));
    match message["role"].as_str() {
        Some("system" | "developer") => Vec::new(),
        Some("assistant") => vec![HistoryMessage::Assistant { call_ids: list_ids("tool-call", "id") }],
        _ if result_ids.is_empty() => vec![HistoryMessage::User],
        _ => result_ids.into_iter().map(|call_id| HistoryMessage::ToolResult { call_id }).collect(),
    }
}

impl Session {
    /// Records the entry `seq`, which has just been appended, if DSH's reader refuses it.
    pub(super) fn validate_entry(&self, seq: u32, kind: &str, is_from_plugin: bool, is_replacement: bool) {
        let host = get_host_version();
        let get_surface = || {
            let surface = self.list_surface(seq);
            let leading_system_message = surface.first().filter(|&&head| self.has_entry_type(head, "system/message"));
            (surface.iter().map(|&seq| seq.into()).collect(), leading_system_message.map(|&seq| seq.into()))
        };
        let entry = LogEntry {
            kind,
            is_known: !is_from_plugin || host.get_catalog().has(NameList::SessionEntries, kind),
            is_replacement,
            get_data: &|| self.get_entry_data(seq),
            get_surface: &get_surface,
        };
        let defect = self.log_validator.borrow_mut().find_validation_error(host, &entry);
        if let Some(defect) = defect {
            self.has_invalid_entry.set(true);
            get_world().record(Event::InvalidEntryLogged { attribution: get_attribution(), defect: defect.into() });
        }
    }

    /// Whether a plugin has replaced the last runtime context message since the last call.
    pub fn take_context_replacement(&self) -> bool {
        self.is_context_replaced.take()
    }

    /// Replaces a range of the conversation with the user message `message`. `options` is the third argument of `append`.
    pub(super) fn replace_messages(&self, message: Rc<Json>, options: &Value) -> JsResult<u32> {
        let options = options.to_lossless_json()?.unwrap_or_default();
        let operation = &options["surfaceOp"];
        let keys = get_surface_range_keys();
        let Some(members) = operation.as_object() else {
            return Err(Thrown::error("session event \"user/message\" carries an invalid surfaceOp"));
        };
        let ([Some(start), Some(end)], true) =
            (keys.map(|key| operation[key].as_u64()), members.len() == 3 && operation["op"] == "replace")
        else {
            return Err(Thrown::error("session event \"user/message\" carries an invalid replace surfaceOp"));
        };
        let surface = self.list_surface(self.length());
        let find_index = |bound: &str, seq: u64| {
            let index = surface.iter().position(|&node| u64::from(node) == seq);
            index.ok_or_else(|| Thrown::error(format!("surface replace: {bound} seq {seq} not found in surface")))
        };
        let (start_index, end_index) = (find_index("start", start)?, find_index("end", end)?);
        let source_sequence_numbers = options["sourceEventSeqs"].as_array().map_or(&[][..], Vec::as_slice);
        let sources: Vec<_> =
            source_sequence_numbers.iter().filter_map(|seq| u32::try_from(seq.as_u64()?).ok()).collect();
        let distinct: rustc_hash::FxHashSet<_> = sources.iter().filter(|&&seq| seq < self.length()).collect();
        if start_index > end_index || distinct.len() != source_sequence_numbers.len() {
            return Err(report_unsupported("a replacement with a reversed range or invalid `sourceEventSeqs`"));
        }
        let replaced = &surface[start_index..=end_index];
        let missing: Vec<_> = replaced.iter().filter(|seq| !distinct.contains(seq)).map(u32::to_string).collect();
        if !missing.is_empty() {
            return Err(Thrown::error(format!(
                "surface replace: sourceEventSeqs must include every shadowed surface node; missing {}",
                missing.join(", ")
            )));
        }
        if start_index == 0 && self.has_entry_type(replaced[0], "system/message") {
            return Err(Thrown::error(
                "surface replace: node 0 holds the system prompt and may be rewritten only by a system/message over exactly that node",
            ));
        }
        if !self.needs_prompt_rebuild() && replaced.iter().any(|&seq| self.has_entry_type(seq, "system/message")) {
            return Err(report_unsupported("replacing a later system message outside a compaction"));
        }
        let is_context = |&&seq: &&u32| {
            self.has_entry_type(seq, "user/message")
                && MessageProducer::RuntimeContext.is_source_of(&self.get_entry_data(seq))
        };
        if surface.iter().filter(is_context).max().is_some_and(|seq| distinct.contains(seq)) {
            self.is_context_replaced.set(true);
        }
        let range = Surface::ReplacingRange { start: start as u32, end: end as u32, sources: sources.into() };
        self.append_user_message_as(message, range)
    }

    /// Records the conversation, if a plugin wrote to it since the last model request.
    pub fn record_request_history(&self) -> JsResult<()> {
        if let Some(attribution) = self.last_direct_writer.take() {
            let conversation = self.messages(self.length())?.to_lossless_json()?.unwrap_or_default();
            let messages = conversation.as_array().into_iter().flatten().flat_map(summarize_message).collect();
            get_world().record(Event::RequestHistory { attribution, messages });
        }
        Ok(())
    }
}

//! A session's log. An entry's data is built only if a plugin reads it.

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell, RefCell},
    ops::Range,
    rc::Rc,
};

use rustc_hash::FxHashMap;

use super::{Session, message::extract_text, stored::StoredEntry};
use crate::{
    engine::{JsResult, Json, Thrown, Value, get_world},
    hosts::Feature,
    model::kernel::{LazyProperty, emit_isolated, has_feature},
    trace::{Event, Speaker},
};

/// Whether an entry is part of the conversation that the model sees.
#[derive(Clone)]
pub enum Surface {
    No,
    /// Holds the sequence numbers of the source entries.
    Appended(Range<u32>),
    /// Replaces the entry with this sequence number.
    Replacing(u32),
    /// A plugin's replacement of the conversation's entries from `start` to `end`, inclusive.
    ReplacingRange {
        start: u32,
        end: u32,
        sources: Rc<[u32]>,
    },
}

struct Entry {
    kind: Cow<'static, str>,
    time: u64,
    surface: Surface,
    data: Rc<dyn Fn() -> Json>,
    js_object: OnceCell<Value>,
}

#[derive(Default)]
pub(super) struct Log {
    entries: RefCell<Vec<Entry>>,
    /// The sequence numbers of the appended surface entries.
    surface_sequence_numbers: RefCell<Vec<u32>>,
    /// The sequence numbers of the first and last replaced entry and of each replacement, oldest first.
    replacements: RefCell<Vec<(u32, u32, u32)>>,
    is_publishing: Cell<bool>,
    /// Whether a `compaction/summary` follows the last system message.
    needs_prompt_rebuild: Cell<bool>,
    /// The cached `session.events`, cleared on each append.
    snapshot: RefCell<Option<Value>>,
    /// The number of indexed entries, and the latest sequence number of each event type among them.
    newest: RefCell<(usize, FxHashMap<Cow<'static, str>, u32>)>,
    /// The message of each surface entry that has been requested, by sequence number.
    messages: RefCell<FxHashMap<u32, Value>>,
}

/// The keys of the bounds in a `surfaceOp` that replaces a range.
pub(super) fn get_surface_range_keys() -> [&'static str; 2] {
    if has_feature(Feature::SessionFormatV4) { ["startSeq", "endSeq"] } else { ["start", "end"] }
}

impl Log {
    /// Appends an entry without emitting it, and returns the sequence number.
    pub(super) fn push_entry(
        &self,
        kind: Cow<'static, str>,
        time: u64,
        surface: Surface,
        data: Rc<dyn Fn() -> Json>,
    ) -> u32 {
        let seq = self.entries.borrow().len() as u32;
        if let "compaction/summary" | "system/message" = &*kind {
            self.needs_prompt_rebuild.set(kind == "compaction/summary");
        }
        match surface {
            Surface::No => {}
            Surface::Appended(_) => self.surface_sequence_numbers.borrow_mut().push(seq),
            Surface::Replacing(replaced) => self.replacements.borrow_mut().push((replaced, replaced, seq)),
            Surface::ReplacingRange { start, end, .. } => self.replacements.borrow_mut().push((start, end, seq)),
        }
        self.entries.borrow_mut().push(Entry { kind, time, surface, data, js_object: OnceCell::new() });
        self.snapshot.take();
        seq
    }

    pub(super) fn get_event(&self, seq: u32) -> Option<Value> {
        let entries = self.entries.borrow();
        let entry = entries.get(seq as usize)?;
        let make = || {
            let (js_object, data) = (Value::object().with("type", &*entry.kind), entry.data.clone());
            let js_object = js_object.with("seq", seq).with("time", entry.time);
            let js_object =
                LazyProperty::default().define_on(js_object, "data", move || Ok(Value::from_json_frozen(&data())));
            let sources = match entry.surface.clone() {
                Surface::No => return js_object.frozen(),
                Surface::Appended(sources) => sources,
                Surface::ReplacingRange { start, end, sources } => {
                    let [start_key, end_key] = get_surface_range_keys();
                    let operation = serde_json::json!({"op": "replace", start_key: start, end_key: end});
                    let js_object = js_object.with("sourceEventSeqs", Value::array(sources.iter().copied()).frozen());
                    return js_object.with("surfaceOp", Value::from_json_frozen(&operation)).frozen();
                }
                Surface::Replacing(replaced) => {
                    let operation = serde_json::json!({"op": "replace", "startSeq": replaced, "endSeq": replaced});
                    let js_object = js_object.with("sourceEventSeqs", Value::array([replaced]).frozen());
                    return js_object.with("surfaceOp", Value::from_json_frozen(&operation)).frozen();
                }
            };
            // Other entries may have come between a reply's chunks.
            let is_source_event = |&seq: &u32| matches!(&*entries[seq as usize].kind, "assistant/chunk" | "tool/call");
            let sources = (!sources.is_empty()).then(|| Value::array(sources.filter(is_source_event)).frozen());
            js_object.with_optional_property("sourceEventSeqs", sources).with("surfaceOp", "append").frozen()
        };
        Some(entry.js_object.get_or_init(make).clone())
    }
}

impl Session {
    /// Appends an entry, emits `session/event`, and returns the sequence number.
    pub fn append(&self, kind: impl Into<Cow<'static, str>>, data: impl Fn() -> Json + 'static) -> JsResult<u32> {
        self.append_as(kind, Surface::No, data)
    }

    pub fn append_as(
        &self,
        kind: impl Into<Cow<'static, str>>,
        surface: Surface,
        data: impl Fn() -> Json + 'static,
    ) -> JsResult<u32> {
        self.assert_can_append()?;
        self.log.is_publishing.set(true);
        let (kind, is_replacement) = (kind.into(), matches!(surface, Surface::ReplacingRange { .. }));
        let seq = self.log.push_entry(kind.clone(), get_world().clock.unix_millis(), surface, Rc::new(data));
        // Only a plugin's entry has a type that is not a constant.
        self.validate_entry(seq, &kind, matches!(kind, Cow::Owned(_)), is_replacement);
        if self.is_announced.get() {
            emit_isolated("session/event", self.scope, || vec![self.js_object.clone(), self.event(seq).into()]);
        }
        self.log.is_publishing.set(false);
        Ok(seq)
    }

    pub(super) fn list_stored_entries(&self) -> Vec<StoredEntry> {
        let store = |Entry { kind, time, surface, data, .. }: &Entry| StoredEntry {
            kind: kind.clone(),
            time: *time,
            surface: surface.clone(),
            data: data().into(),
        };
        self.log.entries.borrow().iter().map(store).collect()
    }

    /// Fails inside a `session/event` listener of this session, and on later hosts while the session is not live.
    pub fn assert_can_append(&self) -> JsResult<()> {
        if has_feature(Feature::StoreOnlyAppend) && (self.is_announcing.get() || !self.is_announced.get()) {
            let condition =
                if self.is_announcing.get() { "before session/created completes" } else { "outside a SessionStore" };
            return Err(Thrown::error(format!("session \"{}\" cannot append {condition}", self.id)));
        }
        if self.log.is_publishing.get() {
            return Err(Thrown::error("session append cannot reenter while another append is being published"));
        }
        Ok(())
    }

    /// Adds a message in the user's role to the conversation.
    pub fn append_user_message(&self, message: Rc<Json>) -> JsResult<u32> {
        self.append_user_message_as(message, Surface::Appended(0..0))
    }

    pub(super) fn append_user_message_as(&self, message: Rc<Json>, surface: Surface) -> JsResult<u32> {
        let from = if message["source"]["kind"] == "user" { Speaker::User } else { Speaker::Plugin };
        get_world().record(Event::Message {
            session: self.id.clone(),
            from,
            text: extract_text(&message["content"]).into(),
        });
        self.append_as("user/message", surface, move || Json::clone(&message))
    }

    pub fn length(&self) -> u32 {
        self.log.entries.borrow().len() as u32
    }

    pub(super) fn get_entry_data(&self, seq: u32) -> Json {
        (self.log.entries.borrow()[seq as usize].data)()
    }

    pub(super) fn has_entry_type(&self, seq: u32, kind: &str) -> bool {
        self.log.entries.borrow()[seq as usize].kind == kind
    }

    pub(super) fn event(&self, seq: u32) -> Option<Value> {
        self.log.get_event(seq)
    }

    pub(super) fn list_events_in_range(&self, range: Range<u32>) -> Value {
        Value::array(range.map_while(|seq| self.event(seq))).frozen()
    }

    /// The whole log, as JS sees it.
    pub fn events(&self) -> Value {
        self.log.snapshot.borrow_mut().get_or_insert_with(|| self.list_events_in_range(0..u32::MAX)).clone()
    }

    /// The newest entry of this kind, or `undefined`.
    pub fn find_latest(&self, kind: &str) -> Value {
        let (entries, (indexed_count, newest)) = (self.log.entries.borrow(), &mut *self.log.newest.borrow_mut());
        newest.extend(entries[*indexed_count..].iter().map(|entry| entry.kind.clone()).zip(*indexed_count as u32..));
        *indexed_count = entries.len();
        newest.get(kind).and_then(|&seq| self.event(seq)).into()
    }

    /// Returns the sequence numbers of the conversation's entries, as of the first `length` log entries.
    pub(super) fn list_surface(&self, length: u32) -> Vec<u32> {
        let mut surface: Vec<_> =
            self.log.surface_sequence_numbers.borrow().iter().copied().take_while(|&seq| seq < length).collect();
        for &(start, end, seq) in self.log.replacements.borrow().iter().take_while(|&&(.., seq)| seq < length) {
            if let [Some(first), Some(last)] = [start, end].map(|bound| surface.iter().position(|&node| node == bound))
            {
                surface.splice(first..=last, [seq]);
            }
        }
        surface
    }

    pub fn needs_prompt_rebuild(&self) -> bool {
        self.log.needs_prompt_rebuild.get()
    }

    /// Returns the sequence number of each system message of the conversation, and whether it has content.
    pub fn list_system_messages(&self) -> Vec<(u32, bool)> {
        let seqs =
            self.list_surface(self.length()).into_iter().filter(|&seq| self.has_entry_type(seq, "system/message"));
        seqs.map(|seq| (seq, !self.get_entry_data(seq)["message"]["content"][0].is_null())).collect()
    }

    pub fn is_surface_empty(&self) -> bool {
        self.log.surface_sequence_numbers.borrow().is_empty()
    }

    pub fn count_replacements(&self) -> u32 {
        self.log.replacements.borrow().len() as u32
    }

    /// Returns the conversation's messages for the first `length` log entries.
    pub fn messages(&self, length: u32) -> JsResult<Value> {
        let get_message = |seq| {
            let cached = self.log.messages.borrow().get(&seq).cloned();
            let message = cached.map_or_else(|| get_event_message(&self.event(seq).into()), Ok)?;
            self.log.messages.borrow_mut().insert(seq, message.clone());
            Ok(message)
        };
        let messages = self.list_surface(length).into_iter().map(get_message).collect::<JsResult<Vec<_>>>()?;
        Ok(Value::array(messages.into_iter().filter(|message| !message.is_nullish())))
    }
}

/// The message that an entry adds to the conversation, or `null`.
pub(super) fn get_event_message(event: &Value) -> JsResult<Value> {
    match event.read("type")?.to_text()?.as_str() {
        "user/message" => event.get("data"),
        "tool/result" => event.get("data")?.get("message"),
        "assistant/message" | "system/message" | "developer/message" => {
            let message = event.get("data")?.get("message")?;
            Ok(if message.get("content")?.get("length")?.is_truthy() { message } else { Value::null() })
        }
        _ => Ok(Value::null()),
    }
}

//! One attempt of a model request: its live frames, and the entry that it leaves in the log.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use serde_json::json;

use super::{Agent, turn::Step};
use crate::{
    engine::{JsResult, Json, Value, get_world},
    hosts::Feature,
    model::{
        kernel::has_feature,
        llm::{Block, Chunk, Response},
        session::{Surface, message::MessageId},
    },
    trace::{Event, Speaker},
};

/// A chunk, with its time in milliseconds since 1970.
type TimestampedChunk = (u64, Chunk);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    NotStarted,
    Streaming,
    Logged,
}

pub(super) struct Attempt<'a> {
    agent: &'a Agent,
    step: &'a Step,
    /// `{provider, model, …}`
    config: Rc<Json>,
    number: u32,
    state: Cell<State>,
    chunks: RefCell<Vec<TimestampedChunk>>,
    /// The sequence number of the first `assistant/chunk` entry.
    first_chunk_seq: Cell<Option<u32>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(agent: &'a Agent, step: &'a Step, config: Rc<Json>) -> Self {
        let count = &agent.requests.attempt_count;
        count.set(count.get() + 1);
        let (number, state) = (count.get(), State::NotStarted.into());
        Self { agent, step, config, number, state, chunks: RefCell::default(), first_chunk_seq: Cell::default() }
    }

    pub(super) fn get_id(&self) -> String {
        format!("{}:{}", self.agent.session.id, self.number)
    }

    pub(super) fn start(&self) {
        self.state.set(State::Streaming);
        self.emit_stream_frame("start", || json!({"turn": self.step.turn, "step": self.step.step}));
    }

    pub(super) fn push_chunk(&self, chunk: Chunk) -> JsResult<()> {
        let (session, time, index) = (&self.agent.session, get_world().clock.unix_millis(), self.chunks.borrow().len());
        self.chunks.borrow_mut().push((time, chunk.clone()));
        if has_feature(Feature::LiveAssistantStream) {
            self.emit_stream_frame("chunk", || json!({"index": index, "time": time, "chunk": chunk.json()}));
            return Ok(());
        }
        self.first_chunk_seq.set(self.first_chunk_seq.get().or(Some(session.length())));
        session.append("assistant/chunk", self.step.build_log_data(move || json!({"chunk": chunk.json()}))).map(drop)
    }

    /// Logs the text that has arrived if the step is aborted, and otherwise an attempt without a message.
    pub(super) fn log_failure(&self) -> JsResult<()> {
        let list_chunks = || self.chunks.borrow().iter().map(|(_, chunk)| chunk.json()).collect();
        let response = self.step.signal.is_aborted().then(|| Response::interrupted(list_chunks()));
        match response.filter(|response| !response.blocks.is_empty()) {
            Some(response) => self.log_message(&response),
            None => self.log_without_message(),
        }
    }

    /// Does nothing if the attempt has not started, or is already logged.
    pub(super) fn log_without_message(&self) -> JsResult<()> {
        if !has_feature(Feature::LiveAssistantStream) {
            return Ok(());
        }
        self.append_log_entry("assistant/attempt", Surface::No, || json!({}))
    }

    pub(super) fn log_message(&self, response: &Rc<Response>) -> JsResult<()> {
        let session = &self.agent.session;
        for block in response.blocks.iter().filter(|_| self.state.get() == State::Streaming) {
            if let Block::Text(text) = block {
                get_world().record(Event::Message {
                    session: session.id.clone(),
                    from: Speaker::Model,
                    text: text.clone(),
                });
            }
        }
        let (response, config, id) = (response.clone(), self.config.clone(), MessageId::next());
        let build_data = move || {
            let content: Json = response.blocks.iter().map(Block::json).collect();
            let source = json!({"kind": "model", "provider": config["provider"], "model": config["model"]});
            let mut data =
                json!({"message": {"role": "assistant", "content": content, "source": source, "id": id.text()}});
            if response.is_interrupted {
                data["interrupted"] = true.into();
            }
            if let Some(usage) = &response.usage {
                data["usage"] = Json::clone(usage);
            }
            data
        };
        let sources = self.first_chunk_seq.get().unwrap_or(session.length())..session.length();
        self.append_log_entry("assistant/message", Surface::Appended(sources), build_data)
    }

    fn append_log_entry(
        &self,
        kind: &'static str,
        surface: Surface,
        build_data: impl Fn() -> Json + 'static,
    ) -> JsResult<()> {
        if self.state.replace(State::Logged) != State::Streaming {
            return Ok(());
        }
        let (chunks, has_stream) = (self.chunks.take(), has_feature(Feature::LiveAssistantStream));
        let chunk_count = chunks.len();
        let build_data = self.step.build_log_data(move || {
            let mut data = build_data();
            if has_stream {
                data["stream"] = build_stream_records(&chunks).into();
            }
            data
        });
        let seq = self.agent.session.append_as(kind, surface, build_data)?;
        self.emit_stream_frame(
            "end",
            || json!({"index": chunk_count, "outcome": {"kind": "committed", "eventType": kind, "seq": seq}}),
        );
        Ok(())
    }

    fn emit_stream_frame(&self, kind: &str, build_members: impl FnOnce() -> Json) {
        if !has_feature(Feature::LiveAssistantStream) {
            return;
        }
        let revision = &self.agent.requests.frame_count;
        revision.set(revision.get() + 1);
        self.agent.emit_isolated("agent/assistant-stream", |payload| {
            let mut frame = json!({"type": kind, "attemptId": self.get_id(), "revision": revision.get()});
            if let (Json::Object(frame), Json::Object(members)) = (&mut frame, build_members()) {
                frame.extend(members);
            }
            payload.with("frame", Value::from_json_frozen(&frame))
        });
    }
}

/// Builds the `stream` of an entry, in which consecutive deltas of one block share a record.
fn build_stream_records(chunks: &[TimestampedChunk]) -> Vec<Json> {
    let (mut records, mut previous_time) = (Vec::<Json>::new(), 0);
    for (time, chunk) in chunks.iter().map(|(time, chunk)| (*time, chunk.json())) {
        let gap = time - std::mem::replace(&mut previous_time, time);
        let (kind, list_key, delta_key) = match chunk["type"].as_str().unwrap_or_default() {
            "text-delta" => ("text-chunks", "texts", "text"),
            "reasoning-delta" => ("reasoning-chunks", "texts", "text"),
            "tool-call-delta" if chunk["id"] != "" && chunk["name"] != "" => {
                ("tool-call-chunks", "args", "argumentsDelta")
            }
            _ => {
                records.push(json!({"type": "chunk", "time": time, "chunk": chunk}));
                continue;
            }
        };
        let is_same_block = |record: &&mut Json| {
            record["type"] == kind && ["index", "id", "name"].iter().all(|key| record[key] == chunk[key])
        };
        if let Some(record) = records.last_mut().filter(is_same_block) {
            for (key, item) in [("dt", gap.into()), (list_key, chunk[delta_key].clone())] {
                record[key].as_array_mut().expect("the record has both lists").push(item);
            }
            continue;
        }
        let mut record = json!({"type": kind, "time0": time, "index": chunk["index"], "dt": []});
        for key in ["id", "name"].into_iter().filter(|key| !chunk[key].is_null()) {
            record[key] = chunk[key].clone();
        }
        record[list_key] = json!([chunk[delta_key]]);
        records.push(record);
    }
    records
}

//! A model response and its stream chunks.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::json;

use super::get_model;
use crate::{
    engine::Json,
    model::tools::{ToolCall, ptc},
    scenario::Reply,
    trace::Text,
};

const CHUNKS_PER_BLOCK: usize = 3;

pub enum Block {
    Text(Text),
    Call(Rc<ToolCall>),
    Other(Json),
}

#[derive(Default)]
pub struct Response {
    pub blocks: Vec<Block>,
    /// `{kind, failure?}`
    pub finish: Json,
    pub usage: Option<Box<Json>>,
    /// Whether an abort interrupted the stream.
    pub is_interrupted: bool,
}

/// A stream chunk. The JSON of a scripted chunk is built only if a plugin reads it.
#[derive(Clone)]
pub enum Chunk {
    Scripted(Rc<Response>, usize),
    FromPlugin(Json),
}

impl Chunk {
    pub fn json(&self) -> Json {
        match self {
            Self::Scripted(response, number) => response.chunk(*number),
            Self::FromPlugin(chunk) => chunk.clone(),
        }
    }
}

impl Block {
    pub fn json(&self) -> Json {
        match self {
            Self::Text(text) => json!({"type": "text", "text": text}),
            Self::Call(call) => json!({"type": "tool-call", "id": call.id, "name": call.name, "arguments": call.raw}),
            Self::Other(block) => block.clone(),
        }
    }

    fn from_json(block: Json) -> Self {
        let text = |key: &str| Text::from(block[key].as_str().unwrap_or_default());
        match block["type"].as_str() {
            Some("text") => Self::Text(text("text")),
            Some("tool-call") => Self::Call(ToolCall::parse(text("id"), text("name"), text("arguments")).into()),
            _ => Self::Other(block),
        }
    }
}

impl Response {
    pub(super) fn done() -> Rc<Self> {
        Self::scripted(&Reply { text: Some("done".into()), ..Reply::default() })
    }

    pub(super) fn scripted(reply: &Reply) -> Rc<Self> {
        if let Some(error) = &reply.error {
            let finish = json!({"kind": "error", "failure": {"message": error.message, "code": error.code}});
            return Rc::new(Self { finish, ..Self::default() });
        }
        let call_count = &get_model().call_count;
        let calls = reply.calls.iter().map(|call| {
            call_count.set(call_count.get() + 1);
            let (id, raw) = (
                format!("call_{}", call_count.get()).into(),
                serde_json::to_string(&call.arguments).unwrap_or_default(),
            );
            Block::Call(Rc::new(ToolCall {
                id,
                name: call.tool.as_str().into(),
                arguments: call.arguments.clone().into(),
                raw: raw.into(),
            }))
        });
        let blocks = reply.text.iter().map(|text| Block::Text(text.as_str().into())).chain(calls).collect();
        let finish = json!({"kind": if reply.calls.is_empty() { "stop" } else { "tool-calls" }});
        Rc::new(Self { blocks, finish, ..Self::default() })
    }

    /// Replaces the calls of a scripted response by one `run_code` call that makes them.
    pub(super) fn wrap_in_run_code(self: Rc<Self>) -> Rc<Self> {
        let Some(call) = ptc::wrap_calls_in_run_code(self.calls().cloned().collect()) else { return self };
        let texts = self
            .blocks
            .iter()
            .filter_map(|block| if let Block::Text(text) = block { Some(Block::Text(text.clone())) } else { None });
        Rc::new(Self {
            blocks: texts.chain([Block::Call(call)]).collect(),
            finish: self.finish.clone(),
            ..Self::default()
        })
    }

    pub(super) fn from_chunks(chunks: Vec<Json>) -> Self {
        let (mut finish, mut usage) = (json!({"kind": "stop"}), None);
        // Each block, and whether it has ended.
        let mut blocks = IndexMap::<Option<u64>, (Json, bool)>::new();
        for mut chunk in chunks {
            let (kind, delta) = match chunk["type"].as_str().unwrap_or_default() {
                "block-start" => (chunk["blockType"].as_str().unwrap_or_default(), None),
                "text-delta" => ("text", Some(("text", "text"))),
                "reasoning-delta" => ("reasoning", Some(("text", "text"))),
                "tool-call-delta" => ("tool-call", Some(("arguments", "argumentsDelta"))),
                "block-end" => ("", None),
                "finish" => {
                    finish = chunk["reason"].take();
                    continue;
                }
                "usage" => {
                    usage = Some(chunk["usage"].take().into());
                    continue;
                }
                _ => continue,
            };
            let begin = || match kind {
                "tool-call" => json!({"type": kind, "id": format!("call-{}", chunk["index"]), "arguments": ""}),
                _ => json!({"type": kind, "text": ""}),
            };
            let (block, has_ended @ false) = blocks.entry(chunk["index"].as_u64()).or_insert_with(|| (begin(), false))
            else {
                continue;
            };
            if chunk["type"] == "block-end" {
                (*block, *has_ended) = (chunk["block"].take(), true);
            } else if let Some((key, delta)) = delta {
                for key in
                    ["id", "name"].into_iter().filter(|key| chunk[key].as_str().is_some_and(|text| !text.is_empty()))
                {
                    block[key] = chunk[key].clone();
                }
                if let Json::String(text) = &mut block[key] {
                    text.push_str(chunk[delta].as_str().unwrap_or_default());
                }
            }
        }
        let is_retained = |block: &Json| finish["kind"] != "max-tokens" || block["type"] != "tool-call";
        let blocks = blocks.into_values().map(|(block, _)| block).filter(is_retained).map(Block::from_json).collect();
        Self { blocks, finish, usage, is_interrupted: false }
    }

    /// Builds the response of a stream that was aborted after `chunks`. DSH keeps only text and reasoning blocks.
    pub fn interrupted(chunks: Vec<Json>) -> Rc<Self> {
        let Self { mut blocks, usage, .. } = Self::from_chunks(chunks);
        blocks.retain(|block| {
            let block = block.json();
            (block["type"] == "text" || block["type"] == "reasoning")
                && block["text"].as_str().is_some_and(|text| !text.trim().is_empty())
        });
        Rc::new(Self { blocks, finish: Json::Null, usage, is_interrupted: true })
    }

    pub fn calls(&self) -> impl Iterator<Item = &Rc<ToolCall>> {
        self.blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
    }

    pub(super) fn chunk_count(&self) -> usize {
        self.blocks.len() * CHUNKS_PER_BLOCK + 1
    }

    pub(super) fn chunk(&self, number: usize) -> Json {
        let index = number / CHUNKS_PER_BLOCK;
        let Some(block) = self.blocks.get(index) else { return json!({"type": "finish", "reason": self.finish}) };
        match (number % CHUNKS_PER_BLOCK, block) {
            (0, _) => json!({"type": "block-start", "index": index, "blockType": block.json()["type"]}),
            (1, Block::Text(text)) => json!({"type": "text-delta", "index": index, "text": text}),
            (1, Block::Call(call)) => {
                json!({"type": "tool-call-delta", "index": index, "id": call.id, "name": call.name, "argumentsDelta": call.raw})
            }
            _ => json!({"type": "block-end", "index": index, "block": block.json()}),
        }
    }
}

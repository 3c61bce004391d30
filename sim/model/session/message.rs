//! Message constructors and IDs.

use std::cell::Cell;

use serde_json::json;

use crate::{
    engine::{Json, get_world},
    hosts::Feature,
    model::kernel::has_feature,
};

#[derive(Default)]
struct MessageCounter(Cell<u64>);

/// Shaped like the UUIDs that DSH uses.
#[derive(Clone, Copy)]
pub struct MessageId(u64);

impl MessageId {
    pub fn next() -> Self {
        let counter = get_world().state::<MessageCounter>();
        Self(counter.0.replace(counter.0.get() + 1))
    }

    pub fn text(self) -> String {
        format!("00000000-0000-4000-8000-{:012x}", self.0)
    }
}

pub fn build_text_blocks(text: &str) -> Json {
    json!([{"type": "text", "text": text}])
}

pub fn from_user(text: &str) -> Json {
    build_user_message(text, json!({"kind": "user"}))
}

/// One of DSH's own producers of messages.
#[derive(Clone, Copy)]
pub enum MessageProducer {
    RuntimeContext,
    WorkingDirectory,
}

impl MessageProducer {
    pub fn build_message(self, text: &str) -> Json {
        build_user_message(text, self.build_source())
    }

    pub fn is_source_of(self, message: &Json) -> bool {
        self.build_source().as_object().into_iter().flatten().all(|(key, value)| message["source"][key] == *value)
    }

    fn build_source(self) -> Json {
        match self {
            Self::WorkingDirectory => json!({"kind": "working-directory"}),
            Self::RuntimeContext if has_feature(Feature::MessageSourceKinds) => json!({"kind": "runtime-context"}),
            Self::RuntimeContext => json!({"kind": "plugin", "plugin": "@deepseek-ai/dsh-system-prompt"}),
        }
    }
}

fn build_user_message(text: &str, source: Json) -> Json {
    json!({"content": build_text_blocks(text), "source": source, "role": "user", "id": MessageId::next().text()})
}

/// The text of a list of content blocks, a line for each.
pub fn extract_text(content: &Json) -> String {
    let Some(blocks) = content.as_array() else { return content.as_str().unwrap_or_default().into() };
    let line = |block: &Json| match (block["type"].as_str(), block["text"].as_str()) {
        (Some("text"), Some(text)) => text.to_owned(),
        (kind, _) => format!("[{} content]", kind.unwrap_or("undefined")),
    };
    blocks.iter().map(line).collect::<Vec<_>>().join("\n")
}

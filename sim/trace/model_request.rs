//! A plugin's own request to the model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Text;

const SYSTEM_ROLE: &str = "system";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ModelRequest {
    pub model: Text,
    pub system: Text,
    /// DSH's array of messages, as JSON.
    pub messages: Text,
}

impl ModelRequest {
    /// Returns the role and text of each message. A nonempty `system` comes first, with the role `system`.
    pub fn list_messages(&self) -> Vec<(String, String)> {
        let system = (!self.system.is_empty()).then(|| (SYSTEM_ROLE.to_owned(), self.system.to_string()));
        let messages: Vec<Value> = serde_json::from_str(&self.messages).unwrap_or_default();
        let messages = messages.iter().map(|message| {
            (message["role"].as_str().unwrap_or_default().to_owned(), join_content(&message["content"]))
        });
        system.into_iter().chain(messages).collect()
    }

    /// Returns the system prompt, and the other messages with one on each line.
    pub fn split_texts(&self) -> (String, String) {
        let (system, others): (Vec<_>, Vec<_>) =
            self.list_messages().into_iter().partition(|(role, _)| role == SYSTEM_ROLE);
        let join = |messages: Vec<(_, String)>| Vec::from_iter(messages.into_iter().map(|(_, text)| text)).join("\n");
        (join(system), join(others))
    }
}

/// Joins the text of content blocks. A block of another type is written as JSON.
fn join_content(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(join_content).collect::<Vec<_>>().join("\n"),
        block => block["text"].as_str().map_or_else(|| block.to_string(), str::to_owned),
    }
}

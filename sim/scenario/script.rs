//! What a scripted program does.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Files, TextMatch};
use crate::trace::Millis;

const DEFAULT_DURATION_MS: Millis = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// Only in an item of `cases`: what the arguments, joined by spaces, must match.
    pub args: Option<TextMatch>,
    pub takes: Option<Millis>,
    pub stdout: String,
    pub stderr: String,
    pub exit: i32,
    pub write: Files,
    pub hang: bool,
    pub ignores: Vec<StopRequest>,
    /// Never 0.
    pub chunk: Option<usize>,
    pub mcp: Option<McpServer>,
    pub cases: Vec<Script>,
}

impl Script {
    pub fn get_duration(&self) -> Millis {
        self.takes.unwrap_or(DEFAULT_DURATION_MS)
    }

    /// The script for these arguments, joined by spaces: this one, or its first case that matches.
    pub fn select_case(&self, args: &str) -> Option<&Self> {
        if self.cases.is_empty() {
            return Some(self);
        }
        self.cases.iter().find(|case| case.args.as_ref().is_none_or(|text| text.is_match(args)))?.select_case(args)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StopRequest {
    Eof,
    Sigterm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    /// Sent in the response to `initialize`.
    pub instructions: Option<String>,
    pub tools: IndexMap<String, McpTool>,
    /// The version in the response to `initialize`. `None` negotiates one.
    pub protocol_version: Option<String>,
    /// The maximum number of tools in one response to `tools/list`. Never 0.
    pub page_size: Option<usize>,
    pub updates: Vec<McpUpdate>,
}

/// A replacement of a running server's tool list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct McpUpdate {
    /// Counted from the end of the server's start-up time.
    pub after: Millis,
    pub tools: IndexMap<String, McpTool>,
}

/// A request from the server to the client.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct McpRequest {
    pub method: String,
    pub params: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct McpTool {
    pub description: Option<String>,
    pub input: Option<Value>,
    pub annotations: Option<Value>,
    /// The text of the result. `error: TEXT` is read as that reply with `error: true`.
    pub reply: String,
    /// The result has `isError: true`.
    pub error: bool,
    /// Sent to the client on each call. The call's `takes` starts when the client has responded.
    pub request: Option<McpRequest>,
    pub takes: Option<Millis>,
}

impl McpTool {
    pub fn get_duration(&self) -> Millis {
        self.takes.unwrap_or(DEFAULT_DURATION_MS)
    }
}

//! The protocol state of a scripted MCP server, and its handling of one JSON-RPC message.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::Invocation;
use crate::{
    scenario::{McpServer, McpTool},
    trace::Millis,
};

/// Newest first. A client that asks for another is offered the newest.
const PROTOCOL_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;

const CURSOR_PREFIX: &str = "offset-";

pub(super) enum Action {
    /// Sends `message`, the response to the client's request `id`, after `delay`.
    Respond { id: Value, message: Value, delay: Millis },
    /// Sends a request to the client at once.
    Request(Value),
    /// Drops the response to the client's request `id`, unless it is already due.
    Cancel { id: Value },
}

/// One `tools/call` request.
struct ToolCall {
    id: Value,
    tool: McpTool,
    /// The call's arguments, as JSON text.
    input: String,
}

pub(super) struct Server {
    script: McpServer,
    /// Whether the client has sent `notifications/initialized`.
    is_initialized: bool,
    request_count: u64,
    /// The calls that wait for the client's response, by the id of the server's request.
    blocked_calls: FxHashMap<String, ToolCall>,
}

impl Server {
    pub(super) fn new(script: McpServer) -> Self {
        Self { script, is_initialized: false, request_count: 0, blocked_calls: FxHashMap::default() }
    }

    /// Replaces the tool list. Returns the notification to send, unless the client is not initialized yet.
    pub(super) fn replace_tools(&mut self, tools: IndexMap<String, McpTool>) -> Option<Value> {
        self.script.tools = tools;
        self.is_initialized.then(|| json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
    }

    pub(super) fn handle_message(&mut self, invocation: &Invocation, line: &[u8]) -> Option<Action> {
        let Ok(message) = serde_json::from_slice::<Value>(line) else {
            return Some(build_error(&Value::Null, PARSE_ERROR, "Parse error"));
        };
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str().filter(|_| message["jsonrpc"] == "2.0") else {
            let Some(key) = ["error", "result"].into_iter().find(|key| message.get(key).is_some()) else {
                return Some(build_error(id, INVALID_REQUEST, "Invalid Request"));
            };
            let call = self.blocked_calls.remove(id.as_str()?)?;
            return Some(complete_call(&call, invocation, Some(&json!({ key: message[key] }).to_string())));
        };
        if id.is_null() {
            return self.handle_notification(method, params);
        }
        Some(match method {
            "initialize" => build_response(id, 0, "result", self.build_initialize_result(invocation, params)),
            "ping" => build_response(id, 0, "result", json!({})),
            "tools/list" => match self.build_tools_page(invocation, params.get("cursor")) {
                Some(page) => build_response(id, 0, "result", page),
                None => build_error(id, INVALID_PARAMS, "Invalid cursor"),
            },
            "tools/call" => self.start_call(id, invocation, params),
            _ => build_error(id, METHOD_NOT_FOUND, "Method not found"),
        })
    }

    fn handle_notification(&mut self, method: &str, params: &Value) -> Option<Action> {
        self.is_initialized |= method == "notifications/initialized";
        (method == "notifications/cancelled").then(|| {
            let id = params["requestId"].clone();
            self.blocked_calls.retain(|_, call| call.id != id);
            Action::Cancel { id }
        })
    }

    fn build_initialize_result(&self, invocation: &Invocation, params: &Value) -> Value {
        let requested = PROTOCOL_VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version);
        let version = self.script.protocol_version.as_deref().or(requested).unwrap_or(PROTOCOL_VERSIONS[0]);
        let tools = build_object([("listChanged", (!self.script.updates.is_empty()).then_some(true.into()))]);
        build_object([
            ("protocolVersion", Some(version.into())),
            ("capabilities", Some(json!({ "tools": tools }))),
            ("serverInfo", Some(json!({"name": "scripted", "version": "1.0.0"}))),
            (
                "instructions",
                self.script.instructions.as_ref().map(|text| invocation.expand_placeholders(text, &[]).into()),
            ),
        ])
    }

    /// Returns `None` if `cursor` does not have the form of a `nextCursor`.
    fn build_tools_page(&self, invocation: &Invocation, cursor: Option<&Value>) -> Option<Value> {
        let start: usize = match cursor {
            Some(cursor) => cursor.as_str()?.strip_prefix(CURSOR_PREFIX)?.parse().ok()?,
            None => 0,
        };
        let end = start.saturating_add(self.script.page_size.unwrap_or(usize::MAX));
        let page = self.script.tools.iter().take(end).skip(start);
        Some(build_object([
            ("tools", Some(page.map(|(name, tool)| describe_tool(name, tool, invocation)).collect())),
            ("nextCursor", (end < self.script.tools.len()).then(|| format!("{CURSOR_PREFIX}{end}").into())),
        ]))
    }

    fn start_call(&mut self, id: &Value, invocation: &Invocation, params: &Value) -> Action {
        let name = params["name"].as_str().unwrap_or_default();
        let Some(tool) = self.script.tools.get(name) else {
            return build_error(id, INVALID_PARAMS, &format!("Unknown tool: {name}"));
        };
        let input = params.get("arguments").map_or_else(|| "{}".into(), Value::to_string);
        let call = ToolCall { id: id.clone(), tool: tool.clone(), input };
        let Some(request) = &tool.request else { return complete_call(&call, invocation, None) };
        self.request_count += 1;
        let request_id = format!("server-{}", self.request_count);
        self.blocked_calls.insert(request_id.clone(), call);
        Action::Request(build_object([
            ("jsonrpc", Some("2.0".into())),
            ("id", Some(request_id.into())),
            ("method", Some(request.method.as_str().into())),
            ("params", request.params.clone()),
        ]))
    }
}

fn build_response(id: &Value, delay: Millis, key: &str, body: Value) -> Action {
    let mut message = json!({"jsonrpc": "2.0", "id": id});
    message[key] = body;
    Action::Respond { id: id.clone(), message, delay }
}

fn build_error(id: &Value, code: i32, message: &str) -> Action {
    build_response(id, 0, "error", json!({"code": code, "message": message}))
}

fn describe_tool(name: &str, tool: &McpTool, invocation: &Invocation) -> Value {
    build_object([
        ("name", Some(name.into())),
        ("description", tool.description.as_ref().map(|text| invocation.expand_placeholders(text, &[]).into())),
        ("inputSchema", Some(tool.input.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}})))),
        ("annotations", tool.annotations.clone()),
    ])
}

/// `response` is the client's response to the tool's `request`, as JSON text.
fn complete_call(call: &ToolCall, invocation: &Invocation, response: Option<&str>) -> Action {
    let mut values = vec![("input", call.input.as_str())];
    values.extend(response.map(|response| ("response", response)));
    let content = json!([{"type": "text", "text": invocation.expand_placeholders(&call.tool.reply, &values)}]);
    let result = build_object([("content", Some(content)), ("isError", call.tool.error.then_some(true.into()))]);
    build_response(&call.id, call.tool.get_duration(), "result", result)
}

/// Builds an object of the `members` that have a value.
fn build_object<const N: usize>(members: [(&str, Option<Value>); N]) -> Value {
    members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect::<Map<_, _>>().into()
}

//! The result of a call.

use std::{cell::OnceCell, rc::Rc};

use serde_json::json;

use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value},
    hosts::Feature,
    model::{
        builtin::{Builtin, ToolError},
        kernel::{get_host_version, has_feature},
        session::message::{build_text_blocks, extract_text},
    },
    trace::Text,
};

#[derive(Clone)]
pub enum Content {
    Text(Text),
    Blocks(Rc<Json>),
}

#[derive(Clone)]
pub(super) enum Meta {
    FromPlugin(Rc<Json>),
    /// Built lazily from these arguments and the result's value.
    Of(Builtin, Rc<Json>),
}

pub struct ToolResult {
    pub content: Content,
    /// `{message, info?}` if the call failed.
    pub error: Option<Json>,
    pub(super) meta: Option<Meta>,
    /// Messages for the next step.
    pub contexts: Vec<Json>,
    pub concludes_turn: bool,
    pub(super) value: Option<Rc<Json>>,
    js_object: OnceCell<Value>,
}

impl Meta {
    pub(super) fn given(meta: Json) -> Self {
        Self::FromPlugin(meta.into())
    }

    fn json(&self, value: impl FnOnce() -> Option<Rc<Json>>) -> Option<Json> {
        match self {
            Self::FromPlugin(meta) => Some(Json::clone(meta)),
            Self::Of(tool, args) => Some(tool.meta(get_host_version(), args, &*value()?)),
        }
    }
}

impl Content {
    pub(super) fn from_blocks(blocks: Json) -> Self {
        match blocks.as_array().map(Vec::as_slice) {
            Some([block]) if block["type"] == "text" && block.as_object().is_some_and(|block| block.len() == 2) => {
                block["text"].as_str().map(Text::from)
            }
            _ => None,
        }
        .map_or_else(|| Self::Blocks(blocks.into()), Self::Text)
    }

    pub fn blocks(&self) -> Json {
        match self {
            Self::Text(text) => build_text_blocks(text),
            Self::Blocks(blocks) => Json::clone(blocks),
        }
    }

    pub fn text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            Self::Blocks(blocks) => extract_text(blocks).into(),
        }
    }
}

/// Converts a part of a result that a plugin supplied to JSON.
pub(super) fn to_result_json(value: &Value) -> JsResult<Json> {
    value.to_lossless_json()?.ok_or_else(|| Thrown::type_error("tool result must be losslessly JSON-serializable"))
}

pub(super) fn read_additional_contexts(holder: &Value) -> JsResult<Vec<Json>> {
    holder
        .read("additionalContexts")?
        .into_option()
        .map_or(Ok(Vec::new()), |list| list.items()?.iter().map(to_result_json).collect())
}

impl ToolResult {
    pub(super) fn new(content: Content, value: Option<Json>, error: Option<Json>) -> Self {
        let value = value.map(Rc::new);
        Self {
            content,
            error,
            meta: None,
            contexts: Vec::new(),
            concludes_turn: false,
            value,
            js_object: OnceCell::new(),
        }
    }

    pub(super) fn failure(message: &str, info: Option<(&str, &str)>) -> Self {
        let mut error = json!({"message": message});
        if let Some((name, code)) = info {
            error["info"] = json!({"name": name, "code": code});
        }
        Self::new(Content::Text(format!("Error: {message}").into()), None, Some(error))
    }

    pub fn aborted(after_dispatch: bool) -> Self {
        if after_dispatch {
            Self::failure("tool call aborted", Some(("AbortError", "ABORTED")))
        } else {
            Self::failure("tool call aborted before dispatch", Some(("AbortError", "ABORTED_BEFORE_DISPATCH")))
        }
    }

    /// The failure that a log entry describes with its `content` blocks and its `error`.
    pub fn from_logged_error(content: Json, error: Json) -> Self {
        let content = Content::from_blocks(content);
        let error = json!({"message": content.text(), "info": error});
        Self::new(content, None, Some(error))
    }

    pub(super) fn unknown_tool(name: &str, hint: &str) -> Self {
        Self::failure(&format!("unknown tool \"{name}\"{hint}"), Some(("ToolNotFoundError", "UNKNOWN_TOOL")))
    }

    /// The result for `thrown`. Later hosts give it an abort's code if it stands for the abort of `signal`.
    pub(super) fn from_thrown_with_signal(thrown: &Thrown, signal: &Signal, after_dispatch: bool) -> Self {
        let tool_result = Self::from(thrown);
        let is_abort_error = has_feature(Feature::CodedDenials)
            && signal.is_aborted()
            && tool_result.get_error_info().is_none()
            && (thrown.0.is(&signal.reason()) || thrown.0.get("name").is_ok_and(|name| name.is_text("AbortError")));
        match (is_abort_error, Self::aborted(after_dispatch)) {
            (false, _) => tool_result,
            (true, aborted) if is_object_without_message(&thrown.0) => aborted,
            (true, aborted) => tool_result.with_error_info(aborted.get_error_info().cloned()),
        }
    }

    pub fn get_error_info(&self) -> Option<&Json> {
        self.error.as_ref()?.get("info")
    }

    pub(super) fn with_error_info(mut self, info: Option<Json>) -> Self {
        if let Some((error, info)) = self.error.as_mut().zip(info) {
            error["info"] = info;
        }
        self
    }

    /// Parses a failed result that a plugin created or modified.
    pub(super) fn from_js_failure(result: &Value) -> JsResult<Self> {
        let (content, error) = (to_result_json(&result.get("content")?)?, to_result_json(&result.get("error")?)?);
        let meta = result.get_non_nullish("meta")?.as_ref().map(to_result_json).transpose()?.map(Meta::given);
        Ok(Self {
            meta,
            contexts: read_additional_contexts(result)?,
            ..Self::new(Content::from_blocks(content), None, Some(error))
        })
    }

    /// Returns a function that builds `meta` for the log. It stores the value serialized, which uses several times less
    /// memory.
    pub fn to_lazy_meta(&self) -> impl Fn() -> Option<Json> + use<> {
        let value = self.value.as_deref().filter(|_| matches!(self.meta, Some(Meta::Of(..))));
        let (meta, value) = (self.meta.clone(), value.and_then(|value| serde_json::to_vec(value).ok()));
        move || meta.as_ref()?.json(|| serde_json::from_slice(value.as_ref()?).ok().map(Rc::new))
    }

    /// Returns a copy without the cached JS object.
    pub(super) fn copy(&self) -> Self {
        Self {
            content: self.content.clone(),
            error: self.error.clone(),
            meta: self.meta.clone(),
            contexts: self.contexts.clone(),
            concludes_turn: self.concludes_turn,
            value: self.value.clone(),
            js_object: OnceCell::new(),
        }
    }

    /// Applies listeners' changes to the JS object. DSH freezes a success immediately, but a failure only at the end.
    pub(super) fn current(self: Rc<Self>) -> JsResult<Rc<Self>> {
        match self.js_object.get().filter(|_| self.error.is_some()) {
            Some(js_object) => Self::from_js_failure(js_object).map(Rc::new),
            None => Ok(self),
        }
    }

    pub(super) fn get_js_object(&self) -> Value {
        self.js_object.get_or_init(|| self.build_js_object(self.error.is_none())).clone()
    }

    pub(super) fn get_final_js_object(&self) -> Value {
        if self.error.is_none() { self.get_js_object() } else { self.build_js_object(true) }
    }

    fn build_js_object(&self, is_frozen: bool) -> Value {
        let convert = if is_frozen { Value::from_json_frozen } else { Value::from_json };
        let js_object = Value::object()
            .with("isError", self.error.is_some())
            .with_optional_property("error", self.error.as_ref().map(convert))
            .with("content", convert(&self.content.blocks()))
            .with_optional_property(
                "meta",
                self.meta.as_ref().and_then(|meta| meta.json(|| self.value.clone())).as_ref().map(convert),
            )
            .with_optional_property(
                "additionalContexts",
                (!self.contexts.is_empty()).then(|| convert(&self.contexts.clone().into())),
            )
            .with_optional_property("concludesTurn", self.concludes_turn.then_some(true))
            .with_optional_property("value", self.value.as_deref().map(convert));
        if is_frozen { js_object.frozen() } else { js_object }
    }
}

impl From<ToolError> for ToolResult {
    fn from(error: ToolError) -> Self {
        Self::failure(&error.message, error.code.map(|code| (error.name, code)))
    }
}

impl From<&Thrown> for ToolResult {
    fn from(thrown: &Thrown) -> Self {
        let text = |key| thrown.0.get(key).ok()?.as_string();
        let info = text("name").zip(text("code")).filter(|_| is_harness_error(&thrown.0).unwrap_or(false));
        Self::failure(&get_error_message(thrown), info.as_ref().map(|(name, code)| (name.as_str(), code.as_str())))
    }
}

/// Returns the message that DSH gives a thrown value.
fn get_error_message(thrown: &Thrown) -> String {
    if !(has_feature(Feature::CodedToolErrors) && is_object_without_message(&thrown.0)) {
        return thrown.message();
    }
    thrown.0.to_json().map_or_else(|_| "<unrepresentable thrown value>".into(), |json| json.to_string())
}

fn is_object_without_message(value: &Value) -> bool {
    value.is_object() && !value.is_function() && value.get("message").is_ok_and(|message| message.as_string().is_none())
}

/// Only a `HarnessError` passes its name and code to a result.
fn is_harness_error(error: &Value) -> JsResult<bool> {
    let mut class = error.get("constructor")?;
    while class.is_function() {
        if class.get("name")?.as_string().as_deref() == Some("HarnessError") {
            return Ok(true);
        }
        class = class.get("__proto__")?;
    }
    Ok(error.get("_harness")?.is_truthy())
}

//! Errors of the built-in tools and their file backend.

use crate::{
    engine::{Json, Thrown, Value},
    loader::find_imported_library,
    model::schema,
    world::Errno,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    pub message: String,
    pub name: &'static str,
    /// Set only for DSH's own error classes, whose codes appear in tool results.
    pub code: Option<&'static str>,
}

/// Distinguishes tool errors from JS errors, so that an ordinary failure allocates no JS error.
pub enum ToolFailure {
    Tool(ToolError),
    Thrown(Thrown),
}

impl From<ToolError> for ToolFailure {
    fn from(error: ToolError) -> Self {
        Self::Tool(error)
    }
}

impl From<Thrown> for ToolFailure {
    fn from(thrown: Thrown) -> Self {
        Self::Thrown(thrown)
    }
}

impl ToolError {
    pub fn plain(message: impl Into<String>) -> Self {
        Self { message: message.into(), name: "Error", code: None }
    }

    pub fn coded(name: &'static str, code: &'static str, message: impl Into<String>) -> Self {
        Self { message: message.into(), name, code: Some(code) }
    }

    pub fn fs(code: &'static str, message: impl Into<String>) -> Self {
        Self::coded("FsError", code, message)
    }

    /// A Node system error that DSH does not wrap.
    pub(super) fn system(errno: Errno, call: &str, path: &str) -> Self {
        Self::plain(format!("{errno}, {call} '{path}'"))
    }

    /// Fails if `args` violates the `parameters` schema.
    pub fn validate_arguments(parameters: &Json, args: &Json) -> Result<(), Self> {
        let violations = schema::find_violations(parameters, args, "");
        if violations.is_empty() {
            return Ok(());
        }
        Err(Self::invalid_arguments(&violations.join("; ")))
    }

    pub fn invalid_arguments(problem: &str) -> Self {
        Self::coded("ToolArgsError", "INVALID_ARGS", format!("invalid arguments: {problem}"))
    }

    pub(super) fn require(holds: bool, message: &str) -> Result<(), Self> {
        holds.ok_or_else(|| Self::plain(message))
    }
}

impl From<ToolError> for Thrown {
    fn from(error: ToolError) -> Self {
        let thrown = Self::error(error.message);
        let Some(code) = error.code else { return thrown };
        let thrown = thrown.0.with("name", error.name).with("code", code).with_non_enumerable("_harness", true);
        // A plugin that imported the error class may use `instanceof`.
        let class = find_imported_library("@deepseek-ai/dsh-fs")
            .and_then(|library| library.get_non_nullish(error.name).ok()?);
        let convert_to_class = |class: Value| {
            Value::global("Object")?.invoke("setPrototypeOf", &[thrown.clone(), class.get("prototype")?])
        };
        class.map_or(Ok(thrown.clone()), convert_to_class).map_or_else(|failure| failure, Self)
    }
}

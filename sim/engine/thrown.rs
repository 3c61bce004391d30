//! A JS exception, carried as a Rust error.

use rquickjs::qjs;

use super::{Value, realm::context};

pub type JsResult<T> = Result<T, Thrown>;

#[derive(Clone, Debug)]
pub struct Thrown(pub Value);

/// QuickJS's messages for limits that are higher in V8. Its errors have no code.
const ENGINE_LIMIT_MESSAGES: [&str; 3] =
    ["too many arguments in function call (only", "BigInt is too large", "too many captures"];

/// Ends the run if `message` describes a limit of the engine, so that the error is not reported as the plugin's.
fn report_engine_limit(message: &str) {
    let message = message.strip_prefix("RangeError: ").or(message.strip_prefix("SyntaxError: ")).unwrap_or(message);
    if ENGINE_LIMIT_MESSAGES.iter().any(|prefix| message.starts_with(prefix)) {
        super::report_unsupported(format!("code that exceeds a limit of the engine: {message}"));
    }
}

impl Thrown {
    pub fn error(message: impl AsRef<str>) -> Self {
        // SAFETY: the context is alive.
        let error = Value::from_raw(unsafe { qjs::JS_NewError(context()) });
        // As with `new Error`, the message is not enumerable.
        Self(if error.is_object() { error.with_non_enumerable("message", message.as_ref()) } else { error })
    }

    /// Takes what the last call into the C API threw.
    #[cold]
    pub(super) fn pending() -> Self {
        // SAFETY: the context is alive, and the reference is ours.
        Self(Value(unsafe { qjs::JS_GetException(context()) }))
    }

    /// Unwinds a run that has ended.
    pub(super) fn stopped() -> Self {
        Self::error("the run has stopped")
    }

    pub fn type_error(message: impl AsRef<str>) -> Self {
        match Value::global("TypeError").and_then(|class| class.construct(&[message.as_ref().into()])) {
            Ok(error) => Self(error),
            Err(thrown) => thrown,
        }
    }

    /// Adds a property, such as `code`, to an error that is being built.
    #[must_use]
    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        Self(self.0.with(key, value))
    }

    /// An error's `message`, or anything else as text.
    pub fn message(&self) -> String {
        self.0
            .get("message")
            .ok()
            .and_then(|message| message.as_string())
            .inspect(|message| report_engine_limit(message))
            .unwrap_or_else(|| self.text())
    }

    /// Like `String(thrown)`, so `TypeError: …` for an error.
    pub fn text(&self) -> String {
        self.0
            .to_text()
            .inspect(|text| report_engine_limit(text))
            .unwrap_or_else(|_| "<unprintable thrown value>".into())
    }
}

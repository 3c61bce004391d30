//! Classifies the errors that the JS engines, Node and Cordis raise. Most have no code, so their messages decide.

use super::{ErrorOrigin, Failure};

/// What an error says about the code that raised it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The code is wrong for any input, such as an undeclared variable.
    InvalidCode,
    /// The code used a value of another type or range than it expected, such as `undefined`.
    InvalidValue,
    /// A built-in parser rejected a text, such as JSON, a URL or a date.
    InvalidText,
    /// A file operation assumed a state of the file system, such as that a file exists.
    InvalidPath,
    /// A deliberate error, or a failure of the environment, such as a missing program.
    Operational,
}

/// Node reports these failures of the environment as a `TypeError` or a `RangeError`.
const IO_FAILURE_MESSAGES: [&str; 3] = ["fetch failed", "TypeError: terminated", "maxBuffer length exceeded"];
/// In V8's words and in QuickJS's.
const PROGRAMMING_ERROR_MESSAGES: [&str; 11] = [
    "Assignment to constant",
    "read only",
    "read-only",
    "not extensible",
    "not a constructor",
    "invoked without 'new'",
    "must be called with new",
    "Maximum call stack size",
    "circular",
    "Invalid effect",
    "must return a CommandResult",
];
const PARSE_ERROR_MESSAGES: [&str; 7] = [
    "Invalid URL",
    "Failed to parse URL",
    "Invalid time",
    "Date value is NaN",
    "Invalid language tag",
    "Incorrect locale",
    "data was not valid",
];

const INVALID_PATH_CODES: [&str; 5] = ["EEXIST", "EISDIR", "ENOENT", "ENOTDIR", "ENOTEMPTY"];

/// Whether `message` is Node's error for a file or a relative module that does not exist.
pub fn is_missing_file_error(message: &str) -> bool {
    message.starts_with("Error: ENOENT: ") || message.starts_with("Error: Cannot find module '")
}

impl Failure {
    /// Whether a method was called without its receiver, in the model's words or in V8's.
    fn is_receiver_error(&self) -> bool {
        let member = self.message.strip_prefix("TypeError: this.").and_then(|it| it.strip_suffix(" is not a function"));
        self.message.ends_with("without its receiver")
            || member.is_some_and(|name| name.chars().all(char::is_alphanumeric))
    }

    pub fn get_kind(&self) -> ErrorKind {
        let contains_any = |parts: &[&str]| parts.iter().any(|part| self.message.contains(part));
        // Cordis throws this for a service that the plugin does not inject, and removes its own frames.
        if self.message.starts_with("Error: cannot get property") && self.message.ends_with("without inject") {
            return ErrorKind::InvalidCode;
        }
        if self.origin != ErrorOrigin::Runtime || contains_any(&IO_FAILURE_MESSAGES) {
            return ErrorKind::Operational;
        }
        if self.is_receiver_error() || self.message.ends_with("headers after they are sent to the client") {
            return ErrorKind::InvalidCode;
        }
        match self.message.split([':', ' ']).next().unwrap_or_default() {
            "ReferenceError" => ErrorKind::InvalidCode,
            "SyntaxError" | "URIError" => ErrorKind::InvalidText,
            "TypeError" | "RangeError" if contains_any(&PROGRAMMING_ERROR_MESSAGES) => ErrorKind::InvalidCode,
            "TypeError" | "RangeError" if contains_any(&PARSE_ERROR_MESSAGES) => ErrorKind::InvalidText,
            "TypeError" | "RangeError" => ErrorKind::InvalidValue,
            "Error" if self.message.split(": ").nth(1).is_some_and(|code| INVALID_PATH_CODES.contains(&code)) => {
                ErrorKind::InvalidPath
            }
            _ => ErrorKind::Operational,
        }
    }
}

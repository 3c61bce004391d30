//! The few styles that reports use.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::verdict::Status;

pub(super) const SUCCESS_STYLE: Style = AnsiColor::Green.on_default();
pub(super) const FAILURE_STYLE: Style = AnsiColor::Red.on_default();
pub(super) const WARNING_STYLE: Style = AnsiColor::Yellow.on_default();
pub(super) const PROCESS_STYLE: Style = AnsiColor::Cyan.on_default();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();

pub(super) fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// The text without its styles.
pub fn strip_styles(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

/// A status as a word, and its style.
pub(super) fn get_status_label(status: Status) -> (&'static str, Style) {
    match status {
        Status::Passed => ("passed", SUCCESS_STYLE),
        Status::Unsupported => ("unsupported", WARNING_STYLE),
        Status::Failed => ("failed", FAILURE_STYLE),
    }
}

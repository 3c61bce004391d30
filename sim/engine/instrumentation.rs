//! Keeps the text that coverage inserts into a script from affecting the script, its findings and its limits.

use std::cell::Cell;

use super::{Value, attribution::parse_frame_position, get_engine};

/// Starts and ends each insertion. It is JS whitespace that no formatter or bundler writes.
pub const INSTRUMENTATION_DELIMITER: &str = "\x0b\x0c\x0b";

/// Counters make a tight loop several times slower, so an endless one would take that much longer to reach the limit.
const WORK_LIMIT_DIVISOR: u32 = 32;

thread_local! {
    static HAS_REDUCED_WORK_LIMIT: Cell<bool> = const { Cell::new(false) };
    static HAS_EXCEEDED_SIZE_LIMIT: Cell<bool> = const { Cell::new(false) };
}

/// Calls `body` with a fraction of the limit on work without yielding. Also returns whether one of its runs exceeded a
/// size limit.
pub fn with_reduced_work_limit<T>(body: impl FnOnce() -> T) -> (T, bool) {
    HAS_REDUCED_WORK_LIMIT.set(true);
    HAS_EXCEEDED_SIZE_LIMIT.set(false);
    let output = body();
    HAS_REDUCED_WORK_LIMIT.set(false);
    (output, HAS_EXCEEDED_SIZE_LIMIT.get())
}

pub(super) fn get_work_limit(full_limit: u32) -> u32 {
    if HAS_REDUCED_WORK_LIMIT.get() { full_limit / WORK_LIMIT_DIVISOR } else { full_limit }
}

pub(super) fn record_exceeded_size_limit() {
    HAS_EXCEEDED_SIZE_LIMIT.set(true);
}

/// Returns the source text of a function as it was written.
pub fn strip_instrumentation(text: String) -> String {
    if is_instrumented() { text.split(INSTRUMENTATION_DELIMITER).step_by(2).collect() } else { text }
}

fn is_instrumented() -> bool {
    (get_engine().embedder.is_instrumented)()
}

pub(super) fn restore_column(file: &str, line: u32, column: u32) -> u32 {
    if is_instrumented() { (get_engine().embedder.get_original_column)(file, line, column) } else { column }
}

/// If QuickJS itself formatted `stack`, gives each frame the column that it has without insertions. Call sites need no
/// such change.
pub(super) fn restore_frame_columns(stack: Value) -> Value {
    let Some(text) = is_instrumented().then(|| stack.as_string()).flatten() else { return stack };
    // Any other text comes from a plugin's `Error.prepareStackTrace`.
    if !text.starts_with("    at ") {
        return stack;
    }
    let restore_frame_column = |frame: &str| match parse_frame_position(frame) {
        Some((file, line, column)) => frame.replace(
            &format!("{file}:{line}:{column}"),
            &format!("{file}:{line}:{}", restore_column(file, line, column)),
        ),
        None => frame.to_owned(),
    };
    text.split('\n').map(restore_frame_column).collect::<Vec<_>>().join("\n").into()
}

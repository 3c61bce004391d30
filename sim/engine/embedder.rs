//! What the engine needs from the layers above it, which it does not import.

use super::{Frame, JsResult, ModuleHooks, Position, Value};

/// Builds the exports of a built-in module.
pub type ModuleBuilder = fn() -> JsResult<Value>;

/// What the source says of the code at the position of an error.
#[derive(Default)]
pub struct FailedOperation {
    /// The code creates the error itself.
    pub constructs_error: bool,
    /// The called expression as V8 prints it, if exactly one call has this position.
    pub callee: Option<String>,
    pub is_new: bool,
    /// The variables that the line assigns to.
    pub assigned_variables: Vec<String>,
}

/// The functions through which the engine reaches the module loader and Node's modules.
pub struct Embedder {
    /// Installs the globals before the heap snapshot. It must not run a script or read per-run state.
    pub install_globals: fn() -> JsResult<()>,
    pub module_hooks: ModuleHooks,
    /// Finds the plugin or library that a stack frame belongs to, by its file name.
    pub resolve_frame: fn(&str, Position) -> Option<Frame>,
    /// Describes the code at a frame's position, which raised an error of the named class.
    pub find_failed_operation: fn(&str, Position, &str) -> Option<FailedOperation>,
    /// Formats a frame's position in its source file, if a source map changes it.
    pub format_source_position: fn(&str, Position) -> Option<String>,
    /// Whether scripts contain the insertions of coverage.
    pub is_instrumented: fn() -> bool,
    /// Maps a file name, a line and a column to the column without those insertions.
    pub get_original_column: fn(&str, u32, u32) -> u32,
    /// Finds a built-in module by its full name, such as `node:fs`.
    pub find_module_builder: fn(&str) -> Option<ModuleBuilder>,
}

//! QuickJS on the simulated OS: values, tasks and the event loop. All FFI to QuickJS is in this module.
//!
//! A thread executes one run at a time, so the current [`Engine`] is thread-local.

mod attribution;
pub(crate) mod builtin_modules;
pub(crate) mod bytecode;
pub(crate) mod context;
mod embedder;
pub(crate) mod errors;
mod es_modules;
pub mod handles;
mod heap;
mod instrumentation;
mod json;
mod native;
mod object;
mod prebuilt;
mod realm;
mod runtime;
mod script;
mod signal;
pub(crate) mod stack;
mod states;
mod tasks;
mod thrown;
pub mod timers;
mod value;

pub use attribution::{
    Frame, Position, PositionKind, apply_source_maps, describe_exception, get_attribution, get_function_attribution,
    is_in_callback, with_attribution,
};
pub use builtin_modules::{create_unsupported_stub, register_module, require};
pub use embedder::{Embedder, FailedOperation, ModuleBuilder};
pub use errors::build_invalid_type_error;
pub use es_modules::{ModuleHandle, ModuleHooks};
pub use instrumentation::{INSTRUMENTATION_DELIMITER, strip_instrumentation, with_reduced_work_limit};
pub use json::{Json, get_member};
pub use native::Call;
pub use prebuilt::{PrebuiltObject, PrebuiltObjects};
pub use runtime::{
    EngineGuard, EngineSnapshot, LoopExit, STACK_BYTES, get_engine, get_world, next_tick, report_uncaught,
    report_unsupported, run_callback,
};
pub use script::Script;
pub use signal::{AbortGuard, Signal};
pub use tasks::{has_pending_microtasks, spawn, spawn_promise, yield_microtasks, yield_now};
pub use thrown::{JsResult, Thrown};
pub use value::Value;

pub use crate::script;

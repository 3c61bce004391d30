//! The tool registry, and the pipeline that each call passes through.

mod bash_job;
mod batch;
mod bindings;
mod body;
mod call_trace;
mod definition;
mod exec;
mod execute;
mod file_events;
mod guidance;
mod host_tool;
mod mounting;
mod pipeline;
pub mod ptc;
mod registry;
pub mod spill;
mod step;
mod timeout;
mod tool_result;
mod watch;

pub use batch::{BatchLog, run_batch};
pub use bindings::{SERVICE, build_service};
pub use call_trace::{record_call, record_result};
pub use definition::{Tool, schema_to_js};
pub use exec::{Exec, ToolCall};
pub use host_tool::HostTool;
pub use mounting::{mount_builtins, mount_global_tools};
use pipeline::{PendingResult, PreparedCall};
pub use registry::{
    ToolSet, build_tool_schemas, deny_tools, find_leaked_patches, get_callable_tools, has_all_builtins,
};
pub use step::ToolStep;
pub use tool_result::{Content, ToolResult};

/// Allocates the order of DSH's own listeners before any plugin loads.
pub fn boot() {
    timeout::boot();
    spill::boot();
    file_events::boot();
    watch::boot();
}

//! The system prompt: its registered parts, their assembly, their text, and their messages in a session's log.

mod assembly;
mod context;
mod part;
mod registry;
mod render;
mod updates;

pub use assembly::{Assembly, AssemblyContext, assemble};
pub use context::RuntimeContext;
pub use registry::{
    add_computed_section, add_section, boot, build_service, get_section_order, mount_complete_persona, register_section,
};
pub use updates::{LoggedPrompt, RenderedPrompt};

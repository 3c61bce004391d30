//! Mounts DSH's own tools, with their prompt sections.

use std::rc::Rc;

use super::{
    HostTool,
    guidance::{add_tool_with_guidance, list_section_tool_names},
    registry::{create_host_tool, find, get_registry, mount},
    spill,
};
use crate::{
    engine::JsResult,
    hosts::Feature,
    model::{
        builtin::Builtin,
        kernel::{Scope, has_feature},
        prompt,
    },
    trace::Text,
};

/// Returns the name of the order of `tool`'s prompt section, its order on a host without such names, and its text.
pub(super) fn get_guidance(tool: Builtin) -> (&'static str, i32, &'static str) {
    match tool {
        Builtin::Read => ("TOOL_READ", 100, "Use the read tool to look at a text file."),
        Builtin::Write => ("TOOL_WRITE", 101, "Use the write tool to create a file or replace it whole."),
        Builtin::Edit => ("TOOL_EDIT", 102, "Use the edit tool to change part of a file."),
        Builtin::ApplyPatch => ("TOOL_APPLY_PATCH", 102, "Use the apply_patch tool to change several files at once."),
        Builtin::Bash => ("TOOL_BASH", 105, "Use the bash tool to run a command."),
        Builtin::Glob => ("TOOL_GLOB", 103, "Use the glob tool to find files by name."),
        Builtin::Grep => ("TOOL_GREP", 104, "Use the grep tool to search inside files."),
    }
}

/// Mounts the tools that are global in every layout.
pub fn mount_global_tools() -> JsResult<()> {
    if has_feature(Feature::WorkingDirectoryTool) {
        mount(Scope::GLOBAL, create_host_tool(HostTool::WorkingDirectory))
    } else {
        Ok(())
    }
}

/// Mounts a preset's tools in `scope`.
pub fn mount_builtins(scope: Scope, with_search: bool) -> JsResult<()> {
    use Builtin::{ApplyPatch, Bash, Edit, Glob, Grep, Read, Write};
    // The reworked `bash` first waits for `jobs`, while the other rows of its preset load.
    let tools = match has_feature(Feature::ReworkedBash) && scope != Scope::GLOBAL {
        true => [Read, Write, Edit, ApplyPatch, Glob, Grep, Bash],
        false => [Read, Write, Edit, ApplyPatch, Bash, Glob, Grep],
    };
    for tool in tools {
        if (with_search || !tool.is_search()) && (tool != ApplyPatch || has_feature(Feature::ApplyPatch)) {
            mount_builtin(scope, tool)?;
        }
    }
    if with_search {
        spill::mount_search_spill_listeners(scope);
        get_registry().scopes_with_all_tools.borrow_mut().push(scope);
    }
    Ok(())
}

fn mount_builtin(scope: Scope, builtin: Builtin) -> JsResult<()> {
    let (tool, (order_name, order, text)) = (create_host_tool(HostTool::Builtin(builtin)), get_guidance(builtin));
    let (section, order) =
        (Text::from(format!("tool:{}", tool.name)), prompt::get_section_order(order_name).unwrap_or(order));
    if builtin == Builtin::Bash || !has_feature(Feature::NamedPromptOrders) {
        prompt::add_section(scope, &section, order, text, false);
        return mount(scope, tool);
    }
    add_tool_with_guidance(section.clone(), tool.clone());
    let name = section.clone();
    let get_text = move |scope| {
        let is_visible = match has_feature(Feature::ToolGuidance) {
            true => !list_section_tool_names(&name, scope).is_empty(),
            false => find(scope, builtin.name()).is_some(),
        };
        if is_visible { text } else { "" }.into()
    };
    prompt::add_computed_section(scope, &section, order, Rc::new(get_text));
    mount(scope, tool)
}

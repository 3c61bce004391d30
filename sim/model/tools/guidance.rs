//! A tool's `guidance`: a prompt section that has text only where the tool is visible.

use std::{cell::RefCell, rc::Rc};

use super::{Tool, registry::find};
use crate::{
    engine::{JsResult, Value, get_engine},
    model::{
        kernel::{Effect, Fiber, Scope},
        prompt,
    },
    trace::Text,
};

/// Each registered tool that has guidance, with the name of its section. Several tools may share a section.
#[derive(Default)]
struct ToolsWithGuidance(RefCell<Vec<(Text, Rc<Tool>)>>);

pub(super) fn add_tool_with_guidance(section: Text, tool: Rc<Tool>) {
    get_engine().state::<ToolsWithGuidance>().0.borrow_mut().push((section, tool));
}

/// Returns the sorted names of the tools of `section` that are visible in `scope`.
pub(super) fn list_section_tool_names(section: &str, scope: Scope) -> Vec<Text> {
    let tools_with_guidance = get_engine().state::<ToolsWithGuidance>();
    let is_visible = |tool: &Tool| find(scope, &tool.name).is_some_and(|visible_tools| visible_tools.is(tool));
    let tools_with_guidance = tools_with_guidance.0.borrow();
    let visible_tools = tools_with_guidance.iter().filter(|(name, tool)| **name == *section && is_visible(tool));
    let mut names: Vec<_> = visible_tools.map(|(_, tool)| tool.name.clone()).collect();
    names.sort();
    names.dedup();
    names
}

/// Adds the section of `tool`, and returns an effect that disposes both it and the tool's `registration`.
pub(super) fn register_guidance(
    owner: Fiber,
    tool: Rc<Tool>,
    guidance: Value,
    registration: Effect,
) -> JsResult<Effect> {
    let name = guidance.read("section")?.into_option().map(|name| name.to_text()).transpose()?;
    let name: Text = name.unwrap_or_else(|| format!("tool:{}", tool.name)).into();
    let section = Value::object()
        .with("name", &name)
        .with("order", prompt::get_section_order(&guidance.get("order")?.to_text()?))
        .with("interpolate", false)
        .with_optional_property("retirement", guidance.get_non_nullish("retirement")?);
    let section_name = name.clone();
    let section = section.with_method("text", move |call| {
        let (names, text) =
            (list_section_tool_names(&section_name, Scope::from_js(&call.arg(0).get("scope")?)), guidance.get("text")?);
        match text.as_string() {
            _ if names.is_empty() => Ok("".into()),
            Some(_) => Ok(text),
            None => guidance.invoke("text", &[Value::array(names.iter())]),
        }
    });
    let section = prompt::register_section(owner, section)?;
    add_tool_with_guidance(name, tool.clone());
    owner.on_unload(move || {
        section.dispose()?;
        get_engine().state::<ToolsWithGuidance>().0.borrow_mut().retain(|(_, guided)| !Rc::ptr_eq(guided, &tool));
        registration.dispose()
    })
}

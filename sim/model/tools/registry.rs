//! The registered tools, and their visibility in each scope.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{
    HostTool, Tool,
    guidance::register_guidance,
    ptc::{self, RUN_CODE},
};
use crate::{
    engine::{JsResult, Thrown, Value, get_engine, get_world, report_unsupported},
    hosts::{Feature, NameList},
    loader,
    model::{
        kernel::{DispatchScope, Effect, Fiber, Scope, ScopedRegistry, emit, get_host_version, has_feature},
        schema,
    },
    trace::{Attribution, Text, ToolSchema},
    world::PathStyle,
};

pub type ToolSet = IndexMap<Text, Rc<Tool>, FxBuildHasher>;

struct Restriction {
    allow: Option<Vec<String>>,
    deny: Vec<String>,
}

#[derive(Default)]
pub(super) struct Registry {
    pub(super) tools: Rc<ScopedRegistry<Rc<Tool>>>,
    pub(super) guards: Rc<ScopedRegistry<(Value, Attribution)>>,
    restrictions: Rc<ScopedRegistry<Rc<Restriction>>>,
    host_tools: RefCell<Vec<Rc<Tool>>>,
    /// The scopes in which a complete DSH also has the built-in tools that the model lacks.
    pub(super) scopes_with_all_tools: RefCell<Vec<Scope>>,
    /// The names that plugins have registered. Such a plugin is the provider of that tool, also after its unload.
    plugin_tool_names: RefCell<rustc_hash::FxHashSet<String>>,
}

pub(super) fn get_registry() -> Rc<Registry> {
    get_engine().state()
}

pub(super) fn emit_change() -> JsResult<()> {
    emit("tools/change", DispatchScope::All, Vec::new)
}

pub(super) fn create_host_tool(host_tool: HostTool) -> Rc<Tool> {
    get_registry().host_tools.borrow_mut().push_mut(Tool::new_for_host(host_tool)).clone()
}

/// Registers one of DSH's own tools.
pub(super) fn mount(scope: Scope, tool: Rc<Tool>) -> JsResult<()> {
    let registry = get_registry();
    if registry.tools.get_own(scope, &tool.name).is_some() {
        return Err(Thrown::error(format!("tool \"{}\" is already registered in this scope", tool.name)));
    }
    registry.tools.put(scope, tool.name.clone(), tool);
    emit_change()
}

/// Permanently hides the inherited tools `names` from `scope`.
pub fn deny_tools(scope: Scope, names: &[&str]) {
    let deny = names.iter().map(|&name| name.into()).collect();
    get_registry().restrictions.put(scope, "".into(), Rc::new(Restriction { allow: None, deny }));
}

fn get_run_code_label() -> &'static str {
    if has_feature(Feature::BatchExecutor) {
        "PTC program entry"
    } else if has_feature(Feature::PtcWording) {
        "PTC mode presentation transport"
    } else {
        "Code Mode presentation transport"
    }
}

pub(super) fn register(owner: Fiber, definition: Value) -> JsResult<Effect> {
    let (name, output) = (definition.read("name")?.to_text()?, definition.get("output")?);
    let meta = output.get("presentationMeta")?;
    if output.type_of() != "object"
        || !output.get("render")?.is_function()
        || !(meta.is_undefined() || meta.is_function())
    {
        return Err(Thrown::type_error(format!(
            "tool \"{name}\" must declare output {{ schema, render, presentationMeta? }}"
        )));
    }
    let violations = schema::find_subset_violations(&output.get("schema")?.to_json()?);
    if !violations.is_empty() {
        let error = Thrown::error(format!("unsupported JSON schema: {}", violations.join("; ")));
        return Err(error.with("name", "JsonSchemaError").with("code", "UNSUPPORTED_SCHEMA"));
    }
    let timeout = definition.get("timeoutMs")?;
    if !timeout.is_undefined() && !timeout.as_f64().is_some_and(|millis| millis.is_finite() && millis > 0.0) {
        return Err(Thrown::type_error(format!("tool \"{name}\" timeoutMs must be a positive finite number")));
    }
    get_registry().plugin_tool_names.borrow_mut().insert(name.to_string());
    if name == RUN_CODE {
        let reason = format!("is reserved for the {} and cannot be registered or shadowed", get_run_code_label());
        return Err(Thrown::error(format!("tool name \"{RUN_CODE}\" {reason}")));
    }
    if has_feature(Feature::ProjectedContent) && definition.get("deferLoading")?.as_bool() == Some(true) {
        return Err(report_unsupported("`deferLoading` on a tool definition"));
    }
    let guidance = definition.get("guidance")?.into_option().filter(|_| has_feature(Feature::ToolGuidance));
    let name: Text = name.into();
    let make = |attribution: &Attribution| {
        let tool = Tool::new_for_plugin(name.clone(), definition, attribution.clone());
        // Finds a bad schema even if no request follows. DSH itself only fails at the request.
        let _tool_schema = tool.get_tool_schema();
        tool
    };
    let tools = &get_registry().tools;
    let registration = tools.register(owner, ("tool", "variant"), name.clone(), make, emit_change)?;
    match guidance.zip(tools.get_own(owner.scope(), &name)) {
        None => Ok(registration),
        Some((guidance, tool)) => register_guidance(owner, tool, guidance, registration)
            .or_else(|thrown| registration.dispose().and(Err(thrown))),
    }
}

pub(super) fn restrict(owner: Fiber, filter: &Value) -> JsResult<Effect> {
    let reject = |reason: String| Err(Thrown::error(format!("tools.restrict{reason}")));
    if owner.scope() == Scope::GLOBAL {
        let fix = "a context-global restriction would mask every agent — deny the tool for the intended agent instead";
        return reject(format!("() requires a scoped context (agent.ctx): {fix}"));
    }
    let names = |key| -> JsResult<Option<Vec<String>>> {
        let list = filter.read(key)?.into_option().map(|list| Value::global("Array")?.invoke("from", &[list])?.items());
        list.map(|items| items?.iter().map(Value::to_text).collect()).transpose()
    };
    let (allow, deny) = (names("allow")?, names("deny")?);
    if allow.is_none() && deny.is_none() {
        let hint = "an empty filter is almost always a materialized-empty-config bug";
        return reject(format!("({{}}) is a no-op: pass `allow` and/or `deny` ({hint})"));
    }
    let restriction = Restriction { allow, deny: deny.unwrap_or_default() };
    let allowed = || restriction.allow.iter().flatten();
    if allowed().chain(&restriction.deny).any(|name| name == RUN_CODE) {
        let others =
            if has_feature(Feature::BatchExecutor) { "the tools programs call" } else { "end-capability tools" };
        return reject(format!(
            "() cannot name reserved {} \"{RUN_CODE}\"; restrict {others} instead",
            get_run_code_label()
        ));
    }
    let known: BTreeSet<_> = get_inherited_tools(owner.scope()).into_keys().collect();
    let checked = allowed().chain(restriction.deny.iter().filter(|_| !has_feature(Feature::DenyUnknownTools)));
    let unknown = checked.filter(|name| !known.contains(name.as_str()));
    let unknown = unknown.map(|name| check_tool_modelled(owner.scope(), name).map(|()| format!("\"{name}\"")));
    let unknown = unknown.collect::<JsResult<Vec<_>>>()?;
    if !unknown.is_empty() {
        let plural_suffix = if unknown.len() > 1 { "s" } else { "" };
        let known = if known.is_empty() { "(none)".into() } else { Vec::from_iter(known).join(", ") };
        let origin = if has_feature(Feature::BatchExecutor) { "inherited" } else { "global" };
        return reject(format!(
            "() names unknown {origin} tool{plural_suffix} {}; known {origin} tools: {known}",
            unknown.join(", ")
        ));
    }
    get_registry().restrictions.append(owner, "tool restriction", |_| Rc::new(restriction), emit_change)
}

fn get_inherited_tools(scope: Scope) -> ToolSet {
    get_registry().tools.merge_layers(scope.parent().unwrap_or(Scope::GLOBAL))
}

fn is_allowed(scope: Scope, name: &str) -> bool {
    let contains_name = |names: &[String]| names.iter().any(|listed| listed == name);
    let restrictions = get_registry().restrictions.list_all(scope);
    restrictions.iter().all(|(_, restriction)| {
        restriction.allow.as_deref().is_none_or(contains_name) && !contains_name(&restriction.deny)
    })
}

/// A scope's own tools are exempt from restrictions.
pub(super) fn find(scope: Scope, name: &str) -> Option<Rc<Tool>> {
    let tools = &get_registry().tools;
    tools.get_own(scope, name).or_else(|| tools.find_nearest(scope.parent()?, name).filter(|_| is_allowed(scope, name)))
}

/// Like [`find`], but only among the tools that the model can call directly.
pub(super) fn find_callable_tool(scope: Scope, name: &str) -> Option<Rc<Tool>> {
    ptc::find_entry(scope).map_or_else(|| find(scope, name), |entry| (name == RUN_CODE).then_some(entry))
}

pub fn get_callable_tools(scope: Scope) -> ToolSet {
    ptc::find_entry(scope)
        .map_or_else(|| get_visible_tools(scope), |entry| ToolSet::from_iter([(entry.name.clone(), entry)]))
}

/// Whether a complete DSH has all its built-in tools in `scope`, including those that the model lacks.
pub fn has_all_builtins(scope: Scope) -> bool {
    scope.chain().any(|scope| get_registry().scopes_with_all_tools.borrow().contains(&scope))
}

/// A list of the tools in `scope` omits those that the model lacks. Reports one as unsupported if the code of `plugin`
/// has its name as a string. A name of one word, such as `skill`, has too many other meanings to count.
pub(super) fn check_omitted_tools_unused(scope: Scope, plugin: Option<&Text>) -> JsResult<()> {
    let Some(plugin) = plugin.filter(|_| has_all_builtins(scope)) else { return Ok(()) };
    loader::list_snake_case_strings(plugin).iter().try_for_each(|name| check_tool_modelled(scope, name))
}

/// Reports `name` as unsupported if DSH has such a tool in `scope`, and the model lacks it.
pub(super) fn check_tool_modelled(scope: Scope, name: &str) -> JsResult<()> {
    let is_unmodelled = get_host_version().get_catalog().has(NameList::Tools, name)
        && !HostTool::is_host_tool_name(name)
        && (name != "pwsh" || get_world().paths.style == PathStyle::Windows)
        && !get_registry().plugin_tool_names.borrow().contains(name)
        && has_all_builtins(scope)
        && is_allowed(scope, name)
        && find(scope, name).is_none();
    if is_unmodelled { Err(report_unsupported(format!("the built-in tool `{name}`"))) } else { Ok(()) }
}

pub(super) fn get_visible_tools(scope: Scope) -> ToolSet {
    let registry = get_registry();
    if registry.restrictions.is_unused() || scope == Scope::GLOBAL {
        return registry.tools.merge_layers(scope);
    }
    // A scope's own tool keeps the position of the tool that it shadows, or comes last if that tool is hidden.
    let mut tools = get_inherited_tools(scope);
    tools.retain(|name, _| is_allowed(scope, name));
    tools.extend(registry.tools.layer(scope));
    tools
}

/// Returns the schemas of `tools` sorted by name, as in a model request.
pub fn build_tool_schemas(tools: &ToolSet) -> JsResult<Vec<ToolSchema>> {
    let mut tool_schemas = tools.values().map(|tool| tool.get_tool_schema()).collect::<JsResult<Vec<_>>>()?;
    tool_schemas.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tool_schemas)
}

pub fn find_leaked_patches() -> JsResult<Vec<(Attribution, String)>> {
    let host_tools = get_registry().host_tools.borrow().clone();
    let mut leaks = Vec::new();
    for tool in host_tools {
        leaks.extend(
            tool.find_patches()?
                .into_iter()
                .map(|(key, attribution)| (attribution, format!("`{key}` of tool \"{}\"", tool.name))),
        );
    }
    Ok(leaks)
}

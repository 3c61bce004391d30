//! The sections, contexts and variables that are registered, and the `systemPrompt` service.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rustc_hash::FxHashMap;

use super::{
    Assembly, AssemblyContext,
    assembly::build_assembly_with_tools,
    context::{DIRECTORY_CONTEXT, describe_directory},
    part::{Definition, PromptPart, Source},
    updates::PromptState,
};
use crate::{
    engine::{Call, JsResult, Thrown, Value, get_engine, report_unsupported, spawn_promise},
    hosts::{Feature, NameList},
    model::kernel::{
        DispatchScope, Effect, Fiber, Registration, Scope, ScopedRegistry, WaterfallResult, allocate_listener_order,
        emit, get_host_version, has_feature,
    },
    trace::{Attribution, Text},
};

#[derive(Default)]
pub(super) struct Registry {
    /// The definitions of each name, oldest first. Only a host with `SectionUpdates` allows several in one scope.
    pub(super) sections: Rc<ScopedRegistry<Vec<Rc<Definition>>>>,
    pub(super) contexts: Rc<ScopedRegistry<Rc<Definition>>>,
    disposed_section_count: Cell<u32>,
    /// By the scope of each session.
    pub(super) states: RefCell<FxHashMap<Scope, Rc<PromptState>>>,
    /// `None` marks a variable that the agent loop provides.
    pub(super) variables: Rc<ScopedRegistry<Option<(Value, Attribution)>>>,
    pub(super) context_suppressors: Rc<ScopedRegistry<()>>,
    /// The order of the `workingDirectory` service's listener.
    pub(super) directory_listener_order: Cell<Option<i64>>,
    /// The last assembly that a plugin requested. Listeners often return it as their result.
    pub(super) last_exposed_assembly: RefCell<Option<Rc<Assembly>>>,
}

pub(super) fn get_registry() -> Rc<Registry> {
    get_engine().state()
}

pub fn boot() {
    let registry = get_registry();
    let identity = get_section_order("HARNESS_IDENTITY").unwrap_or(-100);
    add_section(Scope::GLOBAL, "harness:identity", identity, "You are an AI agent powered by DeepSeek Harness.", false);
    add_persona(Scope::GLOBAL, "", false);
    registry.variables.put(Scope::GLOBAL, "provider".into(), None);
    registry.variables.put(Scope::GLOBAL, "model".into(), None);
    if !has_feature(Feature::WorkingDirectory) {
        return registry.variables.put(Scope::GLOBAL, "cwd".into(), None);
    }
    let order = get_host_version().get_catalog().get_order(NameList::ContextOrders, "WORKING_DIRECTORY");
    let part = PromptPart { name: DIRECTORY_CONTEXT.into(), order, interpolate: Some(false), ..PromptPart::default() };
    let source = Source::Host { part, get_text: Rc::new(describe_directory), is_required: true };
    registry.contexts.put(Scope::GLOBAL, DIRECTORY_CONTEXT.into(), Definition::new(DIRECTORY_CONTEXT.into(), source));
    registry.directory_listener_order.set(Some(allocate_listener_order(true)));
}

pub fn get_section_order(name: &str) -> Option<i32> {
    get_host_version().get_catalog().get_order(NameList::SectionOrders, name).map(|order| order as i32)
}

fn insert_section(scope: Scope, part: PromptPart, get_text: Rc<dyn Fn(&AssemblyContext) -> Text>) {
    let name = part.name.clone();
    let definition = Definition::new(name.clone(), Source::Host { part, get_text, is_required: false });
    get_registry().sections.put(scope, name, vec![definition]);
}

/// Adds one of DSH's own sections.
pub fn add_section(scope: Scope, name: &str, order: i32, text: &'static str, is_complete: bool) {
    let (complete, text) = (is_complete.then_some(true), Text::from(text));
    let part = PromptPart { name: name.into(), order: Some(order.into()), complete, ..PromptPart::default() };
    insert_section(scope, part, Rc::new(move |_| text.clone()));
}

/// Adds one of DSH's own sections, whose literal text depends on the scope of the assembly.
pub fn add_computed_section(scope: Scope, name: &str, order: i32, get_text: Rc<dyn Fn(Scope) -> Text>) {
    let part =
        PromptPart { name: name.into(), order: Some(order.into()), interpolate: Some(false), ..PromptPart::default() };
    insert_section(scope, part, Rc::new(move |assembly_context| get_text(assembly_context.scope)));
}

fn add_persona(scope: Scope, text: &'static str, is_complete: bool) {
    if !has_feature(Feature::PersonaPrefix) {
        return add_section(scope, "deployment:persona", 0, text, is_complete);
    }
    let get_order = |name| get_section_order(name).unwrap_or_default();
    add_section(scope, "deployment:persona-prefix", get_order("DEPLOYMENT_PERSONA_PREFIX"), text, is_complete);
    add_section(scope, "deployment:persona-suffix", get_order("DEPLOYMENT_PERSONA_SUFFIX"), "", false);
}

/// Makes `text` the whole prompt of `scope`, without runtime context.
pub fn mount_complete_persona(scope: Scope, text: &'static str) {
    add_persona(scope, text, true);
    get_registry().context_suppressors.put(scope, "".into(), ());
}

fn emit_change() -> JsResult<()> {
    emit("system-prompt/change", DispatchScope::All, Vec::new)
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_'))
}

pub(super) const VARIABLE_PATTERN: &str = "/^[a-z][a-z0-9_]*$/";

/// Validates the order of a plugin's section or context, and returns its name.
fn parse_name(definition: &Value, noun: &str) -> JsResult<Text> {
    let name = definition.read("name")?.to_text()?;
    if !definition.get("order")?.as_f64().is_some_and(f64::is_finite) {
        return Err(Thrown::type_error(format!("{noun} \"{name}\" order must be a finite number")));
    }
    Ok(name.into())
}

/// Implements `systemPrompt.section`.
pub fn register_section(owner: Fiber, section: Value) -> JsResult<Effect> {
    const NOUN: &str = "prompt section";
    let (registry, name, scope) = (get_registry(), parse_name(&section, NOUN)?, owner.scope());
    let define =
        |attribution: &Attribution| Definition::new(name.clone(), Source::Plugin(section.clone(), attribution.clone()));
    if !has_feature(Feature::SectionUpdates) {
        let make = |attribution: &Attribution| vec![define(attribution)];
        return registry.sections.register(owner, ("section", "override"), name.clone(), make, emit_change);
    }
    if section.get("retirement")?.as_string().is_some_and(|text| text.trim().is_empty()) {
        return Err(Thrown::type_error(format!("retirement for {NOUN} \"{name}\" requires nonempty literal text")));
    }
    let effect = owner.register(Registration::named("section", &name), |attribution| {
        let definition = define(attribution);
        update_definitions(scope, &name, |definitions| definitions.push(definition.clone()));
        Ok(move || {
            let count = &registry.disposed_section_count;
            definition.disposal_index.set(Some(count.replace(count.get() + 1)));
            update_definitions(scope, &definition.name, |all| all.retain(|other| !Rc::ptr_eq(other, &definition)));
            emit_change()
        })
    });
    effect?.run_or_rollback(emit_change)
}

fn update_definitions(scope: Scope, name: &Text, update: impl FnOnce(&mut Vec<Rc<Definition>>)) {
    let sections = &get_registry().sections;
    let mut definitions = sections.get_own(scope, name).unwrap_or_default();
    update(&mut definitions);
    sections.put(scope, name.clone(), definitions);
}

fn register_context(call: &Call) -> JsResult<Effect> {
    const NOUN: &str = "prompt context";
    let name = parse_name(&call.arg(0), NOUN)?;
    let make =
        |attribution: &Attribution| Definition::new(name.clone(), Source::Plugin(call.arg(0), attribution.clone()));
    get_registry().contexts.register(
        Fiber::from_js(&call.this)?,
        ("context", "override"),
        name.clone(),
        make,
        emit_change,
    )
}

fn add_variable(call: &Call) -> JsResult<Effect> {
    let name = call.text(0)?;
    if !is_variable_name(&name) {
        return Err(Thrown::error(format!("invalid prompt variable name \"{name}\" (must match {VARIABLE_PATTERN})")));
    }
    let make = |attribution: &Attribution| Some((call.arg(1), attribution.clone()));
    get_registry().variables.register(
        Fiber::from_js(&call.this)?,
        ("variable", "value"),
        name.into(),
        make,
        emit_change,
    )
}

pub fn build_service() -> JsResult<Value> {
    let service = Value::object()
        .with_method("section", |call| register_section(Fiber::from_js(&call.this)?, call.arg(0)))
        .with_method("context", register_context)
        .with_method("variable", add_variable)
        .with_method("suppressRuntimeContext", |call| {
            get_registry().context_suppressors.append(
                Fiber::from_js(&call.this)?,
                "runtime-context suppression",
                |_| (),
                emit_change,
            )
        })
        .with_method("assemble", |call| {
            let context = call.arg(0).into_option().unwrap_or_else(Value::object);
            spawn_promise(async move {
                let assembly = build_assembly_with_tools(AssemblyContext::from_js(context)?).await?;
                get_registry().last_exposed_assembly.replace(Some(assembly.clone()));
                let system_updates_stub = |_: &Call| Err::<(), _>(report_unsupported("assembly.systemUpdates()"));
                let system_updates_stub =
                    has_feature(Feature::SectionUpdates).then(|| Value::function(system_updates_stub));
                Ok(assembly.to_js().with_optional_property("systemUpdates", system_updates_stub))
            })
        });
    let get_order = |list| move |call: &Call| Ok(get_host_version().get_catalog().get_order(list, &call.text(0)?));
    Ok(service
        .with_method("getSectionOrder", get_order(NameList::SectionOrders))
        .with_method("getContextOrder", get_order(NameList::ContextOrders)))
}

//! Gathering a step's prompt parts and tools, and passing them through `system-prompt/assemble`.

use std::{cell::OnceCell, rc::Rc, sync::Arc};

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::{
    context::{DIRECTORY_CONTEXT, describe_directory, is_context_suppressed},
    part::{Definition, PromptPart},
    registry::get_registry,
    updates::get_prompt_state,
};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, get_attribution, get_engine, with_attribution},
    hosts::Feature,
    model::{
        kernel::{
            LazyProperty, Scope, Waterfall, WaterfallResult, build_removed_member_proxy, get_host_service, has_feature,
            is_method_patched, with_signal,
        },
        session::{Session, directory::to_json_string},
        tools::{self, ToolStep, schema_to_js},
    },
    trace::{Observation, Text, ToolSchema},
};

/// The budget cost of one assembly, so that a listener that assembles recursively reaches the limit quickly.
const ASSEMBLY_POLL_COUNT: u32 = 2;
/// More unfinished assemblies of one session than this are treated as an infinite recursion. Each waits for the disk, so
/// the budget does not stop them.
const MAX_PENDING_ASSEMBLIES: u32 = 200;

/// The `context` argument that plugins receive during prompt assembly.
pub struct AssemblyContext {
    pub(super) scope: Scope,
    pub(super) session: Option<Rc<Session>>,
    signal: Signal,
    /// The step's `{provider, model, reasoningEffort?}`, on a host with `FixedModel`.
    model_selection: Option<Rc<Json>>,
    tool_step: Option<Rc<ToolStep>>,
    /// Whether the context has the member `session`, which makes an assembly track the session's sections.
    has_session_member: bool,
    js_object: OnceCell<Value>,
}

pub struct Assembly {
    pub(super) sections: Vec<PromptPart>,
    pub(super) contexts: Vec<PromptPart>,
    pub(super) variables: IndexMap<Text, Option<Text>>,
    /// `None` during the waterfall, on a host that fixes the tools before assembly.
    pub tools: Option<Arc<[ToolSchema]>>,
    /// The final sections, on a host that renders them during assembly.
    pub(super) rendered_sections: Option<Rc<[PromptPart]>>,
    js_object: OnceCell<Value>,
    /// `None` if a plugin created the JS object.
    tools_property: Option<LazyProperty>,
}

impl AssemblyContext {
    pub fn new_for_step(
        session: &Rc<Session>,
        signal: &Signal,
        model_selection: Option<Rc<Json>>,
        tool_step: Option<Rc<ToolStep>>,
    ) -> Rc<Self> {
        Rc::new(Self {
            scope: session.scope,
            session: Some(session.clone()),
            signal: signal.clone(),
            model_selection,
            tool_step,
            has_session_member: has_feature(Feature::SectionUpdates),
            js_object: OnceCell::new(),
        })
    }

    pub(super) fn from_js(context: Value) -> JsResult<Rc<Self>> {
        Ok(Rc::new(Self {
            scope: Scope::from_js(&context.get("scope")?),
            session: Session::from_js(&context.get("agent")?),
            signal: Signal::from_js(&context.get("signal")?).unwrap_or_default(),
            model_selection: context
                .get_non_nullish("modelSelection")?
                .map(|value| value.to_json())
                .transpose()?
                .map(Rc::new),
            has_session_member: has_feature(Feature::SectionUpdates) && context.get("session")?.is_object(),
            tool_step: None,
            js_object: context.into(),
        }))
    }

    pub(super) fn get_js_object(&self) -> Value {
        let make = || {
            let agent = Value::from(self.session.as_ref().map(|session| &session.agent));
            let session = self.session.as_ref().filter(|_| self.has_session_member).map(|session| &session.js_object);
            let js_object =
                Value::object().with("agent", &agent).with_optional_property("session", session).with("scope", agent);
            with_signal(js_object, &self.signal)
                .with_optional_property("modelSelection", self.model_selection.as_deref().map(Value::from_json))
                .with_optional_property("toolStep", self.tool_step.as_ref().map(ToolStep::get_js_object))
        };
        self.js_object.get_or_init(make).clone()
    }
}

/// Evaluates the sections in their final order.
fn evaluate_sections(assembly_context: &AssemblyContext) -> JsResult<Vec<PromptPart>> {
    let mut visible_definitions = IndexMap::<_, Vec<_>>::new();
    for (name, definitions) in get_registry().sections.list_all(assembly_context.scope) {
        if !definitions.is_empty() {
            visible_definitions.entry(name).or_default().extend(definitions);
        }
    }
    let read = |definition: &Rc<Definition>| Ok((definition.read_members()?, Some(definition.clone())));
    let mut sections =
        visible_definitions.values().filter_map(|all| all.last()).map(read).collect::<JsResult<Vec<_>>>()?;
    if let Some(session) = assembly_context.session.as_ref().filter(|_| assembly_context.has_session_member) {
        sections.extend(
            get_prompt_state(session.scope)
                .list_retirement_notices(&visible_definitions)?
                .into_iter()
                .map(|part| (part, None)),
        );
    }
    sections.sort_by(|(a, _), (b, _)| a.compare_sections(b));
    let complete: Vec<_> = sections.iter().filter(|(part, _)| part.is_complete()).collect();
    if complete.len() > 1 {
        let names: Vec<_> = complete.iter().map(|(part, _)| to_json_string(&part.name).to_string()).collect();
        return Err(Thrown::error(format!("multiple complete prompt sections are active: {}", names.join(", "))));
    }
    let evaluate = |(part, definition): (PromptPart, Option<Rc<Definition>>)| {
        definition.map_or(Ok(part), |definition| definition.evaluate(assembly_context))
    };
    sections.into_iter().map(evaluate).collect()
}

fn evaluate_contexts(assembly_context: &AssemblyContext, is_suppressed: bool) -> JsResult<Vec<PromptPart>> {
    let definitions = get_registry().contexts.merge_layers(assembly_context.scope).into_values();
    let mut contexts = definitions
        .filter(|definition| !is_suppressed || definition.is_required())
        .map(|definition| Ok((definition.read_members()?, definition)))
        .collect::<JsResult<Vec<_>>>()?;
    contexts.sort_by(|(a, _), (b, _)| a.compare_orders(b));
    contexts.iter().map(|(_, definition)| definition.evaluate(assembly_context)).collect()
}

fn evaluate_variables(assembly_context: &AssemblyContext) -> JsResult<IndexMap<Text, Option<Text>>> {
    let value = |(name, provider): (Text, Option<(Value, _)>)| {
        let value = match (provider, &assembly_context.session) {
            (Some((provider, attribution)), _) => {
                with_attribution(&attribution, || provider.run(&[assembly_context.get_js_object()]))?
            }
            (None, Some(session)) if &*name == "cwd" => return Ok((name, session.cwd.clone())),
            (None, Some(session)) => match &assembly_context.model_selection {
                Some(selection) => Value::from_json(&selection[&*name]),
                None => session.agent.get("options")?.get(&name)?,
            },
            (None, None) => Value::undefined(),
        };
        Ok((name, text_if_defined(&value)?))
    };
    get_registry().variables.list_all(assembly_context.scope).into_iter().map(value).collect()
}

fn text_if_defined(value: &Value) -> JsResult<Option<Text>> {
    (!value.is_undefined()).then(|| value.to_text().map(Into::into)).transpose()
}

/// Assembles the prompt for the agent loop, through a plugin's patch of `systemPrompt.assemble` if there is one.
pub async fn assemble(assembly_context: Rc<AssemblyContext>) -> JsResult<Rc<Assembly>> {
    if !is_method_patched("systemPrompt", "assemble") {
        return build_assembly(assembly_context).await;
    }
    let assembled =
        Value::from(get_host_service("systemPrompt")?).invoke("assemble", &[assembly_context.get_js_object()])?;
    let mut assembly = <Rc<Assembly>>::from_js(assembled.settled().await?, None)?.sync_from_js()?;
    // The sections of the unpatched method's result are the ones that the host logs.
    let original = get_registry().last_exposed_assembly.take();
    Rc::make_mut(&mut assembly).rendered_sections = original.and_then(|original| original.rendered_sections.clone());
    Ok(assembly)
}

async fn build_assembly(assembly_context: Rc<AssemblyContext>) -> JsResult<Rc<Assembly>> {
    get_engine().count_loop_work(ASSEMBLY_POLL_COUNT);
    let scope = assembly_context.scope;
    let variables = evaluate_variables(&assembly_context)?;
    let list_tools = || tools::build_tool_schemas(&tools::get_callable_tools(scope)).map(Arc::from);
    let tools = (!has_feature(Feature::FixedStepTools)).then(list_tools).transpose()?;
    let is_suppressed = is_context_suppressed(scope);
    let sections = evaluate_sections(&assembly_context)?;
    let contexts = evaluate_contexts(&assembly_context, is_suppressed)?;
    let complete_section = sections.iter().find(|part| part.is_complete()).cloned();
    let required_context_names =
        is_suppressed.then(|| contexts.iter().map(|part| part.name.clone()).collect::<Vec<_>>());

    let assembly = Rc::new(Assembly::new(sections, contexts, variables, tools));
    let mut assembly = Rc::unwrap_or_clone(run_assemble_waterfall(assembly, &assembly_context).await?);
    if let Some(section) = complete_section {
        assembly.sections = vec![section];
    }
    assembly.contexts.retain(|part| required_context_names.as_ref().is_none_or(|names| names.contains(&part.name)));
    if has_feature(Feature::SectionUpdates) {
        assembly.sections.sort_by(PromptPart::compare_sections);
    }
    if assembly_context.has_session_member {
        assembly.rendered_sections = Some(render_distinct_sections(&assembly, scope)?);
    }
    Ok(assembly.into())
}

/// Implements `systemPrompt.assemble`, whose result has the tools even where the waterfall's value does not.
pub(super) async fn build_assembly_with_tools(assembly_context: Rc<AssemblyContext>) -> JsResult<Rc<Assembly>> {
    let scope = assembly_context.scope;
    let mut assembly = build_assembly(assembly_context).await?;
    if has_feature(Feature::FixedStepTools) {
        Rc::make_mut(&mut assembly).tools = Some(tools::build_tool_schemas(&tools::get_callable_tools(scope))?.into());
    }
    Ok(assembly)
}

fn render_distinct_sections(assembly: &Assembly, scope: Scope) -> JsResult<Rc<[PromptPart]>> {
    let mut sections = assembly.render_sections(scope)?;
    let mut names = FxHashSet::default();
    for part in &mut sections {
        if part.name.is_empty() {
            return Err(Thrown::error("assembled prompt section name must be nonempty"));
        }
        if !names.insert(part.name.clone()) {
            return Err(Thrown::error(format!("duplicate assembled prompt section \"{}\"", part.name)));
        }
        if part.text.trim().len() < part.text.len() {
            part.text = part.text.trim().into();
        }
    }
    Ok(sections.into())
}

async fn run_assemble_waterfall(
    assembly: Rc<Assembly>,
    assembly_context: &Rc<AssemblyContext>,
) -> JsResult<Rc<Assembly>> {
    let chain = Waterfall::new("system-prompt/assemble", assembly_context.scope, || {
        vec![assembly.to_js(), assembly_context.get_js_object()]
    });
    let rest = async |chain: Waterfall, assembly: Rc<Assembly>| {
        chain.run(move || std::future::ready(Ok(assembly.clone()))).await
    };
    let (Some(stage), Some(session)) =
        (get_registry().directory_listener_order.get(), assembly_context.session.clone())
    else {
        return rest(chain, assembly).await?.sync_from_js();
    };
    let state = get_prompt_state(session.scope);
    let (inner, assembly_context) = (chain.clone(), assembly_context.clone());
    let ensure_directory = move || {
        let (chain, session, assembly, context) =
            (inner.clone(), session.clone(), assembly.clone(), assembly_context.clone());
        async move {
            session.ensure_directory(&context.signal).await?;
            rest(chain, assembly).await?.set_directory_context(describe_directory(&context))
        }
    };
    if state.pending_assembly_count.replace(state.pending_assembly_count.get() + 1) == MAX_PENDING_ASSEMBLIES {
        let waits =
            vec![format!("the prompt is assembled again inside its assembly, {MAX_PENDING_ASSEMBLIES} times so far")];
        get_engine().stop(get_attribution(), Observation::Stuck { waits });
    }
    let assembled: JsResult<Rc<Assembly>> = chain.run_until(stage, ensure_directory).await;
    state.pending_assembly_count.update(|count| count - 1);
    assembled?.sync_from_js()
}

impl Assembly {
    fn new(
        sections: Vec<PromptPart>,
        contexts: Vec<PromptPart>,
        variables: IndexMap<Text, Option<Text>>,
        tools: Option<Arc<[ToolSchema]>>,
    ) -> Self {
        Self {
            sections,
            contexts,
            variables,
            tools,
            rendered_sections: None,
            js_object: OnceCell::new(),
            tools_property: Some(LazyProperty::default()),
        }
    }

    /// Sets the text of the working directory's context, and restores that context if a listener removed it.
    fn set_directory_context(mut self: Rc<Self>, text: Text) -> JsResult<Rc<Self>> {
        let part =
            PromptPart { name: DIRECTORY_CONTEXT.into(), text, interpolate: Some(false), ..PromptPart::default() };
        let Some(js_object) = self.js_object.get() else {
            let is_stale = |context: &PromptPart| context.name == part.name && context.text != part.text;
            if let Some(index) = self.contexts.iter().position(is_stale) {
                Rc::make_mut(&mut self).contexts[index].text = part.text;
            }
            return Ok(self);
        };
        let contexts = js_object.read("contexts")?;
        contexts.read("find")?;
        let is_directory = |context: &Value| context.get("name").is_ok_and(|name| name.is_text(DIRECTORY_CONTEXT));
        match contexts.items()?.into_iter().find(is_directory) {
            Some(context) => context.set("text", &part.text).and_then(|()| context.set("interpolate", false))?,
            None => drop(contexts.invoke("unshift", &[part.to_js()])?),
        }
        Ok(self)
    }

    /// Applies the changes that listeners made to the JS object.
    fn sync_from_js(self: Rc<Self>) -> JsResult<Rc<Self>> {
        let Some(js_object) = self.js_object.get() else { return Ok(self) };
        let (contexts, sections) = (
            PromptPart::parse_list(&js_object.read("contexts")?)?,
            PromptPart::parse_list(&js_object.get("sections")?)?,
        );
        let tools = match &self.tools {
            None => None,
            Some(tools) if self.tools_property.as_ref().is_some_and(|slot| slot.get_if_accessed().is_none()) => {
                Some(tools.clone())
            }
            Some(_) => Some(schemas_from_js(&js_object.get("tools")?)?),
        };
        let variable = |(name, value): (String, Value)| Ok((name.into(), text_if_defined(&value)?));
        let variables = js_object.get("variables")?.entries()?.into_iter().map(variable).collect::<JsResult<_>>()?;
        Ok(Rc::new(Self::new(sections, contexts, variables, tools)))
    }
}

impl Clone for Assembly {
    fn clone(&self) -> Self {
        let copy = Self::new(self.sections.clone(), self.contexts.clone(), self.variables.clone(), self.tools.clone());
        Self { rendered_sections: self.rendered_sections.clone(), ..copy }
    }
}

fn schemas_from_js(tools: &Value) -> JsResult<Arc<[ToolSchema]>> {
    tools.read("length")?;
    let tool_schema = |tool: &Value| {
        Ok(ToolSchema { name: tool.read("name")?.to_text()?.into(), json: tool.to_json()?.to_string().into() })
    };
    tools.items()?.iter().map(tool_schema).collect()
}

impl WaterfallResult for Rc<Assembly> {
    fn to_js(&self) -> Value {
        let make = || {
            let variables =
                self.variables.iter().fold(Value::object(), |all, (name, value)| all.with(name, value.as_ref()));
            let js_object =
                if self.tools.is_some() { Value::object() } else { build_removed_member_proxy("assembly", "tools") };
            let js_object = js_object
                .with("sections", Value::array(self.sections.iter().map(PromptPart::to_js_section)))
                .with("contexts", Value::array(self.contexts.iter().map(PromptPart::to_js)));
            let js_object = js_object.with("variables", variables);
            let Some((tools, slot)) = self.tools.clone().zip(self.tools_property.as_ref()) else { return js_object };
            slot.define_on(js_object, "tools", move || Ok(Value::array(tools.iter().cloned().map(schema_to_js))))
        };
        self.js_object.get_or_init(make).clone()
    }

    /// The JS object is read only once, after the waterfall ends.
    fn from_js(value: Value, given: Option<Self>) -> JsResult<Self> {
        let matches_js_object =
            |assembly: &Self| assembly.js_object.get().is_some_and(|js_object| js_object.is(&value));
        Ok(given
            .or_else(|| get_registry().last_exposed_assembly.borrow().clone().filter(matches_js_object))
            .unwrap_or_else(|| {
                let tools = (!has_feature(Feature::FixedStepTools)).then(Arc::default);
                let empty = Assembly::new(Vec::new(), Vec::new(), IndexMap::new(), tools);
                Rc::new(Assembly { js_object: value.into(), tools_property: None, ..empty })
            }))
    }
}

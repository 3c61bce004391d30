//! A tool's definition: the plugin's own live object, or for a host tool, an object created on first access.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use indexmap::IndexMap;

use super::{HostTool, mounting::get_guidance};
use crate::{
    engine::{self, JsResult, Json, Signal, Thrown, Value, get_world, spawn_promise, with_attribution},
    hosts::Feature,
    model::{
        builtin::{Builtin, ToolFailure},
        kernel::{LazyProperty, Members, find_changed_members, get_host_version, has_feature, set_last_plugin},
        schema,
        session::{Session, message::build_text_blocks},
    },
    trace::{Attribution, Observation, Text, ToolSchema},
};

pub struct Tool {
    pub name: Text,
    pub(super) attribution: Attribution,
    pub(super) host_tool: Option<HostTool>,
    object: OnceCell<Value>,
    exposed: OnceCell<Box<ExposedDefinition>>,
    cached_schema: RefCell<Option<(Rc<Json>, ToolSchema)>>,
    /// The `output.schema` object, and its cached JSON.
    output_schema: RefCell<Option<(Value, Rc<Json>)>>,
}

/// The original members of a host tool's JS object, with the plugins that have read or patched it.
struct ExposedDefinition {
    members: Members,
    output: Members,
    parameters: LazyProperty,
    last_reader_attribution: RefCell<Attribution>,
    patch_attributions: RefCell<IndexMap<String, Attribution>>,
}

impl Tool {
    fn new(name: Text, attribution: Attribution, host_tool: Option<HostTool>, object: OnceCell<Value>) -> Rc<Self> {
        let (exposed, cached_schema, output_schema) = Default::default();
        Rc::new(Self { name, attribution, host_tool, object, exposed, cached_schema, output_schema })
    }

    pub(super) fn new_for_host(host_tool: HostTool) -> Rc<Self> {
        Self::new(host_tool.get_tool_schema().name, Attribution::default(), Some(host_tool), OnceCell::new())
    }

    pub(super) fn new_for_plugin(name: Text, definition: Value, attribution: Attribution) -> Rc<Self> {
        Self::new(name, attribution, None, definition.into())
    }

    /// Returns the host tool if its JS object was never created, so that no plugin can have patched it.
    fn as_unexposed_host_tool(&self) -> Option<HostTool> {
        self.host_tool.filter(|_| self.object.get().is_none())
    }

    pub(super) fn object(&self) -> &Value {
        self.object.get_or_init(|| {
            let (object, exposed) = expose_definition(self.host_tool.expect("a plugin's tool has its object"));
            self.exposed.get_or_init(|| Box::new(exposed));
            object
        })
    }

    pub(super) fn member(&self, name: &str) -> JsResult<Option<Value>> {
        self.object.get().map_or(Ok(None), |object| object.get_non_nullish(name))
    }

    /// Whether both registrations hold the very same object.
    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.object.get().zip(other.object.get()).is_some_and(|(a, b)| a.is(b))
    }

    pub(super) fn has_object(&self, object: &Value) -> bool {
        self.object.get().is_some_and(|own| own.is(object))
    }

    /// Whether this tool's chain of `origin` definitions leads to `other`.
    pub(super) fn derives_from(&self, other: &Self) -> bool {
        const MAX_CHAIN_LENGTH: usize = 100;
        let prototype_chain =
            std::iter::successors(self.object.get().cloned(), |object| object.get_non_nullish("origin").ok()?);
        prototype_chain.take(MAX_CHAIN_LENGTH).any(|origin| other.has_object(&origin))
    }

    /// Returns the definitions of `tools` for the plugin that is running.
    pub(super) fn to_js_definitions<'a>(tools: impl Iterator<Item = &'a Rc<Self>>) -> JsResult<Value> {
        let reader = engine::get_attribution().plugin;
        Ok(Value::array(
            tools.map(|tool| tool.get_definition_for_plugin(reader.as_ref())).collect::<JsResult<Vec<_>>>()?,
        ))
    }

    /// Returns the host tool if the member at `path` is not patched.
    pub(super) fn get_unpatched_host_tool(&self, path: &[&str]) -> JsResult<Option<HostTool>> {
        let Some(exposed) = self.exposed.get() else { return Ok(self.host_tool) };
        let original = if path.len() == 1 { &exposed.members } else { &exposed.output };
        let current = path.iter().try_fold(self.object().clone(), |value, key| value.get(key))?;
        Ok(self.host_tool.filter(|_| original.get(path[path.len() - 1]).is_some_and(|original| original.is(&current))))
    }

    /// Returns the attribution of `function`, a member of this definition.
    pub(super) fn get_member_attribution(&self, function: &Value) -> Attribution {
        match self.exposed.get() {
            Some(exposed) => engine::get_function_attribution(function)
                .unwrap_or_else(|| exposed.last_reader_attribution.borrow().clone()),
            None => self.attribution.clone(),
        }
    }

    pub(super) fn is_concurrency_safe(&self, json: &Json, args: impl FnOnce() -> Value) -> bool {
        if let Some(host_tool) = self.as_unexposed_host_tool() {
            return host_tool.declares_concurrency() && host_tool.accepts(json);
        }
        let Ok(Some(declaration)) = self.member("isConcurrencySafe") else { return false };
        let result = with_attribution(&self.attribution, || declaration.call(self.object(), &[args()]));
        let during = || format!("`isConcurrencySafe` of tool \"{}\"", self.name);
        let result = result.inspect_err(|thrown| crate::model::kernel::record_caught_error(during(), thrown));
        result.is_ok_and(|result| result.as_bool() == Some(true))
    }

    pub(super) fn timeout_ms(&self) -> JsResult<Option<f64>> {
        match self.as_unexposed_host_tool() {
            Some(host_tool) => Ok(host_tool.timeout_ms().map(|millis| millis as f64)),
            None => Ok(self.member("timeoutMs")?.and_then(|millis| millis.as_f64())),
        }
    }

    pub(super) fn output_schema(&self) -> JsResult<Rc<Json>> {
        let object = self.object().get("output")?.read("schema")?;
        if let Some((_, json)) = self.output_schema.borrow().as_ref().filter(|(cached, _)| cached.is(&object)) {
            return Ok(json.clone());
        }
        let json = Rc::new(object.to_json()?);
        self.output_schema.replace(Some((object, json.clone())));
        Ok(json)
    }

    /// Returns the tool's current schema for a model request.
    pub(super) fn get_tool_schema(&self) -> JsResult<ToolSchema> {
        if let Some(host_tool) = self.as_unexposed_host_tool() {
            return Ok(host_tool.get_tool_schema());
        }
        let object = self.object();
        let (name, description) = (object.get("name")?, object.get("description")?);
        if let Some((host_tool, _)) =
            self.host_tool.zip(self.exposed.get()).filter(|(_, exposed)| exposed.parameters.get_if_accessed().is_none())
            && name.is_text(host_tool.name())
            && description.is_text(host_tool.description())
        {
            return Ok(host_tool.get_tool_schema());
        }
        let parameters = object.get("parameters")?;
        let is_missing = parameters.is_undefined();
        let current =
            Value::object().with("name", &name).with("description", description).with("parameters", parameters);
        let cached = self.cached_schema.borrow().clone();
        let tool_schema = match cached {
            Some((json, tool_schema)) if current.is_json(&json)? => tool_schema,
            cached => match (cached, current.to_json()?) {
                (Some((before, tool_schema)), json) if *before == json => tool_schema,
                (_, json) => self.validate_schema(name.to_text()?.into(), json)?,
            },
        };
        if is_missing {
            set_last_plugin(&self.attribution);
            let problem = "parameters must be lossless JSON before schema projection";
            return Err(Thrown::error(format!("tool \"{}\" {problem}", tool_schema.name)));
        }
        Ok(tool_schema)
    }

    /// An item of `tools.schemas()`.
    pub(super) fn schema(&self) -> JsResult<Value> {
        Ok(schema_to_js(self.get_tool_schema()?))
    }

    /// Validates and caches a new schema.
    fn validate_schema(&self, name: Text, json: Json) -> JsResult<ToolSchema> {
        let attribution = self
            .exposed
            .get()
            .map_or_else(|| self.attribution.clone(), |exposed| exposed.last_reader_attribution.borrow().clone());
        for problem in schema::find_parameter_problems(&name, json.get("parameters")) {
            get_world()
                .record_observation(attribution.clone(), Observation::BadToolSchema { tool: name.clone(), problem });
        }
        let tool_schema = ToolSchema { name, json: json.to_string().into() };
        self.cached_schema.replace(Some((json.into(), tool_schema.clone())));
        Ok(tool_schema)
    }

    /// Returns the JS object for `plugin`. Earlier changes to a host tool are attributed to its previous reader.
    pub(super) fn get_definition_for_plugin(&self, plugin: Option<&Text>) -> JsResult<Value> {
        let object = self.object().clone();
        if let Some(exposed) = self
            .exposed
            .get()
            .filter(|exposed| plugin.is_none() || exposed.last_reader_attribution.borrow().plugin.as_ref() != plugin)
        {
            if exposed.last_reader_attribution.borrow().plugin.is_some() {
                self.find_patches()?;
            }
            exposed.last_reader_attribution.replace(engine::get_attribution());
        }
        Ok(object)
    }

    /// Returns the patched members of a host tool, each with the plugin that patched it.
    pub(super) fn find_patches(&self) -> JsResult<IndexMap<String, Attribution>> {
        let Some((host_tool, exposed)) = self.host_tool.zip(self.exposed.get()) else { return Ok(IndexMap::new()) };
        let output = Value::from(exposed.members.get("output"));
        let mut changed = Vec::new();
        for (prefix, original, object) in [("", &exposed.members, self.object()), ("output.", &exposed.output, &output)]
        {
            for key in find_changed_members(original, object)? {
                changed.push((format!("{prefix}{key}"), engine::get_function_attribution(&object.get(&key)?)));
            }
        }
        if exposed
            .parameters
            .get_if_accessed()
            .map(|current| current.to_json())
            .transpose()?
            .is_some_and(|current| current != *host_tool.parameters())
        {
            changed.push(("parameters".into(), None));
        }
        let (earlier, last_reader_attribution) =
            (exposed.patch_attributions.take(), exposed.last_reader_attribution.borrow().clone());
        let attributed_patches = changed.into_iter().map(|(key, attribution)| {
            let attribution =
                attribution.or_else(|| earlier.get(&key).cloned()).unwrap_or_else(|| last_reader_attribution.clone());
            (key, attribution)
        });
        let patch_attributions: IndexMap<_, _> = attributed_patches.collect();
        exposed.patch_attributions.replace(patch_attributions.clone());
        Ok(patch_attributions)
    }
}

fn expose_definition(host_tool: HostTool) -> (Value, ExposedDefinition) {
    let render = Value::function(move |call| {
        Ok(Value::from_json(&build_text_blocks(&host_tool.render(&call.arg(0).to_json()?, &call.arg(1).to_json()?))))
    });
    let schema = LazyProperty::default().accessor(move || Ok(Value::from_json(host_tool.output_schema())));
    let meta = host_tool.with_meta().map(|tool| {
        Value::function(move |call| {
            Ok(Value::from_json(&tool.meta(get_host_version(), &call.arg(0).to_json()?, &call.arg(1).to_json()?)))
        })
    });
    let output = Value::object().with_accessor("schema", &schema, &schema).with("render", &render);
    let output = output.with_optional_property("presentationMeta", meta.as_ref());
    let parameters = LazyProperty::default();
    let access = parameters.accessor(move || Ok(Value::from_json(host_tool.parameters())));
    let build_concurrency_safety_predicate =
        || Value::function(move |call| Ok(host_tool.accepts(&call.arg(0).to_json()?)));
    let members = [
        ("name", Some(host_tool.name().into())),
        ("description", Some(host_tool.description().into())),
        ("parameters", Some(access)),
        ("output", Some(output)),
        ("timeoutMs", host_tool.timeout_ms().map(Value::from)),
        ("guidance", build_guidance(host_tool)),
        ("environment", has_feature(Feature::ExecutionEnvironment).then(|| "bound".into())),
        ("host", has_feature(Feature::ExecutionHost).then(|| "bound".into())),
        ("isConcurrencySafe", host_tool.declares_concurrency().then(build_concurrency_safety_predicate)),
        ("execute", Some(Value::function(move |call| execute(host_tool, call.arg(0).to_json()?, &call.arg(1))))),
    ];
    let members: Vec<_> = members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let object = members.iter().fold(Value::object(), |object, (key, value)| match *key {
        "parameters" => object.with_accessor(key, value, value),
        _ => object.with(key, value),
    });
    let output =
        [("schema", schema), ("render", render)].into_iter().chain(meta.map(|meta| ("presentationMeta", meta)));
    let (members, output) = (Members::from_entries(members), Members::from_entries(output));
    (
        object,
        ExposedDefinition {
            members,
            output,
            parameters,
            last_reader_attribution: RefCell::default(),
            patch_attributions: RefCell::default(),
        },
    )
}

fn build_guidance(host_tool: HostTool) -> Option<Value> {
    let HostTool::Builtin(tool) = host_tool else { return None };
    let (order, _, text) = get_guidance(tool);
    let removal_notice = (tool != Builtin::ApplyPatch).then(|| format!("The {} tool is gone.", tool.name()));
    (tool != Builtin::Bash && has_feature(Feature::ToolGuidance)).then(|| {
        Value::object().with("order", order).with("text", text).with_optional_property("retirement", removal_notice)
    })
}

/// Runs a host tool's `execute` when a plugin calls it, for example from a wrapper or a copy.
fn execute(host_tool: HostTool, args: Json, exec: &Value) -> JsResult<Value> {
    let (session, signal) =
        (Session::from_js(&exec.read("agent")?), Signal::from_js(&exec.get("signal")?).unwrap_or_default());
    let exec = exec.clone();
    spawn_promise(async move {
        match host_tool.run(session.as_ref(), &args, &signal, || exec.clone()).await {
            Ok(value) => Ok(Value::from_json(&value)),
            Err(ToolFailure::Thrown(thrown)) => Err(thrown),
            Err(ToolFailure::Tool(error)) => Err(error.into()),
        }
    })
}

/// Builds a detached `{name, description, parameters}`. The last two are lazy, since most callers read only `name`.
pub fn schema_to_js(tool_schema: ToolSchema) -> Value {
    let js_object = Value::object().with("name", &tool_schema.name);
    ["description", "parameters"].into_iter().fold(js_object, |js_object, key| {
        let json = tool_schema.json.clone();
        LazyProperty::default()
            .define_on(js_object, key, move || Value::global("JSON")?.invoke("parse", &[(&json).into()])?.get(key))
    })
}

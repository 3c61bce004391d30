//! The state of one tool call in the pipeline, and its `exec` JS object.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use super::{
    Tool, ToolStep,
    registry::{find, find_callable_tool},
};
use crate::{
    engine::{self, JsResult, Json, Signal, Thrown, Value, report_unsupported},
    hosts::Feature,
    model::{
        kernel::{Scope, has_feature},
        session::Session,
    },
    trace::{Attribution, Text},
};

/// A tool call in a model response.
pub struct ToolCall {
    pub id: Text,
    pub name: Text,
    pub arguments: Rc<Json>,
    /// The arguments as the model wrote them.
    pub raw: Text,
}

impl ToolCall {
    /// Arguments that are not JSON stay text.
    pub fn parse(id: Text, name: Text, raw: Text) -> Self {
        let arguments =
            serde_json::from_str(if raw.is_empty() { "{}" } else { &raw }).unwrap_or_else(|_| (*raw).into());
        Self { id, name, arguments: Rc::new(arguments), raw }
    }
}

/// What plugins can change through `exec`.
pub(super) struct ExecControls {
    pub(super) contexts: RefCell<Vec<Value>>,
    pub(super) concludes_turn: Cell<bool>,
    signal: RefCell<Signal>,
    /// Whether a listener assigned a signal, which may not be linked to the caller's.
    pub(super) has_listener_assigned_signal: Cell<bool>,
}

pub struct Exec {
    pub call: Rc<ToolCall>,
    pub(super) session: Option<Rc<Session>>,
    pub(super) caller_signal: Signal,
    /// Its number in the trace, which has only the model's calls.
    pub number: Cell<Option<u32>>,
    step: Option<Rc<ToolStep>>,
    /// Whether a `run_code` program made this call.
    is_binding_call: bool,
    /// The tool when the call was prepared, on a host that keeps it.
    captured_tool: OnceCell<Option<Rc<Tool>>>,
    /// The caller's `rootCallId`, `parent` and `schema`, unless the agent loop made this call.
    input: Option<Value>,
    pub(super) is_nested: bool,
    arguments: OnceCell<Value>,
    js_object: OnceCell<Value>,
    pub(super) controls: Rc<ExecControls>,
    pub(super) finalizer: OnceCell<(Rc<Tool>, Value)>,
    pub(super) projector: OnceCell<(Rc<Tool>, Value)>,
    pub(super) is_parallel: Cell<bool>,
    pub(super) is_timed: Cell<bool>,
    pub(super) was_invoked: Cell<bool>,
    /// Whether the body of the plugin tool or host tool is running.
    pub(super) is_body_running: Cell<bool>,
    /// The attribution of a plugin's body while it runs.
    pub(super) body: RefCell<Option<Attribution>>,
    pub(super) has_overrun_abort: Cell<bool>,
}

impl ExecControls {
    fn get_or_set_signal(&self, assigned: Option<&Value>) -> JsResult<Value> {
        if let Some(assigned) = assigned {
            let signal =
                Signal::from_js(assigned).ok_or_else(|| Thrown::type_error("exec.signal must be an AbortSignal"))?;
            self.has_listener_assigned_signal.set(true);
            self.signal.replace(signal);
        }
        let signal = self.signal.borrow().clone();
        Ok(signal.value())
    }
}

impl Exec {
    pub fn new(call: Rc<ToolCall>, session: Option<Rc<Session>>, signal: Signal, step: Option<Rc<ToolStep>>) -> Self {
        let (contexts, concludes_turn, has_listener_assigned_signal) = Default::default();
        Self {
            call,
            session,
            caller_signal: signal.clone(),
            number: Cell::default(),
            step,
            is_binding_call: false,
            captured_tool: OnceCell::new(),
            input: None,
            is_nested: false,
            arguments: OnceCell::new(),
            js_object: OnceCell::new(),
            controls: Rc::new(ExecControls {
                contexts,
                concludes_turn,
                signal: signal.into(),
                has_listener_assigned_signal,
            }),
            finalizer: OnceCell::new(),
            projector: OnceCell::new(),
            is_parallel: Cell::default(),
            is_timed: Cell::default(),
            was_invoked: Cell::default(),
            is_body_running: Cell::default(),
            body: RefCell::default(),
            has_overrun_abort: Cell::default(),
        }
    }

    /// Parses the `input` of `tools.execute`.
    pub(super) fn from_input(input: &Value) -> JsResult<Self> {
        let arguments = input.read("arguments")?.to_lossless_json()?;
        let arguments = arguments
            .ok_or_else(|| Thrown::type_error("tool execution arguments must be losslessly JSON-serializable"))?;
        let (id, name) = (input.get("callId")?.to_text()?.into(), input.get("name")?.to_text()?.into());
        let call = ToolCall { id, name, raw: arguments.to_string().into(), arguments: arguments.into() };
        let (session, signal) =
            (Session::from_js(&input.get("agent")?), Signal::from_js(&input.get("signal")?).unwrap_or_default());
        let is_nested = !input.get("parent")?.is_undefined();
        Ok(Self { input: Some(input.clone()), is_nested, ..Self::new(call.into(), session, signal, None) })
    }

    /// Makes this a nested call of a `run_code` program.
    pub(super) fn into_binding_call(self, input: Value) -> Self {
        Self { input: Some(input), is_nested: true, is_binding_call: true, ..self }
    }

    pub(super) fn scope(&self) -> Scope {
        self.session.as_ref().map_or(Scope::GLOBAL, |session| session.scope)
    }

    /// Resolves the call's tool name in the current registry.
    pub(super) fn tool(&self) -> Option<Rc<Tool>> {
        let name = &self.call.name;
        let (tool, declared_tools) = match self.is_binding_call {
            true => (find(self.scope(), name)?, self.step.as_ref().and_then(|step| step.bindings.as_ref())),
            false => (find_callable_tool(self.scope(), name)?, self.step.as_ref().map(|step| &step.declarations)),
        };
        declared_tools.is_none_or(|tools| tools.get(name).is_some_and(|declared| declared.is(&tool))).then_some(tool)
    }

    /// Resolves the tool. On a host with the batch executor, the call keeps it.
    pub(super) fn capture_tool(&self) -> Option<Rc<Tool>> {
        if has_feature(Feature::BatchExecutor) {
            self.captured_tool.get_or_init(|| self.tool()).clone()
        } else {
            self.tool()
        }
    }

    /// Whether the tool is registered, but only a program can call it.
    pub(super) fn is_callable_only_from_program(&self) -> bool {
        let (scope, name) = (self.scope(), &self.call.name);
        !self.is_binding_call && find_callable_tool(scope, name).is_none() && find(scope, name).is_some()
    }

    pub(super) fn original_arguments(&self) -> Value {
        self.arguments.get_or_init(|| Value::from_json_frozen(&self.call.arguments)).clone()
    }

    /// Returns `exec.arguments`, which a listener may have replaced.
    pub(super) fn arguments(&self) -> JsResult<Value> {
        self.js_object.get().map_or_else(|| Ok(self.original_arguments()), |js_object| js_object.get("arguments"))
    }

    pub(super) fn arguments_json(&self) -> JsResult<Rc<Json>> {
        let current = self.js_object.get().map(|js_object| js_object.get("arguments")).transpose()?;
        match current.filter(|current| !current.is(&self.original_arguments())) {
            Some(replaced) => replaced.to_json().map(Rc::new),
            None => Ok(self.call.arguments.clone()),
        }
    }

    /// Returns `exec.signal`, which a listener may have replaced.
    pub(super) fn signal(&self) -> Signal {
        self.controls.signal.borrow().clone()
    }

    pub(super) fn set_signal(&self, signal: Signal) {
        self.controls.signal.replace(signal);
    }

    pub(super) fn get_js_object(&self) -> Value {
        self.js_object.get_or_init(|| self.build_js_object()).clone()
    }

    fn build_js_object(&self) -> Value {
        let [defer_controls, conclude_controls, signal_controls] = [(); 3].map(|()| self.controls.clone());
        let signal = Value::function(move |call| signal_controls.get_or_set_signal(call.args.first()));
        let get_input_property = |key| self.input.as_ref().and_then(|input| input.get(key).ok()?.into_option());
        let id = Value::from(&self.call.id);
        let js_object = Value::object()
            .with("token", Value::symbol(c"dsh.tool.execution"))
            .with("callId", &id)
            .with("rootCallId", get_input_property("rootCallId").unwrap_or(id))
            .with("name", &self.call.name)
            .with_accessor("signal", &signal, &signal)
            .with_optional_property("agent", self.session.as_ref().map(|session| &session.agent))
            .with_optional_property("toolStep", self.step.as_ref().map(ToolStep::get_js_object));
        let js_object = self.captured_tool.get().into_iter().flatten().cloned().fold(js_object, |js_object, tool| {
            let get_definition =
                Value::function(move |_| tool.get_definition_for_plugin(engine::get_attribution().plugin.as_ref()));
            js_object.with_accessor("definition", &get_definition, &get_definition)
        });
        js_object
            .with_optional_property("parent", get_input_property("parent"))
            .with_optional_property("schema", get_input_property("schema").filter(|_| has_feature(Feature::NestedMeta)))
            .with_method("deferContext", move |call| {
                defer_controls.contexts.borrow_mut().push(call.arg(0));
                Ok(())
            })
            .with_method("concludeTurn", move |_| {
                conclude_controls.concludes_turn.set(true);
                Ok(())
            })
            .with("arguments", self.original_arguments())
    }

    pub(super) fn check_name_unchanged(&self) -> JsResult<()> {
        match self.js_object.get() {
            Some(js_object) if js_object.get("name")?.as_string().as_deref() != Some(&self.call.name) => {
                Err(report_unsupported("changing exec.name"))
            }
            _ => Ok(()),
        }
    }
}

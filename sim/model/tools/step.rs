//! The tools that are fixed for one step, and their `toolStep` JS object.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use super::{
    Tool, ToolSet, ptc,
    registry::{build_tool_schemas, get_callable_tools, get_visible_tools},
};
use crate::{
    engine::{JsResult, Value, get_engine},
    model::session::Session,
    trace::ToolSchema,
};

pub struct ToolStep {
    agent: Value,
    /// The tools that the model can call directly.
    pub(super) declarations: ToolSet,
    /// Under `ptc`, the tools that a program can call.
    pub(super) bindings: Option<ToolSet>,
    js_object: OnceCell<Value>,
}

/// The steps that have a JS object.
#[derive(Default)]
struct StepsExposedToJs(RefCell<Vec<Rc<ToolStep>>>);

impl ToolStep {
    pub fn capture(session: &Session) -> Rc<Self> {
        Rc::new(Self {
            agent: session.agent.clone(),
            declarations: get_callable_tools(session.scope),
            bindings: ptc::find_entry(session.scope).map(|_| get_visible_tools(session.scope)),
            js_object: OnceCell::new(),
        })
    }

    pub(super) fn from_js(js_object: &Value) -> JsResult<Option<Rc<Self>>> {
        let index = js_object.get("_step")?.as_f64();
        Ok(index.and_then(|index| get_engine().state::<StepsExposedToJs>().0.borrow().get(index as usize).cloned()))
    }

    /// Builds the tools of the step's requests.
    pub fn build_schemas(&self) -> JsResult<Vec<ToolSchema>> {
        build_tool_schemas(&self.declarations)
    }

    /// Under `ptc`, builds the schemas of the tools that the prompt declares for programs.
    pub fn build_binding_schemas(&self) -> JsResult<Option<Vec<ToolSchema>>> {
        self.bindings.as_ref().map(|tools| tools.values().map(|tool| tool.get_tool_schema()).collect()).transpose()
    }

    pub fn is_ptc(&self) -> bool {
        self.bindings.is_some()
    }

    pub fn get_js_object(self: &Rc<Self>) -> Value {
        let build = || {
            let steps = get_engine().state::<StepsExposedToJs>();
            let index = steps.0.borrow().len();
            steps.0.borrow_mut().push(self.clone());
            let (listed, searched) = (self.declarations.clone(), self.declarations.clone());
            let list = Value::function(move |_| Tool::to_js_definitions(listed.values()));
            let declares = Value::function(move |call| {
                let tool = searched.get(call.arg(0).read("name")?.to_text()?.as_str());
                Ok(tool.is_some_and(|tool| tool.has_object(&call.arg(0))))
            });
            Value::object()
                .with("agent", &self.agent)
                .with_non_enumerable_getter("declarations", &list)
                .with_non_enumerable("declares", declares)
                .with_non_enumerable("_step", index)
        };
        self.js_object.get_or_init(build).clone()
    }
}

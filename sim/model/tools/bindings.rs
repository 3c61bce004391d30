//! The `tools` service. It has the members of every host, and the catalogue removes those that the host lacks.

use std::rc::Rc;

use super::{
    Exec, Tool,
    execute::{execute_batch, execute_call},
    pipeline::{check_guards, is_concurrency_safe},
    ptc,
    registry::{
        check_omitted_tools_unused, check_tool_modelled, emit_change, find, find_callable_tool, get_callable_tools,
        get_registry, get_visible_tools, register, restrict,
    },
};
use crate::{
    engine::{Call, JsResult, PrebuiltObject, Thrown, Value, get_attribution, report_unsupported, spawn_promise},
    hosts::Feature,
    model::kernel::{Effect, Fiber, Registration, Scope, has_feature},
};

pub static SERVICE: PrebuiltObject = PrebuiltObject(build_common_service);

fn build_common_service() -> Value {
    Value::object()
        .with_method("register", |call| register(Fiber::from_js(&call.this)?, call.arg(0)))
        .with_method("restrict", |call| restrict(Fiber::from_js(&call.this)?, &call.arg(0)))
        .with_method("guard", |call| {
            get_registry().guards.append(
                Fiber::from_js(&call.this)?,
                "tool guard",
                |attribution| (call.arg(0), attribution.clone()),
                || Ok(()),
            )
        })
        .with_method("checkGuards", |call| check_guards(Scope::from_js(&call.arg(0).read("agent")?), || call.arg(0)))
        .with_method("get", |call| get_definition(call, find_callable_tool))
        .with_method("getRegistration", |call| get_definition(call, find))
        .with_method("getAll", |call| {
            let scope = Scope::from_js(&call.arg(0));
            if ptc::find_entry(scope).is_none() {
                check_omitted_tools_unused(scope, get_attribution().plugin.as_ref())?;
            }
            Tool::to_js_definitions(get_callable_tools(scope).values())
        })
        .with_method("schemas", |call| {
            let scope = Scope::from_js(&call.arg(0));
            check_omitted_tools_unused(scope, get_attribution().plugin.as_ref())?;
            let tool_schemas = get_visible_tools(scope).into_values().map(|tool| tool.schema());
            Ok(Value::array(tool_schemas.collect::<JsResult<Vec<_>>>()?))
        })
        .with_method("presentAs", present_as)
        .with_method("execute", |call| match has_feature(Feature::BatchExecutor) {
            true => spawn_promise(execute_batch(call.arg(0))),
            false => spawn_promise(execute_call(call.arg(0))),
        })
        .with_method("executionMode", |call| {
            let is_parallel = Exec::from_input(&call.arg(0)).is_ok_and(|exec| is_concurrency_safe(&exec));
            Ok(Value::object().with("kind", if is_parallel { "parallel" } else { "exclusive" }))
        })
}

pub fn build_service() -> JsResult<Value> {
    Ok(SERVICE.get())
}

fn get_definition(call: &Call, find_tool: fn(Scope, &str) -> Option<Rc<Tool>>) -> JsResult<Option<Value>> {
    let reader = Fiber::from_js(&call.this)?.plugin();
    let (scope, name) = (Scope::from_js(&call.arg(1)), call.text(0)?);
    let tool = find_tool(scope, &name);
    // Under `ptc`, `get` finds no built-in tool but `run_code`.
    if tool.is_none() && find_tool(scope, ptc::RUN_CODE).is_none() {
        check_tool_modelled(scope, &name)?;
    }
    tool.map(|tool| tool.get_definition_for_plugin(reader.as_ref())).transpose()
}

/// Tools are always presented natively on a host that has this method, so asking for that changes nothing.
fn present_as(call: &Call) -> JsResult<Effect> {
    let (owner, mode) = (Fiber::from_js(&call.this)?, call.text(0)?);
    if mode != "native" {
        return Err(report_unsupported(format!("tools.presentAs(\"{mode}\")")));
    }
    if owner.scope() == Scope::GLOBAL {
        let fix = "a context-global presentation is the `mode` config field on the tools row";
        return Err(Thrown::error(format!("tools.presentAs() requires a scoped context (agent.ctx): {fix}")));
    }
    owner.register(Registration::anonymous("tool presentation"), |_| Ok(emit_change))?.run_or_rollback(emit_change)
}

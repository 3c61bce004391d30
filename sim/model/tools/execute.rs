//! `tools.execute`: the calls that plugins make.

use std::rc::Rc;

use super::{
    BatchLog, Exec, PreparedCall, ToolCall, ToolResult, ToolStep,
    pipeline::{dispatch, finish, prepare},
    run_batch,
};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, report_unsupported, yield_microtasks},
    model::session::Session,
};

const DEFAULT_MAX_PARALLEL: usize = 10;

pub(super) async fn execute_call(input: Value) -> JsResult<Value> {
    input.read("signal")?.read("aborted")?;
    let exec = match Exec::from_input(&input) {
        Ok(exec) => Rc::new(exec),
        Err(thrown) => return Ok(ToolResult::from(&thrown).get_final_js_object()),
    };
    let prepared = prepare(&exec).await;
    let pending_result = match prepared {
        PreparedCall::Dispatch => {
            let pending_result = dispatch(&exec).await;
            yield_microtasks(1).await;
            pending_result
        }
        PreparedCall::Resolved(pending_result) => pending_result,
    };
    let microtask_count = 2 + u32::from(pending_result.needs_post_execute());
    let tool_result = finish(&exec, pending_result).await;
    yield_microtasks(microtask_count).await;
    Ok(tool_result.get_final_js_object())
}

#[derive(Default)]
struct BatchResult {
    results: Vec<Value>,
    contexts: Vec<Json>,
    is_concluded: bool,
}

impl BatchLog for BatchResult {
    type Entry = ();

    fn log_call(&mut self, _: &Exec) -> JsResult<()> {
        Ok(())
    }

    fn log_result(&mut self, exec: &Exec, (): (), tool_result: &ToolResult) -> JsResult<()> {
        self.results
            .push(Value::object().with("callId", &exec.call.id).with("result", tool_result.get_final_js_object()));
        self.contexts.extend_from_slice(&tool_result.contexts);
        self.is_concluded |= tool_result.concludes_turn;
        Ok(())
    }
}

pub(super) async fn execute_batch(input: Value) -> JsResult<Value> {
    if !input.read("log")?.is_undefined() {
        return Err(report_unsupported("`log` in the input of tools.execute()"));
    }
    let limit = input.get("maxParallelToolCalls")?;
    let max_parallel = match limit.as_f64().filter(|limit| limit.fract() == 0.0 && *limit >= 1.0) {
        Some(limit) => limit as usize,
        None if limit.is_undefined() => DEFAULT_MAX_PARALLEL,
        None => {
            yield_microtasks(2).await;
            let message = "maxParallelToolCalls must be a positive integer";
            return Err(Thrown(Value::global("RangeError")?.construct(&[message.into()])?));
        }
    };
    let mut batch_result = BatchResult::default();
    let outcome = run_batch_input(&input, max_parallel, &mut batch_result).await;
    // `execute` returns the executor's promise, which takes one more microtask if it is already settled.
    yield_microtasks(1 + u32::from(batch_result.results.is_empty())).await;
    let js_object = Value::object()
        .with("results", Value::array(batch_result.results))
        .with("additionalContexts", Value::array(batch_result.contexts.iter().map(Value::from_json_frozen)))
        .with("concluded", batch_result.is_concluded);
    let Err(cause) = outcome else { return Ok(js_object) };
    let error =
        Thrown::error("Tool batch execution failed").with("partial", js_object).with("name", "ToolBatchExecutionError");
    Err(Thrown(error.0.with_non_enumerable("cause", cause.0)))
}

async fn run_batch_input(input: &Value, max_parallel: usize, batch_result: &mut BatchResult) -> JsResult<()> {
    let (blocks, signal) = (input.get("calls")?, input.get("signal")?);
    blocks.read("map")?;
    let calls = blocks.items()?.iter().map(parse_tool_call).collect::<JsResult<Vec<_>>>()?;
    if !calls.is_empty() {
        signal.read("aborted")?;
    }
    let (signal, session) = (Signal::from_js(&signal).unwrap_or_default(), Session::from_js(&input.get("agent")?));
    let step = ToolStep::from_js(&input.get("toolStep")?)?;
    let build_exec = |call| Rc::new(Exec::new(Rc::new(call), session.clone(), signal.clone(), step.clone()));
    run_batch(calls.into_iter().map(build_exec).collect(), &signal, max_parallel, batch_result).await
}

/// `arguments` should be JSON text. DSH passes on anything else as it is.
fn parse_tool_call(block: &Value) -> JsResult<ToolCall> {
    let (id, name, arguments) = (block.read("id")?.to_text()?, block.get("name")?.to_text()?, block.get("arguments")?);
    let raw = match arguments.as_string() {
        Some(text) => text,
        None if arguments.is_truthy() => arguments.to_json()?.to_string(),
        None => String::new(),
    };
    Ok(ToolCall::parse(id.into(), name.into(), raw.into()))
}

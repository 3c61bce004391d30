//! The preset `ptc`, in which the model can call only `run_code`, and its programs call the other tools.

mod dispatcher;
mod program;

use std::{
    cell::{Cell, OnceCell},
    pin::pin,
    rc::Rc,
};

use futures_util::future::{Either, select};
use serde_json::json;

use super::{
    HostTool, Tool, ToolStep,
    registry::{create_host_tool, get_visible_tools},
};
use crate::{
    engine::{Json, Signal, Thrown, Value, get_engine, get_world, report_unsupported, yield_microtasks},
    model::{
        builtin::{ToolError, ToolFailure},
        kernel::{Scope, allocate_listener_order},
        prompt,
        session::Session,
    },
    trace::{Millis, Text},
    world::Phase,
};
use dispatcher::Dispatcher;
pub use program::{Program, wrap_calls_in_run_code};

pub(super) const RUN_CODE: &str = "run_code";
const TIMEOUT: Millis = 120_000;
/// From the result of a program's last call to the end of the program.
const PROGRAM_END_MICROTASKS: u32 = 10;

/// The scope of the preset, and its `run_code`.
#[derive(Default)]
struct RunCodeRegistration(OnceCell<(Scope, Rc<Tool>)>);

/// The order of the preset's `agent/pre-step` listener.
#[derive(Default)]
struct PreStepListenerOrder(Cell<i64>);

/// Makes `run_code` the only tool that can be called directly in `scope`.
pub fn mount(scope: Scope) {
    get_engine().state::<RunCodeRegistration>().0.get_or_init(|| (scope, create_host_tool(HostTool::RunCode)));
    get_engine().state::<PreStepListenerOrder>().0.set(allocate_listener_order(false));
    let get_order = |name| prompt::get_section_order(name).expect("a host with `ptc` has this order");
    let run_code_instruction = "Call only `run_code` directly. Its program can call the tools that are declared below.";
    prompt::add_computed_section(
        scope,
        "tools:ptc-only",
        get_order("PTC_ONLY"),
        Rc::new(|_| run_code_instruction.into()),
    );
    prompt::add_computed_section(scope, "tools:sdk", get_order("TOOLS_SDK"), Rc::new(render_tool_declarations));
}

/// Returns `run_code` if `scope` is in the preset.
pub(super) fn find_entry(scope: Scope) -> Option<Rc<Tool>> {
    let (preset_scope, tool) = get_engine().state::<RunCodeRegistration>().0.get().cloned()?;
    scope.chain().any(|scope| scope == preset_scope).then_some(tool)
}

fn render_tool_declarations(scope: Scope) -> Text {
    let mut tools = get_visible_tools(scope);
    tools.sort_keys();
    // A bad schema fails the step when its tools are listed.
    let schemas = tools.values().filter_map(|tool| tool.get_tool_schema().ok());
    schemas.map(|schema| format!("tools.{}(args): {}", schema.name, schema.json)).collect::<Vec<_>>().join("\n").into()
}

pub(super) fn build_parameters() -> Json {
    let describe = |kind, description| json!({"type": kind, "description": description});
    let properties = json!({
        "code": describe("string", "The TypeScript program."),
        "description": describe("string", "What it is for, in a few words."),
        "timeoutMs": describe("number", "Milliseconds until it is stopped."),
    });
    json!({"type": "object", "properties": properties, "required": ["code", "description"]})
}

pub(super) fn build_output_schema() -> Json {
    let properties =
        json!({"logs": {"type": "array", "items": {"type": "string"}}, "outputTruncated": {"type": "boolean"}});
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": ["logs"]})
}

pub(super) fn render_output(value: &Json) -> String {
    let text: String = value["logs"].as_array().into_iter().flatten().filter_map(Json::as_str).collect();
    if text.is_empty() { format!("({RUN_CODE} completed with no output)") } else { text }
}

/// Runs the program that the scripted model wrote for the call `exec`.
pub(super) async fn run_code(
    session: Option<&Rc<Session>>,
    args: &Json,
    signal: &Signal,
    exec: Value,
) -> Result<Json, ToolFailure> {
    let program = Program::find(&exec.get("callId")?.to_text()?).filter(|program| args["code"] == *program.code);
    let Some(((program, session), step)) = program.zip(session).zip(ToolStep::from_js(&exec.get("toolStep")?)?) else {
        return Err(report_unsupported("a `run_code` program that a scenario or a plugin writes").into());
    };
    let outcome = async {
        session.ensure_directory(signal).await?;
        yield_microtasks(2).await;
        run_program(program, session, step, signal, exec).await
    };
    let outcome = outcome.await;
    yield_microtasks(2).await;
    outcome
}

async fn run_program(
    program: Rc<Program>,
    session: &Rc<Session>,
    step: Rc<ToolStep>,
    signal: &Signal,
    exec: Value,
) -> Result<Json, ToolFailure> {
    if signal.is_aborted() {
        return Err(Thrown(signal.reason()).into());
    }
    let dispatcher = Dispatcher::new(program, session.clone(), step, signal, exec)?;
    let (aborted, timed_out) = (pin!(signal.wait_for_abort()), pin!(get_world().clock.sleep(TIMEOUT, Phase::Timer)));
    dispatcher.start();
    let completed = pin!(async {
        dispatcher.wait_for_results().await;
        yield_microtasks(PROGRAM_END_MICROTASKS - 1).await;
    });
    let error = match select(select(aborted, timed_out), completed).await {
        Either::Left((Either::Left(_), _)) => Some(ToolError::coded("AbortError", "ABORTED", "tool call aborted")),
        Either::Left((Either::Right(_), _)) => {
            let message = format!("code run failed (timeout): the program timed out after {TIMEOUT}ms");
            Some(ToolError::coded("CodeRunFailedError", "CODE_RUN_FAILED", message))
        }
        Either::Right(_) => None,
    };
    yield_microtasks(if error.is_some() { 3 } else { 4 }).await;
    dispatcher.drain().await?;
    yield_microtasks(1).await;
    error.map_or_else(|| Ok(json!({"logs": dispatcher.take_output()})), |error| Err(error.into()))
}

/// Returns the order of the preset's `agent/pre-step` listener, if `scope` is in the preset.
pub fn find_pre_step_order(scope: Scope) -> Option<i64> {
    find_entry(scope).map(|_| get_engine().state::<PreStepListenerOrder>().0.get())
}

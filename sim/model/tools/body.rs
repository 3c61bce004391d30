//! Running a tool's body, and turning its value into a result.

use std::rc::Rc;

use super::{
    Content, Exec, Tool, ToolResult, registry::check_tool_modelled, timeout::LinkedSignal, tool_result::Meta, watch,
};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, get_world, with_attribution, yield_microtasks},
    hosts::Feature,
    model::{
        builtin::ToolFailure,
        kernel::{get_last_plugin, has_feature, record_callback_error, set_last_plugin, wait_for},
        schema,
    },
    trace::{CallbackKind, Observation},
};

pub(super) async fn run(exec: Rc<Exec>) -> JsResult<ToolResult> {
    let wrapper = exec.signal();
    let combined_signal = exec
        .controls
        .has_listener_assigned_signal
        .get()
        .then(|| LinkedSignal::from_sources([&wrapper, &exec.caller_signal]));
    let signal = combined_signal.as_ref().map_or(&wrapper, |combined_signal| &combined_signal.signal);
    if signal.is_aborted() {
        return Ok(ToolResult::aborted(false));
    }
    exec.check_name_unchanged()?;
    let Some(tool) = exec.tool().filter(|tool| exec.capture_tool().is_some_and(|captured| captured.is(tool))) else {
        return build_unknown_tool_result(&exec);
    };
    exec.was_invoked.set(true);
    exec.is_body_running.set(true);
    exec.set_signal(signal.clone());
    let tool_result = invoke(&exec, &tool, signal).await.unwrap_or_else(|thrown| {
        let during = format!("the body of tool \"{}\"", tool.name);
        record_callback_error(CallbackKind::Tool(tool.name.clone()), during, &thrown);
        ToolResult::from_thrown_with_signal(&thrown, signal, true)
    });
    exec.is_body_running.set(false);
    let was_aborted = signal.is_aborted();
    exec.set_signal(wrapper);
    Ok(if was_aborted && tool_result.error.is_none() { ToolResult::aborted(true) } else { tool_result })
}

pub(super) fn build_unknown_tool_result(exec: &Exec) -> JsResult<ToolResult> {
    check_tool_modelled(exec.scope(), &exec.call.name)?;
    Ok(ToolResult::unknown_tool(&exec.call.name, ""))
}

async fn invoke(exec: &Rc<Exec>, tool: &Rc<Tool>, signal: &Signal) -> JsResult<ToolResult> {
    if let Some(host_tool) = tool.get_unpatched_host_tool(&["execute"])? {
        let args = exec.arguments_json()?;
        let run_result = host_tool.run(exec.session.as_ref(), &args, signal, || exec.get_js_object()).await;
        yield_microtasks(1).await;
        let value = match run_result {
            Ok(value) => value,
            Err(ToolFailure::Tool(error)) => return Ok(error.into()),
            Err(ToolFailure::Thrown(thrown)) => return Ok(ToolResult::from_thrown_with_signal(&thrown, signal, true)),
        };
        watch::check_host_tool_write(exec, tool, host_tool, &args)?;
        return render_result(exec, tool, value);
    }
    let execute = tool.object().get("execute")?;
    let attribution = tool.get_member_attribution(&execute);
    set_last_plugin(&attribution);
    if !execute.is_function() {
        return Err(Thrown::type_error("tool.execute is not a function"));
    }
    let args = [exec.arguments()?, exec.get_js_object()];
    let body = watch::RunningToolBody::begin(exec, &attribution, signal);
    let returned = body.enter(|| with_attribution(&attribution, || execute.call(tool.object(), &args)))?;
    let value = wait_for(returned, &attribution, || format!("the body of tool \"{}\"", tool.name)).await?;
    drop(body);
    build_success_result(exec, tool, &value)
}

/// The result for a value that came from a plugin.
pub(super) fn build_success_result(exec: &Exec, tool: &Tool, value: &Value) -> JsResult<ToolResult> {
    let value = match value.to_lossless_json() {
        Ok(Some(value)) => value,
        Ok(None) => return Ok(report_invalid_output(tool, "value is not lossless JSON".into())),
        Err(thrown) => return Ok(report_invalid_output(tool, format!("value snapshot failed: {}", thrown.message()))),
    };
    let violations = schema::find_violations(&*tool.output_schema()?, &value, "value");
    if violations.is_empty() {
        render_result(exec, tool, value)
    } else {
        Ok(report_invalid_output(tool, violations.join("; ")))
    }
}

fn render_result(exec: &Exec, tool: &Tool, value: Json) -> JsResult<ToolResult> {
    let allows_presentation_meta = !exec.is_nested || has_feature(Feature::NestedMeta);
    let (content, meta) = match tool.get_unpatched_host_tool(&["output", "render"])? {
        Some(host_tool) => {
            let args = exec.arguments_json()?;
            let content = Content::Text(host_tool.render(&args, &value).into());
            (content, host_tool.with_meta().filter(|_| allows_presentation_meta).map(|tool| Meta::Of(tool, args)))
        }
        None => {
            let (output, args) = (tool.object().get("output")?, [exec.arguments()?, Value::from_json_frozen(&value)]);
            let has_presentation_meta =
                allows_presentation_meta && output.get_non_nullish("presentationMeta")?.is_some();
            let content_and_meta = run_output_projector(tool, &output, "render", &args).and_then(|content| {
                Ok((
                    content,
                    has_presentation_meta
                        .then(|| run_output_projector(tool, &output, "presentationMeta", &args))
                        .transpose()?,
                ))
            });
            match content_and_meta {
                Ok((content, meta)) => (Content::from_blocks(content), meta.map(Meta::given)),
                Err(problem) => return Ok(report_invalid_output(tool, problem)),
            }
        }
    };
    let mut tool_result = ToolResult::new(content, Some(value), None);
    tool_result.meta = meta;
    tool_result.concludes_turn = exec.controls.concludes_turn.get();
    Ok(tool_result)
}

fn run_output_projector(tool: &Tool, output: &Value, projector: &str, args: &[Value]) -> Result<Json, String> {
    with_attribution(&tool.attribution, || output.invoke(projector, args)?.to_lossless_json())
        .map_err(|thrown| format!("output.{projector} failed: {}", thrown.message()))?
        .ok_or_else(|| format!("output.{projector} returned non-lossless JSON"))
}

fn report_invalid_output(tool: &Tool, problem: String) -> ToolResult {
    let message = format!("tool \"{}\" returned invalid output: {problem}", tool.name);
    let attribution = if tool.host_tool.is_some() { get_last_plugin() } else { tool.attribution.clone() };
    get_world().record_observation(attribution, Observation::BadToolOutput { tool: tool.name.clone(), problem });
    ToolResult::failure(&message, Some(("ToolOutputError", "INVALID_TOOL_OUTPUT")))
}

//! The stages of one call: prepare, dispatch and finish.

use std::{rc::Rc, task::Context};

use futures_util::future::{join, lazy};

use super::{
    Content, Exec, Tool, ToolResult, body,
    ptc::RUN_CODE,
    registry::get_registry,
    spill,
    timeout::{self, Deadline},
    tool_result::{read_additional_contexts, to_result_json},
    watch::AbortOverrunGuard,
};
use crate::{
    engine::{JsResult, Json, Thrown, Value, report_unsupported, with_attribution, yield_microtasks},
    hosts::Feature,
    model::{
        kernel::{
            Scope, Waterfall, WaterfallResult, emit_isolated, get_host_service, has_feature, is_method_patched,
            record_caught_error, set_last_plugin,
        },
        session::message::extract_text,
    },
};

pub enum PreparedCall {
    Dispatch,
    Resolved(PendingResult),
}

/// A result that has yet to be finished.
pub struct PendingResult {
    tool_result: Rc<ToolResult>,
    /// A throw from a listener skips `tools/post-execute`.
    needs_post_execute: bool,
}

impl PendingResult {
    pub fn needs_post_execute(&self) -> bool {
        self.needs_post_execute
    }

    fn new(tool_result: impl Into<Rc<ToolResult>>) -> Self {
        Self { tool_result: tool_result.into(), needs_post_execute: true }
    }

    fn without_post_execute(tool_result: ToolResult) -> Self {
        Self { tool_result: tool_result.into(), needs_post_execute: false }
    }
}

/// A listener's decision, which stays in Rust while it is the default of this kind.
#[derive(Clone)]
pub(super) enum Decision {
    Default(&'static str),
    FromPlugin(Value),
}

impl WaterfallResult for Decision {
    fn to_js(&self) -> Value {
        match self {
            Self::Default(kind) => Value::object().with("kind", *kind),
            Self::FromPlugin(value) => value.clone(),
        }
    }

    fn from_js(value: Value, _: Option<Self>) -> JsResult<Self> {
        Ok(Self::FromPlugin(value))
    }
}

/// The result of `tools/execute`: the registry's own, or one that a listener created.
#[derive(Clone)]
enum ExecutionOutcome {
    Own(Rc<ToolResult>),
    Foreign(Value),
}

impl WaterfallResult for ExecutionOutcome {
    fn to_js(&self) -> Value {
        match self {
            Self::Own(tool_result) => tool_result.get_js_object(),
            Self::Foreign(value) => value.clone(),
        }
    }

    fn from_js(value: Value, given: Option<Self>) -> JsResult<Self> {
        Ok(given.unwrap_or(Self::Foreign(value)))
    }
}

fn record_listener_failure(event: &str, thrown: &Thrown) -> ToolResult {
    record_caught_error(format!("a listener for \"{event}\""), thrown);
    thrown.into()
}

pub(super) fn is_concurrency_safe(exec: &Exec) -> bool {
    exec.tool().is_some_and(|tool| tool.is_concurrency_safe(&exec.call.arguments, || exec.original_arguments()))
}

/// Returns whether the call may run in parallel with others.
pub fn classify_concurrency(exec: &Exec) -> JsResult<bool> {
    let is_parallel = if is_method_patched("tools", "executionMode") && !has_feature(Feature::BatchExecutor) {
        let mode = Value::from(get_host_service("tools")?).invoke("executionMode", &[exec.get_js_object()])?;
        mode.read("kind")?.as_string().as_deref() == Some("parallel")
    } else {
        is_concurrency_safe(exec)
    };
    exec.is_parallel.set(is_parallel);
    Ok(is_parallel)
}

pub async fn prepare(exec: &Rc<Exec>) -> PreparedCall {
    let early_result = capture_definition(exec).unwrap_or_else(|thrown| Some((&thrown).into()));
    if let Some(tool_result) = exec.caller_signal.is_aborted().then(|| ToolResult::aborted(false)).or(early_result) {
        return PreparedCall::Resolved(PendingResult::without_post_execute(tool_result));
    }
    match run_pre_execute(exec).await {
        Ok(None) => PreparedCall::Dispatch,
        Ok(Some(tool_result)) => PreparedCall::Resolved(PendingResult::new(tool_result)),
        Err(thrown) => PreparedCall::Resolved(PendingResult::without_post_execute(record_listener_failure(
            "tools/pre-execute",
            &thrown,
        ))),
    }
}

/// Keeps what the later stages need of the call's tool. Returns a result if the call is refused before any listener.
fn capture_definition(exec: &Exec) -> JsResult<Option<ToolResult>> {
    let Some(tool) = exec.capture_tool() else {
        let hint = || format!("; tools you can call directly: {RUN_CODE}");
        return Ok(exec.is_callable_only_from_program().then(|| ToolResult::unknown_tool(&exec.call.name, &hint())));
    };
    check_tool_runs_locally(exec, &tool)?;
    if let Some(finalizer) = tool.member("finalizeContent")? {
        exec.finalizer.get_or_init(|| (tool.clone(), finalizer));
    }
    if let Some(projector) = tool.member("projectContent")?.filter(|_| has_feature(Feature::ProjectedContent)) {
        exec.projector.get_or_init(|| (tool, projector));
    }
    Ok(None)
}

/// Asks `tool` where the call runs. Only the local machine is modelled.
fn check_tool_runs_locally(exec: &Exec, tool: &Tool) -> JsResult<()> {
    let members = [
        (Feature::ExecutionEnvironment, "environment", "resolveEnvironment"),
        (Feature::ExecutionHost, "host", "resolveHost"),
    ];
    for (feature, mode, resolver_name) in members {
        let is_exempt_mode = |mode: Value| mode.is_text("explicit") || mode.is_text("independent");
        if has_feature(feature)
            && !exec.is_nested
            && let Some(resolver) = tool.member(resolver_name)?
            && !tool.member(mode)?.is_some_and(is_exempt_mode)
        {
            let args = [exec.original_arguments(), exec.get_js_object()];
            if !with_attribution(&tool.attribution, || resolver.call(tool.object(), &args))?.is_undefined() {
                return Err(report_unsupported(format!("a remote host from a tool's `{resolver_name}`")));
            }
        }
    }
    Ok(())
}

async fn run_pre_execute(exec: &Rc<Exec>) -> JsResult<Option<ToolResult>> {
    let chain = Waterfall::new("tools/pre-execute", exec.scope(), || vec![exec.get_js_object()]);
    let _abort_overrun_guard = AbortOverrunGuard::new_for_listeners(exec, &chain);
    let denial_result = match chain.run(|| async { Ok(Decision::Default("allow")) }).await? {
        Decision::Default(_) => run_guards(exec)?,
        Decision::FromPlugin(decision) => match decision.read("kind")?.to_text()?.as_str() {
            "allow" => run_guards(exec)?,
            "ask" => Box::pin(request_approval(exec, &decision)).await?,
            "cancel" if has_feature(Feature::CancelDecision) => Some(ToolResult::aborted(false)),
            _ => build_denial_result(&decision, has_feature(Feature::CancelDecision))?,
        },
    };
    Ok(denial_result.or_else(|| exec.caller_signal.is_aborted().then(|| ToolResult::aborted(false))))
}

fn read_decision_error_info(decision: &Value, is_supported: bool) -> JsResult<Option<Json>> {
    decision.get_non_nullish("info")?.filter(|_| is_supported).as_ref().map(to_result_json).transpose()
}

/// Builds the result of a `{reason, info?}`. Without a `reason`, older hosts allow the call, and later ones fail it.
fn build_denial_result(denial: &Value, supports_info: bool) -> JsResult<Option<ToolResult>> {
    let reason = denial.read("reason")?;
    if reason.is_undefined() {
        return if has_feature(Feature::CodedDenials) { to_result_json(&reason).map(|_| None) } else { Ok(None) };
    }
    Ok(Some(
        ToolResult::failure(&reason.to_text()?, None).with_error_info(read_decision_error_info(denial, supports_info)?),
    ))
}

/// Returns the first guard's denial as `{reason, info?}`, or `undefined`.
pub(super) fn check_guards(scope: Scope, get_exec: impl Fn() -> Value) -> JsResult<Value> {
    for (_, (guard, attribution)) in get_registry().guards.list_all(scope) {
        set_last_plugin(&attribution);
        let denial = with_attribution(&attribution, || guard.run(&[get_exec()]))?;
        if !denial.is_undefined() {
            let is_plain_denial_reason = denial.as_string().is_some() || !has_feature(Feature::CodedDenials);
            return Ok(if is_plain_denial_reason { Value::object().with("reason", denial) } else { denial });
        }
    }
    Ok(Value::undefined())
}

fn run_guards(exec: &Exec) -> JsResult<Option<ToolResult>> {
    let denial = check_guards(exec.scope(), || exec.get_js_object())?;
    if denial.is_undefined() { Ok(None) } else { build_denial_result(&denial, true) }
}

async fn request_approval(exec: &Exec, decision: &Value) -> JsResult<Option<ToolResult>> {
    const APPROVAL_UNAVAILABLE_CODE: &str = "APPROVAL_UNAVAILABLE";
    let (tool, reason) = (format!("tool \"{}\"", exec.call.name), decision.get("reason")?);
    let deny = |code, message: String| {
        Ok(Some(ToolResult::failure(&message, has_feature(Feature::CodedDenials).then_some(("ApprovalError", code)))))
    };
    let Some(approval) = get_host_service("approval")? else {
        yield_microtasks(1).await;
        return deny(
            APPROVAL_UNAVAILABLE_CODE,
            reason.as_string().unwrap_or_else(|| format!("{tool} requires approval (not yet supported)")),
        );
    };
    let Some(session) = &exec.session else {
        yield_microtasks(1).await;
        return deny(
            APPROVAL_UNAVAILABLE_CODE,
            format!("{tool} requires approval, but the call has no agent to route it through"),
        );
    };
    let request = Value::object()
        .with("agent", &session.agent)
        .with("toolName", &exec.call.name)
        .with("callId", &exec.call.id)
        .with_optional_property("reason", reason.into_option())
        .with_optional_property(
            "displayReason",
            decision.get_non_nullish("displayReason")?.filter(|_| has_feature(Feature::CancelDecision)),
        )
        .with("signal", exec.signal().value());
    let response = approval.invoke("request", &[request])?.settled().await;
    yield_microtasks(1).await;
    match response?.to_text()?.as_str() {
        "allowed-once" => run_guards(exec),
        "rejected" => deny("APPROVAL_REJECTED", format!("the user rejected {tool}")),
        "cancelled" if exec.caller_signal.is_aborted() => Ok(Some(ToolResult::aborted(false))),
        "cancelled" => deny("APPROVAL_CANCELLED", format!("approval for {tool} was cancelled")),
        _ => deny(APPROVAL_UNAVAILABLE_CODE, format!("{tool} requires approval, but no approval channel is available")),
    }
}

pub async fn dispatch(exec: &Rc<Exec>) -> PendingResult {
    match execute(exec).await {
        Ok(tool_result) => PendingResult::new(apply_cancellation(exec, tool_result)),
        Err(thrown) => {
            record_listener_failure("tools/execute", &thrown);
            PendingResult::without_post_execute(ToolResult::from_thrown_with_signal(
                &thrown,
                &exec.caller_signal,
                exec.was_invoked.get(),
            ))
        }
    }
}

async fn execute(exec: &Rc<Exec>) -> JsResult<Rc<ToolResult>> {
    let chain = Waterfall::new("tools/execute", exec.scope(), || vec![exec.get_js_object()]);
    let _abort_overrun_guard = AbortOverrunGuard::new_for_listeners(exec, &chain);
    let (inner, timed_exec) = (chain.clone(), exec.clone());
    let tool_result = match chain
        .run_until(timeout::get_timeout_listener_order(), move || run_with_timeout(timed_exec.clone(), inner.clone()))
        .await?
    {
        ExecutionOutcome::Own(tool_result) => tool_result.current()?,
        ExecutionOutcome::Foreign(result) if result.read("isError")?.is_truthy() => {
            ToolResult::from_js_failure(&result)?.into()
        }
        ExecutionOutcome::Foreign(result) => {
            let mut tool_result = result_from_value(exec, &result.get("value")?)?;
            tool_result.contexts = read_additional_contexts(&result)?;
            tool_result.into()
        }
    };
    let deferred = exec.controls.contexts.take();
    if deferred.is_empty() {
        return Ok(tool_result);
    }
    let mut tool_result = tool_result.copy();
    tool_result.contexts.splice(..0, deferred.iter().map(to_result_json).collect::<JsResult<Vec<_>>>()?);
    Ok(tool_result.into())
}

async fn run_with_timeout(exec: Rc<Exec>, chain: Waterfall) -> JsResult<ExecutionOutcome> {
    let (called, next_index) = (exec.clone(), chain.get_next_index());
    let run_body = move || {
        let exec = called.clone();
        async move { Ok(ExecutionOutcome::Own(body::run(exec).await?.into())) }
    };
    // A second `next()` skips the timeout policy, as it skips any listener.
    if exec.is_timed.replace(true) {
        return if next_index.is_none() { Box::pin(run_body()).await } else { Box::pin(chain.run(run_body)).await };
    }
    let deadline = Deadline::start(&exec)?;
    let is_settled = |_: &mut Context| {
        !exec.is_body_running.get() && !next_index.is_some_and(|next_index| chain.is_pending_from(next_index))
    };
    let (executed, was_settled) = join(chain.run(run_body), lazy(is_settled)).await;
    // With no deadline, the policy returns the promise itself, which takes one more microtask if it is already settled.
    yield_microtasks((deadline.is_none() && was_settled).into()).await;
    let timeout_result = deadline.and_then(|deadline| deadline.end(&exec));
    executed.map(|executed| timeout_result.map_or(executed, |tool_result| ExecutionOutcome::Own(tool_result.into())))
}

fn result_from_value(exec: &Exec, value: &Value) -> JsResult<ToolResult> {
    exec.capture_tool()
        .map_or_else(|| body::build_unknown_tool_result(exec), |tool| body::build_success_result(exec, &tool, value))
}

fn apply_cancellation(exec: &Exec, tool_result: Rc<ToolResult>) -> Rc<ToolResult> {
    if tool_result.error.is_some() || !exec.caller_signal.is_aborted() {
        return tool_result;
    }
    let mut aborted = ToolResult::aborted(exec.was_invoked.get());
    aborted.contexts.clone_from(&tool_result.contexts);
    aborted.into()
}

pub async fn finish(exec: &Rc<Exec>, pending_result: PendingResult) -> Rc<ToolResult> {
    let mut tool_result = pending_result.tool_result;
    let mut needs_post_execute = pending_result.needs_post_execute;
    if needs_post_execute {
        let projected_result = replace_content(exec, "projectContent", exec.projector.get(), &tool_result);
        needs_post_execute = projected_result.is_ok();
        tool_result = projected_result.unwrap_or_else(|thrown| Rc::new((&thrown).into()));
    }
    if needs_post_execute {
        let post_execute_result = run_post_execute(exec, tool_result).await;
        yield_microtasks(1).await;
        tool_result = match post_execute_result {
            Ok(tool_result) => apply_cancellation(exec, tool_result),
            Err(thrown) => record_listener_failure("tools/post-execute", &thrown).into(),
        };
    }
    let tool_result = replace_content(exec, "finalizeContent", exec.finalizer.get(), &tool_result)
        .unwrap_or_else(|thrown| Rc::new((&thrown).into()));
    spill::record_missing_spill(exec, &tool_result);
    emit_isolated("tools/result", exec.scope(), || {
        vec![exec.get_js_object().frozen(), tool_result.get_final_js_object()]
    });
    tool_result
}

async fn run_post_execute(exec: &Rc<Exec>, tool_result: Rc<ToolResult>) -> JsResult<Rc<ToolResult>> {
    let chain =
        Waterfall::new("tools/post-execute", exec.scope(), || vec![exec.get_js_object(), tool_result.get_js_object()]);
    let _abort_overrun_guard = AbortOverrunGuard::new_for_listeners(exec, &chain);
    let decision = spill::run_with_spill_stages(&chain, exec, &tool_result).await?;
    let tool_result = tool_result.current()?;
    let Decision::FromPlugin(decision) = decision else { return Ok(tool_result) };
    let contexts = read_additional_contexts(&decision)?;
    if decision.get("kind")?.as_string().as_deref() == Some("block") {
        let feedback = decision.get("feedback")?;
        if !feedback.is_array() {
            feedback.read("map")?;
            return Err(Thrown::type_error("content.map is not a function"));
        }
        let feedback = to_result_json(&feedback)?;
        let message = Some(extract_text(&feedback)).filter(|text| !text.is_empty());
        let error =
            serde_json::json!({"message": message.as_deref().unwrap_or("tool result blocked by post-execute policy")});
        let info = read_decision_error_info(&decision, has_feature(Feature::CodedDenials))?;
        let mut blocked = ToolResult::new(Content::from_blocks(feedback), None, Some(error)).with_error_info(info);
        blocked.contexts = contexts;
        return Ok(blocked.into());
    }
    let (content, has_value) = (decision.get("content")?, decision.has("value")?);
    if content.is_undefined() && !has_value && contexts.is_empty() {
        return Ok(tool_result);
    }
    let mut accepted = match (has_value, decision.has("content")?, &tool_result.error) {
        (true, true, _) => {
            return Err(Thrown::type_error("tools/post-execute accept decision cannot replace both value and content"));
        }
        (true, _, Some(_)) => {
            return Err(Thrown::type_error("tools/post-execute cannot replace the value of a failed result"));
        }
        (true, ..) => result_from_value(exec, &decision.get("value")?)?,
        (false, ..) => tool_result.copy(),
    };
    if !content.is_undefined() {
        accepted.content = Content::from_blocks(to_result_json(&content)?);
    }
    accepted.contexts = [&tool_result.contexts[..], &contexts].concat();
    Ok(accepted.into())
}

/// Runs `hook`, the tool's member `name`: `projectContent` or `finalizeContent`.
fn replace_content(
    exec: &Exec,
    name: &str,
    hook: Option<&(Rc<Tool>, Value)>,
    tool_result: &Rc<ToolResult>,
) -> JsResult<Rc<ToolResult>> {
    let Some((tool, hook)) = hook else { return Ok(tool_result.clone()) };
    let content = with_attribution(&tool.attribution, || {
        hook.call(tool.object(), &[exec.get_js_object(), tool_result.get_final_js_object()])
    })
    .inspect_err(|thrown| record_caught_error(format!("`{name}` of tool \"{}\"", exec.call.name), thrown))?;
    if content.is_undefined() {
        return Ok(tool_result.clone());
    }
    let mut tool_result = tool_result.copy();
    tool_result.content = Content::from_blocks(to_result_json(&content)?);
    Ok(tool_result.into())
}

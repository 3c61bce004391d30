//! One turn: repeatedly claims messages, assembles the prompt and runs a step.

use std::{
    cell::OnceCell,
    future::{Ready, ready},
    rc::Rc,
};

use serde_json::json;

use super::{Agent, Message, Queue, inbox::to_js_objects};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, get_world, yield_microtasks},
    hosts::Feature,
    model::{
        kernel::{Waterfall, WaterfallResult, attribute_error, has_feature, is_unattributed, serial, with_signal},
        prompt::{Assembly, AssemblyContext, assemble},
        tools::{ToolStep, ptc},
    },
    trace::{Event, Observation, ToolSchema},
};

/// A step's position in its session, with its abort signal and tools.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) turn: u32,
    pub(super) step: u32,
    pub(super) signal: Signal,
    /// `{provider, model, reasoningEffort?}`, on hosts with `FixedModel`.
    pub(super) model_selection: Option<Rc<Json>>,
    /// The step's tools, on hosts with `FixedStepTools`.
    pub(super) tool_step: Option<Rc<ToolStep>>,
    /// Under `ptc`, the tools that the prompt declares for programs, as they were at its assembly.
    pub(super) binding_schemas: Option<Rc<[ToolSchema]>>,
}

/// The input of a step that `agent/pre-step` has admitted.
pub(super) struct PreparedStep {
    pub(super) messages: Vec<Rc<Message>>,
    pub(super) assembly: Rc<Assembly>,
    pub(super) starts_series: bool,
}

/// Why a turn stops without an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EndReason {
    Completed,
    MaxTokens,
    Blocked,
    /// There was no message to send.
    Empty,
}

/// The result of the `agent/pre-step` waterfall.
#[derive(Clone)]
enum PreStepDecision {
    Enter(Vec<Rc<Message>>, Option<Value>),
    FromPlugin(Value),
}

impl WaterfallResult for PreStepDecision {
    fn to_js(&self) -> Value {
        match self {
            Self::Enter(messages, list) => Value::object()
                .with("kind", "enter")
                .with("messages", list.clone().unwrap_or_else(|| to_js_objects(messages))),
            Self::FromPlugin(value) => value.clone(),
        }
    }

    fn from_js(value: Value, _: Option<Self>) -> JsResult<Self> {
        Ok(Self::FromPlugin(value))
    }
}

impl Step {
    pub(super) fn check_aborted(&self) -> JsResult<()> {
        if self.signal.is_aborted() { Err(Thrown(self.signal.reason())) } else { Ok(()) }
    }

    pub(super) fn extend_payload(&self, payload: Value) -> Value {
        with_signal(payload.with("turn", self.turn).with("step", self.step), &self.signal)
    }

    /// Returns a builder of log entry data: `turn` and `step`, followed by the fields of `rest`.
    pub(super) fn build_log_data<F: Fn() -> Json + 'static>(&self, rest: F) -> impl Fn() -> Json + use<F> {
        let (turn, step) = (self.turn, self.step);
        move || {
            let mut data = json!({"turn": turn, "step": step});
            if let (Json::Object(data), Json::Object(rest)) = (&mut data, rest()) {
                data.extend(rest);
            }
            data
        }
    }
}

impl Agent {
    /// Returns whether queued input may start another turn.
    pub(super) async fn run_turn(self: &Rc<Self>, signal: &Signal) -> bool {
        let (session, turn) = (&self.session, self.turn_count.get() + 1);
        if signal.is_aborted() {
            return false;
        }
        self.turn_count.set(turn);
        session.calls.borrow_mut().clear();
        get_world().record(Event::TurnStarted { session: session.id.clone(), turn });
        let mut step = Step {
            turn,
            step: 0,
            signal: signal.clone(),
            model_selection: None,
            tool_step: None,
            binding_schemas: None,
        };
        let end_reason = self.run_steps(&mut step).await;
        let is_aborted = signal.is_aborted();
        let end_reason = end_reason.or_else(|thrown| self.requeue_claimed_messages().and(Err(thrown)));
        self.inbox.clear_claimed_messages();
        let (reason, detail) = match &end_reason {
            Ok(EndReason::Completed | EndReason::Empty) => (json!({"kind": "completed"}), None),
            Ok(EndReason::MaxTokens) => (json!({"kind": "max-tokens"}), None),
            Ok(EndReason::Blocked) => (json!({"kind": "blocked"}), None),
            Err(_) if is_aborted => {
                let mut cause = signal.reason().to_json().unwrap_or_default();
                if let Json::Object(members) = &mut cause
                    && has_feature(Feature::SessionFormatV4)
                {
                    let is_aborted_by_hook = members.get("kind").is_some_and(|kind| kind == "hook");
                    members.retain(|key, _| key == "kind" || (is_aborted_by_hook && key == "reason"));
                }
                (json!({"kind": "aborted", "reason": cause}), cause["kind"].as_str().map(Into::into))
            }
            Err(thrown) => {
                let failure = self.report_failure(&step, thrown);
                (json!({"kind": "error", "error": failure}), failure["message"].as_str().map(Into::into))
            }
        };
        self.script.take();
        let kind = reason["kind"].as_str().unwrap_or_default().into();
        get_world().record(Event::TurnEnded { session: session.id.clone(), reason: kind, detail });
        let is_logged = session.append("turn/end", move || json!({"turn": turn, "reason": reason})).is_ok();
        is_logged && matches!(end_reason, Ok(EndReason::Completed | EndReason::MaxTokens))
    }

    fn report_failure(&self, step: &Step, thrown: &Thrown) -> Json {
        let member = |key| thrown.0.get(key).ok().and_then(Value::into_option);
        if !is_unattributed(thrown) {
            let (attribution, error) = attribute_error(thrown);
            get_world()
                .record_observation(attribution, Observation::TurnFailed { session: self.session.id.clone(), error });
        }
        self.emit_isolated("agent/error", |payload| {
            payload.with("turn", step.turn).with("step", step.step).with("error", &thrown.0)
        });
        let failure = member("failure").and_then(|failure| failure.to_json().ok()).filter(Json::is_object);
        failure.unwrap_or_else(|| json!({"message": format_with_causes(thrown, 0), "code": "UNKNOWN"}))
    }

    async fn run_steps(self: &Rc<Self>, step: &mut Step) -> JsResult<EndReason> {
        let (session, turn) = (&self.session, step.turn);
        session.append("turn/start", move || json!({"turn": turn}))?;
        let mut end_reason = None;
        loop {
            step.check_aborted()?;
            let mut next = Step { step: step.step + 1, ..step.clone() };
            let prepared = self.prepare_step(&mut next).await;
            yield_microtasks(1).await;
            let Some(prepared) = prepared? else { return Ok(EndReason::Blocked) };
            if prepared.messages.is_empty() && (end_reason.is_some() || step.step == 0) {
                return Ok(end_reason.unwrap_or(EndReason::Empty));
            }
            step.check_aborted()?;
            *step = next;
            self.inbox.clear_claimed_messages();
            session.append("step/start", step.build_log_data(Json::default))?;
            let step_result = self.run_step(step, prepared).await;
            yield_microtasks(1).await;
            self.log_missing_results(step)?;
            session.append("step/end", step.build_log_data(Json::default))?;
            end_reason = end_reason.filter(|&end_reason| end_reason == EndReason::MaxTokens).or(step_result?);
            step.check_aborted()?;
            let get_end_reason = || end_reason.filter(|_| self.inbox.length(Queue::NextStep) == 0);
            if get_end_reason().is_some() {
                let payload = || vec![with_signal(self.payload().with("turn", turn), &step.signal)];
                let listener_result = serial("agent/turn-stopping", session.scope, payload).await;
                yield_microtasks(2).await;
                listener_result?;
                step.check_aborted()?;
            }
            if let Some(end_reason) = get_end_reason() {
                return Ok(end_reason);
            }
        }
    }

    /// `None` if a listener rejects the step.
    async fn prepare_step(self: &Rc<Self>, step: &mut Step) -> JsResult<Option<PreparedStep>> {
        let session = &self.session;
        let claimed = self.claim(step.step == 1)?;
        step.model_selection = has_feature(Feature::FixedModel).then(|| self.require_model_selection()).transpose()?;
        step.tool_step = has_feature(Feature::FixedStepTools).then(|| ToolStep::capture(session));
        let tool_schemas = step.tool_step.as_deref().map(ToolStep::build_schemas).transpose()?;
        step.binding_schemas =
            step.tool_step.as_deref().map(ToolStep::build_binding_schemas).transpose()?.flatten().map(Into::into);
        let assembly_result = assemble(AssemblyContext::new_for_step(
            session,
            &step.signal,
            step.model_selection.clone(),
            step.tool_step.clone(),
        ))
        .await;
        // Lets the code that woke the agent continue before the step does.
        yield_microtasks(1).await;
        let mut assembly = assembly_result?;
        step.check_aborted()?;
        if let Some(tool_schemas) = tool_schemas {
            Rc::make_mut(&mut assembly).tools = Some(tool_schemas.into());
        }

        let mut list = None;
        let chain = Waterfall::new("agent/pre-step", session.scope, || {
            let payload = step.extend_payload(self.payload().with("messages", &*list.insert(to_js_objects(&claimed))));
            vec![
                payload.with_optional_property("modelSelection", step.model_selection.as_deref().map(Value::from_json)),
            ]
        });
        let context = Rc::new(OnceCell::new());
        let build_context = {
            let (agent, assembly, context) = (self.clone(), assembly.clone(), context.clone());
            move || {
                if context.get().is_none() {
                    let message = agent.get_runtime_context().build_message(&assembly, agent.session.scope)?;
                    context.get_or_init(|| message.map(|message| Message::new(message, None)));
                }
                JsResult::Ok(context.get().cloned().flatten())
            }
        };
        // Later hosts render the contexts only when the last listener calls `next`.
        if chain.is_empty() || !has_feature(Feature::RefreshedContext) {
            build_context()?;
        }
        let default_messages = claimed.clone();
        let enter = move || {
            ready(build_context().and_then(|context| {
                // Listeners may have edited the list that they were given.
                let append_context_message = |list: Value| match &context {
                    Some(context) => list.invoke("concat", &[context.get_js_object()]),
                    None => Ok(list),
                };
                let list = list.clone().map(append_context_message).transpose()?;
                Ok(PreStepDecision::Enter(default_messages.iter().cloned().chain(context).collect(), list))
            }))
        };
        let pre_step_decision = match ptc::find_pre_step_order(session.scope) {
            None => chain.run(enter).await?,
            Some(order) => {
                let inner = chain.clone();
                Box::pin(chain.run_until(order, move || run_ptc_listener(inner.clone(), enter.clone()))).await?
            }
        };
        step.check_aborted()?;
        let decision = match pre_step_decision {
            PreStepDecision::Enter(messages, _) => {
                return Ok(Some(PreparedStep { messages, assembly, starts_series: false }));
            }
            PreStepDecision::FromPlugin(decision) => decision,
        };
        if decision.read("kind")?.is_text("reject") {
            return Ok(None);
        }
        let list = decision.get("messages")?;
        list.read("length")?;
        let known = || claimed.iter().chain(context.get().into_iter().flatten());
        let resolve_message = |js_object: &Value| match known().find(|message| message.is(js_object)) {
            Some(message) => Ok(message.clone()),
            None => Message::from_js(js_object, "user/message"),
        };
        let messages = list.items()?.iter().map(resolve_message).collect::<JsResult<_>>()?;
        let starts_series = decision.get("startsRequestSeries")?.as_bool() == Some(true);
        Ok(Some(PreparedStep { messages, assembly, starts_series }))
    }
}

/// The `agent/pre-step` listener of the preset `ptc`. It changes no decision, and awaits once more if the step is entered.
async fn run_ptc_listener(
    chain: Waterfall,
    enter: impl Fn() -> Ready<JsResult<PreStepDecision>> + 'static,
) -> JsResult<PreStepDecision> {
    let decision = chain.run(enter).await?;
    let is_step_accepted =
        !matches!(&decision, PreStepDecision::FromPlugin(value) if !value.get("kind")?.is_text("enter"));
    yield_microtasks(is_step_accepted.into()).await;
    Ok(decision)
}

/// Formats an error's message, followed by the messages of its `cause` chain.
fn format_with_causes(thrown: &Thrown, depth: u32) -> String {
    const MAX_DEPTH: u32 = 16;
    let message = Some(thrown.message()).filter(|message| !message.is_empty()).unwrap_or_else(|| thrown.text());
    let cause =
        thrown.0.get("cause").ok().and_then(Value::into_option).filter(|_| thrown.0.is_error() && depth < MAX_DEPTH);
    match cause.map(|cause| format_with_causes(&Thrown(cause), depth + 1)) {
        Some(cause) if !cause.is_empty() && cause != message => format!("{message}: {cause}"),
        _ => message,
    }
}

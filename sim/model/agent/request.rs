//! One step: sends the model request, retries it if a listener asks, and runs the response's tool calls.

use std::{
    cell::{Cell, RefCell},
    future::ready,
    rc::Rc,
};

use serde_json::json;

use super::{
    Agent, Message,
    attempt::Attempt,
    header::{Header, ToolHistory, get_provider_and_model, parse_schemas},
    model_selection::SELECTION_KEYS,
    scheduler,
    turn::{EndReason, PreparedStep, Step},
};
use crate::{
    engine::{JsResult, Json, Thrown, Value, get_world, yield_microtasks},
    hosts::Feature,
    model::{
        kernel::{
            LazyProperty, Waterfall, WaterfallResult, get_host_version, get_last_plugin, has_feature,
            mark_unattributed, wait_for,
        },
        llm::{self, Response},
        prompt::{AssemblyContext, RenderedPrompt, RuntimeContext},
        session::message::MessageProducer,
    },
    trace::{Event, Text},
};

/// What previous requests contained, so that only changes are logged.
#[derive(Default)]
pub(super) struct RequestState {
    pub(super) context: RuntimeContext,
    pub(super) header: RefCell<Option<Header>>,
    pub(super) tool_history: RefCell<Rc<ToolHistory>>,
    /// The model selection that no request has used yet.
    pub(super) pending_selection: RefCell<Option<Json>>,
    /// Whether the session came from storage, and this agent has not logged a header yet.
    pub(super) is_resumed: Cell<bool>,
    /// The calls that the current step's failure has left without a result.
    pub(super) unfinished_calls: Cell<Vec<scheduler::UnfinishedCall>>,
    /// The number of replacements in the conversation at the last request.
    pub(super) replacement_count: Cell<u32>,
    pub(super) attempt_count: Cell<u32>,
    pub(super) frame_count: Cell<u32>,
}

/// The result of the `agent/request` waterfall: `{provider, model, …}`.
#[derive(Clone)]
struct Config(Rc<Json>);

impl WaterfallResult for Config {
    fn to_js(&self) -> Value {
        Value::from_json_frozen(&self.0)
    }

    fn from_js(value: Value, given: Option<Self>) -> JsResult<Self> {
        given.map_or_else(|| value.read("provider").and_then(|_| Ok(Self(value.to_json()?.into()))), Ok)
    }
}

impl Agent {
    /// Runs one step. Returns `None` if the turn needs another step.
    pub(super) async fn run_step(
        self: &Rc<Self>,
        step: &Step,
        mut prepared: PreparedStep,
    ) -> JsResult<Option<EndReason>> {
        let is_prompt_logged = has_feature(Feature::LiveAssistantStream);
        if !is_prompt_logged {
            std::mem::take(&mut prepared.messages)
                .iter()
                .try_for_each(|message| self.append_user_message(&message.json))?;
        }
        step.check_aborted()?;
        let prompt = RenderedPrompt::render(&prepared.assembly, self.session.scope)?;
        let response = loop {
            let config = self.resolve_config(step).await;
            // The host logs inside the function that resolves the config, or else after it has awaited that function.
            yield_microtasks(is_prompt_logged.into()).await;
            let request = config.and_then(|config| self.log_request(step, config, &prompt, &mut prepared));
            yield_microtasks((!is_prompt_logged).into()).await;
            let (header, prompt_text) = request?;
            if let Some(response) = self.run_attempt(step, &header, prompt_text).await? {
                break response;
            }
        };
        if response.finish["kind"] == "max-tokens" {
            return Ok(Some(EndReason::MaxTokens));
        }
        let calls: Vec<_> = response.calls().cloned().collect();
        if calls.is_empty() {
            return Ok(Some(EndReason::Completed));
        }
        Ok(scheduler::run(self, step, &calls).await?.then_some(EndReason::Completed))
    }

    pub(super) fn get_runtime_context(&self) -> &RuntimeContext {
        if self.session.take_context_replacement() {
            self.requests.context.invalidate();
        }
        &self.requests.context
    }

    fn build_default_config(&self, step: &Step) -> JsResult<Rc<Json>> {
        let last = self.requests.header.borrow().as_ref().map(|header| header.config.clone());
        let last = last.filter(|_| !self.requests.is_resumed.get());
        let config = last.map_or_else(|| self.session.agent.get("options")?.to_json().map(Rc::new), Ok)?;
        let Some(selection) = &step.model_selection else { return Ok(config) };
        let non_selection_options =
            config.as_object().into_iter().flatten().filter(|(key, _)| !SELECTION_KEYS.contains(&key.as_str()));
        let members = non_selection_options.chain(selection.as_object().into_iter().flatten());
        Ok(Rc::new(members.map(|(key, value)| (key.clone(), value.clone())).collect()))
    }

    async fn resolve_config(&self, step: &Step) -> JsResult<Rc<Json>> {
        let default_config = Config(self.build_default_config(step)?);
        let chain = Waterfall::new("agent/request", self.session.scope, || vec![step.extend_payload(self.payload())]);
        let Config(config) = chain.run(move || ready(Ok(default_config.clone()))).await?;
        step.check_aborted()?;
        if let Some(selection) = &step.model_selection {
            self.assert_selection_kept(selection, &config)?;
        }
        if get_provider_and_model(&config).contains(&"") {
            let fix = "set AgentOptions.provider and AgentOptions.model or supply both via the agent/request waterfall";
            return Err(Thrown::error(format!("agent \"{}\" has no provider/model: {fix}", self.session.id)));
        }
        yield_microtasks(get_host_version().get_microtask_counts().resolve_model).await;
        step.check_aborted()?;
        Ok(config)
    }

    /// Logs what the request adds to the conversation, and takes it from `prepared`. Returns the request's header and
    /// prompt.
    fn log_request(
        &self,
        step: &Step,
        config: Rc<Json>,
        prompt: &RenderedPrompt,
        prepared: &mut PreparedStep,
    ) -> JsResult<(Header, Text)> {
        let (session, tools) = (&self.session, prepared.assembly.tools.clone().unwrap_or_default());
        if !has_feature(Feature::LiveAssistantStream) {
            let text = prompt.get_text();
            let header = Header { config, system: Some(text.clone()).filter(|text| !text.is_empty()), tools };
            return Ok((self.log_header(step, header, false)?, text));
        }
        let mut messages = std::mem::take(&mut prepared.messages);
        if has_feature(Feature::RefreshedContext) {
            let assembly_context = AssemblyContext::new_for_step(
                session,
                &step.signal,
                step.model_selection.clone(),
                step.tool_step.clone(),
            );
            let context = self.get_runtime_context().build_refreshed_message(&prepared.assembly, &assembly_context)?;
            let is_context = |message: &Rc<Message>| MessageProducer::RuntimeContext.is_source_of(&message.json);
            let index = messages.iter().position(is_context).unwrap_or(messages.len());
            messages.retain(|message| !is_context(message));
            messages.splice(index..index, context.map(|context| Message::new(context, None)));
        }
        step.check_aborted()?;
        let text = prompt.log_changes(session, step.turn, step.step)?;
        messages.iter().try_for_each(|message| self.append_user_message(&message.json))?;
        let has_history_replacement =
            self.requests.replacement_count.replace(session.count_replacements()) < session.count_replacements();
        let starts_series = std::mem::take(&mut prepared.starts_series) || has_history_replacement;
        Ok((self.log_header(step, Header { config, system: None, tools }, starts_series)?, text))
    }

    fn append_user_message(&self, message: &Rc<Json>) -> JsResult<()> {
        self.get_runtime_context().observe_message(message);
        self.session.append_user_message(message.clone()).map(drop)
    }

    /// Builds the argument of `llm/stream`.
    fn build_request_options(&self, step: &Step, header: &Header) -> Value {
        // These are lazy: most listeners never read them, and they grow with every step.
        let (session, length, history) =
            (self.session.clone(), self.session.length(), self.requests.tool_history.borrow().clone());
        let messages = move || Ok(session.messages(length)?.frozen());
        let mut options = LazyProperty::default().define_on(Value::from_json(&header.config), "messages", messages);
        if has_feature(Feature::ToolChangeMessages) {
            let build_history = move || Ok(Value::from_json_frozen(&history.to_json()));
            options = LazyProperty::default().define_on(options, "toolHistory", build_history);
        }
        options
            .with_optional_property("system", header.system.as_ref())
            .with_optional_property(
                "tools",
                (!header.tools.is_empty()).then(|| Value::from_json_frozen(&parse_schemas(&header.tools))),
            )
            .with("sessionId", &self.session.id)
            .with("signal", step.signal.value())
            .frozen()
    }

    /// Sends the request once. Returns `None` if a listener asks for a retry.
    async fn run_attempt(&self, step: &Step, header: &Header, prompt: Text) -> JsResult<Option<Rc<Response>>> {
        step.check_aborted()?;
        let tools = match &step.binding_schemas {
            Some(bindings) => header.tools.iter().chain(&**bindings).cloned().collect(),
            None => header.tools.clone(),
        };
        get_world().record(Event::Request { session: self.session.id.clone(), tools, prompt });
        self.session.record_request_history()?;
        let attempt = Attempt::new(self, step, header.config.clone());
        let outcome = self.stream_response(step, header, &attempt).await;
        let (response, action) = outcome.or_else(|thrown| attempt.log_failure().and(Err(thrown)))?;
        if action.get("kind")?.is_text("retry") {
            if has_feature(Feature::RequestFinish) {
                attempt.log_without_message()?;
                step.check_aborted()?;
                let hook = action.get_non_nullish("beforeResend")?.map(|hook| hook.call(&action, &[])).transpose()?;
                wait_for(hook.into(), &get_last_plugin(), || "`beforeResend`".into()).await?;
                step.check_aborted()?;
            }
            return Ok(None);
        }
        if is_failure(&response) {
            let failure = &response.finish["failure"];
            let error = Thrown::error(failure["message"].as_str().unwrap_or_default()).with("name", "LlmError");
            let error = error.with("code", failure["code"].as_str()).with("failure", Value::from_json_frozen(failure));
            return Err(mark_unattributed(error));
        }
        attempt.log_message(&response)?;
        Ok(Some(response))
    }

    /// Returns the response, and the action of the listeners that may ask for a retry.
    async fn stream_response(
        &self,
        step: &Step,
        header: &Header,
        attempt: &Attempt<'_>,
    ) -> JsResult<(Rc<Response>, Value)> {
        let ([provider, _], start_time) = (get_provider_and_model(&header.config), get_world().clock.unix_millis());
        let options = || Ok(self.build_request_options(step, header));
        let push_chunk = |chunk| attempt.push_chunk(chunk);
        let is_ptc = step.tool_step.as_ref().is_some_and(|tool_step| tool_step.is_ptc());
        let response =
            llm::request(&self.script, is_ptc, provider, &step.signal, options, || attempt.start(), push_chunk).await?;
        step.check_aborted()?;
        if is_failure(&response) {
            attempt.log_without_message()?;
        }
        let build_payload = || step.extend_payload(self.payload()).with("retryPolicy", build_default_retry_policy());
        let chain = if has_feature(Feature::RequestFinish) {
            Waterfall::new("agent/request-finish", self.session.scope, || {
                vec![
                    build_payload()
                        .with("attemptId", attempt.get_id())
                        .with("config", Value::from_json_frozen(&header.config))
                        .with("reason", Value::from_json_frozen(&response.finish))
                        .with_optional_property("usage", response.usage.as_deref().map(Value::from_json_frozen))
                        .with("startTime", start_time)
                        .with("endTime", get_world().clock.unix_millis()),
                ]
            })
        } else if is_failure(&response) {
            Waterfall::new("agent/request-error", self.session.scope, || {
                let failure = Value::from_json_frozen(&response.finish["failure"]);
                vec![build_payload().with("provider", provider).with("failure", failure)]
            })
        } else {
            return Ok((response, Value::undefined()));
        };
        let action: Option<Value> = chain.run(|| ready(Ok(None))).await?;
        step.check_aborted()?;
        Ok((response, action.into()))
    }
}

fn is_failure(response: &Response) -> bool {
    matches!(response.finish["kind"].as_str(), Some("error" | "aborted"))
}

/// DSH's retry policy for a provider that declares none.
fn build_default_retry_policy() -> Value {
    let mut codes = vec!["EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"];
    if has_feature(Feature::RetriedToolArguments) {
        codes.insert(1, "INVALID_TOOL_ARGUMENTS");
    }
    Value::from_json_frozen(&json!({
        "mode": "normal", "maxRetries": 5, "retryableCodes": codes,
        "initialDelayMs": 500, "maxDelayMs": 10_000, "jitterRatio": 0.1,
    }))
}

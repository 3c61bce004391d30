//! Schedules the nested calls of one program: the same pool and barriers as a batch, with results logged concurrently.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use serde_json::json;
use tokio::sync::Notify;

use super::Program;
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, spawn, yield_microtasks, yield_now},
    model::{
        kernel::{Waterfall, record_caught_error},
        session::Session,
        tools::{
            Content, Exec, PendingResult, PreparedCall, ToolCall, ToolResult, ToolStep,
            call_trace::{dispatch_and_record, record_result},
            pipeline::{classify_concurrency, finish, prepare},
            registry::check_tool_modelled,
            spill,
            timeout::LinkedSignal,
        },
    },
    trace::Text,
};

const MAX_PARALLEL_CALLS: usize = 10;
const LOG_EVENT: &str = "tools/ptc-dispatch-log";
/// What the program prints for a tool that it has no binding for.
const MISSING_BINDING_MESSAGE: &str = "TypeError: tools[call.tool] is not a function\n";

struct NestedCall {
    exec: Rc<Exec>,
    /// Its index in the program.
    index: usize,
    pending_result: Cell<Option<PendingResult>>,
}

pub(super) struct Dispatcher {
    program: Rc<Program>,
    session: Rc<Session>,
    /// The `exec` of `run_code`.
    parent: Value,
    parent_id: Text,
    run_signal: LinkedSignal<1>,
    waiting_calls: RefCell<VecDeque<Rc<NestedCall>>>,
    /// What the program prints for each call.
    output: RefCell<Vec<String>>,
    pending_result_count: Cell<usize>,
    in_flight_count: Cell<usize>,
    pending_log_count: Cell<usize>,
    is_running: Cell<bool>,
    failure: Cell<Option<Thrown>>,
    free_slot_notify: Notify,
    /// Notified when one of the counts that a waiter depends on reaches 0, and when the loop ends.
    state_change_notify: Notify,
}

impl Dispatcher {
    pub fn new(
        program: Rc<Program>,
        session: Rc<Session>,
        step: Rc<ToolStep>,
        signal: &Signal,
        parent: Value,
    ) -> JsResult<Rc<Self>> {
        let (parent_id, run_signal) =
            (Text::from(parent.get("callId")?.to_text()?), LinkedSignal::from_sources([signal]));
        let mut waiting_calls = VecDeque::new();
        for (index, call) in program.calls.iter().enumerate() {
            let Some(tool) = step.bindings.as_ref().and_then(|bindings| bindings.get(&call.name)) else {
                check_tool_modelled(session.scope, &call.name)?;
                continue;
            };
            let input = Value::object()
                .with("rootCallId", parent.get("rootCallId")?)
                .with("parent", Value::object().with("token", parent.get("token")?).with("host", ()))
                .with("schema", tool.schema()?);
            let id = format!("{parent_id}:ptc:{}", waiting_calls.len() + 1).into();
            let call =
                ToolCall { id, name: call.name.clone(), arguments: call.arguments.clone(), raw: call.raw.clone() };
            let exec = Exec::new(call.into(), Some(session.clone()), run_signal.signal.clone(), Some(step.clone()));
            waiting_calls.push_back(Rc::new(NestedCall {
                exec: exec.into_binding_call(input).into(),
                index,
                pending_result: Cell::default(),
            }));
        }
        Ok(Rc::new(Self {
            output: vec![MISSING_BINDING_MESSAGE.into(); program.calls.len()].into(),
            pending_result_count: waiting_calls.len().into(),
            waiting_calls: waiting_calls.into(),
            program,
            session,
            parent,
            parent_id,
            run_signal,
            in_flight_count: Cell::default(),
            pending_log_count: Cell::default(),
            is_running: Cell::default(),
            failure: Cell::default(),
            free_slot_notify: Notify::new(),
            state_change_notify: Notify::new(),
        }))
    }

    pub fn start(self: &Rc<Self>) {
        let dispatcher = self.clone();
        self.is_running.set(true);
        spawn(async move {
            dispatcher.failure.set(dispatcher.run_calls().await.err());
            dispatcher.is_running.set(false);
            dispatcher.state_change_notify.notify_waiters();
        });
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) {
        while !condition() {
            self.state_change_notify.notified().await;
        }
    }

    pub async fn wait_for_results(&self) {
        self.wait_until(|| self.pending_result_count.get() == 0 || !self.is_running.get()).await;
    }

    /// Aborts the calls that remain, and waits for them and for their log entries.
    pub async fn drain(&self) -> JsResult<()> {
        if self.is_running.get() {
            self.run_signal.signal.abort("run_code settled");
            self.wait_until(|| !self.is_running.get()).await;
        } else {
            yield_microtasks(1).await;
        }
        if self.pending_log_count.get() > 0 {
            self.wait_until(|| self.pending_log_count.get() == 0).await;
            yield_microtasks(4).await;
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn take_output(&self) -> Vec<String> {
        self.output.take()
    }

    async fn run_calls(self: &Rc<Self>) -> JsResult<()> {
        let mut started_calls = VecDeque::<Rc<NestedCall>>::new();
        loop {
            if let Some(pending_result) = started_calls.front().and_then(|call| call.pending_result.take()) {
                self.commit_call(&started_calls.pop_front().expect("it has a result"), pending_result).await?;
                continue;
            }
            if self.run_signal.signal.is_aborted() {
                self.waiting_calls.take();
            }
            let next_call = self.waiting_calls.borrow().front().cloned();
            if let Some(call) = &next_call {
                let limit = if classify_concurrency(&call.exec)? { MAX_PARALLEL_CALLS } else { 1 };
                let is_exclusive_call_running = started_calls.iter().any(|started| !started.exec.is_parallel.get());
                if !is_exclusive_call_running && self.in_flight_count.get() < limit {
                    started_calls.extend(self.waiting_calls.borrow_mut().pop_front());
                    self.start_call(call.clone()).await?;
                    continue;
                }
            }
            if next_call.is_none() && started_calls.is_empty() && self.in_flight_count.get() == 0 {
                return Ok(());
            }
            self.free_slot_notify.notified().await;
        }
    }

    /// The members that both log entries of a nested call start with.
    fn build_log_data(&self, call: &ToolCall) -> Json {
        json!({
            "rootCallId": self.parent_id, "parentCallId": self.parent_id, "subCallId": call.id,
            "name": call.name, "arguments": *call.arguments,
        })
    }

    async fn start_call(self: &Rc<Self>, call: Rc<NestedCall>) -> JsResult<()> {
        call.exec.number.set(self.program.record_start(&self.session, &call.exec.call));
        let data = self.build_log_data(&call.exec.call);
        self.session.append("tool/ptc-dispatch-start", move || data.clone())?;
        let prepared = prepare(&call.exec).await;
        yield_microtasks(1).await;
        self.in_flight_count.update(|count| count + 1);
        let dispatcher = self.clone();
        let release_slot = async move {
            yield_now().await;
            dispatcher.in_flight_count.update(|count| count - 1);
            dispatcher.free_slot_notify.notify_waiters();
        };
        match prepared {
            PreparedCall::Dispatch => {
                spawn(async move {
                    call.pending_result.set(Some(dispatch_and_record(&call.exec).await));
                    release_slot.await;
                });
                yield_microtasks(1).await;
            }
            PreparedCall::Resolved(pending_result) => {
                call.pending_result.set(Some(pending_result));
                yield_microtasks(1).await;
                spawn(release_slot);
            }
        }
        Ok(())
    }

    async fn commit_call(self: &Rc<Self>, call: &NestedCall, pending_result: PendingResult) -> JsResult<()> {
        let tool_result = finish(&call.exec, pending_result).await;
        call.exec.number.get().inspect(|&number| record_result(&self.session, number, &tool_result));
        yield_microtasks(1).await;
        for context in &tool_result.contexts {
            self.parent.invoke("deferContext", &[Value::from_json_frozen(context)])?;
        }
        if tool_result.concludes_turn {
            self.parent.invoke("concludeTurn", &[])?;
        }
        self.output.borrow_mut()[call.index] = format_tool_result_line(&tool_result);
        self.pending_result_count.update(|count| count - 1);
        if self.pending_result_count.get() == 0 {
            self.state_change_notify.notify_waiters();
        }
        self.pending_log_count.update(|count| count + 1);
        spawn(self.clone().log_result(call.exec.clone(), tool_result));
        yield_microtasks(1).await;
        Ok(())
    }

    async fn log_result(self: Rc<Self>, exec: Rc<Exec>, tool_result: Rc<ToolResult>) {
        let is_error = tool_result.error.is_some();
        let chain = Waterfall::new(LOG_EVENT, self.session.scope, || {
            let dispatch = Value::object()
                .with("exec", &self.parent)
                .with("agent", &self.session.agent)
                .with("subCallId", &exec.call.id)
                .with("name", &exec.call.name)
                .with("isError", is_error)
                .with("content", Value::from_json_frozen(&tool_result.content.blocks()));
            vec![dispatch]
        });
        let content = spill::run_log_listeners(&chain, &exec, &tool_result.content).await.unwrap_or_else(|thrown| {
            record_caught_error(format!("a listener for \"{LOG_EVENT}\""), &thrown);
            tool_result.content.clone()
        });
        yield_microtasks(1).await;
        let mut data = self.build_log_data(&exec.call);
        data["isError"] = is_error.into();
        let (info, meta) = (tool_result.get_error_info().cloned(), tool_result.to_lazy_meta());
        let build_data = move || {
            let mut data = data.clone();
            for (key, value) in [("error", info.clone()), ("content", Some(content.blocks())), ("meta", meta())] {
                if let Some(value) = value {
                    data[key] = value;
                }
            }
            data
        };
        if let Err(thrown) = self.session.append("tool/ptc-dispatch", build_data) {
            record_caught_error("the log entry of a nested call", &thrown);
        }
        self.pending_log_count.update(|count| count - 1);
        if self.pending_log_count.get() == 0 && !self.is_running.get() {
            self.state_change_notify.notify_waiters();
        }
    }
}

/// Returns the line that the program prints for a call: a structured value's own text, or else the value.
fn format_tool_result_line(tool_result: &ToolResult) -> String {
    let is_text = |content: &Content| spill::concat_text_blocks(content).is_some();
    match (&tool_result.error, tool_result.value.as_deref()) {
        (Some(error), _) => format!("Error: {}\n", error["message"].as_str().unwrap_or_default()),
        (None, Some(Json::String(text))) => format!("{text}\n"),
        (None, Some(Json::Object(_) | Json::Array(_))) if is_text(&tool_result.content) => {
            format!("{}\n", tool_result.content.text())
        }
        (None, value) => format!("{}\n", value.unwrap_or(&Json::Null)),
    }
}

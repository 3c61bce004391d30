//! Runs the tool calls of one response, and logs them in the session.

use std::rc::Rc;

use serde_json::json;

use super::{Agent, Message, Queue, get_agents, turn::Step};
use crate::{
    engine::{JsResult, Json, report_unsupported, yield_microtasks},
    hosts::Feature,
    model::{
        kernel::{has_feature, is_method_patched},
        session::{Session, Surface, message::MessageId, stored::build_interrupted_result},
        tools::{self, BatchLog, Exec, ToolCall, ToolResult, ptc::Program},
    },
    trace::Text,
};

struct StepLog<'a> {
    agent: &'a Agent,
    step: &'a Step,
    contexts: Vec<Json>,
    concludes_turn: bool,
    /// The sequence number and the trace number of each logged call, in call order.
    logged_calls: Vec<(u32, Option<u32>)>,
    result_count: usize,
}

pub(super) struct UnfinishedCall {
    id: Text,
    /// Its element of [`StepLog::logged_calls`], if it has started.
    log_position: Option<(u32, Option<u32>)>,
}

/// Returns whether a result concludes the turn.
pub(super) async fn run(agent: &Agent, step: &Step, calls: &[Rc<ToolCall>]) -> JsResult<bool> {
    if has_feature(Feature::BatchExecutor) && is_method_patched("tools", "execute") {
        return Err(report_unsupported("a replaced `tools.execute`, which the agent loop calls"));
    }
    let build_exec = |call: &Rc<ToolCall>| {
        Rc::new(Exec::new(call.clone(), Some(agent.session.clone()), step.signal.clone(), step.tool_step.clone()))
    };
    let mut log =
        StepLog { agent, step, contexts: Vec::new(), concludes_turn: false, logged_calls: Vec::new(), result_count: 0 };
    let max_parallel = get_agents().max_parallel.get();
    let outcome = tools::run_batch(calls.iter().map(build_exec).collect(), &step.signal, max_parallel, &mut log).await;
    // The batch executor is called through one more async function.
    yield_microtasks(1 + u32::from(has_feature(Feature::BatchExecutor))).await;
    if outcome.is_err() && has_feature(Feature::FailedStepResults) {
        let unfinished_calls = calls.iter().enumerate().skip(log.result_count).map(|(index, call)| UnfinishedCall {
            id: call.id.clone(),
            log_position: log.logged_calls.get(index).copied(),
        });
        agent.requests.unfinished_calls.set(unfinished_calls.collect());
    }
    log.enqueue_context_messages()?;
    outcome.map(|()| log.concludes_turn)
}

impl Agent {
    /// Logs an error result for each call that the failure of `step` has left without one.
    pub(super) fn log_missing_results(&self, step: &Step) -> JsResult<()> {
        let session = &self.session;
        for UnfinishedCall { id, log_position } in self.requests.unfinished_calls.take() {
            let (message, error) = build_interrupted_result(&id, session.length() as usize, log_position.is_some());
            let tool_result = ToolResult::from_logged_error(message["content"].clone(), error.clone());
            record_call_result(session, &id, log_position.and_then(|(_, number)| number), &tool_result);
            let data = json!({"message": message, "error": error});
            let sources = log_position.map_or(0..0, |(call_seq, _)| call_seq..call_seq + 1);
            session.append_as("tool/result", Surface::Appended(sources), step.build_log_data(move || data.clone()))?;
        }
        Ok(())
    }
}

/// Records a result in the trace. `number` is absent for a call that is not in it, such as a program's `run_code`.
fn record_call_result(session: &Session, call_id: &str, number: Option<u32>, tool_result: &ToolResult) {
    if let Some(number) = number {
        tools::record_result(session, number, tool_result);
    } else if let Some(program) = Program::find(call_id) {
        program.record_end(session, tool_result);
    }
}

impl StepLog<'_> {
    fn enqueue_context_messages(&mut self) -> JsResult<()> {
        self.contexts.drain(..).try_for_each(|context| self.agent.enqueue(Queue::NextStep, Message::new(context, None)))
    }
}

impl BatchLog for StepLog<'_> {
    /// The sequence number of the call's log entry.
    type Entry = u32;

    fn log_call(&mut self, exec: &Exec) -> JsResult<u32> {
        let (session, call) = (&self.agent.session, exec.call.clone());
        if Program::find(&call.id).is_none() {
            exec.number.set(Some(tools::record_call(session, &call)));
        }
        let data = move || json!({"callId": call.id, "name": call.name, "arguments": call.raw});
        let call_seq = session.append("tool/call", self.step.build_log_data(data))?;
        self.logged_calls.push((call_seq, exec.number.get()));
        Ok(call_seq)
    }

    fn log_result(&mut self, exec: &Exec, call_seq: u32, tool_result: &ToolResult) -> JsResult<()> {
        let (session, is_error) = (&self.agent.session, tool_result.error.is_some());
        record_call_result(session, &exec.call.id, exec.number.get(), tool_result);

        let (call_id, content, id) = (exec.call.id.clone(), tool_result.content.clone(), MessageId::next());
        let (info, meta) = (tool_result.get_error_info().cloned().map(Box::new), tool_result.to_lazy_meta());
        let data = move || {
            let mut data = json!({"message": build_result_message(id, &call_id, content.blocks(), is_error)});
            for (key, value) in [("error", info.as_deref().cloned()), ("meta", meta())] {
                if let Some(value) = value {
                    data[key] = value;
                }
            }
            data
        };
        session.append_as("tool/result", Surface::Appended(call_seq..call_seq + 1), self.step.build_log_data(data))?;

        self.result_count += 1;
        self.concludes_turn |= tool_result.concludes_turn;
        self.contexts.extend_from_slice(&tool_result.contexts);
        if has_feature(Feature::BatchExecutor) { Ok(()) } else { self.enqueue_context_messages() }
    }
}

fn build_result_message(id: MessageId, call_id: &str, content: Json, is_error: bool) -> Json {
    let source = json!({"kind": "tool", "callId": call_id});
    if has_feature(Feature::ToolRoleMessages) {
        return json!({"role": "tool", "source": source, "toolCallId": call_id, "content": content, "isError": is_error, "id": id.text()});
    }
    let block = json!({"type": "tool-result", "toolCallId": call_id, "content": content, "isError": is_error});
    json!({"source": source, "content": [block], "role": "user", "id": id.text()})
}

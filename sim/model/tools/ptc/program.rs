//! The program in which the scripted model makes the calls of one reply.
//!
//! The trace omits the `run_code` call, and shows the nested calls as if the model had made them directly.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::RUN_CODE;
use crate::{
    engine::{Json, get_engine},
    model::{
        session::Session,
        tools::{ToolCall, ToolResult, record_call, record_result},
    },
    trace::Text,
};

/// The code after the declaration of `calls`. The real driver sends the same text.
const PROGRAM_SOURCE: &str = "\
const outcomes = await Promise.allSettled(calls.map(async (call) => tools[call.tool](JSON.parse(call.arguments))))
for (const outcome of outcomes) console.log(outcome.status === 'fulfilled' ? outcome.value : String(outcome.reason))";

pub struct Program {
    pub(super) code: String,
    pub(super) calls: Vec<Rc<ToolCall>>,
    /// The calls that are not in the trace yet.
    unrecorded_calls: RefCell<VecDeque<Rc<ToolCall>>>,
}

/// By the id of its `run_code` call.
#[derive(Default)]
struct Programs(RefCell<FxHashMap<Text, Rc<Program>>>);

/// Returns the `run_code` call that makes `calls`, or `None` if they are to be sent as they are.
pub fn wrap_calls_in_run_code(calls: Vec<Rc<ToolCall>>) -> Option<Rc<ToolCall>> {
    let id: Text = format!("{}_program", calls.first()?.id).into();
    if calls.iter().any(|call| &*call.name == RUN_CODE) {
        return None;
    }
    let list =
        Json::from_iter(calls.iter().map(|call| json!({"tool": call.name, "arguments": call.raw, "id": call.id})));
    let code = format!("const calls = JSON.parse({})\n{PROGRAM_SOURCE}", Json::from(list.to_string()));
    let arguments = json!({"code": code, "description": "Make the scripted calls"});
    let program = Program { code, unrecorded_calls: RefCell::new(calls.clone().into()), calls };
    get_engine().state::<Programs>().0.borrow_mut().insert(id.clone(), program.into());
    Some(Rc::new(ToolCall {
        id,
        name: RUN_CODE.into(),
        raw: arguments.to_string().into(),
        arguments: arguments.into(),
    }))
}

impl Program {
    pub fn find(call_id: &str) -> Option<Rc<Self>> {
        get_engine().state::<Programs>().0.borrow().get(call_id).cloned()
    }

    /// Records the start of `nested_call`, and returns its number. The calls before it have no binding.
    pub(super) fn record_start(&self, session: &Session, nested_call: &ToolCall) -> Option<u32> {
        let mut calls = self.unrecorded_calls.borrow_mut();
        let index = calls.iter().position(|call| call.name == nested_call.name)?;
        calls.drain(..index).for_each(|call| record_unstarted_call(session, &call, None));
        calls.pop_front().map(|_| record_call(session, nested_call))
    }

    /// Records the calls that never started. `tool_result` is that of `run_code`.
    pub fn record_end(&self, session: &Session, tool_result: &ToolResult) {
        let failure = Some(tool_result).filter(|tool_result| tool_result.error.is_some());
        self.unrecorded_calls.take().iter().for_each(|call| record_unstarted_call(session, call, failure));
    }
}

fn record_unstarted_call(session: &Session, call: &ToolCall, failure: Option<&ToolResult>) {
    record_result(session, record_call(session, call), failure.unwrap_or(&ToolResult::unknown_tool(&call.name, "")));
}

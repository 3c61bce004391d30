//! Records the model's calls and their results in the trace.

use std::rc::Rc;

use super::{Exec, PendingResult, ToolCall, ToolResult, pipeline};
use crate::{
    engine::{get_world, yield_microtasks},
    model::session::Session,
    trace::Event,
};

/// Returns the number of `call` in its turn.
pub fn record_call(session: &Session, call: &ToolCall) -> u32 {
    session.calls.borrow_mut().push(call.id.clone());
    let number = session.calls.borrow().len() as u32;
    let (tool, arguments) = (call.name.clone(), call.raw.clone());
    get_world().record(Event::Called { session: session.id.clone(), call: number, tool, arguments });
    number
}

pub fn record_result(session: &Session, number: u32, tool_result: &ToolResult) {
    get_world().record(Event::Result {
        session: session.id.clone(),
        call: number,
        is_error: tool_result.error.is_some(),
        code: tool_result.get_error_info().and_then(|info| info["code"].as_str()).map(Into::into),
        text: tool_result.content.text(),
    });
}

/// Dispatches `exec` and awaits it. A call that is in the trace also gets its start and end recorded.
pub(super) async fn dispatch_and_record(exec: &Rc<Exec>) -> PendingResult {
    let get_trace_ids = || Some((exec.session.as_ref()?.id.clone(), exec.number.get()?));
    if let Some((session, call)) = get_trace_ids() {
        get_world().record(Event::Dispatched { session, call });
    }
    let pending_result = pipeline::dispatch(exec).await;
    // A call that fails immediately must still not settle before the next call starts.
    yield_microtasks(1).await;
    if let Some((session, call)) = get_trace_ids() {
        get_world().record(Event::Settled { session, call });
    }
    pending_result
}

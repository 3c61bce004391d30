//! The native part of `approval.js`: the waterfall, which ends with the scenario's scripted response.

use super::helpers;
use crate::{
    engine::{JsResult, Script, Value, get_world, script, spawn_promise, yield_microtasks},
    model::{
        agent::Agent,
        kernel::{STARTUP_ORDER, Scope, Waterfall},
        session::Session,
    },
    scenario::Approval,
    trace::Event,
};

static APPROVAL_SCRIPT: Script = script!("approval.js");

pub fn build() -> JsResult<Value> {
    let helpers = Value::from_prototype(&helpers::get_helpers()?)
        .with_method("runWaterfall", |call| {
            let (request, asker) = (call.arg(0), call.arg(0).get("agent")?);
            let chain = Waterfall::new("approval/request", Scope::from_js(&asker), || vec![request]);
            let ask_user = move || {
                let answer =
                    Agent::from_js(&asker).and_then(|agent| agent.next_approval()).unwrap_or(Approval::Unavailable);
                async move { Ok(Value::from(answer.name())) }
            };
            spawn_promise(async move {
                // In DSH the user's interface is one more listener, which never calls `next`.
                let answer = chain.run_until(STARTUP_ORDER, ask_user).await;
                yield_microtasks(1).await;
                answer
            })
        })
        .with_method("recordApproval", |call| {
            let (tool, answer) = (call.text(1)?.into(), call.text(2)?.into());
            get_world().record(Event::Asked {
                session: Session::require_from_js(&call.arg(0))?.id.clone(),
                tool,
                answer,
            });
            Ok(())
        });
    APPROVAL_SCRIPT.run(helpers)
}

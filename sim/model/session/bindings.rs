//! JS bindings of a session and of the `sessions` service.

use super::{Session, get_sessions, log::get_event_message};
use crate::{
    engine::{Call, JsResult, PrebuiltObject, Thrown, Value, get_attribution, report_unsupported, spawn_promise},
    hosts::Feature,
    model::kernel::{Fiber, has_feature, has_listeners_for, with_catalog_members},
};

/// The members of the session prototype that any host has.
pub static METHODS: PrebuiltObject = PrebuiltObject(build_common_methods);

/// The session prototype of the active host.
pub(super) struct Methods(pub(super) Value);

fn wrap_method(body: fn(&Session, &Call) -> JsResult<Value>) -> Value {
    Value::function(move |call| body(&*Session::from_receiver(call)?, call))
}

fn build_common_methods() -> Value {
    Value::object()
        .with_accessor("id", &wrap_method(|session, _| Ok((&session.id).into())), &Value::undefined())
        .with("firstLiveSeq", 0)
        .with_non_enumerable_getter("seq", &wrap_method(|session, _| Ok(session.length().into())))
        .with_non_enumerable_getter("surface", &wrap_method(|session, _| Ok(build_surface(session))))
        .with_non_enumerable_getter("events", &wrap_method(|session, _| Ok(session.events())))
        .with("inheritedEventCount", 0)
        .with(
            "isOwnSeq",
            wrap_method(|session, call| {
                Ok(call.arg(0).as_f64().is_some_and(|seq| (0.0..session.length().into()).contains(&seq)).into())
            }),
        )
        .with("ownEvents", wrap_method(|session, _| Ok(session.events())))
        .with("eventAt", wrap_method(|session, call| Ok(session.event(call.index(0) as u32).into())))
        .with(
            "snapshotEvents",
            wrap_method(|session, call| {
                Ok(session.list_events_in_range(
                    call.index(0) as u32..call.arg(1).as_f64().map_or(u32::MAX, |end| end as u32),
                ))
            }),
        )
        .with("append", wrap_method(append))
        .with("deriveMessages", wrap_method(|session, _| session.messages(session.length())))
        .with("deriveEventMessage", wrap_method(|_, call| get_event_message(&call.arg(0))))
        .with(
            "requestHeader",
            wrap_method(|session, _| session.find_latest("request/header").get("data")?.get("header")),
        )
        .with("requestContext", wrap_method(|session, _| session.find_latest("request/context").get("data")))
}

impl Default for Methods {
    fn default() -> Self {
        Self(with_catalog_members(METHODS.get(), "session").expect("the prototype is a plain object"))
    }
}

fn build_surface(session: &Session) -> Value {
    let nodes = Value::array(session.list_surface(session.length()));
    let surface = Value::object().with("nodes", nodes).with("replaceGeneration", session.count_replacements());
    surface.with_optional_property(
        "contentGeneration",
        has_feature(Feature::SessionFormatV4).then(|| session.count_replacements()),
    )
}

fn append(session: &Session, call: &Call) -> JsResult<Value> {
    let kind = call.text(0)?;
    let build_error = |reason| Thrown::error(format!("session event \"{kind}\" {reason}"));
    let data = call.arg(1).to_lossless_json()?.ok_or_else(|| build_error("carries non-JSON-serializable data"))?;
    let is_message = ["user/message", "assistant/message", "tool/result"].contains(&kind.as_str())
        || (has_feature(Feature::SessionFormatV4) && matches!(kind.as_str(), "system/message" | "developer/message"));
    let seq = match (is_message, call.arg(2).get_non_nullish("surfaceOp")?.map(|operation| operation.as_string())) {
        (false, None) => session.append(kind.clone(), move || data.clone())?,
        (false, Some(_)) => return Err(build_error("is not surface-eligible and cannot carry surfaceOp")),
        (true, None) => return Err(build_error("is surface-eligible and requires a surfaceOp marker")),
        (true, Some(Some(operation))) if operation == "append" && kind == "user/message" => {
            session.append_user_message(data.into())?
        }
        (true, Some(_)) if kind == "user/message" => session.replace_messages(data.into(), &call.arg(2))?,
        (true, Some(_)) => {
            return Err(report_unsupported(format!("rewriting the conversation with session.append(\"{kind}\")")));
        }
    };
    if is_message {
        session.last_direct_writer.set(Some(get_attribution()));
    }
    Ok(session.event(seq).into())
}

pub fn build_service() -> JsResult<Value> {
    let service = Value::object()
        .with_method("get", |call| Ok(Session::find_live(&call.text(0)?).map(|session| session.js_object.clone())))
        .with_method("list", |_| {
            Ok(Value::array(get_sessions().live.borrow().values().map(|session| &session.js_object)))
        })
        .with_method("flush", |call| {
            let session = Session::require_from_js(&call.arg(0))?;
            let has_listeners = has_listeners_for("session/flush", session.scope);
            let args = [session.scope.carrier(), "session/flush".into(), session.js_object.clone()];
            let flush_promise = Fiber::ROOT.context().invoke("parallel", &args)?;
            spawn_promise(async move { flush_promise.settled().await.map(|_| has_listeners) })
        });
    Ok(service)
}

//! `fetch`, with responses from the scenario's `http` key.

use std::pin::pin;

use futures_util::future::{Either, select};

use crate::{
    engine::{
        Call, JsResult, Script, Signal, Thrown, Value, get_world, report_unsupported, require, script, spawn_promise,
    },
    trace::Event,
    world::Phase,
};

pub(super) fn build_exports() -> JsResult<Value> {
    static FETCH_SCRIPT: Script = script!("fetch.js");
    FETCH_SCRIPT.run(build_request_function()?)
}

/// Builds `sim:send-request`.
pub(super) fn build_request_function() -> JsResult<Value> {
    Ok(Value::function(send_request))
}

/// Arguments: `(url, signal, method, headers, body)`. Returns a promise of `{status, headers, body}`.
fn send_request(call: &Call) -> JsResult<Value> {
    let (url, signal, world) = (call.text(0)?, Signal::from_js(&call.arg(1)).unwrap_or_default(), get_world());
    let parse_header = |pair: &Value| {
        let parts = pair.items()?;
        Ok((parts[0].to_text()?.into(), parts[1].to_text()?.into()))
    };
    world.record(Event::HttpRequest {
        method: call.text(2)?.into(),
        url: url.as_str().into(),
        headers: call.arg(3).items()?.iter().map(parse_header).collect::<JsResult<_>>()?,
        body: call.arg(4).with_bytes(|bytes| String::from_utf8_lossy(bytes).into()).unwrap_or_default(),
    });
    let reply =
        world.http.find_reply(&url).ok_or_else(|| report_unsupported(format!("fetching {url}, which `http` lacks")))?;
    let headers = Value::array(reply.headers.iter().map(|(name, value)| Value::array([name, value])));
    let response = Value::object().with("status", u32::from(reply.status)).with("headers", headers);
    let response = response.with("statusText", require("sim:http/status-codes")?.get(&reply.status.to_string())?);
    let (response, response_delay) =
        (response.with("body", Value::bytes(reply.body.as_bytes())), world.clock.sleep(reply.takes, Phase::Io));
    let request_guard = crate::engine::handles::RequestGuard::begin();
    spawn_promise(async move {
        let _request_guard = request_guard;
        match select(pin!(signal.wait_for_abort()), response_delay).await {
            Either::Left(_) => Err(Thrown(signal.reason())),
            Either::Right(_) => {
                world.record(Event::InputReceived { process: None });
                Ok(response)
            }
        }
    })
}

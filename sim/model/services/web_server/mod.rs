//! The services `webServer` and `connection`, and the client of a `request` step.

use std::{cell::OnceCell, pin::pin};

use futures_util::future::select;

use super::helpers;
use crate::{
    backend::http::{ClientRequest, SESSION_COOKIE, STREAM_TIMEOUT},
    engine::{
        Call, JsResult, Script, Thrown, Value, get_attribution, get_engine, get_world, script, spawn_promise,
        with_attribution,
    },
    model::kernel::{add_startup_listener, record_callback_error, set_last_plugin, wait_for},
    trace::{CallbackKind, Event, RouteKind},
    world::Phase,
};

#[derive(Default)]
struct HelperCache(OnceCell<Value>);

fn get_helpers() -> JsResult<Value> {
    static WEB_HELPERS_SCRIPT: Script = script!("shared.js");
    let cache = get_engine().state::<HelperCache>();
    if let Some(helpers) = cache.0.get() {
        return Ok(helpers.clone());
    }
    let native = Value::object()
        .with("helpers", helpers::get_helpers()?)
        .with("sessionCookie", SESSION_COOKIE)
        .with_method("recordRoute", record_route)
        .with_method("addStartupListener", |call| call.text(0).map(|event| add_startup_listener(&event, call.arg(1))))
        .with_method("recordRouteError", |call| {
            record_callback_error(CallbackKind::Handler, format!("the route {}", call.text(0)?), &Thrown(call.arg(1)));
            Ok(())
        });
    let helpers = WEB_HELPERS_SCRIPT.run(native)?;
    Ok(cache.0.get_or_init(|| helpers).clone())
}

/// Arguments: `(kind, path, methods)`. Returns a function that runs a callback as the route's handler.
fn record_route(call: &Call) -> JsResult<Value> {
    let (attribution, path) = (get_attribution(), call.text(1)?);
    let kind = match &*call.text(0)? {
        "exact" => RouteKind::Exact,
        "prefix" => RouteKind::Prefix,
        _ => RouteKind::Rpc,
    };
    let methods = call.arg(2).items()?.iter().map(|method| Ok(method.to_text()?.into())).collect::<JsResult<_>>()?;
    get_world().record(Event::RouteAdded {
        attribution: attribution.clone(),
        kind,
        path: path.as_str().into(),
        methods,
    });
    Ok(Value::function(move |call| {
        let (attribution, path) = (attribution.clone(), path.clone());
        set_last_plugin(&attribution);
        let returned = with_attribution(&attribution, || call.arg(0).run(&[]))?;
        spawn_promise(async move { wait_for(returned, &attribution, || format!("the route {path}")).await })
    }))
}

pub fn build_server() -> JsResult<Value> {
    static WEB_SERVER_SCRIPT: Script = script!("server.js");
    WEB_SERVER_SCRIPT.run(get_helpers()?)
}

pub fn build_connection() -> JsResult<Value> {
    static CONNECTION_SCRIPT: Script = script!("connection.js");
    CONNECTION_SCRIPT.run(get_helpers()?)
}

pub fn build_authentication() -> JsResult<Value> {
    get_helpers()?.get("authentication")
}

/// Sends `request` to the web server, and returns the bytes that arrive before the client disconnects.
pub async fn send_request(request: &ClientRequest) -> JsResult<Vec<u8>> {
    static HTTP_CLIENT_SCRIPT: Script = script!("client.js");
    let world = get_world();
    let parameters = Value::from_json(&serde_json::to_value(request).expect("the request has only string keys"));
    let exchange = HTTP_CLIENT_SCRIPT.run(get_helpers()?)?.run(&[parameters])?;
    let (started, ended) = (exchange.get("started")?, exchange.get("ended")?);
    let timeout = async {
        if request.timeout.is_none() {
            let _start_result = started.settled().await;
        }
        world.clock.sleep(request.timeout.unwrap_or(STREAM_TIMEOUT), Phase::Script).await;
    };
    select(pin!(ended.settled()), pin!(timeout)).await;
    // The response's own callbacks run before the client can react to it.
    world.clock.sleep(0, Phase::Drained).await;
    Ok(exchange.invoke("disconnect", &[])?.as_bytes().unwrap_or_default())
}

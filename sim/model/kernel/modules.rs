//! The two DSH packages that resolve to the model, since they share private state with the host.

use std::cell::OnceCell;

use super::{Fiber, Scope, get_feature_flags, has_feature};
use crate::{
    engine::{self, JsResult, Script, Thrown, Value, get_engine},
    hosts::Feature,
};

static CORDIS_SCRIPT: Script = engine::script!("cordis.js");
static SCOPE: Script = engine::script!("scope.js");

#[derive(Clone, Default)]
struct Cordis(OnceCell<Value>);

pub(super) fn register() {
    engine::register_module("@deepseek-ai/cordis", load_cordis);
    engine::register_module("@deepseek-ai/dsh-scope", load_scope_module);
}

pub(super) fn load_cordis() -> JsResult<Value> {
    let cache = get_engine().restorable_state::<Cordis>();
    if let Some(exports) = cache.0.get() {
        return Ok(exports.clone());
    }
    let exports = CORDIS_SCRIPT.run(Value::object().with("features", get_feature_flags()))?;
    Ok(cache.0.get_or_init(|| exports).clone())
}

/// Creates a `FiberError` with `code`, or the `INACTIVE_EFFECT` error of earlier hosts.
pub(super) fn create_fiber_error(code: &str, missing_services: &[String]) -> Thrown {
    let (class, args) = if has_feature(Feature::LiveFibers) {
        let missing = (!missing_services.is_empty()).then(|| Value::array(missing_services.iter().map(String::as_str)));
        ("FiberError", vec![code.into(), Value::undefined(), missing.into()])
    } else {
        ("CordisError", vec!["INACTIVE_EFFECT".into()])
    };
    load_cordis().and_then(|cordis| cordis.get(class)?.construct(&args)).map_or_else(|thrown| thrown, Thrown)
}

/// Binds a plugin's `service` to `context` if it has Cordis's tracker symbol, as a `Service` does.
pub(super) fn get_traceable(context: &Value, service: Value) -> JsResult<Value> {
    if service.get_by_key(&Value::registered_symbol(c"cordis.tracker"))?.is_nullish() {
        return Ok(service);
    }
    load_cordis()?.invoke("getTraceable", &[context.clone(), service])
}

fn load_scope_module() -> JsResult<Value> {
    let get_scope_by_key = |key: &Value| Scope::from_key(key, "a scope that a plugin made");
    let native = Value::object()
        .with_method("keyOf", |call| Ok(Fiber::from_js(&call.arg(0))?.scope().key()))
        .with_method("parentOf", |call| Ok(Scope::from_js(&call.arg(0)).parent().map(Scope::key)))
        .with_method("link", move |call| get_scope_by_key(&call.arg(0)).link(get_scope_by_key(&call.arg(1))))
        .with_method("open", move |call| {
            Ok(Fiber::from_js(&call.arg(0))?
                .open_scope(get_scope_by_key(&call.arg(1)), engine::get_attribution())?
                .handle())
        });
    SCOPE.run(native)
}

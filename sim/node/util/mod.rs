//! `node:util`, `node:assert` and `structuredClone`. Each part is compiled only if it is used.

use crate::engine::{JsResult, Script, Value, require, script};

pub(super) fn build_exports() -> JsResult<Value> {
    static UTIL_SCRIPT: Script = script!("util.js");
    let lazy_exports = [
        ("inspect", "sim:inspect"),
        ("format", "sim:format"),
        ("formatWithOptions", "sim:format"),
        ("getCallSites", "sim:call-sites"),
        ("parseArgs", "sim:parse-args"),
        ("TextDecoder", "sim:text"),
        ("TextEncoder", "sim:text"),
        ("isDeepStrictEqual", "sim:deep-equal"),
    ];
    let util = UTIL_SCRIPT.run(Value::undefined())?.with_lazy_property("types", || require("node:util/types"));
    Ok(lazy_exports
        .into_iter()
        .fold(util, |util, (name, module)| util.with_stateless_lazy_property(name, move || require(module)?.get(name))))
}

/// Builds `sim:reflection`: properties of a value that only the engine can read.
pub(super) fn build_reflection_exports() -> JsResult<Value> {
    Ok(Value::object()
        .with_method("getClassName", |call| Ok(call.arg(0).get_class_name()))
        .with_method("isProxy", |call| Ok(call.arg(0).is_proxy()))
        .with_method("getProxyTarget", |call| call.arg(0).get_proxy_target())
        .with_method("getPromiseResult", |call| {
            Ok(call.arg(0).get_settled_result().map(|result| match result {
                Ok(value) => Value::object().with("value", value),
                Err(thrown) => Value::object().with("value", thrown.0).with("isRejected", true),
            }))
        }))
}

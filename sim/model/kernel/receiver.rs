//! Makes a service's methods fail without their receiver, as the methods of DSH's classes do.

use super::has_feature;
use crate::{
    engine::{JsResult, Thrown, Value},
    hosts::Feature,
};

/// Whether DSH's implementation of `method` never reads `this`.
fn is_receiver_optional(service: &str, method: &str) -> bool {
    match (service, method) {
        ("fs", "processPath" | "processPathFromHostPath" | "readByteRange" | "streamText")
        | ("systemPrompt", "getContextOrder" | "getSectionOrder") => true,
        ("fs", "listDir" | "readText" | "stat") => !has_feature(Feature::SharedFileOperations),
        ("approval", "overrideOf") => !has_feature(Feature::ProjectionHandles),
        ("agentPresets", "composedPreset") => !has_feature(Feature::PresetsMountAtLoad),
        _ => false,
    }
}

/// Wraps the methods of `object`, so that each throws a `TypeError` unless `this` is that service.
pub(super) fn with_receiver_checks(mut object: Value, service: &str) -> JsResult<Value> {
    let describe = Value::global("Object")?.get("getOwnPropertyDescriptor")?;
    for key in object.keys()? {
        let method = describe.run(&[object.clone(), key.as_str().into()])?.get("value")?;
        if !method.is_function() || is_receiver_optional(service, &key) {
            continue;
        }
        let api = format!("{service}.{key}");
        object = object.with_method(&key, move |call| {
            if call.this.get("_isService")?.is_truthy() {
                return method.call(&call.this, call.args);
            }
            Err(Thrown::type_error(format!(
                "Cannot read properties of undefined: `{api}` was called without its receiver"
            )))
        });
    }
    Ok(object.with_non_enumerable("_isService", true))
}

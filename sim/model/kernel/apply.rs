//! The call of a plugin's `apply`, and the validation of its config.

use std::cell::RefCell;

use super::{has_feature, modules::load_cordis, record_note};
use crate::{
    engine::{self, JsResult, Thrown, Value},
    hosts::Feature,
};

/// Whether Cordis calls `apply` with `new`. Earlier hosts do so for a plain `function apply` too.
fn is_called_with_new(apply: &Value) -> JsResult<bool> {
    if !apply.is_constructor() || !apply.get("prototype")?.is_truthy() {
        return Ok(false);
    }
    if !has_feature(Feature::CalledApply) {
        return Ok(true);
    }
    let descriptor =
        Value::global("Object")?.invoke("getOwnPropertyDescriptor", &[apply.clone(), "prototype".into()])?;
    Ok(descriptor.get("writable")?.as_bool() == Some(false))
}

/// Returns the effect of `apply`. If `apply` is constructed, the object is stored in `instance_slot`.
pub(super) fn call_apply(apply: &Value, args: &[Value], instance_slot: &RefCell<Option<Value>>) -> JsResult<Value> {
    if !is_called_with_new(apply)? {
        return apply.run(args);
    }
    let instance = apply.construct(args)?;
    instance_slot.replace(Some(instance.clone()));
    if instance.is_function()
        && !has_feature(Feature::CalledApply)
        && let Some(attribution) = engine::get_function_attribution(&instance)
    {
        let text = "Cordis calls a plain `function apply` with `new`, and drops the disposer that it returns: use `ctx.effect`";
        record_note(attribution, text.into());
    }
    let init = instance.get_by_key(&Value::registered_symbol(c"cordis.init"))?;
    if init.is_nullish() { Ok(init) } else { init.call(&instance, &[]) }
}

/// Earlier hosts replace a thrown value that has no stack with an `Error`.
pub(super) fn wrap_non_error(thrown: Thrown) -> Thrown {
    let has_stack = thrown.0.get("stack").is_ok_and(|stack| stack.as_string().is_some());
    if has_stack || has_feature(Feature::CalledApply) {
        return thrown;
    }
    Value::global("Error").and_then(|class| class.construct(&[thrown.0])).map_or_else(|error| error, Thrown)
}

/// Validates `config` against a Standard Schema.
pub(super) fn validate_config(schema: &Value, config: Value) -> JsResult<Value> {
    if !schema.is_truthy() {
        return Ok(config);
    }
    let standard_schema = schema.get("~standard")?;
    let result = standard_schema.read("validate")?.call(&standard_schema, &[config])?;
    if result.has("then")? {
        return Err(Thrown::type_error("Async config validation is not supported"));
    }
    let Some(issues) = result.get_non_nullish("issues")? else { return result.get("value") };
    Err(Thrown(load_cordis()?.get("ValidationError")?.construct(&[issues])?))
}

//! Patches to the JS intrinsics: V8 behaviour that plugins rely on, and deterministic randomness and locale.

use crate::engine::{
    Call, JsResult, Value, apply_source_maps, get_world, report_unsupported, require, stack, strip_instrumentation,
};

pub(super) fn patch_intrinsics() -> JsResult<()> {
    let prototype = |class| Value::global(class)?.get("prototype");
    Value::global("Math")?.set("random", Value::function(|_| Ok(get_world().random.next_f64())))?;
    Value::global("Atomics")?.set("wait", Value::function(super::clock::atomics_wait))?;
    prototype("String")?.set("localeCompare", Value::function(super::intl::locale_compare))?;
    let to_locale_string =
        Value::function(|call| require("sim:intl")?.get("toLocaleString")?.call(&call.this, call.args));
    for class in ["Number", "BigInt"] {
        prototype(class)?.define_non_enumerable("toLocaleString", &to_locale_string)?;
    }
    use_v8_sort_order(&prototype("Array")?)?;
    mark_case_locales_unsupported(&prototype("String")?)?;
    print_native_code_on_one_line(&prototype("Function")?)?;
    mark_last_match_unsupported()?;
    stack::install_error_hook(super::error_messages::translate_error_to_v8)?;
    super::error_messages::patch_json_parse()?;
    prepend_message_to_stacks(&Value::global("Error")?)
}

/// Without a comparator the order is consistent, so the engine's own sort has the same result.
fn use_v8_sort_order(array_prototype: &Value) -> JsResult<()> {
    let copy_array = array_prototype.get("toSpliced")?;
    for (name, copy) in [("sort", None), ("toSorted", Some(copy_array))] {
        let original = array_prototype.get(name)?;
        let sort = Value::function(move |call| {
            if !call.arg(0).is_function() || !call.this.is_object() {
                return original.call(&call.this, call.args);
            }
            let array = copy.as_ref().map_or_else(|| Ok(call.this.clone()), |copy| copy.call(&call.this, &[]))?;
            require("sim:sort")?.run(&[array, call.arg(0)])
        });
        array_prototype.set(name, sort)?;
    }
    Ok(())
}

/// QuickJS ignores the locale, which changes the result in these languages.
fn mark_case_locales_unsupported(string_prototype: &Value) -> JsResult<()> {
    for name in ["toLocaleLowerCase", "toLocaleUpperCase"] {
        let original = string_prototype.get(name)?;
        let convert =
            Value::function(move |call| match super::intl::parse_locale(&call.arg(0))?.id.language.as_str() {
                language @ ("az" | "el" | "lt" | "tr") => {
                    Err(report_unsupported(format!("{name} in the language {language}")))
                }
                _ => original.call(&call.this, &[]),
            });
        string_prototype.set(name, convert)?;
    }
    Ok(())
}

/// V8 stores the last match on `RegExp`. In QuickJS these members would silently be `undefined`.
fn mark_last_match_unsupported() -> JsResult<()> {
    let unsupported_getter =
        Value::function(|_| Err::<(), _>(report_unsupported("RegExp.$1 and the other members for the last match")));
    let members =
        "$1 $2 $3 $4 $5 $6 $7 $8 $9 $& $_ $+ $` $' input lastMatch lastParen leftContext rightContext".split(' ');
    members.fold(Value::global("RegExp")?, |class, name| class.with_non_enumerable_getter(name, &unsupported_getter));
    Ok(())
}

/// DSH detects a plain object by the source text of its constructor, in V8's format.
fn print_native_code_on_one_line(function_prototype: &Value) -> JsResult<()> {
    let original = function_prototype.get("toString")?;
    let to_string = Value::function(move |call| {
        let text = strip_instrumentation(original.call(&call.this, &[])?.to_text()?);
        Ok(text
            .strip_suffix("{\n    [native code]\n}")
            .map(|head| format!("{head}{{ [native code] }}"))
            .unwrap_or(text))
    });
    function_prototype.set("toString", to_string)
}

/// QuickJS's `error.stack` has only the frames, so a plugin that logs it would lose the message.
fn prepend_message_to_stacks(error: &Value) -> JsResult<()> {
    let prototype = error.get("prototype")?;
    let error_to_string = prototype.get("toString")?;
    let prepend_message = move |error: &Value, frames: Value| -> JsResult<Value> {
        // Any other value comes from a plugin's `Error.prepareStackTrace`.
        let Some(text) = frames.as_string().filter(|text| text.is_empty() || text.starts_with("    at ")) else {
            return Ok(frames);
        };
        Ok(format!("{}\n{}", error_to_string.call(error, &[])?.to_text()?, apply_source_maps(&text)).trim_end().into())
    };
    let prepend_message_in_getter = prepend_message.clone();
    let get = Value::function(move |call| prepend_message_in_getter(&call.this, call.this.get_stack_frames()?));
    let set = Value::function(|call| call.this.define_non_enumerable("stack", &call.arg(0)));
    let accessor = Value::object().with("get", get).with("set", set);
    Value::global("Object")?.invoke("defineProperty", &[prototype, "stack".into(), accessor])?;

    let capture = error.get("captureStackTrace")?;
    let capture = move |call: &Call| {
        let (target, top_frame_function) = (call.arg(0), call.arg(1).into_option());
        capture.run(&[
            target.clone(),
            top_frame_function.map_or_else(|| Value::global("Error")?.get("captureStackTrace"), Ok)?,
        ])?;
        target.set("stack", prepend_message(&target, stack::format_frames(target.get("stack")?)?)?)
    };
    error.set("captureStackTrace", Value::function(capture))
}

//! The frames of an error. QuickJS passes each new error to one hook, so that the embedder can also change its message.

use super::{FailedOperation, JsResult, Position, PositionKind, Thrown, Value, get_engine};

/// Receives a new error, and the call site of its innermost frame.
pub type ErrorObserver = fn(&Value, &Value) -> JsResult<()>;

/// Takes over `Error.prepareStackTrace`, which becomes a plain property that the hook reads.
pub fn install_error_hook(observe_error: ErrorObserver) -> JsResult<()> {
    let class = Value::global("Error")?;
    let hook = Value::function(move |call| {
        let (error, call_sites) = (call.arg(0), call.arg(1));
        // Near the stack limit every call fails, and the error must still get its frames.
        drop(observe_error(&error, &call_sites.get("0")?));
        match call.this.get("prepareStackTrace")? {
            prepare if prepare.is_function() => {
                super::require("sim:call-sites")?.invoke("prepareStack", &[prepare, error, call_sites])
            }
            _ if error.is_error() => call_sites.set_prototype(&Value::null()).map(|()| call_sites),
            _ => format_call_sites(&call_sites),
        }
    });
    class.set("prepareStackTrace", hook)?;
    class.define_non_enumerable("prepareStackTrace", &Value::undefined())
}

/// Formats `frames` if it is the hook's list of call sites, which an error stores until its `stack` is read.
pub fn format_frames(frames: Value) -> JsResult<Value> {
    let is_call_site_list = frames.is_array() && frames.prototype()?.is_null();
    if is_call_site_list { format_call_sites(&frames) } else { Ok(frames) }
}

fn format_call_sites(call_sites: &Value) -> JsResult<Value> {
    let format_line = |call_site: &Value| {
        let name = call_site.invoke("getFunctionName", &[])?.as_string();
        Ok(match (name, get_call_site_position(call_site)?) {
            // The position of a syntax error has no function.
            (None, Some((file, Position { line, column, .. }))) if is_syntax_error_call_site(call_site)? => {
                format!("    at {file}:{line}:{column}\n")
            }
            (name, position) => {
                let location = position.map(|(file, Position { line, column, .. })| format!("{file}:{line}:{column}"));
                let (name, location) =
                    (name.as_deref().unwrap_or("<anonymous>"), location.as_deref().unwrap_or("native"));
                format!("    at {name} ({location})\n")
            }
        })
    };
    call_sites.items()?.iter().map(format_line).collect::<JsResult<String>>().map(Value::from)
}

fn is_syntax_error_call_site(call_site: &Value) -> JsResult<bool> {
    Ok(call_site.invoke("getFunction", &[])?.is_null())
}

/// Describes the code at `call_site`, which raised an error of `class`.
pub fn find_failed_operation(call_site: &Value, class: &str) -> JsResult<Option<FailedOperation>> {
    let (embedder, location) =
        (get_engine().embedder, if call_site.is_object() { get_call_site_position(call_site)? } else { None });
    Ok(location.and_then(|(file, position)| (embedder.find_failed_operation)(&file, position, class)))
}

/// Returns `None` for a native function. Under coverage, `getColumnNumber` already returns the original column.
fn get_call_site_position(call_site: &Value) -> JsResult<Option<(String, Position)>> {
    let Some(file) = call_site.invoke("getFileName", &[])?.as_string() else { return Ok(None) };
    let get_number = |method| call_site.invoke(method, &[]).map(|number| number.as_f64().unwrap_or_default() as u32);
    let (line, column) = (get_number("getLineNumber")?, get_number("getColumnNumber")?);
    Ok(Some((file, Position { line, column, kind: PositionKind::Innermost })))
}

/// Creates an error for its frames alone. It bypasses the hook, because QuickJS formats them several times faster.
pub(super) fn capture_frames() -> Thrown {
    let realm = get_engine().realm.clone();
    let ([get_hook, set_hook], class) = (&realm.intrinsics().error_hook_accessors, &realm.intrinsics().error_class);
    let Ok(hook) = get_hook.call(class, &[]) else { return Thrown::error("") };
    drop(set_hook.call(class, &[Value::undefined()]));
    let thrown = Thrown::error("");
    drop(set_hook.call(class, &[hook]));
    thrown
}

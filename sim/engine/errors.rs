//! Node's errors that carry a `code`.

use crate::engine::{JsResult, Thrown, Value, report_uncaught, report_unsupported};

/// Node truncates a rejected string argument to this length.
const MAX_DISPLAYED_CHARS: usize = 25;

/// An error of the global `class`, with a `code`.
pub fn build_coded_error(class: &str, code: &str, message: impl AsRef<str>) -> Thrown {
    match Value::global(class).and_then(|class| class.construct(&[message.as_ref().into()])) {
        Ok(error) => Thrown(error.with("code", code)),
        Err(thrown) => thrown,
    }
}

/// `ERR_INVALID_ARG_TYPE`. `expected` follows "must be", as in "of type string".
pub fn build_invalid_type_error(name: &str, expected: &str, value: &Value) -> Thrown {
    let name_kind = if name.contains('.') { "property" } else { "argument" };
    let label = if name.ends_with(" argument") { name.into() } else { format!("\"{name}\" {name_kind}") };
    match describe_value(value) {
        Ok(received) => build_coded_error(
            "TypeError",
            "ERR_INVALID_ARG_TYPE",
            format!("The {label} must be {expected}. Received {received}"),
        ),
        Err(thrown) => thrown,
    }
}

fn describe_value(value: &Value) -> JsResult<String> {
    Ok(match value.type_of() {
        _ if value.is_nullish() => value.to_text()?,
        "function" => format!("function {}", value.get("name")?.to_text()?),
        "object" => match value.get("constructor")?.get("name")?.as_string() {
            Some(class) => format!("an instance of {class}"),
            None => "[Object: null prototype] {}".into(),
        },
        "string" => {
            let text = value.to_text()?;
            let needs_truncation = text.chars().count() > MAX_DISPLAYED_CHARS + "...".len();
            let text = if needs_truncation {
                text.chars().take(MAX_DISPLAYED_CHARS).chain("...".chars()).collect()
            } else {
                text
            };
            format!("type string ('{text}')")
        }
        "bigint" => format!("type bigint ({}n)", value.to_text()?),
        other => format!("type {other} ({})", Value::global("String")?.run(std::slice::from_ref(value))?.to_text()?),
    })
}

pub(crate) fn build_error_exports() -> JsResult<Value> {
    Ok(Value::object()
        .with_method("unsupported", |call| Err::<(), _>(report_unsupported(call.text(0)?)))
        .with_method("markUnsupported", |call| {
            let (owner, owner_name, names) = (call.arg(0), call.text(1)?, call.text(2)?);
            names.split_whitespace().try_for_each(|name| {
                let api = format!("{owner_name}.{name}");
                owner.define_non_enumerable(
                    name,
                    &Value::stateless_function(move |_| Err::<(), _>(report_unsupported(&api))),
                )
            })
        })
        .with_method("invalidType", |call| Ok(build_invalid_type_error(&call.text(0)?, &call.text(1)?, &call.arg(2)).0))
        .with_method("coded", |call| Ok(call.arg(0).construct(&[call.arg(2)])?.with("code", call.arg(1))))
        .with_method("aborted", |call| {
            let options = Value::object().with_optional_property("cause", call.arg(0).into_option());
            let error = Value::global("Error")?.construct(&["The operation was aborted".into(), options])?;
            Ok(error.with("code", "ABORT_ERR").with("name", "AbortError"))
        })
        .with_method("uncaught", |call| {
            report_uncaught(&Thrown(call.arg(0)));
            Ok(())
        }))
}

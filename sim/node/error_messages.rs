//! Rewords the engine's errors as V8 words them. `…` stands for an operand that QuickJS does not report.

use crate::engine::{Call, FailedOperation, JsResult, Value, require, stack::find_failed_operation};

/// The class, QuickJS's message and V8's. Each `*` matches any text, which `$1` and `$2` insert.
const V8_MESSAGE_TRANSLATIONS: &[(&str, &str, &str)] = &[
    ("TypeError", "cannot read property 'Symbol.iterator' of *", "… is not iterable"),
    ("TypeError", "cannot read property '*' of *", "Cannot read properties of $2 (reading '$1')"),
    ("TypeError", "cannot set property '*' of *", "Cannot set properties of $2 (setting '$1')"),
    ("TypeError", NOT_A_FUNCTION_MESSAGE, "… is not a function"),
    ("TypeError", NOT_A_CONSTRUCTOR_MESSAGE, "… is not a constructor"),
    ("TypeError", READ_ONLY_MESSAGE, "Cannot assign to read only property '$1' of object '…'"),
    ("TypeError", "value is not iterable", "… is not iterable"),
    (
        "TypeError",
        "class constructors must be invoked with 'new'",
        "Class constructor … cannot be invoked without 'new'",
    ),
    ("TypeError", "must be called with new", "Constructor … requires 'new'"),
    ("TypeError", "parent class must be constructor", "Class extends value … is not a constructor or null"),
    ("TypeError", "invalid 'in' operand", "Cannot use 'in' operator to search for '…' in …"),
    ("TypeError", "invalid 'instanceof' right operand", "Right-hand side of 'instanceof' is not …"),
    ("TypeError", "object is not extensible", "Cannot add property …, object is not extensible"),
    ("TypeError", "could not delete property", "Cannot delete property '…' of …"),
    ("TypeError", "no setter for property", "Cannot set property … of … which has only a getter"),
    ("TypeError", "property is not configurable", "Cannot redefine property: …"),
    ("TypeError", "cannot convert symbol to *", "Cannot convert a Symbol value to a $1"),
    ("TypeError", "cannot convert BigInt to number", "Cannot mix BigInt and other types, use explicit conversions"),
    ("TypeError", "bigint argument with unary +", "Cannot convert a BigInt value to a number"),
    ("TypeError", "cannot convert to BigInt", "Cannot convert … to a BigInt"),
    ("TypeError", "toPrimitive", "Cannot convert object to primitive value"),
    ("TypeError", "circular reference", "Converting circular structure to JSON\n    --> starting at …"),
    ("TypeError", "BigInt are forbidden in JSON.stringify", "Do not know how to serialize a BigInt"),
    ("TypeError", "regexp must have the 'g' flag", "String.prototype.… called with a non-global RegExp argument"),
    ("TypeError", "regexp not supported", "First argument to String.prototype.… must not be a regular expression"),
    ("TypeError", "null or undefined are forbidden", "String.prototype.… called on null or undefined"),
    ("TypeError", "empty array", "Reduce of empty array with no initial value"),
    ("TypeError", "invalid value used as WeakMap key", "Invalid value used as weak map key"),
    ("TypeError", "invalid value used as WeakSet key", "Invalid value used in weak set"),
    ("TypeError", "* object expected", "Method $1.prototype.… called on incompatible receiver …"),
    (
        "TypeError",
        "private class field '*' does not exist",
        "Cannot read private member $1 from an object whose class did not declare it",
    ),
    (
        "ReferenceError",
        "this is not initialized",
        "Must call super constructor in derived class before accessing 'this' or returning from derived constructor",
    ),
    ("ReferenceError", "* is not initialized", "Cannot access '$1' before initialization"),
    ("RangeError", "invalid array length", "Invalid array length"),
    ("RangeError", "invalid repeat count", "Invalid count value: …"),
    ("RangeError", "invalid code point", "Invalid code point …"),
    ("RangeError", "Date value is NaN", "Invalid time value"),
    ("RangeError", "string too long", "Invalid string length"),
    ("RangeError", "out of bound", "Offset is outside the bounds of the DataView"),
    ("RangeError", "BigInt division by zero", "Division by zero"),
    (
        "RangeError",
        "cannot convert to BigInt: *",
        "The number … cannot be converted to a BigInt because it is not an integer",
    ),
    ("SyntaxError", "invalid BigInt literal", "Cannot convert … to a BigInt"),
    ("SyntaxError", "invalid regular expression flags", "Invalid flags supplied to RegExp constructor '…'"),
    ("URIError", "*", "URI malformed"),
];
const NOT_A_FUNCTION_MESSAGE: &str = "not a function";
const NOT_A_CONSTRUCTOR_MESSAGE: &str = "not a constructor";
const READ_ONLY_MESSAGE: &str = "'*' is read-only";

/// V8's reason for each of QuickJS's messages from the `RegExp` constructor.
const REGEXP_ERROR_TRANSLATIONS: [(&str, &str); 7] = [
    ("expecting ')'", "Unterminated group"),
    ("expecting ':'", "Invalid group"),
    ("extraneous characters at the end", "Unmatched ')'"),
    ("invalid class range", "Range out of order in character class"),
    ("invalid escape sequence in regular expression", "Invalid escape"),
    ("invalid repetition count", "numbers out of order in {} quantifier"),
    ("nothing to repeat", "Nothing to repeat"),
];

/// Returns the text that each `*` in `pattern` matches.
fn match_pattern<'a>(pattern: &str, message: &'a str) -> Option<[&'a str; 2]> {
    let Some((prefix, rest)) = pattern.split_once('*') else { return (pattern == message).then_some([""; 2]) };
    let message = message.strip_prefix(prefix)?;
    match rest.strip_suffix('*') {
        Some(separator) => message.rsplit_once(separator).map(Into::into),
        None => Some([message.strip_suffix(rest)?, ""]),
    }
}

pub(super) fn translate_error_to_v8(error: &Value, call_site: &Value) -> JsResult<()> {
    let Some(message) = error.get_own_member("message")?.and_then(|message| message.as_string()) else { return Ok(()) };
    let class = error.prototype()?.get_own_member("name")?.and_then(|name| name.as_string()).unwrap_or_default();
    if class == "SyntaxError" && call_site.is_object() && is_regexp_constructor_frame(call_site)? {
        let reason = REGEXP_ERROR_TRANSLATIONS
            .iter()
            .find(|(original, _)| *original == message)
            .map_or("…", |(_, reason)| reason);
        if !message.ends_with("flags") && !message.starts_with("too many") {
            return error.set("message", format!("Invalid regular expression: /…/: {reason}"));
        }
    }
    let mut rows = V8_MESSAGE_TRANSLATIONS.iter().filter(|(row_class, ..)| *row_class == class);
    let Some((pattern, template, operands)) =
        rows.find_map(|(_, pattern, template)| Some((*pattern, *template, match_pattern(pattern, &message)?)))
    else {
        return Ok(());
    };
    let message = match (pattern, find_failed_operation(call_site, &class)?.unwrap_or_default()) {
        (_, FailedOperation { constructs_error: true, .. }) => return Ok(()),
        (NOT_A_FUNCTION_MESSAGE | NOT_A_CONSTRUCTOR_MESSAGE, FailedOperation { callee: Some(callee), is_new, .. }) => {
            format!("{callee} is not a {}", if is_new { "constructor" } else { "function" })
        }
        (READ_ONLY_MESSAGE, operation) if operation.assigned_variables.iter().any(|name| name == operands[0]) => {
            "Assignment to constant variable.".into()
        }
        _ => template.replace("$2", operands[1]).replace("$1", operands[0]),
    };
    error.set("message", message)
}

fn is_regexp_constructor_frame(call_site: &Value) -> JsResult<bool> {
    Ok(call_site.invoke("isNative", &[])?.is_truthy() && call_site.invoke("getFunctionName", &[])?.is_text("RegExp"))
}

/// V8's message names the token and its position, so it is computed from the text.
pub(super) fn patch_json_parse() -> JsResult<()> {
    let json = Value::global("JSON")?;
    let original = json.get("parse")?;
    let parse = move |call: &Call| {
        original.call(&call.this, call.args).or_else(|thrown| {
            if thrown.0.get("name")?.is_text("SyntaxError")
                && let Some(message) = require("sim:json-errors")?.run(&[call.arg(0)])?.into_option()
            {
                thrown.0.set("message", message)?;
            }
            Err(thrown)
        })
    };
    json.set("parse", Value::function(parse).with_non_enumerable("name", "parse"))
}

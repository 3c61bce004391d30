//! `node:buffer`.

use memchr::memmem;

use super::{
    add_lazy_exports,
    encoding::{Encoding, decode, encode},
};
use crate::engine::{Call, JsResult, Script, Value, require, script};

/// Creates a `Buffer` with a copy of `bytes`.
pub fn create_buffer(bytes: &[u8]) -> JsResult<Value> {
    let prototype = require("node:buffer")?.get("Buffer")?.get("prototype")?;
    let array = Value::bytes(bytes);
    array.set_prototype(&prototype)?;
    Ok(array)
}

pub(super) fn build_exports() -> JsResult<Value> {
    static BUFFER_SCRIPT: Script = script!("buffer.js");
    fn get_bytes_argument(call: &Call, index: usize) -> Vec<u8> {
        call.arg(index).as_bytes().unwrap_or_default()
    }
    let native = Value::object()
        .with_method("encode", |call| Ok(Value::bytes(&encode(&call.text(0)?, &call.text(1)?)?)))
        .with_method("decode", |call| decode(&get_bytes_argument(call, 0), &call.text(1)?))
        .with_method("byteLength", |call| Ok(encode(&call.text(0)?, &call.text(1)?)?.len()))
        .with_method("isEncoding", |call| {
            Ok(call.arg(0).as_string().is_some_and(|name| Encoding::from_name(&name).is_ok()))
        })
        .with_method("isUtf8", |call| Ok(str::from_utf8(&get_bytes_argument(call, 0)).is_ok()))
        .with_method("compare", |call| Ok(get_bytes_argument(call, 0).cmp(&get_bytes_argument(call, 1)) as i32))
        .with_method("find", |call| {
            let (needle, find) =
                (get_bytes_argument(call, 1), if call.arg(2).is_truthy() { memmem::rfind } else { memmem::find });
            Ok(call.arg(0).with_bytes(|haystack| find(haystack, &needle)).flatten())
        });
    Ok(add_lazy_exports(BUFFER_SCRIPT.run(native)?, "sim:blob", &["Blob", "File"]))
}

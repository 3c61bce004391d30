//! `node:stream`, split into modules so that a child's pipes load only `Readable` and `Writable`.

use crate::engine::{JsResult, Script, Value, next_tick, require, run_callback, script};

pub(super) fn build_stream_base_exports() -> JsResult<Value> {
    static STREAM_BASE_SCRIPT: Script = script!("base.js");
    STREAM_BASE_SCRIPT.run(Value::object().with_method("nextTick", |call| {
        let tick_callback = call.arg(0);
        next_tick(move || run_callback(|| tick_callback.run(&[])));
        Ok(())
    }))
}

macro_rules! stream_modules {
    ($($name:ident $file:literal),*) => {$(
        pub(super) fn $name() -> JsResult<Value> {
            static SCRIPT: Script = script!($file);
            SCRIPT.run(require("sim:stream/base")?)
        }
    )*};
}
stream_modules!(
    build_readable "readable.js",
    build_writable "writable.js",
    build_flow "flow.js",
    build_exports "stream.js"
);

//! `console`, whose lines go to the trace, and `util.format`.

use crate::{
    engine::{JsResult, Script, Value, get_attribution, get_world, require, script},
    trace::{Event, Level},
};

/// Like `util.format`.
pub fn format_log_arguments(args: &[Value]) -> JsResult<String> {
    let texts: Option<Vec<_>> = args.iter().map(Value::as_string).collect();
    match texts {
        Some(texts) if texts.len() < 2 || !texts[0].contains('%') => Ok(texts.join(" ")),
        _ => require("sim:format")?.invoke("format", args)?.to_text(),
    }
}

pub(super) fn record_log(level: Level, text: &str) {
    get_world().record(Event::Log { plugin: get_attribution().plugin.unwrap_or_default(), level, text: text.into() });
}

pub(super) fn build_exports() -> JsResult<Value> {
    let log_levels_by_method = [
        ("log", Level::Info),
        ("info", Level::Info),
        ("warn", Level::Warn),
        ("error", Level::Error),
        ("debug", Level::Debug),
        ("trace", Level::Debug),
    ];
    let console = log_levels_by_method.into_iter().fold(Value::object(), |console, (name, level)| {
        console.with_stateless_method(name, move |call| {
            format_log_arguments(call.args).map(|text| record_log(level, &text))
        })
    });
    let lazy_methods = "assert clear count countReset dir group groupCollapsed groupEnd table time timeEnd timeLog";
    Ok(lazy_methods.split(' ').fold(console, |console, name| {
        console.with_stateless_lazy_property(name, move || require("sim:console")?.get(name))
    }))
}

/// Builds the rarely used methods, which are implemented in JS and loaded on first use.
pub(super) fn build_lazy_members() -> JsResult<Value> {
    static CONSOLE_SCRIPT: Script = script!("console.js");
    CONSOLE_SCRIPT.run(require("node:console")?)
}

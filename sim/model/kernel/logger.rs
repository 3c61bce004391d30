//! `ctx.logger`, whose lines go to the trace.

use super::{Fiber, with_unsupported_members};
use crate::{
    engine::{self, JsResult, Value, get_world},
    trace::{Event, Level},
};

const LOG_LEVELS: [(&str, Level); 4] =
    [("error", Level::Error), ("warn", Level::Warn), ("info", Level::Info), ("debug", Level::Debug)];

pub(super) fn get_logger(fiber: Fiber) -> Value {
    let make = || {
        let named =
            Value::function(move |call| Ok(with_log_level_methods(Value::object(), fiber).with("name", call.arg(0))));
        with_unsupported_members(
            with_log_level_methods(named, fiber),
            "ctx.logger",
            &["exporter()", "exporters", "buffer"],
        )
    };
    fiber.node().logger.get_or_init(make).clone()
}

fn with_log_level_methods(logger: Value, fiber: Fiber) -> Value {
    LOG_LEVELS
        .into_iter()
        .fold(logger, |logger, (name, level)| logger.with_method(name, move |call| log(fiber, level, call.args)))
}

fn log(fiber: Fiber, level: Level, args: &[Value]) -> JsResult<()> {
    let plugin = fiber.plugin().or_else(|| engine::get_attribution().plugin).unwrap_or_default();
    get_world().record(Event::Log { plugin, level, text: format_message(args)?.into() });
    Ok(())
}

/// Cordis's own placeholders, which are not `util.format`'s.
fn format_message(args: &[Value]) -> JsResult<String> {
    let (pattern, rest) = match args.first().and_then(Value::as_string) {
        Some(pattern) => (pattern, &args[1..]),
        None => (if args.first().is_some_and(Value::is_error) { "%s" } else { "%o" }.into(), args),
    };
    let (mut text, mut rest, mut characters) = (String::new(), rest.iter(), pattern.chars().peekable());
    while let Some(character) = characters.next() {
        match characters.next_if(|kind| character == '%' && "%sdifoOcC".contains(*kind)) {
            None | Some('%') => text.push(character),
            Some(kind) => text += &format_placeholder(kind, &rest.next().into())?,
        }
    }
    for value in rest {
        text.push(' ');
        text += &format_placeholder(if value.type_of() == "object" { 'o' } else { 's' }, value)?;
    }
    Ok(text)
}

fn format_placeholder(kind: char, value: &Value) -> JsResult<String> {
    let convert = |function| Value::global(function)?.run(std::slice::from_ref(value));
    match kind {
        'c' => Ok(String::new()),
        'o' | 'O' => Ok(value.stringify()?.unwrap_or_else(|| "undefined".into())),
        'f' => convert("Number")?.to_text(),
        'd' | 'i' => Value::from(convert("Number")?.as_f64().map(f64::trunc)).to_text(),
        _ => convert("String")?.to_text(),
    }
}

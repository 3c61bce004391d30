//! `sim:io`: event loop callbacks and handles, for the modules that are written in JS.

use std::cell::Cell;

use crate::{
    engine::{
        Call, JsResult, Value,
        context::Context,
        create_unsupported_stub, get_attribution, get_engine, get_world,
        handles::{self, HandleKey},
        run_callback, with_attribution,
    },
    trace::Millis,
    world::Phase,
};

#[derive(Default)]
struct HandleCount(Cell<u32>);

pub(super) fn build_exports() -> JsResult<Value> {
    Ok(Value::object()
        .with_method("schedule", |call| {
            let callback = call.arg(0);
            Ok(schedule(call.index(1) as Millis, move || callback.run(&[])))
        })
        .with_method("runLater", schedule_io_callback)
        .with_method("trackHandle", track_handle)
        .with_method("createUnsupportedStub", |call| create_unsupported_stub(&call.text(0)?)))
}

/// Returns a function that cancels `callback`. Unlike a timer, it is never a leak.
fn schedule(delay: Millis, callback: impl FnOnce() -> JsResult<Value> + 'static) -> Value {
    let (context, attribution) = (Context::current(), get_attribution());
    let timer_key = get_world().clock.schedule(delay, Phase::Io, move || {
        context.run(|| with_attribution(&attribution, || run_callback(callback)));
    });
    Value::function(move |_| {
        get_world().clock.cancel(timer_key);
        Ok(())
    })
}

/// Arguments: `(operation, callback)`. Calls `callback(error, result)` with the outcome of `operation`.
fn schedule_io_callback(call: &Call) -> JsResult<Value> {
    let (operation, callback) = (call.arg(0), call.arg(1));
    Ok(schedule(0, move || match operation.run(&[]) {
        Ok(result) => callback.run(&[Value::null(), result]),
        Err(thrown) => callback.run(&[thrown.0]),
    }))
}

/// Arguments: `(description)`. Returns a function that releases the handle.
fn track_handle(call: &Call) -> JsResult<Value> {
    let count = get_engine().state::<HandleCount>();
    let key = HandleKey::Resource(count.0.replace(count.0.get() + 1));
    handles::track_handle(key, call.text(0)?);
    Ok(Value::function(move |_| {
        handles::release_handle(key);
        Ok(())
    }))
}

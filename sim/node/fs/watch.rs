//! File change notifications, for `fs.watch` and `fs.watchFile`.

use super::arguments::{parse_path, syscall};
use crate::{
    engine::{
        Call, JsResult, Script, Value, get_world,
        handles::{self, HandleKey},
        run_callback, script,
    },
    world::{ChangeKind, Phase},
};

pub(in crate::node) fn build_exports() -> JsResult<Value> {
    static FS_WATCH_SCRIPT: Script = script!("watch.js");
    FS_WATCH_SCRIPT.run(Value::object().with_method("watch", watch).with_method("poll", poll))
}

/// Arguments: `(path, recursive, listener)`. Returns a function that stops the watcher.
fn watch(call: &Call) -> JsResult<Value> {
    let (path, recursive, listener) = (parse_path(&call.arg(0), "filename")?, call.arg(1).is_truthy(), call.arg(2));
    let watched_path = syscall("watch", &[&path], |files| files.realpath(&path))?;
    Ok(subscribe(format!("a watcher of {watched_path}"), move |kind, changed| {
        let world = get_world();
        let style = world.paths.style;
        let name = match () {
            () if changed == watched_path => style.basename(changed).into(),
            () if style.dirname(changed) == watched_path
                || (recursive && world.paths.contains(&watched_path, changed)) =>
            {
                style.relative(&watched_path, changed)
            }
            () => return,
        };
        let (listener, event) = (listener.clone(), if kind == ChangeKind::Entry { "rename" } else { "change" });
        world.clock.schedule(0, Phase::Io, move || run_callback(|| listener.run(&[event.into(), name.into()])));
    }))
}

/// Arguments: `(interval, onPoll, path)`. Schedules a poll only after a file changes: other polls detect nothing.
fn poll(call: &Call) -> JsResult<Value> {
    let (interval, on_poll, start) = ((call.index(0) as u64).max(1), call.arg(1), get_world().clock.now());
    Ok(subscribe(format!("a watcher of {}", call.text(2)?), move |_, _| {
        let (clock, on_poll) = (&get_world().clock, on_poll.clone());
        clock.schedule(interval - (clock.now() - start) % interval, Phase::Io, move || {
            run_callback(|| on_poll.run(&[]))
        });
    }))
}

fn subscribe(what: String, watcher: impl Fn(ChangeKind, &str) + 'static) -> Value {
    let id = get_world().files.watch(watcher);
    handles::track_handle(HandleKey::Watcher(id), what);
    Value::function(move |_| {
        handles::release_handle(HandleKey::Watcher(id));
        get_world().files.unwatch(id);
        Ok(())
    })
}

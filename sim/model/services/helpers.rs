//! The native part of `helpers.js`, which every JavaScript service receives.

use std::cell::OnceCell;

use futures_util::FutureExt;

use crate::{
    engine::{Call, JsResult, Script, Thrown, Value, get_engine, get_world, report_unsupported, script, spawn_promise},
    hosts::NameList,
    loader,
    model::{
        agent,
        builtin::child::get_dsh_home,
        kernel::{
            DispatchScope, Fiber, Registration, Scope, State, emit_isolated, get_feature_flags, get_host_version,
            prepend_host_listener, record_caught_error,
        },
        session::Session,
        tools::has_all_builtins,
    },
    scenario,
    trace::Attribution,
    world::{Content, Phase},
};

static HELPERS_SCRIPT: Script = script!("helpers.js");

#[derive(Default)]
struct HelperCache(OnceCell<Value>);

/// The serialized state of each service that DSH stores across restarts.
#[derive(Default)]
struct ServiceStates(std::cell::RefCell<rustc_hash::FxHashMap<String, String>>);

pub fn get_helpers() -> JsResult<Value> {
    let cache = get_engine().state::<HelperCache>();
    let helpers = cache.0.get().cloned().map_or_else(|| HELPERS_SCRIPT.run(build_native_bindings()), Ok)?;
    Ok(cache.0.get_or_init(|| helpers).clone())
}

pub async fn wait_for_io() {
    get_world().clock.sleep(0, Phase::Io).await;
}

fn build_native_bindings() -> Value {
    Value::object()
        .with("ctx", Fiber::ROOT.context())
        .with("features", get_feature_flags())
        .with("dshHome", get_dsh_home(&get_world()))
        .with_method("scopeOf", |call| Ok(Fiber::from_js(&call.arg(0))?.scope().key()))
        .with_method("scopeChain", |call| {
            let scope_chain_keys: Vec<_> = Scope::from_js(&call.arg(0)).chain().map(Scope::key).collect();
            Ok(Value::array(scope_chain_keys.into_iter().rev()))
        })
        .with_method("hasJobTools", |call| Ok(has_all_builtins(Scope::from_js(&call.arg(0)))))
        .with_method("effect", register_effect)
        .with_method("onDispose", |call| {
            let disposer = call.arg(1);
            Fiber::from_js(&call.arg(0))?.on_unload(move || disposer.run(&[]).map(Some)).map(drop)
        })
        .with_method("addHostListener", |call| call.text(0).map(|event| prepend_host_listener(&event, call.arg(1))))
        .with_method("emitIsolated", |call| {
            call.text(0).map(|event| emit_isolated(&event, DispatchScope::All, || call.args[1..].to_vec()))
        })
        .with_method("emitAgentEvent", |call| {
            let (event, agent, payload) = (call.text(0)?, call.arg(1), call.arg(2));
            emit_isolated(&event, Scope::from_js(&agent), || vec![payload.with("agent", &agent)]);
            Ok(())
        })
        .with_method("getScopeTarget", |call| Ok(Scope::from_js(&call.arg(0)).carrier()))
        .with_method("listActiveEntries", |_| {
            let active_rows = Fiber::list_rows().into_iter().filter(|fiber| fiber.state() == State::Active);
            active_rows.map(Fiber::get_entry).collect::<JsResult<Vec<_>>>().map(Value::array)
        })
        .with_method("listEntries", |_| {
            Fiber::list_rows().into_iter().map(Fiber::get_entry).collect::<JsResult<Vec<_>>>().map(Value::array)
        })
        .with_method("findEntry", find_entry)
        .with_method("findOwnerEntry", |call| Ok(Fiber::from_js(&call.arg(0))?.find_entry()))
        .with_method("getRowEditor", |_| super::row_editor::get_row_editor())
        .with_method("listSessionIds", |_| Ok(Value::array(agent::list_session_ids().iter())))
        .with_method("readStoredSession", |call| {
            Ok(agent::find_stored_agent(&call.text(0)?).map(|stored| stored.session.to_js()))
        })
        .with_method("formatYaml", |call| Ok(call.arg(0).to_json()?.as_object().map(scenario::format_document)))
        .with_method("recordCaughtError", |call| {
            call.text(0).map(|during| record_caught_error(during, &Thrown(call.arg(1))))
        })
        .with_method("reportUnsupported", |call| Err::<(), _>(report_unsupported(call.text(0)?)))
        .with_method("getEvents", |call| Ok(Session::require_from_js(&call.arg(0))?.events()))
        .with_method("findLatestEvent", |call| Ok(Session::require_from_js(&call.arg(0))?.find_latest(&call.text(1)?)))
        .with_method("getImportedLibrary", |call| Ok(loader::find_imported_library(&call.text(0)?)))
        .with_method("waitForIo", |_| spawn_promise(wait_for_io().map(Ok)))
        .with_method("canonicalizePath", |call| {
            let (world, path) = (get_world(), call.text(0)?);
            Ok(world.files.realpath(&path).unwrap_or_else(|_| world.paths.style.resolve(world.paths.host, &path)))
        })
        .with_method("listOpenedSessions", |_| Ok(Value::array(list_opened_sessions())))
        .with_method("readServiceState", |call| {
            Ok(get_world().state::<ServiceStates>().0.borrow().get(&call.text(0)?).cloned())
        })
        .with_method("writeServiceState", |call| {
            let (service, text) = (call.text(0)?, call.text(1)?);
            get_world().state::<ServiceStates>().0.borrow_mut().insert(service, text);
            Ok(())
        })
        .with_method("readHomeFile", read_home_file)
        .with_method("readHomeYaml", |call| {
            let parsed =
                scenario::parse_data(&read_home_file(call)?.unwrap_or_default(), get_home_path(call)?.as_ref());
            let document = parsed.map_err(|error| Thrown::error(error.to_string()))?;
            Ok(Value::from_json(&document).into_option().unwrap_or_else(Value::object))
        })
        .with_method("writeHomeFile", |call| {
            let written = get_world().files.put(&get_home_path(call)?, Content::File(call.text(1)?.into_bytes()));
            written.map_err(|errno| Thrown::error(errno.to_string()).with("code", errno.code()))
        })
}

fn register_effect(call: &Call) -> JsResult<Value> {
    let (registration, setup) = (Registration::named(&call.text(1)?, &call.text(2)?), call.arg(3));
    let start = |_: &Attribution| setup.run(&[]).map(|undo| move || undo.run(&[]).map(drop));
    Fiber::from_js(&call.arg(0))?.register(registration, start).map(Value::from)
}

/// Returns the loader entry of the scenario's plugin whose ID is the first argument. DSH's own rows are unsupported.
fn find_entry(call: &Call) -> JsResult<Option<Value>> {
    let id = call.text(0)?;
    for fiber in Fiber::list_rows() {
        let entry = Value::from(fiber.get_entry()?);
        if entry.get("options")?.get("id")?.is_text(&id) {
            return Ok(Some(entry));
        }
    }
    if get_host_version().get_catalog().has(NameList::Rows, &id) {
        return Err(report_unsupported(format!("the settings of DSH's own row `{id}`")));
    }
    Ok(None)
}

fn list_opened_sessions() -> Vec<String> {
    let world = get_world();
    let trace = world.recorder.borrow_trace();
    let sessions = trace.entries.iter().filter_map(|entry| match &entry.event {
        crate::trace::Event::Opened { session, .. } => Some(session.to_string()),
        _ => None,
    });
    sessions.collect()
}

fn get_home_path(call: &Call) -> JsResult<String> {
    Ok(get_world().paths.style.join(&[&get_dsh_home(&get_world()), &call.text(0)?]))
}

fn read_home_file(call: &Call) -> JsResult<Option<String>> {
    Ok(get_world().files.read(&get_home_path(call)?).ok().map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

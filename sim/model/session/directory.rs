//! The `workingDirectory` service.

use std::rc::Rc;

use serde_json::json;

use super::{Session, message::MessageProducer};
use crate::{
    engine::{
        Call, JsResult, Json, Signal, Thrown, Value, get_world, report_unsupported, spawn_promise, yield_microtasks,
        yield_now,
    },
    hosts::Feature,
    model::kernel::{
        DispatchScope, Fiber, Waterfall, has_feature, mark_unattributed, record_caught_error, with_signal,
    },
    trace::{Event, Text},
    world::Phase,
};

/// The microtasks from the result of an operation until its promise is resolved.
const SETTLE_MICROTASKS: u32 = 3;

impl Session {
    fn original_directory(&self) -> Text {
        self.cwd.clone().unwrap_or_else(|| get_world().paths.host.into())
    }

    pub fn changed_directory(&self) -> Option<Text> {
        self.changed_directory.borrow().clone()
    }

    /// The current working directory of the session's tools.
    pub fn directory(&self) -> Text {
        self.changed_directory().unwrap_or_else(|| self.original_directory())
    }

    /// Moves the session to `path`, and returns the new directory.
    pub async fn change_directory(self: &Rc<Self>, path: &str, signal: &Signal) -> JsResult<Text> {
        let directory = self.access_directory(Some(path.into()), signal.clone()).await;
        yield_microtasks(1).await;
        Ok(directory?.to_text()?.into())
    }

    /// Returns the current directory. If it no longer exists, the session first returns to its original one.
    pub async fn ensure_directory(self: &Rc<Self>, signal: &Signal) -> JsResult<Text> {
        let directory = self.access_directory(None, signal.clone()).await;
        yield_microtasks(1).await;
        Ok(directory?.to_text()?.into())
    }

    /// Moves to `path`, or without one checks the current directory. It waits for the session's earlier operations.
    async fn access_directory(self: &Rc<Self>, path: Option<Text>, signal: Signal) -> JsResult<Value> {
        let _guard = self.directory_lock.lock().await;
        yield_now().await;
        let result = async {
            self.assert_active(&signal)?;
            let payload = || {
                let path = path.as_ref().map_or_else(Value::null, Value::from);
                vec![with_signal(Value::object().with("agent", &self.agent).with("path", path), &signal)]
            };
            let chain = has_feature(Feature::DirectoryAccessEvent)
                .then(|| Waterfall::new("working-directory/access", DispatchScope::All, payload));
            let (session, path, signal) = (self.clone(), path.clone(), signal.clone());
            let operation = move || session.clone().run_directory_operation(path.clone(), signal.clone());
            chain.unwrap_or_default().run(operation).await
        };
        let result = result.await;
        yield_microtasks(SETTLE_MICROTASKS).await;
        result
    }

    async fn run_directory_operation(self: Rc<Self>, path: Option<Text>, signal: Signal) -> JsResult<Value> {
        if path.as_deref() == Some("") {
            let parameter = if has_feature(Feature::CodedErrors) { "path" } else { "cd" };
            return Err(build_error("INVALID", format!("{parameter} must not be empty")));
        }
        get_world().clock.sleep(0, Phase::Io).await;
        self.assert_active(&signal)?;
        path.map_or_else(|| self.restore_missing_directory(), |path| self.set_current_directory(&path)).map(Value::from)
    }

    fn assert_active(&self, signal: &Signal) -> JsResult<()> {
        if signal.is_aborted() {
            return Err(Thrown(signal.reason()));
        }
        Fiber::from_js(&self.agent.get("ctx")?)?.assert_accepts_effects()
    }

    fn set_current_directory(&self, path: &str) -> JsResult<Text> {
        let from = self.directory();
        let to = find_directory(&get_world().paths.style.resolve(&from, path))
            .ok_or_else(|| build_error("NOT_FOUND", format!("directory does not exist: {}", to_json_string(path))))?;
        let is_same_canonical_path =
            has_feature(Feature::CanonicalDirectoryChange) && find_directory(&from).as_ref() == Some(&to);
        if to != from && !is_same_canonical_path {
            self.log_directory_change(to.clone())?;
            let (old_path, new_path) = (to_json_string(&from), to_json_string(&to));
            self.inject_notice(&format!("The working directory changed from {old_path} to {new_path}."));
        }
        Ok(to)
    }

    fn restore_missing_directory(&self) -> JsResult<Text> {
        let (current, original) = (self.directory(), self.original_directory());
        if get_world().files.is_directory(&current) {
            if self.cwd.is_none() && self.changed_directory.borrow().is_none() {
                self.log_directory_change(current.clone())?;
            }
            return Ok(current);
        }
        let old_path = to_json_string(&current);
        let restored_directory = find_directory(&original).ok_or_else(|| {
            let mut message = format!("directory does not exist: {}", to_json_string(&original));
            if has_feature(Feature::CodedErrors) {
                message += &format!("; the current working directory {old_path} is also unavailable");
            }
            build_error("UNAVAILABLE", message)
        })?;
        self.log_directory_change(restored_directory.clone())?;
        let new_path = to_json_string(&restored_directory);
        self.inject_notice(&format!(
            "The working directory {old_path} is unavailable. The working directory is now {new_path}."
        ));
        Ok(restored_directory)
    }

    fn log_directory_change(&self, to: Text) -> JsResult<()> {
        if to != self.directory() {
            get_world().record(Event::Moved { session: self.id.clone(), to: to.clone() });
        }
        self.changed_directory.replace(Some(to.clone()));
        let kind =
            if has_feature(Feature::WorkspaceRootEntry) { "workspace-root/change" } else { "working-directory/change" };
        self.append(kind, move || json!({"cwd": to})).map(drop)
    }

    fn inject_notice(&self, text: &str) {
        let notice = Value::from_json_frozen(&MessageProducer::WorkingDirectory.build_message(text));
        if let Err(thrown) = self.agent.invoke("inject", &[notice]) {
            record_caught_error("the notice of a directory change", &thrown);
        }
    }
}

/// Returns the real path of `path`, if it is a directory.
fn find_directory(path: &str) -> Option<Text> {
    let files = &get_world().files;
    files.realpath(path).ok().filter(|real_path| files.is_directory(real_path)).map(Into::into)
}

pub fn to_json_string(path: &str) -> Json {
    path.into()
}

/// Builds an unattributed error, since a missing directory is not caused by a plugin.
fn build_error(code: &str, message: String) -> Thrown {
    let error = mark_unattributed(Thrown::error(format!("working-directory: {message}")));
    if !has_feature(Feature::CodedErrors) {
        return error;
    }
    let error = error.with("name", "WorkingDirectoryError").with("code", format!("WORKING_DIRECTORY_{code}"));
    Thrown(error.0.with_non_enumerable("_harness", true))
}

pub fn build_service() -> JsResult<Value> {
    Ok(Value::object()
        .with("defaultDirectory", get_world().paths.host)
        .with_method("get", |call| Ok(Session::require_from_js(&call.arg(0))?.directory()))
        // A modelled session is always on the local machine.
        .with_method("environment", |_| Ok(()))
        .with_method("host", |_| Ok(()))
        .with_method("ensure", |call| start_operation(call, None, &call.arg(1)))
        .with_method("set", |call| {
            if has_feature(Feature::CanonicalDirectoryChange) && !call.arg(3).is_nullish() {
                return Err(report_unsupported("workingDirectory.set() with a host"));
            }
            start_operation(call, Some(call.text(1)?.into()), &call.arg(2))
        }))
}

fn start_operation(call: &Call, path: Option<Text>, signal: &Value) -> JsResult<Value> {
    let (session, signal) = (Session::require_from_js(&call.arg(0))?, Signal::from_js(signal).unwrap_or_default());
    spawn_promise(async move { session.access_directory(path, signal).await })
}

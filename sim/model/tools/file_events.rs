//! The `fs/*` events of the file tools, and DSH's listeners that enforce read-before-write.
//!
//! The tools emit these events only while a plugin listens. Otherwise they use the session's observed versions
//! directly.

use crate::{
    engine::{Call, JsResult, Json, Signal, Thrown, Value, describe_exception, spawn_promise},
    hosts::Feature,
    model::{
        builtin::{
            Builtin, ObservedFileVersions, ToolError, ToolFailure, Workspace,
            disk::{self, Target, WriteIntent},
            files,
            patch::{self, PatchEvents},
        },
        kernel::{
            DispatchScope, Waterfall, add_host_listener, emit, get_host_version, has_feature, has_plugin_listener,
            record_caught_error,
        },
        session::Session,
    },
    trace::ErrorKind,
};

const FILE_OBSERVED_EVENT: &str = "fs/observed";
const WRITE_INTENT_EVENT: &str = "fs/write-intent";
const EDIT_INTENT_EVENT: &str = "fs/edit-intent";

/// Adds DSH's listeners, which also apply to plugins' file tools that emit these events.
pub(super) fn boot() {
    if !has_feature(Feature::ReadBeforeWrite) {
        return;
    }
    let create_intent_listener = |tool| {
        Value::function(move |call: &Call| {
            let target = Target::from_js(&call.arg(0), get_host_version())?;
            let intent =
                with_observed_versions(&call.arg(1), |observed_versions| observed_versions.intent(tool, &target))?;
            spawn_promise(async { Ok(intent?.get_js_object()) })
        })
    };
    add_host_listener(WRITE_INTENT_EVENT, create_intent_listener(Builtin::Write));
    add_host_listener(EDIT_INTENT_EVENT, create_intent_listener(Builtin::Edit));
    let on_file_observed = |call: &Call| {
        let (target, version) =
            (Target::from_js(&call.arg(0), get_host_version())?, call.arg(1).get("version")?.as_string());
        with_observed_versions(&call.arg(2), |observed_versions| observed_versions.record_version(&target, version))
    };
    add_host_listener(FILE_OBSERVED_EVENT, Value::function(on_file_observed));
}

fn with_observed_versions<T>(exec: &Value, read: impl FnOnce(&ObservedFileVersions) -> T) -> JsResult<T> {
    Ok(match Session::from_js(&exec.get("agent")?) {
        Some(session) => read(&session.observed_versions),
        None => read(&ObservedFileVersions::default()),
    })
}

pub(super) fn has_plugin_listeners(tool: Builtin) -> bool {
    matches!(tool, Builtin::Read | Builtin::Write | Builtin::Edit)
        && [FILE_OBSERVED_EVENT, WRITE_INTENT_EVENT, EDIT_INTENT_EVENT].into_iter().any(has_plugin_listener)
}

pub(super) async fn run(
    tool: Builtin,
    workspace: &Workspace<'_>,
    args: &Json,
    exec: Value,
) -> Result<Json, ToolFailure> {
    let target = files::resolve_target(workspace, args).map_err(ToolFailure::Tool)?;
    let intent = match tool {
        Builtin::Read => WriteIntent::Anything,
        _ => request_intent(tool.name(), &target, &exec).await.map_err(|failure| match failure {
            // Only `edit` appends its retry hint to a listener's error.
            ToolFailure::Tool(error) if tool == Builtin::Edit => {
                files::add_retry_hint(error, target.host, &target.display).into()
            }
            failure => failure,
        })?,
    };
    let (observation, value) = files::run_file_tool(tool, workspace.world, args, &target, &intent);
    if let Some(version) = observation {
        emit_observed(&target, version, &exec)?;
    }
    Ok(value?)
}

async fn request_intent(verb: &str, target: &Target, exec: &Value) -> Result<WriteIntent, ToolFailure> {
    let chain =
        Waterfall::new(&format!("fs/{verb}-intent"), DispatchScope::All, || vec![target.get_js_object(), exec.clone()]);
    let intent: JsResult<Option<Value>> = chain.run(|| async { Ok(None) }).await;
    let intent = intent.inspect_err(|thrown| record_listener_error(&format!("fs/{verb}-intent"), thrown));
    intent.and_then(|intent| WriteIntent::from_js(&intent.into())).map_err(to_tool_failure)
}

fn emit_observed(target: &Target, version: Option<String>, exec: &Value) -> Result<(), ToolFailure> {
    let kind = if version.is_some() { "present" } else { "absent" };
    let build_observation = || Value::object().with("kind", kind).with_optional_property("version", version);
    Ok(emit(FILE_OBSERVED_EVENT, DispatchScope::All, || {
        vec![target.get_js_object(), build_observation(), exec.clone()]
    })
    .inspect_err(|thrown| record_listener_error(FILE_OBSERVED_EVENT, thrown))?)
}

/// A listener rejects a write by throwing, so only other errors are recorded.
fn record_listener_error(event: &str, thrown: &Thrown) {
    if describe_exception(thrown).1.get_kind() != ErrorKind::Operational {
        record_caught_error(format!("a listener for \"{event}\""), thrown);
    }
}

/// Converts a listener's `FsError` to the tool's own error.
fn to_tool_failure(thrown: Thrown) -> ToolFailure {
    const FILE_ERROR_CODES: [&str; 5] =
        [disk::NOT_OBSERVED_CODE, disk::STALE_VERSION_CODE, disk::NOT_FOUND, disk::PERMISSION_DENIED, "FS_IO_ERROR"];
    let has_error_property = |key, expected| thrown.0.get(key).is_ok_and(|value| value.is_text(expected));
    match FILE_ERROR_CODES
        .into_iter()
        .find(|code| has_error_property("name", "FsError") && has_error_property("code", code))
    {
        Some(code) => ToolError::fs(code, thrown.message()).into(),
        None => thrown.into(),
    }
}

struct PatchEventDispatcher<'a> {
    exec: Value,
    signal: &'a Signal,
}

impl PatchEvents for PatchEventDispatcher<'_> {
    async fn request_intent(&self, verb: &str, target: &Target) -> Result<WriteIntent, ToolFailure> {
        request_intent(verb, target, &self.exec).await
    }

    fn emit_observed(&self, target: &Target, version: Option<String>) -> Result<(), ToolFailure> {
        emit_observed(target, version, &self.exec)
    }

    fn is_aborted(&self) -> bool {
        self.signal.is_aborted()
    }
}

pub(super) async fn run_patch(
    workspace: &Workspace<'_>,
    args: &Json,
    exec: Value,
    signal: &Signal,
) -> Result<Json, ToolFailure> {
    patch::run(workspace, args, &PatchEventDispatcher { exec, signal }).await
}

//! The services outside DSH's core. Each is built when a plugin first reads it.

mod approval;
mod commands;
mod fs;
mod helpers;
mod launcher;
mod row_editor;
mod shell;
mod subprocess;
mod web_server;

use serde_json::json;

use super::{
    builtin::child::get_dsh_home,
    kernel::{ServiceSupport, get_host_service, get_host_version, get_timer_service_name, has_feature, is_in_use},
    llm::SCRIPTED_MODEL_NAME,
};
use crate::{
    engine::{JsResult, Script, Signal, Thrown, Value, get_world, report_unsupported, script, spawn_promise},
    hosts::Feature,
    trace::Millis,
    world::{PathStyle, Phase},
};
pub use commands::run_command;
pub use row_editor::change_settings;
pub use web_server::send_request;

const JOB_STOP_GRACE_PERIOD: Millis = 10_000;

/// Builds a service from one JS file.
macro_rules! js_service {
    ($file:literal) => {
        || {
            static FILE: Script = script!($file);
            FILE.run(helpers::get_helpers()?)
        }
    };
}

/// Returns the support level of a `name` that is not a core service.
pub fn get_service_support(name: &str) -> ServiceSupport {
    ServiceSupport::Modelled(match name {
        "agentDefaultModel" => build_default_model,
        "approval" => approval::build,
        "attachments" => build_attachments,
        "authorization" => js_service!("authorization.js"),
        "clientModules" => || {
            let release = json!({"version": get_host_version().get_tag().to_string()});
            Ok(Value::object().with("release", Value::from_json(&release)))
        },
        "commands" => js_service!("commands.js"),
        "connection" => web_server::build_connection,
        "connection.authentication" | "connection:authentication" => web_server::build_authentication,
        "configEditor" => js_service!("config-editor.js"),
        "credentials" => js_service!("credentials.js"),
        "dshHomePath" => launcher::build_home_path,
        "fs" => fs::build,
        "goals" => js_service!("goals.js"),
        "jobs" if has_feature(Feature::ReworkedServices) => build_job_registry,
        "jobs" => js_service!("jobs.js"),
        "permissionPresets" => {
            js_service!("permission-presets.js")
        }
        "profileContext" => launcher::build_profile_context,
        "sessionController" => js_service!("session-controller.js"),
        "sandbox" => build_sandbox,
        "sandboxPolicy" => js_service!("sandbox-policy.js"),
        "sessionPersistence" => js_service!("session-persistence.js"),
        "sessionProjections" => js_service!("session-projections.js"),
        "sessionQuery" => js_service!("session-query.js"),
        "settings" if has_feature(Feature::ReworkedServices) => js_service!("settings-forms.js"),
        "settings" => js_service!("settings.js"),
        "shell" => shell::build,
        "shellEnv" => js_service!("shell-env.js"),
        "skills" => js_service!("skills.js"),
        "storage" => js_service!("storage.js"),
        "storageDomain" => js_service!("storage-domain.js"),
        "subagents" => js_service!("subagents.js"),
        "subprocess" => || Ok(subprocess::build_service(get_host_version())),
        "timer" | "std:timer" => js_service!("timer.js"),
        "userQuestions" => js_service!("user-questions.js"),
        "web" => js_service!("web.js"),
        "webServer" => web_server::build_server,
        "workspaceRegistry" => js_service!("workspace-registry.js"),
        // A plugin may inject these services of the default profile. Each of their members is unsupported.
        "officeKit" | "schedule" | "sessionTitle" | "tokenMeter" | "typert" | "typertGateway" | "workspaceChanges" => {
            || Ok(Value::object())
        }
        "agentTeams" if has_feature(Feature::DefaultAgentTeams) => || Ok(Value::object()),
        "agentTeams" | "browserUse" | "computerUse" | "forgeSession" | "lsp" | "ssh" => return ServiceSupport::OptIn,
        "timeout" | "interval" | "throttle" | "debounce" | "setTimeout" | "setInterval" => {
            return ServiceSupport::MixedIn(get_timer_service_name());
        }
        _ => return ServiceSupport::Unknown,
    })
}

/// From 0.2 on, DSH's start moves the sections of this file into the plugins' configs, and renames it.
pub fn check_legacy_settings() -> JsResult<()> {
    let world = get_world();
    let get_settings_path = || world.paths.style.join(&[&get_dsh_home(&world), "settings.yaml"]);
    if has_feature(Feature::ReworkedServices) && world.files.stat(&get_settings_path()).is_ok() {
        return Err(report_unsupported("DSH's import of `settings.yaml` from its home directory"));
    }
    Ok(())
}

/// Cancels all jobs before the leak check, since a job may outlive its plugin. Anything that remains is a leak.
pub async fn stop_jobs() {
    let jobs = is_in_use("jobs").then(|| get_host_service("jobs").ok().flatten()).flatten();
    if jobs.is_some_and(|jobs| jobs.invoke("_stopAll", &[]).is_ok_and(|any| any.is_truthy())) {
        get_world().clock.sleep(JOB_STOP_GRACE_PERIOD, Phase::Script).await;
    }
}

fn build_job_registry() -> JsResult<Value> {
    static JOB_OUTPUT_SCRIPT: Script = script!("job-output.js");
    static JOB_REGISTRY_SCRIPT: Script = script!("job-registry.js");
    JOB_REGISTRY_SCRIPT
        .run(Value::from_prototype(&helpers::get_helpers()?).with("jobOutput", JOB_OUTPUT_SCRIPT.run(Value::object())?))
}

fn build_default_model() -> JsResult<Value> {
    let selection = json!({"provider": SCRIPTED_MODEL_NAME, "model": SCRIPTED_MODEL_NAME});
    Ok(Value::object().with_method("currentSelection", move |_| Ok(Value::from_json(&selection))))
}

/// Exposes only the image limits. No image is decoded or stored.
fn build_attachments() -> JsResult<Value> {
    const MEBIBYTE: u32 = 1 << 20;
    let (image_bytes, message_bytes, pixels, dimension) = match () {
        () if has_feature(Feature::LargerImages) => (50 * MEBIBYTE, 200 * MEBIBYTE, 64_000_000, 65_535),
        () if has_feature(Feature::ReworkedServices) => (20 * MEBIBYTE, 200 * MEBIBYTE, 64_000_000, 8192),
        () => (7 * MEBIBYTE / 2, 100 * MEBIBYTE, 40_000_000, 2000),
    };
    let limits = Value::from_json_frozen(&json!({
        "maxImageBytes": image_bytes, "maxImagesPerMessage": 20, "maxMessageImageBytes": message_bytes,
        "maxImagePixels": pixels, "maxImageDimension": dimension,
        "mediaTypes": ["image/png", "image/jpeg", "image/webp", "image/gif"],
    }));
    Ok(Value::object().with("imageLimits", limits))
}

/// `confine` returns `argv` unchanged, since a scripted program needs no sandbox runner.
fn build_sandbox() -> JsResult<Value> {
    Ok(Value::object().with_method("confine", |call| {
        let is_windows = get_world().paths.style == PathStyle::Windows;
        let confinement = json!({
            "enforcement": if is_windows { "partial" } else { "full" },
            "denialSignatures": ["read-only file system"], "runnerFailureRules": [],
        });
        let confined_command = Value::from_json(&confinement).with("argv", Value::array(call.arg(0).items()?));
        if !has_feature(Feature::ReworkedServices) {
            return Ok(confined_command);
        }
        let aborted = Signal::from_js(&call.arg(2)).filter(Signal::is_aborted);
        spawn_promise(async { aborted.map_or(Ok(confined_command), |signal| Err(Thrown(signal.reason()))) })
    }))
}

//! Serializes a scenario's setup and turns as the parameters of driver commands.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::temp_root::{TempRoot, UnsupportedReason, VIRTUAL_PATHS};
use crate::{
    loader::Package,
    scenario::{Availability, Latency, Plugin, Reply, Scenario, Turn},
    world::{Env, START_UNIX_MS},
};

/// Holds the profile and the presets that the driver writes.
const STATE_DIRECTORY: &str = "/dsh-sim/state";

pub(super) fn build_start_params(
    scenario: &Scenario,
    env: &Env,
    temp_root: &TempRoot,
    spill_directory: &str,
) -> Result<Value, UnsupportedReason> {
    let latency = Latency::NAMES.into_iter().filter(|&name| name != Latency::FS).map(|name| {
        let configured_latencies = scenario.latency.0.get(name).cloned();
        (name, configured_latencies.unwrap_or_else(|| vec![scenario.latency.get_duration(name, 0)]))
    });
    let services = scenario.services.iter().map(|(name, availability)| match availability {
        Availability::Absent => (name, None),
        Availability::After(delay) => (name, Some(delay)),
    });
    let http = scenario.http.iter().map(|(url, reply)| {
        (url, json!({"status": reply.status, "headers": reply.headers, "body": reply.body, "duration": reply.takes}))
    });
    Ok(json!({
        "epoch": START_UNIX_MS,
        "env": super::sandbox::confine_environment(build_environment(env, temp_root), temp_root)?,
        "cwd": temp_root.to_real_path(VIRTUAL_PATHS.host),
        "spillDirectory": spill_directory,
        "stateDirectory": temp_root.to_real_path(STATE_DIRECTORY),
        "presets": scenario.list_presets(),
        "layout": scenario.settings.layout,
        "maxParallelToolCalls": scenario.settings.max_parallel_tool_calls,
        "latency": latency.collect::<IndexMap<_, _>>(),
        "services": services.collect::<IndexMap<_, _>>(),
        "hasDefaultStub": scenario.unscripted.is_some(),
        "http": http.collect::<IndexMap<_, _>>(),
        "llm": serialize_replies(&scenario.llm, temp_root),
        "plugins": scenario.plugins.iter().map(|plugin| serialize_plugin(plugin, temp_root)).collect::<Result<Vec<_>, _>>()?,
    }))
}

fn build_environment<'a>(env: &'a Env, temp_root: &TempRoot) -> IndexMap<&'a str, String> {
    let translate_path_entry =
        |entry: &str| if entry.starts_with('/') { temp_root.to_real_path(entry) } else { entry.into() };
    let variables = env.iter().map(|(name, value)| match name {
        "PATH" => (name, value.split(':').map(translate_path_entry).collect::<Vec<_>>().join(":")),
        _ => (name, temp_root.to_real_text(value)),
    });
    let time_zone = env.get("TZ").unwrap_or("UTC").into();
    variables.chain([("TMPDIR", temp_root.to_real_path(VIRTUAL_PATHS.temp)), ("TZ", time_zone)]).collect()
}

fn serialize_plugin(plugin: &Plugin, temp_root: &TempRoot) -> Result<Value, UnsupportedReason> {
    let package = Package::locate(&plugin.path)?;
    if let Some(reason) = &package.build_requirement {
        return Err(reason.clone());
    }
    let params = json!({
        "id": plugin.id,
        "root": package.root,
        "entry": package.entry,
        "isUnbuilt": package.is_unbuilt,
        "preset": plugin.preset,
        "inject": plugin.inject,
        "exempt": plugin.exempt,
    });
    Ok(with_config(params, plugin.config.as_ref(), temp_root))
}

/// Adds `config` to `command` unless it is `None`: a missing config differs from `null`.
pub(super) fn with_config(mut command: Value, config: Option<&Value>, temp_root: &TempRoot) -> Value {
    if let Some(config) = config {
        command["config"] = serde_json::from_str(&temp_root.to_real_text(&config.to_string()))
            .expect("the root path needs no JSON escapes");
    }
    command
}

pub(super) fn serialize_turn(turn: &Turn, temp_root: &TempRoot) -> Value {
    let (message, replies) = (temp_root.to_real_text(turn.get_message()), serialize_replies(&turn.replies, temp_root));
    json!({"session": turn.session, "message": message, "replies": replies, "approvals": turn.approvals})
}

fn serialize_replies(replies: &[Reply], temp_root: &TempRoot) -> Value {
    let serialize_reply = |Reply { text, calls, error }: &Reply| {
        let calls = calls
            .iter()
            .map(|call| json!({"tool": call.tool, "arguments": temp_root.to_real_text(&call.arguments.to_string())}));
        let error = error.as_ref().map(|error| json!({"message": error.message, "code": error.code}));
        json!({"text": text, "calls": calls.collect::<Value>(), "error": error})
    };
    replies.iter().map(serialize_reply).collect()
}

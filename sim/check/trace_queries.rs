//! Queries over a trace: a plugin's tools, registrations and spawned programs.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{arguments, base_scenario};
use crate::{
    scenario::{Call, Preset},
    trace::{Attribution, ErrorOrigin, Event, LoadErrorCause, Millis, Observation, Quoted, Text, ToolSchema, Trace},
};

/// A tool that the plugin adds or changes.
#[derive(Clone)]
pub(super) struct Tool {
    pub name: Text,
    /// A preset under which the model is offered it.
    pub preset: Option<Preset>,
    /// Never empty, the least arguments first.
    pub calls: Vec<Call>,
}

pub(super) fn list_events(trace: &Trace) -> impl Iterator<Item = &Event> {
    trace.entries.iter().map(|entry| &entry.event)
}

pub(super) fn list_observations(trace: &Trace) -> impl Iterator<Item = &Observation> {
    list_events(trace).filter_map(|event| match event {
        Event::Observation { observation, .. } => Some(observation),
        _ => None,
    })
}

/// The time at which the steps were over, in whole seconds, so that the duration of a stub makes no difference.
pub(super) fn get_ending_time(trace: &Trace) -> Option<Millis> {
    trace.entries.iter().find(|entry| matches!(entry.event, Event::Ending)).map(|entry| entry.at / 1000)
}

/// Every tool of every request, by name.
pub(super) fn list_tool_schemas(trace: &Trace) -> IndexMap<&str, &ToolSchema> {
    let requests = list_events(trace).filter_map(|event| match event {
        Event::Request { tools, .. } => Some(tools.iter()),
        _ => None,
    });
    requests.flatten().map(|schema| (&*schema.name, schema)).collect()
}

/// The tools that `trace` offers, and that the same steps without the plugin do not.
pub(super) fn list_plugin_tools(trace: &Trace, without: &Trace, preset: Option<Preset>) -> Vec<Tool> {
    let built_in_schemas = list_tool_schemas(without);
    let own =
        list_tool_schemas(trace).into_values().filter(|schema| built_in_schemas.get(&*schema.name) != Some(schema));
    own.map(|schema| {
        let definition: Value = serde_json::from_str(&schema.json).unwrap_or_default();
        let variants = arguments::generate_argument_variants(&definition["parameters"]).into_iter();
        let calls = variants.map(|arguments| base_scenario::build_call(&schema.name, arguments)).collect();
        Tool { name: schema.name.clone(), preset, calls }
    })
    .collect()
}

/// The names under which the plugin registered things of this kind.
pub(super) fn list_registered_names<'a>(trace: &'a Trace, expected_kind: &str) -> IndexSet<&'a str> {
    let names = list_events(trace).filter_map(|event| match event {
        Event::Registered { kind, name, .. } if **kind == *expected_kind => Some(&**name),
        _ => None,
    });
    names.collect()
}

/// The services that the plugin asked `ctx.get` for during its activation, and where it first did.
pub(super) fn list_requested_services(trace: &Trace) -> IndexMap<&str, &Attribution> {
    let mut requested = IndexMap::new();
    for event in list_events(trace) {
        if let Event::ServiceRequested { service, attribution } = event {
            requested.entry(&**service).or_insert(attribution);
        }
    }
    requested
}

/// The programs that were started, each with its first arguments.
pub(super) fn list_spawned_programs<'a>(events: impl Iterator<Item = &'a Event>) -> IndexMap<&'a str, &'a [Text]> {
    let mut programs = IndexMap::new();
    for event in events {
        if let Event::Spawned { program, args, .. } = event {
            programs.entry(&**program).or_insert(&args[..]);
        }
    }
    programs
}

/// Whether the run was cut short before its steps were over.
pub(super) fn is_stopped_early(trace: &Trace) -> bool {
    !list_events(trace).any(|event| matches!(event, Event::Ending))
}

/// The API that stopped the run, since it is not modelled.
pub(super) fn get_unsupported_api(trace: &Trace) -> Option<&str> {
    list_events(trace).find_map(|event| match event {
        Event::Observation { observation: Observation::Unsupported { api }, .. } => Some(&**api),
        _ => None,
    })
}

/// The unmodelled service that stopped the run.
pub(super) fn get_unmodelled_service(trace: &Trace) -> Option<&str> {
    list_events(trace).find_map(|event| match event {
        Event::ServiceNotModelled { service } => Some(&**service),
        _ => None,
    })
}

/// The service that the real backend refused to delay.
pub(super) fn get_undelayable_service(trace: &Trace) -> Option<&str> {
    list_events(trace).find_map(|event| match event {
        Event::ServiceRequired { service } => Some(&**service),
        _ => None,
    })
}

/// Returns the built-in service that the plugin tried to provide, which stopped the run.
pub(super) fn get_replaced_service(trace: &Trace) -> Option<&str> {
    // On a real DSH, Cordis rejects the second provider.
    if let Some(LoadErrorCause::DuplicateService { service }) = get_load_error_cause(trace) {
        return Some(service);
    }
    list_events(trace).find_map(|event| match event {
        Event::ServiceNotReplaceable { service } => Some(&**service),
        _ => None,
    })
}

pub(super) fn get_load_error_cause(trace: &Trace) -> Option<LoadErrorCause<'_>> {
    LoadErrorCause::from_message(get_load_error(trace)?)
}

pub(super) fn get_load_error(trace: &Trace) -> Option<&str> {
    list_events(trace).find_map(|event| match event {
        Event::Observation { observation: Observation::LoadFailed { error }, .. } => Some(&*error.message),
        _ => None,
    })
}

/// Returns the error with which the plugin itself declined to load.
pub(super) fn get_deliberate_load_error(trace: &Trace) -> Option<&str> {
    list_observations(trace).find_map(|observation| match observation {
        Observation::LoadFailed { error } if error.origin == ErrorOrigin::Plugin => Some(&*error.message),
        _ => None,
    })
}

/// The first sign, once a tool has been called, that it works in `host`.
pub(super) fn find_host_directory_use(trace: &Trace, host: &str) -> Option<String> {
    let contains_host_path = |text: &str| {
        let is_name_character = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        text.match_indices(host).any(|(at, _)| {
            !text[..at].ends_with(is_name_character) && !text[at + host.len()..].starts_with(is_name_character)
        })
    };
    list_events(trace).skip_while(|event| !matches!(event, Event::Called { .. })).find_map(|event| match event {
        Event::Wrote { path, .. } if contains_host_path(path) => Some(format!("it wrote {path}")),
        Event::Result { text, .. } if contains_host_path(text) => Some(format!("it answered {}", Quoted(text))),
        Event::Spawned { program, args, cwd, .. }
            if **cwd == *host && args.iter().any(|arg| **arg == *base_scenario::SAMPLE_FILE) =>
        {
            Some(format!("it ran {program} on {} in {cwd}", base_scenario::SAMPLE_FILE))
        }
        _ => None,
    })
}

/// The result of a turn's only call.
pub(super) struct CallOutcome<'a> {
    /// From the start of the turn until the call's body began.
    pub start_offset: Millis,
    pub duration: Millis,
    pub is_error: bool,
    pub text: &'a str,
}

/// One for each turn in which the model made a call.
pub(super) fn list_call_outcomes(trace: &Trace) -> Vec<CallOutcome<'_>> {
    let (mut outcomes, mut turn_began, mut dispatched, mut duration) = (Vec::new(), 0, 0, 0);
    for entry in &trace.entries {
        match &entry.event {
            Event::TurnStarted { .. } => (turn_began, dispatched, duration) = (entry.at, entry.at, 0),
            Event::Dispatched { .. } => dispatched = entry.at,
            Event::Settled { .. } => duration = entry.at - dispatched,
            Event::Result { is_error, text, .. } => {
                outcomes.push(CallOutcome {
                    start_offset: dispatched - turn_began,
                    duration,
                    is_error: *is_error,
                    text,
                });
            }
            _ => {}
        }
    }
    outcomes
}

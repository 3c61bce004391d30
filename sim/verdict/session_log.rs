//! The rule `session-log-invalid`: entries that DSH's reader refuses, and tool calls that are not paired with results.

use indexmap::IndexSet;

use super::Finding;
use crate::{
    hosts::{Feature, HostId, HostVersion},
    scenario::Rule,
    trace::{Event, HistoryMessage, Observation, Trace},
};

pub(super) fn find_log_violations(host: HostId, trace: &Trace) -> impl Iterator<Item = Finding> {
    let has_feature =
        move |feature| HostVersion::find_latest_up_to(host.get_version()).is_some_and(|host| host.has(feature));
    let mut has_finding = false;
    trace.entries.iter().enumerate().filter_map(move |(index, entry)| {
        let (attribution, title) = match &entry.event {
            Event::InvalidEntryLogged { attribution, defect } => (attribution, defect.to_string()),
            Event::RequestHistory { attribution, messages } => {
                let defect = find_pairing_defect(messages, has_feature(Feature::ResultsSentFirst))?;
                (attribution, format!("after this change to the conversation, a model request has {defect}"))
            }
            // An earlier finding names the entry that caused it.
            Event::Observation { attribution, observation: Observation::LogRefused { session, reason } }
                if !has_finding =>
            {
                (attribution, format!("DSH refuses to load the log of session {session}: {reason}"))
            }
            _ => return None,
        };
        has_finding = true;
        let (plugin, stack) = (attribution.plugin.clone(), attribution.site.iter().cloned().collect());
        let mut finding = Finding { plugin, stack, ..Finding::new(Rule::SessionLogInvalid, title) };
        finding.entry.0 = Some(index);
        Some(finding)
    })
}

/// With `are_results_sent_first`, a user message may come between a call and its result.
fn find_pairing_defect(messages: &[HistoryMessage], are_results_sent_first: bool) -> Option<&'static str> {
    const MISSING_RESULT_MESSAGE: &str = "a tool call that is not followed by its result";
    let mut pending_calls = IndexSet::new();
    for message in messages {
        match message {
            HistoryMessage::ToolResult { call_id } => {
                if !pending_calls.swap_remove(call_id) {
                    return Some("a tool result with no call");
                }
            }
            HistoryMessage::User if are_results_sent_first => {}
            _ if !pending_calls.is_empty() => return Some(MISSING_RESULT_MESSAGE),
            HistoryMessage::Assistant { call_ids } => pending_calls.extend(call_ids),
            HistoryMessage::User => {}
        }
    }
    (!pending_calls.is_empty()).then_some(MISSING_RESULT_MESSAGE)
}

//! The recovery phase: after the faults end, calls that succeeded in the baseline run must succeed again.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::{
    fault::InjectedFault,
    steps::{END_STEP_TAG, Sessions, build_tagged_step},
};
use crate::{
    scenario::{Action, Call, Expect, Latency, Open, Preset, Reply, Rule, Scenario, Span, Spanned, Step, Turn},
    trace::{Event, Millis, Trace},
    verdict::Finding,
};

/// The time after the last fault by which a plugin must have recovered.
const RECOVERY_DELAY_MS: Millis = 60_000;
/// The time allowed for a background retry that a call triggers.
const RETRY_DELAY_MS: Millis = 10_000;
/// The built-in tools whose success does not depend on changes by other sessions.
const READ_ONLY_TOOLS: [&str; 3] = ["read", "grep", "glob"];
const MAX_PROBES: usize = 8;

/// A call that succeeded in the baseline run.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Probe {
    /// The calling session, in its final state.
    pub open: Open,
    pub call: Call,
}

/// Whether a scripted MCP server gains `tool` only by one of its `updates`. A fault may stop the server before that.
fn is_added_by_update(scenario: &Scenario, tool: &str) -> bool {
    scenario.programs.values().filter_map(|script| script.mcp.as_ref()).any(|server| {
        let mut names = server.updates.iter().flat_map(|update| update.tools.keys());
        names.any(|name| tool.ends_with(name.as_str()) && !server.tools.contains_key(name))
    })
}

/// The last call that succeeded for each session and tool. Plugins' own tools come first.
pub(super) fn find_probes(scenario: &Scenario, trace: &Trace) -> Vec<Probe> {
    let (mut sessions, mut pending, mut succeeded) = (FxHashMap::default(), FxHashMap::default(), IndexMap::new());
    for entry in &trace.entries {
        match &entry.event {
            Event::Opened { session, cwd, preset, .. } => _ = sessions.insert(session, (cwd.as_ref(), preset)),
            Event::Moved { session, to } => _ = sessions.entry(session).and_modify(|(cwd, _)| *cwd = Some(to)),
            Event::Called { session, call, tool, arguments } => _ = pending.insert((session, call), (tool, arguments)),
            Event::Result { session, call, is_error: false, .. } => {
                succeeded
                    .extend(pending.remove(&(session, call)).map(|(tool, arguments)| ((session, tool), arguments)));
            }
            _ => {}
        }
    }
    succeeded.retain(|(_, tool), _| !Latency::is_tool(tool) || READ_ONLY_TOOLS.contains(&&***tool));
    succeeded.retain(|(_, tool), _| !is_added_by_update(scenario, tool));
    succeeded.sort_by_key(|(_, tool), _| Latency::is_tool(tool));
    let probes = succeeded.into_iter().filter_map(|((session, tool), arguments)| {
        let (cwd, preset) = sessions.get(session)?;
        let preset = Preset::from_name(preset).filter(|&preset| preset != Preset::default());
        Some(Probe {
            open: Open { session: session.to_string(), cwd: cwd.map(ToString::to_string), preset, parent: None },
            call: Call { tool: tool.to_string(), arguments: serde_json::from_str(arguments).ok()? },
        })
    });
    probes.take(MAX_PROBES).collect()
}

/// Builds the steps that end the `faults`, wait for `RECOVERY_DELAY_MS`, and repeat each call. A session that is not in
/// `open` is reopened. If `with_retry` is set, only the second attempt must succeed.
pub(super) fn build_steps(probes: &[Probe], faults: &[InjectedFault], open: &Sessions, with_retry: bool) -> Vec<Step> {
    if probes.is_empty() {
        return Vec::new();
    }
    let (mut actions, mut longest_fault) = (Vec::new(), 0);
    for action in faults.iter().filter_map(InjectedFault::action) {
        match action {
            Action::Freeze(frozen) => actions.push(Action::Kill(frozen.clone())),
            Action::Fail(fault) => longest_fault = fault.lasts.max(longest_fault),
            _ => {}
        }
    }
    actions.push(Action::Wait(RECOVERY_DELAY_MS + longest_fault));
    let mut reopened = IndexSet::new();
    for (index, probe) in probes.iter().enumerate() {
        let mut session = probe.open.session.clone();
        if !open.contains_key(&session) {
            session += "-again";
            if reopened.insert(session.clone()) {
                actions.push(Action::Open(Open { session: session.clone(), ..probe.open.clone() }));
            }
        }
        let replies = vec![Reply { calls: vec![probe.call.clone()], ..Reply::default() }];
        let turn = Action::Turn(Turn { session: session.clone(), replies, ..Turn::default() });
        if with_retry {
            actions.extend([turn.clone(), Action::Wait(RETRY_DELAY_MS)]);
        }
        // The finding inherits this span, from which `get_probe_index` reads the probe's index.
        let recovered = Spanned { place: Span { start: index as u32 + 1, ..Span::default() }, value: vec![1] };
        let expect = Expect { session: Some(session), recovered: Some(recovered), ..Expect::default() };
        actions.extend([turn, Action::Expect(expect.into())]);
    }
    actions.into_iter().map(|action| build_tagged_step(END_STEP_TAG, action)).collect()
}

/// Returns the index of the probe that `finding` is about, if any. The scenario's own spans have a line number.
pub(super) fn get_probe_index(finding: &Finding) -> Option<usize> {
    let is_probe_finding = finding.rule == Rule::NotRecovered && finding.place.line == 0;
    (finding.place.start as usize).checked_sub(1).filter(|_| is_probe_finding)
}

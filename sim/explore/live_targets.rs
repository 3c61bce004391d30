//! Tracks the live plugins, sessions and processes of a run, and finds the points at which a fault can be injected.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;

use super::steps::{END_STEP_TAG, StepTag, flatten_steps, get_tag};
use crate::{
    scenario::{Action, Latency, Scenario, Step},
    trace::{Entry, Event, Millis, Text, Trace},
};

/// The number of most recent sessions or processes that an injection point stores.
const MAX_RECENT_TARGETS: usize = 4;
/// The sampling weight of a gap. A gap that only waits for the model or a built-in tool has weight 1.
const PLUGIN_GAP_SAMPLING_WEIGHT: usize = 4;

/// The plugins, sessions and processes that a fault can target.
#[derive(Default)]
pub(super) struct LiveTargets {
    pub plugins: IndexSet<Text>,
    /// Includes sessions that are still being created.
    pub sessions: IndexSet<Text>,
    /// The sessions that are in a turn.
    pub sessions_in_turn: IndexSet<Text>,
    /// The program and directory of each live process.
    pub processes: IndexMap<u32, (Text, Text)>,
}

impl LiveTargets {
    /// `steps` are the scenario's, by number.
    pub fn apply_event(&mut self, event: &Event, steps: &[&Step]) {
        match event {
            Event::StepStarted { step } => match &steps[*step as usize].action {
                Action::Open(open) => _ = self.sessions.insert(open.session.as_str().into()),
                Action::Turn(turn) => self.sessions_in_turn.extend(self.sessions.get(turn.session.as_str()).cloned()),
                _ => {}
            },
            Event::Loaded { plugin } => _ = self.plugins.insert(plugin.clone()),
            Event::Unloaded { plugin } => _ = self.plugins.swap_remove(plugin),
            Event::Restarted => self.sessions_in_turn.clear(),
            Event::Closed { session } => {
                self.sessions.swap_remove(session);
                self.sessions_in_turn.swap_remove(session);
            }
            Event::TurnEnded { session, .. } => _ = self.sessions_in_turn.swap_remove(session),
            Event::Spawned { process, program, cwd, .. } => {
                self.processes.insert(*process, (program.clone(), cwd.clone()));
            }
            Event::Exited { process, .. } => _ = self.processes.swap_remove(process),
            _ => {}
        }
    }

    fn clone_recent_targets(&self) -> Self {
        let take_recent_names = |names: &IndexSet<Text>| names.iter().rev().take(MAX_RECENT_TARGETS).cloned().collect();
        Self {
            plugins: self.plugins.clone(),
            sessions: take_recent_names(&self.sessions),
            sessions_in_turn: take_recent_names(&self.sessions_in_turn),
            processes: self
                .processes
                .iter()
                .rev()
                .take(MAX_RECENT_TARGETS)
                .map(|(id, process)| (*id, process.clone()))
                .collect(),
        }
    }
}

/// A point in the run at which a fault can be injected.
pub(super) struct InjectionPoint {
    /// A top-level step, or [`END_STEP_TAG`].
    pub step: StepTag,
    /// The interval in which the run is idle, relative to the start of `step`. `None` means immediately before the
    /// step.
    pub gap: Option<(Millis, Millis)>,
    pub live_targets: LiveTargets,
    /// Just before a step: the programs that are spawned during it.
    pub spawns: Vec<Text>,
}

/// The points before each step, and in each gap between two events of it.
pub(super) fn find_injection_points(scenario: &Scenario, trace: &Trace) -> Vec<InjectionPoint> {
    let steps = flatten_steps(scenario);
    let mut outer = scenario.steps.iter().peekable();
    let (mut injection_points, mut live_targets) = (Vec::<InjectionPoint>::new(), LiveTargets::default());
    let (mut current_step, mut now) = (None::<(&Step, Millis)>, 0);
    let mut builtin_tool_calls = FxHashSet::default();
    // These events mark the end of a step, which is not inside a gap.
    let is_in_step = |entry: &&Entry| !matches!(entry.event, Event::StepEnded { .. } | Event::FileContent { .. });
    for Entry { at, event } in trace.entries.iter().filter(is_in_step) {
        let started_step = if let Event::StepStarted { step } = event { Some(steps[*step as usize]) } else { None };
        let next = started_step.and_then(|started_step| outer.next_if(|step| get_tag(step) == get_tag(started_step)));
        let ends_step = next.is_some() || *event == Event::Ending;
        let mut add = |step, gap, live_targets: &LiveTargets| {
            injection_points.push(InjectionPoint {
                step,
                gap,
                live_targets: live_targets.clone_recent_targets(),
                spawns: Vec::new(),
            })
        };
        // The last interval of a `wait` is equivalent to the point after it.
        if let Some((step, start_time)) = current_step.filter(|_| *at > now && !ends_step) {
            let is_host_wait = match event {
                Event::Called { .. } | Event::Message { .. } | Event::TurnEnded { .. } => true,
                Event::Settled { session, call } => builtin_tool_calls.contains(&(session, call)),
                _ => false,
            };
            let weight = if is_host_wait { 1 } else { PLUGIN_GAP_SAMPLING_WEIGHT };
            (0..weight).for_each(|_| add(get_tag(step), Some((now - start_time, at - start_time)), &live_targets));
        }
        if let Event::Called { session, call, tool, .. } = event {
            _ = if Latency::is_tool(tool) {
                builtin_tool_calls.insert((session, call))
            } else {
                builtin_tool_calls.remove(&(session, call))
            };
        }
        now = *at;
        if *event == Event::Ending {
            add(END_STEP_TAG, None, &live_targets);
            break;
        }
        if let Some(step) = next {
            current_step = Some((step, now));
            if !matches!(step.action, Action::Expect(_)) {
                add(get_tag(step), None, &live_targets);
            }
        }
        live_targets.apply_event(event, &steps);
        if let Event::Spawned { program, .. } = event {
            let before = injection_points.iter_mut().rev().find(|point| point.gap.is_none());
            before.into_iter().for_each(|point| point.spawns.push(program.clone()));
        }
    }
    injection_points
}

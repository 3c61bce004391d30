//! The event order of a run, which determines the expectations that still apply to a variation.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::steps::{END_STEP_TAG, StepTag, flatten_steps, get_tag};
use crate::{
    scenario::{Action, Scenario, Step},
    trace::{Entry, Event, Text, Trace},
    verdict::find_expect_targets,
};

#[derive(Default)]
pub(super) struct ScheduleSignature {
    /// The steps that follow a `wait`, in start order.
    timed_steps: Vec<TimedStep>,
    /// The number of timed steps before each progress event. The key is the event's hash and its occurrence number.
    progress_events: FxHashMap<(u64, u32), usize>,
    /// For each timer that fired: the top-level step, and a hash of the timer and its first effect. Sorted.
    timers: Vec<(StepTag, u64)>,
    /// The first top-level step in which a tool timed out.
    first_timeout: Option<StepTag>,
    pub expects: FxHashMap<StepTag, ExpectState>,
}

struct TimedStep {
    step: StepTag,
    /// Whether the step ran while an operation was pending, which it may have interrupted.
    interrupts: bool,
    /// Whether it is an `open`, `turn` or `command` in a branch. A plugin must handle these in any order.
    is_concurrent_work: bool,
}

/// The `command` step that an `expect` is about.
#[derive(Clone, Copy)]
pub(super) struct CommandState {
    pub step: StepTag,
    pub is_error: bool,
    /// Whether it follows a `wait`, so that its response may depend on that delay.
    pub is_timed: bool,
}

/// The state of the run at an `expect` step.
pub(super) struct ExpectState {
    timed_steps: usize,
    /// The session of the last finished turn that it is about, and the step that began that turn.
    pub turn: Option<(Text, Option<StepTag>)>,
    /// The number of model requests in that turn.
    pub request_count: u32,
    pub command: Option<CommandState>,
    /// The keys of `files` that are readable files.
    pub existing_files: Vec<Text>,
}

/// The first point at which a variation's event order diverges from the baseline run.
pub(super) struct DivergencePoint {
    /// The number of timed steps before it in the variation.
    timed_steps: usize,
    step: StepTag,
}

fn compute_hash(parts: impl Hash) -> u64 {
    FxBuildHasher.hash_one(parts)
}

/// Adds to `timed_steps` each step that follows a `wait` with only `expect` steps between, and whether it is in a
/// branch.
fn find_timed_steps(steps: &[Step], in_branch: bool, timed_steps: &mut FxHashMap<StepTag, bool>) {
    let mut follows_wait = false;
    for step in steps {
        if follows_wait {
            timed_steps.insert(get_tag(step), in_branch);
        }
        follows_wait =
            matches!(step.action, Action::Wait(_)) || follows_wait && matches!(step.action, Action::Expect(_));
        if let Action::Together(branches) = &step.action {
            branches.iter().for_each(|branch| find_timed_steps(branch, true, timed_steps));
        }
    }
}

/// Tracks the step that started each session's turns.
#[derive(Default)]
struct TurnTracker<'a> {
    turn_steps_by_session: FxHashMap<&'a str, StepTag>,
    running: FxHashMap<&'a str, Option<StepTag>>,
    finished: FxHashMap<&'a str, (Text, Option<StepTag>)>,
    last: Option<&'a str>,
    /// The number of model requests in each session's running turn, and in its last finished turn.
    request_counts: FxHashMap<&'a str, (u32, u32)>,
}

impl ScheduleSignature {
    pub fn from_trace(scenario: &Scenario, trace: &Trace) -> Self {
        let steps = flatten_steps(scenario);
        let (mut timed_tags, targets) = (FxHashMap::default(), find_expect_targets(scenario));
        let (mut running_commands, mut commands) =
            (FxHashMap::default(), FxHashMap::<Option<&str>, CommandState>::default());
        find_timed_steps(&scenario.steps, false, &mut timed_tags);
        let mut outer = scenario.steps.iter().map(get_tag).peekable();
        let (mut signature, mut turns, mut outer_step) = (Self::default(), TurnTracker::default(), 0);
        let (mut counts, mut programs) = (FxHashMap::<u64, u32>::default(), FxHashMap::default());
        let (mut unresponsive_processes, mut received) = (FxHashSet::default(), FxHashSet::default());
        for (index, Entry { at, event }) in trace.entries.iter().enumerate() {
            match event {
                Event::StepStarted { step: number } => {
                    let step = steps[*number as usize];
                    outer_step = outer.next_if_eq(&get_tag(step)).unwrap_or(outer_step);
                    if let Some(&in_branch) = timed_tags.get(&get_tag(step)) {
                        let has_effect = !matches!(step.action, Action::Expect(_));
                        signature.timed_steps.push(TimedStep {
                            step: get_tag(step),
                            interrupts: has_effect && (in_branch || !unresponsive_processes.is_empty()),
                            is_concurrent_work: in_branch
                                && matches!(
                                    step.action,
                                    Action::Open(_) | Action::Turn(_) | Action::Command(_) | Action::Request(_)
                                ),
                        });
                    }
                    match &step.action {
                        Action::Turn(turn) => _ = turns.turn_steps_by_session.insert(&turn.session, get_tag(step)),
                        Action::Command(command) => {
                            _ = running_commands.insert(command.session.as_str(), get_tag(step))
                        }
                        Action::Expect(expect) => {
                            let target = &targets[number];
                            let session = target.session.or(turns.last);
                            let command_session =
                                target.command.map(|(_, session)| session).or(expect.session.as_deref());
                            let state = ExpectState {
                                timed_steps: signature.timed_steps.len(),
                                turn: session.and_then(|name| turns.finished.get(name)).cloned(),
                                request_count: session
                                    .and_then(|name| turns.request_counts.get(name))
                                    .map_or(0, |counts| counts.1),
                                command: commands.get(&command_session).copied(),
                                existing_files: Vec::new(),
                            };
                            signature.expects.insert(get_tag(step), state);
                        }
                        _ => {}
                    }
                }
                Event::ExpectReached { step, files } => {
                    if let Some(state) = signature.expects.get_mut(&get_tag(steps[*step as usize])) {
                        state.existing_files =
                            files.iter().filter(|(_, text)| text.is_some()).map(|(path, _)| path.clone()).collect();
                    }
                }
                Event::Command { session, is_error, .. } => {
                    if let Some(&step) = running_commands.get(&**session) {
                        let state =
                            CommandState { step, is_error: *is_error, is_timed: timed_tags.contains_key(&step) };
                        commands.extend([(None, state), (Some(&**session), state)]);
                    }
                }
                Event::Request { session, .. } => turns.request_counts.entry(session).or_default().0 += 1,
                Event::TurnStarted { session, .. } => {
                    _ = turns.running.insert(session, turns.turn_steps_by_session.remove(&**session))
                }
                Event::TurnEnded { session, .. } => {
                    turns.finished.insert(session, (session.clone(), turns.running.remove(&**session).flatten()));
                    turns.last = Some(session);
                    let counts = turns.request_counts.entry(session).or_default();
                    *counts = (0, counts.0);
                }
                Event::Spawned { process, program, cwd, .. } => {
                    programs.insert(*process, (program, cwd));
                    unresponsive_processes.insert(*process);
                }
                Event::Exited { process, .. } | Event::InputReceived { process: Some(process) } => {
                    _ = unresponsive_processes.remove(process)
                }
                Event::TimerFired { plugin: None, .. } => _ = signature.first_timeout.get_or_insert(outer_step),
                Event::TimerFired { plugin, delay } => {
                    let effect =
                        trace.entries[index + 1..].iter().find(|next| !matches!(next.event, Event::PathMissing { .. }));
                    let effect = effect.filter(|next| next.at == *at);
                    let effect = effect.and_then(|next| hash_progress_event(&next.event, &programs));
                    signature.timers.push((outer_step, compute_hash((plugin, delay, effect))));
                }
                Event::Ending => outer_step = END_STEP_TAG,
                _ => {}
            }
            // The chunks of one response count as one progress event.
            let is_continuation_chunk =
                matches!(event, Event::InputReceived { process } if !received.insert((*process, *at)));
            if let Some(kind) = hash_progress_event(event, &programs).filter(|_| !is_continuation_chunk) {
                let count = counts.entry(kind).or_default();
                *count += 1;
                signature.progress_events.insert((kind, *count), signature.timed_steps.len());
            }
        }
        signature.timers.sort_unstable();
        signature
    }

    /// Finds the first step at which timeouts differ between the runs, and the first timed step that was reordered.
    /// With `ignores_concurrent_work`, a reordered `open`, `turn` or `command` of a branch is no divergence.
    pub fn find_divergence(&self, other: &Self, ignores_concurrent_work: bool) -> DivergencePoint {
        let same = std::iter::zip(&self.timers, &other.timers).take_while(|(one, other)| one == other).count();
        let timers = [self, other].into_iter().filter_map(|signature| Some(signature.timers.get(same)?.0));
        let step = timers.chain(self.first_timeout).chain(other.first_timeout).min().unwrap_or(END_STEP_TAG);

        // For each run, the indices of the timed steps that are compared.
        let [own_indices, other_indices] = [self, other].map(|signature| {
            let is_step_compared =
                |index: &usize| !(ignores_concurrent_work && signature.timed_steps[*index].is_concurrent_work);
            Vec::from_iter((0..signature.timed_steps.len()).filter(is_step_compared))
        });
        let pairs = || {
            std::iter::zip(&own_indices, &other_indices)
                .map(|(own, index)| (&self.timed_steps[*own], &other.timed_steps[*index]))
        };
        let count_compared_steps = |indices: &[usize], count: usize| indices.partition_point(|&index| index < count);
        let mut matching_step_count = pairs().take_while(|(one, other)| one.step == other.step).count();
        // A progress event that only one run has may be the bug itself, unless a timed step could have prevented it.
        let mut first_unmatched_index = usize::MAX;
        let runs = [(self, &own_indices), (other, &other_indices)];
        for ((one, indices), (another, another_indices)) in [(runs[0], runs[1]), (runs[1], runs[0])] {
            for (progress_event, &count) in &one.progress_events {
                let before = count_compared_steps(indices, count);
                match another.progress_events.get(progress_event) {
                    Some(&count) if count_compared_steps(another_indices, count) != before => {
                        matching_step_count = matching_step_count.min(before)
                    }
                    Some(_) => {}
                    None => first_unmatched_index = first_unmatched_index.min(before),
                }
            }
        }
        let mut remaining_pairs = pairs().enumerate().skip(first_unmatched_index);
        let interruption = remaining_pairs.find(|(_, (one, other))| one.interrupts || other.interrupts);
        let matching_step_count = interruption.map_or(matching_step_count, |(index, _)| index.min(matching_step_count));
        DivergencePoint {
            timed_steps: other_indices.get(matching_step_count).copied().unwrap_or(other.timed_steps.len()),
            step,
        }
    }
}

impl DivergencePoint {
    pub fn precedes_divergence(&self, expect: StepTag, reached: &ExpectState) -> bool {
        expect < self.step && reached.timed_steps <= self.timed_steps
    }
}

/// Returns a hash that identifies `event` across runs, or `None` if it is not a progress event.
fn hash_progress_event(event: &Event, programs: &FxHashMap<u32, (&Text, &Text)>) -> Option<u64> {
    let kind = std::mem::discriminant(event);
    Some(match event {
        Event::Opened { session, .. }
        | Event::Closed { session }
        | Event::TurnStarted { session, .. }
        | Event::Request { session, .. }
        | Event::TurnEnded { session, .. }
        | Event::Command { session, .. } => compute_hash((kind, session)),
        Event::Dispatched { session, call } | Event::Settled { session, call } => compute_hash((kind, session, call)),
        Event::Spawned { process, .. } | Event::Exited { process, .. } => compute_hash((kind, programs.get(process))),
        Event::InputReceived { process } => compute_hash((kind, process.and_then(|process| programs.get(&process)))),
        _ => return None,
    })
}

//! The fault kinds, and the generator that chooses where to inject them.

use rand::{
    RngExt,
    seq::{IndexedRandom, IteratorRandom},
};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    live_targets::{InjectionPoint, LiveTargets},
    steps::{INJECTED_STEP_TAG, StepTag, flatten_steps, get_tag, prepend_wait},
};
use crate::{
    scenario::{Action, Fault, FaultTarget, Open, Processes, Reload, Restart, Scenario, Step, StepIterator, Turn},
    trace::{Event, Millis, Trace},
};

pub(super) const FILE_ERRORS: [&str; 3] = ["EIO", "EACCES", "EMFILE"];
const SPAWN_ERROR: &str = "EAGAIN";
/// The maximum number of injection points sampled for one fault.
const MAX_SAMPLE_ATTEMPTS: usize = 12;

/// A kind of injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Cancel,
    Close,
    ExtraSession,
    Reload,
    Kill,
    Freeze,
    FailedSpawn,
    FileError,
    ModelError,
    Crash,
}

impl FaultKind {
    pub const ALL: [Self; 10] = [
        Self::Cancel,
        Self::Close,
        Self::ExtraSession,
        Self::Reload,
        Self::Kill,
        Self::Freeze,
        Self::FailedSpawn,
        Self::FileError,
        Self::ModelError,
        Self::Crash,
    ];

    /// The sampling weight. It is higher for kinds that must hit a narrow time window to expose a bug.
    fn weight(self) -> u32 {
        match self {
            Self::Reload | Self::ExtraSession | Self::Crash => 4,
            Self::Cancel | Self::Close | Self::Kill | Self::FileError => 2,
            Self::Freeze | Self::FailedSpawn | Self::ModelError => 1,
        }
    }

    /// Whether it makes an operation fail, as opposed to being an action of the user.
    pub(super) fn is_failure(self) -> bool {
        !matches!(self, Self::Cancel | Self::Close | Self::ExtraSession | Self::Reload)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Close => "close",
            Self::ExtraSession => "extra session",
            Self::Reload => "reload",
            Self::Kill => "kill",
            Self::Freeze => "freeze",
            Self::FailedSpawn => "failed spawn",
            Self::FileError => "file error",
            Self::ModelError => "model error",
            Self::Crash => "crash",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct InjectedFault {
    pub kind: FaultKind,
    /// A top-level step, or the turn for a model error.
    pub step: StepTag,
    pub when: InjectionTime,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum InjectionTime {
    Before,
    /// In a concurrent branch, this long after the step starts.
    During(Millis),
    /// Instead of the turn's reply at this index.
    Reply(usize),
}

impl InjectedFault {
    /// Whether this is a crash that takes the position of one of the `restart` steps among `steps`.
    pub fn replaces_restart(&self, steps: &[Step]) -> bool {
        let is_replaced_restart = |step: &Step| get_tag(step) == self.step && matches!(step.action, Action::Restart(_));
        self.kind == FaultKind::Crash && steps.iter().any(is_replaced_restart)
    }

    pub fn action(&self) -> Option<&Action> {
        self.steps.first().map(|step| &step.action)
    }
}

/// Generates faults for `scenario` from the injection points of its baseline run.
pub(super) struct FaultGenerator<'a> {
    pub scenario: &'a Scenario,
    pub injection_points: &'a [InjectionPoint],
    pub rng: &'a mut ChaCha8Rng,
}

impl<'a> FaultGenerator<'a> {
    pub fn generate(&mut self, kinds: &[FaultKind]) -> Vec<InjectedFault> {
        let has_processes = self
            .injection_points
            .iter()
            .any(|point| !point.live_targets.processes.is_empty() || !point.spawns.is_empty());
        let is_fault_kind_applicable = |kind: &FaultKind| {
            has_processes || !matches!(kind, FaultKind::Kill | FaultKind::Freeze | FaultKind::FailedSpawn)
        };
        // Swarm testing: with some kinds disabled, the others occur often enough to interact.
        let enabled_kinds: Vec<FaultKind> =
            kinds.iter().copied().filter(is_fault_kind_applicable).filter(|_| self.rng.random_bool(0.5)).collect();
        let count = *[1, 1, 1, 2, 2, 2, 3, 4].choose(self.rng).expect("not empty");
        let (mut faults, mut last) = (Vec::new(), None);
        for _ in 0..count {
            let Ok(&kind) = enabled_kinds.choose_weighted(self.rng, |kind| kind.weight()) else { break };
            for _ in 0..MAX_SAMPLE_ATTEMPTS {
                // A fault soon after another can hit a wait that the baseline run does not have.
                let previous_fault = last.filter(|_| self.rng.random_bool(0.35));
                let Some((point, when)) = previous_fault
                    .map(|last| self.choose_time_after_fault(last))
                    .or_else(|| self.choose_injection_point(kind))
                else {
                    break;
                };
                if let Some(fault) = self.build_fault(kind, point, when, &faults) {
                    faults.push(fault);
                    last = Some((point, when));
                    break;
                }
            }
        }
        faults
    }

    fn choose_injection_point(&mut self, kind: FaultKind) -> Option<(&'a InjectionPoint, InjectionTime)> {
        let prefers_time_between_events = self.rng.random_bool(0.7);
        let is_point_eligible = |point: &&InjectionPoint| match kind {
            FaultKind::FailedSpawn if prefers_time_between_events => !point.spawns.is_empty(),
            FaultKind::FailedSpawn | FaultKind::FileError => true,
            _ => point.gap.is_some() == prefers_time_between_events,
        };
        let mut sampled_points = (0..MAX_SAMPLE_ATTEMPTS).filter_map(|_| self.injection_points.choose(self.rng));
        let point = sampled_points.find(is_point_eligible).or_else(|| self.injection_points.choose(self.rng))?;
        let when = point.gap.map_or(InjectionTime::Before, |(from, to)| {
            let time_in_interval = self.rng.random_range(from..=to);
            InjectionTime::During(
                *[from, (from + 1).min(to), time_in_interval, time_in_interval, time_in_interval]
                    .choose(self.rng)
                    .expect("not empty"),
            )
        });
        Some((point, when))
    }

    fn choose_time_after_fault(
        &mut self,
        (point, when): (&'a InjectionPoint, InjectionTime),
    ) -> (&'a InjectionPoint, InjectionTime) {
        let start_time = if let InjectionTime::During(delay) = when { delay } else { 0 };
        (point, InjectionTime::During(start_time + self.random_delay()))
    }

    /// Returns a random delay on the scale of one of the run's waits.
    fn random_delay(&mut self) -> Millis {
        let gap = (0..MAX_SAMPLE_ATTEMPTS)
            .find_map(|_| self.injection_points.choose(self.rng)?.gap)
            .map_or(10, |(from, to)| to - from);
        if self.rng.random_bool(0.25) { self.rng.random_range(0..=1) } else { self.rng.random_range(0..=gap) }
    }

    fn build_fault(
        &mut self,
        kind: FaultKind,
        point: &InjectionPoint,
        when: InjectionTime,
        others: &[InjectedFault],
    ) -> Option<InjectedFault> {
        let LiveTargets { plugins, sessions, sessions_in_turn, processes } = &point.live_targets;
        let action = match kind {
            FaultKind::Cancel => Action::Cancel(sessions_in_turn.iter().choose(self.rng)?.to_string()),
            FaultKind::Close => Action::Close(sessions.iter().choose(self.rng)?.to_string()),
            FaultKind::Reload if self.changes_plugins(point.step, others) => return None,
            FaultKind::Reload => {
                let id = plugins.iter().choose(self.rng)?.to_string();
                Action::Reload(Reload { id, config: None, fresh: self.rng.random_bool(0.25) })
            }
            FaultKind::Kill | FaultKind::Freeze => {
                let (program, cwd) = processes.values().choose(self.rng)?;
                let has_multiple_instances = processes.values().filter(|(other, _)| other == program).count() > 1;
                let target =
                    Processes { program: program.to_string(), cwd: has_multiple_instances.then(|| cwd.to_string()) };
                if kind == FaultKind::Kill { Action::Kill(target) } else { Action::Freeze(target) }
            }
            FaultKind::FailedSpawn => {
                let programs = point.spawns.iter().chain(processes.values().map(|(program, _)| program));
                let program = programs.choose(self.rng)?.to_string();
                self.build_fail_action(FaultTarget::Spawn(program), SPAWN_ERROR)
            }
            FaultKind::FileError => {
                let original = self.scenario.files.keys().map(String::as_str).choose(self.rng);
                let path = *["/ws", "/ws", "~", original.unwrap_or("/ws")].choose(self.rng)?;
                let code = *FILE_ERRORS.choose(self.rng)?;
                self.build_fail_action(FaultTarget::File(path.to_owned()), code)
            }
            FaultKind::Crash if others.iter().any(|other| other.kind == kind) => return None,
            FaultKind::Crash => return self.build_crash(point, when),
            FaultKind::ExtraSession => {
                return Some(InjectedFault {
                    kind,
                    step: point.step,
                    when,
                    steps: self.build_extra_session(point, others.len())?,
                });
            }
            FaultKind::ModelError => {
                let (step, turn) = self.turns().choose(self.rng)?;
                let when = InjectionTime::Reply(self.rng.random_range(0..=turn.replies.len()));
                return Some(InjectedFault { kind, step, when, steps: Vec::new() });
            }
        };
        Some(InjectedFault { kind, step: point.step, when, steps: vec![action.into()] })
    }

    /// Builds an abrupt restart. Half of the time it replaces one of the scenario's own restarts, if there is one.
    fn build_crash(&mut self, point: &InjectionPoint, when: InjectionTime) -> Option<InjectedFault> {
        let restarts = self.scenario.steps.iter().filter(|step| matches!(step.action, Action::Restart(_)));
        let replaced = restarts.map(get_tag).choose(self.rng).filter(|_| self.rng.random_bool(0.5));
        let (step, when) = replaced.map_or((point.step, when), |step| (step, InjectionTime::Before));
        // A restart drops the rest of the step that it interrupts, on which the later steps must not depend.
        let is_interruptible = |action: &Action| {
            matches!(action, Action::Turn(_) | Action::Command(_) | Action::Wait(_) | Action::Together(_))
        };
        let original = self.scenario.steps.iter().filter(|original| get_tag(original) == step);
        let mut interrupted = original.map(std::slice::from_ref).flat_map(StepIterator::new);
        let steps = vec![Action::Restart(Restart { abrupt: true }).into()];
        (when == InjectionTime::Before || interrupted.all(|step| is_interruptible(&step.action)))
            .then_some(InjectedFault { kind: FaultKind::Crash, step, when, steps })
    }

    fn build_fail_action(&mut self, target: FaultTarget, code: &str) -> Action {
        let lasts = *[1, 10, 100, 1000, 5000].choose(self.rng).expect("not empty");
        Action::Fail(Fault { target, code: code.to_owned(), lasts })
    }

    /// DSH's loader makes one change at a time.
    fn changes_plugins(&self, step: StepTag, others: &[InjectedFault]) -> bool {
        let original =
            self.scenario.steps.iter().filter(|original| get_tag(original) == step).map(std::slice::from_ref);
        let added = others.iter().filter(|other| other.step == step).map(|other| &other.steps[..]);
        let mut steps = original.chain(added).flat_map(StepIterator::new);
        steps.any(|step| matches!(step.action, Action::Load(_) | Action::Unload(_) | Action::Reload(_)))
    }

    fn turns(&self) -> impl Iterator<Item = (StepTag, &'a Turn)> + use<'a> {
        StepIterator::new(&self.scenario.steps).filter_map(|step| match &step.action {
            Action::Turn(turn) => Some((get_tag(step), turn)),
            _ => None,
        })
    }

    /// Builds the steps of a session that copies one of the scenario's, may repeat its nearest turn, and then closes.
    fn build_extra_session(&mut self, point: &InjectionPoint, number: usize) -> Option<Vec<Step>> {
        let open_steps = StepIterator::new(&self.scenario.steps).filter_map(|step| match &step.action {
            Action::Open(open) => Some(open),
            _ => None,
        });
        let template = open_steps.clone().choose(self.rng).cloned().unwrap_or_default();
        let mut session = if number == 0 { "extra".to_owned() } else { format!("extra{}", number + 1) };
        while open_steps.clone().any(|open| open.session == session) {
            session.push('x');
        }
        let parent = point.live_targets.sessions.iter().choose(self.rng).filter(|_| self.rng.random_bool(0.2));
        let turns = self.turns().filter(|(_, turn)| turn.session == template.session);
        let turn = turns.min_by_key(|(step, _)| step.abs_diff(point.step)).map(|(_, turn)| turn.clone());

        let open = Open { session: session.clone(), parent: parent.map(ToString::to_string), ..template };
        let mut session_steps: Vec<Step> = vec![Action::Open(open).into()];
        if self.rng.random_bool(0.7) {
            session_steps.push(Action::Turn(Turn { session: session.clone(), ..turn.unwrap_or_default() }).into());
        }
        let close = Step::from(Action::Close(session));
        Some(if self.rng.random_bool(0.3) {
            vec![Action::Together(vec![session_steps, prepend_wait(self.random_delay(), [close])]).into()]
        } else {
            session_steps.into_iter().chain([close]).collect()
        })
    }
}

/// Returns the kinds of `faults` that had a target in `trace`.
pub(super) fn list_injected_kinds(faults: &[InjectedFault], scenario: &Scenario, trace: &Trace) -> Vec<FaultKind> {
    let (steps, mut live_targets, mut kinds) = (flatten_steps(scenario), LiveTargets::default(), Vec::new());
    let is_running = |live_targets: &LiveTargets, target: &Processes| {
        live_targets.processes.values().any(|(program, _)| **program == *target.program)
    };
    // By session: whether its latest `turn` step has an injected error.
    let mut expects_model_error = FxHashMap::default();
    for entry in &trace.entries {
        kinds.extend(match &entry.event {
            Event::StepStarted { step } if get_tag(steps[*step as usize]) == INJECTED_STEP_TAG => {
                match &steps[*step as usize].action {
                    Action::Cancel(session) if live_targets.sessions_in_turn.contains(session.as_str()) => {
                        Some(FaultKind::Cancel)
                    }
                    close @ Action::Close(session) if faults.iter().any(|other| other.action() == Some(close)) => {
                        live_targets.sessions.contains(session.as_str()).then_some(FaultKind::Close)
                    }
                    Action::Open(_) => Some(FaultKind::ExtraSession),
                    Action::Reload(_) => Some(FaultKind::Reload),
                    Action::Kill(target) if is_running(&live_targets, target) => Some(FaultKind::Kill),
                    Action::Freeze(target) if is_running(&live_targets, target) => Some(FaultKind::Freeze),
                    _ => None,
                }
            }
            Event::SpawnFailed { code, .. } if **code == *SPAWN_ERROR => Some(FaultKind::FailedSpawn),
            Event::Restarted => Some(FaultKind::Crash),
            Event::FileFailed { .. } => Some(FaultKind::FileError),
            Event::StepStarted { step } => {
                let step = steps[*step as usize];
                if let Action::Turn(turn) = &step.action {
                    let is_model_error_at_step =
                        |fault: &InjectedFault| fault.kind == FaultKind::ModelError && fault.step == get_tag(step);
                    expects_model_error.insert(turn.session.as_str(), faults.iter().any(is_model_error_at_step));
                }
                None
            }
            Event::TurnEnded { session, reason, .. } if &**reason == "error" => {
                (expects_model_error.get(&**session) == Some(&true)).then_some(FaultKind::ModelError)
            }
            _ => None,
        });
        live_targets.apply_event(&entry.event, &steps);
    }
    FaultKind::ALL
        .into_iter()
        .filter(|kind| kinds.contains(kind) && faults.iter().any(|fault| fault.kind == *kind))
        .collect()
}

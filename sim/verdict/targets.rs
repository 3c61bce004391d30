//! Determines which `turn` and `command` step each `expect` step is about.

use rustc_hash::FxHashMap;

use crate::scenario::{Action, Scenario, Step};

/// A step's number and session.
pub(crate) type SessionStep<'a> = (u32, &'a str);

#[derive(Clone, Copy, Default)]
pub(crate) struct ExpectTarget<'a> {
    /// In a branch of `together`, the `expect` reads only the outcomes of `turn` and `command`.
    pub is_in_branch: bool,
    /// The `session` key; or in a branch, the session of its last `turn` or `open` step.
    pub session: Option<&'a str>,
    /// The last `turn` step before the `expect`, not counting other branches.
    pub turn: Option<SessionStep<'a>>,
    pub command: Option<SessionStep<'a>>,
    /// The last `request` step before the `expect`, unless a whole `together` is between them.
    pub request: Option<u32>,
}

/// The last step of one kind, overall and for each session.
#[derive(Clone, Default)]
struct LastSteps<'a> {
    last_in_any_session: Option<SessionStep<'a>>,
    by_session: FxHashMap<&'a str, u32>,
}

impl<'a> LastSteps<'a> {
    fn insert(&mut self, number: u32, session: &'a str) {
        self.last_in_any_session = Some((number, session));
        self.by_session.insert(session, number);
    }

    fn find(&self, session: Option<&'a str>) -> Option<SessionStep<'a>> {
        session.map_or(self.last_in_any_session, |session| Some((*self.by_session.get(session)?, session)))
    }
}

/// Returns the target of each `expect` step, by step number.
pub(crate) fn find_expect_targets(scenario: &Scenario) -> FxHashMap<u32, ExpectTarget<'_>> {
    let mut targets = FxHashMap::default();
    visit_branch(&scenario.steps, &mut 0, None, &mut targets);
    targets
}

/// `outer` is the state of the enclosing steps at the start of a branch, and `None` at the top level.
fn visit_branch<'a>(
    steps: &'a [Step],
    next_number: &mut u32,
    outer: Option<ExpectTarget<'a>>,
    targets: &mut FxHashMap<u32, ExpectTarget<'a>>,
) {
    let (is_in_branch, mut session) = (outer.is_some(), outer.and_then(|outer| outer.session));
    let mut turns = LastSteps { last_in_any_session: outer.and_then(|outer| outer.turn), ..LastSteps::default() };
    let mut commands = LastSteps { last_in_any_session: outer.and_then(|outer| outer.command), ..LastSteps::default() };
    let mut request = outer.and_then(|outer| outer.request);
    for step in steps {
        let number = std::mem::replace(next_number, *next_number + 1);
        match &step.action {
            // The turns of the enclosing steps are not those of a session that the branch opens.
            Action::Open(open) if is_in_branch && turns.by_session.is_empty() => {
                (session, turns.last_in_any_session) = (Some(open.session.as_str()), None);
            }
            Action::Turn(turn) => {
                session = Some(&turn.session);
                turns.insert(number, &turn.session);
            }
            Action::Command(command) => commands.insert(number, &command.session),
            Action::Request(_) => request = Some(number),
            Action::Expect(expect) => {
                let named = expect.session.as_deref();
                let (turn, command) = (turns.find(named), commands.find(named));
                let session = named.or(session.filter(|_| is_in_branch));
                targets.insert(number, ExpectTarget { is_in_branch, session, turn, command, request });
            }
            Action::Together(branches) => {
                let state = ExpectTarget {
                    is_in_branch,
                    session,
                    turn: turns.last_in_any_session,
                    command: commands.last_in_any_session,
                    request,
                };
                branches.iter().for_each(|branch| visit_branch(branch, next_number, Some(state), targets));
                (session, turns, commands, request) = Default::default();
            }
            _ => {}
        }
    }
}

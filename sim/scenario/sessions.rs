//! Tracks the open sessions at each step, to fill in omitted `session` keys and reject invalid ones.

use indexmap::{IndexMap, IndexSet};

use super::{
    Action, Span, Step, StepIterator,
    reader::{Reader, quote_text},
    suggest::format_choices,
};

/// The session of an `open` that names none.
const DEFAULT_SESSION: &str = "main";

pub(super) fn resolve_sessions(steps: &mut [Step], reader: &mut Reader) {
    SessionTracker {
        reader,
        known: IndexSet::new(),
        open: IndexSet::new(),
        changes: Vec::new(),
        concurrent_scopes: Vec::new(),
    }
    .check_branch(steps);
}

struct SessionTracker<'a, 'r> {
    reader: &'a mut Reader<'r>,
    known: IndexSet<String>,
    open: IndexSet<String>,
    /// The log of opens (true) and closes (false), used to undo one branch's changes before the next is checked.
    changes: Vec<(String, bool)>,
    /// One for each `together` around the present step.
    concurrent_scopes: Vec<ConcurrentScope>,
}

/// The branches of a `together` that open or close each session, and the present branch.
struct ConcurrentScope {
    branches: IndexMap<String, Vec<usize>>,
    branch: usize,
}

impl ConcurrentScope {
    fn is_changed_by_other_branch(&self, session: &str) -> bool {
        self.branches.get(session).is_some_and(|branches| branches.iter().any(|&branch| branch != self.branch))
    }
}

impl SessionTracker<'_, '_> {
    fn check_branch(&mut self, steps: &mut [Step]) {
        for Step { place: span, action } in steps {
            if self.reader.is_error_limit_reached() {
                return;
            }
            match action {
                Action::Open(open) => {
                    if open.session.is_empty() {
                        open.session = DEFAULT_SESSION.to_owned();
                    }
                    if let Some(parent) = &mut open.parent {
                        self.require_open_session(parent, *span);
                    }
                    if self.open.contains(&open.session) && !self.is_changed_concurrently(&open.session) {
                        self.report(&open.session, *span, "is already open", None);
                    }
                    self.known.insert(open.session.clone());
                    self.record_session_change(&open.session, true);
                }
                Action::Close(session) => {
                    self.require_open_session(session, *span);
                    self.record_session_change(session, false);
                }
                Action::Expect(expect) => {
                    expect.session.iter().for_each(|session| _ = self.require_declared_session(session, *span));
                }
                Action::Together(branches) => self.check_together_step(branches),
                other => other.session_mut().into_iter().for_each(|session| self.require_open_session(session, *span)),
            }
        }
    }

    fn check_together_step(&mut self, branches: &mut [Vec<Step>]) {
        let mut scope = ConcurrentScope { branches: IndexMap::new(), branch: 0 };
        for (branch, steps) in branches.iter().enumerate() {
            for step in StepIterator::new(steps) {
                let session = match &step.action {
                    Action::Open(open) if open.session.is_empty() => DEFAULT_SESSION,
                    Action::Open(open) => &open.session,
                    Action::Close(session) if !session.is_empty() => session,
                    _ => continue,
                };
                scope.branches.entry(session.to_owned()).or_default().push(branch);
            }
        }
        let depth = self.concurrent_scopes.len();
        self.concurrent_scopes.push(scope);
        let (change_count, mut all_changes) = (self.changes.len(), Vec::new());
        for (branch, steps) in branches.iter_mut().enumerate() {
            self.concurrent_scopes[depth].branch = branch;
            self.check_branch(steps);
            let changes = self.changes.split_off(change_count);
            changes.iter().rev().for_each(|(session, opened)| _ = self.set_session_open(session, !opened));
            all_changes.extend(changes);
        }
        self.concurrent_scopes.pop();
        all_changes.iter().for_each(|(session, opened)| self.record_session_change(session, *opened));
    }

    /// Returns whether the state of `session` changed.
    fn set_session_open(&mut self, session: &str, open: bool) -> bool {
        if open { self.open.insert(session.to_owned()) } else { self.open.swap_remove(session) }
    }

    fn record_session_change(&mut self, session: &str, open: bool) {
        // A branch may close what another branch opens.
        if !open && !self.open.contains(session) && self.is_changed_concurrently(session) {
            self.record_session_change(session, true);
        }
        if self.set_session_open(session, open) {
            self.changes.push((session.to_owned(), open));
        }
    }

    /// Whether a concurrent branch opens or closes `session`, so that its state is known only at run time.
    fn is_changed_concurrently(&self, session: &str) -> bool {
        self.concurrent_scopes.iter().any(|scope| scope.is_changed_by_other_branch(session))
    }

    fn require_declared_session(&mut self, session: &str, span: Span) -> bool {
        let is_known = self.known.contains(session) || self.is_changed_concurrently(session);
        if !is_known {
            let help = format_choices(session, "sessions so far", self.known.iter().map(String::as_str));
            self.report(session, span, "has not been opened", Some(help));
        }
        is_known
    }

    fn require_open_session(&mut self, session: &mut String, span: Span) {
        if session.is_empty() {
            *session = self.infer_session(span).unwrap_or_default();
        } else if self.require_declared_session(session, span)
            && !self.open.contains(session)
            && !self.is_changed_concurrently(session)
        {
            self.report(session, span, "is already closed", None);
        }
    }

    fn infer_session(&mut self, span: Span) -> Option<String> {
        let mut candidates: Vec<&str> = self.open.iter().take(4).map(String::as_str).collect();
        if candidates.is_empty() {
            let concurrent_scopes = self
                .concurrent_scopes
                .iter()
                .flat_map(|scope| scope.branches.keys().filter(|name| scope.is_changed_by_other_branch(name)));
            candidates = concurrent_scopes.take(4).map(String::as_str).collect::<IndexSet<_>>().into_iter().collect();
        }
        let (message, help) = match candidates[..] {
            [only] => return Some(only.to_owned()),
            [] => ("no session is open at this step", "add `open: {session: a}` before it".to_owned()),
            _ => (
                "several sessions are open, so this step must name its `session`",
                format!("for instance {}", candidates.join(" or ")),
            ),
        };
        self.reader.reject_with_help(span, message, help)
    }

    fn report(&mut self, session: &str, step: Span, problem: &str, help: Option<String>) {
        self.reader.report(
            self.reader.find_name_span(session, step),
            format!("session {} {problem}", quote_text(session)),
            help,
        );
    }
}

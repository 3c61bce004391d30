//! Bugs that tests inject into the model to verify that `conform` detects them. Debug builds only.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedBug {
    /// The pool has one slot too many.
    Cap,
    /// Results are logged as their calls end.
    CommitOrder,
    /// A copy of `grep` or `glob` also gets a spill file.
    SpillIdentity,
}

thread_local! {
    static INJECTED_BUG: Cell<Option<InjectedBug>> = const { Cell::new(None) };
}

impl InjectedBug {
    /// Injects this bug into the runs that `body` executes on this thread.
    #[cfg(debug_assertions)]
    #[cfg(test)]
    pub fn inject_during<T>(self, body: impl FnOnce() -> T) -> T {
        INJECTED_BUG.set(Some(self));
        let outcome = body();
        INJECTED_BUG.set(None);
        outcome
    }

    pub(super) fn is_injected(self) -> bool {
        cfg!(debug_assertions) && INJECTED_BUG.get() == Some(self)
    }
}

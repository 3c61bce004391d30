//! Virtual time and the event queue.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::Future,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use crate::trace::Millis;

/// When every run begins: 2026-01-01T00:00:00Z, in milliseconds since 1970.
pub const START_UNIX_MS: u64 = 1_767_225_600_000;

/// The order of entries with the same deadline, modelled on Node's event loop. Scenario steps run last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// As soon as the microtask queue is empty.
    Drained,
    Timer,
    Io,
    Immediate,
    Script,
}

/// The key of a queue entry. Entries run in key order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey {
    pub due: Millis,
    phase: Phase,
    sequence: u64,
}

/// A point in the run, used to test whether a later entry may be caused by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint(u64);

type Callback = Box<dyn FnOnce()>;

#[derive(Default)]
pub struct Clock {
    now: Cell<Millis>,
    pub(super) next_sequence: Cell<u64>,
    /// The latest checkpoint among the causes of the running entry. An entry inherits it from the code that scheduled
    /// it.
    latest_checkpoint: Cell<Checkpoint>,
    queue: RefCell<BTreeMap<TimerKey, (Checkpoint, Callback)>>,
}

impl Clock {
    pub fn now(&self) -> Millis {
        self.now.get()
    }

    /// The value of `Date.now()`.
    pub fn unix_millis(&self) -> u64 {
        START_UNIX_MS.saturating_add(self.now())
    }

    pub fn schedule(&self, delay: Millis, phase: Phase, callback: impl FnOnce() + 'static) -> TimerKey {
        let sequence = self.next_sequence.replace(self.next_sequence.get() + 1);
        let timer_key = TimerKey { due: self.now().saturating_add(delay), phase, sequence };
        self.queue.borrow_mut().insert(timer_key, (self.latest_checkpoint.get(), Box::new(callback)));
        timer_key
    }

    pub fn create_checkpoint(&self) -> Checkpoint {
        self.next_sequence.set(self.next_sequence.get() + 1);
        self.latest_checkpoint.set(Checkpoint(self.next_sequence.get()));
        self.latest_checkpoint.get()
    }

    /// Returns false if the running entry was scheduled before `checkpoint` and independently of it.
    pub fn may_be_caused_by(&self, checkpoint: Checkpoint) -> bool {
        self.latest_checkpoint.get() >= checkpoint
    }

    pub fn cancel(&self, timer_key: TimerKey) {
        // Dropped after the borrow ends, since an action may own other sleeps.
        let _callback = self.queue.borrow_mut().remove(&timer_key);
    }

    /// Removes the next entry, advances the time to its deadline, and returns its callback.
    pub fn pop(&self) -> Option<Callback> {
        let (timer_key, (latest_checkpoint, callback)) = self.queue.borrow_mut().pop_first()?;
        self.latest_checkpoint.set(latest_checkpoint);
        self.now.set(self.now().max(timer_key.due));
        Some(callback)
    }

    /// Advances the time by `duration` without running entries, as a synchronous call does. Entries that become due run
    /// late.
    pub fn block_for(&self, duration: Millis) {
        self.now.set(self.now().saturating_add(duration));
    }

    /// Schedules the wake-up immediately, not on the first poll. Dropping the future cancels it.
    pub fn sleep(self: &Rc<Self>, delay: Millis, phase: Phase) -> Sleep {
        let state = Rc::new(SleepState::default());
        let shared_state = state.clone();
        let timer_key = self.schedule(delay, phase, move || {
            shared_state.has_fired.set(true);
            if let Some(waker) = shared_state.waker.take() {
                waker.wake();
            }
        });
        Sleep { clock: self.clone(), timer_key, state }
    }

    /// Drops every pending callback.
    pub fn clear(&self) {
        drop(self.queue.take());
    }
}

#[derive(Default)]
struct SleepState {
    has_fired: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

pub struct Sleep {
    clock: Rc<Clock>,
    timer_key: TimerKey,
    state: Rc<SleepState>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.state.has_fired.get() {
            return Poll::Ready(());
        }
        self.state.waker.set(Some(cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if !self.state.has_fired.get() {
            self.clock.cancel(self.timer_key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_run_by_deadline_then_phase_then_sequence() {
        let clock = Clock::default();
        let call_order = Rc::new(RefCell::new(String::new()));
        let entries = [
            ('d', 5, Phase::Timer),
            ('c', 1, Phase::Script),
            ('a', 1, Phase::Io),
            ('x', 1, Phase::Io),
            ('b', 1, Phase::Io),
        ];
        let timer_keys = entries.map(|(name, delay, phase)| {
            let call_order = call_order.clone();
            clock.schedule(delay, phase, move || call_order.borrow_mut().push(name))
        });
        clock.cancel(timer_keys[3]);
        while let Some(callback) = clock.pop() {
            callback();
        }
        assert_eq!((call_order.borrow().as_str(), clock.now()), ("abcd", 5));
    }
}

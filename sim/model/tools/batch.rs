//! Schedules a batch of calls: a pool between exclusive calls, with results committed in call order.

use std::{cell::Cell, collections::VecDeque, future::poll_fn, pin::pin, rc::Rc};

use tokio::sync::Notify;

use super::{
    Exec, PendingResult, PreparedCall, ToolResult,
    call_trace::dispatch_and_record,
    pipeline::{classify_concurrency, finish, prepare},
};
use crate::{
    engine::{JsResult, Signal, spawn, yield_microtasks},
    hosts::Feature,
    model::{InjectedBug, kernel::has_feature},
};

/// Receives each call of a batch as it starts, and then its result, both in call order.
pub trait BatchLog {
    type Entry;

    fn log_call(&mut self, exec: &Exec) -> JsResult<Self::Entry>;
    fn log_result(&mut self, exec: &Exec, entry: Self::Entry, tool_result: &ToolResult) -> JsResult<()>;
}

/// A call whose result is not yet logged.
struct StartedCall {
    exec: Rc<Exec>,
    pending_result: Cell<Option<PendingResult>>,
}

/// Counts settled dispatches whose pool slots are not yet released.
#[derive(Default)]
struct SettledCalls {
    count: Cell<usize>,
    settled_count_notify: Notify,
}

struct Batch<'a, L: BatchLog> {
    log: &'a mut L,
    signal: &'a Signal,
    max_parallel: usize,
    pending_calls: VecDeque<Rc<Exec>>,
    started: VecDeque<(Rc<StartedCall>, L::Entry)>,
    in_flight: usize,
    settled: Rc<SettledCalls>,
}

pub async fn run_batch(
    calls: VecDeque<Rc<Exec>>,
    signal: &Signal,
    max_parallel: usize,
    log: &mut impl BatchLog,
) -> JsResult<()> {
    let (started, in_flight, settled) = Default::default();
    let mut batch = Batch { log, signal, max_parallel, pending_calls: calls, started, in_flight, settled };
    while !batch.pending_calls.is_empty() && !signal.is_aborted() {
        let group_result = batch.run_call_group().await;
        yield_microtasks(1).await;
        if let Err(thrown) = group_result {
            while batch.in_flight > 0 {
                batch.wait_for_free_slot().await;
            }
            return Err(thrown);
        }
    }
    batch.skip_remaining_calls()
}

impl<L: BatchLog> Batch<'_, L> {
    /// Runs one exclusive call, or parallel ones up to the next exclusive one.
    async fn run_call_group(&mut self) -> JsResult<()> {
        let is_parallel = classify_concurrency(&self.pending_calls[0])?;
        let max_parallel =
            if is_parallel { self.max_parallel + usize::from(InjectedBug::Cap.is_injected()) } else { 0 };
        self.start_next_call().await?;
        loop {
            while self.in_flight < max_parallel && !self.signal.is_aborted() && self.is_next_call_parallel()? {
                self.start_next_call().await?;
            }
            let is_aborted = self.signal.is_aborted();
            yield_microtasks(1).await;
            if self.in_flight == 0 {
                return if is_aborted && is_parallel { self.skip_remaining_calls() } else { Ok(()) };
            }
            self.wait_for_free_slot().await;
            self.commit_ready_results().await?;
        }
    }

    fn skip_remaining_calls(&mut self) -> JsResult<()> {
        while let Some(skipped) = self.pending_calls.pop_front() {
            let entry = self.log.log_call(&skipped)?;
            self.log.log_result(&skipped, entry, &ToolResult::aborted(false))?;
        }
        Ok(())
    }

    fn is_next_call_parallel(&self) -> JsResult<bool> {
        self.pending_calls.front().map_or(Ok(false), |next| classify_concurrency(next))
    }

    async fn start_next_call(&mut self) -> JsResult<()> {
        let exec = self.pending_calls.pop_front().expect("a call is waiting");
        let started = Rc::new(StartedCall { exec, pending_result: Cell::default() });
        self.started.push_back((started.clone(), self.log.log_call(&started.exec)?));
        let (prepared, has_waited) = await_and_detect_pending(prepare(&started.exec)).await;
        let is_preparation_rejected = has_waited
            && matches!(&prepared, PreparedCall::Resolved(pending_result) if !pending_result.needs_post_execute());
        // Older hosts pass the prepared call through two more async functions, and a rejection through one.
        yield_microtasks(if has_feature(Feature::BatchExecutor) { 1 } else { 3 - u32::from(is_preparation_rejected) })
            .await;
        match prepared {
            PreparedCall::Resolved(pending_result) => started.pending_result.set(Some(pending_result)),
            PreparedCall::Dispatch => {
                self.in_flight += 1;
                spawn(dispatch(started, self.settled.clone()));
            }
        }
        yield_microtasks(1).await;
        self.commit_ready_results().await
    }

    async fn wait_for_free_slot(&mut self) {
        if self.settled.count.get() == 0 {
            self.settled.settled_count_notify.notified().await;
        } else {
            yield_microtasks(1).await;
        }
        yield_microtasks(1).await;
        self.settled.count.set(self.settled.count.get() - 1);
        self.in_flight -= 1;
    }

    async fn commit_ready_results(&mut self) -> JsResult<()> {
        let max_lookahead = if InjectedBug::CommitOrder.is_injected() { usize::MAX } else { 1 };
        let ready =
            |(index, (started, _)): (usize, &(Rc<StartedCall>, _))| Some((index, started.pending_result.take()?));
        while let Some((index, pending_result)) = self.started.iter().take(max_lookahead).enumerate().find_map(ready) {
            let (first, entry) = self.started.remove(index).expect("`index` is in range");
            let is_finish_awaited = pending_result.needs_post_execute() || has_feature(Feature::BatchExecutor);
            let tool_result = finish(&first.exec, pending_result).await;
            yield_microtasks(is_finish_awaited.into()).await;
            self.log.log_result(&first.exec, entry, &tool_result)?;
        }
        yield_microtasks(1).await;
        Ok(())
    }
}

async fn await_and_detect_pending<T>(future: impl Future<Output = T>) -> (T, bool) {
    let (mut future, mut poll_count) = (pin!(future), 0);
    let output = poll_fn(|cx| {
        poll_count += 1;
        future.as_mut().poll(cx)
    });
    (output.await, poll_count > 1)
}

async fn dispatch(started: Rc<StartedCall>, settled: Rc<SettledCalls>) {
    started.pending_result.set(Some(dispatch_and_record(&started.exec).await));
    settled.count.set(settled.count.get() + 1);
    settled.settled_count_notify.notify_waiters();
}

//! Rust futures, polled from QuickJS's microtask queue, so that they interleave with promises as async functions do.

use std::{
    cell::{Cell, RefCell},
    ffi::c_int,
    future::{Future, poll_fn},
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use rquickjs::qjs;
use rustc_hash::FxHashMap;

use super::{
    JsResult, Thrown, Value,
    native::run_native_callback,
    realm::{context, runtime},
    runtime::{get_engine, try_get_engine},
};

const MAIN_TASK_ID: u32 = u32::MAX;

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
}

#[derive(Default)]
pub(super) struct Tasks {
    /// A task is out of the table while it is polled.
    suspended_tasks: RefCell<FxHashMap<u32, Task>>,
    next_task_id: Cell<u32>,
    /// Set while a promise reaction wakes its task, which then resumes within that same microtask.
    resumes_inline: Cell<bool>,
    inline_task_id: Cell<Option<u32>>,
    /// Set while a task runs in its own microtask, so that no caller continues when it suspends.
    is_in_dedicated_microtask: Cell<bool>,
    /// The main future borrows from its caller, so the event loop holds it and polls it when this is set.
    pub(super) is_main_woken: Cell<bool>,
}

impl Tasks {
    fn poll(&self, id: u32, mut task: Task, is_in_dedicated_microtask: bool) {
        let outer = self.is_in_dedicated_microtask.replace(is_in_dedicated_microtask);
        if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending() {
            self.suspended_tasks.borrow_mut().insert(id, task);
        }
        self.is_in_dedicated_microtask.set(outer);
    }

    pub(super) fn create_main_waker() -> Waker {
        Arc::new(TaskId(MAIN_TASK_ID)).into()
    }

    fn resume(&self, id: u32) {
        if id == MAIN_TASK_ID {
            return self.is_main_woken.set(true);
        }
        let task = self.suspended_tasks.borrow_mut().remove(&id);
        if let Some(task) = task {
            self.poll(id, task, true);
        }
    }

    fn wake_inline(&self, waker: Waker) {
        self.resumes_inline.set(true);
        waker.wake();
        self.resumes_inline.set(false);
        if let Some(id) = self.inline_task_id.take() {
            self.resume(id);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.suspended_tasks.borrow().is_empty()
    }

    pub(super) fn clear(&self) {
        drop(self.suspended_tasks.take());
    }
}

struct TaskId(u32);

impl Wake for TaskId {
    fn wake(self: Arc<Self>) {
        let Some(engine) = try_get_engine() else { return };
        if engine.tasks.resumes_inline.replace(false) {
            return engine.tasks.inline_task_id.set(Some(self.0));
        }
        let mut id = Value::from(self.0).into_raw();
        // SAFETY: the context is alive, and the one argument is a number, which needs no counting.
        if unsafe { qjs::JS_EnqueueJob(context(), Some(resume_task), 1, &mut id) } < 0 {
            engine.report_limit_exceeded("memory");
        }
    }
}

unsafe extern "C" fn resume_task(_context: *mut qjs::JSContext, _argc: c_int, argv: *mut qjs::JSValue) -> qjs::JSValue {
    // SAFETY: `wake` queued this microtask with one number.
    let id = Value::from_raw(unsafe { *argv }).as_f64().unwrap_or_default() as u32;
    run_native_callback(|| get_engine().tasks.resume(id));
    qjs::JS_UNDEFINED
}

/// Starts a task. Like an async function, it runs at once, up to its first wait.
pub fn spawn(future: impl Future<Output = ()> + 'static) {
    let tasks = &get_engine().tasks;
    let id = tasks.next_task_id.replace(tasks.next_task_id.get() + 1);
    tasks.poll(id, Task { future: Box::pin(future), waker: Arc::new(TaskId(id)).into() }, false);
}

/// Starts a task, and returns a promise of its result.
pub fn spawn_promise<T: Into<Value>>(future: impl Future<Output = JsResult<T>> + 'static) -> JsResult<Value> {
    let [promise, resolve, reject] = create_promise_capability()?;
    spawn(async move {
        let (settle, value) = match future.await {
            Ok(value) => (resolve, value.into()),
            Err(Thrown(error)) => (reject, error),
        };
        super::run_callback(|| settle.run(&[value]));
    });
    Ok(promise)
}

/// A pending promise, and the functions that resolve and reject it.
fn create_promise_capability() -> JsResult<[Value; 3]> {
    let mut resolvers = [qjs::JS_UNDEFINED; 2];
    // SAFETY: the context is alive, and on success both functions are ours.
    let promise = Value::from_raw_result(unsafe { qjs::JS_NewPromiseCapability(context(), resolvers.as_mut_ptr()) })?;
    Ok([promise, Value(resolvers[0]), Value(resolvers[1])])
}

/// Goes to the back of the microtask queue, like `await undefined`.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Whether other code would run if this task yielded.
pub fn has_pending_microtasks() -> bool {
    is_microtask_queued() || !get_engine().tasks.is_in_dedicated_microtask.get()
}

pub(super) fn is_microtask_queued() -> bool {
    // SAFETY: the context is alive.
    unsafe { qjs::JS_IsJobPending(runtime()) }
}

/// Yields `count` microtasks, one per `await` in DSH. Returns early if no other microtask can run.
pub async fn yield_microtasks(count: u32) {
    for _ in (0..count).take_while(|_| has_pending_microtasks()) {
        yield_now().await;
    }
}

impl Value {
    /// Like `await value`.
    pub async fn settled(self) -> JsResult<Value> {
        let promise = if self.is_promise() {
            self
        } else if self.get("then")?.is_function() {
            let [promise, resolve, _] = create_promise_capability()?;
            resolve.run(&[self])?;
            promise
        } else {
            yield_now().await;
            return Ok(self);
        };
        match promise.get_settled_result() {
            Some(Ok(_)) => yield_now().await,
            _ => wait_for_promise_reaction(&promise).await,
        }
        promise.get_settled_result().expect("the promise has settled")
    }

    pub(super) fn is_promise(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_IsPromise(self.0) }
    }

    /// How a promise has settled, if it has. Anything else counts as settled with itself.
    pub fn get_settled_result(&self) -> Option<JsResult<Value>> {
        // SAFETY: the value is alive, and the result's reference is ours.
        unsafe {
            let result = || Value(qjs::JS_PromiseResult(context(), self.0));
            match qjs::JS_PromiseState(context(), self.0) {
                qjs::JSPromiseStateEnum_JS_PROMISE_PENDING => None,
                qjs::JSPromiseStateEnum_JS_PROMISE_FULFILLED => Some(Ok(result())),
                qjs::JSPromiseStateEnum_JS_PROMISE_REJECTED => Some(Err(Thrown(result()))),
                _ => Some(Ok(self.clone())),
            }
        }
    }

    /// Whether awaiting this could take any time.
    pub fn may_be_pending(&self) -> bool {
        if self.is_promise() { self.get_settled_result().is_none() } else { self.has("then").unwrap_or(false) }
    }

    /// Like `promise.then(handler, handler)`, even if `then` was replaced.
    pub(super) fn on_settled(&self, handler: &Value) {
        // SAFETY: both values are alive.
        Value::from_raw(unsafe { qjs::JS_PromiseThen(context(), self.0, handler.0, handler.0) });
    }
}

/// Waits in the promise's own list of reactions, so that waiters resume in the order they came.
async fn wait_for_promise_reaction(promise: &Value) {
    let state = Rc::new((Cell::new(false), Cell::new(None::<Waker>)));
    let shared = state.clone();
    let handler = Value::function(move |_| {
        shared.0.set(true);
        if let Some(waker) = shared.1.take() {
            get_engine().tasks.wake_inline(waker);
        }
        Ok(())
    });
    promise.on_settled(&handler);
    poll_fn(|cx| {
        if state.0.get() {
            return Poll::Ready(());
        }
        state.1.set(Some(cx.waker().clone()));
        Poll::Pending
    })
    .await;
}

//! Waterfalls: nested listeners, each of which decides whether to call the next.
//!
//! The host's own listeners are Rust stages between ranges of plugin listeners, so a result is converted to a JS value
//! only where a plugin can observe it.

use std::{
    cell::{Cell, RefCell},
    future::Future,
    rc::{Rc, Weak},
};

use super::{
    DispatchScope,
    events::{ActiveListenerGuard, Listener, describe_listener, get_listeners},
    has_feature, register_wait, set_last_plugin,
};
use crate::{
    engine::{JsResult, Thrown, Value, get_world, spawn_promise, yield_microtasks},
    hosts::Feature,
    trace::{Attribution, Observation},
};

/// The result type of a waterfall.
pub trait WaterfallResult: Clone + 'static {
    /// Whether a listener may end the waterfall with `null` or `undefined`.
    const ALLOWS_NULLISH_RESULT: bool = false;

    fn to_js(&self) -> Value;

    /// Parses the outermost listener's `value`. `inner_result` is set if `value` is the inner stage's own JS value.
    fn from_js(value: Value, inner_result: Option<Self>) -> JsResult<Self>;
}

impl WaterfallResult for Value {
    fn to_js(&self) -> Value {
        self.clone()
    }

    fn from_js(value: Value, _: Option<Self>) -> JsResult<Self> {
        Ok(value)
    }
}

impl WaterfallResult for Option<Value> {
    const ALLOWS_NULLISH_RESULT: bool = true;

    fn to_js(&self) -> Value {
        self.clone().into()
    }

    fn from_js(value: Value, _: Option<Self>) -> JsResult<Self> {
        Ok(value.into_option())
    }
}

/// One dispatch of a waterfall. It is empty if no plugin listens.
#[derive(Clone, Default)]
pub struct Waterfall(Option<Rc<Dispatch>>);

pub(super) struct Dispatch {
    event: Rc<str>,
    listeners: Vec<Rc<Listener>>,
    this: Value,
    args: Vec<Value>,
    /// Shared by every `next`, so a second call skips the listeners that the first one reached.
    cursor: Cell<usize>,
    returned: RefCell<Vec<Option<Value>>>,
}

type InnermostHandler = Rc<dyn Fn() -> JsResult<Value>>;

impl Dispatch {
    pub(super) fn new(event: &str, listeners: Vec<Rc<Listener>>, this: Value, args: Vec<Value>) -> Rc<Self> {
        let returned = vec![None; listeners.len()].into();
        Rc::new(Self { event: event.into(), listeners, this, args, cursor: Cell::new(0), returned })
    }

    /// Calls the next listener before `end`, or else `inner`.
    pub(super) fn next(self: &Rc<Self>, end: usize, inner: &InnermostHandler) -> JsResult<Value> {
        let end = end.min(self.listeners.len());
        let Some(index) = (self.cursor.get()..end).find(|&index| !self.listeners[index].is_skipped.get()) else {
            self.cursor.set(self.cursor.get().max(end));
            return inner();
        };
        self.cursor.set(index + 1);
        let (dispatch, inner, was_called) = (self.clone(), inner.clone(), Cell::new(false));
        let next = Value::function(move |_| {
            if was_called.replace(true) && has_feature(Feature::SingleNext) {
                return Err(Thrown::error("next() called multiple times"));
            }
            dispatch.next(end, &inner)
        });
        let returned = self.listeners[index].call(&self.this, &[&self.args[..], &[next]].concat())?;
        self.returned.borrow_mut()[index] = Some(returned.clone());
        Ok(returned)
    }

    /// Returns the index of the innermost listener whose result satisfies `predicate`. A pending result is `None`.
    fn find_innermost_listener(&self, predicate: impl Fn(Option<JsResult<Value>>) -> bool) -> Option<usize> {
        let returned = self.returned.borrow().clone();
        returned
            .iter()
            .rposition(|returned| returned.as_ref().is_some_and(|value| predicate(value.get_settled_result())))
    }

    fn get_pending_attribution(&self) -> Attribution {
        self.find_innermost_listener(|result| result.is_none())
            .map(|index| self.listeners[index].attribution.clone())
            .unwrap_or_default()
    }

    /// Attributes the result to the listener that produced it, and records a missing `next()` call.
    fn attribute_result<T: WaterfallResult>(&self, first: usize, has_called_innermost: bool) {
        let nullish_index =
            self.find_innermost_listener(|result| matches!(result, Some(Ok(value)) if value.is_nullish()));
        let attribution = &self.listeners[nullish_index.unwrap_or(first)].attribution;
        set_last_plugin(attribution);
        if !has_called_innermost && !T::ALLOWS_NULLISH_RESULT && nullish_index == Some(self.cursor.get() - 1) {
            get_world()
                .record_observation(attribution.clone(), Observation::NextNotCalled { event: (*self.event).into() });
        }
    }
}

impl Waterfall {
    pub fn new(event: &str, dispatch_scope: impl Into<DispatchScope>, args: impl FnOnce() -> Vec<Value>) -> Self {
        let dispatch_scope = dispatch_scope.into();
        let listeners = get_listeners(event, dispatch_scope);
        Self((!listeners.is_empty()).then(|| Dispatch::new(event, listeners, dispatch_scope.this(), args())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Returns the index of the next listener, or `None` if all have been called.
    pub fn get_next_index(&self) -> Option<usize> {
        self.0
            .as_ref()
            .and_then(|dispatch| Some(dispatch.cursor.get()).filter(|&index| index < dispatch.listeners.len()))
    }

    /// Whether a listener at or after `index` has a pending result.
    pub fn is_pending_from(&self, index: usize) -> bool {
        self.0
            .as_ref()
            .is_some_and(|dispatch| dispatch.find_innermost_listener(|result| result.is_none()) >= Some(index))
    }

    /// Returns the attribution of the listener that the waterfall is waiting for.
    pub fn get_pending_attribution(&self) -> Attribution {
        self.0.as_ref().map(|dispatch| dispatch.get_pending_attribution()).unwrap_or_default()
    }

    /// Runs the listeners around `inner` without awaiting the result.
    pub fn call(&self, inner: impl Fn() -> JsResult<Value> + 'static) -> JsResult<Value> {
        let Some(dispatch) = &self.0 else { return inner() };
        let has_called_innermost = Rc::new(Cell::new(false));
        let shared_has_called_innermost = has_called_innermost.clone();
        let inner: InnermostHandler = Rc::new(move || {
            shared_has_called_innermost.set(true);
            inner()
        });
        dispatch.next(usize::MAX, &inner).inspect(|_| dispatch.attribute_result::<Value>(0, has_called_innermost.get()))
    }

    /// Runs the remaining listeners around `inner`.
    pub fn run<T, F>(&self, inner: impl Fn() -> F + 'static) -> impl Future<Output = JsResult<T>>
    where
        T: WaterfallResult,
        F: Future<Output = JsResult<T>> + 'static,
    {
        self.run_until(i64::MAX, inner)
    }

    /// Runs the listeners whose order is below `stage_order` around `inner`, which implements that stage.
    pub async fn run_until<T, F>(&self, stage_order: i64, inner: impl Fn() -> F + 'static) -> JsResult<T>
    where
        T: WaterfallResult,
        F: Future<Output = JsResult<T>> + 'static,
    {
        let listener_range = self.0.as_ref().map(|dispatch| {
            (
                dispatch,
                dispatch.cursor.get(),
                dispatch.listeners.partition_point(|listener| listener.order < stage_order),
            )
        });
        let Some((dispatch, first, end)) = listener_range.filter(|(_, first, end)| first < end) else {
            let result = inner().await;
            // DSH awaits the result even if there is no listener.
            yield_microtasks(1).await;
            return result;
        };
        let progress = Rc::new((Cell::new(false), Cell::new(None::<(Value, T)>)));
        let active_listeners = Rc::new(Cell::new(Some(ActiveListenerGuard::begin())));
        // A `tools/execute` listener does not count as active while the tool's body runs.
        let weak_listener_guard =
            if &*dispatch.event == "tools/execute" { Rc::downgrade(&active_listeners) } else { Weak::new() };
        let shared = progress.clone();
        let inner: InnermostHandler = Rc::new(move || {
            let (shared, weak_listener_guard, result) = (shared.clone(), weak_listener_guard.clone(), inner());
            shared.0.set(true);
            weak_listener_guard.upgrade().inspect(|active_listeners| active_listeners.set(None));
            spawn_promise(async move {
                let result = result.await;
                weak_listener_guard
                    .upgrade()
                    .inspect(|active_listeners| active_listeners.set(Some(ActiveListenerGuard::begin())));
                let result = result?;
                let value = result.to_js();
                shared.1.set(Some((value.clone(), result)));
                Ok(value)
            })
        });
        let shared_dispatch = dispatch.clone();
        let _wait_guard = register_wait(move || {
            (shared_dispatch.get_pending_attribution(), describe_listener(&shared_dispatch.event))
        });
        let outcome = async { dispatch.next(end, &inner)?.settled().await }.await;
        let inner_result =
            progress.1.take().filter(|(inner_result, _)| outcome.as_ref().is_ok_and(|value| value.is(inner_result)));
        if inner_result.is_none() {
            dispatch.attribute_result::<T>(first, progress.0.get());
        } else {
            set_last_plugin(&dispatch.listeners[first].attribution);
        }
        T::from_js(outcome?, inner_result.map(|(_, result)| result))
    }
}

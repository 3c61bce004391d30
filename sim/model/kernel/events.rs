//! The listener table, and the host's event dispatch functions.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use rustc_hash::FxHashMap;

use super::{
    Effect, Fiber, Registration, Scope, abort_watch, has_feature, record_caught_error, set_last_plugin, wait_for,
};
use crate::{
    engine::{JsResult, Thrown, Value, get_engine, get_world, spawn, with_attribution},
    hosts::Feature,
    trace::{Attribution, Event, Text},
};

/// Selects the listeners that a dispatch calls.
#[derive(Clone, Copy, Debug)]
pub enum DispatchScope {
    All,
    /// Listeners that are unscoped, or on this scope's chain.
    Within(Scope),
}

impl From<Scope> for DispatchScope {
    fn from(scope: Scope) -> Self {
        Self::Within(scope)
    }
}

impl DispatchScope {
    pub(super) fn this(self) -> Value {
        match self {
            Self::All => Value::null(),
            Self::Within(scope) => scope.carrier(),
        }
    }
}

pub(super) struct Listener {
    callback: Value,
    pub(super) owner: Fiber,
    pub(super) attribution: Attribution,
    pub(super) is_global: bool,
    /// Prepended listeners count down from zero, and the others up.
    pub(super) order: i64,
    /// The event name, until the first call of a plugin's listener is recorded.
    unrecorded_event_name: Cell<Option<Text>>,
    /// The event name of a plugin's listener that blocks a turn.
    turn_blocking_event: Option<&'static str>,
    /// Whether it was removed, and dispatches in progress must not call it.
    pub(super) is_skipped: Cell<bool>,
}

/// Each scope's listeners, by their order.
type ListenersByScope = FxHashMap<Scope, BTreeMap<i64, Rc<Listener>>>;

#[derive(Default)]
struct ListenerRegistry {
    /// By scope, so that a dispatch costs the same however many sessions are open.
    listeners: RefCell<FxHashMap<String, ListenersByScope>>,
    listener_order_counter: Cell<i64>,
    active_listener_count: Cell<u32>,
}

fn get_listener_registry() -> Rc<ListenerRegistry> {
    get_engine().state()
}

/// Allocates the next listener order. The host's own listeners are Rust stages with such orders.
pub fn allocate_listener_order(prepend: bool) -> i64 {
    let listener_order_counter = &get_listener_registry().listener_order_counter;
    listener_order_counter.set(listener_order_counter.get() + 1);
    if prepend { -listener_order_counter.get() } else { listener_order_counter.get() }
}

fn add(event: String, scope: Scope, listener: Listener) {
    let events = get_listener_registry();
    let mut table = events.listeners.borrow_mut();
    table.entry(event).or_default().entry(scope).or_default().insert(listener.order, listener.into());
}

/// Adds a permanent listener that belongs to the host.
pub fn add_host_listener(event: &str, callback: Value) {
    add_ordered_host_listener(event, callback, allocate_listener_order(false));
}

/// Like [`add_host_listener`], for a service that is built at its first use, after plugins may have added listeners.
pub fn prepend_host_listener(event: &str, callback: Value) {
    add_ordered_host_listener(event, callback, allocate_listener_order(true));
}

/// The order of a listener that DSH adds at startup: after the plugins' prepended listeners, and before their others.
pub const STARTUP_ORDER: i64 = 0;

/// Adds the only host listener of `event`, at [`STARTUP_ORDER`].
pub fn add_startup_listener(event: &str, callback: Value) {
    add_ordered_host_listener(event, callback, STARTUP_ORDER);
}

fn add_ordered_host_listener(event: &str, callback: Value, order: i64) {
    let (owner, attribution) = (Fiber::ROOT, Attribution::default());
    let (unrecorded_event_name, is_skipped) = Default::default();
    add(
        event.into(),
        Scope::GLOBAL,
        Listener {
            callback,
            owner,
            attribution,
            is_global: true,
            order,
            unrecorded_event_name,
            turn_blocking_event: None,
            is_skipped,
        },
    );
}

pub(super) fn listen(owner: Fiber, event: String, callback: Value, prepend: bool, is_global: bool) -> JsResult<Effect> {
    owner.register(Registration::named("listener", &event), |attribution| {
        let (order, scope) = (allocate_listener_order(prepend), if is_global { Scope::GLOBAL } else { owner.scope() });
        let turn_blocking_event = abort_watch::TURN_EVENTS.into_iter().find(|name| *name == event);
        let unrecorded_event_name = attribution.plugin.is_some().then(|| event.as_str().into()).into();
        let (attribution, is_skipped) = (attribution.clone(), Cell::default());
        add(
            event.clone(),
            scope,
            Listener {
                callback,
                owner,
                attribution,
                is_global,
                order,
                unrecorded_event_name,
                turn_blocking_event,
                is_skipped,
            },
        );
        Ok(move || {
            if let Some(by_scope) = get_listener_registry().listeners.borrow_mut().get_mut(&event) {
                let listeners = by_scope.entry(scope).or_default();
                if let Some(listener) = listeners.remove(&order) {
                    listener.is_skipped.set(has_feature(Feature::RemovedListenerSkipped));
                }
                if listeners.is_empty() {
                    by_scope.remove(&scope);
                }
            }
            Ok(())
        })
    })
}

/// Returns a copy, since listeners can be added and removed during a dispatch.
pub(super) fn get_listeners(event: &str, dispatch_scope: DispatchScope) -> Vec<Rc<Listener>> {
    let events = get_listener_registry();
    let table = events.listeners.borrow();
    let Some(by_scope) = table.get(event) else { return Vec::new() };
    let mut found: Vec<_> = match dispatch_scope {
        DispatchScope::All => by_scope.values().flat_map(BTreeMap::values).cloned().collect(),
        DispatchScope::Within(scope) => {
            scope.chain().filter_map(|scope| by_scope.get(&scope)).flat_map(BTreeMap::values).cloned().collect()
        }
    };
    found.sort_by_key(|listener| listener.order);
    found
}

pub fn has_listeners_for(event: &str, dispatch_scope: impl Into<DispatchScope>) -> bool {
    !get_listeners(event, dispatch_scope.into()).is_empty()
}

/// Whether a plugin listens to `event` in any scope.
pub fn has_plugin_listener(event: &str) -> bool {
    let includes_plugin_listener = |by_scope: &ListenersByScope| {
        by_scope.values().flat_map(BTreeMap::values).any(|listener| listener.attribution.plugin.is_some())
    };
    get_listener_registry().listeners.borrow().get(event).is_some_and(includes_plugin_listener)
}

/// Whether some listener is running, or has returned a promise that is still pending.
pub fn has_active_listeners() -> bool {
    get_listener_registry().active_listener_count.get() > 0
}

pub(super) struct ActiveListenerGuard(Rc<ListenerRegistry>);

impl ActiveListenerGuard {
    pub(super) fn begin() -> Self {
        let events = get_listener_registry();
        events.active_listener_count.set(events.active_listener_count.get() + 1);
        Self(events)
    }
}

impl Drop for ActiveListenerGuard {
    fn drop(&mut self) {
        self.0.active_listener_count.set(self.0.active_listener_count.get() - 1);
    }
}

impl Listener {
    pub(super) fn call(&self, this: &Value, args: &[Value]) -> JsResult<Value> {
        if self.is_skipped.get() {
            return Ok(Value::undefined());
        }
        if let Some(event) = self.unrecorded_event_name.take() {
            get_world().record(Event::ListenerCalled { event });
        }
        let _listener_guard = ActiveListenerGuard::begin();
        with_attribution(&self.attribution, || self.callback.call(this, args))
            .inspect(|returned| {
                abort_watch::watch_listener(self.turn_blocking_event, &self.attribution, args, returned)
            })
            .inspect_err(|_| set_last_plugin(&self.attribution))
    }

    /// DSH logs the rejection of a listener that it does not await.
    fn detach_promise(&self, event: &str, returned: Value) {
        if matches!(returned.get_settled_result(), Some(Ok(_))) {
            return;
        }
        let (attribution, during) = (self.attribution.clone(), describe_listener(event));
        spawn(async move {
            let _listener_guard = ActiveListenerGuard::begin();
            if let Err(thrown) = returned.settled().await {
                set_last_plugin(&attribution);
                record_caught_error(during, &thrown);
            }
        });
    }
}

pub(super) fn describe_listener(event: &str) -> String {
    format!("a listener for \"{event}\"")
}

/// Calls every listener and passes its result to `handle_result`. Evaluates `args` only if there is a listener.
fn dispatch(
    event: &str,
    dispatch_scope: DispatchScope,
    args: impl FnOnce() -> Vec<Value>,
    handle_result: impl Fn(&Listener, JsResult<Value>) -> JsResult<()>,
) -> JsResult<()> {
    let listeners = get_listeners(event, dispatch_scope);
    if listeners.is_empty() {
        return Ok(());
    }
    let (this, args) = (dispatch_scope.this(), args());
    listeners.iter().try_for_each(|listener| handle_result(listener, listener.call(&this, &args)))
}

/// A plain `emit`: a synchronous error propagates to the caller.
pub fn emit(event: &str, dispatch_scope: impl Into<DispatchScope>, args: impl FnOnce() -> Vec<Value>) -> JsResult<()> {
    let dispatch_scope = dispatch_scope.into();
    let listeners = get_listeners(event, dispatch_scope);
    if listeners.is_empty() {
        return Ok(());
    }
    emit_to_listeners(event, &listeners, &dispatch_scope.this(), &args())
}

pub(super) fn emit_to_listeners(event: &str, listeners: &[Rc<Listener>], this: &Value, args: &[Value]) -> JsResult<()> {
    if !has_feature(Feature::AggregatedEmit) {
        return listeners.iter().try_for_each(|listener| listener.call(this, args).map(drop));
    }
    let call_listener =
        |listener: &Rc<Listener>| listener.call(this, args).map(|returned| listener.detach_promise(event, returned));
    throw_aggregate(event, listeners.iter().map(call_listener).filter_map(Result::err).collect())
}

/// Throws an `AggregateError` of `errors`, unless there are none.
pub(super) fn throw_aggregate(event: &str, errors: Vec<Thrown>) -> JsResult<()> {
    if errors.is_empty() {
        return Ok(());
    }
    let message =
        has_feature(Feature::AggregatedEmit).then(|| format!("one or more listeners of event \"{event}\" failed"));
    let errors = Value::array(errors.into_iter().map(|thrown| thrown.0));
    Err(Thrown(Value::global("AggregateError")?.construct(&[errors, message.into()])?))
}

/// Emits a notification. A listener's error is recorded, and affects neither the caller nor other listeners.
pub fn emit_isolated(event: &str, dispatch_scope: impl Into<DispatchScope>, args: impl FnOnce() -> Vec<Value>) {
    let _dispatch_result = dispatch(event, dispatch_scope.into(), args, |listener, returned| {
        match returned {
            Ok(returned) => listener.detach_promise(event, returned),
            Err(thrown) => record_caught_error(describe_listener(event), &thrown),
        }
        Ok(())
    });
}

/// Like [`emit_isolated`], except that a synchronous throw reaches the caller.
pub fn emit_with_sync_errors(event: &'static str, scope: Scope, args: impl FnOnce() -> Vec<Value>) -> JsResult<()> {
    dispatch(event, scope.into(), args, |listener, returned| {
        returned.map(|value| listener.detach_promise(event, value))
    })
}

pub async fn serial(
    event: &str,
    dispatch_scope: impl Into<DispatchScope>,
    args: impl FnOnce() -> Vec<Value>,
) -> JsResult<Value> {
    let dispatch_scope = dispatch_scope.into();
    let listeners = get_listeners(event, dispatch_scope);
    if listeners.is_empty() {
        return Ok(Value::undefined());
    }
    call_serially(event, &listeners, &dispatch_scope.this(), &args()).await
}

pub(super) async fn call_serially(
    event: &str,
    listeners: &[Rc<Listener>],
    this: &Value,
    args: &[Value],
) -> JsResult<Value> {
    let _listener_guard = ActiveListenerGuard::begin();
    for listener in listeners.iter().filter(|listener| !listener.is_skipped.get()) {
        let result = wait_for(listener.call(this, args)?, &listener.attribution, || describe_listener(event)).await?;
        if is_bail_value(&result) {
            return Ok(result);
        }
    }
    Ok(Value::undefined())
}

pub(super) fn is_bail_value(result: &Value) -> bool {
    !result.is_nullish() && (result.as_bool() != Some(false) || has_feature(Feature::FalseBails))
}

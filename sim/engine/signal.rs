//! A native abort signal. Its JS `AbortSignal` is created lazily.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    rc::{Rc, Weak},
    task::{Poll, Waker},
};

use rustc_hash::FxHashMap;

use super::{JsResult, Thrown, Value, get_engine, require, run_callback, runtime::try_get_engine};

#[derive(Clone, Default)]
pub struct Signal(Rc<State>);

#[derive(Default)]
struct State {
    /// Set once aborted. `undefined` stands for the default reason until that is asked for.
    reason: RefCell<Option<Value>>,
    listeners: RefCell<BTreeMap<u32, Box<dyn FnOnce()>>>,
    next_listener_id: Cell<u32>,
    js_object: OnceCell<Value>,
}

/// The signals that have a JS object, by object identity.
#[derive(Default)]
struct SignalsByObject(RefCell<FxHashMap<usize, Weak<State>>>);

/// Removes its listener when dropped.
#[must_use]
pub struct AbortGuard {
    signal: Signal,
    listener: u32,
}

impl Signal {
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the native signal for any JS `AbortSignal`.
    pub fn from_js(value: &Value) -> Option<Self> {
        let known = get_engine().state::<SignalsByObject>().0.borrow().get(&value.identity()?).and_then(Weak::upgrade);
        if let Some(state) = known {
            return Some(Self(state));
        }
        let signal = Self::new();
        let weak_state = Rc::downgrade(&signal.0);
        let forward_abort = Value::function(move |call| {
            weak_state.upgrade().inspect(|state| Self(state.clone()).abort(call.arg(0)));
            Ok(())
        });
        call_abort_module("follow", &[value.clone(), forward_abort]).ok()?.is_truthy().then(|| {
            signal.0.js_object.get_or_init(|| signal.register_js_signal(value.clone()));
            signal
        })
    }

    /// Only the first call counts. With `undefined` the reason is an `AbortError`.
    pub fn abort(&self, reason: impl Into<Value>) {
        if self.is_aborted() {
            return;
        }
        self.0.reason.replace(Some(reason.into()));
        if let Some(value) = self.0.js_object.get() {
            // A listener may call JS, so the JS object must be aborted first.
            let signal = self.clone();
            let first = Value::function(move |_| {
                signal.run_listeners();
                Ok(())
            });
            run_callback(|| call_abort_module("abort", &[value.clone(), self.reason(), first]));
        }
        self.run_listeners();
    }

    fn run_listeners(&self) {
        let next = || self.0.listeners.borrow_mut().pop_first();
        while let Some((_, listener)) = next() {
            listener();
        }
    }

    pub fn is_aborted(&self) -> bool {
        self.0.reason.borrow().is_some()
    }

    /// `undefined` until it is aborted.
    pub fn reason(&self) -> Value {
        if self.0.reason.borrow().as_ref().is_some_and(Value::is_undefined) {
            self.0.reason.replace(Some(call_abort_module("defaultReason", &[]).unwrap_or_else(|Thrown(error)| error)));
        }
        self.0.reason.borrow().as_ref().into()
    }

    /// Calls the listener on abort, or at once if that has happened.
    pub fn on_abort(&self, listener: impl FnOnce() + 'static) -> AbortGuard {
        let id = self.0.next_listener_id.replace(self.0.next_listener_id.get() + 1);
        if self.is_aborted() {
            listener();
        } else {
            self.0.listeners.borrow_mut().insert(id, Box::new(listener));
        }
        AbortGuard { signal: self.clone(), listener: id }
    }

    pub async fn wait_for_abort(&self) {
        let waker_slot = Rc::new(Cell::new(None::<Waker>));
        let shared_waker_slot = waker_slot.clone();
        let _guard = self.on_abort(move || shared_waker_slot.take().into_iter().for_each(Waker::wake));
        poll_fn(|cx| {
            waker_slot.set(Some(cx.waker().clone()));
            if self.is_aborted() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// The JS `AbortSignal`.
    pub fn value(&self) -> Value {
        let make = || {
            call_abort_module("create", &[self.is_aborted().into(), self.reason()])
                .unwrap_or_else(|_| Value::undefined())
        };
        self.0.js_object.get_or_init(|| self.register_js_signal(make())).clone()
    }

    #[cfg(test)]
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    fn register_js_signal(&self, js_object: Value) -> Value {
        get_engine()
            .state::<SignalsByObject>()
            .0
            .borrow_mut()
            .extend(js_object.identity().map(|id| (id, Rc::downgrade(&self.0))));
        js_object
    }
}

fn call_abort_module(operation: &str, args: &[Value]) -> JsResult<Value> {
    require("sim:abort")?.invoke(operation, args)
}

impl Drop for State {
    fn drop(&mut self) {
        let engine = || try_get_engine().filter(|engine| !engine.is_halted());
        if let Some((id, engine)) = self.js_object.get().and_then(|js_object| js_object.identity().zip(engine())) {
            engine.state::<SignalsByObject>().0.borrow_mut().remove(&id);
        }
    }
}

impl Drop for AbortGuard {
    fn drop(&mut self) {
        // Dropped after the borrow ends, since a listener may own other guards.
        let _listener = self.signal.0.listeners.borrow_mut().remove(&self.listener);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{engine::LoopExit, loader::run_without_model};

    fn evaluate_script(source: &str) -> Value {
        Value::evaluate(source).unwrap()
    }

    #[test]
    fn abort_in_rust_updates_the_js_object_before_listeners_run() {
        let main = async {
            let (signal, events) = (Signal::new(), evaluate_script("[]"));
            let add_listener = evaluate_script(
                "(signal, seen) => signal.addEventListener('abort', () => seen.push(signal.reason.name))",
            );
            add_listener.run(&[signal.value(), events.clone()]).unwrap();
            let (js_object, list) = (signal.value(), events.clone());
            let _guard = signal.on_abort(move || drop(list.invoke("push", &[js_object.get("aborted").unwrap()])));
            drop(signal.on_abort(|| panic!("its guard was dropped")));
            signal.abort(());
            signal.abort("too late");
            assert_eq!(events.to_text().unwrap(), "true,AbortError");
            assert!(Signal::from_js(&signal.value()).unwrap().is(&signal));
        };
        assert_eq!(run_without_model(Rc::default(), main), LoopExit::Finished);
    }

    #[test]
    fn an_abort_in_js_reaches_rust() {
        let main = async {
            assert!(Signal::from_js(&evaluate_script("({ aborted: true })")).is_none());
            assert_eq!(
                Signal::from_js(&evaluate_script("AbortSignal.abort('early')")).unwrap().reason().to_text().unwrap(),
                "early"
            );
            let signal = Signal::from_js(&evaluate_script("AbortSignal.any([AbortSignal.timeout(30)])")).unwrap();
            signal.wait_for_abort().await;
            let name = signal.reason().get("name").unwrap().to_text().unwrap();
            assert_eq!((name.as_str(), get_engine().world.clock.now()), ("TimeoutError", 30));
        };
        assert_eq!(run_without_model(Rc::default(), main), LoopExit::Finished);
    }
}

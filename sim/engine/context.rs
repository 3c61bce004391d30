//! The async context that `AsyncLocalStorage` reads. Tracking starts when a plugin first enters a context.
//!
//! QuickJS does not expose which continuation a microtask belongs to. So a marker microtask is queued directly before
//! each continuation, and sets the context in which it runs.

use std::{
    cell::{Cell, RefCell},
    ffi::{c_int, c_void},
};

use rquickjs::qjs;

use super::{JsResult, Script, Value, get_engine, native::run_native_callback, realm, script};

#[derive(Default)]
pub(super) struct Contexts {
    current: RefCell<Option<Value>>,
    next_context: RefCell<Option<Value>>,
    is_tracking: Cell<bool>,
    /// Prevents recursion while a marker is attached to a promise, which itself calls `then`.
    is_attaching_promise_marker: Cell<bool>,
}

impl Contexts {
    pub(super) fn begin_microtask(&self) {
        if self.is_tracking.get() {
            self.current.replace(self.next_context.take());
        }
    }

    pub(super) fn is_tracking(&self) -> bool {
        self.is_tracking.get()
    }

    pub(super) fn clear(&self) {
        drop((self.current.take(), self.next_context.take()));
    }
}

/// An async context, captured for a callback.
#[derive(Clone)]
pub(crate) struct Context(Option<Value>);

impl Context {
    pub(crate) fn current() -> Self {
        Self(get_engine().contexts.current.borrow().clone())
    }

    pub(crate) fn run<T>(&self, body: impl FnOnce() -> T) -> T {
        let current = &get_engine().contexts.current;
        let outer = current.replace(self.0.clone());
        let result = body();
        current.replace(outer);
        result
    }
}

/// `node:async_hooks`.
pub(crate) fn build_async_hooks_exports() -> JsResult<Value> {
    static ASYNC_HOOKS: Script = script!("async-hooks.js");
    ASYNC_HOOKS.run(Value::object().with_method("current", |_| Ok(Context::current().0)).with_method("enter", |call| {
        get_engine().contexts.current.replace(call.arg(0).into_option());
        if get_engine().contexts.is_tracking.replace(true) { Ok(()) } else { start_async_context_tracking() }
    }))
}

/// `await` and `then` both read a promise's `constructor` just before they add their reaction. `await` of anything
/// else makes a promise, whose continuation is queued at once or when that is resolved.
fn start_async_context_tracking() -> JsResult<()> {
    let class = Value::global("Promise")?;
    let prototype = class.get("prototype")?;
    let constructor = Value::function(move |call| {
        let contexts = &get_engine().contexts;
        if call.this.is_promise() && !contexts.is_attaching_promise_marker.replace(true) {
            let context = Context::current();
            let set_next_context =
                Value::function(move |_| Ok(get_engine().contexts.next_context.replace(context.0.clone())));
            call.this.on_settled(&set_next_context);
            contexts.is_attaching_promise_marker.set(false);
        }
        Ok(class.clone())
    });
    Value::global("Object")?
        .invoke("defineProperty", &[prototype, "constructor".into(), Value::object().with("get", constructor)])?;
    // SAFETY: the context is alive, and the hook keeps no state of its own.
    unsafe { qjs::JS_SetPromiseHook(realm::runtime(), Some(handle_promise_hook), std::ptr::null_mut()) };
    Ok(())
}

/// Makes the next queued microtask run in the current async context.
pub(crate) fn propagate_to_next_microtask() {
    if get_engine().contexts.is_tracking.get() {
        let mut context = Value::from(Context::current().0);
        // SAFETY: the value is alive, and the queue takes a reference of its own.
        unsafe { qjs::JS_EnqueueJob(realm::context(), Some(set_next_context), 1, &mut context.0) };
    }
}

unsafe extern "C" fn handle_promise_hook(
    _context: *mut qjs::JSContext,
    kind: qjs::JSPromiseHookType,
    _promise: qjs::JSValue,
    _parent: qjs::JSValue,
    _opaque: *mut c_void,
) {
    if [qjs::JSPromiseHookType_JS_PROMISE_HOOK_INIT, qjs::JSPromiseHookType_JS_PROMISE_HOOK_RESOLVE].contains(&kind) {
        run_native_callback(propagate_to_next_microtask);
    }
}

unsafe extern "C" fn set_next_context(
    _context: *mut qjs::JSContext,
    _argc: c_int,
    argv: *mut qjs::JSValue,
) -> qjs::JSValue {
    // SAFETY: the microtask was queued with one value, which it lends.
    let next_context = unsafe { Value::from_borrowed_raw(*argv) };
    get_engine().contexts.next_context.replace(next_context.into_option());
    qjs::JS_UNDEFINED
}

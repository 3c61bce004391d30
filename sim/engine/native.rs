//! Calls in both directions: JS functions from Rust, and Rust closures as JS functions.
//!
//! The closures live in a table of the engine's, and a function holds only an index. So a closure may capture JS
//! values, which the collector cannot see.

use std::{
    cell::RefCell,
    ffi::{c_int, c_void},
    panic::RefUnwindSafe,
    ptr,
    rc::Rc,
    slice,
};

use rquickjs::qjs;
use slab::Slab;

use super::{
    JsResult, Thrown, Value,
    realm::context,
    runtime::{get_engine, try_get_engine},
};

type Closure = Rc<dyn Fn(&Call) -> JsResult<Value>>;

/// One call of a native function.
pub struct Call<'a> {
    pub this: Value,
    pub args: &'a [Value],
}

impl Call<'_> {
    /// The argument, or `undefined`.
    pub fn arg(&self, index: usize) -> Value {
        self.args.get(index).into()
    }

    pub fn text(&self, index: usize) -> JsResult<String> {
        self.arg(index).to_text()
    }

    /// A number that the simulator's own JS passes as a handle or a count.
    pub fn index(&self, index: usize) -> usize {
        self.args.get(index).and_then(Value::as_f64).unwrap_or(0.0) as usize
    }
}

#[derive(Clone)]
struct NativeClosure {
    body: Closure,
    /// It captures nothing that a call could change outside the JS heap, so several runs can share it.
    is_stateless: bool,
}

#[derive(Clone, Default)]
pub(super) struct NativeClosures {
    closures: RefCell<Slab<NativeClosure>>,
    /// Collected functions. Their closures are dropped later, since the collector can run inside any borrow.
    collected_closure_indices: RefCell<Vec<usize>>,
}

impl NativeClosures {
    pub(super) fn sweep(&self) {
        let next = || self.collected_closure_indices.borrow_mut().pop();
        while let Some(index) = next() {
            let _closure = self.closures.borrow_mut().try_remove(index);
        }
    }

    pub(super) fn are_all_stateless(&self) -> bool {
        self.closures.borrow().iter().all(|(_, closure)| closure.is_stateless)
    }

    /// For the closures of the first heap snapshot, which must be stateless.
    pub(super) fn mark_all_stateless(&self) {
        self.closures.borrow_mut().iter_mut().for_each(|(_, closure)| closure.is_stateless = true);
    }

    pub(super) fn clear(&self) {
        drop(self.closures.take());
    }
}

impl Value {
    pub fn call(&self, this: &Value, args: &[Value]) -> JsResult<Value> {
        if !self.is_function() {
            return Err(Thrown::type_error(format!("{} is not a function", self.type_of())));
        }
        let (count, args) = (args.len() as c_int, args.as_ptr().cast_mut().cast());
        // SAFETY: all are alive, and QuickJS copies the arguments before a function can assign to them.
        Self::from_raw_result(unsafe { qjs::JS_Call(context(), self.0, this.0, count, args) })
    }

    /// Calls with no `this`.
    pub fn run(&self, args: &[Value]) -> JsResult<Value> {
        self.call(&Self::undefined(), args)
    }

    pub fn invoke(&self, method: &str, args: &[Value]) -> JsResult<Value> {
        let function = self.get(method)?;
        if !function.is_function() {
            return Err(Thrown::type_error(format!("{method} is not a function")));
        }
        function.call(self, args)
    }

    pub fn construct(&self, args: &[Value]) -> JsResult<Value> {
        if !self.is_constructor() {
            return Err(Thrown::type_error("not a constructor"));
        }
        let (count, args) = (args.len() as c_int, args.as_ptr().cast_mut().cast());
        // SAFETY: as for `call`.
        Self::from_raw_result(unsafe { qjs::JS_CallConstructor(context(), self.0, count, args) })
    }

    pub fn function<R: Into<Value>>(body: impl Fn(&Call) -> JsResult<R> + 'static) -> Self {
        Self::from_closure(size_of_val(&body) == 0, body)
    }

    /// Like [`Self::function`], for a `body` that captures only immutable data and JS values, which `RefUnwindSafe`
    /// ensures. No other function that captures anything can be in an [`EngineSnapshot`](super::EngineSnapshot).
    pub fn stateless_function<R: Into<Value>>(body: impl Fn(&Call) -> JsResult<R> + RefUnwindSafe + 'static) -> Self {
        Self::from_closure(true, body)
    }

    /// Adds a native method to an object that is being built.
    #[must_use]
    pub fn with_method<R: Into<Value>>(self, name: &str, body: impl Fn(&Call) -> JsResult<R> + 'static) -> Self {
        self.with(name, Self::function(body))
    }

    /// [`Self::with_method`], with the restriction of [`Self::stateless_function`].
    #[must_use]
    pub fn with_stateless_method<R: Into<Value>>(
        self,
        name: &str,
        body: impl Fn(&Call) -> JsResult<R> + RefUnwindSafe + 'static,
    ) -> Self {
        self.with(name, Self::stateless_function(body))
    }

    /// Adds an enumerable, read-only property that is computed at each read.
    #[must_use]
    pub fn with_getter<R: Into<Value>>(self, name: &str, get: impl Fn(&Call) -> JsResult<R> + 'static) -> Self {
        self.with_accessor(name, &Self::function(get), &Self::undefined())
    }

    /// Adds a property that is initialized on first read, unless it is assigned earlier.
    #[must_use]
    pub fn with_lazy_property(self, name: &'static str, create_value: impl Fn() -> JsResult<Value> + 'static) -> Self {
        let accessor = self.build_lazy_accessor(name, create_value);
        self.with_accessor(name, &accessor, &accessor)
    }

    /// [`Self::with_lazy_property`], with the restriction of [`Self::stateless_function`].
    #[must_use]
    pub fn with_stateless_lazy_property(
        self,
        name: &'static str,
        create_value: impl Fn() -> JsResult<Value> + RefUnwindSafe + 'static,
    ) -> Self {
        let accessor = self.create_lazy_accessor(name, true, create_value);
        self.with_accessor(name, &accessor, &accessor)
    }

    /// Returns the accessor of a lazy property, which replaces itself with a data property.
    pub(crate) fn build_lazy_accessor(
        &self,
        name: &'static str,
        create_value: impl Fn() -> JsResult<Value> + 'static,
    ) -> Self {
        self.create_lazy_accessor(name, size_of_val(&create_value) == 0, create_value)
    }

    fn create_lazy_accessor(
        &self,
        name: &'static str,
        is_stateless: bool,
        create_value: impl Fn() -> JsResult<Value> + 'static,
    ) -> Self {
        // The cache is a JS object, so that the heap snapshot restores it.
        let (owner, cache) = (self.clone(), Self::from_prototype(&Self::null()));
        Self::from_closure(is_stateless, move |call| {
            let value = call.args.first().cloned().or(cache.get_own_member("value")?).map_or_else(&create_value, Ok)?;
            // A frozen owner keeps the accessor.
            owner.define_non_enumerable(name, &value).or_else(|_| cache.set("value", &value))?;
            Ok(value)
        })
    }

    fn from_closure<R: Into<Value>>(is_stateless: bool, body: impl Fn(&Call) -> JsResult<R> + 'static) -> Self {
        let closure = NativeClosure { body: Rc::new(move |call| body(call).map(Into::into)), is_stateless };
        let opaque = ptr::without_provenance_mut(get_engine().native_closures.closures.borrow_mut().insert(closure));
        // SAFETY: the context is alive, and the opaque pointer is only ever read back as a number.
        Self::from_raw(unsafe {
            qjs::JS_NewCClosure(context(), Some(call_closure), ptr::null(), Some(finalize_closure), 0, 0, opaque)
        })
    }
}

unsafe extern "C" fn finalize_closure(opaque: *mut c_void) {
    if let Some(engine) = try_get_engine() {
        engine.native_closures.collected_closure_indices.borrow_mut().push(opaque.addr());
    }
}

unsafe extern "C" fn call_closure(
    context: *mut qjs::JSContext,
    this: qjs::JSValue,
    argc: c_int,
    argv: *mut qjs::JSValue,
    _magic: c_int,
    opaque: *mut c_void,
) -> qjs::JSValue {
    // SAFETY: QuickJS keeps `this` and `argc` arguments alive during the call. With none, `argv` may be null.
    let call = unsafe {
        let args = if argc > 0 { slice::from_raw_parts(argv.cast(), argc as usize) } else { &[] };
        Call { this: Value::from_borrowed_raw(this), args }
    };
    let result = run_native_callback(|| {
        let closure = get_engine().native_closures.closures.borrow()[opaque.addr()].body.clone();
        closure(&call)
    });
    match result.unwrap_or_else(|| Err(Thrown::stopped())) {
        Ok(value) => value.into_raw(),
        // SAFETY: QuickJS takes ownership of the error.
        Err(Thrown(error)) => unsafe { qjs::JS_Throw(context, error.into_raw()) },
    }
}

/// Runs `body` for a call from QuickJS. Returns `None` if the run has stopped or `body` panics.
pub(super) fn run_native_callback<T>(body: impl FnOnce() -> T) -> Option<T> {
    let engine = get_engine();
    engine.count_native_work(1).then(|| engine.catch_panic(body))?
}

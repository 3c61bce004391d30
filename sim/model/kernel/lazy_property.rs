//! A property of a host object whose JS value is created on first access.

use std::{cell::RefCell, rc::Rc};

use crate::engine::{Call, JsResult, Signal, Value};

#[derive(Clone, Default)]
pub struct LazyProperty(Rc<RefCell<Option<Value>>>);

impl LazyProperty {
    /// Defines the property `name` on `owner`. The first read calls `make`.
    pub fn define_on(&self, owner: Value, name: &str, make: impl Fn() -> JsResult<Value> + 'static) -> Value {
        let access = self.accessor(make);
        owner.with_accessor(name, &access, &access)
    }

    /// A function that serves as both its getter and its setter.
    pub fn accessor(&self, make: impl Fn() -> JsResult<Value> + 'static) -> Value {
        let shared_property = self.clone();
        Value::function(move |call| shared_property.access(call, &make))
    }

    /// Implements the accessor: sets the value if `call` has an argument, and returns the value.
    pub fn access(&self, call: &Call, make: impl FnOnce() -> JsResult<Value>) -> JsResult<Value> {
        let value = call.args.first().cloned().or_else(|| self.get_if_accessed()).map_or_else(make, Ok)?;
        self.0.replace(Some(value.clone()));
        Ok(value)
    }

    /// Its value, if a plugin has read or assigned it.
    pub fn get_if_accessed(&self) -> Option<Value> {
        self.0.borrow().clone()
    }
}

/// Adds `signal` to `payload` lazily, since most listeners never read it.
pub fn with_signal(payload: Value, signal: &Signal) -> Value {
    let signal = signal.clone();
    LazyProperty::default().define_on(payload, "signal", move || Ok(signal.value()))
}

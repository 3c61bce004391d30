//! Making objects, and reading and writing their properties.

use std::{borrow::Borrow, ffi::c_int, mem::MaybeUninit, ptr, slice};

use rquickjs::qjs;

use super::{JsResult, Thrown, Value, get_engine, realm::context, value::check_status};

/// Data property flags. A redefined property keeps its `enumerable` attribute.
const NON_ENUMERABLE_FLAGS: u32 = qjs::JS_PROP_HAS_VALUE
    | qjs::JS_PROP_HAS_WRITABLE
    | qjs::JS_PROP_WRITABLE
    | qjs::JS_PROP_HAS_CONFIGURABLE
    | qjs::JS_PROP_CONFIGURABLE
    | qjs::JS_PROP_THROW;
const ENUMERABLE_FLAGS: u32 = NON_ENUMERABLE_FLAGS | qjs::JS_PROP_HAS_ENUMERABLE | qjs::JS_PROP_ENUMERABLE;

/// A property's key, as QuickJS interns it.
struct Atom(qjs::JSAtom);

impl Atom {
    fn new(key: &str) -> Self {
        if !key.is_ascii() {
            // QuickJS would look the bytes up as Latin-1.
            return Self::of(&key.into());
        }
        // SAFETY: QuickJS copies the text.
        Self(unsafe { qjs::JS_NewAtomLen(context(), key.as_ptr().cast(), key.len() as _) })
    }

    fn of(key: &Value) -> Self {
        // SAFETY: the value is alive.
        Self(unsafe { qjs::JS_ValueToAtom(context(), key.0) })
    }

    fn text(&self) -> JsResult<String> {
        // SAFETY: the atom is alive.
        Value::from_raw_result(unsafe { qjs::JS_AtomToString(context(), self.0) })?.to_text()
    }
}

impl Drop for Atom {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `self` holds.
        unsafe { qjs::JS_FreeAtom(context(), self.0) }
    }
}

impl Value {
    pub fn object() -> Self {
        // SAFETY: the context is alive.
        Self::from_raw(unsafe { qjs::JS_NewObject(context()) })
    }

    /// Like `Object.create(prototype)`.
    pub fn from_prototype(prototype: &Value) -> Self {
        // SAFETY: the value is alive.
        Self::from_raw(unsafe { qjs::JS_NewObjectProto(context(), prototype.0) })
    }

    pub fn proxy(target: Self, traps: Self) -> Self {
        // SAFETY: both values are alive, and the proxy takes its own references.
        Self::from_raw(unsafe { qjs::JS_NewProxy(context(), target.0, traps.0) })
    }

    pub fn array<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.into().into_raw()).collect();
        // SAFETY: the array takes ownership of the items.
        Self::from_raw(unsafe { qjs::JS_NewArrayFrom(context(), items.len() as c_int, items.as_ptr()) })
    }

    pub(crate) fn globals() -> Self {
        // SAFETY: the context is alive.
        Self::from_raw(unsafe { qjs::JS_GetGlobalObject(context()) })
    }

    pub fn global(name: &str) -> JsResult<Self> {
        Self::globals().get(name)
    }

    /// Adds a property to an object that is being built. It is defined and not assigned, so that a key such as
    /// `__proto__` stays data.
    #[must_use]
    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        Self::unwrap_or_stop(self.define(&Atom::new(key), &value.into(), ENUMERABLE_FLAGS).map(|()| self))
    }

    /// The same, leaving the property out when there is no value.
    #[must_use]
    pub fn with_optional_property(self, key: &str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Adds a property that is not enumerable, as built-in methods are.
    #[must_use]
    pub fn with_non_enumerable(self, key: &str, value: impl Into<Self>) -> Self {
        Self::unwrap_or_stop(self.define_non_enumerable(key, &value.into()).map(|()| self))
    }

    /// Adds a property under any key, such as a symbol.
    #[must_use]
    pub fn with_symbol_property(self, key: &Value, value: Value) -> Self {
        Self::unwrap_or_stop(self.define(&Atom::of(key), &value, ENUMERABLE_FLAGS).map(|()| self))
    }

    /// Adds a property under `Symbol[name]`.
    #[must_use]
    pub fn with_well_known_symbol(self, name: &str, value: Value) -> Self {
        match Self::global("Symbol").and_then(|symbols| symbols.get(name)) {
            Ok(key) => self.with_symbol_property(&key, value),
            Err(_) => self,
        }
    }

    #[must_use]
    pub fn with_accessor(self, name: &str, get: &Value, set: &Value) -> Self {
        self.with_accessor_and_flags(name, get, set, qjs::JS_PROP_CONFIGURABLE | qjs::JS_PROP_ENUMERABLE)
    }

    /// Adds a non-enumerable accessor.
    #[must_use]
    pub(crate) fn with_non_enumerable_accessor(self, name: &str, get: &Value, set: &Value) -> Self {
        self.with_accessor_and_flags(name, get, set, qjs::JS_PROP_CONFIGURABLE)
    }

    #[must_use]
    pub fn with_non_enumerable_getter(self, name: &str, get: &Self) -> Self {
        self.with_non_enumerable_accessor(name, get, &Self::undefined())
    }

    fn with_accessor_and_flags(self, name: &str, get: &Value, set: &Value, flags: u32) -> Self {
        let [get, set] = [get, set].map(|function| function.clone().into_raw());
        // SAFETY: the object is alive, and the definition takes ownership of both functions.
        let code = unsafe { qjs::JS_DefinePropertyGetSet(context(), self.0, Atom::new(name).0, get, set, flags as _) };
        Self::unwrap_or_stop(check_status(code).map(|_| self))
    }

    /// [`Self::with_non_enumerable`], for an object that may reject the definition.
    pub(crate) fn define_non_enumerable(&self, key: &str, value: &Value) -> JsResult<()> {
        self.expect_object()?.define(&Atom::new(key), value, NON_ENUMERABLE_FLAGS)
    }

    fn define(&self, key: &Atom, value: &Value, flags: u32) -> JsResult<()> {
        let undefined = qjs::JS_UNDEFINED;
        // SAFETY: all are alive, and the property takes a reference of its own.
        check_status(unsafe {
            qjs::JS_DefineProperty(context(), self.0, key.0, value.0, undefined, undefined, flags as _)
        })
        .map(drop)
    }

    /// Like `Object.freeze`, for an object that the host built.
    #[must_use]
    pub fn frozen(self) -> Self {
        // SAFETY: the value is alive.
        drop(check_status(unsafe { qjs::JS_FreezeObject(context(), self.0) }));
        self
    }

    /// Reads like `value?.[key]`, except that a primitive has no members.
    pub fn get(&self, key: &str) -> JsResult<Value> {
        self.get_property(|| Atom::new(key))
    }

    /// The same, for any key.
    pub fn get_by_key(&self, key: &Self) -> JsResult<Self> {
        self.get_property(|| Atom::of(key))
    }

    fn get_property<A: Borrow<Atom>>(&self, key: impl FnOnce() -> A) -> JsResult<Self> {
        if !self.is_object() {
            return Ok(Self::undefined());
        }
        // SAFETY: the object is alive.
        Self::from_raw_result(unsafe { qjs::JS_GetProperty(context(), self.0, key().borrow().0) })
    }

    /// A member that is neither `undefined` nor `null`.
    pub fn get_non_nullish(&self, key: &str) -> JsResult<Option<Value>> {
        Ok(self.get(key)?.into_option())
    }

    /// Like `value[key]`: throws V8's `TypeError` on `null` and `undefined`.
    pub fn read(&self, key: &str) -> JsResult<Self> {
        if self.is_nullish() {
            return Err(Thrown::type_error(format!("Cannot read properties of {} (reading '{key}')", self.to_text()?)));
        }
        self.get(key)
    }

    pub fn set(&self, key: &str, value: impl Into<Value>) -> JsResult<()> {
        let (object, value) = (self.expect_object()?, value.into());
        // SAFETY: the object is alive, and the assignment takes ownership of the value.
        check_status(unsafe { qjs::JS_SetProperty(context(), object.0, Atom::new(key).0, value.into_raw()) }).map(drop)
    }

    /// Like `key in value`.
    pub fn has(&self, key: &str) -> JsResult<bool> {
        // SAFETY: the object is alive.
        Ok(self.is_object() && check_status(unsafe { qjs::JS_HasProperty(context(), self.0, Atom::new(key).0) })?)
    }

    /// An own property's value, or else its getter, so that nothing is run.
    pub fn get_own_member(&self, key: &str) -> JsResult<Option<Self>> {
        if self.is_object() { self.get_own_property(&Atom::new(key)) } else { Ok(None) }
    }

    fn get_own_property(&self, key: &Atom) -> JsResult<Option<Self>> {
        let mut descriptor = MaybeUninit::uninit();
        // SAFETY: the object is alive. On success the descriptor is filled, and its three values are ours.
        unsafe {
            Ok(check_status(qjs::JS_GetOwnProperty(context(), descriptor.as_mut_ptr(), self.0, key.0))?.then(|| {
                let descriptor = descriptor.assume_init();
                let [value, getter, _setter] = [descriptor.value, descriptor.getter, descriptor.setter].map(Self);
                getter.into_option().unwrap_or(value)
            }))
        }
    }

    /// Every own string key, with its [`Self::get_own_member`].
    pub fn get_own_members(&self) -> JsResult<Vec<(String, Self)>> {
        self.get_own_keys(0)?.iter().map(|key| Ok((key.text()?, self.get_own_property(key)?.into()))).collect()
    }

    /// Those of [`Self::get_own_members`] whose value satisfies `predicate`.
    pub fn find_own_members(&self, predicate: impl Fn(&Self) -> bool) -> JsResult<Vec<(String, Self)>> {
        let mut members = Vec::new();
        for key in self.get_own_keys(0)? {
            if let Some(value) = self.get_own_property(&key)?.filter(&predicate) {
                members.push((key.text()?, value));
            }
        }
        Ok(members)
    }

    /// Like `Object.keys`.
    pub(crate) fn keys(&self) -> JsResult<Vec<String>> {
        self.get_own_keys(qjs::JS_GPN_ENUM_ONLY)?.iter().map(Atom::text).collect()
    }

    /// Like `Object.entries`.
    pub fn entries(&self) -> JsResult<Vec<(String, Value)>> {
        self.get_own_keys(qjs::JS_GPN_ENUM_ONLY)?
            .into_iter()
            .map(|key| Ok((key.text()?, self.get_property(|| key)?)))
            .collect()
    }

    /// Whether the entries that are not `undefined` have the `expected` keys in order, and satisfy `is_match`.
    pub(super) fn has_entries<'a, T>(
        &self,
        expected: impl IntoIterator<Item = (&'a String, T)>,
        is_match: impl Fn(&Self, T) -> JsResult<bool>,
    ) -> JsResult<bool> {
        let mut expected = expected.into_iter();
        for key in self.get_own_keys(qjs::JS_GPN_ENUM_ONLY)? {
            let value = self.get_property(|| &key)?;
            if value.is_undefined() {
                continue;
            }
            let Some((_, expected_value)) = expected.next().filter(|(name, _)| Atom::new(name).0 == key.0) else {
                return Ok(false);
            };
            if !is_match(&value, expected_value)? {
                return Ok(false);
            }
        }
        Ok(expected.next().is_none())
    }

    fn get_own_keys(&self, filter: u32) -> JsResult<Vec<Atom>> {
        if !self.is_object() {
            return Ok(Vec::new());
        }
        let (mut table, mut count, flags) = (ptr::null_mut(), 0, (qjs::JS_GPN_STRING_MASK | filter) as c_int);
        // SAFETY: the object is alive. On success there is a table of `count` atoms, which are taken over here.
        unsafe {
            check_status(qjs::JS_GetOwnPropertyNames(context(), &mut table, &mut count, self.0, flags))?;
            let keys = slice::from_raw_parts(table, count as usize).iter().map(|key| Atom(key.atom)).collect();
            qjs::js_free(context(), table.cast());
            Ok(keys)
        }
    }

    /// The items of an array, or of anything with a `length`.
    pub fn items(&self) -> JsResult<Vec<Value>> {
        let length = self.expect_object()?.get("length")?.as_f64().unwrap_or(0.0) as u32;
        if !get_engine().count_native_work(length as usize) {
            return Err(Thrown::stopped());
        }
        // SAFETY: the object is alive.
        (0..length)
            .map(|index| Self::from_raw_result(unsafe { qjs::JS_GetPropertyUint32(context(), self.0, index) }))
            .collect()
    }

    /// Starts to iterate, if this has the `protocol`: `iterator` or `asyncIterator`.
    pub fn iterator(&self, protocol: &str) -> JsResult<Option<Self>> {
        let start = self.get_by_key(&Self::global("Symbol")?.get(protocol)?)?;
        start.into_option().map(|start| start.call(self, &[])).transpose()
    }

    /// Like `Object.getPrototypeOf`.
    pub(crate) fn prototype(&self) -> JsResult<Self> {
        // SAFETY: the value is alive.
        Self::from_raw_result(unsafe { qjs::JS_GetPrototype(context(), self.0) })
    }

    pub(crate) fn set_prototype(&self, prototype: &Self) -> JsResult<()> {
        // SAFETY: both values are alive.
        check_status(unsafe { qjs::JS_SetPrototype(context(), self.0, prototype.0) }).map(drop)
    }

    fn expect_object(&self) -> JsResult<&Self> {
        if self.is_object() {
            Ok(self)
        } else {
            Err(Thrown::type_error(format!("expected an object, got {}", self.type_of())))
        }
    }
}

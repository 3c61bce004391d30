//! An owned JS value, with type checks and conversions.

use std::{ffi::c_int, rc::Rc, slice, sync::Arc};

use rquickjs::qjs;

use super::{
    JsResult, Thrown,
    realm::{self, context},
};

/// Must not outlive its run. Any read of a property may run plugin code, so hold no borrow across one.
///
/// It is laid out as QuickJS's own value, so a slice of arguments crosses in either direction uncopied.
#[repr(transparent)]
pub struct Value(pub(super) qjs::JSValue);

impl Clone for Value {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a reference.
        unsafe { Self::from_borrowed_raw(self.0) }
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: `self` holds a reference.
        unsafe { realm::free(self.0) }
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Value(tag {})", self.tag())
    }
}

/// Reads the status of a call into the C API, where a negative one means that it threw.
pub(super) fn check_status(code: c_int) -> JsResult<bool> {
    if code < 0 { Err(Thrown::pending()) } else { Ok(code > 0) }
}

impl Value {
    pub fn undefined() -> Self {
        Self(qjs::JS_UNDEFINED)
    }

    pub fn null() -> Self {
        Self(qjs::JS_NULL)
    }

    pub fn symbol(description: &std::ffi::CStr) -> Self {
        // SAFETY: QuickJS copies the text.
        Self::from_raw(unsafe { qjs::JS_NewSymbol(context(), description.as_ptr(), false) })
    }

    /// Like `Symbol.for`.
    pub fn registered_symbol(key: &std::ffi::CStr) -> Self {
        // SAFETY: QuickJS copies the text.
        Self::from_raw(unsafe { qjs::JS_NewSymbol(context(), key.as_ptr(), true) })
    }

    /// A `Uint8Array` holding a copy.
    pub fn bytes(bytes: &[u8]) -> Self {
        // SAFETY: QuickJS copies the bytes.
        Self::from_raw(unsafe { qjs::JS_NewUint8ArrayCopy(context(), bytes.as_ptr(), bytes.len() as _) })
    }

    pub fn bigint(integer: i64) -> Self {
        // SAFETY: the context is alive.
        Self::from_raw(unsafe { qjs::JS_NewBigInt64(context(), integer) })
    }

    /// An `ArrayBuffer` over memory that the caller owns.
    ///
    /// # Safety
    /// The memory must stay valid while JS can run, until the buffer is detached. JS may transfer it to another buffer.
    pub(crate) unsafe fn external_array_buffer(start: *mut u8, length: usize) -> Self {
        // SAFETY: with no allocator function, QuickJS neither frees nor resizes the memory.
        Self::from_raw(unsafe {
            qjs::JS_NewArrayBuffer(context(), start, length as _, 0, None, std::ptr::null_mut(), false)
        })
    }

    pub(crate) fn detach_array_buffer(&self) {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_DetachArrayBuffer(context(), self.0) };
    }

    pub(crate) fn is_attached_array_buffer(&self) -> bool {
        // SAFETY: the value is alive.
        let is_buffer_attached = !unsafe { qjs::JS_GetArrayBuffer(context(), &mut 0, self.0) }.is_null();
        if !is_buffer_attached {
            drop(Thrown::pending());
        }
        is_buffer_attached
    }

    /// Takes ownership of the result of a call into the C API, which may have thrown.
    pub(super) fn from_raw_result(raw: qjs::JSValue) -> JsResult<Self> {
        let value = Self(raw);
        if value.tag() == qjs::JS_TAG_EXCEPTION { Err(Thrown::pending()) } else { Ok(value) }
    }

    /// Takes ownership of a value that the C API has just made.
    pub(super) fn from_raw(raw: qjs::JSValue) -> Self {
        Self::unwrap_or_stop(Self::from_raw_result(raw))
    }

    /// Creating a value fails only when memory is exhausted, which ends the run.
    pub(super) fn unwrap_or_stop(result: JsResult<Self>) -> Self {
        result.unwrap_or_else(|_| {
            super::get_engine().report_limit_exceeded("memory");
            Self::undefined()
        })
    }

    /// Takes a reference of its own.
    ///
    /// # Safety
    /// `raw` must be alive.
    pub(super) unsafe fn from_borrowed_raw(raw: qjs::JSValue) -> Self {
        // SAFETY: the caller guarantees the value, and counting a reference needs no context.
        Self(unsafe {
            if qjs::JS_VALUE_HAS_REF_COUNT(raw) { qjs::JS_DupValue(std::ptr::null_mut(), raw) } else { raw }
        })
    }

    /// Gives the reference to a function of the C API that takes it over.
    pub(super) fn into_raw(self) -> qjs::JSValue {
        std::mem::ManuallyDrop::new(self).0
    }

    pub(super) fn tag(&self) -> c_int {
        // SAFETY: every value has a tag.
        unsafe { qjs::JS_VALUE_GET_NORM_TAG(self.0) }
    }

    pub fn is_undefined(&self) -> bool {
        self.tag() == qjs::JS_TAG_UNDEFINED
    }

    pub fn is_null(&self) -> bool {
        self.tag() == qjs::JS_TAG_NULL
    }

    pub fn is_nullish(&self) -> bool {
        self.is_undefined() || self.is_null()
    }

    /// Functions included.
    pub fn is_object(&self) -> bool {
        self.tag() == qjs::JS_TAG_OBJECT
    }

    fn is_string(&self) -> bool {
        matches!(self.tag(), qjs::JS_TAG_STRING | qjs::JS_TAG_STRING_ROPE)
    }

    pub fn is_function(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_IsFunction(context(), self.0) }
    }

    pub fn is_constructor(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_IsConstructor(context(), self.0) }
    }

    pub(crate) fn is_proxy(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_IsProxy(self.0) }
    }

    pub(crate) fn get_proxy_target(&self) -> JsResult<Self> {
        // SAFETY: the value is alive.
        Self::from_raw_result(unsafe { qjs::JS_GetProxyTarget(context(), self.0) })
    }

    pub fn is_array(&self) -> bool {
        let is_proxied_array = || Self::global("Array")?.invoke("isArray", slice::from_ref(self));
        // SAFETY: the value is alive.
        (unsafe { qjs::JS_IsArray(self.0) }) || (self.is_proxy() && is_proxied_array().is_ok_and(|is| is.is_truthy()))
    }

    pub fn is_error(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_IsError(self.0) }
    }

    pub fn into_option(self) -> Option<Self> {
        (!self.is_nullish()).then_some(self)
    }

    pub fn is_truthy(&self) -> bool {
        // SAFETY: the value is alive.
        unsafe { qjs::JS_ToBool(context(), self.0) > 0 }
    }

    /// Like `===`.
    pub fn is(&self, other: &Value) -> bool {
        // SAFETY: both values are alive.
        unsafe { qjs::JS_IsStrictEqual(context(), self.0, other.0) }
    }

    /// Returns an object's address, as a map key. It is unique only while the object is alive.
    pub fn identity(&self) -> Option<usize> {
        // SAFETY: an object's payload is its address.
        self.is_object().then(|| unsafe { qjs::JS_VALUE_GET_PTR(self.0) }.addr())
    }

    pub fn type_of(&self) -> &'static str {
        match self.tag() {
            qjs::JS_TAG_UNDEFINED => "undefined",
            qjs::JS_TAG_STRING | qjs::JS_TAG_STRING_ROPE => "string",
            qjs::JS_TAG_INT | qjs::JS_TAG_FLOAT64 => "number",
            qjs::JS_TAG_BOOL => "boolean",
            qjs::JS_TAG_SYMBOL => "symbol",
            qjs::JS_TAG_BIG_INT | qjs::JS_TAG_SHORT_BIG_INT => "bigint",
            _ if self.is_function() => "function",
            _ => "object",
        }
    }

    /// Returns the name of an object's built-in class, such as `Map`, regardless of its prototype.
    /// The name is empty for a primitive.
    pub(crate) fn get_class_name(&self) -> Self {
        if !self.is_object() {
            return "".into();
        }
        // SAFETY: the value and its context are alive, and the atom is freed here.
        Self::from_raw(unsafe {
            let atom = qjs::JS_GetClassName(realm::runtime(), qjs::JS_GetClassID(self.0));
            let name = qjs::JS_AtomToString(context(), atom);
            qjs::JS_FreeAtom(context(), atom);
            name
        })
    }

    /// Returns QuickJS's own `stack` of an error: the frames, without the message.
    pub(crate) fn get_stack_frames(&self) -> JsResult<Self> {
        let frames = super::get_engine().realm.intrinsics().stack_getter.call(self, &[])?;
        super::stack::format_frames(super::instrumentation::restore_frame_columns(frames))
    }

    pub fn as_bool(&self) -> Option<bool> {
        // SAFETY: the tag says what the payload is.
        (self.tag() == qjs::JS_TAG_BOOL).then(|| unsafe { qjs::JS_VALUE_GET_BOOL(self.0) })
    }

    pub fn as_f64(&self) -> Option<f64> {
        // SAFETY: the tag says what the payload is.
        unsafe {
            match self.tag() {
                qjs::JS_TAG_INT => Some(qjs::JS_VALUE_GET_INT(self.0).into()),
                qjs::JS_TAG_FLOAT64 => Some(qjs::JS_VALUE_GET_FLOAT64(self.0)),
                _ => None,
            }
        }
    }

    /// The text of a string; nothing else is coerced.
    pub fn as_string(&self) -> Option<String> {
        self.is_string().then(|| self.to_text().ok())?
    }

    /// Like `` `${value}` ``.
    pub fn to_text(&self) -> JsResult<String> {
        self.with_text(to_well_formed_string)
    }

    /// Like `value === text`.
    pub fn is_text(&self, text: &str) -> bool {
        self.is_string() && self.with_text(|bytes| bytes == text.as_bytes()).unwrap_or(false)
    }

    fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> JsResult<T> {
        let mut length = 0;
        // SAFETY: the values are alive, and the bytes are read before they are freed.
        unsafe {
            let string = Self::from_raw_result(qjs::JS_ToString(context(), self.0))?;
            let bytes = qjs::JS_ToCStringLen2(context(), &mut length, string.0, false);
            if bytes.is_null() {
                return Err(Thrown::pending());
            }
            let text = read(slice::from_raw_parts(bytes.cast(), length as usize));
            qjs::JS_FreeCString(context(), bytes);
            Ok(text)
        }
    }

    /// A copy of a `Uint8Array`, so of a `Buffer` too.
    pub fn as_bytes(&self) -> Option<Vec<u8>> {
        self.with_bytes(<[u8]>::to_vec)
    }

    /// Lends the bytes of a `Uint8Array` to `read`, which must not touch JS.
    pub(crate) fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let mut length = 0;
        // SAFETY: the value is alive, and no JS runs while the bytes are lent.
        unsafe {
            if qjs::JS_GetTypedArrayType(self.0) != qjs::JSTypedArrayEnum_JS_TYPED_ARRAY_UINT8 as c_int {
                return None;
            }
            let bytes = qjs::JS_GetUint8Array(context(), &mut length, self.0);
            if bytes.is_null() {
                // Its buffer is detached.
                drop(Thrown::pending());
                return None;
            }
            Some(read(slice::from_raw_parts(bytes, length as usize)))
        }
    }
}

/// Replaces each lone surrogate with one U+FFFD, as Node does.
fn to_well_formed_string(text: &[u8]) -> String {
    if let Ok(valid) = str::from_utf8(text) {
        return valid.into();
    }
    // QuickJS writes a half as three bytes, each of them invalid, of which the first is 0xED.
    text.utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }])
        .collect()
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl From<()> for Value {
    fn from((): ()) -> Self {
        Self::undefined()
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self(if value { qjs::JS_TRUE } else { qjs::JS_FALSE })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        // SAFETY: QuickJS copies the text.
        Self::from_raw(unsafe { qjs::JS_NewStringLen(context(), text.as_ptr().cast(), text.len() as _) })
    }
}

/// `None` is `undefined`.
impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::undefined, Into::into)
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Value {
            fn from(text: $text) -> Self {
                Self::from(&text[..])
            }
        }
    )*};
}
from_text!(String, &String, Arc<str>, &Arc<str>, Rc<str>, &Rc<str>);

macro_rules! from_number {
    ($($number:ty),*) => {$(
        impl From<$number> for Value {
            fn from(number: $number) -> Self {
                Self(qjs::JS_NewFloat64(number as f64))
            }
        }
    )*};
}
from_number!(f64, i32, u32, i64, u64, usize);

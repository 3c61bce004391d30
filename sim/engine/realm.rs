//! A thread's QuickJS context, and the initial state of each run in it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    ptr::{self, NonNull},
};

use rquickjs::qjs;

use super::{
    JsResult, PrebuiltObject, PrebuiltObjects, Value, heap::Heap, native::NativeClosures, states::StateRegistry,
};

/// About as many frames as Node allows.
const JS_STACK_BYTES: usize = 8 << 20;
/// Most runs allocate less than this, so they never run the cycle collector.
const GC_THRESHOLD_BYTES: usize = 8 << 20;

thread_local! {
    static CURRENT_JS_CONTEXT: Cell<Option<NonNull<qjs::JSContext>>> = const { Cell::new(None) };
    /// `None` after a run ends, when freeing single values is unnecessary.
    static RUNTIME_FOR_FREE: Cell<Option<NonNull<qjs::JSRuntime>>> = const { Cell::new(None) };
}

pub(super) fn context() -> *mut qjs::JSContext {
    CURRENT_JS_CONTEXT.get().expect("no run is active on this thread").as_ptr()
}

/// Gives up a reference to a value.
///
/// # Safety
/// The caller must hold one.
pub(super) unsafe fn free(value: qjs::JSValue) {
    // SAFETY: the caller guarantees the value, and the runtime is the one that it belongs to.
    unsafe {
        if qjs::JS_VALUE_HAS_REF_COUNT(value)
            && let Some(runtime) = RUNTIME_FOR_FREE.get()
        {
            qjs::JS_FreeValueRT(runtime.as_ptr(), value);
        }
    }
}

pub(super) fn runtime() -> *mut qjs::JSRuntime {
    // SAFETY: the context is alive.
    unsafe { qjs::JS_GetRuntime(context()) }
}

pub(super) struct Realm {
    pub(super) heap: Heap,
    intrinsics: Option<Intrinsics>,
    /// The closures of the functions in the snapshot. They outlive runs, so they must not capture mutable state.
    native_closures: RefCell<Option<NativeClosures>>,
    /// The states that a run starts with. Empty unless the snapshot was taken after module evaluation.
    pub(super) states: StateRegistry,
    pub(super) fixtures: PrebuiltObjects,
    /// One value per item of `fixtures`.
    prebuilt_objects: OnceCell<Vec<Value>>,
    needs_snapshot_restore: Cell<bool>,
}

/// Values in the snapshot that a plugin cannot access or replace.
pub(super) struct Intrinsics {
    pub(super) object_prototype: Value,
    /// QuickJS's own getter of an error's `stack`.
    pub(super) stack_getter: Value,
    pub(super) error_class: Value,
    /// The getter and the setter of QuickJS's own `Error.prepareStackTrace`.
    pub(super) error_hook_accessors: [Value; 2],
    _shapes: [Value; 3],
}

impl Realm {
    /// Creates and enters a context that has only the language's built-ins.
    pub(super) fn new(fixtures: PrebuiltObjects) -> Self {
        let (intrinsics, native_closures, states, prebuilt_objects, needs_snapshot_restore) = Default::default();
        let heap = Heap::new();
        let mut realm =
            Self { heap, intrinsics, native_closures, states, fixtures, prebuilt_objects, needs_snapshot_restore };
        realm.heap.context.runtime().set_max_stack_size(JS_STACK_BYTES);
        realm.heap.context.runtime().set_gc_threshold(GC_THRESHOLD_BYTES);
        realm.enter();
        realm.intrinsics = Some(Intrinsics::find().expect("a new context has the language's objects"));
        realm
    }

    pub(super) fn intrinsics(&self) -> &Intrinsics {
        self.intrinsics.as_ref().expect("the constructor sets the intrinsics")
    }

    /// The closures that a run starts with. `None` before the snapshot is taken.
    pub(super) fn native_closures(&self) -> Option<NativeClosures> {
        self.native_closures.borrow().clone()
    }

    pub(super) fn fixture(&self, requested: &PrebuiltObject) -> Option<Value> {
        let index = self.fixtures.iter().position(|fixture| ptr::eq(*fixture, requested))?;
        Some(self.prebuilt_objects.get()?[index].clone())
    }

    /// Builds the prebuilt objects, then takes the heap snapshot.
    pub(super) fn take_snapshot(&self, native_closures: &NativeClosures) {
        self.prebuilt_objects.get_or_init(|| self.fixtures.iter().map(|PrebuiltObject(build)| build()).collect());
        native_closures.mark_all_stateless();
        self.native_closures.replace(Some(native_closures.clone()));
        self.heap.take_snapshot();
    }

    /// Replaces the snapshot by the current heap. Only `native_closures` and `states` may hold JS values.
    pub(super) fn replace_snapshot(&self, native_closures: &NativeClosures, states: &StateRegistry) {
        self.states.take_from(states);
        drop(self.native_closures.take());
        // SAFETY: the runtime is alive, and no JS is running.
        unsafe { qjs::JS_RunGC(runtime()) };
        native_closures.sweep();
        // SAFETY: the runtime is alive.
        unsafe { qjs::JS_SetGCThreshold(runtime(), (self.heap.get_size() + GC_THRESHOLD_BYTES) as _) };
        self.take_snapshot(native_closures);
    }

    /// Restores the snapshot, if a run has used this realm.
    pub(super) fn restore_snapshot(&self) {
        if self.needs_snapshot_restore.replace(true) {
            // SAFETY: a run returns its realm back only once its event loop has returned and its values are dropped.
            unsafe { self.heap.restore_snapshot() };
        }
    }

    pub(super) fn enter(&self) {
        CURRENT_JS_CONTEXT.set(Some(self.heap.context.as_raw()));
        RUNTIME_FOR_FREE.set(NonNull::new(runtime()));
        // SAFETY: the runtime is alive. The stack's limit is measured from here.
        unsafe { qjs::JS_UpdateStackTop(runtime()) };
    }

    /// Makes dropping a value a no-op after a run, since restoring the snapshot frees everything.
    pub(super) fn disable_deallocation(&self) {
        RUNTIME_FOR_FREE.set(None);
    }

    pub(super) fn leave(&self) {
        self.disable_deallocation();
        CURRENT_JS_CONTEXT.set(None);
    }
}

impl Drop for Realm {
    fn drop(&mut self) {
        self.restore_snapshot();
        self.enter();
        self.states.clear();
        drop((self.native_closures.take(), self.intrinsics.take(), self.prebuilt_objects.take()));
        self.leave();
    }
}

impl Intrinsics {
    fn find() -> JsResult<Self> {
        let prototype = |class| Value::global(class)?.get("prototype");
        let error_class = Value::global("Error")?;
        let descriptor_arguments = [error_class.clone(), "prepareStackTrace".into()];
        let descriptor = Value::global("Object")?.invoke("getOwnPropertyDescriptor", &descriptor_arguments)?;
        Ok(Self {
            error_class,
            error_hook_accessors: [descriptor.get("get")?, descriptor.get("set")?],
            object_prototype: prototype("Object")?,
            stack_getter: prototype("Error")?.get_own_member("stack")?.into(),
            _shapes: create_function_shapes(&prototype("Function")?)?,
        })
    }
}

/// QuickJS adds `length` and `name` to a new function one at a time, and rebuilds the intermediate shapes unless a live
/// object has them. That is half the cost of creating a closure or a promise.
fn create_function_shapes(function_prototype: &Value) -> JsResult<[Value; 3]> {
    let create_shape = |keys: &[&std::ffi::CStr]| {
        let object = Value::from_prototype(function_prototype);
        let flags = qjs::JS_PROP_CONFIGURABLE as _;
        // SAFETY: the object is alive, and QuickJS copies the key.
        let define = |key: &&std::ffi::CStr| unsafe {
            qjs::JS_DefinePropertyValueStr(context(), object.0, key.as_ptr(), qjs::JS_UNDEFINED, flags)
        };
        keys.iter().map(define).try_for_each(|code| super::value::check_status(code).map(drop)).map(|()| object.clone())
    };
    Ok([create_shape(&[])?, create_shape(&[c"length"])?, create_shape(&[c"length", c"name"])?])
}

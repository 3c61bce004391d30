//! A safe interface to QuickJS's ES module linker.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr,
    rc::Rc,
};

use rquickjs::qjs;

use super::{
    JsResult, Thrown, Value,
    bytecode::Bytecode,
    get_engine,
    native::run_native_callback,
    realm::{context, runtime},
    run_callback,
    value::check_status,
};

type ImportAttributes = Vec<(String, String)>;
type NamedExports = Vec<(String, Value)>;

/// The module loader's callbacks, which QuickJS calls while it links and evaluates modules.
pub struct ModuleHooks {
    /// Maps an importer's name and a specifier to the name of the imported module.
    pub resolve_specifier: fn(&str, &str) -> JsResult<Rc<str>>,
    pub load_module: fn(&str) -> JsResult<ModuleHandle>,
    /// Returns the name and value of each export of a synthetic module.
    pub evaluate_exports: fn(ModuleHandle) -> JsResult<NamedExports>,
    /// Implements `import()`: maps an importer's name, a specifier and its attributes to a promise of the namespace.
    pub import_dynamically: fn(String, String, ImportAttributes) -> JsResult<Value>,
}

/// A module that the context owns. Like a [`Value`], it must not outlive its run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ModuleHandle(*mut qjs::JSModuleDef);

impl ModuleHandle {
    /// Panics if `bytecode` was not compiled as a module.
    pub(crate) fn from_bytecode(bytecode: &Bytecode) -> JsResult<Self> {
        let module = Value::from_raw_result(bytecode.read())?;
        assert_eq!(module.tag(), qjs::JS_TAG_MODULE, "the bytecode is not a module");
        // SAFETY: the tag was checked. The context keeps its own reference to the module.
        Ok(Self(unsafe { qjs::JS_VALUE_GET_PTR(module.0) }.cast()))
    }

    /// Creates a module whose export values come from [`ModuleHooks::evaluate_exports`].
    pub(crate) fn new_synthetic(name: &str, export_names: &[String]) -> JsResult<Self> {
        // SAFETY: the context is alive, and QuickJS copies the names.
        unsafe {
            let module = qjs::JS_NewCModule(context(), to_c_string(name).as_ptr(), Some(set_synthetic_exports));
            let add_export =
                |name: &String| qjs::JS_AddModuleExport(context(), module, to_c_string(name).as_ptr()) >= 0;
            if module.is_null() || !export_names.iter().all(add_export) {
                return Err(Thrown::pending());
            }
            Ok(Self(module))
        }
    }

    /// Links and evaluates the module. Returns a promise that settles when the evaluation ends.
    pub(crate) fn evaluate(self) -> JsResult<Value> {
        let module = qjs::JS_MKPTR(qjs::JS_TAG_MODULE, self.0.cast());
        // SAFETY: the module is alive, and `JS_EvalFunction` takes ownership of the duplicate.
        Value::from_raw_result(unsafe {
            check_status(qjs::JS_ResolveModule(context(), module))?;
            qjs::JS_EvalFunction(context(), qjs::JS_DupValue(context(), module))
        })
    }

    /// Call [`Self::evaluate_expression`] first, which links the module.
    pub(crate) fn get_namespace(self) -> JsResult<Value> {
        // SAFETY: the module is alive and linked.
        Value::from_raw_result(unsafe { qjs::JS_GetModuleNamespace(context(), self.0) })
    }

    pub(crate) fn get_import_meta(self) -> JsResult<Value> {
        // SAFETY: the module is alive.
        Value::from_raw_result(unsafe { qjs::JS_GetImportMeta(context(), self.0) })
    }
}

pub(super) fn install_hooks() {
    // SAFETY: the runtime is alive, and the hooks have no state.
    unsafe {
        qjs::JS_SetModuleLoaderFunc(runtime(), Some(resolve_specifier), Some(load_module), ptr::null_mut());
        qjs::JS_SetDynamicImportFunc(runtime(), Some(import_dynamically), ptr::null_mut());
    }
}

fn to_c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Runs `hook`. If it fails, sets QuickJS's pending exception and returns `None`.
fn run_module_hook<T>(hook: impl FnOnce(&ModuleHooks) -> JsResult<T>) -> Option<T> {
    let result =
        run_native_callback(|| hook(&get_engine().embedder.module_hooks)).unwrap_or_else(|| Err(Thrown::stopped()));
    // SAFETY: QuickJS takes ownership of the error.
    result.map_err(|Thrown(error)| unsafe { qjs::JS_Throw(context(), error.into_raw()) }).ok()
}

unsafe extern "C" fn resolve_specifier(
    context: *mut qjs::JSContext,
    importer: *const c_char,
    specifier: *const c_char,
    _opaque: *mut c_void,
) -> *mut c_char {
    // SAFETY: both strings are valid during the call.
    let [importer, specifier] = [importer, specifier].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let name = run_module_hook(|hooks| (hooks.resolve_specifier)(&importer, &specifier));
    // SAFETY: QuickJS takes ownership of the copy.
    name.map_or(ptr::null_mut(), |name| unsafe { qjs::js_strndup(context, name.as_ptr().cast(), name.len() as _) })
}

unsafe extern "C" fn load_module(
    _context: *mut qjs::JSContext,
    name: *const c_char,
    _opaque: *mut c_void,
) -> *mut qjs::JSModuleDef {
    // SAFETY: the string is valid during the call.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    run_module_hook(|hooks| (hooks.load_module)(&name)).map_or(ptr::null_mut(), |module| module.0)
}

unsafe extern "C" fn set_synthetic_exports(context: *mut qjs::JSContext, module: *mut qjs::JSModuleDef) -> c_int {
    let set_exports = |hooks: &ModuleHooks| {
        for (name, value) in (hooks.evaluate_exports)(ModuleHandle(module))? {
            // SAFETY: the module is alive, and takes ownership of the value.
            unsafe { qjs::JS_SetModuleExport(context, module, to_c_string(&name).as_ptr(), value.into_raw()) };
        }
        Ok(0)
    };
    run_module_hook(set_exports).unwrap_or(-1)
}

unsafe extern "C" fn import_dynamically(
    _context: *mut qjs::JSContext,
    importer: *const c_char,
    specifier: *const c_char,
    token: qjs::JSValue,
    attributes: qjs::JSValue,
    _opaque: *mut c_void,
) {
    // SAFETY: both strings are valid during the call.
    let [importer, specifier] =
        [importer, specifier].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
    // The token holds the resolving functions of the promise that `import()` returned.
    let token = Value::from_raw(token);
    let import = get_engine().embedder.module_hooks.import_dynamically;
    // SAFETY: QuickJS keeps the value alive during the call.
    let attributes = unsafe { Value::from_borrowed_raw(attributes) };
    let start_import = || {
        let entries = if attributes.is_object() { attributes.entries()? } else { Vec::new() };
        let attributes =
            entries.into_iter().map(|(key, value)| Ok((key, value.to_text()?))).collect::<JsResult<_>>()?;
        token.invoke("resolve", &[import(importer, specifier, attributes)?])
    };
    run_native_callback(|| run_callback(start_import));
}

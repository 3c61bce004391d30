//! Source text to QuickJS bytecode, which any later run can read.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr, slice,
};

use rquickjs::qjs;

use super::{JsResult, Value, realm::context};

/// The parser recurses, and may be entered with a run's own stack nearly used up.
const PARSER_STACK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Script,
    Module,
}

#[derive(Clone, Debug)]
pub(crate) struct SyntaxError {
    pub message: String,
    pub line: u32,
}

pub(crate) struct Bytecode(Vec<u8>);

impl Bytecode {
    /// Compiles in a separate runtime, so that a bytecode cache miss does not affect the run's heap.
    pub(crate) fn compile(name: &str, source: &str, goal: SourceKind) -> Result<Self, SyntaxError> {
        let name = CString::new(name).unwrap_or_default();
        let text = [source.as_bytes(), &[0]].concat();
        let kind = if goal == SourceKind::Module { qjs::JS_EVAL_TYPE_MODULE } else { qjs::JS_EVAL_TYPE_GLOBAL };
        let flags = (kind | qjs::JS_EVAL_FLAG_COMPILE_ONLY) as c_int;
        // SAFETY: the runtime and all its values are made and freed here, and the text ends in the NUL that is asked for.
        unsafe {
            let runtime = qjs::JS_NewRuntime();
            assert!(!runtime.is_null(), "out of memory for a runtime");
            qjs::JS_SetMaxStackSize(runtime, PARSER_STACK_BYTES as _);
            qjs::JS_SetModuleLoaderFunc(runtime, None, Some(load_empty_module), ptr::null_mut());
            let context = qjs::JS_NewContextRaw(runtime);
            assert!(!context.is_null(), "out of memory for a context");
            qjs::JS_AddIntrinsicEval(context);
            qjs::JS_AddIntrinsicRegExpCompiler(context);
            let compiled = qjs::JS_Eval(context, text.as_ptr().cast(), source.len() as _, name.as_ptr(), flags);
            let mut length = 0;
            let serialized = if qjs::JS_IsException(compiled) {
                ptr::null_mut()
            } else {
                qjs::JS_WriteObject(context, &mut length, compiled, qjs::JS_WRITE_OBJ_BYTECODE as c_int)
            };
            let result = if serialized.is_null() {
                Err(take_syntax_error(context))
            } else {
                Ok(Self(slice::from_raw_parts(serialized, length as usize).to_vec()))
            };
            qjs::js_free(context, serialized.cast());
            qjs::JS_FreeValue(context, compiled);
            qjs::JS_FreeContext(context);
            qjs::JS_FreeRuntime(runtime);
            result
        }
    }

    /// The function or module that was compiled, owned by the caller, or an exception.
    pub(super) fn read(&self) -> qjs::JSValue {
        let flags = qjs::JS_READ_OBJ_BYTECODE as c_int;
        // SAFETY: the bytes were written by this same engine.
        unsafe { qjs::JS_ReadObject(context(), self.0.as_ptr(), self.0.len() as _, flags) }
    }

    /// Runs a script, and returns the value of its last statement.
    pub(crate) fn evaluate(&self) -> JsResult<Value> {
        let function = self.read();
        // SAFETY: the evaluation takes ownership of the function.
        Value::from_raw_result(unsafe {
            if qjs::JS_IsException(function) { function } else { qjs::JS_EvalFunction(context(), function) }
        })
    }
}

#[cfg(test)]
impl Value {
    pub(crate) fn evaluate(script: &str) -> JsResult<Self> {
        Bytecode::compile("test", script, SourceKind::Script).unwrap().evaluate()
    }
}

/// Compiling a module loads its imports, but the bytecode keeps only their names.
unsafe extern "C" fn load_empty_module(
    context: *mut qjs::JSContext,
    name: *const c_char,
    _opaque: *mut c_void,
) -> *mut qjs::JSModuleDef {
    // SAFETY: QuickJS keeps both arguments alive during the call.
    unsafe { qjs::JS_NewCModule(context, name, None) }
}

/// # Safety
/// The context must be alive.
unsafe fn take_syntax_error(context: *mut qjs::JSContext) -> SyntaxError {
    // SAFETY: every value and string that is made here is freed here.
    let [message, stack] = unsafe {
        let error = qjs::JS_GetException(context);
        let texts = [c"message", c"stack"].map(|key| {
            let member = qjs::JS_GetPropertyStr(context, error, key.as_ptr());
            let text = qjs::JS_ToCStringLen2(context, ptr::null_mut(), member, false);
            let owned = if text.is_null() { String::new() } else { CStr::from_ptr(text).to_string_lossy().into() };
            qjs::JS_FreeCString(context, text);
            qjs::JS_FreeValue(context, member);
            owned
        });
        qjs::JS_FreeValue(context, error);
        texts
    };
    let line = stack.lines().find_map(super::attribution::parse_frame_position).map_or(1, |(_, line, _)| line);
    SyntaxError { message, line }
}

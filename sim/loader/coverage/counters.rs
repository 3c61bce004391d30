//! The counters of instrumented scripts. They are in the engine's heap, so a heap snapshot includes them.

use std::sync::{Arc, Mutex, PoisonError};

use super::{
    counts::{ScriptKey, is_measuring_coverage, record_script},
    instrument::{COUNTERS_PROPERTY, InstrumentedScript},
};
use crate::{
    engine::{JsResult, Script, Value, script},
    loader::{
        graph::{Module, get_graph},
        source::{CompileOptions, CompiledSource},
    },
};

/// Every script that this process has instrumented, by [`InstrumentedScript::index`].
static SCRIPT_KEYS: Mutex<Vec<Arc<ScriptKey>>> = Mutex::new(Vec::new());

/// Returns the index of the script.
pub(super) fn register_script(script: ScriptKey) -> usize {
    let mut scripts = SCRIPT_KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    scripts.push(script.into());
    scripts.len() - 1
}

fn get_boolean_prototype() -> JsResult<Value> {
    Value::from(true).prototype()
}

/// Returns `None` unless `module` is measured. The caller reports a syntax error, from the original text.
pub(in crate::loader) fn compile_instrumented(
    module: &Module,
    options: &CompileOptions,
) -> JsResult<Option<Arc<CompiledSource>>> {
    let Module { source, importer, .. } = module;
    if !is_measuring_coverage() || importer.location.package.is_some() {
        return Ok(None);
    }
    allocate_counters(source.instrumented.get_or_init(|| InstrumentedScript::new(source, importer).into()))?;
    Ok(source.compile(CompileOptions { is_instrumented: true, ..options.clone() }).ok())
}

/// Creates the counters of `script`, unless an earlier instance of it in this engine has.
fn allocate_counters(script: &InstrumentedScript) -> JsResult<()> {
    static COUNTERS_SCRIPT: Script = script!("counters.js");
    let prototype = get_boolean_prototype()?;
    if prototype.get_own_member(COUNTERS_PROPERTY)?.is_none() {
        let native = Value::object().with_method("getOriginalColumn", |call| {
            let [line, column] = [1, 2].map(|index| call.arg(index).as_f64().unwrap_or_default() as u32);
            Ok(f64::from(get_original_column(&call.text(0)?, line, column)))
        });
        prototype.define_non_enumerable(COUNTERS_PROPERTY, &COUNTERS_SCRIPT.run(native)?)?;
    }
    let arguments = [script.index, script.counter_count].map(|number| Value::from(number as f64));
    prototype.get(COUNTERS_PROPERTY)?.invoke("allocate", &arguments).map(drop)
}

/// Adds the current engine's counters to this thread's measurement. Call it once, when the engine has finished.
pub fn record_counters() {
    if !is_measuring_coverage() {
        return;
    }
    let list_counter_views = || get_boolean_prototype()?.get(COUNTERS_PROPERTY)?.get("byteViews");
    let Some(views) = list_counter_views().ok().filter(Value::is_object) else { return };
    for (index, view) in views.get_own_members().unwrap_or_default() {
        let scripts = SCRIPT_KEYS.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(script) = index.parse().ok().and_then(|index: usize| scripts.get(index).cloned()) else { continue };
        drop(scripts);
        view.with_bytes(|bytes| {
            record_script(&script, bytes.as_chunks().0.iter().map(|chunk| u32::from_ne_bytes(*chunk).into()))
        });
    }
}

/// Converts a column that QuickJS reports for the module `name` to the one that it reports without instrumentation.
pub(in crate::loader) fn get_original_column(name: &str, line: u32, column: u32) -> u32 {
    let convert = || {
        let module = get_graph().find_module(name)?;
        let compiled = module.get_compiled_source().ok()?;
        compiled.instrumented.as_ref()?.find_original_column(&module.source.text, compiled.prefix_bytes, line, column)
    };
    convert().unwrap_or(column)
}

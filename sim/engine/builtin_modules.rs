//! Modules that the simulator provides: Node's, and those that the host registers. Each is built on first use.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;

use super::{JsResult, Script, Thrown, Value, get_engine, report_unsupported, script};

type ExportsBuilder = Rc<dyn Fn() -> JsResult<Value>>;

#[derive(Clone, Default)]
struct BuiltinModules {
    registered: RefCell<FxHashMap<&'static str, ExportsBuilder>>,
    built: RefCell<FxHashMap<String, Value>>,
}

/// Registers `exports` as the package `name`. Using any other import from it is reported as unsupported.
pub fn register_module(name: &'static str, exports: impl Fn() -> JsResult<Value> + 'static) {
    get_engine().restorable_state::<BuiltinModules>().registered.borrow_mut().insert(name, Rc::new(exports));
}

/// Whether the model has registered a module under `name`.
pub fn is_registered(name: &str) -> bool {
    get_engine().restorable_state::<BuiltinModules>().registered.borrow().contains_key(name)
}

/// The modelled exports of a built-in module, by its full name, such as `node:fs`.
pub fn require(name: &str) -> JsResult<Value> {
    let modules = get_engine().restorable_state::<BuiltinModules>();
    if let Some(exports) = modules.built.borrow().get(name) {
        return Ok(exports.clone());
    }
    let registered = modules.registered.borrow().get(name).cloned();
    let exports = match (registered, (get_engine().embedder.find_module_builder)(name)) {
        (Some(build), _) => build()?,
        (None, Some(build)) => build()?,
        (None, None) => return Err(Thrown::error(format!("no virtual module is named {name}"))),
    };
    modules.built.borrow_mut().insert(name.into(), exports.clone());
    Ok(exports)
}

/// Returns a stub for the unsupported `api`. Reading its members is allowed; calling or converting one ends the run.
pub fn create_unsupported_stub(api: &str) -> JsResult<Value> {
    require("sim:refusal")?.run(&[api.into()])
}

pub fn build_stub_factory() -> JsResult<Value> {
    static STUB_FACTORY: Script = script!("unsupported-stub.js");
    STUB_FACTORY.run(Value::function(|call| Err::<(), _>(report_unsupported(call.text(0)?))))
}

//! The built-in modules as a plugin imports them.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use crate::{
    engine::{
        JsResult, ModuleBuilder, Value, builtin_modules::is_registered, create_unsupported_stub, get_engine, require,
    },
    node,
};

/// The modules whose unsupported members have been added to their exports.
#[derive(Clone, Default)]
struct ModulesWithStubs(RefCell<FxHashSet<String>>);

/// Returns the builder of module `name`. An unmodelled Node module gets an empty exports object.
pub fn find_module_builder(name: &str) -> Option<ModuleBuilder> {
    node::find_builder(name).or(node::list_export_names(name).map(|_| (|| Ok(Value::object())) as ModuleBuilder))
}

/// Returns the full name of the built-in module that `specifier` refers to, if any.
pub fn resolve_builtin_name(specifier: &str) -> Option<String> {
    node::resolve_node_module_name(specifier).or_else(|| is_registered(specifier).then(|| specifier.into()))
}

/// Returns the exports of module `name`, with a stub that reports each unmodelled member as unsupported.
pub fn get_exports_with_stubs(name: &str) -> JsResult<Value> {
    let mut exports = require(name)?;
    if get_engine().restorable_state::<ModulesWithStubs>().0.borrow_mut().insert(name.into()) {
        for member in node::list_export_names(name).into_iter().flatten() {
            if !exports.has(member)? {
                let api = format!("{name}.{member}");
                exports = exports.with_stateless_lazy_property(member, move || create_unsupported_stub(&api));
            }
        }
        super::leaks::track_module(name, &exports)?;
    }
    Ok(exports)
}

/// Returns the export `member` of module `name`, or a stub that reports it as unsupported.
pub fn get_export(name: &str, member: &str) -> JsResult<Value> {
    let exports = require(name)?;
    match member {
        _ if exports.has(member)? => exports.get(member),
        "default" => get_exports_with_stubs(name),
        _ => create_unsupported_stub(&format!("{name}.{member}")),
    }
}

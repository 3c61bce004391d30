//! Finds what plugins leave in Node's own state: patched globals and modules, variables and `process` listeners.

use std::cell::RefCell;

use indexmap::IndexMap;

use crate::{
    engine::{Call, JsResult, Value, get_attribution, get_engine, get_function_attribution, get_world, require},
    trace::{Attribution, Observation},
};

/// The globals whose members and prototype are scanned. The list is short, since every run pays for it.
const SCANNED_GLOBALS: &str =
    "Array Date Error Function JSON Map Math Number Object Promise RegExp Set String performance";
/// The globals that are never a proxy, unless a plugin has wrapped them.
const WRAPPABLE_GLOBALS: [&str; 6] =
    ["clearInterval", "clearTimeout", "fetch", "setImmediate", "setInterval", "setTimeout"];
/// The members of a module whose own members are scanned too.
const RECURSIVELY_SCANNED_MEMBERS: [&str; 4] = ["promises", "prototype", "stderr", "stdout"];

#[derive(Clone, Default)]
struct NodeLeakTracker {
    modules: RefCell<Vec<OriginalModuleExports>>,
    /// The first value and the first writer of each variable that a plugin has written.
    variables: RefCell<IndexMap<String, (Option<String>, Attribution)>>,
    listeners: RefCell<Vec<(Value, Value, Attribution)>>,
}

#[derive(Clone)]
struct OriginalModuleExports {
    name: String,
    exports: Value,
    /// The functions before any plugin had the object. A lazy member is represented by its getter.
    original_functions: Vec<(String, Value)>,
}

/// Tracks the exports of the built-in module `name`, before a plugin first gets them as a mutable object.
pub(super) fn track_module(name: &str, exports: &Value) -> JsResult<()> {
    if let Some(name) = name.strip_prefix("node:") {
        let original_functions = exports.find_own_members(Value::is_function)?;
        let module = OriginalModuleExports { name: name.into(), exports: exports.clone(), original_functions };
        get_engine().restorable_state::<NodeLeakTracker>().modules.borrow_mut().push(module);
    }
    Ok(())
}

/// Tracks the environment variable `name`, before it is changed.
pub(super) fn track_env_variable(name: &str) {
    let (original, attribution) = (get_world().env.borrow().get(name).map(str::to_owned), get_attribution());
    if attribution.site.is_some() {
        get_engine()
            .restorable_state::<NodeLeakTracker>()
            .variables
            .borrow_mut()
            .entry(name.into())
            .or_insert((original, attribution));
    }
}

/// Tracks the arguments of a call of one of the emitter methods of `process`, if they are `(event, listener)`.
pub(super) fn track_process_listener(call: &Call) {
    let (event, listener) = (call.arg(0), call.arg(1));
    if listener.is_function() && !is_library_function(&listener) {
        let entry = (event, listener, get_attribution());
        get_engine().restorable_state::<NodeLeakTracker>().listeners.borrow_mut().push(entry);
    }
}

/// QuickJS creates a built-in method when it is first read. This reads all that [`list_leaks`] does, so that the heap
/// snapshot has them.
pub(super) fn instantiate_scanned_members() -> JsResult<()> {
    Value::globals().find_own_members(|_| false)?;
    scan_globals(&mut Vec::new())
}

fn scan_globals(patches: &mut Vec<(String, Value)>) -> JsResult<()> {
    SCANNED_GLOBALS
        .split(' ')
        .try_for_each(|name| scan_object(name, &Value::globals().get_own_member(name)?.into(), patches))
}

/// `fallback` is the attribution of a patch whose function has no source.
pub fn list_leaks(fallback: &Attribution) -> JsResult<Vec<(Attribution, Observation)>> {
    let state = get_engine().restorable_state::<NodeLeakTracker>();
    let mut patches = Vec::new();
    for (name, function) in Value::globals().find_own_members(is_plugin_function_or_proxy)? {
        if !function.is_proxy() || WRAPPABLE_GLOBALS.contains(&&*name) {
            patches.push((name, function));
        }
    }
    scan_globals(&mut patches)?;
    for module in state.modules.borrow().clone() {
        module.find_patches(&mut patches)?;
    }
    let mut leaks: Vec<_> = patches
        .into_iter()
        .map(|(name, function)| {
            let definition = Some(function).filter(|function| !function.is_proxy());
            let attribution = definition.as_ref().and_then(get_function_attribution);
            (attribution.unwrap_or_else(|| fallback.clone()), Observation::PatchLeft { what: format!("`{name}`") })
        })
        .collect();
    for (name, (original, attribution)) in state.variables.borrow().clone() {
        if get_world().env.borrow().get(&name) != original.as_deref() {
            leaks.push((attribution, Observation::PatchLeft { what: format!("`process.env.{name}`") }));
        }
    }
    let listeners = state.listeners.borrow().clone();
    for (index, (event, listener, attribution)) in listeners.iter().enumerate() {
        let current = require("node:process")?.invoke("listeners", std::slice::from_ref(event))?.items()?;
        let is_first = !listeners[..index].iter().any(|other| other.0.is(event) && other.1.is(listener));
        if is_first && attribution.plugin.is_some() && current.iter().any(|other| other.is(listener)) {
            let what = format!("listener for \"{}\" on process", event.as_string().unwrap_or_default());
            leaks.push((attribution.clone(), Observation::RegistrationLeft { what }));
        }
    }
    Ok(leaks)
}

impl OriginalModuleExports {
    fn find_patches(&self, patches: &mut Vec<(String, Value)>) -> JsResult<()> {
        for (key, function) in self.exports.find_own_members(Value::is_function)? {
            let original = self.original_functions.iter().find(|(name, _)| *name == key).map(|(_, original)| original);
            if original.is_some_and(|original| original.is(&function)) {
                continue;
            }
            let is_monkey_patch = match original {
                // The stub of an unmodelled member is a proxy too, and has every property.
                Some(_) if function.is_proxy() => function.get("fileName")?.is_undefined(),
                None if function.is_proxy() => false,
                _ => is_plugin_function_or_proxy(&function),
            };
            if is_monkey_patch {
                patches.push((format!("{}.{key}", self.name), function));
            }
        }
        for key in RECURSIVELY_SCANNED_MEMBERS {
            scan_object(&format!("{}.{key}", self.name), &self.exports.get_own_member(key)?.into(), patches)?;
        }
        Ok(())
    }
}

/// Adds the plugins' functions among the members of `object` and of its `prototype`.
fn scan_object(name: &str, object: &Value, patches: &mut Vec<(String, Value)>) -> JsResult<()> {
    let prototype = Value::from(object.get_own_member("prototype")?);
    for (infix, object) in [("", object), (".prototype", &prototype)] {
        let members = object.find_own_members(|member| !member.is_proxy() && is_plugin_function_or_proxy(member))?;
        patches.extend(members.into_iter().map(|(key, function)| (format!("{name}{infix}.{key}"), function)));
    }
    Ok(())
}

/// Whether `value` is a function that a plugin defines, or a proxy of any function.
fn is_plugin_function_or_proxy(value: &Value) -> bool {
    value.is_function() && (value.is_proxy() || get_function_attribution(value).is_some())
}

/// A library installs its patches and listeners once in a process, and the plugin cannot remove them.
fn is_library_function(function: &Value) -> bool {
    function.get("fileName").is_ok_and(|file| file.as_string().is_some())
        && get_function_attribution(function).is_none()
}

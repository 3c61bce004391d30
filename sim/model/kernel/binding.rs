//! Per-context proxies of the host's services, and tracking of plugins' monkey patches on them.

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{receiver::with_receiver_checks, record_note, with_catalog_members};
use crate::{
    engine::{self, Call, JsResult, Value, get_engine, report_unsupported},
    trace::Attribution,
};

/// The methods that the model calls through the service object, as DSH does, so that patches take effect.
const PATCHABLE_METHODS: [(&str, &str); 4] =
    [("tools", "executionMode"), ("systemPrompt", "assemble"), ("spillStore", "saveText"), ("approval", "request")];

/// A snapshot of an object's own members.
pub struct Members(Vec<(Cow<'static, str>, Value)>);

struct Service {
    object: Value,
    /// Captured at the first write.
    original: OnceCell<Members>,
    writers: RefCell<IndexMap<String, Attribution>>,
    traps: Value,
}

#[derive(Default)]
struct ServiceCache {
    services: RefCell<IndexMap<String, Rc<Service>, FxBuildHasher>>,
    is_any_service_patched: Cell<bool>,
}

/// Returns a proxy of the service whose `ctx` is `context`, so that its methods can identify the caller.
pub(super) fn bind(name: &str, build: fn() -> JsResult<Value>, context: &Value) -> JsResult<Value> {
    let cache = get_engine().state::<ServiceCache>();
    let cached = cache.services.borrow().get(name).cloned();
    let service = match cached {
        Some(service) => service,
        None => {
            let (object, (original, writers)) = (
                with_catalog_members(with_receiver_checks(build()?, name)?.with_non_enumerable("name", name), name)?,
                Default::default(),
            );
            let traps = build_traps(name).with("getPrototypeOf", build_prototype_trap(name, &object));
            let service = Rc::new(Service { object, original, writers, traps });
            cache.services.borrow_mut().insert(name.into(), service.clone());
            service
        }
    };
    let view = Value::from_prototype(&service.object)
        .with("ctx", context)
        .with_non_enumerable("_fiber", context.get("_fiber")?);
    Ok(Value::proxy(view, service.traps.clone()))
}

/// DSH's methods are on a class, so a plugin may patch them there.
fn build_prototype_trap(name: &str, service: &Value) -> Value {
    let (name, service, prototype) = (name.to_owned(), service.clone(), OnceCell::new());
    Value::function(move |_| Ok(prototype.get_or_init(|| Value::proxy(service.clone(), build_traps(&name))).clone()))
}

/// Builds proxy traps that forward writes to the service and record the writing plugin.
fn build_traps(name: &str) -> Value {
    let name: Rc<str> = name.into();
    [("set", 3), ("defineProperty", 3), ("deleteProperty", 2)].into_iter().fold(
        Value::object(),
        |traps, (trap, arity)| {
            let name = name.clone();
            traps.with_method(trap, move |call| forward_write(&name, trap, &call.args[1..arity]))
        },
    )
}

fn forward_write(name: &str, trap: &str, args: &[Value]) -> JsResult<Value> {
    let cache = get_engine().state::<ServiceCache>();
    let service = cache.services.borrow()[name].clone();
    if service.original.get().is_none() {
        let members = Members::from_object(&service.object)?;
        service.original.get_or_init(|| members);
    }
    cache.is_any_service_patched.set(true);
    if let Some(key) = args[0].as_string() {
        // DSH's methods are on a prototype, so deleting one from the service removes only a patch.
        let method = service.original.get().and_then(|original| original.get(&key)).filter(|value| value.is_function());
        if let Some(method) = method.filter(|_| trap == "deleteProperty") {
            service.writers.borrow_mut().shift_remove(&key);
            let descriptor = Value::object().with("value", method).with("writable", true);
            return Value::global("Reflect")?
                .invoke("defineProperty", &[service.object.clone(), args[0].clone(), descriptor]);
        }
        let is_new = service.writers.borrow_mut().insert(key.clone(), engine::get_attribution()).is_none();
        if is_new && service.object.has(&key)? && !PATCHABLE_METHODS.contains(&(name, &key)) {
            record_note(
                engine::get_attribution(),
                format!("`{name}.{key}` is replaced, which here affects only calls from plugins"),
            );
        }
    }
    Value::global("Reflect")?.invoke(trap, &[std::slice::from_ref(&service.object), args].concat())
}

/// Whether anything has read this service yet.
pub fn is_in_use(service: &str) -> bool {
    get_engine().state::<ServiceCache>().services.borrow().contains_key(service)
}

/// Whether a plugin has patched `method` of `service`.
pub fn is_method_patched(service: &str, method: &str) -> bool {
    let cache = get_engine().state::<ServiceCache>();
    cache.is_any_service_patched.get()
        && cache.services.borrow().get(service).is_some_and(|service| service.writers.borrow().contains_key(method))
}

pub fn find_leaked_patches() -> JsResult<Vec<(Attribution, String)>> {
    let services = get_engine().state::<ServiceCache>().services.borrow().clone();
    let mut leaks = Vec::new();
    for (name, service) in services {
        let Some(original) = service.original.get() else { continue };
        for key in find_changed_members(original, &service.object)? {
            let writer = service.writers.borrow().get(&key).cloned().unwrap_or_default();
            leaks.push((writer, format!("`{key}` of the service \"{name}\"")));
        }
    }
    Ok(leaks)
}

impl Members {
    fn from_object(object: &Value) -> JsResult<Self> {
        Ok(Self(object.get_own_members()?.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    pub fn from_entries(members: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// Returns the keys whose values differ. An `undefined` member equals a missing one.
    fn find_differences(&self, current: &Self) -> JsResult<Vec<String>> {
        let existing = self.0.iter().map(|(key, before)| (key, Some(before), current.get(key)));
        let added =
            current.0.iter().filter(|(key, _)| self.get(key).is_none()).map(|(key, after)| (key, None, Some(after)));
        let mut changed = Vec::new();
        for (key, before, after) in existing.chain(added) {
            let (before, after) = (Value::from(before), Value::from(after));
            if !before.is(&after) && !is_bound_copy(&before, &after)? {
                changed.push(key.to_string());
            }
        }
        Ok(changed)
    }
}

pub fn find_changed_members(original: &Members, object: &Value) -> JsResult<Vec<String>> {
    original.find_differences(&Members::from_object(object)?)
}

/// `object.method = object.method.bind(object)` is a common way to restore a method.
fn is_bound_copy(before: &Value, after: &Value) -> JsResult<bool> {
    let (Some(before), Some(after)) = (before.get("name")?.as_string(), after.get("name")?.as_string()) else {
        return Ok(false);
    };
    Ok(after.starts_with("bound ") && after.trim_start_matches("bound ") == before)
}

/// Adds `members` that DSH has and the model lacks. `name()` is reported as unsupported when called, so that feature
/// detection works. Any other member is reported when read.
pub fn with_unsupported_members(object: Value, owner: &'static str, members: &'static [&'static str]) -> Value {
    members.iter().fold(object, |object, member| {
        let throw_unsupported =
            Value::function(move |_: &Call| Err::<(), _>(report_unsupported(format!("{owner}.{member}"))));
        match member.strip_suffix("()") {
            Some(method) => object.with_non_enumerable(method, throw_unsupported),
            None => object.with_non_enumerable_getter(member, &throw_unsupported),
        }
    })
}

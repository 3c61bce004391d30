//! `ctx`. Each context inherits from its parent. The root inherits from a proxy that resolves members and services.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    Effect, Fiber, Registration, ServiceSupport,
    dispatch::{self, PluginDispatch},
    get_host_version, has_feature, logger, record_removed_member_read, services, with_unsupported_members,
};
use crate::{
    engine::{Call, JsResult, PrebuiltObject, Thrown, Value, get_engine, report_unsupported},
    hosts::{Feature, NameList},
};

type Method = fn(Fiber, &Value, &Call) -> JsResult<Value>;

/// What plugins have added with `ctx.accessor`.
#[derive(Default)]
struct Accessors(RefCell<FxHashMap<String, Value>>);

impl Fiber {
    /// The fiber of a context, or of the context that a service was read from.
    pub fn from_js(bound: &Value) -> JsResult<Self> {
        Self::from_id(&bound.get("_fiber")?)
            .ok_or_else(|| Thrown::type_error("Cannot read properties of undefined (reading 'fiber')"))
    }

    pub fn context(self) -> Value {
        let node = self.node();
        let make = || {
            let parent = node.parent.map_or_else(|| ROOT_CONTEXT_PROXY.get(), Self::context);
            // A service method registers effects on the caller's `_fiber`, but reads services as the provider's
            // `_reader`.
            Value::from_prototype(&parent).with_non_enumerable("_fiber", self.0).with_non_enumerable("_reader", self.0)
        };
        node.context.get_or_init(make).clone()
    }
}

pub static ROOT_CONTEXT_PROXY: PrebuiltObject = PrebuiltObject(build_root_proxy);

fn build_root_proxy() -> Value {
    let traps = Value::object()
        .with_method("get", |call| match get_member_name(&call.arg(1)) {
            Some(name) if !call.arg(0).has(&name)? => read(&call.arg(2), &name),
            None if call.arg(1).type_of() == "symbol" => read_symbol(&call.arg(2), &call.arg(1)),
            _ => call.arg(0).get_by_key(&call.arg(1)),
        })
        .with_method("set", |call| match get_member_name(&call.arg(1)) {
            Some(name) => write(&call.arg(3), &name, call.arg(2)).map(Value::from),
            None => Value::global("Reflect")?.invoke("set", call.args),
        })
        .with_method("has", |call| {
            let is_member =
                |name: &str| find_method(name).is_some() || find_accessor(name).is_some() || is_context_property(name);
            Ok(get_member_name(&call.arg(1)).is_some_and(|name| is_member(&name) || services::is_declared(&name)))
        });
    Value::proxy(Value::object(), traps)
}

/// Cordis treats the other keys as plain properties.
fn get_member_name(key: &Value) -> Option<String> {
    let is_plain =
        |name: &str| name.starts_with('_') || ["prototype", "then"].contains(&name) || name.parse::<i64>().is_ok();
    key.as_string().filter(|name| !is_plain(name)).map(services::normalize_name)
}

fn is_context_property(name: &str) -> bool {
    match name {
        "root" => has_feature(Feature::ContextRoot),
        "std" => has_feature(Feature::ServiceNamespaces),
        _ => ["logger", "fiber", "events", "reflect", "registry", "runtime", "baseUrl"].contains(&name),
    }
}

fn read_symbol(context: &Value, symbol: &Value) -> JsResult<Value> {
    let is_symbol = |key| symbol.is(&Value::registered_symbol(key));
    if !has_feature(Feature::ContextRoot) && is_symbol(c"cordis.root") {
        Ok(Fiber::ROOT.context())
    } else if has_feature(Feature::ComponentRegistry) && is_symbol(c"cordis.services") {
        read(context, "reflect")
    } else if has_feature(Feature::ComponentRegistry) && is_symbol(c"cordis.components") {
        Err(report_unsupported("ctx[Context.components]"))
    } else {
        Ok(Value::undefined())
    }
}

/// Builds `ctx.std`, whose member `name` is the service `std:name`.
fn build_std_namespace(context: &Value) -> Value {
    let traps = ["get", "has", "set"].into_iter().fold(Value::object(), |traps, trap| {
        let context = context.clone();
        traps.with_method(trap, move |call| {
            let Some(name) = get_member_name(&call.arg(1)) else { return Ok(Value::undefined()) };
            let args = [context.clone(), format!("std:{name}").into(), call.arg(2)];
            Value::global("Reflect")?.invoke(trap, &args[..if trap == "set" { 3 } else { 2 }])
        })
    });
    Value::proxy(Value::object(), traps)
}

fn get_service_name(call: &Call) -> JsResult<String> {
    call.text(0).map(services::normalize_name)
}

fn find_accessor(name: &str) -> Option<Value> {
    get_engine().state::<Accessors>().0.borrow().get(name).cloned()
}

fn read(context: &Value, name: &str) -> JsResult<Value> {
    let fiber = Fiber::from_js(context)?;
    if let Some(method) = find_method(name) {
        let context = context.clone();
        return Ok(Value::function(move |call| method(fiber, &context, call)));
    }
    let reader = Fiber::from_id(&context.get("_reader")?).unwrap_or(fiber);
    let with_methods = |names: &[&str]| {
        names.iter().try_fold(Value::object(), |object, name| read(context, name).map(|found| object.with(name, found)))
    };
    match name {
        "logger" => Ok(logger::get_logger(reader)),
        "root" if is_context_property(name) => Ok(Fiber::ROOT.context()),
        "std" if is_context_property(name) => Ok(build_std_namespace(context)),
        "fiber" => Ok(fiber.handle()),
        "events" => {
            let events = with_methods(&["on", "once", "emit", "parallel", "serial", "bail", "waterfall"])?;
            let events =
                events.with_method("dispatch", |call| PluginDispatch::take_callbacks(&call.arg(0), &call.arg(1)));
            Ok(with_unsupported_members(events, "ctx.events", &["_hooks", "register()", "unregister()"]))
        }
        "reflect" => {
            let reflect = with_methods(&["get", "set", "provide", "accessor", "mixin"])?;
            Ok(with_unsupported_members(reflect, "ctx.reflect", &["props", "store", "notify()", "bind()", "trace()"]))
        }
        _ if is_context_property(name) => Err(report_unsupported(format!("ctx.{name}"))),
        "agent" if has_feature(Feature::ContextAgent) => Ok(Value::undefined()),
        // It is set only during a remote call, and the model makes none.
        "invocation" if get_host_version().get_catalog().has(NameList::Members("ctx"), name) => Ok(Value::undefined()),
        _ => read_service(context, reader, name),
    }
}

fn read_service(context: &Value, reader: Fiber, name: &str) -> JsResult<Value> {
    if ["agent", "root"].contains(&name) {
        record_removed_member_read(&format!("ctx.{name}"));
    }
    if let Some(accessor) = find_accessor(name) {
        return accessor.get("get")?.call(context, &[]);
    }
    match services::get_service_support(name) {
        ServiceSupport::MixedIn(source) => get_bound_member(services::read(context, reader, source)?, name),
        _ => services::read(context, reader, name),
    }
}

/// A member of `service`, bound to it if it is a method.
fn get_bound_member(service: Value, name: &str) -> JsResult<Value> {
    let member = service.get(name)?;
    if member.is_function() { member.invoke("bind", &[service]) } else { Ok(member) }
}

fn write(context: &Value, name: &str, value: Value) -> JsResult<bool> {
    if let Some(accessor) = find_accessor(name) {
        let Some(set) = accessor.get_non_nullish("set")? else { return Ok(false) };
        return Ok(set.call(context, &[value])?.is_truthy());
    }
    if find_method(name).is_some() {
        return Err(report_unsupported(format!("replacing ctx.{name}")));
    }
    match Fiber::from_js(context)? {
        Fiber::ROOT if !services::is_declared(name) => Ok(context.clone().with(name, value).is_object()),
        fiber => services::set(fiber, name, value),
    }
}

fn find_method(name: &str) -> Option<Method> {
    Some(match name {
        "on" => |fiber, _, call| dispatch::on(fiber, &call.arg(0), call.arg(1), &call.arg(2)).map(Value::from),
        "once" => |fiber, _, call| dispatch::once(fiber, call).map(Value::from),
        "emit" => |_, _, call| PluginDispatch::from_args(call.args)?.emit().map(Value::from),
        "bail" => |_, _, call| PluginDispatch::from_args(call.args)?.bail().map(Value::from),
        "serial" => |_, _, call| PluginDispatch::from_args(call.args)?.serial(),
        "parallel" => |_, _, call| PluginDispatch::from_args(call.args)?.parallel(),
        "waterfall" => |_, _, call| PluginDispatch::from_args(call.args)?.waterfall(),
        "effect" => |fiber, _, call| fiber.effect(&call.arg(0)),
        "use" if !has_feature(Feature::ComponentRegistry) => return None,
        "plugin" | "use" => |fiber, _, call| Ok(fiber.mount_child(&call.arg(0), call.arg(1))?.to_thenable()),
        "inject" => |fiber, _, call| {
            let plugin = Value::object().with("inject", call.arg(0)).with("apply", call.arg(1));
            Ok(fiber.mount_child(&plugin.with("name", call.arg(1).read("name")?), ().into())?.to_thenable())
        },
        "get" => |fiber, context, call| {
            let (name, reader) = (get_service_name(call)?, Fiber::from_id(&context.get("_reader")?).unwrap_or(fiber));
            services::record_optional_lookup(fiber, &name);
            services::get_optional(context, reader, &name, &call.arg(1))
        },
        "set" => |fiber, _, call| services::set(fiber, &get_service_name(call)?, call.arg(1)).map(Value::from),
        "provide" => |fiber, _, call| {
            let name = get_service_name(call)?;
            if find_accessor(&name).is_some() || (find_method(&name).is_some() && name != "extend") {
                return Err(Thrown::error(format!("property \"{name}\" is already declared as accessor")));
            }
            services::provide(fiber, name, call.arg(1), call.arg(2)).map(Value::from)
        },
        "accessor" => {
            |fiber, _, call| add_accessors(fiber, vec![(get_service_name(call)?, call.arg(1))]).map(Value::from)
        }
        "mixin" => |fiber, _, call| mix_in(fiber, call.text(0)?.into(), &call.arg(1)).map(Value::from),
        "extend" => |_, context, call| {
            let (object, meta) = (Value::global("Object")?, call.arg(0).into_option().unwrap_or_else(Value::object));
            object.invoke("create", &[context.clone(), object.invoke("getOwnPropertyDescriptors", &[meta])?])
        },
        "isolate" => |_, _, _| Err(report_unsupported("ctx.isolate()")),
        "intercept" => |_, _, _| Err(report_unsupported("ctx.intercept()")),
        _ => return None,
    })
}

fn add_accessors(fiber: Fiber, added: Vec<(String, Value)>) -> JsResult<Effect> {
    let names: Vec<_> = added.iter().map(|(name, _)| name.clone()).collect();
    fiber.register(Registration::named("accessor", &names.join("\", \"")), |_| {
        if let Some(name) = names.iter().find(|name| find_accessor(name).is_some() || services::is_declared(name)) {
            let kind = if find_accessor(name).is_some() { "accessor" } else { "service" };
            return Err(Thrown::error(format!("property \"{name}\" is already declared as {kind}")));
        }
        get_engine().state::<Accessors>().0.borrow_mut().extend(added);
        Ok(move || {
            get_engine().state::<Accessors>().0.borrow_mut().retain(|name, _| !names.contains(name));
            Ok(())
        })
    })
}

fn mix_in(fiber: Fiber, source: Rc<str>, members: &Value) -> JsResult<Effect> {
    let build_accessor = |(key, alias): (String, Value)| {
        let (source, alias) = (source.clone(), alias.to_text()?);
        let member = if members.is_array() { alias.clone() } else { key };
        Ok((alias, Value::object().with_method("get", move |call| get_bound_member(call.this.get(&source)?, &member))))
    };
    add_accessors(fiber, members.entries()?.into_iter().map(build_accessor).collect::<JsResult<_>>()?)
}

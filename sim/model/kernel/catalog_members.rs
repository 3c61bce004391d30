//! Makes an object of the model agree with the host's API catalogue about which members exist.

use std::rc::Rc;

use super::{get_host_version, record_removed_member_read};
use crate::{
    engine::{Call, JsResult, Thrown, Value, get_world, report_unsupported},
    hosts::NameList,
    trace::Event,
};

/// No scenario runs without these services.
const CORE_SERVICES: [&str; 9] =
    ["agentPresets", "agents", "fs", "llm", "sessions", "shell", "subprocess", "systemPrompt", "tools"];

/// Gives `object` exactly the members that `owner` has on this host.
///
/// A member that only other hosts have is deleted, and the read of one that an earlier host had is recorded. A member
/// that `object` lacks is unsupported: a method when it is called, so that feature detection works, and any other member
/// when it is read.
pub fn with_catalog_members(object: Value, owner: &str) -> JsResult<Value> {
    let reflect = Value::global("Reflect")?;
    for member in get_host_version().get_catalog().list_absent_names(NameList::Members(owner)) {
        if object.has(member)? {
            reflect.invoke("deleteProperty", &[object.clone(), member.into()])?;
        }
    }
    let prototype = Value::from_prototype(&reflect.invoke("getPrototypeOf", std::slice::from_ref(&object))?);
    reflect.invoke("setPrototypeOf", &[object.clone(), Value::proxy(prototype, build_traps(owner.into()))])?;
    Ok(object)
}

/// The traps of a prototype, so only the lookup of a member that the object lacks reaches them.
fn build_traps(owner: Rc<str>) -> Value {
    let catalog = get_host_version().get_catalog();
    let owner_for_has_trap = owner.clone();
    Value::object()
        .with_method("has", move |call| {
            let is_catalogued = |member: String| catalog.has(NameList::Members(&owner_for_has_trap), &member);
            Ok(call.arg(1).as_string().is_some_and(is_catalogued) || reflect("has", call)?.is_truthy())
        })
        .with_method("get", move |call| {
            let Some(member) = call.arg(1).as_string() else { return reflect("get", call) };
            let (members, api) = (NameList::Members(&owner), format!("{owner}.{member}"));
            if call.arg(0).has(&member)? {
                return reflect("get", call);
            }
            if catalog.is_method(&owner, &member) {
                let owner = owner.clone();
                return Ok(Value::function(move |_: &Call| {
                    Err::<(), _>(report_unsupported_member(&owner, format!("{api}()")))
                }));
            }
            if catalog.has(members, &member) {
                return Err(report_unsupported_member(&owner, api));
            }
            if catalog.find_removal(members, &member).is_some() {
                record_removed_member_read(&api);
            }
            Ok(Value::undefined())
        })
}

/// Also names `owner` if it is a service, so that `check` can try the plugin without it.
fn report_unsupported_member(owner: &str, api: String) -> Thrown {
    if get_host_version().get_catalog().has(NameList::Services, owner) && !CORE_SERVICES.contains(&owner) {
        get_world().record(Event::ServiceNotModelled { service: owner.into() });
    }
    report_unsupported(api)
}

fn reflect(trap: &str, call: &Call) -> JsResult<Value> {
    Value::global("Reflect")?.invoke(trap, call.args)
}

//! Service providers, and service resolution from a context.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use futures_util::future::join_all;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use super::{
    DispatchScope, Effect, Fiber, Registration, State, binding, emit_isolated, get_host_version, has_feature, modules,
    record_caught_error,
};
use crate::{
    engine::{
        self, JsResult, Thrown, Value, get_engine, get_world, report_unsupported, spawn_promise, with_attribution,
    },
    hosts::Feature,
    hosts::NameList,
    scenario::{Availability, Scenario},
    trace::{Event, Millis},
    world::Phase,
};

/// The values that DSH's launcher provides on the root context. Any plugin can read them without `inject`.
pub(super) const ROOT_SERVICES: &[&str] =
    &["appExit", "appReady", "cmdlineArgs", "dshHomePath", "dshPath", "launchEnvironment", "profileContext"];

/// How the model supports a service name on the active host.
#[derive(Clone, Copy)]
pub enum ServiceSupport {
    /// Builds the service's object, on first use.
    Modelled(fn() -> JsResult<Value>),
    /// A method of the named service that is mixed into `ctx`.
    MixedIn(&'static str),
    /// A service of the real DSH that is not modelled.
    Unmodelled,
    /// An unmodelled service that the default profile does not mount, so `ctx.get` returns `undefined`.
    OptIn,
    Unknown,
}

pub type Catalog = fn(&str) -> ServiceSupport;

/// Why a fiber cannot load yet.
pub enum MissingService {
    Until(Millis),
    Service(String),
}

pub(super) struct ProvidedService {
    fiber: Fiber,
    value: RefCell<Value>,
    check: Value,
    id: u32,
    /// The number of other fibers that have loaded with this service, and have not finished unloading.
    dependent_count: Cell<usize>,
    release_notifier: Notify,
}

impl ProvidedService {
    async fn wait_until_released(&self) {
        while self.dependent_count.get() > 0 {
            self.release_notifier.notified().await;
        }
    }
}

#[derive(Clone)]
pub(super) enum Provider {
    Host,
    Plugin(Rc<ProvidedService>),
}

impl Provider {
    /// A dependent restarts when this ID changes.
    pub(super) fn get_id(&self) -> u32 {
        match self {
            Self::Host => 0,
            Self::Plugin(provided) if has_feature(Feature::DependentsUnloadFirst) => provided.id,
            Self::Plugin(provided) => provided.fiber.0,
        }
    }

    /// The service, as seen from `context`.
    fn value(&self, name: &str, context: &Value) -> JsResult<Value> {
        match (self, get_service_support(name)) {
            (Self::Plugin(provided), _) => {
                let value = provided.value.borrow().clone();
                modules::get_traceable(context, value)
            }
            (Self::Host, ServiceSupport::Modelled(build)) if ROOT_SERVICES.contains(&name) => build(),
            (Self::Host, ServiceSupport::Modelled(build)) => binding::bind(name, build, context),
            (Self::Host, _) => Err(report_unsupported_service(name)),
        }
    }
}

#[derive(Default)]
struct Services {
    catalog: Cell<Option<Catalog>>,
    availability_overrides: RefCell<FxHashMap<String, Availability>>,
    provided: RefCell<IndexMap<String, Rc<ProvidedService>>>,
    provided_service_count: Cell<u32>,
    /// Whether the providers of DSH's own services are unloading.
    is_host_unloading: Cell<bool>,
    dependents: RefCell<FxHashMap<String, Vec<Fiber>>>,
    /// Fibers that inject an unmodelled service, which another plugin may yet provide.
    unmodelled_injects: RefCell<Vec<(Fiber, String)>>,
}

fn get_services() -> Rc<Services> {
    get_engine().state()
}

pub(super) fn boot(scenario: &Scenario, catalog: Catalog) {
    get_services().catalog.set(Some(catalog));
    for (name, &availability) in &scenario.services {
        // A scenario runs on several hosts, so either name of the timer service selects it.
        let is_timer = ["timer", "std:timer"].contains(&name.as_str());
        let name = if is_timer { get_timer_service_name().into() } else { normalize_name(name.clone()) };
        // The delay counts from the start of this process of DSH. The table holds the time of arrival.
        let arrival = match availability {
            Availability::After(delay) => Availability::After(get_world().clock.now().saturating_add(delay)),
            Availability::Absent => Availability::Absent,
        };
        get_services().availability_overrides.borrow_mut().insert(name.clone(), arrival);
        if let Availability::After(delay) = availability {
            get_world().clock.schedule(delay, Phase::Io, move || {
                get_services().availability_overrides.borrow_mut().remove(&name);
                refresh_dependents(&name);
            });
        }
    }
}

pub fn get_timer_service_name() -> &'static str {
    if has_feature(Feature::ServiceNamespaces) { "std:timer" } else { "timer" }
}

pub(super) fn normalize_name(name: String) -> String {
    if name.contains('.') && has_feature(Feature::ServiceNamespaces) { name.replace('.', ":") } else { name }
}

pub(super) fn get_service_support(name: &str) -> ServiceSupport {
    let is_host_service = get_host_version().get_catalog().has(NameList::Services, name);
    match get_services().catalog.get().expect("the kernel has booted")(name) {
        ServiceSupport::Unknown if is_host_service => ServiceSupport::Unmodelled,
        ServiceSupport::Modelled(_) | ServiceSupport::OptIn if !is_host_service => ServiceSupport::Unknown,
        support => support,
    }
}

fn get_availability(name: &str) -> Option<Availability> {
    get_services().availability_overrides.borrow().get(name).copied()
}

fn find_provided_service(name: &str) -> Option<Rc<ProvidedService>> {
    get_services().provided.borrow().get(name).cloned()
}

fn report_unsupported_service(name: &str) -> Thrown {
    get_world().record(Event::ServiceNotModelled { service: name.into() });
    report_unsupported(format!("the service `{name}`"))
}

/// Returns the time at which a service that the scenario delays becomes available.
pub fn get_service_ready_time(name: &str) -> Option<Millis> {
    match get_availability(name)? {
        Availability::After(time) => Some(time),
        Availability::Absent => None,
    }
}

/// Returns the provider of `name` if it can satisfy an `inject` now.
pub(super) fn find_available_provider(name: &str) -> Option<Provider> {
    let Some(provided) = find_provided_service(name) else {
        return (matches!(get_service_support(name), ServiceSupport::Modelled(_)) && get_availability(name).is_none())
            .then_some(Provider::Host);
    };
    let value = provided.value.borrow().clone();
    let run_readiness_check =
        || provided.check.call(&value, &[]).inspect_err(|thrown| record_caught_error("a service's check", thrown));
    let is_ready = provided.fiber.state() == State::Active
        && (!provided.check.is_function() || run_readiness_check().is_ok_and(|result| result.is_truthy()));
    is_ready.then_some(Provider::Plugin(provided))
}

/// `ctx.get(name)`, for the host's own use.
pub fn get_host_service(name: &str) -> JsResult<Option<Value>> {
    Ok(get(&Fiber::ROOT.context(), name, true)?.into_option())
}

/// `ctx.get(name, strict)`.
pub(super) fn get_optional(context: &Value, reader: Fiber, name: &str, strict: &Value) -> JsResult<Value> {
    if !has_feature(Feature::ComponentRegistry) {
        return get(context, name, strict.as_bool() != Some(false));
    }
    let is_held_by_ancestor = find_provided_service(name).is_some_and(|provided| {
        reader.ancestors().any(|fiber| list_held_services(fiber).iter().any(|held| Rc::ptr_eq(held, &provided)))
    });
    get(context, name, !is_held_by_ancestor)
}

/// Makes `ctx.get` return `undefined` for the services of DSH's rows.
pub fn withdraw_host_services() {
    get_services().is_host_unloading.set(true);
}

fn get(context: &Value, name: &str, must_be_active: bool) -> JsResult<Value> {
    let provider = match find_provided_service(name) {
        Some(provided) if must_be_active && provided.fiber.state() != State::Active => None,
        Some(provided) => Some(Provider::Plugin(provided)),
        None if get_availability(name).is_some() => None,
        None if must_be_active && get_services().is_host_unloading.get() && !ROOT_SERVICES.contains(&name) => None,
        None => matches!(get_service_support(name), ServiceSupport::Modelled(_) | ServiceSupport::Unmodelled)
            .then_some(Provider::Host),
    };
    provider.map_or_else(|| Ok(Value::undefined()), |provider| provider.value(name, context))
}

/// Records a lookup of a service that is not injected during activation. With another startup order it may be missing.
pub(super) fn record_optional_lookup(fiber: Fiber, name: &str) {
    /// These are assumed to be available once a plugin has waited for any service.
    const EARLY_SERVICES: [&str; 7] = ["agents", "llm", "sessions", "std:timer", "systemPrompt", "timer", "tools"];
    let injects_service = |fiber: Fiber| fiber.node().inject.iter().any(|injected| injected == name);
    if fiber.state() == State::Loading
        && matches!(get_service_support(name), ServiceSupport::Modelled(_))
        && !ROOT_SERVICES.contains(&name)
        && !fiber.ancestors().any(injects_service)
        && !(EARLY_SERVICES.contains(&name) && fiber.ancestors().any(|fiber| !fiber.node().inject.is_empty()))
    {
        get_world().record(Event::ServiceRequested { attribution: engine::get_attribution(), service: name.into() });
    }
}

/// `ctx.name`, which `reader` or an ancestor must have injected.
pub(super) fn read(context: &Value, reader: Fiber, name: &str) -> JsResult<Value> {
    if reader == Fiber::ROOT {
        return get(context, name, false);
    }
    for node in reader.ancestors().map(Fiber::node) {
        let stored = node.store.borrow().iter().find(|(stored, _)| stored == name).map(|(_, found)| found.clone());
        let find_inherited_provider =
            || (node.inherited_services.contains(&name) && is_declared(name)).then_some(Provider::Host);
        if let Some(provider) = stored.or_else(find_inherited_provider) {
            return provider.value(name, context);
        }
        if node.inject.iter().any(|injected| injected == name) {
            return Err(Thrown::error(format!("cannot get required service \"{name}\" in inactive context")));
        }
    }
    Err(Thrown::error(format!("cannot get property \"{name}\" without inject")))
}

/// Whether `name in ctx`.
pub(super) fn is_declared(name: &str) -> bool {
    find_provided_service(name).is_some()
        || (!matches!(get_service_support(name), ServiceSupport::Unknown | ServiceSupport::OptIn)
            && get_availability(name).is_none())
}

/// `ctx.set`.
pub(super) fn set(fiber: Fiber, name: &str, value: Value) -> JsResult<bool> {
    let reason = match find_provided_service(name) {
        Some(provided) if provided.fiber == fiber => {
            provided.value.replace(value);
            return Ok(true);
        }
        _ if is_declared(name) => "in multiple fibers",
        _ => "without provide",
    };
    Err(Thrown::error(format!("cannot set property \"{name}\" {reason}")))
}

/// `ctx.provide`.
pub(super) fn provide(fiber: Fiber, name: String, value: Value, check: Value) -> JsResult<Effect> {
    if let Some(other) = find_provided_service(&name) {
        return Err(Thrown::error(format!("service \"{name}\" has been registered at <{}>", other.fiber.name())));
    }
    if matches!(get_service_support(&name), ServiceSupport::Modelled(_))
        && get_availability(&name) != Some(Availability::Absent)
    {
        get_world().record(Event::ServiceNotReplaceable { service: name.as_str().into() });
        return Err(report_unsupported(format!(
            "replacing the service `{name}`, unless the scenario makes it `absent`"
        )));
    }
    let removed_service_name = name.clone();
    let effect =
        fiber.add_effect(engine::get_attribution(), Some(Registration::named("service", &name)), move || {
            let provided = get_services().provided.borrow_mut().shift_remove(&removed_service_name);
            let dependents = refresh_dependents(&removed_service_name);
            let dependents_released = async move {
                match provided.filter(|_| has_feature(Feature::DependentsUnloadFirst)) {
                    Some(provided) => provided.wait_until_released().await,
                    None => drop(join_all(dependents.into_iter().map(Fiber::wait_until_settled)).await),
                }
                fiber.node().store.borrow_mut().retain(|(stored, _)| *stored != removed_service_name);
                Ok(())
            };
            spawn_promise(dependents_released).map(Some)
        })?;
    get_services().provided_service_count.update(|count| count + 1);
    let (id, (dependent_count, release_notifier)) = (get_services().provided_service_count.get(), Default::default());
    let provided =
        Rc::new(ProvidedService { fiber, value: value.into(), check, id, dependent_count, release_notifier });
    get_services().provided.borrow_mut().insert(name.clone(), provided.clone());
    fiber.node().store.borrow_mut().push((name.clone(), Provider::Plugin(provided)));
    if fiber.state() == State::Active {
        refresh_dependents(&name);
    }
    Ok(effect)
}

/// The plugins' services that `fiber` provides or has loaded with.
fn list_held_services(fiber: Fiber) -> Vec<Rc<ProvidedService>> {
    let node = fiber.node();
    let store = node.store.borrow();
    let get_provided_service = |(_, provider): &(String, Provider)| match provider {
        Provider::Host => None,
        Provider::Plugin(provided) => Some(provided.clone()),
    };
    store.iter().filter_map(get_provided_service).collect()
}

/// Stores the providers of the services that `fiber` injects, at the start of its load.
pub(super) fn acquire_injected(fiber: Fiber) {
    let node = fiber.node();
    let providers = node.inject.iter().filter_map(|name| Some((name.clone(), find_available_provider(name)?)));
    node.store.replace(providers.collect());
    for provided in list_held_services(fiber).iter().filter(|provided| provided.fiber != fiber) {
        provided.dependent_count.update(|count| count + 1);
    }
}

/// Clears the stored providers of `fiber`, at the end of its unload.
pub(super) fn release_injected(fiber: Fiber) {
    for provided in list_held_services(fiber).iter().filter(|provided| provided.fiber != fiber) {
        provided.dependent_count.update(|count| count - 1);
        provided.release_notifier.notify_waiters();
    }
    fiber.node().store.take();
}

/// Waits until every fiber that injects a service of `fiber` has unloaded.
pub(super) async fn wait_for_dependents(fiber: Fiber) {
    for provided in list_held_services(fiber).iter().filter(|provided| provided.fiber == fiber) {
        provided.wait_until_released().await;
    }
}

pub(super) fn watch(fiber: Fiber) {
    let services = get_services();
    for name in &fiber.node().inject {
        services.dependents.borrow_mut().entry(name.clone()).or_default().push(fiber);
        if matches!(get_service_support(name), ServiceSupport::Unmodelled | ServiceSupport::OptIn)
            && get_availability(name) != Some(Availability::Absent)
        {
            services.unmodelled_injects.borrow_mut().push((fiber, name.clone()));
        }
    }
}

fn refresh_dependents(name: &str) -> Vec<Fiber> {
    let dependents = get_services().dependents.borrow_mut().get_mut(name).map_or_else(Vec::new, |fibers| {
        fibers.retain(|fiber| !fiber.is_disposed());
        fibers.clone()
    });
    dependents.iter().for_each(|fiber| fiber.refresh());
    emit_isolated("internal/service", DispatchScope::All, || {
        vec![name.into(), get(&Fiber::ROOT.context(), name, false).ok().into()]
    });
    dependents
}

pub(super) fn notify_provider_change(fiber: Fiber) {
    let services = get_services();
    let own = |(name, provided): (&String, &Rc<ProvidedService>)| (provided.fiber == fiber).then(|| name.clone());
    let names: Vec<_> = services.provided.borrow().iter().filter_map(own).collect();
    for name in names {
        refresh_dependents(&name);
    }
}

/// Ends the run if a fiber still waits for an unmodelled service that the real DSH provides.
pub fn report_unmodelled_injects() {
    for (fiber, name) in get_services().unmodelled_injects.take() {
        if !fiber.is_disposed() && find_provided_service(&name).is_none() {
            with_attribution(&fiber.node().attribution, || report_unsupported_service(&name));
        }
    }
}

impl Fiber {
    pub fn missing(self) -> Vec<MissingService> {
        let node = self.node();
        let absent = node.inject.iter().filter(|name| find_available_provider(name).is_none());
        absent
            .map(|name| {
                get_service_ready_time(name)
                    .map_or_else(|| MissingService::Service(name.clone()), MissingService::Until)
            })
            .collect()
    }
}

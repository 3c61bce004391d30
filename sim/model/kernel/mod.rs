//! The model of Cordis: fibers, effects, events, scopes and services.
//!
//! Fibers, effects and scopes are indices into per-run tables, so they can form cycles and still be dropped with the
//! run.

mod abort_watch;
mod apply;
mod attribution;
mod binding;
mod catalog_members;
mod context;
mod dispatch;
mod effect;
mod entry;
mod events;
mod execution;
mod fiber;
mod handle;
mod layers;
mod lazy_property;
mod logger;
mod modules;
mod receiver;
mod registration;
mod scope;
mod services;
mod waterfall;

use std::cell::Cell;

pub use attribution::{
    attribute_error, build_removed_member_proxy, get_last_plugin, is_unattributed, list_waits, mark_unattributed,
    record_caught_error, record_note, record_removed_member_read, register_wait, set_last_plugin, wait_for,
};
pub use attribution::{get_failed_plugin, record_callback_error, record_load_failure};
pub use binding::{
    Members, find_changed_members, find_leaked_patches, is_in_use, is_method_patched, with_unsupported_members,
};
pub use catalog_members::with_catalog_members;
pub use context::ROOT_CONTEXT_PROXY;
pub use effect::{Effect, find_leaked_registrations};
pub use entry::RowOptions;
pub use events::{
    DispatchScope, STARTUP_ORDER, add_host_listener, add_startup_listener, allocate_listener_order, emit,
    emit_isolated, emit_with_sync_errors, has_active_listeners, has_listeners_for, has_plugin_listener,
    prepend_host_listener, serial,
};
pub use fiber::{Fiber, State};
pub use layers::ScopedRegistry;
pub use lazy_property::{LazyProperty, with_signal};
pub use registration::Registration;
pub use scope::Scope;
pub use services::{
    Catalog, MissingService, ServiceSupport, get_host_service, get_service_ready_time, get_timer_service_name,
    report_unmodelled_injects, withdraw_host_services,
};
pub use waterfall::{Waterfall, WaterfallResult};

use crate::{
    engine::{Value, get_engine},
    hosts::{Feature, HostVersion},
    scenario::Scenario,
};

#[derive(Clone, Default)]
struct ActiveHostVersion(Cell<Option<HostVersion>>);

pub fn boot(scenario: &Scenario, host: HostVersion, catalog: Catalog) {
    select_host(host);
    fiber::boot();
    services::boot(scenario, catalog);
}

/// The part of [`boot`] that importing a plugin needs.
pub fn select_host(host: HostVersion) {
    get_engine().restorable_state::<ActiveHostVersion>().0.set(Some(host));
    modules::register();
}

pub fn get_host_version() -> HostVersion {
    get_engine().restorable_state::<ActiveHostVersion>().0.get().expect("the kernel has booted")
}

/// An object whose members are the names of the active host's features, for the parts of the model that are JS.
pub fn get_feature_flags() -> Value {
    let features = Feature::ALL.iter().filter(|&&feature| has_feature(feature));
    features.fold(Value::object(), |flags, feature| flags.with(&format!("{feature:?}"), true))
}

/// Whether the active host version has `feature`.
pub fn has_feature(feature: Feature) -> bool {
    get_host_version().has(feature)
}

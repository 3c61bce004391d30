//! Attribution of errors to plugins, and the table of the host's pending waits.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use crate::{
    engine::{self, JsResult, Thrown, Value, get_engine, get_world},
    trace::{Attribution, CallbackKind, Failure, Observation, Text},
};

type WaitDescriber = Rc<dyn Fn() -> (Attribution, String)>;

#[derive(Default)]
struct PendingWaits {
    last_plugin: RefCell<Attribution>,
    failed_plugin: RefCell<Option<Text>>,
    waits: RefCell<BTreeMap<u64, WaitDescriber>>,
}

fn get_pending_waits() -> Rc<PendingWaits> {
    get_engine().state()
}

/// Sets the plugin whose value the host is about to use. An error that the host throws has no plugin on its stack.
pub fn set_last_plugin(attribution: &Attribution) {
    get_pending_waits().last_plugin.replace(attribution.clone());
}

pub fn get_last_plugin() -> Attribution {
    get_pending_waits().last_plugin.borrow().clone()
}

pub fn attribute_error(thrown: &Thrown) -> (Attribution, Failure) {
    let (attribution, failure) = engine::describe_exception(thrown);
    (if attribution.plugin.is_some() { attribution } else { get_last_plugin() }, failure)
}

/// Marks a host error as not attributable to any plugin.
pub fn mark_unattributed(thrown: Thrown) -> Thrown {
    Thrown(thrown.0.with_non_enumerable("_blameless", true))
}

pub fn is_unattributed(thrown: &Thrown) -> bool {
    thrown.0.has("_blameless").unwrap_or(false)
}

/// Records an error that DSH only logs, or turns into a tool's result.
pub fn record_caught_error(during: impl Into<String>, thrown: &Thrown) {
    record_callback_error(CallbackKind::Other, during, thrown);
}

/// Like [`record_caught_error`], for the kinds of callback that the rules treat specially.
pub fn record_callback_error(callback: CallbackKind, during: impl Into<String>, thrown: &Thrown) {
    let (attribution, error) = attribute_error(thrown);
    get_world().record_observation(attribution, Observation::Contained { during: during.into(), callback, error });
}

/// Records that a row failed to load. Nothing more is recorded until the leak check of that plugin ends the run.
pub fn record_load_failure(thrown: &Thrown) {
    let (attribution, error) = attribute_error(thrown);
    let world = get_world();
    if let Some(plugin) = attribution.plugin.clone().filter(|_| !get_engine().has_exceeded_limit()) {
        get_pending_waits().failed_plugin.borrow_mut().get_or_insert(plugin);
        world.record_observation(attribution, Observation::LoadFailed { error });
        world.recorder.close();
    } else {
        get_engine().stop(attribution, Observation::LoadFailed { error });
    }
}

/// The plugin of [`record_load_failure`].
pub fn get_failed_plugin() -> Option<Text> {
    get_pending_waits().failed_plugin.borrow().clone()
}

pub fn record_note(attribution: Attribution, text: String) {
    get_world().record_observation(attribution, Observation::Note { text });
}

/// Records that a plugin read a member which this host no longer has.
pub fn record_removed_member_read(member: &str) {
    get_world().record_observation(engine::get_attribution(), Observation::RemovedRead { member: member.into() });
}

/// Builds an empty object that records reads of `owner.key`, a member that only earlier hosts have.
pub fn build_removed_member_proxy(owner: &'static str, key: &'static str) -> Value {
    let traps = Value::object().with_method("get", move |call| {
        if call.arg(1).as_string().is_some_and(|read| read == key) {
            record_removed_member_read(&format!("{owner}.{key}"));
        }
        Value::global("Reflect")?.invoke("get", call.args)
    });
    Value::from_prototype(&Value::proxy(Value::object(), traps))
}

pub struct WaitGuard(Rc<PendingWaits>, u64);

impl Drop for WaitGuard {
    fn drop(&mut self) {
        let _description = self.0.waits.borrow_mut().remove(&self.1);
    }
}

/// Registers a pending wait until the returned guard is dropped.
pub fn register_wait(describe: impl Fn() -> (Attribution, String) + 'static) -> WaitGuard {
    let pending_waits = get_pending_waits();
    let number = pending_waits.waits.borrow().last_key_value().map_or(0, |(last, _)| last + 1);
    pending_waits.waits.borrow_mut().insert(number, Rc::new(describe));
    WaitGuard(pending_waits, number)
}

/// Awaits a value that a plugin returned. `what` describes it, for example `the body of tool "x"`.
pub async fn wait_for(returned: Value, attribution: &Attribution, what: impl FnOnce() -> String) -> JsResult<Value> {
    let _wait_guard = returned.may_be_pending().then(|| {
        let (attribution, what) = (attribution.clone(), what());
        register_wait(move || (attribution.clone(), what.clone()))
    });
    let settled = returned.settled().await;
    set_last_plugin(attribution);
    settled
}

/// Lists the pending waits, oldest first.
pub fn list_waits() -> Vec<(Attribution, String)> {
    let descriptions: Vec<_> = get_pending_waits().waits.borrow().values().cloned().collect();
    descriptions.iter().map(|describe| describe()).collect()
}

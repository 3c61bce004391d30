//! Effects: a fiber's registrations and their disposers.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{Fiber, Registration, record_caught_error, wait_for};
use crate::{
    engine::{self, JsResult, Thrown, Value, get_engine, get_world, spawn, spawn_promise, with_attribution, yield_now},
    trace::{Attribution, Event},
};

/// An effect's ID. It converts to a JS function that disposes the effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Effect(u32);

/// The result of a disposal, with a promise if the disposal is still pending.
pub(super) type DisposeResult = JsResult<Option<Value>>;

enum Disposer {
    Host(Box<dyn FnOnce() -> DisposeResult>),
    Plugin(Value),
    Nested(Effect),
}

struct EffectRecord {
    owner: Fiber,
    attribution: Attribution,
    /// `None` for an effect that the leak check ignores.
    registration: Option<Registration>,
    disposers: RefCell<Vec<Disposer>>,
    is_live: Cell<bool>,
    setup: RefCell<Option<Value>>,
    teardown: RefCell<Option<Value>>,
}

#[derive(Default)]
struct EffectTable {
    next_id: Cell<u32>,
    undisposed_records: RefCell<BTreeMap<Effect, Rc<EffectRecord>>>,
}

fn get_effect_table() -> Rc<EffectTable> {
    get_engine().state()
}

impl Fiber {
    /// Adds a registration that this fiber owns. `start` receives the calling plugin and returns the disposer.
    pub fn register<U>(
        self,
        registration: Registration,
        start: impl FnOnce(&Attribution) -> JsResult<U>,
    ) -> JsResult<Effect>
    where
        U: FnOnce() -> JsResult<()> + 'static,
    {
        self.assert_accepts_effects()?;
        let attribution = engine::get_attribution();
        let undo = start(&attribution)?;
        self.add_effect(attribution, Some(registration), || undo().map(|()| None))
    }

    /// Runs `undo` when this fiber unloads, and awaits the promise that it may return.
    pub fn on_unload(self, undo: impl FnOnce() -> DisposeResult + 'static) -> JsResult<Effect> {
        self.add_effect(Attribution::default(), None, undo)
    }

    pub(super) fn add_effect(
        self,
        attribution: Attribution,
        registration: Option<Registration>,
        undo: impl FnOnce() -> DisposeResult + 'static,
    ) -> JsResult<Effect> {
        self.assert_accepts_effects()?;
        Ok(Effect::new(self, attribution, registration, vec![Disposer::Host(Box::new(undo))]))
    }

    /// `ctx.effect`.
    pub(super) fn effect(self, start: &Value) -> JsResult<Value> {
        self.assert_accepts_effects()?;
        let effect = Effect::new(self, engine::get_attribution(), None, Vec::new());
        let record = effect.record().expect("the effect was just created");
        let (collect_record, check_record) = (record.clone(), record.clone());
        let collect = move |disposer| collect_record.collect(disposer);
        let started = start
            .run(&[])
            .and_then(|returned| collect_disposers(returned, collect, move || check_record.is_live.get()));
        let setup = match started {
            Ok(Some(setup)) => setup,
            Ok(None) => return Ok(effect.into()),
            Err(thrown) => {
                spawn(effect.dispose_and_record_errors());
                return Err(thrown);
            }
        };
        record.setup.replace(Some(setup.clone()));
        let ready = setup.clone();
        spawn(async move {
            let outcome = setup.settled().await;
            record.setup.take();
            if let Err(thrown) = outcome {
                record_caught_error("an effect's set-up", &thrown);
                record.is_live.set(false);
                if let Err(thrown) = async { Value::from(run_disposers(record.clone())?).settled().await }.await {
                    record_caught_error("a disposer", &thrown);
                }
                effect.remove_effect_record(&record);
            }
        });
        Ok(Value::from(effect).with_method("then", move |call| {
            let ready = ready.clone();
            spawn_promise(async move { ready.settled().await.map(|_| effect) })?.invoke("then", call.args)
        }))
    }

    /// Keeps a disposer that `apply` returned.
    pub(super) fn keep_disposer(self, disposer: Value, attribution: &Attribution) -> JsResult<()> {
        Effect::new(self, attribution.clone(), None, Vec::new())
            .record()
            .expect("the effect was just created")
            .collect(disposer)
    }
}

impl Effect {
    fn new(
        owner: Fiber,
        attribution: Attribution,
        registration: Option<Registration>,
        disposers: Vec<Disposer>,
    ) -> Self {
        if let (Some(Registration { kind, name: Some(name) }), Some(_)) = (&registration, &attribution.plugin) {
            let (attribution, kind, name) = (attribution.clone(), kind.clone(), name.clone());
            get_world().record(Event::Registered { attribution, kind, name });
        }
        if registration.as_ref().is_none_or(Registration::has_immediate_effect) {
            get_world().record_side_effect(&attribution);
        }
        let effects = get_effect_table();
        let effect = Self(effects.next_id.replace(effects.next_id.get() + 1));
        let (setup, teardown) = Default::default();
        let record = EffectRecord {
            owner,
            attribution,
            registration,
            disposers: disposers.into(),
            is_live: true.into(),
            setup,
            teardown,
        };
        effects.undisposed_records.borrow_mut().insert(effect, Rc::new(record));
        owner.node().effects.borrow_mut().insert(effect);
        effect
    }

    fn record(self) -> Option<Rc<EffectRecord>> {
        get_effect_table().undisposed_records.borrow().get(&self).cloned()
    }

    fn remove_effect_record(self, record: &EffectRecord) {
        let _record = get_effect_table().undisposed_records.borrow_mut().remove(&self);
        record.owner.node().effects.borrow_mut().remove(&self);
    }

    /// Disposes the effect. Later calls do nothing.
    pub fn dispose(self) -> DisposeResult {
        let Some(record) = self.record().filter(|record| record.is_live.replace(false)) else { return Ok(None) };
        let dispose_result = match record.setup.take() {
            None => run_disposers(record.clone()),
            Some(setup) => {
                let record = record.clone();
                let dispose_after_setup = async move {
                    wait_for(setup, &record.attribution, || "an effect's set-up".into()).await?;
                    Value::from(run_disposers(record)?).settled().await
                };
                spawn_promise(dispose_after_setup).map(Some)
            }
        };
        let Ok(Some(pending)) = dispose_result else {
            self.remove_effect_record(&record);
            return dispose_result;
        };
        let teardown_record = record.clone();
        let teardown = spawn_promise(async move {
            let outcome = pending.settled().await;
            self.remove_effect_record(&teardown_record);
            outcome
        })?;
        record.teardown.replace(Some(teardown.clone()));
        Ok(Some(teardown))
    }

    /// Disposes the effect, or returns the promise of a disposal in progress.
    fn join(self) -> DisposeResult {
        Ok(self.dispose()?.or_else(|| self.record()?.teardown.borrow().clone()))
    }

    /// Disposes the effect for an unloading fiber, which records errors instead of throwing them.
    pub(super) async fn dispose_and_record_errors(self) {
        let outcome = match self.join() {
            Ok(Some(teardown)) => teardown.settled().await.map(drop),
            other => other.map(drop),
        };
        if let Err(thrown) = outcome {
            record_caught_error("a disposer", &thrown);
        }
    }

    /// Runs `next`, and disposes this effect if `next` throws.
    pub fn run_or_rollback(self, next: impl FnOnce() -> JsResult<()>) -> JsResult<Self> {
        next().or_else(|thrown| self.dispose().and(Err(thrown))).map(|()| self)
    }
}

impl From<Effect> for Value {
    fn from(effect: Effect) -> Self {
        Self::function(move |_| effect.dispose()).with_non_enumerable("_effect", effect.0)
    }
}

impl EffectRecord {
    fn collect(&self, disposer: Value) -> JsResult<()> {
        if disposer.is_nullish() {
            return Ok(());
        }
        if !disposer.is_function() {
            return Err(Thrown::type_error("Invalid effect"));
        }
        let undo = match disposer.get("_effect")?.as_f64().map(|number| Effect(number as u32)) {
            Some(nested) => {
                // The nested effect is now disposed in sequence by this effect, not concurrently by the fiber.
                self.owner.node().effects.borrow_mut().remove(&nested);
                Disposer::Nested(nested)
            }
            None => Disposer::Plugin(disposer),
        };
        self.disposers.borrow_mut().push(undo);
        Ok(())
    }

    /// Runs disposers in reverse order until one returns a promise.
    fn dispose_until_pending(&self) -> DisposeResult {
        loop {
            let Some(undo) = self.disposers.borrow_mut().pop() else { return Ok(None) };
            let pending = match undo {
                Disposer::Host(undo) => undo()?,
                Disposer::Nested(effect) => effect.join()?,
                Disposer::Plugin(disposer) => {
                    let returned = with_attribution(&self.attribution, || disposer.run(&[]))?;
                    returned.has("then")?.then_some(returned)
                }
            };
            if pending.is_some() {
                return Ok(pending);
            }
        }
    }
}

fn run_disposers(record: Rc<EffectRecord>) -> DisposeResult {
    let Some(first) = record.dispose_until_pending()? else { return Ok(None) };
    let rest = async move {
        let mut next = Some(first);
        while let Some(pending) = next {
            // The host's own disposers register their own waits.
            if record.registration.is_none() && record.attribution.plugin.is_some() {
                wait_for(pending, &record.attribution, || "a disposer".into()).await?;
            } else {
                pending.settled().await?;
            }
            next = record.dispose_until_pending()?;
        }
        Ok(())
    };
    spawn_promise(rest).map(Some)
}

/// Passes each disposer in `returned` to `collect`. `returned` is a function, a promise of one, or an iterable of them.
/// Returns a promise if collection is asynchronous.
pub(super) fn collect_disposers(
    returned: Value,
    collect: impl Fn(Value) -> JsResult<()> + 'static,
    is_active: impl Fn() -> bool + 'static,
) -> DisposeResult {
    if returned.is_function() || !returned.is_object() {
        return collect(returned).map(|()| None);
    }
    if returned.has("then")? {
        return spawn_promise(async move { collect(returned.settled().await?) }).map(Some);
    }
    let finished = move |item: Value| -> JsResult<bool> {
        collect(item.get("value")?)?;
        Ok(item.get("done")?.is_truthy())
    };
    if let Some(items) = returned.iterator("iterator")? {
        while !finished(items.invoke("next", &[])?)? {}
        return Ok(None);
    }
    let items = returned.iterator("asyncIterator")?.ok_or_else(|| Thrown::type_error("Invalid effect"))?;
    let all = async move {
        yield_now().await;
        while is_active() && !finished(items.invoke("next", &[])?.settled().await?)? {}
        Ok(())
    };
    spawn_promise(all).map(Some)
}

/// Returns plugins' registrations that were never disposed. A leaked child plugin is reported once, without its own
/// registrations.
pub fn find_leaked_registrations() -> Vec<(Attribution, String)> {
    let records: Vec<_> = get_effect_table().undisposed_records.borrow().values().cloned().collect();
    let leaked = records.iter().filter(|record| record.is_live.get() && !record.owner.is_live_plugin());
    leaked
        .filter_map(|record| {
            let registration = record.registration.as_ref().filter(|_| record.attribution.plugin.is_some())?;
            let scope_suffix = record.owner.scope().label().map(|label| format!(" on {label}")).unwrap_or_default();
            Some((record.attribution.clone(), format!("{registration}{scope_suffix}")))
        })
        .collect()
}

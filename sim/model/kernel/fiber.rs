//! Fibers: plugin instances, which load and unload as their injected services become available or unavailable.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeSet,
    iter,
    rc::Rc,
};

use futures_util::future::join_all;
use indexmap::IndexSet;
use tokio::sync::Notify;

use super::{
    Effect, Registration, RowOptions, Scope,
    apply::{call_apply, validate_config, wrap_non_error},
    effect::{DisposeResult, collect_disposers},
    execution::Execution,
    has_feature,
    modules::create_fiber_error,
    record_callback_error, record_load_failure,
    services::{self, Provider},
    set_last_plugin, wait_for,
};
use crate::{
    engine::{self, JsResult, Thrown, Value, get_engine, spawn, spawn_promise, with_attribution, yield_now},
    hosts::Feature,
    trace::{Attribution, CallbackKind, Event, Text},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fiber(pub(super) u32);

/// Numbered as Cordis numbers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Pending,
    Loading,
    Active,
    Failed,
    Disposed,
    Unloading,
}

pub(super) struct Plugin {
    apply: Value,
    pub(super) schema: Value,
    /// Set if the scenario lists this plugin, in which case its failure ends the run.
    row: Option<RowOptions>,
}

/// A fiber's revision, and the IDs of the providers that its code runs against; `None` while one is missing.
type Epoch = Option<Vec<u32>>;

#[derive(Default)]
pub(super) struct Node {
    pub(super) parent: Option<Fiber>,
    scope: Option<Scope>,
    pub(super) name: Option<String>,
    pub(super) attribution: Attribution,
    pub(super) plugin: Option<Plugin>,
    pub(super) inject: Vec<String>,
    /// The services that a host fiber injects, which its descendants can also read.
    pub(super) inherited_services: &'static [&'static str],
    pub(super) raw_config: RefCell<Option<Value>>,
    pub(super) config: RefCell<Option<Value>>,
    /// The services that `ctx.name` resolves on this fiber.
    pub(super) store: RefCell<Vec<(String, Provider)>>,
    pub(super) effects: RefCell<BTreeSet<Effect>>,
    pub(super) mount: OnceCell<Effect>,
    pub(super) context: OnceCell<Value>,
    pub(super) handle: OnceCell<Value>,
    pub(super) logger: OnceCell<Value>,
    /// The object that a class plugin constructed.
    pub(super) instance: RefCell<Option<Value>>,
    pub(super) execution: Execution,
    state: Cell<State>,
    /// The number of restarts.
    revision: Cell<u32>,
    epoch: RefCell<Epoch>,
    pub(super) error: RefCell<Option<Thrown>>,
    disposed: Cell<bool>,
    has_run: Cell<bool>,
    settled_notify: Notify,
}

#[derive(Default)]
struct FiberTable(RefCell<Vec<Rc<Node>>>);

pub(super) fn boot() {
    Fiber::add(Node::new_for_host(None, services::ROOT_SERVICES));
    Fiber::add(Node::new_for_host(Some(Fiber::ROOT), &["loader"]));
    Fiber::add(Node::new_for_host(Some(Fiber::ROWS), &["agents", "sessions", "llm", "tools", "systemPrompt"]));
}

impl Node {
    pub(super) fn get_row(&self) -> Option<&RowOptions> {
        self.plugin.as_ref()?.row.as_ref()
    }

    fn new_for_host(parent: Option<Fiber>, inherited_services: &'static [&'static str]) -> Self {
        Self {
            parent,
            inherited_services,
            state: State::Active.into(),
            epoch: Some(Vec::new()).into(),
            ..Self::default()
        }
    }
}

impl Fiber {
    pub const ROOT: Self = Self(0);
    /// The parent of a profile's rows.
    pub const ROWS: Self = Self(1);
    /// The agent loop, which is the parent of each agent's scope.
    pub const LOOP: Self = Self(2);

    fn add(node: Node) -> Self {
        let fibers = get_engine().state::<FiberTable>();
        let mut nodes = fibers.0.borrow_mut();
        nodes.push(Rc::new(node));
        Self(nodes.len() as u32 - 1)
    }

    pub(super) fn node(self) -> Rc<Node> {
        get_engine().state::<FiberTable>().0.borrow()[self.0 as usize].clone()
    }

    pub(super) fn from_id(number: &Value) -> Option<Self> {
        let number = number.as_f64()? as u32;
        ((number as usize) < get_engine().state::<FiberTable>().0.borrow().len()).then_some(Self(number))
    }

    pub fn scope(self) -> Scope {
        self.node().scope.unwrap_or(Scope::GLOBAL)
    }

    /// The plugin that mounted it.
    pub fn plugin(self) -> Option<Text> {
        self.node().attribution.plugin.clone()
    }

    pub fn state(self) -> State {
        self.node().state.get()
    }

    /// Whether `apply` has ever been reached.
    pub fn has_run(self) -> bool {
        self.node().has_run.get()
    }

    pub(super) fn is_disposed(self) -> bool {
        self.node().disposed.get()
    }

    pub(super) fn ancestors(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |fiber| fiber.node().parent)
    }

    pub(super) fn name(self) -> String {
        self.ancestors().find_map(|fiber| fiber.node().name.clone()).unwrap_or_else(|| "root".into())
    }

    pub(super) fn is_live_plugin(self) -> bool {
        self.node().attribution.plugin.is_some() && !self.is_disposed()
    }

    pub(super) fn is_live(self) -> bool {
        matches!(self.state(), State::Loading | State::Active)
    }

    pub(super) fn assert_not_disposed(self) -> JsResult<()> {
        if self.is_disposed() { Err(create_fiber_error("DISPOSED", &[])) } else { Ok(()) }
    }

    pub fn assert_accepts_effects(self) -> JsResult<()> {
        let is_accepted = if has_feature(Feature::LiveFibers) {
            self.is_live()
        } else {
            self.state() != State::Unloading && !self.is_disposed()
        };
        if is_accepted { Ok(()) } else { Err(create_fiber_error("NOT_LIVE", &[])) }
    }

    /// Creates a child fiber that only owns the registrations in `scope`.
    pub fn open_scope(self, scope: Scope, attribution: Attribution) -> JsResult<Self> {
        self.attach(
            Node { scope: Some(scope), attribution, ..Node::new_for_host(Some(self), &[]) },
            Registration::anonymous("scope"),
        )
    }

    /// Mounts one of the scenario's plugins.
    pub fn mount_row(self, plugin: &Value, config: Value, row: RowOptions, attribution: Attribution) -> JsResult<Self> {
        self.mount(plugin, config, attribution, Some(row))
    }

    /// `ctx.plugin`.
    pub(super) fn mount_child(self, plugin: &Value, config: Value) -> JsResult<Self> {
        self.mount(plugin, config, engine::get_attribution(), None)
    }

    /// The fibers of the scenario's loaded plugins.
    pub fn list_rows() -> Vec<Self> {
        let fibers = (0..get_engine().state::<FiberTable>().0.borrow().len() as u32).map(Self);
        fibers.filter(|fiber| fiber.node().get_row().is_some() && !fiber.is_disposed()).collect()
    }

    fn mount(self, plugin: &Value, config: Value, attribution: Attribution, row: Option<RowOptions>) -> JsResult<Self> {
        let apply = if plugin.is_function() { plugin.clone() } else { plugin.get("apply")? };
        if !apply.is_function() {
            let invalid_plugin_message = r#"invalid plugin, expect function or object with an "apply" method"#;
            return Err(Thrown::error(format!("{invalid_plugin_message}, received {}", plugin.type_of())));
        }
        let name = plugin.get("name")?.as_string().filter(|name| !name.is_empty() && name != "apply");
        let registration = Registration { kind: "child plugin".into(), name: name.as_deref().map(Into::into) };
        let mut injected_names = get_injected_names(&plugin.get("inject")?)?;
        // The loader adds a row's `inject` to every fiber below that row too.
        let inherited = self.ancestors().find_map(|fiber| Some(fiber.node().get_row()?.inject.clone()));
        injected_names.extend(row.as_ref().map(|row| row.inject.clone()).or(inherited).unwrap_or_default());
        let injected_names: IndexSet<_> = injected_names.into_iter().map(services::normalize_name).collect();
        let node = Node {
            parent: Some(self),
            scope: self.node().scope,
            name,
            attribution,
            plugin: Some(Plugin { apply, schema: plugin.get("Config")?, row }),
            inject: injected_names.into_iter().collect(),
            raw_config: Some(config).into(),
            ..Node::default()
        };
        let fiber = self.attach(node, registration)?;
        services::watch(fiber);
        fiber.refresh();
        Ok(fiber)
    }

    fn attach(self, node: Node, registration: Registration) -> JsResult<Self> {
        self.assert_accepts_effects()?;
        let attribution = node.attribution.clone();
        let fiber = Self::add(node);
        let mount = self.add_effect(attribution, Some(registration), move || fiber.dispose_mount())?;
        fiber.node().mount.get_or_init(|| mount);
        Ok(fiber)
    }

    fn dispose_mount(self) -> DisposeResult {
        let node = self.node();
        if node.plugin.as_ref().is_some_and(|plugin| plugin.row.is_none()) && !node.has_run.get() {
            let missing = node.inject.iter().filter(|name| services::find_available_provider(name).is_none());
            let services: Vec<_> = missing.map(|name| name.as_str().into()).collect();
            if !services.is_empty() {
                engine::get_world().record(Event::NeverActivated { attribution: node.attribution.clone(), services });
            }
        }
        node.disposed.set(true);
        node.epoch.take();
        if has_feature(Feature::LiveFibers) && matches!(self.state(), State::Pending | State::Failed) {
            self.set_settled_state();
        } else if !self.is_busy() {
            self.begin_transition(State::Unloading);
        }
        let wait_until_settled = async move {
            self.wait_until_settled().await;
            Ok(())
        };
        spawn_promise(wait_until_settled).map(Some)
    }

    /// Unloads the fiber permanently, and waits for its disposers.
    pub async fn dispose(self) {
        if let Some(mount) = self.node().mount.get() {
            mount.dispose_and_record_errors().await;
        }
    }

    pub(super) fn is_busy(self) -> bool {
        matches!(self.state(), State::Loading | State::Unloading)
    }

    pub async fn wait_until_settled(self) {
        let node = self.node();
        while self.is_busy() {
            node.settled_notify.notified().await;
        }
    }

    /// Waits until the fiber settles and returns its load error, as `await fiber` does.
    pub(super) async fn wait_for_result(self) -> JsResult<()> {
        self.wait_until_settled().await;
        self.node().error.borrow().clone().map_or(Ok(()), Err)
    }

    /// Re-resolves the injected services, and loads or unloads the fiber if they changed.
    pub(super) fn refresh(self) {
        let node = self.node();
        if !node.disposed.get() {
            let providers = node.inject.iter().map(|name| Some(services::find_available_provider(name)?.get_id()));
            self.set_epoch(iter::once(Some(node.revision.get())).chain(providers).collect());
        }
    }

    pub(super) fn restart(self) -> JsResult<()> {
        self.assert_not_disposed()?;
        let node = self.node();
        if has_feature(Feature::StickyFiberFailure) {
            node.revision.update(|revision| revision + 1);
        } else {
            self.set_epoch(None);
        }
        self.refresh();
        Ok(())
    }

    /// `fiber.update`. A running fiber throws for an invalid `config`, and keeps its current one.
    pub(super) fn update(self, config: Value) -> JsResult<()> {
        self.assert_not_disposed()?;
        let node = self.node();
        if let Some(plugin) = node.plugin.as_ref().filter(|_| self.state() == State::Active) {
            validate_config(&plugin.schema, config.clone())?;
        }
        node.raw_config.replace(Some(config));
        node.error.take();
        self.restart()
    }

    fn set_epoch(self, epoch: Epoch) {
        let node = self.node();
        if node.error.borrow().is_some() && has_feature(Feature::StickyFiberFailure) {
            return;
        }
        let before = node.epoch.replace(epoch.clone());
        if before != epoch && !self.is_busy() {
            self.begin_transition(if before.is_none() { State::Loading } else { State::Unloading });
        }
    }

    fn begin_transition(self, state: State) {
        if state == State::Loading {
            spawn(self.load());
        } else {
            spawn(self.unload());
        }
        self.set_state(state);
    }

    fn set_settled_state(self) {
        let node = self.node();
        let state = match () {
            () if node.disposed.get() => State::Disposed,
            () if node.error.borrow().is_some() => State::Failed,
            () if node.epoch.borrow().is_some() => State::Active,
            () => State::Pending,
        };
        self.set_state(state);
        node.settled_notify.notify_waiters();
    }

    fn set_state(self, state: State) {
        let before = self.node().state.replace(state);
        if state == State::Unloading && has_feature(Feature::LiveFibers) {
            self.node().execution.abort_signal();
        }
        if (before == State::Active) != (state == State::Active) {
            services::notify_provider_change(self);
        }
    }

    async fn load(self) {
        let node = self.node();
        services::acquire_injected(self);
        let (epoch, revision) = (node.epoch.borrow().clone(), node.revision.get());
        yield_now().await;
        if let Some(plugin) = node.plugin.as_ref().filter(|_| *node.epoch.borrow() == epoch) {
            node.has_run.set(true);
            node.error.take();
            if let Err(thrown) = self.apply(plugin, &node).await {
                let is_superseded = if has_feature(Feature::LiveFibers) {
                    node.disposed.get() || node.revision.get() != revision
                } else {
                    has_feature(Feature::StickyFiberFailure) && *node.epoch.borrow() != epoch
                };
                set_last_plugin(&node.attribution);
                if plugin.row.is_none() {
                    record_callback_error(CallbackKind::Activation, "a child plugin's `apply`", &thrown);
                } else if !is_superseded {
                    record_load_failure(&thrown);
                }
                if !is_superseded {
                    node.epoch.take();
                    node.error.replace(Some(wrap_non_error(thrown)));
                }
            }
        }
        let is_current = *node.epoch.borrow() == epoch;
        if is_current { self.set_settled_state() } else { self.begin_transition(State::Unloading) }
    }

    async fn apply(self, plugin: &Plugin, node: &Rc<Node>) -> JsResult<()> {
        let returned = with_attribution(&node.attribution, || {
            let raw_config = node.raw_config.borrow().clone();
            let config = validate_config(&plugin.schema, raw_config.into())?;
            node.config.replace(Some(config.clone()));
            call_apply(&plugin.apply, &[self.context(), config], &node.instance)
        })?;
        let (attribution, watched, epoch) = (node.attribution.clone(), node.clone(), node.epoch.borrow().clone());
        let keep_disposer = move |disposer: Value| {
            if disposer.is_nullish() { Ok(()) } else { self.keep_disposer(disposer, &attribution) }
        };
        let pending = collect_disposers(returned, keep_disposer, move || *watched.epoch.borrow() == epoch)?;
        wait_for(pending.into(), &node.attribution, || "`apply`".into()).await.map(drop)
    }

    async fn unload(self) {
        let node = self.node();
        node.instance.take();
        let has_execution = node.execution.is_in_use();
        if has_execution {
            yield_now().await;
            node.execution.abort_signal();
        }
        if has_feature(Feature::DependentsUnloadFirst) {
            services::wait_for_dependents(self).await;
        }
        if has_execution {
            node.execution.finish_tasks(&node.attribution).await;
        }
        let effects = node.effects.take();
        yield_now().await;
        join_all(effects.into_iter().rev().map(Effect::dispose_and_record_errors)).await;
        yield_now().await;
        services::release_injected(self);
        let should_load = node.epoch.borrow().is_some();
        if should_load { self.begin_transition(State::Loading) } else { self.set_settled_state() }
    }
}

fn get_injected_names(inject: &Value) -> JsResult<Vec<String>> {
    if inject.is_array() {
        return inject.items()?.iter().map(Value::to_text).collect();
    }
    Ok(inject.entries()?.into_iter().map(|(name, _)| name).collect())
}

//! Presets: the scopes that hold the built-in tools, and the `agentPresets` service.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
};

use serde_json::json;

use super::Agent;
use crate::{
    engine::{
        Call, JsResult, Thrown, Value, get_engine, get_world, report_unsupported, spawn_promise, yield_microtasks,
    },
    hosts::Feature,
    model::{
        kernel::{
            DispatchScope, Fiber, Scope, emit, emit_isolated, get_host_version, has_feature, mark_unattributed,
            record_caught_error,
        },
        prompt, tools,
    },
    scenario::{Layout, Preset},
    trace::Attribution,
    world::Phase,
};

#[derive(Default)]
struct Presets {
    layout: Cell<Layout>,
    mounted: [OnceCell<Fiber>; Preset::ALL.len()],
}

fn get_presets() -> Rc<Presets> {
    get_engine().state()
}

fn list_presets() -> impl Iterator<Item = Preset> {
    Preset::ALL.into_iter().filter(|&preset| preset != Preset::Ptc || has_feature(Feature::PtcPreset))
}

pub fn boot(layout: Layout) -> JsResult<()> {
    get_presets().layout.set(layout);
    tools::mount_global_tools()?;
    if layout == Layout::Global {
        tools::mount_builtins(Scope::GLOBAL, true)?;
    }
    list_presets().filter(|_| has_feature(Feature::PresetsMountAtLoad)).try_for_each(|preset| mount(preset).map(drop))
}

/// Returns the fiber of `preset`'s scope, mounting it on first use.
pub fn mount(preset: Preset) -> JsResult<Fiber> {
    if preset == Preset::Ptc && !has_feature(Feature::PtcPreset) {
        return Err(report_unsupported("the preset `ptc` before DSH 0.4.1"));
    }
    let presets = get_presets();
    if let Some(fiber) = presets.mounted[preset as usize].get() {
        return Ok(*fiber);
    }
    let scope =
        Scope::from_key(&Value::object().with("agentPreset", preset.name()), &format!("preset {}", preset.name()));
    let fiber = Fiber::ROWS.open_scope(scope, Attribution::default())?;
    let is_minimal = preset == Preset::Minimal;
    if is_minimal {
        prompt::mount_complete_persona(scope, "You are a helpful software engineer assistant.");
    }
    if preset == Preset::Ptc {
        tools::ptc::mount(scope);
    }
    match presets.layout.get() {
        Layout::Presets => tools::mount_builtins(scope, !is_minimal)?,
        Layout::Global if is_minimal => tools::deny_tools(scope, &["grep", "glob"]),
        Layout::Global => {}
    }
    Ok(*presets.mounted[preset as usize].get_or_init(|| fiber))
}

impl Agent {
    pub fn preset(&self) -> Option<Preset> {
        self.preset.get()
    }

    /// Joins `preset` in as many microtasks as `agentPresets.mount` takes before its promise is resolved.
    pub async fn mount_preset(&self, preset: Preset) -> JsResult<()> {
        let Some(count) = get_host_version().get_microtask_counts().resolve_preset else { return self.join(preset) };
        yield_microtasks(count + 1).await;
        // A switch also releases the previous preset.
        let changes_preset = self.preset().is_some_and(|previous| previous != preset);
        self.join(preset)?;
        yield_microtasks(2 + u32::from(changes_preset)).await;
        Ok(())
    }

    pub fn join(&self, preset: Preset) -> JsResult<()> {
        self.session.scope.link(mount(preset)?.scope())?;
        self.preset.set(Some(preset));
        Ok(())
    }

    fn notify_preset_switch(&self) {
        if has_feature(Feature::PresetSwitchNotifies)
            && let Err(thrown) = emit("tools/change", DispatchScope::All, Vec::new)
        {
            record_caught_error("a `tools/change` listener", &thrown);
        }
    }

    /// Switches preset as the user does, which DSH allows only before the first turn.
    pub async fn select(&self, preset: Preset) -> JsResult<()> {
        let await_count = has_feature(Feature::PresetSwitchNotifies).into();
        yield_microtasks(await_count).await;
        if self.turn_count.get() > 0 {
            return Err(mark_unattributed(Thrown::error("This session has already started")));
        }
        if has_feature(Feature::PresetSwitchNotifies) && self.preset() == Some(preset) && self.is_preset_recorded() {
            return Ok(());
        }
        self.mount_preset(preset).await?;
        yield_microtasks(await_count).await;
        self.notify_preset_switch();
        self.log_preset(preset)?;
        yield_microtasks(get_host_version().get_microtask_counts().resolve_selection).await;
        Ok(())
    }

    fn is_preset_recorded(&self) -> bool {
        self.session.header["agentPreset"].is_string()
            || !self.session.find_latest("agent-preset/selected").is_undefined()
    }

    /// Logs the preset of a session that has joined one without a record of it.
    pub(super) fn log_unrecorded_preset(&self) {
        if let Some(preset) =
            self.preset().filter(|_| has_feature(Feature::RecordedComposition) && !self.is_preset_recorded())
            && let Err(thrown) = self.log_preset(preset)
        {
            record_caught_error("the record of a session's preset", &thrown);
        }
    }

    fn log_preset(&self, preset: Preset) -> JsResult<()> {
        self.session.append("agent-preset/selected", move || json!({"agentPreset": preset.name()}))?;
        emit_isolated("agent-preset/selected", DispatchScope::All, || {
            vec![(&self.session.id).into(), preset.name().into()]
        });
        Ok(())
    }
}

/// Waits for the disk, on a host that reads a preset from it. A scenario's own steps do not wait, since the order of
/// concurrent reads is arbitrary.
async fn wait_for_preset_files() {
    if get_host_version().get_microtask_counts().resolve_preset.is_none() {
        get_world().clock.sleep(0, Phase::Drained).await;
    }
}

fn parse_preset(id: &Value) -> JsResult<Preset> {
    let Some(id) = id.as_string() else { return Ok(Preset::default()) };
    list_presets().find(|preset| preset.name() == id).ok_or_else(|| report_unsupported(format!("the preset \"{id}\"")))
}

fn get_context_agent(context: &Value) -> JsResult<Rc<Agent>> {
    Agent::from_scope(Fiber::from_js(context)?.scope())
        .ok_or_else(|| Thrown::error("agent-presets: refusing to compose an unscoped context"))
}

fn describe_preset(preset: Preset) -> Value {
    Value::object()
        .with("id", preset.name())
        .with_optional_property("trust", (!has_feature(Feature::PresetsMountAtLoad)).then_some("system"))
}

fn to_promise(outcome: JsResult<Value>) -> JsResult<Value> {
    spawn_promise(async move { outcome })
}

pub fn build_service() -> JsResult<Value> {
    let change_preset = |call: &Call, is_recomposition: bool| {
        let (agent, preset) = (get_context_agent(&call.arg(0)), parse_preset(&call.arg(1)));
        spawn_promise(async move {
            let (preset, agent) = (preset?, agent?);
            wait_for_preset_files().await;
            agent.mount_preset(preset).await?;
            if is_recomposition {
                yield_microtasks(1).await;
                agent.notify_preset_switch();
            }
            Ok(describe_preset(preset))
        })
    };
    let service = Value::object()
        .with("defaultId", Preset::default().name())
        .with_method("list", |_| to_promise(Ok(Value::array(list_presets().map(describe_preset)))))
        .with_method("remoteExportList", |_| {
            let describe = |preset| describe_preset(preset).with("isDefault", preset == Preset::default());
            to_promise(Ok(Value::object().with("presets", Value::array(list_presets().map(describe)))))
        })
        .with_method("resolve", |call| {
            let preset = parse_preset(&call.arg(0));
            spawn_promise(async move {
                let preset = preset?;
                wait_for_preset_files().await;
                yield_microtasks(get_host_version().get_microtask_counts().resolve_preset.unwrap_or(0)).await;
                Ok(describe_preset(preset))
            })
        })
        .with_method("standingKeyFor", |call| {
            to_promise(parse_preset(&call.arg(0)).and_then(mount).map(|fiber| fiber.scope().key()))
        })
        .with_method("composedPreset", |call| {
            Ok(get_context_agent(&call.arg(0)).ok().and_then(|agent| agent.preset()).map(Preset::name))
        })
        .with_method("mount", move |call| change_preset(call, false))
        .with_method("recompose", move |call| change_preset(call, true))
        .with_method("composeFrom", |call| {
            let (agent, preset) = (
                get_context_agent(&call.arg(0))?,
                get_context_agent(&call.arg(1)).ok().and_then(|parent| parent.preset()),
            );
            preset.map(|preset| agent.join(preset).map(|()| preset.name())).transpose()
        });
    Ok(service.with_method("select", |call| {
        let agent = call.arg(0).read("ctx").and_then(|ctx| get_context_agent(&ctx));
        let preset = parse_preset(&call.arg(1));
        spawn_promise(async move {
            let (preset, agent) = (preset?, agent?);
            agent.select(preset).await.map(|()| preset.name())
        })
    }))
}

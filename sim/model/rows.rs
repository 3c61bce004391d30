//! Loads and unloads the scenario's plugins, as DSH's loader does its rows.

use std::cell::Cell;

use futures_util::{future::join_all, lock::Mutex};

use super::{
    agent::presets,
    kernel::{
        Fiber, MissingService, RowOptions, State, get_host_version, has_feature, record_load_failure, register_wait,
        report_unmodelled_injects, set_last_plugin,
    },
    row_configs, services,
};
use crate::{
    engine::{JsResult, Thrown, Value, get_engine, get_world},
    hosts::{Api, Feature, NameList, find_unmet_requirement},
    loader::{self, Package},
    scenario::{Configure, Plugin, Reload},
    trace::{Attribution, Event, Failure, Millis, Observation},
};

pub struct Rows<'a>(Vec<Row<'a>>);

struct Row<'a> {
    plugin: &'a Plugin,
    fiber: Cell<Option<Fiber>>,
    was_loaded: Cell<bool>,
    /// Serializes the loads and unloads of this row.
    change_lock: Mutex<()>,
}

impl<'a> Rows<'a> {
    pub fn new(plugins: &'a [Plugin]) -> Self {
        let row = |plugin: &'a Plugin| {
            let (fiber, was_loaded, change_lock) = Default::default();
            Row { plugin, fiber, was_loaded, change_lock }
        };
        Self(plugins.iter().map(row).collect())
    }

    fn row(&self, id: &str) -> &Row<'a> {
        self.0.iter().find(|row| row.plugin.id == id).expect("a scenario names only its own plugins")
    }

    /// False if it was loaded already.
    pub async fn load(&self, id: &str) -> bool {
        let row = self.row(id);
        let _change_guard = row.change_lock.lock().await;
        row.fiber.get().is_none() && row.load(false).await
    }

    /// False if it was not loaded.
    pub async fn unload(&self, id: &str) -> bool {
        let row = self.row(id);
        let _change_guard = row.change_lock.lock().await;
        row.fail_if_services_missing();
        row.unload().await
    }

    pub async fn reload(&self, reload: &Reload) {
        let row = self.row(&reload.id);
        let _change_guard = row.change_lock.lock().await;
        row.unload().await;
        if let Some(config) = &reload.config {
            row_configs::replace_config(&reload.id, config);
        }
        row.load(reload.fresh).await;
    }

    /// False if the plugin is not loaded.
    pub async fn configure(&self, configure: &Configure) -> bool {
        let row = self.row(&configure.id);
        let _change_guard = row.change_lock.lock().await;
        let Some(fiber) = row.fiber.get() else { return false };
        if let Err(thrown) = services::change_settings(fiber, configure).await {
            let (target, reason) = (configure.id.as_str().into(), thrown.message().into());
            get_world().record(Event::StepFailed { action: "configure".into(), target, reason });
        }
        true
    }

    /// Disposes the loaded plugins concurrently, the last one first.
    pub async fn dispose_all(&self) {
        join_all(Fiber::list_rows().into_iter().rev().map(Fiber::dispose)).await;
    }

    /// Ends the run if a plugin waits for a service that will never come.
    pub fn check_services(&self) {
        report_unmodelled_injects();
        // A plugin that has not loaded, or that waits for a delayed service, may still provide the missing service.
        if self.0.iter().all(|row| row.was_loaded.get()) && self.get_next_service_ready_time().is_none() {
            self.0.iter().for_each(Row::fail_if_services_missing);
        }
    }

    /// Returns the earliest arrival time of a delayed service that a plugin waits for.
    pub fn get_next_service_ready_time(&self) -> Option<Millis> {
        let missing = self.0.iter().flat_map(Row::missing);
        missing.filter_map(|missing| if let MissingService::Until(time) = missing { Some(time) } else { None }).min()
    }

    pub async fn wait_until_settled(&self) {
        for fiber in self.0.iter().filter_map(|row| row.fiber.get()) {
            fiber.wait_until_settled().await;
        }
    }
}

impl Row<'_> {
    fn attribution(&self) -> Attribution {
        Attribution { plugin: Some(self.plugin.id.as_str().into()), site: None }
    }

    async fn load(&self, fresh: bool) -> bool {
        match self.mount(fresh).await {
            Ok(fiber) => {
                self.fiber.set(Some(fiber));
                fiber.wait_until_settled().await;
                self.was_loaded.set(true);
                get_world().record(Event::Loaded { plugin: self.plugin.id.as_str().into() });
            }
            Err(thrown) => {
                set_last_plugin(&self.attribution());
                record_load_failure(&thrown);
            }
        }
        true
    }

    async fn mount(&self, fresh: bool) -> JsResult<Fiber> {
        let Plugin { id, path, preset, inject, .. } = self.plugin;
        check_compatibility(self.plugin)?;
        let attribution = self.attribution();
        let import_wait_guard = register_wait(move || (attribution.clone(), "the import of its module".into()));
        let exports = loader::import_plugin(id, path, fresh).await?;
        drop(import_wait_guard);
        let parent = preset.map_or(Ok(Fiber::ROWS), presets::mount)?;
        let config = Value::from(row_configs::resolve_config(self.plugin).as_ref().map(Value::from_json));
        let package = Package::locate(path).map_err(Thrown::error)?;
        let row = RowOptions::new(id, package.manifest["name"].as_str().unwrap_or(id), inject);
        parent.mount_row(&unwrap_default_export(exports)?, config, row, self.attribution())
    }

    async fn unload(&self) -> bool {
        let Some(fiber) = self.fiber.take() else { return false };
        fiber.dispose().await;
        get_world().record(Event::Unloaded { plugin: self.plugin.id.as_str().into() });
        true
    }

    /// Returns the missing services of a plugin that has never started.
    fn missing(&self) -> Vec<MissingService> {
        self.fiber
            .get()
            .filter(|fiber| fiber.state() == State::Pending && !fiber.has_run())
            .map(Fiber::missing)
            .unwrap_or_default()
    }

    fn fail_if_services_missing(&self) {
        for missing in self.missing() {
            if let MissingService::Service(name) = &missing
                && get_host_version().get_catalog().find_removal(NameList::Services, name).is_some()
            {
                let member = Api { list: NameList::Services, name }.to_string().into();
                get_world().record_observation(self.attribution(), Observation::RemovedRead { member });
                break;
            }
        }
        let missing_service_names = self.missing().into_iter().filter_map(|missing| match missing {
            MissingService::Service(name) => Some(format!("\"{name}\"")),
            MissingService::Until(_) => None,
        });
        let missing_service_names: Vec<_> = missing_service_names.collect();
        if !missing_service_names.is_empty() {
            let message = format!(
                "it injects {}, which nothing provides on DSH {}",
                missing_service_names.join(" and "),
                get_host_version()
            );
            get_engine()
                .stop(self.attribution(), Observation::LoadFailed { error: Failure { message, ..Failure::default() } });
        }
    }
}

/// Throws if the host refuses the package of `plugin`.
pub(super) fn check_compatibility(plugin: &Plugin) -> JsResult<()> {
    if !has_feature(Feature::CompatibilityGate) || plugin.exempt {
        return Ok(());
    }
    let manifest = &Package::locate(&plugin.path).map_err(Thrown::error)?.manifest;
    let Some(requirement) = find_unmet_requirement(manifest, get_host_version()) else { return Ok(()) };
    let [package, version] = ["name", "version"].map(|key| manifest[key].as_str().unwrap_or("unknown"));
    let tag = get_host_version().get_tag();
    Err(Thrown::error(format!("Plugin {package}@{version} is incompatible with dsh {tag}: {requirement}")))
}

/// A default export hides the named ones, through a CommonJS wrapper too.
fn unwrap_default_export(exports: Value) -> JsResult<Value> {
    let exports = exports.get_non_nullish("default")?.unwrap_or(exports);
    if !exports.get("__esModule")?.is_truthy() {
        return Ok(exports);
    }
    Ok(exports.get_non_nullish("default")?.unwrap_or(exports))
}

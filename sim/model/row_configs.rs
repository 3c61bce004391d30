//! The configs of the scenario's plugins, as the files of a profile keep them across reloads and restarts.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::{
    engine::{Json, get_world},
    scenario::Plugin,
};

#[derive(Clone, Default)]
struct RowConfig {
    /// From the scenario or its last `reload` step.
    inherited: Option<Json>,
    /// The config with the user's settings.
    edited_config: Option<Json>,
}

/// By plugin ID.
#[derive(Default)]
struct RowConfigs(RefCell<FxHashMap<String, RowConfig>>);

fn with_row_config<T>(id: &str, initial: Option<&Json>, body: impl FnOnce(&mut RowConfig) -> T) -> T {
    let build_row_config = || RowConfig { inherited: initial.cloned(), edited_config: None };
    body(get_world().state::<RowConfigs>().0.borrow_mut().entry(id.to_owned()).or_insert_with(build_row_config))
}

/// Returns the config with which `plugin` loads.
pub fn resolve_config(plugin: &Plugin) -> Option<Json> {
    with_row_config(&plugin.id, plugin.config.as_ref(), |row| {
        row.edited_config.clone().or_else(|| row.inherited.clone())
    })
}

/// Returns the config of the loaded plugin `id`, without the user's settings.
pub fn get_inherited_config(id: &str) -> Option<Json> {
    with_row_config(id, None, |row| row.inherited.clone())
}

/// Replaces the config of the plugin `id`, and discards the user's settings.
pub fn replace_config(id: &str, config: &Json) {
    with_row_config(id, None, |row| *row = RowConfig { inherited: Some(config.clone()), edited_config: None });
}

pub fn save_edited_config(id: &str, config: Json) {
    with_row_config(id, None, |row| row.edited_config = Some(config));
}

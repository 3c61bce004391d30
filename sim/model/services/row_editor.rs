//! The native part of `row-editor.js`, and the step `configure`.

use std::cell::OnceCell;

use super::helpers::get_helpers;
use crate::{
    engine::{JsResult, Json, Script, Thrown, Value, get_engine, script},
    model::{
        kernel::{Fiber, get_host_service},
        row_configs,
    },
    scenario::Configure,
};

#[derive(Default)]
struct RowEditorCache(OnceCell<Value>);

pub(super) fn get_row_editor() -> JsResult<Value> {
    static ROW_EDITOR_SCRIPT: Script = script!("row-editor.js");
    let build = || {
        let native = Value::from_prototype(&get_helpers()?)
            .with_method("getInheritedConfig", |call| {
                Ok(row_configs::get_inherited_config(&call.text(0)?).as_ref().map(Value::from_json))
            })
            .with_method("saveEditedConfig", |call| {
                row_configs::save_edited_config(&call.text(0)?, call.arg(1).to_json()?);
                Ok(())
            });
        ROW_EDITOR_SCRIPT.run(native)
    };
    let cache = get_engine().state::<RowEditorCache>();
    let editor = cache.0.get().cloned().map_or_else(build, Ok)?;
    Ok(cache.0.get_or_init(|| editor).clone())
}

/// Applies `configure` to the plugin whose row is `fiber`.
pub async fn change_settings(fiber: Fiber, configure: &Configure) -> JsResult<()> {
    let settings = get_host_service("settings")?.ok_or_else(|| Thrown::error("the service settings is not running"))?;
    let patch = Value::from_json(&Json::Object(configure.settings.clone().into_iter().collect()));
    let args = [fiber.get_entry()?.into(), patch, configure.namespace.as_deref().into()];
    settings.invoke("_changeAsUser", &args)?.settled().await.map(drop)
}

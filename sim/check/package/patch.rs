//! Composes a bundle's patch files into rows, as DSH's loader does.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A row that the patch inserts, with the later patch entries for its id applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InsertedRow {
    pub options: Value,
    /// The id of the enclosing group. `None` at the top level.
    pub group: Option<String>,
    /// The directory of the patch file, which a relative `name` starts from.
    pub directory: PathBuf,
}

impl InsertedRow {
    pub fn get_id(&self) -> Option<&str> {
        self.options["id"].as_str()
    }

    pub fn get_name(&self) -> Option<&str> {
        self.options["name"].as_str()
    }
}

/// The paths that `dsh.bundle.patch` names.
pub fn list_patch_paths(manifest: &Value) -> Vec<&str> {
    match &manifest["dsh"]["bundle"]["patch"] {
        Value::Array(patches) => patches.iter().filter_map(Value::as_str).collect(),
        patch => patch.as_str().into_iter().collect(),
    }
}

/// Applies one `entry` of a patch file in `directory` to `rows`.
pub fn apply_patch_entry(rows: &mut Vec<InsertedRow>, entry: &Value, directory: &Path) {
    let id = entry["id"].as_str();
    if let Some(inserted) = entry.get("insert") {
        return insert_rows(rows, inserted, id, directory);
    }
    let target = rows.iter_mut().rfind(|row| id.is_some() && row.get_id() == id);
    // The `name` of a patch entry is a precondition, and not an override.
    if let Some(target) = target.filter(|row| entry.get("name").is_none_or(|name| *name == row.options["name"])) {
        for (key, value) in entry.as_object().into_iter().flatten() {
            target.options[key] = value.clone();
        }
    }
}

fn insert_rows(rows: &mut Vec<InsertedRow>, inserted: &Value, group: Option<&str>, directory: &Path) {
    for options in inserted.as_array().into_iter().flatten() {
        rows.push(InsertedRow { options: options.clone(), group: group.map(Into::into), directory: directory.into() });
        if options["group"] == true {
            insert_rows(rows, &options["config"], Some(options["id"].as_str().unwrap_or_default()), directory);
        }
    }
}

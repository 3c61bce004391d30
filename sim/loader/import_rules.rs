//! The file extensions and import attributes that Node accepts in an `import`.

use std::path::Path;

use crate::{engine::JsResult, node::build_coded_error};

/// The keys and values of one `with { … }` clause.
pub(super) type Attributes = Vec<(String, String)>;

const NODE_EXTENSIONS: [&str; 9] = ["js", "mjs", "cjs", "json", "ts", "mts", "cts", "node", "wasm"];

/// Returns the extension of `file` if it cannot be imported.
pub(super) fn find_unknown_extension(file: &Path, is_unbuilt: bool) -> Option<String> {
    let extension = file.extension()?.to_string_lossy();
    let is_known = NODE_EXTENSIONS.contains(&&*extension) || (is_unbuilt && extension == "tsx");
    (!is_known).then(|| format!(".{extension}"))
}

pub(super) fn check_attributes(url: &str, is_json: bool, attributes: &Attributes) -> JsResult<()> {
    let unsupported = |(key, value): &(String, String)| {
        let message = format!("Import attribute \"{key}\" with value \"{value}\" is not supported in {url}");
        ("ERR_IMPORT_ATTRIBUTE_UNSUPPORTED", message)
    };
    let (code, message) = match attributes.iter().find(|(key, _)| key != "type").or(attributes.first()) {
        None if is_json => {
            ("ERR_IMPORT_ATTRIBUTE_MISSING", format!("Module \"{url}\" needs an import attribute of \"type: json\""))
        }
        None => return Ok(()),
        Some(attribute) if attribute.0 != "type" || attribute.1 != "json" => unsupported(attribute),
        Some(_) if is_json => return Ok(()),
        Some(_) => ("ERR_IMPORT_ATTRIBUTE_TYPE_INCOMPATIBLE", format!("Module \"{url}\" is not of type \"json\"")),
    };
    Err(build_coded_error("TypeError", code, message))
}

//! `require`, and the modules that it runs.

use std::rc::Rc;

use super::{
    graph::{Module, get_graph},
    link,
    lookup::{self, Importer, Target},
    mounts,
    resolve::ResolutionMode,
    source::Format,
};
use crate::{
    engine::{Call, JsResult, Value, create_unsupported_stub, get_world, report_unsupported},
    node,
    node::{build_coded_error, build_invalid_type_error},
};

/// Returns the result of `require` for `module`, which is evaluated only once.
pub(super) fn load_exports(module: &Rc<Module>) -> JsResult<Value> {
    let started = module.record.borrow().clone();
    if let Some(record) = started {
        return record.get("exports");
    }
    if module.is_es_module() {
        let namespace = link::import_sync(Target::File(module.clone()))?;
        let exports = namespace.get_non_nullish("module.exports")?.unwrap_or_else(|| add_es_module_flag(namespace));
        module.record.replace(Some(Value::object().with("exports", &exports)));
        return Ok(exports);
    }
    let file = mounts::to_path(&module.importer.virtual_path);
    let directory = get_world().paths.style.dirname(&file);
    let (exports, require) = (Value::object(), build_require(module.importer.clone()));
    let record = Value::object().with("id", &file).with("path", directory).with("filename", &file);
    let record = record.with("exports", &exports).with("loaded", false).with("require", &require);
    module.record.replace(Some(record.clone()));
    let run = || match module.source.format {
        Format::Json => record.set("exports", Value::parse_json(&module.source.text)?),
        _ => {
            let args = [exports.clone(), require, record.clone(), file.as_str().into(), directory.into()];
            module.get_compiled_source()?.bytecode.evaluate()?.call(&exports, &args).map(drop)
        }
    };
    run().inspect_err(|_| drop(module.record.take()))?;
    record.set("loaded", true)?;
    record.get("exports")
}

/// Node adds `__esModule` to a namespace with a default export, so that transpiled importers find that export.
fn add_es_module_flag(namespace: Value) -> Value {
    let names = namespace.keys().unwrap_or_default();
    if !names.iter().any(|name| name == "default") || names.iter().any(|name| name == "__esModule") {
        return namespace;
    }
    names.into_iter().fold(Value::from_prototype(&Value::null()).with("__esModule", true), |exports, name| {
        let namespace = namespace.clone();
        exports.with_accessor(
            &name.clone(),
            &Value::stateless_function(move |_| namespace.get(&name)),
            &Value::undefined(),
        )
    })
}

/// `require.cache`. Deleting an entry makes the next `require` evaluate that module again.
fn build_require_cache() -> Value {
    let find_module = |call: &Call| get_graph().find_module(&mounts::from_path(&call.arg(1).as_string()?));
    let get_module_record = move |call: &Call| find_module(call)?.record.borrow().clone();
    let report_unsupported_access =
        |_: &Call| Err::<(), _>(report_unsupported("listing or assigning the entries of require.cache"));
    let traps = Value::object()
        .with_method("get", move |call| Ok(get_module_record(call)))
        .with_method("has", move |call| Ok(get_module_record(call).is_some()))
        .with_method("deleteProperty", move |call| {
            find_module(call).inspect(|module| drop(module.record.take()));
            Ok(true)
        });
    Value::proxy(
        Value::object(),
        traps.with_method("ownKeys", report_unsupported_access).with_method("set", report_unsupported_access),
    )
}

/// `module.createRequire`.
pub(crate) fn create_require(from: &Value) -> JsResult<Value> {
    let text = from.to_text()?;
    let path = if text.starts_with("file:") { node::file_url_to_path(&text)? } else { text };
    if !get_world().paths.style.is_absolute(&path) {
        let rule = "The argument 'filename' must be a file URL object, file URL string, or absolute path string";
        return Err(build_coded_error("TypeError", "ERR_INVALID_ARG_VALUE", format!("{rule}. Received '{path}'")));
    }
    let is_directory = path.ends_with(|c| get_world().paths.style.is_separator(c));
    let virtual_path = mounts::from_path(&path) + if is_directory { "/index.js" } else { "" };
    let (author, location) = (Importer::from_calling_plugin(), get_graph().mounts.locate(&virtual_path));
    let importer = match (get_graph().find_module(&virtual_path), location) {
        (Some(module), _) => module.importer.clone(),
        (None, Some(location)) => Importer { virtual_path, location, ..author? },
        (None, None) => Importer { virtual_path, ..author? },
    };
    Ok(build_require(importer))
}

fn build_require(importer: Importer) -> Value {
    let require_importer = importer.clone();
    let require = Value::stateless_function(move |call| {
        match lookup::find(&require_importer, &get_specifier(call)?, ResolutionMode::Require)? {
            Target::File(module) => load_exports(&module),
            Target::Builtin(name) => node::builtins::get_exports_with_stubs(&name),
            Target::Unmodelled(package) => create_unsupported_stub(&package),
        }
    });
    let resolve_path =
        Value::stateless_function(move |call| resolve(&importer, &get_specifier(call)?, ResolutionMode::Require));
    require.with("resolve", resolve_path).with_lazy_property("cache", || Ok(build_require_cache()))
}

fn get_specifier(call: &Call) -> JsResult<String> {
    call.arg(0).as_string().ok_or_else(|| build_invalid_type_error("id", "of type string", &call.arg(0)))
}

/// The path of the file that a specifier stands for, or the name of a built-in module.
pub(super) fn resolve(importer: &Importer, specifier: &str, mode: ResolutionMode) -> JsResult<String> {
    if node::resolve_node_module_name(specifier).is_some() {
        return Ok(specifier.into());
    }
    let location = lookup::locate(importer, specifier, mode)?.ok_or_else(|| report_unsupported(specifier))?;
    Ok(mounts::to_path(&get_graph().mounts.get_virtual_path(&location, &importer.plugin)))
}

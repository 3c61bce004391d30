//! Passes prepared modules to QuickJS, which links and evaluates them.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    commonjs,
    facade::Facade,
    graph::get_graph,
    import_rules::Attributes,
    lookup::{self, Importer, Target},
    mounts,
    resolve::ResolutionMode,
    source::Format,
    syntax::ImportRequest,
};
use crate::{
    engine::{JsResult, ModuleHandle, ModuleHooks, Thrown, Value, get_engine, get_world, spawn_promise},
    node,
    node::build_coded_error,
    world::Phase,
};

pub(super) const MODULE_HOOKS: ModuleHooks =
    ModuleHooks { resolve_specifier, load_module, evaluate_exports, import_dynamically };

/// The modules that QuickJS has loaded in this run.
#[derive(Clone, Default)]
struct LoadedModules {
    handles: RefCell<FxHashMap<Rc<str>, ModuleHandle>>,
    facades: RefCell<FxHashMap<ModuleHandle, Rc<Facade>>>,
}

/// Evaluates a module, and returns its namespace.
pub(super) fn import(target: Target) -> impl Future<Output = JsResult<Value>> {
    let started = start_evaluation(target);
    async move {
        let (evaluation, handle) = started?;
        evaluation.settled().await?;
        handle.get_namespace()
    }
}

/// The same, for a module with no top-level `await`.
pub(super) fn import_sync(target: Target) -> JsResult<Value> {
    let (evaluation, handle) = start_evaluation(target)?;
    let message = "require() cannot be used on an ESM graph with top-level await. Use import() instead.";
    evaluation.invoke("catch", &[Value::function(|_| Ok(()))])?;
    evaluation
        .get_settled_result()
        .ok_or_else(|| build_coded_error("Error", "ERR_REQUIRE_ASYNC_MODULE", message))??;
    handle.get_namespace()
}

fn start_evaluation(target: Target) -> JsResult<(Value, ModuleHandle)> {
    let handle = load_module(&get_graph().prepare(target, &ImportRequest::for_namespace())?)?;
    Ok((handle.evaluate()?, handle))
}

pub(super) fn load_module(name: &str) -> JsResult<ModuleHandle> {
    let loaded_modules = get_engine().restorable_state::<LoadedModules>();
    if let Some(handle) = loaded_modules.handles.borrow().get(name) {
        return Ok(*handle);
    }
    let facade = get_graph().facades.borrow().get(name).cloned();
    let handle = match (facade, get_graph().find_module(name)) {
        (Some(facade), _) => {
            let handle = ModuleHandle::new_synthetic(name, &facade.names)?;
            loaded_modules.facades.borrow_mut().insert(handle, facade);
            handle
        }
        (None, Some(module)) => {
            let handle = ModuleHandle::from_bytecode(&module.get_compiled_source()?.bytecode)?;
            if matches!(&module.source.format, Format::Module(summary) if summary.uses_meta) {
                populate_import_meta(handle.get_import_meta()?, &module.importer, &module.url_suffix)?;
            }
            handle
        }
        (None, None) => return Err(Thrown::error(format!("{name} was not prepared"))),
    };
    loaded_modules.handles.borrow_mut().insert(name.into(), handle);
    Ok(handle)
}

fn populate_import_meta(meta: Value, importer: &Importer, url_suffix: &str) -> JsResult<()> {
    let (file, importer) = (mounts::to_path(&importer.virtual_path), importer.clone());
    let resolve = Value::stateless_function(move |call| {
        let specifier = call.text(0)?;
        if let Some(name) = node::resolve_node_module_name(&specifier) {
            return Ok(name);
        }
        Ok(node::path_to_file_url(
            &match lookup::resolve_virtual_path(&importer, &specifier, ResolutionMode::Import)? {
                Some(virtual_path) => mounts::to_path(&virtual_path),
                None => commonjs::resolve(&importer, &specifier, ResolutionMode::Import)?,
            },
        ))
    });
    let meta = meta.with("dirname", get_world().paths.style.dirname(&file)).with("filename", &file).with("main", false);
    meta.with("resolve", resolve).set("url", node::path_to_file_url(&file) + url_suffix)
}

fn resolve_specifier(importer_name: &str, specifier: &str) -> JsResult<Rc<str>> {
    let name = get_graph().find_module(importer_name).and_then(|module| module.get_resolved_import(specifier));
    name.ok_or_else(|| Thrown::error(format!("{specifier} was not prepared")))
}

fn evaluate_exports(handle: ModuleHandle) -> JsResult<Vec<(String, Value)>> {
    let facade = get_engine().restorable_state::<LoadedModules>().facades.borrow().get(&handle).cloned();
    let facade = facade.expect("every synthetic module has a facade");
    Ok(facade.names.iter().cloned().zip(facade.evaluate()?).collect())
}

/// Implements `import()`. As in Node, importing a file takes one turn of the event loop.
fn import_dynamically(importer_name: String, specifier: String, attributes: Attributes) -> JsResult<Value> {
    spawn_promise(async move {
        let module = get_graph().find_module(&importer_name);
        let importer = module.map_or_else(Importer::from_calling_plugin, |module| Ok(module.importer.clone()))?;
        let target = lookup::find_import(&importer, &specifier, &[attributes])?;
        if matches!(target, Target::File(_)) {
            get_world().clock.sleep(0, Phase::Io).await;
        }
        import(target).await
    })
}

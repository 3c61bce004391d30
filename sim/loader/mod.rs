//! Loads a plugin's own files and its dependencies: ES modules, CommonJS, JSON and TypeScript.

mod build_names;
mod build_state;
mod cache;
mod calls;
mod commonjs;
mod commonjs_exports;
pub mod coverage;
mod dead_zones;
mod dependencies;
mod dsh_packages;
mod external;
mod facade;
mod function_scope;
mod graph;
mod import_rules;
mod link;
mod lookup;
mod mounts;
mod package;
mod preload;
mod resolve;
mod source;
mod source_map;
mod star_exports;
mod strings;
mod syntax;
mod typescript;

pub use build_state::{format_build_required_message, has_build_script};
pub use external::{PluginFile, PluginScript, resolve_source_import};
pub use mounts::format_relative_path;
pub use package::{Package, read_manifest, resolve_export};
pub use preload::{LoadedSources, Preload};
pub use strings::list_snake_case_strings;

use self::{
    graph::get_graph,
    lookup::{Importer, Target},
};
use crate::engine::{
    Embedder, EngineGuard, JsResult, LoopExit, PrebuiltObjects, Thrown, Value, report_unsupported, with_attribution,
};
use crate::{
    node,
    scenario::PluginPath,
    trace::{Attribution, Text},
};

static EMBEDDER: Embedder = Embedder {
    install_globals: node::install_globals,
    module_hooks: link::MODULE_HOOKS,
    resolve_frame: |name, position| get_graph().resolve_frame(name, position),
    format_source_position: |name, position| get_graph().format_source_position(name, position),
    find_failed_operation: |name, position, class| {
        get_graph().find_module(name).map(|module| module.find_failed_operation(position, class))
    },
    is_instrumented: coverage::is_measuring_coverage,
    get_original_column: coverage::get_original_column,
    find_module_builder: |name| match name {
        "node:module" => Some(build_node_module),
        _ => node::builtins::find_module_builder(name),
    },
};

fn build_node_module() -> JsResult<Value> {
    Ok(node::build_module_exports()?.with_method("createRequire", |call| commonjs::create_require(&call.arg(0))))
}

/// Starts an engine with Node's globals, this module loader and the model's `fixtures`.
pub fn start_engine(world: std::rc::Rc<crate::world::World>, fixtures: PrebuiltObjects) -> EngineGuard {
    EngineGuard::start(world, &EMBEDDER, fixtures)
}

/// Drives `main` in an engine of its own, with Node's modules and no model of DSH.
pub fn run_without_model(world: std::rc::Rc<crate::world::World>, main: impl Future<Output = ()>) -> LoopExit {
    start_engine(world, &[]).run_event_loop(main)
}

/// Sets the host whose DSH supplies the libraries of this run.
pub fn set_host(host: crate::hosts::HostVersion) {
    get_graph().host.set(Some(host));
}

/// The namespace of a plugin's entry. With `fresh`, the files of its own package run again.
pub async fn import_plugin(id: &str, path: &PluginPath, fresh: bool) -> JsResult<Value> {
    let (graph, plugin) = (get_graph(), Text::from(id));
    if let Some(namespace) = graph.namespaces.borrow().get(id).filter(|_| !fresh) {
        return Ok(namespace.clone());
    }
    if graph.entries.borrow().is_empty() {
        // An engine that starts from a snapshot already knows the packages of its first plugin.
        graph.mounts.attach_all_mounts();
    }
    let importer = register_plugin_entry(&plugin, path)?;
    let start =
        || graph.get_module(importer.location.clone(), &importer, "").map(|entry| link::import(Target::File(entry)));
    let namespace = with_attribution(&Attribution { plugin: Some(plugin.clone()), site: None }, start)?.await?;
    graph.namespaces.borrow_mut().insert(plugin, namespace.clone());
    Ok(namespace)
}

/// Returns the entry of the package at `path`, as an importer. A second call for `plugin` counts as a reload.
fn register_plugin_entry(plugin: &Text, path: &PluginPath) -> JsResult<Importer> {
    let (graph, package) = (get_graph(), Package::locate(path).map_err(Thrown::error)?);
    if let Some(reason) = &package.build_requirement {
        return Err(report_unsupported(reason));
    }
    let location = package.location();
    let virtual_path = graph.mounts.get_virtual_path(&location, plugin);
    let importer = Importer { virtual_path, location, plugin: plugin.clone(), is_unbuilt: package.is_unbuilt };
    let is_known = graph.entries.borrow().iter().any(|entry| entry.plugin == *plugin);
    if is_known {
        graph.reloaded_roots.borrow_mut().push(importer.location.root.clone());
    } else {
        graph.entries.borrow_mut().push(importer.clone());
    }
    Ok(importer)
}

/// The namespace of a library that something in this run has imported. Nothing new is loaded.
pub fn find_imported_library(name: &str) -> Option<Value> {
    let graph = get_graph();
    let resolved_module_name = graph.files.borrow().values().find_map(|module| module.get_resolved_import(name))?;
    link::import_sync(Target::File(graph.find_module(&resolved_module_name)?)).ok()
}

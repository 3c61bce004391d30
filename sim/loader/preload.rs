//! Evaluates a plugin's modules before any run imports them, for an engine snapshot.

use std::{rc::Rc, sync::Arc};

use super::{
    Package,
    graph::get_graph,
    link,
    lookup::Target,
    register_plugin_entry,
    source::{Source, is_in_node_modules},
    syntax::ImportRequest,
};
use crate::{
    engine::{JsResult, with_attribution},
    scenario::PluginPath,
    trace::{Attribution, Text},
};

/// A plugin whose import graph is resolved and compiled.
pub struct Preload {
    attribution: Attribution,
    entry_source: Arc<Source>,
    /// The entry's imports and then the entry. Evaluating them in this order equals importing the entry.
    pub module_names: Vec<Rc<str>>,
}

/// The sources that a snapshot holds and that can change on disk.
pub struct LoadedSources(Vec<Arc<Source>>);

impl Preload {
    pub fn prepare(id: &str, path: &PluginPath) -> JsResult<Self> {
        let (graph, plugin) = (get_graph(), Text::from(id));
        let importer = register_plugin_entry(&plugin, path)?;
        let entry = graph.get_module(importer.location.clone(), &importer, "")?;
        let entry_name = graph.prepare(Target::File(entry.clone()), &ImportRequest::for_namespace())?;
        let is_in_cycle =
            graph.files.borrow().values().any(|module| module.list_resolved_imports().contains(&entry_name));
        let mut module_names = if is_in_cycle { Vec::new() } else { entry.list_resolved_imports() };
        module_names.push(entry_name);
        let attribution = Attribution { plugin: Some(plugin), site: None };
        Ok(Self { attribution, entry_source: entry.source.clone(), module_names })
    }

    /// Returns false if the module `name` throws, or waits at its top level.
    pub fn evaluate_module(&self, name: &str) -> bool {
        let evaluation = with_attribution(&self.attribution, || link::load_module(name)?.evaluate());
        evaluation.is_ok_and(|promise| matches!(promise.get_settled_result(), Some(Ok(_))))
    }

    /// Leaves the graph as if the plugin had not been imported, except that its modules are loaded or evaluated.
    pub fn finish(self) -> JsResult<LoadedSources> {
        let graph = get_graph();
        let modules: Vec<_> = graph.files.borrow().values().cloned().collect();
        for module in modules.iter().filter(|module| module.is_prepared()) {
            link::load_module(&module.name)?;
        }
        graph.entries.take();
        let plugin_modules = modules.iter().filter(|module| !is_in_node_modules(&module.importer.location.file));
        let other_sources =
            plugin_modules.map(|module| &module.source).filter(|source| !Arc::ptr_eq(source, &self.entry_source));
        Ok(LoadedSources(other_sources.chain([&self.entry_source]).cloned().collect()))
    }
}

impl LoadedSources {
    /// Whether importing the plugin at `path` would load these same sources.
    pub fn are_sources_current(&self, path: &PluginPath) -> bool {
        // If `package.json` has changed, this discards every cached source.
        Package::locate(path).is_ok_and(|package| package.build_requirement.is_none())
            && self.0.iter().all(Source::is_current)
    }
}

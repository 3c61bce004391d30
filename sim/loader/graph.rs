//! The modules of one run. A whole graph is resolved and compiled before QuickJS sees any of it, so that errors read
//! like Node's and point at the import.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    path::Path,
    rc::Rc,
    sync::Arc,
};

use rustc_hash::FxHashMap;

use super::{
    build_state::format_build_required_message,
    coverage, dsh_packages,
    facade::Facade,
    function_scope,
    lookup::{self, Importer, Target},
    mounts::{self, Mounts},
    resolve::Location,
    source::{CompileOptions, CompiledSource, Format, LoadError, Source},
    source_map::SourcePosition,
    star_exports::{self, StarExports},
    syntax::{ImportRequest, ModuleSummary},
    typescript::is_typescript,
};
use crate::{
    engine::{Frame, JsResult, Position, Thrown, Value, get_engine, report_unsupported},
    hosts::HostVersion,
    node::{self, build_coded_error},
    trace::{Attribution, SourceLocation, Text},
};

#[derive(Default)]
pub(super) struct Graph {
    pub mounts: Mounts,
    pub files: RefCell<FxHashMap<Rc<str>, Rc<Module>>>,
    pub facades: RefCell<FxHashMap<Rc<str>, Rc<Facade>>>,
    /// The entry of each plugin that has been imported.
    pub entries: RefCell<Vec<Importer>>,
    /// The namespace of each plugin's latest import.
    pub namespaces: RefCell<FxHashMap<Text, Value>>,
    /// A package's root directory, once per reload.
    pub reloaded_roots: RefCell<Vec<Arc<Path>>>,
    /// `None` in a run without the model.
    pub host: Cell<Option<HostVersion>>,
}

/// A file module of this run.
#[derive(Clone)]
pub(super) struct Module {
    /// The name in stack frames: the virtual path, with `?N` after the Nth reload, and then `url_suffix`.
    pub name: Rc<str>,
    /// The query and fragment of its specifier.
    pub url_suffix: String,
    /// Its path within its package.
    file: Text,
    pub importer: Importer,
    pub source: Arc<Source>,
    compiled_source: RefCell<Option<Arc<CompiledSource>>>,
    /// The name of the module behind each specifier. `None` until its whole graph has been found.
    links: RefCell<Option<Rc<ResolvedImports>>>,
    /// CommonJS's `module`, from the moment it starts to run.
    pub record: RefCell<Option<Value>>,
}

type ResolvedImports = FxHashMap<String, Rc<str>>;

/// The state of one depth-first search of the imports.
#[derive(Default)]
struct ImportTraversal {
    visited: Vec<Rc<Module>>,
    /// For each module whose imports are being visited, whether one of them has imported it.
    ancestors: FxHashMap<Rc<str>, bool>,
    /// The ranges of `visited` whose exports an import cycle can read before they are evaluated.
    cyclic_ranges: Vec<Range<usize>>,
}

pub(super) fn get_graph() -> Rc<Graph> {
    get_engine().restorable_state()
}

impl Clone for Graph {
    /// Modules are mutable, so the clone has its own.
    fn clone(&self) -> Self {
        let clone_module = |(name, module): (&Rc<str>, &Rc<Module>)| (name.clone(), Rc::new(Module::clone(module)));
        Self {
            mounts: self.mounts.clone(),
            files: RefCell::new(self.files.borrow().iter().map(clone_module).collect()),
            facades: self.facades.clone(),
            entries: self.entries.clone(),
            namespaces: self.namespaces.clone(),
            reloaded_roots: self.reloaded_roots.clone(),
            host: self.host.clone(),
        }
    }
}

impl Graph {
    pub(super) fn get_module(&self, location: Location, parent: &Importer, url_suffix: &str) -> JsResult<Rc<Module>> {
        let virtual_path = self.mounts.get_virtual_path(&location, &parent.plugin);
        let name: Rc<str> = match self.reloaded_roots.borrow().iter().filter(|root| **root == location.root).count() {
            0 => format!("{virtual_path}{url_suffix}").into(),
            reload_count => format!("{virtual_path}?{reload_count}{url_suffix}").into(),
        };
        if let Some(module) = self.find_module(&name) {
            return Ok(module);
        }
        let is_unbuilt = parent.is_unbuilt && (location.root == parent.location.root || is_typescript(&location.file));
        let source =
            Source::load(&location.file, is_unbuilt).map_err(|error| convert_load_error(&location, &name, error))?;
        if !url_suffix.is_empty() && matches!(source.format, Format::CommonJs(_)) {
            return self.get_module(location, parent, "");
        }
        let (file, (compiled_source, links, record)) =
            (mounts::get_relative_path(&location).into(), Default::default());
        let importer = Importer { virtual_path, location, plugin: parent.plugin.clone(), is_unbuilt };
        let url_suffix = url_suffix.to_owned();
        let module = Rc::new(Module { name, url_suffix, file, importer, source, compiled_source, links, record });
        self.files.borrow_mut().insert(module.name.clone(), module.clone());
        Ok(module)
    }

    pub(super) fn find_module(&self, name: &str) -> Option<Rc<Module>> {
        self.files.borrow().get(name).cloned()
    }

    /// Resolves and compiles `target` and its transitive imports. Returns the module name for QuickJS.
    pub(super) fn prepare(&self, target: Target, request: &ImportRequest) -> JsResult<Rc<str>> {
        let mut traversal = ImportTraversal::default();
        let result = self.visit(target, request, false, &mut traversal).and_then(|name| {
            for (index, module) in traversal.visited.iter().enumerate() {
                let is_large_module =
                    module.get_summary().is_some_and(|it| it.statement_count >= function_scope::MIN_STATEMENT_COUNT);
                let uses_function_scope =
                    is_large_module && !traversal.cyclic_ranges.iter().any(|range| range.contains(&index));
                module.compile(star_exports::build_explicit_reexports(self, module), uses_function_scope)?;
            }
            let mut star_exports = FxHashMap::default();
            traversal.visited.iter().try_for_each(|module| self.check_imports(module, &mut star_exports))?;
            Ok(name)
        });
        result.inspect_err(|_| traversal.visited.iter().for_each(|module| drop(module.links.take())))
    }

    /// `is_unbuilt` describes the importer.
    fn visit(
        &self,
        target: Target,
        request: &ImportRequest,
        is_unbuilt: bool,
        traversal: &mut ImportTraversal,
    ) -> JsResult<Rc<str>> {
        let module = match target {
            Target::File(module) if module.is_es_module() => module,
            other => return Facade::register(other, request, is_unbuilt),
        };
        if let Some(is_in_cycle) = traversal.ancestors.get_mut(&module.name) {
            *is_in_cycle = true;
        } else if module.links.borrow().is_none() {
            let index = traversal.visited.len();
            traversal.visited.push(module.clone());
            traversal.ancestors.insert(module.name.clone(), false);
            let link = |request: &ImportRequest| {
                let add_import_stack = |thrown| with_import_stack(thrown, &module.name, request.line);
                let specifier = &request.specifier;
                let target =
                    lookup::find_import(&module.importer, specifier, &request.attributes).map_err(|thrown| {
                        // Node would load it, if it is there.
                        if lookup::is_outside_mounts(&module.importer, specifier) {
                            return report_unsupported(format!(
                                "importing {specifier}, which lies outside the plugin's package"
                            ));
                        }
                        // An error in the imported file already has its position.
                        if thrown.0.get_own_member("stack").is_ok_and(|stack| stack.is_some()) {
                            thrown
                        } else {
                            add_import_stack(thrown)
                        }
                    })?;
                let get_attribution = || {
                    let SourcePosition { file, line, .. } = module.source.map_position(request.line, 1);
                    let file = mounts::format_relative_path(&module.importer.location.root, &file).into();
                    Attribution {
                        plugin: Some(module.importer.plugin.clone()),
                        site: Some(SourceLocation { file, line }),
                    }
                };
                if let Some(name) =
                    dsh_packages::find_absent_export(&module.importer, specifier, &request.names, get_attribution)
                {
                    return Err(add_import_stack(build_missing_export_error(specifier, name)));
                }
                let is_es_module = matches!(&target, Target::File(target) if target.is_es_module());
                let name = self.visit(target, request, module.importer.is_unbuilt, traversal);
                Ok((specifier.clone(), if is_es_module { name? } else { name.map_err(add_import_stack)? }))
            };
            let links = module.get_import_requests().iter().map(link).collect::<JsResult<_>>()?;
            module.links.replace(Some(Rc::new(links)));
            if traversal.ancestors.remove(&module.name) == Some(true) {
                traversal.cyclic_ranges.push(index..traversal.visited.len());
            }
        }
        Ok(module.name.clone())
    }

    /// Reports a missing export at the plugin's import line, which QuickJS cannot do. QuickJS checks dependencies.
    fn check_imports(&self, module: &Module, star_exports: &mut FxHashMap<Rc<str>, StarExports>) -> JsResult<()> {
        for request in module.get_import_requests().iter().filter(|_| module.importer.location.package.is_none()) {
            let Some(from) = module.get_resolved_import(&request.specifier).and_then(|name| self.find_module(&name))
            else {
                continue;
            };
            let mut has_export = |name: &String| {
                let collect = || star_exports::collect_star_exports(self, &from);
                from.get_summary().is_none_or(|summary| summary.exports.contains(name))
                    || star_exports.entry(from.name.clone()).or_insert_with(collect).contains_key(name)
            };
            let Some(name) = request.names.iter().find(|name| !has_export(name)) else { continue };
            let specifier = &request.specifier;
            if let Some(tag) = dsh_packages::find_supplying_dsh_version(&module.importer, specifier) {
                return Err(report_unsupported(format!(
                    "{specifier}.{name}, which the installed version of the package lacks: run `dsh-sim install {tag}`"
                )));
            }
            return Err(with_import_stack(build_missing_export_error(specifier, name), &module.name, request.line));
        }
        Ok(())
    }

    /// Formats the source position of a frame for `error.stack`, if it differs from the position in the running code.
    pub(super) fn format_source_position(&self, name: &str, position: Position) -> Option<String> {
        let module = self.find_module(name)?;
        let Importer { location, plugin, .. } = &module.importer;
        let SourcePosition { file, line, column } = module.find_source_position(position)?;
        let is_source_mapped = *file != *location.file || is_typescript(&file);
        let virtual_path = self.mounts.get_virtual_path(&Location { file: file.into(), ..location.clone() }, plugin);
        is_source_mapped.then(|| format!("{}:{line}:{column}", node::path_to_file_url(&mounts::to_path(&virtual_path))))
    }

    /// Finds the owner of a stack frame. If plugins share a package, its code is attributed to the running one.
    pub(super) fn resolve_frame(&self, name: &str, position: Position) -> Option<Frame> {
        let module = self.find_module(name);
        let (location, plugin) = match &module {
            Some(module) => (module.importer.location.clone(), Some(module.importer.plugin.clone())),
            // A frame that `format_source_position` wrote.
            None if name.starts_with("file:") => {
                (self.mounts.locate(&mounts::from_path(&node::file_url_to_path(name).ok()?))?, None)
            }
            // A file that did not parse.
            None => (self.mounts.locate(name.split('?').next()?)?, None),
        };
        let (entries, running) = (self.entries.borrow(), get_engine().get_callback_plugin());
        let rank_plugin_entry = |entry: &&Importer| {
            let id = Some(&entry.plugin);
            (entry.location.file == location.file, id == running.as_ref(), id == plugin.as_ref())
        };
        match entries.iter().filter(|entry| entry.location.root == location.root).max_by_key(rank_plugin_entry) {
            Some(entry) => {
                let site = match module {
                    Some(module) => {
                        let SourcePosition { file, line, .. } = module.find_source_position(position)?;
                        let is_same_file = *file == *location.file;
                        let file = if is_same_file {
                            module.file.clone()
                        } else {
                            mounts::format_relative_path(&location.root, &file).into()
                        };
                        SourceLocation { file, line }
                    }
                    None => SourceLocation { file: mounts::get_relative_path(&location).into(), line: position.line },
                };
                Some(Frame::Plugin(entry.plugin.clone(), site))
            }
            None => plugin.map(Frame::Dependency),
        }
    }
}

impl Module {
    pub(super) fn is_es_module(&self) -> bool {
        matches!(self.source.format, Format::Module(_))
    }

    pub(super) fn get_summary(&self) -> Option<&ModuleSummary> {
        if let Format::Module(summary) = &self.source.format { Some(summary) } else { None }
    }

    pub(super) fn get_import_requests(&self) -> &[ImportRequest] {
        self.get_summary().map_or(&[], |summary| &summary.requests)
    }

    pub(super) fn get_resolved_import(&self, specifier: &str) -> Option<Rc<str>> {
        self.links.borrow().as_ref()?.get(specifier).cloned()
    }

    /// Lists the names of the modules that it imports, in evaluation order.
    pub(super) fn list_resolved_imports(&self) -> Vec<Rc<str>> {
        self.get_import_requests().iter().filter_map(|request| self.get_resolved_import(&request.specifier)).collect()
    }

    pub(super) fn is_prepared(&self) -> bool {
        self.links.borrow().is_some()
    }

    pub(super) fn get_compiled_source(&self) -> JsResult<Arc<CompiledSource>> {
        let compiled_source = self.compiled_source.borrow().clone();
        compiled_source.map_or_else(|| self.compile(String::new(), false), Ok)
    }

    fn compile(&self, suffix: String, uses_function_scope: bool) -> JsResult<Arc<CompiledSource>> {
        let options =
            CompileOptions { name: self.name.to_string(), suffix, uses_function_scope, is_instrumented: false };
        let compiled = coverage::compile_instrumented(self, &options)?.map_or_else(|| self.source.compile(options), Ok);
        // The line of a syntax error is final, and a URL is not mapped again.
        let url = || node::path_to_file_url(&mounts::to_path(&self.importer.virtual_path));
        let compiled = compiled.map_err(|error| convert_load_error(&self.importer.location, &url(), error))?;
        self.compiled_source.replace(Some(compiled.clone()));
        Ok(compiled)
    }

    /// Converts a position in the compiled code to one in the text.
    fn remove_wrapper_prefix(&self, mut position: Position) -> Position {
        if position.line == 1
            && let Some(compiled) = &*self.compiled_source.borrow()
        {
            position.column = position.column.saturating_sub(compiled.prefix_bytes);
        }
        position
    }

    pub(super) fn find_failed_operation(&self, position: Position, class: &str) -> crate::engine::FailedOperation {
        self.source.find_failed_operation(self.remove_wrapper_prefix(position), class)
    }

    /// A source map is followed only within the package.
    fn find_source_position(&self, position: Position) -> Option<SourcePosition> {
        let position = self.remove_wrapper_prefix(position);
        let (mapped, location) = (self.source.find_frame_position(position)?, &self.importer.location);
        let build_unmapped_position =
            || SourcePosition { file: location.file.to_path_buf(), line: position.line, column: position.column };
        Some(if mapped.file.starts_with(&location.root) { mapped } else { build_unmapped_position() })
    }
}

pub(super) fn build_missing_export_error(specifier: &str, name: &str) -> Thrown {
    build_syntax_error(format!("The requested module '{specifier}' does not provide an export named '{name}'"))
}

pub(super) fn build_syntax_error(message: String) -> Thrown {
    Value::global("SyntaxError").and_then(|class| class.construct(&[message.into()])).map_or_else(|other| other, Thrown)
}

/// Sets the `stack` of `thrown` to `name:line`, which has not been executed.
fn with_import_stack(thrown: Thrown, name: &str, line: u32) -> Thrown {
    let stack = format!("{}\n    at {name}:{line}:1", thrown.text());
    if thrown.0.is_object() { thrown.with("stack", stack) } else { thrown }
}

fn convert_load_error(location: &Location, name: &str, error: LoadError) -> Thrown {
    match error {
        LoadError::Unreadable(reason) => {
            build_coded_error("Error", "ERR_MODULE_NOT_FOUND", format!("Cannot read {name}: {reason}"))
        }
        LoadError::Unsupported(what) => report_unsupported(format!("{what} ({})", mounts::get_relative_path(location))),
        LoadError::NeedsBuild(feature) => report_unsupported(format_build_required_message(&format!(
            "{feature} in {}",
            mounts::get_relative_path(location)
        ))),
        LoadError::Refused(class, code, error) => {
            with_import_stack(build_coded_error(class, code, error.message), name, error.line)
        }
        LoadError::Syntax(error) => with_import_stack(build_syntax_error(error.message), name, error.line),
    }
}

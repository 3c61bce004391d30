//! A synthetic ES module that wraps a built-in, CommonJS or JSON module. It has only the requested exports, so that no
//! other export is built and an unsupported name can still be imported.

use std::rc::Rc;

use super::{
    commonjs, commonjs_exports,
    graph::{build_missing_export_error, build_syntax_error, get_graph},
    lookup::{self, Target},
    source::Format,
    syntax::ImportRequest,
};
use crate::{
    engine::{JsResult, Value, builtin_modules, create_unsupported_stub, report_unsupported},
    node,
};

pub(super) struct Facade {
    target: Target,
    pub names: Vec<String>,
}

impl Facade {
    /// Registers a facade for `request`, and returns its module name. `is_unbuilt` describes the importer.
    pub(super) fn register(target: Target, request: &ImportRequest, is_unbuilt: bool) -> JsResult<Rc<str>> {
        let mut names = request.names.clone();
        check_export_names(&target, request, is_unbuilt)?;
        if request.needs_namespace {
            names.extend(list_export_names(&target)?.into_iter().chain(["default".into()]));
            names.sort_unstable();
            names.dedup();
        }
        let title = match &target {
            Target::File(module) => &*module.name,
            Target::Builtin(name) | Target::Unmodelled(name) => name,
        };
        let name: Rc<str> = format!("{title}#{}", names.join(",")).into();
        get_graph().facades.borrow_mut().insert(name.clone(), Rc::new(Self { target, names }));
        Ok(name)
    }

    /// The value of each name.
    pub(super) fn evaluate(&self) -> JsResult<Vec<Value>> {
        let names = self.names.iter();
        match &self.target {
            Target::Builtin(module) => names.map(|name| node::builtins::get_export(module, name)).collect(),
            Target::Unmodelled(package) => {
                names.map(|name| create_unsupported_stub(&format!("{package}.{name}"))).collect()
            }
            Target::File(module) => {
                // In a restored engine, `module` is the snapshot's copy, which must not change.
                let module = get_graph().find_module(&module.name).expect("the graph has each facade's module");
                let exports = commonjs::load_exports(&module)?;
                let get_value = |name: &String| match &**name {
                    "default" | "module.exports" => exports.clone(),
                    // Node ignores an exception from a getter.
                    _ => exports.get(name).unwrap_or_else(|_| Value::undefined()),
                };
                Ok(names.map(get_value).collect())
            }
        }
    }
}

fn check_export_names(target: &Target, request: &ImportRequest, is_unbuilt: bool) -> JsResult<()> {
    let (specifier, mut names) =
        (&request.specifier, request.names.iter().filter(|name| *name != "default").peekable());
    match target {
        _ if names.peek().is_none() => Ok(()),
        Target::Builtin(module) => {
            let is_missing =
                |name: &&String| node::list_export_names(module).is_some_and(|mut all| all.all(|it| it != *name));
            names.find(is_missing).map_or(Ok(()), |name| Err(build_missing_export_error(specifier, name)))
        }
        Target::Unmodelled(_) => Ok(()),
        Target::File(module) if matches!(module.source.format, Format::Json) => {
            // A bundler exports each key.
            names.find(|_| !is_unbuilt).map_or(Ok(()), |name| Err(build_missing_export_error(specifier, name)))
        }
        Target::File(module) => {
            let exports = commonjs_exports::list_export_names(&module.importer.location, module.importer.is_unbuilt);
            match names.find(|name| !exports.contains(*name)) {
                None => Ok(()),
                Some(name) if is_unbuilt => {
                    Err(report_unsupported(lookup::format_unbuilt_named_import(name, specifier)))
                }
                Some(name) => Err(build_syntax_error(format!(
                    "Named export '{name}' not found. The requested module '{specifier}' is a CommonJS module, which may \
                     not support all module.exports as named exports."
                ))),
            }
        }
    }
}

fn list_export_names(target: &Target) -> JsResult<Vec<String>> {
    match target {
        Target::Builtin(module) => match node::list_export_names(module) {
            Some(names) => Ok(names.map(Into::into).collect()),
            None => builtin_modules::require(module)?.keys(),
        },
        Target::Unmodelled(package) => Err(report_unsupported(package)),
        Target::File(module) if matches!(module.source.format, Format::Json) => Ok(Vec::new()),
        Target::File(module) => {
            Ok(commonjs_exports::list_export_names(&module.importer.location, module.importer.is_unbuilt)
                .into_iter()
                .collect())
        }
    }
}

//! The loader's rules, for static analysis and for the real Node. Every error names an unsupported feature.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{
    build_state::format_build_required_message,
    commonjs_exports,
    coverage::{V8Function, record_v8_coverage},
    dependencies, lookup,
    mounts::format_relative_path,
    resolve::{self, Location, ResolutionMode},
    source::{Format, LoadError, Source},
    source_map::SourcePosition,
    syntax::ImportRequest,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Transpilation {
    /// `lines` has the source line of each line of `source`, for a debugger.
    Transpiled {
        source: String,
        lines: Vec<u32>,
        is_module: bool,
    },
    SyntaxError {
        message: String,
        line: u32,
    },
}

/// Returns the canonical path that `specifier` names in `importer`, by a bundler's rules.
pub fn resolve_source_import(importer: &Path, specifier: &str) -> Option<PathBuf> {
    let found = resolve::find_in_sources(importer, specifier).and_then(|file| resolve::canonicalize(&file));
    // The resolver caches a missing file, which may exist in the next run.
    found.inspect_err(|_| resolve::clear_caches()).ok()
}

/// The JavaScript of a plugin's file.
pub struct PluginScript(Arc<Source>);

impl PluginScript {
    pub fn load(file: &Path, is_unbuilt: bool) -> Option<Self> {
        Source::load(file, is_unbuilt).ok().map(Self)
    }

    pub fn get_text(&self) -> &str {
        &self.0.text
    }

    pub fn is_module(&self) -> bool {
        matches!(self.0.format, Format::Module(_))
    }

    /// Maps a line and a UTF-16 column of the JavaScript, both from 1, to the source file.
    pub fn map_position(&self, line: u32, column: u32) -> SourcePosition {
        self.0.map_position(line, column)
    }
}

/// A file of the plugin whose package is in `root`.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginFile {
    root: PathBuf,
    file: PathBuf,
    is_unbuilt: bool,
}

impl PluginFile {
    /// Returns the canonical path that `specifier` names in this unbuilt source, or `None` for a missing package.
    pub fn resolve_import(&self, specifier: &str) -> Result<Option<PathBuf>, String> {
        let file = resolve_source_import(&self.file, specifier);
        lookup::check_unbuilt_import(specifier, file.as_deref()).map(|()| file)
    }

    /// Checks the package that `specifier` names, which resolved to `resolved_file` or not at all.
    pub fn check_dependency(&self, specifier: &str, resolved_file: Option<&Path>) -> Result<(), String> {
        let Some(name) = resolve::package_name(specifier) else { return Ok(()) };
        let is_package_installed =
            || self.file.ancestors().any(|directory| directory.join("node_modules").join(name).is_dir());
        match resolved_file {
            Some(file) => dependencies::check_version(&self.root, name, file, self.is_unbuilt),
            // A package of DSH that this version lacks is the plugin's fault.
            None if name.starts_with(lookup::DSH_SCOPE) || is_package_installed() => Ok(()),
            None if dependencies::is_declared(&self.root, name, self.is_unbuilt) => {
                Err(dependencies::format_missing_package(name))
            }
            None => Ok(()),
        }
    }

    pub fn record_coverage(&self, functions: &[V8Function]) {
        record_v8_coverage(&self.root, &self.file, self.is_unbuilt, functions);
    }

    pub fn transpile(&self) -> Result<Transpilation, String> {
        let file_name = format_relative_path(&self.root, &self.file);
        match Source::load(&self.file, true) {
            Ok(source) => {
                if let Format::Module(summary) = &source.format {
                    summary.requests.iter().try_for_each(|request| self.check_named_imports(request))?;
                }
                let is_module = matches!(source.format, Format::Module(_));
                let lines = (1..).zip(source.text.lines()).map(|(line, _)| source.map_position(line, 1).line).collect();
                Ok(Transpilation::Transpiled { source: source.text.clone(), lines, is_module })
            }
            Err(LoadError::Syntax(error) | LoadError::Refused(_, _, error)) => {
                Ok(Transpilation::SyntaxError { message: error.message, line: error.line })
            }
            Err(LoadError::Unsupported(feature)) => Err(feature),
            Err(LoadError::NeedsBuild(feature)) => {
                Err(format_build_required_message(&format!("{feature} in {file_name}")))
            }
            Err(LoadError::Unreadable(reason)) => Err(format!("importing {file_name}, which is unreadable: {reason}")),
        }
    }

    /// A bundler allows named imports from JSON, and from CommonJS where Node detects no such export.
    fn check_named_imports(&self, request: &ImportRequest) -> Result<(), String> {
        let importer = Location { root: self.root.as_path().into(), file: self.file.as_path().into(), package: None };
        if request.names.iter().any(|name| name != "default")
            && crate::node::resolve_node_module_name(&request.specifier).is_none()
            && let Ok(target) = resolve::resolve(&importer, &request.specifier, ResolutionMode::TypeScript, None)
            && Source::load(&target.file, true).is_ok_and(|source| !matches!(source.format, Format::Module(_)))
            && let exports = commonjs_exports::list_export_names(&target, true)
            && let Some(name) = request.names.iter().find(|name| !exports.contains(*name))
        {
            return Err(lookup::format_unbuilt_named_import(name, &request.specifier));
        }
        Ok(())
    }

    /// Returns `None` if the position needs no mapping.
    pub fn map_position(&self, line: u32, column: u32) -> Option<SourcePosition> {
        // Node's type stripping preserves positions.
        let uses_type_stripping = !self.is_unbuilt && super::typescript::is_typescript(&self.file);
        let source = Source::load(&self.file, self.is_unbuilt).ok().filter(|_| !uses_type_stripping)?;
        Some(source.map_position(line, column)).filter(|position| position.file.starts_with(&self.root))
    }
}

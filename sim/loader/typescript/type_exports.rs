//! Finds the re-exports that name a type. `tsc` removes them, and a single file does not show which they are.

use std::path::{Path, PathBuf};

use oxc_allocator::Allocator;
use oxc_ast::ast::{ImportDeclarationSpecifier, ImportOrExportKind, Program, Statement};
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_syntax::module_record::ExportExportName;
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_typescript;
use crate::loader::{
    resolve::{self, ResolutionMode},
    source::read_text,
};

#[derive(Clone)]
enum Export {
    Value,
    Type,
    Indirect { specifier: String, name: String },
}

#[derive(Default)]
struct ExportTable {
    exports: FxHashMap<String, Export>,
    star_specifiers: Vec<String>,
}

/// The table of each file that has been read. It is `None` unless the file is an ES module.
#[derive(Default)]
struct ExportTables(FxHashMap<PathBuf, Option<ExportTable>>);

/// Turns each re-export of a type in `program` into `export { type … }`. Returns the files that it read.
pub(super) fn mark_type_reexports(file: &Path, program: &mut Program) -> Vec<PathBuf> {
    let (reexports, mut tables) = (list_reexports(program), ExportTables::default());
    for statement in &mut program.body {
        let specifiers = match statement {
            Statement::ExportFromDeclaration(export) if export.export_kind.is_value() => &mut export.specifiers,
            Statement::ExportNamedDeclaration(export) if export.export_kind.is_value() => &mut export.specifiers,
            _ => continue,
        };
        for export in specifiers.iter_mut() {
            if let Some(Export::Indirect { specifier, name }) = reexports.get(export.exported.name().as_str())
                && tables.is_type(file, specifier, name, &mut FxHashSet::default()) == Some(true)
            {
                export.export_kind = ImportOrExportKind::Type;
            }
        }
    }
    tables.0.into_keys().collect()
}

/// Maps each exported name that comes from another module to its origin.
fn list_reexports(program: &Program) -> FxHashMap<String, Export> {
    let build_export = |is_type: bool, specifier: &str, name: &str| match is_type {
        true => Export::Type,
        false => Export::Indirect { specifier: specifier.into(), name: name.into() },
    };
    let (mut imports, mut reexports) = (FxHashMap::default(), FxHashMap::default());
    for statement in &program.body {
        let Statement::ImportDeclaration(import) = statement else { continue };
        for specifier in import.specifiers.iter().flatten() {
            if let ImportDeclarationSpecifier::ImportSpecifier(it) = specifier {
                let is_type = import.import_kind.is_type() || it.import_kind.is_type();
                imports.insert(
                    it.local.name.as_str(),
                    build_export(is_type, import.source.value.as_str().unwrap_or_default(), &it.imported.name()),
                );
            }
        }
    }
    for statement in &program.body {
        match statement {
            Statement::ExportFromDeclaration(export) => reexports.extend(export.specifiers.iter().map(|it| {
                let is_type = export.export_kind.is_type() || it.export_kind.is_type();
                (
                    it.exported.name().to_string(),
                    build_export(is_type, export.source.value.as_str().unwrap_or_default(), &it.local.name()),
                )
            })),
            Statement::ExportNamedDeclaration(export) => reexports.extend(export.specifiers.iter().filter_map(|it| {
                Some((it.exported.name().to_string(), imports.get(it.local.name().as_str())?.clone()))
            })),
            _ => {}
        }
    }
    reexports
}

impl ExportTable {
    fn read(file: &Path) -> Option<Self> {
        let (allocator, text) = (Allocator::default(), read_text(file).ok()?);
        let options = ParseOptions { build_module_record: true, ..ParseOptions::default() };
        let parsed = Parser::new(&allocator, &text, SourceType::from_path(file).ok()?).with_options(options).parse();
        let record = parsed.module_record.as_ref().filter(|record| record.has_module_syntax)?;
        let scoping = SemanticBuilder::new().build(&parsed.program).semantic.into_scoping();
        let mut table = Self::default();
        for entry in record.local_export_entries.iter().chain(&record.indirect_export_entries) {
            let symbol = entry.local_name.name().and_then(|name| scoping.get_root_binding(name.as_str().into()));
            let is_type = symbol.map(|it| scoping.symbol_flags(it)).is_some_and(|it| !it.is_value() && !it.is_import());
            let name =
                if let ExportExportName::Name(name) = &entry.export_name { name.name.as_str() } else { "default" };
            table.exports.insert(name.into(), if is_type { Export::Type } else { Export::Value });
        }
        table.exports.extend(list_reexports(&parsed.program));
        let star_requests = record.star_export_entries.iter().filter_map(|entry| entry.module_request.as_ref());
        table.star_specifiers.extend(star_requests.map(|request| request.name.to_string()));
        Some(table)
    }
}

impl ExportTables {
    /// Returns `None` if the module has no export `name`.
    fn is_type(
        &mut self,
        importer: &Path,
        specifier: &str,
        name: &str,
        visited: &mut FxHashSet<(PathBuf, String)>,
    ) -> Option<bool> {
        let found = resolve::find_in_sources(importer, specifier).or_else(|_| {
            resolve::find_package(importer.with_file_name("").as_path(), specifier, ResolutionMode::Import, None)
        });
        let Ok(file) = found else { return Some(false) };
        if !visited.insert((file.clone(), name.to_owned())) {
            return None;
        }
        let Some(table) = self.0.entry(file.clone()).or_insert_with(|| ExportTable::read(&file)) else {
            return Some(false);
        };
        match table.exports.get(name).cloned() {
            Some(Export::Value) => Some(false),
            Some(Export::Type) => Some(true),
            Some(Export::Indirect { specifier, name }) => self.is_type(&file, &specifier, &name, visited),
            None => {
                let specifiers = table.star_specifiers.clone();
                let results = specifiers.iter().filter_map(|specifier| self.is_type(&file, specifier, name, visited));
                // A JavaScript module's types are in its declaration file.
                results.min().or((!is_typescript(&file)).then_some(true))
            }
        }
    }
}

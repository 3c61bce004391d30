//! What a module imports and exports, read from its text.

use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{Program, Statement, WithClauseKeyword},
};
use oxc_ast_visit::Visit;
use oxc_diagnostics::Diagnostics;
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_syntax::module_record::{ExportImportName, ImportImportName, ModuleRecord};
use rustc_hash::{FxHashMap, FxHashSet};

use super::import_rules::Attributes;
use crate::engine::bytecode::SyntaxError;

pub(super) struct ModuleSummary {
    /// It has an `import`, an `export` or the like.
    pub is_module: bool,
    pub uses_meta: bool,
    pub requests: Vec<ImportRequest>,
    pub exports: FxHashSet<String>,
    /// The number of top-level statements.
    pub statement_count: usize,
}

/// Everything that a module imports from one specifier.
#[derive(Default)]
pub(super) struct ImportRequest {
    pub specifier: String,
    pub line: u32,
    pub names: Vec<String>,
    /// The entire namespace is imported.
    pub needs_namespace: bool,
    /// `export * from`.
    pub is_star_export: bool,
    /// One element for each statement that has this specifier.
    pub attributes: Vec<Attributes>,
}

impl ImportRequest {
    pub(super) fn for_namespace() -> Self {
        Self { needs_namespace: true, ..Self::default() }
    }
}

pub(super) fn summarize_module(text: &str) -> Result<ModuleSummary, SyntaxError> {
    let allocator = Allocator::default();
    let options = ParseOptions { build_module_record: true, ..ParseOptions::default() };
    let parsed = Parser::new(&allocator, text, SourceType::mjs()).with_options(options).parse();
    check_diagnostics(text, &parsed.diagnostics)?;
    let record = parsed.module_record.as_ref().expect("`build_module_record` is set");
    let defaults = record.local_export_entries.iter().filter(|entry| entry.export_name.is_default());
    let names = record.exported_bindings.keys().map(ToString::to_string);
    Ok(ModuleSummary {
        is_module: record.has_module_syntax || !record.import_metas.is_empty(),
        uses_meta: !record.import_metas.is_empty(),
        requests: list_import_requests(&parsed.program, record)?,
        statement_count: parsed.program.body.len(),
        exports: names.chain(defaults.map(|_| "default".into())).collect(),
    })
}

pub(super) fn is_script(text: &str) -> bool {
    !Parser::new(&Allocator::default(), text, SourceType::cjs()).parse().diagnostics.has_errors()
}

/// Whether V8 would compile `text`. The parser also accepts decorators, which V8 lacks.
pub(super) fn is_valid_in_node(text: &str, is_module: bool) -> bool {
    struct DecoratorVisitor(bool);
    impl<'a> Visit<'a> for DecoratorVisitor {
        fn enter_node(&mut self, kind: AstKind<'a>) {
            self.0 |= matches!(kind, AstKind::Decorator(_) | AstKind::AccessorProperty(_));
        }
    }
    let (allocator, mut visitor) = (Allocator::default(), DecoratorVisitor(false));
    let options = ParseOptions { parse_regular_expression: true, build_module_record: true, ..ParseOptions::default() };
    // A CommonJS module is a function body, in which a parameter cannot be declared again.
    let function = format!("(function (exports, require, module, __filename, __dirname) {{{text}\n}})");
    let (text, source_type) = if is_module { (text, SourceType::mjs()) } else { (&*function, SourceType::cjs()) };
    let parsed = Parser::new(&allocator, text, source_type).with_options(options).parse();
    visitor.visit_program(&parsed.program);
    let analysis = SemanticBuilder::new().with_check_syntax_error(true).build(&parsed.program);
    !visitor.0 && !parsed.diagnostics.has_errors() && !analysis.diagnostics.has_errors()
}

/// The first error, if there is one.
pub(super) fn check_diagnostics(text: &str, diagnostics: &Diagnostics) -> Result<(), SyntaxError> {
    let Some(error) = diagnostics.errors().next() else { return Ok(()) };
    let offset = error.labels.first().map_or(0, |label| label.offset());
    Err(SyntaxError { message: error.message.to_string(), line: get_line_at(text, offset) })
}

pub(super) fn get_line_at(text: &str, offset: u32) -> u32 {
    let before = text.as_bytes().get(..offset as usize).unwrap_or(text.as_bytes());
    memchr::memchr_iter(b'\n', before).count() as u32 + 1
}

/// In the order of the text.
fn list_import_requests(program: &Program, record: &ModuleRecord) -> Result<Vec<ImportRequest>, SyntaxError> {
    let (mut requests, mut indices) = (Vec::new(), FxHashMap::default());
    let (mut line, mut offset) = (1, 0);
    for statement in &program.body {
        let (source, with_clause) = match statement {
            Statement::ImportDeclaration(it) => (&it.source, it.with_clause.as_deref()),
            Statement::ExportFromDeclaration(it) => (&it.source, it.with_clause.as_deref()),
            Statement::ExportAllDeclaration(it) => (&it.source, it.with_clause.as_deref()),
            _ => continue,
        };
        line += get_line_at(&program.source_text[offset as usize..], source.span.start - offset) - 1;
        offset = source.span.start;
        if with_clause.is_some_and(|clause| clause.keyword == WithClauseKeyword::Assert) {
            return Err(SyntaxError { message: "Unexpected identifier 'assert'".into(), line });
        }
        let index = *indices.entry(source.value.display().to_string()).or_insert_with(|| {
            requests.push(ImportRequest {
                specifier: source.value.display().to_string(),
                line,
                ..ImportRequest::default()
            });
            requests.len() - 1
        });
        let entries = with_clause.into_iter().flat_map(|clause| &clause.with_entries);
        let attributes =
            entries.map(|entry| (entry.key.as_js_str().display().to_string(), entry.value.value.display().to_string()));
        requests[index].attributes.push(attributes.collect());
    }
    let mut import_offsets = FxHashSet::default();
    for entry in &record.import_entries {
        import_offsets.insert(entry.module_request.span.start);
        let Some(request) = indices.get(entry.module_request.name.as_str()).map(|index| &mut requests[*index]) else {
            continue;
        };
        match &entry.import_name {
            ImportImportName::Name(name) => request.names.push(name.name.to_string()),
            ImportImportName::Default(_) => request.names.push("default".into()),
            ImportImportName::NamespaceObject | ImportImportName::Source(_) => request.needs_namespace = true,
        }
    }
    for entry in record.indirect_export_entries.iter().chain(&record.star_export_entries) {
        // An import that is exported again has been counted, and is listed here under its local name.
        let Some(from) = entry.module_request.as_ref().filter(|from| !import_offsets.contains(&from.span.start)) else {
            continue;
        };
        let Some(request) = indices.get(from.name.as_str()).map(|index| &mut requests[*index]) else { continue };
        match &entry.import_name {
            ExportImportName::Name(name) => request.names.push(name.name.to_string()),
            ExportImportName::All | ExportImportName::Source(_) => request.needs_namespace = true,
            ExportImportName::AllButDefault => (request.needs_namespace, request.is_star_export) = (true, true),
            ExportImportName::Null => {}
        }
    }
    for request in &mut requests {
        request.names.sort_unstable();
        request.names.dedup();
    }
    Ok(requests)
}

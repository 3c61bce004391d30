//! Moves the body of a large ES module into a function.
//!
//! QuickJS searches a list for each module-level name, so its compile time is quadratic in their number. It finds a
//! function's `var` and function declarations in a hash table, so `let` and `const` become `var` where that cannot be
//! observed. Every line and column of the body stays as it is.

use oxc_allocator::Allocator;
use oxc_ast::ast::Statement;
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::{GetSpan, SourceType, Span};
use serde_json::json;

use super::dead_zones::list_var_replaceable_keywords;

/// With fewer top-level statements, the quadratic part costs less than the rewrite.
pub(super) const MIN_STATEMENT_COUNT: usize = 1000;
/// The code that precedes the result of [`wrap_module_body`].
pub(super) const WRAPPER_PREFIX: &str = "const $simValues = (() => {";
/// It is as long as `export default`, which it replaces.
const DEFAULT_EXPORT_REPLACEMENT: &str = ";var $simMain=";

/// Returns `None` if the rewrite could be observed. The module must not be imported before it has been evaluated.
pub(super) fn wrap_module_body(text: &str) -> Option<String> {
    let allocator = Allocator::default();
    let options = ParseOptions { build_module_record: true, ..ParseOptions::default() };
    let parsed = Parser::new(&allocator, text, SourceType::mjs()).with_options(options).parse();
    let analysis = SemanticBuilder::new().with_check_syntax_error(true).build(&parsed.program);
    if analysis.diagnostics.has_errors() {
        return None;
    }
    let scoping = analysis.semantic.scoping();
    let find_symbol = |name: &str| scoping.get_root_binding(name.into());
    let is_import = |name: &str| find_symbol(name).is_some_and(|symbol| scoping.symbol_flags(symbol).is_import());

    let mut body = text.as_bytes().to_vec();
    let mut overwrite_span = |span: Span, replacement: &str| {
        let bytes = &mut body[span.start as usize..span.end as usize];
        bytes.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        bytes[..replacement.len()].copy_from_slice(replacement.as_bytes());
    };
    parsed.program.hashbang.iter().for_each(|hashbang| overwrite_span(hashbang.span, ""));
    list_var_replaceable_keywords(&parsed.program, scoping)
        .into_iter()
        .for_each(|keyword| overwrite_span(keyword, "var"));
    // The module-level statements, and the local and exported name of each export of the body.
    let (mut statements, mut exports) = (String::new(), Vec::new());
    for statement in &parsed.program.body {
        let span = statement.span();
        match statement {
            Statement::ImportDeclaration(_)
            | Statement::ExportAllDeclaration(_)
            | Statement::ExportFromDeclaration(_) => {
                statements.extend([span.source_text(text), ";"]);
                overwrite_span(span, ";");
            }
            Statement::ExportNamedDeclaration(export) => {
                for specifier in export.specifiers.iter().filter(|specifier| is_import(&specifier.local.name())) {
                    statements.extend(["export {", specifier.span.source_text(text), "};"]);
                }
                overwrite_span(span, ";");
            }
            Statement::ExportDeclaration(export) => {
                overwrite_span(Span::new(span.start, export.declaration.span().start), ";")
            }
            Statement::ExportDefaultDeclaration(export) => {
                let keyword_span = Span::new(span.start, export.declaration.span().start);
                match export.declaration.as_expression() {
                    // An anonymous function would get the name of the variable instead of `default`.
                    Some(value) if value.is_anonymous_function_definition() => return None,
                    Some(_) if keyword_span.source_text(text).starts_with("export default") => {
                        overwrite_span(keyword_span, DEFAULT_EXPORT_REPLACEMENT);
                        exports.push(("$simMain".to_owned(), "default".to_owned()));
                    }
                    Some(_) => return None,
                    None => overwrite_span(keyword_span, ";"),
                }
            }
            _ => {}
        }
    }
    let has_default_value = !exports.is_empty();
    for entry in &parsed.module_record.as_ref()?.local_export_entries {
        let exported_name = match &entry.export_name {
            oxc_syntax::module_record::ExportExportName::Name(name) => name.name.as_str(),
            _ if has_default_value => continue,
            _ => "default",
        };
        let local_name = entry.local_name.name()?;
        // The exports are copied once, so an assignment would not reach the importers.
        if scoping.symbol_is_mutated(find_symbol(&local_name)?) {
            return None;
        }
        if !is_import(&local_name) {
            exports.push((local_name.to_string(), exported_name.to_owned()));
        }
    }
    let mut values = String::new();
    for (index, (local_name, exported_name)) in exports.iter().enumerate() {
        values.extend([local_name, ","]);
        statements +=
            &format!("const $sim{index} = $simValues[{index}]; export {{ $sim{index} as {} }};", json!(exported_name));
    }
    let has_eval = scoping.root_unresolved_references().keys().any(|name| *name == "eval");
    let body = String::from_utf8(body).ok().filter(|_| !has_eval)?;
    Some(format!("{body}\n;return [{values}]}})();{statements}"))
}

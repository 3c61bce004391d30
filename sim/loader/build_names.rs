//! Compares a source file with the output of `tsc`, which keeps every global, property name and string of its input.

use std::path::Path;

use oxc_allocator::Allocator;
use oxc_ast::AstKind;
use oxc_parser::Parser;
use oxc_semantic::{Semantic, SemanticBuilder};
use oxc_span::SourceType;
use rustc_hash::FxHashSet;

use super::{source::read_text, typescript::transpile};
use crate::engine::Json;

/// Whether `tsc` alone builds the package. A bundler may remove code that is unused.
pub(super) fn is_built_by_tsc(manifest: &Json) -> bool {
    let commands = manifest["scripts"]["build"].as_str().unwrap_or_default().split("&&");
    let mut programs = commands.map(|command| command.split_whitespace().next().unwrap_or_default());
    programs.clone().any(|program| program == "tsc") && programs.all(|it| ["tsc", "rm", "rimraf"].contains(&it))
}

fn analyze<'a>(allocator: &'a Allocator, code: &'a str) -> Semantic<'a> {
    let program = allocator.alloc(Parser::new(allocator, code, SourceType::unambiguous()).parse().program);
    SemanticBuilder::new().with_build_nodes(true).build(program).semantic
}

/// Whether the runtime code of `source_file` has a global, a property read or a string that `output_file` lacks.
pub(super) fn has_name_missing_from_build(source_file: &Path, output_file: &Path) -> Option<bool> {
    let source_code = transpile(source_file, &read_text(source_file).ok()?, true).ok()?.code;
    let (output_code, allocator) = (read_text(output_file).ok()?, Allocator::default());
    let (source, output) = (analyze(&allocator, &source_code), analyze(&allocator, &output_code));
    let output_names = output.nodes().iter().filter_map(|node| match node.kind() {
        AstKind::IdentifierName(identifier) => Some(identifier.name.as_str()),
        AstKind::IdentifierReference(identifier) => Some(identifier.name.as_str()),
        AstKind::StringLiteral(literal) => literal.value.as_str(),
        _ => None,
    });
    let output_names: FxHashSet<&str> = output_names.collect();
    let globals = source.scoping().root_unresolved_references().keys().map(|name| name.as_str());
    let names = source.nodes().iter().filter_map(|node| match node.kind() {
        // `tsc` inlines a member of an imported `const enum`, and by convention that has a capitalized name.
        AstKind::StaticMemberExpression(member) => {
            let object = member.object.get_identifier_reference();
            object.is_none_or(|it| !it.name.starts_with(char::is_uppercase)).then_some(member.property.name.as_str())
        }
        // The value of an enum member, or a module specifier, may change.
        AstKind::StringLiteral(literal) => match source.nodes().parent_kind(node.id()) {
            AstKind::CallExpression(_) | AstKind::ObjectProperty(_) | AstKind::ReturnStatement(_) => {
                literal.value.as_str()
            }
            _ => None,
        },
        _ => None,
    });
    Some(globals.chain(names).any(|name| !output_names.contains(name)))
}

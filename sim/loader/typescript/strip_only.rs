//! The TypeScript syntax that Node refuses, because it only replaces types with whitespace.

use oxc_ast::{
    AstKind,
    ast::{
        Declaration, Program, Statement, TSNamespaceDeclaration, TSNamespaceDeclarationBody, TSNamespaceDeclarationKind,
    },
};
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;

use crate::{
    engine::bytecode::SyntaxError,
    loader::{source::LoadError, syntax::get_line_at},
};

/// The offset and name of the first refused construct.
#[derive(Default)]
struct SyntaxVisitor(Option<(u32, &'static str)>);

pub(super) fn check_syntax(program: &Program) -> Result<(), LoadError> {
    let mut visitor = SyntaxVisitor::default();
    visitor.visit_program(program);
    let Some((offset, construct)) = visitor.0 else { return Ok(()) };
    let message = format!("TypeScript {construct} is not supported in strip-only mode");
    let error = SyntaxError { message, line: get_line_at(program.source_text, offset) };
    Err(LoadError::Refused("SyntaxError", "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX", error))
}

fn has_only_types(namespace: &TSNamespaceDeclaration) -> bool {
    let is_type = |statement: &Statement| {
        let declaration = match statement {
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            _ => statement.as_declaration(),
        };
        match declaration {
            Some(Declaration::TSNamespaceDeclaration(inner)) => has_only_types(inner),
            other => {
                matches!(other, Some(Declaration::TSInterfaceDeclaration(_) | Declaration::TSTypeAliasDeclaration(_)))
            }
        }
    };
    match &namespace.body {
        TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => has_only_types(inner),
        TSNamespaceDeclarationBody::TSModuleBlock(block) => block.body.iter().all(is_type),
    }
}

impl<'a> Visit<'a> for SyntaxVisitor {
    fn visit_declaration(&mut self, declaration: &Declaration<'a>) {
        if !declaration.declare() {
            walk::walk_declaration(self, declaration);
        }
    }

    fn enter_node(&mut self, kind: AstKind<'a>) {
        let construct = match kind {
            AstKind::TSEnumDeclaration(_) => "enum",
            AstKind::TSNamespaceDeclaration(it) if matches!(it.kind, TSNamespaceDeclarationKind::Module) => {
                "`module` keyword"
            }
            AstKind::TSNamespaceDeclaration(it) if !has_only_types(it) => "namespace declaration",
            AstKind::FormalParameter(parameter) if parameter.has_modifier() => "parameter property",
            AstKind::TSImportEqualsDeclaration(import) if import.import_kind.is_value() => "import equals declaration",
            AstKind::TSExportAssignment(_) => "export assignment",
            AstKind::TSTypeAssertion(_) => "angle-bracket type assertion",
            _ => return,
        };
        self.0.get_or_insert((kind.span().start, construct));
    }
}

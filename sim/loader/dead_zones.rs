//! Finds the top-level `let` and `const` declarations that no code can read before they are initialized.

use oxc_ast::ast::{BindingIdentifier, Declaration, IdentifierReference, Program, Statement, VariableDeclarationKind};
use oxc_ast_visit::Visit;
use oxc_semantic::{Scoping, SymbolId};
use oxc_span::Span;
use rustc_hash::FxHashMap;

/// The top-level symbols that one statement declares and references.
struct SymbolVisitor<'s> {
    scoping: &'s Scoping,
    declared: Vec<SymbolId>,
    referenced: Vec<SymbolId>,
}

impl SymbolVisitor<'_> {
    fn is_top_level(&self, symbol: SymbolId) -> bool {
        self.scoping.symbol_scope_id(symbol) == self.scoping.root_scope_id()
    }
}

impl<'a> Visit<'a> for SymbolVisitor<'_> {
    fn visit_binding_identifier(&mut self, identifier: &BindingIdentifier<'a>) {
        let symbol = Some(identifier.symbol_id()).filter(|symbol| self.is_top_level(*symbol));
        self.declared.extend(symbol);
    }

    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        let symbol = self.scoping.get_reference(identifier.reference_id()).symbol_id();
        let symbol = symbol.filter(|symbol| self.is_top_level(*symbol));
        self.referenced.extend(symbol);
    }
}

fn get_declaration<'b, 'a>(statement: &'b Statement<'a>) -> Option<&'b Declaration<'a>> {
    match statement {
        Statement::ExportDeclaration(export) => Some(&export.declaration),
        _ => statement.as_declaration(),
    }
}

/// Whether `statement` only defines a function, whose code cannot run until other code references its name.
fn is_function_definition(statement: &Statement) -> bool {
    match get_declaration(statement) {
        Some(Declaration::VariableDeclaration(declaration)) => matches!(&declaration.declarations[..],
            [only] if only.id.is_binding_identifier() && only.init.as_ref().is_some_and(|value| value.is_function())),
        other => matches!(other, Some(Declaration::FunctionDeclaration(_))),
    }
}

/// Returns the keyword of each declaration that behaves the same with `var`.
pub(super) fn list_var_replaceable_keywords(program: &Program, scoping: &Scoping) -> Vec<Span> {
    let collect_symbols = |statement| {
        let mut visitor = SymbolVisitor { scoping, declared: Vec::new(), referenced: Vec::new() };
        visitor.visit_statement(statement);
        visitor
    };
    let symbols: Vec<_> = program.body.iter().map(collect_symbols).collect();
    let mut function_indices = FxHashMap::<SymbolId, Vec<usize>>::default();
    for (index, _) in program.body.iter().enumerate().filter(|(_, statement)| is_function_definition(statement)) {
        symbols[index].declared.iter().for_each(|symbol| function_indices.entry(*symbol).or_default().push(index));
    }
    // For each symbol, the index of the first statement during which it may be referenced.
    let mut first_use_indices = FxHashMap::default();
    for (index, _) in program.body.iter().enumerate().filter(|(_, statement)| !is_function_definition(statement)) {
        let mut pending = vec![index];
        while let Some(reachable_index) = pending.pop() {
            for symbol in &symbols[reachable_index].referenced {
                first_use_indices.entry(*symbol).or_insert(index);
                pending.extend(function_indices.remove(symbol).into_iter().flatten());
            }
        }
    }
    let get_keyword_span = |(index, statement)| {
        let Declaration::VariableDeclaration(declaration) = get_declaration(statement)? else { return None };
        let is_const = declaration.kind == VariableDeclarationKind::Const;
        let is_replaceable_by_var = |symbol: &SymbolId| {
            first_use_indices.get(symbol).is_none_or(|first_use| *first_use > index)
                && !(is_const && scoping.get_resolved_references(*symbol).any(|reference| reference.is_write()))
        };
        let SymbolVisitor { declared, .. } = &symbols[index];
        ((is_const || declaration.kind == VariableDeclarationKind::Let) && declared.iter().all(is_replaceable_by_var))
            .then(|| Span::sized(declaration.span.start, declaration.kind.as_str().len() as u32))
    };
    program.body.iter().enumerate().filter_map(get_keyword_span).collect()
}

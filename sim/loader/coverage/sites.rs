//! Finds what coverage counts in a script: statements, functions and branches.

use std::sync::Arc;

use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{
        ArrowFunctionBody, ArrowFunctionExpression, CatchClause, ConditionalExpression, Declaration,
        ExportDefaultDeclarationKind, Expression, Function, IfStatement, LogicalExpression, PropertyKey, Statement,
        SwitchStatement,
    },
};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::{GetSpan, SourceType, Span};
use oxc_syntax::scope::ScopeFlags;
use rustc_hash::FxHashMap;

use crate::loader::source::{Format, Source};

/// An index into the counters of one script.
pub(super) type CounterIndex = usize;

/// Every offset is in bytes, in the script's JavaScript.
#[derive(Default)]
pub(super) struct CounterSites {
    /// For each counter, an offset in code that runs as often as the counter is incremented.
    pub counter_offsets: Vec<u32>,
    /// The counters of each two consecutive statements, in order. The second cannot run more often than the first.
    pub consecutive_counters: Vec<(CounterIndex, CounterIndex)>,
    /// Sorted by offset.
    pub insertions: Vec<(u32, Insertion)>,
    pub statements: Vec<StatementSite>,
    pub functions: Vec<FunctionSite>,
    pub branches: Vec<BranchSite>,
    /// The literal specifiers of `import()` and `require()`.
    pub lazy_specifiers: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Insertion {
    Statement(CounterIndex),
    ExpressionStart(CounterIndex),
    ExpressionEnd,
    /// At the start of the condition of an `else if`.
    Condition(CounterIndex),
    BlockStart,
    BlockEnd,
}

/// A statement, or an expression with a counter of its own.
pub(super) struct StatementSite {
    pub offset: u32,
    pub counter: CounterIndex,
    /// The innermost enclosing function that has a name.
    pub function_name: Option<Arc<str>>,
}

pub(super) struct FunctionSite {
    pub offset: u32,
    pub counter: CounterIndex,
    pub name: Option<Arc<str>>,
}

/// One outcome of the decision at `offset`.
pub(super) struct BranchSite {
    pub offset: u32,
    pub outcome_index: u32,
    pub counter: CounterIndex,
    /// An `if` with no `else` gets no second jump: that outcome is the statement's count minus this counter.
    pub subtracted_counter: Option<CounterIndex>,
}

impl CounterSites {
    /// A script that does not parse has no sites.
    pub fn collect(source: &Source) -> Self {
        let source_type = match source.format {
            Format::Module(_) => SourceType::mjs(),
            Format::CommonJs(_) => SourceType::cjs(),
            Format::Json => return Self::default(),
        };
        let (allocator, mut visitor) = (Allocator::default(), CounterSiteVisitor::default());
        let parsed = Parser::new(&allocator, &source.text, source_type).parse();
        if !parsed.diagnostics.has_errors() {
            visitor.visit_program(&parsed.program);
        }
        let is_opening_insertion =
            |insertion: &Insertion| !matches!(insertion, Insertion::ExpressionEnd | Insertion::BlockEnd);
        visitor.sites.insertions.sort_by_key(|(offset, insertion)| (*offset, is_opening_insertion(insertion)));
        visitor.sites
    }
}

#[derive(Default)]
struct CounterSiteVisitor {
    sites: CounterSites,
    /// By offset. A block shares the counter of its first statement.
    statement_counters: FxHashMap<u32, CounterIndex>,
    /// The name of the variable or member that receives the function at each offset.
    inferred_function_names: FxHashMap<u32, Arc<str>>,
    function_name: Option<Arc<str>>,
    /// The counter of the statement whose visit started last.
    current_counter: CounterIndex,
}

/// Whether `statement` does anything when control reaches it.
fn is_executable(statement: &Statement) -> bool {
    match statement {
        Statement::ExportDeclaration(export) => !matches!(export.declaration, Declaration::FunctionDeclaration(_)),
        Statement::ExportDefaultDeclaration(export) => {
            !matches!(export.declaration, ExportDefaultDeclarationKind::FunctionDeclaration(_))
        }
        Statement::FunctionDeclaration(_) | Statement::EmptyStatement(_) | Statement::BlockStatement(_) => false,
        other => !other.is_module_declaration(),
    }
}

impl<'a> CounterSiteVisitor {
    fn add_counter(&mut self, offset: u32) -> CounterIndex {
        self.sites.counter_offsets.push(offset);
        self.sites.counter_offsets.len() - 1
    }

    fn add_statement(&mut self, offset: u32, counter: CounterIndex) {
        self.sites.statements.push(StatementSite { offset, counter, function_name: self.function_name.clone() });
        self.current_counter = counter;
    }

    fn add_branch(&mut self, offset: u32, outcome_index: u32, counter: CounterIndex) {
        self.sites.branches.push(BranchSite { offset, outcome_index, counter, subtracted_counter: None });
    }

    fn insert_statement_counter(&mut self, offset: u32) -> CounterIndex {
        if let Some(counter) = self.statement_counters.get(&offset) {
            return *counter;
        }
        let counter = self.add_counter(offset);
        self.sites.insertions.push((offset, Insertion::Statement(counter)));
        self.statement_counters.insert(offset, counter);
        counter
    }

    /// Counts the entries into `statements`, a list that ends at `end_offset`.
    fn insert_entry_counter(&mut self, statements: &[Statement], end_offset: u32) -> CounterIndex {
        let Some(first) = statements.first() else {
            let counter = self.add_counter(end_offset - 1);
            self.sites.insertions.push((end_offset, Insertion::Statement(counter)));
            return counter;
        };
        self.insert_statement_counter(first.span().start)
    }

    /// Returns the counter of `statement`, if it is executable.
    fn instrument_statement(&mut self, statement: &Statement<'a>) -> Option<CounterIndex> {
        let offset = statement.span().start;
        let counter = is_executable(statement).then(|| self.insert_statement_counter(offset));
        counter.inspect(|counter| self.add_statement(offset, *counter));
        self.visit_statement(statement);
        counter
    }

    /// Visits the body of an `if` or a loop, and returns its counter.
    fn instrument_body(&mut self, body: &Statement<'a>) -> CounterIndex {
        if let Statement::BlockStatement(block) = body {
            let counter = self.insert_entry_counter(&block.body, block.span.end - 1);
            self.visit_block_statement(block);
            return counter;
        }
        self.sites.insertions.push((body.span().start, Insertion::BlockStart));
        let counter = self.insert_statement_counter(body.span().start);
        self.instrument_statement(body);
        self.sites.insertions.push((body.span().end, Insertion::BlockEnd));
        counter
    }

    fn instrument_expression(&mut self, expression: &Expression<'a>) -> CounterIndex {
        let Span { start, end, .. } = expression.span();
        let counter = self.add_counter(start);
        self.sites.insertions.push((start, Insertion::ExpressionStart(counter)));
        self.add_statement(start, counter);
        self.visit_expression(expression);
        self.sites.insertions.push((end, Insertion::ExpressionEnd));
        counter
    }

    /// `visit_contents` returns the counter of the function's calls.
    fn instrument_function(
        &mut self,
        offset: u32,
        own_name: Option<&str>,
        visit_contents: impl FnOnce(&mut Self) -> CounterIndex,
    ) {
        let name = own_name.map(Arc::from).or_else(|| self.inferred_function_names.remove(&offset));
        let outer_function_name = self.function_name.clone();
        self.function_name = name.clone().or_else(|| outer_function_name.clone());
        let counter = visit_contents(self);
        self.sites.functions.push(FunctionSite { offset, counter, name });
        self.function_name = outer_function_name;
    }

    fn assign_method_name(&mut self, function: &Function, key: &PropertyKey) {
        self.inferred_function_names.extend(get_key_name(key).map(|name| (function.span.start, name.into())));
    }

    fn assign_function_name(&mut self, value: Option<&Expression>, name: Option<&str>) {
        if let (Some(value), Some(name)) = (value.filter(|value| value.is_function()), name) {
            self.inferred_function_names.insert(value.span().start, name.into());
        }
    }
}

fn get_key_name<'k>(key: &'k PropertyKey) -> Option<&'k str> {
    match key {
        PropertyKey::StaticIdentifier(identifier) => Some(identifier.name.as_str()),
        PropertyKey::PrivateIdentifier(identifier) => Some(identifier.name.as_str()),
        _ => None,
    }
}

impl<'a> Visit<'a> for CounterSiteVisitor {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::VariableDeclarator(variable) => self.assign_function_name(
                variable.init.as_ref(),
                variable.id.get_identifier_name().map(|name| name.as_str()),
            ),
            AstKind::AssignmentExpression(assignment) => {
                self.assign_function_name(Some(&assignment.right), assignment.left.get_identifier_name())
            }
            AstKind::ObjectProperty(property) => {
                self.assign_function_name(Some(&property.value), get_key_name(&property.key))
            }
            AstKind::PropertyDefinition(field) => {
                self.assign_function_name(field.value.as_ref(), get_key_name(&field.key))
            }
            AstKind::MethodDefinition(method) => self.assign_method_name(&method.value, &method.key),
            AstKind::ObjectMethodProperty(method) => self.assign_method_name(&method.value, &method.key),
            AstKind::CallExpression(call) => {
                self.sites.lazy_specifiers.extend(call.common_js_require().map(|it| it.value.display().to_string()))
            }
            AstKind::ImportExpression(import) => {
                if let Expression::StringLiteral(specifier) = &import.source {
                    self.sites.lazy_specifiers.push(specifier.value.display().to_string());
                }
            }
            _ => {}
        }
    }

    fn visit_statements(&mut self, statements: &oxc_allocator::ArenaVec<'a, Statement<'a>>) {
        let counters: Vec<_> = statements.iter().filter_map(|statement| self.instrument_statement(statement)).collect();
        self.sites.consecutive_counters.extend(counters.array_windows().map(|[first, second]| (*first, *second)));
    }

    fn visit_statement(&mut self, statement: &Statement<'a>) {
        let (parts, body) = match statement {
            Statement::WhileStatement(it) => ([Some(&it.test), None], &it.body),
            Statement::DoWhileStatement(it) => ([Some(&it.test), None], &it.body),
            Statement::WithStatement(it) => ([Some(&it.object), None], &it.body),
            Statement::ForStatement(it) => {
                it.init.iter().for_each(|init| self.visit_for_statement_init(init));
                ([it.test.as_ref(), it.update.as_ref()], &it.body)
            }
            Statement::ForInStatement(it) => {
                self.visit_for_statement_left(&it.left);
                ([Some(&it.right), None], &it.body)
            }
            Statement::ForOfStatement(it) => {
                self.visit_for_statement_left(&it.left);
                ([Some(&it.right), None], &it.body)
            }
            _ => return walk::walk_statement(self, statement),
        };
        parts.into_iter().flatten().for_each(|expression| self.visit_expression(expression));
        self.instrument_body(body);
    }

    fn visit_function(&mut self, function: &Function<'a>, _: ScopeFlags) {
        let Some(body) = &function.body else { return };
        self.instrument_function(function.span.start, function.id.as_ref().map(|id| id.name.as_str()), |visitor| {
            visitor.visit_formal_parameters(&function.params);
            let counter = visitor.insert_entry_counter(&body.statements, body.span.end - 1);
            visitor.visit_function_body(body);
            counter
        });
    }

    fn visit_arrow_function_expression(&mut self, function: &ArrowFunctionExpression<'a>) {
        self.instrument_function(function.span.start, None, |visitor| {
            visitor.visit_formal_parameters(&function.params);
            let ArrowFunctionBody::FunctionBody(body) = &function.body else {
                return visitor.instrument_expression(function.body.to_expression());
            };
            let counter = visitor.insert_entry_counter(&body.statements, body.span.end - 1);
            visitor.visit_function_body(body);
            counter
        });
    }

    fn visit_if_statement(&mut self, statement: &IfStatement<'a>) {
        let (offset, own_counter) = (statement.span.start, self.current_counter);
        self.visit_expression(&statement.test);
        let then_counter = self.instrument_body(&statement.consequent);
        self.add_branch(offset, 0, then_counter);
        let (counter, subtracted_counter) = match &statement.alternate {
            None => (own_counter, Some(then_counter)),
            Some(Statement::IfStatement(next)) => {
                let counter = self.add_counter(next.span.start);
                self.sites.insertions.push((next.test.span().start, Insertion::Condition(counter)));
                self.add_statement(next.span.start, counter);
                self.visit_if_statement(next);
                (counter, None)
            }
            Some(alternate) => (self.instrument_body(alternate), None),
        };
        self.sites.branches.push(BranchSite { offset, outcome_index: 1, counter, subtracted_counter });
    }

    /// A chain is one decision. Nested parentheses would take QuickJS quadratic time to parse.
    fn visit_conditional_expression(&mut self, mut expression: &ConditionalExpression<'a>) {
        let offset = expression.consequent.span().start;
        for outcome_index in 0.. {
            self.visit_expression(&expression.test);
            let counter = self.instrument_expression(&expression.consequent);
            self.add_branch(offset, outcome_index, counter);
            let Expression::ConditionalExpression(next) = &expression.alternate else {
                let counter = self.instrument_expression(&expression.alternate);
                return self.add_branch(offset, outcome_index + 1, counter);
            };
            expression = next;
        }
    }

    fn visit_logical_expression(&mut self, expression: &LogicalExpression<'a>) {
        self.visit_expression(&expression.left);
        let counter = self.instrument_expression(&expression.right);
        self.add_branch(expression.right.span().start, 0, counter);
    }

    fn visit_switch_statement(&mut self, statement: &SwitchStatement<'a>) {
        self.visit_expression(&statement.discriminant);
        for (outcome_index, case) in (0..).zip(&statement.cases) {
            let counter = self.insert_entry_counter(&case.consequent, case.span.end);
            self.add_branch(statement.span.start, outcome_index, counter);
            self.visit_switch_case(case);
        }
    }

    fn visit_catch_clause(&mut self, clause: &CatchClause<'a>) {
        let counter = self.insert_entry_counter(&clause.body.body, clause.body.span.end - 1);
        self.add_branch(clause.span.start, 0, counter);
        walk::walk_catch_clause(self, clause);
    }
}

//! The named exports that Node detects in a CommonJS module without running it.
//!
//! Node's lexer matches a fixed set of token patterns and ignores scopes. These are the same patterns, on the syntax tree.

use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{
        Argument, AssignmentExpression, CallExpression, Expression, MemberExpression, ObjectExpression,
        ObjectMethodKind, ObjectPropertyKind, PropertyKey, Statement,
    },
};
use oxc_ast_visit::Visit;
use oxc_parser::Parser;
use oxc_span::{GetSpan, SourceType};
use oxc_syntax::identifier::{is_identifier_name, is_identifier_part, is_identifier_start};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    resolve::{self, Location, ResolutionMode},
    source::{Format, Source},
};

/// Lists the detected exports of the module at `location`, with those of the modules that it re-exports.
pub(super) fn list_export_names(location: &Location, is_unbuilt: bool) -> FxHashSet<String> {
    let mut names = FxHashSet::from_iter(["default".to_owned(), "module.exports".to_owned()]);
    let (mut pending, mut visited) = (vec![location.clone()], FxHashSet::default());
    while let Some(location) = pending.pop() {
        if visited.insert(location.file.clone())
            && let Ok(source) = Source::load(&location.file, is_unbuilt)
            && let Format::CommonJs(exports) = &source.format
        {
            let exports = exports.get_or_init(|| DetectedExports::from_source(&source.text));
            names.extend(exports.names.iter().cloned());
            let resolve =
                |specifier: &String| resolve::resolve(&location, specifier, ResolutionMode::Require, None).ok();
            pending.extend(exports.reexports.iter().filter_map(resolve));
        }
    }
    names
}

#[derive(Default)]
pub(super) struct DetectedExports {
    names: Vec<String>,
    /// The specifiers of the modules whose exports are copied.
    reexports: Vec<String>,
}

#[derive(Default)]
struct ExportVisitor<'a> {
    text: &'a str,
    exports: DetectedExports,
    /// The specifier of each `var name = require(specifier)`.
    required_modules: FxHashMap<&'a str, &'a str>,
    /// The number of enclosing functions and blocks.
    depth: usize,
}

impl DetectedExports {
    fn from_source(text: &str) -> Self {
        let allocator = Allocator::default();
        let mut visitor = ExportVisitor { text, ..ExportVisitor::default() };
        visitor.visit_program(&Parser::new(&allocator, text, SourceType::cjs()).parse().program);
        visitor.exports
    }
}

fn is_module_exports(member: &MemberExpression) -> bool {
    matches!(member, MemberExpression::StaticMemberExpression(member)
        if member.property.name == "exports" && is_identifier(&member.object, "module"))
}

/// The name in `object.name` or `object['name']`.
fn get_member_name(member: &MemberExpression) -> Option<String> {
    match member {
        MemberExpression::ComputedMemberExpression(it) if !matches!(it.expression, Expression::StringLiteral(_)) => {
            None
        }
        _ => Some(member.static_property_name()?.display().to_string()),
    }
}

fn is_identifier(expression: &Expression, name: &str) -> bool {
    matches!(expression, Expression::Identifier(identifier) if identifier.name == name)
}

fn is_exports_object(expression: &Expression) -> bool {
    is_identifier(expression, "exports") || expression.as_member_expression().is_some_and(is_module_exports)
}

/// The specifier, if `expression` starts with `require('specifier')`.
fn get_required_specifier<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match expression {
        Expression::CallExpression(call) => match &call.arguments[..] {
            [Argument::StringLiteral(specifier)] if is_identifier(&call.callee, "require") => specifier.value.as_str(),
            _ => get_required_specifier(&call.callee),
        },
        _ => get_required_specifier(expression.as_member_expression()?.object()),
    }
}

fn get_argument<'b, 'a>(call: &'b CallExpression<'a>, index: usize) -> Option<&'b Expression<'a>> {
    call.arguments.get(index)?.as_expression()
}

/// Whether `descriptor` has a `value`, or a getter that only returns a variable or one of its members.
fn is_simple_descriptor(descriptor: &ObjectExpression) -> bool {
    let mut properties = descriptor.properties.iter().peekable();
    properties.next_if(|property| {
        matches!(property, ObjectPropertyKind::ObjectProperty(it) if it.key.is_specific_id("enumerable")
            && matches!(&it.value, Expression::BooleanLiteral(literal) if literal.value))
    });
    let (key, getter) = match properties.next() {
        Some(ObjectPropertyKind::MethodProperty(method)) => (&method.key, &method.value),
        Some(ObjectPropertyKind::ObjectProperty(property)) => match &property.value {
            _ if property.key.is_specific_id("value") => return !property.shorthand,
            Expression::FunctionExpression(function) => (&property.key, function),
            _ => return false,
        },
        _ => return false,
    };
    let Some([Statement::ReturnStatement(statement)]) = getter.body.as_ref().map(|body| &body.statements[..]) else {
        return false;
    };
    let is_variable = |value: &Expression| matches!(value, Expression::Identifier(_) | Expression::ThisExpression(_));
    let is_simple_value = |value: &Expression| match value.as_member_expression() {
        Some(member) => get_member_name(member).is_some() && is_variable(member.object()),
        None => is_variable(value),
    };
    key.is_specific_id("get") && properties.next().is_none() && statement.argument.as_ref().is_some_and(is_simple_value)
}

impl<'a> ExportVisitor<'a> {
    fn detect_member_export(&mut self, member: Option<&MemberExpression<'a>>) {
        let name = member.filter(|member| is_exports_object(member.object())).and_then(get_member_name);
        self.exports.names.extend(name);
    }

    fn detect_assignment_exports(&mut self, assignment: &AssignmentExpression<'a>) {
        let Some(target) = assignment.left.as_member_expression() else { return };
        self.detect_member_export(Some(target));
        if is_module_exports(target) {
            self.exports.reexports.clear();
            match &assignment.right {
                Expression::ObjectExpression(object) => self.detect_object_literal_exports(object),
                value => self.exports.reexports.extend(get_required_specifier(value).map(String::from)),
            }
        }
    }

    /// Detection ends at the first property whose value is more than one word.
    fn detect_object_literal_exports(&mut self, object: &ObjectExpression<'a>) {
        for property in &object.properties {
            let value = match property {
                ObjectPropertyKind::SpreadProperty(spread) => {
                    if let Some(specifier) = get_required_specifier(&spread.argument) {
                        self.exports.reexports.push(specifier.into());
                        continue;
                    }
                    spread.argument.span().source_text(self.text)
                }
                ObjectPropertyKind::ObjectProperty(property) => {
                    let value = property.value.span().source_text(self.text);
                    let name = match &property.key {
                        PropertyKey::StaticIdentifier(key) => key.name.to_string(),
                        PropertyKey::StaticStringLiteral(key) => key.value.display().to_string(),
                        _ => return,
                    };
                    self.exports.names.extend(value.starts_with(is_identifier_start).then_some(name));
                    value
                }
                ObjectPropertyKind::MethodProperty(method) => {
                    // The first word counts as the name, even if it is `async`.
                    let word = method.span.source_text(self.text).split(|c| !is_identifier_part(c)).next();
                    let word = word.filter(|word| !word.is_empty() && !matches!(method.kind, ObjectMethodKind::Get));
                    return self.exports.names.extend(word.map(String::from));
                }
            };
            if !is_identifier_name(value) {
                return;
            }
        }
    }

    fn detect_call_exports(&mut self, call: &CallExpression<'a>) -> Option<()> {
        let first = get_argument(call, 0)?;
        let member = call.callee.as_member_expression();
        let function_name = match &call.callee {
            Expression::Identifier(identifier) => identifier.name.to_string(),
            _ => get_member_name(member?)?,
        };
        match &*function_name {
            "defineProperty" if is_identifier(member?.object(), "Object") && is_exports_object(first) => {
                if let (Expression::StringLiteral(name), Expression::ObjectExpression(descriptor)) =
                    (get_argument(call, 1)?, get_argument(call, 2)?)
                    && is_simple_descriptor(descriptor)
                {
                    self.exports.names.push(name.value.display().to_string());
                }
            }
            // TypeScript's `export *`.
            "__export" | "__exportStar" if self.depth == 0 => {
                self.exports.reexports.push(get_required_specifier(first)?.into());
            }
            // Babel's and Rollup's: `Object.keys(name).forEach(function (key) { … exports[key] … })`.
            "forEach" if self.depth == 0 && matches!(first, Expression::FunctionExpression(_)) => {
                let Expression::CallExpression(keys) = member?.object() else { return None };
                let specifier = self.required_modules.get(get_argument(keys, 0)?.span().source_text(self.text))?;
                let body = first.span().source_text(self.text);
                if keys.callee.is_specific_member_access("Object", "keys")
                    && ["default", "exports"].iter().all(|word| body.contains(word))
                {
                    self.exports.reexports.push((*specifier).into());
                }
            }
            _ => {}
        }
        Some(())
    }
}

impl<'a> Visit<'a> for ExportVisitor<'a> {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::AssignmentExpression(assignment) if assignment.operator.is_assign() => {
                self.detect_assignment_exports(assignment);
            }
            // The lexer takes the first character of `==` for an assignment.
            AstKind::BinaryExpression(comparison) if comparison.operator.as_str().starts_with('=') => {
                self.detect_member_export(comparison.left.as_member_expression());
            }
            AstKind::CallExpression(call) => _ = self.detect_call_exports(call),
            AstKind::VariableDeclarator(declarator) if self.depth == 0 => {
                let value = match &declarator.init {
                    Some(Expression::CallExpression(call))
                        if is_identifier(&call.callee, "_interopRequireWildcard") =>
                    {
                        get_argument(call, 0)
                    }
                    value => value.as_ref(),
                };
                let name = declarator.id.span().source_text(self.text);
                self.required_modules.extend(value.and_then(get_required_specifier).map(|specifier| (name, specifier)));
            }
            AstKind::FunctionBody(_) | AstKind::BlockStatement(_) => self.depth += 1,
            _ => {}
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        self.depth -= usize::from(matches!(kind, AstKind::FunctionBody(_) | AstKind::BlockStatement(_)));
    }
}

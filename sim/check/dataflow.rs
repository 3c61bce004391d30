//! Decides from a plugin's source whether an error can follow from a tool's arguments or from a stub's reply.
//!
//! The analysis is conservative: a value is *fixed* only if it is built from literals, the context, the config and plain
//! property reads of a call's arguments, which satisfy the tool's schema. Any other value may come from input.

use std::{path::Path, sync::LazyLock};

use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{CallExpression, Expression, IdentifierReference, ObjectMethodProperty, ObjectProperty, ObjectPropertyKind},
};
use oxc_parser::Parser;
use oxc_semantic::{NodeId, Semantic, SemanticBuilder};
use oxc_span::{GetSpan, SourceType, Span};
use regex::Regex;

/// The names of the functions whose parameters DSH supplies.
const HOST_CALLBACK_NAMES: [&str; 5] = ["apply", "execute", "finalizeContent", "handler", "isConcurrencySafe"];
/// The limit on the length of a chain of definitions. It also ends cycles.
const MAX_DEPTH: u32 = 12;

/// The property whose read or write failed, in V8's words or in QuickJS's.
static PROPERTY_ACCESS_ERROR_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\(reading|\(setting|cannot (?:read|set) property) '([^']+)'").expect("the pattern is valid")
});

/// Whether the error with `message` at `line` of `source` involves only fixed values. `file` selects the syntax.
pub(super) fn is_independent_of_input(file: &Path, source: &str, line: u32, message: &str) -> bool {
    let allocator = Allocator::default();
    let source_type = SourceType::from_path(file).unwrap_or_default();
    let program = Parser::new(&allocator, source, source_type).parse().program;
    let analysis = Analysis(SemanticBuilder::new().with_build_nodes(true).build(&program).semantic);
    let line_lengths = || source.split_inclusive('\n').map(|text| text.len() as u32);
    let line_span =
        Span::new(line_lengths().take(line.saturating_sub(1) as usize).sum(), line_lengths().take(line as usize).sum());
    let is_on_line = |span: Span| span.start < line_span.end && span.end > line_span.start;
    let property =
        PROPERTY_ACCESS_ERROR_PATTERN.captures(message).and_then(|captures| captures.get(1)).map(|name| name.as_str());

    let results = analysis.0.nodes().iter().filter_map(|node| match (node.kind(), property) {
        (AstKind::StaticMemberExpression(member), Some(name)) => {
            (member.property.name == name && is_on_line(member.span)).then(|| analysis.is_constant(&member.object, 0))
        }
        (AstKind::ComputedMemberExpression(member), Some(name)) => {
            let key = member.expression.span().source_text(source).trim_matches(['\'', '"']);
            (key == name && is_on_line(member.span)).then(|| analysis.is_constant(&member.object, 0))
        }
        (AstKind::CallExpression(call), None) if is_on_line(call.callee.span()) => {
            if message.contains("not a function") {
                // V8 names the callee.
                let callee = call.callee.span().source_text(source);
                (message.contains("… is not a function")
                    || !message.contains(" is not a function")
                    || message.contains(callee))
                .then(|| analysis.is_constant(&call.callee, 0))
            } else {
                let is_constant =
                    |argument: Option<&Expression>| argument.is_some_and(|it| analysis.is_constant(it, 0));
                message
                    .contains("Received undefined")
                    .then(|| call.arguments.iter().all(|argument| is_constant(argument.as_expression())))
            }
        }
        _ => None,
    });
    results.reduce(|all, is_constant| all && is_constant).unwrap_or(false)
}

struct Analysis<'a>(Semantic<'a>);

impl Analysis<'_> {
    fn is_constant(&self, expression: &Expression, depth: u32) -> bool {
        let is_constant = |inner: &Expression| self.is_constant(inner, depth + 1);
        match expression.get_inner_expression() {
            _ if depth > MAX_DEPTH => false,
            Expression::Identifier(name) => self.is_constant_variable(name, depth),
            Expression::StaticMemberExpression(member) => {
                // A request's headers have no schema.
                member.property.name != "headers" && is_constant(&member.object) && !self.is_assigned_property(&member.property.name)
            }
            Expression::ObjectExpression(object) => object.properties.iter().all(|property| {
                matches!(property, ObjectPropertyKind::ObjectProperty(property) if is_constant(&property.value))
            }),
            Expression::LogicalExpression(logical) => is_constant(&logical.left) && is_constant(&logical.right),
            // As in `ctx.get('name')`.
            Expression::CallExpression(call) => {
                call.callee_name() == Some("get")
                    && is_constant(&call.callee)
                    && call.arguments.iter().all(|argument| argument.as_expression().is_some_and(Expression::is_literal))
            }
            other => other.is_literal() || other.is_function(),
        }
    }

    fn is_constant_variable(&self, name: &IdentifierReference, depth: u32) -> bool {
        let (scoping, nodes) = (self.0.scoping(), self.0.nodes());
        // A global.
        let Some(symbol) = scoping.get_reference(name.reference_id()).symbol_id() else { return true };
        // Whether any other value is assigned may depend on input.
        let is_only_set_to_nullish =
            self.0.symbol_references(symbol).filter(|reference| reference.is_write()).all(|write| {
                matches!(nodes.parent_kind(write.node_id()), AstKind::AssignmentExpression(assignment)
                if assignment.right.is_null_or_undefined())
            });
        let declaration = self.0.symbol_declaration(symbol);
        is_only_set_to_nullish
            && match declaration.kind() {
                AstKind::VariableDeclarator(declarator) => match &declarator.init {
                    Some(value) => self.is_constant(value, depth + 1),
                    None => !matches!(
                        nodes.ancestor_kinds(declaration.id()).nth(1),
                        Some(AstKind::ForOfStatement(_) | AstKind::ForInStatement(_))
                    ),
                },
                AstKind::FormalParameter(_) => {
                    !self.is_rpc_payload(declaration.id())
                        && self.is_host_callback(nodes.parent_id(nodes.parent_id(declaration.id())))
                }
                AstKind::Function(_)
                | AstKind::ImportSpecifier(_)
                | AstKind::ImportDefaultSpecifier(_)
                | AstKind::ImportNamespaceSpecifier(_) => true,
                _ => false,
            }
    }

    /// Whether `parameter` is the `payload` of an RPC handler `(endpoint, payload)`, which has no schema.
    fn is_rpc_payload(&self, parameter: NodeId) -> bool {
        let AstKind::FormalParameters(parameters) = self.0.nodes().parent_kind(parameter) else { return false };
        let [first, second, ..] = &parameters.items[..] else { return false };
        let is_endpoint = |name: &str| ["endpoint", "method"].contains(&name);
        second.span == self.0.nodes().kind(parameter).span()
            && first.pattern.get_binding_identifier().is_some_and(|id| is_endpoint(&id.name))
    }

    /// Whether the file assigns a value other than a literal to a property `name` of any object.
    fn is_assigned_property(&self, name: &str) -> bool {
        self.0.nodes().iter().any(|node| {
            matches!(node.kind(), AstKind::AssignmentExpression(assignment)
            if !assignment.right.is_literal()
                && assignment.left.as_member_expression().is_some_and(|member| {
                    member.static_property_name().is_some_and(|property| property == name)
                }))
        })
    }

    /// Whether DSH, and not the plugin, calls `function`.
    fn is_host_callback(&self, function: NodeId) -> bool {
        let is_callback_name = |name: &str| HOST_CALLBACK_NAMES.contains(&name);
        let nodes = self.0.nodes();
        match (nodes.kind(function), nodes.parent_kind(function)) {
            (AstKind::Function(function), _) if function.id.as_ref().is_some_and(|id| is_callback_name(&id.name)) => {
                true
            }
            (_, AstKind::ObjectProperty(ObjectProperty { key, .. }))
            | (_, AstKind::ObjectMethodProperty(ObjectMethodProperty { key, .. })) => {
                key.static_name().is_some_and(|key| key.as_str().is_some_and(is_callback_name))
            }
            (_, AstKind::VariableDeclarator(declarator)) => {
                declarator.id.get_binding_identifier().is_some_and(|id| is_callback_name(&id.name))
            }
            (_, AstKind::CallExpression(call)) => is_registration(call),
            _ => false,
        }
    }
}

/// Whether `call` passes its function arguments to DSH: `ctx.on('a/b', …)`, `ctx.inject(…)` or `createTool(…)`.
fn is_registration(call: &CallExpression) -> bool {
    match (call.callee_name().unwrap_or_default(), call.arguments.first().and_then(|first| first.as_expression())) {
        ("on" | "once", Some(Expression::StringLiteral(event))) => event.value.contains('/'),
        (name, _) => ["inject", "guard", "tool"].contains(&name) || name.ends_with("Tool"),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const READ_ERROR_MESSAGE: &str = "TypeError: Cannot read properties of undefined (reading 'size')";

    #[rstest]
    #[case("args.txet.size", READ_ERROR_MESSAGE, true)]
    #[case("config.limits.size + args.text", READ_ERROR_MESSAGE, true)]
    #[case("cleared.size", READ_ERROR_MESSAGE, true)]
    #[case("ctx.get('absent').size", "TypeError: cannot read property 'size' of undefined", true)]
    #[case("args.text.toUppercase()", "TypeError: not a function", true)]
    #[case("join(config.root, args.text)", "TypeError: The \"path\" argument … Received undefined", true)]
    #[case("table[args.text].size", READ_ERROR_MESSAGE, false)]
    #[case("reply.items.size", READ_ERROR_MESSAGE, false)]
    #[case("table.latest.size", READ_ERROR_MESSAGE, false)]
    #[case("args.text.split(',')[1].size", READ_ERROR_MESSAGE, false)]
    #[case("reply.map((item) => item.info.size)", READ_ERROR_MESSAGE, false)]
    #[case("reply.map(String)", "TypeError: reply.map is not a function", false)]
    #[case("table[args.text]()", "TypeError: not a function", false)]
    fn only_an_error_on_fixed_values_is_independent(#[case] code: &str, #[case] message: &str, #[case] expected: bool) {
        let source = format!(
            "import {{ join }} from 'node:path'
            export function apply(ctx, config) {{
              const table = {{}}
              let cleared = {{ size: 1 }}
              ctx.effect(() => () => (cleared = null))
              ctx.tools.register({{ async execute(args) {{
                const reply = (table.latest = await fetchJson())
                return {code}
              }} }})
            }}"
        );
        assert_eq!(is_independent_of_input(Path::new("a.js"), &source, 8, message), expected);
    }
}

//! Finds the files of its own package that a plugin imports or reads, and cannot work without.

use std::path::{Path, PathBuf};

use oxc_allocator::Allocator;
use oxc_ast::{AstKind, ast::Expression};
use rustc_hash::FxHashSet;

use super::syntax::{Node, Syntax, get_identifier_name, list_arguments};
use crate::{scenario::Plugin, trace::Attribution};

/// The maximum nesting of a path expression, including the constants that it names.
const MAX_EXPRESSION_DEPTH: u32 = 8;

/// Returns each file with the line that uses it.
pub(in crate::check) fn list_required_files(plugins: &[Plugin]) -> Vec<(PathBuf, Attribution)> {
    let allocator = Allocator::default();
    let syntax = Syntax::parse(&allocator, plugins.iter());
    let (mut uses, mut tested_paths) = (syntax.imports.clone(), FxHashSet::default());
    for node in syntax.iter_nodes() {
        let Some((name, arguments)) = parse_call_expression(&syntax, node) else { continue };
        let get_path = || evaluate_path(&syntax, *arguments.first()?, MAX_EXPRESSION_DEPTH);
        match name {
            "readFile" | "readFileSync" | "createReadStream" => uses.extend(get_path().map(|path| (node, path))),
            "existsSync" => tested_paths.extend(get_path()),
            _ => {}
        }
    }
    uses.retain(|(node, path)| !tested_paths.contains(path) && !is_optional(&syntax, *node));

    // Only the modules that an entry requires, directly or not, can require other files.
    let mut required_modules = FxHashSet::default();
    let mut files = Vec::new();
    loop {
        let is_in_required_module = |(node, _): &mut (Node, PathBuf)| {
            syntax.is_in_entry_module(*node) || required_modules.contains(syntax.get_module_path(*node))
        };
        let reached_uses: Vec<_> = uses.extract_if(.., is_in_required_module).collect();
        if reached_uses.is_empty() {
            return files;
        }
        required_modules.extend(reached_uses.iter().map(|(_, path)| path.clone()));
        files.extend(reached_uses.into_iter().map(|(node, path)| (path, syntax.get_attribution(node))));
    }
}

/// Whether the code at `node` runs only under a condition, or has its error caught.
fn is_optional(syntax: &Syntax, node: Node) -> bool {
    syntax.iter_ancestors(node).any(|ancestor| match syntax.get_kind(ancestor) {
        AstKind::TryStatement(statement) => statement.handler.is_some(),
        AstKind::IfStatement(_) | AstKind::ConditionalExpression(_) | AstKind::LogicalExpression(_) => true,
        _ => syntax.parse_member_expression(ancestor).is_some_and(|(_, name)| name == "catch"),
    })
}

/// The name of the called function or method, and the arguments.
fn parse_call_expression<'a>(syntax: &Syntax<'a>, node: Node) -> Option<(&'a str, Vec<Node>)> {
    let AstKind::CallExpression(call) = syntax.get_kind(node) else { return None };
    let callee = node.with_id(call.callee.node_id());
    let name =
        get_identifier_name(syntax.get_kind(callee)).or_else(|| Some(syntax.parse_member_expression(callee)?.1))?;
    Some((name, list_arguments(node, call))).filter(|(_, arguments)| arguments.len() == call.arguments.len())
}

/// Evaluates a path or URL that is built from the module's own location and string literals.
fn evaluate_path(syntax: &Syntax, node: Node, depth: u32) -> Option<PathBuf> {
    let (node, depth) = (syntax.resolve_constant(node), depth.checked_sub(1)?);
    let module_path = syntax.get_module_path(node);
    let get_parent = |path: &Path| path.parent().map(Path::to_owned);
    match syntax.get_kind(node) {
        AstKind::IdentifierReference(reference) if reference.name == "__dirname" => get_parent(module_path),
        AstKind::StaticMemberExpression(member) if matches!(member.object, Expression::ImportMeta(_)) => {
            match member.property.name.as_str() {
                "url" | "filename" => Some(module_path.to_owned()),
                "dirname" => get_parent(module_path),
                _ => None,
            }
        }
        AstKind::NewExpression(new) if new.callee.is_specific_id("URL") => {
            let get_argument = |index: usize| Some(node.with_id(new.arguments.get(index)?.as_expression()?.node_id()));
            let base = evaluate_path(syntax, get_argument(1)?, depth).filter(|base| base == module_path)?;
            Some(get_parent(&base)?.join(syntax.get_string(get_argument(0)?)?))
        }
        _ => {
            let (name, arguments) = parse_call_expression(syntax, node)?;
            let (first, segments) = arguments.split_first()?;
            let path = evaluate_path(syntax, *first, depth)?;
            match name {
                "fileURLToPath" => Some(path),
                "dirname" => get_parent(&path),
                "join" | "resolve" => {
                    segments.iter().try_fold(path, |path, segment| Some(path.join(syntax.get_string(*segment)?)))
                }
                _ => None,
            }
        }
    }
}

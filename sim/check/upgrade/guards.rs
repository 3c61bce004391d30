//! Decides whether code runs only after feature detection. In doubt it does, so that correct code is never reported.

use oxc_ast::{AstKind, ast::Statement};
use oxc_syntax::operator::{BinaryOperator, UnaryOperator};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    inference::{Type, TypeInference},
    syntax::{Node, get_identifier_name, get_literal_text, list_arguments},
};
use crate::hosts::{Api, NameList};

/// How many variables, functions and properties are followed from a condition to a feature test.
const MAX_INDIRECTIONS: u32 = 3;

/// The search for the guards of one API.
pub(super) struct GuardSearch<'s, 'a> {
    inference: &'s TypeInference<'a>,
    api_name: &'s str,
    /// Whether a use of the API throws, so that `try` detects it.
    does_throw: bool,
    /// By the name of a function or by a program: whether every reference to it is guarded.
    is_guarded_by_definition: FxHashMap<Node, bool>,
    feature_detection_cache: FxHashMap<Node, bool>,
}

impl<'s, 'a> GuardSearch<'s, 'a> {
    pub fn new(inference: &'s TypeInference<'a>, api_name: &'s str, does_throw: bool) -> Self {
        let (is_guarded_by_definition, feature_detection_cache) = Default::default();
        Self { inference, api_name, does_throw, is_guarded_by_definition, feature_detection_cache }
    }

    pub fn is_guarded(&mut self, node: Node) -> bool {
        let mut child = node;
        self.inference.syntax.iter_ancestors(node).any(|parent| {
            self.is_guarded_by(parent, std::mem::replace(&mut child, parent)) || self.has_only_guarded_uses(parent)
        })
    }

    fn is_guarded_by(&mut self, parent: Node, child: Node) -> bool {
        let condition_node_id = match self.inference.syntax.get_kind(parent) {
            AstKind::TryStatement(statement) => return self.does_throw && statement.handler.is_some(),
            AstKind::CatchClause(_) => return true,
            AstKind::IfStatement(statement) => statement.test.node_id(),
            AstKind::ConditionalExpression(expression) => expression.test.node_id(),
            AstKind::LogicalExpression(expression) => expression.left.node_id(),
            AstKind::SwitchStatement(statement) => statement.discriminant.node_id(),
            AstKind::BlockStatement(block) => return self.follows_guard_clause(&block.body, child),
            AstKind::FunctionBody(body) => return self.follows_guard_clause(&body.statements, child),
            AstKind::SwitchCase(case) => return self.follows_guard_clause(&case.consequent, child),
            // The callback of `ctx.inject` runs only on the hosts that have the services.
            _ => match self.inference.parse_context_call(parent) {
                Some(("inject", arguments)) if !arguments.is_empty() => arguments[0].id,
                _ => return false,
            },
        };
        condition_node_id != child.id && self.is_feature_detection(parent.with_id(condition_node_id))
    }

    /// Whether an earlier statement leaves the block depending on the host.
    fn follows_guard_clause(&mut self, statements: &[Statement], child: Node) -> bool {
        let (inference, syntax) = (self.inference, &self.inference.syntax);
        let may_exit = |statement: Node| {
            syntax.iter_subtree(statement).any(|node| {
                matches!(
                    syntax.get_kind(node),
                    AstKind::ReturnStatement(_)
                        | AstKind::ThrowStatement(_)
                        | AstKind::ContinueStatement(_)
                        | AstKind::BreakStatement(_)
                )
            })
        };
        let sibling_statements = statements.iter().map(|statement| child.with_id(statement.node_id()));
        sibling_statements.take_while(|&statement| statement != child).any(|statement| {
            match syntax.get_kind(statement) {
                AstKind::IfStatement(_) => {
                    may_exit(statement)
                        && syntax.iter_subtree(statement).any(|node| {
                            matches!(syntax.get_kind(node), AstKind::IfStatement(branch)
                            if self.is_feature_detection(node.with_id(branch.test.node_id())))
                        })
                }
                AstKind::TryStatement(_) => {
                    may_exit(statement)
                        && syntax.iter_subtree(statement).any(|node| reads_version_dependent_api(inference, node))
                }
                _ => false,
            }
        })
    }

    /// Whether `node` is a function, class, object or module that only guarded code refers to.
    fn has_only_guarded_uses(&mut self, node: Node) -> bool {
        let syntax = &self.inference.syntax;
        let is_imported_module =
            matches!(syntax.get_kind(node), AstKind::Program(_)) && !syntax.is_in_entry_module(node);
        let is_called_by_dsh = |name: &Node| get_identifier_name(syntax.get_kind(*name)) == Some("apply");
        let name_node = syntax.find_name_node(node).filter(|name| !is_called_by_dsh(name));
        if !is_imported_module && name_node.is_none() {
            return false;
        }
        if let Some(&known) = self.is_guarded_by_definition.get(&node) {
            return known;
        }
        self.is_guarded_by_definition.insert(node, false);
        let mut uses =
            name_node.map_or_else(|| syntax.list_importers(node).to_vec(), |name| syntax.list_references(name));
        uses.retain(|&reference| syntax.iter_ancestors(reference).all(|ancestor| ancestor != node));
        let is_guarded = !uses.is_empty() && uses.into_iter().all(|reference| self.is_guarded(reference));
        self.is_guarded_by_definition.insert(node, is_guarded);
        is_guarded
    }

    fn is_feature_detection(&mut self, test: Node) -> bool {
        if let Some(&known) = self.feature_detection_cache.get(&test) {
            return known;
        }
        let syntax = &self.inference.syntax;
        let (mut roots, mut visited, mut is_found) = (vec![test], FxHashSet::default(), false);
        for depth in 0..=MAX_INDIRECTIONS {
            let nodes: Vec<_> = roots.into_iter().flat_map(|root| syntax.iter_subtree(root)).collect();
            is_found =
                nodes.iter().any(|&node| self.is_existence_check(node) || (depth <= 1 && self.mentions_version(node)));
            if is_found {
                break;
            }
            roots = nodes.into_iter().flat_map(|node| self.list_definitions(node)).collect();
            roots.retain(|&root| visited.insert(root));
        }
        self.feature_detection_cache.insert(test, is_found);
        is_found
    }

    fn mentions_version(&self, node: Node) -> bool {
        let name = get_identifier_name(self.inference.syntax.get_kind(node));
        name.is_some_and(|name| ["version", "Version", "VERSION"].iter().any(|word| name.contains(word)))
    }

    /// Whether `node` tests for an API that only some hosts have.
    fn is_existence_check(&self, node: Node) -> bool {
        let (inference, syntax) = (self.inference, &self.inference.syntax);
        let parent = syntax.get_parent_kind(node);
        let has_version_dependent_member = |object: Node, name| {
            inference.infer_type(object).and_then(|found| found.get_member_api(name)).is_some_and(Api::varies_by_host)
        };
        if let Some(name) = get_literal_text(syntax.get_kind(node)) {
            return match parent {
                AstKind::BinaryExpression(test) if test.operator == BinaryOperator::In => {
                    name == self.api_name || has_version_dependent_member(node.with_id(test.right.node_id()), name)
                }
                // Such as `Reflect.has(service, name)`.
                AstKind::CallExpression(call) => {
                    list_arguments(node, call).into_iter().any(|argument| has_version_dependent_member(argument, name))
                }
                AstKind::ArrayExpression(_) => Api { list: NameList::Services, name }.varies_by_host(),
                _ => false,
            };
        }
        let is_typeof = matches!(parent, AstKind::UnaryExpression(test) if test.operator == UnaryOperator::Typeof);
        let is_version_dependent_member = syntax.parse_member_expression(node).is_some_and(|(object, name)| {
            (is_typeof && name == self.api_name) || has_version_dependent_member(object, name)
        });
        (is_version_dependent_member || reads_version_dependent_api(inference, node)) && !syntax.is_required(node)
    }

    /// The code that computes the variable, import or property that `node` names.
    fn list_definitions(&self, node: Node) -> Vec<Node> {
        let syntax = &self.inference.syntax;
        let list_same_name_identifiers =
            |name: Node| get_identifier_name(syntax.get_kind(name)).map(|name| syntax.list_identifiers(name));
        let names = match syntax.get_kind(node) {
            AstKind::IdentifierReference(reference) => {
                let Some(binding) = syntax.find_binding(node, reference) else { return Vec::new() };
                match syntax.get_parent_kind(binding) {
                    AstKind::ImportSpecifier(specifier) => {
                        list_same_name_identifiers(binding.with_id(specifier.imported.node_id()))
                            .unwrap_or_default()
                            .to_vec()
                    }
                    AstKind::BindingProperty(_) => list_same_name_identifiers(binding).unwrap_or_default().to_vec(),
                    _ => [syntax.list_local_references(binding), vec![binding]].concat(),
                }
            }
            AstKind::IdentifierName(_) | AstKind::PrivateIdentifier(_) => {
                list_same_name_identifiers(node).unwrap_or_default().to_vec()
            }
            _ => return Vec::new(),
        };
        names.into_iter().filter_map(|name| self.find_definition(name)).collect()
    }

    /// The declaration or assignment that gives `name` a value.
    fn find_definition(&self, name: Node) -> Option<Node> {
        let syntax = &self.inference.syntax;
        let is_property = matches!(syntax.get_kind(name), AstKind::IdentifierName(_) | AstKind::PrivateIdentifier(_))
            && syntax.parse_member_expression(syntax.get_parent(name)).is_some();
        let target = if is_property { syntax.get_parent(name) } else { name };
        let target_id = match syntax.get_parent_kind(target) {
            AstKind::VariableDeclarator(declarator) => declarator.id.node_id(),
            AstKind::AssignmentExpression(assignment) => assignment.left.node_id(),
            AstKind::Function(function) => function.id.as_ref()?.node_id(),
            AstKind::MethodDefinition(method) => method.key.node_id(),
            AstKind::ObjectProperty(property) => property.key.node_id(),
            AstKind::ObjectMethodProperty(method) => method.key.node_id(),
            AstKind::PropertyDefinition(property) => property.key.node_id(),
            _ => return None,
        };
        (target_id == target.id).then(|| syntax.get_parent(target))
    }
}

fn reads_version_dependent_api(inference: &TypeInference, node: Node) -> bool {
    inference.infer_type(node).and_then(Type::to_api).is_some_and(Api::varies_by_host)
}

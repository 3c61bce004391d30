//! Infers which expressions hold a context, one of DSH's objects, or a member of one.

use std::cell::RefCell;

use oxc_ast::AstKind;
use rustc_hash::FxHashMap;

use super::syntax::{Node, Syntax, get_identifier_name, list_arguments};
use crate::hosts::{Api, NameList};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type<'a> {
    /// A value that DSH passes as a context.
    Context,
    /// A value that is only named like a context. It may be a tool's `exec`, so only services are inferred from it.
    NamedContext,
    /// A value that is named `agent`. Only its session and its context are inferred from it.
    NamedAgent,
    Service(&'a str),
    /// An owner of the catalogue that is not a service, such as `session`.
    Object(&'static str),
    Member {
        owner: &'a str,
        name: &'a str,
    },
}

impl<'a> Type<'a> {
    pub fn is_context(self) -> bool {
        matches!(self, Self::Context | Self::NamedContext)
    }

    pub fn to_api(self) -> Option<Api<'a>> {
        match self {
            Self::Service(name) => Some(Api { list: NameList::Services, name }),
            Self::Member { owner, name } => Some(Api { list: NameList::Members(owner), name }),
            _ => None,
        }
    }

    /// The API that the member `name` of this value would be.
    pub fn get_member_api(self, name: &'a str) -> Option<Api<'a>> {
        let service = Api { list: NameList::Services, name };
        match self {
            Self::Context | Self::NamedContext if service.exists_on_any_host() => Some(service),
            Self::Context | Self::NamedContext => Some(Api { list: NameList::Members("ctx"), name }),
            Self::NamedAgent => Some(Api { list: NameList::Members("agent"), name }),
            Self::Service(owner) | Self::Object(owner) => Some(Api { list: NameList::Members(owner), name }),
            Self::Member { .. } => None,
        }
    }

    fn from_name(name: &str) -> Option<Self> {
        match name {
            "agent" => Some(Self::NamedAgent),
            _ => (name == "ctx" || name.ends_with("Ctx")).then_some(Self::NamedContext),
        }
    }
}

pub(super) struct TypeInference<'a> {
    pub syntax: Syntax<'a>,
    /// By the identifier that declares the variable. It is `None` while it is being inferred, which ends a cycle.
    variable_types: RefCell<FxHashMap<Node, Option<Type<'a>>>>,
}

impl<'a> TypeInference<'a> {
    pub fn new(syntax: Syntax<'a>) -> Self {
        Self { syntax, variable_types: RefCell::default() }
    }

    pub fn infer_type(&self, node: Node) -> Option<Type<'a>> {
        match self.syntax.get_kind(node) {
            AstKind::IdentifierReference(reference) => self.infer_variable(self.syntax.find_binding(node, reference)?),
            AstKind::ChainExpression(chain) => self.infer_type(node.with_id(chain.expression.node_id())),
            AstKind::AwaitExpression(expression) => self.infer_type(node.with_id(expression.argument.node_id())),
            AstKind::CallExpression(_) => self.infer_return_type(node),
            _ => {
                let (object, name) = self.syntax.parse_member_expression(node)?;
                self.infer_member_type(self.infer_type(object), name)
            }
        }
    }

    /// The method's name and the arguments, if `node` calls a method of a context.
    pub fn parse_context_call(&self, node: Node) -> Option<(&'a str, Vec<Node>)> {
        let (receiver, method, arguments) = self.syntax.parse_method_call(node)?;
        self.infer_type(receiver)?.is_context().then_some((method, arguments))
    }

    fn infer_member_type(&self, object: Option<Type<'a>>, name: &'a str) -> Option<Type<'a>> {
        let is_service = || Api { list: NameList::Services, name }.exists_on_any_host();
        match object {
            Some(Type::Context) if is_service() => Some(Type::Service(name)),
            Some(Type::Context) => Some(Type::Member { owner: "ctx", name }),
            // A context has a service only if the package injects it.
            Some(Type::NamedContext) if is_service() && self.syntax.has_string(name) => Some(Type::Service(name)),
            Some(Type::NamedAgent) if name == "session" => Some(Type::Object("session")),
            Some(Type::Service(owner) | Type::Object(owner)) if name != "ctx" => Some(Type::Member { owner, name }),
            _ => Type::from_name(name),
        }
    }

    fn infer_return_type(&self, call: Node) -> Option<Type<'a>> {
        let (receiver, method, arguments) = self.syntax.parse_method_call(call)?;
        match (self.infer_type(receiver)?, method) {
            (Type::Context | Type::NamedContext, "get") => {
                let name = self.syntax.get_string(*arguments.first()?)?;
                Api { list: NameList::Services, name }.exists_on_any_host().then_some(Type::Service(name))
            }
            (Type::Service("agents"), "get") => Some(Type::NamedAgent),
            (Type::Service("sessions"), "get") => Some(Type::Object("session")),
            (Type::Service("subprocess"), "spawn") => Some(Type::Object("handle")),
            _ => None,
        }
    }

    fn infer_variable(&self, binding: Node) -> Option<Type<'a>> {
        if let Some(known) = self.variable_types.borrow().get(&binding) {
            return *known;
        }
        self.variable_types.borrow_mut().insert(binding, None);
        let is_object_literal = matches!(self.syntax.get_parent_kind(binding), AstKind::VariableDeclarator(declarator)
            if matches!(declarator.init, Some(oxc_ast::ast::Expression::ObjectExpression(_))));
        let name = get_identifier_name(self.syntax.get_kind(binding)).filter(|_| !is_object_literal);
        let assigned_type =
            if self.syntax.is_reassigned(binding) { None } else { self.infer_binding_pattern_type(binding) };
        let inferred = assigned_type.or_else(|| Type::from_name(name?));
        self.variable_types.borrow_mut().insert(binding, inferred);
        inferred
    }

    /// The type of the value that a binding pattern receives. A pattern with a default has none.
    fn infer_binding_pattern_type(&self, pattern: Node) -> Option<Type<'a>> {
        let parent = self.syntax.get_parent(pattern);
        match self.syntax.get_kind(parent) {
            AstKind::VariableDeclarator(declarator) => {
                self.infer_type(pattern.with_id(declarator.init.as_ref()?.node_id()))
            }
            AstKind::BindingProperty(property) => {
                let key = self.syntax.get_kind(pattern.with_id(property.key.node_id()));
                let AstKind::IdentifierName(key) = key else { return None };
                self.infer_member_type(
                    self.infer_binding_pattern_type(self.syntax.get_parent(parent)),
                    key.name.as_str(),
                )
            }
            AstKind::FormalParameter(parameter) if parameter.initializer.is_none() => {
                let list = self.syntax.get_parent(parent);
                let AstKind::FormalParameters(parameters) = self.syntax.get_kind(list) else { return None };
                let index = parameters.items.iter().position(|item| item.node_id() == parent.id)?;
                let function = self.syntax.get_parent(list);
                let callback_parameter_type =
                    (index == 0).then(|| self.infer_callback_parameter(function, pattern)).flatten();
                callback_parameter_type.or_else(|| self.infer_argument(function, index))
            }
            _ => None,
        }
    }

    /// The type of the first parameter of a function that DSH calls.
    fn infer_callback_parameter(&self, function: Node, parameter: Node) -> Option<Type<'a>> {
        let syntax = &self.syntax;
        let name_node = syntax.find_name_node(function);
        let get_name = |node| get_identifier_name(syntax.get_kind(node));
        let mut uses = name_node.map(|node| syntax.list_local_references(node)).unwrap_or_default();
        uses.push(function);
        let is_exported_plugin = |&node: &Node| match syntax.get_parent_kind(node) {
            AstKind::ExportDefaultDeclaration(_) => true,
            AstKind::ExportSpecifier(specifier) => {
                matches!(get_name(node.with_id(specifier.exported.node_id())), Some("apply" | "default"))
            }
            _ => false,
        };
        let is_apply_function = name_node.and_then(get_name) == Some("apply");
        let is_exported = || {
            syntax
                .iter_ancestors(function)
                .take(3)
                .any(|node| matches!(syntax.get_kind(node), AstKind::ExportDeclaration(_)))
        };
        if (is_apply_function && get_name(parameter) == Some("ctx"))
            || (syntax.is_in_entry_module(function)
                && ((is_apply_function && is_exported()) || uses.iter().any(is_exported_plugin)))
        {
            return Some(Type::Context);
        }
        uses.into_iter().find_map(|node| {
            let (method, arguments) = self.parse_context_call(syntax.get_parent(node))?;
            match (method, arguments.iter().position(|&argument| argument == node)?) {
                ("inject", 1) | ("plugin" | "use", 0) => Some(Type::Context),
                ("on" | "once", 1) => {
                    let event = syntax.get_string(arguments[0])?;
                    let is_session_event = ["session/created", "session/disposed", "session/event"].contains(&event);
                    is_session_event.then_some(Type::Object("session"))
                }
                _ => None,
            }
        })
    }

    /// The type of the argument at `index`, if the function is only called, and always with that type.
    fn infer_argument(&self, function: Node, index: usize) -> Option<Type<'a>> {
        let name_node = self.syntax.find_name_node(function)?;
        let AstKind::BindingIdentifier(_) = self.syntax.get_kind(name_node) else { return None };
        let mut types = self.syntax.list_references(name_node).into_iter().map(|reference| {
            let AstKind::CallExpression(call) = self.syntax.get_parent_kind(reference) else { return None };
            let argument = *list_arguments(reference, call).get(index)?;
            (call.callee.node_id() == reference.id).then(|| self.infer_type(argument))?
        });
        let first = types.next()??;
        types.all(|other| other == Some(first)).then_some(first)
    }
}

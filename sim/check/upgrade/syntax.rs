//! The syntax trees of a package's own modules, and queries over them.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{CallExpression, Expression, IdentifierReference},
};
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::{NodeId, Semantic, SemanticBuilder};
use oxc_span::{GetSpan, SourceType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    loader::{self, Package, PluginScript},
    scenario::Plugin,
    trace::{Attribution, SourceLocation},
};

/// A node of one module's tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::check) struct Node {
    module_index: usize,
    pub id: NodeId,
}

impl Node {
    /// Another node of the same module.
    pub fn with_id(self, id: NodeId) -> Self {
        Self { id, ..self }
    }
}

struct Module<'a> {
    semantic: Semantic<'a>,
    plugin: String,
    package_root: PathBuf,
    script: PluginScript,
    is_entry: bool,
    /// The specifiers that import this module.
    importers: Vec<Node>,
}

/// The modules that the entries of some plugins import by relative path, directly or not.
#[derive(Default)]
pub(in crate::check) struct Syntax<'a> {
    modules: IndexMap<PathBuf, Module<'a>>,
    /// Every identifier and property name, by its text.
    identifiers: FxHashMap<&'a str, Vec<Node>>,
    strings: FxHashSet<&'a str>,
    /// Each relative import specifier, and the file that it resolves to.
    pub imports: Vec<(Node, PathBuf)>,
}

impl<'a> Syntax<'a> {
    /// A file that cannot be parsed is skipped. If the plugin imports it, a run reports the error.
    pub fn parse<'p>(allocator: &'a Allocator, plugins: impl Iterator<Item = &'p Plugin>) -> Self {
        let mut syntax = Self::default();
        for (plugin, package) in plugins.filter_map(|plugin| Some((plugin, Package::locate(&plugin.path).ok()?))) {
            let mut queue = vec![(package.entry.clone(), None)];
            while let Some((path, importer)) = queue.pop() {
                syntax.imports.extend(importer.map(|node| (node, path.clone())));
                if !syntax.modules.contains_key(&path) {
                    let Some(module) = parse_module(allocator, &path, &package, &plugin.id) else { continue };
                    let module_index = syntax.modules.insert_full(path.clone(), module).0;
                    let imports = syntax.index_module(module_index).into_iter();
                    queue.extend(imports.filter_map(|(node, specifier)| {
                        Some((loader::resolve_source_import(&path, specifier)?, Some(node)))
                    }));
                }
                let module = &mut syntax.modules[&path];
                module.is_entry |= importer.is_none();
                module.importers.extend(importer);
            }
        }
        syntax
    }

    /// Indexes the names and strings of a module, and returns its relative import specifiers.
    fn index_module(&mut self, module_index: usize) -> Vec<(Node, &'a str)> {
        let (nodes, mut specifiers) = (self.modules[module_index].semantic.nodes(), Vec::new());
        for (id, ast_node) in nodes.iter_enumerated() {
            let node = Node { module_index, id };
            if let Some(name) = get_identifier_name(ast_node.kind()) {
                self.identifiers.entry(name).or_default().push(node);
            }
            let Some(text) = get_literal_text(ast_node.kind()) else { continue };
            self.strings.insert(text);
            let is_specifier = match nodes.parent_kind(id) {
                AstKind::ImportDeclaration(_)
                | AstKind::ImportExpression(_)
                | AstKind::ExportFromDeclaration(_)
                | AstKind::ExportAllDeclaration(_) => true,
                AstKind::CallExpression(call) => call.callee.is_specific_id("require"),
                _ => false,
            };
            specifiers.extend((is_specifier && text.starts_with(['.', '#'])).then_some((node, text)));
        }
        specifiers
    }

    fn get_semantic(&self, node: Node) -> &Semantic<'a> {
        &self.modules[node.module_index].semantic
    }

    pub fn iter_nodes(&self) -> impl Iterator<Item = Node> {
        self.modules.values().enumerate().flat_map(|(module_index, module)| {
            module.semantic.nodes().iter_enumerated().map(move |(id, _)| Node { module_index, id })
        })
    }

    pub fn get_kind(&self, node: Node) -> AstKind<'a> {
        self.get_semantic(node).nodes().kind(node.id)
    }

    /// The parent of a program is the program.
    pub fn get_parent(&self, node: Node) -> Node {
        node.with_id(self.get_semantic(node).nodes().parent_id(node.id))
    }

    pub fn get_parent_kind(&self, node: Node) -> AstKind<'a> {
        self.get_kind(self.get_parent(node))
    }

    pub fn iter_ancestors(&self, node: Node) -> impl Iterator<Item = Node> {
        self.get_semantic(node).nodes().ancestor_ids(node.id).map(move |id| node.with_id(id))
    }

    /// `root` and its descendants, whose ids are consecutive.
    pub fn iter_subtree(&self, root: Node) -> impl Iterator<Item = Node> {
        let nodes = self.get_semantic(root).nodes();
        let ids = (root.id.index()..nodes.len()).map(NodeId::new);
        ids.take_while(move |&id| id == root.id || nodes.parent_id(id) >= root.id).map(move |id| root.with_id(id))
    }

    pub fn is_in_entry_module(&self, node: Node) -> bool {
        self.modules[node.module_index].is_entry
    }

    pub fn get_module_path(&self, node: Node) -> &Path {
        self.modules.get_index(node.module_index).expect("a node belongs to a module").0
    }

    pub fn list_importers(&self, node: Node) -> &[Node] {
        &self.modules[node.module_index].importers
    }

    pub fn has_string(&self, text: &str) -> bool {
        self.strings.contains(text)
    }

    /// Every string, identifier and property name, in no particular order.
    pub fn iter_words(&self) -> impl Iterator<Item = &'a str> {
        self.strings.iter().chain(self.identifiers.keys()).copied()
    }

    pub fn list_identifiers(&self, name: &str) -> &[Node] {
        self.identifiers.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn get_attribution(&self, node: Node) -> Attribution {
        let Module { plugin, package_root, script, .. } = &self.modules[node.module_index];
        let before = &script.get_text()[..self.get_kind(node).span().start as usize];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() as u32 + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().encode_utf16().count() as u32 + 1;
        let position = script.map_position(line, column);
        let (file, line) = (loader::format_relative_path(package_root, &position.file), position.line);
        Attribution {
            plugin: Some(plugin.as_str().into()),
            site: Some(SourceLocation { file: file.as_str().into(), line }),
        }
    }

    /// The identifier that declares the variable that `node` reads.
    pub fn find_binding(&self, node: Node, reference: &IdentifierReference) -> Option<Node> {
        let scoping = self.get_semantic(node).scoping();
        let symbol = scoping.get_reference(reference.reference_id.get()?).symbol_id()?;
        self.iter_subtree(node.with_id(scoping.symbol_declaration(symbol))).find(|&candidate| {
            matches!(self.get_kind(candidate), AstKind::BindingIdentifier(binding) if binding.symbol_id.get() == Some(symbol))
        })
    }

    /// The reads and writes of the variable that `binding` declares, in its own module.
    pub fn list_local_references(&self, binding: Node) -> Vec<Node> {
        let AstKind::BindingIdentifier(identifier) = self.get_kind(binding) else { return Vec::new() };
        let references = self.get_semantic(binding).scoping().get_resolved_references(identifier.symbol_id());
        references.map(|reference| binding.with_id(reference.node_id())).collect()
    }

    pub fn is_reassigned(&self, binding: Node) -> bool {
        matches!(self.get_kind(binding), AstKind::BindingIdentifier(identifier)
            if self.get_semantic(binding).scoping().symbol_is_mutated(identifier.symbol_id()))
    }

    /// The expressions that refer to what `name_node` names. Imports and properties are matched by name.
    pub fn list_references(&self, name_node: Node) -> Vec<Node> {
        let kind = self.get_kind(name_node);
        let is_variable = matches!(kind, AstKind::BindingIdentifier(_));
        let mut references = self.list_local_references(name_node);
        references.retain(|&node| !matches!(self.get_parent_kind(node), AstKind::ExportSpecifier(_)));
        for &node in self.list_identifiers(get_identifier_name(kind).unwrap_or_default()) {
            if is_variable && node.module_index == name_node.module_index {
                continue;
            }
            match (self.get_kind(node), self.get_parent_kind(node)) {
                (AstKind::IdentifierName(_), AstKind::StaticMemberExpression(_))
                | (AstKind::PrivateIdentifier(_), AstKind::PrivateFieldExpression(_)) => {
                    references.push(self.get_parent(node));
                }
                (_, AstKind::ImportSpecifier(specifier)) if is_variable && specifier.local.node_id() != node.id => {
                    references.extend(self.list_local_references(node.with_id(specifier.local.node_id())));
                }
                _ => {}
            }
        }
        references
    }

    /// The identifier or key that names a function, a class or an object literal.
    pub fn find_name_node(&self, node: Node) -> Option<Node> {
        let own_name = match self.get_kind(node) {
            AstKind::Function(function) => function.id.as_ref().filter(|_| function.is_declaration()),
            AstKind::Class(class) => class.id.as_ref().filter(|_| class.is_declaration()),
            AstKind::ArrowFunctionExpression(_) | AstKind::ObjectExpression(_) => None,
            _ => return None,
        };
        let id = match (own_name, self.get_parent_kind(node)) {
            (Some(name), _) => name.node_id(),
            (_, AstKind::VariableDeclarator(declarator)) => declarator.id.get_binding_identifier()?.node_id(),
            (_, AstKind::MethodDefinition(method)) => method.key.node_id(),
            (_, AstKind::ObjectProperty(property)) => property.key.node_id(),
            (_, AstKind::ObjectMethodProperty(method)) => method.key.node_id(),
            (_, AstKind::PropertyDefinition(property)) => property.key.node_id(),
            _ => return None,
        };
        Some(node.with_id(id))
    }

    /// The initializer of the variable that `node` reads, if it is never reassigned. Otherwise `node`.
    pub fn resolve_constant(&self, node: Node) -> Node {
        if let AstKind::IdentifierReference(reference) = self.get_kind(node)
            && let Some(binding) = self.find_binding(node, reference).filter(|&binding| !self.is_reassigned(binding))
            && let AstKind::VariableDeclarator(declarator) = self.get_parent_kind(binding)
            && let Some(initializer) = &declarator.init
        {
            return node.with_id(initializer.node_id());
        }
        node
    }

    /// The value of a string literal, or of a constant that holds one.
    pub fn get_string(&self, node: Node) -> Option<&'a str> {
        get_literal_text(self.get_kind(self.resolve_constant(node)))
    }

    /// The object and the name of a member expression.
    pub fn parse_member_expression(&self, node: Node) -> Option<(Node, &'a str)> {
        let (object, name) = match self.get_kind(node) {
            AstKind::StaticMemberExpression(member) => (&member.object, member.property.name.as_str()),
            AstKind::PrivateFieldExpression(member) => (&member.object, member.field.name.as_str()),
            AstKind::ComputedMemberExpression(member) => {
                (&member.object, self.get_string(node.with_id(member.expression.node_id()))?)
            }
            _ => return None,
        };
        Some((node.with_id(object.node_id()), name))
    }

    /// The receiver, the method's name and the arguments of a method call.
    pub fn parse_method_call(&self, node: Node) -> Option<(Node, &'a str, Vec<Node>)> {
        let AstKind::CallExpression(call) = self.get_kind(node) else { return None };
        let (receiver, method) = self.parse_member_expression(node.with_id(call.callee.node_id()))?;
        Some((receiver, method, list_arguments(node, call)))
    }

    /// Whether the code throws if the expression `node` is `undefined`.
    pub fn is_required(&self, node: Node) -> bool {
        let is_target_expression = |expression: &Expression| expression.node_id() == node.id;
        match self.get_parent_kind(node) {
            AstKind::CallExpression(call) => is_target_expression(&call.callee) && !call.optional,
            AstKind::StaticMemberExpression(member) => is_target_expression(&member.object) && !member.optional,
            AstKind::ComputedMemberExpression(member) => is_target_expression(&member.object) && !member.optional,
            AstKind::ForOfStatement(statement) => is_target_expression(&statement.right),
            AstKind::SpreadElement(_) => {
                !matches!(self.get_parent_kind(self.get_parent(node)), AstKind::ObjectExpression(_))
            }
            AstKind::VariableDeclarator(declarator) => declarator.id.get_binding_identifier().is_none(),
            _ => false,
        }
    }
}

/// The arguments before the first spread.
pub(super) fn list_arguments(node: Node, call: &CallExpression) -> Vec<Node> {
    call.arguments.iter().map_while(|argument| Some(node.with_id(argument.as_expression()?.node_id()))).collect()
}

pub(super) fn get_identifier_name(kind: AstKind<'_>) -> Option<&str> {
    match kind {
        AstKind::BindingIdentifier(identifier) => Some(identifier.name.as_str()),
        AstKind::IdentifierReference(identifier) => Some(identifier.name.as_str()),
        AstKind::IdentifierName(identifier) => Some(identifier.name.as_str()),
        AstKind::PrivateIdentifier(identifier) => Some(identifier.name.as_str()),
        _ => None,
    }
}

pub(super) fn get_literal_text(kind: AstKind<'_>) -> Option<&str> {
    match kind {
        AstKind::StringLiteral(literal) => literal.value.as_str(),
        AstKind::TemplateLiteral(literal) => literal.single_quasi()?.as_str(),
        _ => None,
    }
}

fn parse_module<'a>(allocator: &'a Allocator, path: &Path, package: &Package, plugin: &str) -> Option<Module<'a>> {
    path.strip_prefix(&package.root).ok()?;
    let script = PluginScript::load(path, package.is_unbuilt)?;
    let source_type = if script.is_module() { SourceType::mjs() } else { SourceType::cjs() };
    let options = ParseOptions { preserve_parens: false, ..ParseOptions::default() };
    let parsed =
        Parser::new(allocator, allocator.alloc_str(script.get_text()), source_type).with_options(options).parse();
    if parsed.diagnostics.has_errors() {
        return None;
    }
    let semantic = SemanticBuilder::new().with_build_nodes(true).build(allocator.alloc(parsed.program)).semantic;
    Some(Module {
        semantic,
        plugin: plugin.into(),
        package_root: package.root.clone(),
        script,
        is_entry: false,
        importers: Vec::new(),
    })
}

//! Reads from a plugin's source which paths, endpoints and fields its routes may accept.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use indexmap::IndexSet;
use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{BindingPattern, Expression, ObjectExpression, ObjectPropertyKind},
};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::{GetSpan, SourceType};
use regex::Regex;

const MAX_SCANNED_FILES: usize = 12;
const MAX_FILE_BYTES: usize = 1 << 20;
/// The usual names of a variable that holds a request's body or query.
const INPUT_VARIABLE_NAMES: [&str; 6] = ["args", "body", "input", "params", "payload", "query"];

/// An expression that selects what a handler does.
static SELECTOR_NAME_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(action|endpoint|method|path|pathname|rest|route|\bsub|suffix|tail|url|\bop|\bp)$")
        .expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct RouteHints {
    /// The strings that start with `/`.
    pub paths: IndexSet<String>,
    /// The strings that a selector is compared with, and the keys of tables of functions.
    pub selectors: IndexSet<String>,
    /// The properties that are read from a body, and the names of query parameters.
    pub fields: IndexSet<String>,
}

impl RouteHints {
    /// Reads `files`, and the modules that they import by a relative path.
    pub fn from_files(mut files: IndexSet<PathBuf>) -> Self {
        let mut hints = Self::default();
        for index in 0..MAX_SCANNED_FILES {
            let Some(file) = files.get_index(index).cloned() else { break };
            if let Some(source) = fs::read_to_string(&file).ok().filter(|source| source.len() <= MAX_FILE_BYTES) {
                files.extend(hints.add_source(&file, &source));
            }
        }
        hints
    }

    /// Returns the files that `source` imports.
    fn add_source(&mut self, file: &Path, source: &str) -> Vec<PathBuf> {
        let allocator = Allocator::default();
        let program = Parser::new(&allocator, source, SourceType::from_path(file).unwrap_or_default()).parse().program;
        let semantic = SemanticBuilder::new().with_build_nodes(true).build(&program).semantic;
        let get_text = |expression: &Expression| expression.span().source_text(source);
        let is_request_input = |expression: &Expression| INPUT_VARIABLE_NAMES.contains(&get_text(expression));
        let mut imports = Vec::new();
        for node in semantic.nodes().iter() {
            match node.kind() {
                AstKind::ImportDeclaration(import) if import.source.value.starts_with('.') => {
                    imports.extend(dunce::canonicalize(
                        file.with_file_name(import.source.value.as_str().unwrap_or_default()),
                    ));
                }
                AstKind::StringLiteral(text) if text.value.starts_with('/') => {
                    self.paths.extend(text.value.as_str().map(str::to_owned));
                }
                AstKind::BinaryExpression(binary)
                    if binary.operator.is_equality() && SELECTOR_NAME_PATTERN.is_match(get_text(&binary.left)) =>
                {
                    self.selectors.extend(get_trailing_string_literal(&binary.right));
                }
                AstKind::SwitchStatement(switch) if SELECTOR_NAME_PATTERN.is_match(get_text(&switch.discriminant)) => {
                    self.selectors.extend(
                        switch.cases.iter().filter_map(|case| get_trailing_string_literal(case.test.as_ref()?)),
                    );
                }
                AstKind::ObjectExpression(object) => self.selectors.extend(list_function_table_keys(object)),
                AstKind::StaticMemberExpression(member) if is_request_input(&member.object) => {
                    let is_method_call = matches!(semantic.nodes().parent_kind(node.id()),
                        AstKind::CallExpression(call) if call.callee.span() == member.span);
                    self.fields.extend((!is_method_call).then(|| member.property.name.to_string()));
                }
                AstKind::VariableDeclarator(declarator) => {
                    if let (BindingPattern::ObjectPattern(pattern), Some(value)) = (&declarator.id, &declarator.init)
                        && (is_request_input(value) || get_text(value).starts_with("JSON.parse("))
                    {
                        let names = pattern.properties.iter().filter_map(|property| property.key.static_name());
                        self.fields.extend(names.filter_map(|name| name.as_str().map(str::to_owned)));
                    }
                }
                AstKind::CallExpression(call)
                    if ["arams.get", "query.get"].iter().any(|name| get_text(&call.callee).ends_with(name)) =>
                {
                    self.fields.extend(
                        call.arguments.first().and_then(|name| get_trailing_string_literal(name.as_expression()?)),
                    );
                }
                _ => {}
            }
        }
        imports
    }
}

/// Returns the text of a string literal, or the constant end of a template or a concatenation.
fn get_trailing_string_literal(expression: &Expression) -> Option<String> {
    match expression {
        Expression::StringLiteral(text) => text.value.as_str().map(str::to_owned),
        Expression::TemplateLiteral(template) => template.quasis.last().map(|part| part.value.raw.to_string()),
        Expression::BinaryExpression(binary) => get_trailing_string_literal(&binary.right),
        _ => None,
    }
}

/// Lists the keys of `object` if it has several properties, and each is a function.
fn list_function_table_keys(object: &ObjectExpression) -> Vec<String> {
    let get_key = |property: &ObjectPropertyKind| {
        let key = match property {
            ObjectPropertyKind::ObjectProperty(property) if property.value.is_function() => &property.key,
            ObjectPropertyKind::MethodProperty(method) => &method.key,
            _ => return None,
        };
        key.static_name()?.as_str().map(str::to_owned)
    };
    object.properties.iter().map(get_key).collect::<Option<Vec<_>>>().filter(|keys| keys.len() > 1).unwrap_or_default()
}

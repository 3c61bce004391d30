//! Finds the strings that a plugin's code compares a named value with, as in `args.mode === 'fast'`.

use indexmap::IndexSet;
use oxc_allocator::Allocator;
use oxc_ast::{AstKind, ast::Expression};
use oxc_ast_visit::Visit;
use oxc_parser::Parser;
use oxc_span::SourceType;
use rustc_hash::FxHashMap;

use crate::loader::PluginScript;

/// The strings, by the name of the variable or member.
#[derive(Default)]
pub(super) struct ComparedStrings(FxHashMap<String, IndexSet<String>>);

impl ComparedStrings {
    pub fn from_scripts(scripts: impl Iterator<Item = PluginScript>) -> Self {
        let mut strings = Self::default();
        for script in scripts {
            let allocator = Allocator::default();
            strings
                .visit_program(&Parser::new(&allocator, script.get_text(), SourceType::unambiguous()).parse().program);
        }
        strings
    }

    pub fn list_strings(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flatten().map(String::as_str)
    }

    fn add_comparison(&mut self, operand: &Expression, other: &Expression) {
        let name = match operand {
            Expression::Identifier(variable) => variable.name.as_str(),
            Expression::StaticMemberExpression(member) => member.property.name.as_str(),
            _ => return,
        };
        if let Expression::StringLiteral(literal) = other {
            self.0.entry(name.into()).or_default().insert(literal.value.display().to_string());
        }
    }
}

impl<'a> Visit<'a> for ComparedStrings {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::BinaryExpression(comparison) if comparison.operator.is_equality() => {
                self.add_comparison(&comparison.left, &comparison.right);
                self.add_comparison(&comparison.right, &comparison.left);
            }
            AstKind::SwitchStatement(statement) => {
                let tests = statement.cases.iter().filter_map(|case| case.test.as_ref());
                tests.for_each(|test| self.add_comparison(&statement.discriminant, test));
            }
            _ => {}
        }
    }
}

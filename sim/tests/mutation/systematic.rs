//! Every small change of a few kinds, at every applicable node of both plugins.

use std::{collections::BTreeMap, fs, ops::Range};

use crate::runner;
use oxc_allocator::Allocator;
use oxc_ast::{AstKind, ast::Program};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::{GetSpan, SourceType, Span};

use super::{
    IMPLEMENTATION_SCENARIOS, PLUGINS, find_scenarios, get_repository_path, load_mutation_table,
    mutant::{Baseline, Mutant, MutantStatus, read_source},
};

pub fn parse<'a>(allocator: &'a Allocator, source: &'a str) -> Program<'a> {
    let parsed = Parser::new(allocator, source, SourceType::mjs()).parse();
    assert!(parsed.diagnostics.is_empty(), "{:?} in\n{source}", parsed.diagnostics);
    parsed.program
}

struct Change {
    span: Range<usize>,
    replacement: String,
}

impl Change {
    /// The changed line, as in `if ([a && b => a]) return`. Unlike a line number, it is stable under edits elsewhere.
    fn describe(&self, source: &str) -> String {
        let before = source[..self.span.start].rsplit('\n').next().unwrap();
        let mut lines = source[self.span.clone()].lines();
        let old = lines.next().unwrap();
        let after = source[self.span.end..].split('\n').next().unwrap();
        let ellipsis = if lines.next().is_some() { "…" } else { "" };
        format!("{before}[{old}{ellipsis} => {}]{after}", self.replacement.lines().next().unwrap()).trim().into()
    }
}

fn list_node_changes(node: AstKind, source: &str) -> Vec<(Span, String)> {
    let text = |span: Span| span.source_text(source).to_owned();
    let list_constant_conditions = |test: Span| vec![(test, "true".into()), (test, "false".into())];
    match node {
        AstKind::ExpressionStatement(node) => vec![(node.span, ";".into())],
        AstKind::IfStatement(node) => list_constant_conditions(node.test.span()),
        AstKind::ConditionalExpression(node) => list_constant_conditions(node.test.span()),
        AstKind::LogicalExpression(node) => {
            vec![(node.span, text(node.left.span())), (node.span, text(node.right.span()))]
        }
        AstKind::BooleanLiteral(node) => vec![(node.span, (!node.value).to_string())],
        AstKind::AwaitExpression(node) => vec![(node.span, text(node.argument.span()))],
        AstKind::BinaryExpression(node) => {
            let replacement_operator = match node.operator.as_str() {
                "===" => "!==",
                "!==" => "===",
                "<" => "<=",
                ">" => ">=",
                ">=" => ">",
                _ => return Vec::new(),
            };
            vec![(node.span, format!("{} {replacement_operator} {}", text(node.left.span()), text(node.right.span())))]
        }
        _ => Vec::new(),
    }
}

fn list_changes(source: &str) -> Vec<Change> {
    let allocator = Allocator::default();
    let program = parse(&allocator, source);
    let semantic = SemanticBuilder::new().with_build_nodes(true).build(&program).semantic;
    let changes = semantic.nodes().iter().flat_map(|node| list_node_changes(node.kind(), source));
    changes.map(|(span, replacement)| Change { span: span.start as usize..span.end as usize, replacement }).collect()
}

fn list_source_files() -> Vec<String> {
    let list_plugin_sources = |plugin| {
        let entries = fs::read_dir(get_repository_path("plugins").join(plugin)).unwrap();
        entries.map(move |entry| format!("{plugin}/{}", entry.unwrap().file_name().display()))
    };
    let mut files: Vec<_> =
        PLUGINS.into_iter().flat_map(list_plugin_sources).filter(|file| file.ends_with(".js")).collect();
    files.sort();
    files
}

/// Moves the scenario that kills `mutant` to the front of `baselines`, since it often kills the next mutant too.
fn run_mutant(mutant: &Mutant, baselines: &mut [Baseline]) -> MutantStatus {
    let mut status = MutantStatus::Survived;
    for index in 0..baselines.len() {
        status = status.max(mutant.run_scenario(&baselines[index]));
        if status == MutantStatus::Killed {
            baselines[..=index].rotate_right(1);
            break;
        }
    }
    status
}

#[test]
#[ignore = "takes minutes; see docs/plugins.md"]
fn every_survivor_is_explained() {
    // File, then reason, then the mutants that it explains.
    let reasons: BTreeMap<String, BTreeMap<String, Vec<String>>> = load_mutation_table("survivors.yaml");
    let mut explained_survivors = Vec::new();
    for (file, reasons) in &reasons {
        explained_survivors.extend(reasons.values().flatten().map(|change| format!("{file}: {change}")));
    }

    let mut counts = BTreeMap::<MutantStatus, u32>::new();
    let mut unexplained_survivors = Vec::new();
    runner::on_large_stack(|| {
        let paths = [find_scenarios("scenarios"), find_scenarios(IMPLEMENTATION_SCENARIOS)].concat();
        let mut baselines: Vec<_> = paths.iter().map(|path| Baseline::run(path)).collect();
        for file in list_source_files() {
            let source = read_source(&file);
            for change in list_changes(&source) {
                let status = run_mutant(&Mutant::new(&file, change.span.clone(), &change.replacement), &mut baselines);
                *counts.entry(status).or_default() += 1;
                let name = format!("{file}: {}", change.describe(&source));
                if status != MutantStatus::Killed {
                    println!("{status:?} {name}");
                }
                if status == MutantStatus::Survived
                    && explained_survivors
                        .iter()
                        .position(|node| *node == name)
                        .map(|index| explained_survivors.remove(index))
                        .is_none()
                {
                    unexplained_survivors.push(name);
                }
            }
        }
    });
    println!("{} mutants: {counts:?}", counts.values().sum::<u32>());
    assert!(
        unexplained_survivors.is_empty(),
        "add a scenario, or a reason to survivors.yaml: {unexplained_survivors:#?}"
    );
    assert!(
        explained_survivors.is_empty(),
        "these no longer survive, so remove them from survivors.yaml: {explained_survivors:#?}"
    );
}

//! Executes the examples of a Markdown page.
//!
//! A block whose fence says `file=PATH` is saved there, or applied if it is a diff. A `console` block is run, and must
//! print what it shows, where `…` stands for any text.

use crate::project::{CommandOutput, Project};

/// Each block's fence and text.
pub fn list_code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn get_diff_side(diff: &str, sign: char) -> String {
    diff.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>().join("\n")
}

fn assert_output_matches(actual: &str, expected: &str) {
    let literals: Vec<_> = expected.split('…').map(|literal| regex::escape(literal.trim_matches('\n'))).collect();
    let pattern = regex::Regex::new(&format!("(?s)^{}\n?$", literals.join(".*"))).unwrap();
    assert!(pattern.is_match(actual), "the page shows:\n{expected}\n\nbut it printed:\n{actual}");
}

/// Returns the exit code of each command.
pub fn run_examples(project: &Project, page: &str) -> Vec<i32> {
    let mut codes = Vec::new();
    for (fence, text) in list_code_blocks(page) {
        match fence.split_once(" file=") {
            Some(("diff", path)) => {
                let (content, removed) = (project.read(path), get_diff_side(text, '-'));
                assert!(content.contains(&removed), "{path} does not contain:\n{removed}");
                project.write(path, &content.replace(&removed, &get_diff_side(text, '+')));
            }
            Some((_, path)) => project.write(path, text),
            None if fence == "console" => {
                let (command, expected) = text.split_once('\n').unwrap();
                let output = match command.strip_prefix("$ node ") {
                    Some(arguments) => {
                        CommandOutput::capture(project.build_program_command("node").args(arguments.split(' ')))
                    }
                    None => project.run(command.strip_prefix("$ dsh-sim ").unwrap()),
                };
                assert_output_matches(&output.stdout, expected);
                codes.push(output.code);
            }
            None => {}
        }
    }
    codes
}

//! Follows the tutorial, whose plugin imports DSH's libraries.

use std::{fs, path::Path};

use crate::{
    javascript_api::install_npm_package,
    page_examples::{list_code_blocks, run_examples},
    project::{CommandOutput, Project},
};

fn read_page(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap()
}

#[test]
fn every_step_prints_what_the_page_shows_and_ci_passes() {
    let project = Project::new(&[]);
    install_npm_package(&project);
    assert_eq!(run_examples(&project, &read_page("tutorial.md")), [0, 1, 0, 1, 0, 0, 0, 0]);

    let workflow = project.read(".github/workflows/test.yml");
    assert!(read_page("ci.md").contains(workflow.trim_end()), "ci.md has another workflow");
    let commands: Vec<_> =
        workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: npx dsh-sim ")).collect();
    assert!(!commands.is_empty());
    for arguments in commands {
        let mut command = project.build_command(arguments);
        CommandOutput::capture(command.env("CI", "true").env("GITHUB_ACTIONS", "true")).assert_exit_code(0);
    }
}

#[test]
fn the_chinese_page_has_the_same_examples() {
    let pages = ["tutorial.md", "tutorial.zh.md"].map(read_page);
    assert_eq!(Vec::from_iter(list_code_blocks(&pages[0])), Vec::from_iter(list_code_blocks(&pages[1])));
}

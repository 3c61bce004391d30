//! V8's coverage on the real DSH agrees with the model's.

use rstest::rstest;

use crate::{
    lcov::{create_annotated_project, get_expected_counts, parse_line_counts},
    project::{CommandOutput, Project},
};

#[rstest]
#[case::unbuilt("lib/index.js")]
#[case::stripped_by_node("src/index.ts")]
fn typescript_has_the_same_counts_on_both_backends(#[case] entry: &str) {
    let project = create_annotated_project(entry);
    let [model, real] = ["--host 0.1.0-rc.8", "--real"].map(|backend| {
        project.run(&format!("run s.yaml {backend} --coverage lcov.info")).assert_exit_code(0);
        project.read("lcov.info")
    });
    assert_eq!(parse_line_counts(&real), get_expected_counts(1));
    assert_eq!(real, model);
}

#[test]
fn the_shipped_plugins_reach_the_same_lines_on_both_backends() {
    let project = Project::new(&[]);
    let scenarios = ["parallel-grep/frozen", "failing-calls/timeout"]
        .map(|name| format!("{}/scenarios/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
    let [model, real] = ["--host 0.1.0-rc.8", "--real"].map(|backend| {
        let mut command = project.build_command(&format!("run {backend} --coverage lcov.info"));
        CommandOutput::capture(command.args(&scenarios).env("INSTA_UPDATE", "no")).assert_exit_code(0);
        let mut files = parse_line_counts(&project.read("lcov.info"));
        files.values_mut().for_each(|lines| lines.retain(|_, count| *count > 0));
        files.into_iter().map(|(path, lines)| (path, Vec::from_iter(lines.into_keys()))).collect::<Vec<_>>()
    });
    for entry in ["parallel-search/index.js", "codegraph-project/index.js"] {
        assert!(real.iter().any(|(path, lines)| path.ends_with(entry) && !lines.is_empty()), "{real:?}");
    }
    assert_eq!(real, model);
}

#[test]
fn counts_add_up_over_a_restart() {
    let project = create_annotated_project("lib/index.js");
    project.write("s.yaml", "plugins: [.]\nsteps: [restart: {}]");
    project.run("run s.yaml --real --coverage lcov.info").assert_exit_code(0);
    assert_eq!(parse_line_counts(&project.read("lcov.info")), get_expected_counts(2));
}

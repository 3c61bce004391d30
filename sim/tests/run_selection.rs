//! `run --filter`, `--bail` and `--failed`.

use crate::project::{CommandOutput, Project};

fn build_scenario(description: &str, expected_turn_count: u32) -> String {
    let steps = format!("[open: a, expect: {{turns: {expected_turn_count}}}]");
    format!("description: {description}\nhosts: [0.2.1, 0.2.3]\nsnapshot: false\nsteps: {steps}\n")
}

fn build_project() -> Project {
    Project::new(&[
        ("scenarios/a.yaml", &build_scenario("Opens a Session", 0)),
        ("scenarios/b.yaml", &build_scenario("first failure", 1)),
        ("scenarios/session/c.yaml", &build_scenario("second failure", 1)),
    ])
}

fn run_with_cache(project: &Project, arguments: &str) -> CommandOutput {
    CommandOutput::capture(project.build_command(arguments).env("DSH_SIM_CACHE", project.path("cache")))
}

/// Asserts the exit code of `run`, and returns the file stems of the scenarios that ran.
#[track_caller]
fn list_run_stems(project: &Project, arguments: &str, expected_code: i32) -> String {
    let output = run_with_cache(project, &format!("run --json {arguments}")).assert_exit_code(expected_code);
    let mut paths = output.get_run_fields("scenario");
    paths.dedup();
    paths.iter().filter_map(|path| path.strip_suffix(".yaml")?.chars().last()).collect()
}

#[test]
fn filter_matches_path_or_description() {
    let project = build_project();
    project.write("scenarios/invalid.yaml", "description: misspelled key\nstepz: []");
    assert_eq!(list_run_stems(&project, "--filter SESSION", 1), "ac");
    assert_eq!(list_run_stems(&project, "--filter opens", 0), "a");
    assert_eq!(list_run_stems(&project, "--filter misspelled", 2), "");
    let output = run_with_cache(&project, "run --filter absent").assert_exit_code(2);
    assert!(output.stderr.contains("no scenario's path or description contains `absent`"), "{output:?}");
}

#[test]
fn bail_stops_at_the_same_scenario_for_any_job_count() {
    let project = build_project();
    let output = run_with_cache(&project, "run --bail --jobs 1").assert_exit_code(1);
    assert!(output.stdout.contains("2 passed, 2 failed; `--bail` skipped 1 scenario"), "{output:?}");
    assert_eq!(run_with_cache(&project, "run --bail --jobs 3"), output);
}

#[test]
fn failed_selects_a_scenario_until_it_passes_on_each_host() {
    let project = build_project();
    run_with_cache(&project, "run --failed").assert_exit_code(2);
    assert_eq!(list_run_stems(&project, "", 1), "abc");
    assert_eq!(list_run_stems(&project, "--filter opens", 0), "a");
    assert_eq!(list_run_stems(&project, "--failed", 1), "bc");
    assert_eq!(list_run_stems(&project, "--failed ./scenarios/session", 1), "c");

    project.write("scenarios/b.yaml", &build_scenario("fixed", 0));
    std::fs::remove_file(project.path("scenarios/session/c.yaml")).unwrap();
    assert_eq!(list_run_stems(&project, "--failed --host 0.2.1", 0), "b");
    assert_eq!(list_run_stems(&project, "--failed", 0), "b");
    let output = run_with_cache(&project, "run --failed").assert_exit_code(2);
    assert!(output.stderr.contains("no recorded failure"), "{output:?}");
}

#[test]
fn inspect_requires_a_real_dsh() {
    let output = build_project().run("run --inspect").assert_exit_code(2);
    assert!(output.stderr.contains("--dsh"), "{output:?}");
}

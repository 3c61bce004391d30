//! The `dsh-sim explore` command. `unit/explore.rs` tests which failures it finds.

use std::path::Path;

use crate::{
    explore_project::create_project,
    project::{CommandOutput, Project},
};

#[test]
fn a_failure_becomes_a_file_that_run_fails() {
    let project = create_project("[]");
    let output = project.run("explore split-output.yaml --runs 90 --seed 1 --out found").assert_exit_code(1);
    let file = output.stdout.lines().find_map(|line| line.strip_prefix("  dsh-sim run ")).unwrap();
    for expected_text in [
        "--> split-output.js:12",
        "shrunk from",
        "Not injected in any run: file error",
        "distinct traces",
        "Seed 1, 90 runs",
    ] {
        assert!(output.stdout.contains(expected_text), "{expected_text}\n{}", output.stdout);
    }
    assert!(output.stderr.contains("runs a second"));
    assert!(
        project.read(file).contains("plugins: [../split-output.js]\nprograms:\n  git: {"),
        "{}",
        project.read(file)
    );
    assert_eq!(
        project.run(&format!("run {file} --json")).assert_exit_code(1).parse_json()["runs"][0]["findings"][0]["rule"],
        "uncaught"
    );
}

#[test]
fn the_result_depends_on_the_seed_and_not_on_jobs() {
    let project = create_project("[]");
    let explore = |options| {
        project.run(&format!("explore split-output.yaml correct.yaml --runs 40 --json {options}")).parse_json()
    };
    let single_job_report = explore("--seed 5 --jobs 1");
    assert_eq!((&single_job_report["total"], &single_job_report["seed"]), (&80.into(), &5.into()));
    assert_eq!(single_job_report, explore("--seed 5 --jobs 3"));
    assert_ne!(single_job_report["fired"], explore("--seed 6")["fired"]);
}

#[test]
fn shards_partition_the_variations() {
    let project = create_project("[open: a, turn: {calls: [echo: {query: x}]}]");
    let get_counts = |shard: &str| {
        let json = project
            .run(&format!("explore correct.yaml --runs 41 --seed 1 --json --shard {shard}"))
            .assert_exit_code(0)
            .parse_json();
        [&json["total"], &json["fired"]["cancel"], &json["fired"]["kill"]].map(|count| count.as_u64().unwrap())
    };
    let (first_counts, second_counts) = (get_counts("1/2"), get_counts("2/2"));
    assert_eq!([0, 1, 2].map(|index| first_counts[index] + second_counts[index]), get_counts("1/1"));
    assert!(first_counts[0] >= 20 && second_counts[0] >= 20);
}

#[test]
fn time_limit_ends_exploration_and_the_seed_is_printed() {
    let project = create_project("[open: a, turn: {}]");
    let output = project.run("explore correct.yaml --time 200ms").assert_exit_code(0);
    assert!(
        output.stdout.contains("Seed ") && output.stdout.contains("kill, freeze, failed spawn"),
        "{}",
        output.stdout
    );
    assert!(!project.path("explored").exists());
}

#[test]
fn a_scenario_that_cannot_be_varied_does_not_pass() {
    let project = create_project("[open: a, turn: {}, expect: {ended: aborted}]");
    project.write("bad.yaml", "stpes: []");
    assert!(project.run("explore correct.yaml --runs 900").assert_exit_code(1).stdout.contains("so it was not varied"));
    assert!(project.run("explore bad.yaml").assert_exit_code(2).stderr.contains("did you mean `steps`?"));
    project.run("explore lost-update.yaml --runs 1 --host 0.2.1 --shard 2/2").assert_exit_code(2);
}

#[test]
fn shipped_plugins_pass_a_short_exploration() {
    let scenarios = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let project = Project::new(&[]);
    CommandOutput::capture(project.build_command("explore --runs 2 --seed 1 --host 0.2.1").arg(scenarios))
        .assert_exit_code(0);
}

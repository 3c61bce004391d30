//! `dsh-sim run` as a command: selection, exit codes, JSON, snapshots and the terminal.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rstest::rstest;

use crate::project::{CommandOutput, Project};

const EMPTY_PLUGIN: &str = "export function apply() {}\n";
const LEAKY_PLUGIN: &str = "export function apply() { setInterval(() => {}, 60000) }\n";

fn build_scenario(keys: &str) -> String {
    // Three hosts unless `keys` names others, so that a new host changes no count.
    let hosts = if keys.contains("hosts:") { "" } else { "hosts: ['<=0.2.3']\n" };
    format!("{hosts}{keys}\nsteps:\n  - open: {{session: a, cwd: .}}\n  - turn: {{say: hello}}\n")
}

fn create_project() -> Project {
    Project::new(&[
        ("quiet.js", EMPTY_PLUGIN),
        ("leaky.js", LEAKY_PLUGIN),
        (
            "unmodelled.js",
            "import { Worker } from 'node:worker_threads'\nexport function apply() { new Worker('w.js') }\n",
        ),
        ("scenarios/one.yaml", &build_scenario("plugins: [../quiet.js]\nsnapshot: false")),
        ("scenarios/two.yml", &build_scenario("hosts: [0.2.1]\nsnapshot: false")),
        ("scenarios/_part.yaml", "files: {a.txt: included only}\n"),
        ("leak.yaml", &build_scenario("plugins: [./leaky.js]\nsnapshot: false")),
        ("unmodelled.yaml", &build_scenario("plugins: [./unmodelled.js]\nsnapshot: false")),
        ("misspelt.yaml", "snapshot: false\nsteps: [open: a, turn: {calls: [raed: {}]}]"),
        ("bad.yaml", "stepz: []\n"),
        ("empty/notes.md", ""),
    ])
}

#[rstest]
#[case::default_directory("run", 0, "4 runs of 2 scenarios: 4 passed")]
#[case::failed("run leak.yaml", 1, "error[timer-leak]")]
#[case::unsupported("run unmodelled.yaml scenarios", 3, "worker_threads")]
#[case::failed_outranks_unsupported("run unmodelled.yaml leak.yaml", 1, "3 failed, 3 unsupported")]
#[case::bad_outranks_failed("run bad.yaml leak.yaml", 2, "error[timer-leak]")]
#[case::missing_path("run nowhere", 2, "cannot read nowhere")]
#[case::no_scenario("run empty", 2, "there is no scenario")]
#[case::no_host("run scenarios/two.yml --host 0.2.3", 2, "no scenario lists the host 0.2.3")]
#[case::unknown_host("run --host 0.9", 2, "0.1.0-rc.8, 0.2.1, 0.2.3")]
#[case::empty_shard("run --shard 3/3", 2, "fewer scenarios than shards")]
#[case::bad_shard("run --shard 0/2", 2, "I from 1 to N")]
#[case::no_jobs("run --jobs 0", 2, "--jobs")]
#[case::replaced("run leak.yaml --plugin leaky=quiet.js", 0, "3 passed")]
#[case::replaced_by_a_faulty_one("run --plugin quiet=./leaky.js", 1, "3 failed")]
#[case::replaced_by_no_plugin("run --plugin quiet=./empty", 1, "error[load-failed]")]
#[case::replaced_in_another_shard("run --plugin quiet=./leaky.js --shard 2/2", 0, "1 passed")]
#[case::misspelt_id("run --plugin quite=leaky.js", 2, "did you mean `quiet`?")]
#[case::missing_replacement("run --plugin quiet=./nowhere.js", 2, "nowhere.js")]
#[case::unwritable_report("run --junit quiet.js/report.xml", 2, "cannot write quiet.js/report.xml")]
#[case::report_over_a_scenario("run --html scenarios/one.yaml scenarios/two.yml", 2, "would replace a scenario")]
#[case::report_over_a_plugin("check --junit quiet.js leaky.js", 2, "would replace a scenario")]
#[case::report_path_is_a_directory("run --html scenarios", 2, "the report path is a directory")]
#[case::reports_over_each_other("run --html report --junit report", 2, "the same file")]
#[case::out_is_a_file("explore --out quiet.js/found", 2, "quiet.js is a file")]
#[case::new_out_is_no_scenario("new quiet.js --out found/", 2, "name a .yaml file")]
#[case::scenario_for_a_plugin("check leak.yaml", 2, "`dsh-sim run` runs scenarios")]
#[case::misspelt_tool("run misspelt.yaml", 1, "did you mean `read`?")]
#[case::schema("schema", 0, "\"$schema\"")]
#[case::completions("completions bash", 0, "--update")]
fn exit_code_and_message_match(#[case] arguments: &str, #[case] code: i32, #[case] expected_text: &str) {
    let CommandOutput { stdout, stderr, .. } = create_project().run(arguments).assert_exit_code(code);
    assert!(stdout.contains(expected_text) || stderr.contains(expected_text), "{stderr}{stdout}");
}

#[test]
fn hosts_and_shards_select_runs() {
    let project = create_project();
    assert_eq!(project.run("run --json --host 0.2.3 --host 0.2.1").get_run_fields("host"), ["0.2.1", "0.2.3", "0.2.1"]);
    let shards = [1, 2]
        .map(|shard_index| project.run(&format!("run --json --shard {shard_index}/2")).get_run_fields("scenario"));
    assert_eq!(shards.concat(), project.run("run --json").get_run_fields("scenario"));
}

#[test]
fn json_is_one_object_with_an_invalid_scenario() {
    let output = create_project().run("run --json --host 0.2.1 leak.yaml unmodelled.yaml bad.yaml").assert_exit_code(2);
    let mut report = output.parse_json();
    for run in report["runs"].as_array_mut().unwrap() {
        assert_eq!(run["digest"].take().as_str().unwrap().len(), 16);
    }
    insta::assert_snapshot!(format!("{report:#}"));
}

#[test]
fn a_snapshot_is_proposed_then_accepted_then_compared() {
    let project = Project::new(&[("scenarios/family/a.yaml", &build_scenario(""))]);
    let (snapshot, proposal) = (project.path("snapshots/family/a.snap"), project.path("snapshots/family/a.snap.new"));
    CommandOutput::capture(project.build_command("run").env("CI", "true")).assert_exit_code(1);
    assert!(!proposal.exists());
    project.run("run").assert_exit_code(1);
    assert!(proposal.exists() && !snapshot.exists());
    project.run("run --update").assert_exit_code(0);
    assert!(!proposal.exists() && snapshot.exists());
    project.run("run").assert_exit_code(0);
    project.write("scenarios/family/a.yaml", &build_scenario("").replace("hello", "goodbye"));
    assert_eq!(
        project.run("run --json").assert_exit_code(1).parse_json()["runs"][0]["findings"][0]["rule"],
        "snapshot"
    );
}

#[test]
fn another_implementation_neither_reads_nor_writes_snapshots() {
    let project = create_project();
    project.write("kept/a.yaml", &build_scenario("plugins: [../leaky.js]"));
    project.run("run kept --plugin leaky=quiet.js").assert_exit_code(0);
    project.run("run kept --plugin leaky=quiet.js --update").assert_exit_code(0);
    assert!(!project.path("kept/snapshots").exists());
}

#[test]
fn orphan_snapshots_are_reported_for_directory_arguments() {
    let files = ["scenarios/kept.yaml", "scenarios/old/gone.yaml", "scenarios/off.yaml"];
    let text = build_scenario("");
    let project = Project::new(&files.map(|file| (file, text.as_str())));
    project.run("run --update").assert_exit_code(0);
    std::fs::remove_dir_all(project.path("scenarios/old")).unwrap();
    project.write("scenarios/off.yaml", &build_scenario("snapshot: false"));
    let list_orphan_snapshots = |arguments| {
        let report = project.run(arguments).assert_exit_code(0).parse_json();
        let paths = report["orphans"].as_array().into_iter().flatten();
        paths.map(|path| path.as_str().unwrap().rsplit(['/', '\\']).next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(list_orphan_snapshots("run --json"), ["off.snap", "gone.snap"]);
    assert_eq!(list_orphan_snapshots("run --json --shard 1/2"), ["gone.snap"]);
    assert_eq!(list_orphan_snapshots("run --json scenarios/kept.yaml"), [""; 0]);
}

#[test]
fn colour_is_for_terminals_and_no_color_wins() {
    let project = create_project();
    let is_coloured = |variables: &[&str]| {
        let output = CommandOutput::capture(
            project.build_command("run leak.yaml").envs(variables.iter().map(|name| (name, "1"))),
        );
        output.stdout.contains('\u{1b}')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[rstest]
#[case("run leak.yaml --trace", 1)]
#[case("run --json", 0)]
#[case("schema", 0)]
#[case("completions zsh", 0)]
fn a_closed_stdout_changes_nothing_else(#[case] arguments: &str, #[case] code: i32) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        CommandOutput::capture(create_project().build_command(arguments).stdout(writer)).assert_exit_code(code).stderr,
        ""
    );
}

#[test]
fn watch_reruns_when_a_plugin_or_a_scenario_changes() {
    struct KillOnDrop(std::process::Child);
    impl Drop for KillOnDrop {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
    let project = create_project();
    let mut watcher =
        KillOnDrop(project.build_command("run --watch").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(watcher.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut wait_for_line =
        |summary: &str| assert_eq!(lines.find(|line| line.contains(" runs of ")).as_deref(), Some(summary));
    wait_for_line("4 runs of 2 scenarios: 4 passed");
    project.write("quiet.js", LEAKY_PLUGIN);
    wait_for_line("4 runs of 2 scenarios: 1 passed, 3 failed");
    project.write("scenarios/three.yaml", &build_scenario("snapshot: false"));
    wait_for_line("7 runs of 3 scenarios: 4 passed, 3 failed");
}

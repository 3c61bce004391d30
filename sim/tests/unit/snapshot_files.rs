//! The snapshot files of scenarios, in temporary directories.

use std::{fs, path::PathBuf};

use crate::{
    hosts::HostVersion::{self, Rc8, V021, V023, V040},
    verdict::{
        Status,
        snapshot::{HostTrace, Mode, get_snapshot_path, review_snapshot},
    },
};
use tempfile::TempDir;

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn read(&self, suffix: &str) -> Option<String> {
        fs::read_to_string(self.path(&format!("snapshots/family/one.snap{suffix}"))).ok()
    }

    /// The hosts whose snapshot fails.
    fn review_with_status(
        &self,
        status: Status,
        hosts: &[HostVersion],
        runs: &[(HostVersion, &str)],
        mode: Mode,
    ) -> Vec<HostVersion> {
        let runs: Vec<_> = runs
            .iter()
            .map(|&(host, text)| HostTrace { host, status, text, get_format_1_text: &|| "0ms old".into() })
            .collect();
        let review = review_snapshot(&self.path("scenarios/family/one.yaml"), hosts, &runs, mode).unwrap();
        review.findings.into_iter().map(|(host, _)| host).collect()
    }

    fn review(&self, runs: &[(HostVersion, &str)], mode: Mode) -> Vec<HostVersion> {
        self.review_with_status(Status::Passed, &HostVersion::ALL, runs, mode)
    }

    fn with_accepted_snapshot() -> Self {
        let project = Self::new();
        assert_eq!(project.review(RUNS, Mode::Update), []);
        project
    }
}

const RUNS: &[(HostVersion, &str)] = &[(Rc8, "0ms same\n"), (V021, "0ms other\n"), (V023, "0ms same\n")];
const FILE: &str = "---\nsource: scenarios/family/one.yaml\ninfo:\n  format: 2\n---\n## 0.1.0-rc.8, 0.2.3\n0ms same\n\n## 0.2.1\n0ms other\n";

#[test]
fn a_missing_snapshot_fails_and_is_proposed_only_outside_ci() {
    let project = Project::new();
    assert_eq!(project.review(RUNS, Mode::Compare), [Rc8, V021, V023]);
    assert!(!project.path("snapshots").exists());
    assert_eq!(project.review(RUNS, Mode::Propose), [Rc8, V021, V023]);
    assert_eq!((project.read(""), project.read(".new")), (None, Some(FILE.into())));
    assert_eq!(project.review(RUNS, Mode::Update), []);
    assert_eq!((project.read(""), project.read(".new")), (Some(FILE.into()), None));
    assert_eq!(fs::read_dir(project.path("snapshots/family")).unwrap().count(), 1);
}

#[test]
fn a_host_without_a_section_passes_until_an_update_adds_it() {
    let project = Project::with_accepted_snapshot();
    let runs = [RUNS, &[(V040, "0ms new\n")]].concat();
    for mode in [Mode::Compare, Mode::Propose] {
        assert_eq!(project.review(&runs, mode), []);
        assert_eq!((project.read(""), project.read(".new")), (Some(FILE.into()), None));
    }
    project.review(&runs, Mode::Update);
    assert_eq!(project.read(""), Some(format!("{FILE}\n## 0.4.0\n0ms new\n")));
    assert_eq!(project.review(&[(V040, "0ms changed\n")], Mode::Compare), [V040]);
}

#[test]
fn an_update_of_one_host_leaves_the_other_sections_in_format_1() {
    let project = Project::with_accepted_snapshot();
    fs::write(project.path("snapshots/family/one.snap"), "---\nsource: x\n---\n## 0.1.0-rc.8, 0.2.1\n0ms old\n")
        .unwrap();
    assert_eq!((project.review(RUNS, Mode::Propose), project.read(".new")), (vec![], None));
    project.review(&RUNS[..1], Mode::Update);
    assert!(project.read("").unwrap().ends_with("## 0.1.0-rc.8\n0ms same\n\n## 0.2.1 (format 1)\n0ms old\n"));
    assert_eq!(project.review(RUNS, Mode::Compare), []);
    assert_eq!(project.review(&[(Rc8, "0ms old\n")], Mode::Compare), [Rc8]);
}

#[test]
fn hosts_that_did_not_run_keep_their_sections() {
    let project = Project::with_accepted_snapshot();
    assert_eq!(project.review(&RUNS[2..], Mode::Compare), []);
    assert_eq!(project.review(&[(V023, "0ms other\n")], Mode::Compare), [V023]);
    project.review(&[(V023, "0ms other\n")], Mode::Update);
    assert!(project.read("").unwrap().ends_with("## 0.1.0-rc.8\n0ms same\n\n## 0.2.1, 0.2.3\n0ms other\n"));
}

#[test]
fn a_proposal_lasts_until_its_own_host_matches_again() {
    let project = Project::with_accepted_snapshot();
    project.review(&[(V021, "0ms new\n")], Mode::Propose);
    assert_eq!(project.review(&RUNS[..1], Mode::Propose), []);
    assert_eq!(project.read(".new"), Some(FILE.replace("other", "new")));
    project.review(RUNS, Mode::Propose);
    assert_eq!(project.read(".new"), None);
}

#[test]
fn a_section_of_a_host_that_left_the_scenario_is_a_change() {
    let project = Project::with_accepted_snapshot();
    assert_eq!(project.review_with_status(Status::Passed, &[Rc8, V021], &RUNS[..2], Mode::Compare), [Rc8]);
    project.review_with_status(Status::Passed, &[Rc8, V021], &RUNS[..2], Mode::Update);
    assert_eq!(project.read(""), Some(FILE.replace(", 0.2.3", "")));
}

#[test]
fn failed_and_unsupported_runs_are_never_accepted() {
    let project = Project::with_accepted_snapshot();
    let changed = [(Rc8, "0ms broken\n")];
    for status in [Status::Failed, Status::Unsupported] {
        project.review_with_status(status, &HostVersion::ALL, &changed, Mode::Update);
        assert_eq!(project.read(""), Some(FILE.into()));
    }
    assert_eq!(project.review_with_status(Status::Unsupported, &HostVersion::ALL, &changed, Mode::Propose), []);
}

#[test]
fn line_ends_and_metadata_do_not_matter() {
    let project = Project::with_accepted_snapshot();
    let crlf_snapshot = FILE.replace("source: ", "assertion_line: 1\nsource: old/").replace('\n', "\r\n");
    fs::write(project.path("snapshots/family/one.snap"), format!("\u{feff}{crlf_snapshot}\r\n")).unwrap();
    assert_eq!(project.review(RUNS, Mode::Compare), []);
}

#[test]
fn scenarios_of_one_stem_never_share_a_snapshot() {
    let project = Project::new();
    let pairs = [
        ("scenarios/a.yaml", "snapshots/a.snap"),
        ("scenarios/a.yml", "snapshots/a.yml~.snap"),
        ("scenarios/a.yml.yaml", "snapshots/a.yml.snap"),
        ("scenarios/b.yml", "snapshots/b.snap"),
        ("scenarios/f/a.yaml", "snapshots/f/a.snap"),
        ("scenarios/f/../c.yaml", "snapshots/c.snap"),
        ("a.yaml", "snapshots/a~top.snap"),
        ("tests/a.yaml", "tests/snapshots/a.snap"),
    ];
    for (scenario, _) in pairs {
        fs::create_dir_all(project.path(scenario).parent().unwrap()).unwrap();
        fs::write(project.path(scenario), "").unwrap();
    }
    let root = project.0.path().canonicalize().unwrap();
    for (scenario, snapshot) in pairs {
        assert_eq!(get_snapshot_path(&root.join(scenario)), root.join(snapshot));
    }
}

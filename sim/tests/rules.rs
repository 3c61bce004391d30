//! Each rule fires on its fixture, at the line marked `// fault`, and not on the plugin's fixed variant.

use std::{
    assert_matches, fs,
    path::{Path, PathBuf},
};

use dsh_sim::{
    run::{on_large_stack, simulate},
    scenario::{self, Rule},
    verdict::{Status, Verdict, judge},
    version::HostVersion,
};
use rstest::rstest;
use serde_json::json;

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("sim/tests/fixtures").join(name)
}

fn judge_fixture(file: &str, is_fixed: bool) -> Vec<Verdict> {
    let mut scenario = scenario::load(&get_fixture_path(file)).unwrap();
    scenario.plugins[0].config = Some(json!({"isFixed": is_fixed}));
    assert!(!scenario.hosts.is_empty(), "{file} admits no modelled host");
    let verdict = |&host| judge(&scenario, host, &simulate(&scenario, host, 0));
    on_large_stack(|| scenario.hosts.iter().map(verdict).collect())
}

/// The line that the fixture marks as its fault, if any.
pub fn find_marked_line(file: &str) -> Option<u32> {
    let source = fs::read_to_string(get_fixture_path(file)).unwrap();
    source.lines().position(|line| line.ends_with("// fault")).map(|index| index as u32 + 1)
}

#[rstest]
fn rule_fires_on_its_fixture_and_not_on_the_fixed_variant(#[files("sim/tests/fixtures/rules/*.yaml")] path: PathBuf) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    let rule = *Rule::ALL.iter().find(|rule| rule.name() == name).unwrap();
    for Verdict { findings, .. } in judge_fixture(&format!("rules/{name}.yaml"), false) {
        assert_eq!(findings.first().map(|finding| finding.rule), Some(rule), "{findings:#?}");
        let line = findings[0].stack.first().map(|site| site.line);
        assert_eq!(line, find_marked_line(&format!("rules/{name}.js")), "{findings:#?}");
        assert!(findings[1..].iter().all(|finding| finding.rule == Rule::TurnFailed), "{findings:#?}");
    }
    for verdict in judge_fixture(&format!("rules/{name}.yaml"), true) {
        assert_eq!(verdict.status(), Status::Passed, "{verdict:#?}");
    }
}

#[test]
fn every_rule_has_a_fixture_and_a_section() {
    let manual = include_str!("../../docs/rules.md");
    for rule in Rule::ALL.iter().filter(|rule| !matches!(rule, Rule::Expect | Rule::Snapshot | Rule::Conform)) {
        // No scenario can break `package-invalid`: its tests are in `package.rs`.
        assert!(*rule == Rule::PackageInvalid || get_fixture_path(&format!("rules/{rule}.yaml")).is_file(), "{rule}");
        assert!(manual.lines().any(|line| line == format!("## {rule}")), "{rule}");
    }
}

#[rstest]
fn rules_distinguish_similar_cases(#[files("sim/tests/fixtures/close-cases/*.yaml")] path: PathBuf) {
    for verdict in judge_fixture(&format!("close-cases/{}", path.file_name().unwrap().display()), false) {
        assert_eq!(verdict.status(), Status::Passed, "{verdict:#?}");
    }
}

#[test]
fn a_disposer_that_cordis_drops_is_a_note() {
    for Verdict { notes, .. } in judge_fixture("close-cases/dropped-disposer.yaml", false) {
        assert_matches!(&notes[..], [note] if note.text.contains("drops the disposer"));
    }
}

#[test]
fn a_harmless_probe_is_a_note() {
    for Verdict { notes, .. } in judge_fixture("rules/removed-api.yaml", true) {
        assert_matches!(&notes[..], [note] if note.text.contains("session.events"));
    }
}

#[test]
fn scenario_detects_a_write_to_the_host_working_directory() {
    for Verdict { findings, .. } in judge_fixture("check/host-directory.yaml", false) {
        assert!(findings.iter().any(|finding| finding.to_string().contains("wrote /host/note.txt")), "{findings:#?}");
    }
    assert!(judge_fixture("check/host-directory.yaml", true).iter().all(|verdict| verdict.status() == Status::Passed));
}
#[rstest]
#[case::one_session_that_is_never_idle(1, u32::MAX, Some(Rule::Hang))]
#[case::many_sessions_that_are_each_steered_twice(400, 2, None)]
fn endless_turn_is_distinguished_from_many_short_turns(
    #[case] session_count: u32,
    #[case] steer_count: u32,
    #[case] rule: Option<Rule>,
) {
    let join_steps = |step: fn(u32) -> String| (0..session_count).map(step).collect::<Vec<_>>().join(", ");
    let text = format!(
        "plugins: [{{path: steering.js, config: {{times: {steer_count}}}}}]\nsteps: [{}, together: [{}]]",
        join_steps(|n| format!("open: s{n}")),
        join_steps(|n| format!("[turn: {{session: s{n}}}]")),
    );
    let (scenario, host) =
        (scenario::parse(&text, &get_fixture_path("close-cases/any.yaml")).unwrap(), HostVersion::REAL);
    let verdict = on_large_stack(|| judge(&scenario, host, &simulate(&scenario, host, 0)));
    assert_eq!(verdict.findings.first().map(|finding| finding.rule), rule, "{verdict:#?}");
}

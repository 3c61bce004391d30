//! Exploration finds each injected race, and reports no false positive.

use std::path::Path;

use rstest::rstest;

use super::{
    explore_project::create_project,
    races::{MAX_STEPS, RACES, Race},
};
use crate::{
    explore::{self, Baseline, FaultKind},
    harness,
    hosts::HostVersion,
    runner::{Case, on_large_stack},
    scenario::{self, Rule, Scenario},
    verdict::Finding,
};

#[rstest]
fn injected_race_is_found_and_shrunk_and_its_fixed_variant_passes(#[values(0, 1, 2, 3)] shard_index: usize) {
    for (name, _) in RACES.into_iter().skip(shard_index).step_by(4) {
        on_large_stack(|| {
            let race = Race::new(name);
            let found = race.find_and_shrink(1).expect(name);
            let steps = found.shrunk.iter_steps().count();
            assert!(
                steps <= MAX_STEPS.min(found.original_step_count),
                "{name}: {steps} steps, found in run {}",
                found.runs
            );
            assert!(race.is_passed_by_fixed_variant(&found.shrunk), "{name}");
            assert_eq!(race.find_false_positives(1, 30), [""; 0], "{name}");
        });
    }
}

#[rstest]
#[case::a_timeout_fired("[open: a, turn: {calls: [quick]}, expect: {results: {1: on time}, elapsed: 20ms}]")]
#[case::timed_steps_were_reordered(
    "[open: a, together: [[turn: {calls: [echo: {query: x}]}], [wait: 10ms, cancel: a]], expect: {ended: aborted}]"
)]
#[case::another_session_finished_last(
    "[open: a, open: b, together: [[turn: {session: a, calls: [echo: {query: x}]}], [turn: {session: b, calls: [glob: {pattern: y}]}]], \
     expect: {results: {1: {is: x, lacks: No files}}}]"
)]
#[case::a_call_needs_an_earlier_one(
    "[open: a, turn: {calls: [read: {file_path: /ws/app/notes.txt}, keep: {query: x}]}, turn: {calls: [recall]}]"
)]
#[case::a_call_cannot_be_repeated(
    "[open: a, turn: {calls: [keep: {query: x}]}, turn: {calls: [read: {file_path: /ws/app/notes.txt}, forget]}]"
)]
fn valid_difference_is_not_a_failure(#[case] steps: &str) {
    let project = create_project(steps);
    project.write("baseline.yaml", &format!("{}\nsnapshot: false\nhosts: [0.2.1]", project.read("correct.yaml")));
    assert_eq!(harness::test(project.path("baseline.yaml")), Ok(()));
    let scenario = scenario::load(&project.path("correct.yaml")).unwrap();
    let found = on_large_stack(|| explore::find_failures(&scenario, HostVersion::V021, 120, &FaultKind::ALL));
    assert_eq!(found.iter().map(|shrunk| scenario::to_yaml(shrunk, Path::new("/"))).collect::<Vec<_>>(), [""; 0]);
}

/// Explores `steps` on `fixtures/verdicts/explored.js`, and returns the shrunk scenarios and their first findings.
fn explore_steps(steps: &str, kinds: &[FaultKind], is_fixed: bool) -> Vec<(String, Finding)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("sim/tests/fixtures/verdicts/generated.yaml");
    let text = format!(
        "plugins: [{{path: explored.js, config: {{isFixed: {is_fixed}}}}}]\nfiles: {{app/a.txt: text}}\n\
         programs: {{build: {{takes: 400ms}}}}\nsteps: [open: {{session: a, cwd: app}}, {steps}]"
    );
    let (scenario, host) = (scenario::parse(&text, &path).unwrap(), HostVersion::Rc8);
    let replay = |shrunk: &Scenario| {
        let yaml = scenario::to_yaml(shrunk, path.parent().unwrap());
        let mut case = Case::run_on_hosts("shrunk", &scenario::parse(&yaml, &path).unwrap(), &[host], false);
        (yaml, case.runs[0].verdict.findings.remove(0))
    };
    on_large_stack(|| {
        assert!(Baseline::run(&scenario, host).is_ok(), "the baseline run fails");
        explore::find_failures(&scenario, host, 40, kinds).iter().map(replay).collect()
    })
}

#[rstest]
#[case::log_count("turn: {calls: [report]}, expect: {logs: {has: secret, count: 0}}", &[FaultKind::FileError], "logs")]
#[case::log_lacks("turn: {calls: [report]}, expect: {logs: {lacks: secret}}", &[FaultKind::FileError], "logs")]
#[case::written("turn: {calls: [report]}, expect: {written: []}", &[FaultKind::FileError], "written")]
#[case::absent("turn: {calls: [report]}, expect: {files: {~/dump.txt: {absent: true}}}", &[FaultKind::FileError], "absent")]
#[case::read_during_write("turn: {calls: [save]}, expect: {results: {1: complete}}", &[], "splitWrites")]
#[case::reordered_turns(
    "open: b, together: [[turn: {session: a, calls: [increment]}], [wait: 600ms, turn: {session: b, calls: [increment]}]], \
     turn: {session: a, calls: [count]}, expect: {results: {1: '2'}}",
    &[],
    "together"
)]
#[case::frozen_child("turn: {calls: [build]}, turn: {calls: [build]}", &[FaultKind::Freeze], "cancel")]
#[case::spawned_after_reload("turn: {calls: [prepare]}, turn: {calls: [lookup]}, expect: {spawned: {build: 0}}", &[FaultKind::Reload], "spawned")]
#[case::warning_after_reload("turn: {calls: [prepare]}, turn: {calls: [lookup]}, turn: {calls: [lookup]}, turn: {calls: [lookup]}, \
     expect: {logs: {level: warn, count: 0}}", &[FaultKind::Reload], "logs")]
fn a_fault_is_found_and_its_fixed_variant_passes(
    #[case] steps: &str,
    #[case] kinds: &[FaultKind],
    #[case] shrunk_part: &str,
) {
    let found = explore_steps(steps, kinds, false);
    assert!(found.iter().any(|(yaml, _)| yaml.contains(shrunk_part)), "{found:#?}");
    assert!(found.iter().all(|(_, finding)| finding.rule != Rule::NoEffect), "{found:#?}");
    assert_eq!(explore_steps(steps, kinds, true), []);
}

#[test]
fn no_error_may_be_logged_under_a_fault() {
    let steps = "turn: {calls: [report]}, expect: {logs: {level: error, count: 0}}";
    assert_eq!(explore_steps(steps, &[FaultKind::FileError], true).len(), 1);
}

#[test]
fn a_command_that_waits_for_a_frozen_child_is_no_hang() {
    assert_eq!(explore_steps("command: /build, command: /build", &[FaultKind::Freeze], true), []);
}

#[test]
fn each_call_that_does_not_recover_is_its_own_failure() {
    let found = explore_steps("turn: {calls: [first, second]}", &[FaultKind::FileError], false);
    let tools: Vec<_> =
        found.iter().map(|(yaml, finding)| (finding.rule, yaml.contains("first"), yaml.contains("second"))).collect();
    assert_eq!(tools, [(Rule::NotRecovered, true, false), (Rule::NotRecovered, false, true)]);
}

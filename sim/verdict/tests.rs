//! The verdict on traces that are written by hand, so that no host is involved.

use std::{assert_matches, path::Path};

use rstest::rstest;

use super::*;
use crate::hosts::HostVersion;
use crate::{
    scenario,
    trace::{Attribution, Entry, Event, Failure, Level, Millis, Observation, SourceLocation, Speaker, ToolSchema},
};

const SETUP_YAML: &str = "programs: {git: {}}\nsteps:\n  - open: {session: a}\n  - open: {session: b}\n";
/// The number of the first step after [`SETUP_YAML`].
const FIRST_STEP_INDEX: u32 = 2;

fn evaluate_events(yaml: &str, events: Vec<(Millis, Event)>) -> Verdict {
    let scenario = scenario::parse(&format!("{SETUP_YAML}{yaml}"), Path::new("test.yaml")).unwrap();
    let entries = events.into_iter().map(|(at, event)| Entry { at, event }).collect();
    judge(&scenario, HostVersion::V021, &Trace { entries })
}

fn messages(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(|finding| format!("{}: {finding}", finding.rule)).collect()
}

/// Two overlapping calls, of which the first spills and the second fails.
fn build_turn_events() -> Vec<(Millis, Event)> {
    let a = || "a".into();
    let called = |call| Event::Called { session: a(), call, tool: "grep".into(), arguments: "{}".into() };
    let result =
        |call, text: &str| Event::Result { session: a(), call, is_error: call == 2, code: None, text: text.into() };
    let tools = [ToolSchema { name: "grep".into(), json: r#"{"pattern"}"#.into() }];
    vec![
        (5, Event::TurnStarted { session: a(), turn: 1 }),
        (5, Event::Message { session: a(), from: Speaker::User, text: "hello".into() }),
        (5, Event::Request { session: a(), tools: tools.into(), prompt: "first".into() }),
        (5, called(1)),
        (5, Event::Dispatched { session: a(), call: 1 }),
        (5, called(2)),
        (5, Event::Dispatched { session: a(), call: 2 }),
        (5, Event::Spawned { process: 1, program: "git".into(), args: Vec::new(), cwd: "/ws".into() }),
        (15, Event::Exited { process: 1, code: Some(0), signal: None }),
        (15, Event::Settled { session: a(), call: 2 }),
        (35, Event::Settled { session: a(), call: 1 }),
        (35, Event::Spilled { session: a(), call: 1, name: "all.txt".into(), content: "everything".into() }),
        (35, result(1, "found")),
        (35, result(2, "broken")),
        (35, Event::Log { plugin: "p".into(), level: Level::Warn, text: "slow".into() }),
        (35, Event::Registered { attribution: Attribution::default(), kind: "route".into(), name: "/x".into() }),
        (35, Event::Wrote { plugin: "p".into(), path: "/ws/out/log".into() }),
        (35, Event::Request { session: a(), tools: [].into(), prompt: "last".into() }),
        (35, Event::Message { session: a(), from: Speaker::Model, text: "done".into() }),
        (35, Event::TurnEnded { session: a(), reason: "completed".into(), detail: None }),
    ]
}

fn build_expect_event(step: u32) -> (Millis, Event) {
    (40, Event::ExpectReached { step, files: vec![("f".into(), None)] })
}

fn evaluate_expectation(expect: &str, mut events: Vec<(Millis, Event)>) -> Verdict {
    events.push(build_expect_event(FIRST_STEP_INDEX + 1));
    evaluate_events(
        &format!("  - turn: {{session: a, calls: [grep: {{}}, grep: {{}}]}}\n  - expect: {{{expect}}}\n"),
        events,
    )
}

#[rstest]
#[case("order: C1 C2 R1 R2!", "order: C1 C2 R1 R2", "expected C1 C2 R1 R2; actual: C1 C2 R1 R2!")]
#[case("peak: 2", "peak: 1", "expected 1; actual: 2")]
#[case("elapsed: 30ms", "elapsed: {max: 29ms}", "expected at most 29ms; actual: 30ms")]
#[case("ended: completed", "ended: aborted", "expected aborted; actual: completed")]
#[case("offered: {has: [grep]}", "offered: {lacks: [grep]}", "expected a request without grep; actual: grep")]
#[case("offered: {lacks: [grep], request: 2}", "offered: {lacks: [grep], request: 3}", "the turn made 2 requests")]
#[case("offered: {schema: {grep: {has: pattern}}}", "offered: {schema: {glob: {lacks: x}}}", "had only grep")]
#[case("prompt: {is: last}", "prompt: {has: first}", r#"expected text that has "first"; actual: "last""#)]
#[case("messages: {has: [hello, found]}", "messages: {has: done}", "\"hello\nfound\nbroken\"")]
#[case("results: {2: {error: true}}", "results: {2: {error: false}}", r#"a success; actual: an error, "broken""#)]
#[case("results: {1: {matches: ^f}}", "results: {1: {matches: ^o}}", "matches /^o/")]
#[case("spilled: [all.txt: {has: every}]", "spilled: []", "expected no spill files; actual: all.txt")]
#[case("spilled: [all.txt]", "spilled: [all.txt: {lacks: every}]", "`spilled.all.txt`")]
#[case("asked: 0", "asked: 1", "expected 1; actual: 0")]
#[case("processes: {git: 0}", "processes: {git: 1}", "expected 1; actual: 0")]
#[case("spawned: {git: 1}", "spawned: {git: 0}", "expected 0; actual: 1")]
#[case("logs: {level: warn, count: 1}", "logs: {level: error}", r#"actual: 0, out of warn "slow""#)]
#[case("files: {f: {absent: true}}", "files: {f: {lacks: x}}", "actual: no such file")]
#[case("written: [out/*]", "written: []", "expected no writes; actual: p wrote /ws/out/log")]
#[case("session: a, turns: 1", "session: a, turns: 2", "expected 2; actual: 1")]
#[case("registered: [route /x]", "registered: [tool /x]", "expected tool /x; actual: route /x")]
#[case("recovered: [1]", "recovered: [2]", "not-recovered: call 2 still fails")]
fn expectation_passes_or_reports_the_mismatch(
    #[case] passing: &str,
    #[case] failing: &str,
    #[case] expected_message: &str,
) {
    assert_eq!(evaluate_expectation(passing, build_turn_events()), Verdict::default());
    let failed = evaluate_expectation(failing, build_turn_events()).findings;
    assert_matches!(&messages(&failed)[..], [message] if message.contains(expected_message));
    assert_eq!(failed[0].place.line, 6);
}

#[rstest]
fn missing_value_fails_the_assertion(
    #[values(
        "peak: 0",
        "asked: 0",
        "elapsed: {max: 1s}",
        "offered: {lacks: [x]}",
        "prompt: {lacks: x}",
        "messages: {lacks: x}",
        "results: {1: {lacks: x}}",
        "spilled: []",
        "command: {lacks: x}"
    )]
    expect: &str,
) {
    assert_eq!(evaluate_expectation(expect, Vec::new()).status(), Status::Failed);
}

#[test]
fn an_optional_result_may_be_missing_but_not_wrong() {
    let expect = "results: {1: {lacks: found, optional: true}}";
    assert_eq!(evaluate_expectation(expect, Vec::new()).status(), Status::Passed);
    assert_eq!(evaluate_expectation(expect, build_turn_events()).status(), Status::Failed);
}

#[test]
fn each_expect_sees_only_what_came_before_it() {
    let yaml = "  - expect: {logs: {has: slow, count: 0}}\n  - expect: {logs: {has: slow, count: 1}}\n  \
                - expect: {logs: {has: slow, count: 2}}\n";
    let events = [
        vec![build_expect_event(FIRST_STEP_INDEX)],
        build_turn_events(),
        vec![build_expect_event(FIRST_STEP_INDEX + 1)],
        build_turn_events(),
        vec![build_expect_event(FIRST_STEP_INDEX + 2)],
    ];
    assert_eq!(evaluate_events(yaml, events.concat()), Verdict::default());
}

fn observation(at: Millis, observation: Observation) -> (Millis, Event) {
    let attribution =
        Attribution { plugin: Some("p".into()), site: Some(SourceLocation { file: "index.js".into(), line: 7 }) };
    (at, Event::Observation { attribution, observation })
}

fn failure(message: &str) -> Failure {
    Failure { message: message.into(), ..Failure::default() }
}

fn build_interval_leak_event() -> (Millis, Event) {
    observation(0, Observation::TimerLeft { delay: 300_000, repeats: true, unref: false })
}

#[test]
fn repeats_of_a_finding_are_counted() {
    let found = evaluate_events("", vec![build_interval_leak_event(), build_interval_leak_event()]).findings;
    assert_eq!(messages(&found), ["timer-leak: p (index.js:7): a 5m interval is still set after the unload"]);
    assert_eq!(found[0].times, 2);
}

#[rstest]
#[case("findings: [timer-leak]", true, Status::Passed)]
#[case("findings: [timer-leak]", false, Status::Failed)]
#[case("findings: [{rule: timer-leak, has: 'index.js:7'}]", true, Status::Passed)]
#[case("findings: [{rule: timer-leak, has: 9m}]", true, Status::Failed)]
#[case("findings: [{rule: timer-leak, hosts: [0.2.3]}]", true, Status::Failed)]
#[case("findings: [{rule: timer-leak, hosts: [0.2.3]}]", false, Status::Passed)]
#[case("allow: [timer-leak]", true, Status::Passed)]
#[case("allow: [timer-leak]", false, Status::Passed)]
#[case("allow: [process-leak]", true, Status::Failed)]
fn findings_must_fire_and_allowed_ones_may(#[case] yaml: &str, #[case] leaks: bool, #[case] status: Status) {
    assert_eq!(evaluate_events(yaml, leaks.then(build_interval_leak_event).into_iter().collect()).status(), status);
}

#[rstest]
#[case("findings: [load-failed]", Status::Passed)]
#[case("allow: [load-failed]", Status::Failed)]
fn only_a_required_stop_skips_later_expectations(#[case] yaml: &str, #[case] status: Status) {
    let events = vec![observation(0, Observation::LoadFailed { error: failure("no") })];
    assert_eq!(evaluate_events(&format!("  - expect: {{spawned: {{git: 0}}}}\n{yaml}"), events).status(), status);
}

#[test]
fn an_unsupported_api_neither_passes_nor_hides_a_failure() {
    let unsupported = || observation(0, Observation::Unsupported { api: "node:vm".into() });
    let yaml = "  - expect: {spawned: {git: 1}}\nfindings: [hang]";
    assert_eq!(evaluate_events(yaml, vec![unsupported()]).status(), Status::Unsupported);
    assert_eq!(evaluate_events(yaml, vec![build_interval_leak_event(), unsupported()]).status(), Status::Failed);
}

#[rstest]
#[case(0, "no events", &[Rule::RemovedApi, Rule::TurnFailed])]
#[case(9, "cannot read property 'at' of undefined", &[Rule::RemovedApi, Rule::TurnFailed])]
#[case(9, "disk full", &[Rule::TurnFailed])]
fn failure_is_attributed_to_a_removed_member(#[case] at: Millis, #[case] message: &str, #[case] rules: &[Rule]) {
    let read = observation(0, Observation::RemovedRead { member: "session.events".into() });
    let events = vec![read, observation(at, Observation::TurnFailed { session: "a".into(), error: failure(message) })];
    let found = evaluate_events("", events.clone());
    assert_eq!(found.findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), rules);
    assert_eq!(found.notes.len(), usize::from(rules.len() == 1));
    assert_eq!(evaluate_events("allow: [removed-api]", events).status() == Status::Passed, rules.len() == 2);
}

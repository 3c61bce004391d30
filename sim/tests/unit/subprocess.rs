//! `ctx.subprocess` against `fixtures/like-node/subprocess.out`, which the real service printed.

use std::{path::Path, thread};

use crate::{engine, hosts::HostVersion, model, scenario, trace::Observation};

use super::engine_only;

const RECORDED_OUTPUT: &str = include_str!("../fixtures/like-node/subprocess.out");

fn capture_output_on(version: HostVersion) -> String {
    let scenario = scenario::load(Path::new("sim/tests/fixtures/like-node/subprocess.yaml")).unwrap();
    let run_model = move || engine_only::collect_output(model::simulate(&scenario, version, 0));
    let output = thread::Builder::new().stack_size(engine::STACK_BYTES).spawn(run_model).unwrap().join().unwrap();
    let is_pid_read = |observation: &Observation| {
        version != HostVersion::REAL && *observation == Observation::RemovedRead { member: "handle.pid".into() }
    };
    // The fixture sets variables, to show which of them a child inherits.
    let is_variable_patch = |observation: &Observation| matches!(observation, Observation::PatchLeft { what } if what.contains("process.env."));
    let is_expected = |(_, observation): &(_, Observation)| is_pid_read(observation) || is_variable_patch(observation);
    assert!(output.observations.iter().all(is_expected), "{:#?}", output.observations);
    output.text
}

#[test]
fn the_model_prints_what_the_real_service_does() {
    assert_eq!(
        capture_output_on(HostVersion::REAL).lines().collect::<Vec<_>>(),
        RECORDED_OUTPUT.lines().collect::<Vec<_>>()
    );
}

#[test]
fn later_hosts_drop_the_pid_and_then_add_error_codes() {
    let outputs_by_host = [HostVersion::Rc8, HostVersion::V021, HostVersion::V023].map(capture_output_on).map(|text| {
        let codes = ["SubprocessError SUBPROCESS_INVALID_ARGV", "NotFoundError SUBPROCESS_EXECUTABLE_NOT_FOUND"];
        (text.contains("[-1,true"), codes.map(|code| text.contains(code)))
    });
    assert_eq!(outputs_by_host, [(true, [false; 2]), (false, [false; 2]), (false, [true; 2])]);
}

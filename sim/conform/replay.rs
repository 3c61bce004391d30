//! Compares the model with the recordings of a real DSH.

use std::io;

use super::{ConformCase, HostResult, Recordings, build_case, compare};
use crate::{
    hosts::HostId,
    runner::{Case, Run},
    scenario::Scenario,
    verdict::{Note, Verdict},
};

const MISSING_RECORDING_MESSAGE: &str = "a scenario without a recording; make one with `conform --record`";
const STALE_RECORDING_MESSAGE: &str =
    "a stale recording: the scenario or a plugin has changed; replace it with `conform --record`";

/// Compares `model`, the model's result for `scenario`, with the recording of `subject`. A missing or stale recording
/// makes the run unsupported.
pub fn compare_with_recording(
    subject: &ConformCase,
    scenario: &Scenario,
    model: HostResult,
    recordings: &mut Recordings,
) -> io::Result<Case> {
    let (version, digest) = (recordings.version, model.digest);
    let build_unsupported_run = |text: &str| {
        let unsupported = Some(Note { plugin: None, site: None, text: text.into() });
        let verdict = Verdict { unsupported, ..Verdict::default() };
        Run::new(HostId::Real(version), digest, verdict, None)
    };
    let run = match recordings.find_recording(&subject.get_recording_key())? {
        None => build_unsupported_run(MISSING_RECORDING_MESSAGE),
        Some(recording) if recording.fingerprint != subject.compute_fingerprint(scenario) => {
            build_unsupported_run(STALE_RECORDING_MESSAGE)
        }
        Some(recording) => compare(model, Some(recording.to_host_result()), version),
    };
    Ok(build_case(subject, scenario, run))
}

//! The model agrees with the committed recordings of each real DSH. `docs/fidelity.md` says how to replace them.

use std::path::Path;

use rstest::rstest;

use crate::{
    conform::{ConformCase, ModelJob, Recordings, compare_with_recording, write_probe},
    hosts::{Feature, HostVersion, tests::with_inverted_feature},
    real::UNSUPPORTED_PREFIX,
    runner::{Job, discover_scenarios, on_large_stack},
    verdict::{Status, Verdict},
};

const RECORDINGS_DIRECTORY: &str = "sim/tests/recordings";
const SCENARIO_DIRECTORIES: [&str; 3] =
    ["sim/tests/fixtures/conform/scenarios", "sim/tests/fixtures/services", "scenarios"];
const SEEDS: std::ops::Range<u64> = 7000..7100;

fn list_files() -> Vec<ConformCase> {
    let files = discover_scenarios(&SCENARIO_DIRECTORIES.map(Into::into)).unwrap();
    files.into_iter().map(ConformCase::File).collect()
}

fn list_generated_cases(host: HostVersion, probe_directory: &Path) -> Vec<ConformCase> {
    let probe = write_probe(probe_directory).unwrap();
    SEEDS.map(|seed| ConformCase::Random { seed, host, probe: probe.clone() }).collect()
}

/// Returns `None` if `subject` is not for `host`.
fn replay_case(subject: &ConformCase, host: HostVersion, recordings: &mut Recordings) -> Option<Verdict> {
    let job = ModelJob { subject: subject.clone(), host, version: host.get_tag(), include_trace: false };
    let model = job.perform().unwrap()?;
    let mut case = compare_with_recording(subject, &subject.load_scenario().unwrap(), model, recordings).unwrap();
    Some(case.runs.remove(0).verdict)
}

/// Asserts that none of `subjects` differs, and that at least `min_agreement_count` of them are compared.
fn assert_agreement(subjects: &[ConformCase], host: HostVersion, min_agreement_count: usize) {
    let mut recordings = Recordings::new(RECORDINGS_DIRECTORY.as_ref(), host.get_tag());
    let (mut agreement_count, mut failures) = (0, Vec::new());
    for subject in subjects {
        let Some(verdict) = replay_case(subject, host, &mut recordings) else { continue };
        let name = subject.name();
        match (&verdict.unsupported, verdict.findings.first()) {
            (Some(note), _) if note.text.starts_with(UNSUPPORTED_PREFIX) => {}
            (Some(note), _) => failures.push(format!("{host} {name}: {}", note.text)),
            (None, Some(finding)) => failures.push(format!("{host} {name}: {finding}")),
            (None, None) => agreement_count += 1,
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(agreement_count >= min_agreement_count, "only {agreement_count} scenarios agree on {host}");
}

#[rstest]
fn model_agrees_with_the_recordings(
    #[values(0, 1, 2, 3, 4, 5)] host_index: usize,
    #[values(false, true)] is_generated: bool,
) {
    const { assert!(HostVersion::ALL.len() == 6, "add the new host's index") };
    let (host, probe_directory) = (HostVersion::ALL[host_index], tempfile::tempdir().unwrap());
    let subjects = if is_generated { list_generated_cases(host, probe_directory.path()) } else { list_files() };
    on_large_stack(|| assert_agreement(&subjects, host, 80));
}

/// Each case inverts a flag on the first host that has it.
#[rstest]
#[case(Feature::SessionFormatV4, "loop/prompt-changes")]
#[case(Feature::RefreshedContext, "loop/prompt-changes")]
#[case(Feature::MessageSourceKinds, "loop/prompt-changes")]
#[case(Feature::ToolChangeMessages, "loop/prompt-changes")]
#[case(Feature::SectionUpdates, "loop/prompt-changes")]
#[case(Feature::ContextReminder, "loop/prompt-changes")]
#[case(Feature::FixedModel, "loop/prompt-changes")]
#[case(Feature::ApplyPatch, "loop/prompt-changes")]
#[case(Feature::AwaitedCreation, "loop/microtasks")]
#[case(Feature::SessionBeforeSetup, "loop/microtasks")]
#[case(Feature::WorkspaceRootEntry, "loop/microtasks")]
#[case(Feature::FailedStepResults, "loop/failed-step")]
#[case(Feature::RequestFinish, "loop/agent-apis")]
#[case(Feature::StoreOnlyAppend, "loop/agent-apis")]
fn a_wrong_flag_differs_from_the_recording(#[case] feature: Feature, #[case] name: &str) {
    let subject = ConformCase::File(format!("{}/{name}.yaml", SCENARIO_DIRECTORIES[0]).into());
    let (host, _) = feature.get_bounds();
    let mut recordings = Recordings::new(RECORDINGS_DIRECTORY.as_ref(), host.get_tag());
    on_large_stack(|| {
        let mut get_status = || replay_case(&subject, host, &mut recordings).unwrap().status();
        assert_eq!(get_status(), Status::Passed);
        assert_eq!(with_inverted_feature(feature, get_status), Status::Failed);
    });
}

//! Runs scenarios on the model and on the real DSH, and reports where the traces differ.

mod case;
mod difference;
mod fingerprint;
mod normalize;
mod normalized_trace;
mod random;
mod recording;
mod replay;

use std::{num::NonZeroUsize, path::Path};

use crate::{
    hosts::{DshVersion, HostId, HostVersion},
    real::{self, RealDsh},
    runner::{Case, RenderedTrace, Results, Run, Runner},
    scenario::Scenario,
    trace::{Event, Observation, Trace},
    verdict::{Note, Verdict},
};
pub use case::{ConformCase, ModelJob, write_probe};
use normalized_trace::NormalizedTrace;
use recording::Recording;
pub use recording::Recordings;
pub use replay::compare_with_recording;

/// The result of one host's run.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct HostResult {
    normalized_trace: NormalizedTrace,
    digest: u64,
    /// The unsupported API that stopped the run.
    unsupported: Option<Note>,
    rendered_trace: Option<RenderedTrace>,
}

impl HostResult {
    pub fn from_trace(trace: &Trace, include_trace: bool) -> Self {
        let unsupported = trace.entries.iter().find_map(|entry| match &entry.event {
            Event::Observation { attribution, observation: Observation::Unsupported { api } } => {
                Some(Note { plugin: attribution.plugin.clone(), site: attribution.site.clone(), text: api.clone() })
            }
            _ => None,
        });
        let rendered_trace =
            include_trace.then(|| RenderedTrace { text: trace.to_string(), timeline: trace.to_timeline() });
        Self {
            normalized_trace: NormalizedTrace::from_trace(trace),
            digest: trace.digest(),
            unsupported,
            rendered_trace,
        }
    }
}

/// A run that either host could not finish is not compared, and so never passes.
pub fn compare(model: HostResult, real: Option<HostResult>, version: DshVersion) -> Run {
    let mut verdict = Verdict::default();
    let with_host_prefix = |host: &str, note: &Note| Note { text: format!("{host}: {}", note.text), ..note.clone() };
    match (&model.unsupported, &real) {
        (Some(unsupported), _) => verdict.unsupported = Some(with_host_prefix("not in the model", unsupported)),
        (None, Some(HostResult { unsupported: Some(unsupported), .. })) => {
            verdict.unsupported = Some(with_host_prefix(real::UNSUPPORTED_PREFIX, unsupported))
        }
        (None, real) => {
            let real = real.as_ref().expect("a scenario that the model supports also runs on the real DSH");
            verdict.findings.extend(difference::find_first_difference(&model.normalized_trace, &real.normalized_trace));
        }
    }
    let rendered_trace = model.rendered_trace.map(|rendered| match real {
        Some(HostResult { rendered_trace: Some(real), .. }) => {
            RenderedTrace { text: format!("The model:\n{}\nThe real DSH:\n{}", rendered.text, real.text), ..real }
        }
        // A recording has only the normalized form.
        Some(HostResult { normalized_trace: real, .. }) => RenderedTrace {
            text: format!("The model:\n{}\nThe recording:\n{real}", model.normalized_trace),
            ..rendered
        },
        None => rendered,
    });
    Run::new(HostId::Real(version), model.digest, verdict, rendered_trace)
}

/// The source of the real DSH's traces.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    /// Runs `dsh`, and saves its traces in `recording_directory`, if there is one.
    Real { dsh: &'a RealDsh, recording_directory: Option<&'a Path> },
    /// The recordings in this directory.
    Recorded(&'a Path),
}

pub struct Options<'a> {
    pub runner: &'a Runner,
    pub reference: Reference<'a>,
    /// The modelled host to compare `reference` with.
    pub host: HostVersion,
    pub jobs: NonZeroUsize,
    /// Whether each run keeps the traces of both hosts.
    pub include_traces: bool,
}

/// Compares `subjects` on both hosts, and calls `on_progress` after each. A scenario whose `hosts` exclude the real
/// DSH's version is skipped.
pub fn conform(
    subjects: &[ConformCase],
    options: &Options,
    mut on_progress: impl FnMut(),
) -> Result<Results, real::Error> {
    let &Options { host, include_traces, .. } = options;
    let version = match options.reference {
        Reference::Real { dsh, .. } => dsh.installation.version,
        Reference::Recorded(_) => host.get_tag(),
    };
    let jobs = subjects.iter().map(|subject| ModelJob {
        subject: subject.clone(),
        host,
        version,
        include_trace: include_traces,
    });
    let model_results =
        options.runner.run_all(jobs).map_err(|cause| real::Error::Io { operation: "run on the model", cause })?;

    let mut results = Results { conform: true, real: Some(version), ..Results::default() };
    let mut runnable_cases = Vec::new();
    for (subject, model) in subjects.iter().zip(model_results) {
        match model {
            Ok(Some(model)) => {
                runnable_cases.push((subject, model));
                continue;
            }
            Ok(None) => results.not_run.push(subject.name()),
            Err(error) => results.problems.extend(error.problems),
        }
        on_progress();
    }
    let runs = runnable_cases.into_iter().filter_map(|(subject, model)| {
        let scenario = subject.load_scenario().map_err(|error| results.problems.extend(error.problems)).ok()?;
        Some((subject, scenario, model))
    });
    let (dsh, recording_directory) = match options.reference {
        Reference::Real { dsh, recording_directory } => (dsh, recording_directory),
        Reference::Recorded(directory) => {
            let mut recordings = Recordings::new(directory, version);
            results.cases = runs
                .map(|(subject, scenario, model)| compare_with_recording(subject, &scenario, model, &mut recordings))
                .inspect(|_| on_progress())
                .collect::<Result<_, _>>()
                .map_err(|cause| real::Error::Io { operation: "replay the recordings", cause })?;
            return Ok(results);
        }
    };

    let (mut cases, mut skipped_cases, mut recordings) = (Vec::new(), Vec::new(), Vec::new());
    let requests = runs.enumerate().filter_map(|(index, (subject, scenario, model))| {
        // A recording is made even if the model does not support the scenario, since a later model may.
        if model.unsupported.is_some() && recording_directory.is_none() {
            skipped_cases.push((index, build_case(subject, &scenario, compare(model, None, version))));
            return None;
        }
        Some(real::RunRequest { scenario, reuses_process: subject.is_random(), tag: (index, subject, model) })
    });
    dsh.run_all(requests, options.jobs, |real::RunRequest { scenario, tag: (index, subject, model), .. }, trace| {
        let real = HostResult::from_trace(&trace, include_traces);
        if recording_directory.is_some() {
            recordings
                .push((subject.get_recording_key(), Recording::new(subject.compute_fingerprint(&scenario), &real)));
        }
        cases.push((index, build_case(subject, &scenario, compare(model, Some(real), version))));
        on_progress();
    })?;
    if let Some(directory) = recording_directory {
        let result = Recordings::new(directory, version).save(recordings);
        result.map_err(|cause| real::Error::Io { operation: "save the recordings", cause })?;
    }
    cases.append(&mut skipped_cases);
    cases.sort_by_key(|(index, _)| *index);
    results.cases = cases.into_iter().map(|(_, case)| case).collect();
    Ok(results)
}

/// Omits `sources`, because no finding of a comparison refers to the scenario's text.
fn build_case(subject: &ConformCase, scenario: &Scenario, run: Run) -> Case {
    Case { sources: Default::default(), ..Case::new(subject.name(), scenario, vec![run]) }
}

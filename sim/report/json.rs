//! `--json`: one object, for programs.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::coverage::CoverageJson;
use crate::{
    hosts::Exclusion,
    runner::{Case, Results, Run},
    scenario::{Problem, Rule},
    trace::SourceLocation,
    verdict::{Finding, Status},
};

/// With `include_traces`, each run has the text of its trace.
pub fn render_json(results: &Results, include_traces: bool) -> String {
    let runs = results.runs().map(|(case, run)| ReportRun {
        run: RunJson::new(case, run),
        trace: run.rendered_trace.as_ref().filter(|_| include_traces).map(|trace| trace.text.as_str()),
    });
    let report = Report {
        total: results.get_total_run_count(),
        runs: runs.collect(),
        errors: results.problems.iter().map(ErrorJson::new).collect(),
        not_run: &results.not_run,
        excluded: results.exclusions.iter().collect(),
        coverage: results.coverage.as_ref().map(CoverageJson::new),
        extras: &results.extra_json_fields,
        orphans: results.orphans.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
    };
    serde_json::to_string(&report).expect("its keys and paths are text") + "\n"
}

#[derive(Serialize)]
struct Report<'a> {
    total: u64,
    runs: Vec<ReportRun<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<ErrorJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    orphans: Vec<String>,
    #[serde(rename = "notRun", skip_serializing_if = "<[_]>::is_empty")]
    not_run: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    excluded: Vec<&'a Exclusion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<CoverageJson<'a>>,
    #[serde(flatten)]
    extras: &'a serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize)]
struct ReportRun<'a> {
    #[serde(flatten)]
    run: RunJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<&'a str>,
}

/// One scenario on one host.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub(super) struct RunJson<'a> {
    scenario: &'a str,
    /// The name of the modelled host, or the exact version of the real DSH.
    host: &'static str,
    status: Status,
    /// A hash of the whole trace.
    digest: String,
    /// What fails the run.
    findings: Vec<FindingJson<'a>>,
    /// The findings that the scenario's `findings` and `allow` account for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted: Vec<FindingJson<'a>>,
    /// What stopped the run, if dsh-sim does not support it.
    #[serde(skip_serializing_if = "Option::is_none")]
    unsupported: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl<'a> RunJson<'a> {
    pub fn new(case: &'a Case, Run { host, digest, verdict, .. }: &'a Run) -> Self {
        let entries = |findings: &'a [Finding]| findings.iter().map(|item| FindingJson::new(case, item)).collect();
        Self {
            scenario: &case.name,
            host: host.name(),
            status: verdict.status(),
            digest: format!("{digest:016x}"),
            findings: entries(&verdict.findings),
            accepted: entries(&verdict.accepted),
            unsupported: verdict.unsupported.as_ref().map(ToString::to_string),
            notes: verdict.notes.iter().map(ToString::to_string).collect(),
        }
    }
}

/// A broken rule, a failed expectation or a changed snapshot.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub(super) struct FindingJson<'a> {
    rule: Rule,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin: Option<&'a str>,
    /// The plugin's own frames, innermost first.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stack: &'a [SourceLocation],
    #[serde(flatten)]
    at: Option<Position<'a>>,
}

impl<'a> FindingJson<'a> {
    pub fn new(case: &'a Case, finding: &'a Finding) -> Self {
        let Finding { rule, plugin, stack, place, .. } = finding;
        let at = case.sources.get_source(*place).map(|item| Position {
            file: &item.path,
            line: place.line,
            column: place.column,
        });
        Self { rule: *rule, message: finding.to_string(), plugin: plugin.as_deref(), stack, at }
    }
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<&'a str>,
    #[serde(flatten)]
    at: Position<'a>,
}

impl<'a> ErrorJson<'a> {
    fn new(Problem { source, place, message, help }: &'a Problem) -> Self {
        let at = Position { file: &source.path, line: place.line, column: place.column };
        Self { message, help: help.as_deref(), at }
    }
}

/// A position in a scenario. Line 0 is the whole file.
#[derive(Serialize, JsonSchema)]
struct Position<'a> {
    /// The scenario file of the expectation, or of the step that was running.
    file: &'a Path,
    line: u32,
    column: u32,
}

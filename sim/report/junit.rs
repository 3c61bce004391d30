//! `--junit`: a test case for each run, for CI services.

use std::{path::Path, slice, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{diagnostic, format_path, render_findings, strip_styles, terminal::explain_not_run};
use crate::{
    runner::{Case, Results, Run},
    scenario::{Problem, is_yaml},
    trace::Escaped,
};

/// A failed run is a failure, an unsupported one is skipped, and a bad scenario is an error.
pub fn render_junit(results: &Results) -> String {
    let mut suite = TestSuite::new("dsh-sim");
    suite.add_test_cases(results.runs().map(|(case, run)| build_run_case(case, run)));
    suite.add_test_cases(results.problems.iter().map(build_problem_case));
    suite.add_test_cases(results.not_run.iter().map(|name| {
        let mut status = TestCaseStatus::skipped();
        status.set_message(explain_not_run(results));
        build_test_case(Path::new(name), "", status)
    }));
    let mut report = Report::new("dsh-sim");
    if let Some(total) = results.runs().filter_map(|(_, run)| run.duration).reduce(Duration::saturating_add) {
        suite.set_time(total);
        report.set_time(total);
    }
    report.add_test_suite(suite);
    report.to_string().expect("a String takes any text")
}

fn build_run_case(case: &Case, run: &Run) -> TestCase {
    let status = match (run.verdict.findings.first(), &run.verdict.unsupported) {
        (Some(first), _) => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_type(first.rule.name());
            with_description(status, &first.to_string(), &render_findings(case, slice::from_ref(run)))
        }
        (None, Some(note)) => {
            let description = diagnostic::render_unsupported(case, run.host.name(), note);
            with_description(TestCaseStatus::skipped(), &note.to_string(), &description)
        }
        (None, None) => TestCaseStatus::success(),
    };
    let mut test_case = build_test_case(Path::new(&case.name), &format!(" on {}", run.host), status);
    test_case.time = run.duration;
    test_case
}

fn build_problem_case(problem: &Problem) -> TestCase {
    let status = TestCaseStatus::non_success(NonSuccessKind::Error);
    let status = with_description(status, &problem.message, &diagnostic::render_problem(problem));
    build_test_case(&problem.source.path, &format!(":{}", problem.place.line), status)
}

fn with_description(mut status: TestCaseStatus, message: &str, description: &str) -> TestCaseStatus {
    status.set_message(Escaped(message).to_string()).set_description(strip_styles(description).trim_end());
    status
}

fn build_test_case(scenario: &Path, suffix: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(format_path(scenario) + suffix, status);
    case.set_classname(format_class_name(scenario));
    if is_yaml(scenario) {
        case.extra.insert("file".into(), format_path(scenario).into());
    }
    case
}

/// `scenarios/a/b.yaml` becomes `scenarios.a.b`, since CI services group by the parts between dots.
fn format_class_name(scenario: &Path) -> String {
    let path = format_path(&if is_yaml(scenario) { scenario.with_extension("") } else { scenario.into() });
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "." | ".."));
    Vec::from_iter(parts.map(|part| part.replace('.', "_"))).join(".")
}

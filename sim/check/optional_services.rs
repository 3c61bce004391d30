//! Continues a check without the unmodelled services that the plugin can load without.

use super::{Category, runner::CheckRunner, trace_queries};
use crate::{
    scenario::{Availability, Rule, Scenario},
    trace::Trace,
    verdict::{Finding, Verdict},
};

/// Whether `finding` may be only the result of a missing service.
fn may_follow_from_missing_service(finding: &Finding) -> bool {
    let is_undeclared_variable = finding.error_message.as_ref().is_some_and(|text| text.starts_with("ReferenceError"));
    !is_undeclared_variable
        && matches!(
            finding.rule,
            Rule::LoadFailed
                | Rule::CreateFailed
                | Rule::TurnFailed
                | Rule::Uncaught
                | Rule::PluginError
                | Rule::Hang
                | Rule::CancelIgnored
                | Rule::ToolOutput
                | Rule::Expect
        )
}

impl CheckRunner<'_> {
    /// If unmodelled services stopped `trace`, and `scenario` completes without them, removes them from `scenario` and
    /// replaces `trace`. The stopped runs are reported, so that the check stays unsupported.
    pub fn remove_unmodelled_services(&mut self, scenario: &mut Scenario, trace: &mut Trace) {
        let (mut reduced, mut reduced_trace, mut stopped_runs) = (scenario.clone(), trace.clone(), Vec::new());
        while let Some(service) = trace_queries::get_unmodelled_service(&reduced_trace).map(str::to_owned) {
            let stopped_scenario = reduced.clone();
            if reduced.services.insert(service.clone(), Availability::Absent) == Some(Availability::Absent) {
                return;
            }
            let stopped_trace = std::mem::replace(&mut reduced_trace, self.run_without_reporting(&reduced));
            stopped_runs.push((service, stopped_scenario, stopped_trace));
        }
        if trace_queries::is_stopped_early(&reduced_trace) {
            return;
        }
        for (service, stopped_scenario, stopped_trace) in stopped_runs {
            self.record_run(Category::Load, &format!("load-with-{service}"), &stopped_scenario, &stopped_trace);
            self.add_coverage_gap(format!("the code that uses the service {service}: the other checks ran without it"));
            self.removed_services.push(service);
        }
        (*scenario, *trace) = (reduced, reduced_trace);
    }

    /// Lists the failures that a removed service may have caused as not exercised.
    pub fn discard_uncertain_findings(&mut self, verdict: &mut Verdict) {
        if self.removed_services.is_empty() {
            return;
        }
        let services = self.removed_services.join(" and ");
        for finding in verdict.findings.extract_if(.., |finding| may_follow_from_missing_service(finding)) {
            self.report.gaps.insert(format!("code that fails without {services}: {finding}"));
            verdict.unsupported = self.report.runs[0].case.runs[0].verdict.unsupported.clone();
        }
    }
}

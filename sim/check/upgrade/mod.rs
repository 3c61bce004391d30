//! Reports `removed-api` for what no run shows: code that no scenario reaches, and changes that raise no error.

mod guards;
mod inference;
mod outdated;
mod required_files;
mod syntax;
#[cfg(test)]
mod tests;

use oxc_allocator::Allocator;

pub(super) use self::required_files::list_required_files;
pub(super) use self::syntax::Syntax;
use self::{
    inference::TypeInference,
    outdated::{Environment, OutdatedApiUse, find_outdated_uses, list_emitted_events, list_provided_services},
};
use super::{Category, CheckRun, runner::CheckRunner};
use crate::{
    hosts::HostVersion,
    runner::{Case, Run},
    scenario::Rule,
    verdict::{Finding, Verdict, is_allowed},
};

impl CheckRunner<'_> {
    /// Must run after the scenarios, and before `report_uncalled_listeners`.
    pub fn check_outdated_apis(&mut self) {
        let host_id = self.job.backend.get_host();
        let version = host_id.get_version();
        let Some(host) = HostVersion::find_latest_up_to(version) else { return };
        let is_exact = host.get_tag() == version;
        if !is_exact {
            self.add_coverage_gap(format!("APIs removed after {}, in code that no scenario reached", host.get_tag()));
        }
        let mut verdict = Verdict::default();
        for OutdatedApiUse { attribution, title } in self.list_outdated_uses(host, is_exact) {
            let plugin = attribution.plugin.or_else(|| Some(self.job.subject.rows.first()?.id.as_str().into()));
            let finding = Finding {
                plugin,
                stack: attribution.site.into_iter().collect(),
                ..Finding::new(Rule::RemovedApi, title)
            };
            match is_allowed(&self.base_scenario, host_id, &finding) {
                true => verdict.accepted.push(finding),
                false => verdict.findings.push(finding),
            }
        }
        // A run notes the listener for a removed event, which is now a finding.
        for run in self.report.runs.iter_mut().flat_map(|run| &mut run.case.runs) {
            let is_reported = |site| verdict.findings.iter().any(|finding| finding.stack.first() == Some(&site));
            run.verdict.notes.retain(|note| !note.site.clone().is_some_and(is_reported));
        }
        let scenario = self.build_scenario("The plugin's source is searched for APIs that this host lacks.", []);
        let case = Case::new("source", &scenario, vec![Run::new(host_id, 0, verdict, None)]);
        self.report.runs.push(CheckRun { topic: Category::RemovedApis, case, yaml: None });
    }

    fn list_outdated_uses(&self, host: HostVersion, is_exact: bool) -> Vec<OutdatedApiUse> {
        let allocator = Allocator::default();
        let [own_syntax, other_syntax] = [true, false].map(|is_own| {
            let plugins = self.base_scenario.plugins.iter();
            Syntax::parse(&allocator, plugins.filter(|plugin| self.job.subject.owns(plugin) == is_own))
        });
        let mut findings = self.report.runs.iter().flat_map(|run| &run.case.runs).flat_map(|run| &run.verdict.findings);
        let environment = Environment {
            host,
            is_exact,
            listeners: &self.listeners,
            emitted_events: [&own_syntax, &other_syntax].into_iter().flat_map(list_emitted_events).collect(),
            provided_services: [&own_syntax, &other_syntax].into_iter().flat_map(list_provided_services).collect(),
            has_inject_finding: findings.any(|finding| finding.rule == Rule::RemovedApi && finding.stack.is_empty()),
        };
        find_outdated_uses(&TypeInference::new(own_syntax), &environment)
    }
}

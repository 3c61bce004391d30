//! Expectations, rules and snapshots, as functions of traces.

mod advice;
mod expectations;
mod finding;
mod formatting;
mod history;
mod no_effect;
mod records;
mod responses;
mod rules;
mod session_log;
pub(crate) mod snapshot;
mod targets;
#[cfg(test)]
mod tests;
mod unbuilt;
mod unknown_names;
mod written;

use indexmap::{IndexMap, map::Entry};
use serde::{Deserialize, Serialize};

pub(crate) use advice::{VERSION_RANGE_FIX, get_advice};
pub use finding::{Detail, Finding, Note};
pub(crate) use rules::is_plugin_error;
pub(crate) use targets::find_expect_targets;

use crate::{
    hosts::HostId,
    scenario::{Rule, RuleMatch, Scenario, Spanned},
    trace::Trace,
};

/// The result of evaluating one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// What fails the run.
    pub findings: Vec<Finding>,
    /// What the scenario's `findings` and `allow` account for.
    pub accepted: Vec<Finding>,
    pub notes: Vec<Note>,
    /// The API that stopped the run, since the host does not model it.
    pub unsupported: Option<Note>,
}

/// In ascending order of severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Passed,
    Unsupported,
    Failed,
}

impl Verdict {
    pub fn status(&self) -> Status {
        match (self.findings.is_empty(), &self.unsupported) {
            (false, _) => Status::Failed,
            (true, Some(_)) => Status::Unsupported,
            (true, None) => Status::Passed,
        }
    }
}

/// Evaluates `trace` against the rules and the expectations of `scenario`. `snapshot` compares all hosts together.
pub fn judge(scenario: &Scenario, host: impl Into<HostId>, trace: &Trace) -> Verdict {
    let host = host.into();
    let rules::RuleResults { mut found, mut notes, unsupported } = rules::evaluate_rules(scenario, trace);
    found
        .extend(session_log::find_log_violations(host, trace).map(|finding| rules::Violation { finding, cause: None }));
    let expectations::ExpectationResults { failed, unreached_spans } =
        expectations::evaluate_expectations(scenario, trace);
    let checks_no_effect =
        !scenario.is_no_effect_allowed() || scenario.findings.iter().any(|item| item.rule == Rule::NoEffect);
    let no_effect_findings =
        if checks_no_effect { no_effect::find_ineffective_steps(scenario, trace, &mut notes) } else { Vec::new() };
    found.extend(failed.into_iter().chain(no_effect_findings).map(|finding| rules::Violation { finding, cause: None }));

    let required: Vec<_> = scenario.findings.iter().filter(|item| item.applies_on(host)).collect();
    let allowed: Vec<_> = scenario.allow.iter().filter(|item| item.applies_on(host)).collect();
    let missing: Vec<_> = required
        .iter()
        .filter(|item| !found.iter().any(|violation| matches_finding(item, &violation.finding)))
        .collect();
    let is_required = |index: usize| required.iter().any(|item| matches_finding(item, &found[index].finding));
    let stop_is_required = found.iter().enumerate().any(|(index, violation)| {
        matches!(violation.finding.rule, Rule::LoadFailed | Rule::Uncaught | Rule::Hang)
            && (is_required(index) || violation.cause.is_some_and(is_required))
    });

    let mut is_accepted = Vec::with_capacity(found.len());
    for rules::Violation { finding, cause } in &found {
        let is_required_or_allowed = required.iter().chain(&allowed).any(|item| matches_finding(item, finding));
        is_accepted.push(is_required_or_allowed || cause.is_some_and(|cause| is_accepted[cause]));
    }

    let mut verdict = Verdict { notes, unsupported, ..Verdict::default() };
    // A run that was cut short might have shown the finding later.
    let missing_findings: Vec<_> = match verdict.unsupported {
        Some(_) => Vec::new(),
        None => missing.iter().map(|item| build_missing_finding(item, &found)).collect(),
    };
    let (accepted, failing): (Vec<_>, Vec<_>) =
        found.into_iter().zip(is_accepted).partition(|(_, is_accepted)| *is_accepted);
    verdict.accepted = merge_duplicates(accepted.into_iter().map(|(violation, _)| violation.finding));
    verdict.findings = merge_duplicates(failing.into_iter().map(|(violation, _)| violation.finding));
    verdict.findings.extend(missing_findings);
    unbuilt::discard_missing_build_outputs(scenario, &mut verdict);

    if verdict.status() == Status::Passed && !stop_is_required {
        verdict.findings.extend(
            unreached_spans.into_iter().map(|place| Finding {
                place,
                ..Finding::new(Rule::Expect, "the run stopped before this expectation")
            }),
        );
    }
    verdict
}

/// Whether the scenario's `allow` suppresses `finding` on `host`.
pub(crate) fn is_allowed(scenario: &Scenario, host: HostId, finding: &Finding) -> bool {
    scenario.allow.iter().any(|item| item.applies_on(host) && matches_finding(item, finding))
}

fn matches_finding(item: &RuleMatch, finding: &Finding) -> bool {
    item.rule == finding.rule
        && item.plugin.as_deref().is_none_or(|plugin| finding.plugin.as_deref() == Some(plugin))
        && (item.has.is_empty() || {
            let message = finding.to_string();
            item.has.iter().all(|part| message.contains(part))
        })
}

/// Builds the failure for an item of `findings` that matched no violation.
fn build_missing_finding(item: &Spanned<RuleMatch>, found: &[rules::Violation]) -> Finding {
    let mut expected = item.rule.to_string();
    expected.extend(item.plugin.iter().map(|plugin| format!(" in {plugin}")));
    expected.extend(item.has.iter().map(|part| format!(" with \"{part}\"")));
    let others = found.iter().map(|violation| &violation.finding).filter(|finding| finding.rule == item.rule);
    let actual = formatting::format_list(others, "it did not fire");
    Finding::mismatch(item.place, format!("`{}` is listed under `findings`", item.rule), expected, actual)
}

/// Merges identical violations into one finding, and counts them in `times`.
fn merge_duplicates(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut distinct = IndexMap::<_, Finding>::new();
    for (index, finding) in findings.enumerate() {
        let deduplication_index =
            matches!(finding.rule, Rule::Expect | Rule::NotRecovered | Rule::NoEffect).then_some(index);
        match distinct.entry((finding.rule, finding.to_string(), deduplication_index)) {
            Entry::Occupied(first) => first.into_mut().times += 1,
            Entry::Vacant(slot) => drop(slot.insert(finding)),
        }
    }
    distinct.into_values().collect()
}

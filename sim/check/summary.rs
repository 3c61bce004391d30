//! All hosts' runs as one result, in which each fault appears once.

use indexmap::{IndexMap, IndexSet};

use super::{Category, HostReport, TargetPlugin};
use crate::{
    hosts::HostId,
    loader::{Package, coverage::Counts},
    runner::Results,
    scenario::Rule,
    trace::{SourceLocation, Text},
    verdict::{Finding, Status},
};

pub struct CheckReport {
    pub subject: TargetPlugin,
    pub hosts: Vec<HostId>,
    /// One case for each run.
    pub results: Results,
    pub findings: Vec<DistinctFinding>,
    /// For each topic, a cell for each host.
    pub table: Vec<(&'static str, Vec<Cell>)>,
    /// What could not be exercised, and on which hosts.
    pub gaps: IndexMap<String, Vec<HostId>>,
    pub stubbed_programs: IndexSet<String>,
    /// The text of each case that is the first to show a finding or an unmodelled API.
    scenarios: IndexMap<usize, String>,
}

/// A finding, as the first and simplest scenario showed it.
pub struct DistinctFinding {
    pub finding: Finding,
    /// An index into the cases of [`Checked::results`].
    pub case: usize,
    pub hosts: IndexSet<HostId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    /// `None` if no scenario ran. A leak counts only in the first category that finds it.
    pub status: Option<Status>,
    /// The rules of the findings that no earlier topic showed on this host.
    pub rules: IndexSet<Rule>,
}

/// Findings with equal keys are duplicates. Titles contain session names, which vary between scenarios.
fn get_deduplication_key(finding: &Finding) -> (Rule, Option<Text>, Option<SourceLocation>, Option<String>) {
    let site = finding.stack.first().cloned();
    let subject = match finding.rule {
        // One line often registers many tools.
        Rule::ToolSchema | Rule::ToolOutput => finding.tool.as_deref(),
        Rule::PackageInvalid => Some(&*finding.title),
        Rule::PluginError => finding.error_message.as_deref(),
        _ if site.is_some() => None,
        Rule::TurnFailed | Rule::CreateFailed => finding.error_message.as_deref(),
        Rule::Hang => None,
        _ => Some(&*finding.title),
    };
    (finding.rule, finding.plugin.clone(), site, subject.map(str::to_owned))
}

fn is_leak(rule: Rule) -> bool {
    matches!(rule, Rule::TimerLeak | Rule::ProcessLeak | Rule::HandleLeak | Rule::RegistrationLeak | Rule::PatchLeak)
}

impl CheckReport {
    /// `inspections` are in the order of `hosts`.
    pub(super) fn new(subject: TargetPlugin, hosts: Vec<HostId>, reports: Vec<HostReport>) -> Self {
        let mut table = Category::ALL.map(|(_, name)| (name, vec![Cell::default(); hosts.len()]));
        let mut gaps: IndexMap<_, _> = subject.gaps.iter().map(|gap| (gap.clone(), hosts.clone())).collect();
        let (mut results, mut stubbed_programs, mut scenarios) = (Results::default(), IndexSet::new(), IndexMap::new());
        let (mut distinct, mut unsupported_apis) = (IndexMap::new(), IndexSet::new());
        let mut counts = Counts::default();
        reports.iter().for_each(|report| counts.add(&report.counts));
        let packages = subject.rows.iter().filter_map(|row| Package::locate(&row.path).ok());
        counts.retain_packages(&packages.map(|package| package.root.clone()).collect::<Vec<_>>());
        results.set_coverage(counts);
        for (column, (inspection, &host)) in reports.into_iter().zip(&hosts).enumerate() {
            stubbed_programs.extend(inspection.stubbed_programs);
            inspection.gaps.into_iter().for_each(|gap| gaps.entry(gap).or_default().push(host));
            for run in inspection.runs {
                let (case, verdict) = (results.cases.len(), &run.case.runs[0].verdict);
                let mut update_cell = |topic: Category, status, rule: Option<Rule>| {
                    let cell = &mut table[topic as usize].1[column];
                    cell.status = cell.status.max(Some(status));
                    cell.rules.extend(rule);
                };
                update_cell(
                    run.topic,
                    if verdict.unsupported.is_some() { Status::Unsupported } else { Status::Passed },
                    None,
                );
                let mut is_first =
                    verdict.unsupported.as_ref().is_some_and(|note| unsupported_apis.insert(note.text.clone()));
                for finding in &verdict.findings {
                    let new = || DistinctFinding { finding: finding.clone(), case, hosts: IndexSet::new() };
                    let known = distinct.entry(get_deduplication_key(finding)).or_insert_with(new);
                    is_first |= known.case == case;
                    let rule = known.hosts.insert(host).then_some(finding.rule);
                    match is_leak(finding.rule) {
                        // Every run ends in an unload.
                        true if run.topic == Category::Load => update_cell(Category::Unload, Status::Failed, rule),
                        true if rule.is_none() => {}
                        _ => update_cell(run.topic, Status::Failed, rule),
                    }
                }
                scenarios.extend(run.yaml.filter(|_| is_first).map(|yaml| (case, yaml)));
                results.cases.push(run.case);
            }
        }
        if let [HostId::Real(version)] = hosts[..] {
            results.real = Some(version);
        }
        let findings = distinct.into_values().collect();
        Self { subject, hosts, results, findings, table: table.into(), gaps, stubbed_programs, scenarios }
    }

    /// Calls `save` with a file stem and the YAML of each finding's scenario. `save` returns the file name.
    pub fn save<E>(&mut self, mut save: impl FnMut(&str, &str) -> Result<String, E>) -> Result<(), E> {
        for (index, yaml) in &self.scenarios {
            let case = &mut self.results.cases[*index];
            // The name may hold a tool's, which the plugin chose.
            let sanitize_character =
                |c: char| if c.is_ascii_alphanumeric() || c == '_' { c.to_ascii_lowercase() } else { '-' };
            let stem: String = case.name.chars().map(sanitize_character).take(80).collect();
            case.name = save(&stem, yaml)?;
            case.written_path = Some(case.name.clone().into());
        }
        Ok(())
    }
}

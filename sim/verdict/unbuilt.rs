//! Recognizes the failures of an unbuilt package that its build may prevent.

use super::{Finding, Note, Verdict};
use crate::{
    loader::{Package, format_build_required_message},
    scenario::Scenario,
    trace::is_missing_file_error,
};

/// A path that is relative to a module names another file once a build has moved that module or copied its assets.
fn is_missing_build_output(scenario: &Scenario, finding: &Finding) -> bool {
    let Some((id, message)) = finding.plugin.as_deref().zip(finding.error_message.as_deref()) else { return false };
    is_missing_file_error(message)
        && message.replace('\\', "/").split('\'').nth(1).is_some_and(|path| path.contains(&format!("/plugins/{id}/")))
        && scenario.find_plugin(id).is_some_and(|plugin| Package::locate(&plugin.path).is_ok_and(|it| it.is_unbuilt))
}

/// Makes `verdict` unsupported in place of each finding about a missing file of an unbuilt package.
pub(super) fn discard_missing_build_outputs(scenario: &Scenario, verdict: &mut Verdict) {
    for finding in verdict.findings.extract_if(.., |finding| is_missing_build_output(scenario, finding)) {
        let text = format_build_required_message(&format!("a file that is not among the sources ({})", finding.title));
        verdict.unsupported.get_or_insert(Note { plugin: finding.plugin, site: finding.stack.first().cloned(), text });
    }
}

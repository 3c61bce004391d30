//! Shared by all generated scenarios: two small projects, the default stubs, and step constructors.

use serde_json::Value;

use super::TargetPlugin;
use crate::{
    loader::Package,
    scenario::{self, Action, Approval, Call, FileSpec, Files, HttpReply, Open, Preset, Reply, Scenario, Turn},
    trace::Millis,
};

/// A file of each project, and a word in it.
pub(super) const SAMPLE_FILE: &str = "notes.txt";
pub(super) const SEARCH_TERM: &str = "needle";

/// The sessions `a` and `b` work in these.
pub(super) const APP_DIRECTORY: &str = "app";
pub(super) const OTHER_DIRECTORY: &str = "other";

/// The key of `http` that answers every URL.
pub(super) const ANY_URL: &str = "*";

/// Long enough for what a plugin starts in the background to be ready.
pub(super) const WAIT_FOR_STARTUP: Action = Action::Wait(2000);

pub const DEFAULT_STUBS_SUMMARY: &str = "any program or shell command prints nothing and exits 0, any URL answers 200 `{}`, \
    the model answers \"done\", and the user approves";

fn build_project_files(directory: &str) -> Files {
    let text = |name, text| (format!("{directory}/{name}"), FileSpec::Text(text));
    let git = (format!("{directory}/.git"), FileSpec::Dir { unreadable: false });
    [
        text(SAMPLE_FILE, format!("A {SEARCH_TERM} in {directory}.\n")),
        text("README.md", format!("# {directory}\n")),
        git,
    ]
    .into()
}

/// Whether it is one of the projects' files that no generated call names.
pub(super) fn is_unreferenced_sample_file(path: &str) -> bool {
    path != format!("{APP_DIRECTORY}/{SAMPLE_FILE}")
        && [APP_DIRECTORY, OTHER_DIRECTORY]
            .into_iter()
            .any(|directory| build_project_files(directory).contains_key(path))
}

/// Builds a scenario with no steps. The `--with` scenario takes precedence over the default stubs.
pub(super) fn build_base_scenario(subject: &TargetPlugin) -> Scenario {
    // `Subject::find` has reported any error in it.
    let user_scenario = subject.base_scenario_path.as_deref().and_then(|path| scenario::load(path).ok());
    let mut base_scenario =
        user_scenario.unwrap_or_else(|| Scenario { platform: subject.platform, ..Scenario::default() });
    (base_scenario.sources, base_scenario.steps, base_scenario.findings, base_scenario.snapshot) = Default::default();
    base_scenario.set_host_ranges(Vec::new());
    base_scenario.plugins.retain(|other| {
        let entry = Package::locate(&other.path).map(|package| package.entry.clone());
        subject.rows.iter().all(|row| row.id != other.id && entry.as_ref() != Ok(&row.entry))
    });
    base_scenario.plugins.extend(subject.plugins());
    base_scenario.files = build_project_files(APP_DIRECTORY)
        .into_iter()
        .chain(build_project_files(OTHER_DIRECTORY))
        .chain(base_scenario.files)
        .collect();
    base_scenario.allow_no_effect();
    base_scenario.unscripted.get_or_insert_default();
    base_scenario.http.entry(ANY_URL.into()).or_insert_with(|| HttpReply { body: "{}".into(), ..HttpReply::default() });
    base_scenario
}

/// Sets the duration of the program and HTTP stubs to `takes`.
pub(super) fn set_stub_duration(scenario: &mut Scenario, takes: Millis) {
    scenario.unscripted.iter_mut().for_each(|script| script.takes = Some(takes));
    scenario.http.values_mut().for_each(|reply| reply.takes = takes);
}

pub(super) fn build_open_step(session: &str, cwd: &str) -> Action {
    build_open_step_with_preset(session, cwd, None)
}

pub(super) fn build_open_step_with_preset(session: &str, cwd: &str, preset: Option<Preset>) -> Action {
    Action::Open(Open { session: session.into(), cwd: Some(cwd.into()), preset, parent: None })
}

pub(super) fn build_call(tool: &str, arguments: Value) -> Call {
    Call { tool: tool.into(), arguments }
}

/// A turn in which the model makes these calls at once, and the user approves of each.
pub(super) fn build_turn_step(session: &str, calls: &[Call]) -> Action {
    build_turn_step_with_approval(session, calls, Approval::AllowedOnce)
}

pub(super) fn build_turn_step_with_approval(session: &str, calls: &[Call], answer: Approval) -> Action {
    let replies = (!calls.is_empty()).then(|| Reply { calls: calls.to_vec(), ..Reply::default() });
    let (replies, approvals) = (replies.into_iter().collect(), vec![answer; calls.len()]);
    Action::Turn(Turn { session: session.into(), say: None, replies, approvals })
}

pub(super) fn build_concurrent_step<const N: usize>(branches: [Vec<Action>; N]) -> Action {
    Action::Together(branches.map(|branch| branch.into_iter().map(Into::into).collect()).into())
}

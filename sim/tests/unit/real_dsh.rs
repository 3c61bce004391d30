//! Comparisons of the model with the real DSH that need the library's internals.
//!
//! They need Node and `dsh-sim install`: `DSH_SIM_BIN=$PWD/target/debug/dsh-sim cargo test --lib real_dsh -- --ignored`.

use std::{env, num::NonZeroUsize, path::PathBuf, time::Duration};

use rstest::rstest;

use super::temp_project::Project;
use crate::{
    conform::{HostResult, compare},
    hosts::HostVersion,
    model::InjectedBug,
    real::{RealDsh, RunRequest},
    runner::{on_large_stack, simulate},
    scenario,
    trace::{Event, Trace},
};

/// Cargo gives the binary's path only to integration tests.
fn get_binary_path() -> PathBuf {
    env::var_os("DSH_SIM_BIN").expect("set DSH_SIM_BIN to the absolute path of the dsh-sim binary").into()
}

#[rstest]
#[case(InjectedBug::Cap, "cap", "beside 1 2; the real DSH has call 3 read")]
#[case(InjectedBug::CommitOrder, "commit-order", "the model has result 2")]
#[case(InjectedBug::SpillIdentity, "spill-identity", "the model has spill 1 grep-results.txt")]
#[ignore = "needs Node"]
fn injected_model_bug_is_reported(#[case] bug: InjectedBug, #[case] name: &str, #[case] message: &str) {
    let scenario = scenario::load(format!("sim/tests/fixtures/conform/scenarios/flaws/{name}.yaml").as_ref()).unwrap();
    let run_model = || simulate(&scenario, HostVersion::REAL, 0);
    let (correct_trace, buggy_trace) = on_large_stack(|| (run_model(), bug.inject_during(run_model)));
    let (dsh, mut real) = (RealDsh::find(get_binary_path(), Duration::from_secs(60)).unwrap(), None);
    let order = RunRequest { scenario, reuses_process: false, tag: () };
    dsh.run_all([order], NonZeroUsize::MIN, |_, trace| real = Some(trace)).unwrap();

    let findings = |model| {
        compare(
            HostResult::from_trace(model, false),
            real.as_ref().map(|real| HostResult::from_trace(real, false)),
            dsh.installation.version,
        )
        .verdict
        .findings
    };
    assert_eq!(findings(&correct_trace), []);
    let actual_message = findings(&buggy_trace)[0].to_string();
    assert!(actual_message.contains(message), "{actual_message}");
}

#[test]
#[ignore = "needs Node"]
fn the_events_that_check_and_explore_read_equal_the_models() {
    let plugin = "import { execFile } from 'node:child_process'
        import { readFile } from 'node:fs/promises'
        export const inject = ['tools']
        export function apply(ctx) {
          ctx.get('commands')
          ctx.get('tools')
          ctx.on('agent/error', () => {})
          ctx.on('agent/created', () => void setTimeout(() => {
            readFile('../ws/notes').catch(() => {})
            execFile('indexer', () => {})
            fetch('https://example.test/')
          }, 3))
          ctx.tools.register({
            name: 'wait', description: 'Waits.', parameters: { type: 'object' }, timeoutMs: 50,
            output: { schema: { type: 'null' }, render: () => [] },
            execute: (_, { signal }) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(null))),
          })
        }";
    let scenario = "plugins: [./p.mjs]
programs: {indexer: {stdout: ready, takes: 5ms}}
http: {'https://example.test/': {takes: 9ms}}
steps: [fail: {file: notes, lasts: 1s}, open: a, turn: {calls: [wait: {}]}]";
    let project = Project::new(&[("p.mjs", plugin), ("s.yaml", scenario)]);
    let scenario = scenario::load(&project.path("s.yaml")).unwrap();
    let select_events = |trace: Trace| {
        let is_selected = |event: &Event| {
            use Event::*;
            matches!(
                event,
                Registered { .. }
                    | ListenerCalled { .. }
                    | ServiceRequested { .. }
                    | TimerFired { .. }
                    | InputReceived { .. }
                    | FileFailed { .. }
            )
        };
        Vec::from_iter(
            trace.entries.iter().filter(|entry| is_selected(&entry.event)).map(|entry| (entry.at, entry.event.clone())),
        )
    };
    let expected = select_events(on_large_stack(|| simulate(&scenario, HostVersion::REAL, 0)));
    let real_dsh = RealDsh::find(get_binary_path(), Duration::from_secs(60)).unwrap();
    assert_eq!(expected.len(), 10, "{expected:#?}");
    assert_eq!(select_events(real_dsh.run_scenario(&scenario).unwrap()), expected);
}

//! The rule `session-log-invalid`. Each scenario requires the finding on the hosts that have it, and allows none elsewhere.

use std::path::PathBuf;

use dsh_sim::harness;
use rstest::rstest;

#[rstest]
fn scenario_passes(#[files("sim/tests/fixtures/session-log/*.yaml")] path: PathBuf) {
    harness::test(path).unwrap_or_else(|report| panic!("{report}"));
}

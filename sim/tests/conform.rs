//! Regression scenarios for the DSH behaviour that `conform` has verified. `node/conform.rs` verifies it again.

use std::path::PathBuf;

use dsh_sim::harness;
use rstest::rstest;

#[rstest]
fn scenario_passes(#[files("sim/tests/fixtures/conform/scenarios/*/*.yaml")] path: PathBuf) {
    harness::test(path).unwrap_or_else(|report| panic!("{report}"));
}

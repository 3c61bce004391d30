//! Each modelled service behaves as its real package does.

use std::path::PathBuf;

use dsh_sim::{
    run::{on_large_stack, simulate},
    scenario,
    verdict::{Status, judge},
};
use rstest::rstest;

#[rstest]
fn scenario_passes(
    #[files("sim/tests/fixtures/services/*.yaml")]
    #[exclude("_recorded")]
    path: PathBuf,
) {
    on_large_stack(|| {
        let scenario = scenario::load(&path).unwrap_or_else(|error| panic!("{error}"));
        assert!(!scenario.hosts.is_empty(), "the scenario admits no modelled host");
        for &host in &scenario.hosts {
            let verdict = judge(&scenario, host, &simulate(&scenario, host, 0));
            let findings: Vec<_> = verdict.findings.iter().map(ToString::to_string).collect();
            assert_eq!(verdict.status(), Status::Passed, "{host}: {}\n{:?}", findings.join("\n"), verdict.unsupported);
        }
    });
}

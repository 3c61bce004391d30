//! Verifies that the driver can operate an unknown DSH version, so that its failures are not attributed to a plugin.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Mutex,
};

use crate::{
    hosts::{HostId, KNOWN_RELEASE_TAGS},
    real::RealDsh,
    scenario,
    verdict::judge,
};

const SCENARIO: &str = "steps: [open: {cwd: app}, turn: {say: hello}, expect: {ended: completed}, close: main]";

/// Why a session without plugins fails on `real`. It runs once for each installation, and never for a known version.
pub(super) fn find_incompatibility(real: &RealDsh) -> Option<String> {
    static SELF_TEST_RESULT_CACHE: Mutex<BTreeMap<PathBuf, Option<String>>> = Mutex::new(BTreeMap::new());
    let version = real.installation.version;
    if KNOWN_RELEASE_TAGS.contains(&version.as_str()) {
        return None;
    }
    let mut results = SELF_TEST_RESULT_CACHE.lock().expect("the self-test does not panic");
    let result = results.entry(real.installation.directory.clone()).or_insert_with(|| {
        let cause = run_self_test(real).err()?;
        Some(format!("DSH {version}, on which dsh-sim cannot complete a turn even without plugins: {cause}"))
    });
    result.clone()
}

fn run_self_test(real: &RealDsh) -> Result<(), String> {
    let scenario = scenario::parse(SCENARIO, Path::new("self-test.yaml")).expect("the scenario is valid");
    let trace = real.clone().with_inspector(None).run_scenario(&scenario).map_err(|error| error.to_string())?;
    let verdict = judge(&scenario, HostId::Real(real.installation.version), &trace);
    let cause = verdict.unsupported.map(|note| note.text).or_else(|| verdict.findings.first().map(ToString::to_string));
    cause.map_or(Ok(()), Err)
}

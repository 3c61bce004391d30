//! Selects the backend that executes a scenario: the model of one host, or a real DSH.

use serde::{Deserialize, Serialize};

use super::{guard::build_single_observation_trace, self_test::find_incompatibility, simulate};
use crate::{
    hosts::{DshVersion, Feature, HostId, HostVersion},
    real::RealDsh,
    scenario::Scenario,
    trace::{Observation, Trace},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BackendSpec {
    Model(HostVersion),
    Real(RealDsh),
}

impl BackendSpec {
    pub fn get_host(&self) -> HostId {
        match self {
            Self::Model(host) => HostId::Model(*host),
            Self::Real(real) => HostId::Real(real.installation.version),
        }
    }

    pub fn is_real(&self) -> bool {
        matches!(self, Self::Real(_))
    }

    /// Runs `scenario`. If the backend itself fails, the trace records the cause as unsupported.
    ///
    /// For the model, the stack requirement of [`simulate`] applies.
    pub fn run_scenario(&self, scenario: &Scenario) -> Trace {
        match self {
            Self::Model(host) => simulate(scenario, *host, 0),
            Self::Real(real) => {
                let trace = match find_incompatibility(real) {
                    Some(cause) => Err(cause),
                    None => real.run_scenario(scenario).map_err(|error| format!("this scenario, because {error}")),
                };
                trace.unwrap_or_else(|api| build_single_observation_trace(Observation::Unsupported { api }))
            }
        }
    }

    /// Whether a session can change its directory, which the step `cd` needs.
    pub fn has_working_directory(&self) -> bool {
        match self {
            Self::Model(host) => host.has(Feature::WorkingDirectory),
            Self::Real(real) => real.installation.packages.contains_key("@deepseek-ai/dsh-working-directory"),
        }
    }

    /// Whether `ptc` is DSH's default preset. A version after the newest host is taken to be like that host.
    pub fn defaults_to_ptc(&self) -> bool {
        let get_version_triple = |version: DshVersion| {
            let semver = version.to_semver();
            (semver.major(), semver.minor(), semver.patch())
        };
        let line = get_version_triple(self.get_host().get_version());
        let host = HostVersion::ALL.into_iter().rfind(|host| get_version_triple(host.get_tag()) <= line);
        host.is_some_and(|host| host.has(Feature::PtcPreset))
    }
}

impl From<HostVersion> for BackendSpec {
    fn from(host: HostVersion) -> Self {
        Self::Model(host)
    }
}

/// Returns the `backends` that the `hosts` of `scenario` admit.
pub fn select_backends(backends: &[BackendSpec], scenario: &Scenario) -> Vec<BackendSpec> {
    backends.iter().filter(|backend| scenario.admits(backend.get_host())).cloned().collect()
}

/// Whether a scenario that runs on none of `backends` is reported as not run. One that `--host` deselects is not.
pub fn is_reported_as_not_run(backends: &[BackendSpec], scenario: &Scenario) -> bool {
    scenario.hosts.is_empty() || backends.iter().any(BackendSpec::is_real)
}

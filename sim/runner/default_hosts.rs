//! The default hosts of a command: those that the `package.json` of every plugin admits.

use super::BackendSpec;
use crate::{
    hosts::{Exclusion, HostVersion},
    loader::Package,
    scenario::{Plugin, Scenario},
};

#[derive(Default)]
pub struct DefaultHosts {
    pub exclusions: Vec<Exclusion>,
}

impl DefaultHosts {
    /// Fails if the packages of `plugins` exclude every host.
    pub fn for_plugins(plugins: &[Plugin]) -> Result<Self, String> {
        let mut exclusions = Vec::new();
        for plugin in plugins.iter().filter(|plugin| !plugin.exempt) {
            let Ok(package) = Package::locate(&plugin.path) else { continue };
            for exclusion in Exclusion::list_for_manifest(&package.manifest, &plugin.id) {
                exclusions.extend((!exclusions.contains(&exclusion)).then_some(exclusion));
            }
        }
        let defaults = Self { exclusions };
        if defaults.list_hosts().is_empty() {
            let reasons: Vec<_> = defaults.exclusions.iter().map(Exclusion::to_string).collect();
            let help = "use `--dsh` with an admitted version, or `--host` to try an excluded one";
            return Err(format!("no modelled host is admitted; {}; {help}", reasons.join("; ")));
        }
        Ok(defaults)
    }

    /// Excludes nothing if the scenario's `hosts`, `--host` or `--dsh` has selected the hosts.
    pub fn for_scenario(scenario: &Scenario, backends: &[BackendSpec]) -> Result<Self, String> {
        let uses_default_hosts = backends.len() == HostVersion::ALL.len() && scenario.get_host_ranges().is_empty();
        if uses_default_hosts { Self::for_plugins(&scenario.plugins) } else { Ok(Self::default()) }
    }

    pub fn list_hosts(&self) -> Vec<HostVersion> {
        let is_admitted = |host: &HostVersion| self.exclusions.iter().all(|exclusion| !exclusion.hosts.contains(host));
        HostVersion::ALL.into_iter().filter(is_admitted).collect()
    }

    /// The `backends` that are not excluded.
    pub fn filter_backends(&self, backends: &[BackendSpec]) -> Vec<BackendSpec> {
        let hosts = self.list_hosts();
        let is_admitted =
            |backend: &&BackendSpec| backend.is_real() || hosts.iter().any(|&host| backend.get_host() == host);
        backends.iter().filter(is_admitted).cloned().collect()
    }
}

//! The DSH versions that a plugin's `package.json` admits, as DSH decides it from 0.2 on.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HostVersion, range::satisfies_npm_range};

/// In a peer range, DSH takes these for its own version.
const WORKSPACE_RANGES: [&str; 3] = ["workspace:^", "workspace:~", "workspace:*"];

/// The first DSH requirement of `manifest` that the tag of `host` does not meet, such as `engines.dsh is "^0.1.0"`.
pub fn find_unmet_requirement(manifest: &Value, host: HostVersion) -> Option<String> {
    let is_range_satisfied =
        |range: &Value| range.as_str().is_some_and(|range| satisfies_npm_range(range, host.get_tag()));
    let (key, range) = match manifest["engines"].get("dsh") {
        Some(range) => (!is_range_satisfied(range)).then_some(("engines.dsh", range))?,
        None => {
            let peer_dependencies =
                manifest["peerDependencies"].as_object()?.iter().map(|(name, range)| (name.as_str(), range));
            let mut dsh_peer_dependencies = peer_dependencies
                .filter(|(name, _)| *name == "@deepseek-ai/dsh" || name.starts_with("@deepseek-ai/dsh-"));
            dsh_peer_dependencies
                .find(|(_, range)| !is_range_satisfied(range) && !WORKSPACE_RANGES.iter().any(|known| range == known))?
        }
    };
    Some(format!("{key} is {range}"))
}

/// The hosts that one requirement of a package excludes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exclusion {
    pub package: String,
    pub requirement: String,
    pub hosts: Vec<HostVersion>,
}

impl Exclusion {
    /// `plugin` names a package that has no `name`.
    pub fn list_for_manifest(manifest: &Value, plugin: &str) -> Vec<Self> {
        let mut exclusions: Vec<Self> = Vec::new();
        for host in HostVersion::ALL {
            let Some(requirement) = find_unmet_requirement(manifest, host) else { continue };
            match exclusions.iter_mut().find(|exclusion| exclusion.requirement == requirement) {
                Some(exclusion) => exclusion.hosts.push(host),
                None => {
                    let package = manifest["name"].as_str().unwrap_or(plugin).into();
                    exclusions.push(Self { package, requirement, hosts: vec![host] });
                }
            }
        }
        exclusions
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(|host| host.name()).collect();
        write!(f, "{} excludes {}: {}", self.package, hosts.join(", "), self.requirement)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// One digit for each of the first six hosts: 1 if it is admitted.
    fn format_admitted_hosts(manifest: &Value) -> String {
        let hosts = HostVersion::ALL[..6].iter();
        hosts.map(|&host| if find_unmet_requirement(manifest, host).is_none() { '1' } else { '0' }).collect()
    }

    /// The expected values are those of semver 7.8.6 with `includePrerelease`, which DSH calls.
    #[test]
    fn a_range_is_compared_with_the_tag() {
        let cases = "^0.2.1=001000;^0.2=011000;^0.2.x=011000;~0.2.1=001000;~0.2=011000;~>0.3=000100;^0.3.0=000000;\
            0.3=000100;0.3.X=000100;>=0.3=000111;>=0.3.0=000011;>0.2=000111;>0.2.1=001111;<0.3=111000;<0.3.0=111100;\
            <=0.2=111000;<=0.2.3=111000;0.2.1 - 0.3.0=011100;0.2.1-rc.5 - 0.3=011100;0.3 - 0.4.0=000110;*=111111;\
            ^0=111111;0.2.1=000000;>=0.1.0=011111;>=0.1.0 junk=000000;v0.2.1-rc.5=010000;=0.2.1-rc.5=010000;\
            >= 0.2.1-0 < 0.4=011100;^0.1.0=000000;^0.1.0-rc.6 ||=111111;latest=000000;workspace:*=000000;\
            >=0.2.1, <0.4=000000;=000000";
        for (range, expected) in cases.split(';').filter_map(|case| case.rsplit_once('=')) {
            assert_eq!(format_admitted_hosts(&json!({"engines": {"dsh": range}})), expected, "{range}");
        }
    }

    #[rstest]
    #[case(json!({}), "111111")]
    #[case(json!({"peerDependencies": {"@deepseek-ai/cordis": "^9", "@deepseek-ai/dsh-llm": "workspace:^"}}), "111111")]
    #[case(json!({"peerDependencies": {"@deepseek-ai/dsh": "<0.4", "@deepseek-ai/dsh-tools": ">=0.2"}}), "011100")]
    #[case(json!({"peerDependencies": {"@deepseek-ai/dsh": "^0.1.0-rc.8"}, "engines": {"dsh": "0.4"}}), "000011")]
    fn engines_overrides_the_peers(#[case] manifest: Value, #[case] expected: &str) {
        assert_eq!(format_admitted_hosts(&manifest), expected);
    }
}

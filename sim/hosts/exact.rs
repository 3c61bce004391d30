//! Exact DSH versions, and the identity of the host that a run used.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Mutex};

use nodejs_semver::Version;
use serde::{Deserialize, Deserializer, Serialize};

use super::HostVersion;

/// An exact version of DSH, such as `0.4.0-rc.2`. The text is interned, so that the type is `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct DshVersion(pub(super) &'static str);

impl DshVersion {
    pub fn as_str(self) -> &'static str {
        self.0
    }

    pub fn to_semver(self) -> Version {
        Version::parse(self.0).expect("the constructor validates the text")
    }

    /// The version without its prerelease and build parts.
    pub fn get_release_line(self) -> &'static str {
        self.0.split(['-', '+']).next().unwrap_or(self.0)
    }
}

impl FromStr for DshVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static INTERNED_VERSIONS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        // The parser is lenient, so only the canonical form is accepted.
        if !Version::parse(text).is_ok_and(|version| version.to_string() == text) {
            return Err(format!("`{text}` is not an exact version, such as 0.4.0-rc.2"));
        }
        let mut interned = INTERNED_VERSIONS.lock().expect("no code panics while it holds the lock");
        let text = interned.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
        interned.insert(text);
        Ok(Self(text))
    }
}

impl<'de> Deserialize<'de> for DshVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for DshVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

/// The host of a run: a modelled one, or a real DSH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostId {
    Model(HostVersion),
    Real(DshVersion),
}

impl HostId {
    /// The name that reports show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model(host) => host.name(),
            Self::Real(version) => version.as_str(),
        }
    }

    /// The version that host ranges are compared with.
    pub fn get_version(self) -> DshVersion {
        match self {
            Self::Model(host) => host.get_tag(),
            Self::Real(version) => version,
        }
    }
}

impl From<HostVersion> for HostId {
    fn from(host: HostVersion) -> Self {
        Self::Model(host)
    }
}

impl PartialEq<HostVersion> for HostId {
    fn eq(&self, host: &HostVersion) -> bool {
        *self == Self::Model(*host)
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

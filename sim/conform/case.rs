//! The scenarios to compare, and the job that runs one on the model.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{HostResult, fingerprint, random, recording::RecordingKey};
use crate::{
    hosts::{DshVersion, HostId, HostVersion},
    runner::{Job, simulate},
    scenario::{self, Scenario},
};

const PROBE_SOURCE: &str = include_str!("probe.js");
const SEEDS_PER_ARCHIVE: u64 = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ConformCase {
    File(PathBuf),
    /// `probe` is the path that [`write_probe`] returned.
    Random {
        seed: u64,
        host: HostVersion,
        probe: PathBuf,
    },
}

impl ConformCase {
    pub fn load_scenario(&self) -> Result<Scenario, scenario::Error> {
        match self {
            Self::File(path) => scenario::load(path),
            Self::Random { seed, host, probe } => Ok(random::generate_scenario(*seed, *host, probe)),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.to_string_lossy().into_owned(),
            Self::Random { seed, .. } => format!("random-{seed}"),
        }
    }

    pub fn is_random(&self) -> bool {
        matches!(self, Self::Random { .. })
    }

    /// A file's archive is named after its directory: the path from the current directory, or else the last component.
    pub(super) fn get_recording_key(&self) -> RecordingKey {
        let path = match self {
            Self::Random { seed, .. } => {
                let archive = format!("random-{}", seed - seed % SEEDS_PER_ARCHIVE);
                return RecordingKey { archive, entry: seed.to_string() };
            }
            Self::File(path) => path,
        };
        let directory = self.get_directory();
        let current_directory = env::current_dir().and_then(fs::canonicalize).unwrap_or_default();
        let name =
            directory.strip_prefix(current_directory).unwrap_or(directory.file_name().unwrap_or_default().as_ref());
        let components: Vec<_> = name.iter().map(|component| component.to_string_lossy()).collect();
        RecordingKey {
            archive: if components.is_empty() { "_".into() } else { components.join(".") },
            entry: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    pub(super) fn compute_fingerprint(&self, scenario: &Scenario) -> u64 {
        fingerprint::compute_fingerprint(scenario, &self.get_directory())
    }

    /// The canonical directory that the scenario's paths are relative to.
    fn get_directory(&self) -> PathBuf {
        let (Self::File(path) | Self::Random { probe: path, .. }) = self;
        path.with_file_name(".").canonicalize().unwrap_or_default()
    }
}

/// Writes the probe plugin of generated scenarios to `directory`, and returns its absolute path.
pub fn write_probe(directory: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(directory)?;
    // The name is a content hash and the write is atomic, so that other builds and processes can share `directory`.
    let path = directory.canonicalize()?.join(format!("probe-{:08x}.mjs", xxh3_64(PROBE_SOURCE.as_bytes()) >> 32));
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(PROBE_SOURCE.as_bytes())?;
    file.persist(&path)?;
    Ok(path)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ModelJob {
    pub subject: ConformCase,
    pub host: HostVersion,
    /// The version of the real DSH that `host` is compared with.
    pub version: DshVersion,
    pub include_trace: bool,
}

impl Job for ModelJob {
    const NAME: &str = "conform";

    /// `None` if the scenario is not for the real DSH's version.
    type Output = Result<Option<HostResult>, scenario::Error>;

    fn perform(&self) -> Self::Output {
        let scenario = self.subject.load_scenario()?;
        let run = || HostResult::from_trace(&simulate(&scenario, self.host, 0), self.include_trace);
        Ok(scenario.admits(HostId::Real(self.version)).then(run))
    }
}

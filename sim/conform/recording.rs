//! Stores the normalized traces of a real DSH, so that the model can be compared with them without Node.
//!
//! An archive is Brotli-compressed JSON at `DIRECTORY/VERSION/NAME.json.br`. It has the recordings of one scenario
//! directory, or of a range of seeds, which compress well together.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{HostResult, NormalizedTrace};
use crate::{hosts::DshVersion, verdict::Note};

const BROTLI_QUALITY: i32 = 5;
const BROTLI_WINDOW_BITS: i32 = 24;

/// The location of a recording: the name of its archive, and its key in that archive.
#[derive(Clone, Debug)]
pub(super) struct RecordingKey {
    pub archive: String,
    pub entry: String,
}

/// One run of a real DSH.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Recording {
    /// The hash of the scenario and its plugins at the time of the run.
    pub fingerprint: u64,
    /// The unsupported operation that stopped the run.
    unsupported: Option<String>,
    trace: NormalizedTrace,
}

impl Recording {
    pub fn new(fingerprint: u64, real: &HostResult) -> Self {
        let unsupported = real.unsupported.as_ref().map(|note| note.text.clone());
        Self { fingerprint, unsupported, trace: real.normalized_trace.clone() }
    }

    pub fn to_host_result(&self) -> HostResult {
        let unsupported = self.unsupported.clone().map(|text| Note { plugin: None, site: None, text });
        HostResult { normalized_trace: self.trace.clone(), digest: 0, unsupported, rendered_trace: None }
    }
}

type Archive = BTreeMap<String, Recording>;

/// The recordings of one DSH version. An archive is read on first use.
pub struct Recordings {
    pub version: DshVersion,
    directory: PathBuf,
    archives: BTreeMap<String, Archive>,
}

impl Recordings {
    pub fn new(directory: &Path, version: DshVersion) -> Self {
        Self { version, directory: directory.join(version.as_str()), archives: BTreeMap::new() }
    }

    pub(super) fn find_recording(&mut self, key: &RecordingKey) -> io::Result<Option<&Recording>> {
        if !self.archives.contains_key(&key.archive) {
            self.archives.insert(key.archive.clone(), read_archive(&self.get_archive_path(&key.archive))?);
        }
        Ok(self.archives[&key.archive].get(&key.entry))
    }

    /// Adds or replaces `recordings`, and keeps the other entries of their archives. Each write is atomic.
    pub(super) fn save(&self, recordings: Vec<(RecordingKey, Recording)>) -> io::Result<()> {
        let mut updates = BTreeMap::<_, Archive>::new();
        for (key, recording) in recordings {
            updates.entry(key.archive).or_default().insert(key.entry, recording);
        }
        fs::create_dir_all(&self.directory)?;
        let parameters = brotli::enc::BrotliEncoderParams {
            quality: BROTLI_QUALITY,
            lgwin: BROTLI_WINDOW_BITS,
            ..Default::default()
        };
        for (name, update) in updates {
            let path = self.get_archive_path(&name);
            let mut archive = read_archive(&path)?;
            archive.extend(update);
            let mut compressed = Vec::new();
            brotli::BrotliCompress(&mut serde_json::to_vec(&archive)?.as_slice(), &mut compressed, &parameters)?;
            let mut file = tempfile::Builder::new().make_in(&self.directory, |path| File::create_new(path))?;
            file.write_all(&compressed)?;
            file.persist(path)?;
        }
        Ok(())
    }

    fn get_archive_path(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{name}.json.br"))
    }
}

/// A missing file is an empty archive.
fn read_archive(path: &Path) -> io::Result<Archive> {
    let decode = || {
        let mut json = Vec::new();
        brotli::BrotliDecompress(&mut File::open(path)?, &mut json)?;
        io::Result::Ok(serde_json::from_slice(&json)?)
    };
    match decode() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Archive::new()),
        result => result.map_err(|error| io::Error::other(format!("{} is unreadable: {error}", path.display()))),
    }
}

//! Process-wide caches of data read from the file system.

use std::{
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use rustc_hash::FxHashMap;

pub(super) struct Cache<K, V>(Mutex<FxHashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K, V> Cache<K, V> {
    pub(super) fn with<T>(&self, access: impl FnOnce(&mut FxHashMap<K, V>) -> T) -> T {
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The size and modification time that identify a version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileVersion {
    pub bytes: u64,
    pub modified: Option<SystemTime>,
}

impl FileVersion {
    /// `None` for anything but a regular file, since reading a pipe or a device might never end.
    pub(super) fn read(file: &Path) -> Option<Self> {
        let metadata = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
        Some(Self { bytes: metadata.len(), modified: metadata.modified().ok() })
    }
}

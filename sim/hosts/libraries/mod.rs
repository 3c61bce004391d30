//! The pinned DSH packages and libraries: what they are, and where `dsh-sim install` puts them.

use std::{
    env,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use super::{DshVersion, HostVersion};

/// Precedes the version in the name of a release's directory in the cache.
pub const RELEASE_DIRECTORY_PREFIX: &str = "dsh-";
pub const MANIFEST: &str = include_str!("package.json");
pub const LOCK: &str = include_str!("package-lock.json");

/// The directory that `dsh-sim install` writes to. `None` if the user has none and `DSH_SIM_CACHE` is not set.
pub fn get_cache_directory() -> Option<PathBuf> {
    match env::var_os("DSH_SIM_CACHE").filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path).ok(),
        None => Some(dirs::cache_dir()?.join("dsh-sim")),
    }
}

/// The directory that holds the packages' `node_modules` once they are installed. It is named after the lock, so that
/// builds with different pins share a cache.
pub fn get_packages_directory() -> Option<PathBuf> {
    Some(get_cache_directory()?.join(format!("packages-{:016x}", xxh3_64(LOCK.as_bytes()))))
}

/// The packages directory, if the packages are installed. An installation is atomic.
pub fn find_installed_packages() -> Option<PathBuf> {
    get_packages_directory().filter(|directory| directory.join("node_modules").is_dir())
}

/// The directory that `dsh-sim install VERSION` writes to.
pub fn get_release_directory(cache: &Path, version: DshVersion) -> PathBuf {
    cache.join(format!("{RELEASE_DIRECTORY_PREFIX}{version}"))
}

/// The installations that supply the libraries that a plugin lacks on `host`: its own tag's, then the pinned packages.
pub fn list_library_directories(host: Option<HostVersion>) -> Vec<PathBuf> {
    let release = host.zip(get_cache_directory()).map(|(host, cache)| get_release_directory(&cache, host.get_tag()));
    release
        .into_iter()
        .chain(get_packages_directory())
        .filter(|directory| directory.join("node_modules").is_dir())
        .collect()
}

//! Installs DSH packages into the cache with npm. An installation appears complete or not at all.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{io::AsyncReadExt, process::Command};

use super::{Error, node, os, run_until_interrupted};
use crate::hosts::libraries::{self, LOCK, MANIFEST};

const STAGING_PREFIX: &str = ".installing-";

/// npm never finishes resolving DSH's peer dependencies, so it must ignore them. Native binaries come prebuilt.
pub(super) const NPM_INSTALL_FLAGS: [&str; 5] =
    ["--legacy-peer-deps", "--ignore-scripts", "--include=optional", "--no-audit", "--no-fund"];

/// Installs the pinned packages. Returns their directory, and whether they had to be downloaded.
pub fn install() -> Result<(PathBuf, bool), Error> {
    node::find_executable()?;
    let directory = libraries::get_packages_directory().ok_or(Error::NoCache)?;
    let was_downloaded = install_atomically(&directory, async |staging_directory| {
        write_file(&staging_directory.join("package.json"), MANIFEST)?;
        write_file(&staging_directory.join("package-lock.json"), LOCK)?;
        run_npm(staging_directory, "ci", &NPM_INSTALL_FLAGS).await.map(drop)
    })?;
    Ok((directory, was_downloaded))
}

/// Has `populate` fill a staging directory, and renames that to `directory`. Returns false if it is already installed.
pub(super) fn install_atomically(
    directory: &Path,
    populate: impl AsyncFnOnce(&Path) -> Result<(), Error>,
) -> Result<bool, Error> {
    let cache = directory.parent().expect("the directory is in the cache");
    let _lock = lock_cache(cache).map_err(Error::with_operation("prepare the cache directory"))?;
    if directory.join("node_modules").is_dir() {
        return Ok(false);
    }
    run_until_interrupted(async {
        let staging_directory = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(cache);
        let staging_directory = staging_directory.map_err(Error::with_operation("write to the cache directory"))?;
        populate(staging_directory.path()).await?;
        // A directory without `node_modules` would make the rename fail.
        drop(fs::remove_dir_all(directory));
        fs::rename(staging_directory.path(), directory)
            .map_err(Error::with_operation("move the packages into the cache"))
    })?;
    Ok(true)
}

/// Waits for other installs, and removes the staging directories of killed ones.
fn lock_cache(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;
    for entry in fs::read_dir(cache)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX) {
            drop(fs::remove_dir_all(entry.path()));
        }
    }
    Ok(lock)
}

pub(super) fn write_file(path: &Path, text: &str) -> Result<(), Error> {
    fs::write(path, text).map_err(Error::with_operation("write to the cache directory"))
}

/// Runs `npm SUBCOMMAND ARGUMENTS…` with `directory` as its project, and returns its standard output.
pub(super) async fn run_npm(directory: &Path, subcommand: &'static str, arguments: &[&str]) -> Result<String, Error> {
    let mut npm = Command::new(os::NPM);
    // Without `--prefix`, npm would use an enclosing workspace if the cache is inside one.
    npm.arg(subcommand).args(arguments).args(["--no-update-notifier", "--prefix", "."]);
    npm.current_dir(directory).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut npm = os::ProcessGroup::spawn(&mut npm).map_err(Error::with_operation("run `npm`"))?;
    let (mut stdout, mut stderr) = npm.0.stdout.take().zip(npm.0.stderr.take()).expect("both are piped");
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let (_, _, status) =
        tokio::try_join!(stdout.read_to_end(&mut output), stderr.read_to_end(&mut errors), npm.0.wait())
            .map_err(Error::with_operation("run `npm`"))?;
    let to_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if status.success() { Ok(to_text(&output)) } else { Err(Error::Npm { subcommand, stderr: to_text(&errors) }) }
}

//! Published versions of `@deepseek-ai/dsh` in the cache: `dsh-sim install VERSION` and `--dsh VERSION`.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use nodejs_semver::{Range, Version};
use serde_json::{Value, json};

use super::{
    Error, Installation,
    install::{NPM_INSTALL_FLAGS, install_atomically, run_npm, write_file},
    installation::{LAUNCHER_PACKAGE, collect_packages, is_in_dsh_npm_scope, read_manifest, resolve_package},
    node, run_until_interrupted,
};
use crate::hosts::{
    DshVersion,
    libraries::{self, RELEASE_DIRECTORY_PREFIX, get_release_directory},
};

/// Each round installs the peers that the packages of the round before need.
const MAX_INSTALL_ROUNDS: usize = 12;

/// An exact version or a dist-tag. npm cannot take it for an option, a URL, a path or a range.
#[derive(Clone, Debug, PartialEq)]
pub enum ReleaseSpec {
    Version(DshVersion),
    Tag(String),
}

impl FromStr for ReleaseSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_tarball = [".tgz", ".tar", ".tar.gz"].iter().any(|suffix| text.to_ascii_lowercase().ends_with(suffix));
        let is_partial_version = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'x');
        let is_dist_tag = text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
            && !is_partial_version(text.trim_start_matches('v'));
        match text.parse() {
            Ok(version) if !is_tarball => Ok(Self::Version(version)),
            _ if is_dist_tag => Ok(Self::Tag(text.into())),
            _ => Err("expected an exact version such as 0.4.0-rc.2, or a dist-tag such as latest"),
        }
    }
}

impl fmt::Display for ReleaseSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => version.fmt(f),
            Self::Tag(tag) => f.pad(tag),
        }
    }
}

/// The file that holds the version that `tag` had when it was last installed.
fn get_dist_tag_file(cache: &Path, tag: &str) -> PathBuf {
    cache.join(format!("tag-{tag}"))
}

/// The directory of an installed release. It makes no network request.
pub fn find_release(spec: &ReleaseSpec) -> Option<PathBuf> {
    let cache = libraries::get_cache_directory()?;
    let version = match spec {
        ReleaseSpec::Version(version) => *version,
        ReleaseSpec::Tag(tag) => fs::read_to_string(get_dist_tag_file(&cache, tag)).ok()?.parse().ok()?,
    };
    Some(get_release_directory(&cache, version)).filter(|directory| directory.join("node_modules").is_dir())
}

/// The installed releases, oldest first.
pub fn list_releases() -> Vec<DshVersion> {
    let entries = libraries::get_cache_directory().and_then(|cache| fs::read_dir(cache).ok()).into_iter().flatten();
    let mut versions: Vec<DshVersion> = entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix(RELEASE_DIRECTORY_PREFIX)?.parse().ok())
        .collect();
    versions.sort_by_key(|version| version.to_semver());
    versions
}

/// Installs a published DSH. Returns its version and directory, and whether it had to be downloaded.
pub fn install_release(spec: &ReleaseSpec) -> Result<(DshVersion, PathBuf, bool), Error> {
    node::find_executable()?;
    let cache = libraries::get_cache_directory().ok_or(Error::NoCache)?;
    let version = match spec {
        ReleaseSpec::Version(version) => *version,
        ReleaseSpec::Tag(tag) => resolve_dist_tag(&cache, tag)?,
    };
    let directory = get_release_directory(&cache, version);
    let was_downloaded =
        install_atomically(&directory, async |staging_directory| install_with_peers(staging_directory, version).await)?;
    if let ReleaseSpec::Tag(tag) = spec {
        write_file(&get_dist_tag_file(&cache, tag), version.as_str())?;
    }
    Ok((version, directory, was_downloaded))
}

fn resolve_dist_tag(cache: &Path, tag: &str) -> Result<DshVersion, Error> {
    fs::create_dir_all(cache).map_err(Error::with_operation("prepare the cache directory"))?;
    let package = format!("{LAUNCHER_PACKAGE}@{tag}");
    let output = run_until_interrupted(run_npm(cache, "view", &[&package, "version", "--no-json"]))?;
    match output.parse() {
        Ok(ReleaseSpec::Version(version)) => Ok(version),
        _ => Err(Error::Release(format!("the registry has no version for {package}"))),
    }
}

/// The root manifest of an installation.
#[derive(Clone, Default, PartialEq)]
struct PackageRequirements {
    dependencies: BTreeMap<String, String>,
    overrides: BTreeMap<String, String>,
}

/// Runs `npm install` until no package lacks a peer, and DSH's packages have the versions of this release.
async fn install_with_peers(staging_directory: &Path, version: DshVersion) -> Result<(), Error> {
    let mut requirements = PackageRequirements::default();
    requirements.dependencies.insert(LAUNCHER_PACKAGE.into(), version.to_string());
    for _ in 0..MAX_INSTALL_ROUNDS {
        let PackageRequirements { dependencies, overrides } = &requirements;
        let manifest = json!({"private": true, "dependencies": dependencies, "overrides": overrides});
        write_file(&staging_directory.join("package.json"), &format!("{manifest:#}\n"))?;
        run_npm(staging_directory, "install", &[&NPM_INSTALL_FLAGS[..], &["--no-package-lock"]].concat()).await?;

        let previous = requirements.clone();
        let packages = collect_packages(staging_directory);
        packages.values().for_each(|package| requirements.add_missing_peers(package));
        requirements.pin_to_release(&packages, version);
        if requirements == previous {
            return match Installation::find(staging_directory)?.version {
                installed if installed == version => Ok(()),
                installed => Err(Error::Release(format!("{LAUNCHER_PACKAGE}@{version} installs DSH {installed}"))),
            };
        }
        // npm would nest a package that an override replaces, where its peers cannot resolve it.
        if requirements.overrides != previous.overrides {
            let remove_result = fs::remove_dir_all(staging_directory.join("node_modules"));
            remove_result.map_err(Error::with_operation("remove the packages of an incomplete install"))?;
        }
    }
    Err(Error::Release(format!("the peers of DSH {version} are incomplete after {MAX_INSTALL_ROUNDS} installs")))
}

impl PackageRequirements {
    /// Adds the required peers that do not resolve from the package in `directory`.
    fn add_missing_peers(&mut self, directory: &Path) {
        let manifest = read_manifest(directory);
        for (name, range) in list_dependency_ranges(&manifest, "peerDependencies") {
            let is_optional = manifest["peerDependenciesMeta"][name]["optional"] == true;
            let is_registry_range = !range.contains([':', '/']) && Range::parse(range).is_ok();
            if !is_optional && is_registry_range && resolve_package(directory, name).is_none() {
                self.dependencies.entry(name.clone()).or_insert_with(|| range.into());
            }
        }
    }

    /// DSH depends on its own packages by caret ranges, which admit later releases that it does not start with.
    ///
    /// So a package that is released with DSH is pinned to `version`, and any other in its scope, such as Cordis, to
    /// the minor version that DSH was built against.
    fn pin_to_release(&mut self, packages: &BTreeMap<String, PathBuf>, version: DshVersion) {
        let mut lower_bounds = BTreeMap::<String, Version>::new();
        let manifests = packages.values().map(|directory| read_manifest(directory));
        for manifest in manifests.filter(|manifest| manifest["version"] == version.as_str()) {
            let ranges = list_dependency_ranges(&manifest, "dependencies")
                .chain(list_dependency_ranges(&manifest, "peerDependencies"));
            for (name, range) in ranges.filter(|(name, _)| is_in_dsh_npm_scope(name)) {
                let Some(Ok(bound)) = range.strip_prefix('^').map(Version::parse) else { continue };
                if lower_bounds.get(name).is_none_or(|known| *known < bound) {
                    lower_bounds.insert(name.clone(), bound);
                }
            }
        }
        for (name, bound) in lower_bounds {
            let pinned_range = if bound == version.to_semver() { bound.to_string() } else { format!("~{bound}") };
            // npm rejects an override that differs from a direct dependency's range.
            self.dependencies.entry(name.clone()).and_modify(|range| range.clone_from(&pinned_range));
            self.overrides.insert(name, pinned_range);
        }
    }
}

fn list_dependency_ranges<'a>(
    manifest: &'a Value,
    section: &str,
) -> impl Iterator<Item = (&'a String, &'a str)> + use<'a> {
    manifest[section].as_object().into_iter().flatten().filter_map(|(name, range)| Some((name, range.as_str()?)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn exact_versions_and_tags_are_accepted(#[values("0.4.0-rc.2", "1.0.0", "latest", "next-2")] text: &str) {
        assert_eq!(text.parse::<ReleaseSpec>().unwrap().to_string(), text);
    }

    #[rstest]
    fn other_npm_specifiers_are_rejected(
        #[values(
            "",
            "--global",
            "^0.4.0",
            "0.4",
            "v1",
            "x",
            "../a",
            "a/b",
            "file:a",
            "npm:a@1",
            "a.tgz",
            "1.0.0-a.tgz"
        )]
        text: &str,
    ) {
        assert!(text.parse::<ReleaseSpec>().is_err());
    }
}

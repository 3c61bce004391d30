//! Locates the packages of an installed DSH, as Node resolves them.

use std::{
    collections::{BTreeMap, VecDeque},
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hosts::DshVersion;

const SCOPE: &str = "@deepseek-ai";
/// The package that has the `dsh` command. An installation does not need it.
pub(super) const LAUNCHER_PACKAGE: &str = "@deepseek-ai/dsh";
/// Every DSH version has these packages, and publishes them with its own version number.
const CORE_PACKAGES: [&str; 2] = ["@deepseek-ai/dsh-tools", "@deepseek-ai/dsh-agent-loop"];

/// The packages of one DSH version on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installation {
    /// The directory from which the search for packages started. With pnpm, most packages do not resolve from it.
    pub directory: PathBuf,
    pub version: DshVersion,
    /// The canonical directory of each reachable `@deepseek-ai/*` package, by package name.
    pub packages: BTreeMap<String, PathBuf>,
}

/// Why a path is not a DSH installation.
#[derive(Debug, thiserror::Error)]
#[error("no usable DSH in {}: {reason}", path.display())]
pub struct InstallationError {
    path: PathBuf,
    reason: String,
}

impl Installation {
    /// `path` is a project, a global prefix, a `node_modules`, the directory of `@deepseek-ai/dsh`, or a DSH profile.
    pub fn find(path: &Path) -> Result<Self, InstallationError> {
        let to_installation_error = |reason: String| InstallationError { path: path.to_owned(), reason };
        let directory = path.canonicalize().map_err(|error| to_installation_error(error.to_string()))?;
        if !directory.is_dir() {
            return Err(to_installation_error("it is a file; expected a directory".into()));
        }
        let is_profile = read_manifest(&directory)["dsh"].get("profile").is_some();
        let mut roots = vec![directory.join("lib")];
        roots.extend(directory.ancestors().map(Path::to_owned));
        if is_profile {
            // DSH takes its own packages from the launcher's installation before the profile's. Old versions link that
            // installation into `profiles/node_modules`; later versions leave no reference to it in the profile.
            roots.drain(..2);
            roots.extend(find_launcher_on_path());
            roots.push(directory);
        }
        for root in roots {
            let packages = collect_packages(&root);
            if CORE_PACKAGES.iter().all(|name| packages.contains_key(*name)) {
                return Ok(Self {
                    version: read_version(&packages).map_err(to_installation_error)?,
                    directory: root,
                    packages,
                });
            }
        }
        let help = match is_profile {
            true => "this profile uses the packages of the `dsh` command: put `dsh` on PATH, or name its installation",
            false => "name a project that depends on @deepseek-ai/dsh, a global install or a DSH profile",
        };
        Err(to_installation_error(format!("{} do not both resolve from there\n{help}", CORE_PACKAGES.join(" and "))))
    }
}

/// The `package.json` in `directory`, or null if it is missing or invalid.
pub(super) fn read_manifest(directory: &Path) -> Value {
    let bytes = fs::read(directory.join("package.json")).unwrap_or_default();
    serde_json::from_str(&encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0).unwrap_or_default()
}

/// The canonical directory of the package `name`, as imported from `importer`.
pub(super) fn resolve_package(importer: &Path, name: &str) -> Option<PathBuf> {
    let mut candidates = importer.ancestors().map(|directory| directory.join("node_modules").join(name));
    candidates.find(|candidate| candidate.join("package.json").is_file())?.canonicalize().ok()
}

/// The `@deepseek-ai/*` packages that are reachable from `root`. Of two copies, the one nearest the launcher is used.
pub(super) fn collect_packages(root: &Path) -> BTreeMap<String, PathBuf> {
    let mut entry_points = Vec::new();
    if read_manifest(root)["name"] == LAUNCHER_PACKAGE {
        entry_points.push((LAUNCHER_PACKAGE.to_owned(), root.to_owned()));
    }
    for entry in fs::read_dir(root.join("node_modules").join(SCOPE)).into_iter().flatten().flatten() {
        let name = format!("{SCOPE}/{}", entry.file_name().to_string_lossy());
        let directory = entry.path().canonicalize().ok().filter(|directory| directory.join("package.json").is_file());
        entry_points.extend(directory.map(|directory| (name, directory)));
    }
    entry_points.sort_by_key(|(name, _)| (name != LAUNCHER_PACKAGE, name.clone()));

    let mut packages = BTreeMap::new();
    for entry_point in entry_points {
        let mut queue = VecDeque::from([entry_point]);
        while let Some((name, directory)) = queue.pop_front() {
            if packages.contains_key(&name) {
                continue;
            }
            let manifest = read_manifest(&directory);
            let sections = ["dependencies", "peerDependencies", "optionalDependencies"];
            let names = sections.iter().filter_map(|section| manifest[section].as_object()).flat_map(|map| map.keys());
            for dependency in names.filter(|name| is_in_dsh_npm_scope(name) && !packages.contains_key(*name)) {
                queue.extend(resolve_package(&directory, dependency).map(|resolved| (dependency.clone(), resolved)));
            }
            packages.insert(name, directory);
        }
    }
    packages
}

pub(super) fn is_in_dsh_npm_scope(name: &str) -> bool {
    name.split_once('/').is_some_and(|(scope, _)| scope == SCOPE)
}

fn read_version(packages: &BTreeMap<String, PathBuf>) -> Result<DshVersion, String> {
    let [first, second] = CORE_PACKAGES.map(|name| {
        let manifest = read_manifest(&packages[name]);
        manifest["version"].as_str().unwrap_or_default().parse().map_err(|error| format!("in {name}, {error}"))
    });
    let (first, second): (DshVersion, DshVersion) = (first?, second?);
    if first != second {
        let [first_name, second_name] = CORE_PACKAGES;
        return Err(format!("{first_name} is {first} but {second_name} is {second}; install one version of both"));
    }
    Ok(first)
}

/// The package directory of the `dsh` command on `PATH`.
fn find_launcher_on_path() -> Option<PathBuf> {
    let mut commands =
        env::split_paths(&env::var_os("PATH")?).map(|bin| bin.join("dsh")).collect::<Vec<_>>().into_iter();
    let command = commands.find(|command| command.is_file())?.canonicalize().ok()?;
    // npm links the entry file. pnpm writes a shell script that names it relative to `$basedir`.
    let script = fs::read_to_string(&command).unwrap_or_default();
    let relative_paths = script.split("\"$basedir/").skip(1).filter_map(|rest| rest.split('"').next());
    let targets = relative_paths.filter_map(|path| command.with_file_name(path).canonicalize().ok());
    [command.clone()].into_iter().chain(targets).find_map(|file| {
        file.ancestors().find(|directory| read_manifest(directory)["name"] == LAUNCHER_PACKAGE).map(Path::to_owned)
    })
}

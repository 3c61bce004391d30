//! A plugin on the real disk: its directory, its entry and its `package.json`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use super::{
    build_state,
    cache::{Cache, FileVersion},
    resolve::{self, Location, ResolutionMode},
    source,
    typescript::is_typescript,
};
use crate::{engine::Json, scenario::PluginPath};

const MANIFEST: &str = "package.json";

static PACKAGE_CACHE: LazyLock<Cache<(PathBuf, String), Arc<Package>>> = LazyLock::new(Cache::default);
static MODULE_TYPE_CACHE: LazyLock<Cache<PathBuf, Option<bool>>> = LazyLock::new(Cache::default);

#[derive(Debug)]
pub struct Package {
    /// What the plugin may read, and what the file of a [`SourceLocation`](crate::trace::Site) is relative to.
    pub root: PathBuf,
    pub entry: PathBuf,
    /// `package.json`, or `null` if there is none.
    pub manifest: Json,
    /// `entry` is a source file that DSH would load only after a build, so a compiler's rules apply instead of Node's.
    pub is_unbuilt: bool,
    /// Why the package cannot be tested until it is built.
    pub build_requirement: Option<String>,
    file_version: Option<FileVersion>,
}

impl Package {
    /// The error is a sentence that holds no path of this machine.
    pub fn locate(path: &PluginPath) -> Result<Arc<Self>, String> {
        let key = match path {
            PluginPath::Local(path) => (path.clone(), String::new()),
            PluginPath::Package { name, from } => (from.clone(), name.clone()),
        };
        if let Some(package) = PACKAGE_CACHE.with(|packages| packages.get(&key).cloned()) {
            if package.file_version == FileVersion::read(&package.root.join(MANIFEST))
                && package.entry.is_file()
                && package.build_requirement.is_none()
            {
                return Ok(package);
            }
            MODULE_TYPE_CACHE.with(|scopes| scopes.clear());
            source::clear_caches();
        }
        let package = Arc::new(Self::find(path).inspect_err(|_| resolve::clear_caches())?);
        PACKAGE_CACHE.with(|packages| packages.insert(key, package.clone()));
        Ok(package)
    }

    pub fn name(&self) -> Option<&str> {
        self.manifest["name"].as_str()
    }

    pub(super) fn location(&self) -> Location {
        Location { root: self.root.as_path().into(), file: self.entry.as_path().into(), package: None }
    }

    fn find(path: &PluginPath) -> Result<Self, String> {
        let canonicalize =
            |path: &Path| resolve::canonicalize(path).map_err(|_| "the plugin's path does not exist".to_owned());
        let (root, entry) = match path {
            PluginPath::Local(directory) if directory.is_dir() => (canonicalize(directory)?, None),
            PluginPath::Local(file) => canonicalize(file).map(|file| (find_package_root(&file), Some(file)))?,
            PluginPath::Package { name, from } => {
                let entry = resolve::find_package(from, name, ResolutionMode::Import, None)
                    .map_err(|_| format!("the package {name} is not installed"))?;
                (
                    canonicalize(
                        &resolve::find_dependency_root(&entry)
                            .map_or_else(|| find_package_root(&entry), |(root, _)| root),
                    )?,
                    Some(entry),
                )
            }
        };
        let (file_version, manifest) = (FileVersion::read(&root.join(MANIFEST)), read_manifest(&root)?);
        let declared_entry = get_declared_entry_point(&manifest).map(PathBuf::from);
        let is_built_by_script = build_state::has_build_script(&manifest);
        let (entry, is_source_entry) = match (entry.or_else(|| find_entry(&root, &manifest)), &declared_entry) {
            (Some(entry), _) => (entry, false),
            (None, Some(declared)) if is_typescript(declared) => return Err(format_missing_entry_point(&manifest)),
            (None, declared) => {
                let source = build_state::find_source_entry(&root, declared.as_deref().unwrap_or("index.js".as_ref()))
                    .or_else(|| is_built_by_script.then(|| build_state::find_only_plugin_source(&root))?);
                match (
                    source.filter(|source| is_typescript(source) || is_built_by_script || declared.is_none()),
                    declared,
                ) {
                    (Some(source), _) => (source, true),
                    (None, Some(declared)) if is_built_by_script => {
                        let feature = format!("a package whose entry {} does not exist", declared.display());
                        let (entry, build_requirement) =
                            (root.join(declared), Some(build_state::format_build_required_message(&feature)));
                        return Ok(Self { root, entry, manifest, is_unbuilt: true, build_requirement, file_version });
                    }
                    (None, _) => return Err(format_missing_entry_point(&manifest)),
                }
            }
        };
        let entry = canonicalize(&entry)?;
        if !entry.starts_with(&root) {
            return Err("the plugin's entry lies outside its package".into());
        }
        // With no entry and no build, a bundle patch gives DSH the file itself.
        let is_loaded_by_bundle_patch = manifest["dsh"].get("bundle").is_some() && !is_built_by_script;
        let is_shipped_as_typescript = declared_entry.as_deref().map_or(is_loaded_by_bundle_patch, is_typescript);
        let is_unbuilt = is_source_entry || (is_typescript(&entry) && !is_shipped_as_typescript);
        let build_requirement = build_state::find_stale_build(&root, &entry, &manifest).filter(|_| !is_unbuilt);
        Ok(Self { root, entry, manifest, is_unbuilt, build_requirement, file_version })
    }
}

/// `null` if the directory has no `package.json`.
pub fn read_manifest(root: &Path) -> Result<Json, String> {
    let file = root.join(MANIFEST);
    let Some(text) = FileVersion::read(&file).and_then(|_| fs::read_to_string(file).ok()) else {
        return Ok(Json::Null);
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| format!("invalid {MANIFEST}: {error}"))
}

/// What the `type` of the nearest `package.json` says of a `.js` file, if it says anything.
pub(super) fn is_esm_package_scope(file: &Path) -> Option<bool> {
    let directory = file.parent()?;
    let read_module_type = || {
        let mut directories = directory.ancestors().take_while(|directory| !directory.ends_with("node_modules"));
        let manifest = read_manifest(directories.find(|directory| directory.join(MANIFEST).is_file())?).ok()?;
        manifest["type"].as_str().map(|kind| kind == "module")
    };
    MODULE_TYPE_CACHE.with(|scopes| *scopes.entry(directory.into()).or_insert_with(read_module_type))
}

/// The package that a file belongs to, else its own directory. The manifest of a mere workspace makes no package.
fn find_package_root(file: &Path) -> PathBuf {
    let directory = file.parent().unwrap_or(file);
    let is_package = |root: &&Path| {
        let manifest = read_manifest(root).unwrap_or_default();
        let has = |key| manifest.get(key).is_some();
        has("name") && (manifest["private"] != true || has("main") || has("exports") || has("dsh"))
    };
    directory.ancestors().find(|root| root.join(MANIFEST).is_file()).filter(is_package).unwrap_or(directory).into()
}

/// Resolves `specifier`, which starts with the name of the package in `root`, through that package's `exports`.
pub fn resolve_export(root: &Path, specifier: &str) -> Option<PathBuf> {
    resolve::find(root, specifier, ResolutionMode::Import).ok()
}

fn find_entry(root: &Path, manifest: &Json) -> Option<PathBuf> {
    // A package reaches its `exports` through its own name.
    let own_name = manifest["name"].as_str().filter(|_| manifest.get("exports").is_some());
    let find = |specifier, mode| resolve::find(root, specifier, mode).ok().filter(|entry| entry.is_file());
    // What Node finds takes precedence over a TypeScript source with the same name.
    let resolve_with_typescript_fallback =
        |specifier, mode| find(specifier, mode).or_else(|| find(specifier, ResolutionMode::TypeScript));
    own_name
        .and_then(|name| resolve_with_typescript_fallback(name, ResolutionMode::Import))
        .or_else(|| resolve_with_typescript_fallback("./", ResolutionMode::Require))
}

/// The path that `exports` or `main` names for an `import` of the package, whether or not it exists.
fn get_declared_entry_point(manifest: &Json) -> Option<&str> {
    fn select_export_target(target: &Json) -> Option<&str> {
        let is_active_condition = |key: &str| [".", "node", "module-sync", "import", "default"].contains(&key);
        match target {
            Json::Object(map) => {
                map.iter().filter(|(key, _)| is_active_condition(key)).find_map(|(_, it)| select_export_target(it))
            }
            Json::Array(targets) => targets.iter().find_map(select_export_target),
            _ => target.as_str(),
        }
    }
    select_export_target(&manifest["exports"]).or(manifest["main"].as_str())
}

fn format_missing_entry_point(manifest: &Json) -> String {
    match manifest.get("exports").or_else(|| manifest.get("main")) {
        Some(entry) => format!("the entry that {MANIFEST} names does not exist: {entry}"),
        None => format!("the plugin's directory has no index.js, and no {MANIFEST} that names an entry"),
    }
}

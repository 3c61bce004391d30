//! Node's module resolution on the real file system, confined to a package and its dependencies.

use std::{
    path::{Component, Path, PathBuf},
    sync::{Arc, LazyLock},
};

use oxc_resolver::{ResolveError, ResolveOptions, Resolver, TsConfig, TsconfigDiscovery};

use super::{cache::Cache, source::is_in_node_modules};
use crate::hosts::{HostVersion, libraries};

/// A real file, and the directory of the package that it belongs to. Neither passes through a symlink.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub root: Arc<Path>,
    pub file: Arc<Path>,
    /// The package's name, if it was found in a `node_modules`.
    pub package: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ResolutionMode {
    Import,
    Require,
    /// A bundler's: extensions may be left out, and `.js` may mean `.ts`.
    TypeScript,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ResolutionError {
    NotFound,
    NotExported,
    Outside,
}

type CacheKey = (Arc<Path>, String, ResolutionMode, Option<HostVersion>);

static RESOLUTION_CACHE: LazyLock<Cache<CacheKey, Location>> = LazyLock::new(Cache::default);

/// One for each of [`ResolutionMode`], sharing a cache.
static RESOLVERS: LazyLock<[Resolver; 3]> = LazyLock::new(|| {
    let list = |items: &[&str]| items.iter().map(ToString::to_string).collect::<Vec<_>>();
    let options = |condition| ResolveOptions {
        condition_names: list(&["node", "module-sync", condition]),
        // Links are followed afterwards, once it is known which package the path is in.
        symlinks: false,
        node_path: false,
        ..ResolveOptions::default()
    };
    let import = Resolver::new(ResolveOptions { fully_specified: true, ..options("import") });
    let require = import.clone_with_options(options("require"));
    let typescript_resolver = import.clone_with_options(ResolveOptions {
        extensions: list(&[".ts", ".tsx", ".js", ".mts", ".mjs", ".json"]),
        extension_alias: vec![
            (".js".into(), list(&[".js", ".ts", ".tsx"])),
            (".mjs".into(), list(&[".mjs", ".mts"])),
            (".cjs".into(), list(&[".cjs", ".cts"])),
        ],
        allow_package_exports_in_directory_resolve: true,
        ..options("import")
    });
    [import, require, typescript_resolver]
});

static TSCONFIG_RESOLVER: LazyLock<Resolver> = LazyLock::new(|| {
    Resolver::new(ResolveOptions { tsconfig: Some(TsconfigDiscovery::Auto), ..ResolveOptions::default() })
});

/// Clears the resolution caches after a file system change.
pub(super) fn clear_caches() {
    RESOLUTION_CACHE.with(|cache| cache.clear());
    RESOLVERS[0].clear_cache();
    TSCONFIG_RESOLVER.clear_cache();
}

/// Resolves a package's name, a `#` import, or a path inside the package of `from`.
pub(super) fn resolve(
    from: &Location,
    specifier: &str,
    mode: ResolutionMode,
    host: Option<HostVersion>,
) -> Result<Location, ResolutionError> {
    let cache_key = (from.file.clone(), specifier.into(), mode, host);
    if let Some(location) = RESOLUTION_CACHE.with(|cache| cache.get(&cache_key).cloned()) {
        return Ok(location);
    }
    let directory = from.file.parent().unwrap_or(&from.root);
    let found = match package_name(specifier) {
        Some(_) if specifier.split(['/', '\\']).any(|name| name == "..") => return Err(ResolutionError::Outside),
        _ if mode == ResolutionMode::TypeScript
            && let Some(file) = find_path_alias(&from.file, specifier) =>
        {
            Ok(file)
        }
        Some(_) => find_package(directory, specifier, mode, host),
        None => find(directory, specifier, mode),
    };
    // A file that is missing now may be there for the next run.
    let location = confine_to_package(from, &found.inspect_err(|_| RESOLVERS[0].clear_cache())?)?;
    RESOLUTION_CACHE.with(|cache| cache.insert(cache_key, location.clone()));
    Ok(location)
}

pub(super) fn find_tsconfig(file: &Path) -> Result<Option<Arc<TsConfig>>, ResolveError> {
    TSCONFIG_RESOLVER.find_tsconfig(file)
}

/// Resolves `specifier` in the unbuilt source `importer`, without the pinned packages.
pub(super) fn find_in_sources(importer: &Path, specifier: &str) -> Result<PathBuf, ResolutionError> {
    let directory = importer.parent().unwrap_or(importer);
    find_path_alias(importer, specifier).map_or_else(|| find(directory, specifier, ResolutionMode::TypeScript), Ok)
}

/// Applies `paths` and `baseUrl` of `tsconfig.json`. An alias to another project or to declarations only provides types.
fn find_path_alias(importer: &Path, specifier: &str) -> Option<PathBuf> {
    let tsconfig = find_tsconfig(importer).ok().filter(|_| !specifier.starts_with('.'))??;
    let root = importer.ancestors().find(|directory| directory.join("package.json").is_file());
    let root = root.unwrap_or(tsconfig.directory());
    let candidates = tsconfig.resolve_path_alias_or_base_url(specifier).into_iter();
    let mut files = candidates.filter_map(|path| find(root, path.to_str()?, ResolutionMode::TypeScript).ok());
    files.find(|file| file.starts_with(root) && !is_in_node_modules(file) && !file.to_string_lossy().ends_with(".d.ts"))
}

/// The nearest installed copy, else that of an installed DSH of `host`, else the pinned one.
pub(super) fn find_package(
    directory: &Path,
    specifier: &str,
    mode: ResolutionMode,
    host: Option<HostVersion>,
) -> Result<PathBuf, ResolutionError> {
    let directories = [directory.to_owned()].into_iter().chain(libraries::list_library_directories(host));
    let mut results = directories.map(|directory| find(&directory, specifier, mode));
    results.find(|result| *result != Err(ResolutionError::NotFound)).unwrap_or(Err(ResolutionError::NotFound))
}

pub(super) fn find(directory: &Path, specifier: &str, mode: ResolutionMode) -> Result<PathBuf, ResolutionError> {
    match RESOLVERS[mode as usize].resolve(directory, specifier) {
        Ok(resolution) => Ok(resolution.into_path_buf()),
        Err(ResolveError::PackagePathNotExported { .. }) => Err(ResolutionError::NotExported),
        Err(_) => Err(ResolutionError::NotFound),
    }
}

/// `@scope/name` of `@scope/name/part`. `None` for a path or a `#` import.
pub(super) fn package_name(specifier: &str) -> Option<&str> {
    let end = specifier.match_indices('/').nth(usize::from(specifier.starts_with('@'))).map(|(index, _)| index);
    let is_package = !specifier.starts_with(['.', '#', '/']) && !Path::new(specifier).is_absolute();
    is_package.then(|| &specifier[..end.unwrap_or(specifier.len())])
}

/// Finds the package that `path` lies in, which must be that of `from` or a dependency, and stays inside it.
fn confine_to_package(from: &Location, path: &Path) -> Result<Location, ResolutionError> {
    let is_own = path.strip_prefix(&from.root).is_ok_and(|rest| find_dependency_root(rest).is_none());
    let (root, package) = if is_own {
        (from.root.clone(), from.package.clone())
    } else {
        let (directory, name) = find_dependency_root(path).ok_or(ResolutionError::Outside)?;
        // A link counts as a dependency only if it leads to a package.
        if directory.is_symlink() && !directory.join("package.json").is_file() {
            return Err(ResolutionError::Outside);
        }
        (canonicalize(&directory)?.into(), Some(name.into()))
    };
    let file = canonicalize(path)?;
    if file.starts_with(&root) {
        Ok(Location { root, file: file.into(), package })
    } else {
        Err(ResolutionError::Outside)
    }
}

/// The directory and name of the package under the last `node_modules` of a path.
pub(super) fn find_dependency_root(path: &Path) -> Option<(PathBuf, String)> {
    let parts: Vec<_> = path.components().map(Component::as_os_str).collect();
    let start = parts.iter().rposition(|part| *part == "node_modules")? + 1;
    let end = start + 1 + usize::from(parts.get(start)?.as_encoded_bytes().starts_with(b"@"));
    let name: Vec<_> = parts.get(start..end)?.iter().map(|part| part.to_string_lossy()).collect();
    Some((parts[..end].iter().collect(), name.join("/")))
}

pub(super) fn canonicalize(path: &Path) -> Result<PathBuf, ResolutionError> {
    path.canonicalize().map_err(|_| ResolutionError::NotFound)
}

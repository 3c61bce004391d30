//! Resolves specifiers to modules, and builds resolution errors.

use std::{path::Path, rc::Rc};

use super::{
    build_state::format_build_required_message,
    dependencies, dsh_packages,
    graph::{Module, get_graph},
    import_rules::{self, Attributes},
    mounts,
    resolve::{self, Location, ResolutionError, ResolutionMode},
    source::Format,
};
use crate::{
    engine::{JsResult, Thrown, get_attribution, get_world, report_unsupported},
    hosts::libraries,
    node,
    node::build_coded_error,
    trace::Text,
    world::PathStyle,
};

/// The packages that DSH brings with it.
pub(super) const DSH_SCOPE: &str = "@deepseek-ai/";
/// Dependencies of DSH's own that are not pinned here. A plugin can import them there without declaring them.
const DSH_DEPENDENCIES: [&str; 3] = ["@joplin/turndown-plugin-gfm", "commander", "turndown"];

/// The importing file.
#[derive(Clone)]
pub(super) struct Importer {
    pub virtual_path: String,
    pub location: Location,
    /// The plugin that imported it.
    pub plugin: Text,
    /// It is a source file of a package that has not been built, so a bundler's rules apply.
    pub is_unbuilt: bool,
}

#[derive(Clone)]
pub(super) enum Target {
    File(Rc<Module>),
    /// By its full name.
    Builtin(String),
    /// One of DSH's own packages that is not among the pinned ones.
    Unmodelled(String),
}

impl Importer {
    pub(super) fn get_import_mode(&self) -> ResolutionMode {
        if self.is_unbuilt { ResolutionMode::TypeScript } else { ResolutionMode::Import }
    }

    /// Returns the calling plugin's entry, for an importer that has no file or is outside every package.
    pub(super) fn from_calling_plugin() -> JsResult<Self> {
        let plugin = get_attribution().plugin;
        let entries = get_graph().entries.borrow().clone();
        let entry = entries.into_iter().max_by_key(|entry| Some(&entry.plugin) == plugin.as_ref());
        entry.ok_or_else(|| Thrown::error("only a plugin can import a module"))
    }
}

pub(super) fn find(importer: &Importer, specifier: &str, mode: ResolutionMode) -> JsResult<Target> {
    if let Some(target) = dsh_packages::find_alias_target(importer, specifier) {
        return find(importer, &target, mode);
    }
    if let Some(name) = node::builtins::resolve_builtin_name(specifier) {
        return Ok(Target::Builtin(name));
    }
    let Some(location) = locate(importer, specifier, mode)? else { return Ok(Target::Unmodelled(specifier.into())) };
    let mut url_suffix = "";
    if mode != ResolutionMode::Require {
        if importer.is_unbuilt {
            check_unbuilt_import(specifier, Some(&location.file)).map_err(report_unsupported)?;
        } else if let Some(extension) = import_rules::find_unknown_extension(&location.file, false) {
            let path = mounts::to_path(&get_graph().mounts.get_virtual_path(&location, &importer.plugin));
            let message = format!("Unknown file extension \"{extension}\" for {path}");
            return Err(build_coded_error("TypeError", "ERR_UNKNOWN_FILE_EXTENSION", message));
        }
        // Each query or fragment gives another instance of an ES module.
        url_suffix = specifier.find(['?', '#']).filter(|index| *index > 0).map_or("", |index| &specifier[index..]);
    }
    Ok(Target::File(get_graph().get_module(location, importer, url_suffix)?))
}

/// Resolves an `import`. `attributes` has an element for each statement with this specifier.
pub(super) fn find_import(importer: &Importer, specifier: &str, attributes: &[Attributes]) -> JsResult<Target> {
    let target = find(importer, specifier, importer.get_import_mode())?;
    let is_json = matches!(&target, Target::File(module) if matches!(module.source.format, Format::Json));
    // A bundler inlines JSON.
    for attributes in attributes.iter().filter(|it| !it.is_empty() || (is_json && !importer.is_unbuilt)) {
        let url = match &target {
            Target::File(module) => node::path_to_file_url(&mounts::to_path(&module.importer.virtual_path)),
            Target::Builtin(name) | Target::Unmodelled(name) => name.clone(),
        };
        import_rules::check_attributes(&url, is_json, attributes)?;
    }
    Ok(target)
}

/// Fails if only a build can supply `specifier`, which an unbuilt source imports and which resolved to `file`.
pub(super) fn check_unbuilt_import(specifier: &str, file: Option<&Path>) -> Result<(), String> {
    let is_package_name = |name: &str| !name.contains([':', '~', '$', '?']) && !name.starts_with("@/");
    match file {
        Some(file) if import_rules::find_unknown_extension(file, true).is_none() => Ok(()),
        None if resolve::package_name(specifier).is_some_and(is_package_name) => Ok(()),
        Some(_) => Err(format_build_required_message(&format!("importing {specifier}, which is not code"))),
        None => Err(format_build_required_message(&format!("importing {specifier}, which is not among the sources"))),
    }
}

pub(super) fn format_unbuilt_named_import(name: &str, specifier: &str) -> String {
    format_build_required_message(&format!("the named import {name} from {specifier}, which is not an ES module"))
}

/// `None` for a package that the real DSH would supply.
pub(super) fn locate(importer: &Importer, specifier: &str, mode: ResolutionMode) -> JsResult<Option<Location>> {
    let check_missing_source = || match importer.is_unbuilt {
        true => check_unbuilt_import(specifier, None).map_err(report_unsupported),
        false => Ok(()),
    };
    if let Some(virtual_path) = resolve_virtual_path(importer, specifier, mode)? {
        return locate_virtual_path(importer, &virtual_path, mode).map(Some).or_else(|thrown| {
            // The path is relative to the build's output, whose depth may differ from that of the source.
            if importer.is_unbuilt && specifier.trim_start_matches("../") == "package.json" {
                let manifest = importer.location.root.join("package.json").into();
                return Ok(Some(Location { file: manifest, ..importer.location.clone() }));
            }
            // A failed `require` is often a test for an optional file.
            if mode == ResolutionMode::TypeScript
                && specifier.starts_with('.')
                && !is_outside_mounts(importer, specifier)
            {
                check_missing_source()?;
            }
            Err(thrown)
        });
    }
    if dsh_packages::is_module_missing_on_host(importer, specifier) {
        return Err(build_resolution_error(
            importer,
            &format!("package '{specifier}'"),
            ResolutionError::NotFound,
            mode,
        ));
    }
    let error = match resolve::resolve(&importer.location, specifier, mode, get_graph().host.get()) {
        Ok(location) => {
            if let Some(name) = location.package.as_deref().filter(|_| location.root != importer.location.root) {
                dependencies::check_version(&importer.location.root, name, &location.file, importer.is_unbuilt)
                    .map_err(report_unsupported)?;
            }
            return Ok(Some(location));
        }
        Err(error) => error,
    };
    if error == ResolutionError::NotExported && dsh_packages::is_module_present(importer, specifier) {
        return Ok(None);
    }
    check_missing_source()?;
    match resolve::package_name(specifier)
        .filter(|name| error == ResolutionError::NotFound && !is_package_installed(importer, name))
    {
        Some(name)
            if libraries::LOCK.contains(&format!("\"node_modules/{name}\""))
                && libraries::find_installed_packages().is_none() =>
        {
            Err(report_unsupported(format!("the package {name}, which is not installed: run `dsh-sim install`")))
        }
        Some(name) if name.starts_with(DSH_SCOPE) => Ok(None),
        Some(name) if DSH_DEPENDENCIES.contains(&name) && !is_declared(importer, name) => Err(report_unsupported(
            format!("the package {name}, which DSH brings: install it for the plugin to test with it"),
        )),
        Some(name) if is_declared(importer, name) => {
            Err(report_unsupported(dependencies::format_missing_package(name)))
        }
        Some(name) if mode != ResolutionMode::Require => {
            Err(build_resolution_error(importer, &format!("package '{name}'"), error, mode))
        }
        _ => Err(build_resolution_error(importer, &format!("module '{specifier}'"), error, mode)),
    }
}

/// Returns the virtual path that a path or `file:` URL specifier names.
pub(super) fn resolve_virtual_path(
    importer: &Importer,
    specifier: &str,
    mode: ResolutionMode,
) -> JsResult<Option<String>> {
    if specifier.starts_with("node:") {
        return Err(build_coded_error(
            "Error",
            "ERR_UNKNOWN_BUILTIN_MODULE",
            format!("No such built-in module: {specifier}"),
        ));
    }
    if specifier.starts_with("data:") {
        return Err(report_unsupported("importing a data: URL"));
    }
    let scheme = specifier.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
    // A Windows path has a drive letter in place of a scheme.
    if mode == ResolutionMode::Import
        && let Some(scheme) = scheme.filter(|it| it != "file" && it.chars().all(|c| c.is_ascii_alphabetic()))
    {
        let rule = "Only URLs with a scheme in: file, data, and node are supported by the default ESM loader";
        return Err(build_coded_error(
            "Error",
            "ERR_UNSUPPORTED_ESM_URL_SCHEME",
            format!("{rule}. Received protocol '{scheme}:'"),
        ));
    }
    let path = match specifier.split(['?', '#']).next() {
        _ if specifier.starts_with("file:") => node::file_url_to_path(specifier)?,
        _ if !specifier.starts_with('.') && !get_world().paths.style.is_absolute(specifier) => return Ok(None),
        Some(url) if mode != ResolutionMode::Require => {
            percent_encoding::percent_decode_str(url).decode_utf8_lossy().into()
        }
        _ => specifier.into(),
    };
    if !path.starts_with('.') {
        return Ok(Some(mounts::from_path(&path)));
    }
    let path = path.replace(get_world().paths.style.separator(), "/");
    Ok(Some(PathStyle::Posix.resolve(PathStyle::Posix.dirname(&importer.virtual_path), &path)))
}

pub(super) fn is_outside_mounts(importer: &Importer, specifier: &str) -> bool {
    let virtual_path = resolve_virtual_path(importer, specifier, importer.get_import_mode()).ok().flatten();
    virtual_path.is_some_and(|virtual_path| get_graph().mounts.locate(&virtual_path).is_none())
}

fn locate_virtual_path(importer: &Importer, virtual_path: &str, mode: ResolutionMode) -> JsResult<Location> {
    let found = get_graph().mounts.locate(virtual_path).ok_or(ResolutionError::Outside).and_then(|location| {
        let from = Location { file: location.root.join("package.json").into(), ..location.clone() };
        resolve::resolve(&from, &format!("./{}", mounts::get_relative_path(&location)), mode, None)
    });
    found.map_err(|error| match get_world().files.stat(virtual_path) {
        Ok(_) if !get_world().files.is_directory(virtual_path) => {
            report_unsupported(format!("importing {}, which is only a simulated file", mounts::to_path(virtual_path)))
        }
        Ok(_) if mode == ResolutionMode::Import && error == ResolutionError::NotFound => {
            let [path, from] = [virtual_path, &importer.virtual_path].map(mounts::to_path);
            let message =
                format!("Directory import '{path}' is not supported resolving ES modules imported from {from}");
            build_coded_error("Error", "ERR_UNSUPPORTED_DIR_IMPORT", message)
        }
        _ => build_resolution_error(importer, &format!("module '{}'", mounts::to_path(virtual_path)), error, mode),
    })
}

fn is_package_installed(importer: &Importer, package: &str) -> bool {
    let library_directories = libraries::list_library_directories(get_graph().host.get());
    let mut directories =
        importer.location.file.ancestors().chain(library_directories.iter().map(|directory| directory.as_path()));
    directories.any(|directory| directory.join("node_modules").join(package).is_dir())
}

fn is_declared(importer: &Importer, package: &str) -> bool {
    dependencies::is_declared(&importer.location.root, package, importer.is_unbuilt)
}

fn build_resolution_error(importer: &Importer, what: &str, error: ResolutionError, mode: ResolutionMode) -> Thrown {
    let from = mounts::to_path(&importer.virtual_path);
    let not_found_code = if mode == ResolutionMode::Require { "MODULE_NOT_FOUND" } else { "ERR_MODULE_NOT_FOUND" };
    let (code, reason) = match error {
        ResolutionError::NotFound => (not_found_code, ""),
        ResolutionError::NotExported => {
            ("ERR_PACKAGE_PATH_NOT_EXPORTED", ": the package's \"exports\" do not define it")
        }
        ResolutionError::Outside => (not_found_code, ": a plugin can load only its own package and its dependencies"),
    };
    build_coded_error("Error", code, format!("Cannot find {what} imported from {from}{reason}"))
}

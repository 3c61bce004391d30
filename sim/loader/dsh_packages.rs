//! The packages and exports that the host's own DSH supplies to a plugin, according to its catalogue.

use super::{
    graph::get_graph,
    lookup::{DSH_SCOPE, Importer},
    package, resolve,
};
use crate::{
    engine::get_world,
    hosts::{Api, Catalog, DshVersion, Feature, NameList},
    trace::{Attribution, Observation},
};

/// The catalogue omits these exports.
const PLUGIN_EXPORTS: [&str; 4] = ["apply", "inject", "name", "Config"];

/// The host's catalogue and the module's name in it, if DSH and not the plugin's own installation supplies `specifier`.
fn find_dsh_module<'a>(importer: &Importer, specifier: &'a str) -> Option<(Catalog, &'a str)> {
    let module = specifier.strip_prefix(DSH_SCOPE).filter(|_| importer.location.package.is_none())?;
    Some((get_graph().host.get()?.get_catalog(), module))
}

/// `dsh plugin add` installs a package's `dependencies`, and a bundler inlines those that are only for development.
fn has_private_package_copy(importer: &Importer, specifier: &str) -> bool {
    let manifest = package::read_manifest(&importer.location.root).unwrap_or_default();
    let name = resolve::package_name(specifier).unwrap_or(specifier);
    let is_listed_in_manifest = |key: &str| manifest[key].get(name).is_some();
    let is_inlined = is_listed_in_manifest("devDependencies") && !is_listed_in_manifest("peerDependencies");
    manifest["name"] == name || is_listed_in_manifest("dependencies") || (is_inlined && importer.is_unbuilt)
}

/// Returns the specifier that the host's DSH resolves in place of `specifier`, if that names an upstream Cordis package.
pub(super) fn find_alias_target(importer: &Importer, specifier: &str) -> Option<String> {
    get_graph().host.get().filter(|host| host.has(Feature::CordisAliases))?;
    let name = resolve::package_name(specifier)?;
    let target = match name.strip_prefix("@cordisjs/") {
        None if matches!(name, "cordis" | "cosmokit" | "schemastery") => name.to_owned(),
        Some(plugin @ ("include" | "group" | "timer" | "hmr" | "http" | "logger-console")) => {
            format!("cordis-plugin-{plugin}")
        }
        Some(library @ ("element" | "fetch-file")) => format!("cordis-{library}"),
        _ => return None,
    };
    (!has_private_package_copy(importer, specifier)).then(|| format!("{DSH_SCOPE}{target}{}", &specifier[name.len()..]))
}

/// Whether `specifier` is a module that only other hosts have.
pub(super) fn is_module_missing_on_host(importer: &Importer, specifier: &str) -> bool {
    find_dsh_module(importer, specifier).is_some_and(|(catalog, name)| {
        let api = Api { list: NameList::Modules, name };
        !catalog.has(api.list, name) && api.exists_on_any_host() && !has_private_package_copy(importer, specifier)
    })
}

/// Whether the host's DSH has the module `specifier`, whatever the installed version of its package exports.
pub(super) fn is_module_present(importer: &Importer, specifier: &str) -> bool {
    find_dsh_module(importer, specifier).is_some_and(|(catalog, name)| catalog.has(NameList::Modules, name))
}

/// The tag of the host, if its DSH supplies `specifier`, so that the installed copy may be of another version.
pub(super) fn find_supplying_dsh_version(importer: &Importer, specifier: &str) -> Option<DshVersion> {
    find_dsh_module(importer, specifier).filter(|_| !has_private_package_copy(importer, specifier))?;
    Some(get_graph().host.get()?.get_tag())
}

/// The first of `names` that the host's version of `specifier` does not export. Records it if an earlier host did.
pub(super) fn find_absent_export<'a>(
    importer: &Importer,
    specifier: &str,
    names: &'a [String],
    attribution: impl FnOnce() -> Attribution,
) -> Option<&'a str> {
    let (catalog, module) = find_dsh_module(importer, specifier)?;
    let list = NameList::Exports(module);
    let name = names.iter().find(|name| !catalog.has(list, name) && !PLUGIN_EXPORTS.contains(&name.as_str()))?;
    if catalog.list_names(list).is_empty() || has_private_package_copy(importer, specifier) {
        return None;
    }
    if catalog.find_removal(list, name).is_some() {
        let member = Api { list, name }.to_string().into();
        get_world().record_observation(attribution(), Observation::RemovedRead { member });
    }
    Some(name)
}

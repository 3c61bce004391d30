//! What DSH would load for a package: the rows of its bundle patch, or else its entry.

use std::{
    error::Error,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::package::{InsertedRow, PackageContents, apply_patch_entry, list_patch_paths};
use crate::{
    engine::{self, JsResult},
    loader::{self, Package, format_build_required_message, has_build_script, read_manifest, resolve_export},
    runner::on_large_stack,
    scenario::{self, Platform, Plugin, PluginPath, Scenario},
    world::World,
};

/// The key under which [`scenario::load_data`] keeps a `!!js` expression.
const JS_EXPRESSION_KEY: &str = "__jsExpr";

/// The plugin under test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetPlugin {
    /// The package's name, or else the plugin's id.
    pub name: String,
    /// Empty only if `package` has a defect or is unsupported.
    pub rows: Vec<Row>,
    /// Whether its patch only inserts rows. Such a plugin must not conflict with DSH's own rows.
    pub is_additive: bool,
    /// The parts of the package that are left out.
    pub gaps: Vec<String>,
    /// The first one that its `package.json` lists under `os`.
    pub platform: Platform,
    /// The scenario given with `--with`, from which generated scenarios inherit their setup.
    pub base_scenario_path: Option<PathBuf>,
    pub package: PackageContents,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub path: PluginPath,
    pub entry: PathBuf,
    pub config: Option<Value>,
    pub inject: Vec<String>,
}

impl TargetPlugin {
    /// An entry file is loaded alone, with the config of its row. `config` is laid over that of the first row.
    pub fn find(
        path: PluginPath,
        config: Option<Value>,
        base_scenario_path: Option<PathBuf>,
    ) -> Result<Self, Box<dyn Error>> {
        base_scenario_path.as_deref().map(scenario::load).transpose()?;
        let is_file = matches!(&path, PluginPath::Local(path) if path.is_file());
        let main = Package::locate(&path);
        let (root, manifest) = match &main {
            Ok(main) => (main.root.clone(), main.manifest.clone()),
            Err(error) => find_declared_package(&path).ok_or_else(|| error.clone())?,
        };
        let main_entry = main.as_ref().ok().map(|main| &main.entry);
        let package_name = main.as_ref().map_or(manifest["name"].as_str(), |main| main.name());
        let name = package_name.filter(|_| !is_file).map_or_else(|| path.default_id(), str::to_owned);
        // A directory's name changes from clone to clone.
        let id = name.rsplit('/').next().unwrap_or(&name).to_owned();
        let declared_platforms = manifest["os"].as_array().into_iter().flatten();
        let platforms: Vec<_> = declared_platforms.filter_map(|os| Platform::deserialize(os).ok()).collect();
        let platform = platforms.first().copied().filter(|_| !platforms.contains(&Platform::Linux)).unwrap_or_default();
        let mut subject = Self {
            name,
            rows: Vec::new(),
            is_additive: false,
            gaps: Vec::new(),
            platform,
            base_scenario_path,
            package: PackageContents { root, manifest, ..PackageContents::default() },
        };
        let entries = subject.read_patch_entries()?;
        for row in subject.package.inserted_rows.clone() {
            subject.add_row(&row, &path, &main);
        }
        subject.is_additive = !subject.rows.is_empty() && entries.iter().all(|entry| entry.get("insert").is_some());

        let package = &mut subject.package;
        let loads_only_other_packages =
            !entries.is_empty() && !entries.iter().any(|entry| references_package_module(entry, package));
        if is_file || (subject.rows.is_empty() && !loads_only_other_packages) {
            let own = subject.rows.drain(..).find(|row| Some(&row.entry) == main_entry);
            let (config, inject) = own.map(|row| (row.config, row.inject)).unwrap_or_default();
            match &main {
                Ok(main) => subject.rows.push(Row { id, path, entry: main.entry.clone(), config, inject }),
                Err(error) if package.defects.is_empty() && package.unsupported.is_none() => {
                    package.defects.push(error.clone())
                }
                Err(_) => {}
            }
        } else if loads_only_other_packages {
            package.unsupported = Some("checking a bundle whose patch mounts none of the package's own modules".into());
        } else if let [only] = &mut subject.rows[..]
            && Some(&only.entry) == main_entry
        {
            only.id = id;
        }
        if is_file {
            subject.gaps.clear();
        }
        if subject.package.manifest["dsh"].get("client").is_some() {
            subject.gaps.push("the package's client code, which runs in a browser".into());
        }
        if is_file {
            subject.package = PackageContents::default();
        }
        for row in &mut subject.rows {
            row.config = row.config.take().and_then(|config| evaluate_config(config, &mut subject.gaps));
        }
        let first = subject.rows.iter().position(|row| Some(&row.entry) == main_entry).unwrap_or(0);
        let Some(first) = subject.rows.get_mut(first) else { return Ok(subject) };
        match (&mut first.config, config) {
            (Some(Value::Object(defaults)), Some(Value::Object(specified))) => defaults.extend(specified),
            (defaults, specified @ Some(_)) => *defaults = specified,
            (_, None) => {}
        }
        Ok(subject)
    }

    pub fn plugins(&self) -> Vec<Plugin> {
        let plugin = |row: &Row| Plugin {
            id: row.id.clone(),
            config: row.config.clone(),
            inject: row.inject.clone(),
            ..Plugin::new(row.path.clone())
        };
        self.rows.iter().map(plugin).collect()
    }

    pub(super) fn owns(&self, plugin: &Plugin) -> bool {
        self.rows.iter().any(|row| row.id == plugin.id)
    }

    pub(super) fn remove_own_plugins(&self, scenario: &Scenario) -> Scenario {
        let mut remaining_scenario = scenario.clone();
        remaining_scenario.plugins.retain(|plugin| !self.owns(plugin));
        remaining_scenario
    }

    /// Reads the patch files into `package.inserted_rows`, and returns their entries.
    fn read_patch_entries(&mut self) -> Result<Vec<Value>, Box<dyn Error>> {
        let PackageContents { root, manifest, inserted_rows, defects, unsupported } = &mut self.package;
        let mut entries = Vec::new();
        for patch in list_patch_paths(manifest) {
            let file = root.join(patch);
            let directory = file.parent().unwrap_or(root);
            if !directory.exists() && has_build_script(manifest) {
                *unsupported =
                    Some(format_build_required_message(&format!("a package whose patch {patch} does not exist")));
            } else if !file.is_file() {
                defects.push(format!("the bundle patch {patch} does not exist"));
            } else if let Value::Array(items) = scenario::load_data(&file)?
                && items.iter().all(Value::is_object)
            {
                items.iter().for_each(|entry| apply_patch_entry(inserted_rows, entry, directory));
                entries.extend(items);
            } else {
                defects.push(format!("the bundle patch {patch} is not a list of mappings"));
            }
        }
        Ok(entries)
    }

    /// Adds `row` if it names a module of the package. `main` is the result of locating `specified`.
    fn add_row(&mut self, row: &InsertedRow, specified: &PluginPath, main: &Result<Arc<Package>, String>) {
        let Some(name) = row.get_name().filter(|_| row.options["group"] != true) else { return };
        let package = &mut self.package;
        if !package.is_package_module(name) {
            return self.gaps.push(format!("the bundle's row for {name}, which is not a file of this package"));
        }
        let is_main_package = package.manifest["name"] == name;
        let path =
            if is_main_package { Some(specified.clone()) } else { resolve_package_file(name, package, &row.directory) };
        // A file that was given by name must not take the row of the package's main entry.
        let root_entry =
            is_main_package.then(|| Package::locate(&PluginPath::Local(package.root.clone())).ok()).flatten();
        let located_package = path.and_then(|path| Some((root_entry.or_else(|| Package::locate(&path).ok())?, path)));
        let is_disabled = row.options["disabled"] == true;
        let Some((located_package, path)) = located_package else {
            let is_unbuilt = main.as_ref().ok().is_none_or(|main| main.is_unbuilt);
            match main {
                _ if is_disabled => self.gaps.push(format!("the bundle's row for {name}, which is disabled")),
                Err(error) if is_main_package => package.defects.push(error.clone()),
                _ if has_build_script(&package.manifest) && is_unbuilt => {
                    package.unsupported =
                        Some(format_build_required_message(&format!("a bundle whose module {name} is missing")))
                }
                _ => package.defects.push(format!("the bundle patch names {name}, which does not resolve to a file")),
            }
            return;
        };
        let (entry, id) =
            (located_package.entry.clone(), row.get_id().map_or_else(|| path.default_id(), str::to_owned));
        // A package may ship its one row switched off, for the user to switch on.
        if is_disabled && main.as_ref().is_ok_and(|main| main.entry != entry) {
            return self.gaps.push(format!("the bundle's row {id}, which is disabled"));
        }
        let inject = Vec::deserialize(&row.options["inject"]).unwrap_or_default();
        // DSH's loader keeps the last row with an id.
        self.rows.retain(|earlier| earlier.id != id);
        self.rows.push(Row { id, path, entry, config: row.options.get("config").cloned(), inject });
    }
}

/// The root and the manifest of a package that declares an entry or a bundle, whether or not that exists.
fn find_declared_package(path: &PluginPath) -> Option<(PathBuf, Value)> {
    let root = match path {
        PluginPath::Local(directory) => directory.clone(),
        PluginPath::Package { name, from } => {
            from.ancestors().map(|directory| directory.join("node_modules").join(name)).find(|root| root.is_dir())?
        }
    };
    let manifest = read_manifest(&root).ok()?;
    let is_declared = ["/main", "/exports", "/dsh/bundle"].iter().any(|field| manifest.pointer(field).is_some());
    is_declared.then_some((dunce::canonicalize(root).ok()?, manifest))
}

/// Whether a `name` at any depth of `value`, such as in a preset's config, is a module of `package`.
fn references_package_module(value: &Value, package: &PackageContents) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| references_package_module(item, package)),
        Value::Object(members) => {
            value["name"].as_str().is_some_and(|name| package.is_package_module(name))
                || members.values().any(|member| references_package_module(member, package))
        }
        _ => false,
    }
}

/// The file of the package that a row names, as `package/subpath` or as `./path`.
fn resolve_package_file(name: &str, package: &PackageContents, directory: &Path) -> Option<PluginPath> {
    let file = if name.starts_with('.') {
        directory.join(name)
    } else if package.manifest.get("exports").is_some() {
        resolve_export(&package.root, name)?
    } else {
        package.root.join(name.strip_prefix(package.manifest["name"].as_str()?)?.strip_prefix('/')?)
    };
    dunce::canonicalize(file).ok().filter(|file| file.starts_with(&package.root)).map(PluginPath::Local)
}

/// Evaluates each `!!js` expression of `config` in the sandbox. `None` is `undefined`.
fn evaluate_config(config: Value, gaps: &mut Vec<String>) -> Option<Value> {
    match config {
        Value::Object(map) => match map.get(JS_EXPRESSION_KEY).and_then(Value::as_str) {
            Some(expression) => on_large_stack(|| evaluate_expression(expression)).unwrap_or_else(|| {
                gaps.push(format!("the config's `!!js {expression}`, which was left out: give it with --config"));
                None
            }),
            None => {
                Some(map.into_iter().filter_map(|(key, value)| Some((key, evaluate_config(value, gaps)?))).collect())
            }
        },
        Value::Array(items) => Some(items.into_iter().filter_map(|item| evaluate_config(item, gaps)).collect()),
        plain => Some(plain),
    }
}

fn evaluate_expression(expression: &str) -> Option<Option<Value>> {
    let body = format!(
        "const dshHomePath = (...parts) => [process.env.HOME, '.dsh', ...parts].join('/'); return ({expression}\n)"
    );
    let run =
        || -> JsResult<_> { engine::Value::global("Function")?.run(&[body.as_str().into()])?.run(&[])?.stringify() };
    let mut json = None;
    loader::run_without_model(Rc::new(World::default()), async { json = run().ok() });
    Some(json?.and_then(|json| serde_json::from_str(&json).ok()))
}

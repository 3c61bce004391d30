//! Reports `package-invalid`: what fails only after the package is packed, installed and composed with DSH's bundles.

mod packlist;
mod patch;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::packlist::Packlist;
pub(super) use self::patch::{InsertedRow, apply_patch_entry, list_patch_paths};
use super::{Category, CheckRun, runner::CheckRunner, upgrade::list_required_files};
use crate::{
    hosts::{Feature, HostVersion, NameList},
    loader::{Package, format_relative_path},
    runner::{Case, Run},
    scenario::Rule,
    trace::Attribution,
    verdict::{Finding, Note, Verdict, is_allowed},
};

const TOOLS_PACKAGE: &str = "@deepseek-ai/dsh-tools";

/// The package under test. It has no `manifest` if a single file is checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PackageContents {
    pub root: PathBuf,
    pub manifest: Value,
    pub inserted_rows: Vec<InsertedRow>,
    /// The entries and patch files that are missing or malformed, on every host.
    pub defects: Vec<String>,
    /// Why the package, or a part of it, cannot be checked.
    pub unsupported: Option<String>,
}

impl PackageContents {
    /// Whether the row `name` is this package or one of its files.
    pub fn is_package_module(&self, name: &str) -> bool {
        let subpath = self.manifest["name"].as_str().and_then(|package| name.strip_prefix(package));
        name.starts_with('.') || subpath.is_some_and(|subpath| subpath.is_empty() || subpath.starts_with('/'))
    }

    /// Whether users get the result of `npm pack` in this directory.
    fn is_packed_from_root(&self) -> bool {
        let Self { root, manifest, .. } = self;
        let is_in_node_modules = root.components().any(|component| component.as_os_str() == "node_modules");
        let is_private_package = manifest["private"] == true && manifest.get("files").is_none();
        let has_publish_overrides =
            ["directory", "main", "exports"].iter().any(|key| manifest["publishConfig"].get(key).is_some());
        manifest.get("name").is_some() && !is_in_node_modules && !is_private_package && !has_publish_overrides
    }
}

fn build_finding(title: String) -> Finding {
    Finding::new(Rule::PackageInvalid, title)
}

fn build_note(text: String) -> Note {
    Note { plugin: None, site: None, text }
}

impl CheckRunner<'_> {
    /// Adds a run to the `load` row, unless there is nothing to report.
    pub fn check_package(&mut self) {
        let (package, host_id) = (&self.job.subject.package, self.job.backend.get_host());
        let mut verdict = Verdict {
            findings: package.defects.iter().cloned().map(build_finding).collect(),
            unsupported: package.unsupported.clone().map(build_note),
            ..Verdict::default()
        };
        if package.is_packed_from_root() {
            verdict.findings.extend(self.find_unpacked_files());
        }
        if let Some(host) = HostVersion::find_latest_up_to(host_id.get_version()) {
            check_row_ids(package, host, &mut verdict);
            self.check_dependencies(host, &mut verdict);
        }
        (verdict.accepted, verdict.findings) =
            verdict.findings.into_iter().partition(|finding| is_allowed(&self.base_scenario, host_id, finding));
        if self.job.subject.rows.is_empty() && verdict.findings.is_empty() {
            verdict.unsupported.get_or_insert_with(|| build_note("checking a package with no plugin to load".into()));
        }
        if verdict != Verdict::default() {
            let scenario = self.build_scenario("The package is packed and installed.", []);
            let case = Case::new("package", &scenario, vec![Run::new(host_id, 0, verdict, None)]);
            self.report.runs.push(CheckRun { topic: Category::Load, case, yaml: None });
        }
    }

    fn find_unpacked_files(&self) -> Vec<Finding> {
        let (PackageContents { root, manifest, .. }, mut plugins) =
            (&self.job.subject.package, self.job.subject.plugins());
        // The sources of an unbuilt package are not what it ships.
        plugins.retain(|plugin| Package::locate(&plugin.path).is_ok_and(|package| !package.is_unbuilt));
        let patches = list_patch_paths(manifest).into_iter().map(|path| root.join(path));
        let entries = plugins.iter().filter_map(|plugin| Some(Package::locate(&plugin.path).ok()?.entry.clone()));
        let mut files: Vec<_> = patches.map(|path| ("the bundle patch", path, Attribution::default())).collect();
        files.extend(entries.map(|path| ("the entry", path, Attribution::default())));
        files.extend(list_required_files(&plugins).into_iter().map(|(path, user)| ("the file", path, user)));

        let (packlist, mut findings) = (Packlist::new(root, manifest), indexmap::IndexMap::new());
        for (role, path, Attribution { plugin, site }) in files {
            let Some(path) = dunce::canonicalize(path).ok().filter(|path| path.is_file()) else { continue };
            let Ok(relative_path) = path.strip_prefix(root) else { continue };
            if !relative_path.starts_with(Path::new("node_modules"))
                && let Some(reason) = packlist.find_exclusion_reason(relative_path)
            {
                let name = format_relative_path(root, &path);
                let title = format!("`npm pack` omits {role} {name}: {reason}");
                let finding = Finding { plugin, stack: site.into_iter().collect(), ..build_finding(title) };
                findings.entry(path).or_insert(finding);
            }
        }
        findings.into_values().collect()
    }

    /// DSH installs dependencies into the profile's top-level `node_modules`, where they shadow its own packages.
    fn check_dependencies(&mut self, host: HostVersion, verdict: &mut Verdict) {
        let manifest = &self.job.subject.package.manifest;
        for field in ["dependencies", "optionalDependencies"] {
            for name in manifest[field].as_object().into_iter().flat_map(|dependencies| dependencies.keys()) {
                if name == TOOLS_PACKAGE && host.has(Feature::SchedulerSymbol) {
                    verdict.findings.push(build_finding(format!(
                        "`{field}` installs a second copy of {name}, which makes every tool call fail; \
                         move it to `peerDependencies`"
                    )));
                } else if name == TOOLS_PACKAGE {
                    let text = format!("a package whose `{field}` replace DSH's own {name}; use `peerDependencies`");
                    verdict.unsupported.get_or_insert(build_note(text));
                } else if name.starts_with("@deepseek-ai/dsh") || name == "@deepseek-ai/cordis" {
                    self.add_coverage_gap(format!("the copy of {name} that `{field}` installs: the host's was used"));
                }
            }
        }
    }
}

fn check_row_ids(package: &PackageContents, host: HostVersion, verdict: &mut Verdict) {
    let (catalog, requires_unique_ids) = (host.get_catalog(), host.has(Feature::UniqueRowIds));
    let mut earlier_rows = FxHashMap::default();
    for row in &package.inserted_rows {
        let Some(id) = row.get_id() else { continue };
        if let Some(earlier) = earlier_rows.insert((&row.group, id), row) {
            let duplicate_id_message = format!("the bundle patch inserts the row id \"{id}\" twice");
            if requires_unique_ids {
                verdict.findings.push(build_finding(format!("{duplicate_id_message}, so DSH does not start")));
            } else if earlier.options != row.options {
                verdict.findings.push(build_finding(format!("{duplicate_id_message}, so DSH drops the first row")));
            }
        } else if row.group.is_none() && catalog.has(NameList::Rows, id) {
            let id_collision_message =
                format!("the bundle patch inserts the row id \"{id}\", which DSH's own bundles have");
            let is_package_module = row.get_name().is_some_and(|name| package.is_package_module(name));
            if requires_unique_ids && (is_package_module || catalog.has(NameList::BaseRows, id)) {
                verdict.findings.push(build_finding(format!("{id_collision_message}, so DSH does not start")));
            } else if requires_unique_ids {
                verdict
                    .notes
                    .push(build_note(format!("{id_collision_message}: a web or headless profile may not start")));
            } else if is_package_module {
                let text = format!("a bundle whose row \"{id}\" replaces DSH's own row with that id");
                verdict.unsupported.get_or_insert(build_note(text));
            }
        }
    }
}

//! Formats the trace of a run for reports and snapshots.

use std::{borrow::Cow, path::Path, sync::OnceLock};

use super::simulate;
use crate::{
    hosts::{HostId, HostVersion},
    loader::{Package, coverage},
    model,
    scenario::{Action, Open, Plugin, PluginPath, Preset, Scenario, Step, Turn},
    trace::{HostDefaults, Trace},
};

/// The id in a snapshot of a plugin that has no `id` key and no package name.
const UNNAMED_PLUGIN_ID: &str = "plugin";

/// Formats `trace`. For the model, the stack requirement of [`simulate`] applies.
pub(super) fn format_trace(trace: &Trace, host: HostId) -> String {
    match host {
        HostId::Model(host) => trace.to_text(get_host_defaults(host)),
        HostId::Real(_) => trace.to_string(),
    }
}

/// Formats `trace`, the run of the scenario file `path`, so that the name of the checkout directory does not affect it.
pub(super) fn format_snapshot_text(scenario: &Scenario, path: &Path, host: HostVersion, trace: &Trace) -> String {
    // A plugin's id is also in its paths, and so in the lengths and hashes of texts. Renaming it needs another run.
    match rename_enclosing_plugins(scenario, path) {
        Cow::Owned(renamed_scenario) => {
            let (renamed_trace, _) = coverage::measure_coverage_if(false, || simulate(&renamed_scenario, host, 0));
            renamed_trace.to_text(get_host_defaults(host))
        }
        Cow::Borrowed(_) => trace.to_text(get_host_defaults(host)),
    }
}

/// Runs one turn in each preset without plugins, once for each process.
fn get_host_defaults(host: HostVersion) -> &'static HostDefaults {
    static HOST_DEFAULTS_CACHE: [OnceLock<HostDefaults>; HostVersion::ALL.len()] = [const { OnceLock::new() }; _];
    HOST_DEFAULTS_CACHE[host as usize].get_or_init(|| {
        let mut defaults = HostDefaults::default();
        for preset in Preset::ALL {
            let session = preset.name().to_owned();
            let open = Open { session: session.clone(), cwd: Some(".".into()), preset: Some(preset), parent: None };
            let steps = vec![Action::Open(open).into(), Action::Turn(Turn { session, ..Turn::default() }).into()];
            // The watchdog numbers the runs of a job, so a run that is cached must bypass it.
            defaults.add_trace(&model::simulate(&Scenario { steps, ..Scenario::default() }, host, 0));
        }
        defaults
    })
}

/// Returns the package name for `plugin` if its id is the name of a directory that contains `scenario_path`.
fn find_stable_plugin_id(plugin: &Plugin, scenario_path: &Path) -> Option<String> {
    let PluginPath::Local(directory) = &plugin.path else { return None };
    if plugin.id_span.line > 0 || !scenario_path.canonicalize().ok()?.starts_with(directory.canonicalize().ok()?) {
        return None;
    }
    let package = Package::locate(&plugin.path).ok()?;
    Some(package.name().and_then(|name| name.rsplit('/').next()).unwrap_or(UNNAMED_PLUGIN_ID).to_owned())
}

fn rename_enclosing_plugins<'a>(scenario: &'a Scenario, path: &Path) -> Cow<'a, Scenario> {
    let mut renamed_scenario = Cow::Borrowed(scenario);
    for (index, plugin) in scenario.plugins.iter().enumerate() {
        if let Some(id) = find_stable_plugin_id(plugin, path).filter(|id| renamed_scenario.find_plugin(id).is_none()) {
            rename_plugin_in_steps(&mut renamed_scenario.to_mut().steps, &plugin.id, &id);
            renamed_scenario.to_mut().plugins[index].id = id;
        }
    }
    renamed_scenario
}

fn rename_plugin_in_steps(steps: &mut [Step], old_id: &str, new_id: &str) {
    for step in steps {
        match &mut step.action {
            Action::Load(id) | Action::Unload(id) if id == old_id => new_id.clone_into(id),
            Action::Configure(configure) if configure.id == old_id => new_id.clone_into(&mut configure.id),
            Action::Reload(reload) if reload.id == old_id => new_id.clone_into(&mut reload.id),
            Action::Together(branches) => {
                branches.iter_mut().for_each(|branch| rename_plugin_in_steps(branch, old_id, new_id))
            }
            _ => {}
        }
    }
}

//! `dsh-sim check`.

use std::{
    env,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::Value;

use super::{
    CliResult, SharedOptions,
    shared::{parse_output_directory, write_file},
};
use crate::{
    check::{CheckReport, TargetPlugin, check_plugin},
    report,
    runner::DefaultHosts,
    scenario::{PluginPath, choose_output_path, is_yaml},
};

/// Selects and configures the plugin under test
#[derive(Args)]
pub(super) struct PluginArguments {
    /// A package directory, an entry file, or the name of an installed npm package
    #[arg(value_name = "PLUGIN")]
    pub plugin: String,
    /// The plugin's config, merged over the config of its bundle patch
    #[arg(long, value_name = "JSON", value_parser = parse_config)]
    pub config: Option<Value>,
    /// Use this scenario's files, env, programs, other plugins and `allow`; its steps are not run
    #[arg(long, value_name = "FILE")]
    pub with: Option<PathBuf>,
}

fn parse_config(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; write JSON, such as '{{\"limit\": 3}}'"))
}

impl PluginArguments {
    pub fn find_plugin(&self) -> CliResult<TargetPlugin> {
        self.find_plugin_in(&env::current_dir()?)
    }

    pub fn find_plugin_in(&self, directory: &Path) -> CliResult<TargetPlugin> {
        let path = PluginPath::find(&self.plugin, directory)?;
        if matches!(&path, PluginPath::Local(path) if is_yaml(path) && path.is_file()) {
            let help = "expected a package directory or an entry file; `dsh-sim run` runs scenarios";
            return Err(format!("{} is YAML, and not a plugin\n{help}", self.plugin).into());
        }
        TargetPlugin::find(path, self.config.clone(), self.with.clone())
    }
}

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: PluginArguments,
    /// Save a scenario that reproduces each finding in this directory
    #[arg(long, value_name = "DIR", value_parser = parse_output_directory)]
    out: Option<PathBuf>,
    #[command(flatten)]
    shared: SharedOptions,
}

/// Checks `subject` on the hosts that `shared` selects. The JavaScript API calls this too.
pub(super) fn run_check(
    subject: TargetPlugin,
    output_directory: &Path,
    shared: &SharedOptions,
) -> CliResult<CheckReport> {
    let default_hosts = if shared.has_host_selection() {
        DefaultHosts::default()
    } else {
        DefaultHosts::for_plugins(&subject.plugins())?
    };
    let backends: Vec<_> = shared.shard.select(default_hosts.filter_backends(&shared.find_backends()?)).collect();
    if backends.is_empty() {
        return Err("nothing is selected: there are fewer hosts than shards".into());
    }
    let mut checked =
        check_plugin(subject, &backends, output_directory, shared.needs_traces(), &shared.build_runner(&backends)?)?;
    checked.results.exclusions.extend(default_hosts.exclusions);
    Ok(checked)
}

pub(super) fn execute(Arguments { target, out, shared }: &Arguments) -> CliResult {
    let output_directory = out.clone().unwrap_or_default();
    let mut checked = run_check(target.find_plugin()?, &output_directory, shared)?;
    if out.is_some() {
        checked.save(|stem, yaml| {
            let path = choose_output_path(&output_directory, stem, yaml);
            write_file(&path, yaml).map(|()| path.to_string_lossy().into_owned())
        })?;
    }
    shared.write_reports_with(&checked.results, false, || report::render_check_report(&checked))
}

//! The requests of the JavaScript API, which a worker of `dsh-sim serve` executes.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CliResult, SharedOptions,
    check::{PluginArguments, run_check},
    exit::render_command_error,
    shared::{DEFAULT_TIMEOUT_SECONDS, format_empty_selection, get_real_dsh_version},
};
use crate::{
    report::{self, Declarations},
    runner::{FileJob, Job, Results, RunOptions},
    scenario,
    verdict::snapshot::Mode,
};

/// The file name that reports show for a scenario object.
const INLINE_SCENARIO_FILE_NAME: &str = "<scenario>";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ApiJob {
    request: Request,
    /// An absolute path, to which the paths of the request are relative.
    base_directory: PathBuf,
    options: BackendOptions,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    RunFile(PathBuf),
    RunObject(serde_json::Map<String, Value>),
    CheckPlugin { plugin: String, config: Option<Value>, with: Option<PathBuf> },
}

/// Selects what a scenario or a check runs on.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BackendOptions {
    /// Hosts, DSH tags or semver ranges, like `--host`.
    hosts: Option<Vec<String>>,
    /// The directory or installed version of a real DSH, like `--dsh`.
    dsh: Option<String>,
    /// The wall-clock time after which a run fails as a hang, like `--timeout`. The default is 60.
    #[serde(rename = "timeoutSeconds")]
    timeout_seconds: Option<NonZeroU32>,
}

impl Job for ApiJob {
    const NAME: &str = "api";

    /// The result as JSON, or an error message.
    type Output = Result<String, String>;

    fn perform(&self) -> Self::Output {
        self.execute().map_err(|error| {
            let message = report::strip_styles(&render_command_error(&*error));
            message.trim_start_matches("error: ").trim_end().to_owned()
        })
    }
}

impl ApiJob {
    /// A real DSH and the workers of a check enforce the timeout themselves.
    pub fn get_watchdog_timeout(&self) -> Duration {
        match self.options.dsh.is_some() || matches!(self.request, Request::CheckPlugin { .. }) {
            true => Duration::MAX,
            false => Duration::from_secs(self.get_timeout_seconds().into()),
        }
    }

    fn get_timeout_seconds(&self) -> u32 {
        self.options.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get)
    }

    fn execute(&self) -> CliResult<String> {
        let (shared, directory) = (self.build_shared_options()?, &self.base_directory);
        match &self.request {
            Request::RunFile(path) => run_scenario(&shared, directory.join(path), None),
            Request::RunObject(keys) => {
                run_scenario(&shared, directory.join(INLINE_SCENARIO_FILE_NAME), Some(&scenario::format_document(keys)))
            }
            Request::CheckPlugin { plugin, config, with } => {
                let with = with.as_ref().map(|path| directory.join(path));
                let target = PluginArguments { plugin: plugin.clone(), config: config.clone(), with };
                Ok(report::render_check_result(&run_check(target.find_plugin_in(directory)?, Path::new(""), &shared)?))
            }
        }
    }

    fn build_shared_options(&self) -> CliResult<SharedOptions> {
        let BackendOptions { hosts, dsh, .. } = &self.options;
        if hosts.as_ref().is_some_and(Vec::is_empty) {
            return Err("nothing is selected: `hosts` is empty; omit it to run on every host".into());
        }
        let hosts = hosts.iter().flatten().map(|range| range.parse()).collect::<Result<_, _>>()?;
        let dsh = dsh.as_ref().map(|dsh| match self.base_directory.join(dsh) {
            directory if directory.is_dir() => directory.to_string_lossy().into_owned(),
            _ => dsh.clone(),
        });
        Ok(SharedOptions::new(hosts, dsh, self.get_timeout_seconds()))
    }
}

/// Runs the file at `path` with its snapshot, or else `text` as if it were that file, without a snapshot.
fn run_scenario(shared: &SharedOptions, path: PathBuf, text: Option<&str>) -> CliResult<String> {
    let backends = shared.find_backends()?;
    let real = get_real_dsh_version(&backends);
    let snapshots = (real.is_none() && text.is_none()).then(|| Mode::from_env(false)).transpose()?;
    let job =
        FileJob { path, options: RunOptions { backends, snapshots, retains_traces: true, ..RunOptions::default() } };
    let mut results = Results { real, ..Results::default() };
    results.add(text.map_or_else(|| job.perform(), |text| job.run_loaded_scenario(scenario::parse(text, &job.path))));
    if !results.problems.is_empty() {
        return Err(scenario::Error { problems: results.problems }.into());
    }
    if results.cases.is_empty() {
        return Err(format_empty_selection(&job.options.backends, &results.not_run).into());
    }
    Ok(report::render_scenario_result(&results))
}

/// The text of `npm/types.d.ts`.
pub(super) fn render_declarations() -> String {
    let mut declarations = Declarations::default();
    let options = SchemaSettings::draft07().into_generator().into_root_schema_for::<BackendOptions>();
    declarations.add_input("BackendOptions", options.as_value());
    declarations.add_input("Scenario", &scenario::schema());
    declarations.add_outputs(&report::build_result_definitions());
    declarations.finish()
}

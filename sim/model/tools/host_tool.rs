//! The tools that come with DSH, behind one interface.

use std::{rc::Rc, sync::LazyLock};

use futures_util::future::join;
use serde_json::json;

use super::{bash_job, file_events, ptc};
use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, get_world, report_unsupported, yield_microtasks},
    hosts::Feature,
    model::{
        builtin::{Builtin, ObservedFileVersions, ToolError, ToolFailure, Workspace, bash},
        kernel::{get_host_service, get_host_version, has_feature, is_in_use},
        latency, schema,
        session::Session,
    },
    trace::{Millis, Text, ToolSchema},
};

const WORKING_DIRECTORY_TOOL_NAME: &str = "working_directory";

/// The definition of a tool that is the same on every host that has it.
struct StaticToolDefinition {
    name: &'static str,
    description: &'static str,
    parameters: Json,
    output_schema: Json,
}

static WORKING_DIRECTORY_TOOL: LazyLock<StaticToolDefinition> = LazyLock::new(|| StaticToolDefinition {
    name: WORKING_DIRECTORY_TOOL_NAME,
    description: "Show the session's working directory, or change it.",
    parameters: json!({"type": "object", "properties": {"cd": {"type": "string", "description": "The directory to enter."}}}),
    output_schema: json!({"type": "object", "additionalProperties": false, "properties": {"cwd": {"type": "string"}}, "required": ["cwd"]}),
});

static RUN_CODE: LazyLock<StaticToolDefinition> = LazyLock::new(|| StaticToolDefinition {
    name: ptc::RUN_CODE,
    description: "Run a program that calls the declared tools.",
    parameters: ptc::build_parameters(),
    output_schema: ptc::build_output_schema(),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostTool {
    Builtin(Builtin),
    WorkingDirectory,
    RunCode,
}

impl HostTool {
    fn map_or_else<T>(
        self,
        builtin: impl FnOnce(Builtin) -> T,
        fixed: impl FnOnce(&'static StaticToolDefinition) -> T,
    ) -> T {
        match self {
            Self::Builtin(tool) => builtin(tool),
            Self::WorkingDirectory => fixed(&WORKING_DIRECTORY_TOOL),
            Self::RunCode => fixed(&RUN_CODE),
        }
    }

    /// Whether some host has a tool of this `name`, with a description in the model's own words.
    pub fn is_host_tool_name(name: &str) -> bool {
        name == WORKING_DIRECTORY_TOOL_NAME
            || name == ptc::RUN_CODE
            || Builtin::ALL.iter().any(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.map_or_else(Builtin::name, |tool| tool.name)
    }

    pub(super) fn description(self) -> &'static str {
        self.map_or_else(Builtin::description, |tool| tool.description)
    }

    pub(super) fn parameters(self) -> &'static Json {
        self.map_or_else(|tool| tool.parameters(get_host_version()), |tool| &tool.parameters)
    }

    pub(super) fn output_schema(self) -> &'static Json {
        self.map_or_else(|tool| tool.output_schema(get_host_version()), |tool| &tool.output_schema)
    }

    pub(super) fn get_tool_schema(self) -> ToolSchema {
        self.map_or_else(
            |tool| tool.get_tool_schema(get_host_version()),
            |tool| {
                let json = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
                ToolSchema { name: tool.name.into(), json: json.to_string().into() }
            },
        )
    }

    pub(super) fn timeout_ms(self) -> Option<Millis> {
        self.map_or_else(Builtin::timeout_ms, |_| None)
    }

    pub(super) fn declares_concurrency(self) -> bool {
        self.map_or_else(|tool| tool.is_parallel(get_host_version()), |_| false)
    }

    pub(super) fn accepts(self, args: &Json) -> bool {
        let parameters =
            self.map_or_else(|tool| tool.get_accepted_parameters(get_host_version()), |tool| &tool.parameters);
        schema::find_violations(parameters, args, "").is_empty()
    }

    pub(super) fn render(self, args: &Json, value: &Json) -> String {
        match self {
            Self::Builtin(tool) => tool.render(get_host_version(), args, value),
            Self::WorkingDirectory => value["cwd"].as_str().unwrap_or_default().into(),
            Self::RunCode => ptc::render_output(value),
        }
    }

    /// The tool, if its results carry `meta`.
    pub(super) fn with_meta(self) -> Option<Builtin> {
        self.map_or_else(Some, |_| None).filter(|&tool| tool != Builtin::Bash || has_feature(Feature::ReworkedBash))
    }

    pub(super) async fn run(
        self,
        session: Option<&Rc<Session>>,
        args: &Json,
        signal: &Signal,
        exec: impl Fn() -> Value,
    ) -> Result<Json, ToolFailure> {
        let tool = match self {
            Self::Builtin(tool) => tool,
            Self::WorkingDirectory => return Box::pin(run_working_directory_tool(session, args, signal)).await,
            Self::RunCode => return Box::pin(ptc::run_code(session, args, signal, exec())).await,
        };
        if let Err(error) = tool.check(get_host_version(), args) {
            // Arguments that pass the schema are rejected by an inner async function, which takes two microtasks.
            yield_microtasks(if self.accepts(args) { 2 } else { 0 }).await;
            return Err(ToolFailure::Tool(error));
        }
        if tool == Builtin::Bash {
            // It takes the longer of its latency and the command's own time.
            return Box::pin(join(latency::wait_latency(tool.name(), signal), run_bash(session, args, signal, exec)))
                .await
                .1;
        }
        if !latency::wait_latency(tool.name(), signal).await {
            yield_microtasks(count_abort_microtasks(tool)).await;
            // The first to see the signal is `workingDirectory.ensure`, which throws its reason.
            let throws_abort_reason = session.is_some() && !tool.is_search() && has_feature(Feature::WorkingDirectory);
            return Err(if throws_abort_reason { Thrown(signal.reason()).into() } else { tool.aborted_error().into() });
        }
        let (world, empty_versions) = (get_world(), ObservedFileVersions::default());
        let dir = resolve_working_directory(session, signal).await?;
        let observed_versions = session.map_or(&empty_versions, |session| &session.observed_versions);
        let workspace = Workspace { world: &world, host: get_host_version(), dir: &dir, observed_versions };
        if tool == Builtin::ApplyPatch {
            return Box::pin(file_events::run_patch(&workspace, args, exec(), signal)).await;
        }
        if file_events::has_plugin_listeners(tool) {
            return Box::pin(file_events::run(tool, &workspace, args, exec())).await;
        }
        Ok(tool.run(&workspace, args)?)
    }
}

async fn resolve_working_directory(session: Option<&Rc<Session>>, signal: &Signal) -> JsResult<Text> {
    match session {
        None => Ok(get_world().paths.host.into()),
        Some(session) if has_feature(Feature::WorkingDirectory) => session.ensure_directory(signal).await,
        Some(session) => Ok(session.directory()),
    }
}

async fn run_bash(
    session: Option<&Rc<Session>>,
    args: &Json,
    signal: &Signal,
    exec: impl Fn() -> Value,
) -> Result<Json, ToolFailure> {
    let (world, dir) = (get_world(), resolve_working_directory(session, signal).await?);
    let workspace = Workspace {
        world: &world,
        host: get_host_version(),
        dir: &dir,
        observed_versions: &ObservedFileVersions::default(),
    };
    let build_default_shell_env = || bash::build_dsh_variables(&world, session.map(|session| &*session.id));
    let variables = collect_shell_env(&exec)?.unwrap_or_else(build_default_shell_env);
    if has_feature(Feature::ReworkedBash)
        && let Some(value) =
            bash_job::run(args, &bash::resolve_workdir(&workspace, args), &variables, signal, &exec()).await?
    {
        return Ok(value);
    }
    bash::run(&workspace, args, &variables, signal.wait_for_abort()).await.map_err(|failure| match failure {
        bash::Failure::Tool(error) => ToolFailure::Tool(error),
        bash::Failure::Unsupported(api) => ToolFailure::Thrown(report_unsupported(api)),
    })
}

/// The microtasks that `tool` takes to fail when its signal is already aborted.
fn count_abort_microtasks(tool: Builtin) -> u32 {
    match tool {
        Builtin::Grep | Builtin::Glob => 3,
        _ if !has_feature(Feature::WorkingDirectory) => 4,
        _ if !has_feature(Feature::ApplyPatch) => 9,
        Builtin::Read => 10,
        _ => 12,
    }
}

/// The `DSH_*` variables of a command, if a plugin may have added to them.
fn collect_shell_env(exec: impl FnOnce() -> Value) -> JsResult<Option<Vec<(String, String)>>> {
    let Some(service) = is_in_use("shellEnv").then(|| get_host_service("shellEnv")).transpose()?.flatten() else {
        return Ok(None);
    };
    let variables = service.invoke("collect", &[exec()])?.entries()?;
    variables.into_iter().map(|(name, value)| Ok((name, value.to_text()?))).collect::<JsResult<_>>().map(Some)
}

async fn run_working_directory_tool(
    session: Option<&Rc<Session>>,
    args: &Json,
    signal: &Signal,
) -> Result<Json, ToolFailure> {
    ToolError::validate_arguments(&WORKING_DIRECTORY_TOOL.parameters, args).map_err(ToolFailure::Tool)?;
    let session =
        session.ok_or_else(|| ToolFailure::Thrown(report_unsupported("the working_directory tool with no agent")))?;
    if !latency::wait_latency(WORKING_DIRECTORY_TOOL_NAME, signal).await {
        yield_microtasks(8).await;
        return Err(Thrown(signal.reason()).into());
    }
    let directory = match args["cd"].as_str() {
        Some(path) => session.change_directory(path, signal).await,
        None => session.ensure_directory(signal).await,
    };
    Ok(json!({"cwd": directory.map_err(ToolFailure::Thrown)?}))
}

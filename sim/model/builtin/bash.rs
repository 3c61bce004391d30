//! `bash`: its arguments, value and text.

use std::{pin::pin, rc::Rc};

use futures_util::future::{Either, select};
use serde_json::json;

use super::{
    Builtin, ToolError, Workspace,
    child::{SHELL_GRACE_PERIOD, SHELL_OUTPUT_BYTES, ShellChild, ShellRequest, get_dsh_home},
    get_array, get_string, is_blank,
};
use crate::{
    engine::Json,
    hosts::{Feature, HostVersion},
    trace::{Attribution, Millis},
    world::{Channel, Errno, Phase, SpawnError, World},
};

const DEFAULT_TIMEOUT: u32 = 60_000;
const MAX_TIMEOUT: u32 = 600_000;

#[derive(Debug)]
pub enum Failure {
    Tool(ToolError),
    /// The name of the unsupported API.
    Unsupported(String),
}

pub fn check(args: &Json) -> Result<(), ToolError> {
    ToolError::require(!is_blank(get_string(args, "command")), "invalid command: expected a non-empty string")?;
    ToolError::require(
        !args["description"].as_str().is_some_and(is_blank),
        "invalid description: expected a non-empty string",
    )?;
    match &args["timeoutMs"] {
        limit if limit.as_f64().is_some_and(|limit| limit <= 0.0) => {
            Err(ToolError::plain(format!("invalid timeoutMs: expected a positive number, got {limit}")))
        }
        _ => Ok(()),
    }
}

/// Runs the command, for arguments that passed [`check`].
pub async fn run(
    workspace: &Workspace<'_>,
    args: &Json,
    variables: &[(String, String)],
    aborted: impl Future<Output = ()>,
) -> Result<Json, Failure> {
    if args["run_in_background"] == true {
        return Err(Failure::Unsupported("the bash tool's run_in_background".into()));
    }
    let world = workspace.world;
    let (cwd, is_reworked) = (resolve_workdir(workspace, args), workspace.host.has(Feature::ReworkedBash));
    let physical_cwd = is_reworked.then(|| world.files.realpath(&cwd).ok()).flatten();
    let request = ShellRequest {
        command: get_string(args, "command"),
        cwd: physical_cwd.as_ref().unwrap_or(&cwd),
        variables,
        stdout_bytes: SHELL_OUTPUT_BYTES,
        attribution: Attribution::default(),
    };
    let child = ShellChild::start(world, request).map_err(|error| match error {
        SpawnError::Failed(errno) => Failure::Tool(build_spawn_error(workspace.host, errno)),
        SpawnError::Unscripted(api) => Failure::Unsupported(api),
    })?;
    child.process.close_stdin();
    let result = wait_for_result(world, &child, clamp_timeout(args["timeoutMs"].as_f64()), aborted).await;
    if result["aborted"] == true {
        return Err(Failure::Tool(Builtin::Bash.aborted_error()));
    }
    Ok(build_foreground_value(result, is_reworked.then_some(&*cwd)))
}

/// Builds the tool's value from the shell's `result`.
pub fn build_foreground_value(mut result: Json, cwd: Option<&str>) -> Json {
    let members = result.as_object_mut().expect("the result is an object");
    members.shift_insert(0, "kind".into(), "foreground".into());
    if let Some(cwd) = cwd {
        members.shift_insert(1, "cwd".into(), cwd.into());
    }
    result
}

pub fn resolve_workdir(workspace: &Workspace, args: &Json) -> String {
    let (world, directory) = (workspace.world, workspace.dir);
    if !workspace.host.has(Feature::ReworkedBash) {
        let real_directory = world.files.realpath(directory).unwrap_or_else(|_| directory.into());
        return world.paths.style.resolve(&real_directory, get_string(args, "workdir"));
    }
    match args["workdir"].as_str() {
        None => directory.into(),
        Some(workdir) if world.paths.style.is_absolute(workdir) => workdir.into(),
        Some(workdir) => [directory, world.paths.style.separator(), workdir].concat(),
    }
}

pub fn build_spawn_error(host: HostVersion, errno: Errno) -> ToolError {
    let detail = format!("spawn{} {}", if errno.is_thrown_by_spawn() { "" } else { " bash" }, errno.code());
    let (code, reason) = match errno {
        _ if !host.has(Feature::CodedToolErrors) => return ToolError::plain(detail),
        Errno::NoEntry => {
            ("SUBPROCESS_SPAWN_NOT_FOUND", format!("the program or the working directory does not exist ({detail})"))
        }
        _ => ("SUBPROCESS_SPAWN_FAILED", detail),
    };
    ToolError::coded("SubprocessError", code, format!("cannot start \"bash\": {reason}"))
}

/// Returns the `DSH_*` variables that DSH sets for every command.
pub fn build_dsh_variables(world: &World, session_id: Option<&str>) -> Vec<(String, String)> {
    let variables = [("DSH_HOME", Some(get_dsh_home(world))), ("DSH_SESSION_ID", session_id.map(Into::into))];
    let variables = variables.into_iter().chain([("DSH_SHELL", Some("1".into()))]);
    variables.filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

pub fn clamp_timeout(requested: Option<f64>) -> f64 {
    requested.unwrap_or(DEFAULT_TIMEOUT.into()).min(MAX_TIMEOUT.into())
}

/// Waits for `child`, terminating it after `timeout` milliseconds or on abort, and returns its result.
pub async fn wait_for_result(
    world: &Rc<World>,
    child: &ShellChild,
    timeout: f64,
    aborted: impl Future<Output = ()>,
) -> Json {
    let deadline = world.clock.sleep((timeout as Millis).max(1), Phase::Timer);
    let (exit, timed_out) =
        match select(pin!(child.process.wait_for_exit()), select(pin!(deadline), pin!(aborted))).await {
            Either::Left((exit, _)) => (exit, None),
            Either::Right((stop, exited)) => {
                let timed_out = matches!(stop, Either::Left(_));
                child.process.terminate(SHELL_GRACE_PERIOD);
                (exited.await, Some(timed_out))
            }
        };
    let [stdout, stderr] = [Channel::Stdout, Channel::Stderr].map(|channel| {
        let read = child.read_from(world, channel, 0);
        let mut output = json!({"text": read.text, "truncated": read.lossy});
        if let Some(path) = read.spill_path {
            output["spillPath"] = path.into();
        }
        output
    });
    json!({
        "exitCode": exit.code, "signal": exit.signal.map(|signal| signal.name()),
        "timedOut": timed_out == Some(true), "aborted": timed_out == Some(false),
        "timeoutMs": if timeout.fract() == 0.0 { json!(timeout as u64) } else { json!(timeout) },
        "stdout": stdout, "stderr": stderr,
    })
}

/// Renders the result of `jobs.read` for a command that is still running.
pub fn render_job_output(read: &Json) -> String {
    let join_chunks = |is_stderr| -> String {
        let chunks = get_array(read, "chunks").iter().filter(|chunk| (chunk["channel"] == "stderr") == is_stderr);
        chunks.map(|chunk| get_string(chunk, "text")).collect()
    };
    let mut output = join_streams(join_chunks(false), &join_chunks(true));
    if read["lossy"] == true {
        let paths: Vec<_> = get_array(&read["job"]["output"], "spillPaths").iter().filter_map(Json::as_str).collect();
        let location = if paths.is_empty() { "(unavailable)".into() } else { paths.join(", ") };
        add_line(&mut output, &format!("[some output was dropped from memory; full output: {location}]"));
    }
    output
}

fn render_promoted_job(host: HostVersion, value: &Json) -> String {
    let (mut body, job_id) = (get_string(value, "output").to_owned(), get_string(value, "jobId"));
    add_line(&mut body, &format!("[still running after {}ms; moved to background job {job_id}]", value["timeoutMs"]));
    if host.has(Feature::PromotionHint) {
        body += "\nThe command keeps running in the background. You will be notified when it finishes; \
            read newer output with job_output, stop it with job_kill.";
    }
    body
}

pub fn render(host: HostVersion, value: &Json) -> String {
    if value["kind"] == "background" {
        return format!("started background job {}", get_string(value, "jobId"));
    }
    if value["kind"] == "promoted" {
        return render_promoted_job(host, value);
    }
    let mut body = join_streams(render_output_stream(&value["stdout"]), &render_output_stream(&value["stderr"]));
    if body.is_empty() {
        body += "(no output)";
    }
    if value["timedOut"] == true {
        add_line(&mut body, &format!("[timed out after {}ms]", value["timeoutMs"]));
    }
    if let Some(reason) = value["stopped"].as_str() {
        add_line(&mut body, &format!("[stopped: {reason}]"));
    }
    if let Some(signal) = value["signal"].as_str() {
        add_line(&mut body, &format!("[killed by signal: {signal}]"));
    } else if value["exitCode"] != 0 {
        add_line(&mut body, &format!("[exit code: {}]", value["exitCode"]));
    }
    body
}

pub fn join_streams(mut stdout: String, stderr: &str) -> String {
    if !stderr.is_empty() {
        add_line(&mut stdout, &format!("[stderr]\n{stderr}"));
    }
    stdout
}

fn render_output_stream(output: &Json) -> String {
    let mut rendered = get_string(output, "text").to_owned();
    if output["truncated"] == true {
        let path = output["spillPath"].as_str().unwrap_or("(unavailable)");
        rendered += &format!("\n[output truncated; full output: {path}]");
    }
    rendered
}

fn add_line(body: &mut String, line: &str) {
    if !body.is_empty() && !body.ends_with('\n') {
        body.push('\n');
    }
    body.push_str(line);
}

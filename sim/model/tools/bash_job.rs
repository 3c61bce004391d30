//! The reworked `bash`, which runs its command as a job. A command that exceeds its timeout stays in the background.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use serde_json::json;

use crate::{
    engine::{JsResult, Json, Signal, Thrown, Value, spawn_promise},
    hosts::Feature,
    model::{
        builtin::{Builtin, ToolFailure, bash},
        kernel::{get_host_service, get_host_version, has_feature},
    },
    world::Errno,
};

/// A command's job in the `jobs` service.
struct BashJob {
    jobs: Value,
    id: Value,
    owner: Value,
    timeout: Value,
    state: Rc<JobState>,
}

#[derive(Default)]
struct JobState {
    /// The handle from `shell.execute`.
    process: OnceCell<Value>,
    stop_reason: RefCell<Option<String>>,
    signal: Signal,
}

/// Returns `None` if no job can start, so that the command has to run in the foreground.
pub(super) async fn run(
    args: &Json,
    cwd: &str,
    variables: &[(String, String)],
    signal: &Signal,
    exec: &Value,
) -> Result<Option<Json>, ToolFailure> {
    let Some((jobs, shell)) = get_host_service("jobs")?.zip(get_host_service("shell")?) else { return Ok(None) };
    let environment = Json::from_iter(variables.iter().cloned());
    let request = json!({"command": args["command"], "workdir": cwd, "timeoutMs": bash::clamp_timeout(args["timeoutMs"].as_f64()), "dshEnv": environment, "onExpiry": "none"});
    let spec = shell.invoke("resolve", &[Value::from_json(&request)])?;
    let is_background = args["run_in_background"] == true;
    match BashJob::start(jobs, shell, spec, args, exec, !is_background) {
        Ok(job) if is_background => Ok(Some(json!({"kind": "background", "jobId": job.id.to_text()?, "cwd": cwd}))),
        Ok(job) => job.wait_for_job_result(cwd, signal).await.map(Some),
        Err(thrown) if is_background => Err(thrown.into()),
        Err(_) => Ok(None),
    }
}

impl JobState {
    fn build_output_source(self: &Rc<Self>, channel: &'static str) -> Value {
        let state = self.clone();
        Value::object().with("channel", channel).with_method("read", move |call| match state.process.get() {
            Some(process) => process.get("observed")?.get(channel)?.invoke("readFrom", call.args),
            None => Ok(Value::object().with("text", "").with("nextOffset", call.arg(0)).with("lossy", false)),
        })
    }

    /// Runs the command, and returns the job's outcome.
    async fn run_process(self: Rc<Self>, shell: Value, spec: Value) -> JsResult<Value> {
        let process = shell.invoke("execute", &[spec.with("signal", self.signal.value())])?.settled().await?;
        self.process.get_or_init(|| process.clone());
        process.get("done")?.settled().await?;
        let outcome = Value::object().with("status", process.get("status")?);
        if process.get("status")?.is_text("killed") {
            let signal = process.get("signal")?.as_string();
            return Ok(outcome
                .with("detail", signal.map_or_else(|| "killed before exit".into(), |name| format!("signal: {name}"))));
        }
        let exit_code = process.get("exitCode")?;
        Ok(outcome.with("detail", format!("exit code: {}", exit_code.to_text()?)).with("exitCode", exit_code))
    }

    fn cancel(&self, reason: &Value) -> JsResult<()> {
        self.stop_reason.replace(reason.as_string());
        self.signal.abort(reason);
        self.process.get().map_or(Ok(()), |process| process.invoke("kill", &[]).map(drop))
    }
}

fn is_running(view: &Value) -> JsResult<bool> {
    view.get("status").map(|status| status.is_text("running") || status.is_text("stopping"))
}

impl BashJob {
    fn start(jobs: Value, shell: Value, spec: Value, args: &Json, exec: &Value, is_attached: bool) -> JsResult<Self> {
        let (state, owner, timeout) =
            (Rc::<JobState>::default(), exec.get("agent")?.get("id")?, spec.get("timeoutMs")?);
        let job_state_for_run = state.clone();
        let job_spec = Value::object()
            .with("kind", "bash")
            .with("label", args["command"].as_str())
            .with_optional_property("description", args["description"].as_str())
            .with(
                "toolCall",
                Value::object().with("callId", exec.get("callId")?).with("rootCallId", exec.get("rootCallId")?),
            )
            .with("owner", &owner)
            .with("attached", is_attached)
            .with_non_enumerable("_isBuiltIn", true)
            .with("output", Value::array(["stdout", "stderr"].map(|channel| state.build_output_source(channel))))
            .with_method("run", move |_| {
                let (done, state) = (
                    spawn_promise(job_state_for_run.clone().run_process(shell.clone(), spec.clone()))?,
                    job_state_for_run.clone(),
                );
                Ok(Value::object().with("done", done).with_method("cancel", move |call| state.cancel(&call.arg(0))))
            });
        Ok(Self { id: jobs.invoke("start", &[job_spec])?, jobs, owner, timeout, state })
    }

    fn invoke(&self, method: &str) -> JsResult<Value> {
        self.jobs.invoke(method, &[self.id.clone(), self.owner.clone()])
    }

    /// Waits for the job until the timeout or an abort of `signal`, and returns its view.
    async fn wait_for_job_view(&self, signal: Value) -> JsResult<Value> {
        self.jobs.invoke("wait", &[self.id.clone(), self.timeout.clone(), self.owner.clone(), signal])?.settled().await
    }

    /// Removes the job if it has ended, and otherwise leaves it in the background. Returns whether it has ended.
    fn release(&self, view: &Value) -> JsResult<bool> {
        let has_ended = !is_running(view)?;
        if has_ended || has_feature(Feature::AttachedJobs) {
            self.invoke(if has_ended { "remove" } else { "detach" })?;
        }
        Ok(has_ended)
    }

    async fn wait_for_job_result(&self, cwd: &str, signal: &Signal) -> Result<Json, ToolFailure> {
        let Ok(view) = self.wait_for_job_view(signal.value()).await else {
            self.jobs.invoke("kill", &[self.id.clone(), self.owner.clone(), "tool call aborted".into()])?;
            self.release(&self.wait_for_job_view(Value::undefined()).await?)?;
            return Err(Builtin::Bash.aborted_error().into());
        };
        if !self.release(&view)? {
            let output = bash::render_job_output(&self.invoke("read")?.to_json()?);
            let (id, timeout) = (self.id.to_text()?, self.timeout.to_json()?);
            return Ok(json!({"kind": "promoted", "cwd": cwd, "jobId": id, "timeoutMs": timeout, "output": output}));
        }
        let Some(process) = self.state.process.get() else {
            return Err(Thrown::error(view.get("detail")?.to_text()?).into());
        };
        let result = process.invoke("result", &[])?.settled().await.map_err(to_spawn_failure)?;
        let mut value = bash::build_foreground_value(result.to_json()?, Some(cwd));
        if let Some(reason) = self.state.stop_reason.take() {
            value["stopped"] = reason.into();
        }
        Ok(value)
    }
}

fn to_spawn_failure(thrown: Thrown) -> ToolFailure {
    let errno = thrown.0.get("code").ok().and_then(|code| Errno::from_code(&code.as_string()?));
    errno.map_or_else(|| thrown.into(), |errno| bash::build_spawn_error(get_host_version(), errno).into())
}

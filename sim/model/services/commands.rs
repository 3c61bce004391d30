//! Runs a slash command as the user.

use crate::{
    engine::{JsResult, Signal, Value, get_function_attribution, get_world, with_attribution},
    model::{
        kernel::{get_host_service, record_callback_error, wait_for},
        session::Session,
    },
    trace::{CallbackKind, Event},
};

pub async fn run_command(session: &Session, line: &str) {
    let (is_error, answer) = execute_line(&session.agent, line).await.unwrap_or_else(|thrown| {
        record_callback_error(CallbackKind::Handler, format!("the command `{line}`"), &thrown);
        (true, thrown.message())
    });
    get_world().record(Event::Command {
        session: session.id.clone(),
        line: line.into(),
        is_error,
        answer: answer.into(),
    });
}

async fn execute_line(agent: &Value, line: &str) -> JsResult<(bool, String)> {
    let unknown = || {
        get_world().record(Event::CommandUnknown { line: line.into() });
        Ok((true, "unknown command".into()))
    };
    let Some(commands) = get_host_service("commands")? else { return unknown() };
    let name = line.trim_start_matches('/').split_whitespace().next();
    let attribution =
        get_function_attribution(&commands.invoke("find", &[agent.clone(), name.into()])?.get("handler")?)
            .unwrap_or_default();
    let args = [agent.clone(), line.into(), Value::array([(); 0]), Signal::new().value()];
    let started = with_attribution(&attribution, || commands.invoke("execute", &args))?;
    let execution = wait_for(started, &attribution, || format!("the handler of `{line}`")).await?;
    let Some(result) = execution.get_non_nullish("result")? else { return unknown() };
    let is_error = result.get("kind")?.as_string().is_some_and(|kind| kind == "error");
    Ok((is_error, result.get("text")?.as_string().unwrap_or_default()))
}

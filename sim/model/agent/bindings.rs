//! JS bindings of an agent and of the `agents` service.

use std::{ops::Range, rc::Rc};

use super::{Agent, AgentSpec, Message, Queue, get_agents, inbox::to_js_objects};
use crate::{
    engine::{
        self, Call, JsResult, PrebuiltObject, Thrown, Value, get_engine, report_unsupported, spawn_promise,
        yield_microtasks, yield_now,
    },
    hosts::Feature,
    model::{
        kernel::{Fiber, get_host_version, has_feature, wait_for, with_catalog_members},
        session::{Session, message::MessageId},
    },
};

type Method = fn(&Rc<Agent>, &Call) -> JsResult<Value>;

fn bind_method(agent: &Rc<Agent>, body: Method) -> Value {
    let agent = agent.clone();
    Value::function(move |call| body(&agent, call))
}

/// The prototype of every agent object.
pub static METHODS: PrebuiltObject = PrebuiltObject(build_methods);
pub static SERVICE: PrebuiltObject = PrebuiltObject(build_service);

/// [`METHODS`], with the members of the active host.
struct Prototype(Value);

impl Default for Prototype {
    fn default() -> Self {
        Self(with_catalog_members(METHODS.get(), "agent").expect("the prototype is a plain object"))
    }
}

pub(super) fn get_prototype() -> Value {
    get_engine().state::<Prototype>().0.clone()
}

/// Sets the properties of the agent's JS object, which is also the key of the session's scope.
pub(super) fn init_js_object(agent: &Rc<Agent>, options: Value) {
    let session = &agent.session;
    let js_object = session.agent.clone().with("id", &session.id).with("options", options);
    let _js_object = js_object.with("session", &session.js_object).with_non_enumerable("ctx", &agent.context);
}

fn build_methods() -> Value {
    let wrap_method = |body: Method| {
        Value::function(move |call| {
            body(&Agent::from_scope(Session::from_receiver(call)?.scope).expect("a session has its agent"), call)
        })
    };
    let inbox = wrap_method(|agent, call| agent.inbox_js_object.access(call, || Ok(build_inbox(agent))));
    let model = wrap_method(|agent, call| agent.model_js_object.access(call, || Ok(build_model_js_object(agent))));
    Value::object()
        .with_accessor("inbox", &inbox, &inbox)
        .with_accessor("model", &model, &model)
        .with("wake", wrap_method(wake))
        .with_non_enumerable_getter("status", &wrap_method(|agent, _| Ok(agent.status().into())))
        .with("followup", wrap_method(|agent, call| send(agent, call, Queue::NextTurn, true)))
        .with("steer", wrap_method(|agent, call| send(agent, call, Queue::NextStep, true)))
        .with("inject", wrap_method(|agent, call| send(agent, call, Queue::NextStep, false)))
        .with(
            "send",
            wrap_method(|agent, call| send(agent, call, Queue::from_name(&call.arg(1))?, call.arg(2).is_truthy())),
        )
        .with(
            "cancel",
            wrap_method(|agent, call| {
                agent.cancel(call.arg(0), call.arg(1).get("keepInbox")?.is_truthy()).map(Value::from)
            }),
        )
        .with("whenIdle", wrap_method(when_idle))
        .with("runMaintenance", wrap_method(run_maintenance))
}

fn parse_message(value: &Value) -> JsResult<Rc<Message>> {
    Message::from_js(value, "agent/inbox/spliced")
}

fn send(agent: &Rc<Agent>, call: &Call, queue: Queue, should_wake: bool) -> JsResult<Value> {
    agent.send(parse_message(&call.arg(0))?, queue, should_wake).map(Value::from)
}

fn wake(agent: &Rc<Agent>, _: &Call) -> JsResult<Value> {
    if agent.inbox.has_pending_messages() {
        agent.request_turn(agent.is_aborted());
    }
    Ok(Value::undefined())
}

fn build_model_js_object(agent: &Rc<Agent>) -> Value {
    let get_current_selection: Method =
        |agent, _| Ok(agent.find_model_selection()?.as_ref().map(Value::from_json).into());
    let select: Method = |agent, call| agent.select_model(&call.arg(0).to_json()?).map(Value::from);
    Value::object()
        .with("current", bind_method(agent, get_current_selection))
        .with("select", bind_method(agent, select))
}

fn when_idle(agent: &Rc<Agent>, _: &Call) -> JsResult<Value> {
    let agent = agent.clone();
    spawn_promise(async move {
        yield_now().await;
        agent.when_idle().await;
        Ok(())
    })
}

fn run_maintenance(agent: &Rc<Agent>, call: &Call) -> JsResult<Value> {
    let (maintenance, job, attribution) = (agent.begin_maintenance()?, call.arg(0), engine::get_attribution());
    spawn_promise(async move {
        let outcome = async {
            wait_for(job.run(&[maintenance.signal.value()])?, &attribution, || "a maintenance job".into()).await
        };
        let outcome = outcome.await;
        maintenance.end();
        outcome
    })
}

fn build_inbox(agent: &Rc<Agent>) -> Value {
    let wrap_method = |body| bind_method(agent, body);
    Value::object()
        .with_non_enumerable_getter(
            "nextTurn",
            &wrap_method(|agent, _| Ok(to_js_objects(&agent.inbox.list(Queue::NextTurn)))),
        )
        .with_non_enumerable_getter(
            "nextStep",
            &wrap_method(|agent, _| Ok(to_js_objects(&agent.inbox.list(Queue::NextStep)))),
        )
        .with_non_enumerable_getter(
            "hasPending",
            &wrap_method(|agent, _| Ok(agent.inbox.has_pending_messages().into())),
        )
        .with("clear", wrap_method(|agent, _| agent.clear_inbox().map(Value::from)))
        .with(
            "append",
            wrap_method(|agent, call| splice(agent, call, usize::MAX..usize::MAX, &[call.arg(1)]).map(|_| ().into())),
        )
        .with("prepend", wrap_method(|agent, call| splice(agent, call, 0..0, &[call.arg(1)]).map(|_| ().into())))
        .with("replace", wrap_method(|agent, call| replace(agent, call, vec![parse_message(&call.arg(1))?])))
        .with("remove", wrap_method(|agent, call| replace(agent, call, Vec::new())))
        .with(
            "splice",
            wrap_method(|agent, call| {
                let (length, start) =
                    (agent.inbox.length(Queue::from_name(&call.arg(0))?), call.arg(1).as_f64().unwrap_or_default());
                let start = if start < 0.0 { length as f64 + start.trunc() } else { start } as usize;
                splice(agent, call, start..start.saturating_add(call.index(2)), &call.arg(3).items()?)
            }),
        )
}

fn splice(agent: &Agent, call: &Call, range: Range<usize>, inserted: &[Value]) -> JsResult<Value> {
    agent
        .splice(Queue::from_name(&call.arg(0))?, range, inserted.iter().map(parse_message).collect::<JsResult<_>>()?)
        .map(|removed| to_js_objects(&removed))
}

fn replace(agent: &Agent, call: &Call, inserted: Vec<Rc<Message>>) -> JsResult<Value> {
    let Some((queue, index)) = agent.inbox.locate(&call.arg(0).to_json()?) else { return Ok(false.into()) };
    agent.splice(queue, index..index + 1, inserted).map(|_| true.into())
}

fn list_agents(predicate: impl Fn(&Agent) -> bool) -> Vec<Value> {
    get_agents()
        .listed
        .borrow()
        .values()
        .filter(|agent| predicate(agent))
        .map(|agent| agent.session.agent.clone())
        .collect()
}

fn find_agent(id: &Value) -> Option<Rc<Agent>> {
    get_agents().listed.borrow().get(id.as_string()?.as_str()).cloned()
}

/// DSH reads the initiator from the async context. The model supports only the case of at most one running agent.
fn get_initiator() -> JsResult<Option<Value>> {
    let mut running = list_agents(Agent::is_running);
    if running.len() > 1 {
        return Err(report_unsupported("agents.currentInitiator() while several agents are running"));
    }
    Ok(running.pop())
}

fn build_service() -> Value {
    Value::object()
        .with_method("list", |_| Ok(Value::array(list_agents(|_| true))))
        .with_method("roots", |_| Ok(Value::array(list_agents(|agent| agent.owner.is_none()))))
        .with_method("get", |call| Ok(find_agent(&call.arg(0)).map(|agent| agent.session.agent.clone())))
        .with_method("isOwnedBy", |call| {
            let owner = Agent::from_js(&call.arg(1)).map(|owner| owner.session.scope);
            Ok(find_agent(&call.arg(0)).and_then(|agent| agent.owner) == owner)
        })
        .with_method("currentInitiator", |_| get_initiator())
        .with_method("requireInitiator", |_| {
            get_initiator()?.ok_or_else(|| Thrown::error("no initiating agent is active"))
        })
        .with_method("withInitiator", |call| call.arg(1).run(&[]))
        .with_method("withoutInitiator", |call| call.arg(0).run(&[]))
        .with_method("create", |call| spawn_promise(create(Fiber::from_js(&call.this)?, call.arg(0))))
}

async fn create(creator: Fiber, request: Value) -> JsResult<Value> {
    let requires_empty_session = has_feature(Feature::EmptySessionCreation);
    let request = if requires_empty_session && request.is_undefined() { Value::object() } else { request };
    if request.read("seed")?.get("length")?.is_truthy() {
        if !requires_empty_session {
            return Err(report_unsupported("agents.create() with a seed"));
        }
        let message =
            "ctx.agents.create() starts an empty Session. Use ctx.agents.createFromData() to import or fork history.";
        let error = Thrown::error(message).with("name", "HarnessError").with("code", "AGENT_INVALID_OPTIONS");
        return Err(Thrown(error.0.with_non_enumerable("_harness", true)));
    }
    let id = match request.get("sessionId")? {
        id if requires_empty_session && id.is_nullish() => MessageId::next().text(),
        id => id.to_text()?,
    };
    let (meta, options) =
        (request.get("meta")?.to_json()?, request.get_non_nullish("agentOptions")?.unwrap_or_else(Value::object));
    let owner = match has_feature(Feature::ContextAgent) {
        true => Agent::from_scope(creator.scope()),
        false => Agent::from_js(&request.get("parentAgent")?),
    };
    yield_microtasks(get_host_version().get_microtask_counts().create_session).await;
    let agent = Agent::build(AgentSpec { id: id.into(), meta, options, creator, owner })?;
    let setup = async {
        let Some(setup) = request.get_non_nullish("setup")? else {
            yield_now().await;
            return Ok(());
        };
        let args = [agent.context.clone(), agent.session.agent.clone()];
        let args = if has_feature(Feature::ContextAgent) { &args[..1] } else { &args };
        let prepared = wait_for(setup.run(args)?, &engine::get_attribution(), || "an agent's `setup`".into()).await?;
        prepared.into_option().map_or(Ok(()), |prepared| prepared.invoke("commit", &[]).map(drop))
    };
    agent.publish(setup, || ()).await?;
    let dispose = bind_method(&agent, |agent, _| agent.dispose_as_promise());
    Ok(Value::object().with("agent", &agent.session.agent).with("dispose", dispose))
}

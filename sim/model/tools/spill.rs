//! Spilling of oversized results: the spill store, and the two stages of `tools/post-execute` that use it.

use std::{
    cell::{Cell, RefCell},
    future::ready,
    rc::Rc,
};

use futures_util::FutureExt;
use rustc_hash::FxHashMap;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Content, Exec, HostTool, Tool, ToolResult, pipeline::Decision, ptc::Program, registry::get_registry};
use crate::{
    engine::{
        JsResult, Json, Thrown, Value, get_engine, get_world, has_pending_microtasks, spawn_promise, yield_microtasks,
    },
    hosts::Feature,
    model::{
        InjectedBug,
        builtin::{Builtin, spill_policy},
        kernel::{
            Scope, Waterfall, WaterfallResult, allocate_listener_order, get_host_service, get_host_version, has_feature,
        },
        session::{Session, message::build_text_blocks},
    },
    trace::{Event, Observation, Text},
    world::Phase,
};

const SPILL_READ_HINT: &str = "Use read with offset/limit, or grep this path to search within it.";
const NOT_SAVED_MESSAGE: &str = "The complete result could not be saved";

#[derive(Default)]
struct SpillListenerOrders {
    policy: Cell<i64>,
    /// By the scope that the search tools are mounted in.
    search_orders_by_scope: RefCell<FxHashMap<Scope, i64>>,
}

/// The number of spill files so far.
#[derive(Default)]
struct SpillCounter(Cell<u64>);

fn get_spill_listener_orders() -> Rc<SpillListenerOrders> {
    get_engine().state()
}

pub(super) fn boot() {
    get_spill_listener_orders().policy.set(allocate_listener_order(true));
}

/// Adds the listeners that come with grep and glob.
pub fn mount_search_spill_listeners(scope: Scope) {
    get_spill_listener_orders().search_orders_by_scope.borrow_mut().insert(scope, allocate_listener_order(false));
}

/// Returns the scope of the search tools that `exec` can see, and the order of their listeners.
fn find_search_listener_order(exec: &Exec) -> Option<(Scope, i64)> {
    let listener_orders = get_spill_listener_orders();
    exec.scope().chain().find_map(|scope| Some((scope, *listener_orders.search_orders_by_scope.borrow().get(&scope)?)))
}

/// An oversized result of a call named `grep` or `glob`.
struct OversizedSearchResult {
    search: Builtin,
    value: Rc<Json>,
    /// The listener acts only for its own definition object.
    is_own: bool,
}

impl OversizedSearchResult {
    fn detect(exec: &Exec, tool_result: &ToolResult) -> Option<Self> {
        let search = [Builtin::Grep, Builtin::Glob].into_iter().find(|search| search.name() == &*exec.call.name)?;
        let value = tool_result.value.clone().filter(|value| !exec.is_nested && search.exceeds_result_limit(value))?;
        let (scope, _) = find_search_listener_order(exec)?;
        let own = get_registry()
            .tools
            .get_own(scope, search.name())
            .filter(|own| own.host_tool == Some(HostTool::Builtin(search)))?;
        let is_same_tool =
            |tool: Rc<Tool>| tool.is(&own) || (has_feature(Feature::DefinitionOrigin) && tool.derives_from(&own));
        let is_own = exec.capture_tool().is_some_and(is_same_tool) || InjectedBug::SpillIdentity.is_injected();
        Some(Self { search, value, is_own })
    }
}

/// Runs `tools/post-execute`, including DSH's own listeners.
pub(super) async fn run_with_spill_stages(
    chain: &Waterfall,
    exec: &Rc<Exec>,
    tool_result: &Rc<ToolResult>,
) -> JsResult<Decision> {
    let (inner, exec, tool_result) = (chain.clone(), exec.clone(), tool_result.clone());
    chain
        .run_until(get_spill_listener_orders().policy.get(), move || {
            spill_oversized_text(inner.clone(), exec.clone(), tool_result.clone())
        })
        .await
}

async fn run_remaining_listeners(chain: &Waterfall) -> JsResult<Decision> {
    chain.run(|| async { Ok(Decision::Default("accept")) }).await
}

async fn spill_oversized_text(chain: Waterfall, exec: Rc<Exec>, tool_result: Rc<ToolResult>) -> JsResult<Decision> {
    // Skip DSH's search listeners when their effect is not observable.
    let are_search_listeners_observable =
        !chain.is_empty() || has_pending_microtasks() || OversizedSearchResult::detect(&exec, &tool_result).is_some();
    let decision = match are_search_listeners_observable.then(|| find_search_listener_order(&exec)).flatten() {
        None => run_remaining_listeners(&chain).await?,
        Some((_, stage)) => {
            let (inner, exec, tool_result) = (chain.clone(), exec.clone(), tool_result.clone());
            Box::pin(
                chain.run_until(stage, move || spill_search_result(inner.clone(), exec.clone(), tool_result.clone())),
            )
            .await?
        }
    };
    let Some(replaced) = get_accepted_content(&decision)?.filter(|_| !exec.is_nested && &*exec.call.name != "read")
    else {
        return Ok(decision);
    };
    let content = replaced
        .map_or_else(|| Ok(tool_result.content.clone()), |blocks| blocks.to_json().map(Content::from_blocks))?;
    match shorten_content(&exec, "result", &content).await? {
        Some(text) => replace_decision_text(&decision, &text),
        None => Ok(decision),
    }
}

/// Saves `content` if it is an oversized text, and returns its shortened form.
async fn shorten_content(exec: &Exec, label: &str, content: &Content) -> JsResult<Option<String>> {
    let mut shortened_text = None;
    if let Some(text) =
        concat_text_blocks(content).filter(|text| spill_policy::exceeds_spill_threshold(get_host_version(), text))
    {
        let saved = Box::pin(save(exec, label, &format!("{}.txt", exec.call.name), &text)).await?;
        shortened_text = saved
            .map(|(locator, hint)| spill_policy::truncate_spilled_text(get_host_version(), &text, &locator, &hint));
    }
    yield_microtasks(has_feature(Feature::TokenSpillLimit).into()).await;
    Ok(shortened_text)
}

impl WaterfallResult for Content {
    fn to_js(&self) -> Value {
        Value::from_json_frozen(&self.blocks())
    }

    fn from_js(value: Value, given: Option<Self>) -> JsResult<Self> {
        given.map_or_else(|| value.to_json().map(Self::from_blocks), Ok)
    }
}

/// Runs `tools/ptc-dispatch-log`, including DSH's own listener. Returns the logged form of a nested call's `content`.
pub(super) async fn run_log_listeners(chain: &Waterfall, exec: &Rc<Exec>, content: &Content) -> JsResult<Content> {
    let (inner, exec, content) = (chain.clone(), exec.clone(), content.clone());
    let limit_content = move || {
        let (inner, exec, content) = (inner.clone(), exec.clone(), content.clone());
        async move {
            let content = inner.run(move || ready(Ok(content.clone()))).await?;
            Ok(shorten_content(&exec, "dispatch", &content).await?.map_or(content, |text| Content::Text(text.into())))
        }
    };
    chain.run_until(get_spill_listener_orders().policy.get(), limit_content).await
}

async fn spill_search_result(chain: Waterfall, exec: Rc<Exec>, tool_result: Rc<ToolResult>) -> JsResult<Decision> {
    let decision = run_remaining_listeners(&chain).await;
    // grep and glob have a listener each.
    yield_microtasks(1).await;
    let decision = decision?;
    if matches!(get_accepted_content(&decision)?, Some(None))
        && let Some(OversizedSearchResult { search, value, is_own: true, .. }) =
            OversizedSearchResult::detect(&exec, &tool_result)
        && let Some((name, content)) = search.overflow(&value)
        && let Some((locator, hint)) = save(&exec, "result", name, &content).await?
    {
        return replace_decision_text(&decision, &search.render_spilled_result(&value, &locator, &hint));
    }
    Ok(decision)
}

/// Returns `None` unless `decision` accepts the value. The inner option is the replacement content.
fn get_accepted_content(decision: &Decision) -> JsResult<Option<Option<Value>>> {
    let Decision::FromPlugin(decision) = decision else { return Ok(Some(None)) };
    let is_accepted = decision.read("kind")?.as_string().as_deref() == Some("accept") && !decision.has("value")?;
    is_accepted.then(|| decision.get_non_nullish("content")).transpose()
}

fn replace_decision_text(decision: &Decision, text: &str) -> JsResult<Decision> {
    let contexts = match decision {
        Decision::FromPlugin(decision) => decision.get_non_nullish("additionalContexts")?,
        Decision::Default(_) => None,
    };
    let replaced = Value::from_json(&json!({"kind": "accept", "content": build_text_blocks(text)}));
    Ok(Decision::FromPlugin(replaced.with_optional_property("additionalContexts", contexts)))
}

pub(super) fn concat_text_blocks(content: &Content) -> Option<Text> {
    let Content::Blocks(blocks) = content else { return Some(content.text()) };
    let texts = blocks.as_array()?.iter().map(|block| block["text"].as_str().filter(|_| block["type"] == "text"));
    texts.collect::<Option<String>>().map(Into::into)
}

/// Saves through `spillStore`, which a scenario may remove. Returns `None` if the save fails.
async fn save(exec: &Exec, label: &str, name: &str, content: &str) -> JsResult<Option<(String, String)>> {
    let Some((session, store)) = exec.session.as_ref().zip(get_host_service("spillStore")?) else { return Ok(None) };
    let mut source = json!({"kind": "tool", "toolName": exec.call.name, "callId": exec.call.id, "label": label});
    if !has_feature(Feature::TokenSpillLimit) {
        source.as_object_mut().map(|members| members.shift_remove("kind"));
    }
    let input = Value::from_json(&json!({"owner": {"sessionId": session.id}, "source": source, "suggestedName": name}));
    let save_operation = async { store.invoke("saveText", &[input.with("content", content)])?.settled().await };
    let Ok(saved) = save_operation.await else { return Ok(None) };
    Ok(Some((saved.read("locator")?.to_text()?, saved.get("retrievalHint")?.to_text()?)))
}

pub(super) fn record_missing_spill(exec: &Exec, tool_result: &ToolResult) {
    if OversizedSearchResult::detect(exec, tool_result).is_some_and(|overflow| !overflow.is_own)
        && tool_result.content.text().contains(NOT_SAVED_MESSAGE)
        && let Some(shadow) = exec.capture_tool()
    {
        get_world()
            .record_observation(shadow.attribution.clone(), Observation::SpillLost { tool: exec.call.name.clone() });
    }
}

/// The `spillStore` service.
pub fn build_service() -> JsResult<Value> {
    Ok(Value::object().with_method("saveText", |call| {
        // DSH waits for disk I/O, so all queued microtasks run first.
        let (saved, written) = (save_text(&call.arg(0)), get_world().clock.sleep(0, Phase::Drained));
        spawn_promise(written.map(|()| {
            let (saved, event) = saved?;
            event.into_iter().for_each(|event| get_world().record(event));
            Ok(saved)
        }))
    }))
}

/// Returns the result of `saveText`, and the event to record when it completes.
fn save_text(input: &Value) -> JsResult<(Value, Option<Event>)> {
    let world = get_world();
    let session: Text = input.read("owner")?.read("sessionId")?.to_text()?.into();
    let (name, content) = (input.get("suggestedName")?.to_text()?, input.get("content")?.to_text()?);
    let directory = format!("session-{}", hex::encode(&Sha256::digest(session.as_bytes())[..6]));
    let directory = world.paths.style.join(&[world.paths.temp, "dsh-spill-000000", &directory]);
    let counter = world.state::<SpillCounter>();
    counter.0.update(|count| count + 1);
    let path = world.paths.style.join(&[&directory, &format!("{:012x}-{}", counter.0.get(), escape_file_name(&name))]);
    let written =
        world.files.make_dir_all(&directory, 0o700).and_then(|_| world.files.write(&path, content.as_bytes()));
    written.map_err(|errno| Thrown::error(format!("{errno}, open '{path}'")))?;

    let id = input.get("source")?.get("callId")?.as_string();
    let number = |session: Rc<Session>| {
        let calls = session.calls.borrow();
        calls.iter().rposition(|call| Some(&**call) == id.as_deref()).map_or(calls.len(), |index| index + 1)
    };
    let (call, bytes) = (Session::find_live(&session).map_or(0, number) as u32, content.len());
    let should_trace_spill = id.as_deref().and_then(Program::find).is_none();
    let event =
        should_trace_spill.then(|| Event::Spilled { session, call, name: name.into(), content: content.into() });
    Ok((Value::object().with("locator", path).with("bytes", bytes).with("retrievalHint", SPILL_READ_HINT), event))
}

fn escape_file_name(name: &str) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(plain @ ('A'..='Z' | 'a'..='z' | '0'..='9' | '.' | '_' | '-')) => plain.into(),
        _ => format!("~{unit:04X}"),
    };
    name.encode_utf16().map(escape).collect()
}

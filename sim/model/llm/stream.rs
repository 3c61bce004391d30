//! The `llm` service: creating, wrapping and reading model streams.

use std::rc::Rc;

use serde_json::json;

use super::{Chunk, Response, SCRIPTED_MODEL_NAME, next_plugin_reply};
use crate::{
    engine::{self, Call, JsResult, Script, Signal, Thrown, Value, get_engine, spawn_promise},
    model::{
        kernel::{
            DispatchScope, Effect, Fiber, Scope, ScopedRegistry, Waterfall, emit_isolated, get_last_plugin, wait_for,
            with_unsupported_members,
        },
        latency,
    },
    scenario::Latency,
    trace::{Event, ModelRequest},
};

static LLM_ADAPTER_SCRIPT: Script = engine::script!("adapter.js");

#[derive(Default)]
struct LlmAdapterRegistry(Rc<ScopedRegistry<Value>>);

fn find_adapter(provider: &str) -> Option<Value> {
    get_engine().state::<LlmAdapterRegistry>().0.get_own(Scope::GLOBAL, provider)
}

pub(super) fn has_adapter(provider: &str) -> bool {
    find_adapter(provider).is_some()
}

/// Runs `llm/stream`. Any provider that no plugin serves is the scripted one.
pub(super) fn open(options: Value, reply: impl Fn() -> JsResult<Rc<Response>> + 'static) -> JsResult<Value> {
    let chain = Waterfall::new("llm/stream", DispatchScope::All, || vec![options.clone()]);
    let signal = Signal::from_js(&options.read("signal")?).unwrap_or_default();
    let scripted = Value::function(move |_| {
        let (reply, signal) = (reply()?, signal.clone());
        spawn_promise(async move {
            if !latency::wait_latency(Latency::MODEL, &signal).await {
                return Err(Thrown(signal.reason()));
            }
            Ok(Value::array((0..reply.chunk_count()).map(|number| Value::from_json(&reply.chunk(number)))))
        })
    });
    chain.call(move || {
        let adapter = find_adapter(&options.get("provider")?.to_text()?);
        LLM_ADAPTER_SCRIPT.run(Value::object())?.run(&[options.clone(), adapter.into(), scripted.clone()])
    })
}

/// Reads a stream as `for await` does.
pub(super) async fn collect(
    stream: Value,
    signal: &Signal,
    on_start: impl FnOnce(),
    mut on_chunk: impl FnMut(Chunk) -> JsResult<()>,
) -> JsResult<Rc<Response>> {
    let mut chunks = Vec::new();
    let read = async {
        if signal.is_aborted() {
            return Ok(());
        }
        on_start();
        let items =
            stream.iterator("asyncIterator")?.map_or_else(|| stream.iterator("iterator"), |items| Ok(Some(items)))?;
        let items = items.ok_or_else(|| Thrown::type_error("stream is not async iterable"))?;
        let attribution = get_last_plugin();
        let call_iterator =
            async |method| wait_for(items.invoke(method, &[])?, &attribution, || "the model's stream".into()).await;
        loop {
            let item = call_iterator("next").await?;
            if item.get("done")?.is_truthy() {
                return Ok(());
            }
            if signal.is_aborted() {
                return call_iterator("return").await.map(drop);
            }
            let chunk = item.get("value")?.to_json()?;
            on_chunk(Chunk::FromPlugin(chunk.clone()))?;
            chunks.push(chunk);
        }
    };
    let outcome = read.await;
    if signal.is_aborted() {
        Ok(Response::interrupted(chunks))
    } else {
        outcome.map(|()| Response::from_chunks(chunks).into())
    }
}

fn register_adapter(call: &Call) -> JsResult<Value> {
    let (owner, adapters) = (Fiber::from_js(&call.this)?, get_engine().state::<LlmAdapterRegistry>());
    let providers = call.arg(0).items()?.iter().map(Value::to_text).collect::<JsResult<Vec<_>>>()?;
    if let Some(duplicate) = providers.iter().find(|provider| has_adapter(provider) || *provider == SCRIPTED_MODEL_NAME)
    {
        let error = Thrown::error(format!("an adapter for provider \"{duplicate}\" is already registered"));
        return Err(error.with("name", "LlmError").with("code", "DUPLICATE_ADAPTER"));
    }
    let updated = || {
        emit_isolated("llm/adapters-updated", DispatchScope::All, Vec::new);
        Ok(())
    };
    let register = |provider: String| {
        adapters.0.register(owner, ("model adapter", "route"), provider.into(), |_| call.arg(1), updated)
    };
    let effects = providers.into_iter().map(register).collect::<JsResult<Vec<Effect>>>()?;
    let dispose = Value::function(move |_| effects.iter().try_for_each(|effect| effect.dispose().map(drop)));
    Ok(with_unsupported_members(dispose, "an adapter's registration", &["replace()"]))
}

/// Calls `method` on a plugin's adapter, or `scripted` if the provider has no adapter.
fn query_adapter(
    call: &Call,
    method: &'static str,
    scripted: fn(serde_json::Value) -> serde_json::Value,
) -> JsResult<Value> {
    let (provider, model, args) =
        (call.text(0)?, call.arg(1).as_string().unwrap_or_else(|| SCRIPTED_MODEL_NAME.into()), call.args.to_vec());
    spawn_promise(async move {
        match find_adapter(&provider) {
            Some(adapter) => adapter.invoke(method, &args)?.settled().await,
            None => Ok(Value::from_json(&scripted(json!({"provider": provider, "id": model, "name": model})))),
        }
    })
}

fn record_plugin_request(options: &Value) -> JsResult<()> {
    let get_text = |key| JsResult::Ok(options.get(key)?.as_string().unwrap_or_default().into());
    let messages = options.get("messages")?.to_json()?.to_string().into();
    let request = ModelRequest { model: get_text("model")?, system: get_text("system")?, messages };
    get_engine().world.record(Event::ModelRequest { request });
    Ok(())
}

pub fn build_service() -> JsResult<Value> {
    let service = Value::object()
        .with_method("stream", |call| {
            let options = call.arg(0);
            open(options.clone(), move || record_plugin_request(&options).and_then(|()| next_plugin_reply()))
        })
        .with_method("registerAdapter", register_adapter)
        .with_method("listModels", |call| query_adapter(call, "listModels", |model| json!([model])))
        .with_method("resolveModelInfo", |call| query_adapter(call, "resolveModel", |model| model))
        .with_method("listProviders", |_| {
            let plugin_providers = get_engine().state::<LlmAdapterRegistry>().0.list_all(Scope::GLOBAL).into_iter();
            let plugin_providers =
                plugin_providers.map(|(provider, adapter)| adapter.invoke("providerInfo", &[provider.into()]));
            let scripted = Value::from_json(&json!({"id": SCRIPTED_MODEL_NAME, "name": SCRIPTED_MODEL_NAME}));
            Ok(Value::array([Ok(scripted)].into_iter().chain(plugin_providers).collect::<JsResult<Vec<_>>>()?))
        });
    const UNMODELLED_METHODS: [&str; 7] = [
        "discoverModels()",
        "listConfigurableProviders()",
        "prepareCall()",
        "providerRetryPolicy()",
        "registerConfigurableProviders()",
        "registerModelDiscovery()",
        "resolveCallConfig()",
    ];
    Ok(with_unsupported_members(service, "llm", &UNMODELLED_METHODS))
}

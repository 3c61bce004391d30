//! Node's globals. Each is built on first access.

use super::{Builder, builtins::get_exports_with_stubs, date, intl, v8};
use crate::engine::{
    JsResult, Script, Value, context::propagate_to_next_microtask, create_unsupported_stub, get_world, require, script,
    timers,
};
use crate::scenario::Platform;

const GLOBALS: &[(&str, Builder)] = &[
    ("AbortController", || get_export("sim:abort", "AbortController")),
    ("AbortSignal", || get_export("sim:abort", "AbortSignal")),
    ("Blob", || get_export("sim:blob", "Blob")),
    ("Buffer", || get_export("node:buffer", "Buffer")),
    ("CompressionStream", || get_export("sim:stream/adapters", "CompressionStream")),
    ("CustomEvent", || get_export("sim:event-target", "CustomEvent")),
    ("DecompressionStream", || get_export("sim:stream/adapters", "DecompressionStream")),
    ("Event", || get_export("sim:event-target", "Event")),
    ("EventTarget", || get_export("sim:event-target", "EventTarget")),
    ("File", || get_export("sim:blob", "File")),
    ("FormData", || get_export("sim:form-data", "FormData")),
    ("Headers", || get_export("sim:fetch", "Headers")),
    ("Intl", || get_export("sim:intl", "Intl")),
    ("ReadableStream", || get_export("node:stream/web", "ReadableStream")),
    ("Request", || get_export("sim:fetch", "Request")),
    ("Response", || get_export("sim:fetch", "Response")),
    ("TextDecoder", || get_export("sim:text", "TextDecoder")),
    ("TextDecoderStream", || get_export("node:stream/web", "TextDecoderStream")),
    ("TextEncoder", || get_export("sim:text", "TextEncoder")),
    ("TextEncoderStream", || get_export("node:stream/web", "TextEncoderStream")),
    ("TransformStream", || get_export("node:stream/web", "TransformStream")),
    ("URL", || get_export("sim:url", "URL")),
    ("URLSearchParams", || get_export("sim:url", "URLSearchParams")),
    ("WebAssembly", super::wasm::build_namespace),
    ("WritableStream", || get_export("node:stream/web", "WritableStream")),
    ("clearImmediate", || get_export("node:timers", "clearImmediate")),
    ("clearInterval", || get_export("node:timers", "clearInterval")),
    ("clearTimeout", || get_export("node:timers", "clearTimeout")),
    ("console", || get_exports_with_stubs("node:console")),
    ("crypto", || get_export("node:crypto", "webcrypto")),
    ("fetch", || get_export("sim:fetch", "fetch")),
    ("navigator", build_navigator),
    ("performance", || get_export("node:perf_hooks", "performance")),
    ("process", || get_exports_with_stubs("node:process")),
    ("setImmediate", || get_export("node:timers", "setImmediate")),
    ("setInterval", || get_export("node:timers", "setInterval")),
    ("setTimeout", || get_export("node:timers", "setTimeout")),
    ("structuredClone", || get_export("sim:clone", "structuredClone")),
];

/// Node globals that are not modelled. Using one reports an unsupported API.
const UNMODELLED_GLOBALS: &str = "BroadcastChannel ByteLengthQueuingStrategy CloseEvent \
    CountQueuingStrategy Crypto CryptoKey ErrorEvent MessageChannel MessageEvent \
    MessagePort Navigator Performance PerformanceEntry PerformanceMark PerformanceMeasure PerformanceObserver \
    PerformanceObserverEntryList PerformanceResourceTiming QuotaExceededError ReadableByteStreamController \
    ReadableStreamBYOBReader ReadableStreamBYOBRequest ReadableStreamDefaultController ReadableStreamDefaultReader Storage \
    SubtleCrypto Temporal TransformStreamDefaultController URLPattern WebSocket \
    WritableStreamDefaultController WritableStreamDefaultWriter sessionStorage";

fn build_navigator() -> JsResult<Value> {
    let (locale, platform) = (
        intl::get_default_locale(),
        match get_world().paths.platform {
            Platform::Linux => "Linux x86_64",
            Platform::Darwin => "MacIntel",
            Platform::Win32 => "Win32",
        },
    );
    let navigator = Value::object().with("userAgent", "Node.js/26").with("platform", platform);
    Ok(navigator
        .with("hardwareConcurrency", super::os::CPU_COUNT)
        .with("language", &locale)
        .with("languages", Value::array([locale])))
}

pub(crate) fn install_globals() -> JsResult<()> {
    GLOBALS.iter().for_each(|(name, build)| define_lazy_global(name, build));
    UNMODELLED_GLOBALS.split(' ').for_each(|name| define_lazy_global(name, move || create_unsupported_stub(name)));
    v8::patch_intrinsics()?;
    let (date, queue) = (Value::global("Date")?, Value::global("queueMicrotask")?);
    for name in ["WeakRef", "FinalizationRegistry"] {
        static WEAK_REFERENCES_SCRIPT: Script = script!("weak-references.js");
        let original = Value::global(name)?;
        define_lazy_global(name, move || WEAK_REFERENCES_SCRIPT.run(original.clone())?.get(name));
    }
    let queue_microtask = Value::function(move |call| {
        let callback = timers::get_callback_argument(call)?;
        propagate_to_next_microtask();
        queue.run(&[callback])
    });
    define_lazy_global("Date", move || date::build_class(date.clone()));
    Value::globals().with("queueMicrotask", queue_microtask).set("global", Value::globals())?;
    super::leaks::instantiate_scanned_members()
}

fn define_lazy_global(name: &'static str, build: impl Fn() -> JsResult<Value> + 'static) {
    let accessor = Value::globals().build_lazy_accessor(name, build);
    let _globals = Value::globals().with_non_enumerable_accessor(name, &accessor, &accessor);
}

fn get_export(module: &str, name: &str) -> JsResult<Value> {
    require(module)?.get(name)
}

/// Builds `node:timers`, which also provides the timer globals.
pub(super) fn build_timers_exports() -> JsResult<Value> {
    let clear = Value::function(|call| {
        timers::clear(&call.arg(0));
        Ok(())
    });
    Ok(Value::object()
        .with("setTimeout", timers::build_timer_function("setTimeout", timers::set_timeout)?)
        .with("setImmediate", timers::build_timer_function("setImmediate", timers::set_immediate)?)
        .with_method("setInterval", timers::set_interval)
        .with("clearTimeout", &clear)
        .with("clearInterval", &clear)
        .with("clearImmediate", clear)
        .with_lazy_property("promises", || require("node:timers/promises")))
}

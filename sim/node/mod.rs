//! Node's modules and globals, implemented on the simulated `World`.

mod buffer;
pub(crate) mod builtins;
mod child_process;
mod clock;
mod console;
mod crypto;
mod date;
mod encoding;
mod error_messages;
mod fetch;
mod fs;
mod globals;
mod http;
mod intl;
mod io;
pub(crate) mod leaks;
mod net;
mod os;
mod path;
mod process;
mod sqlite;
mod stream;
mod url;
mod util;
mod v8;
mod wasm;
mod zlib;

pub use crate::engine::errors::{build_coded_error, build_invalid_type_error};
pub use buffer::create_buffer;
pub use child_process::{Child, apply_env_overrides, to_exit_code_and_signal};
pub use encoding::{decode, encode};
pub use fs::{interrupt_writes, parse_data, parse_path};
pub(crate) use globals::install_globals;
pub use url::{file_url_to_path, path_to_file_url};

use crate::engine::{JsResult, ModuleBuilder as Builder, Script, Value, builtin_modules, context, errors, script};
use crate::world::PathStyle;

/// Expands to the builder of a module that is implemented entirely in JS.
macro_rules! js_module {
    ($file:literal) => {
        || {
            static SCRIPT: Script = script!($file);
            SCRIPT.run(Value::undefined())
        }
    };
}

/// The modelled Node modules. The other modules in `names.txt` are unsupported.
const MODULES: &[(&str, Builder)] = &[
    ("assert", js_module!("util/assert.js")),
    ("assert/strict", || builtin_modules::require("node:assert")?.get("strict")),
    ("async_hooks", context::build_async_hooks_exports),
    ("buffer", buffer::build_exports),
    ("child_process", child_process::build_exports),
    ("console", console::build_exports),
    ("constants", || builtin_modules::require("node:fs")?.get("constants")),
    ("crypto", crypto::build_exports),
    ("diagnostics_channel", js_module!("diagnostics-channel.js")),
    ("dns", net::build_dns_exports),
    ("dns/promises", || builtin_modules::require("sim:net/dns")?.get("promises")),
    ("events", js_module!("events.js")),
    ("fs", fs::build_exports),
    ("fs/promises", fs::build_promises_exports),
    ("http", http::build_exports),
    ("https", http::build_https_exports),
    ("net", net::build_exports),
    ("os", os::build_exports),
    ("path", path::build_platform_exports),
    ("path/posix", || path::build_exports(PathStyle::Posix)),
    ("path/win32", || path::build_exports(PathStyle::Windows)),
    ("perf_hooks", clock::build_perf_hooks),
    ("process", process::build_exports),
    ("querystring", js_module!("querystring.js")),
    ("readline", js_module!("readline.js")),
    ("readline/promises", || builtin_modules::require("node:readline")),
    ("sqlite", sqlite::build_exports),
    ("stream", stream::build_exports),
    ("stream/consumers", js_module!("stream/consumers.js")),
    ("stream/promises", || builtin_modules::require("node:stream")?.get("promises")),
    ("stream/web", js_module!("stream/web.js")),
    ("string_decoder", js_module!("string_decoder.js")),
    ("timers", globals::build_timers_exports),
    ("timers/promises", js_module!("timer-promises.js")),
    ("tls", js_module!("net/tls.js")),
    ("tty", || Ok(Value::object().with_method("isatty", |_| Ok(false)))),
    ("url", url::build_exports),
    ("util", util::build_exports),
    ("util/types", js_module!("util/types.js")),
    ("worker_threads", js_module!("worker-threads.js")),
    ("zlib", zlib::build_exports),
];

/// Modules that only the simulator's own files can require, as `sim:NAME`.
const INTERNAL_MODULES: &[(&str, Builder)] = &[
    ("abort", js_module!("abort.js")),
    ("blob", js_module!("fetch/blob.js")),
    ("buffer-numbers", js_module!("buffer-numbers.js")),
    ("call-sites", js_module!("call-sites.js")),
    ("clock", clock::build_exports),
    ("clone", js_module!("util/clone.js")),
    ("console", console::build_lazy_members),
    ("date-parser", js_module!("date/parser.js")),
    ("deep-equal", js_module!("util/deep-equal.js")),
    ("errors", errors::build_error_exports),
    ("event-target", js_module!("event-target.js")),
    ("fetch", fetch::build_exports),
    ("form-data", js_module!("fetch/form-data.js")),
    ("format", js_module!("util/format.js")),
    ("fs/entries", js_module!("fs/entries.js")),
    ("fs/handles", fs::build_handle_exports),
    ("fs/streams", js_module!("fs/streams.js")),
    ("fs/watch", fs::build_watch_exports),
    ("headers", js_module!("fetch/headers.js")),
    ("http/agent", js_module!("http/agent.js")),
    ("http/client", js_module!("http/client.js")),
    ("http/local-fetch", js_module!("http/local-fetch.js")),
    ("http/messages", js_module!("http/messages.js")),
    ("http/parser", http::build_parser_exports),
    ("http/scripted-server", js_module!("http/scripted-server.js")),
    ("http/server", js_module!("http/server.js")),
    ("http/status-codes", js_module!("http/status-codes.js")),
    ("inspect", js_module!("util/inspect.js")),
    ("intl", intl::build_exports),
    ("intl/dates", js_module!("intl/dates.js")),
    ("intl/numbers", js_module!("intl/numbers.js")),
    ("io", io::build_exports),
    ("json-errors", js_module!("json-errors.js")),
    ("layout", js_module!("util/layout.js")),
    ("net/addresses", net::build_address_exports),
    ("net/block-list", js_module!("net/block-list.js")),
    ("net/dns", js_module!("net/dns.js")),
    ("net/server", js_module!("net/server.js")),
    ("net/socket", js_module!("net/socket.js")),
    ("parse-args", js_module!("util/parse-args.js")),
    ("pipes", js_module!("child_process/pipes.js")),
    ("process", process::build_lazy_members),
    ("reflection", util::build_reflection_exports),
    ("refusal", builtin_modules::build_stub_factory),
    ("send-request", fetch::build_request_function),
    ("sort", js_module!("sort.js")),
    ("stream/adapters", js_module!("stream/adapters.js")),
    ("stream/base", stream::build_stream_base_exports),
    ("stream/flow", stream::build_flow),
    ("stream/operators", js_module!("stream/operators.js")),
    ("stream/readable", stream::build_readable),
    ("stream/writable", stream::build_writable),
    ("text", encoding::build_text_codec_classes),
    ("time-zones", date::build_zone_exports),
    ("url", url::build_classes),
    ("url-legacy", js_module!("url-legacy.js")),
    ("validate", js_module!("validate.js")),
];

/// One line for each of Node's modules: its name, a colon, and its exports.
const EXPORT_NAMES: &str = include_str!("names.txt");
/// Without `node:`, these are names of npm packages.
const PREFIX_ONLY_MODULES: [&str; 5] = ["ffi", "sea", "sqlite", "test", "test/reporters"];

/// Adds the exports `names` of the internal `module` to `exports`. The module is loaded when one is first read.
fn add_lazy_exports(exports: Value, module: &'static str, names: &[&'static str]) -> Value {
    names.iter().fold(exports, |exports, &name| {
        exports.with_stateless_lazy_property(name, move || builtin_modules::require(module)?.get(name))
    })
}

pub(crate) fn find_builder(name: &str) -> Option<Builder> {
    let (table, name) = match name.split_once(':')? {
        ("node", name) => (MODULES, name),
        ("sim", name) => (INTERNAL_MODULES, name),
        _ => return None,
    };
    table.iter().find(|(module_name, _)| *module_name == name).map(|(_, build)| *build)
}

/// Lists every export of the Node module whose full name is `name`.
pub(crate) fn list_export_names(name: &str) -> Option<impl Iterator<Item = &'static str> + use<>> {
    let name = name.strip_prefix("node:")?;
    EXPORT_NAMES.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::split_ascii_whitespace)
}

/// Returns the full name of a Node module: `node:fs` for `fs` or `node:fs`.
pub(crate) fn resolve_node_module_name(specifier: &str) -> Option<String> {
    if specifier.starts_with(['.', '@']) || PREFIX_ONLY_MODULES.contains(&specifier) {
        return None;
    }
    let name = format!("node:{}", specifier.strip_prefix("node:").unwrap_or(specifier));
    list_export_names(&name).is_some().then_some(name)
}

/// `node:module`, without `createRequire`, which the loader adds.
pub(crate) fn build_module_exports() -> JsResult<Value> {
    let modules = || {
        EXPORT_NAMES
            .lines()
            .filter_map(|line| line.split(':').next())
            .filter(|name| !PREFIX_ONLY_MODULES.contains(name))
    };
    Ok(Value::object()
        .with_method("isBuiltin", |call| Ok(resolve_node_module_name(&call.text(0)?).is_some()))
        .with_lazy_property("builtinModules", move || Ok(Value::array(modules()))))
}

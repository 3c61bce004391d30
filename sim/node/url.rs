//! `node:url`, with `URL` and `URLSearchParams`.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Url, form_urlencoded, quirks};

use super::build_coded_error;
use crate::{
    engine::{Call, JsResult, Script, Value, get_world, script},
    world::PathStyle,
};

const ESCAPED_IN_PATHS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}')
    .add(b'~');

/// Like `url.fileURLToPath`.
pub fn file_url_to_path(url: &str) -> JsResult<String> {
    let type_error = |code, message: &str| Err(build_coded_error("TypeError", code, message));
    let Ok(url) = Url::parse(url) else { return type_error("ERR_INVALID_URL", "Invalid URL") };
    if url.scheme() != "file" {
        return type_error("ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
    }
    if url.path().to_ascii_lowercase().contains("%2f") {
        return type_error("ERR_INVALID_FILE_URL_PATH", "File URL path must not include encoded / characters");
    }
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    match (get_world().paths.style, url.host_str()) {
        (PathStyle::Posix, None) => Ok(path.into()),
        (PathStyle::Posix, Some(_)) => {
            let message = format!("File URL host must be \"localhost\" or empty on {}", super::process::get_platform());
            type_error("ERR_INVALID_FILE_URL_HOST", &message)
        }
        (PathStyle::Windows, Some(host)) => Ok(format!(r"\\{host}{}", path.replace('/', r"\"))),
        (PathStyle::Windows, None) if path.get(2..3) == Some(":") => Ok(path[1..].replace('/', r"\")),
        (PathStyle::Windows, None) => type_error("ERR_INVALID_FILE_URL_PATH", "File URL path must be absolute"),
    }
}

/// Like `url.pathToFileURL(path).href`.
pub fn path_to_file_url(path: &str) -> String {
    let paths = &get_world().paths;
    let mut absolute_path = paths.style.resolve(paths.host, path).replace(paths.style.separator(), "/");
    if path.ends_with(|c| paths.style.is_separator(c)) && !absolute_path.ends_with('/') {
        absolute_path.push('/');
    }
    let prefix = match absolute_path.bytes().take_while(|byte| *byte == b'/').count() {
        0 => "file:///",
        1 => "file://",
        _ => "file:",
    };
    format!("{prefix}{}", utf8_percent_encode(&absolute_path, ESCAPED_IN_PATHS))
}

/// Builds `node:url`. The `URL` classes load lazily, so `fileURLToPath` does not need them.
pub(super) fn build_exports() -> JsResult<Value> {
    let class = |name| move || crate::engine::require("sim:url")?.get(name);
    Ok(Value::object()
        .with_method("fileURLToPath", |call| match call.arg(0) {
            url if url.as_string().is_some() || url.has("href")? => file_url_to_path(&url.to_text()?),
            other => Err(super::build_invalid_type_error("path", "of type string or an instance of URL", &other)),
        })
        .with_stateless_method("pathToFileURL", move |call| {
            let path = call
                .arg(0)
                .as_string()
                .ok_or_else(|| super::build_invalid_type_error("path", "of type string", &call.arg(0)))?;
            class("URL")()?.construct(&[path_to_file_url(&path).into()])
        })
        .with_method("domainToASCII", |call| Ok(quirks::domain_to_ascii(&call.text(0)?)))
        .with_method("domainToUnicode", |call| Ok(quirks::domain_to_unicode(&call.text(0)?)))
        .with_stateless_lazy_property("URL", class("URL"))
        .with_stateless_lazy_property("URLSearchParams", class("URLSearchParams")))
    .map(|url| super::add_lazy_exports(url, "sim:url-legacy", &["Url", "format", "parse", "urlToHttpOptions"]))
}

pub(super) fn build_classes() -> JsResult<Value> {
    static URL: Script = script!("url.js");
    let native = Value::object()
        .with_method("parse", |call| {
            let base = call.arg(1).as_string().map(|base| Url::parse(&base)).transpose();
            let input = call.text(0)?;
            Ok(base
                .and_then(|base| Url::options().base_url(base.as_ref()).parse(&input))
                .ok()
                .map(|url| to_url_components(&url)))
        })
        .with_method("setComponent", set_url_component)
        .with_method("parseQuery", |call| {
            let query = call.text(0)?;
            let pairs = form_urlencoded::parse(query.as_bytes());
            Ok(Value::array(pairs.map(|(name, value)| Value::array([&*name, &*value]))))
        })
        .with_method(
            "escape",
            |call| Ok(form_urlencoded::byte_serialize(call.text(0)?.as_bytes()).collect::<String>()),
        );
    URL.run(native)
}

fn to_url_components(url: &Url) -> Value {
    Value::object()
        .with("href", quirks::href(url))
        .with("origin", quirks::origin(url))
        .with("protocol", quirks::protocol(url))
        .with("username", quirks::username(url))
        .with("password", quirks::password(url))
        .with("host", quirks::host(url))
        .with("hostname", quirks::hostname(url))
        .with("port", quirks::port(url))
        .with("pathname", quirks::pathname(url))
        .with("search", quirks::search(url))
        .with("hash", quirks::hash(url))
}

/// Arguments: `(href, component, value)`. Returns the new components. The URL standard ignores an invalid value.
fn set_url_component(call: &Call) -> JsResult<Option<Value>> {
    let (Ok(mut url), value) = (Url::parse(&call.text(0)?), call.text(2)?) else { return Ok(None) };
    match call.text(1)?.as_str() {
        "protocol" => quirks::set_protocol(&mut url, &value).unwrap_or_default(),
        "username" => quirks::set_username(&mut url, &value).unwrap_or_default(),
        "password" => quirks::set_password(&mut url, &value).unwrap_or_default(),
        "host" => quirks::set_host(&mut url, &value).unwrap_or_default(),
        "hostname" => quirks::set_hostname(&mut url, &value).unwrap_or_default(),
        "port" => quirks::set_port(&mut url, &value).unwrap_or_default(),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    Ok(Some(to_url_components(&url)))
}

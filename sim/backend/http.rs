//! The HTTP client of a `request` step. A backend only carries its bytes.

use std::io::Read;

use flate2::read::GzDecoder;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use crate::{
    scenario::Request,
    trace::{HttpResponse, Millis},
};

/// The address of DSH's web server.
pub const SERVER_ADDRESS: &str = "127.0.0.1:3080";
/// Both backends accept this cookie as that of the signed-in browser.
pub const SESSION_COOKIE: &str = "dsh-auth=dsh-sim";
/// How long the client reads a response that has started, unless the step has a `timeout`.
pub const STREAM_TIMEOUT: Millis = 30_000;

/// The characters that a browser encodes in both a path and a query.
const PERCENT_ENCODED_CHARACTERS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');
const MAX_HEADER_COUNT: usize = 256;
const MAX_DECODED_BYTES: u64 = 64 << 20;

/// A request as the server receives it.
#[derive(Serialize)]
pub struct ClientRequest {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub timeout: Option<Millis>,
}

impl ClientRequest {
    /// Adds the default headers to `request`. A header with an empty value is omitted.
    pub fn new(request: &Request) -> Self {
        let Request { method, path, body, timeout, .. } = request;
        let mut headers = indexmap::indexmap! {
            "host".to_owned() => SERVER_ADDRESS.to_owned(),
            "cookie".to_owned() => SESSION_COOKIE.to_owned(),
        };
        if let Some(body) = body {
            let is_json = body.starts_with(['{', '[']) && serde_json::from_str::<serde_json::Value>(body).is_ok();
            headers.insert("content-type".into(), if is_json { "application/json" } else { "text/plain" }.into());
            headers.insert("content-length".into(), body.len().to_string());
        }
        for (name, value) in &request.headers {
            let (name, value) = (name.to_ascii_lowercase(), value.trim());
            let is_cookie = name == "cookie" && !value.is_empty();
            headers.insert(name, if is_cookie { format!("{value}; {SESSION_COOKIE}") } else { value.into() });
        }
        Self {
            method: method.clone(),
            target: utf8_percent_encode(path.split('#').next().unwrap_or_default(), PERCENT_ENCODED_CHARACTERS)
                .to_string(),
            headers: headers.into_iter().filter(|(_, value)| !value.is_empty()).collect(),
            body: body.clone().unwrap_or_default(),
            timeout: *timeout,
        }
    }
}

/// Parses the `bytes` that a request with `method` received. Returns `None` unless they have a complete head.
pub fn parse_response(method: &str, bytes: &[u8]) -> Option<HttpResponse> {
    let mut header_buffer = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
    let mut head = httparse::Response::new(&mut header_buffer);
    let httparse::Status::Complete(head_length) = head.parse(bytes).ok()? else { return None };
    let (status, rest) = (head.code?, &bytes[head_length..]);
    let headers = head.headers.iter().map(|header| {
        let latin1_value: String = header.value.iter().copied().map(char::from).collect();
        (header.name.to_ascii_lowercase().into(), latin1_value.into())
    });
    let mut response = HttpResponse { status, headers: headers.collect(), body: "".into(), is_complete: true };
    let header_contains_token = |name, token| response.get_header(name).is_some_and(|value| value.contains(token));
    let (mut body, is_complete) = match response.get_header("content-length").and_then(|value| value.parse().ok()) {
        _ if method == "HEAD" || matches!(status, 204 | 304) => (Vec::new(), true),
        _ if header_contains_token("transfer-encoding", "chunked") => decode_chunks(rest),
        Some(length) => (rest[..rest.len().min(length)].to_vec(), rest.len() >= length),
        None => (rest.to_vec(), true),
    };
    if header_contains_token("content-encoding", "gzip") {
        let compressed = std::mem::take(&mut body);
        // An unfinished stream gives the part that has arrived.
        let _result = GzDecoder::new(&compressed[..]).take(MAX_DECODED_BYTES).read_to_end(&mut body);
    }
    (response.body, response.is_complete) = (String::from_utf8_lossy(&body).into(), is_complete);
    Some(response)
}

/// Returns the data of a chunked body, and whether its last chunk has arrived.
fn decode_chunks(mut bytes: &[u8]) -> (Vec<u8>, bool) {
    let mut body = Vec::new();
    while let Ok(httparse::Status::Complete((start, size))) = httparse::parse_chunk_size(bytes) {
        if size == 0 {
            return (body, true);
        }
        let end = start.saturating_add(size as usize).min(bytes.len());
        body.extend_from_slice(&bytes[start..end]);
        bytes = bytes.get(end + "\r\n".len()..).unwrap_or_default();
    }
    (body, false)
}

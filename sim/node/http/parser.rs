//! Parses the head of an HTTP/1 message.

use httparse::{EMPTY_HEADER, Error, Header, Request, Response, Status};

use crate::engine::{Call, JsResult, Script, Value, script};

/// Node's default for `maxHeadersCount`.
const MAX_HEADER_COUNT: usize = 2000;

pub(in crate::node) fn build_parser_exports() -> JsResult<Value> {
    static HTTP_PARSER_SCRIPT: Script = script!("parser.js");
    HTTP_PARSER_SCRIPT.run(Value::function(parse_head))
}

/// Arguments: `(bytes, isRequest)`. Returns the head, `{errorCode, reason}`, or `undefined` if it is incomplete.
fn parse_head(call: &Call) -> JsResult<Option<Value>> {
    let (bytes, mut headers) = (call.arg(0).as_bytes().unwrap_or_default(), vec![EMPTY_HEADER; MAX_HEADER_COUNT]);
    let (status, head) = if call.arg(1).is_truthy() {
        let mut request = Request::new(&mut headers);
        let status = request.parse(&bytes);
        (status, build_head(request.version, request.headers).with("method", request.method).with("url", request.path))
    } else {
        let mut response = Response::new(&mut headers);
        let status = response.parse(&bytes);
        let head = build_head(response.version, response.headers).with("statusCode", response.code.map(u32::from));
        (status, head.with("statusMessage", response.reason))
    };
    Ok(match status {
        Ok(Status::Complete(length)) => Some(head.with("length", length)),
        Ok(Status::Partial) => None,
        Err(error) => {
            let (code, reason) = match error {
                Error::HeaderName | Error::HeaderValue => ("HPE_INVALID_HEADER_TOKEN", "Invalid header token"),
                Error::Token => ("HPE_INVALID_METHOD", "Invalid method encountered"),
                _ => ("HPE_INVALID_CONSTANT", "Expected HTTP/, RTSP/ or ICE/"),
            };
            Some(Value::object().with("errorCode", code).with("reason", reason))
        }
    })
}

fn build_head(minor_version: Option<u8>, headers: &[Header]) -> Value {
    let to_pair = |header: &Header| [header.name.to_owned(), header.value.iter().copied().map(char::from).collect()];
    let raw_headers = Value::array(headers.iter().take_while(|header| !header.name.is_empty()).flat_map(to_pair));
    Value::object().with("minorVersion", minor_version.map(u32::from)).with("rawHeaders", raw_headers)
}

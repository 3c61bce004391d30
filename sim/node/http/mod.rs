//! `node:http` and `node:https`, over the sockets of `net`.

mod parser;

use super::add_lazy_exports;
use crate::engine::{JsResult, Script, Value, require, script};
pub(super) use parser::build_parser_exports;

static HTTP_SCRIPT: Script = script!("http.js");

pub(super) fn build_exports() -> JsResult<Value> {
    let message_exports =
        ["IncomingMessage", "OutgoingMessage", "ServerResponse", "validateHeaderName", "validateHeaderValue"];
    let http = add_lazy_exports(HTTP_SCRIPT.run(false.into())?, "sim:http/messages", &message_exports);
    let http = add_lazy_exports(http, "sim:http/client", &["ClientRequest"]);
    let http = add_lazy_exports(http, "sim:http/server", &["Server", "METHODS"]);
    Ok(http.with("maxHeaderSize", 16384).with_lazy_property("STATUS_CODES", || require("sim:http/status-codes")))
}

pub(super) fn build_https_exports() -> JsResult<Value> {
    HTTP_SCRIPT.run(true.into())
}

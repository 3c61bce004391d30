//! `node:net`, `node:tls` and `node:dns`. A connection ends at a plugin's own server or at the scenario's `http`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{add_lazy_exports, builtins::get_exports_with_stubs};
use crate::engine::{Call, JsResult, Script, Value, get_world, require, script};

pub(super) fn build_exports() -> JsResult<Value> {
    let get_ip_version =
        |call: &Call| Ok(parse_address(&call.text(0)?).map_or(0, |bytes| if bytes.len() == 4 { 4 } else { 6 }));
    let net = Value::object()
        .with_method("isIP", get_ip_version)
        .with_method("isIPv4", move |call| Ok(get_ip_version(call)? == 4))
        .with_method("isIPv6", move |call| Ok(get_ip_version(call)? == 6))
        .with_method("getDefaultAutoSelectFamily", |_| Ok(true))
        .with_method("getDefaultAutoSelectFamilyAttemptTimeout", |_| Ok(500));
    let net = add_lazy_exports(net, "sim:net/socket", &["Socket", "connect", "createConnection"]);
    let net = add_lazy_exports(net, "sim:net/server", &["Server", "createServer"]);
    Ok(add_lazy_exports(net, "sim:net/block-list", &["BlockList"]))
}

pub(super) fn build_dns_exports() -> JsResult<Value> {
    Ok(require("sim:net/dns")?
        .get("dns")?
        .with_lazy_property("promises", || get_exports_with_stubs("node:dns/promises")))
}

/// Builds `sim:net/addresses`.
pub(super) fn build_address_exports() -> JsResult<Value> {
    static ADDRESSES_SCRIPT: Script = script!("addresses.js");
    let native = Value::object()
        .with_method("parseAddress", |call| Ok(parse_address(&call.text(0)?).as_deref().map(Value::bytes)))
        .with_method("formatAddress", |call| {
            let octets = call.arg(0).as_bytes().and_then(|bytes| <[u8; 16]>::try_from(bytes).ok());
            Ok(octets.map(|octets| Ipv6Addr::from(octets).to_string()))
        })
        .with_method("hasReplyUnder", |call| Ok(get_world().http.has_reply_with_prefix(&call.text(0)?)));
    ADDRESSES_SCRIPT.run(native)
}

/// Returns the 4 or 16 bytes of an IP address. An IPv6 address may have a zone.
fn parse_address(text: &str) -> Option<Vec<u8>> {
    let is_valid_zone_id =
        |zone: &str| !zone.is_empty() && zone.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.:".contains(&b));
    let address_without_zone_id =
        text.split_once('%').filter(|(_, zone)| is_valid_zone_id(zone)).map_or(text, |(address, _)| address);
    let ipv4 = text.parse::<Ipv4Addr>().map(|address| address.octets().to_vec());
    ipv4.or_else(|_| address_without_zone_id.parse::<Ipv6Addr>().map(|address| address.octets().to_vec())).ok()
}

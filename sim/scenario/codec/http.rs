//! The codecs of the step `request` and the expectation `response`.

use super::{
    Codec,
    collection::MapCodec,
    record::{Key, Record, key},
    scalar::{BoundedInteger, Duration, Name, Text},
    setup::Body,
};
use crate::scenario::{
    Request, ResponseMatch, TextMatch,
    reader::{Reader, quote_text},
    tree::Node,
};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// These headers would change how the request or its response is transferred.
const RESERVED_HEADERS: [&str; 4] = ["content-length", "expect", "transfer-encoding", "upgrade"];

fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

impl Record for Request {
    const NAME: &str = "`request`";
    const REQUIRED: &[&str] = &["path"];
    const SHORTHAND_KEY: Option<&str> = Some("path");
    const KEYS: &[Key<Self>] = &[
        key!("method", method: Name, "Default: GET, or POST if there is a body."),
        key!("path", path: Name, "The path and the query, such as /notes?limit=2."),
        key!("headers", headers: MapCodec<Text>, "More headers. An empty value removes a default header."),
        key!("body", body: Option<Body>, "Text, or a map or a list that is sent as JSON."),
        key!("timeout", timeout: Option<Duration>, "When the client disconnects. Default: 30s after the response starts."),
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        let mut report = |text: &str, problem: &str, help: String| {
            reader.report(
                reader.find_name_span(text, node.span),
                format!("{} {problem}", quote_text(text)),
                Some(help),
            );
        };
        if self.method.is_empty() {
            self.method = if self.body.is_some() { "POST" } else { "GET" }.into();
        }
        if !METHODS.iter().any(|method| method.eq_ignore_ascii_case(&self.method)) {
            report(&self.method, "is not a supported HTTP method", format!("use one of {}", METHODS.join(", ")));
        }
        self.method.make_ascii_uppercase();
        if !self.path.starts_with('/') || self.path.starts_with("//") {
            report(&self.path, "is not a path", "start it with one `/`, and give the method as `method`".into());
        }
        for (name, value) in &self.headers {
            if !is_header_name(name) {
                report(name, "is not a header name", "use letters, digits and `-`".into());
            } else if RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
                report(name, "is a header that a step cannot set", "remove it".into());
            } else if !value.trim().chars().all(|c| matches!(c, ' '..='~')) {
                report(name, "has a value that is not printable ASCII", "percent-encode the value".into());
            }
        }
    }
}

impl Record for ResponseMatch {
    const NAME: &str = "`response`";
    const SHORTHAND_KEY: Option<&str> = Some("status");
    const KEYS: &[Key<Self>] = &[
        key!("status", status: Option<BoundedInteger<u16, 100, 999>>, "The status code."),
        key!("headers", headers: MapCodec<TextMatch>, "The values of these headers."),
        key!("body", body: Option<TextMatch>, "The body. For a stream, the part that arrived."),
        key!("complete", complete: Option<bool>, "Whether the whole body arrived before the connection closed."),
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        super::expect::reject_empty_record(self, node, "`status`, `headers` or `body`", reader);
    }
}

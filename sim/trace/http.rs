//! The routes of DSH's web server, and their responses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Text;

/// The paths that a route serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteKind {
    Exact,
    Prefix,
    /// A channel of `connection`. Each path under it is an endpoint.
    Rpc,
}

impl RouteKind {
    /// Whether a route of this kind at `route_path` serves `target`, which may have a query.
    pub fn is_match(self, route_path: &str, target: &str) -> bool {
        let rest = remove_query(target).strip_prefix(route_path);
        rest.is_some_and(|rest| rest.is_empty() || (self != Self::Exact && rest.starts_with('/')))
    }
}

pub fn remove_query(target: &str) -> &str {
    target.split(['?', '#']).next().unwrap_or_default()
}

/// The response to a `request` step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HttpResponse {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(Text, Text)>,
    pub body: Text,
    /// `false` if the connection closed before the end of the body.
    pub is_complete: bool,
}

impl HttpResponse {
    /// Returns the values of the header `name`, joined with commas.
    pub fn get_header(&self, name: &str) -> Option<String> {
        let values = self.headers.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value);
        Some(Vec::from_iter(values)).filter(|values| !values.is_empty()).map(|values| values.join(", "))
    }

    /// Lists the headers other than those that Node and DSH add for the transport.
    pub fn list_content_headers(&self) -> impl Iterator<Item = &(Text, Text)> {
        const TRANSPORT_HEADERS: [&str; 7] =
            ["connection", "content-encoding", "content-length", "date", "keep-alive", "transfer-encoding", "vary"];
        self.headers.iter().filter(|(name, _)| !TRANSPORT_HEADERS.contains(&&**name))
    }
}

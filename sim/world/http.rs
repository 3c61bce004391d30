//! The scripted network.

use indexmap::IndexMap;

use crate::scenario::HttpReply;

/// Replies by URL. A key that ends in `*` stands for every URL that starts like it.
pub struct Http(pub(super) IndexMap<String, HttpReply>);

impl Http {
    /// The reply for the exact `url`, else for `url` without its query, else for its longest prefix.
    pub fn find_reply(&self, url: &str) -> Option<&HttpReply> {
        let url = url.split('#').next().unwrap_or(url);
        let find_exact = |url: &str| self.0.get(url).or_else(|| self.0.get(url.strip_suffix('/')?));
        let find_by_prefix = || {
            let is_prefix = |key: &str| key.strip_suffix('*').is_some_and(|prefix| url.starts_with(prefix));
            Some(self.0.iter().filter(|(key, _)| is_prefix(key)).max_by_key(|(key, _)| key.len())?.1)
        };
        find_exact(url).or_else(|| find_exact(url.split_once('?')?.0)).or_else(find_by_prefix)
    }

    /// Whether some URL that starts with `prefix` has a reply.
    pub fn has_reply_with_prefix(&self, prefix: &str) -> bool {
        let matches_wildcard = |key: &str| key.strip_suffix('*').is_some_and(|stem| prefix.starts_with(stem));
        self.0.keys().any(|key| format!("{key}/").starts_with(prefix) || matches_wildcard(key))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("http://a/", Some(0))]
    #[case("http://a/x?q=1#top", Some(1))]
    #[case("http://a/x?q=2", Some(2))]
    #[case("http://a/api/v1", Some(4))]
    #[case("http://a/other", Some(3))]
    #[case("http://b/", None)]
    fn the_most_specific_key_matches(#[case] url: &str, #[case] key: Option<u16>) {
        let keys = ["http://a", "http://a/x?q=1", "http://a/x", "http://a/*", "http://a/api/*"];
        let replies =
            keys.into_iter().zip(0..).map(|(key, status)| (key.into(), HttpReply { status, ..HttpReply::default() }));
        assert_eq!(Http(replies.collect()).find_reply(url).map(|reply| reply.status), key);
    }
}

//! Text matchers.

use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Conditions that must all hold of a text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextMatch {
    pub is: Option<String>,
    pub has: Vec<String>,
    pub lacks: Vec<String>,
    pub matches: Option<Pattern>,
    /// The text is JSON that contains this value. Its objects may have more members.
    pub json: Option<Value>,
}

impl TextMatch {
    pub fn is_match(&self, text: &str) -> bool {
        self.is.as_ref().is_none_or(|is| is == text)
            && self.has.iter().all(|part| text.contains(part))
            && !self.lacks.iter().any(|part| text.contains(part))
            && self.matches.as_ref().is_none_or(|pattern| pattern.is_match(text))
            && self.is_json_match(text)
    }

    pub(crate) fn is_json_match(&self, text: &str) -> bool {
        let contains_expected_json =
            |expected| serde_json::from_str(text).is_ok_and(|actual| contains_json(&actual, expected));
        self.json.as_ref().is_none_or(contains_expected_json)
    }

    /// Whether it has a condition other than `lacks`.
    pub(crate) fn has_positive_conditions(&self) -> bool {
        self.is.is_some() || !self.has.is_empty() || self.matches.is_some() || self.json.is_some()
    }

    /// Returns a matcher with only the `lacks` conditions, if there are any.
    pub(crate) fn select_negative_conditions(&self) -> Option<Self> {
        (!self.lacks.is_empty()).then(|| Self { lacks: self.lacks.clone(), ..Self::default() })
    }

    /// Describes a condition that every text satisfies, if there is one.
    pub(super) fn find_tautology(&self) -> Option<&'static str> {
        if self.has.iter().any(String::is_empty) {
            return Some("every text has the empty text");
        }
        // Without anchors, a pattern that matches the empty text matches at the start of any text.
        let pattern = self.matches.as_ref().filter(|pattern| pattern.is_match(""))?.as_str();
        let has_anchor = ["^", "$", r"\A", r"\z", r"\b", r"\B"].iter().any(|anchor| pattern.contains(anchor));
        (!has_anchor).then_some("this pattern matches every text")
    }
}

/// Whether `actual` equals `expected`, except that its objects may have more members, at any depth.
fn contains_json(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| actual.get(key).is_some_and(|actual| contains_json(actual, expected)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(actual, expected)| contains_json(actual, expected))
        }
        (Value::Number(actual), Value::Number(expected)) if actual.is_f64() || expected.is_f64() => {
            actual.as_f64() == expected.as_f64()
        }
        _ => actual == expected,
    }
}

/// A regular expression, found anywhere in a text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Arc<Regex>);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, regex::Error> {
        Regex::new(&source).map(|regex| Self(Arc::new(regex)))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}

//! Evaluates `logs`, `requests` and `llm`, which select and count the records of the whole run so far.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::formatting::{describe_mismatch, format_conditions, format_level, format_list, quote_text};
use crate::{
    scenario::{LlmMatch, LogMatch, RequestMatch, TextMatch},
    trace::Event,
};

/// A part of a log line or request.
#[derive(Clone, PartialEq, Serialize)]
enum Field {
    /// The text of a log line, or the whole request.
    Text,
    Level,
    Method,
    Url,
    Header(String),
    Body,
    Model,
    Prompt,
    Messages,
}

impl Field {
    fn read<'a>(&self, event: &'a Event) -> Option<Cow<'a, str>> {
        Some(match (self, event) {
            (Self::Text, Event::Log { text, .. }) => (&**text).into(),
            (Self::Level, Event::Log { level, .. }) => format_level(*level).into(),
            (Self::Text, Event::HttpRequest { method, url, headers, body }) => {
                let headers: String = headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
                let separator = if body.is_empty() { "" } else { "\n\n" };
                format!("{method} {url}{headers}{separator}{body}").into()
            }
            (Self::Method, Event::HttpRequest { method: text, .. })
            | (Self::Url, Event::HttpRequest { url: text, .. })
            | (Self::Body, Event::HttpRequest { body: text, .. }) => (&**text).into(),
            (Self::Header(expected), Event::HttpRequest { headers, .. }) => {
                (&*headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(expected))?.1).into()
            }
            (Self::Text, Event::ModelRequest { request }) => {
                Vec::from_iter(request.list_messages().into_iter().map(|(_, text)| text)).join("\n").into()
            }
            (Self::Model, Event::ModelRequest { request }) => (&*request.model).into(),
            (Self::Prompt, Event::ModelRequest { request }) => request.split_texts().0.into(),
            (Self::Messages, Event::ModelRequest { request }) => request.split_texts().1.into(),
            _ => return None,
        })
    }

    fn get_name(&self) -> &str {
        match self {
            Self::Text => "",
            Self::Level => "level",
            Self::Method => "method",
            Self::Url => "url",
            Self::Header(name) => name,
            Self::Body => "body",
            Self::Model => "model",
            Self::Prompt => "prompt",
            Self::Messages => "messages",
        }
    }
}

/// One item of `logs`, `requests` or `llm`.
#[derive(Serialize)]
pub(super) struct RecordFilter {
    /// A record is counted if it satisfies all of these.
    selectors: Vec<(Field, TextMatch)>,
    /// The `lacks` conditions. Each applies to every record that the selectors of the other fields accept.
    prohibitions: Vec<(Field, TextMatch)>,
    count: Option<u32>,
    allows_no_match: bool,
}

fn build_exact_matcher(text: String) -> TextMatch {
    TextMatch { is: Some(text), ..TextMatch::default() }
}

impl RecordFilter {
    fn new(
        conditions: impl IntoIterator<Item = (Field, Option<TextMatch>)>,
        count: Option<u32>,
        optional: bool,
    ) -> Self {
        let (mut selectors, mut prohibitions) = (Vec::new(), Vec::new());
        for (field, mut matcher) in conditions.into_iter().filter_map(|(field, matcher)| Some((field, matcher?))) {
            // Beside another condition on its field, `lacks` only selects the records that `count` counts.
            if count.is_none() || !matcher.has_positive_conditions() {
                prohibitions.extend(matcher.select_negative_conditions().map(|lacks| (field.clone(), lacks)));
                matcher.lacks.clear();
            }
            selectors.extend(matcher.has_positive_conditions().then_some((field, matcher)));
        }
        let has_only_prohibitions =
            !prohibitions.is_empty() && selectors.iter().all(|(field, _)| *field == Field::Level);
        Self { selectors, prohibitions, count, allows_no_match: optional || (has_only_prohibitions && count.is_none()) }
    }

    /// The filter of an empty list, which asserts that there is no record.
    pub fn build_empty() -> Self {
        Self::new([], Some(0), false)
    }

    pub fn from_log(LogMatch { level, text, count }: &LogMatch) -> Self {
        let level = level.map(|level| build_exact_matcher(format_level(level)));
        Self::new([(Field::Level, level), (Field::Text, Some(text.clone()))], *count, false)
    }

    pub fn from_request(matcher: &RequestMatch) -> Self {
        let mut text = matcher.text.clone();
        // The whole request is never JSON, so that key refers to the body.
        let json = text.json.take().map(|json| TextMatch { json: Some(json), ..TextMatch::default() });
        let conditions = [
            (Field::Method, matcher.method.as_ref().map(|method| build_exact_matcher(method.to_uppercase()))),
            (Field::Url, matcher.url.clone()),
            (Field::Body, matcher.body.clone()),
            (Field::Body, json),
            (Field::Text, Some(text)),
        ];
        let headers = matcher.headers.iter().map(|(name, value)| (Field::Header(name.clone()), Some(value.clone())));
        Self::new(conditions.into_iter().chain(headers), matcher.count, matcher.optional)
    }

    pub fn from_llm(matcher: &LlmMatch) -> Self {
        let conditions = [
            (Field::Model, matcher.model.clone()),
            (Field::Prompt, matcher.prompt.clone()),
            (Field::Messages, matcher.messages.clone()),
            (Field::Text, Some(matcher.text.clone())),
        ];
        Self::new(conditions, matcher.count, matcher.optional)
    }

    fn is_selected(&self, event: &Event, ignored_field: Option<&Field>) -> bool {
        let mut selectors = self.selectors.iter().filter(|(field, _)| Some(field) != ignored_field);
        selectors.all(|(field, matcher)| field.read(event).is_some_and(|text| matcher.is_match(&text)))
    }

    /// Returns the expected and actual text of the first prohibition that `event` violates.
    fn find_violation(&self, event: &Event) -> Option<(String, String)> {
        self.prohibitions.iter().find_map(|(field, matcher)| {
            let text = field.read(event).filter(|_| self.is_selected(event, Some(field)))?;
            let (expected, actual) = describe_mismatch(matcher, &text)?;
            Some((format!("only {}", describe_condition(field, &expected)), actual))
        })
    }

    fn describe(&self) -> String {
        let count = self.count.map_or_else(|| "1 or more".to_owned(), |count| count.to_string());
        let conditions =
            self.selectors.iter().map(|(field, matcher)| describe_condition(field, &format_conditions(matcher)));
        format!("{count} with {}", format_list(conditions, "any text"))
    }
}

fn describe_condition(field: &Field, conditions: &str) -> String {
    if *field == Field::Text { conditions.to_owned() } else { format!("`{}` {conditions}", field.get_name()) }
}

/// The records of one kind, and the state of each distinct filter, so that a filter reads each record once.
#[derive(Default)]
pub(super) struct RecordList<'a> {
    records: Vec<&'a Event>,
    /// By the filter's JSON.
    states: FxHashMap<String, FilterState>,
}

#[derive(Default)]
struct FilterState {
    read_count: usize,
    selected_count: u32,
    violation: Option<(String, String)>,
}

impl<'a> RecordList<'a> {
    pub fn push(&mut self, event: &'a Event) {
        self.records.push(event);
    }

    /// Returns the expected and actual text if `filter` fails. `if_empty` describes a list without records.
    pub fn find_mismatch(&mut self, filter: &RecordFilter, if_empty: &str) -> Option<(String, String)> {
        let state = self.states.entry(serde_json::to_string(filter).expect("its map keys are strings")).or_default();
        for event in &self.records[state.read_count..] {
            state.selected_count += u32::from(filter.is_selected(event, None));
            state.violation = state.violation.take().or_else(|| filter.find_violation(event));
        }
        state.read_count = self.records.len();
        let count = state.selected_count;
        let is_count_correct =
            (count == 0 && filter.allows_no_match) || filter.count.map_or(count > 0, |expected| expected == count);
        if state.violation.is_some() || is_count_correct {
            return state.violation.clone();
        }
        let descriptions = self.records.iter().map(|event| {
            let level = Field::Level.read(event).map(|level| format!("{level} ")).unwrap_or_default();
            level + &quote_text(&Field::Text.read(event).unwrap_or_default())
        });
        let actual = match self.records.is_empty() {
            true => if_empty.to_owned(),
            false => format!("{count}, out of {}", format_list(descriptions, "")),
        };
        Some((filter.describe(), actual))
    }
}

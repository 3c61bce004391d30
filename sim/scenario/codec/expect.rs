//! The codecs of expectations. An expectation that cannot fail is rejected.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Codec, Definitions,
    collection::{List, MapCodec, OneOrMore, WithSpan},
    record::{FromRecord, Key, Record, RecordCodec, key},
    report_mismatch,
    scalar::{Count, Duration, EnumCodec, Json, KeywordEnum, Name, Positive, Text, read_scalar},
};
use crate::{
    scenario::{
        CommandMatch, Elapsed, Expect, FileMatch, LlmMatch, LogMatch, Offered, Order, OrderItem, Pattern, RequestMatch,
        ResponseMatch, ResultMatch, Span, SpillMatch, TextMatch,
        reader::{Reader, quote_text},
        tree::{Kind, Node},
    },
    trace::{Level, Millis},
};

/// The keys of a [`TextMatch`] at this field, followed by more keys.
macro_rules! text_keys {
    ($($field:ident)?; $($more:expr),* $(,)?) => {
        &[
            key!("is", $($field.)? is: Option<Text>, "The whole text."),
            key!("has", $($field.)? has: OneOrMore<Text>, "Parts that the text has."),
            key!("lacks", $($field.)? lacks: OneOrMore<Text>, "Parts that the text does not have."),
            key!("matches", $($field.)? matches: Option<Pattern>, "A regular expression that is found in the text."),
            key!("json", $($field.)? json: Option<Json>, "The text is JSON that has these members."),
            $($more),*
        ]
    };
}

pub(super) fn reject_empty_record<T: Default + PartialEq>(value: &T, node: &Node, keys: &str, reader: &mut Reader) {
    if *value == T::default() {
        reader.report(node.span, "the expectation has no condition", Some(format!("add {keys}")));
    }
}

impl Record for Expect {
    const NAME: &str = "`expect`";
    const KEYS: &[Key<Self>] = &[
        key!("session", session: Option<Name>, "The session whose last finished turn is meant. Default: that of the branch, or any."),
        key!("order", order: Option<WithSpan<Order>>, "The order in which calls and results were logged, such as `C1 C2 R1 R2!`. `!` marks an error."),
        key!("peak", peak: Option<WithSpan<Count>>, "The maximum number of concurrent calls."),
        key!("elapsed", elapsed: Option<WithSpan<RecordCodec<Elapsed>>>, "The virtual time that the turn took."),
        key!("ended", ended: Option<WithSpan<Name>>, "Why the turn ended, such as `completed`."),
        key!("offered", offered: Option<WithSpan<Offered>>, "The tools in one of the turn's model requests."),
        key!("prompt", prompt: Option<WithSpan<TextMatch>>, "The system prompt of the turn's last request."),
        key!("messages", messages: Option<WithSpan<TextMatch>>, "The messages of the turn's last request."),
        key!("results", results: MapCodec<WithSpan<ResultMatch>, Positive>, "Results, by the number of their call in the turn."),
        key!("spilled", spilled: Option<WithSpan<List<SpillMatch>>>, "Exactly these spill files were saved, in call order."),
        key!("recovered", recovered: Option<WithSpan<List<Positive>>>, "These calls succeed, or the rule not-recovered fires."),
        key!("asked", asked: Option<WithSpan<Count>>, "How many approvals were asked for."),
        key!("command", command: Option<WithSpan<CommandMatch>>, "The response to the last slash command."),
        key!("response", response: Option<WithSpan<ResponseMatch>>, "The response to the last `request` step."),
        key!("processes", processes: MapCodec<WithSpan<Count>>, "How many processes of each program are alive."),
        key!("spawned", spawned: MapCodec<WithSpan<Count>>, "How many processes of each program have started so far."),
        key!("logs", logs: OneOrMore<WithSpan<LogMatch>>, "The plugins' log lines so far."),
        key!("requests", requests: Option<WithSpan<OneOrMore<WithSpan<RequestMatch>>>>, "The plugins' HTTP requests so far. An empty list means none."),
        key!("llm", llm: Option<WithSpan<OneOrMore<WithSpan<LlmMatch>>>>, "The plugins' own model requests so far. An empty list means none."),
        key!("files", files: MapCodec<WithSpan<RecordCodec<FileMatch>>>, "The files' contents, or {absent: true}."),
        key!("written", written: Option<WithSpan<List<Name>>>, "Globs outside which plugins wrote nothing."),
        key!("registered", registered: Option<WithSpan<List<Name>>>, "Plugins have made these registrations so far, each written `KIND NAME`."),
        key!("turns", turns: Option<WithSpan<Count>>, "How many turns the session has finished."),
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        let session = self.session.take();
        reject_empty_record(self, node, "a key such as `results` or `order`", reader);
        self.session = session;
        for (span, matcher) in list_text_matchers(self) {
            if let Some(reason) = matcher.find_tautology() {
                reader.report(span, format!("the condition cannot fail: {reason}"), None);
            }
        }
        if let Some(calls) = self.recovered.as_ref().filter(|calls| calls.is_empty()) {
            reader.report(calls.place, "the expectation has no condition", Some("list the calls".into()));
        }
        for (number, glob) in self.written.iter().flat_map(|globs| globs.iter()).enumerate() {
            if let Err(error) = globset::Glob::new(&glob.replace('\\', "/")) {
                let span = node.get("written").and_then(|globs| globs.items().get(number)).unwrap_or(node).span;
                reader.report(span, format!("invalid glob: {}", error.kind()), None);
            }
        }
    }
}

/// Returns each text matcher of `expect`, with the span of its key.
fn list_text_matchers(expect: &Expect) -> Vec<(Span, &TextMatch)> {
    let mut matchers = Vec::new();
    matchers.extend(expect.prompt.iter().chain(&expect.messages).map(|item| (item.place, &item.value)));
    matchers.extend(expect.results.values().map(|item| (item.place, &item.text)));
    matchers.extend(expect.command.iter().map(|item| (item.place, &item.text)));
    matchers.extend(expect.logs.iter().map(|item| (item.place, &item.text)));
    for item in expect.files.values() {
        if let FileMatch::Text(text) = &item.value {
            matchers.push((item.place, text));
        }
    }
    if let Some(response) = &expect.response {
        matchers.extend(response.body.iter().chain(response.headers.values()).map(|text| (response.place, text)));
    }
    if let Some(offered) = &expect.offered {
        matchers.extend(offered.schema.values().map(|text| (offered.place, text)));
    }
    if let Some(spilled) = &expect.spilled {
        matchers.extend(spilled.iter().flat_map(|spill| &spill.content).map(|text| (spilled.place, text)));
    }
    matchers
}

impl Codec for Order {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let mut order = Vec::new();
        for item in node.items() {
            for word in read_scalar(item, "an order such as `C1 R1`", reader)?
                .split([' ', ',', '\n', '\t'])
                .filter(|word| !word.is_empty())
            {
                let Some(logged) = parse_order_item(word) else {
                    let help = "write C1 for the first call, R1 for its result, and R1! if that is an error";
                    return reader.reject_with_help(
                        item.span,
                        format!("{} is neither a call nor a result", quote_text(word)),
                        help,
                    );
                };
                order.push(logged);
            }
        }
        Some(Self(order))
    }

    fn write(order: &Self, _: &Path) -> Value {
        order.to_string().into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        OneOrMore::<Text>::schema(definitions)
    }
}

fn parse_order_item(word: &str) -> Option<OrderItem> {
    let (kind, rest) = word.split_at_checked(1)?;
    let (digits, error) = rest.strip_suffix('!').map_or((rest, false), |digits| (digits, true));
    let call = digits.parse().ok().filter(|&call| call > 0)?;
    match kind {
        "C" | "c" if !error => Some(OrderItem::Call(call)),
        "R" | "r" => Some(OrderItem::Result { call, error }),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct ElapsedKeys {
    is: Option<Millis>,
    range: Elapsed,
}

impl Record for ElapsedKeys {
    const NAME: &str = "`elapsed`";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = &[
        key!("is", is: Option<Duration>, "Exactly this long."),
        key!("min", range.min: Option<Duration>, "At least this long."),
        key!("max", range.max: Option<Duration>, "At most this long."),
    ];
}

impl FromRecord for Elapsed {
    type Keys = ElapsedKeys;

    fn from_keys(keys: ElapsedKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        match (keys.is, keys.range.min, keys.range.max) {
            (Some(_), None, None) => Some(Self { min: keys.is, max: keys.is }),
            (None, Some(min), Some(max)) if min > max => reader.reject(node.span, "`min` is more than `max`"),
            (None, Some(_), _) | (None, _, Some(_)) => Some(keys.range),
            _ => reader.reject(node.span, "`elapsed` is either a duration or `{min, max}`"),
        }
    }

    fn to_keys(&self, _: &Path) -> ElapsedKeys {
        if self.min == self.max {
            ElapsedKeys { is: self.min, range: Self::default() }
        } else {
            ElapsedKeys { is: None, range: *self }
        }
    }
}

impl Record for Offered {
    const NAME: &str = "`offered`";
    const KEYS: &[Key<Self>] = &[
        key!("has", has: List<Name>, "Tools that were offered."),
        key!("lacks", lacks: List<Name>, "Tools that were not."),
        key!("schema", schema: MapCodec<TextMatch>, "What each of these tools' JSON matches."),
        key!("request", request: Option<Positive>, "Which of the turn's requests. Default: 1."),
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        let request = self.request.take();
        reject_empty_record(self, node, "`has`, `lacks` or `schema`", reader);
        self.request = request;
        // Such a name is never offered, so `lacks` could not fail.
        for name in
            self.lacks.iter().filter(|name| name.contains(|c: char| c.is_whitespace() || ",，、;|*?".contains(c)))
        {
            let help = "write each full name as an item of a list, such as `[grep, glob]`";
            let message = format!("{} is not a tool name", quote_text(name));
            reader.report(reader.find_name_span(name, node.span), message, Some(help.into()));
        }
    }
}

impl Record for TextMatch {
    const NAME: &str = "text condition";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = text_keys!(;);

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        reject_empty_record(self, node, "`is`, `has`, `lacks` or `matches`", reader);
    }
}

impl Record for ResultMatch {
    const NAME: &str = "result";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = text_keys!(text;
        key!("error", error: Option<bool>, "Whether the result is an error."),
        key!("optional", optional: bool, "The assertion also passes if there is no such result."),
    );

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        if self.error.is_none() {
            reject_empty_record(&self.text, node, "`is`, `has`, `lacks`, `matches` or `error`", reader);
        }
    }
}

impl Record for CommandMatch {
    const NAME: &str = "command response";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = text_keys!(text; key!("error", error: Option<bool>, "Whether the command failed."));

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        reject_empty_record(self, node, "`is`, `has`, `lacks`, `matches` or `error`", reader);
    }
}

impl Record for RequestMatch {
    const NAME: &str = "`requests`";
    const SHORTHAND_KEY: Option<&str> = Some("count");
    const KEYS: &[Key<Self>] = text_keys!(text;
        key!("method", method: Option<Name>, "The method, such as `POST`."),
        key!("url", url: Option<TextMatch>, "The full URL."),
        key!("headers", headers: MapCodec<TextMatch>, "The values of these headers."),
        key!("body", body: Option<TextMatch>, "The body."),
        key!("count", count: Option<Count>, "How many requests match. Default: one or more."),
        key!("optional", optional: bool, "The assertion also passes if no request matches."),
    );

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        reject_empty_record(self, node, "`url`, `body` or `count`", reader);
        // No request has such a method, so a count of 0 could not fail.
        if let Some(method) =
            self.method.as_ref().filter(|method| !method.chars().all(|c| c.is_ascii_alphabetic() || c == '-'))
        {
            let message = format!("{} is not an HTTP method", quote_text(method));
            reader.report(
                reader.find_name_span(method, node.span),
                message,
                Some("write one method, such as `POST`".into()),
            );
        }
        let texts = [&self.text].into_iter().chain(&self.url).chain(&self.body).chain(self.headers.values());
        reject_optional_without_lacks(self.optional && self.count.is_none(), texts, node, reader);
    }
}

impl Record for LlmMatch {
    const NAME: &str = "`llm`";
    const SHORTHAND_KEY: Option<&str> = Some("count");
    const KEYS: &[Key<Self>] = text_keys!(text;
        key!("model", model: Option<TextMatch>, "The name of the model."),
        key!("prompt", prompt: Option<TextMatch>, "The system prompt."),
        key!("messages", messages: Option<TextMatch>, "The text of the messages, one on each line."),
        key!("count", count: Option<Count>, "How many requests match. Default: one or more."),
        key!("optional", optional: bool, "The assertion also passes if no request matches."),
    );

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        reject_empty_record(self, node, "`has`, `messages` or `count`", reader);
        let texts = [&self.text].into_iter().chain(&self.model).chain(&self.prompt).chain(&self.messages);
        reject_optional_without_lacks(self.optional && self.count.is_none(), texts, node, reader);
    }
}

fn reject_optional_without_lacks<'a>(
    is_optional: bool,
    mut texts: impl Iterator<Item = &'a TextMatch>,
    node: &Node,
    reader: &mut Reader,
) {
    if is_optional && texts.all(|text| text.lacks.is_empty()) {
        reader.report(node.span, "the expectation cannot fail", Some("add `lacks`, or remove `optional`".into()));
    }
}

impl Codec for SpillMatch {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match &node.kind {
            Kind::Scalar { .. } => Some(Self { name: Name::read(node, reader)?, content: None }),
            Kind::Map(entries) if entries.len() == 1 => {
                let (name, content) = MapCodec::<TextMatch>::read(node, reader)?.pop()?;
                Some(Self { name, content: Some(content) })
            }
            _ => report_mismatch(node, "a spill file's name, or `{NAME: TEXT}`", reader),
        }
    }

    fn write(spill: &Self, directory: &Path) -> Value {
        match &spill.content {
            Some(content) => json!({&spill.name: TextMatch::write(content, directory)}),
            None => Name::write(&spill.name, directory),
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({"anyOf": [Name::schema(definitions), MapCodec::<TextMatch>::schema(definitions)]})
    }
}

impl KeywordEnum for Level {
    const TYPE_NAME: &str = "level";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        [("error", Self::Error), ("warn", Self::Warn), ("info", Self::Info), ("debug", Self::Debug)].into_iter()
    }
}

impl Record for LogMatch {
    const NAME: &str = "`logs`";
    const KEYS: &[Key<Self>] = text_keys!(text;
        key!("level", level: Option<EnumCodec<Level>>, "Only lines at exactly this level."),
        key!("count", count: Option<Count>, "How many lines match. Default: one or more."),
    );

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        reject_empty_record(self, node, "`level`, `has` or `count`", reader);
    }
}

#[derive(Default)]
pub(super) struct FileMatchKeys {
    text: TextMatch,
    absent: Option<bool>,
}

impl Record for FileMatchKeys {
    const NAME: &str = "file condition";
    const SHORTHAND_KEY: Option<&str> = Some("is");
    const KEYS: &[Key<Self>] = text_keys!(text; key!("absent", absent: Option<bool>, "Whether there is no such file."));
}

impl FromRecord for FileMatch {
    type Keys = FileMatchKeys;

    fn from_keys(FileMatchKeys { text, absent }: FileMatchKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        match absent {
            Some(true) if text == TextMatch::default() => return Some(Self::Absent),
            Some(true) => return reader.reject(node.span, "an absent file has no text to match"),
            Some(false) => {}
            None => reject_empty_record(&text, node, "`is`, `has`, `lacks`, `matches` or `absent`", reader),
        }
        Some(Self::Text(text))
    }

    fn to_keys(&self, _: &Path) -> FileMatchKeys {
        match self {
            Self::Absent => FileMatchKeys { text: TextMatch::default(), absent: Some(true) },
            Self::Text(text) => {
                FileMatchKeys { text: text.clone(), absent: (*text == TextMatch::default()).then_some(false) }
            }
        }
    }
}

//! The codecs of a turn, and of what the model says in it.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Codec, Definitions,
    collection::{List, read_entry},
    define_schema,
    record::{FromRecord, Key, Record, RecordCodec, key},
    report_mismatch,
    scalar::{EnumCodec, Json, KeywordEnum, Name, Text},
    step::SESSION_DESCRIPTION,
};
use crate::scenario::{
    Approval, Call, ModelError, Reply, Turn,
    reader::Reader,
    tree::{Kind, Node},
};

#[derive(Default)]
pub(super) struct TurnKeys {
    turn: Turn,
    calls: Vec<Call>,
}

impl Record for TurnKeys {
    const NAME: &str = "`turn`";
    const KEYS: &[Key<Self>] = &[
        key!("session", turn.session: Name, SESSION_DESCRIPTION),
        key!("say", turn.say: Option<Text>, "The user's message. Default: go."),
        key!("calls", calls: List<Call>, "The calls that the model makes in one reply, each `TOOL: {arguments}`."),
        key!("replies", turn.replies: List<Reply>, "The model's replies, in order. Any further request is answered \"done\"."),
        key!("approvals", turn.approvals: List<EnumCodec<Approval>>, "The user's answers to approval requests, in order."),
    ];
}

impl FromRecord for Turn {
    type Keys = TurnKeys;

    fn from_keys(TurnKeys { mut turn, calls }: TurnKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        if !calls.is_empty() {
            if !turn.replies.is_empty() {
                let help = "move the calls into a reply: `replies: [{calls: […]}]`".to_owned();
                reader.report(node.span, "a turn has `calls` or `replies`, not both", Some(help));
            }
            turn.replies = vec![Reply { calls, ..Reply::default() }];
        }
        Some(turn)
    }

    fn to_keys(&self, _: &Path) -> TurnKeys {
        let mut turn = self.clone();
        let calls = match &turn.replies[..] {
            [Reply { text: None, calls, error: None }] if !calls.is_empty() => turn.replies.remove(0).calls,
            _ => Vec::new(),
        };
        TurnKeys { turn, calls }
    }
}

impl Record for Reply {
    const NAME: &str = "reply";
    const SHORTHAND_KEY: Option<&str> = Some("text");
    const KEYS: &[Key<Self>] = &[
        key!("text", text: Option<Text>, "What the model says."),
        key!("calls", calls: List<Call>, "The calls that it makes, each `TOOL: {arguments}`."),
        key!("error", error: Option<RecordCodec<ModelError>>, "The request fails."),
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        if self.error.is_some() && (self.text.is_some() || !self.calls.is_empty()) {
            reader.report(node.span, "a reply with an `error` has no `text` or `calls`", None);
        }
    }
}

#[derive(Default)]
pub(super) struct ModelErrorKeys {
    code: Option<String>,
    message: Option<String>,
}

impl Record for ModelErrorKeys {
    const NAME: &str = "model error";
    const SHORTHAND_KEY: Option<&str> = Some("message");
    const KEYS: &[Key<Self>] = &[
        key!("code", code: Option<Text>, "The provider's error code. Default: SERVER."),
        key!("message", message: Option<Text>, "The error's message."),
    ];
}

impl FromRecord for ModelError {
    type Keys = ModelErrorKeys;

    fn from_keys(ModelErrorKeys { code, message }: ModelErrorKeys, _: &Node, _: &mut Reader) -> Option<Self> {
        Some(Self {
            code: code.unwrap_or_else(|| "SERVER".to_owned()),
            message: message.unwrap_or_else(|| "the model failed".to_owned()),
        })
    }

    fn to_keys(&self, _: &Path) -> ModelErrorKeys {
        ModelErrorKeys { code: Some(self.code.clone()), message: Some(self.message.clone()) }
    }
}

impl Codec for Call {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let (tool, arguments) = match &node.kind {
            Kind::Scalar { text, .. } if !node.is_null() && !text.contains([':', '：', ' ']) => (text, json!({})),
            Kind::Map(entries) => match &entries[..] {
                [call] if call.value.is_blank() => (&call.key, json!({})),
                [call] => (&call.key, read_entry::<Json>(call, reader)?),
                [_, extra, ..] => {
                    let help = "write `- TOOL: {arguments}` for each call, with the arguments indented under the tool";
                    return reader.reject_with_help(extra.key_span, "a call names one tool", help);
                }
                [] => return reader.reject(node.span, "a call needs a tool: `TOOL: {arguments}`"),
            },
            _ => return report_mismatch(node, "a call such as `grep: {pattern: x}`", reader),
        };
        Some(Self { tool: tool.to_string(), arguments })
    }

    fn write(call: &Self, _: &Path) -> Value {
        json!({&call.tool: call.arguments})
    }

    fn schema(definitions: &mut Definitions) -> Value {
        define_schema(
            "call",
            definitions,
            |_| json!({"type": ["object", "string"], "minProperties": 1, "maxProperties": 1}),
        )
    }
}

impl KeywordEnum for Approval {
    const TYPE_NAME: &str = "answer";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        let canonical_keywords = [Self::AllowedOnce, Self::Rejected, Self::Cancelled, Self::Unavailable]
            .map(|approval| (approval.name(), approval));
        let allow_words = ["allow", "allowed", "allow-once", "approve", "approved", "yes", "true"]
            .map(|word| (word, Self::AllowedOnce));
        let reject_words = ["deny", "denied", "reject", "no", "false"].map(|word| (word, Self::Rejected));
        canonical_keywords.into_iter().chain(allow_words).chain(reject_words).chain([("cancel", Self::Cancelled)])
    }
}

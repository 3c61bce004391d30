//! The codecs of files and of scripted programs.

use std::path::Path;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::{
    Codec, Definitions,
    collection::{List, MapCodec, read_entries},
    record::{FromRecord, Key, Record, RecordCodec, key, read_into_record},
    scalar::{BoundedInteger, Count, Duration, EnumCodec, Json, KeywordEnum, Name, Positive, Text, parse_boolean},
};
use crate::{
    scenario::{
        FileSpec, Files, McpRequest, McpServer, McpTool, McpUpdate, Script, StopRequest, TextMatch, limits, paths,
        reader::{Reader, quote_text},
        tree::Node,
    },
    trace::Millis,
};

#[derive(Default)]
pub(super) struct FileKeys {
    text: Option<String>,
    dir: bool,
    unreadable: bool,
    symlink: Option<String>,
    repeat: Option<String>,
    times: Option<u32>,
    from: Option<String>,
}

impl Record for FileKeys {
    const NAME: &str = "file";
    const SHORTHAND_KEY: Option<&str> = Some("text");
    const KEYS: &[Key<Self>] = &[
        key!("text", text: Option<Text>, "The file's content."),
        key!("dir", dir: bool, "It is a directory."),
        key!("unreadable", unreadable: bool, "The directory cannot be read."),
        key!("symlink", symlink: Option<Name>, "It is a link to this path. A relative one starts at /ws."),
        key!("repeat", repeat: Option<Text>, "Text to repeat, in which {n} counts from 1."),
        key!("times", times: Option<Count>, "How often to repeat it."),
        key!("from", from: Option<Name>, "A real file or directory to copy, relative to this file."),
    ];
}

impl FromRecord for FileSpec {
    type Keys = FileKeys;

    fn from_keys(keys: FileKeys, node: &Node, reader: &mut Reader) -> Option<Self> {
        match (keys.text, keys.dir, keys.unreadable, keys.symlink, keys.repeat, keys.times, keys.from) {
            (Some(text), false, false, None, None, None, None) => Some(Self::Text(text)),
            (None, true, unreadable, None, None, None, None) => Some(Self::Dir { unreadable }),
            (None, false, false, Some(target), None, None, None) => Some(Self::Symlink(target)),
            (None, false, false, None, Some(text), Some(times), None) => {
                consume_repeat_budget(&text, times, node, reader).map(|()| Self::Repeat { text, times })
            }
            (None, false, false, None, None, None, Some(from)) => {
                let at = node.get("from").unwrap_or(node).span;
                match paths::resolve_real_path(&from, reader.directory(at)) {
                    Ok(path) if path.metadata().is_ok_and(|file| file.len() > limits::MAX_COPIED_BYTES) => {
                        let limit = limits::format_mebibytes(limits::MAX_COPIED_BYTES as usize);
                        reader.reject(at, format!("{} is larger than the limit of {limit}", quote_text(&from)))
                    }
                    Ok(path) => Some(Self::From(path)),
                    Err(cause) => reader.reject(at, cause),
                }
            }
            _ if node.is_blank() => reader.reject_with_help(
                node.span,
                "this file has no content",
                "write \"\" for an empty file, or {dir: true} for a directory",
            ),
            _ => reader.reject_with_help(
                node.span,
                "invalid combination of file keys",
                "write text, {dir: true}, {dir: true, unreadable: true}, {symlink}, {repeat, times} or {from}",
            ),
        }
    }

    fn to_keys(&self, directory: &Path) -> FileKeys {
        let defaults = FileKeys::default();
        match self.clone() {
            Self::Text(text) => FileKeys { text: Some(text), ..defaults },
            Self::Dir { unreadable } => FileKeys { dir: true, unreadable, ..defaults },
            Self::Symlink(target) => FileKeys { symlink: Some(target), ..defaults },
            Self::Repeat { text, times } => FileKeys { repeat: Some(text), times: Some(times), ..defaults },
            Self::From(path) => FileKeys { from: Some(paths::format_relative(&path, directory)), ..defaults },
        }
    }
}

fn consume_repeat_budget(text: &str, times: u32, node: &Node, reader: &mut Reader) -> Option<()> {
    let placeholder_count = text.matches("{n}").count();
    let bytes_per_repeat = text.len() - placeholder_count * "{n}".len() + placeholder_count * times.to_string().len();
    let bytes = bytes_per_repeat.max(1).saturating_mul(times as usize);
    reader.budget.consume_budget(0, bytes).map_or_else(|message| reader.reject(node.span, message), Some)
}

/// Files by path, none of them inside another.
pub(super) struct FilesCodec;

impl Codec for FilesCodec {
    type Value = Files;

    fn read(node: &Node, reader: &mut Reader) -> Option<Files> {
        let files = MapCodec::<RecordCodec<FileSpec>>::read(node, reader)?;
        let regular_files =
            files.iter().filter(|(_, spec)| matches!(spec, FileSpec::Text(_) | FileSpec::Repeat { .. }));
        let regular_files: FxHashSet<&str> = regular_files.map(|(path, _)| path.as_str()).collect();
        for entry in read_entries(node, reader)? {
            let mut directories = entry.key.match_indices('/').map(|(at, _)| &entry.key[..at]);
            if entry.key.len() > limits::MAX_PATH_BYTES {
                let message = format!("this path is longer than the limit of {} bytes", limits::MAX_PATH_BYTES);
                reader.report(entry.key_span, message, None);
            } else if let Some(file) = directories.find(|directory| regular_files.contains(directory)) {
                reader.report(
                    entry.key_span,
                    format!("this path is inside {}, which is a file", quote_text(file)),
                    None,
                );
            }
        }
        Some(files)
    }

    fn write(files: &Files, directory: &Path) -> Value {
        MapCodec::<RecordCodec<FileSpec>>::write(files, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        MapCodec::<RecordCodec<FileSpec>>::schema(definitions)
    }
}

#[derive(Default)]
struct Repeat {
    text: String,
    times: u32,
}

impl Record for Repeat {
    const NAME: &str = "repeated text";
    const REQUIRED: &[&str] = &["repeat", "times"];
    const KEYS: &[Key<Self>] = &[
        key!("repeat", text: Text, "Text to repeat, in which {n} counts from 1."),
        key!("times", times: Count, "How often to repeat it."),
    ];
}

/// What a program prints: text, or `{repeat, times}`.
struct Output;

impl Codec for Output {
    type Value = String;

    fn read(node: &Node, reader: &mut Reader) -> Option<String> {
        if node.get("repeat").or(node.get("times")).is_none() {
            return Text::read(node, reader);
        }
        let Repeat { text, times } = Repeat::read(node, reader)?;
        consume_repeat_budget(&text, times, node, reader).map(|()| FileSpec::expand_repeat(&text, times))
    }

    fn write(text: &String, directory: &Path) -> Value {
        Text::write(text, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({"anyOf": [Text::schema(definitions), Repeat::schema(definitions)]})
    }
}

impl KeywordEnum for StopRequest {
    const TYPE_NAME: &str = "stop request";

    fn list_keywords() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        [("eof", Self::Eof), ("sigterm", Self::Sigterm)].into_iter()
    }
}

impl Record for Script {
    const NAME: &str = "script";
    const KEYS: &[Key<Self>] = &[
        key!("args", args: Option<TextMatch>, "In an item of `cases`: what the arguments, joined by spaces, must match."),
        key!("takes", takes: Option<Duration>, "Its run time, or an MCP server's start-up time. Default: 10ms."),
        key!("stdout", stdout: Output, "What it prints. {cwd}, {args} and {env.NAME} are filled in."),
        key!("stderr", stderr: Output, "What it prints as errors."),
        key!("exit", exit: BoundedInteger<i32, { i32::MIN as i64 }, { i32::MAX as i64 }>, "Its exit code. Default: 0."),
        key!("write", write: FilesCodec, "Files that it writes, from its directory."),
        key!("hang", hang: bool, "It never responds."),
        key!("ignores", ignores: List<EnumCodec<StopRequest>>, "Requests to stop that it ignores."),
        key!("chunk", chunk: Option<Positive<usize>>, "It delivers its output in chunks of this many bytes."),
        key!("mcp", mcp: Option<McpServer>, "It is a stdio MCP server."),
        // `finish` reads the cases, since the other keys are their defaults.
        Key {
            read: |_, _, _| {},
            ..key!("cases", cases: List<Script>, "Scripts, of which the first whose `args` match is used. The sibling keys of `cases` are their defaults.")
        },
    ];

    fn finish(&mut self, node: &Node, reader: &mut Reader) {
        let Some(cases) = node.get("cases") else { return };
        if cases.items().is_empty() {
            return reader.report(cases.span, "`cases` is empty", None);
        }
        let args = self.args.take();
        let defaults = std::mem::take(self);
        let size = serde_json::to_vec(&defaults).map_or(0, |bytes| bytes.len());
        self.args = args;
        if let Err(message) = reader.budget.consume_budget(0, size.saturating_mul(cases.items().len())) {
            return reader.report(cases.span, message, None);
        }
        self.cases = cases.items().iter().filter_map(|case| read_into_record(defaults.clone(), case, reader)).collect();
    }
}

/// A script that is not one of another's cases.
pub(super) struct Program;

impl Codec for Program {
    type Value = Script;

    fn read(node: &Node, reader: &mut Reader) -> Option<Script> {
        if let Some(args) = node.get("args") {
            reader.report(args.span, "`args` belongs in an item of `cases`", None);
        }
        Some(Script::read(node, reader).unwrap_or_default())
    }

    fn write(script: &Script, directory: &Path) -> Value {
        Script::write(script, directory)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Script::schema(definitions)
    }
}

impl Record for McpServer {
    const NAME: &str = "MCP server";
    const KEYS: &[Key<Self>] = &[
        key!("instructions", instructions: Option<Text>, "Sent in the response to `initialize`."),
        key!("tools", tools: MapCodec<RecordCodec<McpTool>>, "Its tools, by name."),
        key!("protocolVersion", protocol_version: Option<Name>, "The version that it responds with, whichever the client requests."),
        key!("pageSize", page_size: Option<Positive<usize>>, "The maximum number of tools in one response to `tools/list`."),
        key!("updates", updates: List<McpUpdate>, "Later tool lists. Each is announced with `notifications/tools/list_changed`."),
    ];
}

impl Record for McpUpdate {
    const NAME: &str = "MCP tool list update";
    const KEYS: &[Key<Self>] = &[
        key!("after", after: Duration, "When it happens, counted from the end of the server's start-up time. Default: 0ms."),
        key!("tools", tools: MapCodec<RecordCodec<McpTool>>, "The tools that replace the server's list, by name. Default: none."),
    ];
}

impl Record for McpRequest {
    const NAME: &str = "MCP request";
    const REQUIRED: &[&str] = &["method"];
    const SHORTHAND_KEY: Option<&str> = Some("method");
    const KEYS: &[Key<Self>] = &[
        key!("method", method: Name, "The JSON-RPC method, such as ping or roots/list."),
        key!("params", params: Option<Json>, "Its parameters."),
    ];
}

#[derive(Default)]
pub(super) struct ToolKeys {
    description: Option<String>,
    input: Option<Value>,
    annotations: Option<Value>,
    reply: String,
    error: ToolError,
    request: Option<McpRequest>,
    takes: Option<Millis>,
}

impl Record for ToolKeys {
    const NAME: &str = "MCP tool";
    const KEYS: &[Key<Self>] = &[
        key!("description", description: Option<Text>, "The tool's description."),
        key!("input", input: Option<Json>, "The JSON Schema of its arguments."),
        key!("annotations", annotations: Option<Json>, "Its annotations, such as readOnlyHint."),
        key!("reply", reply: Output, "The text of its result. {input} is the call's arguments."),
        key!("error", error: ToolError, "The text of a failed result, or true to make `reply` one."),
        key!("request", request: Option<McpRequest>, "A request that each call first sends to the client. {response} in `reply` is the client's response."),
        key!("takes", takes: Option<Duration>, "How long a call takes. Default: 10ms."),
    ];
}

/// An MCP tool's `error`.
#[derive(Default, PartialEq)]
struct ToolError {
    is_error: bool,
    text: Option<String>,
}

impl Codec for ToolError {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match parse_boolean(node) {
            Some(is_error) => Some(Self { is_error, text: None }),
            None => Text::read(node, reader).map(|text| Self { is_error: true, text: Some(text) }),
        }
    }

    fn write(error: &Self, _: &Path) -> Value {
        error.is_error.into()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Text::schema(definitions)
    }
}

impl FromRecord for McpTool {
    type Keys = ToolKeys;

    fn from_keys(keys: ToolKeys, _: &Node, _: &mut Reader) -> Option<Self> {
        let ToolKeys { description, input, annotations, reply, error, request, takes } = keys;
        Some(Self {
            description,
            input,
            annotations,
            reply: error.text.unwrap_or(reply),
            error: error.is_error,
            request,
            takes,
        })
    }

    fn to_keys(&self, _: &Path) -> ToolKeys {
        let Self { description, input, annotations, reply, error, request, takes } = self.clone();
        ToolKeys {
            description,
            input,
            annotations,
            reply,
            error: ToolError { is_error: error, text: None },
            request,
            takes,
        }
    }
}

//! Loads a file and its includes into a validated [`Scenario`].

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Error, PluginPath, Scenario, Source, Span,
    codec::{Codec, Json, OneOrMore, Text, WithSpan},
    limits,
    reader::{Reader, quote_text},
    references, sessions,
    tree::{self, Kind, Node},
};

/// Whether a file found in a directory is a scenario. Those whose names start with `_` are only for including.
pub fn is_scenario_file(path: &Path) -> bool {
    is_yaml(path) && path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with(['_', '.']))
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"))
}

/// Reads the scenario in the file at `path`.
pub fn load(path: &Path) -> Result<Scenario, Error> {
    load_replacing(path, &[])
}

/// Like [`check_load`], but replaces the path of each plugin whose id is in `replacements`.
pub fn load_replacing(path: &Path, replacements: &[(String, PluginPath)]) -> Result<Scenario, Error> {
    let mut reader = Reader { replacements, ..Reader::default() };
    open_source(path, &mut reader);
    read_scenario(reader)
}

/// Reads one of DSH's own YAML files as JSON, with `!!js EXPR` as `{"__jsExpr": "EXPR"}`.
pub fn load_data(path: &Path) -> Result<serde_json::Value, Error> {
    read_data(|reader| open_source(path, reader))
}

/// Like [`load_data`], but parses `text`. `path` is used only in errors.
pub fn parse_data(text: &str, path: &Path) -> Result<serde_json::Value, Error> {
    read_data(|reader| decode(path, text.as_bytes(), reader))
}

fn read_data(load_source: impl FnOnce(&mut Reader)) -> Result<serde_json::Value, Error> {
    let mut reader = Reader { is_dsh_file: true, ..Reader::default() };
    load_source(&mut reader);
    let data = tree::parse(0, &mut reader).and_then(|tree| Json::read(&tree, &mut reader));
    data.filter(|_| reader.problems.is_empty()).ok_or_else(|| reader.into_error())
}

fn open_source(path: &Path, reader: &mut Reader) {
    match read_bytes(path, reader) {
        Ok(bytes) => decode(path, &bytes, reader),
        Err(cause) => {
            add_source(path, String::new(), reader);
            reader.report(Span::default(), format!("cannot read the file: {cause}"), None);
        }
    }
}

/// Reads a scenario from `text`, as if that were the file at `path`.
pub fn parse(text: &str, path: &Path) -> Result<Scenario, Error> {
    let mut reader = Reader::default();
    decode(path, text.as_bytes(), &mut reader);
    read_scenario(reader)
}

impl Scenario {
    /// Whether every session, plugin and program that the steps reference exists, as [`check_load`] would check.
    pub fn is_valid(&self) -> bool {
        let mut reader = Reader::default();
        validate_scenario(&mut self.clone(), &mut reader);
        reader.problems.is_empty()
    }
}

fn validate_scenario(scenario: &mut Scenario, reader: &mut Reader) {
    sessions::resolve_sessions(&mut scenario.steps, reader);
    references::check_references(scenario, reader);
}

fn read_scenario(mut reader: Reader) -> Result<Scenario, Error> {
    let tree = if reader.problems.is_empty() { IncludeLoader::default().load_tree(0, &mut reader) } else { None };
    let Some(mut scenario) = tree.and_then(|tree| Scenario::read(&tree, &mut reader)) else {
        return Err(reader.into_error());
    };
    validate_scenario(&mut scenario, &mut reader);
    if !reader.problems.is_empty() {
        return Err(reader.into_error());
    }
    scenario.sources = reader.sources;
    Ok(scenario)
}

fn read_bytes(path: &Path, reader: &Reader) -> Result<Vec<u8>, String> {
    let used_bytes: usize = reader.sources.0.iter().map(|source| source.text.len()).sum();
    let remaining_bytes = limits::MAX_FILE_BYTES.saturating_sub(used_bytes) as u64;
    let read = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size <= remaining_bytes {
            bytes.reserve(size as usize + 1);
            file.take(remaining_bytes + 1).read_to_end(&mut bytes)?;
        }
        Ok((size.max(bytes.len() as u64) <= remaining_bytes).then_some(bytes))
    };
    read().map_err(|error: std::io::Error| error.to_string())?.ok_or_else(|| {
        format!(
            "it is too large; the limit is {} for a scenario and its includes",
            limits::format_mebibytes(limits::MAX_FILE_BYTES)
        )
    })
}

fn add_source(path: &Path, text: String, reader: &mut Reader) {
    reader.sources.0.push(Arc::new(Source { path: path.to_owned(), text }));
}

/// Adds the file to the reader's sources. A byte order mark selects UTF-16.
fn decode(path: &Path, bytes: &[u8], reader: &mut Reader) {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let invalid_offset = if malformed { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') };
    if let Some(start) = invalid_offset {
        let before = &text[..start];
        let span = Span {
            file: reader.sources.0.len() as u32,
            line: before.matches('\n').count() as u32 + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() as u32 + 1,
            start: start as u32,
            end: start as u32,
        };
        reader.report(span, "the file is not UTF-8 text", Some("save it with the encoding UTF-8".into()));
    }
    add_source(path, text.into_owned(), reader);
}

/// The canonical paths of the visited files. A file that is included twice is merged once.
#[derive(Default)]
struct IncludeLoader {
    include_stack: Vec<PathBuf>,
    merged: Vec<PathBuf>,
}

impl IncludeLoader {
    /// The file's tree, merged over those of its includes.
    fn load_tree(&mut self, file: u32, reader: &mut Reader) -> Option<Node> {
        let tree = tree::parse(file, reader)?;
        if tree.is_blank() {
            return reader.reject(tree.span, "the file is empty");
        }
        let Kind::Map(entries) = &tree.kind else {
            let help = "start with keys such as `plugins:` and `steps:`";
            return reader.reject_with_help(tree.span, "a scenario must be a map", help);
        };
        let Some(include) = tree.get("include") else { return Some(tree) };
        let non_include_entries = entries.iter().filter(|entry| &*entry.key != "include").cloned().collect();

        let path = &reader.sources.0[file as usize].path;
        self.include_stack.push(path.canonicalize().unwrap_or_else(|_| path.clone()));
        let names = OneOrMore::<WithSpan<Text>>::read(include, reader)?;
        let included_trees: Vec<_> = names.iter().map(|name| self.load_include(name, name.place, reader)).collect();
        self.merged.extend(self.include_stack.pop());

        let trees = included_trees.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten();
        trees
            .chain([Node { span: tree.span, kind: Kind::Map(non_include_entries) }])
            .reduce(|base, tree| tree.merge_over(&base, 0))
    }

    /// The inner `None` is a file that is already merged in.
    fn load_include(&mut self, name: &str, span: Span, reader: &mut Reader) -> Option<Option<Node>> {
        let path = reader.directory(span).join(name);
        let real_path = path.canonicalize().unwrap_or_else(|_| path.clone());
        if self.include_stack.contains(&real_path) {
            return reader.reject(span, format!("the includes form a cycle: {} includes this file", quote_text(name)));
        }
        if self.merged.contains(&real_path) {
            return Some(None);
        }
        let file = reader.sources.0.len();
        if file > limits::MAX_INCLUDES {
            return reader
                .reject(span, format!("the scenario includes more than the limit of {} files", limits::MAX_INCLUDES));
        }
        let problems = reader.problems.len();
        match read_bytes(&path, reader) {
            Ok(bytes) => decode(&path, &bytes, reader),
            Err(cause) => reader.report(span, format!("cannot include {}: {cause}", quote_text(name)), None),
        }
        if reader.sources.0.len() == file || reader.problems.len() > problems {
            return None;
        }
        let tree = self.load_tree(file as u32, reader);
        self.merged.push(real_path);
        tree.map(Some)
    }
}

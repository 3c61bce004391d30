//! Parses YAML into a tree with spans. Aliases and merge keys are resolved, and scalars remain strings.

use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Span, limits,
    reader::{Reader, quote_text},
};

#[derive(Clone)]
pub(super) struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A `is_unquoted` scalar has no quotes, so it may stand for null, a boolean or a number.
    Scalar {
        text: Rc<str>,
        is_unquoted: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key: Rc<str>,
    pub key_span: Span,
    pub value: Node,
}

impl Entry {
    /// The span of the key, extended over the value if that is on the same line.
    pub fn span(&self) -> Span {
        let (key, value) = (self.key_span, self.value.span);
        if (key.file, key.line) == (value.file, value.line) && value.end > key.end && !self.value.is_blank() {
            Span { end: value.end, ..key }
        } else {
            key
        }
    }
}

impl Node {
    /// The text of a scalar without quotes.
    pub fn as_unquoted(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, is_unquoted: true } => Some(text),
            _ => None,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.as_unquoted() == Some("")
    }

    pub fn is_null(&self) -> bool {
        matches!(self.as_unquoted(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// The items of a list. Anything else counts as a list of one, and null as none.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Kind::Map(entries) = &self.kind else { return None };
        entries.iter().find(|entry| *entry.key == *key).map(|entry| &entry.value)
    }

    /// Charges `budget` for one copy of this node at nesting level `depth`.
    pub fn consume_budget(&self, budget: &mut limits::Budget, depth: usize) -> Result<(), String> {
        match &self.kind {
            Kind::Scalar { text, .. } => return budget.consume_budget(1, text.len()),
            _ if depth >= limits::MAX_NESTING => return Err(format_nesting_error()),
            Kind::List(items) => items.iter().try_for_each(|item| item.consume_budget(budget, depth + 1))?,
            Kind::Map(entries) => entries.iter().try_for_each(|entry| {
                budget.consume_budget(1, entry.key.len())?;
                entry.value.consume_budget(budget, depth + 1)
            })?,
        }
        budget.consume_budget(1, 0)
    }

    /// Merges this node over an included file's `base`: maps merge by key, lists are concatenated, and otherwise `self`
    /// overrides.
    pub fn merge_over(self, base: &Node, depth: usize) -> Node {
        let is_list = |node: &Node| matches!(node.kind, Kind::List(_));
        let kind = match (&base.kind, &self.kind) {
            (Kind::Map(base_entries), Kind::Map(override_entries)) => {
                let mut merged: IndexMap<&str, Entry> =
                    base_entries.iter().map(|entry| (&*entry.key, entry.clone())).collect();
                for entry in override_entries.iter() {
                    let value = match merged.get(&*entry.key) {
                        Some(base_entry) => entry.value.clone().merge_over(&base_entry.value, depth + 1),
                        None => entry.value.clone(),
                    };
                    merged.insert(&entry.key, Entry { value, ..entry.clone() });
                }
                Kind::Map(merged.into_values().collect())
            }
            (Kind::Map(_) | Kind::List(_), _) if self.is_blank() => return base.clone(),
            // At the top, `allow: hang` is short for a list of one.
            _ if is_list(base) && is_list(&self) || depth == 1 && (is_list(base) || is_list(&self)) => {
                Kind::List(base.items().iter().chain(self.items()).cloned().collect())
            }
            _ => return self,
        };
        Node { span: self.span, kind }
    }
}

fn format_nesting_error() -> String {
    format!("maps and lists nest deeper than the limit of {}", limits::MAX_NESTING)
}

/// Parses the single YAML document of source `file`. An empty document is a blank scalar.
pub(super) fn parse(file: u32, reader: &mut Reader) -> Option<Node> {
    let source = reader.sources.0[file as usize].clone();
    let text = source.text.as_str();
    let mut builder =
        TreeBuilder { file, text, parser: Parser::new_from_str(text), anchors: FxHashMap::default(), reader };
    let mut document: Option<Node> = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, _) => {
                let first = builder.next()?;
                let node = builder.parse_node(first, 0)?;
                if node.is_null() {
                    continue;
                }
                if document.is_some() {
                    let help = "put each scenario in a separate file";
                    return reader.reject_with_help(node.span, "the file contains a second YAML document", help);
                }
                document = Some(node);
            }
            _ => {}
        }
    }
    let span = Span { file, line: 1, column: 1, start: 0, end: 0 };
    Some(document.unwrap_or(Node { span, kind: Kind::Scalar { text: "".into(), is_unquoted: true } }))
}

struct TreeBuilder<'a, 'r> {
    file: u32,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: FxHashMap<usize, Node>,
    reader: &'a mut Reader<'r>,
}

impl<'a> TreeBuilder<'a, '_> {
    fn next(&mut self) -> Option<(Event<'a>, granit_parser::Span)> {
        self.parser.next_event()?.map_err(|error| self.report_syntax_error(&error)).ok()
    }

    fn report_syntax_error(&mut self, error: &ScanError) {
        let mut span = self.build_span(*error.marker(), *error.marker());
        span.end += self.text[span.start as usize..].chars().next().map_or(0, |c| c.len_utf8() as u32);
        let get_preceding_line = |offset| self.text.lines().nth((span.line as usize).checked_sub(offset)?);
        let line = get_preceding_line(1).unwrap_or_default();
        // A line without an ASCII `:` continues on the next line, so the parser reports the error there.
        let has_no_key = |line: &&str| !line.contains(": ") && !line.ends_with(':');
        let confusable_character_help =
            [1, 2].into_iter().filter_map(get_preceding_line).filter(has_no_key).find_map(explain_confusable_character);
        let help = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return self.reader.report(span, format_nesting_error(), None),
            ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
                Some("a backslash is an escape between double quotes; use single quotes")
            }
            ErrorKind::UnknownAnchor => Some("text that starts with `*` needs quotes"),
            _ if line.trim_start_matches(' ').starts_with('\t') => Some("indent with spaces, not tabs"),
            _ if line.starts_with("```") => Some("remove the Markdown fence"),
            _ if confusable_character_help.is_some() => confusable_character_help,
            _ if line.contains(['｛', '｝']) => explain_confusable_character("｛"),
            ErrorKind::MappingValueNotAllowed => Some("check the indentation; text that contains `: ` needs quotes"),
            ErrorKind::UnexpectedCharacter { .. } => Some("text that starts with this character needs quotes"),
            _ => explain_confusable_character(line),
        };
        self.reader.report(span, format!("invalid YAML: {}", error.info()), help.map(str::to_owned));
    }

    fn build_span(&self, start: Marker, end: Marker) -> Span {
        let offset = |marker: Marker| self.text.floor_char_boundary(marker.byte_offset().unwrap_or_default());
        let from = offset(start);
        let mut to = offset(end).max(from);
        if end.line() != start.line() {
            to = from + self.text[from..to].find(['\r', '\n']).unwrap_or(to - from);
        }
        let (line, column) = (start.line().max(1) as u32, start.col() as u32 + 1);
        Span { file: self.file, line, column, start: from as u32, end: to as u32 }
    }

    fn parse_node(&mut self, (event, event_span): (Event<'a>, granit_parser::Span), depth: usize) -> Option<Node> {
        let mut span = self.build_span(event_span.start, event_span.end);
        let (kind, anchor) = match event {
            Event::Scalar { value, anchor_id, tag: Some(tag), .. }
                if self.reader.is_dsh_file && tag.original() == "!!js" =>
            {
                self.consume_budget(span, value.len())?;
                let value = Node { span, kind: Kind::Scalar { text: value.into(), is_unquoted: false } };
                (Kind::Map([Entry { key: "__jsExpr".into(), key_span: span, value }].into()), anchor_id)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_unquoted = !self.is_text_tag(tag.as_deref(), span) && matches!(style, ScalarStyle::Plain { .. });
                let is_implicit = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                self.consume_budget(span, value.len())?;
                (Kind::Scalar { text: if is_implicit { "".into() } else { value.into() }, is_unquoted }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => return self.resolve_alias(anchor_id, span, depth),
            _ if depth >= limits::MAX_NESTING => return self.reader.reject(span, format_nesting_error()),
            event => {
                self.is_text_tag(event.tag(), span);
                self.consume_budget(span, 0)?;
                let is_list = matches!(event, Event::SequenceStart { .. });
                let (kind, end) = if is_list { self.parse_list(depth + 1)? } else { self.parse_map(depth + 1)? };
                span = self.build_span(event_span.start, end);
                (kind, event.anchor_id().unwrap_or(0))
            }
        };
        let node = Node { span, kind };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Some(node)
    }

    fn consume_budget(&mut self, span: Span, text: usize) -> Option<()> {
        self.reader.budget.consume_budget(1, text).map_or_else(|message| self.reader.reject(span, message), Some)
    }

    /// Whether the tag makes its scalar text. Any tag outside YAML's own is a problem.
    fn is_text_tag(&mut self, tag: Option<&Tag>, span: Span) -> bool {
        let Some(tag) = tag else { return false };
        match tag.core_suffix() {
            Some("int" | "float" | "bool" | "null" | "map" | "seq") => return false,
            Some("str") => {}
            _ => {
                let help = "scenarios support only plain values; text that starts with `!` needs quotes";
                self.reader.report(
                    span,
                    format!("the tag {} is not supported", quote_text(&tag.original())),
                    Some(help.into()),
                );
            }
        }
        true
    }

    fn resolve_alias(&mut self, anchor: usize, span: Span, depth: usize) -> Option<Node> {
        let Some(node) = self.anchors.get(&anchor) else {
            return self.reader.reject(span, "this alias is inside the value that it names");
        };
        match node.consume_budget(&mut self.reader.budget, depth) {
            Ok(()) => Some(Node { span, kind: node.kind.clone() }),
            Err(message) => self.reader.reject(span, message),
        }
    }

    fn parse_list(&mut self, depth: usize) -> Option<(Kind, Marker)> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, span) => return Some((Kind::List(items.into()), span.end)),
                first => items.push(self.parse_node(first, depth)?),
            }
        }
    }

    fn parse_map(&mut self, depth: usize) -> Option<(Kind, Marker)> {
        let (mut entries, mut merges) = (Vec::new(), Vec::new());
        let end = loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, span) => break span.end,
                first => self.parse_node(first, depth)?,
            };
            let first = self.next()?;
            let mut value = self.parse_node(first, depth)?;
            if value.is_blank() {
                value.span = key.span;
            }
            match (key.as_unquoted(), &key.kind) {
                (Some("<<"), _) => merges.push(value),
                (Some("~"), _) => self.reader.report(key.span, BARE_TILDE_MESSAGE, Some(QUOTE_TILDE_HELP.into())),
                (_, Kind::Scalar { text, .. }) => entries.push(Entry { key: text.clone(), key_span: key.span, value }),
                _ => {
                    let help = "text that starts with `{` or `[` needs quotes";
                    self.reader.report(key.span, "a key must be text", Some(help.into()));
                }
            }
        };
        if entries.len() > 1 || !merges.is_empty() {
            self.merge_keys(&mut entries, &merges);
        }
        Some((Kind::Map(entries.into()), end))
    }

    /// Reports duplicate keys, then adds the entries of the `<<` values in `merges`.
    fn merge_keys(&mut self, entries: &mut Vec<Entry>, merges: &[Node]) {
        let mut keys = FxHashSet::with_capacity_and_hasher(entries.len(), Default::default());
        entries.retain(|entry| {
            let is_new = keys.insert(entry.key.clone());
            if !is_new {
                self.reader.report(entry.key_span, format!("duplicate key {}", quote_text(&entry.key)), None);
            }
            is_new
        });
        let mut merged = Vec::new();
        for node in merges.iter().flat_map(Node::items) {
            match &node.kind {
                Kind::Map(merged_entries) => {
                    merged.extend(merged_entries.iter().filter(|entry| keys.insert(entry.key.clone())).cloned())
                }
                _ => self.reader.report(node.span, "`<<` merges maps only", None),
            }
        }
        entries.splice(..0, merged);
    }
}

pub(super) const BARE_TILDE_MESSAGE: &str = "a bare `~` is YAML's null";
pub(super) const QUOTE_TILDE_HELP: &str = "write \"~\" with quotes for the home directory";

/// Help for `text` that contains a Unicode character that resembles YAML syntax.
pub(super) fn explain_confusable_character(text: &str) -> Option<&'static str> {
    text.chars().find_map(|c| match c {
        '：' => Some("`：` is a full-width colon; YAML needs `:` and a space"),
        '，' => Some("`，` is a full-width comma; YAML needs `,`"),
        '｛' | '｝' | '［' | '］' | '【' | '】' => Some("this has full-width brackets; YAML needs `{}` or `[]`"),
        '\u{a0}' | '\u{3000}' => Some("this has a non-breaking or full-width space; YAML needs plain spaces"),
        '“' | '”' | '‘' | '’' => Some("this has curly quotes; YAML needs straight ones"),
        _ => None,
    })
}

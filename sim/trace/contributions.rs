//! The lines that show what plugins contribute: prompt text, tool definitions, file contents and requests.
//!
//! Text that an earlier line has shown is not repeated.

use std::fmt::{self, Write};

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::{
    Escaped, Event, ModelRequest, Quoted, Text, ToolSchema, Trace, Truncated,
    block::{indent_json, write_block},
};

const PARAGRAPH_SEPARATOR: &str = "\n\n";
const HOST_TEXT_PLACEHOLDER: &str = "[DSH's own text]";

/// The prompts and tools of a host without plugins. The text of a trace omits them.
#[derive(Debug, Default)]
pub struct HostDefaults {
    prompts: IndexSet<Text>,
    tools: FxHashSet<ToolSchema>,
}

impl HostDefaults {
    /// Adds the prompts and tools of `trace`, a run without plugins.
    pub fn add_trace(&mut self, trace: &Trace) {
        for entry in &trace.entries {
            if let Event::Request { tools, prompt, .. } = &entry.event {
                self.prompts.insert(prompt.clone());
                self.tools.extend(tools.iter().cloned());
            }
        }
    }

    /// Replaces the host's paragraphs in `prompt` by a placeholder, and lists those that were removed.
    fn abbreviate_prompt(&self, prompt: &str) -> String {
        let paragraphs: Vec<&str> = prompt.split(PARAGRAPH_SEPARATOR).collect();
        let distinct: FxHashSet<&str> = paragraphs.iter().copied().collect();
        let defaults =
            self.prompts.iter().map(|default| IndexSet::<&str>::from_iter(default.split(PARAGRAPH_SEPARATOR)));
        let count_shared_paragraphs =
            |default: &IndexSet<&str>| default.iter().filter(|text| distinct.contains(*text)).count();
        let closest_default_prompt =
            defaults.min_by_key(|default| (std::cmp::Reverse(count_shared_paragraphs(default)), default.len()));
        let closest_default_prompt =
            closest_default_prompt.filter(|default| count_shared_paragraphs(default) > 0).unwrap_or_default();
        // DSH computes some paragraphs with a line for each tool, so a changed paragraph is compared by line.
        let changed = closest_default_prompt.iter().filter(|paragraph| !distinct.contains(*paragraph));
        let changed_lines: FxHashSet<&str> = changed.clone().flat_map(|paragraph| paragraph.lines()).collect();
        let (mut parts, mut kept_lines) = (Vec::<String>::new(), FxHashSet::default());
        for paragraph in paragraphs {
            for line in paragraph.split('\n') {
                let is_changed_line = !line.is_empty() && changed_lines.contains(line);
                kept_lines.extend(is_changed_line.then_some(line));
                match is_changed_line || closest_default_prompt.contains(paragraph) {
                    true if parts.last().is_some_and(|last| last == HOST_TEXT_PLACEHOLDER) => {}
                    true => parts.push(HOST_TEXT_PLACEHOLDER.into()),
                    false => parts.push(line.into()),
                }
            }
        }
        let removed = changed.flat_map(|paragraph| match paragraph.lines().any(|line| kept_lines.contains(line)) {
            true => paragraph.lines().filter(|line| !kept_lines.contains(line)).collect(),
            false => vec![*paragraph],
        });
        parts.extend(removed.map(|text| format!("[removed from DSH's text: {}]", Truncated(text))));
        parts.join("\n")
    }
}

pub(super) struct ContributionFormatter<'a> {
    /// Without them, only registered tools are shown, and the prompt only if a plugin registered a section.
    defaults: Option<&'a HostDefaults>,
    registered_tools: FxHashSet<&'a str>,
    has_registered_section: bool,
    /// The last prompt of each session, before and after abbreviation.
    session_prompts: FxHashMap<&'a str, (&'a str, String)>,
    /// The abbreviated prompt that was shown last. A session's first prompt is compared with it.
    last_prompt: Option<String>,
    /// The last JSON of each tool.
    tools: FxHashMap<&'a str, &'a str>,
    files: FxHashMap<&'a str, &'a str>,
    /// The last headers and body, by method and URL.
    http_requests: FxHashMap<(&'a str, &'a str), String>,
    last_model_request: Option<String>,
}

impl<'a> ContributionFormatter<'a> {
    pub fn new(defaults: Option<&'a HostDefaults>) -> Self {
        Self {
            defaults,
            registered_tools: FxHashSet::default(),
            has_registered_section: false,
            session_prompts: FxHashMap::default(),
            last_prompt: None,
            tools: FxHashMap::default(),
            files: FxHashMap::default(),
            http_requests: FxHashMap::default(),
            last_model_request: None,
        }
    }

    /// Appends the lines of `event` to `out`, each after a line break.
    pub fn format_event(&mut self, out: &mut String, event: &'a Event) -> fmt::Result {
        match event {
            Event::Registered { kind, name, .. } if &**kind == "tool" => _ = self.registered_tools.insert(name),
            Event::Registered { kind, .. } if &**kind == "section" => self.has_registered_section = true,
            Event::Request { session, tools, prompt } => {
                tools.iter().try_for_each(|tool| self.format_tool(out, tool))?;
                self.format_prompt(out, session, prompt);
            }
            Event::FileContent { path, text } => {
                let old = self.files.insert(path, text);
                if old != Some(text) {
                    write!(out, "\nfile {} ({} bytes)", Escaped(path), text.len())?;
                    write_block(out, old.map(indent_json).as_deref(), &indent_json(text));
                }
            }
            Event::HttpRequest { method, url, headers, body } => {
                write!(out, "\nhttp request {} {}", Escaped(method), Escaped(url))?;
                let mut text: String = headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
                if !body.is_empty() {
                    write!(text, "\n{}", indent_json(body))?;
                }
                write_block(out, self.http_requests.insert((method, url), text.clone()).as_deref(), &text);
            }
            Event::ModelRequest { request } => self.format_model_request(out, request)?,
            _ => {}
        }
        Ok(())
    }

    fn format_tool(&mut self, out: &mut String, tool: &'a ToolSchema) -> fmt::Result {
        let is_from_plugin = match self.defaults {
            Some(defaults) => !defaults.tools.contains(tool),
            None => self.registered_tools.contains(&*tool.name),
        };
        if !is_from_plugin {
            return Ok(());
        }
        let old = self.tools.insert(&tool.name, &tool.json);
        if old != Some(&tool.json) {
            // A changed built-in tool is compared with the host's definition.
            let original = || self.defaults?.tools.iter().find(|original| original.name == tool.name);
            let old = old.or_else(|| original().map(|original| &*original.json));
            write!(out, "\n  tool {}", Escaped(&tool.name))?;
            write_block(out, old.map(describe_tool).as_deref(), &describe_tool(&tool.json));
        }
        Ok(())
    }

    fn format_prompt(&mut self, out: &mut String, session: &'a str, prompt: &'a str) {
        if self.session_prompts.get(session).is_some_and(|(old, _)| *old == prompt) {
            return;
        }
        let abbreviated_prompt = match self.defaults {
            Some(defaults) => defaults.abbreviate_prompt(prompt),
            None if self.has_registered_section => prompt.to_owned(),
            None => HOST_TEXT_PLACEHOLDER.to_owned(),
        };
        let old = self.session_prompts.insert(session, (prompt, abbreviated_prompt.clone())).map(|(_, old)| old);
        let old = old.or_else(|| self.last_prompt.clone());
        if old.as_deref().unwrap_or(HOST_TEXT_PLACEHOLDER) != abbreviated_prompt {
            out.push_str("\n  system prompt");
            write_block(out, old.as_deref().filter(|old| *old != HOST_TEXT_PLACEHOLDER), &abbreviated_prompt);
            self.last_prompt = Some(abbreviated_prompt);
        }
    }

    fn format_model_request(&mut self, out: &mut String, request: &ModelRequest) -> fmt::Result {
        write!(out, "\nmodel request to {}", Quoted(&request.model))?;
        let text: String = request.list_messages().iter().map(|(role, text)| format!("{role}: {text}\n")).collect();
        write_block(out, self.last_model_request.replace(text.clone()).as_deref(), &text);
        Ok(())
    }
}

/// Formats a tool's JSON as its description, then one line for each parameter and each other member.
fn describe_tool(json: &str) -> String {
    let Ok(Value::Object(mut tool)) = serde_json::from_str(json) else { return json.to_owned() };
    tool.shift_remove("name");
    let description = tool.shift_remove("description").unwrap_or_default();
    let mut lines = vec![description.as_str().map_or_else(|| description.to_string(), str::to_owned)];
    if let Some(Value::Object(schema)) = tool.get_mut("parameters")
        && let Some(Value::Object(properties)) =
            schema.get("properties").filter(|map| map.as_object().is_some_and(|map| !map.is_empty()))
    {
        lines.extend(properties.iter().map(|(name, schema)| format!("parameter {name}: {schema}")));
        schema.shift_remove("properties");
    }
    lines.extend(tool.iter().map(|(name, value)| format!("{name}: {value}")));
    lines.join("\n")
}

//! The stable text of a trace: one event a line, written for the person who reviews a snapshot.

use std::fmt::{self, Display, Write};

use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::{
    Entry, Escaped, Event, HostDefaults, Level, Millis, Observation, Quoted, Speaker, ToolSchema, Trace, Truncated,
    block::BLOCK_INDENT, contributions::ContributionFormatter,
};

/// How DSH begins each message of runtime context. The text of a trace leaves it out.
pub const CONTEXT_PREAMBLE: &str =
    "Current runtime context. This snapshot supersedes earlier runtime-context snapshots.";
/// How later hosts begin the first such message of a session, and each later one.
pub const CONTEXT_REMINDER_PREFIXES: [&str; 2] = [
    "<system-reminder>\nThe following information describes your current session:",
    "<system-reminder>\nThe following information describes your current session. It replaces earlier versions of this context, including any retained in conversation summaries.",
];
pub const CONTEXT_REMINDER_SUFFIX: &str = "\n</system-reminder>";

/// Returns the contexts in `text`, if it is a runtime context message.
fn strip_context_wrapper(text: &str) -> Option<&str> {
    let strip_reminder = |prefix: &&str| text.strip_prefix(*prefix)?.strip_suffix(CONTEXT_REMINDER_SUFFIX);
    text.strip_prefix(CONTEXT_PREAMBLE).or_else(|| CONTEXT_REMINDER_PREFIXES.iter().find_map(strip_reminder))
}

/// The width of a line's margin, without the session's name.
const LINE_PREFIX_WIDTH: usize = 11;

/// One line of a trace's text.
pub struct Line<'a> {
    pub entry: &'a Entry,
    pub text: String,
}

/// A length of time, as a scenario would write it.
pub struct DisplayDuration(pub Millis);

impl Display for DisplayDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            millis if millis > 0 && millis % 60_000 == 0 => write!(f, "{}m", millis / 60_000),
            millis if millis > 0 && millis % 1000 == 0 => write!(f, "{}s", millis / 1000),
            millis => write!(f, "{millis}ms"),
        }
    }
}

impl Event {
    /// The session that the event belongs to, if any.
    pub fn session(&self) -> Option<&str> {
        match self {
            Self::Opened { session, .. }
            | Self::Resumed { session }
            | Self::Moved { session, .. }
            | Self::PresetSwitched { session, .. }
            | Self::Cancelled { session }
            | Self::Closed { session }
            | Self::TurnStarted { session, .. }
            | Self::Message { session, .. }
            | Self::Request { session, .. }
            | Self::Called { session, .. }
            | Self::Dispatched { session, .. }
            | Self::Settled { session, .. }
            | Self::Spilled { session, .. }
            | Self::Result { session, .. }
            | Self::TurnEnded { session, .. }
            | Self::Asked { session, .. }
            | Self::Command { session, .. }
            | Self::Observation {
                observation: Observation::CreateFailed { session, .. } | Observation::TurnFailed { session, .. },
                ..
            } => Some(session),
            _ => None,
        }
    }
}

impl Trace {
    /// The events that a reader is shown, each in words.
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let mut formatter = TraceFormatter::default();
        self.entries.iter().filter_map(move |entry| {
            let mut text = String::new();
            formatter.format_entry(&mut text, entry).expect("a String takes any text");
            (!text.is_empty()).then_some(Line { entry, text })
        })
    }
}

impl Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_text(f, Some(ContributionFormatter::new(None)))
    }
}

impl Trace {
    /// Returns the text of a snapshot of format 2. It omits the prompts and tool definitions in `defaults`.
    pub(crate) fn to_text(&self, defaults: &HostDefaults) -> String {
        let mut text = String::new();
        self.write_text(&mut text, Some(ContributionFormatter::new(Some(defaults)))).expect("a String takes any text");
        text
    }

    /// Returns the text of a snapshot of format 1, which lacks the plugins' contributions.
    pub(crate) fn to_format_1_text(&self) -> String {
        let mut text = String::new();
        self.write_text(&mut text, None).expect("a String takes any text");
        text
    }

    fn write_text<'a>(
        &'a self,
        out: &mut impl Write,
        mut contributions: Option<ContributionFormatter<'a>>,
    ) -> fmt::Result {
        let sessions = self.entries.iter().filter_map(|entry| entry.event.session());
        let width = sessions.map(|name| name.width()).max().unwrap_or(0);
        let (mut formatter, mut text) = (TraceFormatter::default(), String::new());
        // Adjacent lines usually have the same margin.
        let (mut margin_key, mut margin) = (None, String::new());
        for entry in &self.entries {
            text.clear();
            formatter.format_entry(&mut text, entry)?;
            contributions.iter_mut().try_for_each(|formatter| formatter.format_event(&mut text, &entry.event))?;
            if text.is_empty() {
                continue;
            }
            let session = entry.event.session().unwrap_or("");
            if margin_key.replace((entry.at, session)) != Some((entry.at, session)) {
                // The time comes first and is padded on its right: insta trims the start of a snapshot.
                let (time, padding) = (format!("{}ms", entry.at), width - session.width());
                margin = format!("{time:<8} {}{:padding$}  ", Escaped(session), "");
            }
            for line in text.split('\n').filter(|line| !line.is_empty()) {
                // The lines of a block have no margin, so that a change of time does not affect them.
                match line.starts_with(BLOCK_INDENT) {
                    true => write!(out, "{:1$}", "", width + LINE_PREFIX_WIDTH)?,
                    false => out.write_str(&margin)?,
                }
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }
}

/// When a call was asked for, took its slot, and gave it back.
#[derive(Default)]
struct CallTiming {
    called: Millis,
    dispatched: Option<Millis>,
    settled: Option<Millis>,
}

/// State from earlier events, so that a line can show only what changed.
#[derive(Default)]
struct TraceFormatter<'a> {
    offered: FxHashMap<&'a str, &'a [ToolSchema]>,
    calls: FxHashMap<(&'a str, u32), CallTiming>,
    programs: FxHashMap<u32, &'a str>,
}

impl<'a> TraceFormatter<'a> {
    /// Writes nothing for an event that is not shown.
    fn format_entry(&mut self, out: &mut String, Entry { at, event }: &'a Entry) -> fmt::Result {
        match event {
            Event::Loaded { plugin } => write!(out, "loaded {}", Escaped(plugin)),
            Event::Unloaded { plugin } => write!(out, "unloaded {}", Escaped(plugin)),
            Event::Opened { session, cwd, preset, parent } => {
                self.offered.remove(&**session);
                match cwd {
                    Some(cwd) => write!(out, "opened in {}", Escaped(cwd))?,
                    None => out.push_str("opened with no directory"),
                }
                if &**preset != "standard" {
                    write!(out, ", preset {}", Escaped(preset))?;
                }
                parent.iter().try_for_each(|parent| write!(out, ", under {}", Escaped(parent)))
            }
            Event::Resumed { .. } => out.write_str("resumed"),
            Event::Restarted => out.write_str("* DSH starts again"),
            Event::Moved { to, .. } => write!(out, "moved to {}", Escaped(to)),
            Event::PresetSwitched { to, .. } => write!(out, "switched to preset {}", Escaped(to)),
            Event::Cancelled { .. } => out.write_str("cancelled"),
            Event::Closed { .. } => out.write_str("closed"),
            Event::TurnStarted { turn, .. } => write!(out, "turn {turn}"),
            Event::Message { from, text, .. } => {
                let (speaker, text) = match (from, strip_context_wrapper(text)) {
                    (Speaker::User, _) => ("user", &**text),
                    (Speaker::Plugin, Some(sections)) => ("runtime context", sections.trim_start()),
                    (Speaker::Plugin, None) => ("context", &**text),
                    (Speaker::Model, _) => ("model", &**text),
                };
                write!(out, "  {speaker} {}", Quoted(text))
            }
            Event::Request { session, tools, .. } => {
                format_tool_changes(out, self.offered.insert(session, tools), tools)
            }
            Event::Called { session, call, tool, arguments } => {
                self.calls.insert((session, *call), CallTiming { called: *at, ..CallTiming::default() });
                write!(out, "  call {call} {} {}", Escaped(tool), Truncated(arguments))
            }
            Event::Dispatched { session, call } => {
                self.calls.entry((session, *call)).or_default().dispatched = Some(*at);
                Ok(())
            }
            Event::Settled { session, call } => {
                self.calls.entry((session, *call)).or_default().settled = Some(*at);
                Ok(())
            }
            Event::Spilled { call, name, content, .. } => {
                write!(out, "  spill {call} {} ({} lines)", Escaped(name), content.lines().count())
            }
            Event::Result { session, call, is_error, code, text } => {
                write!(out, "  {} {call} ", if *is_error { "error" } else { "result" })?;
                code.iter().try_for_each(|code| write!(out, "{} ", Escaped(code)))?;
                if let Some(CallTiming { called, dispatched: Some(from), settled: Some(to) }) =
                    self.calls.remove(&(&**session, *call))
                    && (from, to) != (called, *at)
                {
                    write!(out, "(ran {from}-{to}ms) ")?;
                }
                write!(out, "{}", Quoted(text))
            }
            Event::TurnEnded { reason, detail, .. } => {
                write!(out, "turn ended: {}", Escaped(reason))?;
                detail.iter().try_for_each(|detail| write!(out, " {}", Quoted(detail)))
            }
            Event::Asked { tool, answer, .. } => write!(out, "  approval of {}: {}", Escaped(tool), Escaped(answer)),
            Event::Command { line, is_error, answer, .. } => {
                let outcome = if *is_error { "failed" } else { "answered" };
                write!(out, "command {} {outcome} {}", Truncated(line), Quoted(answer))
            }
            Event::Response { method, path, response, .. } => {
                write!(out, "{method} {}: ", Truncated(path))?;
                let Some(response) = response else { return out.write_str("no response") };
                write!(out, "{} {}", response.status, Quoted(&response.body))?;
                for (name, value) in response.list_content_headers() {
                    write!(out, ", {}: {}", Escaped(name), Truncated(value))?;
                }
                out.write_str(if response.is_complete { "" } else { " (incomplete)" })
            }
            Event::Spawned { process, program, args, cwd } => {
                self.programs.insert(*process, program);
                write!(out, "process {process} spawned: {}", Truncated(program))?;
                for arg in args {
                    match arg.is_empty() || arg.contains(' ') {
                        true => write!(out, " {}", Quoted(arg))?,
                        false => write!(out, " {}", Truncated(arg))?,
                    }
                }
                write!(out, " (in {})", Escaped(cwd))
            }
            Event::SpawnFailed { program, code } => {
                write!(out, "could not spawn {}: {}", Truncated(program), Escaped(code))
            }
            Event::Exited { process, code, signal } => {
                write!(out, "process {process} exited: {}", Truncated(self.programs.remove(process).unwrap_or("")))?;
                code.iter().try_for_each(|code| write!(out, ", code {code}"))?;
                signal.iter().try_for_each(|signal| write!(out, ", {}", Escaped(signal)))
            }
            Event::Log { plugin, level, text } => {
                let level = match level {
                    Level::Error => "error",
                    Level::Warn => "warn",
                    Level::Info => "info",
                    Level::Debug => "debug",
                };
                write!(out, "{} logged {level} {}", Escaped(plugin), Quoted(text))
            }
            Event::Wrote { plugin, path } => write!(out, "{} wrote {}", Escaped(plugin), Escaped(path)),
            Event::ExternalAction { text } => write!(out, "* {}", Truncated(text)),
            Event::StepSkipped { action, reason } => {
                write!(out, "* {}", Truncated(&format!("{}: {reason}", format!("skip {action}").trim_end())))
            }
            Event::StepFailed { action, target, reason } => {
                write!(out, "* {}", Truncated(&format!("could not {action} {target}: {reason}")))
            }
            Event::Ending => out.write_str("* the run ends"),
            Event::Observation { observation, .. } if observation.is_ordinary_tool_failure() => Ok(()),
            Event::Observation { attribution, observation } => {
                out.push_str("! ");
                attribution.plugin.iter().try_for_each(|plugin| write!(out, "{}: ", Escaped(plugin)))?;
                write!(out, "{observation}")
            }
            Event::FileFailed { path, code } => write!(out, "{} fails with {}", Escaped(path), Escaped(code)),
            Event::TimerFired { .. }
            | Event::InputReceived { .. }
            | Event::Registered { .. }
            | Event::RouteAdded { .. }
            | Event::ServiceRequested { .. }
            | Event::SideEffect { .. }
            | Event::PathMissing { .. }
            | Event::NeverActivated { .. }
            | Event::ServiceNotReplaceable { .. }
            | Event::ServiceRequired { .. }
            | Event::ServiceNotModelled { .. }
            | Event::InvalidEntryLogged { .. }
            | Event::RequestHistory { .. }
            | Event::ListenerCalled { .. }
            | Event::DirectoryCreated { .. }
            | Event::FileContent { .. }
            | Event::HttpRequest { .. }
            | Event::ModelRequest { .. }
            | Event::CommandUnknown { .. }
            | Event::CwdMissing { .. }
            | Event::PathFound { .. }
            | Event::StepEnded { .. }
            | Event::StepStarted { .. }
            | Event::ExpectReached { .. } => Ok(()),
        }
    }
}

/// A session's first request lists its tools; a later one, only those added (`+`), removed (`-`) or changed (`~`).
fn format_tool_changes(out: &mut String, before: Option<&[ToolSchema]>, now: &[ToolSchema]) -> fmt::Result {
    if before.is_some_and(|before| std::ptr::eq(before, now) || before == now) {
        return Ok(());
    }
    out.push_str("  offered");
    let start = out.len();
    match before {
        None => now.iter().try_for_each(|tool| write!(out, " {}", Escaped(&tool.name)))?,
        Some(before) => {
            for tool in before.iter().filter(|old| now.iter().all(|new| new.name != old.name)) {
                write!(out, " -{}", Escaped(&tool.name))?;
            }
            for tool in now.iter().filter(|new| !before.contains(new)) {
                let sign = if before.iter().any(|old| old.name == tool.name) { '~' } else { '+' };
                write!(out, " {sign}{}", Escaped(&tool.name))?;
            }
        }
    }
    if out.len() == start {
        out.push_str(if now.is_empty() { " nothing" } else { " the same tools in another order" });
    }
    Ok(())
}

/// One line, without the plugin's name or line numbers, which would change a snapshot at every edit.
impl Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoadFailed { error } => write!(f, "failed to load: {}", Truncated(&error.message)),
            Self::CreateFailed { error, .. } => write!(f, "the creation failed: {}", Truncated(&error.message)),
            Self::LogRefused { session, .. } => write!(f, "DSH refused the log of session {}", Escaped(session)),
            Self::TurnFailed { error, .. } => write!(f, "the turn failed: {}", Truncated(&error.message)),
            Self::Uncaught { error } => write!(f, "uncaught {}", Truncated(&error.message)),
            Self::Stuck { waits } => write!(f, "stuck: {}", Escaped(&waits.join("; "))),
            Self::Exhausted { budget } => write!(f, "budget used up: {}", Escaped(budget)),
            Self::TimerLeft { delay, repeats, unref } => {
                let kind = if *repeats { "interval" } else { "timeout" };
                write!(f, "left a {} {kind}{}", DisplayDuration(*delay), if *unref { " (unref'd)" } else { "" })
            }
            Self::TimerRearmed { delay } => write!(f, "left a {} timeout that re-arms", DisplayDuration(*delay)),
            Self::HandleLeft { what } => write!(f, "left {} open", Escaped(what)),
            Self::ListenerRanAfterAbort { event, millis } => {
                write!(f, "a listener for {} ran {} past its abort", Escaped(event), DisplayDuration(*millis))
            }
            Self::ProcessLeft { program, cwd, .. } => {
                write!(f, "left {} running in {}", Truncated(program), Escaped(cwd))
            }
            Self::RegistrationLeft { what } => write!(f, "left {}", Escaped(what)),
            Self::PatchLeft { what } => write!(f, "left a patch: {}", Escaped(what)),
            Self::SpillLost { tool } => write!(f, "{} was cut with no spill file", Escaped(tool)),
            Self::WroteInParallel { tool, path } => {
                write!(f, "concurrency-safe {} wrote {}", Escaped(tool), Escaped(path))
            }
            Self::BadToolSchema { tool, problem } => {
                write!(f, "bad schema of {}: {}", Escaped(tool), Truncated(problem))
            }
            Self::BadToolOutput { tool, problem } => {
                write!(f, "bad output of {}: {}", Escaped(tool), Truncated(problem))
            }
            Self::NextNotCalled { event } => write!(f, "did not call next() in {}", Escaped(event)),
            Self::RanAfterAbort { tool, millis } => {
                write!(f, "{} ran {} past its abort", Escaped(tool), DisplayDuration(*millis))
            }
            Self::RemovedRead { member } => write!(f, "read {}, which this host removed", Escaped(member)),
            Self::Contained { during, error, .. } => {
                write!(f, "threw in {}: {}", Escaped(during), Truncated(&error.message))
            }
            Self::Unsupported { api } => write!(f, "unsupported: {}", Escaped(api)),
            Self::Note { text } => write!(f, "note: {}", Escaped(text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Attribution, SourceLocation};

    fn text(events: Vec<(Millis, Event)>) -> String {
        Trace { entries: events.into_iter().map(|(at, event)| Entry { at, event }).collect() }.to_string()
    }

    fn request(tools: &[(&str, &str)]) -> (Millis, Event) {
        let tools = tools.iter().map(|&(name, json)| ToolSchema { name: name.into(), json: json.into() }).collect();
        (0, Event::Request { session: "a".into(), tools, prompt: "never shown".into() })
    }

    #[test]
    fn tools_are_rendered_only_when_changed() {
        let first = [("read", "{}"), ("grep", "{}")];
        let rendered = text(vec![request(&first), request(&first), request(&[("read", "[]"), ("mine", "{}")])]);
        assert_eq!(rendered, "0ms      a    offered read grep\n0ms      a    offered -grep ~read +mine\n");
    }

    #[test]
    fn a_result_that_waited_for_its_turn_says_when_it_ran() {
        let session = || "a".into();
        let rendered = text(vec![
            (0, Event::Called { session: session(), call: 2, tool: "grep".into(), arguments: "{}".into() }),
            (0, Event::Dispatched { session: session(), call: 2 }),
            (10, Event::Settled { session: session(), call: 2 }),
            (30, Event::Result { session: session(), call: 2, is_error: false, code: None, text: "x\ny".into() }),
        ]);
        assert_eq!(rendered, "0ms      a    call 2 grep {}\n30ms     a    result 2 (ran 0-10ms) \"x\\ny\"\n");
    }

    #[test]
    fn a_fact_names_the_plugin_but_not_its_line() {
        let attribution =
            Attribution { plugin: Some("p".into()), site: Some(SourceLocation { file: "index.js".into(), line: 7 }) };
        let observation = Observation::TimerLeft { delay: 300_000, repeats: true, unref: false };
        assert_eq!(
            text(vec![(0, Event::Observation { attribution, observation })]),
            "0ms        ! p: left a 5m interval\n"
        );
    }
}

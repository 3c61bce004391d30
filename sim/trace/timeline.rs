//! A trace as time intervals, with one track per session and per process.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Entry, EntryIndex, Escaped, Event, Millis, Trace, Truncated};

/// Titles, labels and details are on one line, and hold no control characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub tracks: Vec<Track>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub title: String,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub kind: BarKind,
    pub label: String,
    /// A call's arguments, or a process's directory.
    pub detail: String,
    pub from: Millis,
    /// `None` if the run ended first.
    pub to: Option<Millis>,
    /// When a call's result was logged, if it had to wait for those of earlier calls.
    pub held_until: Option<Millis>,
    pub failed: bool,
    /// The event that started it.
    pub entry: EntryIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BarKind {
    Turn,
    Call,
    Process,
}

impl Trace {
    pub fn to_timeline(&self) -> Timeline {
        let mut builder = TimelineBuilder::default();
        self.entries.iter().enumerate().for_each(|(index, entry)| builder.add(index, entry));
        Timeline { tracks: builder.sessions.into_values().chain(builder.processes.into_values()).collect() }
    }
}

#[derive(Default)]
struct TimelineBuilder<'a> {
    sessions: IndexMap<&'a str, Track>,
    processes: IndexMap<u32, Track>,
    /// The index of each call's latest bar in its session's track. Call 0 is the turn.
    bars: FxHashMap<(&'a str, u32), usize>,
}

impl<'a> TimelineBuilder<'a> {
    fn add(&mut self, index: usize, &Entry { at, ref event }: &'a Entry) {
        let entry = EntryIndex(Some(index));
        let bar = |kind, label, detail| Bar {
            kind,
            label,
            detail,
            from: at,
            to: None,
            held_until: None,
            failed: false,
            entry,
        };
        match event {
            Event::TurnStarted { session, turn } => {
                self.start_bar(session, 0, bar(BarKind::Turn, format!("turn {turn}"), String::new()));
            }
            Event::TurnEnded { session, reason, .. } => self.update_bar(session, 0, |bar| {
                (bar.to, bar.failed, bar.detail) = (Some(at), &**reason == "error", Escaped(reason).to_string());
            }),
            Event::Called { session, call, tool, arguments } => {
                let label = format!("{call} {}", Escaped(tool));
                self.start_bar(session, *call, bar(BarKind::Call, label, Truncated(arguments).to_string()));
            }
            Event::Dispatched { session, call } => self.update_bar(session, *call, |bar| bar.from = at),
            Event::Settled { session, call } => self.update_bar(session, *call, |bar| bar.to = Some(at)),
            Event::Result { session, call, is_error, .. } => self.update_bar(session, *call, |bar| {
                bar.held_until = (*bar.to.get_or_insert(at) < at).then_some(at);
                bar.failed = *is_error;
            }),
            Event::Spawned { process, program, cwd, .. } => {
                let bars = vec![bar(BarKind::Process, Truncated(program).to_string(), format!("in {}", Escaped(cwd)))];
                self.processes.insert(*process, Track { title: format!("process {process}"), bars });
            }
            Event::Exited { process, code, .. } => {
                for bar in self.processes.get_mut(process).into_iter().flat_map(|track| &mut track.bars) {
                    (bar.to, bar.failed) = (Some(at), code.is_some_and(|code| code != 0));
                }
            }
            _ => {}
        }
    }

    fn start_bar(&mut self, session: &'a str, call: u32, bar: Bar) {
        let new = || Track { title: format!("session {}", Escaped(session)), bars: Vec::new() };
        let track = self.sessions.entry(session).or_insert_with(new);
        self.bars.insert((session, call), track.bars.len());
        track.bars.push(bar);
    }

    fn update_bar(&mut self, session: &'a str, call: u32, change: impl FnOnce(&mut Bar)) {
        if let Some(&index) = self.bars.get(&(session, call)) {
            change(&mut self.sessions[session].bars[index]);
        }
    }
}

//! The typed events of a run, and their stable text.

mod block;
mod contributions;
mod digest;
mod dsh_error;
mod error_kind;
mod event;
mod http;
mod model_request;
mod observation;
mod quote;
mod text;
mod timeline;

use std::{
    cell::{Cell, Ref, RefCell},
    sync::Arc,
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub(crate) use contributions::HostDefaults;
pub use dsh_error::{LoadErrorCause, is_independent_output_problem, is_member_type_problem, parse_quoted_name};
pub use error_kind::{ErrorKind, is_missing_file_error};
pub use event::*;
pub(crate) use http::remove_query;
pub use http::{HttpResponse, RouteKind};
pub use model_request::ModelRequest;
pub use observation::*;
pub(crate) use quote::{Escaped, Quoted, Truncated, is_hidden};
pub use text::Line;
pub(crate) use text::{CONTEXT_PREAMBLE, CONTEXT_REMINDER_PREFIXES, CONTEXT_REMINDER_SUFFIX, DisplayDuration};
pub use timeline::{Bar, BarKind, Timeline, Track};

/// Milliseconds since the run began.
pub type Millis = u64;

/// How long a call or a listener may continue after its signal was aborted.
pub const ABORT_GRACE_MS: Millis = 5000;

/// Shared text, so that recording a name or a result copies nothing.
pub type Text = Arc<str>;

/// Everything that happened in one run, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trace {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub at: Millis,
    pub event: Event,
}

/// An index into [`Trace::entries`], if known. It never affects equality, so that hosts can share a finding.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct EntryIndex(pub Option<usize>);

impl PartialEq for EntryIndex {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A run may record this much. 100,000 tool calls make about 400,000 events.
const MAX_EVENTS: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 256 << 20;
/// The content of a larger file is recorded only at the end of the run, so that appending to it has linear cost.
const MAX_STEP_FILE_BYTES: usize = 4096;

/// The trace of a run that is still under way.
#[derive(Debug, Default)]
pub(crate) struct Recorder {
    trace: RefCell<Trace>,
    text_bytes: Cell<usize>,
    closed: Cell<bool>,
    /// The paths that plugins wrote since the last call of `record_file_contents`.
    written_paths: RefCell<IndexSet<Text>>,
    /// The written paths whose content exceeded `MAX_STEP_FILE_BYTES`.
    large_file_paths: RefCell<IndexSet<Text>>,
}

impl Recorder {
    pub fn record(&self, at: Millis, event: Event) {
        if !self.closed.get() {
            self.text_bytes.set(self.text_bytes.get() + event.count_text_bytes());
            if let Event::Wrote { path, .. } = &event {
                self.written_paths.borrow_mut().insert(path.clone());
            }
            self.trace.borrow_mut().entries.push(Entry { at, event });
        }
    }

    /// Records the content of each file that a plugin wrote since the last call. Large files wait for `is_final`.
    pub fn record_file_contents(&self, at: Millis, is_final: bool, read_file: impl Fn(&str) -> Option<Text>) {
        let (mut paths, mut large_file_paths) = (self.written_paths.take(), self.large_file_paths.borrow_mut());
        if is_final {
            paths.extend(large_file_paths.drain(..));
        }
        paths.retain(|path| !large_file_paths.contains(path));
        for path in paths {
            match read_file(&path) {
                Some(text) if text.len() > MAX_STEP_FILE_BYTES && !is_final => _ = large_file_paths.insert(path),
                Some(text) => self.record(at, Event::FileContent { path, text }),
                None => {}
            }
        }
    }

    /// Describes the exceeded size limit, if any. The caller must then stop the run.
    pub fn find_exceeded_limit(&self) -> Option<String> {
        if self.text_bytes.get() > MAX_TEXT_BYTES {
            return Some(format!("{} MiB of text in the trace", MAX_TEXT_BYTES >> 20));
        }
        (self.trace.borrow().entries.len() > MAX_EVENTS).then(|| format!("{MAX_EVENTS} events in the trace"))
    }

    /// Records again after [`Self::close`].
    pub fn reopen(&self) {
        self.closed.set(false);
    }

    /// Ignores whatever happens while a stopped run unwinds.
    pub fn close(&self) {
        self.closed.set(true);
    }

    pub fn borrow_trace(&self) -> Ref<'_, Trace> {
        self.trace.borrow()
    }

    pub fn finish(&self) -> Trace {
        self.trace.take()
    }
}

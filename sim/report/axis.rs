//! Where each instant of a timeline is drawn.
//!
//! Calls take milliseconds and waits take minutes. So the scale is linear, except that a long stretch in which nothing
//! starts or ends is cut short.

use crate::trace::{Bar, DisplayDuration, Millis, Timeline};

/// No stretch is drawn longer than this many typical ones.
const MAX_DRAWN_GAP_RATIO: Millis = 4;

pub(super) struct TimeAxis {
    /// Each instant at which something starts or ends, and its distance from the first.
    time_offsets: Vec<(Millis, Millis)>,
    length: Millis,
}

impl TimeAxis {
    /// `extra_instants` get a position too.
    pub fn from_timeline(timeline: &Timeline, extra_instants: impl IntoIterator<Item = Millis>) -> Self {
        let bars = || timeline.tracks.iter().flat_map(|track| &track.bars);
        let mut event_times: Vec<_> =
            bars().flat_map(|bar| [Some(bar.from), bar.to, bar.held_until]).flatten().collect();
        event_times.extend(extra_instants);
        event_times.sort_unstable();
        event_times.dedup();
        let mut gaps: Vec<_> = event_times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let median_gap = gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(1);

        let mut time_offsets: Vec<(Millis, Millis)> = Vec::with_capacity(event_times.len());
        for at in event_times {
            let distance = time_offsets
                .last()
                .map_or(0, |&(last, distance)| distance + (at - last).min(median_gap * MAX_DRAWN_GAP_RATIO));
            time_offsets.push((at, distance));
        }
        let open_bar_duration = if bars().any(|bar| bar.to.is_none()) { median_gap } else { 0 };
        Self {
            length: (time_offsets.last().map_or(0, |&(_, distance)| distance) + open_bar_duration).max(1),
            time_offsets,
        }
    }

    /// How far along an instant of the timeline is, from 0 to 1. `None` is the far end.
    pub fn get_position(&self, at: Option<Millis>) -> f64 {
        at.map_or(1.0, |at| {
            self.time_offsets[self.time_offsets.partition_point(|&(mark, _)| mark < at)].1 as f64 / self.length as f64
        })
    }

    /// Positions and their labels, as many as fit side by side in `columns` characters.
    pub fn list_axis_labels(&self, columns: usize) -> Vec<(f64, String)> {
        let (mut ticks, mut free_from) = (Vec::new(), 0.0);
        for &(at, _) in &self.time_offsets {
            let position = self.get_position(Some(at));
            if position >= free_from {
                let label = DisplayDuration(at).to_string();
                free_from = position + (label.len() + 2) as f64 / columns as f64;
                ticks.push((position, label));
            }
        }
        ticks
    }
}

/// When the bar ran, in words.
pub(super) fn format_time_range(bar: &Bar) -> String {
    let failed = if bar.failed { ", failed" } else { "" };
    match bar.to {
        Some(to) if to == bar.from => format!("{to}ms{failed}"),
        Some(to) => format!("{}-{to}ms{failed}", bar.from),
        None => format!("from {}ms, never ended", bar.from),
    }
}

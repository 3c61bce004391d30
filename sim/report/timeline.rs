//! A timeline drawn in characters, so that overlap and barriers show at a glance.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{
    axis::{TimeAxis, format_time_range},
    style::{BOLD, DIM, FAILURE_STYLE, PROCESS_STYLE, SUCCESS_STYLE, apply_style},
};
use crate::trace::{Bar, BarKind, Millis, Timeline};

const TIMELINE_COLUMNS: usize = 48;
const LABEL_COLUMNS: usize = 40;

pub(super) fn render_timeline(timeline: &Timeline) -> String {
    let bars = timeline.tracks.iter().flat_map(|timeline_track| &timeline_track.bars);
    let Some(margin) = bars.map(|bar| format_label(bar).width() + 2).max() else { return String::new() };
    let axis = TimeAxis::from_timeline(timeline, []);
    let mut scale = String::new();
    for (position, tick) in axis.list_axis_labels(TIMELINE_COLUMNS) {
        scale = format!("{scale:width$}{tick}", width = margin + to_column(position));
    }
    let mut out = apply_style(DIM, scale) + "\n";
    for timeline_track in &timeline.tracks {
        out += &(apply_style(BOLD, &timeline_track.title) + "\n");
        for bar in &timeline_track.bars {
            let label = format_label(bar);
            let padding = " ".repeat(margin - label.width());
            out +=
                &format!("{label}{padding}{} {}\n", render_bar(&axis, bar), apply_style(DIM, format_time_range(bar)));
        }
    }
    out + "\n"
}

fn to_column(position: f64) -> usize {
    (position * TIMELINE_COLUMNS as f64).round() as usize
}

fn format_label(bar: &Bar) -> String {
    let full_label = format!("{}{}", if bar.kind == BarKind::Call { "    " } else { "  " }, bar.label);
    if full_label.width() <= LABEL_COLUMNS {
        return full_label;
    }
    let mut width = 0;
    let fits = |c: &char| {
        width += c.width().unwrap_or(0);
        width < LABEL_COLUMNS
    };
    full_label.chars().take_while(fits).chain(['…']).collect()
}

/// The bar, then dots while its result waits for those of earlier calls.
fn render_bar(axis: &TimeAxis, bar: &Bar) -> String {
    let column = |at: Option<Millis>| to_column(axis.get_position(at));
    let (from, to) = (column(Some(bar.from)), column(bar.to));
    let (glyph, style) = match bar.kind {
        BarKind::Turn => ("─", DIM),
        BarKind::Call => ("█", SUCCESS_STYLE),
        BarKind::Process => ("═", PROCESS_STYLE),
    };
    let (body, to) = if to == from { ("|".to_owned(), from + 1) } else { (glyph.repeat(to - from), to) };
    let commit_wait_width = bar.held_until.map_or(0, |until| column(Some(until)).saturating_sub(to));
    let (before, after) = (" ".repeat(from), " ".repeat(TIMELINE_COLUMNS + 1 - to - commit_wait_width));
    format!(
        "{before}{}{}{after}",
        apply_style(if bar.failed { FAILURE_STYLE } else { style }, body),
        apply_style(DIM, "·".repeat(commit_wait_width))
    )
}

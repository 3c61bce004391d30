//! A timeline with the findings of its run marked on it.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::HtmlEscaped;
use crate::{
    report::axis::{TimeAxis, format_time_range},
    runner::Run,
    trace::{Bar, BarKind, Millis, Timeline, Truncated},
    verdict::Finding,
};

/// About as many characters as a track is wide.
const TRACK_COLUMNS: usize = 70;

/// A run's timeline. Hosts whose timelines are equal share one.
#[derive(PartialEq)]
pub(super) struct TimelineWithFindings<'a> {
    timeline: &'a Timeline,
    finding_markers: Vec<(Millis, &'a Finding)>,
}

impl<'a> TimelineWithFindings<'a> {
    /// `None` if there is nothing to draw.
    pub fn from_run(run: &'a Run) -> Option<Self> {
        let timeline = &run.rendered_trace.as_ref()?.timeline;
        let locate = |finding| Some((run.failure_context.get_lines(finding)?.0.at, finding));
        let finding_markers = run.verdict.findings.iter().filter_map(locate).collect();
        (!timeline.tracks.is_empty()).then_some(Self { timeline, finding_markers })
    }

    pub fn write(&self, out: &mut String) -> fmt::Result {
        let axis = TimeAxis::from_timeline(self.timeline, self.finding_markers.iter().map(|&(at, _)| at));
        out.push_str("<div class=timeline><div class=rows><div class=\"row scale\"><span></span><div class=track>");
        for (position, label) in axis.list_axis_labels(TRACK_COLUMNS) {
            write!(out, "<span style=\"left:{:.2}%\">{label}</span>", position * 100.0)?;
        }
        out.push_str("</div></div>\n");
        self.write_finding_markers(out, &axis)?;
        let subjects: FxHashMap<_, _> =
            self.finding_markers.iter().filter_map(|&(_, finding)| Some((finding.subject_entry.0?, finding))).collect();
        for track in &self.timeline.tracks {
            writeln!(out, "<section class=lane><h3>{}</h3>", HtmlEscaped(&track.title))?;
            for bar in &track.bars {
                write_bar(out, &axis, bar, bar.entry.0.and_then(|index| subjects.get(&index).copied()))?;
            }
            out.push_str("</section>\n");
        }
        out.write_str("</div></div>\n")
    }

    /// Writes a row for each finding, and a vertical line through all rows at its time.
    fn write_finding_markers(&self, out: &mut String, axis: &TimeAxis) -> fmt::Result {
        let format_timeline_marker = |at| format!("<i style=\"left:{:.2}%\"></i>", axis.get_position(Some(at)) * 100.0);
        for &(at, finding) in &self.finding_markers {
            let title = Truncated(&finding.title).to_string();
            let (rule, title, mark) = (finding.rule, HtmlEscaped(&title), format_timeline_marker(at));
            write!(out, "<div class=\"row mark\" title=\"{title}\"><span><b>{rule}</b> {title}</span>")?;
            writeln!(out, "<div class=track>{mark}</div><small>{at}ms</small></div>")?;
        }
        let lines: String = self.finding_markers.iter().map(|&(at, _)| format_timeline_marker(at)).collect();
        writeln!(out, "<div class=\"row overlay\"><span></span><div class=track>{lines}</div></div>")
    }
}

/// `finding` is about this bar's call or process.
fn write_bar(out: &mut String, axis: &TimeAxis, bar: &Bar, finding: Option<&Finding>) -> fmt::Result {
    let kind = match bar.kind {
        BarKind::Turn => "turn",
        BarKind::Call => "call",
        BarKind::Process => "process",
    };
    let (label, detail) = (HtmlEscaped(&bar.label), HtmlEscaped(&bar.detail));
    let subject_class = if finding.is_some() { " subject" } else { "" };
    write!(out, "<div class=\"row {kind}{subject_class}\" title=\"{detail}\">")?;
    write!(out, "<span>{label} <small>{detail}</small></span><div class=track>")?;
    let commit_wait_segment = bar.held_until.map(|until| ("held", bar.to, Some(until)));
    let body = (if bar.failed { "bar error" } else { "bar" }, Some(bar.from), bar.to);
    for (class, from, to) in commit_wait_segment.into_iter().chain([body]) {
        let (left, right) = (axis.get_position(from) * 100.0, axis.get_position(to) * 100.0);
        write!(out, "<i class=\"{class}\" style=\"left:{left:.2}%;width:{:.2}%\"></i>", right - left)?;
    }
    write!(out, "</div><small>{}", format_time_range(bar))?;
    finding.iter().try_for_each(|finding| write!(out, " <b>{}</b>", finding.rule))?;
    out.write_str("</small></div>\n")
}

//! Derives the counters of a script from V8's block coverage.

use std::{cmp::Reverse, path::Path};

use serde::Deserialize;

use super::{
    counts::{ScriptKey, record_script},
    sites::CounterSites,
    sources::list_lines_and_columns,
};
use crate::loader::{
    source::{Source, read_text},
    typescript::is_typescript,
};

/// The inspector protocol's `Profiler.FunctionCoverage`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct V8Function {
    function_name: String,
    /// The whole function, and then the blocks whose count differs from that of the enclosing range.
    ranges: Vec<V8Range>,
}

/// Offsets count UTF-16 code units.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct V8Range {
    start_offset: u32,
    end_offset: u32,
    count: u64,
}

/// Adds the coverage of `file` to this thread's measurement. The first of `functions` is the script itself.
pub(in crate::loader) fn record_v8_coverage(root: &Path, file: &Path, is_unbuilt: bool, functions: &[V8Function]) {
    let Ok(source) = Source::load(file, is_unbuilt) else { return };
    let Some(script_range) = functions.first().and_then(|script| script.ranges.first()) else { return };
    let sites = CounterSites::collect(&source);
    let mut positions = list_lines_and_columns(&source.text, &sites.counter_offsets);
    // Node replaces types with spaces, so it runs every token at its position in the source.
    let stripped_text = (is_typescript(file) && !is_unbuilt).then(|| read_text(file).unwrap_or_default());
    if stripped_text.is_some() {
        for (line, column) in &mut positions {
            let position = source.map_position(*line, *column);
            (*line, *column) = (position.line, position.column);
        }
    }
    let mut line_starts = vec![0];
    for line in stripped_text.as_ref().unwrap_or(&source.text).split_inclusive('\n') {
        line_starts.push(line_starts[line_starts.len() - 1] + line.encode_utf16().count() as u32);
    }
    // Node keeps the byte order mark of a CommonJS file.
    let bom_length = u32::from(script_range.end_offset == line_starts[line_starts.len() - 1] + 1);
    let get_offset = |(line, column): (u32, u32)| {
        line_starts.get(line as usize - 1).map_or(0, |start| start + column - 1) + bom_length
    };
    let mut counts = look_up_hit_counts(list_coverage_ranges(functions), positions.into_iter().map(get_offset));
    // After a conditional expression, V8 returns to the count of the enclosing block and forgets an earlier `return`.
    for (first, second) in sites.consecutive_counters {
        counts[second] = counts[second].min(counts[first]);
    }
    record_script(&ScriptKey::new(root.into(), file.into(), is_unbuilt, &source), counts.into_iter());
}

fn list_coverage_ranges(functions: &[V8Function]) -> Vec<V8Range> {
    let mut ranges = Vec::new();
    for (index, function) in functions.iter().enumerate() {
        let Some((whole, blocks)) = function.ranges.split_first() else { continue };
        // The range of a synthetic function, such as `<instance_members_initializer>`, includes unrelated code.
        if !function.function_name.starts_with('<') {
            // The first character of a function stands for the code that creates it.
            ranges.push(V8Range { start_offset: whole.start_offset + u32::from(index > 0), ..*whole });
        }
        ranges.extend(blocks);
    }
    ranges
}

/// Returns the count of the innermost range at each of `offsets`.
fn look_up_hit_counts(mut ranges: Vec<V8Range>, offsets: impl Iterator<Item = u32>) -> Vec<u64> {
    ranges.sort_by_key(|range| (range.start_offset, Reverse(range.end_offset)));
    let mut offsets: Vec<_> = offsets.zip(0..).collect();
    offsets.sort_unstable();
    let (mut counts, mut open_ranges, mut ranges) = (vec![0; offsets.len()], Vec::new(), ranges.into_iter().peekable());
    for (offset, index) in offsets {
        open_ranges.extend(std::iter::from_fn(|| ranges.next_if(|range| range.start_offset <= offset)));
        while open_ranges.pop_if(|range| range.end_offset <= offset).is_some() {}
        counts[index] = open_ranges.last().map_or(0, |range| range.count);
    }
    counts
}

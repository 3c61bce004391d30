//! Applies the hunks of an update to a file's text.

use std::borrow::Cow;

use super::parse::Hunk;

const MAX_PREVIEW_CHARACTERS: usize = 80;

/// Lines are compared under each of these in turn, strictest first.
const LINE_NORMALIZERS: [fn(&str) -> Cow<'_, str>; 4] =
    [|line| line.into(), |line| line.trim_end().into(), |line| line.trim().into(), normalize_punctuation];

fn normalize_punctuation(line: &str) -> Cow<'_, str> {
    let to_ascii = |character| match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    };
    line.trim().chars().map(to_ascii).collect()
}

/// Returns the index of `pattern` in `lines`: at or after `start`, or at the end if `is_end_of_file`.
fn find_lines(lines: &[&str], pattern: &[&str], start: usize, is_end_of_file: bool) -> Option<usize> {
    if pattern.is_empty() {
        return Some(start);
    }
    let last = lines.len().checked_sub(pattern.len())?;
    let first = if is_end_of_file { last } else { start };
    LINE_NORMALIZERS.into_iter().find_map(|normalize| {
        let expected: Vec<_> = pattern.iter().map(|line| normalize(line)).collect();
        (first..=last)
            .find(|&index| lines[index..].iter().zip(&expected).all(|(line, expected)| normalize(line) == *expected))
    })
}

fn strip_empty_last_line<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    lines.strip_suffix(&[""]).unwrap_or(lines)
}

fn describe_mismatch(hunk: &Hunk, stage: &str, line: &str) -> String {
    let preview: String = line.chars().take(MAX_PREVIEW_CHARACTERS).collect();
    let ellipsis = if preview.len() < line.len() { "…" } else { "" };
    format!("hunk at patch line {} ({stage}) does not match — {preview}{ellipsis}", hunk.line_number)
}

/// Returns the patched `text`, or the description of the first hunk that does not match.
pub fn apply_hunks(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let original: Vec<_> = text.split_terminator('\n').collect();
    let (mut replacements, mut cursor) = (Vec::new(), 0);
    for hunk in hunks {
        if let Some(context) = hunk.context {
            cursor = 1 + find_lines(&original, &[context], cursor, false)
                .ok_or_else(|| describe_mismatch(hunk, "context", context))?;
        }
        let (old_lines, new_lines) = (&hunk.old_lines[..], &hunk.new_lines[..]);
        if old_lines.is_empty() {
            replacements.push((strip_empty_last_line(&original).len(), 0, new_lines));
            continue;
        }
        let stripped = old_lines.strip_suffix(&[""]).map(|old_lines| (old_lines, strip_empty_last_line(new_lines)));
        let replacement = [(old_lines, new_lines)].into_iter().chain(stripped).find_map(|(old_lines, new_lines)| {
            Some((find_lines(&original, old_lines, cursor, hunk.is_end_of_file)?, old_lines.len(), new_lines))
        });
        let replacement = replacement.ok_or_else(|| describe_mismatch(hunk, "oldLines", old_lines[0]))?;
        cursor = replacement.0 + replacement.1;
        replacements.push(replacement);
    }
    replacements.sort_by_key(|(start, ..)| *start);
    let mut lines = original.clone();
    for (start, old_count, new_lines) in replacements.into_iter().rev() {
        // Hunks that are anchored at the end of the file may overlap.
        lines.splice(start.min(lines.len())..(start + old_count).min(lines.len()), new_lines.iter().copied());
    }
    if lines.last() != Some(&"") {
        lines.push("");
    }
    Ok(lines.join("\n"))
}

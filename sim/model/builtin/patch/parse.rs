//! The parser of `apply_patch`'s input.

use std::fmt;

const BEGIN_MARKER: &str = "*** Begin Patch";
const END_MARKER: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";
const EMPTY_HUNK_MESSAGE: &str = "Update hunk must contain context, added, or removed lines";

pub struct Operation<'a> {
    pub path: &'a str,
    pub line_number: usize,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Add { content: String },
    Delete,
    Update { destination: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Default)]
pub struct Hunk<'a> {
    pub line_number: usize,
    /// The text after `@@`: a line that precedes the hunk.
    pub context: Option<&'a str>,
    pub old_lines: Vec<&'a str>,
    pub new_lines: Vec<&'a str>,
    pub is_end_of_file: bool,
}

#[derive(Debug)]
pub struct SyntaxError {
    line_number: usize,
    reason: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Invalid patch at line {}: {}", self.line_number, self.reason)
    }
}

type Result<T> = std::result::Result<T, SyntaxError>;

fn reject<T>(line_number: usize, reason: impl Into<String>) -> Result<T> {
    Err(SyntaxError { line_number, reason: reason.into() })
}

pub fn parse_patch(input: &str) -> Result<Vec<Operation<'_>>> {
    let (body, last_line_number) = split_body(input)?;
    let (mut operations, mut has_ended) = (Vec::<Operation>::new(), false);
    for (line_number, line) in body {
        // In an update, a leading space marks a context line.
        let is_in_update = matches!(operations.last(), Some(Operation { action: Action::Update { .. }, .. }));
        let header = if is_in_update { line.trim_end() } else { line.trim() };
        if has_ended {
            if !header.is_empty() {
                return reject(line_number, format!("Unexpected content after '{END_MARKER}'"));
            }
        } else if header == END_MARKER {
            check_operation_complete(operations.last(), line_number)?;
            has_ended = true;
        } else if let Some((path, action)) = parse_header(header) {
            check_operation_complete(operations.last(), line_number)?;
            operations.push(Operation { path, line_number, action });
        } else {
            match operations.last_mut().map(|operation| &mut operation.action) {
                None if header.starts_with("*** Environment ID:") => {
                    let reason = "Environment ID headers are unsupported; the caller selects the filesystem provider";
                    return reject(line_number, reason);
                }
                Some(Action::Add { content }) if line.starts_with('+') => content.extend([&line[1..], "\n"]),
                Some(Action::Update { destination, hunks }) => {
                    parse_update_line(destination, hunks, line_number, line)?
                }
                _ => {
                    let reason =
                        "Expected an Add File, Delete File, or Update File header; added content must start with +";
                    return reject(line_number, reason);
                }
            }
        }
    }
    check_operation_complete(operations.last(), last_line_number)?;
    Ok(operations)
}

/// Returns the numbered lines between the first and the last marker, and the number of the last marker's line.
fn split_body(input: &str) -> Result<(Vec<(usize, &str)>, usize)> {
    let first_line_number = input[..input.len() - input.trim_start().len()].matches('\n').count() + 1;
    let lines = input.trim().split('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
    let lines: Vec<_> = (first_line_number..).zip(lines).collect();
    let lines = match &lines[..] {
        [(_, "<<EOF" | "<<'EOF'" | "<<\"EOF\""), inner @ .., (_, last)]
            if last.ends_with("EOF") && inner.len() >= 2 =>
        {
            inner
        }
        lines => lines,
    };
    let (first, last) = (lines[0], lines[lines.len() - 1]);
    for ((line_number, line), marker) in [(first, BEGIN_MARKER), (last, END_MARKER)] {
        if line.trim() != marker {
            return reject(line_number, format!("Expected '{marker}'"));
        }
    }
    // DSH strips a second carriage return.
    let body =
        lines[1..lines.len() - 1].iter().map(|&(number, line)| (number, line.strip_suffix('\r').unwrap_or(line)));
    Ok((body.collect(), last.0))
}

fn parse_header(header: &str) -> Option<(&str, Action<'_>)> {
    let (verb, path) = header.strip_prefix("*** ")?.split_once(" File: ")?;
    let action = match verb {
        "Add" => Action::Add { content: String::new() },
        "Delete" => Action::Delete,
        "Update" => Action::Update { destination: None, hunks: Vec::new() },
        _ => return None,
    };
    Some((path, action))
}

/// Checks the `operation` that ends at `line_number`.
fn check_operation_complete(operation: Option<&Operation>, line_number: usize) -> Result<()> {
    match operation {
        Some(Operation { path, line_number, action: Action::Update { hunks, .. } }) if hunks.is_empty() => {
            reject(*line_number, format!("Update for '{path}' requires at least one hunk"))
        }
        Some(Operation { action: Action::Update { hunks, .. }, .. }) => check_last_hunk(hunks, line_number),
        _ => Ok(()),
    }
}

fn check_last_hunk(hunks: &[Hunk], line_number: usize) -> Result<()> {
    let is_empty = hunks.last().is_some_and(|hunk| hunk.old_lines.is_empty() && hunk.new_lines.is_empty());
    if is_empty { reject(line_number, EMPTY_HUNK_MESSAGE) } else { Ok(()) }
}

fn parse_update_line<'a>(
    destination: &mut Option<&'a str>,
    hunks: &mut Vec<Hunk<'a>>,
    line_number: usize,
    line: &'a str,
) -> Result<()> {
    let text = line.trim_end();
    if text == "@@" || text.starts_with("@@ ") {
        check_last_hunk(hunks, line_number)?;
        hunks.push(Hunk { line_number, context: text.strip_prefix("@@ "), ..Hunk::default() });
    } else if hunks.last().is_some_and(|hunk| hunk.is_end_of_file) {
        if !text.is_empty() {
            return reject(line_number, format!("Expected '@@' after '{END_OF_FILE}'"));
        }
    } else if let Some(path) = text.strip_prefix("*** Move to: ").filter(|_| hunks.is_empty() && destination.is_none())
    {
        *destination = Some(path);
    } else if text == END_OF_FILE {
        check_last_hunk(hunks, line_number)?;
        if let Some(hunk) = hunks.last_mut() {
            hunk.is_end_of_file = true;
        }
    } else if line.is_empty() || line.starts_with([' ', '+', '-']) {
        let hunk = match hunks.last_mut() {
            Some(hunk) => hunk,
            None => hunks.push_mut(Hunk { line_number, ..Hunk::default() }),
        };
        let content = line.get(1..).unwrap_or_default();
        hunk.old_lines.extend((!line.starts_with('+')).then_some(content));
        hunk.new_lines.extend((!line.starts_with('-')).then_some(content));
    } else {
        return reject(line_number, "Expected a context (' '), added ('+'), removed ('-') line, or '@@'");
    }
    Ok(())
}

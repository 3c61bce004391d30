//! Source files, annotated with their coverage.

use std::{
    fmt::{self, Write},
    path::Path,
};

use super::HtmlEscaped;
use crate::{
    loader::coverage::{Coverage, FileCoverage, Ratio},
    report::{
        coverage::{format_coverage_ratios, format_percentage},
        format_path,
    },
    trace::Escaped,
};

/// A minified bundle has lines of megabytes.
const MAX_LINE_CHARS: usize = 400;
/// A browser is slow to lay out more.
const MAX_FILE_LINES: usize = 20_000;

/// The line in the page's header.
pub(super) fn write_coverage_link(out: &mut String, coverage: &Coverage) -> fmt::Result {
    writeln!(out, "<p><a href=#coverage>Coverage</a>: {}</p>", format_coverage_ratios(coverage))
}

/// One collapsed section for each file, those with the most unreached lines first.
pub(super) fn write_coverage(out: &mut String, coverage: &Coverage) -> fmt::Result {
    out.push_str(
        "<h2 id=coverage>Coverage</h2>\n<p class=faint>The second column is the execution count. \
         <span class=missed>Never ran.</span> <span class=partial>Ran, but not every branch or function on it.</span></p>\n\
         <div class=ratios><b>File</b><b>Lines</b><b>Branches</b><b>Functions</b></div>\n",
    );
    let mut files: Vec<_> = coverage.files.iter().collect();
    files.sort_by_cached_key(|(_, file)| {
        let Ratio { covered, total } = file.get_line_ratio();
        std::cmp::Reverse(total - covered)
    });
    for (path, file) in &files {
        let open = if files.len() == 1 { " open" } else { "" };
        write!(
            out,
            "<details class=file{open}><summary class=ratios><span>{}</span>",
            HtmlEscaped(&format_path(path))
        )?;
        for ratio in [file.get_line_ratio(), file.get_branch_ratio(), file.get_function_ratio()] {
            let Ratio { covered, total } = ratio;
            match total {
                0 => out.push_str("<span class=faint>-</span>"),
                _ => write!(
                    out,
                    "<span><meter value={covered} max={total}></meter> {} <small>{covered}/{total}</small></span>",
                    format_percentage(ratio)
                )?,
            }
        }
        out.push_str("</summary>");
        write_source(out, path, file)?;
        out.push_str("</details>\n");
    }
    Ok(())
}

fn write_source(out: &mut String, path: &Path, file: &FileCoverage) -> fmt::Result {
    let text = match Coverage::read_source(path) {
        Ok(text) => text,
        Err(error) => return writeln!(out, "<p>The file cannot be read: {}.</p>", error.kind()),
    };
    out.push_str("<pre class=source>");
    for (line, code) in (1..).zip(text.lines()).take(MAX_FILE_LINES) {
        let branches = file.branches.range((line, 0, 0)..(line + 1, 0, 0)).map(|(_, count)| *count);
        let functions = file.functions.range((line, 0)..(line + 1, 0)).map(|(_, (_, count))| *count);
        let [missed_branch_count, missed_function_count] =
            [branches.filter(|count| *count == 0).count(), functions.filter(|count| *count == 0).count()];
        let count = file.lines.get(&line);
        match count {
            Some(0) => out.push_str("<span class=missed>"),
            None if missed_branch_count + missed_function_count > 0 => out.push_str("<span class=missed>"),
            _ if missed_branch_count + missed_function_count > 0 => write!(
                out,
                "<span class=partial title=\"Branches not taken: {missed_branch_count}. \
                 Functions not called: {missed_function_count}.\">"
            )?,
            _ => out.push_str("<span>"),
        }
        let end = code.char_indices().nth(MAX_LINE_CHARS).map_or(code.len(), |(offset, _)| offset);
        let ellipsis = if end < code.len() { "…" } else { "" };
        let code = code[..end].split('\t').map(|part| Escaped(part).to_string()).collect::<Vec<_>>().join("\t");
        let count = count.map(u64::to_string).unwrap_or_default();
        write!(out, "<i>{line}</i><i>{count}</i>{}{ellipsis}</span>", HtmlEscaped(&code))?;
    }
    out.push_str("</pre>");
    match text.lines().count().saturating_sub(MAX_FILE_LINES) {
        0 => Ok(()),
        omitted_count => writeln!(out, "<p class=faint>{omitted_count} more lines are not shown.</p>"),
    }
}

//! Removes the parts of a text that also differ between two runs of the real DSH.

use std::sync::LazyLock;

use regex::Regex;

/// The bytes compared at each end of a result that the spill policy truncated at a nondeterministic offset.
const COMPARED_HEAD_TAIL_BYTES: usize = 20_000;

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("it is a valid pattern")
}

/// Replaces UUIDs, and the random parts of command ids, of job ids and of the paths of spilled output.
pub(super) fn mask_ids(text: &str) -> String {
    static ID_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        let spill = "(dsh-spill-)[0-9A-Za-z]+(/session-[0-9a-f]+/)[0-9a-f]+";
        let output = "(dsh-subprocess-)[0-9A-Za-z]+/dsh-subprocess-[0-9]+-[0-9]+-[0-9a-f]+";
        let job = r"([a-z]-)[0-9a-f]{16}\b";
        compile_regex(&format!("{uuid}|{spill}|{output}|(cmd-)[0-9a-f]{{8}}|{job}"))
    });
    ID_PATTERN.replace_all(text, "${1}${3}${4}${5}${2}<id>").into_owned()
}

/// Whether the text names a path that is longer in a real run.
pub(super) fn contains_simulated_path(text: &str) -> bool {
    static PATH_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"/(ws|home/user|host|tmp)\b"));
    PATH_PATTERN.is_match(text)
}

/// Normalizes a result of `tool`. `had_paths` is whether its spill file [`contains_simulated_path`]. ripgrep's file order is
/// nondeterministic, and so is the set of files that remains after truncation.
pub(super) fn normalize_result(tool: &str, text: &str, had_paths: bool) -> String {
    static OMITTED_BYTES_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\n\n\(Omitted [0-9]+ bytes\."));
    static TRUNCATION_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^Found [0-9]+ of [0-9]+ matches|\n\(Showing [0-9]+ of "));
    let text = &mask_ids(text);
    let is_search = tool == "grep" || tool == "glob";
    if (is_search || had_paths)
        && let Some(notice) =
            OMITTED_BYTES_PATTERN.find(text).filter(|notice| notice.start() > 2 * COMPARED_HEAD_TAIL_BYTES)
    {
        let (retained, rest) = (&text.as_bytes()[..notice.start()], &text[notice.end()..]);
        let [head, tail] =
            [&retained[..COMPARED_HEAD_TAIL_BYTES], &retained[retained.len() - COMPARED_HEAD_TAIL_BYTES..]]
                .map(String::from_utf8_lossy);
        return match is_search {
            true => format!("{} … (Omitted bytes.{rest}", head.lines().next().filter(|_| tool == "grep").unwrap_or("")),
            false => format!("{head} … {tail} (Omitted bytes.{rest}"),
        };
    }
    if !is_search {
        return text.into();
    }
    let mut lines = label_lines(text);
    if TRUNCATION_PATTERN.is_match(text) {
        let frame = text.lines().filter(|line| line.starts_with("Found ") || line.starts_with('('));
        let rows = text.lines().filter(|line| tool == "glob" || line.starts_with("Line "));
        return format!("{} ({} rows)", frame.collect::<Vec<_>>().join("\n"), rows.count());
    }
    lines.sort();
    lines.iter().map(|(_, _, line)| *line).collect::<Vec<_>>().join("\n")
}

/// Returns `(file, index within the file, line)` for each line of `text`.
fn label_lines(text: &str) -> Vec<(&str, usize, &str)> {
    let (mut file, mut index) = ("", 0);
    let label = |line| {
        (file, index) = if str::starts_with(line, "Line ") { (file, index + 1) } else { (line, 0) };
        (file, index, line)
    };
    text.lines().map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignores_file_order_but_not_line_order() {
        let grep = |body: &str| normalize_result("grep", &format!("Found 3 matches\n\n{body}"), false);
        let text = grep("a\nLine 1: x\nLine 2: y\n\nb\nLine 1: z");
        assert_eq!(text, grep("b\nLine 1: z\n\na\nLine 1: x\nLine 2: y"));
        assert_ne!(text, grep("b\nLine 1: x\nLine 2: y\n\na\nLine 1: z"));
        assert_ne!(text, grep("a\nLine 2: y\nLine 1: x\n\nb\nLine 1: z"));
    }

    #[test]
    fn other_tools_keep_their_order() {
        assert_ne!(normalize_result("read", "a\nb", false), normalize_result("read", "b\na", false));
    }

    #[test]
    fn compares_a_truncated_search_by_counts_and_footer() {
        let glob = |paths: &str, footer: &str| {
            normalize_result("glob", &format!("{paths}\n\n(Showing 2 of 3 paths. {footer})"), false)
        };
        assert_eq!(glob("a\nb", "Stored."), glob("c\na", "Stored."));
        assert_ne!(glob("a\nb", "Stored."), glob("a\nb", "Not saved."));
        assert_ne!(glob("a\nb", "Stored."), glob("a", "Stored."));
    }

    #[test]
    fn masked_spill_path_keeps_session_and_name() {
        let text = mask_ids("/tmp/dsh-spill-Ab3xYz/session-ca978112ca1b/0f3e11aa22bb-grep-results.txt");
        assert_eq!(text, "/tmp/dsh-spill-/session-ca978112ca1b/<id>-grep-results.txt");
    }
}

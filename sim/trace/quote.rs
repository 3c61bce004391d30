//! Puts text from plugins and scenarios on one line, with nothing that a terminal would act on.

use std::fmt::{self, Display, Write};

use xxhash_rust::xxh3::xxh3_64;

/// The maximum number of characters of one value that a line of the trace shows.
const MAX_DISPLAY_CHARS: usize = 160;

/// The text with line breaks, control characters and direction overrides written as escapes.
pub struct Escaped<'a>(pub &'a str);

/// [`Escaped`], and when long, cut to its start, its size and a hash of the whole.
pub struct Truncated<'a>(pub &'a str);

/// [`Truncated`] between quotes. Backslashes are doubled, so that no two texts look alike.
pub struct Quoted<'a>(pub &'a str);

/// Whether a terminal would act on the character, or a reader not see it.
pub fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str, needs_escape: impl Fn(char) -> bool) -> fmt::Result {
    let mut rest = text;
    while let Some(index) = rest.bytes().position(|byte| !(b' '..=b'~').contains(&byte) || byte == b'\\') {
        let character = rest[index..].chars().next().expect("a character begins there");
        f.write_str(&rest[..index])?;
        if needs_escape(character) { character.escape_default().fmt(f) } else { f.write_char(character) }?;
        rest = &rest[index + character.len_utf8()..];
    }
    f.write_str(rest)
}

fn truncate_text(text: &str) -> &str {
    if text.len() <= MAX_DISPLAY_CHARS {
        return text;
    }
    text.char_indices().nth(MAX_DISPLAY_CHARS).map_or(text, |(index, _)| &text[..index])
}

fn write_truncation_suffix(f: &mut fmt::Formatter<'_>, text: &str, prefix: &str) -> fmt::Result {
    if prefix.len() == text.len() {
        return Ok(());
    }
    f.write_str("… (")?;
    match text.lines().count() {
        1 => write!(f, "{} bytes", text.len())?,
        lines => write!(f, "{lines} lines")?,
    }
    write!(f, ", #{:08x})", xxh3_64(text.as_bytes()) >> 32)
}

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_escaped(f, self.0, is_hidden)
    }
}

impl Display for Truncated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = truncate_text(self.0);
        Escaped(prefix).fmt(f)?;
        write_truncation_suffix(f, self.0, prefix)
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = truncate_text(self.0);
        f.write_char('"')?;
        write_escaped(f, prefix, |character| character == '\\' || is_hidden(character))?;
        f.write_char('"')?;
        write_truncation_suffix(f, self.0, prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_act_on_and_keeps_chinese() {
        assert_eq!(Escaped("中文\n\u{1b}[2J\u{202e}").to_string(), r"中文\n\u{1b}[2J\u{202e}");
    }

    #[test]
    fn a_quoted_backslash_differs_from_an_escape() {
        assert_ne!(Quoted("a\n").to_string(), Quoted(r"a\n").to_string());
    }

    #[test]
    fn a_change_past_the_cut_still_shows() {
        let start = "中\n".repeat(300);
        let (one, two) = (Quoted(&format!("{start}1")).to_string(), Quoted(&format!("{start}2")).to_string());
        assert!(one.contains("… (301 lines, #"), "{one}");
        assert_ne!(one, two);
    }
}

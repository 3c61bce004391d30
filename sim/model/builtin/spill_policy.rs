//! The size limit of a tool's text, and the shortened form of a text that was spilled to a file.

use super::{utf16_len, utf16_prefix};
use crate::hosts::{Feature, HostVersion};

const MAX_INLINE_BYTES: usize = 50_000;
const MAX_INLINE_TOKENS: usize = 12_500;
const UTF16_UNITS_PER_TOKEN: usize = 4;
const TOKENS_PER_BLOCK: usize = 4;
const OMISSION_MARKER: &str = "\n\n[...]\n\n";

pub fn exceeds_spill_threshold(host: HostVersion, text: &str) -> bool {
    if host.has(Feature::TokenSpillLimit) {
        // The byte length is a cheap upper bound that avoids counting tokens for most texts.
        text.len() > tokens_to_units(MAX_INLINE_TOKENS) && estimate_tokens(text) > MAX_INLINE_TOKENS
    } else {
        text.len() > MAX_INLINE_BYTES
    }
}

/// Returns the head and tail of an oversized `text`, with a notice that names `locator`.
pub fn truncate_spilled_text(host: HostVersion, text: &str, locator: &str, hint: &str) -> String {
    let notice = |omitted| format!("\n\n(Omitted {omitted} bytes. Full formatted result stored at: {locator}. {hint})");
    let longest_notice = notice(text.len());
    let (head, gap, tail) = if host.has(Feature::TokenSpillLimit) {
        let budget =
            MAX_INLINE_TOKENS.saturating_sub(estimate_tokens(OMISSION_MARKER) + estimate_tokens(&longest_notice));
        (
            utf16_prefix(text, tokens_to_units(budget.div_ceil(2))),
            OMISSION_MARKER,
            utf16_suffix(text, tokens_to_units(budget / 2)),
        )
    } else {
        let budget = MAX_INLINE_BYTES.saturating_sub(longest_notice.len());
        let (head_end, tail_start) = (budget.div_ceil(2), text.len().saturating_sub(budget / 2));
        (&text[..text.floor_char_boundary(head_end)], "", &text[text.ceil_char_boundary(tail_start)..])
    };
    format!("{head}{gap}{tail}{}", notice(text.len().saturating_sub(head.len() + tail.len())))
}

/// Estimates the token count as DSH does.
fn estimate_tokens(text: &str) -> usize {
    utf16_len(text).div_ceil(UTF16_UNITS_PER_TOKEN) + TOKENS_PER_BLOCK
}

fn tokens_to_units(tokens: usize) -> usize {
    tokens.saturating_sub(TOKENS_PER_BLOCK) * UTF16_UNITS_PER_TOKEN
}

fn utf16_suffix(text: &str, units: usize) -> &str {
    &text[text.len() - super::count_prefix_utf8_bytes(text.chars().rev(), units)..]
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(HostVersion::Rc8, "x", 50_000)]
    #[case(HostVersion::Rc8, "é", 25_000)]
    #[case(HostVersion::V021, "é", 49_984)]
    #[case(HostVersion::V021, "😀", 24_992)]
    fn one_character_past_the_limit_is_shortened_to_fit(
        #[case] host: HostVersion,
        #[case] unit: &str,
        #[case] fits: usize,
    ) {
        assert!(!exceeds_spill_threshold(host, &unit.repeat(fits)));
        let text = unit.repeat(fits + 1);
        assert!(exceeds_spill_threshold(host, &text));

        let shortened = truncate_spilled_text(host, &text, "/T", "H.");
        assert!(!exceeds_spill_threshold(host, &shortened));
        let (retained, notice) = shortened.rsplit_once("\n\n").unwrap();
        let omitted = text.len() - retained.replace(OMISSION_MARKER, "").len();
        assert_eq!(notice, format!("(Omitted {omitted} bytes. Full formatted result stored at: /T. H.)"));
        assert_eq!(retained.contains(OMISSION_MARKER), host != HostVersion::Rc8);
    }
}

//! Spelling suggestions for unknown names.

/// Longer names are not compared, since the cost is quadratic.
const MAX_NAME_LENGTH: usize = 200;
const MAX_LISTED_NAMES: usize = 24;

/// The name in `known` that is closest to `word`. Case, `-` and `_` are ignored, and a third of the characters may
/// differ.
pub fn suggest_name<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_NAME_LENGTH {
        return None;
    }
    let word = normalize_name(word);
    let scored_names = known.into_iter().filter(|name| name.len() <= MAX_NAME_LENGTH).filter_map(|name| {
        let normalized_name = normalize_name(name);
        let distance = strsim::osa_distance(&word, &normalized_name);
        let (shorter, longer) =
            if word.len() < normalized_name.len() { (&word, &normalized_name) } else { (&normalized_name, &word) };
        let is_prefix_or_suffix = shorter.len() >= 4 && (longer.starts_with(shorter) || longer.ends_with(shorter));
        (distance <= longer.chars().count() / 3 || is_prefix_or_suffix).then_some((distance, name))
    });
    scored_names.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

fn normalize_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// Help for an unknown `word`: a suggestion, or else the list of `known` names. `plural_noun` describes them.
pub(super) fn format_choices<'a>(
    word: &str,
    plural_noun: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> String {
    if let Some(suggestion) = suggest_name(word, known.clone()) {
        return format!("did you mean `{suggestion}`?");
    }
    let names: Vec<&str> = known.take(MAX_LISTED_NAMES + 1).collect();
    match names.len() {
        0 => format!("there are no {plural_noun}"),
        1..=MAX_LISTED_NAMES => format!("the {plural_noun} are {}", names.join(", ")),
        _ => format!("the {plural_noun} are {}, …", names[..MAX_LISTED_NAMES].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::suggest_name;

    #[rstest]
    #[case("stpes", Some("steps"))]
    #[case("step", Some("steps"))]
    #[case("max_parallel_tool_calls", Some("maxParallelToolCalls"))]
    #[case("warning", Some("warn"))]
    #[case("codegraph_explore", Some("mcp__codegraph__codegraph_explore"))]
    #[case("b", None)]
    #[case("banana", None)]
    fn finds_only_close_names(#[case] word: &str, #[case] suggestion: Option<&str>) {
        let known = ["steps", "maxParallelToolCalls", "warn", "a", "mcp__codegraph__codegraph_explore"];
        assert_eq!(suggest_name(word, known), suggestion);
    }
}

//! The items of `hosts` and `--host`: a host name, a DSH tag or a semver range.

use std::{fmt, str::FromStr};

use nodejs_semver::{Range, Version};

use super::{DshVersion, HOST_NAMES, HostId, HostVersion};

const OPERATOR_CHARACTERS: [char; 5] = ['<', '>', '=', '^', '~'];

/// A set of DSH versions, in npm's range syntax.
///
/// Unlike in npm, a bound without a prerelease part stands for its whole release line: `>=0.2.1` admits `0.2.1-rc.5`,
/// and `<0.2.3` does not admit `0.2.3-alpha.4`.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRange {
    text: String,
    /// A version is admitted if it satisfies every comparator of one alternative.
    alternatives: Vec<Vec<Comparator>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Comparator {
    range: Range,
    /// Whether a version is compared with its prerelease part. If not, the bound stands for a whole release line.
    compares_prerelease: bool,
}

/// What a complete bound without a prerelease part, such as `>=0.2.1`, stands for.
#[derive(Clone, Copy, PartialEq)]
enum FullVersionMeaning {
    ReleaseLine,
    /// The release, which is later than its prereleases.
    Release,
}

impl Comparator {
    fn parse(operator: &str, bound: &str, complete_bound: FullVersionMeaning) -> Option<Self> {
        let bound = bound.strip_prefix('v').unwrap_or(bound).split('+').next()?;
        let has_prerelease = bound.contains('-');
        let is_version_component = |part: &str| matches!(part, "x" | "X" | "*") || part.parse::<u32>().is_ok();
        // `Range::parse` skips text that it does not understand, so the syntax is validated here.
        let is_valid_bound = match has_prerelease {
            true => bound.parse::<DshVersion>().is_ok(),
            false => bound.split('.').count() <= 3 && bound.split('.').all(is_version_component),
        };
        let is_valid_operator = ["", "=", "<", "<=", ">", ">=", "^", "~", "~>"].contains(&operator);
        let range = Range::parse(format!("{operator}{bound}")).ok().filter(|_| is_valid_bound && is_valid_operator)?;
        let is_release = complete_bound == FullVersionMeaning::Release && bound.parse::<DshVersion>().is_ok();
        Some(Self { range, compares_prerelease: has_prerelease || is_release })
    }

    fn admits(&self, version: &Version) -> bool {
        match self.compares_prerelease {
            true => self.range.satisfies_with_prerelease(version, true),
            false => self.range.satisfies(&Version::from((version.major(), version.minor(), version.patch()))),
        }
    }
}

fn parse_alternative(text: &str, complete_bound: FullVersionMeaning) -> Option<Vec<Comparator>> {
    if let Some((low, high)) = text.split_once(" - ") {
        let parse_range_bound =
            |operator, bound: &str| Comparator::parse(operator, bound.trim(), FullVersionMeaning::ReleaseLine);
        return Some(vec![parse_range_bound(">=", low)?, parse_range_bound("<=", high)?]);
    }
    let (mut words, mut comparators) = (text.split_whitespace(), Vec::new());
    while let Some(word) = words.next() {
        let bound = word.trim_start_matches(OPERATOR_CHARACTERS);
        let operator = &word[..word.len() - bound.len()];
        let bound = if bound.is_empty() { words.next()? } else { bound };
        comparators.push(Comparator::parse(operator, bound, complete_bound)?);
    }
    Some(comparators)
}

fn parse_alternatives(text: &str, complete_bound: FullVersionMeaning) -> Option<Vec<Vec<Comparator>>> {
    text.split("||").map(|alternative| parse_alternative(alternative, complete_bound)).collect()
}

fn satisfies_any(alternatives: &[Vec<Comparator>], version: DshVersion) -> bool {
    let version = version.to_semver();
    alternatives.iter().any(|comparators| comparators.iter().all(|comparator| comparator.admits(&version)))
}

/// npm's `satisfies` with `includePrerelease`, except that a blank range admits nothing.
pub(super) fn satisfies_npm_range(text: &str, version: DshVersion) -> bool {
    let alternatives = parse_alternatives(text, FullVersionMeaning::Release).filter(|_| !text.trim().is_empty());
    alternatives.is_some_and(|alternatives| satisfies_any(&alternatives, version))
}

/// Whether a version without an operator is plausible: a host name, a tag such as `0.4.0-rc.2`, or a future release.
fn is_plausible_host(version: DshVersion) -> bool {
    let newest = Version::parse(HOST_NAMES[HOST_NAMES.len() - 1]).expect("a host name is a version");
    let semver = version.to_semver();
    HOST_NAMES.contains(&version.as_str()) || semver.pre_release().len() > 1 || semver > newest
}

impl HostRange {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn admits(&self, host: impl Into<HostId>) -> bool {
        satisfies_any(&self.alternatives, host.into().get_version())
    }
}

/// Whether one of `ranges` admits `host`. An empty list admits every host.
pub fn is_admitted(ranges: &[HostRange], host: impl Into<HostId>) -> bool {
    let host = host.into();
    ranges.is_empty() || ranges.iter().any(|range| range.admits(host))
}

/// The modelled hosts that `ranges` admit, oldest first.
pub fn select_modelled_hosts(ranges: &[HostRange]) -> Vec<HostVersion> {
    HostVersion::ALL.into_iter().filter(|&host| is_admitted(ranges, host)).collect()
}

/// Why a text is not a [`HostRange`].
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HostRangeError {
    #[error("unknown host; the hosts are {}", HOST_NAMES.join(", "))]
    UnknownHost,
    #[error("expected a host name such as 0.2.1, a DSH tag such as 0.4.0-rc.2, or a range such as \">=0.2.1 <0.4.0\"")]
    InvalidSyntax,
}

impl FromStr for HostRange {
    type Err = HostRangeError;

    fn from_str(text: &str) -> Result<Self, HostRangeError> {
        let text = text.trim().to_ascii_lowercase();
        if text.parse().is_ok_and(|version| !is_plausible_host(version)) {
            return Err(HostRangeError::UnknownHost);
        }
        let alternatives =
            parse_alternatives(&text, FullVersionMeaning::ReleaseLine).filter(|all| !all.iter().any(Vec::is_empty));
        Ok(Self { alternatives: alternatives.ok_or(HostRangeError::InvalidSyntax)?, text })
    }
}

impl From<HostId> for HostRange {
    fn from(host: HostId) -> Self {
        let parse_as_exact_range = |_| format!("={}", host.name().split('+').next().unwrap_or_default()).parse();
        host.name().parse().or_else(parse_as_exact_range).expect("`=` and an exact version is a valid range")
    }
}

impl fmt::Display for HostRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(">=0.2.1", "0.2.1-rc.5", true)]
    #[case(">= 0.2.1", "0.4.1-alpha.2", true)]
    #[case(">=0.2.1", "0.1.0-rc.8", false)]
    #[case(">0.2.1", "0.2.1", false)]
    #[case(">0.2.1", "0.2.2-rc.1", true)]
    #[case("<0.2.3", "0.2.3-alpha.4", false)]
    #[case("<=0.2.3", "0.2.3-alpha.4", true)]
    #[case(">=0.1.0-rc.8 <0.2.2", "0.1.0-rc.8", true)]
    #[case(">=0.1.0-rc.8 <0.2.2", "0.1.0-rc.7", false)]
    #[case(">=0.1.0-rc.8 <0.2.2", "0.2.1-rc.5", true)]
    #[case(">=0.1.0-rc.8 <0.2.2", "0.2.2-alpha.1", false)]
    #[case("0.2.1", "0.2.1-alpha.1", true)]
    #[case("0.2.1-rc.5", "0.2.1-rc.4", false)]
    #[case("0.1.0-RC.8", "0.1.0-rc.8", true)]
    #[case("^0.2.1", "0.3.0-rc.5", false)]
    #[case("^0.1.0-rc.8", "0.2.0-rc.1", false)]
    #[case("0.2.x || 0.4", "0.4.0-rc.2", true)]
    #[case("0.2.1 - 0.3.0", "0.3.0-rc.5", true)]
    #[case("0.2.1 - 0.3.0", "0.4.0-rc.2", false)]
    #[case("*", "0.1.0-rc.8", true)]
    fn a_bound_without_a_prerelease_is_a_release_line(#[case] range: &str, #[case] tag: &str, #[case] expected: bool) {
        assert_eq!(range.parse::<HostRange>().unwrap().admits(HostId::Real(tag.parse().unwrap())), expected);
    }

    #[rstest]
    fn invalid_syntax_is_rejected(
        #[values("", "latest", ">=", "=>0.2.1", ">=0.2.1 junk", "0.2.1 ||", ">=0.2.1,<0.3", "0.2.1.0")] text: &str,
    ) {
        assert_eq!(text.parse::<HostRange>(), Err(HostRangeError::InvalidSyntax));
    }

    #[test]
    fn a_misspelled_host_is_rejected() {
        for text in ["0.2.2", "0.1.0-rc8"] {
            assert_eq!(text.parse::<HostRange>(), Err(HostRangeError::UnknownHost));
        }
    }

    #[test]
    fn the_range_of_a_host_admits_it() {
        for tag in ["0.2.2", "0.1.0-rc8", "0.4.0-rc.2", "1.0.0+build.5"] {
            let host = HostId::Real(tag.parse().unwrap());
            assert!(HostRange::from(host).admits(host), "{tag}");
        }
    }
}

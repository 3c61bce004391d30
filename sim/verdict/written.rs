//! The paths that a `written` expectation allows.

use globset::{GlobBuilder, GlobSet};

use crate::{scenario::Platform, world::Paths};

pub(super) struct AllowedPaths {
    platform: Platform,
    globs: GlobSet,
    /// The directories that lead to an allowed path.
    ancestor_globs: GlobSet,
}

impl AllowedPaths {
    pub fn new(patterns: &[String], platform: Platform) -> Result<Self, globset::Error> {
        let (mut globs, mut ancestor_globs) = (GlobSet::builder(), GlobSet::builder());
        let build_glob = |pattern: &str| {
            GlobBuilder::new(pattern).literal_separator(true).case_insensitive(platform.ignores_case()).build()
        };
        for pattern in patterns.iter().map(|pattern| Paths::new(platform).to_glob(pattern)) {
            globs.add(build_glob(&pattern)?);
            for ancestor in pattern.match_indices('/').filter_map(|(index, _)| build_glob(&pattern[..index]).ok()) {
                ancestor_globs.add(ancestor);
            }
        }
        Ok(Self { platform, globs: globs.build()?, ancestor_globs: ancestor_globs.build()? })
    }

    pub fn contains(&self, path: &str) -> bool {
        self.globs.is_match(to_forward_slashes(path, self.platform))
    }

    /// Whether a plugin may create the directory `path`.
    pub fn contains_directory(&self, path: &str) -> bool {
        self.contains(path) || self.ancestor_globs.is_match(to_forward_slashes(path, self.platform))
    }
}

/// The path with the separator that globs use.
fn to_forward_slashes(path: &str, platform: Platform) -> String {
    if platform == Platform::Win32 { path.replace('\\', "/") } else { path.to_owned() }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("app/*.md", Platform::Linux, "/ws/app/a.md", true)]
    #[case("app/*.md", Platform::Linux, "/ws/app/deep/a.md", false)]
    #[case("app/*.md", Platform::Linux, "/host/app/a.md", false)]
    #[case("app/*.md", Platform::Linux, "/ws/APP/a.md", false)]
    #[case("app/*.md", Platform::Darwin, "/ws/APP/a.md", true)]
    #[case("app/*.md", Platform::Win32, r"C:\ws\app\a.md", true)]
    #[case("**/*.md", Platform::Linux, "/ws/app/a.js", false)]
    #[case("*/notes.md", Platform::Linux, "/ws/stray.js", false)]
    #[case("~/.dsh/**", Platform::Linux, "/home/user/.dsh/a/b", true)]
    #[case("{a/b,c}/x", Platform::Linux, "/ws/a/b/x", true)]
    fn allows(#[case] pattern: &str, #[case] platform: Platform, #[case] path: &str, #[case] expected: bool) {
        assert_eq!(AllowedPaths::new(&[pattern.to_owned()], platform).unwrap().contains(path), expected);
    }
}

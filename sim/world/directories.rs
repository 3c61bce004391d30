//! The fixed directories of the world, and the resolution of scenario paths.

use super::PathStyle;
use crate::scenario::Platform;

#[derive(Clone, Debug)]
pub struct Paths {
    pub platform: Platform,
    pub style: PathStyle,
    /// Where a scenario's relative paths start.
    pub workspace: &'static str,
    pub home: &'static str,
    /// The directory that DSH itself runs in.
    pub host: &'static str,
    pub temp: &'static str,
}

impl Paths {
    pub fn new(platform: Platform) -> Self {
        let (style, [workspace, home, host, temp]) = match platform {
            Platform::Win32 => (PathStyle::Windows, [r"C:\ws", r"C:\home\user", r"C:\host", r"C:\tmp"]),
            Platform::Linux | Platform::Darwin => (PathStyle::Posix, ["/ws", "/home/user", "/host", "/tmp"]),
        };
        Self { platform, style, workspace, home, host, temp }
    }

    /// The absolute form of a path as a scenario writes it.
    pub fn to_absolute(&self, path: &str) -> String {
        self.to_absolute_from(self.workspace, path)
    }

    /// The absolute form of `pattern`, with the forward slashes that globs use.
    pub fn to_glob(&self, pattern: &str) -> String {
        let absolute = self.to_absolute(pattern);
        if self.platform == Platform::Win32 { absolute.replace('\\', "/") } else { absolute }
    }

    pub fn to_absolute_from(&self, directory: &str, path: &str) -> String {
        match path.strip_prefix('~') {
            Some(rest) if rest.chars().next().is_none_or(|c| self.style.is_separator(c)) => {
                self.style.resolve(self.home, &format!(".{rest}"))
            }
            _ => self.style.resolve(directory, path),
        }
    }

    /// Whether the absolute, normal `path` is `directory` or lies under it.
    pub fn contains(&self, directory: &str, path: &str) -> bool {
        let same = |a: &str, b: &str| a == b || (self.platform.ignores_case() && a.to_lowercase() == b.to_lowercase());
        let mut names = self.style.split_components(path);
        self.style.split_components(directory).all(|outer| names.next().is_some_and(|name| same(outer, name)))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Platform::Linux, "a/../b", "/ws/b")]
    #[case(Platform::Linux, "~", "/home/user")]
    #[case(Platform::Linux, "~/x", "/home/user/x")]
    #[case(Platform::Linux, "~x", "/ws/~x")]
    #[case(Platform::Win32, "a/b", r"C:\ws\a\b")]
    #[case(Platform::Win32, "/opt", r"C:\opt")]
    #[case(Platform::Win32, r"~\x", r"C:\home\user\x")]
    fn a_scenario_path_becomes_absolute(#[case] platform: Platform, #[case] path: &str, #[case] absolute: &str) {
        assert_eq!(Paths::new(platform).to_absolute(path), absolute);
    }

    #[test]
    fn containment_compares_complete_components() {
        let (linux, darwin) = (Paths::new(Platform::Linux), Paths::new(Platform::Darwin));
        assert!(linux.contains("/ws", "/ws") && linux.contains("/", "/ws/a") && darwin.contains("/WS", "/ws/a"));
        assert!(!linux.contains("/ws", "/wsx") && !linux.contains("/ws/a", "/ws") && !linux.contains("/WS", "/ws"));
    }
}

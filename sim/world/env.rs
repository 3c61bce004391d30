//! Environment variables.

use super::{PathStyle, Paths};

/// Variables in insertion order. Names are case-insensitive on Windows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Env {
    variables: indexmap::IndexMap<String, (String, String), rustc_hash::FxBuildHasher>,
    ignores_case: bool,
}

impl Env {
    pub fn empty(style: PathStyle) -> Self {
        Self { ignores_case: style == PathStyle::Windows, ..Self::default() }
    }

    /// What the host is started with, before the scenario's own variables.
    pub fn with_defaults(paths: &Paths) -> Self {
        let mut env = Self::empty(paths.style);
        match paths.style {
            PathStyle::Posix => env.extend([
                ("HOME", paths.home),
                ("LANG", "C.UTF-8"),
                ("PATH", "/usr/local/bin:/usr/bin:/bin"),
                ("SHELL", "/bin/bash"),
                ("USER", "user"),
            ]),
            PathStyle::Windows => env.extend([
                ("APPDATA", r"C:\home\user\AppData\Roaming"),
                ("ComSpec", r"C:\Windows\System32\cmd.exe"),
                ("LOCALAPPDATA", r"C:\home\user\AppData\Local"),
                ("Path", r"C:\bin;C:\Windows\System32"),
                ("PATHEXT", ".COM;.EXE;.BAT;.CMD"),
                ("SystemRoot", r"C:\Windows"),
                ("TEMP", paths.temp),
                ("USERNAME", "user"),
                ("USERPROFILE", paths.home),
            ]),
        }
        env
    }

    fn normalize_name(&self, name: &str) -> String {
        if self.ignores_case { name.to_uppercase() } else { name.into() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(&self.normalize_name(name)).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.entry(self.normalize_name(name)).or_insert_with(|| (name.into(), String::new())).1 =
            value.into();
    }

    pub fn remove(&mut self, name: &str) {
        self.variables.shift_remove(&self.normalize_name(name));
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.variables.retain(|_, (name, _)| keep(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.values().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: AsRef<str>, V: AsRef<str>> Extend<(N, V)> for Env {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, variables: I) {
        variables.into_iter().for_each(|(name, value)| self.set(name.as_ref(), value.as_ref()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_ignores_the_case_of_names() {
        let [posix, windows] = [PathStyle::Posix, PathStyle::Windows].map(|style| {
            let mut env = Env::empty(style);
            env.extend([("Path", "a"), ("PATH", "b")]);
            env
        });
        assert_eq!(posix.iter().collect::<Vec<_>>(), [("Path", "a"), ("PATH", "b")]);
        assert_eq!((windows.iter().collect::<Vec<_>>(), windows.get("path")), (vec![("Path", "b")], Some("b")));
    }
}

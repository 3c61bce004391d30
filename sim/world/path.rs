//! Lexical path operations that follow Node's `path.posix` and `path.win32`. None accesses the file system.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathStyle {
    Posix,
    Windows,
}

/// What a path starts with: `/`, `C:\`, `C:`, `\\server\share\` or nothing.
struct PathRoot<'a> {
    /// A drive or a share, spelled with backslashes.
    device: String,
    absolute: bool,
    text: &'a str,
    rest: &'a str,
}

/// The pieces of a path, as `path.parse` names them.
#[derive(Debug, PartialEq, Eq)]
pub struct PathParts<'a> {
    pub root: &'a str,
    pub dir: &'a str,
    pub base: &'a str,
    pub ext: &'a str,
    pub name: &'a str,
}

impl PathStyle {
    pub fn separator(self) -> &'static str {
        if self == Self::Windows { "\\" } else { "/" }
    }

    /// What separates the entries of `PATH`.
    pub fn delimiter(self) -> char {
        if self == Self::Windows { ';' } else { ':' }
    }

    pub fn is_separator(self, c: char) -> bool {
        c == '/' || (c == '\\' && self == Self::Windows)
    }

    pub fn is_absolute(self, path: &str) -> bool {
        self.parse_root(path).absolute
    }

    /// The components of `path`, including those of a drive or share.
    pub fn split_components(self, path: &str) -> impl DoubleEndedIterator<Item = &str> {
        path.split(move |c| self.is_separator(c)).filter(|name| !name.is_empty())
    }

    /// Splits `path` into its first component and the remainder.
    pub fn split_first_component(self, path: &str) -> Option<(&str, &str)> {
        let skip = |path, separators| {
            let is_skipped = |byte: &u8| self.is_separator(char::from(*byte)) == separators;
            str::split_at(path, str::bytes(path).take_while(is_skipped).count())
        };
        let (name, rest) = skip(skip(path, true).1, false);
        (!name.is_empty()).then(|| (name, skip(rest, true).1))
    }

    fn parse_root(self, path: &str) -> PathRoot<'_> {
        let separator = |c| self.is_separator(c);
        let (device, device_length) = match self {
            Self::Posix => (String::new(), 0),
            Self::Windows => parse_windows_device(path),
        };
        let has_root_separator = path[device_length..].starts_with(separator);
        let (text, rest) = path.split_at(device_length + usize::from(has_root_separator));
        PathRoot { device, absolute: has_root_separator || path.starts_with(separator), text, rest }
    }

    /// Drops `.` and empty names, and lets each `..` cancel the name before it.
    fn collapse_dots(self, path: &str, absolute: bool) -> Vec<&str> {
        let mut components = Vec::new();
        for name in self.split_components(path) {
            match name {
                "." => {}
                ".." if components.last().is_some_and(|last| *last != "..") => drop(components.pop()),
                ".." if absolute => {}
                _ => components.push(name),
            }
        }
        components
    }

    pub fn normalize(self, path: &str) -> String {
        let PathRoot { device: mut normalized, absolute, rest, .. } = self.parse_root(path);
        let names = self.collapse_dots(rest, absolute);
        if absolute {
            normalized += self.separator();
        } else if names.is_empty() {
            normalized.push('.');
        } else if self == Self::Windows
            && normalized.is_empty()
            && (has_drive(names[0]) || self.split_components(rest).any(|name| name.ends_with(':')))
        {
            // The prefix prevents the result from being parsed as a drive.
            normalized += r".\";
        }
        normalized += &names.join(self.separator());
        if rest.ends_with(|c| self.is_separator(c)) && !(absolute && names.is_empty()) {
            normalized += self.separator();
        }
        normalized
    }

    pub fn join(self, parts: &[&str]) -> String {
        let parts: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
        let joined = parts.join(self.separator());
        let separator = |c| self.is_separator(c);
        // Only the first part may name a share; joining must not make one.
        let first = parts.first().copied().unwrap_or_default();
        let name = first.trim_start_matches(separator);
        if joined.starts_with(separator) && (first.len() - name.len() != 2 || name.is_empty()) {
            return self.normalize(&format!("/{}", joined.trim_start_matches(separator)));
        }
        self.normalize(&joined)
    }

    /// The absolute, normal form of `path` as seen from the absolute directory `from`.
    pub fn resolve(self, from: &str, path: &str) -> String {
        self.resolve_all(&[from, path])
    }

    /// Resolves each of `parts` against the previous ones. The first must be absolute.
    pub fn resolve_all(self, parts: &[&str]) -> String {
        let (mut device, mut absolute, mut remainders) = (String::new(), false, Vec::new());
        for root in parts.iter().rev().map(|part| self.parse_root(part)) {
            if device.is_empty() {
                device = root.device;
            } else if !root.device.is_empty() && !root.device.eq_ignore_ascii_case(&device) {
                continue;
            }
            if !absolute {
                remainders.push(root.rest);
                absolute = root.absolute;
            }
        }
        remainders.reverse();
        device + self.separator() + &self.collapse_dots(&remainders.join("/"), true).join(self.separator())
    }

    /// The relative path from `from` to `to`. Both must be resolved.
    pub fn relative(self, from: &str, to: &str) -> String {
        let (start, end): (Vec<_>, Vec<_>) =
            (self.split_components(from).collect(), self.split_components(to).collect());
        let same = |(a, b): &(&&str, &&str)| a == b || (self == Self::Windows && a.to_lowercase() == b.to_lowercase());
        let shared = start.iter().zip(&end).take_while(same).count();
        if shared == 0
            && self == Self::Windows
            && !(self.parse_root(from).device + &self.parse_root(to).device).is_empty()
        {
            return to.into();
        }
        let mut components = vec![".."; start.len() - shared];
        components.extend(&end[shared..]);
        components.join(self.separator())
    }

    pub fn dirname(self, path: &str) -> &str {
        match self.parse(path) {
            PathParts { dir: "", .. } => ".",
            PathParts { dir: "/", .. }
                if self == Self::Posix && path.starts_with("//") && !path.trim_matches('/').is_empty() =>
            {
                "//"
            }
            parts => parts.dir,
        }
    }

    pub fn basename(self, path: &str) -> &str {
        let path_after_drive = if self == Self::Windows && has_drive(path) { &path[2..] } else { path };
        self.split_components(path_after_drive).next_back().unwrap_or_default()
    }

    pub fn extname(self, path: &str) -> &str {
        get_extension(self.basename(path))
    }

    pub fn parse(self, path: &str) -> PathParts<'_> {
        let separator = |c| self.is_separator(c);
        let PathRoot { text: root, rest, .. } = self.parse_root(path);
        let rest = rest.trim_end_matches(separator);
        let (dir, base) = match rest.rfind(separator) {
            Some(index) => (&path[..root.len() + index], &rest[index + 1..]),
            None => (root, rest),
        };
        let ext = get_extension(base);
        PathParts { root, dir, base, ext, name: &base[..base.len() - ext.len()] }
    }
}

fn get_extension(name: &str) -> &str {
    name.rfind('.').filter(|&dot| dot > 0 && name != "..").map_or("", |dot| &name[dot..])
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// The drive or share at the start of the Windows `path`, and its length in bytes.
fn parse_windows_device(path: &str) -> (String, usize) {
    const SLASHES: [char; 2] = ['/', '\\'];
    if has_drive(path) {
        return (path[..2].into(), 2);
    }
    let parse_unc_share = || {
        let (server, rest) = path.strip_prefix(SLASHES)?.strip_prefix(SLASHES)?.split_once(SLASHES)?;
        let rest = rest.trim_start_matches(SLASHES);
        let parse_unc_share =
            rest.split(SLASHES).next().filter(|parse_unc_share| !parse_unc_share.is_empty() && !server.is_empty())?;
        if matches!(server, "." | "?") {
            return Some((format!(r"\\{server}"), 3));
        }
        Some((format!(r"\\{server}\{parse_unc_share}"), path.len() - rest.len() + parse_unc_share.len()))
    };
    parse_unc_share().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::PathStyle::{self, Posix, Windows};

    #[rstest]
    #[case(Posix, "/ws", "a/../../../b/./c/", "/b/c")]
    #[case(Posix, "/ws", r"a\b", r"/ws/a\b")]
    #[case(Windows, r"C:\ws", "/opt/x", r"C:\opt\x")]
    #[case(Windows, r"C:\ws", "d:x", r"d:\x")]
    #[case(Windows, r"C:\ws", "//server/share/../x", r"\\server\share\x")]
    fn a_path_resolves_from_a_directory(
        #[case] style: PathStyle,
        #[case] from: &str,
        #[case] path: &str,
        #[case] resolved: &str,
    ) {
        assert_eq!(style.resolve(from, path), resolved);
    }

    #[rstest]
    #[case(Posix, "/a/b", "/a/c/d", "../c/d")]
    #[case(Posix, "/a", "/A", "../A")]
    #[case(Windows, r"C:\a", r"c:\A\b", "b")]
    #[case(Windows, r"C:\a", r"D:\a", r"D:\a")]
    fn the_relative_path_is_the_shortest(
        #[case] style: PathStyle,
        #[case] from: &str,
        #[case] to: &str,
        #[case] components: &str,
    ) {
        assert_eq!(style.relative(from, to), components);
    }
}

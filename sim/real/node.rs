//! Finds a Node that can run the real DSH.

use std::{
    io,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::Error;

/// Real runs need Node's permission model with network control.
pub(super) const MIN_MAJOR_VERSION: u32 = 26;

/// Returns `process.execPath` of the `node` on `PATH`: a version manager's wrapper would fail in a run's empty environment.
pub(super) fn find_executable() -> Result<PathBuf, Error> {
    let result = Command::new("node")
        .args(["--print", "process.versions.node + ' ' + process.execPath"])
        .stdin(Stdio::null())
        .output();
    let output = match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::NoNode),
        other => other.map_err(Error::with_operation("run `node`"))?,
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let Some((version, path)) = stdout.trim_end().split_once(' ') else { return Err(Error::NoNode) };
    if !is_supported_version(version) {
        return Err(Error::OldNode { version: version.to_owned() });
    }
    Ok(path.into())
}

fn is_supported_version(version: &str) -> bool {
    version
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok())
        .is_some_and(|major| major >= MIN_MAJOR_VERSION)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("9.0.0", false)]
    #[case("24.20.0", false)]
    #[case("26.0.0", true)]
    #[case("100.1.0", true)]
    #[case("nightly", false)]
    fn versions_compare_as_numbers(#[case] version: &str, #[case] expected: bool) {
        assert_eq!(super::is_supported_version(version), expected);
    }
}

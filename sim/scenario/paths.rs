//! Real file system paths: resolves those in a scenario, and formats them relative to another directory.

use std::{
    fs, iter,
    path::{Component, Path, PathBuf},
};

use super::{PluginPath, reader::quote_text, suggest_name};

/// DSH's own packages are also looked for among those that `dsh-sim install` fetches.
const OFFICIAL_SCOPE: &str = "@deepseek-ai/";

impl PluginPath {
    /// Resolves `specifier` from `directory`: as a path if that exists, and otherwise as an installed npm package.
    pub fn find(specifier: &str, directory: &Path) -> Result<Self, String> {
        let not_found_message = match resolve_real_path(specifier, directory) {
            Ok(path) => return Ok(Self::Local(path)),
            Err(not_found_message) => not_found_message,
        };
        let from = to_absolute(directory);
        let is_package_name = !specifier.starts_with(['.', '/', '\\', '~']) && !specifier.contains(':');
        if is_package_name && (specifier.starts_with(OFFICIAL_SCOPE) || find_node_modules(specifier, &from).is_some()) {
            Ok(Self::Package { name: specifier.to_owned(), from })
        } else if is_package_name && get_package_name(specifier) == specifier {
            Err(format!("{not_found_message}, and no npm package of that name is installed"))
        } else {
            Err(not_found_message)
        }
    }

    /// The specifier of this plugin for a file in the absolute `directory`.
    pub(super) fn format_relative(&self, directory: &Path) -> String {
        match self {
            Self::Local(path) => format_relative(path, directory),
            Self::Package { name, from } => match find_node_modules(name, from) {
                Some(modules) if find_node_modules(name, directory).as_ref() != Some(&modules) => {
                    format_relative(&modules.join(name), directory)
                }
                _ => name.clone(),
            },
        }
    }
}

/// `name` without any subpath.
fn get_package_name(name: &str) -> &str {
    let end = name.match_indices('/').nth(usize::from(name.starts_with('@')));
    end.map_or(name, |(index, _)| &name[..index])
}

fn find_node_modules(name: &str, from: &Path) -> Option<PathBuf> {
    from.ancestors()
        .map(|directory| directory.join("node_modules"))
        .find(|modules| modules.join(get_package_name(name)).exists())
}

/// Canonicalizes `specifier` relative to `directory`. `\` is also a separator. The error is a message for the user.
pub(super) fn resolve_real_path(specifier: &str, directory: &Path) -> Result<PathBuf, String> {
    let path = match specifier.strip_prefix("~/").zip(dirs::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => directory.join(specifier.replace('\\', "/")),
    };
    path.canonicalize().map_err(|error| {
        let display_path = quote_text(&PathBuf::from_iter(path.components()).to_string_lossy());
        match (error.kind(), find_similar_name(&path)) {
            (std::io::ErrorKind::NotFound, Some(name)) => {
                format!("{display_path} does not exist, though {} does", quote_text(&name))
            }
            (std::io::ErrorKind::NotFound, None) => format!("{display_path} does not exist"),
            _ => format!("{display_path}: {error}"),
        }
    })
}

/// A file name in the same directory that is similar to that of the missing `path`.
fn find_similar_name(path: &Path) -> Option<String> {
    let entries = fs::read_dir(path.parent()?).ok()?.flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    suggest_name(path.file_name()?.to_str()?, names.iter().map(String::as_str)).map(str::to_owned)
}

/// The real path of `directory`, which need not exist yet.
pub(super) fn to_absolute(directory: &Path) -> PathBuf {
    let directory = std::path::absolute(Path::new(".").join(directory)).unwrap_or_else(|_| directory.to_owned());
    let resolved = |ancestor: &Path| {
        let mut path = ancestor.canonicalize().ok()?;
        path.extend(directory.strip_prefix(ancestor).ok()?);
        Some(path)
    };
    directory.ancestors().find_map(resolved).unwrap_or(directory)
}

/// The path in `directory` at which to save `yaml`. An existing file with other content is never overwritten, since the
/// user may have edited it.
pub fn choose_output_path(directory: &Path, stem: &str, yaml: &str) -> PathBuf {
    let candidate_stems = iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
    let is_available_path = |path: &PathBuf| {
        path.symlink_metadata().is_err() || fs::read(path).is_ok_and(|content| content == yaml.as_bytes())
    };
    candidate_stems
        .map(|stem| directory.join(format!("{stem}.yaml")))
        .find(is_available_path)
        .expect("the numbers never end")
}

/// Formats `path` relative to `directory`, or as absolute if they share only a top-level directory such as `/home`. One
/// shared component is enough if it is the parent of `directory`, since a repository may be at `/app` or `D:\plugin`.
pub(super) fn format_relative(path: &Path, directory: &Path) -> String {
    let shared: Vec<_> = iter::zip(path.components(), directory.components()).take_while(|(a, b)| a == b).collect();
    let is_near_common_ancestor = directory.components().count() <= shared.len() + 1;
    if shared.iter().filter(|(part, _)| matches!(part, Component::Normal(_))).count()
        < if is_near_common_ancestor { 1 } else { 2 }
    {
        return path.to_string_lossy().into_owned();
    }
    let mut parts: Vec<_> = directory.components().skip(shared.len()).map(|_| "..".into()).collect();
    if parts.is_empty() {
        parts.push(".".into());
    }
    parts.extend(path.components().skip(shared.len()).map(|part| part.as_os_str().to_string_lossy()));
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("/app", "/app/scenarios", "..")]
    #[case("/app/lib/index.js", "/app/scenarios", "../lib/index.js")]
    #[case("/home/a/plugin", "/home/b/scenarios", "/home/a/plugin")]
    #[case("/app", "/scenarios", "/app")]
    fn a_path_in_the_same_repository_is_relative(#[case] path: &str, #[case] directory: &str, #[case] text: &str) {
        assert_eq!(format_relative(Path::new(path), Path::new(directory)), text);
    }
}

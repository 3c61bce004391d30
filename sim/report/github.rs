//! GitHub Actions: annotations at the lines of findings, written as workflow commands.

use std::{
    env,
    path::{Path, PathBuf},
};

use indexmap::{IndexMap, IndexSet};

use super::diagnostic::{find_plugin_file, find_plugin_root};
use crate::{
    runner::{Case, Results},
    scenario::{Problem, Span},
    trace::{Escaped, SourceLocation},
};

/// Whether a GitHub Actions runner reads this process's output.
pub fn is_github_actions() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

#[derive(PartialEq, Eq, Hash)]
struct Annotation {
    command: &'static str,
    /// A file, and a line that is 0 for the whole file.
    location: Option<(PathBuf, u32)>,
    title: String,
    message: String,
}

/// One command for each distinct scenario error, finding and unsupported API.
pub fn render_annotations(results: &Results) -> String {
    let mut annotations: IndexMap<Annotation, IndexSet<&str>> = IndexMap::new();
    for Problem { source, place, message, help } in &results.problems {
        let message = help.iter().fold(message.clone(), |message, help| format!("{message}\n{help}"));
        let location = Some((source.path.clone(), place.line));
        annotations
            .entry(Annotation { command: "error", location, title: "invalid scenario".into(), message })
            .or_default();
    }
    for (case, run) in results.runs() {
        let findings = run.verdict.findings.iter().map(|finding| Annotation {
            command: "error",
            location: find_location(case, finding.plugin.as_deref(), finding.stack.first(), finding.place),
            title: finding.rule.name().into(),
            message: finding.to_string(),
        });
        let unsupported = run.verdict.unsupported.iter().map(|note| Annotation {
            command: "warning",
            location: find_location(case, note.plugin.as_deref(), note.site.as_ref(), Span::default()),
            title: "unsupported".into(),
            message: note.to_string(),
        });
        for annotation in findings.chain(unsupported) {
            annotations.entry(annotation).or_default().insert(run.host.name());
        }
    }
    annotations
        .into_iter()
        .map(|(annotation, hosts)| format_workflow_command(annotation, &Vec::from_iter(hosts)))
        .collect()
}

/// The plugin's line, or else the scenario's.
fn find_location(
    case: &Case,
    plugin: Option<&str>,
    site: Option<&SourceLocation>,
    span: Span,
) -> Option<(PathBuf, u32)> {
    let plugin_location =
        site.and_then(|site| Some((find_plugin_file(find_plugin_root(case, plugin), site)?, site.line)));
    plugin_location
        .or_else(|| Some((case.sources.get_source(span)?.path.clone(), span.line)))
        .or_else(|| Some((case.sources.0.first()?.path.clone(), 0)))
}

fn format_workflow_command(Annotation { command, location, title, mut message }: Annotation, hosts: &[&str]) -> String {
    let mut properties = Vec::new();
    if let Some((path, line)) = location {
        properties.push(format!("file={}", escape_property(&format_workspace_path(&path))));
        properties.extend((line > 0).then(|| format!("line={line}")));
    }
    properties.push(format!("title={}", escape_property(&format!("dsh-sim {title}"))));
    if !hosts.is_empty() {
        message += &format!("\non {}", hosts.join(", "));
    }
    format!("::{command} {}::{}\n", properties.join(","), escape_data(&message))
}

/// GitHub expects a path relative to the repository's root, which need not be the current directory.
fn format_workspace_path(path: &Path) -> String {
    let path = dunce::canonicalize(path).unwrap_or_else(|_| path.into());
    let workspace = dunce::canonicalize(env::var_os("GITHUB_WORKSPACE").unwrap_or(".".into())).unwrap_or_default();
    path.strip_prefix(workspace).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn escape_data(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| Escaped(line).to_string().replace('%', "%25"))).join("%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Escapes what the runner would execute in a report: `::` at the start of a line, and `##[` anywhere. JSON keeps its
/// value.
pub fn escape_workflow_commands(report: &str) -> String {
    let escape_line = |line: &str| match super::strip_styles(line).trim_start().starts_with("::") {
        true => line.replacen("::", "\\u003a:", 1),
        false => line.to_owned(),
    };
    report.replace("##[", "##\\u005b").split_inclusive('\n').map(escape_line).collect()
}

//! Messages in a compiler's form: what is wrong, the line that it is about, and what to do.

use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer};

use super::{excerpt::Excerpt, format_path, side_by_side::render_side_by_side};
use crate::{
    runner::Case,
    scenario::{Problem, Rule},
    trace::{Escaped, LoadErrorCause, SourceLocation},
    verdict::{Detail, Finding, Note, VERSION_RANGE_FIX, get_advice},
};

/// The maximum number of frames of a plugin's stack that are listed.
const MAX_STACK_FRAMES: usize = 10;

fn render_diagnostic_group(group: Group) -> String {
    Renderer::styled().render(&[group]) + "\n\n"
}

/// Text that keeps its line breaks, but nothing else that a terminal would act on.
fn escape_lines(text: &str) -> String {
    text.lines().map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("\n")
}

fn build_footer(name: &'static str, text: &str) -> Element<'static> {
    Level::NOTE.with_name(name).message(escape_lines(text)).into()
}

pub fn render_error(text: &str) -> String {
    render_diagnostic_group(Group::with_title(Level::ERROR.primary_title(escape_lines(text))))
}

pub fn render_warning(text: &str) -> String {
    render_diagnostic_group(Group::with_title(Level::WARNING.primary_title(escape_lines(text))))
}

/// A mistake in a file that many scenarios include is shown once.
pub fn render_problems(problems: &[Problem]) -> String {
    problems.iter().map(render_problem).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

pub(super) fn render_problem(Problem { source, place, message, help }: &Problem) -> String {
    let excerpt = Excerpt::from_scenario(source, *place).into_element(AnnotationKind::Primary, None);
    let group = Level::ERROR.primary_title(escape_lines(message)).element(excerpt);
    render_diagnostic_group(group.elements(help.iter().map(|help| build_footer("help", help))))
}

/// Without its diff, which each format draws in its own way.
pub(super) fn render_finding(case: &Case, hosts: &str, finding: &Finding) -> String {
    let is_expect_or_snapshot_rule = matches!(finding.rule, Rule::Expect | Rule::Snapshot);
    let root = find_plugin_root(case, finding.plugin.as_deref());
    let mut elements = Vec::new();

    let plugin_excerpt = finding.stack.first().and_then(|site| read_plugin_excerpt(root, site));
    let (kind, label) = match (&plugin_excerpt, is_expect_or_snapshot_rule || finding.rule == Rule::NoEffect) {
        (Some(_), _) => (AnnotationKind::Context, Some("during this step")),
        (None, false) => (AnnotationKind::Primary, Some("during this step")),
        (None, true) => (AnnotationKind::Primary, None),
    };
    let shown_frame_count = usize::from(plugin_excerpt.is_some());
    elements.extend(plugin_excerpt.map(|excerpt| excerpt.into_element(AnnotationKind::Primary, None)));
    let step = case.sources.get_source(finding.place).map(|source| Excerpt::from_scenario(source, finding.place));
    let is_in_own_file = step.is_some() && finding.place.file == 0;
    elements.extend(step.map(|excerpt| excerpt.into_element(kind, label)));
    let has_excerpt = !elements.is_empty();
    if !has_excerpt {
        elements.push(Origin::path(format_path(Path::new(&case.name))).into());
    }

    if let Detail::Mismatch { expected, actual } = &finding.detail {
        elements.extend([build_footer("expected", expected), build_footer("  actual", actual)]);
    }
    if let Detail::SideBySide { before, model, real } = &finding.detail {
        elements.push(build_footer("after", &render_side_by_side(before, model, real)));
    }
    if finding.stack.len() > shown_frame_count {
        elements.push(build_footer("stack", &format_stack(root, &finding.stack)));
    }
    elements.push(build_host_footer(case, hosts, has_excerpt && !is_in_own_file));
    if case.sources.0.is_empty() && !case.description.is_empty() {
        elements.push(build_footer("when", &case.description));
    }
    if finding.times > 1 {
        elements.push(build_footer("note", &format!("it happened {} times", finding.times)));
    }
    let advice = get_advice(finding.rule);
    if !is_expect_or_snapshot_rule {
        elements.push(build_footer("impact", advice.impact));
    }
    if finding.rule != Rule::Expect {
        let is_incompatible_version =
            matches!(finding.get_load_error_cause(), Some(LoadErrorCause::IncompatibleVersion { .. }));
        elements.push(build_footer("help", if is_incompatible_version { VERSION_RANGE_FIX } else { advice.fix }));
    }
    let title = format_title(finding.plugin.as_deref(), &finding.title);
    render_diagnostic_group(Level::ERROR.primary_title(title).id(finding.rule.name()).elements(elements))
}

/// One line for the snapshot of runs that have other findings.
pub(super) fn render_snapshot_summary(hosts: &str) -> String {
    let title =
        format!("the snapshot is missing on {hosts}; `--update` can accept one once the other findings are fixed");
    render_diagnostic_group(Group::with_title(Level::ERROR.primary_title(title).id(Rule::Snapshot.name())))
}

pub(super) fn render_unsupported(case: &Case, hosts: &str, note: &Note) -> String {
    let group = build_note_group(Level::WARNING.with_name("unsupported"), case, hosts, note);
    render_diagnostic_group(
        group.element(build_footer("note", "dsh-sim cannot decide this run, so it neither passed nor failed")),
    )
}

pub(super) fn render_note(case: &Case, hosts: &str, note: &Note) -> String {
    render_diagnostic_group(build_note_group(Level::NOTE, case, hosts, note))
}

fn build_note_group(
    level: Level<'static>,
    case: &Case,
    hosts: &str,
    Note { plugin, site, text }: &Note,
) -> Group<'static> {
    let excerpt = site.as_ref().and_then(|site| read_plugin_excerpt(find_plugin_root(case, plugin.as_deref()), site));
    let title = level.primary_title(format_title(plugin.as_deref(), text));
    match excerpt {
        Some(excerpt) => title
            .element(excerpt.into_element(AnnotationKind::Primary, None))
            .element(build_host_footer(case, hosts, true)),
        None => title
            .element(Origin::path(format_path(Path::new(&case.name))))
            .element(build_host_footer(case, hosts, false)),
    }
}

fn format_title(plugin: Option<&str>, text: &str) -> String {
    escape_lines(&plugin.map_or_else(|| text.to_owned(), |plugin| format!("{plugin}: {text}")))
}

/// Names the hosts, and the scenario too if no excerpt has.
fn build_host_footer(case: &Case, hosts: &str, name_scenario: bool) -> Element<'static> {
    match name_scenario {
        true => build_footer("on", &format!("{hosts}, in {}", format_path(Path::new(&case.name)))),
        false => build_footer("on", hosts),
    }
}

pub(super) fn find_plugin_root<'a>(case: &'a Case, plugin: Option<&str>) -> Option<&'a PathBuf> {
    case.plugins.iter().find(|(id, _)| Some(id.as_str()) == plugin).map(|(_, root)| root)
}

fn read_plugin_excerpt(root: Option<&PathBuf>, site: &SourceLocation) -> Option<Excerpt> {
    Excerpt::from_plugin_file(&find_plugin_file(root, site)?, site.line)
}

/// A plugin can forge its stack, so only a file in its own directory is returned.
pub(super) fn find_plugin_file(root: Option<&PathBuf>, site: &SourceLocation) -> Option<PathBuf> {
    let path = root?.join(&*site.file);
    let is_own = path.canonicalize().ok()?.starts_with(root?.canonicalize().ok()?) && path.is_file();
    is_own.then_some(path)
}

fn format_stack(root: Option<&PathBuf>, frames: &[SourceLocation]) -> String {
    let path = |file: &str| format_path(&root.map_or_else(|| file.into(), |root| root.join(file)));
    let mut lines: Vec<_> =
        frames.iter().take(MAX_STACK_FRAMES).map(|site| format!("{}:{}", path(&site.file), site.line)).collect();
    lines.extend((frames.len() > MAX_STACK_FRAMES).then(|| format!("and {} more", frames.len() - MAX_STACK_FRAMES)));
    lines.join("\n")
}

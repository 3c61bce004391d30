//! The part of `no-effect` that finds names which refer to nothing. They are known only after the plugins have run.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Note, no_effect::build_finding};
use crate::{
    hosts::{Api, HostVersion, NameList},
    scenario::{Action, Expect, FileSpec, Latency, Open, Scenario, Span, TextMatch, list_program_names, suggest_name},
    trace::{Event, Trace},
    world::Paths,
};

/// Each unknown name is compared with every known one, so only this many of each kind are checked.
const MAX_UNKNOWN_NAMES: usize = 20;

/// The names that occur in a trace.
#[derive(Default)]
struct TraceNames<'a> {
    /// The tools that were registered or offered at any time.
    tools: IndexSet<&'a str>,
    commands: IndexSet<&'a str>,
    /// The error text of the first call of each tool that did not exist at that time.
    unknown_tools: IndexMap<&'a str, &'a str>,
    /// The response to each command line that named no command.
    unknown_commands: IndexMap<&'a str, &'a str>,
    /// The names of the programs that a plugin could not spawn because they do not exist.
    missing_programs: FxHashSet<&'a str>,
    started_programs: IndexSet<&'a str>,
}

impl<'a> TraceNames<'a> {
    fn from_trace(trace: &'a Trace) -> Self {
        let (mut names, mut called_tools, mut unknown_lines) =
            (Self::default(), FxHashMap::default(), FxHashSet::default());
        for entry in &trace.entries {
            match &entry.event {
                Event::Registered { kind, name, .. } if &**kind == "tool" => _ = names.tools.insert(name),
                Event::Registered { kind, name, .. } if &**kind == "command" => _ = names.commands.insert(name),
                Event::Request { tools, .. } => names.tools.extend(tools.iter().map(|schema| &*schema.name)),
                Event::Called { session, call, tool, .. } => _ = called_tools.insert((session, call), &**tool),
                Event::Result { session, call, code: Some(code), text, .. } if &**code == "UNKNOWN_TOOL" => {
                    called_tools
                        .get(&(session, call))
                        .into_iter()
                        .for_each(|tool| _ = names.unknown_tools.entry(tool).or_insert(text));
                }
                Event::CommandUnknown { line } => _ = unknown_lines.insert(line),
                Event::Command { line, answer, .. } if unknown_lines.remove(line) => {
                    _ = names.unknown_commands.insert(line, answer)
                }
                Event::Spawned { program, args, .. } => {
                    names.started_programs.extend(list_program_names(program, args))
                }
                Event::SpawnFailed { program, code } if &**code == "ENOENT" => {
                    names.missing_programs.extend(list_program_names::<&str>(program, &[]));
                }
                _ => {}
            }
        }
        names
    }
}

fn list_expects(scenario: &Scenario) -> impl Iterator<Item = &Expect> {
    scenario
        .iter_steps()
        .filter_map(|(_, step)| if let Action::Expect(expect) = &step.action { Some(&**expect) } else { None })
}

fn find_step_span(scenario: &Scenario, is_match: impl Fn(&Action) -> bool) -> Span {
    scenario.iter_steps().find(|(_, step)| is_match(&step.action)).map(|(_, step)| step.place).unwrap_or_default()
}

fn format_suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    suggest_name(name, known).map(|suggestion| format!("; did you mean `{suggestion}`?")).unwrap_or_default()
}

/// Whether `matcher` requires some of the error `text`, so that the scenario expects this error.
fn expects_text(matcher: &TextMatch, text: &str) -> bool {
    matcher.has_positive_conditions() && matcher.is_match(text)
}

pub(super) fn find_unknown_names(scenario: &Scenario, trace: &Trace) -> Vec<Finding> {
    let names = TraceNames::from_trace(trace);
    let checks = [
        find_unknown_tools,
        find_unknown_commands,
        find_misspelled_lacks,
        find_uncounted_programs,
        find_misspelled_programs,
        find_misspelled_services,
        find_file_cwds,
    ];
    checks.into_iter().flat_map(|check| check(scenario, &names)).collect()
}

/// Finds the calls of tools that never exist in the run, unless an expectation states that.
fn find_unknown_tools(scenario: &Scenario, names: &TraceNames) -> Vec<Finding> {
    let unknown =
        names.unknown_tools.iter().filter(|(tool, _)| !names.tools.contains(*tool) && !Latency::is_tool(tool));
    let unexpected = unknown.take(MAX_UNKNOWN_NAMES).filter(|(tool, text)| {
        !list_expects(scenario).any(|expect| {
            expect.offered.as_ref().is_some_and(|offered| offered.lacks.iter().any(|name| name == *tool))
                || expect.results.values().any(|result| expects_text(&result.text, text))
        })
    });
    let findings = unexpected.map(|(tool, _)| {
        let place = find_step_span(
            scenario,
            |action| matches!(action, Action::Turn(turn) if turn.calls().any(|call| call.tool == *tool)),
        );
        let suggestion = format_suggestion(tool, names.tools.iter().copied());
        build_finding(place, format!("the model calls `{tool}`, but no tool has that name{suggestion}"))
    });
    findings.collect()
}

/// Finds the `command` steps that name no command, unless an expectation states that.
fn find_unknown_commands(scenario: &Scenario, names: &TraceNames) -> Vec<Finding> {
    let findings = names.unknown_commands.iter().take(MAX_UNKNOWN_NAMES).filter_map(|(line, answer)| {
        let name = line.trim_start_matches('/').split_whitespace().next().unwrap_or_default();
        let was_registered = line.starts_with('/') && names.commands.contains(name);
        let mut matchers = list_expects(scenario).filter_map(|expect| expect.command.as_ref());
        if matchers
            .any(|matcher| expects_text(&matcher.text, answer) || (was_registered && matcher.error == Some(true)))
        {
            return None;
        }
        let place =
            find_step_span(scenario, |action| matches!(action, Action::Command(command) if command.line == *line));
        let hint = match line.starts_with('/') {
            true => format_suggestion(name, names.commands.iter().copied().filter(|known| *known != name)),
            false => "; a command starts with `/`".to_owned(),
        };
        Some(build_finding(place, format!("`{line}` is not a registered command{hint}")))
    });
    findings.collect()
}

/// Whether `name` differs from `known` only by case, separators, or one inserted, dropped or transposed letter. A
/// replaced letter or a digit usually makes another valid name, as in `get_note` and `set_note`.
fn is_misspelling(name: &str, known: &str) -> bool {
    let [name, known] = [name, known].map(|text| text.to_lowercase().replace(['-', '_'], ""));
    let has_same_digits = name.matches(char::is_numeric).eq(known.matches(char::is_numeric));
    let differs_by_one_character = strsim::hamming(&name, &known) == Ok(1);
    name.len().abs_diff(known.len()) <= 1
        && has_same_digits
        && !differs_by_one_character
        && strsim::osa_distance(&name, &known) <= 1
}

/// Finds the names under `offered.lacks` that no tool ever has, and that are misspellings of a tool's name.
fn find_misspelled_lacks(scenario: &Scenario, names: &TraceNames) -> Vec<Finding> {
    let matchers = list_expects(scenario).filter_map(|expect| expect.offered.as_ref());
    let excluded_names = matchers.flat_map(|offered| offered.lacks.iter().map(|name| (name.as_str(), offered.place)));
    let unknown: IndexMap<_, _> =
        excluded_names.filter(|(name, _)| !names.tools.contains(name) && !Latency::is_tool(name)).collect();
    let findings = unknown.into_iter().take(MAX_UNKNOWN_NAMES).filter_map(|(name, place)| {
        let known = names.tools.iter().find(|known| is_misspelling(name, known))?;
        Some(build_finding(
            place,
            format!("no tool is named `{name}`, so `lacks` cannot fail; did you mean `{known}`?"),
        ))
    });
    findings.collect()
}

/// Finds each `spawned: {NAME: 0}` that holds only because the scenario has no such program.
fn find_uncounted_programs(scenario: &Scenario, names: &TraceNames) -> Vec<Finding> {
    let is_scripted = |name: &str| {
        let installed = scenario
            .iter_steps()
            .filter_map(|(_, step)| if let Action::Install(programs) = &step.action { Some(programs) } else { None });
        let mut keys = installed.chain([&scenario.programs]).flat_map(IndexMap::keys);
        keys.any(|key| list_program_names::<&str>(key, &[]).contains(name))
    };
    let counts = list_expects(scenario).flat_map(|expect| &expect.spawned);
    let attempted_programs =
        counts.filter(|(name, count)| count.value == 0 && names.missing_programs.contains(name.as_str()));
    let findings =
        attempted_programs.take(MAX_UNKNOWN_NAMES).filter(|(name, _)| !is_scripted(name)).map(|(name, count)| {
            build_finding(
                count.place,
                format!("a plugin tried to spawn {name}; the count is 0 only because `programs` lacks it"),
            )
        });
    findings.collect()
}

/// Finds each count of 0 for a name that is a misspelling of a started program. With `unscripted`, any name is valid.
fn find_misspelled_programs(scenario: &Scenario, names: &TraceNames) -> Vec<Finding> {
    let counts = list_expects(scenario).flat_map(|expect| expect.spawned.iter().chain(&expect.processes));
    let unknown = counts.filter(|(name, count)| {
        count.value == 0
            && scenario.unscripted.is_some()
            && !scenario.programs.contains_key(*name)
            && !names.started_programs.contains(name.as_str())
    });
    let findings = unknown.take(MAX_UNKNOWN_NAMES).filter_map(|(name, count)| {
        let known = names.started_programs.iter().find(|known| is_misspelling(name, known))?;
        Some(build_finding(count.place, format!("no program is named `{name}`; did you mean `{known}`?")))
    });
    findings.collect()
}

/// Finds the keys of `services` that no host has, and that are misspellings of a service's name.
fn find_misspelled_services(scenario: &Scenario, _: &TraceNames) -> Vec<Finding> {
    let unknown = scenario.services.keys().filter(|name| !Api { list: NameList::Services, name }.exists_on_any_host());
    let findings = unknown.take(MAX_UNKNOWN_NAMES).filter_map(|name| {
        let mut services =
            HostVersion::ALL.into_iter().flat_map(|host| host.get_catalog().list_names(NameList::Services));
        let known = services.find(|known| is_misspelling(name, known))?;
        Some(build_finding(Span::default(), format!("no service is named `{name}`; did you mean `{known}`?")))
    });
    findings.collect()
}

/// Finds the `open` steps whose `cwd` is one of the scenario's regular files.
fn find_file_cwds(scenario: &Scenario, _: &TraceNames) -> Vec<Finding> {
    let findings = scenario.iter_steps().filter_map(|(_, step)| {
        let Action::Open(Open { cwd: Some(cwd), .. }) = &step.action else { return None };
        matches!(scenario.files.get(cwd)?, FileSpec::Text(_) | FileSpec::Repeat { .. })
            .then(|| build_finding(step.place, format!("the `cwd` {cwd} is a file, not a directory")))
    });
    findings.collect()
}

/// Checks the `open` steps `missing_steps`, whose `cwd` did not exist. Such a step is a finding if it seems to mean one of
/// the scenario's directories: a sibling that no session uses, one with a similar name, or the workspace if no session
/// can see its files.
pub(super) fn find_missing_cwds(
    scenario: &Scenario,
    missing_steps: &FxHashSet<u32>,
    notes: &mut Vec<Note>,
) -> Vec<Finding> {
    if missing_steps.is_empty() {
        return Vec::new();
    }
    let paths = Paths::new(scenario.platform);
    let (mut directories, mut used_directories, mut missing) = (IndexSet::new(), IndexSet::new(), Vec::new());
    let (mut file_maps, mut cwds) = (vec![&scenario.files], IndexSet::new());
    for (number, step) in scenario.iter_steps() {
        let cwd = match &step.action {
            Action::Open(open) => open.cwd.as_ref(),
            Action::Cd(cd) => Some(&cd.to),
            Action::Write(files) => {
                file_maps.push(files);
                None
            }
            _ => None,
        };
        let Some(cwd) = cwd.map(|cwd| paths.to_absolute(cwd)) else { continue };
        used_directories.extend(list_ancestors(&paths, &cwd));
        cwds.insert(cwd.clone());
        missing.extend(missing_steps.contains(&number).then_some((cwd, step.place)));
    }
    let mut has_unused_workspace_file = false;
    for (path, spec) in file_maps.into_iter().flatten() {
        let is_directory =
            matches!(spec, FileSpec::Dir { .. }) || matches!(spec, FileSpec::From(source) if source.is_dir());
        let path = paths.to_absolute(path);
        has_unused_workspace_file |= !is_directory
            && paths.style.dirname(&path) == paths.workspace
            && !paths.style.basename(&path).starts_with('.')
            && !cwds.contains(paths.workspace);
        directories.extend(list_ancestors(&paths, &path).into_iter().skip(usize::from(!is_directory)));
    }
    directories.retain(|directory| !paths.style.basename(directory).starts_with('.'));
    // A later `write` step may fill the directory.
    missing.retain(|(cwd, _)| !directories.contains(cwd));

    let mut findings = Vec::new();
    for (cwd, place) in missing.into_iter().take(MAX_UNKNOWN_NAMES) {
        let ancestors = list_ancestors(&paths, &cwd);
        let Some(first_missing) = ancestors.iter().take_while(|path| !directories.contains(*path)).last() else {
            continue;
        };
        let (parent, name) = (paths.style.dirname(first_missing), paths.style.basename(first_missing));
        let is_likely_intended = |directory: &&String| {
            let is_unused = !used_directories.contains(*directory);
            let is_sibling = paths.style.dirname(directory) == parent && paths.contains(paths.workspace, parent);
            let is_similar = |name| is_misspelling(name, paths.style.basename(directory));
            (is_sibling && (is_unused || is_similar(name)))
                || ((is_unused || !paths.contains(paths.workspace, &cwd)) && is_similar(paths.style.basename(&cwd)))
        };
        let workspace = has_unused_workspace_file.then_some(paths.workspace);
        match directories.iter().find(is_likely_intended).map(String::as_str).or(workspace) {
            // Without files in the workspace, every `cwd` is an empty directory.
            None if !directories.contains(paths.workspace) => {}
            Some(directory) => {
                let title = format!(
                    "the `cwd` {cwd} does not exist; did you mean {directory}? Otherwise list it under `files` as `{{dir: true}}`"
                );
                findings.push(build_finding(place, title));
            }
            None => {
                notes.push(Note { plugin: None, site: None, text: format!("`open` created the empty directory {cwd}") })
            }
        }
    }
    findings
}

/// Returns the absolute `path` and its ancestors, innermost first.
fn list_ancestors(paths: &Paths, path: &str) -> Vec<String> {
    let get_parent =
        |path: &&str| -> Option<usize> { Some(paths.style.dirname(path).len()).filter(|&length| length < path.len()) };
    std::iter::successors(Some(path), |current| Some(&path[..get_parent(current)?])).map(str::to_owned).collect()
}

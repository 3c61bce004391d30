//! Selects the assertions that state what must never happen. They also apply to a run with faults.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    FaultKind, Variation,
    signature::ExpectState,
    steps::{StepTag, get_tag},
};
use crate::{
    scenario::{
        Action, CommandMatch, Expect, FileMatch, LlmMatch, LogMatch, Offered, RequestMatch, ResultMatch, Scenario,
        Spanned, TextMatch, list_program_names,
    },
    trace::{Event, Level, Text, Trace},
    world::Paths,
};

/// The safety assertions of each `expect` step that also hold at every earlier point of the baseline run. A fault may
/// prevent a change, such as the removal of a file, so an assertion that depends on one is not an invariant.
#[derive(Default)]
pub(super) struct Invariants {
    expects: FxHashMap<StepTag, Expect>,
    /// The keys of `files` that match a temporary file of a plugin. A file fault can prevent its removal.
    temporary_files: FxHashSet<String>,
    /// The names of the programs that the baseline run starts, or tries to start, at any time.
    started_programs: FxHashSet<String>,
    /// The first step that changes the files, the programs or the loaded plugins.
    first_environment_change: Option<StepTag>,
    /// The last step that an extra session can repeat.
    pub last_session_step: StepTag,
}

/// What the baseline run had at any time.
#[derive(Default)]
struct BaselineContent<'a> {
    tools: FxHashSet<(&'a str, &'a str)>,
    prompts: FxHashSet<(&'a str, &'a str)>,
    /// The directory, preset and parent with which each session was opened.
    session_setups: FxHashMap<&'a str, (&'a Option<Text>, &'a Text, &'a Option<Text>)>,
    /// The absolute paths that the scenario wrote.
    initial_paths: FxHashSet<String>,
    /// `initial_paths`, and the paths of plugins that existed at the end of a step.
    persistent_paths: FxHashSet<String>,
    /// The paths that plugins wrote, including temporary files.
    written_paths: FxHashSet<String>,
}

impl<'a> BaselineContent<'a> {
    fn new(scenario: &Scenario, trace: &'a Trace, paths: &Paths) -> Self {
        let mut content = Self::default();
        let written = scenario
            .iter_steps()
            .filter_map(|(_, step)| if let Action::Write(files) = &step.action { Some(files) } else { None });
        content.initial_paths.extend(written.chain([&scenario.files]).flatten().map(|(path, _)| paths.to_glob(path)));
        for entry in &trace.entries {
            match &entry.event {
                Event::Request { session, tools, prompt } => {
                    content.tools.extend(tools.iter().map(|tool| (&**session, &*tool.name)));
                    content.prompts.insert((session, prompt));
                }
                Event::Opened { session, cwd, preset, parent } => {
                    content.session_setups.insert(session, (cwd, preset, parent));
                }
                Event::Wrote { path, .. } => _ = content.written_paths.insert(paths.to_glob(path)),
                Event::FileContent { path, .. } | Event::DirectoryCreated { path, .. } => {
                    _ = content.persistent_paths.insert(paths.to_glob(path))
                }
                _ => {}
            }
        }
        content.persistent_paths.extend(content.initial_paths.iter().cloned());
        content
    }
}

/// Whether one of `paths` matches the glob `pattern`, or lies under a match.
fn has_path(paths: &FxHashSet<String>, pattern: &str) -> bool {
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build().map(|glob| glob.compile_matcher());
    let is_match = |path: &str| path == pattern || glob.as_ref().is_ok_and(|glob| glob.is_match(path));
    paths.iter().any(|path| is_match(path) || path.match_indices('/').any(|(index, _)| is_match(&path[..index])))
}

/// Replaces the value of `item` by the result of `select`, or returns `None` if that is `None`.
fn filter_spanned<T>(item: &Spanned<T>, select: impl FnOnce(&T) -> Option<T>) -> Option<Spanned<T>> {
    Some(Spanned { place: item.place, value: select(item)? })
}

fn filter_spanned_list<T>(
    items: &Option<Spanned<Vec<Spanned<T>>>>,
    select: fn(&T) -> Option<T>,
) -> Option<Spanned<Vec<Spanned<T>>>> {
    filter_spanned(items.as_ref()?, |items| {
        let selected: Vec<_> = items.iter().filter_map(|item| filter_spanned(item, select)).collect();
        (items.is_empty() || !selected.is_empty()).then_some(selected)
    })
}

fn select_log_invariant(matcher: &LogMatch) -> Option<LogMatch> {
    match matcher.count {
        Some(0) => Some(matcher.clone()),
        Some(_) if matcher.text.has_positive_conditions() => None,
        _ => Some(LogMatch { level: matcher.level, text: matcher.text.select_negative_conditions()?, count: None }),
    }
}

fn forbids_every_warning(matcher: &LogMatch) -> bool {
    *matcher == LogMatch { level: Some(Level::Warn), text: TextMatch::default(), count: Some(0) }
}

/// Whether a matcher of requests with this `count` and these `texts` forbids something by `lacks`.
fn has_lacks_condition<'a>(count: Option<u32>, texts: impl Iterator<Item = &'a TextMatch> + Clone) -> bool {
    let mut matchers_with_lacks = texts.filter(|text| !text.lacks.is_empty());
    matchers_with_lacks.clone().next().is_some()
        && matchers_with_lacks.all(|text| count.is_none() || !text.has_positive_conditions())
}

fn select_request_invariant(matcher: &RequestMatch) -> Option<RequestMatch> {
    let texts = [&matcher.text].into_iter().chain(&matcher.url).chain(&matcher.body).chain(matcher.headers.values());
    match matcher.count {
        Some(0) => Some(matcher.clone()),
        count => {
            has_lacks_condition(count, texts).then(|| RequestMatch { count: None, optional: true, ..matcher.clone() })
        }
    }
}

fn select_llm_invariant(matcher: &LlmMatch) -> Option<LlmMatch> {
    let texts = [&matcher.text].into_iter().chain(&matcher.model).chain(&matcher.prompt).chain(&matcher.messages);
    match matcher.count {
        Some(0) => Some(matcher.clone()),
        count => has_lacks_condition(count, texts).then(|| LlmMatch { count: None, optional: true, ..matcher.clone() }),
    }
}

fn select_invariants(expect: &Expect, content: &BaselineContent, paths: &Paths) -> Expect {
    // Sessions with the same setup get the same tools and prompt, even at times when only one of them has a turn.
    let get_session_setup = |session: &str| content.session_setups.get(session);
    let has_same_session_setup = |session: &str| {
        expect.session.as_ref().is_none_or(|name| get_session_setup(name) == get_session_setup(session))
    };
    let select_offered_tools = |offered: &Offered| {
        let was_tool_offered =
            |name: &String| content.tools.iter().any(|(session, tool)| has_same_session_setup(session) && tool == name);
        let lacks: Vec<_> = offered.lacks.iter().filter(|name| !was_tool_offered(name)).cloned().collect();
        (!lacks.is_empty()).then(|| Offered { lacks, request: offered.request, ..Offered::default() })
    };
    let select_prompt = |text: &TextMatch| {
        let mut prompts = content.prompts.iter().filter(|(session, _)| has_same_session_setup(session));
        text.select_negative_conditions().filter(|lacks| prompts.all(|(_, prompt)| lacks.is_match(prompt)))
    };
    let select_result = |result: &ResultMatch| {
        Some(ResultMatch { text: result.text.select_negative_conditions()?, error: None, optional: true })
    };
    let select_file = |path: &str, matcher: &FileMatch| match matcher {
        FileMatch::Absent => (!has_path(&content.persistent_paths, &paths.to_glob(path))).then_some(FileMatch::Absent),
        FileMatch::Text(text) => text
            .select_negative_conditions()
            .filter(|_| !content.initial_paths.contains(&paths.to_glob(path)))
            .map(FileMatch::Text),
    };
    let files = expect
        .files
        .iter()
        .filter_map(|(path, item)| Some((path.clone(), filter_spanned(item, |matcher| select_file(path, matcher))?)));
    Expect {
        session: expect.session.clone(),
        offered: expect.offered.as_ref().and_then(|item| filter_spanned(item, select_offered_tools)),
        prompt: expect.prompt.as_ref().and_then(|item| filter_spanned(item, select_prompt)),
        messages: expect.messages.as_ref().and_then(|item| filter_spanned(item, TextMatch::select_negative_conditions)),
        results: expect
            .results
            .iter()
            .filter_map(|(call, item)| Some((*call, filter_spanned(item, select_result)?)))
            .collect(),
        command: expect.command.as_ref().and_then(|item| {
            filter_spanned(item, |command| {
                Some(CommandMatch { text: command.text.select_negative_conditions()?, error: None })
            })
        }),
        spawned: expect
            .spawned
            .iter()
            .filter(|(_, count)| count.value == 0)
            .map(|(name, count)| (name.clone(), count.clone()))
            .collect(),
        logs: expect.logs.iter().filter_map(|item| filter_spanned(item, select_log_invariant)).collect(),
        requests: filter_spanned_list(&expect.requests, select_request_invariant),
        llm: filter_spanned_list(&expect.llm, select_llm_invariant),
        files: files.collect(),
        written: expect.written.clone(),
        ..Expect::default()
    }
}

impl Invariants {
    pub fn from_baseline(scenario: &Scenario, trace: &Trace) -> Self {
        let paths = Paths::new(scenario.platform);
        let (content, mut invariants) = (BaselineContent::new(scenario, trace, &paths), Self::default());
        for entry in &trace.entries {
            let names = match &entry.event {
                Event::Spawned { program, args, .. } => list_program_names(program, args),
                Event::SpawnFailed { program, .. } => list_program_names::<&str>(program, &[]),
                _ => continue,
            };
            invariants.started_programs.extend(names.into_iter().map(str::to_owned));
        }
        for (_, step) in scenario.iter_steps() {
            match &step.action {
                Action::Expect(expect) => {
                    invariants.expects.insert(get_tag(step), select_invariants(expect, &content, &paths));
                    let is_written_path = |path: &&String| has_path(&content.written_paths, &paths.to_glob(path));
                    invariants.temporary_files.extend(expect.files.keys().filter(is_written_path).cloned());
                }
                Action::Open(_) | Action::Turn(_) => invariants.last_session_step = get_tag(step),
                Action::Write(_)
                | Action::Remove(_)
                | Action::Install(_)
                | Action::Uninstall(_)
                | Action::Load(_)
                | Action::Unload(_) => _ = invariants.first_environment_change.get_or_insert(get_tag(step)),
                _ => {}
            }
        }
        invariants
    }

    /// Returns the invariants of the `expect` step `tag` that apply to a variation. `baseline` and `variation_state` are the
    /// states at that step. If `is_racing`, later steps can take effect before it, so only its turn and command are checked.
    pub fn select(
        &self,
        tag: StepTag,
        baseline: &ExpectState,
        variation_state: &ExpectState,
        is_racing: bool,
        variation: &Variation,
    ) -> Expect {
        let mut expect = self.expects.get(&tag).cloned().unwrap_or_default();
        let request_count = if baseline.turn == variation_state.turn { variation_state.request_count } else { 0 };
        if baseline.turn != variation_state.turn {
            expect.results.clear();
        }
        expect.offered.take_if(|offered| offered.request.unwrap_or(1) > request_count);
        if request_count == 0 {
            (expect.prompt, expect.messages) = (None, None);
        }
        match variation_state.command.filter(|command| baseline.command.is_some_and(|own| own.step == command.step)) {
            Some(command) => {
                expect.command.iter_mut().for_each(|item| item.value.error = command.is_error.then_some(true))
            }
            None => expect.command = None,
        }
        // A reload discards the state by which a plugin postponed a program.
        if variation.has_fault(FaultKind::Reload) || variation.has_fault(FaultKind::Crash) {
            expect.spawned.retain(|name, _| !self.started_programs.contains(name));
            // The plugin may have decided at its load, from an environment that has changed since.
            if self.first_environment_change.is_some_and(|change| change < tag) {
                expect.spawned.clear();
                expect.offered = None;
            }
        }
        // A warning is the correct response to an operation that fails or times out.
        if !variation.timing.is_empty() || variation.faults.iter().any(|fault| fault.kind.is_failure()) {
            expect.logs.retain(|item| !forbids_every_warning(item));
        }
        let has_file_fault = variation.has_fault(FaultKind::FileError) || variation.has_fault(FaultKind::Crash);
        expect.files.retain(|path, item| match item.value {
            FileMatch::Absent => !(has_file_fault && self.temporary_files.contains(path)),
            FileMatch::Text(_) => variation_state.existing_files.iter().any(|file| **file == **path),
        });
        if is_racing {
            let Expect { session, offered, prompt, messages, results, command, .. } = expect;
            return Expect { session, offered, prompt, messages, results, command, ..Expect::default() };
        }
        expect
    }
}

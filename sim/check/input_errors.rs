//! Finds the errors of a generated scenario that may only follow from its generated arguments or its default stubs.

use std::{borrow::Cow, fmt, fs};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{base_scenario::ANY_URL, dataflow, stub_files::has_stub_paths};
use crate::{
    loader::Package,
    scenario::{Rule, RuleMatch, Scenario},
    trace::{
        Attribution, CallbackKind, Entry, ErrorKind, ErrorOrigin, Event, Failure, Observation, SourceLocation, Text,
        Trace, Truncated, is_independent_output_problem, is_member_type_problem,
    },
    verdict::{Finding, is_plugin_error},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GeneratedInput {
    Argument,
    StubReply,
    StubFile,
    /// A handler that needs a directory has to fail without one, whatever its error.
    NoDirectory,
}

pub(super) struct InputError<'a> {
    pub rule: Rule,
    pub attribution: &'a Attribution,
    message: &'a str,
    /// The line that threw.
    site: Option<&'a SourceLocation>,
    during: Cow<'a, str>,
    input: GeneratedInput,
}

impl InputError<'_> {
    pub fn is_reported_by(&self, finding: &Finding) -> bool {
        finding.error_message.as_deref() == Some(self.message) && finding.stack.first() == self.site
    }

    /// Whether the error prevents the rest of a check that would otherwise run.
    pub fn prevents_later_checks(&self) -> bool {
        !matches!(self.rule, Rule::PluginError | Rule::ToolOutput) && self.input != GeneratedInput::StubFile
    }

    /// The `allow` item that accepts this error and no other.
    pub fn to_rule_match(&self) -> RuleMatch {
        let location = self.site.map(|site| format!("({}:{})", site.file, site.line));
        RuleMatch { has: location.into_iter().chain([self.message.into()]).collect(), ..self.rule.into() }
    }

    /// Like [`Self::to_rule_match`] without the line, for a scenario that outlasts edits of the plugin.
    pub fn to_message_match(&self) -> RuleMatch {
        RuleMatch { has: vec![self.message.into()], ..self.rule.into() }
    }
}

impl fmt::Display for InputError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.input {
            GeneratedInput::Argument => "with realistic arguments: with generated ones",
            GeneratedInput::StubReply => "with a realistic reply (give one with --with): after a default stub's reply",
            GeneratedInput::StubFile => "with realistic files (give them with --with): with generated ones",
            GeneratedInput::NoDirectory => "succeeding in a session with no directory:",
        };
        let verb = if self.rule == Rule::ToolOutput { "returned invalid output:" } else { "threw" };
        write!(f, "{} {cause} it {verb} {}", self.during, Truncated(self.message))?;
        self.site.map_or(Ok(()), |site| write!(f, " at {}:{}", site.file, site.line))
    }
}

/// `user_setup` has the programs that the user scripted. The `working_tools` have succeeded with the same arguments and
/// stubs, so neither explains their errors.
pub(super) fn find_input_errors<'a>(
    scenario: &Scenario,
    user_setup: &Scenario,
    working_tools: &FxHashSet<Text>,
    trace: &'a Trace,
) -> Vec<InputError<'a>> {
    let has_http_stub = user_setup.http.get(ANY_URL).is_some_and(|reply| reply.body == "{}");
    let has_stub_files = has_stub_paths(scenario, user_setup);
    let has_empty_stubs = !has_stub_files
        && (&scenario.unscripted, &scenario.http, &scenario.llm)
            == (&user_setup.unscripted, &user_setup.http, &user_setup.llm);
    let (mut errors, mut has_no_directory, mut model_request_count) = (Vec::new(), false, 0);
    let (mut has_arguments, mut independence) = (FxHashMap::default(), FxHashMap::default());
    let request_errors = super::routes::find_request_dependent_errors(trace);
    // The index and time of the latest use of a stub, and the index of each tool's latest call.
    let (mut last_stub_use, mut stub_processes, mut call_indices) = (None, FxHashSet::default(), FxHashMap::default());
    for (index, Entry { at, event }) in trace.entries.iter().enumerate() {
        let is_stub_use = match event {
            Event::Opened { cwd: None, .. } => {
                has_no_directory = true;
                false
            }
            Event::Called { tool, arguments, .. } => {
                has_arguments.insert(tool, &**arguments != "{}");
                call_indices.insert(tool, index);
                false
            }
            Event::InputReceived { process: None } => has_http_stub,
            // The replies of `llm` are used up in order, and the default stub gives the rest.
            Event::ModelRequest { .. } => {
                model_request_count += 1;
                model_request_count > user_setup.llm.len()
            }
            Event::Spawned { process, program, .. } => {
                !user_setup.programs.contains_key(&**program)
                    && !scenario.shell.get(&**program).is_some_and(|script| !script.hang)
                    && stub_processes.insert(process)
            }
            Event::Exited { process, .. } => stub_processes.contains(process),
            _ => false,
        };
        last_stub_use = is_stub_use.then_some((index, *at)).or(last_stub_use);
        let Event::Observation { attribution, observation } = event else { continue };
        let (rule, during, callback, error) = match observation {
            Observation::Contained { during, callback, error } if is_plugin_error(callback, error) => {
                (Rule::PluginError, &**during, callback, error)
            }
            Observation::LoadFailed { error } => (Rule::LoadFailed, "`apply`", &CallbackKind::Other, error),
            Observation::CreateFailed { error, .. } => {
                (Rule::CreateFailed, "a new session", &CallbackKind::Other, error)
            }
            Observation::TurnFailed { error, .. } => (Rule::TurnFailed, "a turn", &CallbackKind::Other, error),
            Observation::Uncaught { error } => (Rule::Uncaught, "a callback", &CallbackKind::Other, error),
            Observation::BadToolOutput { tool, problem } => {
                let input = match last_stub_use {
                    _ if working_tools.contains(tool) || is_independent_output_problem(problem) => continue,
                    // An empty reply has no members, so the plugin chose that value.
                    _ if has_empty_stubs && is_member_type_problem(problem) => continue,
                    Some((stub_index, _)) if call_indices.get(tool) < Some(&stub_index) => GeneratedInput::StubReply,
                    _ if has_stub_files => GeneratedInput::StubFile,
                    _ => continue,
                };
                let during = format!("tool {tool}").into();
                errors.push(InputError {
                    rule: Rule::ToolOutput,
                    attribution,
                    message: problem,
                    site: None,
                    during,
                    input,
                });
                continue;
            }
            _ => continue,
        };
        let is_just_after_stub = last_stub_use.is_some_and(|(_, time)| time == *at);
        let has_stub_reply = if rule == Rule::Uncaught { is_just_after_stub } else { last_stub_use.is_some() };
        let may_follow_from_input = match error.get_kind() {
            ErrorKind::InvalidValue | ErrorKind::InvalidText | ErrorKind::InvalidPath => true,
            ErrorKind::InvalidCode => false,
            // A plugin may refuse to start with what a stub gave it.
            ErrorKind::Operational => {
                error.origin != ErrorOrigin::Runtime
                    && (has_stub_files || (rule == Rule::LoadFailed && is_just_after_stub))
            }
        };
        if !may_follow_from_input {
            continue;
        }
        let has_generated_argument = match callback {
            CallbackKind::Tool(tool) => has_arguments.get(tool) == Some(&true),
            CallbackKind::Handler if request_errors.contains(error) => true,
            CallbackKind::Handler => {
                matches!(trace.entries.get(index + 1).map(|entry| &entry.event), Some(Event::Command { line, .. }) if line.contains(' '))
            }
            CallbackKind::Activation | CallbackKind::Other => false,
        };
        let input = match callback {
            _ if has_no_directory && callback.is_handler() => GeneratedInput::NoDirectory,
            CallbackKind::Tool(tool) if working_tools.contains(tool) => continue,
            _ if has_stub_files => GeneratedInput::StubFile,
            _ if has_stub_reply => GeneratedInput::StubReply,
            _ if has_generated_argument => GeneratedInput::Argument,
            _ => continue,
        };
        let is_input_independent = || is_independent_of_input(scenario, attribution, error).unwrap_or(false);
        if input == GeneratedInput::NoDirectory || !*independence.entry(error).or_insert_with(is_input_independent) {
            let (message, site) = (&*error.message, error.stack.first());
            errors.push(InputError { rule, attribution, message, site, during: during.into(), input });
        }
    }
    errors
}

fn is_independent_of_input(scenario: &Scenario, attribution: &Attribution, error: &Failure) -> Option<bool> {
    let plugin = scenario.plugins.iter().find(|plugin| Some(&*plugin.id) == attribution.plugin.as_deref())?;
    let site = error.stack.first()?;
    let file = Package::locate(&plugin.path).ok()?.root.join(&*site.file);
    Some(dataflow::is_independent_of_input(&file, &fs::read_to_string(&file).ok()?, site.line, &error.message))
}

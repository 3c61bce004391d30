//! Tests each program that the plugin starts as a server: one that runs until it is stopped.

use super::{Category, base_scenario::WAIT_FOR_STARTUP, runner::CheckRunner, trace_queries};
use crate::{
    scenario::{Action, McpServer, Scenario, Script},
    trace::{Event, Observation, Text, Trace},
};

/// Arguments with which a program prints information and exits.
const HELP_AND_VERSION_ARGUMENTS: [&str; 6] = ["--version", "-v", "-V", "version", "--help", "-h"];
/// Arguments, without their dashes, and last words of program names, that select a long-running mode.
const SERVER_COMMAND_KEYWORDS: [&str; 7] = ["daemon", "listen", "serve", "server", "stdio", "watch", "watcher"];
const MAX_CHECKED_PROGRAMS: usize = 8;

/// The first start of a stubbed program.
pub(super) struct ProgramLaunch {
    pub scenario: Scenario,
    pub args: Vec<Text>,
}

fn count_spawns(trace: &Trace, expected_program: &str) -> usize {
    let is_match = |event: &&Event| matches!(event, Event::Spawned { program, .. } if **program == *expected_program);
    trace_queries::list_events(trace).filter(is_match).count()
}

fn has_server_keyword(program: &str, args: &[Text]) -> bool {
    let mut words = program.split(' ').chain(args.iter().map(|arg| &**arg));
    let name = words.next().and_then(|name| name.rsplit(['-', '_', '/']).next());
    name.into_iter()
        .chain(words.map(|word| word.trim_start_matches('-')))
        .any(|word| SERVER_COMMAND_KEYWORDS.contains(&word))
}

impl CheckRunner<'_> {
    pub fn check_servers(&mut self) {
        let mut starts = std::mem::take(&mut self.program_launches);
        starts.retain(|_, start| !start.args.iter().any(|arg| HELP_AND_VERSION_ARGUMENTS.contains(&&**arg)));
        if starts.len() > MAX_CHECKED_PROGRAMS {
            self.add_coverage_gap(format!("all but the first {MAX_CHECKED_PROGRAMS} programs as servers"));
        }
        starts.into_iter().take(MAX_CHECKED_PROGRAMS).for_each(|(program, start)| self.check_server(&program, start));
    }

    fn check_server(&mut self, program: &str, ProgramLaunch { mut scenario, args }: ProgramLaunch) {
        // A server that is started on demand is reused when the requests are repeated.
        let mut requests = scenario.steps.clone();
        requests.retain(|step| matches!(step.action, Action::Turn(_) | Action::Command(_)));
        scenario.steps.extend(requests.into_iter().chain([WAIT_FOR_STARTUP.into()]));
        scenario.description = format!("{program} keeps running until it is stopped.");
        let baseline = self.run_without_reporting(&scenario);

        // A plugin may wait for the reply to a JSON-RPC handshake.
        let scripts = [
            Script { hang: true, ..Script::default() },
            Script { mcp: Some(McpServer::default()), ..Script::default() },
        ];
        let is_shell_command = args.is_empty() && program.contains(' ');
        let Some((scenario, trace)) = scripts.into_iter().find_map(|script| {
            let mut scenario = scenario.clone();
            if is_shell_command { &mut scenario.shell } else { &mut scenario.programs }.insert(program.into(), script);
            let trace = self.run_without_reporting(&scenario);
            (!trace_queries::is_stopped_early(&trace)).then_some((scenario, trace))
        }) else {
            return;
        };

        let leak = trace_queries::list_observations(&trace).find_map(|observation| match observation {
            Observation::ProcessLeft { program: left, is_exit_awaited, has_open_input, .. } if **left == *program => {
                Some((*is_exit_awaited, *has_open_input))
            }
            _ => None,
        });
        let (baseline_count, count) = (count_spawns(&baseline, program), count_spawns(&trace, program));
        let is_blocking = trace_queries::get_ending_time(&trace) > trace_queries::get_ending_time(&baseline);
        let is_server = match leak {
            // The plugin has stopped it: at the unload, or else on a timeout.
            None => !is_blocking,
            Some((_, true)) => true,
            Some((true, false)) if is_blocking => false,
            Some((is_exit_awaited, false)) => {
                has_server_keyword(program, &args) || count < baseline_count || (!is_exit_awaited && count == 1)
            }
        };
        if is_server {
            self.report.stubbed_programs.insert(format!("{program} (also as one that keeps running)"));
            self.record_run(Category::Unload, &format!("daemon-{program}"), &scenario, &trace);
        } else if leak.is_some() && !is_blocking {
            self.add_coverage_gap(format!(
                "{program} as a server, since the plugin uses it like a short command; if it is one, script it with \
                 `hang: true` in a --with scenario"
            ));
        }
    }
}

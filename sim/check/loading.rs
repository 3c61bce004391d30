//! Scenarios for activation. They also discover the tools and registrations to test.

use serde_json::json;

use super::{
    Category,
    base_scenario::{APP_DIRECTORY, WAIT_FOR_STARTUP, build_open_step, build_open_step_with_preset, build_turn_step},
    load_options::{AdaptedLoadResult, adapt_load_options},
    runner::CheckRunner,
    trace_queries::{self, Tool},
};
use crate::{
    scenario::{Action, Availability, Call, Expect, McpServer, McpTool, Preset, ResultMatch, Rule, Scenario, Script},
    trace::{Event, LoadErrorCause, Millis, Trace},
    verdict::Note,
};

const DELAYED_SERVICE_AVAILABILITY: Availability = Availability::After(50);
const COMMON_SERVICES: [&str; 10] =
    ["approval", "commands", "fs", "jobs", "settings", "shell", "skills", "storageDomain", "subprocess", "webServer"];
/// Long enough for most periodic work to happen once.
pub(super) const IDLE_DURATION: Millis = 65_000;

pub(super) struct LoadResult {
    pub trace: Trace,
    pub tools: Vec<Tool>,
}

impl CheckRunner<'_> {
    /// Returns `None` if a turn without calls cannot complete, in which case no other scenario can.
    pub fn check_load(&mut self) -> Option<LoadResult> {
        let steps = [
            build_open_step("a", APP_DIRECTORY),
            build_turn_step("a", &[]),
            Action::Wait(IDLE_DURATION),
            build_turn_step("a", &[]),
        ];
        let mut scenario = self.build_scenario("The plugin loads, runs two turns and unloads.", steps);
        let AdaptedLoadResult { mut trace, notes } =
            adapt_load_options(&self.job.subject, &mut scenario, &self.job.backend);
        self.add_required_paths(&mut scenario, &mut trace);
        self.remove_unmodelled_services(&mut scenario, &mut trace);
        (self.base_scenario.plugins, self.base_scenario.services) =
            (scenario.plugins.clone(), scenario.services.clone());
        if let Some((with_servers, mcp_trace)) = self.try_mcp_stubs(&scenario, &trace) {
            (scenario, trace) = (with_servers, mcp_trace);
        }
        self.record_run(Category::Load, "load", &scenario, &trace);
        notes.into_iter().for_each(|text| self.add_note(Note { plugin: None, site: None, text }));
        if trace_queries::get_load_error_cause(&trace) == Some(LoadErrorCause::InvalidConfig) {
            self.add_coverage_gap("the plugin with a config that it accepts: give one with --config");
        }
        if trace_queries::is_stopped_early(&trace) {
            self.add_coverage_gap("the other checks, since the load check did not complete");
            return None;
        }
        let mut tools = trace_queries::list_plugin_tools(&trace, &self.run_without_plugin(&scenario), None);

        let steps = [
            build_open_step_with_preset("a", APP_DIRECTORY, Some(Preset::Minimal)),
            WAIT_FOR_STARTUP,
            build_turn_step("a", &[]),
        ];
        let minimal_scenario =
            self.build_scenario("A session has the minimal preset, which lacks grep and glob.", steps);
        let offered = self.run_and_report(Category::Presets, "preset-minimal", &minimal_scenario);
        let mut preset_only_tools = trace_queries::list_plugin_tools(
            &offered,
            &self.run_without_plugin(&minimal_scenario),
            Some(Preset::Minimal),
        );
        preset_only_tools.retain(|tool| tools.iter().all(|known| known.name != tool.name));
        tools.extend(preset_only_tools);

        for name in trace_queries::list_registered_names(&trace, "tool") {
            if tools.iter().all(|tool| &*tool.name != name) {
                self.add_coverage_gap(format!(
                    "tool {name}: it is registered, but a built-in tool hides it or no request offered it"
                ));
            }
        }
        for event in trace_queries::list_events(&trace) {
            if let Event::NeverActivated { attribution, services } = event
                && !services.iter().any(|service| self.removed_services.iter().any(|removed| **removed == **service))
            {
                let location = attribution.site.as_ref().map(|site| format!(" at {}:{}", site.file, site.line));
                self.add_coverage_gap(format!(
                    "the `ctx.inject` callback or child plugin{}, which never activated: nothing provides \"{}\"",
                    location.unwrap_or_default(),
                    services.join("\" and \"")
                ));
            }
        }
        for service in trace_queries::list_registered_names(&trace, "service") {
            self.add_coverage_gap(format!("the methods of service {service}: no other plugin called them"));
        }
        Some(LoadResult { trace, tools })
    }

    pub fn run_without_plugin(&self, scenario: &Scenario) -> Trace {
        self.run_without_reporting(&self.job.subject.remove_own_plugins(scenario))
    }

    /// Makes MCP servers of the programs that the plugin starts, for every scenario, if it then offers more tools.
    fn try_mcp_stubs(&mut self, scenario: &Scenario, trace: &Trace) -> Option<(Scenario, Trace)> {
        let input = json!({"type": "object", "properties": {"query": {"type": "string"}}});
        let tool = McpTool { input: Some(input), reply: "found {input}".into(), ..McpTool::default() };
        let mcp = McpServer { tools: [("search".to_owned(), tool)].into(), ..McpServer::default() };
        let server = Script { mcp: Some(mcp), ..Script::default() };
        trace_queries::list_spawned_programs(trace_queries::list_events(trace)).into_keys().take(3).find_map(
            |program| {
                let mut candidate = scenario.clone();
                candidate.programs.insert(program.into(), server.clone());
                let mcp_trace = self.run_without_reporting(&candidate);
                (!trace_queries::is_stopped_early(&mcp_trace)
                    && trace_queries::list_tool_schemas(&mcp_trace).len()
                        > trace_queries::list_tool_schemas(trace).len())
                .then(|| {
                    self.base_scenario.programs.clone_from(&candidate.programs);
                    self.report.stubbed_programs.insert(format!("{program} (as an MCP server with one tool)"));
                    (candidate, mcp_trace)
                })
            },
        )
    }

    /// `working` are calls that succeed when nothing is late.
    pub fn check_late_services(&mut self, loaded: &LoadResult, working: &[Call]) {
        let kinds = ["tool", "command", "route", "section", "skill"].into_iter();
        let names = |kind| {
            trace_queries::list_registered_names(&loaded.trace, kind)
                .into_iter()
                .map(move |name| format!("{kind} {name}"))
        };
        let steps = |final_steps: Action| {
            [
                WAIT_FOR_STARTUP,
                build_open_step("a", APP_DIRECTORY),
                build_turn_step("a", &[]),
                Action::Wait(IDLE_DURATION),
                build_turn_step("a", working),
                final_steps,
            ]
        };
        let baseline_trace = self.run_without_reporting(&self.build_scenario("", steps(WAIT_FOR_STARTUP)));
        let successful_call_numbers = trace_queries::list_events(&baseline_trace).filter_map(|event| match event {
            Event::Result { call, is_error: false, .. } => Some(*call),
            _ => None,
        });
        let success = ResultMatch { error: Some(false), ..ResultMatch::default() };
        let registered: Vec<String> = kinds.flat_map(names).collect();
        let baseline_expect = Expect {
            registered: (!registered.is_empty()).then(|| registered.into()),
            results: successful_call_numbers
                .filter(|&call| call as usize <= working.len())
                .map(|call| (call, success.clone().into()))
                .collect(),
            ..Expect::default()
        };
        let final_steps = if baseline_expect == Expect::default() {
            WAIT_FOR_STARTUP
        } else {
            Action::Expect(Box::new(baseline_expect))
        };

        let requested = trace_queries::list_requested_services(&loaded.trace);
        for (service, attribution) in &requested {
            let description = format!("The {service} service arrives after the plugin, which must still work.");
            let mut scenario = self.build_scenario(description, steps(final_steps.clone()));
            scenario.services.insert((*service).into(), DELAYED_SERVICE_AVAILABILITY);
            let trace = self.run_without_reporting(&scenario);
            if trace_queries::get_undelayable_service(&trace) == Some(*service) {
                self.add_coverage_gap(format!("a late {service} service, without which the real DSH does not start"));
                continue;
            }
            let run = self.record_run(Category::LateServices, &format!("late-{service}"), &scenario, &trace);
            for finding in run.verdict.findings.iter_mut().filter(|finding| finding.rule == Rule::Expect) {
                finding.title = format!(
                    "ctx.get('{service}') is read once, during activation, and that service may come later; \
                     wait for it with ctx.inject(['{service}'], …)"
                );
                (finding.plugin, finding.stack) =
                    (attribution.plugin.clone(), attribution.site.iter().cloned().collect());
            }
        }

        let mut scenario =
            self.build_scenario("The services that the plugin injects arrive after it.", steps(final_steps));
        let others = COMMON_SERVICES
            .into_iter()
            .filter(|service| !requested.contains_key(service) && !self.base_scenario.services.contains_key(*service));
        scenario.services.extend(others.map(|service| (service.to_owned(), DELAYED_SERVICE_AVAILABILITY)));
        let mut trace = self.run_without_reporting(&scenario);
        while let Some(service) = trace_queries::get_undelayable_service(&trace)
            && !self.base_scenario.services.contains_key(service)
            && scenario.services.shift_remove(service).is_some()
        {
            self.add_coverage_gap(format!("a late {service} service, without which the real DSH does not start"));
            trace = self.run_without_reporting(&scenario);
        }
        self.record_run(Category::LateServices, "late-services", &scenario, &trace);
    }
}

//! Scenarios for presets, layouts and sessions.

use super::{
    Category,
    base_scenario::{
        APP_DIRECTORY, OTHER_DIRECTORY, SAMPLE_FILE, WAIT_FOR_STARTUP, build_call, build_concurrent_step,
        build_open_step, build_open_step_with_preset, build_turn_step,
    },
    calls::{add_echo_script, build_built_in_calls},
    runner::CheckRunner,
    trace_queries,
};
use crate::{
    scenario::{Action, Call, Cd, Layout, Open, Preset, SwitchPreset},
    trace::LoadErrorCause,
};

impl CheckRunner<'_> {
    pub fn check_presets(&mut self, calls: &[Call]) {
        let switch_preset_action = Action::Preset(SwitchPreset { session: "a".into(), to: Preset::Minimal });
        let steps =
            [build_open_step("a", APP_DIRECTORY), switch_preset_action, WAIT_FOR_STARTUP, build_turn_step("a", calls)];
        let scenario = self.build_scenario("A session switches to the minimal preset before its first turn.", steps);
        self.run_and_report(Category::Presets, "preset-switch", &scenario);

        if self.job.backend.defaults_to_ptc() {
            let steps = [
                build_open_step_with_preset("a", APP_DIRECTORY, Some(Preset::Ptc)),
                WAIT_FOR_STARTUP,
                build_turn_step("a", calls),
                build_turn_step("a", &build_built_in_calls()),
            ];
            let mut scenario =
                self.build_scenario("The model calls tools from a program, as it does by default.", steps);
            add_echo_script(&mut scenario);
            self.run_and_report(Category::Presets, "preset-ptc", &scenario);
        }

        let steps = [build_open_step("a", APP_DIRECTORY), WAIT_FOR_STARTUP, build_turn_step("a", calls)];
        let mut scenario = self.build_scenario("The built-in tools are global, as in the headless profile.", steps);
        scenario.settings.layout = Layout::Global;
        let trace = self.run_without_reporting(&scenario);
        match trace_queries::get_load_error(&trace) {
            Some(error)
                if LoadErrorCause::from_message(error) == Some(LoadErrorCause::DuplicateRegistration)
                    && !self.job.subject.is_additive =>
            {
                self.add_coverage_gap(format!(
                    "the global layout, in which it must replace one of DSH's rows: {error}"
                ));
            }
            _ => drop(self.record_run(Category::Presets, "layout-global", &scenario, &trace)),
        }
    }

    pub fn run_session_scenarios(&mut self, calls: &[Call]) {
        let branch =
            |session, cwd| vec![build_open_step(session, cwd), WAIT_FOR_STARTUP, build_turn_step(session, calls)];
        let child = Action::Open(Open { session: "child".into(), parent: Some("b".into()), ..Open::default() });
        let mut steps = vec![Action::Close("a".into())];
        steps.extend([child, build_turn_step("child", calls), Action::Close("child".into())]);
        if self.job.backend.has_working_directory() {
            steps.push(Action::Cd(Cd { session: "b".into(), to: APP_DIRECTORY.into() }));
        }
        steps.extend([build_turn_step("b", calls), WAIT_FOR_STARTUP]);
        let description =
            "Two sessions work in different directories. One closes; the other starts a subagent and continues.";
        let branches = [branch("a", APP_DIRECTORY), branch("b", OTHER_DIRECTORY)];
        let sequential_scenario = self.build_scenario(description, [branches.concat(), steps.clone()].concat());
        let mut scenario = self.build_scenario(description, [build_concurrent_step(branches)].into_iter().chain(steps));
        let mut trace = self.run_without_reporting(&scenario);
        if let Some(api) = trace_queries::get_unsupported_api(&trace) {
            self.add_coverage_gap(format!("two sessions at the same time, which reaches {api}"));
            (trace, scenario) = (self.run_without_reporting(&sequential_scenario), sequential_scenario);
        }
        self.record_run(Category::Sessions, "two-sessions", &scenario, &trace);

        // The built-in call reaches the hooks of a plugin that has no tools.
        let calls = [calls, &[build_call("read", serde_json::json!({"file_path": SAMPLE_FILE}))]].concat();
        let open_without_cwd = Action::Open(Open { session: "a".into(), ..Open::default() });
        let scenario = self.build_scenario(
            "A session has no directory.",
            [open_without_cwd, WAIT_FOR_STARTUP, build_turn_step("a", &calls), WAIT_FOR_STARTUP],
        );
        self.run_and_report(Category::Sessions, "no-directory", &scenario);
    }
}

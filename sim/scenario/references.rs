//! Checks that the plugins, programs and host features that a scenario references exist.

use indexmap::IndexSet;

use super::{
    Action, Fault, FaultTarget, Scenario, Span, Step, StepIterator, limits, list_program_names,
    reader::{Reader, quote_text},
    suggest::{format_choices, suggest_name},
};
use crate::hosts::{Feature, HostVersion};

pub(super) fn check_references(scenario: &Scenario, reader: &mut Reader) {
    let mut checker = ReferenceChecker { scenario, reader, plugins: IndexSet::new(), programs: IndexSet::new() };
    for plugin in &scenario.plugins {
        if !checker.plugins.insert(&plugin.id) {
            let help = "give one of them a different `id`".to_owned();
            checker.reader.report(
                plugin.place,
                format!("two plugins have the id {}", quote_text(&plugin.id)),
                Some(help),
            );
        }
    }
    let installed = scenario.iter_steps().filter_map(|(_, step)| match &step.action {
        Action::Install(programs) => Some(programs),
        _ => None,
    });
    for programs in installed.chain([&scenario.programs, &scenario.shell]) {
        checker.programs.extend(programs.keys().map(String::as_str));
    }
    for item in scenario.findings.iter().chain(&scenario.allow) {
        item.plugin.iter().for_each(|id| checker.check_plugin(id, item.place));
    }
    for (number, step) in scenario.iter_steps() {
        if number as usize == limits::MAX_STEPS {
            checker.reader.report(
                step.place,
                format!("the scenario has more than the limit of {} steps", limits::MAX_STEPS),
                None,
            );
        }
        if checker.reader.is_error_limit_reached() {
            return;
        }
        checker.check_step(&step.action, step.place);
    }
}

struct ReferenceChecker<'a, 'r> {
    scenario: &'a Scenario,
    reader: &'a mut Reader<'r>,
    plugins: IndexSet<&'a str>,
    programs: IndexSet<&'a str>,
}

impl ReferenceChecker<'_, '_> {
    fn check_step(&mut self, action: &Action, span: Span) {
        match action {
            Action::Load(id) | Action::Unload(id) => self.check_plugin(id, span),
            Action::Reload(reload) => self.check_plugin(&reload.id, span),
            Action::Configure(configure) => self.check_plugin(&configure.id, span),
            Action::Together(branches) => self.check_concurrent_restart(branches),
            Action::Kill(target) | Action::Freeze(target) => self.check_program(&target.program, span),
            Action::Uninstall(name) | Action::Fail(Fault { target: FaultTarget::Spawn(name), .. }) => {
                self.check_program(name, span)
            }
            Action::Cd(_) => {
                self.check_feature(Feature::WorkingDirectory, "`cd` needs the workingDirectory service", span)
            }
            Action::Turn(turn) if turn.calls().any(|call| call.tool == "working_directory") => {
                self.check_feature(Feature::WorkingDirectoryTool, "this turn calls the tool `working_directory`", span);
            }
            Action::Expect(expect) => {
                for (name, count) in expect.processes.iter().chain(&expect.spawned) {
                    // A count of 0 is valid for a missing program, unless its name is a typo of a scripted one.
                    let is_typo = || {
                        !self.programs.contains(name.as_str())
                            && suggest_name(name, self.programs.iter().copied()).is_some()
                    };
                    if count.value > 0 || is_typo() {
                        self.check_program(name, count.place);
                    }
                }
            }
            _ => {}
        }
    }

    /// A `restart` ends every branch of its `together`, so a step that follows it, or an `expect`, might never run.
    fn check_concurrent_restart(&mut self, branches: &[Vec<Step>]) {
        let is_restart = |step: &Step| matches!(step.action, Action::Restart(_));
        let Some(index) = branches.iter().position(|steps| StepIterator::new(steps).any(is_restart)) else { return };
        let mut later_steps =
            branches[index].iter().skip_while(|step| !StepIterator::new(std::slice::from_ref(step)).any(is_restart));
        let mut concurrent_steps =
            branches[..index].iter().chain(&branches[index + 1..]).flat_map(|steps| StepIterator::new(steps));
        let is_required = |step: &&Step| matches!(step.action, Action::Expect(_) | Action::Restart(_));
        if let Some(step) = later_steps.nth(1).or_else(|| concurrent_steps.find(is_required)) {
            let message = "a `restart` ends every branch of its `together`, so this step might never run";
            self.reader.report(step.place, message, Some("move it after the `together`".to_owned()));
        }
    }

    fn check_plugin(&mut self, id: &str, span: Span) {
        if !id.is_empty() && !self.plugins.contains(id) {
            let help = format_choices(id, "plugins", self.plugins.iter().copied());
            self.reader.report(
                self.reader.find_name_span(id, span),
                format!("no plugin has the id {}", quote_text(id)),
                Some(help),
            );
        }
    }

    fn check_program(&mut self, name: &str, span: Span) {
        let runs_program = |key: &&str| list_program_names::<&str>(key, &[]).contains(name);
        if name.is_empty()
            || self.scenario.unscripted.is_some()
            || self.programs.contains(name)
            || self.programs.iter().any(runs_program)
        {
            return;
        }
        let help = format_choices(name, "scripted programs", self.programs.iter().copied());
        let message = format!("no key of `programs`, `shell` or `install` is {}", quote_text(name));
        self.reader.report(self.reader.find_name_span(name, span), message, Some(help));
    }

    fn check_feature(&mut self, feature: Feature, requirement: &str, span: Span) {
        let format_hosts = |hosts: &[HostVersion], has| {
            hosts.iter().filter(|host| host.has(feature) == has).map(|host| host.name()).collect::<Vec<_>>().join(", ")
        };
        if self.scenario.hosts.iter().any(|host| !host.has(feature)) {
            let message = format!("{requirement}, which DSH {} lacks", format_hosts(&self.scenario.hosts, false));
            let mut range = format_hosts(&HostVersion::ALL, true);
            if let [.., newest] = HostVersion::ALL
                && newest.has(feature)
            {
                range = format!("\">={}\"", range.split(", ").next().unwrap_or_default());
            }
            let help = format!("list only hosts that have it: `hosts: [{range}]`");
            self.reader.report(span, message, Some(help));
        }
    }
}

//! Repeats the basic checks on the other platforms, if the plugin's source distinguishes them.

use oxc_allocator::Allocator;

use super::{Category, runner::CheckRunner, trace_queries::get_deliberate_load_error, upgrade::Syntax};
use crate::{hosts::HostId, loader::Package, scenario::Platform};

/// The values of `process.platform` and `os.type()` with which a plugin compares.
const PLATFORM_NAMES: [&str; 6] = ["darwin", "linux", "win32", "Darwin", "Linux", "Windows_NT"];

impl CheckRunner<'_> {
    fn has_platform_condition(&self) -> bool {
        let allocator = Allocator::default();
        let syntax = Syntax::parse(&allocator, self.job.subject.plugins().iter());
        PLATFORM_NAMES.iter().any(|name| syntax.has_string(name))
            || (!syntax.list_identifiers("platform").is_empty() && syntax.has_string("win"))
    }

    pub fn check_other_platforms(&mut self) {
        let rows = &self.job.subject.rows;
        if !self.has_platform_condition() {
            return;
        }
        let package = Package::locate(&rows[0].path).ok();
        let declared_platforms: Vec<&str> = package
            .iter()
            .filter_map(|package| package.manifest["os"].as_array())
            .flatten()
            .filter_map(|system| system.as_str())
            .collect();
        // npm's `os` lists either the supported systems, or the excluded ones after `!`.
        let is_supported = |name: &str| {
            declared_platforms.contains(&name)
                || declared_platforms.iter().all(|system| system.strip_prefix('!').is_some_and(|it| it != name))
        };
        let original = self.base_scenario.platform;
        for platform in [Platform::Linux, Platform::Darwin, Platform::Win32] {
            if platform == original || !is_supported(platform.name()) {
                continue;
            }
            if matches!(self.job.backend.get_host(), HostId::Real(_)) {
                self.add_coverage_gap(format!("the platform {}, which only the model simulates", platform.name()));
                continue;
            }
            self.base_scenario.platform = platform;
            self.check_platform(platform.name());
        }
        self.base_scenario.platform = original;
    }

    fn check_platform(&mut self, name: &str) {
        if let Some(error) = get_deliberate_load_error(&self.run_without_reporting(&self.build_scenario("", []))) {
            return self
                .add_coverage_gap(format!("the platform {name}, on which the plugin declines to load: {error}"));
        }
        let (first_run, first_gap) = (self.report.runs.len(), self.report.gaps.len());
        let working_tools = std::mem::take(&mut self.working_tools);
        if let Some(loaded) = self.check_load() {
            self.check_tools(&loaded.tools);
            self.check_commands(&loaded.trace);
            self.check_built_in_tools();
        }
        self.working_tools = working_tools;
        for run in &mut self.report.runs[first_run..] {
            run.topic = Category::Platforms;
            run.case.name = format!("{name}-{}", run.case.name);
            run.case.description = format!("On {name}: {}", run.case.description);
        }
        let gaps = self.report.gaps.split_off(first_gap);
        self.report.gaps.extend(gaps.into_iter().map(|gap| format!("on {name}, {gap}")));
    }
}

//! Adapts a plugin's load options, as its user would, when the host rejects the defaults.

use super::{TargetPlugin, trace_queries};
use crate::{
    runner::BackendSpec,
    scenario::{Availability, Plugin, Preset, Scenario},
    trace::{LoadErrorCause, Trace},
};

pub(super) struct AdaptedLoadResult {
    /// The trace of the adapted scenario.
    pub trace: Trace,
    /// What was changed, and why.
    pub notes: Vec<String>,
}

pub(super) fn adapt_load_options(
    subject: &TargetPlugin,
    scenario: &mut Scenario,
    backend: &BackendSpec,
) -> AdaptedLoadResult {
    let mut adapted_load = AdaptedLoadResult { trace: backend.run_scenario(scenario), notes: Vec::new() };
    loop {
        let mut changed = scenario.clone();
        let mut row_variants =
            |change: fn(&mut Plugin)| changed.plugins.iter_mut().filter(|plugin| subject.owns(plugin)).for_each(change);
        let error = trace_queries::get_load_error(&adapted_load.trace).unwrap_or_default();
        let cause = trace_queries::get_load_error_cause(&adapted_load.trace);
        let note = if let Some(LoadErrorCause::IncompatibleVersion { requirement }) = cause {
            row_variants(|plugin| plugin.exempt = true);
            format!(
                "this DSH version will refuse the package, since {requirement}; it was checked as if that range included this version"
            )
        } else if needs_preset_scope(cause) && !subject.is_additive {
            row_variants(|plugin| plugin.preset = Some(Preset::Standard));
            format!("the plugin was mounted in the standard preset, since at the top level: {error}")
        } else if let Some(service) = trace_queries::get_replaced_service(&adapted_load.trace) {
            changed.services.insert(service.into(), Availability::Absent);
            format!("DSH's own {service} service was removed, since the plugin provides one")
        } else {
            return adapted_load;
        };
        let trace = backend.run_scenario(&changed);
        // A plugin that collides with itself does so in a preset too.
        let still_needs_preset_scope =
            needs_preset_scope(cause) && needs_preset_scope(trace_queries::get_load_error_cause(&trace));
        if changed == *scenario || still_needs_preset_scope {
            return adapted_load;
        }
        (*scenario, adapted_load.trace) = (changed, trace);
        adapted_load.notes.push(note);
    }
}

/// Whether mounting the plugin in a preset could resolve the load error.
fn needs_preset_scope(cause: Option<LoadErrorCause>) -> bool {
    matches!(cause, Some(LoadErrorCause::DuplicateRegistration | LoadErrorCause::ScopeRequired))
}

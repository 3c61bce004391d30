//! The shipped services and tools that a run needs beyond those of every run.

use serde::{Deserialize, Serialize};

use crate::scenario::{Action, Scenario};

/// The driver finds these one use at a time. Each find ends the run, which starts again with all of them mounted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    services: Vec<String>,
    tools: Vec<String>,
}

impl Requirements {
    /// Returns the services that the steps of `scenario` need.
    pub fn from_steps(scenario: &Scenario) -> Self {
        let services = scenario.iter_steps().filter_map(|(_, step)| match step.action {
            Action::Restart(_) => Some("sessionPersistence".to_owned()),
            Action::Configure(_) => Some("settings".to_owned()),
            _ => None,
        });
        Self { services: services.collect(), tools: Vec::new() }
    }

    pub fn extend(&mut self, other: Self) {
        self.services.extend(other.services);
        self.tools.extend(other.tools);
    }
}

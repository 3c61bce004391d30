//! The scenario generator of `conform`.

use std::path::Path;

use crate::{
    conform::ConformCase,
    hosts::HostVersion,
    scenario::{Action, Preset},
};

#[test]
fn a_seed_makes_one_valid_scenario_and_seeds_cover_the_steps() {
    let probe = Path::new("sim/conform/probe.js").canonicalize().unwrap();
    let generate =
        |seed| ConformCase::Random { seed, host: HostVersion::V041, probe: probe.clone() }.load_scenario().unwrap();
    assert_eq!(generate(7), generate(7));
    assert_ne!(generate(7).steps, generate(8).steps);
    let scenarios: Vec<_> = (0..100).map(generate).collect();
    let has_action = |predicate: fn(&Action) -> bool| {
        scenarios.iter().any(|scenario| scenario.iter_steps().any(|(_, step)| predicate(&step.action)))
    };
    assert!(
        has_action(|action| matches!(action, Action::Cancel(_)))
            && has_action(|action| matches!(action, Action::Close(_)))
    );
    assert!(
        has_action(|action| matches!(action, Action::Reload(_)))
            && has_action(|action| matches!(action, Action::Preset(_)))
    );
    assert!(has_action(|action| matches!(action, Action::Open(open) if open.parent.is_some())));
    assert!(has_action(|action| matches!(action, Action::Open(open) if open.preset == Some(Preset::Ptc))));
    assert!(has_action(|action| matches!(action, Action::Cd(_))));
}

//! The steps of a random scenario: turns, and what happens to sessions and plugins between and during them.

use serde_json::{Value, json};

use super::{calls, choose_preset, format_duration, probe, rng::Rng};
use crate::hosts::HostVersion::{V021, V041};

struct StepGenerator<'a> {
    rng: &'a Rng,
    has_second: bool,
    /// The sessions that are open, each with its parent.
    open: Vec<(String, Option<String>)>,
    opened_count: usize,
}

pub(super) fn generate_steps(rng: &Rng, has_second: bool) -> Vec<Value> {
    let mut generator = StepGenerator { rng, has_second, open: Vec::new(), opened_count: 0 };
    let mut steps = Vec::new();
    for _ in 0..rng.random_range(1..=3) {
        if generator.open.is_empty() || rng.sample_probability_percent(35) {
            steps.extend(generator.generate_open_steps());
        }
        let session = rng.choose(&generator.open).0;
        if rng.sample_probability_since_version(V021, 12) {
            steps.push(generate_cd_step(rng, &session));
        }
        let turn = generator.generate_turn(&session);
        if rng.sample_probability_percent(45) {
            let other =
                [json!({"wait": format_duration(rng.random_range(0..=45))}), generator.generate_event_step(&session)];
            steps.push(json!({"together": [[turn], other]}));
        } else {
            steps.push(turn);
        }
        if !generator.open.is_empty() && rng.sample_probability_percent(25) {
            steps.push(generator.generate_event_step(&rng.choose(&generator.open).0));
        }
    }
    // Makes both hosts read the file, so that it is compared.
    steps.push(json!({"expect": {"files": {"app/notes.txt": {"lacks": "never written"}}}}));
    steps
}

fn generate_cd_step(rng: &Rng, session: &str) -> Value {
    json!({"cd": {"session": session, "to": calls::choose_directory(rng)}})
}

impl StepGenerator<'_> {
    fn generate_open_steps(&mut self) -> Vec<Value> {
        let (rng, session) = (self.rng, format!("s{}", self.opened_count + 1));
        self.opened_count += 1;
        let parent = (!self.open.is_empty() && rng.sample_probability_percent(40)).then(|| rng.choose(&self.open).0);
        let mut open = json!({"session": session});
        match &parent {
            Some(parent) => open["parent"] = parent.as_str().into(),
            None if rng.sample_probability_percent(96) => {
                open["cwd"] = rng.choose(&["app", "app", "app", "app", "lib"]).into()
            }
            None => {}
        }
        if rng.sample_probability_percent(12) {
            open["preset"] = "minimal".into();
        } else if rng.sample_probability_since_version(V041, 40) {
            open["preset"] = "ptc".into();
        }
        let switch_preset_step = json!({"preset": {"session": session, "to": choose_preset(rng)}});
        self.open.push((session, parent));
        [json!({"open": open})]
            .into_iter()
            .chain(rng.sample_probability_percent(10).then_some(switch_preset_step))
            .collect()
    }

    fn generate_turn(&self, session: &str) -> Value {
        let rng = self.rng;
        let reply = || match rng.random_range(1..=20) {
            1 => json!({"error": {"code": rng.choose(&["RATE_LIMIT", "SERVER"]), "message": "the model is away"}}),
            2 => json!({"text": "Let me look.", "calls": [calls::generate_call(rng)]}),
            3 => json!({"calls": rng.generate_list(8..=14, || calls::generate_call(rng))}),
            _ => json!({"calls": rng.generate_list(1..=6, || calls::generate_call(rng))}),
        };
        let approvals =
            rng.generate_list(0..=3, || rng.choose(&["allowed-once", "allowed-once", "rejected", "cancelled"]));
        json!({"turn": {"session": session, "replies": rng.generate_list(1..=2, reply), "approvals": approvals}})
    }

    /// Generates a step that affects `session` or its environment.
    fn generate_event_step(&mut self, session: &str) -> Value {
        let rng = self.rng;
        let plugin = if self.has_second { rng.choose(&["probe", "second"]) } else { "probe" };
        if rng.sample_probability_since_version(V021, 10) {
            return generate_cd_step(rng, session);
        }
        match rng.random_range(1..=16) {
            1..=3 => json!({"cancel": session}),
            4..=5 => {
                self.remove_session(session);
                json!({"close": session})
            }
            6 => json!({"reload": plugin}),
            7 => json!({"reload": {"id": plugin, "config": probe::generate_config(rng, false)}}),
            8 => json!({rng.choose(&["unload", "load"]): plugin}),
            9 => json!({"write": {"app/notes.txt": "old and changed\n"}}),
            10 => json!({"remove": "app/src"}),
            11 => json!({rng.choose(&["kill", "freeze"]): {"program": rng.choose(&["stubborn", "quick", "stall"])}}),
            12..=13 => {
                json!({"command": {"session": session, "line": rng.choose(&["/probe now", "/probe", "/other"])}})
            }
            _ => self.generate_turn(&rng.choose(&self.open).0),
        }
    }

    fn remove_session(&mut self, session: &str) {
        self.open.retain(|(name, _)| name != session);
        while let Some((child, _)) = self.open.iter().find(|(_, parent)| parent.as_deref() == Some(session)).cloned() {
            self.remove_session(&child);
        }
    }
}

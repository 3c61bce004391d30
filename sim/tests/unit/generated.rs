//! Seeded properties of scenarios that are generated from the JSON Schema, and so use every key that it has.

use std::{collections::BTreeSet, path::Path};

use crate::{
    explore::{Baseline, FaultKind},
    model,
    runner::on_large_stack,
    scenario::{self, FileSpec, Scenario},
    verdict::judge,
};
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, IteratorRandom},
};
use rand_chacha::ChaCha8Rng;
use serde_json::{Map, Value, json};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins");

/// Strings that have a special meaning in YAML or in a path.
const AMBIGUOUS_STRINGS: [&str; 28] = [
    "",
    " ",
    "no",
    "null",
    "~",
    "010",
    "1.10",
    "1e3",
    "true",
    "<<",
    "a: b",
    "a #b",
    "- a",
    "*a",
    "!a",
    "{cwd}",
    "[",
    "'\"\\",
    "中 文",
    "\u{1b}[31m",
    "one\ntwo\n",
    "\r\n",
    "---",
    "..",
    "/",
    "~/x",
    "C:\\ws",
    "alpha",
];

fn parse(text: &str) -> Result<Scenario, scenario::Error> {
    scenario::parse(text, &Path::new(DIRECTORY).join("generated.yaml"))
}

struct Generator {
    schema: Value,
    rng: ChaCha8Rng,
}

impl Generator {
    fn choose_text(&mut self, texts: &[&str]) -> String {
        (*texts.choose(&mut self.rng).unwrap()).to_owned()
    }

    /// Text for the key `key`, or for a key of the map that it holds. Names must mostly be ones that exist.
    fn generate_text(&mut self, key: &str) -> String {
        match key {
            "session" | "parent" | "open" | "cancel" | "close" => self.choose_text(&["a", "b", "c"]),
            "path" | "plugins" | "id" | "plugin" | "load" | "unload" | "reload" => {
                self.choose_text(&["parallel-search", "codegraph-project"])
            }
            "programs" | "install" | "uninstall" | "program" | "spawn" | "kill" | "freeze" | "processes"
            | "spawned" => self.choose_text(&["codegraph", "/bin/tool"]),
            "calls" => {
                self.choose_text(&["read", "write", "edit", "bash", "grep", "glob", "mcp__codegraph__alpha", "nothing"])
            }
            "latency" => self.choose_text(&["model", "grep", "read"]),
            "services" => self.choose_text(&["tools", "subprocess", "nothing"]),
            "results" => self.choose_text(&["1", "2"]),
            "order" => self.choose_text(&["C1 R1", "C1 C2 R1! R2"]),
            "from" => "parallel-search/package.json".to_owned(),
            "files" | "write" | "cwd" | "to" if self.rng.random_bool(0.5) => {
                self.choose_text(&["alpha", "alpha/.codegraph/x.db"])
            }
            _ => self.choose_text(&AMBIGUOUS_STRINGS),
        }
    }

    fn generate_json(&mut self, depth: usize) -> Value {
        match self.rng.random_range(0..if depth < 5 { 6 } else { 3 }) {
            0 => [json!(null), json!(true), json!(-7), json!(0.1), json!(1e300), json!(u64::MAX)]
                .choose(&mut self.rng)
                .unwrap()
                .clone(),
            1 | 2 => self.generate_text("").into(),
            3 => (0..self.rng.random_range(0..3)).map(|_| self.generate_json(depth + 1)).collect(),
            _ => {
                let keys = ["pattern", "path", "file_path", "content", "command", "description", "<<", "1", "y"];
                (0..self.rng.random_range(0..4))
                    .map(|_| (self.choose_text(&keys), self.generate_json(depth + 1)))
                    .collect()
            }
        }
    }

    fn generate_value(&mut self, schema: &Value, key: &str, depth: usize) -> Value {
        let count = self.rng.random_range(0..if depth < 7 { 4 } else { 1 });
        match schema["$ref"].as_str() {
            Some("#/definitions/duration") => return self.choose_text(&["0ms", "1ms", "30ms", "2.5 s", "1m"]).into(),
            Some("#/definitions/call") => return json!({self.generate_text("calls"): self.generate_json(4)}),
            Some(name) => return self.generate_value(&self.schema.pointer(&name[1..]).unwrap().clone(), key, depth),
            None => {}
        }
        if let Some(choices) = schema["anyOf"].as_array().or(schema["allOf"].as_array()) {
            let choice = choices.choose(&mut self.rng).unwrap();
            self.generate_value(choice, key, depth)
        } else if let Some(variants) = schema["enum"].as_array() {
            variants.choose(&mut self.rng).unwrap().clone()
        } else if let Some(properties) = schema["properties"].as_object() {
            let count = schema["maxProperties"].as_u64().unwrap_or(count);
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let mut keys: Vec<_> =
                (0..count).filter_map(|_| properties.keys().choose(&mut self.rng)).map(String::as_str).collect();
            keys.extend(required);
            keys.into_iter().map(|key| (key, self.generate_value(&properties[key], key, depth + 1))).collect()
        } else if schema["additionalProperties"].is_object() {
            (0..count)
                .map(|_| (self.generate_text(key), self.generate_value(&schema["additionalProperties"], "", depth + 1)))
                .collect()
        } else {
            match schema["type"].as_str() {
                Some("array") => (0..count).map(|_| self.generate_value(&schema["items"], key, depth + 1)).collect(),
                Some("boolean") => self.rng.random_bool(0.7).into(),
                Some("integer") => (schema["minimum"].as_i64().unwrap().max(0) + count as i64).into(),
                _ if schema["type"].is_null() => self.generate_json(3),
                _ => self.generate_text(key).into(),
            }
        }
    }

    /// Adds one random key or step after another, and keeps those with which the scenario still parses.
    fn generate_scenario(&mut self) -> Scenario {
        let properties = self.schema["properties"].as_object().unwrap().clone();
        let mut keys = Map::from_iter([("steps".to_owned(), json!([{"open": {"session": "a", "cwd": "alpha"}}]))]);
        let mut last_valid_scenario = Scenario::default();
        for round in 0..30 {
            let mut next = keys.clone();
            if round < 12 {
                let (key, schema) = properties.iter().filter(|(key, _)| *key != "steps").choose(&mut self.rng).unwrap();
                next.insert(key.clone(), self.generate_value(schema, key, 1));
            } else {
                next["steps"].as_array_mut().unwrap().push(self.generate_value(
                    &json!({"$ref": "#/definitions/step"}),
                    "",
                    1,
                ));
            }
            if let Ok(scenario) = parse(&Value::from(next.clone()).to_string()) {
                (keys, last_valid_scenario) = (next, scenario);
            }
        }
        last_valid_scenario
    }
}

fn generate_scenarios(seed: u64, count: usize) -> impl Iterator<Item = Scenario> {
    let mut generator = Generator { schema: scenario::schema(), rng: ChaCha8Rng::seed_from_u64(seed) };
    // `SCALE=100` generates 100 times as many scenarios.
    let scale = std::env::var("SCALE").map_or(1, |scale| scale.parse().unwrap());
    (0..count * scale).map(move |_| generator.generate_scenario())
}

#[track_caller]
fn assert_round_trips(scenario: &Scenario) {
    let yaml = scenario::to_yaml(scenario, Path::new(DIRECTORY));
    assert!(!yaml.contains(|c: char| c.is_control() && c != '\n'), "{yaml:?}");
    assert_eq!(parse(&yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}")), *scenario, "{yaml}");
}

#[test]
fn scenario_round_trips_through_yaml() {
    let mut action_kinds = BTreeSet::new();
    for scenario in generate_scenarios(1, 150) {
        assert_round_trips(&scenario);
        action_kinds
            .extend(scenario.iter_steps().map(|(_, step)| format!("{:?}", std::mem::discriminant(&step.action))));
    }
    assert_eq!(action_kinds.len(), scenario::schema()["definitions"]["step"]["properties"].as_object().unwrap().len());
}

#[test]
fn no_scenario_panics_and_its_variations_are_scenarios() {
    on_large_stack(|| {
        let mut variation_count = 0;
        for (seed, scenario) in (0..).zip(generate_scenarios(2, 80)) {
            // A scenario may admit only hosts that are not modelled.
            let Some(&host) = scenario.hosts.iter().cycle().nth(seed as usize) else { continue };
            println!("{host}\n{}", scenario::to_yaml(&scenario, Path::new(DIRECTORY)));
            judge(&scenario, host, &model::simulate(&scenario, host, 0));
            let Ok(baseline) = Baseline::run(&scenario, host) else { continue };
            for index in 0..4 {
                let varied_scenarios =
                    baseline.run_variation(&baseline.generate_variation(seed, index, &FaultKind::ALL)).scenario;
                assert!(varied_scenarios.is_valid(), "{}", scenario::to_yaml(&varied_scenarios, Path::new(DIRECTORY)));
                model::simulate(&varied_scenarios, host, 0);
                variation_count += 1;
            }
        }
        assert!(variation_count > 0, "no scenario could be varied");
    });
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![
        any::<String>(),
        "[ -~\n\t\r\u{85}\u{a0}\u{2028}\u{feff}]{0,6}",
        "[0-9.xoe_ms+-]{1,6}",
        "[a-z #:\n]{100,300}",
        "[a-z]{1020,1030}"
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn strings_round_trip_through_yaml(key in any_text(), text in any_text()) {
        let mut scenario = parse("plugins: [parallel-search]").unwrap();
        scenario.description = text.clone();
        scenario.files.insert("file".into(), FileSpec::Text(text.clone()));
        scenario.plugins[0].config = Some(json!({&key: [&text, {&key: &text}], "long": [[&key], &text]}));
        assert_round_trips(&scenario);
    }

    #[test]
    fn corrupted_file_parses_or_has_valid_error_spans(offset in any::<prop::sample::Index>(), removed_length in 0..20_usize, replacement in "[ -~\n\t\r中]{0,3}") {
        let mut text = include_str!("../../../scenarios/cd-mid-session/cd-mid-session.yaml").replace("../../plugins/", "");
        let offset = offset.index(text.len());
        text.replace_range(offset..text.len().min(offset + removed_length), &replacement);
        for problem in parse(&text).err().into_iter().flat_map(|error| error.problems) {
            prop_assert!(problem.place.line > 0 && problem.source.text.get(problem.place.to_byte_range()).is_some(), "{problem}");
        }
    }
}

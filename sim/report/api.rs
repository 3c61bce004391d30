//! The results of the JavaScript API, and their JSON Schema.
//!
//! Serde writes an event as `{"turn_ended": {…}}`. The API writes `{"type": "turn_ended", …}` with camelCase fields,
//! which TypeScript can narrow. [`to_tagged_union_value`] and [`convert_to_tagged_union`] make that change to a value and to its schema.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    coverage::CoverageJson,
    json::{FindingJson, RunJson},
    render_check_report, render_terminal, strip_styles,
};
use crate::{
    check::{CheckReport, DistinctFinding},
    runner::Results,
    trace::{Entry, Event},
    verdict::Status,
};

/// The result of `runScenario`.
#[derive(Serialize, JsonSchema)]
struct ScenarioResult<'a> {
    /// The most severe status among `runs`.
    status: Status,
    /// What `dsh-sim run` prints.
    report: String,
    /// One for each host, oldest first.
    runs: Vec<ScenarioRun<'a>>,
}

/// A scenario on one host, with its trace.
#[derive(Serialize, JsonSchema)]
struct ScenarioRun<'a> {
    #[serde(flatten)]
    run: RunJson<'a>,
    /// The trace as text, as in a snapshot.
    trace: String,
    #[schemars(with = "Vec<Event>")]
    events: Vec<Value>,
}

/// The result of `checkPlugin`.
#[derive(Serialize, JsonSchema)]
struct CheckResult<'a> {
    /// The most severe status among `runs`.
    status: Status,
    /// What `dsh-sim check` prints.
    report: String,
    /// Each finding once.
    findings: Vec<CheckFinding<'a>>,
    /// One for each generated scenario and host.
    runs: Vec<RunJson<'a>>,
    coverage: CoverageJson<'a>,
}

/// A finding, with the hosts that have it.
#[derive(Serialize, JsonSchema)]
struct CheckFinding<'a> {
    #[serde(flatten)]
    finding: FindingJson<'a>,
    hosts: Vec<&'static str>,
}

/// Each run of `results` must have retained its trace.
pub fn render_scenario_result(results: &Results) -> String {
    let runs = results.runs().map(|(case, run)| {
        let trace = run.trace.as_ref().expect("the API retains traces");
        let events = trace.entries.iter().map(serialize_trace_entry).collect();
        ScenarioRun { run: RunJson::new(case, run), trace: trace.to_string(), events }
    });
    let report = strip_styles(&render_terminal(results, false));
    let result = ScenarioResult { status: results.get_status(), report, runs: runs.collect() };
    serde_json::to_string(&result).expect("its keys and paths are text")
}

pub fn render_check_result(checked: &CheckReport) -> String {
    let results = &checked.results;
    let findings = checked.findings.iter().map(|DistinctFinding { finding, case, hosts, .. }| CheckFinding {
        finding: FindingJson::new(&results.cases[*case], finding),
        hosts: hosts.iter().map(|host| host.name()).collect(),
    });
    let result = CheckResult {
        status: results.get_status(),
        report: strip_styles(&render_check_report(checked)),
        findings: findings.collect(),
        runs: results.runs().map(|(case, run)| RunJson::new(case, run)).collect(),
        coverage: CoverageJson::new(results.coverage.as_ref().expect("a check measures coverage")),
    };
    serde_json::to_string(&result).expect("its keys and paths are text")
}

/// The schema of each type that a result contains, by name.
pub fn build_result_definitions() -> Map<String, Value> {
    let mut generator = SchemaSettings::draft07().for_serialize().into_generator();
    generator.subschema_for::<ScenarioResult>();
    generator.subschema_for::<CheckResult>();
    let mut definitions = generator.take_definitions(true);
    convert_to_tagged_union(&mut definitions["Observation"]);
    convert_to_tagged_union(&mut definitions["TraceEvent"]);
    let time = json!({"type": "integer", "description": "Virtual milliseconds since the run began."});
    definitions["TraceEvent"]["allOf"] = json!([{"type": "object", "properties": {"at": time}, "required": ["at"]}]);
    definitions
}

fn serialize_trace_entry(Entry { at, event }: &Entry) -> Value {
    let mut event = to_tagged_union_value(json!(event));
    if let Some(observation) = event.get_mut("observation") {
        *observation = to_tagged_union_value(observation.take());
    }
    event["at"] = json!(at);
    event
}

fn to_tagged_union_value(variant: Value) -> Value {
    let Value::Object(variant) = variant else { return json!({"type": variant}) };
    let (name, fields) = variant.into_iter().next().expect("a variant has one key");
    let Value::Object(fields) = fields else { unreachable!("the variant {name} has no named fields") };
    let fields = fields.into_iter().map(|(key, value)| (to_camel_case(&key), value));
    [("type".to_owned(), Value::String(name))].into_iter().chain(fields).collect()
}

fn convert_to_tagged_union(schema: &mut Value) {
    for variant in schema["oneOf"].as_array_mut().expect("the type is an enum") {
        let (tag, fields) = match variant["properties"].as_object().and_then(|names| names.iter().next()) {
            Some((name, fields)) => (json!({"const": name}), fields.clone()),
            None => (variant.clone(), json!({"properties": {}})),
        };
        let properties = fields["properties"].as_object().expect("each variant has named fields");
        let properties = properties.iter().map(|(key, schema)| (to_camel_case(key), schema.clone()));
        let required = fields["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut tag = tag;
        tag["description"] = variant["description"].take();
        *variant = json!({
            "type": "object",
            "properties": Value::from_iter([("type".to_owned(), tag)].into_iter().chain(properties)),
            "required": Vec::from_iter(required.chain(["type"]).map(to_camel_case)),
        });
    }
}

fn to_camel_case(name: &str) -> String {
    let mut words = name.split('_');
    words.next().unwrap_or("").to_owned() + &words.map(super::typescript::capitalize).collect::<String>()
}

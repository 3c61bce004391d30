//! Random configs of the probe plugin: its tools, and what it does at each hook.

use serde_json::{Value, json};

use super::{
    calls::{PROBE_TOOLS, STUB_PROGRAM_NAMES, STUB_SHELL_COMMANDS, choose_directory},
    rng::Rng,
};
use crate::hosts::HostVersion::{self, Rc8, V021, V023, V040, V041};

/// Choices, each paired with the first host that has it.
type ChoicesByFirstHost<'a> = &'a [(HostVersion, &'static str)];

/// Returns an event that the probe can intercept, with the actions that its listener can take.
fn choose_hook(rng: &Rng) -> (&'static str, ChoicesByFirstHost<'static>) {
    let request_end_event = if rng.host >= V040 { "agent/request-finish" } else { "agent/request-error" };
    let session_start_event = if rng.host >= V021 { "agent/created" } else { "agent/session-start" };
    let prompt_assembly_actions: ChoicesByFirstHost = match rng.host >= V023 {
        true => &[(V023, "dropSection"), (V023, "assembleAgain")],
        false => &[(Rc8, "dropTool"), (Rc8, "assembleAgain")],
    };
    rng.choose::<(_, ChoicesByFirstHost)>(&[
        ("agent/created", &[]),
        (session_start_event, &[]),
        ("agent/disposed", &[]),
        ("agent/inbox/claimed", &[]),
        ("agent/pre-step", &[(Rc8, "addMessage"), (Rc8, "reject")]),
        ("agent/request", &[(Rc8, "otherModel")]),
        (request_end_event, &[(Rc8, "retry")]),
        ("agent/turn-stopping", &[]),
        ("system-prompt/assemble", prompt_assembly_actions),
        (
            "tools/pre-execute",
            &[(Rc8, "deny"), (Rc8, "ask"), (V021, "ask"), (V021, "denyWithInfo"), (V021, "cancelCall")],
        ),
        ("tools/execute", &[(Rc8, "twice"), (Rc8, "abortSoon")]),
        (
            "tools/post-execute",
            &[(Rc8, "block"), (Rc8, "replace"), (Rc8, "revalue"), (Rc8, "addContext"), (V023, "blockWithInfo")],
        ),
        ("tools/result", &[]),
    ])
}

/// The events that the probe only observes.
const OBSERVED_EVENTS: ChoicesByFirstHost = &[
    (Rc8, "agent/status"),
    (Rc8, "agent/error"),
    (Rc8, "agent/inbox/inserted"),
    (Rc8, "agent/inbox/discarded"),
    (Rc8, "llm/stream"),
    (Rc8, "session/disposed"),
    (V021, "agent/assistant-stream"),
    (V023, "working-directory/access"),
    (V040, "agent/paused"),
    (V040, "agent/resumed"),
    (V041, "tools/ptc-dispatch-log"),
];

/// The first probe of a scenario registers every tool, most of the time.
pub(super) fn generate_config(rng: &Rng, is_first: bool) -> Value {
    let tools = PROBE_TOOLS.into_iter().filter(|_| rng.sample_probability_percent(if is_first { 90 } else { 30 }));
    let mut setup: Vec<_> = tools.map(|name| wrap_in_attempt(generate_tool(rng, name))).collect();
    if rng.sample_probability_percent(60) {
        let operation = rng.choose(&["mark", "mark", "shadow"]);
        let first = ["grep", "glob"].map(|tool| wrap_in_attempt(json!({operation: tool})));
        setup.push(json!({"on": {"event": "agent/created", "times": 9, "first": first}}));
    }
    setup.extend(rng.generate_list(0..=3, || generate_hook(rng, true)));
    if rng.sample_probability_percent(40) {
        setup.push(json!({"on": {"event": rng.choose_for_host_version(OBSERVED_EVENTS), "times": 0}}));
    }
    if rng.sample_probability_percent(40) {
        setup.push(json!({"on": {"event": "session/event", "times": 0}}));
    }
    if rng.sample_probability_percent(10) {
        setup.push(json!({"on": {"event": "llm/stream", "times": rng.choose(&[1, 9]), "answer": "trickle"}}));
    }
    if rng.sample_probability_percent(15) {
        setup.push(json!({"effect": [generate_sleep(rng), {"view": null}]}));
    }
    if is_first && rng.sample_probability_percent(70) {
        let operation = match rng.random_range(1..=5) {
            1 => json!({"attempt": [{"measure": "running"}, {"cancel": rng.sample_probability_percent(30)}]}),
            2 => json!({"attempt": [{"measure": "idle"}, {"send": "followup"}]}),
            _ => generate_operation(rng, true),
        };
        setup.push(wrap_in_attempt(json!({"command": [generate_sleep(rng), operation, {"give": "answered"}]})));
    }
    let list_method = if rng.host >= V023 { "getAll" } else { "schemas" };
    let find_method = if rng.sample_probability_since_version(V040, 50) { "getRegistration" } else { "get" };
    json!({"setup": setup, "listMethod": list_method, "findMethod": find_method})
}

fn wrap_in_attempt(operation: Value) -> Value {
    json!({"attempt": [operation]})
}

fn generate_sleep(rng: &Rng) -> Value {
    json!({"sleep": rng.choose(&[1, 3, 10, 12, 30])})
}

fn choose_tool(rng: &Rng) -> &'static str {
    rng.choose(&["alpha", "beta", "gamma", "grep", "glob", "read"])
}

fn generate_hook(rng: &Rng, can_nest: bool) -> Value {
    let (event, actions) = choose_hook(rng);
    let mut first = Vec::new();
    let is_tool_event = event.starts_with("tools/");
    first.extend(rng.sample_probability_percent(if is_tool_event { 50 } else { 20 }).then(|| generate_sleep(rng)));
    first.extend(rng.sample_probability_percent(40).then(|| json!({"measure": "running"})));
    first.extend(rng.generate_list(0..=2, || generate_operation(rng, can_nest)));
    first.extend(rng.sample_probability_percent(10).then(|| json!({"throw": format!("thrown in {event}")})));
    let action =
        (!actions.is_empty() && rng.sample_probability_percent(60)).then(|| rng.choose_for_host_version(actions));
    let tool = (is_tool_event && rng.sample_probability_percent(50)).then(|| choose_tool(rng));
    let (times, prepend, own) =
        (rng.choose(&[1, 2, 3, 9]), rng.sample_probability_percent(25), rng.sample_probability_percent(70));
    json!({"on": {"event": event, "tool": tool, "times": times, "prepend": prepend, "own": own, "first": first, "answer": action}})
}

/// Generates an operation that modifies or inspects the host.
fn generate_operation(rng: &Rng, can_nest: bool) -> Value {
    let own = rng.sample_probability_percent(60);
    let generate_prompt_part = |text| json!({"name": rng.choose(&["one", "two"]), "order": rng.choose(&[-200, 50, 500]), "text": text, "own": own});
    wrap_in_attempt(match rng.random_range(1..=18) {
        _ if rng.sample_probability_since_version(V023, 3) => json!({"checkGuards": null}),
        1..=2 => generate_simple_tool(rng, own),
        3 => json!({"unregister": rng.choose(&["alpha", "beta", "grep", "restriction"])}),
        4 => json!({"mark": rng.choose(&["alpha", "grep", "glob"])}),
        5 => json!({"shadow": choose_tool(rng)}),
        6..=7 => {
            json!({"restrict": {rng.choose(&["deny", "deny", "allow"]): rng.generate_list(1..=2, || choose_tool(rng))}})
        }
        8 => {
            json!({"guard": {"tool": choose_tool(rng), "own": own, "hasInfo": rng.sample_probability_since_version(V023, 40)}})
        }
        9 => json!({"section": generate_prompt_part(rng.choose(&["Be brief.", "You are in {{cwd}}.", "{{unknown}}"]))}),
        10 => json!({"context": generate_prompt_part(rng.choose(&["It is late.", "The model is {{model}}.", ""]))}),
        11..=12 => json!({"send": rng.choose(&["steer", "inject", "followup"])}),
        13 => json!({"cancel": rng.sample_probability_percent(30)}),
        14 if can_nest => generate_hook(rng, false),
        15 => json!({"effect": [generate_sleep(rng), {"view": null}]}),
        16 => json!({"maintain": [generate_sleep(rng), wrap_in_attempt(generate_simple_tool(rng, true))]}),
        17 => json!({"recall": if rng.host >= V021 { "snapshotEvents" } else { "events" }}),
        _ => json!({"view": null}),
    })
}

fn generate_simple_tool(rng: &Rng, own: bool) -> Value {
    let (name, body) =
        (rng.choose(&["alpha", "beta", "grep", "late"]), [generate_sleep(rng), json!({"give": "from a hook"})]);
    json!({"register": {"name": name, "own": own, "safe": rng.sample_probability_percent(50), "body": body}})
}

fn generate_tool(rng: &Rng, name: &str) -> Value {
    let mut body = vec![json!({"give": format!("{name} is done")})];
    if rng.sample_probability_percent(85) {
        body.push(if rng.sample_probability_percent(50) {
            generate_sleep(rng)
        } else {
            json!({"work": rng.choose(&[2, 10, 25, 60])})
        });
    }
    body.extend(rng.sample_probability_percent(20).then(|| generate_operation(rng, false)));
    body.extend(rng.sample_probability_percent(45).then(|| generate_final_operation(rng)));
    let concurrency_safety = rng.choose(&[json!(true), json!(true), json!(true), json!(false), json!("odd"), json!(1)]);
    let timeout = rng.sample_probability_percent(20).then(|| rng.choose(&[5, 20]));
    let guidance = rng
        .sample_probability_since_version(V023, 10)
        .then(|| json!({"order": "TOOL_READ", "text": "Use it with care."}));
    json!({"register": {
        "name": name, "safe": concurrency_safety, "timeoutMs": timeout, "finalize": rng.sample_probability_percent(5),
        "project": rng.sample_probability_since_version(V021, 5), "guidance": guidance, "body": body,
    }})
}

fn generate_final_operation(rng: &Rng) -> Value {
    match rng.random_range(1..=15) {
        _ if rng.sample_probability_since_version(V021, 20) => generate_service_call(rng),
        6 if rng.host >= V023 => generate_batch(rng),
        1 => json!({"throw": "the tool broke"}),
        2 => json!({"give": rng.choose(&[json!(7), json!({"a": 1})])}),
        3 => json!({"give": "long 中 ".repeat(rng.choose(&[5555, 5556, 9000]))}),
        4 => json!({"conclude": null}),
        5 => json!({"defer": null}),
        6 => json!({"call": {"tool": rng.choose(&["grep", "read", "unknown"]), "args": {"pattern": "needle"}}}),
        7 => json!({"resolve": rng.choose(&["quick", "missing", "./quick", ""])}),
        8 => json!({"delegate": null}),
        9 => json!({"append": rng.choose(&["notes.txt", "src", "no/file"])}),
        10 => json!({"execFile": {"program": rng.choose(&STUB_PROGRAM_NAMES), "timeout": rng.choose(&[6, 45])}}),
        _ => generate_spawn(rng),
    }
}

fn generate_batch(rng: &Rng) -> Value {
    let generate_call =
        || json!([rng.choose(&["grep", "read", "late", "unknown"]), {"pattern": "needle", "file_path": "notes.txt"}]);
    json!({"batch": {
        "calls": rng.generate_list(0..=3, generate_call),
        "maxParallelToolCalls": rng.choose(&[0, 1, 2, 2, 10, 10]),
        "hasStep": rng.sample_probability_percent(50),
    }})
}

/// Generates a call of a service that is new or reworked since 0.2.1.
fn generate_service_call(rng: &Rng) -> Value {
    match rng.random_range(1..=12) {
        1..=3 => {
            json!({"changeDirectory": if rng.sample_probability_percent(90) { choose_directory(rng) } else { "" }})
        }
        4..=6 => json!({"runShell": {"command": rng.choose(&STUB_SHELL_COMMANDS), "timeoutMs": rng.choose(&[7, 50])}}),
        7..=9 => json!({"runJob": {"duration": rng.choose(&[4, 20]), "timeout": rng.choose(&[9, 45])}}),
        10..=11 => json!({"countResults": null}),
        _ => json!({"updateSettings": rng.choose(&["probe", "absent"])}),
    }
}

fn generate_spawn(rng: &Rng) -> Value {
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "find", "arguments": {"q": 1}}});
    let is_piped = rng.sample_probability_percent(30);
    json!({(if is_piped { "converse" } else { "spawn" }): {
        "argv": [rng.choose(&STUB_PROGRAM_NAMES), "an argument"],
        "input": (is_piped || rng.sample_probability_percent(60)).then(|| format!("{request}\n")),
        "maxBytes": rng.choose(&[9, 1000]),
        "graceMs": rng.choose(&[8, 40]),
        "stopAfter": rng.choose(&[6, 45]),
        "heedsSignal": rng.sample_probability_percent(50),
    }})
}

use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::{
    scenario::{FileSpec, McpRequest, McpServer, McpUpdate},
    world::Env,
};

fn start(script: &Script) -> Interpreter {
    let mut env = Env::default();
    env.set("WHO", "{cwd}");
    Interpreter::new(script, Invocation { args: "a b".into(), cwd: "/ws".into(), env })
}

fn drain_effects(interpreter: &mut Interpreter) -> Vec<(Millis, Effect)> {
    let mut effects = Vec::new();
    while let Some(due) = interpreter.get_next_due_time() {
        effects.extend(interpreter.poll(due).map(|effect| (due, effect)));
    }
    effects
}

fn build_server_script() -> Script {
    let tool = McpTool { reply: "{input} in {cwd}".into(), takes: Some(50), ..McpTool::default() };
    Script {
        mcp: Some(McpServer { tools: [("echo".into(), tool)].into(), ..McpServer::default() }),
        ..Script::default()
    }
}

fn drain_responses(interpreter: &mut Interpreter) -> Vec<(Millis, Value)> {
    let parse = |(time, effect)| match effect {
        Effect::Print(Channel::Stdout, line) => (time, serde_json::from_slice(&line).unwrap()),
        other => panic!("{other:?}"),
    };
    drain_effects(interpreter).into_iter().map(parse).collect()
}

const CALL_REQUEST: &str =
    r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"q":1}}}"#;

#[test]
fn a_program_writes_prints_in_chunks_and_exits() {
    let write = [("{args}".to_owned(), FileSpec::Text("{env.WHO}{env.NO}{input}{{cwd}}".into()))].into();
    let script =
        Script { stdout: "中".into(), stderr: "!".into(), exit: 3, chunk: Some(2), write, ..Script::default() };
    let effects = [
        Effect::Write([("a b".to_owned(), FileSpec::Text("{cwd}{input}{/ws}".into()))].into()),
        Effect::Print(Channel::Stdout, vec![0xe4, 0xb8]),
        Effect::Print(Channel::Stdout, vec![0xad]),
        Effect::Print(Channel::Stderr, b"!".into()),
        Effect::Exit(3),
    ];
    assert_eq!(drain_effects(&mut start(&script)), effects.map(|effect| (10, effect)));
}

#[test]
fn a_server_reads_split_lines_once_it_has_started() {
    let mut interpreter = start(&build_server_script());
    format!("{CALL_REQUEST}\n").bytes().for_each(|byte| interpreter.write_input(0, &[byte]));
    let result = json!({"content": [{"type": "text", "text": r#"{"q":1} in /ws"#}]});
    assert_eq!(drain_responses(&mut interpreter), [(60, json!({"jsonrpc": "2.0", "id": 7, "result": result}))]);
}

#[test]
fn a_cancelled_call_gets_no_response() {
    let mut interpreter = start(&build_server_script());
    let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#;
    interpreter.write_input(0, format!("{CALL_REQUEST}\n{cancel}\n").as_bytes());
    assert_eq!(drain_responses(&mut interpreter), []);
}

#[rstest]
#[case("{", -32700)]
#[case(r#"{"id":1,"method":"ping"}"#, -32600)]
#[case(r#"{"jsonrpc":"2.0","id":1,"method":"resources/list"}"#, -32601)]
#[case(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"other"}}"#, -32602)]
#[case(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"other"}}"#, -32602)]
#[case(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":null}}"#, -32602)]
fn a_bad_message_gets_its_json_rpc_code(#[case] line: &str, #[case] code: i32) {
    let mut interpreter = start(&build_server_script());
    interpreter.write_input(0, format!("{line}\n").as_bytes());
    assert_eq!(drain_responses(&mut interpreter)[0].1["error"]["code"], code);
}

#[rstest]
#[case::a_server(build_server_script(), true)]
#[case::a_hanging_server(Script { hang: true, ..build_server_script() }, true)]
#[case::a_server_that_ignores_eof(Script { ignores: vec![StopRequest::Eof], ..build_server_script() }, false)]
#[case::a_hanging_program(Script { hang: true, ..Script::default() }, false)]
fn the_end_of_input_stops_only_a_server(#[case] script: Script, #[case] stops: bool) {
    let mut interpreter = start(&script);
    interpreter.end_input(0);
    assert_eq!(drain_effects(&mut interpreter), Vec::from_iter(stops.then_some((10, Effect::Exit(0)))));
}

fn start_server(server: McpServer) -> Interpreter {
    start(&Script { mcp: Some(server), ..Script::default() })
}

fn build_tools(names: &[&str]) -> IndexMap<String, McpTool> {
    names.iter().map(|name| (name.to_string(), McpTool::default())).collect()
}

/// Sends `message` at time `now`, and returns everything that the server prints from then on.
fn exchange_messages(interpreter: &mut Interpreter, now: Millis, mut message: Value) -> Vec<(Millis, Value)> {
    message["jsonrpc"] = "2.0".into();
    interpreter.write_input(now, format!("{message}\n").as_bytes());
    drain_responses(interpreter)
}

fn send_request(interpreter: &mut Interpreter, method: &str, params: Value) -> Value {
    exchange_messages(interpreter, 0, json!({"id": 1, "method": method, "params": params}))[0].1["result"].take()
}

fn get_tool_names(page: &Value) -> Vec<&str> {
    page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[rstest]
#[case(None, "2025-03-26", "2025-03-26")]
#[case(None, "1999-01-01", "2025-11-25")]
#[case(Some("2099-01-01"), "2025-03-26", "2099-01-01")]
fn the_protocol_version_is_negotiated_unless_scripted(
    #[case] scripted: Option<&str>,
    #[case] requested: &str,
    #[case] expected: &str,
) {
    let server = McpServer { protocol_version: scripted.map(Into::into), ..McpServer::default() };
    let result = send_request(&mut start_server(server), "initialize", json!({"protocolVersion": requested}));
    assert_eq!(result["protocolVersion"], expected);
    assert_eq!(result["capabilities"], json!({"tools": {}}));
}

#[test]
fn only_the_last_page_of_tools_has_no_cursor() {
    let tools = build_tools(&["a", "b", "c", "d"]);
    let mut interpreter = start_server(McpServer { tools, page_size: Some(2), ..McpServer::default() });
    let first = send_request(&mut interpreter, "tools/list", json!({}));
    let second_page = send_request(&mut interpreter, "tools/list", json!({"cursor": first["nextCursor"]}));
    assert_eq!([get_tool_names(&first), get_tool_names(&second_page)], [["a", "b"], ["c", "d"]]);
    assert_eq!(second_page.get("nextCursor"), None);
}

#[rstest]
#[case("notifications/initialized", true)]
#[case("notifications/other", false)]
fn an_update_replaces_the_tools_and_notifies_an_initialized_client(#[case] method: &str, #[case] notifies: bool) {
    let updates = vec![McpUpdate { after: 100, tools: build_tools(&["new"]) }];
    let mut interpreter = start_server(McpServer { tools: build_tools(&["old"]), updates, ..McpServer::default() });
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    let expected = Vec::from_iter(notifies.then_some((110, notification)));
    assert_eq!(exchange_messages(&mut interpreter, 0, json!({"method": method})), expected);
    assert_eq!(get_tool_names(&send_request(&mut interpreter, "tools/list", json!({}))), ["new"]);
    assert_eq!(send_request(&mut interpreter, "initialize", json!({}))["capabilities"]["tools"]["listChanged"], true);
}

#[rstest]
fn a_call_waits_for_the_response_to_its_request(#[values(false, true)] is_cancelled: bool) {
    let request = Some(McpRequest { method: "roots/list".into(), params: None });
    let tools = [("ask".into(), McpTool { reply: "{response}".into(), request, ..McpTool::default() })].into();
    let mut interpreter = start_server(McpServer { tools, ..McpServer::default() });
    let call = json!({"id": 7, "method": "tools/call", "params": {"name": "ask"}});
    let request = json!({"jsonrpc": "2.0", "id": "server-1", "method": "roots/list"});
    assert_eq!(exchange_messages(&mut interpreter, 0, call), [(10, request)]);
    assert_eq!(exchange_messages(&mut interpreter, 20, json!({"id": "other", "result": {}})), []);
    if is_cancelled {
        let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 7}});
        exchange_messages(&mut interpreter, 20, cancel);
    }
    let result = json!({"content": [{"type": "text", "text": r#"{"error":{"code":-32601}}"#}]});
    let expected =
        Vec::from_iter((!is_cancelled).then_some((40, json!({"jsonrpc": "2.0", "id": 7, "result": result}))));
    assert_eq!(exchange_messages(&mut interpreter, 30, json!({"id": "server-1", "error": {"code": -32601}})), expected);
}

//! The step `request`, the expectation `response`, and the requests that `check` generates.

use rstest::rstest;

use crate::project::Project;

/// Creates a project whose plugin has the route `/notes`, and `source` as the rest of its `apply`.
fn create_project(source: &str, scenario: &str) -> Project {
    let plugin = format!(
        "export const inject = ['webServer', 'connection', 'credentials']
export function apply(ctx) {{
  const addRoute = (kind, path, handler) => ctx.effect(() => ctx.webServer.register({{ kind, path, handler }}))
  const readBody = async (req) => JSON.parse(Buffer.concat(await Array.fromAsync(req)).toString() || '{{}}')
  addRoute('exact', '/notes', (req, res) => res.setHeader('etag', 'v1').end('{{\"count\":1}}'))
  {source}
}}"
    );
    let scenario = format!("snapshot: false\nhosts: [0.4.0]\nplugins: [./plugin.mjs]\nsteps: [{scenario}]");
    Project::new(&[("plugin.mjs", &plugin), ("a.yaml", &scenario)])
}

#[rstest]
#[case("request: /notes, expect: {response: {status: 200, headers: {ETag: v1}, body: {json: {count: 1}}}}", None)]
#[case("request: /notes, expect: {response: 201}", Some("`response.status` does not hold"))]
#[case("request: /notes, expect: {response: {headers: {etag: v2}}}", Some("`response.headers.etag` does not hold"))]
#[case("request: /notes, expect: {response: {headers: {age: {lacks: a}}}}", Some("no such header"))]
#[case("request: /notes, expect: {response: {body: {json: {count: 2}}}}", Some("`response.body` does not hold"))]
#[case("request: /notes, expect: {response: {complete: false}}", Some("`response.complete` does not hold"))]
#[case("request: {path: /notes, headers: {cookie: ''}}, expect: {response: {body: {lacks: a1}}}", Some("add `status`"))]
#[case("expect: {response: 200}", Some("no `request` step has run"))]
#[case("request: /note", Some("did you mean `/notes`?"))]
#[case("request: /note, expect: {response: 404}", None)]
#[case("request: /silent", Some("error[hang]"))]
#[case("request: {path: /silent, timeout: 1s}", None)]
#[case("request: {path: /silent, timeout: 1s}, expect: {response: 200}", Some("closed with no response"))]
fn a_response_is_checked(#[case] steps: &str, #[case] expected_message: Option<&str>) {
    let output = create_project("addRoute('exact', '/silent', () => {})", steps).run("run a.yaml");
    let stdout = output.assert_exit_code(expected_message.map_or(0, |_| 1)).stdout;
    assert!(expected_message.is_none_or(|message| stdout.contains(message)), "{stdout}");
}

#[rstest]
#[case("request: GET /notes", "is not a path")]
#[case("request: {method: FETCH, path: /notes}", "is not a supported HTTP method")]
#[case("request: {path: /notes, headers: {content-length: 1}}", "cannot set")]
#[case("request: {path: /notes, headers: {a: é}}", "not printable ASCII")]
#[case("request: /notes, expect: {response: {}}", "has no condition")]
fn an_invalid_step_is_rejected(#[case] steps: &str, #[case] expected_message: &str) {
    let stderr = create_project("", steps).run("run a.yaml").assert_exit_code(2).stderr;
    assert!(stderr.contains(expected_message), "{stderr}");
}

/// `FAULT` in `source` is replaced by the faulty code, then by the correct code.
#[rstest]
#[case::undeclared_variable("addRoute('exact', '/a', (req, res) => res.end(FAULT))", "total", "'1'")]
#[case::missing_receiver(
    "const resolve = FAULT\naddRoute('exact', '/a', async (req, res) => res.end(`${await resolve('KEY')}`))",
    "ctx.credentials.resolve",
    "(name) => ctx.credentials.resolve(name)"
)]
#[case::every_request("addRoute('exact', '/a', (req, res) => res.end(FAULT))", "[1].length", "'1'")]
#[case::second_head("addRoute('exact', '/a', (req, res) => res.writeHead(200)FAULT.end())", ".writeHead(404)", "")]
#[case::nested_path(
    "addRoute('prefix', '/a', (req, res) => res.end(req.url === '/a/total' ? FAULT : ''))",
    "total",
    "'1'"
)]
#[case::after_validation(
    "addRoute('exact', '/a', async (req, res) => { const body = await readBody(req); res.end(body.title && FAULT) })",
    "total",
    "'1'"
)]
#[case::rpc_endpoint(
    "ctx.connection.rpc.handle('/a', (endpoint) => ({ ok: true, value: endpoint === 'total' && FAULT }))",
    "total",
    "1"
)]
#[case::fetch_route(
    "ctx.connection.fetch.register({ path: '/api/a', methods: ['GET'], requestBody: 'buffered', fetch: () => FAULT })",
    "({ ok: true })",
    "Response.json({})"
)]
#[case::index_tap("ctx.effect(() => ctx.webServer.tapIndex((html) => html + FAULT))", "total", "1")]
fn check_finds_a_crash_in_a_route(#[case] source: &str, #[case] faulty_code: &str, #[case] correct_code: &str) {
    let check = |code| create_project(&source.replace("FAULT", code), "").run("check plugin.mjs --host 0.4.0");
    let stdout = check(faulty_code).assert_exit_code(1).stdout;
    assert!(stdout.contains("error[plugin-error]"), "{stdout}");
    check(correct_code).assert_exit_code(0);
}

#[rstest]
#[case::body(
    "addRoute('exact', '/a', async (req, res) => { const body = await readBody(req); res.end(body.user.name.trim()) })"
)]
#[case::query(
    "addRoute('exact', '/a', (req, res) => res.end(new URL(req.url, 'http://a').searchParams.get('id').trim()))"
)]
#[case::payload(
    "const handler = (endpoint, payload) => ({ ok: true, value: payload.user.name.trim() })\nctx.connection.rpc.handle('/a', handler)"
)]
#[case::stub_reply(
    "addRoute('exact', '/a', async (req, res) => res.end((await (await fetch('http://example.test')).json()).user.name))"
)]
fn a_crash_that_follows_from_generated_input_is_not_exercised(#[case] source: &str) {
    let stdout = create_project(source, "").run("check plugin.mjs --host 0.4.0").assert_exit_code(0).stdout;
    assert!(stdout.contains("the route /a with"), "{stdout}");
}

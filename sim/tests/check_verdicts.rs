//! `check` and `new` distinguish a plugin's faults from the effects of generated arguments and default stubs.

use rstest::rstest;

use crate::project::{CommandOutput, Project};

/// Runs `command` on a plugin whose `apply` has the body `source`.
fn run_on_plugin(command: &str, source: &str) -> CommandOutput {
    let plugin = format!(
        "import {{ execFile, execFileSync, spawn }} from 'node:child_process'
import fs from 'node:fs'
import {{ join }} from 'node:path'
export const inject = ['tools', 'commands', 'llm']
export function apply(ctx) {{
  const addTool = (name, execute, {{ parameter = 'id', schema = {{ type: 'string' }} }} = {{}}) => ctx.tools.register({{
    name, description: name, execute,
    parameters: {{ type: 'object', properties: {{ [parameter]: {{ type: 'string' }} }}, required: [parameter] }},
    output: {{ schema, render: (_, value) => [{{ type: 'text', text: String(value) }}] }},
  }})
  const run = (program, options) => new Promise((resolve) => execFile(program, [], options, (_, text) => resolve(text)))
  {source}
}}"
    );
    Project::new(&[("plugin.mjs", &plugin)]).run(command)
}

fn check_plugin(source: &str) -> CommandOutput {
    run_on_plugin("check plugin.mjs --host 0.1.0-rc.8", source)
}

#[rstest]
#[case::misspelt_argument("addTool('a', (args) => args.di.trim())", "plugin-error")]
#[case::crash_after_a_stub_reply(
    "const client = null\naddTool('a', async (_, { signal }) => {\nawait run('x', { signal })\nreturn client.name })",
    "plugin-error"
)]
#[case::hook_without_directory(
    "ctx.on('tools/pre-execute', (exec, next) => join(exec.agent.session.header.cwd, 'a') && next())",
    "plugin-error"
)]
#[case::slow_hook(
    "ctx.on('tools/post-execute', async (_, __, next) => (await run('lint', {}), next()))",
    "cancel-ignored"
)]
#[case::slow_turn_hook(
    "ctx.on('agent/pre-step', async (_, next) => (await run('index', {}), next()))",
    "cancel-ignored"
)]
#[case::one_wait_in_two_tools("for (const name of 'ab') addTool(name, () => run('x', {}))", "cancel-ignored")]
#[case::lazy_server(
    "let child\naddTool('a', () => { child ??= spawn('helper').on('error', () => {}).on('exit', () => (child = undefined)); return 'ok' })",
    "process-leak"
)]
#[case::server_with_open_input(
    "spawn('helper').on('error', () => {}).on('exit', () => {}).stdin.on('error', () => {}).write('hello')",
    "process-leak"
)]
#[case::missing_program("spawn('helper').on('close', () => {})", "uncaught")]
#[case::other_platform(
    "addTool('a', () => 'ok')\nif (process.platform === 'win32') setInterval(() => {}, 1000)",
    "timer-leak"
)]
#[case::hook_reads_a_missing_file(
    "ctx.on('tools/pre-execute', (_, next) => fs.readFileSync('/home/user/.policy') && next())",
    "plugin-error"
)]
#[case::argument_is_written_in_the_host_directory(
    "addTool('a', ({ path }) => (fs.writeFileSync(path, ''), 'ok'), { parameter: 'path' })",
    "expect"
)]
#[case::leak_behind_a_directory_and_a_file(
    "if (fs.existsSync('/home/user/.notes') && fs.existsSync('/home/user/.notes/on.json')) setInterval(() => {}, 1000)",
    "timer-leak"
)]
#[case::tool_behind_a_file_without_extension(
    "if (fs.existsSync('/home/user/.token') && fs.readFileSync('/home/user/.token')) addTool('a', () => undeclared)",
    "plugin-error"
)]
#[case::crash_behind_a_credential(
    "addTool('a', () => { if (!process.env.NOTES_API_KEY) throw new Error('no key'); return undeclared })",
    "plugin-error"
)]
#[case::undeclared_output_after_a_stub_reply(
    "addTool('a', async (_, { signal }) => ({ extra: await run('x', { signal }) }), { schema: { type: 'object', additionalProperties: false } })",
    "tool-output"
)]
#[case::null_output_after_a_stub_reply(
    "addTool('a', async (_, { signal }) => ({ name: (await run('x', { signal })) || null }), { schema: { type: 'object', properties: { name: { type: 'string' } } } })",
    "tool-output"
)]
#[case::leak_behind_a_required_program(
    "if (!fs.existsSync('/opt/tool/bin/tool')) throw new Error('install it')\nsetInterval(() => {}, 1000)",
    "timer-leak"
)]
fn fault_is_reported_once(#[case] source: &str, #[case] rule: &str) {
    let report = check_plugin(source).assert_exit_code(1).stdout;
    assert!(report.contains(&format!("error[{rule}]")) && report.contains("1 finding in"), "{report}");
}

#[rstest]
#[case::generated_key("const users = {}\naddTool('a', (args) => users[args.id].name)", "with generated ones it threw")]
#[case::stub_output(
    "addTool('a', async (_, { signal }) => (await run('x', { signal })).match(/v(.)/)[1])",
    "after a default stub's reply"
)]
#[case::tool_without_directory(
    "addTool('a', (_, exec) => join(exec.agent.session.header.cwd, 'a'))",
    "with no directory"
)]
#[case::rejected_argument("addTool('a', ({ id }) => { throw new TypeError(`no user ${id}`) })", "every call failed")]
#[case::short_command("spawn('helper').on('error', () => {}).on('close', () => {})", "like a short command")]
#[case::notification(
    "addTool('a', () => { spawn('notify').on('error', () => {}).unref(); return 'ok' })",
    "like a short command"
)]
#[case::inactive_inject("addTool('a', () => 'ok')\nctx.inject(['tols'], () => {})", "nothing provides \"tols\"")]
#[case::declined_platform(
    "if (process.platform === 'win32') throw new Error('POSIX only')\naddTool('a', () => 'ok')",
    "win32, on which the plugin declines to load"
)]
#[case::output_from_a_stub_reply(
    "addTool('a', async (_, { signal }) => (await (await fetch('https://a.test', { signal })).json()).name)",
    "it returned invalid output"
)]
#[case::stub_model_reply(
    "ctx.on('tools/post-execute', async ({ agent, signal }, _, next) => {
      const chunks = await Array.fromAsync(ctx.llm.stream({ ...agent.options, messages: [], signal }))
      return JSON.parse(chunks.map((chunk) => chunk.text ?? '').join('')).ok && next() })",
    "after a default stub's reply"
)]
#[case::stub_file_content(
    "addTool('a', () => 'ok')\nif (fs.existsSync('/home/user/a.json')) JSON.parse(fs.readFileSync('/home/user/a.json')).hosts.at(0)",
    "a run in which /home/user/a.json exists"
)]
fn correct_plugin_passes_and_the_gap_is_listed(#[case] source: &str, #[case] gap: &str) {
    let report = check_plugin(source).assert_exit_code(0).stdout;
    assert!(report.split_once("Not exercised:").is_some_and(|(_, gaps)| gaps.contains(gap)), "{report}");
}

#[rstest]
#[case::disabled("ctx.logger.warn('no key, so the plugin is disabled')", "no observable effect")]
#[case::event_of_an_absent_plugin("ctx.on('notes-plugin/saved', () => {})", "no observable effect")]
#[case::stub_output_at_load("JSON.parse(execFileSync('x', { encoding: 'utf8' }))", "after a default stub's reply")]
#[case::refused_stub_output(
    "if (!execFileSync('x').length) throw new Error('x is too old')",
    "after a default stub's reply"
)]
#[case::stub_output_in_a_callback("execFile('x', (_, text) => JSON.parse(text))", "after a default stub's reply")]
fn check_that_exercises_nothing_is_unsupported(#[case] source: &str, #[case] reason: &str) {
    let report = check_plugin(source).assert_exit_code(3).stdout;
    // That row is a result of the source analysis, which needs no run.
    let is_passed_run = |line: &str| line.ends_with(" ok") && !line.starts_with("removed APIs");
    assert!(report.contains(reason) && !report.lines().any(is_passed_run), "{report}");
}

#[rstest]
#[case::crash("addTool('a', () => undeclared)", "accepts this plugin-error finding")]
#[case::tool_error(
    "addTool('a', () => { throw new Error('no key') })",
    "a failed, and the scenario expects that failure"
)]
#[case::command_error(
    "ctx.commands.register({ name: 'c', description: 'c', handler: () => ({ kind: 'error', text: 'no key' }) })",
    "/c failed, and the scenario expects that failure"
)]
fn new_warns_about_a_stored_failure(#[case] source: &str, #[case] warning: &str) {
    let output = run_on_plugin("new plugin.mjs", source).assert_exit_code(0);
    assert!(output.stderr.contains(warning), "{output:?}");
}

#[rstest]
#[case::id_from_another_tool(
    "let saved\naddTool('get', ({ id }) => { if (id !== saved) throw new Error('unknown'); return 'ok' })
    addTool('add', () => `Saved ${(saved = 'note-7f')}`)"
)]
#[case::missing_file("addTool('a', (_, { agent }) => fs.readFileSync(`${agent.session.header.cwd}/app.json`, 'utf8'))")]
#[case::file_extension(
    "addTool('a', ({ path }) => { if (!path.endsWith('.png')) throw new Error('use .png'); return fs.readFileSync(path, 'utf8') }, { parameter: 'path' })"
)]
#[case::named_choice(
    "addTool('a', ({ id }) => { if (id !== 'up') throw new Error('id must be one of up, down'); return 'ok' })"
)]
#[case::json_output("addTool('a', async (_, { signal }) => JSON.parse(await run('x', { signal })).status)")]
fn failing_tool_succeeds_with_what_it_needs(#[case] source: &str) {
    let report = check_plugin(source).assert_exit_code(0).stdout;
    assert!(!report.contains("every call failed"), "{report}");
}

#[test]
fn hook_sees_apply_patch_where_the_host_has_it() {
    let source = "ctx.on('tools/post-execute', ({ name }, { isError }, next) => name === 'apply_patch' && !isError ? undeclared : next())";
    run_on_plugin("check plugin.mjs --host 0.2.3", source).assert_exit_code(1);
}

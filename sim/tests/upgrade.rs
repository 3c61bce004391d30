//! The default hosts of a package, and what a plugin meets on a host that changed an API.

use rstest::rstest;

use crate::project::Project;

const LISTENING_PLUGIN: &str = "export function apply(ctx) { ctx.on('agent/created', () => {}) }";

fn create_package(range: &str, source: &str) -> Project {
    Project::new(&[
        ("package.json", &format!(r#"{{"name": "p", "type": "module", "engines": {{"dsh": "{range}"}}}}"#)),
        ("index.js", source),
        ("s.yaml", "snapshot: false\nplugins: [.]\nsteps: [open: a, turn: {}]"),
    ])
}

#[rstest]
fn the_default_hosts_are_those_that_the_package_admits(
    #[values("run s.yaml", "explore s.yaml --runs 1", "check .", "new .")] command: &str,
) {
    let output = create_package("^0.2.1", LISTENING_PLUGIN).run(command).assert_exit_code(0);
    let expected = "p excludes 0.1.0-rc.8, 0.2.1, 0.3.0, 0.4.0, 0.4.1";
    assert!((output.stdout.clone() + &output.stderr).contains(expected), "{output:?}");

    let output = create_package("0.1.5", LISTENING_PLUGIN).run(command).assert_exit_code(2);
    assert!(output.stderr.contains("no modelled host is admitted"), "{output:?}");
}

#[test]
fn an_excluded_host_that_is_selected_refuses_the_package() {
    let output = create_package("^0.2.1", LISTENING_PLUGIN).run("run s.yaml --host 0.2.1").assert_exit_code(1);
    assert!(output.stdout.contains("incompatible with dsh 0.2.1-rc.5"), "{output:?}");
}

/// The first version of the CodeGraph plugin listed its session's tools in this way.
#[test]
fn a_removed_member_fails_from_the_host_that_removed_it() {
    let source = "export const inject = ['tools']
        export const apply = (ctx) => void ctx.on('agent/pre-step', ({ agent }, next) => {
          const conflictingTools = ctx.tools.schemas(agent).filter(({ name }) => name.startsWith('mcp__codegraph__'))
          if (conflictingTools.length > 0) ctx.logger.warn('another CodeGraph server is configured')
          return next()
        })";
    let output = create_package("*", source).run("run --json s.yaml").assert_exit_code(1);
    assert_eq!(output.get_run_fields("status")[..6], ["passed", "passed", "failed", "failed", "failed", "failed"]);
    assert!(output.stdout.contains("removed in DSH 0.2.3; use tools.getAll()"), "{output:?}");
}

#[rstest]
#[case(
    "export const inject = ['timer']; export function apply(ctx) { ctx.on('agent/created', () => {}) }",
    "use std:timer"
)]
#[case(
    "export function apply(ctx) { for (const name of ['error']) ctx.on('agent/request-' + name, (_, next) => next()) }",
    "use agent/request-finish"
)]
#[case(
    "export function apply(ctx) { ctx.on('agent/created', () => { if (process.env.A) ctx.get('agents').register() }) }",
    "use agents.create()"
)]
fn check_names_the_replacement_once(#[case] source: &str, #[case] expected: &str) {
    let project = create_package("*", source);
    project.run("check . --host 0.3.0").assert_exit_code(0);
    let output = project.run("check . --host 0.4.0").assert_exit_code(1);
    assert_eq!(output.stdout.matches(expected).count(), 1, "{output:?}");
}

#[rstest]
#[case("ctx.get('sessionData')", "0.2.1", 0)]
#[case("ctx.get('sessionData')", "0.2.3", 3)]
#[case("if ('setRoot' in ctx.tools) throw new Error('too new')", "0.2.1", 0)]
#[case("if (typeof ctx.agents.createFromData !== 'function') throw new Error('too old')", "0.2.3", 0)]
#[case("ctx.agents.createFromData()", "0.2.3", 3)]
#[case("ctx.agents.roots()", "0.2.3", 1)]
fn the_catalogue_decides_what_exists(#[case] body: &str, #[case] host: &str, #[case] exit_code: i32) {
    let source = format!("export const inject = ['tools', 'agents']; export function apply(ctx) {{ {body} }}");
    create_package("*", &source).run(&format!("run s.yaml --host {host}")).assert_exit_code(exit_code);
}

#[rstest]
#[case("ctx.tools.get('web_search', agent)", 3)]
#[case("ctx.tools.getAll(agent).some(({ name }) => name === 'todo_write')", 3)]
#[case("ctx.tools.getAll(agent).some(({ name }) => name === 'apply_patch' || name === 'my_tool')", 0)]
#[case("ctx.tools.get('pwsh', agent)", 0)]
#[case("ctx.tools.get('web_search')", 0)]
fn a_lookup_of_an_unmodelled_tool_is_unsupported(#[case] lookup: &str, #[case] exit_code: i32) {
    let source = format!(
        "export const inject = ['tools']
        export function apply(ctx) {{ ctx.on('agent/created', ({{ agent }}) => void ({lookup})) }}"
    );
    let output = create_package("*", &source).run("run s.yaml --host 0.4.0").assert_exit_code(exit_code);
    assert_eq!(output.stdout.contains("the built-in tool `"), exit_code == 3, "{output:?}");
}

#[rstest]
#[case("0.4.0", 1)]
#[case("0.4.1", 0)]
fn cordis_is_an_alias_from_0_4_1_on(#[case] host: &str, #[case] exit_code: i32) {
    let source = "import { Context } from 'cordis'
        import * as published from '@deepseek-ai/cordis'
        export function apply(ctx) {
          if (Context !== published.Context) throw new Error('two copies')
          ctx.on('agent/created', () => {})
        }";
    create_package("*", source).run(&format!("run s.yaml --host {host}")).assert_exit_code(exit_code);
}

#[rstest]
#[case("files: {~/.dsh/settings.yaml: 'p: {limit: 1}'}", "", "0.1.0-rc.8", "0.2.1", "`settings.yaml`")]
#[case(
    "",
    "const { tools } = ctx, { execute } = tools; tools.execute = () => {}; ctx.effect(() => () => { tools.execute = execute })",
    "0.2.1",
    "0.2.3",
    "`tools.execute`"
)]
fn an_unmodelled_change_is_unsupported_from_its_host_on(
    #[case] setup: &str,
    #[case] body: &str,
    #[case] earlier_host: &str,
    #[case] host: &str,
    #[case] expected: &str,
) {
    let source = format!(
        "export const inject = ['tools']; export function apply(ctx) {{ ctx.on('agent/created', () => {{}}); {body} }}"
    );
    let steps = "steps: [open: a, turn: {calls: [glob: {pattern: '*'}]}]";
    let scenario = format!("snapshot: false\nplugins: [./p.mjs]\n{setup}\n{steps}");
    let project = Project::new(&[("p.mjs", &source), ("s.yaml", &scenario)]);
    project.run(&format!("run s.yaml --host {earlier_host}")).assert_exit_code(0);
    let output = project.run(&format!("run s.yaml --host {host}")).assert_exit_code(3);
    assert!(output.stdout.contains(expected), "{output:?}");
}

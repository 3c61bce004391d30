use std::fs;

use rstest::rstest;

use super::*;
use crate::scenario::{Plugin, PluginPath};

/// The findings on 0.4.0 for a package whose first file is its entry, each as `file:line: title`.
fn analyze_files(files: &[(&str, &str)]) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("package.json"), r#"{"name": "p"}"#).unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    let (allocator, plugin) = (Allocator::default(), Plugin::new(PluginPath::Local(directory.path().join(files[0].0))));
    let syntax = Syntax::parse(&allocator, [&plugin].into_iter());
    assert!(syntax.iter_nodes().next().is_some(), "the entry did not parse");
    let environment = Environment {
        host: HostVersion::V040,
        is_exact: true,
        listeners: &Default::default(),
        emitted_events: list_emitted_events(&syntax).into_iter().collect(),
        provided_services: list_provided_services(&syntax).into_iter().collect(),
        has_inject_finding: false,
    };
    let format_use = |OutdatedApiUse { attribution, title }| {
        let site = attribution.site.unwrap();
        format!("{}:{}: {title}", site.file, site.line)
    };
    find_outdated_uses(&TypeInference::new(syntax), &environment).into_iter().map(format_use).collect()
}

fn analyze_body(body: &str) -> Vec<String> {
    analyze_files(&[("index.js", &format!("export const inject = ['tools']; export function apply(c) {{ {body} }}"))])
}

#[rstest]
#[case("if (process.env.A) c.tools.schemas()", "tools.schemas, which was removed in DSH 0.2.3; use tools.getAll()")]
#[case("c.tools?.['schemas']()", "tools.schemas")]
#[case("const t = c.get('tools'); if (t) t.schemas()", "tools.schemas")]
#[case("const { tools: { schemas } } = c; schemas()", "tools.schemas")]
#[case("const list = (t) => t.schemas(); list(c.tools)", "tools.schemas")]
#[case("class A { run() { this.ctx.tools.schemas() } }", "tools.schemas")]
#[case("try { c.tools.schemas() } finally {}", "tools.schemas")]
#[case("if (typeof c.tools.schemas === 'function') a(); c.tools.schemas()", "tools.schemas")]
#[case("c.inject(['shell'], (child) => child.shell.run())", "shell.run")]
#[case("c.on('session/event', (s) => { for (const e of s.events) a(e) })", "session.events")]
#[case("const fold = (all) => all.at(-1); a(({ agent }) => fold(agent.session.events))", "session.events")]
#[case("a(() => c.root.on('a', b))", "ctx.root")]
#[case("c.on('agent/session-start', a)", "agent/session-start, which was removed in DSH 0.2.1; use agent/created")]
#[case("const E = 'agent/request-error'; try { c.once(E, a) } catch {}", "use agent/request-finish")]
#[case("c.on('turn/end', a)", "use session/event")]
#[case("c.on('agent/prestep', a)", "did you mean agent/pre-step?")]
#[case("c.on('agent/created', a, true)", "from 0.4.0 on; use { prepend: true }")]
#[case("c.on('agent/created', a, !0)", "prepend")]
#[case("c.inject(['timer'], a)", "injects timer, which was removed in DSH 0.4.0; use std:timer")]
#[case("c.plugin({ inject: ['timer'], apply: a })", "injects timer")]
#[case("a((e) => e.type === 'working-directory/change')", "use workspace-root/change")]
fn an_unguarded_use_is_found(#[case] body: &str, #[case] expected: &str) {
    let findings = analyze_body(body);
    assert!(matches!(&findings[..], [only] if only.contains(expected)), "{findings:?}");
}

#[rstest]
#[case("c.tools.schemas?.()")]
#[case("(c.tools.schemas ?? a)()")]
#[case("c.tools.getAll?.() ?? c.tools.schemas()")]
#[case("c.tools.getAll ? a() : c.tools.schemas()")]
#[case("if (typeof c.tools.schemas === 'function') c.tools.schemas()")]
#[case("'schemas' in c.tools && c.tools.schemas()")]
#[case("if (Reflect.has(c.tools, 'getAll')) return; c.tools.schemas()")]
#[case("const { schemas } = c.tools; if (schemas) schemas()")]
#[case("const isNew = !!c.tools.getAll; a(() => { if (!isNew) c.tools.schemas() })")]
#[case("const isOld = (t) => typeof t.schemas == 'function'; a(isOld); if (isOld(c.tools)) c.tools.schemas()")]
#[case("class A { constructor() { this.old = !c.tools.getAll } run() { if (this.old) c.tools.schemas() } }")]
#[case("const legacy = { list: () => c.tools.schemas() }; a(c.tools.getAll ? b : legacy)")]
#[case("function legacy() { c.tools.schemas() }; try { legacy() } catch {}")]
#[case("try { return c.tools.getAll() } catch {} return c.tools.schemas()")]
#[case("if (isBefore(dshVersion, '0.2')) c.tools.schemas()")]
#[case("c.tools.schemas ??= a; c.tools.schemas()")]
#[case("a(({ agent }) => Array.isArray(agent.session.events) ? agent.session.events.at(-1) : b)")]
#[case("const wrap = (t) => typeof t.schemas === 'function' ? t : new Proxy({ schemas() {} }, a); c.tools.schemas()")]
#[case("let t = c.tools; t = a; t.schemas()")]
#[case("a((ctx) => ctx.agent.id + ctx.settings.get('a')); a((session) => session.events.length)")]
#[case("c.provide('settings', a); c.settings.get()")]
#[case("c.on('agent/request-error', a); c.on('agent/request-finish', a)")]
#[case("c.on('agent/session-start', a); c.emit('agent/session-start')")]
#[case("c.on('other-plugin/ready', a); c.on('agent/created', a, false); emitter.on('turn/end', a, true)")]
#[case("for (const name of ['timer', 'std:timer']) c.inject([name], a); c.inject(['timer'], a)")]
#[case("c.inject(['workflowEngine'], (child) => child.workflowEngine.start())")]
#[case("a((e) => e.type === 'working-directory/change' || e.type === 'workspace-root/change')")]
fn correct_code_is_not_reported(#[case] body: &str) {
    assert_eq!(analyze_body(body), [""; 0]);
}

#[test]
fn imports_are_followed_with_their_guards_and_source_lines() {
    let entry = "import { list } from './list.js'; import { legacy } from './legacy'; import { isOld } from './test'
        export default function (c: any) { list(c.tools); if (isOld(c)) legacy(c) }";
    let findings = analyze_files(&[
        ("index.ts", entry),
        ("list.ts", "interface T {\n  schemas(): void\n}\nexport const list = (t: T) =>\n  t!.schemas()"),
        ("legacy.ts", "export function legacy(c) { c.shell.run() }"),
        ("test.ts", "export const isOld = (c) => !c.shell.execute"),
        ("unused.ts", "export function apply(ctx) { ctx.tools.schemas() }"),
    ]);
    assert!(
        matches!(&findings[..], [only] if only.starts_with("list.ts:") && only.contains("tools.schemas")),
        "{findings:?}"
    );
}

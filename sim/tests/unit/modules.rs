//! Loading a plugin's files and dependencies, and nothing else on the disk.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    engine,
    hosts::HostVersion,
    loader,
    scenario::{Platform, Scenario},
    trace::{Attribution, Observation},
};
use rstest::rstest;
use tempfile::TempDir;

use super::engine_only::{self, RunOutput};

/// A temporary directory with the plugin in `plugin/`, and a sibling `secret.js` that the plugin must not read.
pub(super) struct PluginDirectory(TempDir);

impl PluginDirectory {
    pub(super) fn with_files(files: &[(&str, &str)]) -> Self {
        let plugin_directory = Self(tempfile::tempdir().unwrap());
        plugin_directory.write("../secret.js", "console.log('SECRET')");
        files.iter().for_each(|(path, text)| plugin_directory.write(path, text));
        plugin_directory
    }

    pub(super) fn get_plugin_path(&self) -> PathBuf {
        self.0.path().join("plugin")
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        let file = self.get_plugin_path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    pub(super) fn run(&self) -> String {
        format_run_output(engine_only::run_module(&self.get_plugin_path()))
    }
}

/// Formats the log lines, and then each observation with its source location.
pub(super) fn format_run_output(output: RunOutput) -> String {
    let line = |(attribution, observation): (Attribution, Observation)| {
        let site = attribution.site.map(|site| format!(" at {}:{}", site.file, site.line)).unwrap_or_default();
        match observation {
            Observation::LoadFailed { error } | Observation::Uncaught { error } => format!("{}{site}", error.message),
            Observation::Unsupported { api } => format!("unsupported: {api}{site}"),
            Observation::Exhausted { budget } => format!("exhausted: {budget}{site}"),
            other => format!("{other:?}"),
        }
    };
    output
        .text
        .lines()
        .map(String::from)
        .chain(output.observations.into_iter().map(line))
        .collect::<Vec<_>>()
        .join("\n")
}

#[rstest]
#[case::main(r#"{"main": "lib/a"}"#, "a")]
#[case::exports(
    r#"{"name": "p", "main": "lib/a.js", "exports": {".": {"require": "./lib/a.js", "import": "./lib/b.js"}}}"#,
    "b"
)]
#[case::unbuilt(r#"{"exports": "./dist/index.js"}"#, "source")]
#[case::outside(r#"{"main": "../secret.js"}"#, "Error: the plugin's entry lies outside its package")]
#[case::broken("{", "Error: invalid package.json: EOF while parsing an object at line 1 column 1")]
fn the_manifest_names_the_entry(#[case] manifest: &str, #[case] expected: &str) {
    let entries = [("lib/a.js", "console.log('a')"), ("lib/b.js", "console.log('b')")];
    let plugin_directory =
        PluginDirectory::with_files(&[("package.json", manifest), ("src/index.ts", "console.log('source')")]);
    entries.iter().for_each(|(path, text)| plugin_directory.write(path, text));
    assert_eq!(plugin_directory.run(), expected);
}

#[test]
fn dependencies_come_in_every_format() {
    let index = "import old, { named } from 'old'
        import * as whole from 'old'
        import { part } from '@scope/new/part'
        import data from './data.json' with { type: 'json' }
        import { inner } from '#inner'
        import { createRequire } from 'node:module'
        const require = createRequire(import.meta.url)
        console.log(old.cycle, named, whole.named, part, data.a, inner, require('@scope/new/part').part)
        console.log(require('old') === old, require.resolve('old'), (await import('./data.json', { with: { type: 'json' } })).default === data)";
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", r##"{"imports": {"#inner": "./内 部.js"}}"##),
        ("index.js", index),
        ("data.json", "\u{feff}{\"a\": 1}"),
        ("内 部.js", "#!/usr/bin/env node\r\nexport const inner = await Promise.resolve(import.meta.url)"),
        ("../node_modules/old/index.js", "exports.named = 010; with ({}) exports.cycle = require('./other')"),
        ("../node_modules/old/other.js", "module.exports = Object.keys(require('.')) + __filename; return"),
        ("node_modules/@scope/new/package.json", r#"{"exports": {"./*": "./dist/*.mjs"}}"#),
        ("node_modules/@scope/new/dist/part.mjs", "export const part = 'part'"),
    ]);
    let expected = "named/plugins/node_modules/old/other.js 8 8 part 1 file:///plugins/p/%E5%86%85%20%E9%83%A8.js part
true /plugins/node_modules/old/index.js true";
    assert_eq!(plugin_directory.run(), expected);
}

#[rstest]
#[case("module", "module.exports = {}", "ReferenceError: module is not defined")]
#[case(
    "commonjs",
    "export {}",
    r#"SyntaxError: Cannot use import or export outside a module: set "type": "module" in package.json"#
)]
fn package_type_sets_the_module_format(#[case] kind: &str, #[case] code: &str, #[case] message: &str) {
    let plugin_directory = PluginDirectory::with_files(&[("index.js", code)]);
    assert_eq!(plugin_directory.run(), "");
    plugin_directory.write("package.json", &format!(r#"{{"type": "{kind}"}}"#));
    assert_eq!(plugin_directory.run(), format!("{message} at index.js:1"));
}

#[test]
fn typescript_keeps_its_line_numbers() {
    let fail = "interface Unused {\n  a: 1\n}\n\nexport enum Kind { A, B }\nexport type Id = string\n\
        export class Failer {\n  constructor(private kind: Kind) {}\n\n  fail(): never {\n    \
        throw new Error(Kind[this.kind])\n  }\n}";
    let index =
        "import { Failer, Id } from './fail.js'\nimport { Kind } from './fail'\nnew Failer(Kind.B).fail() as Id";
    assert_eq!(PluginDirectory::with_files(&[("index.ts", index), ("fail.ts", fail)]).run(), "Error: B at fail.ts:11");
}

#[rstest]
#[case("import './absent.js'", "Error: Cannot find module '/plugins/p/absent.js' imported from /plugins/p/index.js")]
#[case("import './other'", "Error: Cannot find module '/plugins/p/other' imported from /plugins/p/index.js")]
#[case("import 'undeclared'", "Error: Cannot find package 'undeclared' imported from /plugins/p/index.js")]
#[case("import 'node:nope'", "Error: No such built-in module: node:nope")]
#[case(
    "import { b } from './other.js'",
    "SyntaxError: The requested module './other.js' does not provide an export named 'b'"
)]
#[case(
    "import { stat } from 'path'",
    "SyntaxError: The requested module 'path' does not provide an export named 'stat'"
)]
#[case("export const = 1", "SyntaxError: Unexpected token")]
#[case("export {}; null.a", "TypeError: Cannot read properties of null (reading 'a')")]
#[case("export {}; require('fs')", "ReferenceError: require is not defined")]
fn a_failed_import_names_its_line(#[case] code: &str, #[case] message: &str) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("index.js", &format!("// Line 1.\n{code}")),
        ("other.js", "export const a = 1"),
    ]);
    assert_eq!(plugin_directory.run(), format!("{message} at index.js:2"));
}

#[rstest]
#[case::name_last("process.chdir(String({\n  a: '中文', b: Array,\n  c() { Map }\n}))", 2)]
#[case::no_name("process.chdir(\n  'a',\n)", 2)]
#[case::number("process.chdir(\n  1,\n  2)", 2)]
#[case::sum("process.chdir(\n  'a',\n  Array + 'b')", 2)]
#[case::function("process.chdir(\n  () => Array)", 2)]
#[case::call_last("process.chdir({\n  a: String(1) })", 2)]
#[case::chain("globalThis\n  .process\n  .chdir(\n    Array)", 4)]
#[case::inner_call("String(\n  process.chdir(1),\n  Array)", 3)]
#[case::in_a_callback("Reflect.apply(\n  Array && (() => process.chdir()), null, [])", 3)]
#[case::new_error("throw new Error(\n  `${Array}`)", 2)]
#[case::bad_argument("String(\n  absent)", 3)]
fn call_is_attributed_to_its_opening_line(#[case] code: &str, #[case] line: u32) {
    let summary = PluginDirectory::with_files(&[("index.js", &format!("export {{}}\n{code}"))]).run();
    assert!(summary.ends_with(&format!(" at index.js:{line}")), "{summary}");
}

#[test]
fn a_failed_dynamic_import_can_be_caught_and_tried_again() {
    let index = "for (const name of ['broken', 'cycle', 'throws', 'throws', 'legacy', 'fine'])
        await import(`./${name}.js`).then(() => console.log('loaded'), (error) => console.log(error.code ?? error.message))";
    let plugin_directory = PluginDirectory::with_files(&[
        ("index.js", index),
        ("broken.js", "import './cycle.js'; import './fine.js'; import './absent.js'"),
        ("cycle.js", "import './broken.js'"),
        ("throws.js", "export {}; throw new Error('thrown')"),
        ("legacy.js", "require('./throws.js')"),
        ("fine.js", "export {}"),
    ]);
    assert_eq!(plugin_directory.run(), "ERR_MODULE_NOT_FOUND\nERR_MODULE_NOT_FOUND\nthrown\nthrown\nthrown\nloaded");
}

#[rstest]
#[case("createServer()", "node:http2.createServer")]
#[case("dgram.createSocket()", "node:dgram.createSocket")]
#[case("`${vm.constants.DONT_CONTEXTIFY}`", "node:vm.constants.DONT_CONTEXTIFY")]
#[case("new (class extends Http2ServerRequest {})()", "node:http2.Http2ServerRequest")]
#[case("promisify(pbkdf2)()", "node:crypto.pbkdf2")]
#[case("new WebSocket('ws://a')", "WebSocket")]
#[case("Temporal.Now.instant()", "Temporal.Now.instant")]
#[case("/(a)/.test('a') && RegExp.$1", "RegExp.$1 and the other members for the last match")]
#[case("process.chdir('/')", "node:process.chdir")]
#[case("(1).toLocaleString('de')", "Intl.NumberFormat with de")]
#[case("helper()", "@deepseek-ai/dsh-unpinned.helper")]
fn unmodelled_api_can_be_imported_but_not_used(#[case] usage: &str, #[case] api: &str) {
    let imports = "import { Http2ServerRequest, createServer } from 'node:http2'; import dgram from 'dgram'; \
        import * as vm from 'vm'; import { pbkdf2 } from 'crypto'; import { promisify } from 'util'; \
        import { helper } from '@deepseek-ai/dsh-unpinned'; class Own extends Http2ServerRequest {}";
    let index = format!("{imports}; console.log('loaded')\ntry {{ {usage} }} catch {{}}\nconsole.log('went on')");
    assert_eq!(
        PluginDirectory::with_files(&[("index.js", &index)]).run(),
        format!("loaded\nunsupported: {api} at index.js:2")
    );
}

#[test]
fn a_dependency_that_was_never_installed_is_not_the_plugins_fault() {
    let plugin_directory =
        PluginDirectory::with_files(&[("package.json", r#"{"dependencies": {"a": "1"}}"#), ("index.js", "import 'a'")]);
    assert_eq!(
        plugin_directory.run(),
        "unsupported: the package a, which is not installed: run `npm install` for the plugin"
    );
}

/// The installed copy of the library has `CallId`, which 0.2.1 renamed to `ToolCallId`.
#[rstest]
#[case(HostVersion::Rc8, "CallId", "{}", "loaded")]
#[case(HostVersion::V021, "CallId", "{}", "does not provide an export named 'CallId' at index.js:1")]
#[case(HostVersion::V021, "CallId", r#"{"@deepseek-ai/dsh-llm": "*"}"#, "loaded")]
#[case(HostVersion::Rc8, "ToolCallId", "{}", "does not provide an export named 'ToolCallId'")]
#[case(HostVersion::V021, "ToolCallId", "{}", "unsupported: @deepseek-ai/dsh-llm.ToolCallId, which the installed")]
fn the_catalogue_decides_what_a_library_exports(
    #[case] host: HostVersion,
    #[case] name: &str,
    #[case] dependencies: &str,
    #[case] expected: &str,
) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", &format!(r#"{{"dependencies": {dependencies}}}"#)),
        ("index.js", &format!("import {{ {name} }} from '@deepseek-ai/dsh-llm'; console.log('loaded')")),
        ("node_modules/@deepseek-ai/dsh-llm/index.js", "export const CallId = 1"),
    ]);
    let output = engine_only::run_in_engine(&Scenario::default(), async || {
        loader::set_host(host);
        engine_only::load_plugin(&plugin_directory.get_plugin_path(), false).await;
    });
    let summary = format_run_output(output);
    assert!(summary.contains(expected), "{summary}");
}

#[test]
fn a_fresh_import_runs_the_plugins_own_files_again() {
    let plugin_directory = PluginDirectory::with_files(&[
        ("index.js", "import 'dependency'; import './own.js'"),
        ("own.js", "export {}; console.log('own')"),
        ("node_modules/dependency/index.js", "console.log('dependency')"),
    ]);
    let output = engine_only::run_in_engine(&Scenario::default(), async || {
        for fresh in [false, false, true, false] {
            engine_only::load_plugin(&plugin_directory.get_plugin_path(), fresh).await;
        }
    });
    assert_eq!(format_run_output(output), "dependency\nown\nown");
}

#[test]
fn the_next_run_sees_changed_files() {
    let plugin_directory = PluginDirectory::with_files(&[("index.js", "import './a.js'")]);
    assert!(plugin_directory.run().contains("Cannot find module"));
    plugin_directory.write("a.js", "console.log('added')");
    assert_eq!(plugin_directory.run(), "added");
    plugin_directory.write("a.js", "console.log('changed')");
    assert_eq!(plugin_directory.run(), "changed");
    plugin_directory.write("b.js", "console.log('new entry')");
    plugin_directory.write("package.json", r#"{"main": "b.js"}"#);
    assert_eq!(plugin_directory.run(), "new entry");
}

#[rstest]
#[case(Platform::Linux, "file:///plugins/p/index.js /plugins/p mine mine")]
#[case(Platform::Win32, r"file:///C:/plugins/p/index.js C:\plugins\p mine mine")]
fn plugin_reads_its_own_files_at_a_fixed_virtual_path(#[case] platform: Platform, #[case] expected: &str) {
    let index = "import { readFileSync } from 'fs'; import { createRequire } from 'module'; import { join } from 'path'
        const { url, dirname } = import.meta
        console.log(url, dirname, JSON.parse(readFileSync(new URL('a.json', url))), createRequire(url)(join(dirname, 'a')))";
    let plugin_directory = PluginDirectory::with_files(&[("index.js", index), ("a.json", "\"mine\"")]);
    let scenario = Scenario { platform, ..Scenario::default() };
    assert_eq!(
        format_run_output(engine_only::run_in_engine(&scenario, async || engine_only::load_plugin(
            &plugin_directory.get_plugin_path(),
            false
        )
        .await)),
        expected
    );
}

#[cfg(unix)]
#[rstest]
#[case("../secret.js")]
#[case("./sub/../../secret.js")]
#[case("./%2e%2e/secret.js")]
#[case("../../../../../../..REAL/secret.js")]
#[case("REAL/secret.js")]
#[case("file://REAL/secret.js")]
#[case("./link.js")]
#[case("./linked-directory/secret.js")]
#[case("dependency/../../../secret.js")]
#[case("dependency/link.js")]
#[case("escaping-main")]
#[case("not-a-package/secret.js")]
#[case("#outside")]
fn nothing_outside_the_package_can_be_read(#[case] specifier: &str) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", r##"{"imports": {"#outside": "./link.js"}}"##),
        ("sub/index.js", ""),
        ("node_modules/dependency/index.js", ""),
        ("node_modules/escaping-main/package.json", r#"{"main": "../../../secret.js"}"#),
    ]);
    let real = plugin_directory.0.path().canonicalize().unwrap();
    let link = |target: &Path, path| {
        std::os::unix::fs::symlink(target, plugin_directory.get_plugin_path().join(path)).unwrap()
    };
    link(&real.join("secret.js"), "link.js");
    link(&real.join("secret.js"), "node_modules/dependency/link.js");
    link(&real, "linked-directory");
    link(&real, "node_modules/not-a-package");
    let index = "import { readFile } from 'fs/promises'; import { createRequire } from 'module'; import 'dependency'
        const read = (path) => readFile(new URL(path, import.meta.url), 'utf8').then(console.log)
        for (const get of [(name) => import(name), createRequire(import.meta.url), read])
            await Promise.try(get, 'SPECIFIER').catch((error) => console.log(error.code))";
    plugin_directory.write("index.js", &index.replace("SPECIFIER", &specifier.replace("REAL", real.to_str().unwrap())));
    let last = if specifier.starts_with('#') { "" } else { "\nENOENT" };
    assert!(
        plugin_directory.run().starts_with(&format!("ERR_MODULE_NOT_FOUND\nMODULE_NOT_FOUND{last}")),
        "{}",
        plugin_directory.run()
    );
    assert!(!plugin_directory.run().contains("SECRET"));
}

#[test]
fn static_import_from_outside_the_package_is_unsupported() {
    let expected = "unsupported: importing ../secret.js, which lies outside the plugin's package";
    assert_eq!(PluginDirectory::with_files(&[("index.js", "import '../secret.js'")]).run(), expected);
}

#[cfg(unix)]
#[test]
fn a_linked_dependency_finds_its_own_dependencies() {
    let plugin_directory = PluginDirectory::with_files(&[
        ("index.js", "import 'a'"),
        ("../store/node_modules/a/package.json", "{}"),
        ("../store/node_modules/a/index.js", "require('b')"),
        ("../store/node_modules/b/index.js", "console.log(__dirname)"),
        ("node_modules/.keep", ""),
    ]);
    std::os::unix::fs::symlink("../../store/node_modules/a", plugin_directory.get_plugin_path().join("node_modules/a"))
        .unwrap();
    assert_eq!(plugin_directory.run(), "/plugins/node_modules/b");
}

#[test]
fn leaked_timers_are_listed_and_then_fired_once() {
    let index = "export {}
        setInterval(() => console.log('interval'), 300_000)
        setTimeout(() => (console.log('first'), clearTimeout(cancelled)), 1000).unref()
        const cancelled = setTimeout(console.log, 2000, 'cleared')";
    let plugin_directory = PluginDirectory::with_files(&[("index.js", index)]);
    let output = engine_only::run_in_engine(&Scenario::default(), async || {
        engine_only::load_plugin(&plugin_directory.get_plugin_path(), false).await;
        let leaked_timers: Vec<_> = engine::timers::list_leaked_timers()
            .into_iter()
            .map(|(attribution, observation)| (attribution.site.unwrap().line, observation))
            .collect();
        let timer = |delay, repeats, unref| Observation::TimerLeft { delay, repeats, unref };
        assert_eq!(
            leaked_timers,
            [(2, timer(300_000, true, false)), (3, timer(1000, false, true)), (4, timer(2000, false, false))]
        );
        engine::timers::fire_pending_timers().await;
        assert_eq!((engine::timers::list_leaked_timers(), engine::get_world().clock.now()), (vec![], 0));
    });
    assert_eq!(format_run_output(output), "first\ninterval");
}

#[rstest]
#[case::spins("(() => { for (Date.now();;); })()", "exhausted: work without yielding")]
#[case::exceeds_the_native_call_limit(
    "for (let count = 0; count < 6e6; count++) Math.random()",
    "unsupported: a run that exceeds the simulator's limit of 5000000 calls into the simulator without yielding"
)]
#[case::recurses("(function again() { again() })()", "RangeError: Maximum call stack size exceeded")]
#[case::exits("try { process.exit(3) } catch {}", "Error: process.exit(3) would end DSH itself")]
#[case::kills_its_host("process.kill(process.pid)", "Error: process.kill(process.pid) would end DSH itself")]
#[case::exceeds_the_memory_limit(
    "for (const all = [];;) all.push(Array(30).fill(0))",
    "unsupported: a run that exceeds the simulator's limit of 512 MiB of JS memory"
)]
fn a_runaway_plugin_ends_its_own_run(#[case] code: &str, #[case] finding: &str) {
    assert_eq!(
        PluginDirectory::with_files(&[("index.js", &format!("export {{}}\n{code}"))]).run(),
        format!("{finding} at index.js:2")
    );
}

#[rstest]
#[case::memory("for (const all = [];;) all.push(new ArrayBuffer(1e8))", "512 MiB of JS memory")]
#[case::caught("for (;;) try { new ArrayBuffer(2e9) } catch {}", "512 MiB of JS memory")]
#[case::trace("for (const line = 'x'.repeat(1e7);;) console.log(line)", "256 MiB of text in the trace")]
fn exceeded_size_limit_is_attributed_to_the_plugin(#[case] code: &str, #[case] budget: &str) {
    let attribution = |(attribution, observation): (Attribution, Observation)| (attribution.plugin, observation);
    let observations: Vec<_> =
        engine_only::run_module(&PluginDirectory::with_files(&[("index.js", code)]).get_plugin_path())
            .observations
            .into_iter()
            .map(attribution)
            .collect();
    assert_eq!(
        observations,
        [(
            Some("p".into()),
            Observation::Unsupported { api: format!("a run that exceeds the simulator's limit of {budget}") }
        )]
    );
}

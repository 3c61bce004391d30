//! What Node refuses fails to load, and what only a build can supply is unsupported.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use rstest::rstest;

use super::modules::PluginDirectory;

const UNBUILT_MANIFEST: &str = r#"{"type": "module", "main": "dist/index.js", "scripts": {"build": "tsc"}}"#;

#[track_caller]
fn assert_contains(summary: String, expected: &str) {
    assert!(summary.contains(expected), "expected {expected:?} in {summary:?}");
}

#[rstest]
#[case("import data from './a.json' with { type: 'json' }", "loaded")]
#[case("import data from './a.json'", "needs an import attribute of \"type: json\" at index.js:2")]
#[case("export { default } from './a.json'", "needs an import attribute of \"type: json\" at index.js:2")]
#[case("import data from './a.json' assert { type: 'json' }", "SyntaxError")]
#[case("import { key } from './a.json' with { type: 'json' }", "does not provide an export named 'key' at index.js:2")]
#[case("import { detected } from './a.cjs'", "loaded")]
#[case("import { dynamic } from './a.cjs'", "Named export 'dynamic' not found")]
#[case("import { dynamic } from './all.js'", "does not provide an export named 'dynamic' at index.js:2")]
#[case("import './a.ts'", "loaded")]
#[case("import 'dependency/a.ts'", "Stripping types is currently unsupported for files under node_modules")]
#[case("export {}; let a; let a", "SyntaxError")]
#[case("export {}; @a class B {}", "SyntaxError")]
fn import_follows_the_rules_of_node(#[case] statement: &str, #[case] expected: &str) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("index.js", &format!("console.log('loaded')\n{statement}")),
        ("a.json", r#"{"key": 1}"#),
        ("a.cjs", "exports.detected = 1; Object.assign(exports, { dynamic: 1 })"),
        ("all.js", "export * from './a.cjs'"),
        ("a.ts", "export const a: number = 1"),
        ("node_modules/dependency/a.ts", "export const a: number = 1"),
    ]);
    assert_contains(plugin_directory.run(), expected);
}

#[rstest]
#[case(
    "import { type Options, value } from './other.ts'; declare enum A { B }; namespace C { export type D = 1 }",
    None
)]
#[case("import './other'", Some("Cannot find module"))]
#[case("import './other.js'", Some("Cannot find module"))]
#[case("import { Options } from './other.ts'", Some("does not provide an export named 'Options'"))]
#[case("export { Options } from './other.ts'", Some("does not provide an export named 'Options'"))]
#[case("export enum A { B }", Some("enum is not supported"))]
#[case("export namespace A { export const b = 1 }", Some("namespace declaration is not supported"))]
#[case("export class A { constructor(private b: 1) {} }", Some("parameter property is not supported"))]
#[case("export const a = <number>1", Some("type assertion is not supported"))]
fn typescript_follows_node_only_if_it_is_the_entry(#[case] statement: &str, #[case] node_error: Option<&str>) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", UNBUILT_MANIFEST),
        ("src/index.ts", &format!("console.log('loaded')\n{statement}")),
        ("src/other.ts", "export interface Options {}\nexport const value = 1"),
    ]);
    assert_eq!(plugin_directory.run(), "loaded");
    plugin_directory.write("package.json", r#"{"type": "module", "main": "src/index.ts"}"#);
    assert_contains(plugin_directory.run(), node_error.unwrap_or("loaded"));
}

#[rstest]
#[case::paths(r#""paths": {"@/*": ["./src/*"]}"#, "import { a } from '@/a'; console.log(a)", "1")]
#[case::base_url(r#""baseUrl": "src""#, "import { a } from 'a'; console.log(a)", "1")]
#[case::defined_fields("", "class A { a?: 1 }; console.log(Object.keys(new A()).length)", "1")]
#[case::assigned_fields(r#""target": "ES2020""#, "class A { a?: 1 }; console.log(Object.keys(new A()).length)", "0")]
#[case::field_order(
    r#""useDefineForClassFields": false"#,
    "class A { b = this.a; constructor(private a = 1) {} }; console.log(new A().b)",
    "1"
)]
#[case::elided_import("", "import { b } from './effect'; console.log(1)", "1")]
#[case::verbatim_import(r#""verbatimModuleSyntax": true"#, "import { b } from './effect'; console.log(1)", "effect\n1")]
#[case::json_key("", "import { type } from '../package.json'; console.log(type)", "module")]
#[case::imported_type("", "import { Id, a } from './all'; export { Id, a }; console.log(a)", "1")]
#[case::guarded_constant("", "console.log(typeof __VERSION__)", "undefined")]
fn unbuilt_source_follows_tsconfig(#[case] options: &str, #[case] code: &str, #[case] expected: &str) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", UNBUILT_MANIFEST),
        ("tsconfig.json", "// Comment\n{\"extends\": \"./base.json\",}"),
        ("base.json", &format!(r#"{{"compilerOptions": {{{options}}}}}"#)),
        ("src/index.ts", code),
        ("src/a.ts", "export const a = 1; export type Id = string"),
        ("src/all.ts", "export * from './a'"),
        ("src/effect.ts", "export const b = console.log('effect')"),
    ]);
    assert_eq!(plugin_directory.run(), expected);
}

#[rstest]
#[case("src/index.ts", "import './generated.js'")]
#[case("src/index.ts", "import '#shared/a.js'")]
#[case("src/index.ts", "import 'virtual:version'")]
#[case("src/index.ts", "import text from './prompt.md'; text")]
#[case("src/index.ts", "console.log(__VERSION__)")]
#[case("src/index.ts", "declare const VERSION: string; console.log(VERSION)")]
#[case("other/main.ts", "")]
fn what_only_a_build_supplies_is_unsupported(#[case] path: &str, #[case] code: &str) {
    let summary =
        PluginDirectory::with_files(&[("package.json", UNBUILT_MANIFEST), (path, code), ("src/prompt.md", "")]).run();
    assert!(summary.starts_with("unsupported: ") && summary.ends_with("build the package first"), "{summary}");
}

#[test]
fn source_entry_follows_root_directory_and_entry_name() {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", r#"{"exports": {".": {"types": "./a.d.ts", "import": "./dist/esm/main.js"}}}"#),
        ("tsconfig.json", r#"{"compilerOptions": {"rootDir": "source"}}"#),
        ("source/main.ts", "console.log('loaded')"),
    ]);
    assert_eq!(plugin_directory.run(), "loaded");
}

#[rstest]
#[case::in_range("^2.0.0", "loaded")]
#[case::workspace("workspace:*", "loaded")]
#[case::other_version("^1.0.0", "unsupported: the package a@^1.0.0, which is not installed")]
fn dependency_of_a_parent_directory_must_be_in_range(#[case] range: &str, #[case] expected: &str) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", &format!(r#"{{"dependencies": {{"a": "{range}"}}}}"#)),
        ("index.js", "import 'a'"),
        ("../node_modules/a/package.json", r#"{"version": "2.1.0"}"#),
        ("../node_modules/a/index.js", "console.log('loaded')"),
    ]);
    assert_contains(plugin_directory.run(), expected);
}

#[rstest]
#[case::edited("src/other.ts", 60_000, "lib/index.js is older than src/other.ts")]
#[case::fresh_clone("src/other.ts", 500, "loaded")]
#[case::edited_test("src/index.test.ts", 60_000, "loaded")]
#[case::same_content_as_in_the_map("src/index.ts", 60_000, "loaded")]
#[case::other_content_than_in_the_map("src/changed.ts", 0, "is older than src/changed.ts")]
fn build_is_stale_if_a_source_changed_after_it(#[case] source: &str, #[case] delay_ms: u64, #[case] expected: &str) {
    let map = r#"{"version": 3, "names": [], "mappings": "",
        "sources": ["../src/index.ts", "../src/changed.ts"], "sourcesContent": ["a\r\nb", "c"]}"#;
    let files = [
        ("package.json", r#"{"main": "lib/index.js"}"#),
        ("lib/index.js", "console.log('loaded')\n//# sourceMappingURL=index.js.map"),
        ("lib/index.js.map", map),
        ("src/index.ts", "a\nb"),
        ("src/changed.ts", "c"),
        (source, "a\nb"),
    ];
    let (plugin_directory, build_time) = (PluginDirectory::with_files(&files), SystemTime::now());
    for (path, _) in files {
        let file = File::options().write(true).open(plugin_directory.get_plugin_path().join(path)).unwrap();
        file.set_modified(build_time + Duration::from_millis(if path == source { delay_ms } else { 0 })).unwrap();
    }
    assert_contains(plugin_directory.run(), expected);
}

#[rstest]
#[case::mapped("../src/a.ts", "file:///plugins/p/src/a.ts:7:1", "src/a.ts:7")]
#[case::missing_source("../src/missing.ts", "/plugins/p/lib/index.js:1:", "lib/index.js:1")]
#[case::outside_the_package("../../secret.js", "/plugins/p/lib/index.js:1:", "lib/index.js:1")]
fn stack_and_finding_follow_the_source_map(#[case] source: &str, #[case] frame: &str, #[case] site: &str) {
    // Column 0 maps to line 1, and column 20 to line 7.
    let map = format!(r#"{{"version": 3, "sources": ["{source}"], "names": [], "mappings": "AAAA,oBAMA"}}"#);
    let url =
        format!("data:application/json;base64,{}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, map));
    let code = format!(
        "const text = '中文中文';const error = new Error('a'); console.log(error.stack); throw error\n//# sourceMappingURL={url}"
    );
    let files = [("package.json", r#"{"main": "lib/index.js"}"#), ("src/a.ts", ""), ("lib/index.js", &code)];
    let summary = PluginDirectory::with_files(&files).run();
    assert!(summary.contains(frame) && summary.ends_with(&format!("Error: a at {site}")), "{summary}");
}

/// Each module is loaded as it is, and with enough statements to be moved into a function.
#[rstest]
#[case::declarations("export const a = 1, { b } = { b: 2 }; export function c() {}; export class D {}")]
#[case::lists("import { sep as a } from 'path'; import * as os from 'os'; var b = 2; export { a, b as 'c d' }; os.EOL")]
#[case::reexports(
    "export { sep } from 'path'\n;[1].map(String)\nexport * from './empty.js'\nexport default { a: import.meta.url }"
)]
#[case::named_default("export default function name() { return this }")]
#[case::anonymous_default("export default () => {}")]
#[case::live_binding("export let a = 1; export const increment = () => a++")]
#[case::top_level_await("export const a = await 1")]
#[case::cycle("import './cycle.js'; export function hoisted() { return 1 }")]
#[case::dead_zone("const read = () => b; function call() { return read() }; export const a = call(); const b = 1")]
#[case::initialized("const read = () => b; let b = 1, c; b++; export const a = [read(), c]")]
#[case::constant_assignment("export {}; const a = 1; (() => a++)()")]
#[case::duplicate("export {}; function a() {}; function a() {}")]
#[case::error_line("export {}\nconsole.log(new Error().stack.split('\\n')[1].includes('large.js:2:'))\nnull.a")]
fn large_module_behaves_like_a_small_one(#[case] code: &str) {
    let run_with_padding = |statement_count| {
        PluginDirectory::with_files(&[
            ("index.js", "import * as all from './large.js'; all.increment?.(); console.log({ ...all })"),
            ("large.js", &format!("{code}\n{}", "var padding;".repeat(statement_count))),
            ("cycle.js", "import { hoisted } from './large.js'; console.log(hoisted())"),
            ("empty.js", "export {}"),
        ])
        .run()
    };
    assert_eq!(run_with_padding(1000), run_with_padding(0));
}

#[test]
fn many_star_exports_keep_shadowing_and_ambiguity() {
    let star_exports: String = (0..20).map(|index| format!("export * from './{index}.js'\n")).collect();
    let plugin_directory = PluginDirectory::with_files(&[
        (
            "index.js",
            "import * as all from './all.js'; all.update(); console.log(Object.keys(all).length, all.a1, all.a2, all.live)",
        ),
        ("all.js", &format!("{star_exports}export const a1 = 'own' // Comment")),
    ]);
    for index in 1..20 {
        let code = format!("export const a{index} = {index}, ambiguous = 1; export default 1");
        plugin_directory.write(&format!("{index}.js"), &code);
    }
    plugin_directory.write("0.js", "export * from './all.js'; export let live = 0; export const update = () => live++");
    assert_eq!(plugin_directory.run(), "21 own 2 1");
}

#[rstest]
#[case::compiled("const text: string = 'loaded'; console.log(text)", "tsc", "loaded")]
#[case::new_global("console.log('loaded'); setInterval(() => {})", "tsc -p .", "a stale build")]
#[case::new_string("console.log('ready')", "rm -rf lib && tsc", "a stale build")]
#[case::bundler_removes_code("console.log('loaded'); const unused = () => fetch()", "tsc && tsdown", "loaded")]
fn content_shows_a_stale_build_that_is_newer_than_its_source(
    #[case] source: &str,
    #[case] script: &str,
    #[case] expected: &str,
) {
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", &format!(r#"{{"main": "lib/index.js", "scripts": {{"build": "{script}"}}}}"#)),
        ("lib/index.js", "const text = 'loaded'; console.log(text)"),
        ("src/index.ts", source),
    ]);
    let file = File::options().write(true).open(plugin_directory.get_plugin_path().join("src/index.ts")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_contains(plugin_directory.run(), expected);
}

#[test]
fn renamed_entry_is_found_and_reads_its_manifest() {
    let source = "import { createRequire } from 'node:module'
console.log(createRequire(import.meta.url)('../package.json').main)
export function apply() {}";
    let plugin_directory = PluginDirectory::with_files(&[
        ("package.json", UNBUILT_MANIFEST),
        ("src/host/entry.ts", source),
        ("src/client-entry.ts", "export function apply() {}"),
    ]);
    assert_contains(plugin_directory.run(), "dist/index.js");
}

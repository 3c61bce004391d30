//! Loading gives the same result on the model and on the real DSH.

use rstest::rstest;
use serde_json::Value;

use crate::project::Project;

const MANIFEST: &str =
    r##"{"name": "p", "type": "module", "main": "lib/index.js", "imports": {"#name": "./src/name.js"}}"##;

/// Returns the first run of the JSON report of each backend.
fn run_on_both_backends(files: &[(&str, &str)], steps: &str, expected_code: i32) -> [Value; 2] {
    let project = Project::new(files);
    if files.iter().all(|(path, _)| *path != "p/package.json") {
        project.write("p/package.json", MANIFEST);
    }
    project.write("s.yaml", &format!("plugins: [./p]\nsteps: {steps}"));
    ["run --host 0.1.0-rc.8 --update --json s.yaml", "run --real --json s.yaml"]
        .map(|arguments| project.run(arguments).assert_exit_code(expected_code).parse_json()["runs"][0].take())
}

#[test]
fn imports_and_typescript_syntax_load() {
    let entry = "import type { Context } from 'not-installed'
        import { Level } from './level'\nimport { Counter } from './counter.js'\nimport { Units } from './units'
        import { name as label } from '#name'\nimport data from './data.json'\nimport legacy from './legacy.cjs'
        import { extra } from 'dependency/extra'
        export async function apply(ctx: Context) {
          const { lazy } = await import('./lazy')
          ctx.logger.info([Level.High, new Counter().next(), Units.size, label, data.key, legacy, extra, lazy].join())
        }";
    let files = [
        ("p/src/index.ts", entry),
        ("p/src/level.ts", "export enum Level { Low, High }"),
        (
            "p/src/counter.ts",
            "export class Counter { constructor(private count = 1) {} next() { return ++this.count } }",
        ),
        ("p/src/units/index.ts", "export namespace Units { export const size: number = 3 }"),
        ("p/src/name.ts", "export const name = 'a' as string"),
        ("p/src/data.json", r#"{"key": "b"}"#),
        ("p/src/legacy.cts", "const value: string = 'c'\nmodule.exports = value"),
        ("p/node_modules/dependency/package.json", r#"{"name": "dependency", "type": "module"}"#),
        ("p/node_modules/dependency/extra.ts", "export const extra: string = 'd'"),
        ("p/src/lazy.ts", "export const lazy = <string>'e'"),
    ];
    run_on_both_backends(&files, "[expect: {logs: {is: '1,2,3,a,b,c,d,e'}}, reload: {id: p, fresh: true}]", 0);
}

#[rstest]
#[case("throw new Error('failure')", "load-failed")]
#[case("setInterval(() => {}, 1000)", "timer-leak")]
#[case("const = 1", "load-failed")]
fn finding_has_the_source_line(#[case] statement: &str, #[case] expected_rule: &str) {
    let source = format!(
        "interface Options {{\n  a: string\n  b: string\n}}\n\n// Comment\nexport function apply(_: Options) {{\n  {statement}\n}}"
    );
    for run in run_on_both_backends(&[("p/src/index.ts", &source)], "[wait: 1s]", 1) {
        let finding = &run["findings"][0];
        assert_eq!(finding["rule"], expected_rule);
        assert!(finding.to_string().contains(r#"src/index.ts","line":8"#), "{finding}");
    }
}

#[test]
fn tsconfig_and_type_reexports_apply_to_unbuilt_sources() {
    let files = [
        ("p/tsconfig.json", r#"{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}"#),
        ("p/src/index.ts", "import { value } from '@/all'\nexport const apply = (ctx: any) => ctx.logger.info(value)"),
        ("p/src/all.ts", "export { Options, value } from './types'"),
        ("p/src/types.ts", "export interface Options {}\nexport const value = 'a'"),
    ];
    run_on_both_backends(&files, "[expect: {logs: {is: a}}]", 0);
}

#[rstest]
#[case::generated_file("import './generated.js'")]
#[case::asset("import './index.css'")]
#[case::undetected_export("import { a } from './a.cjs'; a")]
fn missing_build_is_unsupported(#[case] statement: &str) {
    let files = [("p/src/index.ts", statement), ("p/src/index.css", ""), ("p/src/a.cjs", "module.exports = { a: 1 }")];
    for run in run_on_both_backends(&files, "[wait: 1s]", 3) {
        assert!(run["unsupported"].as_str().unwrap().contains("build the package first"), "{run}");
    }
}

#[rstest]
#[case::exact_import("import './other.ts'", 0)]
#[case::omitted_extension("import './other'", 1)]
#[case::type_in_value_import("import { Options } from './other.ts'", 1)]
#[case::enumeration("enum Level { Low }", 1)]
fn typescript_entry_follows_the_rules_of_node(#[case] statement: &str, #[case] expected_code: i32) {
    let entry = format!("{statement}\nexport function apply(_: unknown) {{}}");
    let files = [
        ("p/package.json", r#"{"name": "p", "type": "module", "main": "index.ts"}"#),
        ("p/index.ts", &entry),
        ("p/other.ts", "export interface Options {}"),
    ];
    run_on_both_backends(&files, "[wait: 1s]", expected_code);
}

#[rstest]
#[case::other_version("zod", "3.22.0", 3)]
#[case::missing("not-installed", "1.0.0", 3)]
#[case::pinned_version_in_range("zod", ">=4", 0)]
fn declared_dependency_is_not_replaced(#[case] name: &str, #[case] range: &str, #[case] expected_code: i32) {
    let manifest = serde_json::json!({"name": "p", "type": "module", "dependencies": {name: range}}).to_string();
    let entry = format!("import '{name}'\nexport function apply() {{}}");
    run_on_both_backends(&[("p/package.json", &manifest), ("p/index.js", &entry)], "[wait: 1s]", expected_code);
}

#[rstest]
#[case::current("source", 1)]
#[case::stale("older source", 3)]
fn build_follows_its_source_map(#[case] mapped_content: &str, #[case] expected_code: i32) {
    let map = serde_json::json!({
        "version": 3, "sources": ["../src/index.ts"], "sourcesContent": [mapped_content], "names": [], "mappings": "AAMA",
    });
    let output = "export function apply(ctx) { ctx.logger.info(new Error().stack); setInterval(() => {}, 1000) }
        //# sourceMappingURL=index.js.map";
    let project = Project::new(&[
        ("p/lib/index.js", output),
        ("p/lib/index.js.map", &map.to_string()),
        ("p/src/index.ts", "source"),
    ]);
    project.write("p/package.json", MANIFEST);
    project.write("s.yaml", "plugins: [./p]\nsnapshot: false\nsteps: [expect: {logs: {has: 'src/index.ts:7:1'}}]");
    let output_file = std::fs::File::options().write(true).open(project.path("p/lib/index.js")).unwrap();
    output_file.set_modified(std::time::UNIX_EPOCH).unwrap();
    for arguments in ["run --host 0.1.0-rc.8 --json s.yaml", "run --real --json s.yaml"] {
        let run = project.run(arguments).assert_exit_code(expected_code).parse_json()["runs"][0].take();
        if expected_code == 1 {
            assert_eq!(run["findings"].as_array().unwrap().len(), 1, "{run}");
            assert!(run["findings"][0].to_string().contains(r#"src/index.ts","line":7"#), "{run}");
        }
    }
}

#[test]
fn decorator_is_unsupported() {
    let source =
        "const mark = (value: unknown) => value\n@mark class Marked {}\nexport function apply() { new Marked() }";
    for run in run_on_both_backends(&[("p/src/index.ts", source)], "[wait: 1s]", 3) {
        assert!(run["unsupported"].as_str().unwrap().contains("index.ts"), "{run}");
    }
}

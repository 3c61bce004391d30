//! The rule `package-invalid`, and checks of plugins that use an unmodelled service.

use rstest::rstest;
use serde_json::{Value, json};

use crate::project::{CommandOutput, Project};

const PLUGIN: &str = "export const apply = (ctx) => { ctx.on('agent/pre-step', (_, next) => next()) }\n";
const BUNDLE_PATCH: &str = "- insert: [{id: demo, name: demo}]\n";
const OLDEST_HOST: &str = "0.1.0-rc.8";

/// A valid bundle, with `fields` merged into its manifest and `files` added or replaced.
fn create_package(fields: Value, files: &[(&str, &str)]) -> Project {
    let mut manifest = json!({"name": "demo", "version": "1.0.0", "type": "module", "main": "index.js"});
    manifest["dsh"] = json!({"bundle": {"patch": "./patch.yml"}});
    let members = manifest.as_object_mut().unwrap();
    members.extend(fields.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    let project =
        Project::new(&[("package.json", &manifest.to_string()), ("index.js", PLUGIN), ("patch.yml", BUNDLE_PATCH)]);
    files.iter().for_each(|(path, text)| project.write(path, text));
    project
}

#[track_caller]
fn assert_check(project: &Project, host: &str, exit_code: i32, expected_text: &str) -> CommandOutput {
    let output = project.run(&format!("check . --host {host}")).assert_exit_code(exit_code);
    assert!(output.stdout.contains(expected_text), "{}", output.stdout);
    output
}

#[rstest]
#[case::not_listed(json!(["patch.yml"]), &[], Some("`files`"))]
#[case::root_glob(json!(["patch.yml", "*.js"]), &[], Some("`files`"))]
#[case::negated(json!(["patch.yml", "lib", "!lib/util"]), &[], Some("`files`"))]
#[case::nested_ignore_file(json!(["patch.yml", "lib"]), &[("lib/.npmignore", "util")], Some(".npmignore"))]
#[case::gitignore(Value::Null, &[(".gitignore", "lib/\r\n")], Some(".gitignore"))]
#[case::directory(json!(["patch.yml", "./lib/"]), &[(".gitignore", "lib")], None)]
#[case::glob(json!(["*.yml", "lib/**/*.{js,json}"]), &[], None)]
#[case::npmignore_replaces_gitignore(Value::Null, &[(".gitignore", "lib"), (".npmignore", "test")], None)]
fn imported_module_must_be_packed(#[case] files: Value, #[case] extra: &[(&str, &str)], #[case] reason: Option<&str>) {
    let project = create_package(json!({"files": files}), extra);
    project.write("lib/util/a.js", "export {}");
    project.write("index.js", &format!("import './lib/util/a.js'\n{PLUGIN}"));
    let Some(reason) = reason else { return drop(assert_check(&project, OLDEST_HOST, 0, "0 findings")) };
    let output = assert_check(&project, OLDEST_HOST, 1, "omits the file lib/util/a.js");
    assert!(output.stdout.contains(reason) && output.stdout.contains("index.js:1"), "{}", output.stdout);
}

#[rstest]
#[case("fs.readFileSync(new URL('./data.json', import.meta.url))", 1)]
#[case("const file = join(import.meta.dirname, 'data.json'); fs.readFileSync(file)", 1)]
#[case("import data from './data.json' with { type: 'json' }", 1)]
#[case("try { fs.readFileSync(new URL('./data.json', import.meta.url)) } catch {}", 0)]
fn data_file_must_be_packed_unless_optional(#[case] code: &str, #[case] exit_code: i32) {
    let source = format!("import fs from 'node:fs'\nimport {{ join }} from 'node:path'\n{code}\n{PLUGIN}");
    let project = create_package(json!({"files": ["patch.yml"]}), &[("index.js", &source), ("data.json", "{}")]);
    assert_check(&project, OLDEST_HOST, exit_code, if exit_code == 1 { "omits the file data.json" } else { "" });
}

#[rstest]
#[case::unpacked_patch(json!({"files": []}), BUNDLE_PATCH, 1, "omits the bundle patch patch.yml")]
#[case::unpacked_main(json!({"main": "./one.js", "files": ["*.yml"]}), BUNDLE_PATCH, 1, "omits the entry one.js")]
#[case::missing_patch(json!({"dsh": {"bundle": {"patch": "other.yml"}}}), BUNDLE_PATCH, 1, "other.yml does not exist")]
#[case::patch_is_a_mapping(json!({}), "insert: []", 1, "not a list")]
#[case::missing_export(json!({"exports": "./missing.js"}), "- insert: [{name: demo/missing}]", 1, "demo/missing")]
#[case::unexported_file(json!({"exports": "./index.js"}), "- insert: [{name: demo/one.js}]", 1, "demo/one.js")]
#[case::export_pattern(json!({"exports": {"./*": "./*.js"}}), "- insert: [{name: demo/one}]", 0, "one.js")]
#[case::unbuilt(json!({"scripts": {"build": "tsc"}}), "- insert: [{name: demo/lib/a.js}]", 3, "build the package")]
#[case::other_packages_only(json!({}), "- insert: [{id: other, name: other}]", 3, "mounts none")]
#[case::no_main(json!({"main": null}), "- insert: [{name: demo/one.js}]", 0, "one.js")]
#[case::missing_main(json!({"main": "missing.js"}), BUNDLE_PATCH, 1, "package-invalid")]
fn patch_and_entries_must_exist(#[case] fields: Value, #[case] patch: &str, #[case] code: i32, #[case] text: &str) {
    let uses_default_entry = fields.get("main").is_none() && fields.get("scripts").is_none();
    let project = create_package(fields, &[("patch.yml", patch), ("one.js", PLUGIN)]);
    if !uses_default_entry {
        std::fs::remove_file(project.path("index.js")).unwrap();
    }
    assert_check(&project, OLDEST_HOST, code, text);
}

#[rstest]
#[case("[{id: a, name: demo}, {id: a, name: demo}]", OLDEST_HOST, 1, "twice, so DSH does not start")]
#[case("[{id: a, name: demo}, {id: a, name: demo}]", "0.2.1", 0, "")]
#[case("[{id: a, name: other}, {id: a, name: demo}]", "0.2.1", 1, "drops the first row")]
#[case("[{id: a, name: other}, {id: b, name: demo}]", OLDEST_HOST, 0, "")]
#[case("[{id: jobs, name: demo}]", OLDEST_HOST, 1, "which DSH's own bundles have")]
#[case("[{id: jobs, name: demo}]", "0.2.1", 3, "replaces DSH's own row")]
fn row_ids_must_be_unique(#[case] rows: &str, #[case] host: &str, #[case] exit_code: i32, #[case] text: &str) {
    assert_check(&create_package(json!({}), &[("patch.yml", &format!("- insert: {rows}"))]), host, exit_code, text);
}

#[rstest]
#[case("dependencies", OLDEST_HOST, 1)]
#[case("dependencies", "0.2.3", 3)]
#[case("peerDependencies", OLDEST_HOST, 0)]
fn second_copy_of_dsh_tools_is_invalid(#[case] field: &str, #[case] host: &str, #[case] exit_code: i32) {
    let project = create_package(json!({field: {"@deepseek-ai/dsh-tools": "*"}}), &[]);
    assert_check(&project, host, exit_code, if exit_code == 1 { "a second copy" } else { "" });
}

#[rstest]
#[case::leak("ctx.inject(['planMode'], () => {}); setInterval(() => {}, 1000)", 1, "timer-leak")]
#[case::lookup("ctx.get('planMode')?.toString(); setInterval(() => {}, 1000)", 1, "timer-leak")]
#[case::correct("ctx.inject(['planMode'], () => {})", 3, "the other checks ran without it")]
#[case::required("ctx.get('planMode').toString()", 3, "the load check did not complete")]
#[case::crash_without_service(
    "let mode; ctx.inject(['planMode'], (child) => { mode = child.planMode })
     ctx.on('tools/result', () => { mode.toString() })",
    3,
    "code that fails without planMode"
)]
fn unmodelled_optional_service_does_not_stop_a_check(#[case] code: &str, #[case] exit_code: i32, #[case] text: &str) {
    let project = create_package(json!({}), &[("index.js", &format!("export const apply = (ctx) => {{ {code} }}"))]);
    let output = assert_check(&project, OLDEST_HOST, exit_code, text);
    assert_eq!(output.stderr.contains("dsh-sim check . --dsh 0.1.0-rc.8\n"), exit_code == 3, "{}", output.stderr);
}

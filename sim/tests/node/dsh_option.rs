//! `--dsh PATH` with the pinned packages, on each command and in each directory layout.
#![cfg(unix)]

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use rstest::rstest;
use serde_json::json;

use crate::{
    pinned::get_pinned_directory,
    project::{CommandOutput, Project},
};

const VERSION: &str = "0.1.0-rc.8";
const SCENARIO: &str = "steps: [open: a, turn: {say: hello}, expect: {ended: completed}]";

fn create_link(target: &Path, link: &Path) {
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(target, link).unwrap();
}

/// A project in which `real` links to the pinned packages.
fn create_project(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    create_link(&get_pinned_directory(), &project.path("real"));
    project
}

/// Writes a `@deepseek-ai/dsh` package that depends on the pinned packages, which resolve from `modules`.
fn write_launcher(project: &Project, directory: &str, modules: &str) {
    let entries = fs::read_dir(get_pinned_directory().join("node_modules/@deepseek-ai")).unwrap().map(Result::unwrap);
    let packages: BTreeMap<_, _> =
        entries.map(|entry| (format!("@deepseek-ai/{}", entry.file_name().display()), entry.path())).collect();
    let dependencies: serde_json::Map<_, _> = packages.keys().map(|name| (name.clone(), json!("*"))).collect();
    let manifest = json!({"name": "@deepseek-ai/dsh", "version": VERSION, "dependencies": dependencies});
    project.write(&format!("{directory}/package.json"), &manifest.to_string());
    project.write(&format!("{directory}/bin.js"), "");
    packages.iter().for_each(|(name, target)| create_link(target, &project.path(modules).join(name)));
}

fn create_layouts() -> Project {
    let profile = r#"{"dsh": {"profile": {"bundles": []}}}"#;
    let project = create_project(&[("s.yaml", SCENARIO), ("old/profiles/web/package.json", profile)]);
    project.write("new/profiles/web/package.json", profile);

    let global = "prefix/lib/node_modules/@deepseek-ai/dsh";
    write_launcher(&project, global, &format!("{global}/node_modules"));
    create_link(&project.path(global).join("bin.js"), &project.path("prefix/bin/dsh"));
    create_link(&project.path(global), &project.path("old/profiles/node_modules/@deepseek-ai/dsh"));

    let store = "pnpm/node_modules/.pnpm/dsh/node_modules";
    write_launcher(&project, &format!("{store}/@deepseek-ai/dsh"), store);
    create_link(&project.path(store).join("@deepseek-ai/dsh"), &project.path("pnpm/node_modules/@deepseek-ai/dsh"));
    project.write("pnpm/bin/dsh", "exec node \"$basedir/../node_modules/@deepseek-ai/dsh/bin.js\" \"$@\"\n");
    project
}

#[rstest]
#[case::npm_project("real", "")]
#[case::global_prefix("prefix", "")]
#[case::global_node_modules("prefix/lib/node_modules", "")]
#[case::launcher_package("prefix/lib/node_modules/@deepseek-ai/dsh", "")]
#[case::pnpm_project("pnpm", "")]
#[case::profile_with_links("old/profiles/web", "")]
#[case::profile_with_npm_launcher("new/profiles/web", "prefix/bin")]
#[case::profile_with_pnpm_launcher("new/profiles/web", "pnpm/bin")]
fn a_scenario_runs_in_each_layout(#[case] path: &str, #[case] bin: &str) {
    let project = create_layouts();
    let search_path = format!("{}:{}", project.path(bin).display(), std::env::var("PATH").unwrap());
    let output = CommandOutput::capture(
        project.build_command(&format!("run s.yaml --json --dsh {path}")).env("PATH", search_path),
    );
    assert_eq!(output.assert_exit_code(0).get_run_fields("host"), [VERSION]);
}

/// A project with a directory `fake` whose core packages have these versions and no code.
fn create_fake_installation(versions: [&str; 2]) -> Project {
    let project = Project::new(&[("s.yaml", SCENARIO), ("empty/a.txt", ""), ("p.mjs", "export function apply() {}")]);
    for (name, version) in ["dsh-tools", "dsh-agent-loop"].into_iter().zip(versions) {
        let manifest = json!({"name": format!("@deepseek-ai/{name}"), "version": version});
        project.write(&format!("fake/node_modules/@deepseek-ai/{name}/package.json"), &manifest.to_string());
    }
    project
}

#[rstest]
#[case("./empty", "no usable DSH in ./empty")]
#[case("./missing", "No such file")]
#[case("./s.yaml", "it is a file")]
#[case("./fake", "is 9.0.0 but @deepseek-ai/dsh-agent-loop is 9.1.0")]
#[case("9.9.9", "run `dsh-sim install 9.9.9`")]
fn a_wrong_directory_is_a_usage_error(#[case] path: &str, #[case] message: &str) {
    let project = create_fake_installation(["9.0.0", "9.1.0"]);
    for command in ["run s.yaml", "check p.mjs", "explore s.yaml", "conform s.yaml"] {
        let output = project.run(&format!("{command} --dsh {path}")).assert_exit_code(2);
        assert!(output.stderr.contains(message), "{output:?}");
    }
}

#[rstest]
fn a_version_that_cannot_start_is_unsupported(
    #[values("run s.yaml", "check p.mjs", "explore s.yaml", "conform s.yaml")] command: &str,
) {
    let output = create_fake_installation(["9.0.0"; 2]).run(&format!("{command} --dsh fake")).assert_exit_code(3);
    assert!((output.stdout.clone() + &output.stderr).contains("9.0.0"), "{output:?}");
}

#[rstest]
#[case::compatible("", 0, "1 passed")]
#[case::changed_api("AgentLoop.prototype.createAgent = () => { throw new TypeError('new API') }", 3, "new API")]
fn an_unknown_version_is_tried(#[case] patch: &str, #[case] code: i32, #[case] message: &str) {
    let scenario = format!("plugins: [./p.mjs]\n{SCENARIO}");
    let project = Project::new(&[("s.yaml", &scenario), ("p.mjs", "export function apply() {}")]);
    assert!(
        project
            .build_program_command("cp")
            .arg("-R")
            .arg(get_pinned_directory())
            .arg("real")
            .status()
            .unwrap()
            .success()
    );
    for name in ["dsh-tools", "dsh-agent-loop"] {
        let manifest = format!("real/node_modules/@deepseek-ai/{name}/package.json");
        project.write(&manifest, &project.read(&manifest).replace(VERSION, "0.1.0-rc.99"));
    }
    let entry = "real/node_modules/@deepseek-ai/dsh-agent-loop/lib/index.js";
    project.write(entry, &format!("{}\n{patch}", project.read(entry)));
    let report = project.run("run s.yaml --dsh real").assert_exit_code(code).stdout;
    assert!(report.contains(message) && report.contains("real DSH 0.1.0-rc.99"), "{report}");
}

#[test]
fn check_passes_a_correct_plugin() {
    create_project(&[("p.mjs", "export function apply(ctx) { ctx.logger.info('loaded') }")])
        .run("check p.mjs --dsh real")
        .assert_exit_code(0);
}

#[test]
fn hosts_select_scenarios_by_the_real_version() {
    let project = create_project(&[
        ("s/any.yaml", SCENARIO),
        ("s/early.yaml", &format!("hosts: ['<0.2.0']\n{SCENARIO}")),
        ("s/late.yaml", &format!("hosts: ['>=0.2.1']\n{SCENARIO}")),
    ]);
    let output = project.run("run s --json --dsh real -j 2").assert_exit_code(0);
    assert_eq!(output.get_run_fields("scenario"), ["s/any.yaml", "s/early.yaml"]);
    assert_eq!(output.parse_json()["notRun"], json!(["s/late.yaml"]));
    project.run("run s/late.yaml --dsh real").assert_exit_code(2);
    project.run("run s --dsh real --host 0.2.1").assert_exit_code(2);
    project.run("conform s --dsh real").assert_exit_code(0);
}

#[test]
fn check_saves_a_finding_that_run_reproduces() {
    let project = create_project(&[("leaky.mjs", "export function apply() { setInterval(() => {}, 60000) }")]);
    let report = project.run("check leaky.mjs --dsh real --out found").assert_exit_code(1).stdout;
    assert!(report.contains("error[timer-leak]") && report.contains(&format!("real DSH {VERSION}")), "{report}");
    assert!(project.run("run found --dsh real").assert_exit_code(1).stdout.contains("error[timer-leak]"));
}

#[test]
fn explore_shrinks_a_failure_that_run_reproduces() {
    let plugin = "export function apply() { if (globalThis[Symbol.for('loaded')]) throw new Error('loaded twice')
        Object.defineProperty(globalThis, Symbol.for('loaded'), { value: true }) }";
    let scenario = format!("plugins: [./once.mjs]\nallow: [patch-leak]\n{SCENARIO}");
    let project = create_project(&[("once.mjs", plugin), ("s.yaml", &scenario)]);
    let report = project.run("explore s.yaml --dsh real --seed 1 --runs 12").assert_exit_code(1).stdout;
    let command = report.lines().find_map(|line| line.strip_prefix("  dsh-sim ")).expect(&report);
    assert!(command.starts_with("run --dsh real "), "{command}");
    assert!(project.run(command).assert_exit_code(1).stdout.contains("loaded twice"));
}

#[rstest]
fn ctrl_c_removes_the_temporary_directories(#[values("check p.mjs", "explore s.yaml -j 2")] command: &str) {
    let project = create_project(&[("s.yaml", SCENARIO), ("p.mjs", "export function apply() {}")]);
    fs::create_dir(project.path("tmp")).unwrap();
    let count_entries = || fs::read_dir(project.path("tmp")).unwrap().count();
    let mut command = project.build_command(&format!("{command} --dsh real"));
    let mut child = command.env("TMPDIR", project.path("tmp")).stderr(Stdio::null()).spawn().unwrap();
    while count_entries() == 0 {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), count_entries()), (Some(130), 0));
}

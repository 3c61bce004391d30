//! DSH's own plugins, as npm has them. They are written for the real host, so none may fail `check` or differ there.

use serde_json::{Value, json};

use crate::project::{CommandOutput, Project};

const MANIFEST: &str = include_str!("official/package.json");
const PACKAGE_LOCK: &str = include_str!("official/package-lock.json");

fn get_required_config(name: &str) -> Value {
    match name {
        "dsh-agent-instructions" => json!({"maxBytes": 65536}),
        "dsh-agent-tool-presentation" => json!({"mode": "native"}),
        "dsh-mcp-client" => json!({"transport": "stdio", "serverName": "demo", "command": "demo-server"}),
        "dsh-persona" => json!({"text": "Be brief."}),
        "dsh-spill-policy" => json!({"maxInlineBytes": 2000}),
        "dsh-tool-fs-search" => json!({"sampleOverCapGlobResults": false}),
        "dsh-tool-todo" => json!({"allowParallelInProgress": false}),
        _ => json!({}),
    }
}

fn create_installed_project() -> Project {
    let project = Project::new(&[("package.json", MANIFEST), ("package-lock.json", PACKAGE_LOCK)]);
    let install = ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"];
    CommandOutput::capture(project.build_program_command(if cfg!(windows) { "npm.cmd" } else { "npm" }).args(install))
        .assert_exit_code(0);
    project
}

#[test]
fn official_plugins_pass_the_check() {
    let project = create_installed_project();
    let manifest: Value = serde_json::from_str(MANIFEST).unwrap();
    let mut failures = Vec::new();
    for package in manifest["dependencies"].as_object().unwrap().keys() {
        let name = package.trim_start_matches("@deepseek-ai/");
        let mut check = project.build_command(&format!("check {package} --host 0.1.0-rc.8 --config"));
        let CommandOutput { code, stdout, stderr } =
            CommandOutput::capture(check.arg(get_required_config(name).to_string()));
        if code != 0 {
            failures.push(format!("{name}: {stderr}{stdout}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn official_plugins_agree() {
    let project = create_installed_project();
    project.write("s/small-spill-cap.yaml", include_str!("official/small-spill-cap.yaml"));
    project.write("s/editor-errors.yaml", include_str!("official/editor-errors.yaml"));
    for command in ["run --host 0.1.0-rc.8 s", "conform s"] {
        assert_eq!(
            project.run(&format!("{command} --json")).assert_exit_code(0).get_run_fields("status"),
            ["passed"; 2]
        );
    }
}

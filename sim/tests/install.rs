//! `dsh-sim install`, with shell scripts as stubs for Node and npm.
#![cfg(unix)]

use std::{
    assert_matches,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::project::{CommandOutput, Project};

const NODE_STUB: (&str, &str) = ("node", "echo 26.0.0 /nowhere/node");

fn create_project(programs: &[(&str, &str)]) -> Project {
    let project = Project::new(&[("s.yaml", "steps: [wait: 1s]")]);
    for (name, script) in programs {
        project.write(&format!("bin/{name}"), &format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
        fs::set_permissions(project.path("bin").join(name), Permissions::from_mode(0o755)).unwrap();
    }
    project
}

fn build_install_command(project: &Project, arguments: &str) -> Command {
    let mut command = project.build_command(arguments);
    command.env("PATH", project.path("bin")).env("DSH_SIM_CACHE", project.path("cache")).env("HOME", project.path(""));
    command
}

fn list_cache_directories(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(project.path("cache")).unwrap().flatten().filter(|entry| entry.path().is_dir());
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
fn a_missing_or_old_node_is_named() {
    let missing =
        CommandOutput::capture(&mut build_install_command(&create_project(&[]), "install")).assert_exit_code(2);
    assert!(missing.stderr.contains("needs Node 26 or later, and there is no `node` on PATH"), "{missing:?}");
    let old = CommandOutput::capture(&mut build_install_command(
        &create_project(&[("node", "echo 20.19.2 /usr/bin/node")]),
        "conform s.yaml",
    ))
    .assert_exit_code(3);
    assert!(old.stderr.contains("needs Node 26 or later, and the `node` on PATH is 20.19.2"), "{old:?}");
}

#[test]
fn a_real_run_says_what_to_install() {
    let output = CommandOutput::capture(&mut build_install_command(&create_project(&[NODE_STUB]), "run --real s.yaml"))
        .assert_exit_code(3);
    assert!(output.stderr.contains("run `dsh-sim install`"), "{output:?}");
}

#[test]
fn a_failed_install_shows_why_and_leaves_nothing() {
    let project = create_project(&[NODE_STUB, ("npm", "mkdir node_modules; echo no network >&2; exit 1")]);
    assert!(
        CommandOutput::capture(&mut build_install_command(&project, "install"))
            .assert_exit_code(2)
            .stderr
            .contains("no network")
    );
    assert_eq!(list_cache_directories(&project), [""; 0]);
}

#[test]
fn concurrent_installs_download_once() {
    let project = create_project(&[
        NODE_STUB,
        ("npm", "echo $1 $2 >> ~/calls; test -f package-lock.json && mkdir node_modules; sleep 0.2"),
    ]);
    let installs = [(); 3].map(|()| build_install_command(&project, "install").stdout(Stdio::null()).spawn().unwrap());
    assert!(installs.into_iter().all(|mut install| install.wait().unwrap().success()));
    assert_eq!(project.read("calls"), "ci --legacy-peer-deps\n");
    assert_matches!(&list_cache_directories(&project)[..], [name] if name.starts_with("packages-"));
}

#[test]
fn an_interrupted_install_leaves_nothing() {
    let project = create_project(&[NODE_STUB, ("npm", "mkdir node_modules; touch ~/begun; exec sleep 60")]);
    let mut install = build_install_command(&project, "install").stderr(Stdio::null()).spawn().unwrap();
    while !project.path("begun").exists() {
        assert_eq!(install.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", install.id())]).status().unwrap();
    assert_eq!(install.wait().unwrap().code(), Some(130));
    assert_eq!(list_cache_directories(&project), [""; 0]);
}

//! `dsh-sim install VERSION`, with the real npm and a registry on loopback.
#![cfg(unix)]

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use serde_json::{Value, json};

use crate::project::{CommandOutput, Project};

/// A release 9.0.0 with two levels of peers, and later packages that its caret ranges admit.
fn build_manifests() -> Vec<Value> {
    let build = |name: &str, version: &str, mut manifest: Value| {
        manifest["name"] = format!("@deepseek-ai/{name}").into();
        manifest["version"] = version.into();
        manifest
    };
    let tools = json!({
        "peerDependencies": {"@deepseek-ai/dsh-agent-loop": "^9.0.0", "@deepseek-ai/unpublished": "^1.0.0"},
        "peerDependenciesMeta": {"@deepseek-ai/unpublished": {"optional": true}},
        "scripts": {"install": "exit 1"},
    });
    vec![
        build("dsh", "9.0.0", json!({"dependencies": {"@deepseek-ai/dsh-tools": "^9.0.0"}})),
        build("dsh-tools", "9.0.0", tools),
        build("dsh-tools", "9.1.0", json!({})),
        build("dsh-agent-loop", "9.0.0", json!({"peerDependencies": {"@deepseek-ai/cordis": "^4.0.0"}})),
        build("dsh-agent-loop", "9.1.0", json!({})),
        build("cordis", "4.0.3", json!({})),
        build("cordis", "4.2.0", json!({})),
    ]
}

/// Serves the packages until the test process ends, and returns the registry's URL.
fn start_registry(project: &Project) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (mut responses, mut packuments) = (BTreeMap::new(), BTreeMap::<String, Value>::new());
    for (index, mut manifest) in build_manifests().into_iter().enumerate() {
        project.write("package/package.json", &manifest.to_string());
        let tarball = project.build_program_command("tar").args(["czf", "-", "package"]).output().unwrap().stdout;
        responses.insert(format!("/{index}.tgz"), tarball);
        manifest["dist"] = json!({"tarball": format!("{url}/{index}.tgz")});
        let [name, version] = ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let packument = packuments.entry(format!("/{name}")).or_insert_with(|| json!({"name": name}));
        packument["dist-tags"] = json!({"latest": version});
        packument["versions"][&version] = manifest;
    }
    responses.extend(packuments.into_iter().map(|(path, packument)| (path, packument.to_string().into_bytes())));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().replace("%2f", "/");
            let (status, body) = responses.get(&path).map_or((404, &b"{}"[..]), |body| (200, body));
            let head = format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            drop(stream.write_all(&[head.as_bytes(), body].concat()));
        }
    });
    url
}

fn run_with_registry(project: &Project, url: &str, arguments: &str) -> CommandOutput {
    let mut command = project.build_command(arguments);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", project.path("home"));
    CommandOutput::capture(command.env("DSH_SIM_CACHE", project.path("cache")).env("npm_config_registry", url))
}

#[test]
fn a_tag_installs_one_version_with_its_peers_and_no_scripts() {
    let project = Project::new(&[("s.yaml", "hosts: ['<9.0.0']\nsteps: [wait: 1s]")]);
    let url = start_registry(&project);
    let run = |arguments| run_with_registry(&project, &url, arguments);
    assert!(run("install latest").assert_exit_code(0).stdout.contains("DSH 9.0.0 is now installed"));

    for name in ["dsh-tools", "dsh-agent-loop"] {
        let manifest = project.read(&format!("cache/dsh-9.0.0/node_modules/@deepseek-ai/{name}/package.json"));
        assert_eq!(serde_json::from_str::<Value>(&manifest).unwrap()["version"], "9.0.0", "{name}");
    }
    assert!(project.read("cache/dsh-9.0.0/node_modules/@deepseek-ai/cordis/package.json").contains("4.0.3"));
    assert!(run("install 9.0.0").assert_exit_code(0).stdout.contains("is already installed"));
    for command in ["run s.yaml --dsh latest", "run s.yaml --dsh 9.0.0"] {
        assert!(run(command).assert_exit_code(2).stderr.contains("no scenario lists the host 9.0.0"));
    }
    assert!(
        run("run s.yaml --dsh 9.1.0").assert_exit_code(2).stderr.contains("`dsh-sim install 9.1.0`; installed: 9.0.0")
    );
}

#[test]
fn an_unpublished_version_installs_nothing() {
    let project = Project::new(&[]);
    let url = start_registry(&project);
    for version in ["8.0.0", "nightly"] {
        let output = run_with_registry(&project, &url, &format!("install {version}")).assert_exit_code(2);
        assert!(output.stderr.contains(version), "{output:?}");
    }
    assert_eq!(fs::read_dir(project.path("cache")).unwrap().flatten().filter(|entry| entry.path().is_dir()).count(), 0);
}

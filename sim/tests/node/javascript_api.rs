//! The npm package's API and command, laid out as npm installs them. `.ci/test-install.js` tests the packed package.

use std::{fs, path::Path};

use walkdir::WalkDir;

use crate::project::{BINARY, CommandOutput, Project};

/// Copies the repository's directory `source` into `project`.
fn copy_directory(project: &Project, source: &str, destination: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    for file in WalkDir::new(&source).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let path = Path::new(destination).join(file.path().strip_prefix(&source).unwrap());
        project.write(path.to_str().unwrap(), &fs::read_to_string(file.path()).unwrap());
    }
}

fn build_project() -> Project {
    let project = Project::new(&[]);
    copy_directory(&project, "sim/tests/fixtures/javascript", ".");
    install_npm_package(&project);
    project
}

pub fn install_npm_package(project: &Project) {
    copy_directory(project, "npm", "node_modules/dsh-sim");
    let platform = run_node(project, &["--print", "process.platform + '-' + process.arch"]).stdout;
    let directory = project.path(format!("node_modules/dsh-sim-{}", platform.trim()));
    fs::create_dir(&directory).unwrap();
    let destination = directory.join(Path::new(BINARY).file_name().unwrap());
    #[cfg(unix)]
    std::os::unix::fs::symlink(BINARY, destination).unwrap();
    #[cfg(windows)]
    fs::copy(BINARY, destination).unwrap();
}

fn run_node(project: &Project, arguments: &[&str]) -> CommandOutput {
    CommandOutput::capture(project.build_program_command("node").args(arguments))
}

#[test]
fn node_test_file_passes() {
    let output = run_node(&build_project(), &["--test", "--test-reporter=tap", "test/api.node.ts"]).assert_exit_code(0);
    assert!(output.stdout.contains("# pass 7"), "{}", output.stdout);
}

#[test]
fn launcher_forwards_arguments_output_and_exit_code() {
    let project = build_project();
    let arguments = ["node_modules/dsh-sim/launch.cjs", "run", "no such.yaml"];
    assert!(run_node(&project, &arguments).assert_exit_code(2).stderr.starts_with("error: cannot read no such.yaml"));
}

#[cfg(target_os = "linux")]
#[rstest::rstest]
#[case::abort("controller.abort(); await pending.catch(() => {})")]
#[case::exit("process.exit()")]
fn endless_real_run_leaves_no_process_or_directory(#[case] stop_statement: &str) {
    let project = build_project();
    project.write("endless.mjs", "export function apply() { for (;;); }");
    project.write("temp/.keep", "");
    let script = format!(
        "import {{ readdirSync }} from 'node:fs'
        import {{ setTimeout }} from 'node:timers/promises'
        import {{ runScenario }} from 'dsh-sim'
        process.env.TMPDIR = process.cwd() + '/temp'
        const controller = new AbortController()
        const options = {{ dsh: process.argv[2], signal: controller.signal, timeoutSeconds: 3600 }}
        const pending = runScenario({{ plugins: ['./endless.mjs'], steps: [{{ wait: '1s' }}] }}, options)
        while (readdirSync('temp').length < 2) await setTimeout(10)
        {stop_statement}"
    );
    project.write("main.js", &script);
    run_node(&project, &["main.js", crate::pinned::get_pinned_directory().to_str().unwrap()]).assert_exit_code(0);

    let root = project.path("").canonicalize().unwrap();
    let is_in_project =
        |process: fs::DirEntry| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&root));
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while fs::read_dir("/proc").unwrap().flatten().any(is_in_project) {
        assert!(std::time::Instant::now() < deadline, "a process is still running in the project");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(fs::read_dir(project.path("temp")).unwrap().count(), 1);
}

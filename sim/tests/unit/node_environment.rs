//! The environment variables that Node reads, and the simulator's own limits.

use rstest::rstest;

use super::{
    engine_only,
    modules::{PluginDirectory, format_run_output},
};
use crate::scenario::{Platform, Scenario};

fn run_code(scenario: &Scenario, code: &str) -> String {
    let plugin_directory = PluginDirectory::with_files(&[("index.mjs", code)]);
    format_run_output(engine_only::run_module_in(scenario, &plugin_directory.get_plugin_path().join("index.mjs")))
}

#[rstest]
#[case("", "0 1/1/2026, 12:00:00 AM")]
#[case("TZ: 'Asia/Shanghai', LANG: 'zh_CN.UTF-8'", "8 2026/1/1 08:00:00")]
#[case("LC_ALL: 'en_GB.UTF-8', LANG: 'zh_CN.UTF-8'", "0 01/01/2026, 00:00:00")]
#[case("TZ: 'CST-8'", "unsupported: TZ=CST-8, which is not the name of a time zone at index.mjs:1")]
fn environment_selects_time_zone_and_locale(#[case] variables: &str, #[case] expected: &str) {
    let code = format!(
        "Object.assign(process.env, {{ {variables} }}); console.log(new Date().getHours(), new Date().toLocaleString())"
    );
    assert_eq!(run_code(&Scenario::default(), &code), expected);
}

#[rstest]
fn null_device_discards_writes(#[values(Platform::Linux, Platform::Win32)] platform: Platform) {
    let code = "import fs from 'fs'; import os from 'os'
        fs.writeFileSync(os.devNull, 'a'); console.log(fs.readFileSync(os.devNull).length)
        try { fs.unlinkSync(os.devNull) } catch (error) { console.log(error.code) }";
    assert_eq!(run_code(&Scenario { platform, ..Scenario::default() }, code), "0\nEACCES");
}

#[rstest]
#[case("Math.max(...Array(70000))")]
#[case("2n ** 1100000n")]
#[case("new RegExp('(a)'.repeat(300))")]
fn engine_limit_is_unsupported(#[case] code: &str) {
    let summary = run_code(&Scenario::default(), code);
    assert!(summary.starts_with("unsupported: code that exceeds a limit of the engine"), "{summary}");
}

#[rstest]
#[case::lines("'\\n'", "written")]
#[case::one_line("''", "unsupported: more than 64 MiB of unread input for a child process at index.mjs:3")]
fn unread_input_of_a_child_is_limited(#[case] separator: &str, #[case] expected: &str) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("s.yaml");
    std::fs::write(&file, "programs: {server: {mcp: {tools: {}}}}\nsteps: [wait: 1s]").unwrap();
    let code = format!(
        "import {{ spawn }} from 'child_process'; const {{ stdin }} = spawn('server'), chunk = Buffer.alloc(2 ** 20, 32)
        await new Promise((resolve) => setTimeout(resolve, 100))
        for (let count = 0; count < ({separator} ? 2 : 70); count++) stdin.write(chunk), stdin.write({separator})
        console.log('written')"
    );
    assert_eq!(run_code(&crate::scenario::load(&file).unwrap(), &code), expected);
}

//! A random scenario's files and programs, and the model's calls on them.

use serde_json::{Map, Value, json};

use super::{format_duration, rng::Rng};
use crate::hosts::HostVersion::{V021, V023};

/// The names under which the probe registers tools.
pub(super) const PROBE_TOOLS: [&str; 3] = ["alpha", "beta", "gamma"];
pub(super) const STUB_PROGRAM_NAMES: [&str; 4] = ["quick", "stubborn", "server", "missing"];
pub(super) const STUB_SHELL_COMMANDS: [&str; 6] = ["echo", "fail", "quiet", "stall", "flood", "touch"];

pub(super) fn generate_files(rng: &Rng) -> Value {
    let mut files = json!({
        "app/notes.txt": "old text\nneedle one\nold again\n",
        "app/src/main.js": "const needle = 1\n// Needle 中文\n",
        "app/src/deep/util.ts": "export const old = 'needle'",
        "app/crlf.txt": "needle\r\nold\r\n",
        "app/empty.txt": "",
        "app/binary.dat": "needle\u{0}old",
        "app/.hidden/secret.txt": "needle hidden\n",
        "app/.git/HEAD": "needle in git\n",
        "app/.gitignore": "build/\n*.log\n",
        "app/build/out.js": "needle built\n",
        "app/link.txt": {"symlink": "app/notes.txt"},
        "lib/notes.txt": "needle of lib\n",
    });
    if rng.sample_probability_percent(50) {
        files["app/big.txt"] = json!({"repeat": "needle {n}\n", "times": rng.choose(&[240, 251, 300, 2100])});
    }
    if rng.sample_probability_percent(15) {
        files["app/wide.txt"] = json!({"repeat": "wide 中{n} ", "times": rng.choose(&[150, 400])});
    }
    for number in (0..rng.choose(&[0, 0, 0, 0, 0, 0, 0, 100, 104])).map(|number| format!("app/many/{number}.md")) {
        files[number] = "old\n".into();
    }
    files
}

pub(super) fn generate_programs(rng: &Rng) -> Value {
    let generate_duration = || format_duration(rng.choose(&[0, 3, 10, 25]));
    json!({
        "quick": {"takes": generate_duration(), "stdout": "{args}: {env.PLAIN} {env.MY_TOKEN} {env.EXTRA}\n", "stderr": "é warning\n", "exit": rng.choose(&[0, 3])},
        "stubborn": {"takes": generate_duration(), "stdout": "up\n", "hang": true, "ignores": rng.choose(&[&["sigterm"][..], &[]])},
        "server": {"takes": generate_duration(), "chunk": rng.choose(&[7, 4096]), "mcp": {"tools": {"find": {"reply": "found {input}"}}}},
    })
}

pub(super) fn generate_shell_stubs(rng: &Rng) -> Value {
    let generate_duration = || format_duration(rng.choose(&[2, 10, 30]));
    json!({
        "echo": {"takes": generate_duration(), "stdout": rng.choose(&["in {cwd}\n", "no newline", "{env.PLAIN} {env.MY_TOKEN} {env.NO_COLOR} {env.DSH_SESSION_ID}"])},
        "fail": {"takes": generate_duration(), "stdout": rng.choose(&["", "partial"]), "stderr": "broken\n", "exit": rng.choose(&[1, 127])},
        "quiet": {"takes": generate_duration()},
        "stall": {"stdout": "started\n", "hang": true, "ignores": rng.choose(&[&["sigterm"][..], &[]])},
        "flood": {"takes": generate_duration(), "stdout": {"repeat": "line {n}\n", "times": rng.choose(&[5500, 8000])}},
        "touch": {"takes": generate_duration(), "write": {"notes.txt": "needle from the shell\n"}},
    })
}

pub(super) fn generate_call(rng: &Rng) -> Value {
    let (tool, mut arguments) = match rng.random_range(1..=20) {
        _ if rng.host == V021 && rng.sample_probability_percent(3) => {
            ("working_directory", insert_with_probability(rng, 70, json!({}), "cd", choose_directory(rng)))
        }
        _ if rng.sample_probability_since_version(V023, 6) => ("apply_patch", json!({"input": generate_patch(rng)})),
        1..=7 => (rng.choose(&PROBE_TOOLS), json!({"n": rng.random_range(1..=4)})),
        8..=11 => ("grep", generate_grep_arguments(rng)),
        12..=13 => ("glob", generate_glob_arguments(rng)),
        14..=16 => ("read", generate_read_arguments(rng)),
        17 => (
            "write",
            json!({"file_path": generate_file_path(rng), "content": rng.choose(&["new needle\n", "", "a\r\nb"])}),
        ),
        18 => ("edit", generate_edit_arguments(rng)),
        19 => ("bash", generate_bash_arguments(rng)),
        _ => rng.choose(&[
            ("bash", generate_bash_arguments(rng)),
            ("edit", generate_edit_arguments(rng)),
            ("unknown", json!({})),
        ]),
    };
    if let Some(members) =
        arguments.as_object_mut().filter(|members| !members.is_empty() && rng.sample_probability_percent(5))
    {
        let name = rng.choose(&members.keys().cloned().collect::<Vec<_>>());
        match rng.choose(&[None, Some(json!(-1)), Some(json!("")), Some(json!(null)), Some(json!(1.5))]) {
            Some(invalid_value) => members.insert(name, invalid_value),
            None => members.shift_remove(&name),
        };
    }
    Value::Object(Map::from_iter([(tool.into(), arguments)]))
}

/// Adds the member in `percent` of cases.
fn insert_with_probability(rng: &Rng, percent: u64, mut object: Value, name: &str, value: impl Into<Value>) -> Value {
    if rng.sample_probability_percent(percent) {
        object[name] = value.into();
    }
    object
}

fn generate_file_path(rng: &Rng) -> &'static str {
    const EDGE_CASE_PATHS: [&str; 13] = [
        "src/main.js",
        "crlf.txt",
        "empty.txt",
        "binary.dat",
        "link.txt",
        "big.txt",
        "wide.txt",
        "src",
        "new/file.txt",
        "notes.txt/under",
        "/ws/app/../lib/notes.txt",
        "/ws/app/notes.txt",
        "./src/../notes.txt",
    ];
    if rng.sample_probability_percent(45) { "notes.txt" } else { rng.choose(&EDGE_CASE_PATHS) }
}

pub(super) fn choose_directory(rng: &Rng) -> &'static str {
    rng.choose(&["src", "src", "/ws/app/src", "/ws/app", "/ws/lib", ".", "absent", "notes.txt"])
}

fn generate_patch(rng: &Rng) -> String {
    let generate_hunk = || {
        rng.choose(&[
            "@@\n-old text\n+new text\n",
            "@@\n-old text\n+new text\n needle one\n@@\n-old again\n",
            "@@ needle one\n-old again\n+new again\n*** End of File\n",
            "@@\n+appended\n",
            "@@\n+appended\n",
            "-  old\n+new\n",
            "@@ absent\n-old\n",
            "@@\n",
            "no prefix\n",
        ])
    };
    let generate_patch_operation = || {
        let path = generate_file_path(rng);
        match rng.random_range(1..=10) {
            1..=2 => format!("*** Add File: {path}\n+added needle\n"),
            3 => format!("*** Delete File: {path}\n"),
            4 => format!("*** Update File: {path}\n*** Move to: {}\n{}", generate_file_path(rng), generate_hunk()),
            _ => format!("*** Update File: {path}\n{}", generate_hunk()),
        }
    };
    let operation_count = rng.choose(&[0, 1, 1, 1, 1, 2, 2, 3]);
    let operations = rng.generate_list(operation_count..=operation_count, generate_patch_operation).concat();
    format!("*** Begin Patch\n{operations}{}", if rng.sample_probability_percent(95) { "*** End Patch" } else { "" })
}

fn generate_grep_arguments(rng: &Rng) -> Value {
    let patterns =
        ["needle", "needle", "needle", "old", "(?i)NEEDLE", r"^\w+ 1$", "wide", "nothing", "中", "(", "a\nb", "-x"];
    let path = rng.choose(&[
        ".",
        "src",
        "big.txt",
        "notes.txt",
        "binary.dat",
        "build",
        ".hidden",
        "absent",
        "/ws/lib",
        "link.txt",
    ]);
    let include = rng.choose(&["*.txt", "*.{js,ts}", "src/**", "*.js,*.ts", "!*.txt", "["]);
    let arguments = insert_with_probability(rng, 30, json!({"pattern": rng.choose(&patterns)}), "path", path);
    insert_with_probability(rng, 20, arguments, "include", include)
}

fn generate_glob_arguments(rng: &Rng) -> Value {
    let patterns = ["*", "*.txt", "**/*.js", "*.md", "src/*", "**/*.{ts,js}", "*.none", "[", "secret.*"];
    insert_with_probability(
        rng,
        30,
        json!({"pattern": rng.choose(&patterns)}),
        "path",
        rng.choose(&["src", "many", "absent", "notes.txt", "/ws/lib"]),
    )
}

fn generate_read_arguments(rng: &Rng) -> Value {
    let arguments = insert_with_probability(
        rng,
        25,
        json!({"file_path": generate_file_path(rng)}),
        "offset",
        rng.choose(&[0, 1, 2, 4, 250]),
    );
    insert_with_probability(rng, 25, arguments, "limit", rng.choose(&[0, 1, 2, 2001]))
}

fn generate_edit_arguments(rng: &Rng) -> Value {
    let (old, new) =
        (rng.choose(&["old", "old text", "needle", "absent", "one\nold"]), rng.choose(&["new", "old", "", "$& $1"]));
    insert_with_probability(
        rng,
        30,
        json!({"file_path": generate_file_path(rng), "old_string": old, "new_string": new}),
        "replace_all",
        true,
    )
}

fn generate_bash_arguments(rng: &Rng) -> Value {
    let arguments = json!({"command": rng.choose(&STUB_SHELL_COMMANDS), "description": "run it"});
    let arguments = insert_with_probability(rng, 40, arguments, "timeoutMs", rng.choose(&[7, 50]));
    insert_with_probability(rng, 15, arguments, "workdir", rng.choose(&["src", "/ws/lib", "absent", "notes.txt"]))
}

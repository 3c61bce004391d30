//! The `.out` files in `fixtures/like-node/` are what the real Node prints. `RECORD=1` records them again.

use std::{env, fs, path::PathBuf, process::Command};

use rstest::rstest;

#[rstest]
fn node_prints_what_was_recorded(#[files("sim/tests/fixtures/like-node/*.js")] script: PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let mut node = Command::new("node");
    node.arg(&script)
        .current_dir(&directory)
        .envs([("TZ", "UTC"), ("LC_ALL", "en_US.UTF-8")])
        .env_remove("FORCE_COLOR");
    let output = node.env("TMPDIR", directory.path()).output().expect("these tests need Node on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let recording = script.with_extension("out");
    if env::var_os("RECORD").is_some() {
        fs::write(&recording, &output.stdout).unwrap();
    }
    assert_eq!(String::from_utf8_lossy(&output.stdout), fs::read_to_string(recording).unwrap());
}

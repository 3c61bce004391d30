//! `fixtures/like-node/subprocess.out` is what the real `dsh-subprocess-local` makes its plugin print.

use std::process::Command;

use crate::pinned::get_pinned_directory;

#[test]
fn the_real_service_prints_what_was_recorded() {
    let (packages, temp_directory) = (get_pinned_directory(), tempfile::tempdir().unwrap());
    let mut node = Command::new("node");
    node.arg("sim/tests/fixtures/like-node/shared/real-subprocess.js")
        .arg(packages)
        .env("TMPDIR", temp_directory.path());
    let output = node.output().expect("these tests need Node on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), include_str!("../fixtures/like-node/subprocess.out"));
}

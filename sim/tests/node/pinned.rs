//! Locates the pinned DSH packages, for the tests and the benchmarks.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

/// Returns the directory that has their `node_modules`, as `dsh-sim install` prints it.
pub fn get_pinned_directory() -> PathBuf {
    let output = Command::new(env!("CARGO_BIN_EXE_dsh-sim")).arg("install").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    let (_, directory) = stdout.trim_end().split_once(" installed in ").expect(&stdout);
    Path::new(directory).canonicalize().unwrap()
}

//! Rebuilds the crate when a file is added to the embedded driver directory, which `include_dir!` does not detect.

fn main() {
    println!("cargo::rerun-if-changed=sim/real/driver");
}

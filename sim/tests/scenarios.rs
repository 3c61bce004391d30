//! Each file in `scenarios/`, as a test of its own.

fn main() -> std::process::ExitCode {
    dsh_sim::harness::main("scenarios")
}

//! The `dsh-sim` command.

/// A run makes mostly small allocations, for which mimalloc costs about half as much as the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    dsh_sim::run_cli()
}

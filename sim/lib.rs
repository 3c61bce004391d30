//! A deterministic simulator for testing DeepSeek Harness plugins.
//!
//! [`harness::main`] makes a directory of scenarios into named tests, and [`harness::test`] runs one file from a test
//! of your own. To inspect a run, load or build a [`scenario::Scenario`] and simulate it:
//!
//! ```
//! use dsh_sim::{run, scenario, verdict};
//!
//! let yaml = "steps: [{open: {session: a}}, {turn: {say: hello}}, {expect: {ended: completed}}]";
//! let scenario = scenario::parse(yaml, "hello.yaml".as_ref())?;
//! for &host in &scenario.hosts {
//!     let trace = run::on_large_stack(|| run::simulate(&scenario, host, 0));
//!     assert!(trace.to_string().contains(r#"user "hello""#));
//!     assert_eq!(verdict::judge(&scenario, host, &trace).status(), verdict::Status::Passed);
//! }
//! # Ok::<(), scenario::Error>(())
//! ```

mod backend;
mod check;
mod cli;
mod conform;
#[expect(unsafe_code, reason = "the FFI to QuickJS")]
mod engine;
mod explore;
pub mod harness;
mod hosts;
mod loader;
mod model;
mod node;
mod real;
mod report;
mod runner;
pub mod scenario;
#[cfg(test)]
#[path = "tests/unit/mod.rs"]
mod tests;
pub mod trace;
pub mod verdict;
mod world;

/// The entry point of the `dsh-sim` binary. It is not part of the API.
#[doc(hidden)]
pub use cli::main as run_cli;

/// Runs a scenario on the model.
pub mod run {
    pub use crate::runner::{on_large_stack, simulate};
}

/// DSH versions and version ranges.
pub mod version {
    pub use crate::hosts::{DshVersion, HostId, HostRange, HostRangeError, HostVersion};
}

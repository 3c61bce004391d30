//! Runs scenarios and collects their verdicts, in this process or in worker processes under a watchdog.

mod backend;
mod case;
mod default_hosts;
mod discover;
mod failure_context;
mod file;
mod guard;
mod persistent_pool;
mod pool;
mod results;
mod self_test;
mod shard;
mod trace_text;
mod worker;

pub use backend::{BackendSpec, is_reported_as_not_run, select_backends};
pub use case::{Case, RenderedTrace, Run};
pub use default_hosts::DefaultHosts;
pub use discover::{discover_scenarios, find_orphan_snapshots};
pub use failure_context::FailureContext;
pub use file::{FileJob, FileResult, RunOptions};
pub use guard::{on_large_stack, simulate};
pub use persistent_pool::PersistentPool;
pub use pool::{Job, Runner, Workers, block_on};
pub use results::Results;
pub use shard::Shard;
pub use worker::{WORKER_ARGUMENT, serve};

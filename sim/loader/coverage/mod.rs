//! Line, branch and function coverage of the plugins' own files.
//!
//! `sites` decides what is counted. The model counts with inserted code, and a real DSH with V8's block coverage. Both
//! give [`Counts`], which workers send to the parent, and which [`Coverage`] maps to source files.

mod counters;
mod counts;
mod instrument;
mod sites;
mod sources;
mod v8;

pub use counters::record_counters;
pub(super) use counters::{compile_instrumented, get_original_column};
pub use counts::{
    Counts, is_measuring_coverage, list_measured_scripts, measure_coverage_if, reaches_new_code, record_counts,
};
pub(super) use instrument::InstrumentedScript;
pub use sources::{Coverage, FileCoverage, Ratio, UnreachedRange};
pub use v8::V8Function;
pub(super) use v8::record_v8_coverage;

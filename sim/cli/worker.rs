//! The jobs that a worker process can be started for.

use super::{CliResult, ExitStatus, api::ApiJob};
use crate::{
    check::{CheckJob, ScaffoldJob},
    conform::ModelJob,
    explore::{ShrinkJob, VariationJob},
    runner::{FileJob, Job, serve},
};

pub(super) fn execute(job: &str) -> CliResult {
    match job {
        FileJob::NAME => serve::<Vec<FileJob>>()?,
        CheckJob::NAME => serve::<CheckJob>()?,
        ScaffoldJob::NAME => serve::<ScaffoldJob>()?,
        VariationJob::NAME => serve::<VariationJob>()?,
        ShrinkJob::NAME => serve::<ShrinkJob>()?,
        ModelJob::NAME => serve::<ModelJob>()?,
        ApiJob::NAME => serve::<ApiJob>()?,
        _ => return Err(format!("there is no job called `{job}`").into()),
    }
    Ok(ExitStatus::Passed)
}

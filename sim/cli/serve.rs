//! `dsh-sim serve`: the server of the JavaScript API. It exits at the end of standard input.
//!
//! An input line is `ID REQUEST`, where `ID` is an integer and `REQUEST` is an [`ApiJob`] as JSON. `ID` alone cancels
//! that request. Requests run concurrently, and each that is not cancelled gets one output line: `{"id", "result"}` or
//! `{"id", "error"}`.

use std::{
    env,
    io::{self, Write},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rustc_hash::FxHashMap;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::oneshot,
};

use super::{CliResult, ExitStatus, SharedOptions, api::ApiJob};
use crate::runner::{PersistentPool, block_on};

pub(super) fn execute() -> CliResult {
    let pool = PersistentPool::new(env::current_exe()?, SharedOptions::default().get_job_count());
    block_on(async { serve_requests(&pool).await.and(pool.shut_down().await) })?;
    Ok(ExitStatus::Passed)
}

async fn serve_requests(pool: &PersistentPool<ApiJob>) -> io::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    // Dropping a sender cancels its request.
    let (mut cancellation_senders, mut responses) = (FxHashMap::default(), FuturesUnordered::new());
    let result = async {
        loop {
            tokio::select! {
                line = lines.next_line() => {
                    let Some(line) = line? else { return Ok(()) };
                    let (id, request) = line.split_once(' ').unwrap_or((&line, ""));
                    let id: u64 = id.parse().map_err(|_| io::Error::other("expected a line of the form `ID REQUEST`"))?;
                    if request.is_empty() {
                        cancellation_senders.remove(&id);
                        continue;
                    }
                    let (sender, cancellation) = oneshot::channel();
                    cancellation_senders.insert(id, sender);
                    responses.push(respond(pool, id, serde_json::from_str(request), cancellation));
                }
                Some((id, response)) = responses.next() => {
                    cancellation_senders.remove(&id);
                    response.iter().try_for_each(|line| io::stdout().write_all(line.as_bytes()))?;
                }
            }
        }
    };
    let result = result.await;
    drop(cancellation_senders);
    responses.count().await;
    result
}

/// Returns `id` and the output line, unless the request was cancelled.
async fn respond(
    pool: &PersistentPool<ApiJob>,
    id: u64,
    job: serde_json::Result<ApiJob>,
    cancellation: oneshot::Receiver<()>,
) -> (u64, Option<String>) {
    let output = match job {
        Ok(job) => pool
            .run_job(&job, job.get_watchdog_timeout(), cancellation)
            .await
            .unwrap_or_else(|error| Some(Err(error.to_string()))),
        Err(error) => Some(Err(format!("invalid argument: {error}"))),
    };
    let format_line = |output| match output {
        Ok(result) => format!("{{\"id\":{id},\"result\":{result}}}\n"),
        Err::<String, String>(error) => format!("{}\n", json!({"id": id, "error": error})),
    };
    (id, output.map(format_line))
}

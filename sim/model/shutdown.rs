//! The end of a process of DSH, in a `restart` step.

use std::pin::pin;

use futures_util::future::{Either, join, select};

use super::{
    agent,
    kernel::{has_feature, withdraw_host_services},
    rows::Rows,
};
use crate::{
    backend::SHUTDOWN_TIMEOUT_MS,
    engine::{JsResult, Value, get_world, require},
    hosts::Feature,
    node,
    world::{Phase, Signal},
};

/// Does what DSH does on `SIGTERM`: it disposes all rows, and exits when they are done or after a timeout.
pub async fn stop_gracefully(rows: &Rows<'_>) -> JsResult<()> {
    let emit = |args: &[Value]| require("node:process")?.invoke("emit", args).map(drop);
    emit(&["SIGTERM".into(), "SIGTERM".into()])?;
    let dispose_rows = async {
        if has_feature(Feature::DependentsUnloadFirst) {
            rows.dispose_all().await;
            return dispose_agents().await;
        }
        withdraw_host_services();
        let dispose_agents_later = async {
            get_world().clock.sleep(0, Phase::Drained).await;
            dispose_agents().await;
        };
        join(rows.dispose_all(), dispose_agents_later).await;
    };
    let timeout = get_world().clock.sleep(SHUTDOWN_TIMEOUT_MS, Phase::Io);
    if let Either::Right(_) = select(pin!(dispose_rows), timeout).await {
        agent::store_all_agents();
    }
    emit(&["exit".into(), 0.into()])?;
    end_process();
    Ok(())
}

/// Does what `SIGKILL` does, just after DSH has written the logs.
pub fn stop_abruptly() {
    agent::store_all_agents();
    end_process();
}

/// The logs are closed just after the inboxes are cleared, so they lack the end of a turn that this cancels.
async fn dispose_agents() {
    agent::clear_inboxes();
    agent::store_all_agents();
    agent::dispose_all().await;
}

fn end_process() {
    node::interrupt_writes();
    get_world().list_live_processes().iter().for_each(|process| process.send_signal(Signal::KILL));
}

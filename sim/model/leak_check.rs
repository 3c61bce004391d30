//! The leak check, which runs after every plugin is unloaded, or after one has failed to load.

use indexmap::IndexMap;

use super::{kernel, tools};
use crate::{
    backend::{CLEANUP_GRACE_MS, TIMER_REARM_LEAK_THRESHOLD, TIMER_REARM_SAMPLE_COUNT, TIMER_REARM_SAMPLE_INTERVAL_MS},
    engine::{JsResult, get_engine, get_world, handles, run_callback, timers},
    node,
    trace::{Attribution, Observation},
    world::Phase,
};

fn list_leaks() -> JsResult<Vec<(Attribution, Observation)>> {
    let mut leaks = timers::list_leaked_timers();
    let processes = get_world().list_live_processes();
    leaks.extend(processes.into_iter().filter(|process| process.attribution.plugin.is_some()).map(|process| {
        let observation = Observation::ProcessLeft {
            program: process.program.clone(),
            cwd: process.cwd.clone(),
            is_exit_awaited: process.is_exit_awaited.get(),
            has_open_input: process.has_open_input.get(),
        };
        (process.attribution.clone(), observation)
    }));
    leaks.extend(handles::list_leaked_handles());
    for (attribution, what) in kernel::find_leaked_registrations() {
        leaks.push((attribution, Observation::RegistrationLeft { what }));
    }
    for (attribution, what) in [tools::find_leaked_patches()?, kernel::find_leaked_patches()?].concat() {
        leaks.push((attribution, Observation::PatchLeft { what }));
    }
    leaks.extend(node::leaks::list_leaks(&Attribution { site: None, ..kernel::get_last_plugin() })?);
    Ok(leaks)
}

/// Returns whether a timer is among the leaks.
pub fn record_leaks() -> JsResult<bool> {
    let leaks = list_leaks()?;
    let has_timer_leak = leaks
        .iter()
        .any(|(_, leak)| matches!(leak, Observation::TimerLeft { repeats, unref, .. } if *repeats || !unref));
    leaks.into_iter().for_each(|(attribution, leak)| get_world().record_observation(attribution, leak));
    Ok(has_timer_leak)
}

/// If a plugin has failed to load, records what it leaked and ends the run.
pub async fn stop_after_load_failure() {
    let Some(plugin) = kernel::get_failed_plugin() else { return };
    let world = get_world();
    world.clock.sleep(CLEANUP_GRACE_MS, Phase::Script).await;
    run_callback(|| {
        let leaks = list_leaks()?.into_iter().filter(|(attribution, leak)| {
            // The failed row itself stays mounted.
            let is_row_registration =
                attribution.site.is_none() && matches!(leak, Observation::RegistrationLeft { .. });
            attribution.plugin.as_ref() == Some(&plugin) && !is_row_registration
        });
        if !get_engine().is_halted() {
            world.recorder.reopen();
            leaks.for_each(|(attribution, leak)| world.record_observation(attribution, leak));
        }
        Ok(())
    });
    get_engine().halt();
}

/// Fires the pending timeouts repeatedly, and records each line that sets a new one in nearly every round.
pub async fn record_rearming_timers() {
    let (mut sightings, mut was_idle) = (IndexMap::<_, (u32, _, u32)>::new(), false);
    for round in 1..=TIMER_REARM_SAMPLE_COUNT {
        let mut pending = timers::list_leaked_timers();
        pending.retain(|(attribution, _)| attribution.plugin.is_some());
        if std::mem::replace(&mut was_idle, pending.is_empty()) && was_idle {
            return;
        }
        for (attribution, timer) in pending {
            let Observation::TimerLeft { delay, .. } = timer else { continue };
            let (count, _, last_round) = sightings.entry(attribution).or_insert((0, delay, 0));
            *count += u32::from(std::mem::replace(last_round, round) != round);
        }
        timers::fire_pending_timers().await;
        get_world().clock.sleep(TIMER_REARM_SAMPLE_INTERVAL_MS, Phase::Script).await;
    }
    for (attribution, (_, delay, _)) in
        sightings.into_iter().filter(|(_, (count, ..))| *count >= TIMER_REARM_LEAK_THRESHOLD)
    {
        get_world().record_observation(attribution, Observation::TimerRearmed { delay });
    }
}

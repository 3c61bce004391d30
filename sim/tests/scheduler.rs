//! The scheduler's guarantees, over random replies.

use std::{collections::BTreeSet, path::Path};

use dsh_sim::{
    run::{on_large_stack, simulate},
    scenario::parse,
    trace::{Event, Trace},
    version::HostVersion,
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    test_runner::{Config, RngSeed},
};

#[derive(Clone, Debug)]
struct ToolCall {
    is_parallel: bool,
    takes: u64,
    fails: bool,
}

fn generate_call() -> impl Strategy<Value = ToolCall> {
    (prop::bool::weighted(0.8), 0..40_u64, prop::bool::weighted(0.2)).prop_map(|(is_parallel, takes, fails)| ToolCall {
        is_parallel,
        takes,
        fails,
    })
}

fn simulate_calls(calls: &[ToolCall], max_parallel: usize, cancel_at: Option<u64>, host: HostVersion) -> Trace {
    let call = |ToolCall { is_parallel, takes, fails }: &ToolCall| {
        format!("work: {{safe: {is_parallel}, ms: {takes}, fails: {fails}}}")
    };
    let calls = calls.iter().map(call).collect::<Vec<_>>().join(", ");
    let cancel = cancel_at.map(|time| format!("wait: {time}ms, cancel: a")).unwrap_or_else(|| "wait: 0ms".into());
    let text = format!(
        "plugins: [./work.js]
settings: {{maxParallelToolCalls: {max_parallel}}}
steps:
  - open: {{session: a}}
  - together: [[turn: {{calls: [{calls}]}}], [{cancel}]]
"
    );
    let scenario =
        parse(&text, &Path::new(env!("CARGO_MANIFEST_DIR")).join("sim/tests/fixtures/hosts/work.yaml")).unwrap();
    on_large_stack(|| simulate(&scenario, host, 0))
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn calls_respect_order_concurrency_limit_and_barriers(
        calls in vec(generate_call(), 1..30),
        max_parallel in 1..8_usize,
        cancel_at in option::weighted(0.3, 0..200_u64),
        host in prop::sample::select(HostVersion::ALL.to_vec()),
    ) {
        let is_parallel = |call: u32| calls[call as usize - 1].is_parallel;
        let (mut called, mut committed, mut running) = (0, 0, BTreeSet::new());
        let (mut now, mut is_cancelled, mut last_exclusive) = (0, false, 0);
        for entry in simulate_calls(&calls, max_parallel, cancel_at, host).entries {
            // Time passes only once nothing more may start.
            if entry.at > now && !is_cancelled && (called as usize) < calls.len() {
                let is_blocked = !is_parallel(called + 1) || last_exclusive > committed || running.len() == max_parallel;
                prop_assert!(is_blocked && !running.is_empty(), "call {} was left waiting at {now}ms", called + 1);
            }
            now = entry.at;
            match entry.event {
                Event::Cancelled { .. } => is_cancelled = true,
                Event::Called { call, .. } => {
                    called += 1;
                    prop_assert_eq!(call, called);
                }
                Event::Dispatched { call, .. } => {
                    prop_assert!(!is_cancelled && last_exclusive <= committed);
                    if !is_parallel(call) {
                        prop_assert_eq!(committed, call - 1);
                        last_exclusive = call;
                    }
                    running.insert(call);
                    prop_assert!(running.len() <= max_parallel);
                }
                Event::Settled { call, .. } => prop_assert!(running.remove(&call)),
                Event::Result { call, is_error, .. } => {
                    committed += 1;
                    prop_assert!(call == committed && !running.contains(&call));
                    prop_assert_eq!(is_error, is_cancelled || calls[call as usize - 1].fails);
                }
                _ => {}
            }
        }
        prop_assert_eq!((called as usize, committed as usize), (calls.len(), calls.len()));
    }
}

//! The number of microtasks that each host takes in the parts of the agent loop where hosts differ.
//!
//! `microtasks.yaml` and `preset-mount.yaml` in `sim/tests/fixtures/conform/scenarios/loop` measure them on a real DSH.

use super::HostVersion;

#[derive(Clone, Copy)]
pub struct MicrotaskCounts {
    /// Resolving a model through its adapter.
    pub resolve_model: u32,
    /// Finding a preset and checking its rows. `None` if the host reads it from the disk.
    pub resolve_preset: Option<u32>,
    /// From the log entry of a preset switch until the promise of `agentPresets.select` is resolved.
    pub resolve_selection: u32,
    /// From the call of `agents.create` until the agent exists.
    pub create_session: u32,
    /// From then until `session/created`, on a host that emits it before `setup`.
    pub flush_session: u32,
    /// From the await of `setup` until the agent is listed.
    pub publish_agent: u32,
    /// From the last `agent/created` listener until a disposal can proceed.
    pub end_publication: u32,
    /// From then until queued input can start a turn.
    pub end_creation: u32,
    /// From then until the promise of `agents.create` is resolved.
    pub resolve_creation: u32,
    /// From the disposal of the agent's fiber until `agent/disposed`.
    pub close_session: u32,
    /// From then until the promise of `dispose` is resolved.
    pub resolve_disposal: u32,
}

const COUNTS_0_1_0: MicrotaskCounts = MicrotaskCounts {
    resolve_model: 4,
    resolve_preset: None,
    resolve_selection: 0,
    create_session: 0,
    flush_session: 0,
    publish_agent: 2,
    end_publication: 0,
    end_creation: 0,
    resolve_creation: 2,
    close_session: 6,
    resolve_disposal: 0,
};
const COUNTS_0_2_1: MicrotaskCounts = MicrotaskCounts {
    resolve_model: 3,
    resolve_preset: Some(8),
    resolve_selection: 3,
    create_session: 1,
    publish_agent: 3,
    end_publication: 2,
    end_creation: 3,
    resolve_creation: 5,
    close_session: 7,
    resolve_disposal: 7,
    ..COUNTS_0_1_0
};
const COUNTS_0_2_3: MicrotaskCounts = MicrotaskCounts {
    resolve_preset: Some(16),
    create_session: 2,
    flush_session: 1,
    publish_agent: 2,
    end_creation: 1,
    resolve_creation: 4,
    ..COUNTS_0_2_1
};
const COUNTS_0_3_0: MicrotaskCounts = MicrotaskCounts { create_session: 3, ..COUNTS_0_2_3 };
const COUNTS_0_4_0: MicrotaskCounts = MicrotaskCounts { create_session: 6, resolve_creation: 3, ..COUNTS_0_3_0 };
const COUNTS_0_4_1: MicrotaskCounts = MicrotaskCounts { resolve_preset: Some(8), resolve_selection: 2, ..COUNTS_0_4_0 };

/// Each element holds from its host on, until the next element.
const MICROTASK_COUNTS_BY_HOST: &[(HostVersion, MicrotaskCounts)] = &[
    (HostVersion::Rc8, COUNTS_0_1_0),
    (HostVersion::V021, COUNTS_0_2_1),
    (HostVersion::V023, COUNTS_0_2_3),
    (HostVersion::V030, COUNTS_0_3_0),
    (HostVersion::V040, COUNTS_0_4_0),
    (HostVersion::V041, COUNTS_0_4_1),
];

impl HostVersion {
    pub(crate) fn get_microtask_counts(self) -> MicrotaskCounts {
        let &(_, counts) =
            MICROTASK_COUNTS_BY_HOST.iter().rfind(|(since, _)| *since <= self).expect("the first host has counts");
        counts
    }
}

//! Starts a run from an engine in which its first plugin's modules are already evaluated.
//!
//! A module is evaluated in advance only if that has no effect outside the JS heap, and depends only on the
//! [`SnapshotKey`]. The first module that does anything else, and all after it, are evaluated in each run.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use indexmap::IndexMap;

use super::{PREBUILT_OBJECTS, kernel, rows::check_compatibility};
use crate::{
    engine::{self, EngineGuard, EngineSnapshot},
    hosts::HostVersion,
    loader::{self, LoadedSources, Preload},
    scenario::{Platform, Plugin, PluginPath, Scenario},
    world::World,
};

/// Enough for one plugin on each host and two platforms.
const MAX_CACHE_ENTRY_COUNT: usize = 2 * HostVersion::ALL.len();
const MAX_CACHED_HEAP_BYTES: usize = 128 << 20;
/// The built-in modules that most runs use. Their builders read nothing of a run.
const PREBUILT_MODULES: [&str; 6] =
    ["sim:abort", "sim:fs/entries", "sim:pipes", "node:buffer", "node:string_decoder", "node:timers"];

thread_local! {
    /// The most recently used entry is first.
    static SNAPSHOT_CACHE: RefCell<VecDeque<(SnapshotKey, CacheEntry)>> = const { RefCell::new(VecDeque::new()) };
}

#[derive(PartialEq)]
struct SnapshotKey {
    host: HostVersion,
    platform: Platform,
    /// In order, since `process.env` lists its variables in order.
    env: Vec<(String, String)>,
    plugin_id: String,
    plugin_path: PluginPath,
    is_exempt: bool,
    is_instrumented: bool,
}

enum CacheEntry {
    /// One run had this key. A snapshot costs about as much as a run, so only the second takes one.
    UsedOnce,
    Ready(EngineSnapshot, LoadedSources),
    Unavailable,
}

/// Starts an engine from the snapshot for `scenario` and `host`. `None` if there is no such snapshot.
pub(super) fn start_engine(scenario: &Scenario, host: HostVersion, world: &Rc<World>) -> Option<EngineGuard> {
    let (key, plugin) = build_key(scenario, host)?;
    let entry = match remove_entry(&key) {
        Some(CacheEntry::Ready(_, sources)) if !sources.are_sources_current(&plugin.path) => CacheEntry::UsedOnce,
        Some(CacheEntry::UsedOnce) => take_snapshot(&key, plugin).unwrap_or(CacheEntry::Unavailable),
        entry => entry.unwrap_or(CacheEntry::UsedOnce),
    };
    insert_entry(key, entry);
    SNAPSHOT_CACHE.with_borrow(|cache| match &cache.front()?.1 {
        CacheEntry::Ready(snapshot, _) => Some(snapshot.start_engine(world.clone())),
        CacheEntry::UsedOnce | CacheEntry::Unavailable => None,
    })
}

/// Makes later runs like this one start without a snapshot.
pub(super) fn disable(scenario: &Scenario, host: HostVersion) {
    if let Some((key, _)) = build_key(scenario, host) {
        remove_entry(&key);
        insert_entry(key, CacheEntry::Unavailable);
    }
}

fn build_key(scenario: &Scenario, host: HostVersion) -> Option<(SnapshotKey, &Plugin)> {
    let plugin = scenario.plugins.iter().find(|plugin| plugin.loaded)?;
    let key = SnapshotKey {
        host,
        platform: scenario.platform,
        env: scenario.env.clone().into_iter().collect(),
        plugin_id: plugin.id.clone(),
        plugin_path: plugin.path.clone(),
        is_exempt: plugin.exempt,
        is_instrumented: loader::coverage::is_measuring_coverage(),
    };
    Some((key, plugin))
}

fn remove_entry(key: &SnapshotKey) -> Option<CacheEntry> {
    SNAPSHOT_CACHE.with_borrow_mut(|cache| Some(cache.remove(cache.iter().position(|(other, _)| other == key)?)?.1))
}

/// No engine may be running, since dropping a snapshot enters its context.
fn insert_entry(key: SnapshotKey, entry: CacheEntry) {
    SNAPSHOT_CACHE.with_borrow_mut(|cache| {
        cache.push_front((key, entry));
        let mut heap_bytes = 0;
        let retained_entries = cache.iter().take(MAX_CACHE_ENTRY_COUNT).take_while(|(_, entry)| {
            let fits = heap_bytes < MAX_CACHED_HEAP_BYTES;
            if let CacheEntry::Ready(snapshot, _) = entry {
                heap_bytes += snapshot.get_heap_size();
            }
            fits
        });
        let retained_count = retained_entries.count();
        cache.truncate(retained_count);
    });
}

fn take_snapshot(key: &SnapshotKey, plugin: &Plugin) -> Option<CacheEntry> {
    let scenario =
        Scenario { platform: key.platform, env: IndexMap::from_iter(key.env.clone()), ..Scenario::default() };
    let mut module_count = usize::MAX;
    loop {
        let world = Rc::new(World::new(&scenario, 0));
        let initial_usage = world.get_usage();
        let engine = loader::start_engine(world.clone(), PREBUILT_OBJECTS);
        let has_no_side_effects = || engine.can_take_snapshot() && world.get_usage() == initial_usage;
        loader::set_host(key.host);
        kernel::select_host(key.host);
        check_compatibility(plugin).ok()?;
        PREBUILT_MODULES.into_iter().try_for_each(|name| engine::require(name).map(drop)).ok()?;
        let preload = Preload::prepare(&plugin.id, &plugin.path).ok().filter(|_| has_no_side_effects())?;
        let mut module_names = preload.module_names.iter().take(module_count);
        match module_names.position(|name| !(preload.evaluate_module(name) && has_no_side_effects())) {
            Some(impure_index) => module_count = impure_index,
            None => {
                let sources = preload.finish().ok().filter(|_| has_no_side_effects())?;
                return Some(CacheEntry::Ready(engine.into_snapshot(), sources));
            }
        }
    }
}

/// The heap size of the snapshot that this thread's last run started from.
#[cfg(test)]
pub fn get_import_snapshot_size() -> Option<usize> {
    SNAPSHOT_CACHE.with_borrow(|cache| match &cache.front()?.1 {
        CacheEntry::Ready(snapshot, _) => Some(snapshot.get_heap_size()),
        CacheEntry::UsedOnce | CacheEntry::Unavailable => None,
    })
}

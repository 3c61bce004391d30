//! The watchers, files and requests that plugins have open, for the leak check and for reports of what they wait for.

use std::{cell::RefCell, rc::Rc};

use indexmap::IndexMap;

use super::{get_attribution, get_engine, get_world};
use crate::trace::{Attribution, Millis, Observation};

/// Identifies a handle. Its owner chooses the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HandleKey {
    Watcher(u32),
    File(usize),
    /// A server, a socket or a database.
    Resource(u32),
}

#[derive(Default)]
struct Handles {
    open: RefCell<IndexMap<HandleKey, (Attribution, String)>>,
    requests: RefCell<slab::Slab<(Millis, Attribution)>>,
}

/// Tracks a handle that the running plugin has opened. `what` reads like `a watcher of /path`.
pub fn track_handle(key: HandleKey, what: String) {
    let attribution = get_attribution();
    if attribution.plugin.is_some() {
        get_world().record_side_effect(&attribution);
        get_engine().state::<Handles>().open.borrow_mut().insert(key, (attribution, what));
    }
}

pub fn release_handle(key: HandleKey) {
    get_engine().state::<Handles>().open.borrow_mut().shift_remove(&key);
}

pub fn list_leaked_handles() -> Vec<(Attribution, Observation)> {
    let handles = get_engine().state::<Handles>().open.borrow().clone();
    handles.into_values().map(|(attribution, what)| (attribution, Observation::HandleLeft { what })).collect()
}

/// Lists a request as pending until it is dropped.
pub struct RequestGuard(Rc<Handles>, usize);

impl RequestGuard {
    pub fn begin() -> Self {
        let handles = get_engine().state::<Handles>();
        let request = (get_world().clock.now(), get_attribution());
        let key = handles.requests.borrow_mut().insert(request);
        Self(handles, key)
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.requests.borrow_mut().remove(self.1);
    }
}

/// Returns the line at which the plugin of `attribution` started its latest operation that is still pending, at
/// `since` or later. A process or a request takes precedence over a timer, which may only be its deadline.
pub fn find_pending_operation(attribution: &Attribution, since: Millis) -> Option<Attribution> {
    let find_latest_operation = |operations: Vec<(Millis, Attribution)>| {
        let attributed_operations = operations.into_iter().filter(|(started, operation)| {
            *started >= since && operation.plugin == attribution.plugin && operation.site.is_some()
        });
        attributed_operations.max_by_key(|(started, _)| *started).map(|(_, operation)| operation)
    };
    let mut operations: Vec<_> =
        get_engine().state::<Handles>().requests.borrow().iter().map(|(_, request)| request.clone()).collect();
    let processes = get_world().list_live_processes();
    operations.extend(processes.iter().map(|process| (process.started, process.attribution.clone())));
    find_latest_operation(operations).or_else(|| find_latest_operation(super::timers::list_pending_timeouts()))
}

//! Observes running calls for the rules: whether a call continues after an abort, and which files it writes.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{Exec, HostTool, Tool};
use crate::{
    engine::{self, AbortGuard, JsResult, Json, Signal, get_engine, get_world},
    model::{
        builtin::Builtin,
        kernel::{Waterfall, has_active_listeners},
    },
    trace::{ABORT_GRACE_MS, Attribution, Observation},
    world::{Checkpoint, Phase},
};

#[derive(Default)]
struct RunningToolBodies {
    /// Keyed by the clock checkpoint at which each body started.
    running: RefCell<BTreeMap<Checkpoint, Rc<Exec>>>,
    executing_call: RefCell<Option<Rc<Exec>>>,
}

pub(super) fn boot() {
    get_world().set_write_hook(on_plugin_write);
}

/// Reports the call unless this guard is dropped within `ABORT_GRACE_MS` of an abort.
pub(super) struct AbortOverrunGuard {
    _abort_guard: AbortGuard,
    is_alive: Rc<Cell<bool>>,
}

impl AbortOverrunGuard {
    fn watch(
        exec: &Rc<Exec>,
        signal: &Signal,
        get_pending_attribution: impl FnOnce() -> Attribution + 'static,
    ) -> Self {
        let (exec, is_alive) = (exec.clone(), Rc::new(Cell::new(true)));
        let (is_still_alive, since) = (is_alive.clone(), get_world().clock.now());
        let report = move || {
            let attribution = exec.body.borrow().clone().unwrap_or_else(get_pending_attribution);
            if is_still_alive.get() && attribution.plugin.is_some() && !exec.has_overrun_abort.replace(true) {
                get_world().record_observation(
                    engine::handles::find_pending_operation(&attribution, since).unwrap_or(attribution),
                    Observation::RanAfterAbort { tool: exec.call.name.clone(), millis: ABORT_GRACE_MS },
                );
            }
        };
        // `Phase::Script` runs last, so a body that ends exactly at the deadline is not reported.
        let abort_guard = signal.on_abort(move || {
            get_world().clock.schedule(ABORT_GRACE_MS, Phase::Script, report);
        });
        Self { _abort_guard: abort_guard, is_alive }
    }

    pub(super) fn new_for_listeners(exec: &Rc<Exec>, chain: &Waterfall) -> Option<Self> {
        let chain = Some(chain).filter(|chain| !chain.is_empty())?.clone();
        Some(Self::watch(exec, &exec.caller_signal, move || chain.get_pending_attribution()))
    }
}

impl Drop for AbortOverrunGuard {
    fn drop(&mut self) {
        self.is_alive.set(false);
    }
}

/// A plugin's body, while it runs.
pub(super) struct RunningToolBody {
    exec: Rc<Exec>,
    bodies: Rc<RunningToolBodies>,
    start: Checkpoint,
    _abort_overrun_guard: AbortOverrunGuard,
}

impl RunningToolBody {
    pub(super) fn begin(exec: &Rc<Exec>, attribution: &Attribution, signal: &Signal) -> Self {
        let bodies = get_engine().state::<RunningToolBodies>();
        exec.body.replace(Some(attribution.clone()));
        let start = get_world().clock.create_checkpoint();
        bodies.running.borrow_mut().insert(start, exec.clone());
        Self {
            exec: exec.clone(),
            bodies,
            start,
            _abort_overrun_guard: AbortOverrunGuard::watch(exec, signal, Attribution::default),
        }
    }

    /// Runs `start`, the synchronous part of the body.
    pub(super) fn enter<T>(&self, start: impl FnOnce() -> T) -> T {
        let outer = self.bodies.executing_call.replace(Some(self.exec.clone()));
        let returned = start();
        self.bodies.executing_call.replace(outer);
        returned
    }
}

impl Drop for RunningToolBody {
    fn drop(&mut self) {
        self.exec.body.take();
        self.bodies.running.borrow_mut().remove(&self.start);
    }
}

/// After its first `await`, a body is not on the stack. A write is then attributed to it only if the write may follow
/// from the body's start, and no other code of the plugin could have made it.
fn on_plugin_write(attribution: &Attribution, path: &str) {
    let bodies = get_engine().state::<RunningToolBodies>();
    let mut candidates: Vec<_> = bodies.executing_call.borrow().iter().cloned().collect();
    if candidates.is_empty() && !engine::is_in_callback() && !has_active_listeners() {
        let is_own =
            |exec: &&Rc<Exec>| exec.body.borrow().as_ref().is_some_and(|body| body.plugin == attribution.plugin);
        let running = bodies.running.borrow();
        let candidate_calls = running.iter().take_while(|(start, _)| get_world().clock.may_be_caused_by(**start));
        candidates = candidate_calls.map(|(_, exec)| exec).filter(is_own).cloned().collect();
    }
    if let Some(exec) = candidates.first().filter(|_| candidates.iter().all(|exec| exec.is_parallel.get())) {
        report_write(exec, attribution.clone(), path);
    }
}

/// Reports a `write` or `edit` call that a plugin declared concurrency-safe.
pub(super) fn check_host_tool_write(exec: &Exec, tool: &Tool, host_tool: HostTool, args: &Json) -> JsResult<()> {
    if exec.is_parallel.get()
        && matches!(host_tool, HostTool::Builtin(Builtin::Write | Builtin::Edit))
        && let Some((session, path)) = exec.session.as_ref().zip(args["file_path"].as_str())
    {
        let attribution = tool.get_member_attribution(&tool.member("isConcurrencySafe")?.into());
        report_write(exec, attribution, &get_world().paths.style.resolve(&session.directory(), path));
    }
    Ok(())
}

fn report_write(exec: &Exec, attribution: Attribution, path: &str) {
    let world = get_world();
    let paths = &world.paths;
    let is_in_session_directory =
        exec.session.as_ref().is_some_and(|session| paths.contains(&session.directory(), path));
    if paths.contains(paths.workspace, path)
        || (is_in_session_directory && !paths.contains(&paths.to_absolute("~/.dsh"), path))
    {
        world.record_observation(
            attribution,
            Observation::WroteInParallel { tool: exec.call.name.clone(), path: path.into() },
        );
    }
}

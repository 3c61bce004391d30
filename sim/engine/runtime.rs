//! The JS engine of one run: its lifecycle, event loop and resource limits.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    collections::VecDeque,
    ffi::{c_int, c_void},
    future::Future,
    mem::ManuallyDrop,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    ptr,
    rc::Rc,
    task,
};

use rquickjs::qjs;

use super::{
    Embedder, JsResult, PrebuiltObjects, Thrown, Value,
    attribution::{AttributionState, describe_exception, get_attribution},
    context::{Context, Contexts},
    heap,
    instrumentation::{get_work_limit, record_exceeded_size_limit},
    native::NativeClosures,
    realm::{Realm, context, runtime},
    states::StateRegistry,
    tasks::{Tasks, is_microtask_queued},
};
use crate::{
    trace::{Attribution, Observation, Text},
    world::World,
};

/// The stack size that a thread needs to execute a run.
pub const STACK_BYTES: usize = 64 << 20;
/// QuickJS polls the interrupt handler once per 10,000 calls and loop iterations.
const MAX_POLLS_PER_TURN: u32 = 20_000;
const MAX_MICROTASKS_PER_TURN: u32 = 2_000_000;
/// A unit is a call into Rust, or an item that Rust copies out of JS.
const MAX_NATIVE_WORK_PER_TURN: usize = 5_000_000;
const MAX_TURNS_PER_STEP: u32 = 3_000_000;

thread_local! {
    /// Always `None` at thread exit. `ManuallyDrop` avoids registering a destructor, which makes access faster.
    static CURRENT_ENGINE: ManuallyDrop<RefCell<Option<Rc<Engine>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// The realm, cached between this thread's runs.
    static IDLE_REALM: Cell<Option<Rc<Realm>>> = const { Cell::new(None) };
}

/// Returns the engine of this thread's current run.
pub fn get_engine() -> Rc<Engine> {
    try_get_engine().expect("no run is active on this thread")
}

pub(super) fn try_get_engine() -> Option<Rc<Engine>> {
    CURRENT_ENGINE.with(|current| current.borrow().clone())
}

pub fn get_world() -> Rc<World> {
    get_engine().world.clone()
}

pub struct Engine {
    pub(super) embedder: &'static Embedder,
    pub world: Rc<World>,
    pub(super) realm: Rc<Realm>,
    pub(super) native_closures: NativeClosures,
    pub(super) tasks: Tasks,
    pub(super) attribution: AttributionState,
    pub(super) contexts: Contexts,
    states: StateRegistry,
    next_tick_queue: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    /// Rejected promises with no handler so far, and their reasons.
    unhandled_rejections: RefCell<VecDeque<(Value, Value)>>,
    poll_count: Cell<u32>,
    native_work_units: Cell<usize>,
    turn_count: Cell<u32>,
    is_stopping: Cell<bool>,
    halted: Cell<bool>,
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

/// Why the event loop returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopExit {
    Finished,
    /// No pending event can wake the main future.
    Stalled,
    Halted,
}

/// Owns the thread's engine. Every [`Value`] must be dropped before it.
pub struct EngineGuard {
    realm: Rc<Realm>,
    /// The realm belongs to an [`EngineSnapshot`], so a new engine cannot reuse it.
    has_own_snapshot: bool,
}

/// An idle engine that has evaluated modules. Any number of later runs on its thread can start from it.
pub struct EngineSnapshot {
    realm: Rc<Realm>,
    embedder: &'static Embedder,
    poll_count: u32,
    native_work_units: usize,
}

impl EngineSnapshot {
    pub fn start_engine(&self, world: Rc<World>) -> EngineGuard {
        let guard = EngineGuard::enter(self.realm.clone(), world, self.embedder, true);
        get_engine().poll_count.set(self.poll_count);
        get_engine().native_work_units.set(self.native_work_units);
        guard
    }

    pub fn get_heap_size(&self) -> usize {
        self.realm.heap.get_size()
    }
}

impl EngineGuard {
    /// An engine with Node's globals, its module loader and the host's fixtures.
    pub fn start(world: Rc<World>, embedder: &'static Embedder, fixtures: PrebuiltObjects) -> Self {
        let idle = IDLE_REALM.take().filter(|realm| ptr::eq(realm.fixtures, fixtures));
        Self::enter(idle.unwrap_or_else(|| Rc::new(Realm::new(fixtures))), world, embedder, false)
    }

    fn enter(realm: Rc<Realm>, world: Rc<World>, embedder: &'static Embedder, has_own_snapshot: bool) -> Self {
        realm.restore_snapshot();
        realm.enter();
        let native_closures = realm.native_closures();
        let needs_snapshot = native_closures.is_none();
        let engine = Rc::new(Engine {
            world,
            embedder,
            realm: realm.clone(),
            native_closures: native_closures.unwrap_or_default(),
            tasks: Tasks::default(),
            attribution: AttributionState::default(),
            contexts: Contexts::default(),
            states: realm.states.clone_restorable(),
            next_tick_queue: RefCell::default(),
            unhandled_rejections: RefCell::default(),
            poll_count: Cell::default(),
            native_work_units: Cell::default(),
            turn_count: Cell::default(),
            is_stopping: Cell::default(),
            halted: Cell::default(),
            panic: Cell::default(),
        });
        CURRENT_ENGINE.with(|current| current.replace(Some(engine.clone())));
        if needs_snapshot {
            install_globals(embedder).expect("out of memory for Node's globals");
            realm.take_snapshot(&engine.native_closures);
        }
        Self { realm, has_own_snapshot }
    }

    /// Whether a limit stopped the run in the middle of a callback.
    pub fn was_interrupted(&self) -> bool {
        get_engine().is_stopping.get()
    }

    /// Whether no work is pending, and all that the engine holds outside the JS heap can be restored.
    pub fn can_take_snapshot(&self) -> bool {
        let engine = get_engine();
        engine.native_closures.sweep();
        let is_idle = !is_microtask_queued()
            && engine.tasks.is_empty()
            && engine.next_tick_queue.borrow().is_empty()
            && engine.unhandled_rejections.borrow().is_empty();
        is_idle
            && !engine.is_halted()
            && !engine.has_exceeded_limit()
            && !engine.contexts.is_tracking()
            && engine.states.are_all_restorable()
            && engine.native_closures.are_all_stateless()
    }

    /// Ends the run. [`Self::can_take_snapshot`] must hold, and the caller must hold no [`Value`].
    pub fn into_snapshot(mut self) -> EngineSnapshot {
        assert!(self.can_take_snapshot(), "the engine has state that a snapshot cannot restore");
        let engine = get_engine();
        self.realm.replace_snapshot(&engine.native_closures, &engine.states);
        self.has_own_snapshot = true;
        let (poll_count, native_work_units) = (engine.poll_count.get(), engine.native_work_units.get());
        EngineSnapshot { realm: self.realm.clone(), embedder: engine.embedder, poll_count, native_work_units }
    }

    /// Runs the event loop until `main` completes: ticks and microtasks first, then one clock entry.
    pub fn run_event_loop(&self, main: impl Future<Output = ()>) -> LoopExit {
        let engine = get_engine();
        let (mut main, waker, finished) = (pin!(main), Tasks::create_main_waker(), Cell::new(false));
        let mut poll_main_future = || {
            if engine.tasks.is_main_woken.take() && !finished.get() {
                finished.set(main.as_mut().poll(&mut task::Context::from_waker(&waker)).is_ready());
            }
        };
        engine.tasks.is_main_woken.set(true);
        poll_main_future();
        loop {
            engine.drain_task_queues(&mut poll_main_future);
            if let Some(panic) = engine.panic.take() {
                std::panic::resume_unwind(panic);
            }
            if engine.is_halted() {
                return LoopExit::Halted;
            }
            if finished.get() {
                return LoopExit::Finished;
            }
            let Some(action) = engine.world.clock.pop() else { return LoopExit::Stalled };
            engine.poll_count.set(0);
            engine.native_work_units.set(0);
            if engine.turn_count.replace(engine.turn_count.get() + 1) == MAX_TURNS_PER_STEP {
                engine.report_limit_exceeded(&format!("{MAX_TURNS_PER_STEP} event loop iterations in one step"));
            } else {
                action();
            }
        }
    }
}

/// Installs the hooks and globals of the snapshot. It must not run a script or read the `World`.
fn install_globals(embedder: &Embedder) -> JsResult<()> {
    // SAFETY: the runtime is alive, and the hooks keep no state of their own.
    unsafe {
        qjs::JS_SetInterruptHandler(runtime(), Some(handle_interrupt), ptr::null_mut());
        qjs::JS_SetHostPromiseRejectionTracker(runtime(), Some(track_rejection), ptr::null_mut());
    }
    super::es_modules::install_hooks();
    (embedder.install_globals)()
}

unsafe extern "C" fn handle_interrupt(_context: *mut qjs::JSContext, _opaque: *mut c_void) -> c_int {
    try_get_engine().is_some_and(|engine| engine.catch_panic(|| engine.should_interrupt()).unwrap_or(true)).into()
}

unsafe extern "C" fn track_rejection(
    _context: *mut qjs::JSContext,
    promise: qjs::JSValue,
    reason: qjs::JSValue,
    handled: bool,
    _opaque: *mut c_void,
) {
    // SAFETY: QuickJS keeps both values alive during the call.
    unsafe {
        get_engine().track_rejection(Value::from_borrowed_raw(promise), Value::from_borrowed_raw(reason), handled)
    }
}

impl Drop for EngineGuard {
    fn drop(&mut self) {
        let engine = get_engine();
        engine.halt();
        self.realm.disable_deallocation();
        engine.tasks.clear();
        engine.native_closures.clear();
        engine.contexts.clear();
        drop((engine.next_tick_queue.take(), engine.unhandled_rejections.take()));
        engine.states.clear();
        engine.world.shut_down();
        drop((CURRENT_ENGINE.with(|current| current.take()), engine));
        self.realm.leave();
        if !self.has_own_snapshot {
            IDLE_REALM.set(Some(self.realm.clone()));
        }
    }
}

impl Engine {
    /// State that one module keeps for the length of a run.
    pub fn state<T: Default + 'static>(&self) -> Rc<T> {
        self.states.get()
    }

    /// Like [`Self::state`], for a state that an [`EngineSnapshot`] can hold. A clone must share nothing mutable.
    pub fn restorable_state<T: Clone + Default + 'static>(&self) -> Rc<T> {
        self.states.get_restorable()
    }

    /// Returns the plugin that registered the running callback.
    pub fn get_callback_plugin(&self) -> Option<Text> {
        self.attribution.running().plugin
    }

    /// Resets the event loop turn limit for the next scenario step.
    pub fn begin_step(&self) {
        self.turn_count.set(0);
    }

    /// Records why the run cannot go on, and ends it. Only the first reason counts.
    pub fn stop(&self, attribution: Attribution, observation: Observation) {
        if !self.is_halted() {
            let attribution = self
                .realm
                .heap
                .memory
                .memory_limit_attribution()
                .filter(|_| attribution.plugin.is_none())
                .unwrap_or(attribution);
            if self.has_exceeded_limit() {
                record_exceeded_size_limit();
            }
            // After a size limit is exceeded, any other failure is a consequence of it.
            self.world.record_observation(
                attribution,
                self.find_exceeded_limit().map_or(observation, |limit| build_limit_observation(&limit)),
            );
            self.halt();
        }
    }

    pub fn has_exceeded_limit(&self) -> bool {
        self.find_exceeded_limit().is_some()
    }

    /// Describes the size limit that the run has exceeded, if any.
    fn find_exceeded_limit(&self) -> Option<String> {
        let memory = self
            .realm
            .heap
            .memory
            .memory_limit_attribution()
            .map(|_| format!("{} MiB of JS memory", heap::HEAP_LIMIT_BYTES >> 20));
        memory.or_else(|| self.world.recorder.find_exceeded_limit())
    }

    /// Stops the run at the current line if it has exceeded a limit. Returns whether the run continues.
    pub(super) fn check_limits(&self) -> bool {
        if let Some(limit) = self.find_exceeded_limit().filter(|_| !self.is_halted()) {
            self.stop_at_current_line(build_limit_observation(&limit));
        }
        !self.is_halted()
    }

    /// Counts `units` of native work, which QuickJS's interrupt counter misses. Returns whether the run continues.
    pub fn count_native_work(&self, units: usize) -> bool {
        self.native_work_units.set(self.native_work_units.get().saturating_add(units));
        if self.native_work_units.get() > MAX_NATIVE_WORK_PER_TURN && !self.is_halted() {
            self.stop_at_current_line(build_limit_observation(&format!(
                "{MAX_NATIVE_WORK_PER_TURN} calls into the simulator without yielding"
            )));
        }
        self.check_limits()
    }

    /// Counts `poll_count` times 10,000 loop iterations, for host work that only a loop in a plugin repeats without end.
    pub fn count_loop_work(&self, poll_count: u32) {
        if self.poll_count.replace(self.poll_count.get() + poll_count) >= get_work_limit(MAX_POLLS_PER_TURN) {
            self.stop_at_current_line(Observation::Exhausted { budget: "work without yielding".into() });
        }
    }

    /// Finding the line can run JS, so `is_stopping` prevents recursion through the same limit.
    fn stop_at_current_line(&self, observation: Observation) {
        if !self.is_stopping.replace(true) {
            self.stop(get_attribution(), observation);
        }
    }

    pub fn report_limit_exceeded(&self, limit: &str) {
        self.stop(self.attribution.running(), build_limit_observation(limit));
    }

    pub fn halt(&self) {
        self.halted.set(true);
        self.world.recorder.close();
    }

    pub fn is_halted(&self) -> bool {
        self.halted.get()
    }

    /// Stores a panic of `body` where a plugin's `catch` cannot intercept it, and halts the run.
    pub(super) fn catch_panic<T>(&self, body: impl FnOnce() -> T) -> Option<T> {
        let store_panic = |panic| {
            self.panic.set(Some(panic));
            self.halt();
        };
        catch_unwind(AssertUnwindSafe(body)).map_err(store_panic).ok()
    }

    fn should_interrupt(&self) -> bool {
        self.count_loop_work(1);
        if !self.check_limits() {
            // A promise executor catches the interrupt, so a stack limit of 1 byte makes every further call fail.
            unsafe { qjs::JS_SetMaxStackSize(runtime(), 1) };
        }
        self.is_halted()
    }

    fn track_rejection(&self, promise: Value, reason: Value, handled: bool) {
        let mut unhandled_rejections = self.unhandled_rejections.borrow_mut();
        if !handled {
            unhandled_rejections.push_back((promise, reason));
        } else if let Some(index) = unhandled_rejections.iter().rposition(|(other, _)| other.is(&promise)) {
            unhandled_rejections.remove(index);
        }
    }

    /// Runs `nextTick`s and microtasks until both queues are empty, as Node does after each callback.
    fn drain_task_queues(&self, after_microtask: &mut dyn FnMut()) {
        let mut microtask_count = 0;
        while !self.is_halted() {
            while self.count_microtask(&mut microtask_count) && self.run_next_tick_callback() {}
            while self.count_microtask(&mut microtask_count) && self.run_microtask() {
                after_microtask();
            }
            if self.next_tick_queue.borrow().is_empty() {
                break;
            }
        }
        let rejection = self.unhandled_rejections.borrow_mut().pop_front();
        if let Some((_, reason)) = rejection {
            report_uncaught(&Thrown(reason));
        }
        self.contexts.clear();
        self.native_closures.sweep();
    }

    fn count_microtask(&self, microtask_count: &mut u32) -> bool {
        *microtask_count += 1;
        if *microtask_count == MAX_MICROTASKS_PER_TURN {
            self.stop(
                self.attribution.running(),
                Observation::Exhausted { budget: "microtasks without yielding".into() },
            );
        }
        self.check_limits()
    }

    fn run_next_tick_callback(&self) -> bool {
        let tick = self.next_tick_queue.borrow_mut().pop_front();
        tick.map(|tick| tick()).is_some()
    }

    fn run_microtask(&self) -> bool {
        self.contexts.begin_microtask();
        // SAFETY: the context is alive, and it is the only one of its runtime.
        let check_status = unsafe { qjs::JS_ExecutePendingJob(runtime(), &mut context()) };
        if check_status < 0 {
            report_uncaught(&Thrown::pending());
        }
        check_status != 0
    }
}

/// Node has no such limit, so exceeding it says nothing about the plugin.
fn build_limit_observation(limit: &str) -> Observation {
    Observation::Unsupported { api: format!("a run that exceeds the simulator's limit of {limit}") }
}

pub fn next_tick(tick: impl FnOnce() + 'static) {
    let context = Context::current();
    get_engine().next_tick_queue.borrow_mut().push_back(Box::new(move || context.run(tick)));
}

/// Calls into JS from the event loop, where nothing can catch an exception.
pub fn run_callback<T>(body: impl FnOnce() -> JsResult<T>) {
    if let Err(thrown) = body() {
        report_uncaught(&thrown);
    }
}

/// Ends the run, as an uncaught exception terminates the real DSH.
pub fn report_uncaught(thrown: &Thrown) {
    if !get_engine().is_halted() {
        let (attribution, error) = describe_exception(thrown);
        get_engine().stop(attribution, Observation::Uncaught { error });
    }
}

/// Reports `api` as unsupported. The run ends even if the plugin catches the returned error.
pub fn report_unsupported(api: impl Into<String>) -> Thrown {
    let api = api.into();
    let thrown = Thrown::error(format!("dsh-sim does not model {api}"));
    get_engine().stop(get_attribution(), Observation::Unsupported { api });
    thrown
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use rstest::rstest;

    use super::*;
    use crate::{engine::spawn_promise, trace::Event, world::Phase};

    /// Awaits the script's value, with `later(x)` as a host task that takes 1 ms.
    fn run_script(script: &'static str) -> (Option<String>, Vec<Observation>) {
        let run = move || {
            let world = Rc::new(World::default());
            let output = Rc::new(RefCell::new(None));
            let running = crate::loader::start_engine(world.clone(), &[]);
            let later = Value::function(|call| {
                let (sleep, value) = (super::get_world().clock.sleep(1, Phase::Io), call.arg(0));
                spawn_promise(async move {
                    sleep.await;
                    value.settled().await
                })
            });
            Value::globals().set("later", later).unwrap();
            let shared_output = output.clone();
            running.run_event_loop(async move {
                let result = async { Value::evaluate(script)?.settled().await?.to_text() }.await;
                shared_output.replace(Some(result.unwrap_or_else(|thrown| thrown.text())));
            });
            drop(running);
            let observations = world.recorder.finish().entries.into_iter().filter_map(|entry| match entry.event {
                Event::Observation { observation, .. } => Some(observation),
                _ => None,
            });
            (output.take(), observations.collect())
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).unwrap().join().unwrap()
    }

    #[test]
    fn microtasks_run_between_entries_due_at_the_same_instant() {
        let script = "const seen = []; Promise.all([0, 1].map(async (n) => {
            await later(); seen.push('t' + n); await null; seen.push('m' + n) })).then(() => seen.join(' '))";
        assert_eq!(run_script(script), (Some("t0 m0 t1 m1".into()), vec![]));
    }

    #[test]
    fn a_rejection_is_uncaught_only_if_no_handler_comes_in_time() {
        let (output, observations) =
            run_script("const p = Promise.reject(new Error('no')); (async () => { await null; await p })()");
        assert_eq!((output.as_deref(), observations), (Some("Error: no"), vec![]));
        let (output, observations) =
            run_script("const p = Promise.reject(new Error('no')); later().then(() => p.catch(() => {}))");
        assert!(
            output.is_none()
                && matches!(&observations[..], [Observation::Uncaught { error }] if error.message == "Error: no")
        );
    }

    #[rstest]
    #[case("for (;;) try { for (;;); } catch {}")]
    #[case("for (;;) new Promise(() => { for (;;); })")]
    #[case("(async () => { for (;;) await null })()")]
    fn infinite_loop_exceeds_a_limit(#[case] script: &'static str) {
        assert_matches!(run_script(script).1[..], [Observation::Exhausted { .. }]);
    }
}

//! Why each rule matters, and what usually satisfies it. `docs/rules.md` says more.

use crate::scenario::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    /// The effect of the violation on the plugin's users.
    pub impact: &'static str,
    pub fix: &'static str,
}

/// Replaces the fix for `load-failed` when the package's DSH version range excludes the host.
pub const VERSION_RANGE_FIX: &str =
    "Widen that range in package.json, or leave this host out with `hosts` or `--host`.";

pub fn get_advice(rule: Rule) -> Advice {
    let (impact, fix) = match rule {
        Rule::LoadFailed => (
            "DSH 0.1 refuses to start; later versions start without the plugin.",
            "Fix the error above. `inject` must list every service that `apply` uses, and the config must satisfy `Config`.",
        ),
        Rule::CreateFailed => (
            "The user cannot open such a session at all.",
            "Do not throw from `agent/created`: a session may have no directory, and a preset may lack a tool.",
        ),
        Rule::TurnFailed => (
            "The user's message ends in an error instead of an answer.",
            "Catch errors in prompt sections and `agent/*` listeners, log them, and call `next()`.",
        ),
        Rule::Uncaught => (
            "DSH exits, and every open session with it.",
            "Catch errors in timers and callbacks, handle each promise's rejection, and listen for `error` events.",
        ),
        Rule::PluginError => (
            "DSH catches the error and continues, so the call fails, or the rest of the callback never runs.",
            "Fix the code at this line. To reject invalid input, test for it and throw an error of your own.",
        ),
        Rule::HandleLeak => (
            "The handle stays open until DSH exits, its callbacks run the old code, and each reload opens another.",
            "Close it in a disposer: `ctx.effect(() => { const w = watch(…); return () => w.close() })`.",
        ),
        Rule::Hang => (
            "The session stops responding. A cancel ends the wait only if the plugin passes the `signal` on.",
            "Give each wait a timeout, and end it when its `signal` aborts.",
        ),
        Rule::TimerLeak => (
            "The old code keeps running after an unload, and each reload adds another copy.",
            "Clear the timer in a disposer: `ctx.effect(() => { const t = setInterval(…); return () => clearInterval(t) })`. \
             `ctx.on('dispose')` never fires.",
        ),
        Rule::ProcessLeak => (
            "The process outlives the plugin, and each reload starts another.",
            "Terminate it in a `ctx.effect` disposer. DSH does not do that for you.",
        ),
        Rule::RegistrationLeak => (
            "The unloaded plugin's code still runs, and loading it again may fail on the duplicate.",
            "Keep the disposer and call it from your own `ctx.effect`. An unload does not remove routes, `process` \
             listeners, or registrations made through `agent.ctx` or `ctx.root`.",
        ),
        Rule::PatchLeak => (
            "The change affects DSH and every other plugin until DSH restarts, and each reload patches it again.",
            "Restore the original value in a `ctx.effect` disposer.",
        ),
        Rule::SpillLost => (
            "The model sees only the start of a large search, with no way to read the rest.",
            "Modify the built-in tool's definition instead of registering a copy: DSH writes a spill file only for the original.",
        ),
        Rule::UnsafeParallel => (
            "Concurrent calls may read the file half-written, or overwrite it.",
            "Have `isConcurrencySafe` return true only for arguments that write nothing.",
        ),
        Rule::ToolSchema => (
            "The model provider rejects every request that offers the tool, or the model cannot see its arguments.",
            "`register` takes `parameters` as a JSON Schema of type object; `defineTool` takes a map from name to \
             spec. A name has at most 64 of A-Z, a-z, 0-9, _ and -.",
        ),
        Rule::ToolOutput => (
            "The tool does its work, but the model is told that the call failed.",
            "Declare every returned field in `output.schema`, and leave out fields that are `undefined`.",
        ),
        Rule::ChainCut => (
            "The event's result is `undefined` and later listeners never run, so the call or the turn fails.",
            "End every path of the listener with `return next()`, or return a decision.",
        ),
        Rule::CancelIgnored => (
            "The user's cancel has no effect: the session stays busy until the operation completes.",
            "Pass the `signal` of the call or the event to each process, request and timer that the code awaits.",
        ),
        Rule::RemovedApi => (
            "The plugin breaks when the user upgrades DSH.",
            "Use the replacement. To support older hosts too, test for the API first, or listen for both events.",
        ),
        Rule::PackageInvalid => (
            "The plugin works in its own directory, but not after a user installs it.",
            "Correct package.json or the bundle patch. `npm pack --dry-run` lists the files that are shipped.",
        ),
        Rule::SessionLogInvalid => (
            "The session cannot be stored or resumed, or every later model request of it is rejected.",
            "Append only DSH's own entry types, build messages with `createUserMessage`, and keep calls with their results.",
        ),
        Rule::NotRecovered => (
            "One transient fault leaves the tool broken until DSH restarts.",
            "Do not cache a rejected promise or the handle of an exited process: retry on the next call.",
        ),
        Rule::NoEffect => (
            "The scenario does not test what it describes, so it can pass with a broken plugin.",
            "Correct the step or remove it. If it is meant to match nothing, add `allow: [no-effect]`.",
        ),
        Rule::Expect => (
            "The plugin does not do what the scenario says.",
            "Run with `--trace` to see what happened, then fix the plugin or the expectation.",
        ),
        Rule::Conform => (
            "The model and the real DSH produce different traces for this scenario.",
            "`conform --trace` prints both traces. The model is wrong, unless the plugin depends on the JS engine or the OS.",
        ),
        Rule::Snapshot => (
            "The trace differs from the stored snapshot.",
            "If the change is intended, accept it with `dsh-sim run --update`.",
        ),
    };
    Advice { impact, fix }
}

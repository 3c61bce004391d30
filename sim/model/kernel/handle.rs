//! The JS object of a fiber, as `ctx.fiber` and `ctx.plugin` return it.

use super::{Fiber, State, has_feature, modules::create_fiber_error, services, with_unsupported_members};
use crate::{
    engine::{Call, JsResult, Value, spawn_promise, yield_now},
    hosts::Feature,
};

impl Fiber {
    pub(super) fn handle(self) -> Value {
        self.node().handle.get_or_init(|| self.build_handle()).clone()
    }

    fn build_handle(self) -> Value {
        let get_injected_services = move |_: &Call| {
            Ok(self.node().inject.iter().fold(Value::object(), |inject, name| inject.with(name, Value::null())))
        };
        let mut handle = Value::object()
            .with_getter("uid", move |_| Ok(if self.is_disposed() { Value::null() } else { self.0.into() }))
            .with_getter("name", move |_| Ok(self.name()))
            .with_getter("state", move |_| Ok(self.state() as u32))
            .with_getter("ctx", move |_| Ok(self.context()))
            .with_getter("parent", move |_| Ok(self.node().parent.unwrap_or(self).context()))
            .with_getter("inject", get_injected_services)
            .with_getter("inertia", move |_| self.get_inertia())
            .with_non_enumerable_getter("entry", &Value::function(move |_| self.get_entry()))
            .with_optional_property("dispose", self.node().mount.get().copied())
            .with_method("effect", move |call| self.effect(&call.arg(0)))
            .with_method("assertActive", move |_| self.assert_not_disposed())
            .with_method("await", move |_| self.to_settled_promise())
            .with_method("restart", move |_| {
                spawn_promise(async move {
                    self.restart()?;
                    self.wait_for_result().await
                })
            });
        handle = self.with_config_members(handle);
        if has_feature(Feature::FiberTasks) {
            handle = handle
                .with_non_enumerable_getter("signal", &Value::function(move |_| Ok(self.get_signal())))
                .with_method("task", move |call| self.start_task(&call.arg(0)));
        }
        if has_feature(Feature::ThenableFibers) {
            handle = self.with_lifecycle_members(handle);
        }
        with_unsupported_members(handle, "fiber", &["getEffects()", "runtime"])
    }

    fn with_config_members(self, handle: Value) -> Value {
        let get_validated_config = move |_: &Call| Ok(self.node().config.borrow().clone());
        if !has_feature(Feature::RawFiberConfig) {
            let handle = handle
                .with_getter("config", get_validated_config)
                .with_method("update", move |call| self.update(call.arg(0)));
            return with_unsupported_members(handle, "fiber", &["store"]);
        }
        let get_raw_config = move |_: &Call| Ok(self.node().raw_config.borrow().clone());
        let handle = handle
            .with_getter("config", get_raw_config)
            .with_getter("rawConfig", get_raw_config)
            .with_getter("effectiveConfig", get_validated_config)
            .with_method("update", move |call| {
                self.update(call.arg(0))?;
                let updated = spawn_promise(self.wait_for_result())?;
                // The fiber reports its own failure, so the rejection counts as handled.
                updated.invoke("catch", &[Value::function(|_| Ok(()))])?;
                Ok(updated)
            });
        with_unsupported_members(handle, "fiber", &["committed", "provisions", "resolveConfig()"])
    }

    fn with_lifecycle_members(self, handle: Value) -> Value {
        let handle = handle
            .with("id", self.0)
            .with_getter("isLive", move |_| Ok(self.is_live()))
            .with_getter("isReady", move |_| Ok(self.state() == State::Active))
            .with_getter("isDisposed", move |_| Ok(self.is_disposed()))
            .with_getter("snapshot", move |_| self.build_fiber_snapshot())
            .with_method("assertLive", move |_| self.assert_accepts_effects())
            .with_method("assertActive", move |_| self.assert_accepts_effects())
            .with_method("settle", move |_| {
                spawn_promise(async move {
                    self.wait_until_settled().await;
                    self.build_fiber_snapshot()
                })
            })
            .with_method("then", move |call| {
                let (on_fulfilled, on_rejected) = (call.arg(0), call.arg(1));
                spawn_promise(async move {
                    self.wait_until_settled().await;
                    let result = self.get_await_result();
                    yield_now().await;
                    match result {
                        Ok(instance) if on_fulfilled.is_truthy() => on_fulfilled.run(&[instance]),
                        Err(thrown) if on_rejected.is_truthy() => on_rejected.run(&[thrown.0]),
                        result => result,
                    }
                })
            });
        with_unsupported_members(handle, "fiber", &["setInject()"])
    }

    fn list_missing_services(self) -> Vec<String> {
        self.node().inject.iter().filter(|name| services::find_available_provider(name).is_none()).cloned().collect()
    }

    /// The result of awaiting a settled thenable fiber.
    fn get_await_result(self) -> JsResult<Value> {
        let node = self.node();
        let error = node.error.borrow().clone();
        match (self.state(), error) {
            (State::Disposed, _) => Err(create_fiber_error("DISPOSED", &[])),
            (State::Pending, _) => Err(create_fiber_error("PENDING", &self.list_missing_services())),
            (_, Some(thrown)) => Err(thrown),
            _ => Ok(node.instance.borrow().clone().into()),
        }
    }

    fn build_fiber_snapshot(self) -> JsResult<Value> {
        let snapshot = Value::object().with("state", self.state() as u32);
        Ok(match self.state() {
            State::Pending => snapshot.with("inject", Value::array(self.list_missing_services())),
            State::Loading | State::Unloading => snapshot.with("inertia", self.get_inertia()?),
            State::Active => snapshot.with("value", self.get_await_result()?),
            State::Failed => snapshot.with("reason", self.get_await_result().err().map(|thrown| thrown.0)),
            State::Disposed => snapshot,
        })
    }

    /// A promise of the end of the load or unload in progress.
    fn get_inertia(self) -> JsResult<Option<Value>> {
        let wait_until_settled = async move {
            self.wait_until_settled().await;
            Ok(())
        };
        self.is_busy().then(|| spawn_promise(wait_until_settled)).transpose()
    }

    fn to_settled_promise(self) -> JsResult<Value> {
        spawn_promise(async move {
            self.wait_for_result().await?;
            Ok((!has_feature(Feature::ThenableFibers)).then(|| self.handle()))
        })
    }

    /// The handle, made awaitable.
    pub(super) fn to_thenable(self) -> Value {
        if has_feature(Feature::ThenableFibers) {
            return self.handle();
        }
        Value::from_prototype(&self.handle())
            .with_method("then", move |call| self.to_settled_promise()?.invoke("then", call.args))
    }
}

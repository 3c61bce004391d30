//! Scoped registrations. A name in a nearer scope shadows the same name in an outer scope.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Effect, Fiber, Registration, Scope};
use crate::{
    engine::{JsResult, Thrown},
    trace::{Attribution, Text},
};

type Layer<T> = IndexMap<Text, T, FxBuildHasher>;

pub struct ScopedRegistry<T> {
    layers: RefCell<FxHashMap<Scope, Layer<T>>>,
    anonymous_count: Cell<u32>,
}

impl<T> Default for ScopedRegistry<T> {
    fn default() -> Self {
        Self { layers: RefCell::default(), anonymous_count: Cell::default() }
    }
}

impl<T: Clone + 'static> ScopedRegistry<T> {
    /// Adds a permanent entry that belongs to the host.
    pub fn put(&self, scope: Scope, name: Text, item: T) {
        self.layers.borrow_mut().entry(scope).or_default().insert(name, item);
    }

    /// Registers `name` in the scope of `owner`, and calls `on_change` now and on disposal. `noun` and `per_agent`,
    /// such as `("tool", "variant")`, are used in DSH's error message for a duplicate.
    pub fn register(
        self: &Rc<Self>,
        owner: Fiber,
        (noun, per_agent): (&str, &str),
        name: Text,
        make: impl FnOnce(&Attribution) -> T,
        on_change: fn() -> JsResult<()>,
    ) -> JsResult<Effect> {
        let registration = Registration::named(noun, &name);
        if self.get_own(owner.scope(), &name).is_none() {
            return self.insert(owner, registration, name, make, on_change);
        }
        owner.assert_accepts_effects()?;
        let advice = match owner.scope() {
            Scope::GLOBAL => {
                format!("(for a per-agent {per_agent}, register through that agent's `agent.ctx` instead)")
            }
            _ => "in this scope".into(),
        };
        Err(Thrown::error(format!("{registration} is already registered {advice}")))
    }

    /// Registers something that has no name.
    pub fn append(
        self: &Rc<Self>,
        owner: Fiber,
        kind: &str,
        make: impl FnOnce(&Attribution) -> T,
        on_change: fn() -> JsResult<()>,
    ) -> JsResult<Effect> {
        let number = self.anonymous_count.replace(self.anonymous_count.get() + 1);
        self.insert(owner, Registration::anonymous(kind), number.to_string().into(), make, on_change)
    }

    fn insert(
        self: &Rc<Self>,
        owner: Fiber,
        registration: Registration,
        name: Text,
        make: impl FnOnce(&Attribution) -> T,
        on_change: fn() -> JsResult<()>,
    ) -> JsResult<Effect> {
        let (layers, scope) = (self.clone(), owner.scope());
        let registered = owner.register(registration, |attribution| {
            self.put(scope, name.clone(), make(attribution));
            Ok(move || {
                let _item = layers.layers.borrow_mut().get_mut(&scope).and_then(|layer| layer.shift_remove(&name));
                on_change()
            })
        });
        registered?.run_or_rollback(on_change)
    }

    /// Returns the entry `name` of `scope`, ignoring its ancestors.
    pub fn get_own(&self, scope: Scope, name: &str) -> Option<T> {
        self.layers.borrow().get(&scope)?.get(name).cloned()
    }

    /// Returns the entries of `scope`, ignoring its ancestors.
    pub fn layer(&self, scope: Scope) -> Layer<T> {
        self.layers.borrow().get(&scope).cloned().unwrap_or_default()
    }

    pub fn find_nearest(&self, scope: Scope, name: &str) -> Option<T> {
        scope.chain().find_map(|scope| self.get_own(scope, name))
    }

    /// Returns all entries on the scope chain, including shadowed ones, starting at the global layer.
    pub fn list_all(&self, scope: Scope) -> Vec<(Text, T)> {
        let layers = self.layers.borrow();
        if layers.is_empty() {
            return Vec::new();
        }
        let chain: Vec<_> = scope.chain().filter_map(|scope| layers.get(&scope)).collect();
        chain.into_iter().rev().flatten().map(|(name, item)| (name.clone(), item.clone())).collect()
    }

    /// Returns the nearest entry for each name, in order of first appearance.
    pub fn merge_layers(&self, scope: Scope) -> Layer<T> {
        self.list_all(scope).into_iter().collect()
    }

    /// Whether nothing was ever registered, in any scope.
    pub fn is_unused(&self) -> bool {
        self.layers.borrow().is_empty()
    }
}

//! Scopes: the chain of agent, preset and global layer that decides who sees a registration.

use std::{cell::RefCell, iter, rc::Rc};

use rustc_hash::FxHashMap;

use crate::engine::{JsResult, Thrown, Value, get_engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(u32);

struct Node {
    key: Value,
    carrier: Value,
    parent: Scope,
    label: String,
}

#[derive(Default)]
struct Scopes {
    /// The global layer has no node.
    nodes: RefCell<Vec<Node>>,
    scopes_by_key: RefCell<FxHashMap<usize, Scope>>,
}

fn get_scopes() -> Rc<Scopes> {
    get_engine().state()
}

impl Scope {
    pub const GLOBAL: Self = Self(0);

    /// Returns the scope of the object `key`, creating it if needed. `label` is a display name such as `session a`.
    pub fn from_key(key: &Value, label: &str) -> Self {
        let (scopes, Some(identity)) = (get_scopes(), key.identity()) else { return Self::GLOBAL };
        *scopes.scopes_by_key.borrow_mut().entry(identity).or_insert_with(|| {
            let carrier = Value::object().with("_carries", key);
            let mut nodes = scopes.nodes.borrow_mut();
            nodes.push(Node { key: key.clone(), carrier, parent: Self::GLOBAL, label: label.into() });
            Self(nodes.len() as u32)
        })
    }

    /// Returns the scope of `key`, or the global scope if `key` is not a scope key.
    pub fn from_js(key: &Value) -> Self {
        key.identity()
            .and_then(|identity| get_scopes().scopes_by_key.borrow().get(&identity).copied())
            .unwrap_or(Self::GLOBAL)
    }

    fn read<T>(self, read: impl FnOnce(&Node) -> T) -> Option<T> {
        Some(read(&get_scopes().nodes.borrow()[self.0.checked_sub(1)? as usize]))
    }

    pub fn key(self) -> Value {
        self.read(|node| node.key.clone()).into()
    }

    /// What a listener gets as `this`.
    pub fn carrier(self) -> Value {
        self.read(|node| node.carrier.clone()).unwrap_or_else(|| Value::object().with("_carries", ()))
    }

    pub fn label(self) -> Option<String> {
        self.read(|node| node.label.clone())
    }

    pub fn parent(self) -> Option<Self> {
        self.read(|node| node.parent)
    }

    pub fn link(self, parent: Self) -> JsResult<()> {
        if parent.chain().any(|ancestor| ancestor == self) {
            return Err(Thrown::error("dsh-scope: scope parent link would form a cycle"));
        }
        get_scopes().nodes.borrow_mut()[self.0 as usize - 1].parent = parent;
        Ok(())
    }

    /// This scope, its ancestors, and last the global layer.
    pub fn chain(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |scope| scope.parent())
    }
}

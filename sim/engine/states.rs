//! The Rust state of a run, with one value for each type.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    rc::Rc,
};

use rustc_hash::FxHashMap;

type CloneFunction = fn(&dyn Any) -> Rc<dyn Any>;

struct State {
    value: Rc<dyn Any>,
    /// `None` if a snapshot cannot hold the state.
    clone_value: Option<CloneFunction>,
}

#[derive(Default)]
pub(super) struct StateRegistry(RefCell<FxHashMap<TypeId, State>>);

impl StateRegistry {
    pub(super) fn get<T: Default + 'static>(&self) -> Rc<T> {
        self.get_or_insert(None)
    }

    pub(super) fn get_restorable<T: Clone + Default + 'static>(&self) -> Rc<T> {
        self.get_or_insert(Some(|value| Rc::new(value.downcast_ref::<T>().expect("the key is its type").clone())))
    }

    fn get_or_insert<T: Default + 'static>(&self, clone_value: Option<CloneFunction>) -> Rc<T> {
        let existing = self.0.borrow().get(&TypeId::of::<T>()).map(|state| state.value.clone());
        existing.and_then(|value| value.downcast().ok()).unwrap_or_else(|| {
            let value = Rc::new(T::default());
            self.0.borrow_mut().insert(TypeId::of::<T>(), State { value: value.clone(), clone_value });
            value
        })
    }

    pub(super) fn are_all_restorable(&self) -> bool {
        self.0.borrow().values().all(|state| state.clone_value.is_some())
    }

    /// Clones each restorable state.
    pub(super) fn clone_restorable(&self) -> Self {
        let clone_state = |(&key, state): (&TypeId, &State)| {
            Some((key, State { value: (state.clone_value?)(&*state.value), ..*state }))
        };
        Self(RefCell::new(self.0.borrow().iter().filter_map(clone_state).collect()))
    }

    pub(super) fn take_from(&self, other: &Self) {
        self.0.replace(other.0.take());
    }

    pub(super) fn clear(&self) {
        drop(self.0.take());
    }
}

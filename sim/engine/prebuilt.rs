//! Model objects that are identical in every run, and are prebuilt into the heap snapshot.

use super::{Value, get_engine};

/// The builder runs outside any run: it must not read per-run state, and its closures must not capture mutable state.
/// Restoring the snapshot discards a run's changes to the object.
pub struct PrebuiltObject(pub fn() -> Value);

/// The prebuilt objects that an engine starts with.
pub type PrebuiltObjects = &'static [&'static PrebuiltObject];

impl PrebuiltObject {
    pub fn get(&'static self) -> Value {
        get_engine().realm.fixture(self).expect("the object was passed to the engine at startup")
    }
}

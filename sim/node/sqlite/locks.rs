//! The locks and the shared memory of the connections that have one file open.

use std::{
    cell::{Cell, RefCell},
    ffi::c_int,
    rc::{Rc, Weak},
};

use rusqlite::ffi::{SQLITE_LOCK_EXCLUSIVE, SQLITE_LOCK_PENDING, SQLITE_LOCK_RESERVED, SQLITE_LOCK_SHARED};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::engine::get_engine;

/// A region of the WAL index.
type SharedMemoryRegion = Rc<[Cell<u64>]>;

#[derive(Default)]
struct SharedFilesByInode(RefCell<FxHashMap<u64, Weak<RefCell<SharedFile>>>>);

#[derive(Default)]
struct SharedFile {
    lock_holders: Slab<HeldLocks>,
    shared_memory_regions: Vec<SharedMemoryRegion>,
}

#[derive(Clone, Copy, Default)]
struct HeldLocks {
    level: c_int,
    /// Bit sets of the WAL's 8 lock slots.
    shared_slots: u8,
    exclusive_slots: u8,
    is_mapped: bool,
}

/// One connection's locks on a file.
pub(super) struct FileLock {
    file: Rc<RefCell<SharedFile>>,
    key: usize,
}

impl FileLock {
    pub(super) fn new(inode: u64) -> Self {
        let files = get_engine().state::<SharedFilesByInode>();
        let file = files.0.borrow().get(&inode).and_then(Weak::upgrade).unwrap_or_default();
        files.0.borrow_mut().insert(inode, Rc::downgrade(&file));
        let key = file.borrow_mut().lock_holders.insert(HeldLocks::default());
        Self { file, key }
    }

    fn has_other_lock_holder(&self, predicate: impl Fn(&HeldLocks) -> bool) -> bool {
        self.file.borrow().lock_holders.iter().any(|(key, locks)| key != self.key && predicate(locks))
    }

    fn update(&self, change: impl FnOnce(&mut HeldLocks)) {
        change(&mut self.file.borrow_mut().lock_holders[self.key]);
    }

    /// Returns whether the lock is granted. A writer that waits for readers keeps a pending lock.
    pub(super) fn raise_lock_level(&self, level: c_int) -> bool {
        let conflicting_level = if level == SQLITE_LOCK_SHARED { SQLITE_LOCK_PENDING } else { SQLITE_LOCK_RESERVED };
        if self.has_other_lock_holder(|locks| locks.level >= conflicting_level) {
            return false;
        }
        let is_pending = level == SQLITE_LOCK_EXCLUSIVE && self.has_other_lock_holder(|locks| locks.level > 0);
        self.update(|locks| locks.level = locks.level.max(if is_pending { SQLITE_LOCK_PENDING } else { level }));
        !is_pending
    }

    pub(super) fn lower_lock_level(&self, level: c_int) {
        self.update(|locks| locks.level = locks.level.min(level));
    }

    pub(super) fn is_reserved(&self) -> bool {
        self.file.borrow().lock_holders.iter().any(|(_, locks)| locks.level >= SQLITE_LOCK_RESERVED)
    }

    /// Returns whether the lock on `slots` is granted.
    pub(super) fn lock_shared_memory_slots(&self, slots: u8, is_exclusive: bool) -> bool {
        let is_granted = !self.has_other_lock_holder(|locks| {
            locks.exclusive_slots & slots != 0 || (is_exclusive && locks.shared_slots & slots != 0)
        });
        if is_granted {
            self.update(|locks| {
                *(if is_exclusive { &mut locks.exclusive_slots } else { &mut locks.shared_slots }) |= slots
            });
        }
        is_granted
    }

    pub(super) fn unlock_shared_memory_slots(&self, slots: u8) {
        self.update(|locks| {
            locks.shared_slots &= !slots;
            locks.exclusive_slots &= !slots;
        });
    }

    /// A region stays allocated until every connection has called [`Self::unmap_shared_memory_regions`].
    pub(super) fn get_shared_memory_region(
        &self,
        index: usize,
        byte_count: usize,
        extends: bool,
    ) -> Option<SharedMemoryRegion> {
        self.update(|locks| locks.is_mapped = true);
        let shared_memory_regions = &mut self.file.borrow_mut().shared_memory_regions;
        if extends && shared_memory_regions.len() <= index {
            shared_memory_regions
                .resize_with(index + 1, || vec![Cell::new(0); byte_count.div_ceil(size_of::<u64>())].into());
        }
        shared_memory_regions.get(index).cloned()
    }

    pub(super) fn unmap_shared_memory_regions(&self) {
        self.update(|locks| *locks = HeldLocks { level: locks.level, ..HeldLocks::default() });
        if !self.has_other_lock_holder(|locks| locks.is_mapped) {
            self.file.borrow_mut().shared_memory_regions.clear();
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        self.file.borrow_mut().lock_holders.remove(self.key);
    }
}

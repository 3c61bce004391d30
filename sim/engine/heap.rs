//! The engine's allocator, with a memory limit and a heap snapshot.
//!
//! Creating a context costs more than running a small scenario, so each thread creates one and snapshots its bytes.
//! Before each later run it frees the previous run's allocations and restores the snapshot.

use std::{
    alloc::{self, Layout},
    cell::RefCell,
    mem::{self, MaybeUninit},
    ptr::{self, NonNull},
    rc::Rc,
    slice,
};

use rquickjs::{Context, Runtime, allocator::Allocator};
use slab::Slab;

use super::runtime::try_get_engine;
use crate::trace::Attribution;

pub(super) const HEAP_LIMIT_BYTES: usize = 512 << 20;
/// QuickJS can crash when a small allocation fails. Small allocations may exceed the limit by this many bytes, and the
/// run stops at the next limit check.
const OVERCOMMIT_BYTES: usize = 128 << 20;
const MAX_SMALL_ALLOCATION_BYTES: usize = 64 << 10;

/// QuickJS packs small objects into blocks of about this size. Freed ones are kept, up to a point.
const PAGE_BYTES: usize = 4096 - size_of::<BlockHeader>();
const MAX_SPARE_PAGES: usize = 4096;

/// The slot of a block in the snapshot, which a run never frees.
const SNAPSHOT_SLOT: usize = usize::MAX;

/// Precedes each block.
#[repr(C, align(16))]
struct BlockHeader {
    size: usize,
    slot: usize,
}

#[derive(Clone, Copy)]
struct Block(NonNull<BlockHeader>);

impl Block {
    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size_of::<BlockHeader>() + size, align_of::<BlockHeader>())
            .expect("the size is within the limit")
    }

    /// # Safety
    /// `data` must be what [`Self::data`] returned for a block that is still allocated.
    unsafe fn from_data(data: *mut u8) -> Self {
        // SAFETY: the header lies just before the data.
        Self(unsafe { NonNull::new_unchecked(data.cast::<BlockHeader>().sub(1)) })
    }

    fn data(self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    fn header(self) -> BlockHeader {
        // SAFETY: no `Block` is kept after its memory is deallocated.
        unsafe { self.0.read() }
    }

    fn write_header(self, header: BlockHeader) {
        // SAFETY: as for `header`.
        unsafe { self.0.write(header) }
    }

    fn deallocate(self) {
        // SAFETY: it was allocated with this layout, and no reference to it remains.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), Self::layout(self.header().size)) }
    }
}

#[derive(Default)]
struct HeapBlocks {
    live: Slab<Block>,
    live_bytes: usize,
    spare_pages: Vec<Block>,
    /// The blocks of the snapshot, and their concatenated contents.
    snapshot_blocks: Vec<Block>,
    snapshot_bytes: Vec<MaybeUninit<u8>>,
}

impl HeapBlocks {
    fn allocate(&mut self, size: usize) -> Option<Block> {
        let size = if (PAGE_BYTES - 512..PAGE_BYTES).contains(&size) { PAGE_BYTES } else { size };
        let spare_page = if size == PAGE_BYTES { self.spare_pages.pop() } else { None };
        // SAFETY: the layout is never empty.
        let block =
            spare_page.or_else(|| NonNull::new(unsafe { alloc::alloc(Block::layout(size)) }.cast()).map(Block))?;
        block.write_header(BlockHeader { size, slot: self.live.insert(block) });
        self.live_bytes += size;
        Some(block)
    }

    fn resize(&mut self, block: Block, size: usize) -> Option<Block> {
        let old = block.header();
        if old.slot == SNAPSHOT_SLOT {
            let copy = self.allocate(size)?;
            // SAFETY: the blocks are distinct, and both are at least this long.
            unsafe { ptr::copy_nonoverlapping(block.data(), copy.data(), old.size.min(size)) };
            return Some(copy);
        }
        // SAFETY: the block was allocated with the old layout.
        let reallocated_block =
            unsafe { alloc::realloc(block.0.as_ptr().cast(), Block::layout(old.size), Block::layout(size).size()) };
        let reallocated_block = Block(NonNull::new(reallocated_block.cast())?);
        reallocated_block.write_header(BlockHeader { size, slot: old.slot });
        self.live[old.slot] = reallocated_block;
        self.live_bytes = self.live_bytes - old.size + size;
        Some(reallocated_block)
    }

    fn free(&mut self, block: Block) {
        let BlockHeader { size, slot } = block.header();
        if self.live.try_remove(slot).is_some() {
            self.live_bytes -= size;
            self.recycle_block(block);
        }
    }

    fn recycle_block(&mut self, block: Block) {
        if block.header().size == PAGE_BYTES && self.spare_pages.len() < MAX_SPARE_PAGES {
            self.spare_pages.push(block);
        } else {
            block.deallocate();
        }
    }

    fn take_snapshot(&mut self) {
        let total_bytes = self.snapshot_bytes.len() + mem::take(&mut self.live_bytes);
        self.snapshot_bytes = Vec::with_capacity(total_bytes);
        self.snapshot_blocks.extend(self.live.drain());
        for block in &self.snapshot_blocks {
            let size = block.header().size;
            block.write_header(BlockHeader { size, slot: SNAPSHOT_SLOT });
            // SAFETY: the block is this long.
            self.snapshot_bytes.extend_from_slice(unsafe { slice::from_raw_parts(block.data().cast(), size) });
        }
    }

    fn restore_snapshot(&mut self) {
        for (_, block) in mem::take(&mut self.live) {
            self.recycle_block(block);
        }
        self.live_bytes = 0;
        let mut contents = &self.snapshot_bytes[..];
        for block in &self.snapshot_blocks {
            let first = contents.split_off(..block.header().size).expect("each block was copied");
            // SAFETY: the block is this long, and is no part of the copy.
            unsafe { ptr::copy_nonoverlapping(first.as_ptr().cast(), block.data(), first.len()) };
        }
    }
}

impl Drop for HeapBlocks {
    fn drop(&mut self) {
        self.live
            .drain()
            .chain(self.spare_pages.drain(..))
            .chain(self.snapshot_blocks.drain(..))
            .for_each(Block::deallocate);
    }
}

#[derive(Clone, Default)]
pub(super) struct Memory {
    blocks: Rc<RefCell<HeapBlocks>>,
    memory_limit_attribution: Rc<RefCell<Option<Attribution>>>,
}

impl Memory {
    /// The attribution of the callback that first exceeded the memory limit.
    pub(super) fn memory_limit_attribution(&self) -> Option<Attribution> {
        self.memory_limit_attribution.borrow().clone()
    }

    fn allocate_within_limit(
        &self,
        additional_bytes: usize,
        allocate_block: impl FnOnce(&mut HeapBlocks) -> Option<Block>,
    ) -> *mut u8 {
        let blocks = &mut *self.blocks.borrow_mut();
        let total = blocks.live_bytes.saturating_add(additional_bytes);
        let is_within_limit = total
            <= HEAP_LIMIT_BYTES + if additional_bytes <= MAX_SMALL_ALLOCATION_BYTES { OVERCOMMIT_BYTES } else { 0 };
        let block = is_within_limit.then(|| allocate_block(blocks)).flatten();
        if total > HEAP_LIMIT_BYTES || block.is_none() {
            let running = || try_get_engine().map(|engine| engine.attribution.running()).unwrap_or_default();
            self.memory_limit_attribution.borrow_mut().get_or_insert_with(running);
        }
        block.map_or(ptr::null_mut(), Block::data)
    }
}

// SAFETY: each block is aligned for any value and as long as was asked, and does not move until it is freed or resized.
unsafe impl Allocator for Memory {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.allocate_within_limit(size, |blocks| blocks.allocate(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        let data = self.alloc(count.saturating_mul(size));
        if !data.is_null() {
            // SAFETY: the block is this long.
            unsafe { data.write_bytes(0, count * size) };
        }
        data
    }

    unsafe fn dealloc(&mut self, data: *mut u8) {
        // SAFETY: the caller passes what this allocator returned.
        self.blocks.borrow_mut().free(unsafe { Block::from_data(data) });
    }

    unsafe fn realloc(&mut self, data: *mut u8, size: usize) -> *mut u8 {
        if data.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller passes what this allocator returned.
        let block = unsafe { Block::from_data(data) };
        self.allocate_within_limit(size.saturating_sub(block.header().size), |blocks| blocks.resize(block, size))
    }

    unsafe fn usable_size(data: *mut u8) -> usize {
        // SAFETY: the caller passes what this allocator returned.
        unsafe { Block::from_data(data) }.header().size
    }
}

/// A context, and the memory that it lives in.
pub(super) struct Heap {
    pub context: Context,
    pub memory: Memory,
}

impl Heap {
    pub(super) fn new() -> Self {
        let memory = Memory::default();
        let runtime = Runtime::new_with_alloc(memory.clone()).expect("out of memory for a runtime");
        Self { context: Context::full(&runtime).expect("out of memory for a context"), memory }
    }

    /// Snapshots all current allocations.
    pub(super) fn take_snapshot(&self) {
        self.memory.blocks.borrow_mut().take_snapshot();
    }

    /// The bytes of the snapshot and of the later allocations.
    pub(super) fn get_size(&self) -> usize {
        let blocks = self.memory.blocks.borrow();
        blocks.snapshot_bytes.len() + blocks.live_bytes
    }

    /// # Safety
    /// No JS may be running, and no value that the run made may be used or dropped afterwards.
    pub(super) unsafe fn restore_snapshot(&self) {
        self.memory.blocks.borrow_mut().restore_snapshot();
        self.memory.memory_limit_attribution.take();
    }
}

#[cfg(test)]
mod tests {
    use std::{rc::Rc, thread};

    use crate::{
        engine::{STACK_BYTES, Value},
        loader::run_without_model,
    };

    fn evaluate(script: &str) -> Option<String> {
        let mut output = None;
        run_without_model(Rc::default(), async {
            output = async { Value::evaluate(script)?.settled().await?.to_text() }.await.ok();
        });
        output
    }

    #[test]
    fn snapshot_restore_isolates_runs_on_one_thread() {
        let probe_script = "(async () => { await null; const deep = (n) => { try { return deep(n + 1) } catch { return n } }
            return [Object.getOwnPropertyNames(globalThis), {}.polluted, [].map.name, Math.random(), deep(0)].join() })()";
        let corrupting_scripts = [
            "Object.prototype.polluted = 1; delete Array.prototype.map; for (let n = 0; n < 5e3; n++) globalThis['k' + n] = n",
            "Promise.resolve().then(() => { globalThis.late = 1 }); for (;;) new Promise(() => { for (;;); })",
            "for (const all = [];;) all.push(new ArrayBuffer(3e8))",
        ];
        let run_test = move || {
            let first = evaluate(probe_script).unwrap();
            for corrupting_script in corrupting_scripts {
                evaluate(corrupting_script);
                assert_eq!(evaluate(probe_script).as_ref(), Some(&first), "after {corrupting_script}");
            }
        };
        thread::Builder::new().stack_size(STACK_BYTES).spawn(run_test).unwrap().join().unwrap();
    }
}

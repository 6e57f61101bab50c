//! The table that maps handles to objects.
//!
//! ```text
//!  31 30 | 29 .. 26 | 25 .. 23   | 22 .. 0
//!   0  0 | kind     | generation | index        a handle that `insert` makes, in either ABI
//! ```
//!
//! A slot keeps the whole handle that names it, so a look-up is one comparison, and a handle that
//! is made up, of another kind, or freed finds nothing. The generation runs from 1 to 7, which
//! keeps these handles apart from every predefined one, and catches a stale handle until its slot
//! has been reused seven times. Predefined handles sit in the same table, at their own low bits.

use std::alloc::{Layout, alloc_zeroed};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use shrimpi_core::lock;

const INDEX_BITS: u32 = 23;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
const GENERATIONS: u32 = 7;
const KIND_SHIFT: u32 = 26;
/// Small, since the predefined datatypes touch several chunks in every process.
const CHUNK: usize = 128;
/// Above the low bits of every predefined handle; the highest is `MPI_COMPLEX32` of the MPICH ABI.
const FIRST_INDEX: u32 = 0x2400;

/// How many objects of one kind can exist at once.
pub const CAPACITY: u32 = INDEX_MASK + 1 - FIRST_INDEX;

struct Slot<T> {
    /// While the slot is full, its handle. Otherwise a number whose index is not this slot's.
    handle: AtomicU32,
    /// While the slot is on the free list, the index of the next one, or 0. While it is full, its `keepers`.
    link: AtomicU32,
    object: UnsafeCell<MaybeUninit<T>>,
}

/// Objects by handle. Look-up takes no lock, and objects never move.
pub struct Table<T> {
    chunks: [AtomicPtr<Slot<T>>; (1 << INDEX_BITS) / CHUNK],
    /// The index of the slot freed last, or 0.
    first_free: AtomicU32,
    /// How many slots `insert` has ever used.
    used: AtomicU32,
    /// Whether calls are known to come one at a time, so that `changing` is not needed.
    serial: AtomicBool,
    changing: Mutex<()>,
}

impl<T: Send + Sync> Table<T> {
    /// An empty table. It is all zeroes, so a static one takes no room in the library's file.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; _],
            first_free: AtomicU32::new(0),
            used: AtomicU32::new(0),
            serial: AtomicBool::new(false),
            changing: Mutex::new(()),
        }
    }

    /// Stops locking, or locks again.
    ///
    /// # Safety
    /// While it `is_serial`, no two threads may change the table at once.
    pub unsafe fn assume_serial(&self, is_serial: bool) {
        self.serial.store(is_serial, Relaxed);
    }

    /// The object that `handle` names. The standard forbids freeing a handle while a call uses it,
    /// so the pointer is good for the rest of the call.
    #[inline(always)]
    pub fn get(&self, handle: u64) -> Option<ptr::NonNull<T>> {
        self.full_slot(handle).map(|slot| ptr::NonNull::from(&slot.object).cast())
    }

    /// How many references to that object there are, beside the first. Its users count them.
    pub fn keepers(&self, handle: u64) -> Option<&AtomicU32> {
        self.full_slot(handle).map(|slot| &slot.link)
    }

    /// Stores `object` under a new handle of `kind`, or gives it back if there is no room.
    #[inline(always)]
    pub fn insert(&self, kind: u32, object: T) -> Result<u32, T> {
        let Some((index, slot)) = self.exclusively(|| self.take_slot()) else { return Err(object) };
        let last = (slot.handle.load(Relaxed) >> INDEX_BITS) & GENERATIONS;
        let generation = if last == GENERATIONS { 1 } else { last + 1 };
        let handle = kind << KIND_SHIFT | generation << INDEX_BITS | index;
        // SAFETY: the slot is empty, and this thread alone took it.
        unsafe { slot.fill(handle, object) };
        Ok(handle)
    }

    /// Stores `object` under a predefined handle, unless that is taken, as by another name for it.
    pub fn define(&self, handle: u32, object: T) {
        assert!(is_predefined(handle), "{handle:#x} is not a predefined handle");
        self.exclusively(|| {
            // Not a panic, whose backtrace needs memory too, and hangs without it.
            let slot = (self.slot(handle).or_else(|| self.grow(handle)))
                .unwrap_or_else(|| std::alloc::handle_alloc_error(Layout::new::<[Slot<T>; CHUNK]>()));
            if slot.handle.load(Relaxed) != handle {
                // SAFETY: the slot is empty, and no other thread is changing the table.
                unsafe { slot.fill(handle, object) };
            }
        });
    }

    /// Takes out the object that `handle` names.
    #[inline(always)]
    pub fn remove(&self, handle: u64) -> Option<T> {
        self.exclusively(move || {
            let (slot, handle) = (self.full_slot(handle)?, handle as u32);
            slot.handle.store(handle ^ 1, Relaxed);
            if !is_predefined(handle) {
                slot.link.store(self.first_free.load(Relaxed), Relaxed);
                self.first_free.store(handle & INDEX_MASK, Relaxed);
            }
            // SAFETY: the slot was full and is now marked empty, so the object is read once; no
            // other thread can fill the slot before this closure returns.
            Some(unsafe { (*slot.object.get()).assume_init_read() })
        })
    }

    /// Every handle in use, predefined ones first.
    pub fn handles(&self) -> impl Iterator<Item = u32> {
        (0..FIRST_INDEX + self.used.load(Relaxed)).filter_map(|index| {
            Some(self.slot(index)?.handle.load(Acquire)).filter(|handle| handle & INDEX_MASK == index)
        })
    }

    #[inline(always)]
    fn exclusively<R>(&self, change: impl FnOnce() -> R) -> R {
        if self.serial.load(Relaxed) { change() } else { self.locked(change) }
    }

    #[inline(never)]
    fn locked<R>(&self, change: impl FnOnce() -> R) -> R {
        let _guard = lock(&self.changing);
        change()
    }

    #[inline(always)]
    fn full_slot(&self, handle: u64) -> Option<&Slot<T>> {
        self.slot(handle as u32).filter(|slot| u64::from(slot.handle.load(Acquire)) == handle)
    }

    #[inline(always)]
    fn slot(&self, handle: u32) -> Option<&Slot<T>> {
        let index = (handle & INDEX_MASK) as usize;
        let chunk = self.chunks[index / CHUNK].load(Acquire);
        // SAFETY: a published chunk holds `CHUNK` valid slots, and is never freed.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(index % CHUNK) })
    }

    #[inline(always)]
    fn take_slot(&self) -> Option<(u32, &Slot<T>)> {
        let index = self.first_free.load(Relaxed);
        if index == 0 {
            return self.take_new_slot();
        }
        let slot = self.slot(index)?;
        self.first_free.store(slot.link.load(Relaxed), Relaxed);
        Some((index, slot))
    }

    #[cold]
    fn take_new_slot(&self) -> Option<(u32, &Slot<T>)> {
        let used = Some(self.used.load(Relaxed)).filter(|&used| used < CAPACITY)?;
        let index = FIRST_INDEX + used;
        let slot = self.slot(index).or_else(|| self.grow(index))?;
        self.used.store(used + 1, Relaxed);
        Some((index, slot))
    }

    /// Makes the chunk that `handle` falls in, and returns its slot there.
    fn grow(&self, handle: u32) -> Option<&Slot<T>> {
        // SAFETY: the layout is not empty.
        let chunk = unsafe { alloc_zeroed(Layout::new::<[Slot<T>; CHUNK]>()) }.cast::<Slot<T>>();
        // SAFETY: zeroes make a valid slot. It is an empty one, except at index 0, which this mends.
        unsafe { chunk.as_ref() }?.handle.store(1, Relaxed);
        self.chunks[(handle & INDEX_MASK) as usize / CHUNK].store(chunk, Release);
        self.slot(handle)
    }
}

impl<T> Slot<T> {
    /// # Safety
    /// The slot must be empty, and no other thread may be filling it.
    #[inline(always)]
    unsafe fn fill(&self, handle: u32, object: T) {
        // SAFETY: nobody reads the object until the handle is published.
        unsafe { (*self.object.get()).write(object) };
        self.link.store(0, Relaxed);
        self.handle.store(handle, Release);
    }
}

/// Whether a valid `handle` is one that the ABI defines.
#[inline(always)]
pub fn is_predefined(handle: u32) -> bool {
    handle & INDEX_MASK < FIRST_INDEX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_and_foreign_handles_find_nothing() {
        static TABLE: Table<u32> = Table::new();
        TABLE.define(0x101, 7);
        let first = u64::from(TABLE.insert(1, 8).unwrap());
        for wrong in [0, 1, 0x100, first + 1, first ^ 1 << KIND_SHIFT, first | 1 << 32, u64::MAX] {
            assert!(TABLE.get(wrong).is_none(), "{wrong:#x}");
        }
        assert_eq!(TABLE.remove(first), Some(8));
        assert_eq!(TABLE.remove(first), None);
        let second = TABLE.insert(1, 9).unwrap();
        assert_eq!(second & INDEX_MASK, first as u32 & INDEX_MASK);
        assert!(TABLE.get(first).is_none());
        assert_eq!(TABLE.handles().collect::<Vec<_>>(), [0x101, second]);
    }

    #[test]
    fn threads_never_share_a_slot() {
        static TABLE: Table<(u32, u32)> = Table::new();
        let churn = |thread| {
            for _ in 0..20 {
                let handles: Vec<_> = (0..1500).map(|n| TABLE.insert(2, (thread, n)).unwrap()).collect();
                for (n, handle) in (0..).zip(handles) {
                    assert_eq!(TABLE.remove(handle.into()), Some((thread, n)));
                }
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || churn(thread)))));
        assert!(TABLE.used.load(Relaxed) <= 6000);
    }

    #[test]
    fn predefined_handles_lie_below_the_others() {
        assert!(crate::constants::handles::ALL.iter().all(|it| is_predefined(it.value as u32)));
    }
}

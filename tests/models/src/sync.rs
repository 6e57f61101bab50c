//! Stands in for `std::sync::atomic`, and shows loom what happens in shared memory.
//!
//! Loom's atomics cannot be made of zeroed memory, so each one here finds its loom twin by its
//! address. Nor does loom see plain writes. But it changes threads only at atomics, so whatever has
//! changed in memory by the next one was written by the running thread, and is reported then.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;
pub use std::sync::atomic::Ordering;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use loom::cell::UnsafeCell;
// A sleeper's nap outlasts every store that came before a producer's compiler fence, as if that were a
// full one. The models show the rest of the protocol, not that.
pub use loom::sync::atomic::{fence, fence as compiler_fence};

const LEN: usize = 4096;
const LINE: usize = 64;

/// The shared memory of one execution.
struct Memory {
    /// Not an array, since a model has little stack.
    store: Vec<Cell<u8>>,
    /// The bytes as loom knows them, and a cell for each line.
    known: RefCell<Vec<u8>>,
    lines: Vec<UnsafeCell<()>>,
    /// Made before any thread starts, and handed out in the order of `addresses`.
    twins: Vec<loom::sync::atomic::AtomicU64>,
    addresses: RefCell<Vec<usize>>,
}

impl Memory {
    fn start(&self) -> NonNull<u8> {
        NonNull::from(&self.store[self.store.as_ptr().align_offset(2 * LINE)..]).cast()
    }
}

/// The accesses that are made relaxed, to show that a model depends on their ordering.
#[derive(Clone, Copy, PartialEq)]
pub enum Weakened {
    Nothing,
    Loads,
    Stores,
}

thread_local! {
    pub static WEAKENED: Cell<Weakened> = const { Cell::new(Weakened::Nothing) };
    /// All the threads of a model run on one real thread.
    static MEMORY: RefCell<Option<Rc<Memory>>> = const { RefCell::new(None) };
}

fn memory() -> Rc<Memory> {
    MEMORY.with_borrow(|memory| memory.clone().expect("a model is running"))
}

/// Runs `body` in every order that C11 allows, each time with fresh zeroed memory for its rings.
pub fn model(body: impl Fn(NonNull<u8>) + Send + Sync + 'static) {
    bounded_model(None, body);
}

/// The same, with threads switched against their will at most so often.
pub fn bounded_model(switches: Option<usize>, body: impl Fn(NonNull<u8>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = switches;
    builder.check(move || {
        MEMORY.set(Some(Rc::new(Memory {
            store: vec![Cell::new(0); LEN + 2 * LINE],
            known: vec![0; LEN].into(),
            lines: (0..LEN / LINE).map(|_| UnsafeCell::new(())).collect(),
            twins: (0..24).map(|_| 0.into()).collect(),
            addresses: RefCell::default(),
        })));
        body(memory().start());
    });
}

/// Tells loom of what this thread has written since the last call.
pub fn note_writes() {
    let memory = memory();
    // SAFETY: the store has that many bytes from there on, and no other thread runs meanwhile.
    let now = unsafe { std::slice::from_raw_parts(memory.start().as_ptr(), LEN) };
    let known = &mut memory.known.borrow_mut()[..];
    if now != known {
        for ((now, known), line) in now.chunks(LINE).zip(known.chunks(LINE)).zip(&memory.lines) {
            if now != known {
                line.with_mut(|_| ());
            }
        }
        known.copy_from_slice(now);
    }
}

/// Tells loom that this thread reads `bytes`.
pub fn note_read(bytes: &[u8]) {
    let memory = memory();
    let start = bytes.as_ptr().addr() - memory.start().addr().get();
    memory.lines[start / LINE..(start + bytes.len()).div_ceil(LINE)]
        .iter()
        .for_each(|line| line.with(|_| ()));
}

/// Has `body` fail when loads are made relaxed, and when stores are: so it does depend on their ordering.
pub fn needs_its_ordering(body: fn()) {
    body();
    for weakened in [Weakened::Loads, Weakened::Stores] {
        let run = move || (WEAKENED.set(weakened), body());
        assert!(std::thread::spawn(run).join().is_err(), "the model passes with relaxed accesses");
    }
}

/// It keeps its first value, and its twin holds how much has been added to that.
#[derive(Default)]
pub struct Atomic<T>(std::cell::UnsafeCell<T>);
pub type AtomicBool = Atomic<bool>;
pub type AtomicU8 = Atomic<u8>;
pub type AtomicI32 = Atomic<i32>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;
pub type AtomicUsize = Atomic<usize>;
pub type AtomicPtr<T> = Atomic<*mut T>;

// SAFETY: nothing writes its own bytes.
unsafe impl<T> Sync for Atomic<T> {}
// SAFETY: it holds a number or an address.
unsafe impl<T> Send for Atomic<T> {}

impl<T> From<T> for Atomic<T> {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

fn bits<T: Copy>(value: T) -> u64 {
    let mut bits = 0u64;
    // SAFETY: each `T` above has at most 8 bytes, and no padding.
    unsafe { (&raw mut bits).cast::<T>().write(value) };
    bits
}

impl<T: Copy> Atomic<T> {
    pub const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    fn first(&self) -> u64 {
        // SAFETY: nothing writes it.
        bits(unsafe { *self.0.get() })
    }

    fn added(&self, value: T) -> u64 {
        bits(value).wrapping_sub(self.first())
    }

    /// Loom takes `SeqCst` accesses for weaker ones, so they get a fence.
    fn twin(&self, order: Ordering, operation: impl FnOnce(&loom::sync::atomic::AtomicU64) -> u64) -> T {
        if std::thread::panicking() {
            // SAFETY: nothing writes it. The model has failed, and loom may no longer be used.
            return unsafe { *self.0.get() };
        }
        note_writes();
        let (memory, address) = (memory(), self.0.get().addr());
        let known = memory.addresses.borrow().iter().position(|&known| known == address);
        let index = known.unwrap_or_else(|| {
            memory.addresses.borrow_mut().push(address);
            memory.addresses.borrow().len() - 1
        });
        (order == SeqCst && WEAKENED.get() == Weakened::Nothing).then(|| fence(SeqCst));
        let value = operation(&memory.twins[index]).wrapping_add(self.first());
        // SAFETY: its low bytes are those of a `T` that was stored.
        unsafe { std::mem::transmute_copy(&value) }
    }

    pub fn load(&self, order: Ordering) -> T {
        let order = if WEAKENED.get() == Weakened::Loads { Relaxed } else { order };
        self.twin(order, |twin| twin.load(order))
    }

    pub fn store(&self, value: T, order: Ordering) {
        let order = if WEAKENED.get() == Weakened::Stores { Relaxed } else { order };
        self.twin(order, |twin| (twin.store(self.added(value), order), 0).1);
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.twin(order, |twin| twin.swap(self.added(value), order))
    }

    pub fn compare_exchange(&self, old: T, new: T, success: Ordering, failure: Ordering) -> Result<(), ()> {
        let mut outcome = Ok(0);
        self.twin(success, |twin| {
            outcome = twin.compare_exchange(self.added(old), self.added(new), success, failure);
            0
        });
        outcome.map(drop).map_err(drop)
    }

    pub fn fetch_add(&self, value: T, order: Ordering) -> T {
        let order = if WEAKENED.get() == Weakened::Stores { Relaxed } else { order };
        self.twin(order, |twin| twin.fetch_add(bits(value), order))
    }

    pub fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.twin(order, |twin| twin.fetch_sub(bits(value), order))
    }

    pub fn fetch_or(&self, value: T, order: Ordering) -> T {
        assert_eq!(self.first(), 0);
        self.twin(order, |twin| twin.fetch_or(bits(value), order))
    }
}

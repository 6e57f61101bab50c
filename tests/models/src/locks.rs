//! A window's lock and gate, the engine's biased lock, the helper's duty, and the table of C handles.

use std::rc::Rc;

use loom::cell::Cell;
use loom::sync::{Mutex, MutexGuard};
use loom::thread::{spawn, yield_now};
use rustix::thread::MembarrierCommand;

use crate::control::{Control, LockKind};
use crate::duty::{self, Duty};
use crate::lock::BiasedLock;
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{fence, model, needs_its_ordering};
use crate::table::Table;

/// With compiler fences taken for full ones, as this call makes them.
pub fn membarrier(_: MembarrierCommand) -> rustix::io::Result<()> {
    fence(SeqCst);
    Ok(())
}

pub fn this_thread() -> usize {
    format!("{:?}", loom::thread::current().id()).bytes().map(usize::from).sum()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// Has two threads work on one value. Loom fails the model if their uses of a `Cell` are not ordered.
fn both<T: 'static>(shared: T, first: fn(&T), second: fn(&T)) -> Rc<T> {
    let shared = Rc::new(shared);
    let theirs = shared.clone();
    let other = spawn(move || second(&theirs));
    first(&shared);
    other.join().unwrap();
    shared
}

type Guarded = (Control, Cell<u32>);

fn count(cell: &Cell<u32>) {
    cell.set(cell.get() + 1);
}

#[test]
fn a_windows_lock_orders_its_holders() {
    fn hold(Control { lock, .. }: &Control, kind: LockKind, work: impl FnOnce()) {
        let ticket = lock.ask(kind);
        while !lock.is_due(ticket) {
            yield_now();
        }
        work();
        lock.release(kind);
    }
    let write: fn(&Guarded) = |it| hold(&it.0, LockKind::Exclusive, || count(&it.1));
    needs_its_ordering(|| {
        let read = |it: &Guarded| hold(&it.0, LockKind::Shared, || _ = it.1.get());
        let write = |it: &Guarded| hold(&it.0, LockKind::Exclusive, || count(&it.1));
        model(move |_| drop(both(Guarded::default(), write, read)));
    });
    model(move |_| assert_eq!(both(Guarded::default(), write, write).1.get(), 2));
}

#[test]
fn the_gate_keeps_a_visit_and_a_sweep_apart() {
    needs_its_ordering(|| {
        let sweep = |it: &Guarded| drop((it.0.gate.sweep(), count(&it.1)));
        let alone = |it: &Guarded| drop((it.0.gate.visit((0, 2)), count(&it.1)));
        let among_many = |it: &Guarded| drop((it.0.gate.visit((1, 9)), count(&it.1)));
        for visit in [alone as fn(&Guarded), among_many] {
            model(move |_| assert_eq!(both(Guarded::default(), visit, sweep).1.get(), 2));
        }
    });
}

#[test]
fn the_biased_lock_excludes_an_owner_that_is_being_deposed() {
    fn turn(lock: &BiasedLock<Cell<u32>>) {
        let mut guard = lock.try_as_owner().unwrap_or_else(|| lock.lock_shared());
        count(&guard);
        guard.claim();
    }
    needs_its_ordering(|| {
        model(|_| {
            let lock = Box::new(BiasedLock::new(Cell::new(0)));
            turn(&lock);
            let lock = both(lock, |it| turn(it), |it| turn(it));
            assert_eq!(lock.try_as_owner().unwrap_or_else(|| lock.lock_shared()).get(), 3);
        })
    });
}

#[test]
fn the_helper_never_rests_while_work_is_left() {
    // As the helper does before it sleeps.
    let rest = |it: &Duty| {
        it.state.store(duty::RESTING, SeqCst);
        membarrier(MembarrierCommand::PrivateExpedited).unwrap();
        (it.left.load(Relaxed) == duty::WORK).then(|| it.tick_from(duty::RESTING));
    };
    for leave in [Duty::leave_work, Duty::leave_knocked_work] {
        model(move |_| assert_ne!(both(Duty::default(), leave, rest).state.load(Relaxed), duty::RESTING));
    }
}

/// A handle that races with its making finds nothing, or a whole object.
#[test]
fn the_table_publishes_whole_objects() {
    struct Object(Cell<u32>);
    // SAFETY: loom checks each use.
    unsafe impl Sync for Object {}

    const FIRST: u64 = 1 << 3 | 2;
    needs_its_ordering(|| {
        let insert = |table: &Table<Object>| {
            let object = Object(Cell::new(0));
            count(&object.0);
            assert_eq!(table.insert(0, object).ok(), Some(FIRST as u32));
        };
        // SAFETY: nothing removes it.
        let look = |table: &Table<Object>| _ = table.get(FIRST).map(|it| unsafe { it.as_ref() }.0.get());
        model(move |_| drop(both(Table::new(), insert, look)));
    });
}

//! Warns of threads that call MPI beyond the level that the program has asked for. Other MPIs would break.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use shrimpi::start::place::Trail;

use crate::environment::{self, say};

/// How many threads are in watched calls.
static CALLERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
}

/// A thread's outermost call, until it is dropped.
pub type Caller = scopeguard::ScopeGuard<(), fn(())>;

pub fn enter(call: &str) -> Option<Caller> {
    let (level, is_main) = environment::threading()?;
    let leave: fn(()) = |()| _ = (IS_CALLER.take(), CALLERS.fetch_sub(1, Relaxed));
    let caller = (!IS_CALLER.replace(true)).then(|| scopeguard::guard((), leave))?;
    let (is_alone, ends) = (CALLERS.fetch_add(1, Relaxed) == 0, call == "MPI_Finalize");
    let fault = match level {
        _ if ends && !(is_main && is_alone) => "the thread that has started MPI must end it, and last",
        "MPI_THREAD_SINGLE" | "MPI_THREAD_FUNNELED" if !is_main => "only the main thread may call MPI",
        "MPI_THREAD_SERIALIZED" if !is_alone => "only one thread at a time may call MPI",
        _ => return Some(caller),
    };
    static WARNED: Once = Once::new();
    WARNED.call_once(|| say(&format!("warning: {call}{}: with {level}, {fault}", Trail::here())));
    Some(caller)
}

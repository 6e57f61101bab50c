//! What happens as the process exits.

use std::ffi::{c_int, c_void};

type Handler = fn(i32);

/// Has `handler` called with the exit status, unless it is a forked child that exits.
pub fn on_exit(handler: Handler) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    extern "C" fn run(status: c_int, data: *mut c_void) {
        // SAFETY: it is the box below, and the C library calls this once.
        let (handler, process) = *unsafe { Box::from_raw(data.cast::<(Handler, u32)>()) };
        (process == std::process::id()).then(|| handler(status));
    }
    // SAFETY: `run` may be called at any time from now on.
    unsafe { on_exit(run, Box::into_raw(Box::new((handler, std::process::id()))).cast()) };
}

/// The same for a `handler` that finalizes, which must come before the wait for spawned jobs.
pub fn finish_at_exit(handler: Handler) {
    #[cfg(feature = "spawn")]
    crate::dynamic::spawn::outlast_jobs();
    on_exit(handler);
}

/// Writes out what the program has printed through the C library.
pub fn flush_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Skips the exit handlers, since they may call MPI.
pub fn at_once(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

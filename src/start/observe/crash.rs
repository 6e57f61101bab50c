//! Says where the program was when it crashed.

use std::ffi::c_int;
use std::ptr;

use shrimpi_core::action_of;

use super::place::Trail;
use crate::start::{Process, report};

/// In seconds. The crash may have left a lock held that the report needs.
const PATIENCE: u32 = 10;

/// Takes the signals of a crash, where the program has not.
pub fn watch() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
        let mut action = action_of(signal);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = crashed as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_RESETHAND;
            // SAFETY: the handler is one.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
}

/// A copy of the process writes the report, so that this one dies as it would have, and leaves the same core.
extern "C" fn crashed(signal: c_int) {
    // SAFETY: the process itself makes system calls only; a bare `clone` runs no handler of `fork`. The copy does
    // what is unsafe in a handler, but can harm only itself, and its alarm ends it.
    unsafe {
        match libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) {
            0 => {
                libc::signal(libc::SIGALRM, libc::SIG_DFL);
                libc::alarm(PATIENCE);
                if let Some(runtime) = Process::joined().map(|process| process.world.runtime()) {
                    let call = runtime.current_call().map(|call| format!(" in {}", call.0));
                    let place = format!("{}{}", call.unwrap_or_default(), Trail::here());
                    (!place.is_empty()).then(|| report::say(runtime.rank(), &format!("crashed{place}")));
                }
                libc::_exit(0);
            }
            copy @ 1.. => _ = libc::waitpid(copy as c_int, ptr::null_mut(), libc::__WALL),
            _ => {}
        }
        libc::raise(signal);
    }
}

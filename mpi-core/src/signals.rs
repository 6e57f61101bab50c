//! Keeps the application's signals away from shrimpi's threads.

/// Runs `spawn` with every signal blocked. The threads that it starts inherit that, and so take none.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes make a set of signals, and the calls touch only those and this thread's mask.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let output = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        output
    }
}

//! What the application does with signals, which shrimpi's threads keep out of.

/// What the process does on `signal`.
pub fn action_of(signal: i32) -> libc::sigaction {
    // SAFETY: zeroes make an action, and the call only fills it in.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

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

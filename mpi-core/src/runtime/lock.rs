//! A lock that costs the thread which made it no atomic update, until a second thread shows up.
//!
//! The owner raises a plain flag and then checks that it is still the owner. A newcomer deposes it
//! and then waits for the flag to fall. That is Dekker's exchange, which needs a full fence on both
//! sides; `membarrier` lets the newcomer pay for both. From then on this is a mutex.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

const NOBODY: usize = 0;

pub struct BiasedLock<T> {
    owner: AtomicUsize,
    /// The owner is inside.
    inside: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: as for a mutex: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    shared: Option<MutexGuard<'a, ()>>,
}

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        let can_depose = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        let owner = AtomicUsize::new(if can_depose { this_thread() } else { NOBODY });
        Self { owner, inside: AtomicBool::new(false), mutex: Mutex::new(()), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let me = this_thread();
        if self.owner.load(Relaxed) == me && !self.inside.load(Relaxed) {
            self.inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.owner.load(Relaxed) == me {
                return Guard { lock: self, shared: None };
            }
            self.inside.store(false, Release);
        }
        Guard { lock: self, shared: Some(self.lock_shared()) }
    }

    #[cold]
    #[inline(never)]
    fn lock_shared(&self) -> MutexGuard<'_, ()> {
        assert!(self.owner.load(Relaxed) != this_thread(), "shrimpi was called from inside its own engine");
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if self.owner.load(Relaxed) != NOBODY {
            self.owner.store(NOBODY, SeqCst);
            let fenced = membarrier(MembarrierCommand::RegisterPrivateExpedited)
                .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited));
            if fenced.is_err() {
                // A filter has come between. The timer interrupts of such a pause fence every CPU too.
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            while self.inside.load(Acquire) {
                std::thread::yield_now();
            }
        }
        guard
    }
}

impl<T> Guard<'_, T> {
    /// Whether a second thread has ever taken the lock.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.shared.is_none() {
            self.lock.inside.store(false, Release);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard excludes every other.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard excludes every other.
        unsafe { &mut *self.lock.value.get() }
    }
}

/// A number, never `NOBODY`, that no other living thread has. A `thread_local!` would cost a call
/// inside a shared library.
#[inline(always)]
fn this_thread() -> usize {
    let id: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: by the ELF TLS ABI, the word at fs:0 is the thread's own control block's address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: `pthread_self` has no preconditions.
    unsafe {
        id = libc::pthread_self() as usize;
    }
    id
}

#[cfg(test)]
mod tests {
    use super::BiasedLock;

    #[test]
    fn no_update_is_lost_while_the_owner_is_deposed() {
        for _ in 0..20 {
            let lock = BiasedLock::new(0u64);
            let count = || (0..20_000).for_each(|_| *std::hint::black_box(&mut *lock.lock()) += 1);
            std::thread::scope(|scope| {
                scope.spawn(count);
                scope.spawn(count);
                count();
            });
            assert_eq!(*lock.lock(), 60_000);
        }
    }
}

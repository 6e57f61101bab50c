//! A lock that costs no atomic update to a thread which has been taking it alone.
//!
//! The owner raises a plain flag and then checks that it is still the owner. A newcomer deposes it
//! and then waits for the flag to fall. That is Dekker's exchange, which needs a full fence on both
//! sides; `membarrier` lets the newcomer pay for both. From then on this is a mutex, until one thread
//! has had it so often in a row that it becomes the owner.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, compiler_fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

/// So many turns in a row earn the lock: enough that deposing the owner again costs little beside them.
const STREAK: u32 = 1000;

/// A thread's flag. Each has its own, as one that was deposed may raise it long afterwards.
struct Seat {
    thread: usize,
    inside: AtomicBool,
}

static NOBODY: Seat = Seat { thread: 0, inside: AtomicBool::new(false) };

struct Turns {
    /// Of every thread that was ever the owner.
    seats: Vec<Arc<Seat>>,
    /// The latest thread, and how often in a row it has had the lock.
    streak: (usize, u32),
    can_depose: bool,
}

pub struct BiasedLock<T> {
    /// `NOBODY`, or one of the seats.
    owner: AtomicPtr<Seat>,
    /// A thread whose turns do not count, so that the owner gets the lock back at once after it.
    guest: AtomicUsize,
    /// The mutex's guard, while a [`Guard`] holds that.
    held: UnsafeCell<Option<MutexGuard<'static, Turns>>>,
    mutex: Mutex<Turns>,
    value: UnsafeCell<T>,
}

// SAFETY: as for a mutex: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}
// SAFETY: `held` is empty unless the lock is borrowed.
unsafe impl<T: Send> Send for BiasedLock<T> {}

/// Two words, so that it stays in registers.
pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// `None` if it holds the mutex.
    seat: Option<&'a Seat>,
    not_send: PhantomData<MutexGuard<'a, ()>>,
}

impl<T> BiasedLock<T> {
    /// A lock that the calling thread is about to own.
    pub fn new(value: T) -> Self {
        let can_depose = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        let mutex = Mutex::new(Turns { seats: Vec::new(), streak: (this_thread(), STREAK), can_depose });
        Self {
            owner: AtomicPtr::new((&raw const NOBODY).cast_mut()),
            guest: 0.into(),
            held: None.into(),
            mutex,
            value: value.into(),
        }
    }

    #[inline(always)]
    fn owner(&self) -> &Seat {
        // SAFETY: seats live as long as the lock, and are published with `Release`.
        unsafe { &*self.owner.load(Acquire) }
    }

    /// The lock, if this thread is its owner.
    #[inline(always)]
    pub fn try_as_owner(&self) -> Option<Guard<'_, T>> {
        let seat = self.owner();
        if seat.thread == this_thread() && !seat.inside.load(Relaxed) {
            seat.inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if std::ptr::eq(self.owner.load(Relaxed), seat) {
                return Some(Guard { lock: self, seat: Some(seat), not_send: PhantomData });
            }
            seat.inside.store(false, Release);
        }
        None
    }

    /// The lock, for a thread that is not its owner.
    #[inline(always)]
    pub fn lock_shared(&self) -> Guard<'_, T> {
        self.take_mutex();
        Guard { lock: self, seat: None, not_send: PhantomData }
    }

    #[cold]
    fn take_mutex(&self) {
        let me = this_thread();
        assert!(self.owner().thread != me, "shrimpi was called from inside its own engine");
        let mut turns = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let owner = self.owner();
        if owner.thread != 0 {
            self.owner.store((&raw const NOBODY).cast_mut(), SeqCst);
            turns.fence();
            while owner.inside.load(Acquire) {
                std::thread::yield_now();
            }
        }
        if !self.is_guest() {
            turns.streak = (me, if turns.streak.0 == me { turns.streak.1.saturating_add(1) } else { 1 });
        }
        // SAFETY: only the mutex's holder touches `held`, and empties it before its borrow of the lock ends.
        unsafe {
            *self.held.get() = Some(std::mem::transmute::<MutexGuard<'_, _>, MutexGuard<'static, _>>(turns))
        };
    }

    /// # Safety
    /// This thread holds the mutex, and has no other reference into `held`.
    #[cold]
    unsafe fn claim(&self) {
        // SAFETY: the caller's promise.
        let (Some(turns), me) = (unsafe { &mut *self.held.get() }, this_thread()) else { return };
        if turns.can_depose && turns.streak.0 == me && turns.streak.1 >= STREAK {
            let place = turns.seats.iter().position(|seat| seat.thread == me).unwrap_or_else(|| {
                turns.seats.push(Arc::new(Seat { thread: me, inside: AtomicBool::new(false) }));
                turns.seats.len() - 1
            });
            self.owner.store(Arc::as_ptr(&turns.seats[place]).cast_mut(), Release);
        }
    }

    /// # Safety
    /// Likewise.
    #[cold]
    #[inline(never)]
    unsafe fn release_mutex(&self) {
        // SAFETY: the caller's promise. The guard leaves `held` before it lets the next thread in.
        drop(unsafe { (*self.held.get()).take() });
    }

    /// Has this thread see what any holder has stored, or that holder see what this thread has, as
    /// if it took the lock. The owner is not held up.
    pub fn fence(&self) {
        let mut turns = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if self.owner().thread != 0 {
            turns.fence();
        }
    }

    /// Whether some thread has just been seen to hold it.
    pub fn is_held(&self) -> bool {
        self.owner().inside.load(Relaxed) || self.mutex.try_lock().is_err()
    }

    pub fn become_guest(&self) {
        self.guest.store(this_thread(), Relaxed);
    }

    pub fn is_guest(&self) -> bool {
        self.guest.load(Relaxed) == this_thread()
    }
}

/// Readies the process for deposing. It takes milliseconds once there is a second thread.
pub fn prepare() -> rustix::io::Result<()> {
    membarrier(MembarrierCommand::RegisterPrivateExpedited)
}

impl Turns {
    fn fence(&mut self) {
        let fence = || membarrier(MembarrierCommand::PrivateExpedited);
        if fence().or_else(|_| prepare().and_then(|()| fence())).is_err() {
            // A filter has come between. The timer interrupts of such a pause fence every CPU too.
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.can_depose = false;
        }
    }
}

impl<T> Guard<'_, T> {
    /// Whether it holds the mutex, and so other threads may be about.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.seat.is_none()
    }

    /// Makes this thread the owner from its next turn on, if it has earned that.
    #[inline(always)]
    pub fn claim(&mut self) {
        if self.is_shared() {
            // SAFETY: the guard holds the mutex.
            unsafe { self.lock.claim() }
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.seat {
            Some(seat) => seat.inside.store(false, Release),
            // SAFETY: the guard holds the mutex.
            None => unsafe { self.lock.release_mutex() },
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

/// A number, never 0, that no other living thread has. A `thread_local!` would cost a call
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
    use super::{BiasedLock, STREAK};

    /// Adds one, and returns whether that took the mutex.
    fn count(lock: &BiasedLock<u64>) -> bool {
        let mut guard = lock.try_as_owner().unwrap_or_else(|| lock.lock_shared());
        *std::hint::black_box(&mut *guard) += 1;
        guard.claim();
        guard.is_shared()
    }

    #[test]
    fn no_update_is_lost_while_the_lock_changes_owners() {
        for _ in 0..20 {
            let lock = BiasedLock::new(0);
            let work = || (0..20_000).for_each(|_| _ = count(&lock));
            std::thread::scope(|scope| {
                scope.spawn(work);
                scope.spawn(work);
                work();
            });
            assert_eq!(*lock.try_as_owner().unwrap_or_else(|| lock.lock_shared()), 60_000);
        }
    }

    #[test]
    fn any_thread_that_is_left_alone_stops_paying_for_the_mutex() {
        let lock = BiasedLock::new(0);
        let shared_turns = || (0..3 * STREAK).filter(|_| count(&lock)).count() as u32;
        assert_eq!(shared_turns(), 1);
        std::thread::scope(|scope| drop(scope.spawn(|| assert_eq!(shared_turns(), STREAK))));
        assert_eq!(shared_turns(), STREAK);
        std::thread::scope(|scope| drop(scope.spawn(|| (lock.become_guest(), count(&lock)))));
        assert_eq!(shared_turns(), 1);
    }
}

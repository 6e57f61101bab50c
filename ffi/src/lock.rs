//! Locking. A panic ends the process at the C boundary, so no lock is ever found poisoned.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What `mutex` guards.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

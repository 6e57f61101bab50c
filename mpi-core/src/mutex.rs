//! Plain mutexes. What they guard is whole between any two statements, so poison says nothing.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What `mutex` guards.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

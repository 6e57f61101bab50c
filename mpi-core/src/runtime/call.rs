//! Which call of the application a rank is in, for reports about it.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::observer::{Call, Observer};

pub(super) struct Calls {
    current: AtomicPtr<Call>,
    traces: bool,
    pub observer: Option<Arc<dyn Observer>>,
}

/// Stands for a call until it is dropped.
#[must_use]
pub struct Span<'a> {
    calls: &'a Calls,
    call: &'static Call,
    /// The call whose callback has made this one, if any.
    outer: *mut Call,
}

impl Calls {
    pub fn new(observer: Option<Arc<dyn Observer>>, traces: bool) -> Self {
        Self { current: AtomicPtr::default(), traces, observer }
    }

    #[inline(always)]
    pub fn enter(&self, call: &'static Call) -> Span<'_> {
        let outer = self.current.load(Relaxed);
        self.current.store(ptr::from_ref(call).cast_mut(), Relaxed);
        if self.traces {
            self.trace(Some(call));
        }
        Span { calls: self, call, outer }
    }

    /// Tells the observer of the beginning of `call`, or of the end of the latest.
    #[cold]
    #[inline(never)]
    fn trace(&self, call: Option<&'static Call>) {
        let Some(observer) = &self.observer else { return };
        call.map_or_else(|| observer.end(), |call| observer.begin(call));
    }

    pub fn current(&self) -> Option<&'static Call> {
        // SAFETY: nothing is stored here but null and a `&'static Call`.
        unsafe { self.current.load(Relaxed).as_ref() }
    }
}

impl Drop for Span<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Unless another thread has entered a call since.
        if ptr::eq(self.calls.current.load(Relaxed), self.call) {
            self.calls.current.store(self.outer, Relaxed);
        }
        if self.calls.traces {
            self.calls.trace(None);
        }
    }
}

//! Which call of the application a rank is in, for reports about it.

use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;

/// The name of a call that may wait, such as `&Call("MPI_Recv")`.
#[derive(Debug)]
pub struct Call(pub &'static str);

/// Stands for a call until it is dropped.
#[must_use]
pub struct Span<'a>(#[expect(dead_code, reason = "ties the span to its runtime")] &'a Runtime);

impl Runtime {
    /// Notes that the application has made `call`. Keep the result until the call returns.
    #[inline(always)]
    pub fn enter(&self, call: &'static Call) -> Span<'_> {
        self.call.store(std::ptr::from_ref(call).cast_mut(), Relaxed);
        Span(self)
    }

    /// The latest call that was entered.
    pub fn current_call(&self) -> Option<&'static Call> {
        // SAFETY: only `enter` stores here, and only a `&'static Call`.
        unsafe { self.call.load(Relaxed).as_ref() }
    }
}

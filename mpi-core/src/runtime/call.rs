//! Which call of the application a rank is in, for reports about it.

use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;

/// The name of a call that may wait, such as `&Call("MPI_Recv")`.
#[derive(Debug)]
pub struct Call(pub &'static str);

/// Stands for a call until it is dropped.
#[must_use]
pub struct Span<'a>(
    /// Only in a traced job.
    Option<&'a Runtime>,
);

impl Runtime {
    /// Notes that the application has made `call`. Keep the result until the call returns.
    #[inline(always)]
    pub fn enter(&self, call: &'static Call) -> Span<'_> {
        self.call.store(std::ptr::from_ref(call).cast_mut(), Relaxed);
        if !self.traces {
            return Span(None);
        }
        self.trace(Some(call));
        Span(Some(self))
    }

    /// Tells the observer of the beginning of `call`, or of the end of the latest.
    #[cold]
    #[inline(never)]
    fn trace(&self, call: Option<&'static Call>) {
        match (&self.observer, call) {
            (Some(observer), Some(call)) => observer.begin(call),
            (Some(observer), None) => observer.end(),
            (None, _) => {}
        }
    }

    /// The latest call that was entered.
    pub fn current_call(&self) -> Option<&'static Call> {
        // SAFETY: only `enter` stores here, and only a `&'static Call`.
        unsafe { self.call.load(Relaxed).as_ref() }
    }

    /// Whether the job is checked.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.checks
    }

    /// Ends a checked job that has broken a rule.
    pub fn object(&self, finding: &str) -> ! {
        self.observer.as_ref().expect("a checked job has an observer").object(finding)
    }
}

impl Drop for Span<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(runtime) = self.0 {
            runtime.trace(None);
        }
    }
}

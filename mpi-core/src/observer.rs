//! What a rank tells whoever reports on it: its waits, its calls, its messages and its mistakes.
//!
//! None of it is on the fast path. Waits are told of only once the thread sleeps; a job that is
//! checked or traced sends every message the slow way, behind a label.

use crate::engine::Engine;
pub use crate::engine::{Auditor, Awaited, Moment, Transfer};

/// The name of a call that may wait, such as `&Call("MPI_Recv")`.
#[derive(Debug)]
pub struct Call(pub &'static str);

/// Hears what a rank does.
pub trait Observer: Auditor {
    /// The calling thread, which holds the engine, has found nothing to do, and is about to sleep for
    /// at most 100 ms. Its wait cannot end unless [`Engine::events`] changes, or it is
    /// [`Awaited::Launcher`]. The thread with the id `helper` starts nothing meanwhile.
    fn asleep(&self, engine: &Engine, wait: Wait, helper: Option<i32>);

    /// A descriptor for the helper thread to watch, and to call [`knocked`](Self::knocked) for.
    fn door(&self) -> Option<std::os::fd::RawFd>;

    /// The door may be readable. The rank is in `call`, if in any.
    fn knocked(&self, engine: &Engine, call: Option<&'static Call>);

    /// In a traced job, the calling thread has entered `call`.
    fn begin(&self, call: &'static Call);

    /// It has left the latest call that it entered.
    fn end(&self);
}

/// What a thread waits in, and for.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The application's call.
    pub call: Option<&'static Call>,
    /// What would end it.
    pub awaited: Awaited,
}

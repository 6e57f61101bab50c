//! Running `async` code on the engine's own progress, with no executor beyond this.
//!
//! Such code awaits one request at a time, and nothing else. Inside a task, an await that is not
//! ready suspends the task. Anywhere else it simply waits, so that a blocking collective runs as
//! straight-line code.

use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::access::{Access, Locked};
use crate::engine::{Fuse, Request, Task};
use crate::lock;

/// Marks a waker as a task's, with the task's request as its data. Waking it does nothing.
static TASK: RawWakerVTable = RawWakerVTable::new(|data| RawWaker::new(data, &TASK), |_| {}, |_| {}, |_| {});

const _: () = assert!(usize::BITS == 64, "a request must fit a pointer");

/// The task that is being run, if any.
#[inline(always)]
pub fn current(context: &Context<'_>) -> Option<Request> {
    let waker = context.waker();
    std::ptr::eq(waker.vtable(), &TASK).then(|| Request::from_raw(waker.data().addr() as u64))
}

/// Runs every task that can go on.
#[inline(never)]
pub fn run_all(access: &Access) {
    let is_aide = || lock(&access.aides).iter().any(|&aide| aide == std::thread::current().id());
    let mut engine = access.lock();
    while let Some((request, task)) = engine.requests.next_runnable(|| !is_aide()) {
        drop(engine);
        engine = run(access, request, task);
    }
}

/// Runs a task, outside the engine, until it has to wait or has ended. Gives the engine.
pub fn run(access: &Access, request: Request, mut task: Task) -> Locked<'_> {
    // SAFETY: the table's functions never look at the data.
    let waker = unsafe { Waker::new(std::ptr::without_provenance(request.to_raw() as usize), &TASK) };
    // A task runs inside whatever call is waiting. Unwinding through that would free its buffers.
    let Poll::Ready(status) = Fuse::around(|| task.future.as_mut().poll(&mut Context::from_waker(&waker)))
    else {
        let mut engine = access.lock();
        engine.requests.suspend(request, task);
        return engine;
    };
    // What it owns may call MPI as it goes.
    Fuse::around(|| drop(task));
    let mut engine = access.lock();
    engine.requests.finish(request, status);
    engine
}

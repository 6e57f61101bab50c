//! Running `async` code on the engine's own progress, with no executor beyond this.
//!
//! Such code awaits one request at a time, and nothing else. Inside a task, an await that is not
//! ready suspends the task. Anywhere else it simply waits, so that a blocking collective runs as
//! straight-line code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::Runtime;
use crate::engine::Task;
use crate::{Request, Status};

/// Marks a waker as a task's, with the task's request as its data. Waking it does nothing.
static TASK: RawWakerVTable = RawWakerVTable::new(|data| RawWaker::new(data, &TASK), |_| {}, |_| {}, |_| {});

impl Runtime {
    /// Runs `work` to its end.
    ///
    /// # Panics
    /// If it awaits something other than this runtime's requests.
    #[inline(always)]
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("a collective may await only its own sends and receives"),
        }
    }

    /// Starts `work`, and goes on with it whenever any thread waits or tests.
    pub fn spawn(&self, work: impl Future<Output = Status> + Send + 'static) -> Request {
        let request = self.lock().add_external();
        self.run(request, Box::pin(work));
        request
    }

    /// The status of `request`, once it is complete.
    #[inline(always)]
    pub fn completion(&self, request: Request) -> impl Future<Output = Status> + '_ {
        std::future::poll_fn(move |context| self.poll_request(request, context))
    }

    #[inline(always)]
    pub(crate) fn poll_request(&self, request: Request, context: &Context<'_>) -> Poll<Status> {
        if !std::ptr::eq(context.waker().vtable(), &TASK) {
            return Poll::Ready(self.wait(request));
        }
        let mut engine = self.lock();
        engine.take(request).map(Poll::Ready).unwrap_or_else(|| {
            engine.resume_after(request, Request::from_raw(context.waker().data().addr() as u32));
            Poll::Pending
        })
    }

    #[inline(never)]
    pub(super) fn run_tasks(&self) {
        loop {
            let Some((request, task)) = self.lock().next_runnable() else { return };
            self.run(request, task);
        }
    }

    fn run(&self, request: Request, mut task: Task) {
        // SAFETY: the table's functions never look at the data.
        let waker = unsafe { Waker::new(std::ptr::without_provenance(request.to_raw() as usize), &TASK) };
        // A task runs inside whatever call is waiting. Unwinding through that would free its buffers.
        let poll = catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(&mut Context::from_waker(&waker))));
        match poll.unwrap_or_else(|_| std::process::abort()) {
            Poll::Pending => self.lock().suspend(request, task),
            Poll::Ready(status) => {
                // What it owns may call MPI as it goes.
                drop(task);
                self.lock().complete_external(request, status);
            }
        }
    }
}

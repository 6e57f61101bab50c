//! A thread that does a file's non-blocking calls, one after another. It is made on first need.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use shrimpi_core::{Request, Result, Runtime, Status, without_signals};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Lane {
    /// With no thread to be had, the callers do the work.
    jobs: OnceLock<Option<Sender<Job>>>,
    unfinished: Arc<AtomicUsize>,
}

impl Lane {
    /// Queues `work`, which gives a number of bytes. What it owns is dropped before the request completes.
    pub fn start(
        &self,
        runtime: &Arc<Runtime>,
        work: impl FnOnce() -> Result<usize> + Send + 'static,
    ) -> Request {
        let (request, runtime) = (runtime.lock().requests.add_external(), runtime.clone());
        let unfinished = self.unfinished.clone();
        unfinished.fetch_add(1, Relaxed);
        let job: Job = Box::new(move || {
            // After a panic, this rank and its peers would wait for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| runtime.as_aide(work)))
                .unwrap_or_else(|_| std::process::abort());
            unfinished.fetch_sub(1, Release);
            runtime.lock().requests.complete(request, status(outcome));
        });
        match self.jobs.get_or_init(spawn) {
            Some(jobs) => jobs.send(job).expect("the thread lives as long as the lane"),
            None => job(),
        }
        request
    }

    /// Waits for all that was queued.
    pub fn drain(&self, runtime: &Arc<Runtime>) {
        if self.unfinished.load(Acquire) > 0 {
            _ = runtime.wait(self.start(runtime, || Ok(0)));
        }
    }
}

/// That of a call which has moved so many bytes.
pub fn status(outcome: Result<usize>) -> Status {
    Status { len: *outcome.as_ref().unwrap_or(&0), error: outcome.err(), ..Status::default() }
}

fn spawn() -> Option<Sender<Job>> {
    let (sender, jobs) = channel::<Job>();
    let thread = thread::Builder::new().name("shrimpi-file".into());
    let thread = without_signals(|| thread.spawn(|| jobs.into_iter().for_each(|job| job())));
    thread.ok().map(|_| sender)
}

//! The shared pointer (MPI 4.1 §14.4.4): a counter in rank 0's memory, so it needs no lock and no side file.
//!
//! A task there answers the other ranks, also while rank 0 computes. To set the pointer costs no
//! message: all ranks do so together, and begin a new *era*, whose first question resets the counter.

use std::sync::{Arc, Mutex};

use shrimpi_core::{Buffer, Comm, Request, Result, SendMode, Status, lock};

use crate::team::tag;

pub struct SharedPointer {
    comm: Comm,
    /// The era, and where it began. It is held during a question, so that threads get their own answers.
    era: Mutex<(usize, usize)>,
    /// At rank 0.
    counter: Arc<Counter>,
    server: Option<Request>,
}

/// An era, and how far the pointer has moved in it.
type Counter = Mutex<(usize, usize)>;

/// Moves the pointer on, and gives how far it had moved.
fn add(counter: &Counter, [era, step]: [usize; 2]) -> usize {
    let mut state = lock(counter);
    let before = if state.0 == era { state.1 } else { 0 };
    *state = (era, before.saturating_add(step));
    before
}

/// Answers questions until it gets an empty one.
async fn serve(counter: &Counter, comm: &Comm) -> Result<()> {
    loop {
        let mut question = [0; 2];
        // SAFETY: the receive is awaited before `question` is used again.
        let receive = comm.irecv(unsafe { Buffer::of(&raw mut question[..]) }, None, Some(tag::QUESTION))?;
        let Status { source, len: 1.., .. } = comm.runtime().completion(receive).await.ok()? else {
            return Ok(());
        };
        let answer = [add(counter, question)];
        // SAFETY: the send is awaited while `answer` lives.
        let answer = unsafe { Buffer::of(&answer) };
        let send = comm.isend(&answer, source as usize, tag::ANSWER, SendMode::Standard)?;
        _ = comm.runtime().completion(send).await.ok()?;
    }
}

impl SharedPointer {
    pub fn new(comm: &Comm, position: usize) -> Self {
        let counter = Arc::<Counter>::default();
        let server = (comm.rank() == 0 && comm.size() > 1).then(|| {
            let (own, counter) = (comm.clone(), counter.clone());
            comm.runtime().spawn(false, async move { serve(&counter, &own).await.into() })
        });
        Self { comm: comm.clone(), era: Mutex::new((0, position)), counter, server }
    }

    /// Moves it on, and returns where it was.
    pub fn advance(&self, step: usize) -> Result<usize> {
        let era = lock(&self.era);
        let (question, mut answer) = ([era.0, step], [0]);
        if self.comm.rank() == 0 {
            return Ok(era.1.saturating_add(add(&self.counter, question)));
        }
        // SAFETY: both are lent for one blocking call.
        let (from, into) = unsafe { (Buffer::of(&question), Buffer::of(&raw mut answer[..])) };
        _ = self.comm.sendrecv((&from, 0, tag::QUESTION), (into, Some(0), Some(tag::ANSWER)))?.ok()?;
        Ok(era.1.saturating_add(answer[0]))
    }

    /// Every rank calls this, once it knows that all have had their answers.
    pub fn set(&self, position: usize) {
        let mut era = lock(&self.era);
        *era = (era.0 + 1, position);
    }
}

impl Drop for SharedPointer {
    fn drop(&mut self) {
        if let Some(server) = self.server.filter(|_| !std::thread::panicking())
            && self.comm.send(&Buffer::empty(), 0, tag::QUESTION).is_ok()
        {
            _ = self.comm.runtime().wait(server);
        }
    }
}

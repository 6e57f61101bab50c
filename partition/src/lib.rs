//! Partitioned communication (MPI 4.1 §4): a persistent message whose parts leave as each is ready.
//!
//! The sender makes up a context for the pair, and tells the receiver of it in a greeting that is matched
//! as a message would be. From then on, each of the sender's partitions is a message in that context,
//! with its number as its tag. The receiver may cut the same bytes otherwise.

use std::sync::{Arc, Mutex, OnceLock};

use shrimpi_core::comm::Context;
use shrimpi_core::{Buffer, Comm, Request, Result, SendMode, Status, ensure, error, lock};

/// Either end. It is started as often as the other.
pub struct Partitioned {
    comm: Comm,
    buffer: Buffer,
    partitions: usize,
    /// `None` for no process.
    peer: Option<usize>,
    tag: i32,
    is_sender: bool,
    terms: OnceLock<Result<Terms>>,
    round: Mutex<Round>,
}

/// What the sender lays down.
#[derive(Clone)]
struct Terms {
    channel: Comm,
    partitions: usize,
    /// The bytes in each.
    len: usize,
}

/// One start.
#[derive(Default)]
struct Round {
    /// The receiver's greeting, until its first start takes that over.
    greeting: Option<Request>,
    /// By the sender's partition, its message if that has been started.
    messages: Vec<Option<Request>>,
    /// The request of a sender with partitions that are not ready, and how many those are.
    unready: Option<(Request, usize)>,
}

impl Partitioned {
    /// The end that sends `buffer` to `peer` in equal `partitions`, or the end that receives it from there.
    pub fn new(
        comm: &Comm,
        is_sender: bool,
        (buffer, partitions): (Buffer, usize),
        peer: Option<usize>,
        tag: i32,
    ) -> Result<Arc<Self>> {
        comm.address(peer.unwrap_or(0), tag)?;
        let (terms, round) = Default::default();
        let this =
            Arc::new(Self { comm: comm.clone(), buffer, partitions, peer, tag, is_sender, terms, round });
        lock(&this.round).greeting = peer.map(|peer| comm.runtime().spawn(false, this.clone().greet(peer)));
        // A sender never waits for its greeting.
        is_sender.then(|| this.free());
        Ok(this)
    }

    /// The bytes in each of its own partitions.
    fn len(&self) -> usize {
        self.buffer.len().checked_div(self.partitions).unwrap_or(0)
    }

    async fn greet(self: Arc<Self>, peer: usize) -> Status {
        let (runtime, aside) = (self.comm.runtime(), self.comm.aside_twin());
        let mut words = Box::new([Context::fresh(runtime).0, self.partitions as u64, self.len() as u64]);
        let (group, remote) = (aside.group(), aside.remote().ok());
        let terms = |[context, partitions, len]: [u64; 3]| {
            let channel = Comm::assemble(runtime, Context(context), group.clone(), remote.cloned());
            Terms { channel: channel.expect("a member"), partitions: partitions as usize, len: len as usize }
        };
        self.is_sender.then(|| self.terms.set(Ok(terms(*words))));
        // SAFETY: this task keeps the words until the operation is complete, and any bytes make them.
        let buffer = unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(&*words)) };
        let request = match self.is_sender {
            true => aside.isend(&buffer, peer, self.tag, SendMode::Standard),
            false => aside.irecv(buffer, Some(peer), Some(self.tag)),
        };
        let status = runtime.completion(request.expect("the peer and the tag have been checked")).await;
        self.terms.get_or_init(|| status.ok().map(|_| terms(*words)));
        Status::default()
    }

    /// Starts it. The request of the start before must be complete.
    pub fn start(self: &Arc<Self>) -> Request {
        let runtime = self.comm.runtime();
        if self.is_sender && self.partitions > 0 {
            let request = runtime.lock().requests.add_external();
            let (messages, unready) = (vec![None; self.partitions], Some((request, self.partitions)));
            *lock(&self.round) = Round { greeting: None, messages, unready };
            return request;
        }
        let (this, greeting) = (self.clone(), std::mem::take(&mut *lock(&self.round)).greeting);
        runtime.spawn(false, async move {
            // How it has ended is in the terms.
            let _ = this.comm.runtime().completion(greeting.unwrap_or(Request::DONE)).await;
            this.receive().await.unwrap_or_else(|error| Err(error).into())
        })
    }

    async fn receive(&self) -> Result<Status> {
        let Some((peer, terms)) = self.peer.zip(self.terms.get().cloned()) else { return Ok(Status::NOBODY) };
        let (Terms { channel, partitions, len }, room) = (terms?, self.buffer.len());
        let post = |index: usize| {
            let (start, end) = (room.min(index * len), room.min((index + 1) * len));
            channel.irecv(self.buffer.slice(start, end - start), Some(peer), Some(index as i32)).map(Some)
        };
        let messages = (0..partitions).map(post).collect::<Result<Vec<_>>>()?;
        lock(&self.round).messages.clone_from(&messages);
        let len = room.min(partitions * len);
        Ok(Status { source: peer as u32, tag: self.tag, len, ..self.finish(messages).await })
    }

    async fn finish(&self, messages: Vec<Option<Request>>) -> Status {
        let mut outcome = Ok(());
        for message in messages.into_iter().flatten() {
            outcome = outcome.and(self.comm.runtime().completion(message).await.ok().map(drop));
        }
        outcome.into()
    }

    fn check(&self, is_sender: bool, partition: usize) -> Result<()> {
        let (is_ours, number) = (is_sender == self.is_sender, partition as isize);
        ensure!(is_ours, Request, "the call is for the other end of a partitioned message");
        ensure!(partition < self.partitions, Arg, "there is no partition {number} among {}", self.partitions);
        Ok(())
    }

    /// Sends a partition. Any thread may call it.
    pub fn ready(self: &Arc<Self>, partition: usize) -> Result<()> {
        self.check(true, partition)?;
        let mut round = lock(&self.round);
        let Some((request, unready)) = round.unready.filter(|_| round.messages[partition].is_none()) else {
            return Err(error!(
                Request,
                "partition {partition} is ready already, or the request has not been started"
            ));
        };
        let send = |(peer, terms): (usize, &Terms)| {
            let part = self.buffer.slice(partition * terms.len, terms.len);
            terms.channel.isend(&part, peer, partition as i32, SendMode::Standard)
        };
        let message =
            self.peer.zip(self.terms.get().into_iter().flatten().next()).map_or(Ok(Request::DONE), send)?;
        (round.messages[partition], round.unready) =
            (Some(message), (unready > 1).then_some((request, unready - 1)));
        if unready == 1 {
            let (this, messages, runtime) =
                (self.clone(), std::mem::take(&mut round.messages), self.comm.runtime());
            drop(round);
            runtime.detach(false, async move {
                let status = this.finish(messages).await;
                this.comm.runtime().lock().requests.complete(request, status);
            });
        }
        Ok(())
    }

    /// Whether all of one of the receiver's partitions is there, in the start that has `request` if any has.
    pub fn has_arrived(&self, partition: usize, request: Option<Request>) -> Result<bool> {
        self.check(false, partition)?;
        // Empty partitions go by their places.
        let (own, theirs) = match self.terms.get().into_iter().flatten().next() {
            Some(terms) if terms.len == 0 || self.len() == 0 => (terms.partitions, self.partitions),
            terms => (self.len().max(1), terms.map_or(1, |it| it.len)),
        };
        let covering = partition * own / theirs..((partition + 1) * own).div_ceil(theirs);
        let messages = lock(&self.round).messages.get(covering).map(<[_]>::to_vec);
        let has_arrived = |engine: &mut shrimpi_core::Engine| {
            let is_done = |message: &Option<Request>| message.is_none_or(|it| engine.requests.is_done(it));
            (is_done(&request) || messages.is_some_and(|it| it.iter().all(is_done))).then_some(())
        };
        Ok(self.comm.runtime().try_once(has_arrived).is_some())
    }

    /// Gives up a request that is never to be started again.
    pub fn free(&self) {
        let greeting = lock(&self.round).greeting.take();
        greeting.into_iter().for_each(|greeting| self.comm.runtime().lock().requests.release(greeting));
    }
}

//! How ranks tell each other what they need to make a communicator.
//!
//! A collective's envelope names its sender by rank in the job. So a passing communicator of any
//! subset of ranks can borrow another's context, and the ticket keeps its calls apart.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use crate::collective::{Allgather, Bcast, Blocks, Root};
use crate::comm::{Context, Exchange, MEMBER, Partner, Stamp, Ticket, checked_tag};
use crate::group::Group;
use crate::{Buffer, Comm, Result, Runtime, SendMode};

impl Context {
    /// One that the job has never had.
    pub fn fresh(runtime: &Runtime) -> Self {
        let next = runtime.contexts.fetch_add(1, Relaxed);
        assert!(next as u32 != u32::MAX, "a rank makes fewer than 2³² communicators");
        Self(next >> 32 << 40 | u64::from(next as u32) << 2)
    }
}

/// Copies `words` from `root` to every rank.
async fn broadcast(exchange: Exchange<'_>, root: usize, words: &mut [u64]) -> Result<()> {
    // SAFETY: the step ends before the borrow does.
    exchange.step(&Bcast { buffer: unsafe { Buffer::of(&raw mut *words) }, root: Root::Rank(root) }).await;
    exchange.finish()
}

/// How two groups reach each other: through a leader in each.
pub(super) struct Bridge {
    pub local: Comm,
    pub ticket: Ticket,
    pub leader: usize,
    /// The leader's way to the other leader, and that one's rank in the job.
    pub far: Result<(Comm, Ticket, usize)>,
}

impl Bridge {
    /// Gives every rank what its leader passed as `ours`, and the `len` words that the other passed.
    pub async fn cross(&self, ours: &[u64], len: usize) -> Result<[Vec<u64>; 2]> {
        let mut both = [ours, &vec![0; len]].concat();
        let near = Exchange::new(&self.local, self.ticket);
        if self.local.rank() == self.leader
            && let Err(error) = self.swap(ours, &mut both[ours.len()..]).await
        {
            near.fail(error);
        }
        broadcast(near, self.leader, &mut both).await?;
        let theirs = both.split_off(ours.len());
        Ok([both, theirs])
    }

    pub async fn swap(&self, ours: &[u64], theirs: &mut [u64]) -> Result<()> {
        let (comm, ticket, peer) = self.far.clone()?;
        let (far, other) = (Exchange::new(&comm, ticket), Partner { peer, stamp: Stamp::PLAIN });
        // SAFETY: both operations end before the borrows do.
        let (ours, theirs) = unsafe { (Buffer::of(ours), Buffer::of(&raw mut *theirs)) };
        let send = far.send(other, &ours, SendMode::Standard);
        far.receive(other, &theirs, None).await;
        send.await;
        far.finish()
    }
}

impl Comm {
    /// The bridge between an intercommunicator's two groups, for the call that has `ticket`.
    pub(super) fn bridge(&self, ticket: Ticket) -> Bridge {
        let local = Self::assemble(self.runtime(), self.context(), self.group().clone(), None).expect(MEMBER);
        let far = self.peers().member(0).map(|other| (self.clone(), ticket, other));
        Bridge { local, ticket, leader: 0, far }
    }

    /// Where the ranks of `group` can talk under `tag`, unheard by this communicator's other calls.
    pub(super) fn aside(&self, group: &Group, tag: i32) -> Result<Option<(Comm, Ticket)>> {
        let (context, ticket) = (Context(self.context().0 | Context::ASIDE), Ticket(checked_tag(tag)?));
        Ok(Self::assemble(self.runtime(), context, group.clone(), None).map(|comm| (comm, ticket)))
    }

    /// A new context, the same on every rank.
    pub(super) async fn agree(&self, ticket: Ticket) -> Result<Context> {
        let mut context = [Context::fresh(self.runtime()).0];
        if self.is_inter() {
            let [ours, theirs] = self.bridge(ticket).cross(&context, 1).await?;
            return Ok(Context(ours[0].min(theirs[0])));
        }
        broadcast(Exchange::new(self, ticket), 0, &mut context).await?;
        Ok(Context(context[0]))
    }

    /// The `own` value of each rank of an intracommunicator, in the call that has `ticket`.
    pub fn survey<T: Pod>(&self, ticket: Ticket, own: T) -> Result<Vec<T>> {
        let (exchange, mut all) = (Exchange::new(self, ticket), vec![own; self.size()]);
        // SAFETY: the step ends before `all` is used again.
        let receive = Blocks::even(unsafe { Buffer::of(&raw mut all[..]) }, size_of::<T>());
        self.runtime().block_on(exchange.step(&Allgather { send: None, receive }));
        exchange.finish().map(|()| all)
    }
}

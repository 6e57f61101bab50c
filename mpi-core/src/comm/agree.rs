//! How ranks tell each other what they need to make a communicator.

use bytemuck::Pod;

use super::{Comm, Context, Exchange, Shape, Ticket};
use crate::group::Group;
use crate::{Buffer, Result, SendMode, error};

/// # Safety
/// `items` must outlive every operation that is given the buffer.
unsafe fn buffer<T: Pod>(items: *const [T]) -> Buffer {
    // SAFETY: the caller's promise; and any bytes make a valid `T`.
    unsafe { Buffer::bytes(items.cast(), items.len() * size_of::<T>()) }
}

/// Sends `ours` to one rank, and fills `theirs` from another.
async fn swap<T: Pod>(exchange: &Exchange<'_>, (to, ours): (usize, &[T]), (from, theirs): (usize, &mut [T])) {
    // SAFETY: both operations end before the borrows do.
    let (ours, theirs) = unsafe { (buffer(ours), buffer(&raw mut *theirs)) };
    let (send, receive) =
        (exchange.send(to, &ours, SendMode::Standard), exchange.receive(from, theirs, None));
    receive.await;
    send.await;
}

/// Copies `items` down a binary tree of `size` ranks, among which this one has `place`.
async fn spread<T: Pod>(
    exchange: &Exchange<'_>,
    (place, size): (usize, usize),
    rank_at: impl Fn(usize) -> usize,
    items: &mut [T],
) {
    // SAFETY: every operation ends before the borrow does.
    let items = unsafe { buffer(&raw mut *items) };
    if place > 0 {
        exchange.receive(rank_at((place - 1) / 2), items.clone(), None).await;
    }
    for child in (2 * place + 1..size).take(2) {
        exchange.send(rank_at(child), &items, SendMode::Standard).await;
    }
}

/// Copies `items` from `root` to every rank.
async fn broadcast<T: Pod>(exchange: &Exchange<'_>, root: usize, items: &mut [T]) {
    let (rank, size) = (exchange.comm().rank(), exchange.comm().size());
    spread(exchange, ((rank + size - root) % size, size), |place| (place + root) % size, items).await;
}

/// How two groups reach each other: through a leader in each.
pub(super) struct Bridge<'a> {
    pub local: &'a Comm,
    pub ticket: Ticket,
    pub leader: usize,
    /// The leader's way to the other leader, and that one's rank there.
    pub far: Result<(&'a Comm, Ticket, usize)>,
}

impl Bridge<'_> {
    /// Gives every rank what its leader passed as `ours`, and the `len` items that the other passed.
    pub async fn cross<T: Pod>(&self, ours: &[T], len: usize) -> Result<[Vec<T>; 2]> {
        let mut both = [ours, &vec![T::zeroed(); len]].concat();
        let near = Exchange::new(self.local, self.ticket);
        if self.local.rank() == self.leader
            && let Err(error) = self.swap(ours, &mut both[ours.len()..]).await
        {
            near.fail(error);
        }
        broadcast(&near, self.leader, &mut both).await;
        let theirs = both.split_off(ours.len());
        near.finish().map(|()| [both, theirs])
    }

    async fn swap<T: Pod>(&self, ours: &[T], theirs: &mut [T]) -> Result<()> {
        let (comm, ticket, other) = self.far.clone()?;
        let far = Exchange::new(comm, ticket);
        swap(&far, (other, ours), (other, theirs)).await;
        far.finish()
    }
}

impl Comm {
    /// The bridge between an intercommunicator's two groups.
    pub(super) fn bridge(&self, ticket: Ticket) -> Bridge<'_> {
        Bridge { local: self.local(), ticket, leader: 0, far: Ok((self, ticket, 0)) }
    }

    /// Where some of this communicator's ranks can talk without the rest, under `tag`, and be heard
    /// by no receive of the application. Its ranks are the job's, so they mean the same to any subset.
    pub(super) fn aside(&self, tag: i32) -> Result<(Comm, Ticket)> {
        if tag < 0 {
            return Err(error!(Tag, "the tag {tag} is not between 0 and {}", i32::MAX));
        }
        let (context, job) =
            (Context(self.context().0 | Context::ASIDE), Group::first(self.runtime().size()));
        Ok((Self::including_me(self.runtime(), context, job, Shape::Plain), Ticket(tag)))
    }

    /// A new context, the same on every rank.
    pub(super) async fn agree(&self, ticket: Ticket) -> Result<Context> {
        let mut context = [Context::fresh(self.runtime()).0];
        if self.is_inter() {
            let [ours, theirs] = self.bridge(ticket).cross(&context, 1).await?;
            return Ok(Context(ours[0].min(theirs[0])));
        }
        let exchange = Exchange::new(self, ticket);
        broadcast(&exchange, 0, &mut context).await;
        exchange.finish().map(|()| Context(context[0]))
    }

    /// A new context, the same on every rank of `group`, among which this one has `place`.
    pub(super) async fn agree_aside(&self, ticket: Ticket, group: &Group, place: usize) -> Result<Context> {
        let (exchange, mut context) = (Exchange::new(self, ticket), [Context::fresh(self.runtime()).0]);
        let rank_at = |place| group.job_rank(place).expect("the tree is as large as the group");
        spread(&exchange, (place, group.size()), rank_at, &mut context).await;
        exchange.finish().map(|()| Context(context[0]))
    }

    /// Each local rank's `item`.
    pub(super) async fn survey<T: Pod>(&self, ticket: Ticket, item: T) -> Result<Vec<T>> {
        let (exchange, rank, size) = (Exchange::new(self.local(), ticket), self.rank(), self.size());
        let (mut items, mut known) = (vec![item; size], 1);
        while known < size {
            let (len, (ours, theirs)) = (known.min(size - known), items.split_at_mut(known));
            let (to, from) = ((rank + size - known) % size, (rank + known) % size);
            swap(&exchange, (to, &ours[..len]), (from, &mut theirs[..len])).await;
            known += len;
        }
        items.rotate_right(rank);
        exchange.finish().map(|()| items)
    }

    /// Sends each rank its list, and returns those that arrive, joined in order of rank.
    pub(crate) async fn deliver<T: Pod>(&self, ticket: Ticket, lists: Vec<Vec<T>>) -> Result<Vec<T>> {
        let (exchange, rank, size) = (Exchange::new(self, ticket), self.rank(), self.size());
        let mut arrived = vec![Vec::new(); size];
        for step in 0..size {
            let (to, from, mut len) = ((rank + step) % size, (rank + size - step) % size, [0]);
            swap(&exchange, (to, &[lists[to].len()]), (from, &mut len)).await;
            arrived[from].resize(len[0], T::zeroed());
            swap(&exchange, (to, &lists[to]), (from, &mut arrived[from])).await;
        }
        exchange.finish().map(|()| arrived.concat())
    }
}

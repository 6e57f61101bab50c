//! The ranks that an algorithm runs among.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Blocks, Kind};
use crate::comm::{Exchange, Partner, Pending, Placement, Reach, Stamp};
use crate::group::Group;
use crate::{Buffer, Comm, Request, Runtime, SendMode};

/// The members of one collective call, or some of them, numbered from 0.
///
/// The messages between two members match in the order in which each starts them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    exchange: &'a Exchange<'a>,
    group: &'a Group,
    rank: u32,
    pub(super) reach: Reach,
    stamp: Stamp,
    /// Whether its blocks are shares of a vector, which are sent even if they are empty.
    has_shares: bool,
}

impl<'a> Team<'a> {
    /// The communicator's local group, in a call of `kind`.
    #[inline(always)]
    pub(super) fn local(exchange: &'a Exchange<'a>, kind: Kind) -> Self {
        let comm = exchange.comm();
        let reach = match comm.host_count() {
            1 => Reach::Host,
            hosts if hosts == comm.runtime().size() && comm.size() > 1 => Reach::Network,
            _ => comm.placement().reach,
        };
        let stamp = Stamp::PLAIN.plus(kind as usize);
        Self { exchange, group: comm.group(), rank: comm.rank() as u32, reach, stamp, has_shares: false }
    }

    /// The remote group, in which this process has no rank.
    pub(super) fn remote(self) -> Self {
        Self { group: self.comm().peers(), rank: u32::MAX, reach: Reach::Network, ..self }
    }

    /// Some of the members, among whom this process is number `rank`.
    pub(super) fn part(self, group: &'a Group, rank: usize, reach: Reach) -> Self {
        Self { group, rank: rank as u32, reach, ..self }
    }

    /// Those in `group`, unless this process is not one of them.
    pub fn among(self, group: &'a Group) -> Option<Self> {
        Some(self.part(group, group.rank_of(self.runtime().rank())?, Reach::Network))
    }

    /// For an algorithm that joins blocks or cuts vectors. The length of such a message does not
    /// show its sender's count, and must not let it pass for one of an algorithm that does neither.
    #[inline(always)]
    pub(super) fn indirect(self) -> Self {
        Self { stamp: self.stamp.plus(Kind::COUNT), ..self }
    }

    /// Likewise, for one that gives each member a share of a vector.
    pub(super) fn sharing(self) -> Self {
        Self { has_shares: true, ..self.indirect() }
    }

    /// For one in which members rely on each other to cut `blocks` alike. Uneven ones can differ and
    /// yet add up to the same, so the messages carry a checksum of their lengths.
    #[inline]
    pub(super) fn cutting(self, blocks: &Blocks) -> Self {
        if blocks.even_len().is_some() {
            return self;
        }
        let sum = (0..self.size()).fold(0, |sum, member| (2 * sum + blocks.get(member).len()) % Stamp::COUNT);
        Self { stamp: self.stamp.plus(sum), ..self }
    }

    /// Whether a block or a vector of `len` bytes goes unsent.
    #[inline(always)]
    pub(super) fn skips(self, len: usize) -> bool {
        len == 0 && !self.has_shares && !self.comm().algorithms().sends_empty
    }

    /// Which members share a host, for a team whose reach is [`Reach::Both`].
    pub(super) fn placement(self) -> &'a Placement {
        self.comm().placement()
    }

    /// This process's number.
    #[inline(always)]
    pub fn rank(self) -> usize {
        self.rank as usize
    }

    /// The number of members.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.group.size()
    }

    /// The member `distance` places on, round the ring. The distance is at most the size.
    #[inline(always)]
    pub fn after(self, distance: usize) -> usize {
        let rank = self.rank() + distance;
        if rank >= self.size() { rank - self.size() } else { rank }
    }

    /// The member `distance` places back.
    #[inline(always)]
    pub fn before(self, distance: usize) -> usize {
        self.after(self.size() - distance)
    }

    /// The members at `distances` after this one: one range, or two if they wrap round.
    pub(super) fn arc(self, distances: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let start = self.after(distances.start);
        let end = start + distances.len();
        let ranges = [start..end.min(self.size()), 0..end.saturating_sub(self.size())];
        ranges.into_iter().filter(|members| !members.is_empty())
    }

    /// The call that the team works on.
    #[inline(always)]
    pub fn exchange(self) -> &'a Exchange<'a> {
        self.exchange
    }

    /// The communicator.
    #[inline(always)]
    pub fn comm(self) -> &'a Comm {
        self.exchange.comm()
    }

    #[inline(always)]
    pub(super) fn runtime(self) -> &'a Runtime {
        self.comm().runtime()
    }

    /// The rank of `member` in the job.
    #[inline(always)]
    pub fn job_rank(self, member: usize) -> usize {
        self.group.job_rank(member).expect("an algorithm names only members")
    }

    #[inline(always)]
    pub(super) fn partner(self, member: usize) -> Partner {
        Partner { peer: self.job_rank(member), stamp: self.stamp }
    }

    /// Starts a send.
    #[inline(always)]
    pub fn send(self, to: usize, buffer: &Buffer) -> Pending<'a> {
        self.exchange.send(self.partner(to), buffer, SendMode::Standard)
    }

    /// Starts a send that is all this rank will wait for, so that it has time to help with the copy.
    #[inline(always)]
    pub fn send_alone(self, to: usize, buffer: &Buffer) -> Pending<'a> {
        self.exchange.send(self.partner(to), buffer, SendMode::Blocking)
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn receive(self, from: usize, buffer: Buffer) -> Pending<'a> {
        self.exchange.receive(self.partner(from), &buffer, None)
    }

    /// Sends `outgoing` to one member while it receives `incoming` from another, or the same.
    #[inline(always)]
    pub async fn shift(self, (to, outgoing): (usize, &Buffer), (from, incoming): (usize, Buffer)) {
        let send = self.send(to, outgoing);
        self.receive(from, incoming).await;
        send.await;
    }

    /// Swaps a block with every member of a remote team.
    pub(super) async fn swap_with_all(self, outgoing: impl Fn(usize) -> Buffer, incoming: &Blocks) {
        let mut batch = self.batch();
        for member in 0..self.size() {
            batch.send_any(self, member, &outgoing(member));
        }
        for member in 0..self.size() {
            batch.receive_any(self, member, incoming.get(member));
        }
        batch.finish().await;
    }

    /// Copies `source` to `target`, as a message to oneself would.
    #[inline]
    pub fn copy(self, source: &Buffer, target: &Buffer) {
        self.exchange.copy(source, target);
    }

    /// An empty set of sends and receives.
    #[inline(always)]
    pub fn batch(self) -> Batch<'a> {
        Batch { exchange: self.exchange, requests: SmallVec::new() }
    }
}

/// Sends and receives that are under way together.
#[must_use]
pub struct Batch<'a> {
    exchange: &'a Exchange<'a>,
    requests: SmallVec<[Request; 16]>,
}

impl<'a> Batch<'a> {
    /// Adds one.
    #[inline(always)]
    pub fn add(&mut self, pending: Pending<'a>) {
        if !pending.is_done() {
            self.requests.push(pending.into_request());
        }
    }

    /// Adds a send, unless it is of nothing and may be left out. It matches [`receive_any`](Self::receive_any).
    #[inline(always)]
    pub fn send_any(&mut self, team: Team<'a>, to: usize, buffer: &Buffer) {
        if !team.skips(buffer.len()) {
            self.add(team.send(to, buffer));
        }
    }

    /// Adds a receive, likewise.
    #[inline(always)]
    pub fn receive_any(&mut self, team: Team<'a>, from: usize, buffer: Buffer) {
        if !team.skips(buffer.len()) {
            self.add(team.receive(from, buffer));
        }
    }

    /// Whether nothing is under way.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Waits for all, which leaves the batch empty.
    #[inline(always)]
    pub async fn finish(&mut self) {
        while let Some(request) = self.requests.pop() {
            self.exchange.pending(request).await;
        }
    }
}

impl Drop for Batch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        while let Some(request) = self.requests.pop() {
            drop(self.exchange.pending(request));
        }
    }
}

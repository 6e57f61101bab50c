//! Making one communicator from another (MPI 4.1 §7.4.2). Each constructor is collective, and gives
//! `None` to a rank that is not in the result.

use std::any::Any;
use std::sync::Arc;

use crate::comm::{Arrangement, Context, Neighbours};
use crate::group::Group;
use crate::{Comm, Request, Result, error};

const NO_COLOUR: u64 = u64::MAX;

impl Comm {
    /// The same ranks, neighbours and attachment, with a new context.
    pub fn dup(&self) -> Result<Comm> {
        Ok(self.twin(self.runtime().block_on(self.agree(self.ticket()))?))
    }

    /// Starts a [`Comm::dup`]. The duplicate can communicate once the request is complete.
    pub fn idup(&self) -> (Comm, Request) {
        // Until then it has a context that nobody else knows, so that misuse disturbs nothing.
        let twin = self.twin(Context::fresh(self.runtime()));
        let (parent, child, ticket) = (self.clone(), twin.clone(), self.ticket());
        let work = async move { parent.agree(ticket).await.map(|context| child.set_context(context)).into() };
        (twin, self.runtime().spawn(false, work))
    }

    /// The ranks that give the same `colour`, ordered by `key` and then by rank. An
    /// intercommunicator's colour makes one only if both sides have it. [`Comm::place`] is that of a host.
    pub fn split(&self, colour: Option<u64>, key: i64) -> Result<Option<Comm>> {
        let (runtime, ticket, colour) = (self.runtime(), self.ticket(), colour.unwrap_or(NO_COLOUR));
        let vote = [colour, key as u64, Context::fresh(runtime).0];
        if !self.is_inter() {
            let ours = party(self.group(), self.survey(ticket, vote)?.as_flattened(), colour);
            return Ok(ours.and_then(|(group, context)| Self::assemble(runtime, context, group, None)));
        }
        let bridge = self.bridge(ticket);
        let votes = bridge.local.survey(ticket, vote)?.into_flattened();
        let [ours, theirs] = runtime.block_on(bridge.cross(&votes, vote.len() * self.peers().size()))?;
        let parties = party(self.group(), &ours, colour).zip(party(self.peers(), &theirs, colour));
        let Some(((group, a), (remote, b))) = parties else { return Ok(None) };
        Ok(Self::assemble(runtime, Context(a.0.min(b.0)), group, Some(remote)))
    }

    /// The ranks of `group`, which is part of the local group. Ranks of an intracommunicator may give
    /// different groups, if those have no rank in common.
    pub fn create(&self, group: &Group) -> Result<Option<Comm>> {
        self.require_members(group)?;
        if self.is_inter() {
            let place = group.rank_of(self.runtime().rank());
            return self.split(place.map(|_| 0), place.unwrap_or(0) as i64);
        }
        let context = self.runtime().block_on(self.agree(self.ticket()))?;
        Ok(Self::assemble(self.runtime(), context, group.clone(), None))
    }

    /// The same, but collective only over `group`. Calls that threads make at once need different tags.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Comm>> {
        self.require_intra()?;
        self.require_members(group)?;
        let Some((aside, ticket)) = self.aside(group, tag)? else { return Ok(None) };
        Ok(Some(aside.twin(self.runtime().block_on(aside.agree(ticket))?)))
    }

    /// Like [`Comm::create`] on an intracommunicator, for a `group` that is known to be part of it.
    /// `arrange` gets a member's new rank, and gives its [`Comm::neighbours`] and [`Comm::attachment`].
    pub fn create_arranged<T: Any + Send + Sync>(
        &self,
        group: Group,
        arrange: impl FnOnce(usize) -> (Neighbours, T),
    ) -> Result<Option<Comm>> {
        self.require_intra()?;
        let context = self.runtime().block_on(self.agree(self.ticket()))?;
        Ok(Self::assemble(self.runtime(), context, group, None).map(|comm| {
            let (neighbours, attachment) = arrange(comm.rank());
            comm.arranged(Some(Arc::new(Arrangement { neighbours, attachment })))
        }))
    }

    fn require_members(&self, group: &Group) -> Result<()> {
        match group.members().position(|member| !self.group().contains(member)) {
            Some(rank) => Err(error!(Group, "rank {rank} of the group is not in the communicator")),
            None => Ok(()),
        }
    }
}

/// The `voters` that chose `colour`, in order, and the context that the first of them offered. Each
/// vote is a colour, a key and a fresh context.
fn party(voters: &Group, votes: &[u64], colour: u64) -> Option<(Group, Context)> {
    let agrees = |(_, [chosen, _, _]): &(usize, &[u64; 3])| *chosen == colour && colour != NO_COLOUR;
    let mut members: Vec<_> = voters.members().zip(votes.as_chunks().0).filter(agrees).collect();
    members.sort_by_key(|(_, [_, key, _])| *key as i64);
    let &(_, &[_, _, context]) = members.first()?;
    Some((Group::of(members.into_iter().map(|(member, _)| member)), Context(context)))
}

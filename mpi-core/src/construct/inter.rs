//! Joining two groups into an intercommunicator, and merging one (MPI 4.1 §7.6.2).

use super::agree::Bridge;
use crate::comm::{Context, MEMBER, Ticket};
use crate::group::Group;
use crate::{Comm, Result, ensure, error};

impl Comm {
    /// The intercommunicator between this communicator's ranks and those of another, which make the
    /// same call. Only at rank `leader` do `peer` and `tag` count: `peer` is a communicator that
    /// reaches the other leader, and that leader's rank in it.
    ///
    /// Groups of several jobs are left to `introduce`, as their members may never have met. The leaders
    /// can use its argument to send each other as many words as they receive.
    pub fn connect(
        &self,
        leader: usize,
        peer: Option<(&Comm, usize)>,
        tag: i32,
        introduce: impl FnOnce(&dyn Fn(&[u64], &mut [u64]) -> Result<()>) -> Result<Comm>,
    ) -> Result<Comm> {
        self.require_intra()?;
        self.group().member(leader)?;
        // An error of the leader's goes over the bridge, so that its group is not left waiting.
        let far = self.way_to_leader(peer, tag);
        let is_mixed = self.is_mixed() || far.as_ref().is_ok_and(|far| far.2 >= self.runtime().size());
        let (runtime, bridge) =
            (self.runtime(), Bridge { local: self.clone(), ticket: self.ticket(), leader, far });

        let claim = [Context::fresh(runtime).0, self.size() as u64, is_mixed.into()];
        let [ours, theirs] = runtime.block_on(bridge.cross(&claim, claim.len()))?;
        if ours[2] | theirs[2] != 0 {
            return introduce(&|ours, theirs| runtime.block_on(bridge.swap(ours, theirs)));
        }
        let members: Vec<_> = self.group().members().map(|member| member as u64).collect();
        let [_, members] = runtime.block_on(bridge.cross(&members, theirs[1] as usize))?;
        let remote = Group::of(members.into_iter().map(|member| member as usize));
        for rank in remote.members() {
            let is_ours = self.group().contains(rank);
            ensure!(!is_ours, Comm, "the two groups must not overlap, but rank {rank} of the job is in both");
        }
        let context = Context(ours[0].min(theirs[0]));
        Ok(Self::assemble(runtime, context, self.group().clone(), Some(remote)).expect(MEMBER))
    }

    fn way_to_leader(&self, peer: Option<(&Comm, usize)>, tag: i32) -> Result<(Comm, Ticket, usize)> {
        let Some((peer, other)) = peer else {
            return Err(error!(Comm, "the leader gave no valid communicator that reaches the other leader"));
        };
        let (aside, ticket) = peer.aside(self.group(), tag)?.expect(MEMBER);
        Ok((aside, ticket, peer.peers().member(other)?))
    }

    /// The intracommunicator of an intercommunicator's two groups. The group that says `high` comes
    /// second; if they say the same, the one whose leader is later in the job, or was spawned, does.
    pub fn merge(&self, high: bool) -> Result<Comm> {
        let (runtime, local, remote) = (self.runtime(), self.group(), self.remote()?);
        let claim = [high.into(), Context::fresh(runtime).0];
        let [ours, theirs] = runtime.block_on(self.bridge(self.ticket()).cross(&claim, 2))?;
        let (group, first) =
            if ours < theirs { (local.union(remote), ours) } else { (remote.union(local), theirs) };
        Ok(Self::assemble(runtime, Context(first[1]), group, None).expect(MEMBER))
    }
}

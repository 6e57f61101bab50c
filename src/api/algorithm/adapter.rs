//! Turns each of the core's calls into the regions that its [`Kind`] promises.

use shrimpi_core::Buffer;
use shrimpi_core::collective::{self as core, Blocks, Collective, Custom, Outgoing, Root, Work};
use shrimpi_core::op::Reducer;

use super::{Case, Kind, Own, Team};

/// A user's algorithms for the kinds that are one collective to the core.
pub struct Adapter(pub Vec<Own>);

/// One of the core's calls.
pub trait Arrange: Collective {
    /// Which it is, and the bytes in its data if all ranks have as many.
    fn kind(&self) -> (Kind, Option<usize>);

    fn reducer(&self) -> Option<&Reducer> {
        None
    }

    /// Gives `team` its regions.
    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>);

    /// Moves a result to where the program wants it.
    fn deliver(&self, _: &Team<'_>) {}
}

impl<C: Arrange> Custom<C> for Adapter {
    fn run<'a>(&'a self, core: core::Team<'a>, call: &'a C) -> Work<'a> {
        let (kind, bytes) = call.kind();
        let case = Case {
            size: core.size(),
            bytes,
            is_commutative: call.reducer().is_none_or(Reducer::is_commutative),
        };
        let Some(own) =
            self.0.iter().rfind(|own| own.kind == kind).filter(|own| own.algorithm.accepts(&case))
        else {
            return Box::pin(call.within(core));
        };
        let mut team = Team::new(core, call.reducer());
        call.arrange(&mut team, core);
        Box::pin(async move {
            own.algorithm.run(&team).await;
            team.finish().await;
            call.deliver(&team);
        })
    }
}

fn rank_of(root: Root) -> usize {
    let Root::Rank(root) = root else { unreachable!("only an intercommunicator has such a root") };
    root
}

fn even(blocks: &Blocks) -> Option<&Buffer> {
    blocks.even_len().and(blocks.whole())
}

/// Has the data be `result`, with the input in it; or if this rank gets no result, a copy of the input.
fn start_from(team: &Team<'_>, core: core::Team<'_>, send: &Option<Buffer>, result: &Buffer, counts: bool) {
    if counts {
        send.iter().for_each(|input| core.copy(input, result));
    }
    team.set_data(
        if counts { result.clone() } else { team.duplicate(send.as_ref().unwrap_or(result)) },
        true,
    );
}

/// Has the data be `whole`, which `blocks` make up.
fn cut(team: &mut Team<'_>, whole: Buffer, blocks: &Blocks) {
    team.set_data(whole, true);
    let (data, item, mut end) = (team.data(), team.item_size(), 0);
    let block = |rank| {
        let start = end;
        end += blocks.get(rank).len() / item;
        data.slice(start..end)
    };
    team.blocks = (0..team.size()).map(block).collect();
}

impl Arrange for core::Barrier {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Barrier, Some(0))
    }

    fn arrange(&self, _: &mut Team<'_>, _: core::Team<'_>) {}
}

impl Arrange for core::Bcast {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Bcast, Some(self.buffer.len()))
    }

    fn arrange(&self, team: &mut Team<'_>, _: core::Team<'_>) {
        team.root = rank_of(self.root);
        team.set_data(self.buffer.clone(), true);
    }
}

impl Arrange for core::Allreduce {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Allreduce, Some(self.receive.len()))
    }

    fn reducer(&self) -> Option<&Reducer> {
        Some(&self.reducer)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        start_from(team, core, &self.send, &self.receive, true);
    }
}

impl Arrange for core::Reduce {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Reduce, Some(self.send.as_ref().unwrap_or(&self.receive).len()))
    }

    fn reducer(&self) -> Option<&Reducer> {
        Some(&self.reducer)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        team.root = rank_of(self.root);
        start_from(team, core, &self.send, &self.receive, team.root == team.rank());
    }
}

impl Arrange for core::Scan {
    fn kind(&self) -> (Kind, Option<usize>) {
        (
            if self.exclusive { Kind::Exscan } else { Kind::Scan },
            Some(self.send.as_ref().unwrap_or(&self.receive).len()),
        )
    }

    fn reducer(&self) -> Option<&Reducer> {
        Some(&self.reducer)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        start_from(team, core, &self.send, &self.receive, !self.exclusive || team.rank() > 0);
    }
}

fn input(call: &core::ReduceScatter) -> &Buffer {
    call.send.whole().expect("listed blocks are refused")
}

impl Arrange for core::ReduceScatter {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::ReduceScatter, Some(input(self).len()))
    }

    fn reducer(&self) -> Option<&Reducer> {
        Some(&self.reducer)
    }

    fn arrange(&self, team: &mut Team<'_>, _: core::Team<'_>) {
        cut(team, team.duplicate(input(self)), &self.send);
    }

    fn deliver(&self, team: &Team<'_>) {
        let (own, len) = (team.block(team.rank()), self.send.get(team.rank()).len());
        team.copy(own, team.adopt(self.receive.as_ref().unwrap_or(input(self)).slice(0, len), true));
    }
}

impl Arrange for core::Gather {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Gather, None)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        team.root = rank_of(self.root);
        if team.root != team.rank() {
            return self.send.iter().for_each(|own| team.set_data(own.clone(), false));
        }
        self.send.iter().for_each(|own| core.copy(own, &self.receive.get(team.root)));
        team.blocks = (0..team.size()).map(|rank| team.adopt(self.receive.get(rank), true)).collect();
    }
}

impl Arrange for core::Scatter {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Scatter, None)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        team.root = rank_of(self.root);
        if team.root != team.rank() {
            return self.receive.iter().for_each(|own| team.set_data(own.clone(), true));
        }
        self.receive.iter().for_each(|own| core.copy(&self.send.get(team.root), own));
        team.outgoing = (0..team.size()).map(|rank| team.adopt(self.send.get(rank), false)).collect();
    }
}

impl Arrange for core::Allgather {
    fn kind(&self) -> (Kind, Option<usize>) {
        even(&self.receive).map_or((Kind::Allgatherv, None), |data| (Kind::Allgather, Some(data.len())))
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        self.send.iter().for_each(|own| core.copy(own, &self.receive.get(team.rank())));
        match even(&self.receive) {
            Some(data) => cut(team, data.clone(), &self.receive),
            None => {
                team.blocks = (0..team.size()).map(|rank| team.adopt(self.receive.get(rank), true)).collect()
            }
        }
    }
}

impl Arrange for core::Alltoall {
    fn kind(&self) -> (Kind, Option<usize>) {
        even(&self.receive).map_or((Kind::Alltoallv, None), |data| (Kind::Alltoall, Some(data.len())))
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        if let Some(data) = even(&self.receive) {
            self.send.iter().filter_map(even).for_each(|input| core.copy(input, data));
            return cut(team, data.clone(), &self.receive);
        }
        let sent = |rank| {
            self.send.as_ref().map_or_else(|| team.duplicate(&self.receive.get(rank)), |all| all.get(rank))
        };
        team.outgoing = (0..team.size()).map(|rank| team.adopt(sent(rank), false)).collect();
        team.blocks = (0..team.size()).map(|rank| team.adopt(self.receive.get(rank), true)).collect();
    }
}

impl Arrange for core::Neighbours {
    fn kind(&self) -> (Kind, Option<usize>) {
        (Kind::Neighbors, None)
    }

    fn arrange(&self, team: &mut Team<'_>, core: core::Team<'_>) {
        let edges = core.comm().neighbours().expect("the call has been checked");
        let sent = |block| match &self.send {
            Outgoing::Same(buffer) => buffer.clone(),
            Outgoing::Each(blocks) => blocks.get(block),
        };
        team.outgoing = (0..edges.outdegree).map(|block| team.adopt(sent(block), false)).collect();
        team.blocks = (0..edges.indegree).map(|block| team.adopt(self.receive.get(block), true)).collect();
    }
}

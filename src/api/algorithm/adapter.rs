//! Turns each of the core's calls into the regions that its [`Kind`] promises.

use shrimpi_core::Buffer;
use shrimpi_core::collective::{self as core, Blocks, Collective, Custom, Outgoing, Root, Work};
use shrimpi_core::op::Reducer;

use super::{Case, Kind, Own, Region, Team};

/// A user's algorithms for the kinds that are one collective to the core.
pub struct Adapter(pub Vec<Own>);

macro_rules! calls {
    ($($name:ident),*) => {
        /// One of the core's calls.
        #[derive(Clone, Copy)]
        pub enum Call<'a> {
            $($name(&'a core::$name),)*
        }

        $(impl<'a> From<&'a core::$name> for Call<'a> {
            fn from(call: &'a core::$name) -> Self {
                Self::$name(call)
            }
        })*
    };
}

calls! {
    Barrier, Bcast, Allreduce, Reduce, Scan, ReduceScatter, Gather, Scatter, Allgather, Alltoall, Neighbours
}

impl<C: Collective> Custom<C> for Adapter
where
    for<'a> &'a C: Into<Call<'a>>,
{
    fn run<'a>(&'a self, core: core::Team<'a>, arguments: &'a C) -> Work<'a> {
        let call: Call<'a> = arguments.into();
        let (kind, bytes, reducer, root) = call.describe();
        let case =
            Case { size: core.size(), bytes, is_commutative: reducer.is_none_or(Reducer::is_commutative) };
        let own = self.0.iter().rfind(|own| own.kind == kind).filter(|own| own.algorithm.accepts(&case));
        let Some(own) = own else { return Box::pin(arguments.within(core)) };
        let Root::Rank(root) = root else { unreachable!("only an intercommunicator has such a root") };
        let mut team = Team::new(core, reducer, root);
        call.arrange(&mut team, core);
        Box::pin(async move {
            own.algorithm.run(&team).await;
            team.finish().await;
            // Any other result is where the program wants it already.
            if let Call::ReduceScatter(call) = call {
                let result =
                    call.receive.as_ref().unwrap_or(input(call)).slice(0, call.send.get(team.rank()).len());
                team.copy(team.block(team.rank()), team.adopt(result, true));
            }
        })
    }
}

impl<'a> Call<'a> {
    /// Which it is, the bytes in its data if all ranks have as many, how those combine, and its root.
    fn describe(self) -> (Kind, Option<usize>, Option<&'a Reducer>, Root) {
        const FIRST: Root = Root::Rank(0);
        let own = |send: &Option<Buffer>, receive| Some(send.as_ref().unwrap_or(receive).len());
        let if_even = |blocks, kind, otherwise| match even(blocks) {
            Some(data) => (kind, Some(data.len()), None, FIRST),
            None => (otherwise, None, None, FIRST),
        };
        match self {
            Self::Barrier(core::Barrier) => (Kind::Barrier, Some(0), None, FIRST),
            Self::Bcast(it) => (Kind::Bcast, Some(it.buffer.len()), None, it.root),
            Self::Allreduce(it) => (Kind::Allreduce, Some(it.receive.len()), Some(&it.reducer), FIRST),
            Self::Reduce(it) => (Kind::Reduce, own(&it.send, &it.receive), Some(&it.reducer), it.root),
            Self::Scan(it) => {
                let kind = if it.exclusive { Kind::Exscan } else { Kind::Scan };
                (kind, own(&it.send, &it.receive), Some(&it.reducer), FIRST)
            }
            Self::ReduceScatter(it) => (Kind::ReduceScatter, Some(input(it).len()), Some(&it.reducer), FIRST),
            Self::Gather(it) => (Kind::Gather, None, None, it.root),
            Self::Scatter(it) => (Kind::Scatter, None, None, it.root),
            Self::Allgather(it) => if_even(&it.receive, Kind::Allgather, Kind::Allgatherv),
            Self::Alltoall(it) => if_even(&it.receive, Kind::Alltoall, Kind::Alltoallv),
            Self::Neighbours(_) => (Kind::Neighbors, None, None, FIRST),
        }
    }

    /// Gives `team` its regions.
    fn arrange(self, team: &mut Team<'_>, core: core::Team<'_>) {
        let (rank, size, is_root) = (team.rank(), team.size(), team.rank() == team.root());
        // The data is `result`, with the input in it; or if this rank gets no result, a copy of the input.
        let start_from = |send: &Option<Buffer>, result: &Buffer, counts: bool| {
            if !counts {
                return team.set_data(team.duplicate(send.as_ref().unwrap_or(result)), true);
            }
            send.iter().for_each(|input| core.copy(input, result));
            team.set_data(result.clone(), true);
        };
        match self {
            Self::Barrier(_) => {}
            Self::Bcast(it) => team.set_data(it.buffer.clone(), true),
            Self::Allreduce(it) => start_from(&it.send, &it.receive, true),
            Self::Reduce(it) => start_from(&it.send, &it.receive, is_root),
            Self::Scan(it) => start_from(&it.send, &it.receive, !it.exclusive || rank > 0),
            Self::ReduceScatter(it) => cut(team, team.duplicate(input(it)), &it.send),
            Self::Gather(it) if !is_root => it.send.iter().for_each(|own| team.set_data(own.clone(), false)),
            Self::Gather(it) => {
                it.send.iter().for_each(|own| core.copy(own, &it.receive.get(rank)));
                team.blocks = adopt(team, size, |rank| it.receive.get(rank), true);
            }
            Self::Allgather(core::Allgather { send, receive }) => {
                send.iter().for_each(|own| core.copy(own, &receive.get(rank)));
                match even(receive) {
                    Some(data) => cut(team, data.clone(), receive),
                    None => team.blocks = adopt(team, size, |rank| receive.get(rank), true),
                }
            }
            Self::Scatter(it) if !is_root => {
                it.receive.iter().for_each(|own| team.set_data(own.clone(), true))
            }
            Self::Scatter(it) => {
                it.receive.iter().for_each(|own| core.copy(&it.send.get(rank), own));
                team.outgoing = adopt(team, size, |rank| it.send.get(rank), false);
            }
            Self::Alltoall(core::Alltoall { send, receive }) => {
                if let Some(data) = even(receive) {
                    send.iter().filter_map(even).for_each(|input| core.copy(input, data));
                    return cut(team, data.clone(), receive);
                }
                let sent =
                    |to| send.as_ref().map_or_else(|| team.duplicate(&receive.get(to)), |all| all.get(to));
                team.outgoing = adopt(team, size, sent, false);
                team.blocks = adopt(team, size, |rank| receive.get(rank), true);
            }
            Self::Neighbours(it) => {
                let edges = core.comm().neighbours().expect("the call has been checked");
                let sent = |block| match &it.send {
                    Outgoing::Same(buffer) => buffer.clone(),
                    Outgoing::Each(blocks) => blocks.get(block),
                };
                team.outgoing = adopt(team, edges.outdegree, sent, false);
                team.blocks = adopt(team, edges.indegree, |block| it.receive.get(block), true);
            }
        }
    }
}

fn even(blocks: &Blocks) -> Option<&Buffer> {
    blocks.even_len().and(blocks.whole())
}

fn input(call: &core::ReduceScatter) -> &Buffer {
    call.send.whole().expect("listed blocks are refused")
}

/// A region for each of `count` blocks that lie anywhere.
fn adopt(team: &Team<'_>, count: usize, block: impl Fn(usize) -> Buffer, is_writable: bool) -> Vec<Region> {
    (0..count).map(|index| team.adopt(block(index), is_writable)).collect()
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

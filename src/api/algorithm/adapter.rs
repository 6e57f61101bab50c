//! Turns each of the core's calls into the regions that its [`Kind`] promises.

use shrimpi_core::Buffer;
use shrimpi_core::collective::{self as core, AnyCall, Blocks, Custom, Root, Work};

use super::{Case, Kind, Own, Region, Team};

/// A user's algorithms for the kinds that are one collective to the core.
pub struct Adapter(pub Vec<Own>);

impl Custom for Adapter {
    fn run<'a>(&'a self, core: core::Team<'a>, call: AnyCall<'a>) -> Option<Work<'a>> {
        let ((kind, bytes), reducer) = (describe(call), call.reducer());
        let case =
            Case { size: core.size(), bytes, is_commutative: reducer.is_none_or(|it| it.is_commutative()) };
        let own = self.0.iter().rfind(|own| own.kind == kind).filter(|own| (own.accepts)(&case))?;
        let mut team = Team::new(core, reducer, call.root().map_or(0, Root::rank));
        arrange(call, &mut team, core);
        Some(Box::pin(async move {
            (own.run)(&team).await;
            team.finish().await;
            // Any other result is where the program wants it already.
            if let AnyCall::ReduceScatter(call) = call {
                team.copy(team.block(team.rank()), team.adopt(call.output(core), true));
            }
        }))
    }
}

/// Which `call` is, and the bytes in its data if all ranks have as many.
fn describe(call: AnyCall<'_>) -> (Kind, Option<usize>) {
    let own = |send: &Option<Buffer>, receive| Some(send.as_ref().unwrap_or(receive).len());
    let if_even =
        |blocks, kind, otherwise| even(blocks).map_or((otherwise, None), |it| (kind, Some(it.len())));
    match call {
        AnyCall::Barrier(_) => (Kind::Barrier, Some(0)),
        AnyCall::Bcast(it) => (Kind::Bcast, Some(it.buffer.len())),
        AnyCall::Allreduce(it) => (Kind::Allreduce, Some(it.receive.len())),
        AnyCall::Reduce(it) => (Kind::Reduce, own(&it.send, &it.receive)),
        AnyCall::Scan(it) if it.exclusive => (Kind::Exscan, own(&it.send, &it.receive)),
        AnyCall::Scan(it) => (Kind::Scan, own(&it.send, &it.receive)),
        AnyCall::ReduceScatter(it) => (Kind::ReduceScatter, Some(it.input().len())),
        AnyCall::Gather(_) => (Kind::Gather, None),
        AnyCall::Scatter(_) => (Kind::Scatter, None),
        AnyCall::Allgather(it) => if_even(&it.receive, Kind::Allgather, Kind::Allgatherv),
        AnyCall::Alltoall(it) => if_even(&it.receive, Kind::Alltoall, Kind::Alltoallv),
        AnyCall::Neighbours(_) => (Kind::Neighbors, None),
    }
}

/// Gives `team` the regions of `call`.
fn arrange(call: AnyCall<'_>, team: &mut Team<'_>, core: core::Team<'_>) {
    let (rank, size, is_root) = (team.rank(), team.size(), team.rank() == team.root());
    // The data is `result`, with the input in it; or if this rank gets no result, a copy of the input.
    let start_from = |send: &Option<Buffer>, result: &Buffer, counts: bool| {
        if !counts {
            return team.set_data(team.duplicate(send.as_ref().unwrap_or(result)), true);
        }
        send.iter().for_each(|input| core.copy(input, result));
        team.set_data(result.clone(), true);
    };
    match call {
        AnyCall::Barrier(_) => {}
        AnyCall::Bcast(it) => team.set_data(it.buffer.clone(), true),
        AnyCall::Allreduce(it) => start_from(&it.send, &it.receive, true),
        AnyCall::Reduce(it) => start_from(&it.send, &it.receive, is_root),
        AnyCall::Scan(it) => start_from(&it.send, &it.receive, !it.exclusive || rank > 0),
        AnyCall::ReduceScatter(it) => cut(team, team.duplicate(it.input()), &it.send),
        AnyCall::Gather(it) if !is_root => it.send.iter().for_each(|own| team.set_data(own.clone(), false)),
        AnyCall::Gather(it) => {
            it.send.iter().for_each(|own| core.copy(own, &it.receive.get(rank)));
            team.blocks = adopt(team, size, |rank| it.receive.get(rank), true);
        }
        AnyCall::Allgather(core::Allgather { send, receive }) => {
            send.iter().for_each(|own| core.copy(own, &receive.get(rank)));
            match even(receive) {
                Some(data) => cut(team, data.clone(), receive),
                None => team.blocks = adopt(team, size, |rank| receive.get(rank), true),
            }
        }
        AnyCall::Scatter(it) if !is_root => {
            it.receive.iter().for_each(|own| team.set_data(own.clone(), true))
        }
        AnyCall::Scatter(it) => {
            it.receive.iter().for_each(|own| core.copy(&it.send.get(rank), own));
            team.outgoing = adopt(team, size, |rank| it.send.get(rank), false);
        }
        AnyCall::Alltoall(core::Alltoall { send, receive }) => {
            if let Some(data) = even(receive) {
                send.iter().filter_map(even).for_each(|input| core.copy(input, data));
                return cut(team, data.clone(), receive);
            }
            let sent = |to| send.as_ref().map_or_else(|| team.duplicate(&receive.get(to)), |all| all.get(to));
            team.outgoing = adopt(team, size, sent, false);
            team.blocks = adopt(team, size, |rank| receive.get(rank), true);
        }
        AnyCall::Neighbours(it) => {
            let edges = core.comm().neighbours().expect("the call has been checked");

            team.outgoing = adopt(team, edges.outdegree, |block| it.send.get(block), false);
            team.blocks = adopt(team, edges.indegree, |block| it.receive.get(block), true);
        }
    }
}

fn even(blocks: &Blocks) -> Option<&Buffer> {
    blocks.even_len().and(blocks.whole())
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

//! The arguments of each collective. `None` stands for `MPI_IN_PLACE`.

use super::{Blocks, Root, Team};
use crate::Buffer;
use crate::op::Reducer;

/// No rank leaves before all have come.
#[derive(Clone, Copy)]
pub struct Barrier;

/// Every rank gets the root's data.
pub struct Bcast {
    /// Only read at the root, and written elsewhere.
    pub buffer: Buffer,
    /// Who has the data.
    pub root: Root,
}

/// The root gets all ranks' vectors, combined item by item in rank order.
pub struct Reduce {
    /// This rank's vector. At the root it may be in place, in `receive`.
    pub send: Option<Buffer>,
    /// For the result. Ignored except at the root.
    pub receive: Buffer,
    /// How items combine.
    pub reducer: Reducer,
    /// Who gets the result.
    pub root: Root,
}

/// Every rank gets all ranks' vectors, combined item by item in rank order.
pub struct Allreduce {
    /// This rank's vector, unless it is in place, in `receive`.
    pub send: Option<Buffer>,
    /// For the result.
    pub receive: Buffer,
    /// How items combine.
    pub reducer: Reducer,
}

/// All ranks' vectors are combined item by item in rank order, and each rank gets one block.
pub struct ReduceScatter {
    /// This rank's vector: an even or a packed block for each rank of the local group.
    pub send: Blocks,
    /// For this rank's block of the result. In place, that goes to the start of `send`.
    pub receive: Option<Buffer>,
    /// How items combine.
    pub reducer: Reducer,
}

impl ReduceScatter {
    /// This rank's whole vector.
    pub fn input(&self) -> &Buffer {
        self.send.whole().expect("listed blocks are refused")
    }

    /// Where this rank's block of the result belongs.
    #[inline(always)]
    pub fn output(&self, team: Team<'_>) -> Buffer {
        self.receive.clone().unwrap_or_else(|| self.input().slice(0, self.send.get(team.rank()).len()))
    }
}

/// Each rank gets the vectors of the ranks up to it, combined item by item in rank order.
pub struct Scan {
    /// This rank's vector, unless it is in place, in `receive`.
    pub send: Option<Buffer>,
    /// For the result. An exclusive scan leaves rank 0's alone.
    pub receive: Buffer,
    /// How items combine.
    pub reducer: Reducer,
    /// Whether a rank's own vector is left out of its result.
    pub exclusive: bool,
}

/// The root gets a block from every rank.
pub struct Gather {
    /// This rank's block. The root's may be in place, in `receive`.
    pub send: Option<Buffer>,
    /// For the blocks. Except at the root, it only tells whether they are even.
    pub receive: Blocks,
    /// Who gets them.
    pub root: Root,
}

impl Gather {
    /// This rank's block, wherever it is.
    pub(super) fn own(&self) -> Buffer {
        self.send.clone().unwrap_or_else(|| self.receive.get(self.root.rank()))
    }
}

/// Every rank gets a block from the root.
pub struct Scatter {
    /// The blocks. Except at the root, it only tells whether they are even.
    pub send: Blocks,
    /// For this rank's block. The root's may stay in place, in `send`.
    pub receive: Option<Buffer>,
    /// Who has them.
    pub root: Root,
}

/// Every rank gets a block from every rank.
pub struct Allgather {
    /// This rank's block, unless it is in place, in `receive`.
    pub send: Option<Buffer>,
    /// For the blocks.
    pub receive: Blocks,
}

impl Allgather {
    /// This rank's block, wherever it is.
    #[inline(always)]
    pub(super) fn own(&self, rank: usize) -> Buffer {
        self.send.clone().unwrap_or_else(|| self.receive.get(rank))
    }

    /// Puts this rank's block in its place.
    #[inline(always)]
    pub(super) fn place_own(&self, team: Team<'_>) {
        if let Some(send) = &self.send {
            team.copy(send, &self.receive.get(team.rank()));
        }
    }
}

/// Every rank sends a block of its own to every rank.
pub struct Alltoall {
    /// The blocks to send, unless they are in place: each where its answer goes.
    pub send: Option<Blocks>,
    /// For the blocks that come.
    pub receive: Blocks,
}

impl Alltoall {
    #[inline(always)]
    pub(super) fn outgoing(&self) -> &Blocks {
        self.send.as_ref().unwrap_or(&self.receive)
    }
}

/// Every rank sends a block along each edge of its communicator's topology.
pub struct Neighbours {
    /// A block for each destination. They may be the same memory.
    pub send: Blocks,
    /// For a block from each source.
    pub receive: Blocks,
}

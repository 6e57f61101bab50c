//! Refuses one buffer for both sides of a collective (MPI 4.1 §2.3).
//!
//! A call compares addresses, and no more unless they are equal. Equal addresses prove nothing:
//! displacements and datatypes may keep the two sides apart, as in a halo exchange. So the call is
//! refused only if some byte is then found to be both sent and received. `MPI_BOTTOM` may be both.
//!
//! Nothing has been sent by then, so a rank that alone is refused can make the call again.

use std::ops::Range;

use shrimpi_core::collective::{Allgather, Alltoall, Blocks, Gather, Neighbours, Outgoing, Scatter};
use shrimpi_core::{Buffer, Comm};

use crate::prelude::*;

/// What a program can do about it.
#[derive(Clone, Copy)]
pub enum Remedy {
    SendInPlace,
    ReceiveInPlace,
    /// The call has no form that works in place.
    Separate,
}

impl Remedy {
    /// Itself, unless `comm` is an intercommunicator, on which nothing works in place.
    fn on(self, comm: &Comm) -> Self {
        if comm.is_inter() { Self::Separate } else { self }
    }

    #[cold]
    fn error(self) -> Error {
        let remedy = match self {
            Self::SendInPlace => "pass MPI_IN_PLACE as the send buffer",
            Self::ReceiveInPlace => "pass MPI_IN_PLACE as the receive buffer",
            Self::Separate => "use two, since this call cannot take MPI_IN_PLACE",
        };
        fail!(MPI_ERR_BUFFER, "the send and receive buffers are the same; {remedy}")
    }
}

/// Whether the two arguments name one buffer.
#[inline(always)]
pub fn same(one: *const c_void, other: *const c_void) -> bool {
    one == other && !one.is_null()
}

/// For a reduction, whose sides have one datatype and so meet at their first item, if they have one.
#[inline(always)]
pub fn check_vectors<A: Abi>(
    (sendbuf, recvbuf): (*const c_void, *const c_void),
    len: usize,
    comm: MPI_Comm<A>,
) -> Result<()> {
    if same(sendbuf, recvbuf) && len != 0 {
        Err(Remedy::SendInPlace.on(&comm.get()?.core).error())
    } else {
        Ok(())
    }
}

/// Whether a rank's `own` buffer is the one for all the blocks, or its own block, so many `items` into that.
#[inline(always)]
pub fn same_or_within<A: Abi>(
    own: *const c_void,
    all: *const c_void,
    items: i64,
    datatype: MPI_Datatype<A>,
) -> bool {
    let extent = datatype.find().map_or(0, |datatype| datatype.core.extent());
    same(own, all) || same(own, all.wrapping_byte_offset(extent.wrapping_mul(items as isize)))
}

/// How many items lie before this rank's block, among even blocks.
#[inline(always)]
pub fn before_even(count: impl Integer, comm: &Comm) -> i64 {
    count.wide().wrapping_mul(comm.rank() as i64)
}

/// The same in a `v` form.
#[inline(always)]
pub fn before_varying(displacements: In<impl Integer>, comm: &Comm) -> i64 {
    displacements
        .slice(comm.peers().size())
        .ok()
        .and_then(|all| all.get(comm.rank()))
        .map_or(0, |own| own.wide())
}

/// The call that `make` makes, unless its addresses are `suspect` and its sides do share a byte.
// The check makes a call of its own. Lending it this one would cost every call several copies of it.
#[inline(always)]
pub fn guarded<T: TwoSided>(suspect: bool, comm: &Comm, make: impl Fn() -> Result<T> + Copy) -> Result<T> {
    if suspect {
        check(comm, make)?;
    }
    make()
}

#[cold]
#[inline(never)]
fn check<T: TwoSided>(comm: &Comm, make: impl Fn() -> Result<T>) -> Result<()> {
    let apart = make()?.runs(comm).is_none_or(|(sent, received)| are_apart(sent, received));
    if apart { Ok(()) } else { Err(T::REMEDY.on(comm).error()) }
}

fn are_apart(sent: Runs, received: Runs) -> bool {
    let sided = sent.into_iter().map(|run| (run, 0)).chain(received.into_iter().map(|run| (run, 1)));
    let mut runs: Vec<_> = sided.filter(|(run, _)| !run.is_empty()).collect();
    runs.sort_unstable_by_key(|(run, _)| run.start);
    let mut reached = [0; 2];
    runs.into_iter().all(|(run, side)| {
        reached[side] = reached[side].max(run.end);
        run.start >= reached[1 - side]
    })
}

/// Addresses that one side is sure to use.
type Runs = Vec<Range<usize>>;

/// A call that sends from one buffer and receives into another.
pub trait TwoSided {
    const REMEDY: Remedy;

    /// What it sends and what it receives, unless it has only one side.
    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)>;
}

impl TwoSided for Gather {
    const REMEDY: Remedy = Remedy::SendInPlace;

    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)> {
        Some((of_buffer(self.send.as_ref()?), of_peers(&self.receive, comm)))
    }
}

impl TwoSided for Scatter {
    const REMEDY: Remedy = Remedy::ReceiveInPlace;

    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)> {
        Some((of_peers(&self.send, comm), of_buffer(self.receive.as_ref()?)))
    }
}

impl TwoSided for Allgather {
    const REMEDY: Remedy = Remedy::SendInPlace;

    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)> {
        Some((of_buffer(self.send.as_ref()?), of_peers(&self.receive, comm)))
    }
}

impl TwoSided for Alltoall {
    const REMEDY: Remedy = Remedy::SendInPlace;

    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)> {
        Some((of_peers(self.send.as_ref()?, comm), of_peers(&self.receive, comm)))
    }
}

impl TwoSided for Neighbours {
    const REMEDY: Remedy = Remedy::Separate;

    /// Blocks past the edge of a grid do not count.
    fn runs(&self, comm: &Comm) -> Option<(Runs, Runs)> {
        let edges = comm.neighbours().ok().filter(|edges| !edges.sends.is_empty())?;
        let used =
            |blocks, edges: &[(usize, usize)]| edges.iter().map(|edge| block_run(blocks, edge.0)).collect();
        let sent = match &self.send {
            Outgoing::Same(buffer) => of_buffer(buffer),
            Outgoing::Each(blocks) => used(blocks, &edges.sends),
        };
        Some((sent, used(&self.receive, &edges.receives)))
    }
}

fn of_buffer(buffer: &Buffer) -> Runs {
    vec![run(buffer, 0, buffer.len())]
}

fn of_peers(blocks: &Blocks, comm: &Comm) -> Runs {
    (0..comm.peers().size()).map(|index| block_run(blocks, index)).collect()
}

fn block_run(blocks: &Blocks, index: usize) -> Range<usize> {
    if let Some((whole, len)) = blocks.whole().zip(blocks.even_len()) {
        return run(whole, index * len, len);
    }
    let block = blocks.get(index);
    run(&block, 0, block.len())
}

/// Addresses that the items in these packed bytes of `buffer` are sure to use: all of them if they lie
/// in one piece, and otherwise the lowest of the first item, so that the cost is not that of packing.
fn run(buffer: &Buffer, offset: usize, len: usize) -> Range<usize> {
    let datatype = buffer.datatype();
    let (start, len) = match buffer.as_ptr() {
        _ if len == 0 => return 0..0,
        Some(start) => (start.wrapping_add(offset), len),
        None => {
            let item = datatype.extent().wrapping_mul((offset / datatype.size()) as isize);
            (buffer.origin().wrapping_offset(item.wrapping_add(datatype.true_lb())), 1)
        }
    };
    start.addr()..start.addr().saturating_add(len)
}

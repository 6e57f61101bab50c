//! Collective reductions.

use shrimpi_core::collective::{Allreduce, Blocks, Reduce, ReduceScatter, Root, Scan};
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::Op;

use super::arguments::whole;
pub use super::*;

/// A reduction's input and output, and the count and datatype of both.
#[derive(Clone, Copy)]
pub struct Vectors(pub Buf, pub BufMut, pub MPI_Count, pub MPI_Datatype);

impl Vectors {
    #[inline(always)]
    fn at(self, base: Buf) -> Items {
        Items(base, self.2, self.3)
    }

    /// Where the input is.
    #[inline(always)]
    fn input(self) -> Buf {
        if self.0.is_in_place() { self.1 } else { self.0 }
    }

    /// The buffer at `base`, unless the two are one. They have one datatype, and so would meet at their first item.
    #[inline(always)]
    fn apart(self, base: Buf, comm: MPI_Comm) -> Result<Buffer> {
        let buffer = self.at(base).buffer()?;
        if self.0.is_same(self.1) && !buffer.is_empty() {
            return Err(alias::refusal(alias::SEND_IN_PLACE, &comm.get()?.core));
        }
        Ok(buffer)
    }

    /// The input, unless it is in place, and the output.
    #[inline(always)]
    fn both(self, comm: MPI_Comm) -> Result<(Option<Buffer>, Buffer)> {
        Ok((self.at(self.0).optional()?, self.apart(self.1, comm)?))
    }

    /// The buffer for this rank's block of a scattered result, unless that is in place.
    #[inline(always)]
    fn share(self, comm: MPI_Comm) -> Result<Option<Buffer>> {
        let (send, receive) = self.both(comm)?;
        Ok(send.map(|_| receive))
    }
}

/// Combines all ranks' vectors at the root.
#[inline(always)]
pub fn MPI_Reduce(vectors: Vectors, op: MPI_Op, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    let (send, receive) = match (rooted.is_root, rooted.takes_part) {
        (true, true) => vectors.both(comm)?,
        (true, false) => (Some(Buffer::empty()), vectors.at(vectors.1).buffer()?),
        (false, _) => (rooted.own(vectors.at(vectors.0))?, Buffer::empty()),
    };
    let reducer = match rooted.root {
        // A bystander's datatype and operation need not go together.
        Root::Elsewhere => Op::BOR.bind(&Basic::Byte.into())?,
        _ => op.bind(vectors.3)?,
    };
    Ok(Reduce { send, receive, reducer, root: rooted.root })
}

/// Combines all ranks' vectors at every rank.
#[inline(always)]
pub fn MPI_Allreduce(vectors: Vectors, op: MPI_Op, comm: MPI_Comm) -> Result<impl Collective> {
    let (send, receive) = vectors.both(comm)?;
    Ok(Allreduce { send, receive, reducer: op.bind(vectors.3)? })
}

/// Combines the vectors of the ranks up to each.
#[inline(always)]
pub fn MPI_Scan(vectors: Vectors, op: MPI_Op, comm: MPI_Comm) -> Result<impl Collective> {
    let (send, receive) = vectors.both(comm)?;
    Ok(Scan { send, receive, reducer: op.bind(vectors.3)?, exclusive: false })
}

/// Combines the vectors of the ranks before each.
#[inline(always)]
pub fn MPI_Exscan(vectors: Vectors, op: MPI_Op, comm: MPI_Comm) -> Result<impl Collective> {
    let (send, receive) = if comm.get()?.core.rank() == 0 && !vectors.0.is_in_place() {
        // With no result, one buffer would do no harm. But the other ranks refuse it, and this one must keep in step.
        (Some(vectors.apart(vectors.0, comm)?), Buffer::empty())
    } else {
        vectors.both(comm)?
    };
    Ok(Scan { send, receive, reducer: op.bind(vectors.3)?, exclusive: true })
}

/// Combines all ranks' vectors, and gives each rank an equal block of the result.
#[inline(always)]
pub fn MPI_Reduce_scatter_block(shares: Vectors, op: MPI_Op, comm: MPI_Comm) -> Result<impl Collective> {
    let send = shares.at(shares.input()).blocks(comm.get()?.core.size())?;
    Ok(ReduceScatter { send, receive: shares.share(comm)?, reducer: op.bind(shares.3)? })
}

/// Combines all ranks' vectors, and gives the ranks blocks of different lengths.
#[inline(always)]
pub fn MPI_Reduce_scatter<C: Count>(
    sendbuf: Buf,
    recvbuf: BufMut,
    recvcounts: In<C>,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    let core = &comm.get()?.core;
    let (counts, mut total) = (recvcounts.slice(core.size())?, Some(0usize));
    for count in counts {
        let count = count.count()?;
        total = total.and_then(|total| total.checked_add(count));
    }
    let own = Vectors(sendbuf, recvbuf, counts[core.rank()].into(), datatype);
    let (vector, receive) = (whole(own.input(), total, datatype)?, own.share(comm)?);
    let item = vector.datatype().size();
    let send = Blocks::packed(vector, counts.iter().map(|count| count.wide() as usize * item));
    Ok(ReduceScatter { send, receive, reducer: op.bind(datatype)? })
}

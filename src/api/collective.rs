//! Collectives (MPI 4.1 §6), each written once for [`Comm`], where it waits, and [`Scope`], where it
//! does not.

use shrimpi_core::collective::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Blocks, Gather, Neighbours, Reduce, ReduceScatter, Scan,
    Scatter,
};
use shrimpi_core::{Buffer as Raw, Call, Result};

use super::bools::Mender;
use super::data::zero;
use super::op::Reduction;
use crate::{Buffer, BufferMut, Comm, Data, Pending, Root, Scope, Value};

/// `whole`, cut into `count` equal blocks of `T`s. If that leaves a rest, the core refuses them.
#[inline(always)]
fn even<T: Data>(whole: Raw, count: usize) -> Blocks {
    let each = super::buffer::count::<T>(whole.len()).checked_div(count).unwrap_or(0);
    Blocks::even(whole, each * T::layout().size())
}

/// `whole`, cut into blocks of so many `T`s.
fn counted<T: Data>(whole: Raw, counts: &[usize]) -> Blocks {
    let item = T::layout().size();
    Blocks::packed(whole, counts.iter().map(|count| count.saturating_mul(item)))
}

/// The type of an argument that a collective reads.
macro_rules! input {
    ($item:ty) => { &'a (impl Buffer<Item = $item> + ?Sized) };
}

/// The type of one that it writes.
macro_rules! output {
    ($item:ty) => { &'a mut (impl BufferMut<Item = $item> + ?Sized) };
}

/// Defines each call on both types. A body builds the core's call from the arguments and `comm`, in
/// an `unsafe` block: it may take `raw` buffers and have `mender` lend one, which stay borrowed until the call is complete.
macro_rules! collectives {
    ($mender:ident; $(
        $(#[$doc:meta])* $blocking:literal $starting:literal
        fn $name:ident $(<$item:ident>)? ($comm:pat_param $(, $argument:ident: $kind:ty)* $(,)?) $body:block
    )*) => {
        /// Collectives. Every rank makes the same calls in the same order, with as many items: one
        /// that gets more or fewer than its buffer holds has an error, even if that is empty. A root
        /// is a rank; only an intercommunicator needs the other forms of [`Root`].
        #[allow(unused, clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        impl Comm {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<'a $(, $item: Data)?>(&self $(, $argument: $kind)*) -> Result<()> {
                let ($comm, mut $mender) = (&self.core, Mender::default());
                // SAFETY: the buffers are borrowed until this returns.
                let call = unsafe { $body };
                self.call(&Call($blocking), |comm| comm.run(&call))
            }
        )*}

        #[allow(unused)]
        impl<'a> Scope<'a> {$(
            #[doc = concat!("Starts a [`Comm::", stringify!($name), "`] (`", $starting, "`).")]
            pub fn $name $(<$item: Data>)? (&self $(, $argument: $kind)*) -> Result<Pending<'_>> {
                let ($comm, mut $mender) = (&self.comm.core, Mender::default());
                // SAFETY: the buffers are borrowed for `'a`, and the scope's owner waits before that ends.
                let call = unsafe { $body };
                self.start(&Call($starting), None, $mender, |comm| comm.start(call))
            }
        )*}
    };
}

collectives! { mender;
    /// Returns when every rank has called it.
    "MPI_Barrier" "MPI_Ibarrier"
    fn barrier(_) { Barrier }

    /// Gives every rank the root's `data`.
    "MPI_Bcast" "MPI_Ibcast"
    fn bcast(_, data: &'a mut (impl BufferMut + ?Sized), root: impl Into<Root>) {
        Bcast { buffer: mender.lend(data), root: root.into() }
    }

    /// Combines all ranks' `input`, item by item, in the root's `output`. Other ranks' is ignored.
    "MPI_Reduce" "MPI_Ireduce"
    fn reduce<T>(_, input: input!(T), output: output!(T), op: impl Reduction<T>, root: impl Into<Root>) {
        Reduce { send: Some(input.raw()), receive: mender.lend(output), reducer: op.bind()?, root: root.into() }
    }

    /// Combines all ranks' `input`, item by item, in every rank's `output`. All get the same bits.
    "MPI_Allreduce" "MPI_Iallreduce"
    fn allreduce<T>(_, input: input!(T), output: output!(T), op: impl Reduction<T>) {
        Allreduce { send: Some(input.raw()), receive: mender.lend(output), reducer: op.bind()? }
    }

    /// Replaces `data` with all ranks' `data`, combined item by item.
    "MPI_Allreduce" "MPI_Iallreduce"
    fn allreduce_in_place<T>(_, data: output!(T), op: impl Reduction<T>) {
        Allreduce { send: None, receive: mender.lend(data), reducer: op.bind()? }
    }

    /// Combines all ranks' `input`, item by item, and gives rank `r` the next `counts[r]` items of it.
    "MPI_Reduce_scatter" "MPI_Ireduce_scatter"
    fn reduce_scatter<T>(_, input: input!(T), counts: &[usize], output: output!(T), op: impl Reduction<T>) {
        ReduceScatter { send: counted::<T>(input.raw(), counts), receive: Some(mender.lend(output)), reducer: op.bind()? }
    }

    /// Combines the `input` of the ranks up to and including this one.
    "MPI_Scan" "MPI_Iscan"
    fn scan<T>(_, input: input!(T), output: output!(T), op: impl Reduction<T>) {
        Scan { send: Some(input.raw()), receive: mender.lend(output), reducer: op.bind()?, exclusive: false }
    }

    /// Combines the `input` of the ranks before this one. Rank 0's `output` is left as it is.
    "MPI_Exscan" "MPI_Iexscan"
    fn exscan<T>(_, input: input!(T), output: output!(T), op: impl Reduction<T>) {
        Scan { send: Some(input.raw()), receive: mender.lend(output), reducer: op.bind()?, exclusive: true }
    }

    /// Puts every rank's `input` in the root's `output`, in rank order. Other ranks' is ignored.
    "MPI_Gather" "MPI_Igather"
    fn gather<T>(comm, input: input!(T), output: output!(T), root: impl Into<Root>) {
        Gather { send: Some(input.raw()), receive: even::<T>(mender.lend(output), comm.peers().size()), root: root.into() }
    }

    /// A [`gather`](Comm::gather) of `counts[r]` items from rank `r`. Only the root's counts matter.
    "MPI_Gatherv" "MPI_Igatherv"
    fn gatherv<T>(_, input: input!(T), output: output!(T), counts: &[usize], root: impl Into<Root>) {
        Gather { send: Some(input.raw()), receive: counted::<T>(mender.lend(output), counts), root: root.into() }
    }

    /// Gives each rank an equal part of the root's `input`, in rank order. Other ranks' is ignored.
    "MPI_Scatter" "MPI_Iscatter"
    fn scatter<T>(comm, input: input!(T), output: output!(T), root: impl Into<Root>) {
        Scatter { send: even::<T>(input.raw(), comm.peers().size()), receive: Some(mender.lend(output)), root: root.into() }
    }

    /// A [`scatter`](Comm::scatter) of `counts[r]` items to rank `r`. Only the root's counts matter.
    "MPI_Scatterv" "MPI_Iscatterv"
    fn scatterv<T>(_, input: input!(T), counts: &[usize], output: output!(T), root: impl Into<Root>) {
        Scatter { send: counted::<T>(input.raw(), counts), receive: Some(mender.lend(output)), root: root.into() }
    }

    /// Puts every rank's `input` in every rank's `output`, in rank order.
    "MPI_Allgather" "MPI_Iallgather"
    fn allgather<T>(comm, input: input!(T), output: output!(T)) {
        Allgather { send: Some(input.raw()), receive: even::<T>(mender.lend(output), comm.peers().size()) }
    }

    /// An [`allgather`](Comm::allgather) of `counts[r]` items from rank `r`.
    "MPI_Allgatherv" "MPI_Iallgatherv"
    fn allgatherv<T>(_, input: input!(T), output: output!(T), counts: &[usize]) {
        Allgather { send: Some(input.raw()), receive: counted::<T>(mender.lend(output), counts) }
    }

    /// Sends an equal part of `input` to each rank, and puts theirs in `output`, both in rank order.
    "MPI_Alltoall" "MPI_Ialltoall"
    fn alltoall<T>(comm, input: input!(T), output: output!(T)) {
        let size = comm.peers().size();
        Alltoall { send: Some(even::<T>(input.raw(), size)), receive: even::<T>(mender.lend(output), size) }
    }

    /// An [`alltoall`](Comm::alltoall) of `input_counts[r]` items to rank `r`, and `output_counts[r]` from it.
    "MPI_Alltoallv" "MPI_Ialltoallv"
    fn alltoallv<T>(
        _,
        input: input!(T),
        input_counts: &[usize],
        output: output!(T),
        output_counts: &[usize],
    ) {
        Alltoall { send: Some(counted::<T>(input.raw(), input_counts)), receive: counted::<T>(mender.lend(output), output_counts) }
    }

    /// Sends `input` to each neighbour, and puts theirs in equal parts of `output`. The neighbours are
    /// those of a [`Grid`](crate::Grid), or of [`with_neighbors`](Comm::with_neighbors).
    "MPI_Neighbor_allgather" "MPI_Ineighbor_allgather"
    fn neighbor_allgather<T>(comm, input: input!(T), output: output!(T)) {
        let edges = comm.neighbours()?;
        let send = Blocks::listed(std::iter::repeat_n(input.raw(), edges.outdegree));
        Neighbours { send, receive: even::<T>(mender.lend(output), edges.indegree) }
    }

    /// Likewise, but each neighbour gets an equal part of `input`.
    "MPI_Neighbor_alltoall" "MPI_Ineighbor_alltoall"
    fn neighbor_alltoall<T>(comm, input: input!(T), output: output!(T)) {
        let edges = comm.neighbours()?;
        let send = even::<T>(input.raw(), edges.outdegree);
        Neighbours { send, receive: even::<T>(mender.lend(output), edges.indegree) }
    }
}

/// Collectives on single values.
impl Comm {
    /// All ranks' `value`, combined.
    #[inline]
    pub fn allreduce_value<T: Value>(&self, value: T, op: impl Reduction<T>) -> Result<T> {
        let (input, mut result) = ([value.pack()], [value.pack()]);
        // SAFETY: both outlive the call.
        let call =
            unsafe { Allreduce { send: Some(input.raw()), receive: result.raw_mut(), reducer: op.bind()? } };
        self.call(&Call("MPI_Allreduce"), |comm| comm.run(&call)).map(|()| T::unpack(result[0]))
    }

    /// Every rank's `value`, in rank order.
    pub fn allgather_value<T: Value>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![zero(); self.core.peers().size()];
        self.allgather(&[value.pack()], &mut all).map(|()| all.into_iter().map(T::unpack).collect())
    }
}

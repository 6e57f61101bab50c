//! How the ranks of a file come to one view of a call, and of its failure.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use shrimpi_core::collective::{Allreduce, Bcast, Root};
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::{Op, Reducer};
use shrimpi_core::{Buffer, Comm, Error, Result, ensure};

/// The tags of the messages on a file's own communicator.
pub mod tag {
    pub const ROWS: i32 = 0;
    pub const BYTES_TO_WRITE: i32 = 1;
    pub const BYTES_READ: i32 = 2;
    pub const QUESTION: i32 = 3;
    pub const ANSWER: i32 = 4;
}

/// `op` on words.
pub fn on_words(op: Op) -> Reducer {
    op.bind(&Datatype::basic(Basic::Uint64)).expect("integers can be added and compared")
}

/// The greatest of each of the ranks' words; `!word` finds the least. If any rank has an error, all
/// get one: their own, or else that of the first such rank. No rank returns before all have called.
pub fn agree<T: Pod>(comm: &Comm, words: Result<T>) -> Result<T> {
    let mut all = vec![0; 1 + size_of::<T>() / size_of::<usize>()];
    match &words {
        Ok(words) => cast_slice_mut(&mut all[1..]).copy_from_slice(bytes_of(words)),
        Err(_) => all[0] = !comm.rank(),
    }
    // SAFETY: the call ends before `all` is used again.
    let receive = unsafe { Buffer::of(&raw mut all[..]) };
    comm.run(&Allreduce { send: None, receive, reducer: on_words(Op::MAX) })?;
    match all[0] {
        0 => Ok(pod_read_unaligned(cast_slice(&all[1..]))),
        first => spread(comm, !first, words.as_ref().err()).and_then(|error| words.and(Err(error))),
    }
}

/// Succeeds if all ranks have.
pub fn all_succeed<T>(comm: &Comm, outcome: Result<T>) -> Result<T> {
    agree(comm, outcome.as_ref().map(drop).map_err(Error::clone)).and(outcome)
}

/// Succeeds if all ranks give the same `value`, which errors call `what`.
pub fn all_give(comm: &Comm, value: Result<usize>, what: &str) -> Result<usize> {
    let [most, least] = agree(comm, value.map(|value| [value, !value]))?;
    ensure!(most == !least, NotSame, "the ranks give different {what}; all must give the same");
    Ok(most)
}

/// Has rank 0 alone do `work`, and tells all how it went.
pub fn first_does<T: Pod>(comm: &Comm, work: impl FnOnce() -> Result<T>) -> Result<T> {
    agree(comm, if comm.rank() == 0 { work() } else { Ok(T::zeroed()) })
}

/// The error of rank `root`.
#[cold]
fn spread(comm: &Comm, root: usize, own: Option<&Error>) -> Result<Error> {
    let mut note = own.map_or(Vec::new(), Error::to_bytes);
    note.resize(libc::PATH_MAX as usize + 512, 0);
    // SAFETY: the call ends before `note` is used again.
    comm.run(&Bcast { buffer: unsafe { Buffer::of(&raw mut note[..]) }, root: Root::Rank(root) })?;
    let error = Error::from_bytes(&note);
    Ok(Error::new(error.class(), format_args!("on rank {root}: {error}")))
}

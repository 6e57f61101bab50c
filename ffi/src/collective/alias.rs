//! Refuses one buffer for both sides of a collective (MPI 4.1 §2.3).
//!
//! A call compares addresses, and no more unless they are equal. Equal addresses prove nothing:
//! displacements and datatypes may keep the two sides apart, as in a halo exchange. So the call is
//! refused only if some byte is then found to be both sent and received. `MPI_BOTTOM` may be both.
//!
//! Nothing has been sent by then, so a rank that alone is refused can make the call again.

use std::ops::ControlFlow;

use super::Collective;
use crate::prelude::*;

// What a program can do about it.
pub const SEND_IN_PLACE: &str = "pass MPI_IN_PLACE as the send buffer";
pub const RECEIVE_IN_PLACE: &str = "pass MPI_IN_PLACE as the receive buffer";
pub const SEPARATE: &str = "use two, since this call cannot take MPI_IN_PLACE";

/// Nothing works in place on an intercommunicator.
#[cold]
pub fn refusal(remedy: &str, comm: &Comm) -> Error {
    let remedy = if comm.is_inter() { SEPARATE } else { remedy };
    fail!(MPI_ERR_BUFFER, "the send and receive buffers are the same; {remedy}")
}

impl Buf {
    /// Whether the two arguments name one buffer.
    #[inline(always)]
    pub fn is_same(self, other: Self) -> bool {
        self == other && !self.address().is_null()
    }
}

/// The call that `make` makes, unless its addresses are `suspect` and its sides do share a byte.
// The check makes a call of its own. Lending it this one would cost every call several copies of it.
#[inline(always)]
pub fn guarded<T: Collective>(
    suspect: bool,

    remedy: &str,
    comm: &Comm,
    make: impl Fn() -> Result<T> + Copy,
) -> Result<T> {
    if suspect && !are_apart(comm, make)? {
        return Err(refusal(remedy, comm));
    }
    make()
}

/// It compares only the first piece of each block, so that the cost is not that of packing.
#[cold]
#[inline(never)]
fn are_apart<T: Collective>(comm: &Comm, make: impl Fn() -> Result<T>) -> Result<bool> {
    let mut runs = Vec::new();
    super::uses::visit(make()?.as_call(), comm, &mut |buffer, is_write| {
        let first = buffer.runs(|start, len| ControlFlow::Break((start.addr(), len, usize::from(is_write))));
        runs.extend(first.break_value());
    });
    runs.sort_unstable();
    let mut reached = [0; 2];
    Ok(runs.into_iter().all(|(start, len, side)| {
        reached[side] = reached[side].max(start.saturating_add(len));
        start >= reached[1 - side]
    }))
}

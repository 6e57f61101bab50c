//! Sending and receiving at once.
//!
//! `MPI_Sendrecv` hands its [`Exchange`] to [`run`], and `MPI_Isendrecv` to [`start`].

use shrimpi_core::comm::{Incoming, Outgoing, Pattern, Swap};

pub use super::Address;
use crate::prelude::*;
use crate::request::started;
use crate::status::report;

/// A send and a receive. The receive has no items if it replaces those of the send.
pub struct Exchange((Items, Address), (Option<Items>, Address));

impl Exchange {
    /// Its two ends, and whether they have one buffer.
    #[inline(always)]
    fn ends(self) -> Result<(Outgoing, Incoming, bool)> {
        let Self((send, to), (recv, from)) = self;
        let (sent, received) = (send.buffer()?, recv.unwrap_or(send).buffer()?);
        Ok((to.outgoing(sent), from.incoming(received), recv.is_none()))
    }
}

/// The blocking form.
#[inline(always)]
pub fn run(exchange: Exchange, comm: MPI_Comm, status: Out<MPI_Status>) -> Result {
    let (comm, wanted, (outgoing, incoming, replace)) =
        (&comm.get()?.core, status.wanted()?, exchange.ends()?);
    let status = match (outgoing.to, incoming.pattern) {
        (Some(to), Some(Pattern { from, tag })) if !replace => {
            comm.sendrecv((&outgoing.buffer, to, outgoing.tag), (incoming.buffer, from, tag))?
        }
        _ => Swap::start(comm, outgoing, incoming, replace)?.wait(),
    };
    report(status, wanted)
}

/// The non-blocking form.
pub fn start(exchange: Exchange, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    let ((outgoing, incoming, replace), core) = (exchange.ends()?, &comm.get()?.core);
    request
        .checked()?
        .set(started(|| Origin::of(comm), Swap::start(core, outgoing, incoming, replace)?.detach())?)
}

/// Sends and receives.
#[inline(always)]
pub fn MPI_Sendrecv(
    send: Items,
    send_to: Address,
    recv: Items,
    recv_from: Address,
    _comm: MPI_Comm,
) -> Exchange {
    Exchange((send, send_to), (Some(recv), recv_from))
}

/// Sends a buffer and receives into it.
pub fn MPI_Sendrecv_replace(
    received: Items,
    send_to: Address,
    recv_from: Address,
    _comm: MPI_Comm,
) -> Exchange {
    Exchange((received, send_to), (None, recv_from))
}

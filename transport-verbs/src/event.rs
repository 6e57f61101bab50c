//! What the transport asks of its owner, and tells it.

use crate::wire::Fault;

/// Something about a peer that the transport's owner must act on, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// These bytes must reach the peer's transport, reliably, in order and by another way.
    Letter(Vec<u8>),
    /// RDMA carries the peer's packets from now on.
    Linked(Path),
    /// RDMA never will. The peer finds the same, and no more letters come or go. With the first thing that
    /// went wrong, unless the peer has no RDMA device or library.
    Declined(Option<Fault>),
}

/// The way that a link takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// This rank's port and then the peer's, for people.
    pub ends: [String; 2],
    /// The most bytes in a packet on the wire.
    pub mtu: u16,
    /// What the ports allow. It is more than `mtu` if packets of that size were lost.
    pub allowed_mtu: u16,
}

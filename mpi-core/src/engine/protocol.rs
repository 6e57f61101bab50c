//! What a protocol is. It owns its state and its packets, and borrows the parts below it.

use std::any::Any;

use super::bulk::Bulk;
use super::requests::Requests;
use super::wire::{Lanes, Wire};
use crate::Error;
use crate::transport::Header;

/// The parts that protocols share. During a poll, `wire` is only the [`Lanes`].
#[non_exhaustive]
pub struct Parts<'a, W = Wire> {
    /// The way to the peers.
    pub wire: &'a mut W,
    /// The operations in progress.
    pub requests: &'a mut Requests,
    /// What moves long regions.
    pub bulk: &'a mut Bulk,
}

/// A protocol beside the tagged one. [`Engine::add_protocol`](super::Engine::add_protocol) gives it
/// the packets of one kind. It runs under the engine's lock, perhaps in the helper thread.
pub trait Protocol: Any + Send {
    /// The next of its packets from `peer`.
    fn deliver(&mut self, parts: Parts<'_, Lanes>, peer: usize, header: Header, payload: &[u8]);

    /// Called after every poll. Returns whether it moved anything.
    fn advance(&mut self, parts: Parts<'_>) -> bool;

    /// Fails what needs `peer`.
    fn lose(&mut self, parts: Parts<'_>, peer: usize, error: &Error);

    /// Whether it has work under way, which should go on while the rank is outside MPI.
    fn is_serving(&self) -> bool;

    /// What the threads that wait in it are waiting for, in words, each with the peers that are to act.
    fn obstacles(&self) -> Vec<(String, Vec<usize>)>;
}

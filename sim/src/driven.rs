//! The model alone, for ranks that run elsewhere. Times are in nanoseconds.

use std::ptr::NonNull;

use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Sink, Transport};

use super::Simulator;
use super::endpoint::Endpoint;
use super::network::{Packet, Shared};

/// A network whose owner runs the ranks, one at a time.
pub struct Driven {
    network: Shared,
    endpoints: Vec<Endpoint>,
}

/// Each packet with its sender.
struct Mail(Vec<(usize, Header, Vec<u8>)>);

impl Sink for Mail {
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        self.0.push((peer, header, payload.into()));
        Flow::Continue
    }

    fn landing(&mut self, _: usize, _: Header, _: usize) -> Option<NonNull<u8>> {
        None
    }

    fn landed(&mut self, _: usize, _: Header, _: usize) -> Flow {
        unreachable!("no place was given");
    }

    fn fetched(&mut self, _: u32, _: bool) {}

    fn lost(&mut self, _: usize, _: Error) {}
}

impl Driven {
    /// No rank has a turn yet.
    pub fn new(simulator: &Simulator) -> Self {
        let network = Shared::new(simulator);
        Self {
            endpoints: (0..simulator.hosts.len()).map(|rank| Endpoint::new(&network, rank)).collect(),
            network,
        }
    }

    /// What it costs a rank to send, within its host and beyond.
    pub fn overheads(simulator: &Simulator) -> [u64; 2] {
        [simulator.memory.overhead, simulator.network.overhead]
    }

    /// Moves the clock of `rank` on to `time`.
    pub fn advance(&mut self, rank: usize, time: u64) {
        let node = &mut self.network.lock().nodes[rank];
        node.clock = node.clock.max(time);
    }

    /// Puts a packet on its way.
    pub fn send(&mut self, from: usize, to: usize, header: Header, payload: Vec<u8>) {
        self.network.lock().transmit(from, to, Packet { header, payload, round: 0, landing: false });
    }

    /// Gives `rank` its next turn after a `pause`, or without one at its next packet.
    pub fn schedule(&mut self, rank: usize, pause: Option<u64>) {
        let network = &mut *self.network.lock();
        match pause {
            Some(time) => network.pause(rank, time),
            None => network.wait(rank),
        }
    }

    /// The rank that goes on next.
    pub fn next_turn(&mut self) -> Option<usize> {
        self.network.lock().next_turn()
    }

    /// The packets that have reached `rank`, and its time after it has taken them.
    pub fn receive(&mut self, rank: usize) -> (Vec<(usize, Header, Vec<u8>)>, u64) {
        let mut mail = Mail(Vec::new());
        self.endpoints[rank].poll(&mut mail);
        (mail.0, self.network.lock().nodes[rank].clock)
    }
}

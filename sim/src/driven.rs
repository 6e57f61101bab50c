//! The model alone, for ranks that run elsewhere. Times are in nanoseconds.

use shrimpi_core::transport::Header;

use super::Simulator;
use super::network::{Event, Network, Packet};

/// For an owner that runs the ranks itself, one at a time.
impl Network {
    /// What it costs a rank to send, within its host and beyond.
    pub fn overheads(simulator: &Simulator) -> [u64; 2] {
        [simulator.memory.overhead, simulator.network.overhead]
    }

    /// Moves the clock of `rank` on to `time`.
    pub fn advance(&mut self, rank: usize, time: u64) {
        let node = &mut self.nodes[rank];
        node.clock = node.clock.max(time);
    }

    /// Puts a packet on its way.
    pub fn send(&mut self, from: usize, to: usize, header: Header, payload: Vec<u8>) {
        self.transmit(from, to, Packet { header, payload, round: 0, landing: false });
    }

    /// Gives `rank` its next turn after a `pause`, or without one at its next packet.
    pub fn schedule(&mut self, rank: usize, pause: Option<u64>) {
        match pause {
            Some(time) => self.pause(rank, time),
            None => self.wait(rank),
        }
    }

    /// The packets that have reached `rank`, each with its sender, and its time after it has taken them.
    pub fn receive(&mut self, rank: usize) -> (Vec<(usize, Header, Vec<u8>)>, u64) {
        let mut mail = Vec::new();
        // No channel fills up and no rank is cut off, so every event is an arrival.
        while let Some(Event::Arrival { peer, .. }) = self.nodes[rank].take_event() {
            let Packet { header, payload, .. } = self.take_packet(peer, rank);
            mail.push((peer, header, payload));
        }
        (mail, self.nodes[rank].clock)
    }
}

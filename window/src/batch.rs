//! Short packets, gathered into one. Each is its header, with its length in place of its kind, and its payload.
//!
//! A put and its flush so share one cache line of shared memory, and a burst shares its sends.

use shrimpi_core::transport::{Header, Payload};

use crate::packet::Packet;

/// The longest payload in a batch: two of the widest elements.
pub const SHORT: usize = 32;
/// The most bytes of a batch.
pub const LONGEST: usize = 960;
const HEADER: usize = size_of::<Header>();

#[derive(educe::Educe)]
#[educe(Default)]
pub struct Batch {
    /// The bytes in use.
    pub len: usize,

    #[educe(Default = [0; LONGEST])]
    bytes: [u8; LONGEST],
}

impl Batch {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Adds a packet, if it is short and the batch then has at most `room` bytes.
    #[inline(always)]
    pub fn add(&mut self, packet: Packet, payload: &Payload<'_>, room: usize) -> bool {
        let (end, Header(word, rest)) = (self.len + HEADER + payload.len(), packet.encode());
        let place = self.bytes.get_mut(self.len..end).filter(|_| payload.len() <= SHORT && end <= room);
        let Some((header, body)) = place.and_then(|place| place.split_first_chunk_mut::<HEADER>()) else {
            return false;
        };
        *header = bytemuck::cast([word, rest << 8 >> 8 | (payload.len() as u64) << 56]);
        payload.copy_to(body);
        self.len = end;
        true
    }
}

/// Takes the first packet off `bytes`, if it makes sense.
#[inline(always)]
pub fn next<'a>(bytes: &mut &'a [u8]) -> Option<(Packet, &'a [u8])> {
    let [word, rest] = bytemuck::pod_read_unaligned::<[u64; 2]>(bytes.split_off(..HEADER)?);
    Some((Packet::decode(Header(word, rest))?, bytes.split_off(..(rest >> 56) as usize)?))
}

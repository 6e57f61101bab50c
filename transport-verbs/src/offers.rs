//! The regions that peers may be reading, and the tickets by which they find them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use shrimpi_core::transport::Offer;

use crate::sys::Region;

/// What an [`Offer`] holds.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Ticket {
    pub address: u64,
    pub key: u32,
    number: u32,
    /// The length, and in the top byte the device that the key is good for.
    len_and_adapter: u64,
}

impl Ticket {
    pub fn of(offer: Offer) -> Self {
        bytemuck::cast(offer.0)
    }

    /// Whether `len` bytes may be read through the peer's device `adapter`.
    pub fn allows(&self, len: usize, adapter: u8) -> bool {
        len as u64 <= self.len_and_adapter << 8 >> 8 && (self.len_and_adapter >> 56) as u8 == adapter
    }
}

/// The open offers, by the number in their tickets.
#[derive(Default)]
pub struct Offers {
    open: HashMap<u32, Arc<Region>>,
    last: u32,
}

impl Offers {
    /// Keeps `source`, which registers `bytes` with `adapter`, until the offer is withdrawn.
    pub fn open(&mut self, source: Arc<Region>, bytes: Range<usize>, adapter: usize) -> Option<Offer> {
        let number = (1..).map(|step| self.last.wrapping_add(step)).find(|it| !self.open.contains_key(it))?;
        let len_and_adapter = bytes.len() as u64 | (adapter as u64) << 56;
        let ticket = Ticket { address: bytes.start as u64, key: source.remote_key, number, len_and_adapter };
        self.open.insert(number, source);
        self.last = number;
        Some(Offer(bytemuck::cast(ticket)))
    }

    pub fn withdraw(&mut self, offer: Offer) {
        self.open.remove(&Ticket::of(offer).number);
    }
}

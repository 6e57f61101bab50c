//! The tickets by which peers find the regions that they may read.

use std::ops::Range;

use shrimpi_core::transport::Offer;

use crate::wire::Place;

/// What an [`Offer`] holds.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Ticket {
    address: u64,
    key: u32,
    /// Its place among its author's open offers.
    pub number: u32,
    /// The length, and in the top byte the device that the key is good for.
    len_and_adapter: u64,
}

impl Ticket {
    /// The offer of `bytes`, which `adapter` knows by `key`.
    pub fn offer(number: usize, bytes: Range<usize>, adapter: usize, key: u32) -> Offer {
        let len_and_adapter = bytes.len() as u64 | (adapter as u64) << 56;
        Offer(bytemuck::cast(Self {
            address: bytes.start as u64,
            key,
            number: number as u32,
            len_and_adapter,
        }))
    }

    /// Where the bytes are, if `len` of them may be read through the peer's device `adapter`.
    pub fn place(&self, len: usize, adapter: u8) -> Option<Place> {
        let fits =
            len as u64 <= self.len_and_adapter << 8 >> 8 && (self.len_and_adapter >> 56) as u8 == adapter;
        fits.then_some(Place { address: self.address, key: self.key })
    }
}

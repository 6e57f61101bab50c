//! The regions that peers may write at any time, and the keys by which they find them.
//!
//! Each has registrations of its own. The cache's would outlive it, and with them the peers' access.

use std::collections::HashMap;
use std::ops::Range;

use shrimpi_core::transport::remote::{Exposure, Key};

use crate::cache::is_pinnable;
use crate::host::Host;
use crate::sys::{Access, Region};
use crate::wire::Place;

/// What a [`Key`] holds.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Pass {
    address: u64,
    /// One for each bit of `adapters`, from the lowest.
    keys: [u32; 5],
    adapters: u16,
    pub has_atomics: u16,
}

impl Pass {
    /// Where `offset` is through the owner's device `adapter`, if the region is registered with that.
    pub fn place(&self, adapter: u8, offset: usize) -> Option<Place> {
        let bit = 1u16.checked_shl(adapter.into()).filter(|bit| self.adapters & bit != 0)?;
        let key = *self.keys.get((self.adapters & (bit - 1)).count_ones() as usize)?;
        Some(Place { address: self.address.wrapping_add(offset as u64), key })
    }
}

/// By key: the registrations, and what they count against the locked-memory limit.
#[derive(Default)]
pub struct Exposures(pub HashMap<[u64; 4], (Vec<Region>, usize)>);

impl Exposures {
    /// Registers `bytes` with as many devices as a key can name: first those in use, then the others.
    ///
    /// # Safety
    /// Peers may change these bytes until they are concealed.
    pub unsafe fn expose(&mut self, host: &mut Host, bytes: Range<usize>) -> Option<Exposure> {
        let mut pass = Pass { address: bytes.start as u64, ..Pass::default() };
        let mut adapters: Vec<_> = (0..host.adapters.len().min(u16::BITS as usize)).collect();
        adapters.sort_by_key(|&adapter| host.adapters[adapter].is_none());
        adapters.truncate(pass.keys.len());
        adapters.sort_unstable();
        let page = rustix::param::page_size();
        let cost = (bytes.end.next_multiple_of(page) - bytes.start / page * page) * adapters.len();

        let pinned: usize = self.0.values().map(|(_, cost)| cost).sum();
        if cost == 0 || pinned + cost > host.room_to_expose() || !is_pinnable(&bytes) {
            return None;
        }
        let has_atomics = adapters.iter().all(|&it| host.devices[it].has_global_atomics(host.trusts_atomics));
        let access = Access::for_deeds(has_atomics);
        let mut regions = Vec::new();
        for (adapter, key) in adapters.into_iter().zip(&mut pass.keys) {
            // SAFETY: the caller's promise.
            let region = host
                .pin(|host| unsafe { Region::new(&host.devices[adapter], bytes.clone(), access) })
                .ok()?;
            (*key, pass.adapters) = (region.remote_key, pass.adapters | 1 << adapter);
            regions.push(region);
        }
        pass.has_atomics = has_atomics.into();
        let key = Key(bytemuck::cast(pass));

        self.0.insert(key.0, (regions, cost));
        Some(Exposure { key, has_atomics })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_device_finds_its_own_key() {
        let pass = Pass { address: 64, keys: [7, 8, 9, 0, 0], adapters: 1 << 15 | 0b1010, has_atomics: 0 };
        let key = |adapter| pass.place(adapter, 8).map(|place| (place.address, place.key));
        assert_eq!([1, 3, 15].map(key), [7, 8, 9].map(|key| Some((72, key))));
        assert_eq!([0, 2, 16, 255].map(key), [None; 4]);
    }
}

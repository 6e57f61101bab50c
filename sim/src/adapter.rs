//! Under chaos, the network may have adapters that reach windows with no help from their ranks. Their
//! deeds take effect late, and in any order.

use std::ptr::NonNull;

use shrimpi_core::lock;
use shrimpi_core::transport::remote::{Deed, Exposure, Key, Remote};

use super::endpoint::Endpoint;
use super::network::{Event, Network};

/// Does `deed` at `offset` in the region that was exposed as `key`, unless a failure has closed that.
pub(super) fn perform(network: &Network, key: u64, offset: usize, deed: Deed) {
    let Some(region) = network.exposed.get(&key) else { return };
    let place = |len: usize| {
        assert!(offset + len <= region.len(), "a deed reaches past the end of its region");
        region.cast::<u8>().as_ptr().wrapping_add(offset)
    };
    // SAFETY: the region is valid while it is listed, and the deed's memory until it has ended.
    unsafe {
        let change = |old: NonNull<[u8; 8]>, next: &dyn Fn(u64) -> u64| {
            let word = place(8).cast::<u64>();
            assert!(word.is_aligned(), "an atomic deed is not aligned");
            old.write(word.replace(next(*word)).to_ne_bytes());
        };
        match deed {
            Deed::Write(bytes) => place(bytes.len()).copy_from(bytes.as_ptr().cast(), bytes.len()),
            Deed::Read(into) => place(into.len()).copy_to(into.as_ptr().cast(), into.len()),
            Deed::Add { operand, old } => change(old, &|word| word.wrapping_add(operand)),
            Deed::Swap { expected, new, old } => {
                change(old, &|word| if word == expected { new } else { word })
            }
        }
    }
}

impl Remote for Endpoint {
    unsafe fn expose(&mut self, region: NonNull<[u8]>) -> Option<Exposure> {
        let network = &mut *lock(&self.network);
        let (number, has_atomics) = (network.serial(), network.happens(128));
        network.happens(network.quirks.deed).then(|| network.exposed.insert(number, region))?;
        Some(Exposure { key: Key([number, 0, 0, 0]), has_atomics })
    }

    fn conceal(&mut self, Key([number, ..]): Key) {
        assert!(lock(&self.network).exposed.remove(&number).is_some(), "a region is concealed twice");
    }

    unsafe fn start(&mut self, peer: usize, Key([key, ..]): Key, offset: usize, deed: Deed) -> Option<u64> {
        let network = &mut *lock(&self.network);
        let number = network.happens(network.quirks.deed).then(|| network.serial())?;
        self.port.deeds.insert((peer, number));
        network.post_soon(self.port.rank, Event::Deed { peer, number, key, offset, deed });
        Some(number)
    }

    fn ended(&mut self, peer: usize) -> u64 {
        let first = self.port.deeds.range((peer, 0)..(peer + 1, 0)).next();
        first.map_or_else(|| lock(&self.network).serial(), |(_, number)| number - 1)
    }
}

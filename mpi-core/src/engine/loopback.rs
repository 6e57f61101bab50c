//! The transport from a rank to itself.

use std::collections::VecDeque;
use std::ptr::NonNull;

use crate::transport::{Access, Header, Limits, Offer, Payload, Sink, Transport, Urgency, View};

/// The most packets that wait, so that a scattered message is never copied whole.
const DEPTH: usize = 64;

pub(super) struct Loopback {
    pub rank: usize,
    pub packets: VecDeque<(Header, Vec<u8>)>,
}

impl Transport for Loopback {
    fn name(&self, _: usize) -> &'static str {
        "self"
    }

    // Eager as far as credit goes, for programs that send to themselves before they receive.
    fn limits(&self) -> Limits {
        Limits { offer_from: 4096, ..Limits::new(16 << 10, usize::MAX) }
    }

    fn try_send(&mut self, _: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        if self.packets.len() == DEPTH {
            return false;
        }
        let mut bytes = Vec::new();
        payload.append_to(&mut bytes);
        self.packets.push_back((header, bytes));
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let moved = !self.packets.is_empty();
        while let Some((header, bytes)) = self.packets.pop_front() {
            sink.deliver(self.rank, header, &bytes);
        }
        moved
    }

    unsafe fn offer(&mut self, _: usize, region: NonNull<[u8]>, access: Access) -> Option<Offer> {
        (access == Access::Read).then(|| Offer([region.as_ptr().expose_provenance() as u64, 0, 0]))
    }

    fn view(&mut self, _: usize, offer: Offer, _: usize) -> Option<View> {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(offer.0[0] as usize))?;
        // SAFETY: the wire lets no other transport speak for this rank, so it offered this address itself.
        Some(unsafe { View::new(start) })
    }
}

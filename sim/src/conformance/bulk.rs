//! Checks of offers, views and fetches. A transport may decline any of them.

use std::ptr::NonNull;

use super::{Allocate, Net, packets};
use shrimpi_core::transport::{Access, Offer, Transport};

/// Rank 0 offers regions, whole or in part and at odd addresses, and rank 1 uses them.
pub fn offers<T: Transport>(net: &mut Net<T>, allocate: &mut Allocate<'_, T>) {
    let shortest = net.endpoint(0).limits().offer_from.max(2);
    if shortest == usize::MAX {
        return;
    }
    packets::ping_pong(net, 0, 1);
    let mut random = fastrand::Rng::with_seed(3);
    for (len, skew) in [(shortest, 0), (shortest + 4099, 3), (shortest + (3 << 20), 64)] {
        let mut memory = allocate(net.endpoint(0), skew + len);
        let region = &mut (*memory).as_mut()[skew..];
        // The same address is offered again with new contents, which a cache must not hide.
        for (access, used) in [(Access::Read, len), (Access::Read, len / 2), (Access::Write, len)] {
            let mut bytes = vec![0; len];
            random.fill(&mut bytes);
            match access {
                Access::Read => region.copy_from_slice(&bytes),
                Access::Write => region.fill(0),
            }
            // SAFETY: `memory` outlives the offer, and is not touched until that is withdrawn.
            let offer = unsafe { net.endpoint(0).offer(1, NonNull::from(&mut *region), access) };
            let Some(offer) = offer else { continue };
            let viewed = view(net, offer, access, &bytes[..used]);
            if access == Access::Read {
                fetch(net, offer, &bytes[..used], random.u32(..));
            }
            net.endpoint(0).withdraw(offer);
            let is_unwritten = access == Access::Write && !viewed;
            assert!(is_unwritten || *region == bytes, "{}: wrong region", net.name(0));
        }
    }
}

/// Reads `bytes` through a view, or writes them. Returns whether there was one.
fn view<T: Transport>(net: &mut Net<T>, offer: Offer, access: Access, bytes: &[u8]) -> bool {
    let Some(view) = net.endpoint(1).view(0, offer, bytes.len()) else { return false };
    let mut seen = NonNull::slice_from_raw_parts(view.start(), bytes.len());
    match access {
        // SAFETY: the view is valid for this length and access, since the offer stands.
        Access::Read => assert!(unsafe { seen.as_ref() } == bytes, "{} viewed wrong bytes", net.name(1)),
        // SAFETY: as above.
        Access::Write => unsafe { seen.as_mut() }.copy_from_slice(bytes),
    }
    net.coverage.views += 1;
    true
}

fn fetch<T: Transport>(net: &mut Net<T>, offer: Offer, bytes: &[u8], token: u32) {
    // Leaked if the check panics, since the transport may still write.
    let mut target = std::mem::ManuallyDrop::new(vec![0; bytes.len() + 2]);
    // SAFETY: `target` is neither touched nor freed until the fetch has ended.
    if unsafe { net.endpoint(1).fetch(0, offer, NonNull::from(&mut target[1..=bytes.len()]), token) } {
        net.poll_until("a fetch ends", |net| !net.inboxes[1].fetched.is_empty());
        let reports = std::mem::take(&mut net.inboxes[1].fetched);
        assert!(matches!(reports[..], [(it, _)] if it == token), "{} was told {reports:?}", net.name(1));
        if reports[0].1 {
            assert!(*target == [&[0], bytes, &[0]].concat(), "{} fetched wrong bytes", net.name(1));
            net.coverage.fetches += 1;
        }
    }
    drop(std::mem::ManuallyDrop::into_inner(target));
}

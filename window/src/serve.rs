//! What a target does with the packets of one origin. It believes none of their bounds.

use shrimpi_core::Buffer;
use shrimpi_core::engine::Requests;
use shrimpi_core::op::Builtin;
use smallvec::SmallVec;

use crate::conflict;
use crate::control::LockKind;
use crate::layout::Aim;
use crate::link::Body;
use crate::packet::{Code, Packet, length};
use crate::protocol::Windows;
use crate::site::Site;
use crate::update::Update;

impl Windows {
    /// Does what a packet asks, if it makes sense. An order for a window that is gone is only answered.
    #[inline(always)]
    pub fn serve(
        &mut self,
        requests: &mut Requests,
        peer: usize,
        packet: Packet,
        payload: &[u8],
    ) -> Option<()> {
        let (Packet { code, slot, word, .. }, links) = (packet, &mut self.links);
        // SAFETY: the protocol is borrowed.
        let site = self.sites.get(slot as usize).map(|site| unsafe { site.open() });
        match code {
            Code::Answer | Code::Refusal | Code::Complaint => {
                requests.stir();
                return links.at(peer).hear(packet, payload);
            }
            Code::Layout | Code::Aim => return links.at(peer).aim.take(site.as_deref(), packet, payload),
            Code::Put | Code::Get | Code::Update | Code::Fetch | Code::Swap => {
                return self.access(site, peer, packet, payload);
            }
            _ if packet.is_question() => links.engage(peer).acknowledge(Packet::new(Code::Answer, 0, 0)),
            _ => {}
        }
        let Some(site) = site else { return Some(()) };
        let kind = if word == 1 { LockKind::Exclusive } else { LockKind::Shared };
        match code {
            Code::Flush => {
                let depth = bytemuck::checked::try_cast(word).ok()?;
                site.log.iter_mut().for_each(|log| conflict::end(log, peer, depth));
            }
            Code::Unlock => _ = site.control().lock.release(kind).then(|| site.wake(links, requests)),
            Code::Grant | Code::Post | Code::Complete | Code::Fence => {
                site.members.get_mut(word as usize).filter(|member| member.peer == peer)?.note(code, 1);
                requests.stir();
            }
            _ => {
                if code == Code::Lock {
                    let slot = u32::from_ne_bytes(payload.try_into().ok()?);
                    site.listen(Some(site.rank), true);
                    site.petitions.push((peer, site.control().lock.ask(kind), slot));
                }
                site.grant(links);
                requests.stir();
            }
        }
        Some(())
    }

    #[inline(always)]
    fn access(&mut self, site: Option<&mut Site>, peer: usize, packet: Packet, payload: &[u8]) -> Option<()> {
        let links = &mut self.links;
        let (Packet { code, word, op, element, .. }, unit) = (packet, packet.unit());
        let len = match code {
            Code::Get => length(payload)?,
            Code::Fetch if op == Builtin::NoOp => length(payload).filter(|&len| len <= 1 << 20)?,
            Code::Swap => (payload.len() == 2 * unit && unit <= 16).then_some(unit)?,
            _ => payload.len(),
        };
        (unit == 1 || len == unit || len.checked_rem(unit)? == 0).then_some(())?;
        let (offset, there) = match packet.is_aimed.then(|| &links.at(peer).aim) {
            Some(Aim { bytes: Some(all), .. }) if len > all.len().checked_sub(word as usize)? => return None,
            Some(aim) => (aim.offset, aim.bytes.as_ref().map(|all| all.slice(word as usize, len))),
            None => (word, site.as_ref().and_then(|site| site.regions.find_bytes(word, len))),
        };
        let Some((site, there)) = site.zip(there) else {
            let code = if packet.is_question() { Code::Refusal } else { Code::Complaint };
            links.engage(peer).acknowledge(Packet::new(code, packet.slot, offset));
            return Some(());
        };
        if site.log.is_some()
            && let Some((finding, runtime)) = site.audit(peer, packet, &there).zip(self.runtime.upgrade())
        {
            runtime.object(&finding);
        }
        let answer = Packet::new(Code::Answer, packet.slot, 0);
        // SAFETY: they are only read, and not after this call.
        let bytes = |bytes: &[u8]| unsafe { Buffer::bytes(bytes.as_ptr(), bytes.len()) };
        match code {
            Code::Put => there.write(0, payload),
            Code::Get => {
                links.engage(peer).answer(answer, &there.payload(0, len), || Body::Lent(there.clone()))
            }
            Code::Update => {
                Update::new(op, element)?.apply(site.door(site.rank), unit, &there, &bytes(payload), None)
            }
            _ => {
                let expected = bytes(payload.get(unit..).unwrap_or_default());
                let (update, operand) = match code {
                    Code::Swap => (Update::Swap(&expected), &payload[..unit]),
                    _ => (Update::new(op, element)?, payload),
                };
                let mut old = SmallVec::<[u8; 32]>::from_elem(0, len);
                // SAFETY: it is written only in the call below.
                let into = unsafe { Buffer::bytes(old.as_mut_ptr(), len) };
                update.apply(site.door(site.rank), unit, &there, &bytes(operand), Some(&into));
                links.engage(peer).answer(answer, &old[..].into(), || Body::of(&old));
            }
        }
        Some(())
    }
}

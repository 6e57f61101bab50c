//! What a target does with the packets of one origin. It believes none of their bounds.

use shrimpi_core::Buffer;
use shrimpi_core::datatype::Datatype;
use shrimpi_core::engine::Requests;
use shrimpi_core::op::Builtin;
use smallvec::SmallVec;

use crate::conflict::{Ending, Touch};
use crate::control::LockKind;
use crate::layout;
use crate::link::Body;
use crate::links::Links;
use crate::packet::{Code, Packet, length};
use crate::site::{Signal, Site};
use crate::update::Update;

/// What an origin has said of its accesses that are not one run of bytes.
#[derive(Default)]
pub struct Aim {
    /// A description that has not been read yet.
    description: Vec<u8>,
    datatype: Option<Datatype>,
    /// The last `Aim`: at which window, where, and the bytes if they are inside the window.
    pub slot: u32,
    pub target: (u64, Option<Buffer>),
}

impl Aim {
    /// Takes a `Layout` or an `Aim`, if it makes sense.
    pub fn take(&mut self, site: Option<&Site>, packet: Packet, payload: &[u8]) -> Option<()> {
        if packet.code == Code::Layout {
            return (packet.word == self.description.len() as u64).then(|| self.description.extend(payload));
        }
        if !self.description.is_empty() {
            self.datatype = layout::decode(&std::mem::take(&mut self.description));
        }
        let (count, datatype) = (length(payload)?, self.datatype.as_ref()?);
        self.slot = packet.slot;
        self.target = (packet.word, site.and_then(|it| it.regions.find(packet.word, count, datatype)));
        Some(())
    }
}

/// One packet at its target.
pub struct Service<'a> {
    pub site: Option<&'a mut Site>,
    pub links: &'a mut Links,
    pub peer: usize,
    pub packet: Packet,
    pub payload: &'a [u8],
}

impl Service<'_> {
    /// Serves an access, if it makes sense. `object` gets what a checked job has to say of it.
    #[inline(always)]
    pub fn access(
        self,
        aim: impl FnOnce() -> (u64, Option<Buffer>),
        object: impl FnOnce(String),
    ) -> Option<()> {
        let Self { site, links, peer, packet, payload } = self;
        let (Packet { code, word, op, element, .. }, unit) = (packet, packet.unit());
        let len = match code {
            Code::Get => length(payload)?,
            Code::Fetch if op == Builtin::NoOp => length(payload).filter(|&len| len <= 1 << 20)?,
            Code::Swap => (payload.len() == 2 * unit && unit <= 16).then_some(unit)?,
            _ => payload.len(),
        };
        (unit == 1 || len == unit || len.checked_rem(unit)? == 0).then_some(())?;
        let (offset, there) = match packet.is_aimed.then(aim) {
            Some((offset, Some(all))) => (
                offset,
                Some(
                    ((word as usize).checked_add(len)? <= all.len())
                        .then(|| all.slice(word as usize, len))?,
                ),
            ),
            Some(refused) => refused,
            None => (word, site.as_ref().and_then(|site| site.regions.find_bytes(word, len))),
        };
        let Some((site, there)) = site.zip(there) else {
            let code = if packet.is_question() { Code::Refusal } else { Code::Complaint };
            links.engage(peer).acknowledge(Packet::new(code, packet.slot, offset));
            return Some(());
        };
        if site.log.is_some() {
            audit(site, peer, packet, &there).map(object);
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

    /// Serves any other order, if it makes sense. One for a window that is gone is only answered.
    #[inline(always)]
    pub fn signal(self, requests: &mut Requests) -> Option<()> {
        let Self { site, links, peer, packet, payload } = self;
        if packet.is_question() {
            links.engage(peer).acknowledge(Packet::new(Code::Answer, 0, 0));
        }
        let Some(site) = site else { return Some(()) };
        let kind = if packet.word == 1 { LockKind::Exclusive } else { LockKind::Shared };
        let signal = match packet.code {
            Code::Flush => {
                let ending = *[Ending::Nothing, Ending::Answered, Ending::All].get(packet.word as usize)?;
                site.log.iter_mut().for_each(|log| log.end(peer, ending));
                return Some(());
            }
            Code::Unlock => {
                site.control().lock.release(kind).then(|| site.wake(links, requests));
                return Some(());
            }
            Code::Lock => {
                let grant = Packet::new(Code::Grant, u32::from_ne_bytes(payload.try_into().ok()?), 0);
                site.listen(Some(site.rank), true);
                site.petitions.push((peer, site.control().lock.ask(kind), grant));
                None
            }
            Code::Grant => Some(Signal::Grant),
            Code::Post => Some(Signal::Post),
            Code::Complete => Some(Signal::Complete),
            Code::Fence => Some(Signal::Fence),
            _ => None,
        };
        match signal {
            Some(signal) => site.members[site.group.rank_of(peer)?].note(signal, 1),
            None => site.grant(links),
        }
        requests.stir();
        Some(())
    }
}

/// Notes an access in a checked job, and describes its conflict with an earlier one.
#[cold]
fn audit(site: &mut Site, peer: usize, packet: Packet, there: &Buffer) -> Option<String> {
    let element = Datatype::basic(packet.element);
    let touch = match packet.code {
        Code::Put => Touch::Put,
        Code::Get => Touch::Get,
        _ => Touch::Update(element.signature(element.size())?, packet.op == Builtin::NoOp),
    };
    // An origin that has had its answer knows that the access is over.
    let lasts = !packet.is_watched || packet.is_write();
    let (rival, other, address) = site.log.as_mut()?.add(peer, touch, there, lasts)?;
    Some(format!(
        "{} by rank {rival} and {} by rank {peer} conflict at its {} of {}: both are in one epoch. \
         Put a flush or another synchronisation between them, or use accumulates of one datatype for both",
        other.name(touch),
        touch.name(other),
        site.regions.describe(address),
        site.title(),
    ))
}

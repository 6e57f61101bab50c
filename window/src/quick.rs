//! The commonest accesses, in as few instructions as they can take: predefined elements in one run, by loads
//! and stores or in a batch. Anything else is declined, mistakes too, and left to `access`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shrimpi_core::datatype::Datatype;
use shrimpi_core::op::Builtin;
use shrimpi_core::{Buffer, Engine};

use crate::batch::SHORT;
use crate::packet::{Code, Packet};
use crate::site::{Member, Site, Way};
use crate::update::{Update, copy, is_word};
use crate::window::{Desk, Window};

/// A member, and a displacement there.
type Place = (usize, isize);

/// A member as a put, a get or a flush finds it without the engine's lock.
pub struct Shortcut {
    memory: *mut u8,
    size: usize,
    unit: usize,
    /// Whether it is direct, in a window that needs no polls.
    is_fit: bool,
    /// Whether it is locked too.
    is_open: AtomicBool,
}

// SAFETY: its pointer is to the member's memory, which any thread may reach.
unsafe impl Send for Shortcut {}
// SAFETY: likewise.
unsafe impl Sync for Shortcut {}

impl Shortcut {
    pub fn new(site: &Site, member: &Member) -> Self {
        let memory = if let Way::Direct(memory) = member.way { Some(memory) } else { None };
        let (is_fit, is_open) = (memory.is_some() && !site.is_served, false.into());
        Self { memory: memory.unwrap_or_default(), size: member.size, unit: member.unit, is_fit, is_open }
    }

    /// Notes whether this rank has the member's lock.
    #[inline(always)]
    pub fn set_locked(&self, is_locked: bool) {
        self.is_open.store(is_locked && self.is_fit, Relaxed);
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }
}

/// The offset of `len` bytes in a member's memory, if they are inside.
#[inline(always)]
fn inside(displacement: isize, len: usize, (size, unit): (usize, usize)) -> Option<usize> {
    (displacement as usize).checked_mul(unit).filter(|&offset| offset <= size && len <= size - offset)
}

impl Site {
    /// The offset of `len` bytes of a member, and the way to it, if they may be accessed now. A dynamic window
    /// has none.
    #[inline(always)]
    fn admit(&mut self, (rank, displacement): Place, len: usize) -> Option<(usize, Way)> {
        let member = self.members.get(rank)?;
        let offset = inside(displacement, len, (member.size, member.unit))?;
        (member.right.is_open() || self.epoch.use_fence()).then_some((offset, member.way))
    }
}

impl Window {
    /// Copies `len` bytes, one or more, from `local` to a member if it `is_put`, and else back; or declines.
    ///
    /// # Safety
    /// `local` is valid for that until the access is complete.
    #[inline(always)]
    pub unsafe fn try_copy(&self, place: Place, local: *mut u8, len: usize, is_put: bool) -> bool {
        let shortcut = self.shortcuts.get(place.0).filter(|it| it.is_open());
        let there =
            shortcut.and_then(|it| Some(it.memory.wrapping_add(inside(place.1, len, (it.size, it.unit))?)));
        // SAFETY: the caller's promise; and a member's memory is mapped while the window lasts.
        unsafe {
            let Some(there) = there else { return self.try_copy_locked(place, local, len, is_put) };
            if is_put { copy(local, there, len) } else { copy(there, local, len) }.is_some()
        }
    }

    /// # Safety
    /// As for [`try_copy`](Self::try_copy).
    #[inline(never)]
    unsafe fn try_copy_locked(&self, place: Place, local: *mut u8, len: usize, is_put: bool) -> bool {
        let mut engine = self.comm.runtime().lock();
        // SAFETY: as there.
        unsafe {
            match self.site(&mut engine).admit(place, len) {
                Some((offset, Way::Direct(memory))) => {
                    let (from, to) =
                        if is_put { (local, memory.add(offset)) } else { (memory.add(offset), local) };
                    copy(from, to, len).is_some()
                }
                Some((offset, _)) if len <= SHORT => {
                    let packet = Packet::new(if is_put { Code::Put } else { Code::Get }, 0, offset as u64);
                    self.try_batch(&mut engine, place.0, packet, (local, local), len)
                }
                _ => false,
            }
        }
    }

    /// Accumulates one element of `datatype`, or declines. `old` gets what it was, unless that is null.
    ///
    /// # Safety
    /// Until the access is complete, `old` is valid for one, or null; and so is `operand`, which is not null
    /// unless `op` ignores it.
    #[inline(never)]
    pub unsafe fn try_update(
        &self,
        place: Place,
        (op, datatype): (Builtin, &Datatype),
        operand: *const u8,
        old: *mut u8,
    ) -> bool {
        let Some(element) = datatype.as_basic().filter(|_| datatype.dense(1).is_some()) else { return false };
        let (Some(update), unit @ 1..) = (Update::new(op, element), datatype.size()) else { return false };
        let mut engine = self.comm.runtime().lock();
        let site = self.site(&mut engine);
        // SAFETY: the caller's promise; and behind the gate the element is only changed atomically.
        unsafe {
            match site.admit(place, unit) {
                Some((offset, Way::Direct(memory))) if is_word(memory.add(offset), unit) => {
                    let _visit = site.door(place.0).gate.visit(site.place);
                    let load = |bytes: &mut [u8]| operand.copy_to(bytes.as_mut_ptr(), bytes.len());
                    let store = |bytes: &[u8]| {
                        if !old.is_null() {
                            old.copy_from(bytes.as_ptr(), bytes.len())
                        }
                    };
                    update.word(memory.add(offset), unit, load, store);
                    true
                }
                Some((_, Way::Direct(_))) | None => false,
                Some((offset, _)) => {
                    let code = if old.is_null() { Code::Update } else { Code::Fetch };
                    let packet = Packet { op, element, ..Packet::new(code, 0, offset as u64) };
                    self.try_batch(&mut engine, place.0, packet, (operand, old), unit)
                }
            }
        }
    }

    /// Adds an access of `len` bytes to the batch of its member, unless another way may be better.
    ///
    /// # Safety
    /// As for [`try_update`](Self::try_update), with so many bytes.
    #[inline(always)]
    unsafe fn try_batch(
        &self,
        engine: &mut Engine,
        rank: usize,
        packet: Packet,
        (operand, old): (*const u8, *mut u8),
        len: usize,
    ) -> bool {
        let Packet { code, op, .. } = packet;
        let mut desk = self.desk(engine);
        let Member { peer, slot, way, is_lost, .. } = desk.site.members[rank];
        let is_copy = matches!(code, Code::Put | Code::Get);
        match way {
            Way::LastResort(_) if is_copy && desk.is_away(rank, len) => return false,
            Way::Adapter(_) => return false,
            _ => {}
        }
        let (packet, stated) = (Packet { slot, ..packet }, len.to_ne_bytes());
        let is_read = code == Code::Get || op == Builtin::NoOp;
        // SAFETY: the caller's promise.
        let payload = if is_read { &stated } else { unsafe { std::slice::from_raw_parts(operand, len) } };
        // SAFETY: likewise; only an access that is answered asks for it.
        let result = || Some(unsafe { Buffer::bytes(old, len) });
        let Desk { site, links, parts } = desk;
        let link = links.engage(peer);
        if is_lost || link.is_full() || !link.try_batch(packet, &payload.into(), result) {
            return false;
        }
        site.touch(rank);
        if !packet.is_write() || !link.has_room() {
            link.pump(parts.wire, parts.requests, peer, false);
        }
        true
    }
}

//! Put, get and accumulate at the origin: the epoch, the bounds, and the choice of a way.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use shrimpi_core::transport::remote::{Deed, Key};
use shrimpi_core::{Buffer, Error, Locked, Request, Result, error};

use crate::epoch::Epoch;
use crate::layout;
use crate::link::{Body, Link, ONE_PACKET};
use crate::packet::{Code, Packet};
use crate::plan::{Action, Plan, Target};
use crate::site::{Member, Way};
use crate::window::{Desk, Flavor, Window};

/// In an epoch that its target must end, an access up to this long is never worth a system call.
const SHORT: usize = 16 << 10;
/// A longer access takes several system calls, with polls between them.
const LONG: usize = 256 << 10;

impl Member {
    /// Where in its memory the displacements of the target's datatype count from, if the bytes that lie in
    /// `span` from there are inside.
    #[inline(always)]
    pub(crate) fn locate(&self, displacement: isize, span: Range<isize>) -> Option<isize> {
        let offset = displacement.checked_mul(self.unit as isize).filter(|&offset| offset >= 0)?;
        (offset.checked_add(span.start)? >= 0 && offset.checked_add(span.end)? as usize <= self.size)
            .then_some(offset)
    }

    #[cold]
    fn outside(&self, Target { rank, displacement, count, datatype }: Target<'_>) -> Error {
        if displacement < 0 {
            return error!(Disp, "the target's displacement {displacement} is negative");
        }
        error!(
            RmaRange,
            "{count} of {datatype} at displacement {displacement} reach outside the window of rank {rank}, \
             which has {} bytes in units of {}",
            self.size,
            self.unit
        )
    }
}

impl Window {
    /// Starts an access. The end of its epoch completes it, or a flush.
    pub fn access(&self, target: Target<'_>, action: Action<'_>) -> Result<()> {
        self.begin(target, action, false).map(drop)
    }

    /// The same, with a request that completes when the access is complete at this rank.
    pub fn start_access(&self, target: Target<'_>, action: Action<'_>) -> Result<Request> {
        let request = self.begin(target, action, true)?;
        if request == Request::DONE {
            self.give_way();
            return Ok(request);
        }
        Ok(self.comm.runtime().lock().leave(request))
    }

    #[inline(never)]
    fn begin(&self, target: Target<'_>, action: Action<'_>, is_watched: bool) -> Result<Request> {
        let Target { rank, displacement, count, datatype } = target;
        let mut plan = Plan::new(target, action, is_watched)?;
        let mut engine = self.comm.runtime().lock();
        let site = self.site(&mut engine);
        if !site.member(rank)?.right.is_open() && !site.epoch.use_fence() {
            return Err(site.epoch.refusal(rank));
        }
        let member = &site.members[rank];
        let offset = match self.flavor {
            _ if plan.len == 0 => return Ok(Request::DONE),
            Flavor::Dynamic => displacement,
            _ => member.locate(displacement, datatype.span(count)?).ok_or_else(|| member.outside(target))?,
        };
        let (way, run) = (member.way, datatype.dense(count).map(|start| offset.wrapping_add(start)));
        if let Way::Direct(memory) = way {
            // SAFETY: the items are inside the member's memory, which is mapped while the window lasts.
            let there = unsafe { Buffer::new(memory.wrapping_offset(offset), count, datatype) }?;
            plan.carry_out(site, &there.slice(0, plan.len));
            return Ok(Request::DONE);
        }
        // A dynamic window's target checks all of a long access before it writes any.
        let run = run.filter(|_| self.flavor != Flavor::Dynamic || plan.len <= ONE_PACKET);
        let (slot, word, is_aimed) = (member.slot, run.unwrap_or(offset) as u64, run.is_none());
        plan.packet = Packet { slot, word, is_aimed, ..plan.packet };
        if let (Way::LastResort(key), Some(_), Action::Put(_) | Action::Get(_)) = (way, run, action)
            && plan.len > LONG
            && self.desk(&mut engine).is_away(rank, LONG)
        {
            drop(engine);
            return self.copy_long(key, plan);
        }
        self.dispatch(engine, plan)
    }

    /// Puts or gets by system calls for as long as the target is away, and the rest by packets.
    #[inline(never)]
    fn copy_long(&self, key: Key, plan: Plan<'_>) -> Result<Request> {
        for done in (0..plan.len).step_by(LONG) {
            let rest = plan.operand.slice(done, plan.len - done);
            let part = rest.slice(0, rest.len().min(LONG));
            let (rank, part) = (plan.target.rank, plan.part(done, &part));
            let copy =
                |desk: &mut Desk<'_>| desk.is_away(rank, LONG) && desk.copy_across(key, part).is_some();
            if !self.at_desk(copy) {
                return self.dispatch(self.comm.runtime().lock(), plan.part(done, &rest));
            }
            self.poll();
        }
        Ok(Request::DONE)
    }

    /// Hands an access to its member's link.
    #[inline(always)]
    fn dispatch(&self, mut engine: Locked<'_>, plan: Plan<'_>) -> Result<Request> {
        let (mut desk, rank, packet) = (self.desk(&mut engine), plan.target.rank, plan.packet);
        let Member { peer, way, .. } = desk.site.members[rank];
        if let Some(error) = desk.parts.wire.loss(peer) {
            return Err(error.clone());
        }
        let is_started = match way {
            _ if packet.is_aimed => false,
            Way::Adapter(key) => desk.start_deed(key, plan).is_some(),
            Way::LastResort(key) if desk.is_away(rank, plan.len) && desk.copy_across(key, plan).is_some() => {
                return Ok(Request::DONE);
            }
            _ => false,
        };
        desk.site.touch(rank);
        let Desk { links, parts, .. } = desk;
        let link = links.engage(peer);
        if !is_started {
            order(link, plan);
        }
        link.vigil.is_patient = false;
        let may_wait = packet.is_write() && !packet.is_watched && !is_started && link.has_room();
        let is_behind = !may_wait && {
            link.pump(parts.wire, parts.requests, peer, false);
            link.has_orders()
        };
        let is_pending = packet.is_watched && !link.has_passed(link.mark());
        let request = if is_pending { link.request(parts.requests) } else { Request::DONE };
        if link.is_full() {
            drop(engine);
            self.await_room(peer);
        } else if is_behind {
            engine.leave_work();
        }
        Ok(request)
    }

    #[cold]
    fn await_room(&self, peer: usize) {
        self.comm.runtime().wait_until(|engine| (!self.desk(engine).links.at(peer).is_full()).then_some(()));
    }
}

impl Desk<'_> {
    /// Whether a member on this host is thought not to poll, and so an access of `len` bytes is worth a system call.
    #[inline(always)]
    pub fn is_away(&mut self, rank: usize, len: usize) -> bool {
        (self.site.is_crowded || self.links.at(self.site.members[rank].peer).vigil.is_away)
            && (len > SHORT || matches!(self.site.epoch, Epoch::Locked(_) | Epoch::LockedAll))
    }

    /// Does a put or a get of one run by a system call, if it can.
    #[inline(never)]
    fn copy_across(&mut self, key: Key, plan: Plan<'_>) -> Option<()> {
        let Member { peer, ref control, .. } = self.site.members[plan.target.rank];
        let (link, pulse) =
            (self.links.at(peer), || control.as_ref().map_or(0, |control| control.pulse.load(Relaxed)));
        link.is_trailing &= !link.is_settled();
        let (deed, before) = (plan.deed(false).filter(|_| !link.is_trailing)?, pulse());
        // SAFETY: the bytes are inside the member's memory, and such a deed ends in the call.
        unsafe { self.parts.wire.remote(peer)?.start(peer, key, plan.packet.word as usize, deed) }?;
        let after = pulse();
        // It is back if it has polled since the last such call, or has made one itself.
        link.vigil.is_away &= link.vigil.pulse.replace(after).unwrap_or(before) == after;
        self.site.control().beat();
        Some(())
    }

    /// Has an adapter start an access to one run, if it can.
    #[inline(never)]
    fn start_deed(&mut self, key: Key, plan: Plan<'_>) -> Option<()> {
        let Member { peer, has_atomics, base, .. } = self.site.members[plan.target.rank];
        let (link, offset) = (self.links.at(peer), plan.packet.word as usize);
        // Accumulates keep their order, so an atomic deed overtakes none.
        let deed = plan.deed(has_atomics && (base + offset).is_multiple_of(8) && link.is_settled())?;
        // SAFETY: the bytes are inside the member's memory, and the buffers last until the link has passed them.
        let number = unsafe { self.parts.wire.remote(peer)?.start(peer, key, offset, deed) }?;
        link.begun(number, matches!(deed, Deed::Add { .. } | Deed::Swap { .. }));
        Some(())
    }
}

/// Queues the packets of an access. One that is not to a run of bytes first tells of its items.
#[inline(always)]
fn order(link: &mut Link, plan: Plan<'_>) {
    let Plan { target: Target { count, datatype, .. }, mut packet, .. } = plan;
    if packet.is_aimed {
        if link.layout.as_ref() != Some(datatype) {
            let description = Body::Own(layout::encode(datatype).into());
            link.order(Packet::new(Code::Layout, packet.slot, 0), description, None);
            link.layout = Some(datatype.clone());
        }
        let offset = std::mem::take(&mut packet.word);
        link.order(Packet::new(Code::Aim, packet.slot, offset), Body::of(&count.to_ne_bytes()), None);
    }
    let (body, result) = plan.order();
    link.order(packet, body, result);
}

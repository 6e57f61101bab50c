//! Epochs in which the target takes part: fences, and post, start, complete and wait (MPI 4.1 §12.5.1-2).

use std::sync::atomic::Ordering::SeqCst;

use shrimpi_core::group::Group;
use shrimpi_core::{Result, error};

use crate::epoch::{Depth, Epoch, Ranks, Right};
use crate::packet::Code;
use crate::site::{Member, Site, Wait, Way};
use crate::wait::Goals;
use crate::window::{Desk, Flavor, Window};

impl Site {
    /// Gives `signal` in shared memory to those of `group` that no packet must reach first. Returns those
    /// that need a packet, each with its code.
    #[inline(always)]
    fn flag(&self, group: &[usize], signal: Code) -> smallvec::SmallVec<[(usize, Code); 2]> {
        let mut rest = smallvec::SmallVec::new();
        for &rank in group {
            let Member { way, counts, sides, control, .. } = &self.members[rank];
            let may_flag = signal == Code::Post || matches!(way, Way::Direct(_));
            match counts.as_ref().zip(control.as_ref()).filter(|_| may_flag) {
                Some((counts, control)) => {
                    counts.by[usize::from(sides[1])][signal as usize].fetch_add(1, SeqCst);
                    if control.drowsy.load(SeqCst) != 0 {
                        rest.push((rank, Code::Nudge));
                    }
                }
                None => rest.push((rank, signal)),
            }
        }
        rest
    }

    /// Takes one `signal` of each member of `group`, once all from `next` on have given one. Fails if one is lost.
    #[inline(always)]
    pub fn hear(&mut self, group: &[usize], next: &mut usize, signal: Code) -> Option<Result<()>> {
        while let Some(member) = group.get(*next).map(|&rank| &self.members[rank]) {
            if !member.has_given(signal) {
                return self.loss.as_ref().filter(|_| member.is_lost).cloned().map(Err);
            }
            *next += 1;
        }
        group.iter().for_each(|&rank| self.members[rank].note(signal, -1));
        Some(Ok(()))
    }
}

impl Window {
    /// Gives `signal` to each member of `group`. If it `waits`, all have left on return.
    #[inline(always)]
    fn announce(&self, group: &[usize], signal: Code, waits: bool) -> Result<()> {
        let rest = self.with(|site| site.flag(group, signal));
        if rest.is_empty() { Ok(()) } else { self.send_signals(&rest, waits) }
    }

    #[inline(never)]
    fn send_signals(&self, packets: &[(usize, Code)], waits: bool) -> Result<()> {
        let (mut engine, mut goals) = (self.comm.runtime().lock(), Goals::new());
        let mut desk = self.desk(&mut engine);
        for &(rank, code) in packets {
            desk.tell(rank, code, self.comm.rank() as u64);
            goals.push(desk.send(rank));
        }
        if !waits {
            desk.links.is_busy().then(|| engine.leave_work());
            return Ok(());
        }
        drop(engine);
        self.reach(goals, Depth::Local)
    }

    /// Completes the accesses as far as a signal must wait for. It need not for writes in packets, which it
    /// follows; the wait for the signal to leave is then the wait for them too.
    #[inline]
    fn settle_before_signal(&self) -> Result<()> {
        let is_done = self.at_desk(|Desk { site, links, .. }| {
            let Site { touched, members, .. } = &mut **site;
            touched.retain(|&rank| {
                let (link, member) = (links.at(members[rank].peer), &mut members[rank]);
                // Only an answer brings a complaint in time, and an adapter would overtake the packets.
                let may_trail = self.flavor != Flavor::Dynamic && !matches!(member.way, Way::Adapter(_));
                member.is_touched = !(may_trail && link.only_writes());
                link.is_trailing |= !member.is_touched && link.is_unconfirmed;
                member.is_touched
            });
            touched.is_empty()
        });
        if is_done { Ok(()) } else { self.settle(None, Depth::Fenced) }
    }

    /// Waits for one `signal` from each member of `group`.
    #[inline(always)]
    fn await_signals(&self, wait: Wait, group: &[usize], signal: Code) -> Result<()> {
        let mut next = 0;
        self.wait_for(wait, |site| site.hear(group, &mut next, signal))
    }

    /// Ends the epoch of the last fence, and unless it `is_last` begins another. Collective.
    pub fn fence(&self, is_last: bool) -> Result<()> {
        let (is_touched, is_checked) = self.with(|site| {
            if !matches!(site.epoch, Epoch::Fenced { .. }) {
                site.epoch.require_none()?;
            }
            site.require_unexposed()?;
            site.epoch = if is_last { Epoch::None } else { Epoch::Fenced { is_used: false } };
            Result::<_>::Ok((!site.touched.is_empty(), site.log.is_some()))
        })?;
        // With a third member, the next epoch's accesses could overtake this one's at a target.
        let is_pair = self.comm.size() == 2 && !is_checked;
        let settle = || if is_pair { self.settle_before_signal() } else { self.settle(None, Depth::Fenced) };
        let settled = if is_touched { self.during(Wait::Fence, settle) } else { Ok(()) };
        if is_pair {
            let other = [1 - self.comm.rank()];
            let announced = self.announce(&other, Code::Fence, true);
            return settled.and(announced).and(self.await_signals(Wait::Fence, &other, Code::Fence));
        }
        self.barrier(Wait::Fence)?;
        if is_checked {
            self.with(|site| site.log.iter_mut().for_each(|log| log.clear()));
            self.barrier(Wait::Fence)?;
        }
        settled
    }

    /// The members that `group` names.
    #[inline(always)]
    fn ranks(&self, group: &Group) -> Result<Ranks> {
        let mut ranks = Ranks::new();
        for peer in group.members() {
            let (rank, index) = (self.comm.group().rank_of(peer), ranks.len());
            ranks.push(rank.ok_or_else(|| error!(Group, "rank {index} of the group is not in the window"))?);
        }
        Ok(ranks)
    }

    /// Exposes this rank's memory to `group`. With `is_known`, the program has told those itself.
    pub fn post(&self, group: &Group, is_known: bool) -> Result<()> {
        let group = self.ranks(group)?;
        self.with(|site| site.require_unexposed().map(|()| site.exposure = Some(Ranks::from_slice(&group))))?;
        if is_known { Ok(()) } else { self.announce(&group, Code::Post, false) }
    }

    /// Begins to access `group`, once each has posted; or at once if that `is_known`.
    pub fn start(&self, group: &Group, is_known: bool) -> Result<()> {
        let group = self.ranks(group)?;
        self.with(|site| {
            site.epoch.require_none()?;
            group.iter().for_each(|&rank| site.members[rank].right = Right::Granted);
            site.epoch = Epoch::Started(Ranks::from_slice(&group));
            Result::<_>::Ok(())
        })?;
        if is_known { Ok(()) } else { self.await_signals(Wait::Posts, &group, Code::Post) }
    }

    /// Ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let (group, is_touched) = self.with(|site| {
            let Epoch::Started(group) = &mut site.epoch else {
                return Err(error!(RmaSync, "the window has no epoch from MPI_Win_start"));
            };
            let group = std::mem::take(group);
            site.epoch = Epoch::None;
            group.iter().for_each(|&rank| site.members[rank].right = Right::None);
            Ok((group, !site.touched.is_empty()))
        })?;
        let settled = if is_touched { self.settle_before_signal() } else { Ok(()) };
        settled.and(self.announce(&group, Code::Complete, true))
    }

    /// Ends the exposure of [`post`](Self::post) once all its origins have completed, and returns true.
    /// Unless it `waits`, it returns false until then.
    pub fn wait(&self, waits: bool) -> Result<bool> {
        let group = self.with(|site| site.exposure.as_deref().map(Ranks::from_slice));
        let group =
            group.ok_or_else(|| error!(RmaSync, "the window is not exposed; call MPI_Win_post first"))?;
        let test = |site: &mut Site| site.hear(&group, &mut 0, Code::Complete);
        let outcome = match waits {
            true => Some(self.await_signals(Wait::Completes, &group, Code::Complete)),
            false => self.comm.runtime().try_once(|engine| test(self.site(engine))),
        };
        let Some(outcome) = outcome else { return Ok(false) };
        self.with(|site| {
            site.exposure = None;
            site.log.iter_mut().for_each(|log| log.clear());
        });
        outcome.map(|()| true)
    }
}

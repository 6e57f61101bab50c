//! Epochs in which the target takes no part: locks and flushes (MPI 4.1 §12.5.3-4).

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use shrimpi_core::{Result, ensure, error};

use crate::control::{LockKind, Ticket};
use crate::epoch::{Depth, Epoch, Right};
use crate::link::Body;
use crate::packet::{Code, Packet};
use crate::quick::Shortcut;
use crate::site::{Member, Site, Wait};
use crate::wait::Goals;
use crate::window::Window;

/// A lock that is asked for, with its ticket if it is on this host.
type Claim = (LockKind, Option<Ticket>);

impl Site {
    /// Takes the lock of `rank` if it is on this host and free, or needs no `kind` at all.
    #[inline(always)]
    fn try_lock(&mut self, rank: usize, kind: Option<LockKind>) -> Result<(), Claim> {
        let member = &mut self.members[rank];
        let Some(kind) = kind else {
            member.right = Right::Granted;
            fence(SeqCst);
            return Ok(());
        };
        let control = member.control.as_deref();
        let ticket = control.map(|control| control.lock.ask(kind));
        let is_held = control.zip(ticket).is_some_and(|(control, ticket)| control.lock.is_due(ticket));
        member.right = if is_held { Right::Locked(kind) } else { Right::Pending };
        if is_held { Ok(()) } else { Err((kind, ticket)) }
    }

    #[inline(always)]
    fn forget_lock(&mut self, rank: usize) {
        self.members[rank].right = Right::None;
        match &mut self.epoch {
            Epoch::Locked(count @ 2..) => *count -= 1,
            epoch => *epoch = Epoch::None,
        }
    }
}

impl Window {
    /// Begins to access one member, once its lock is free. With no `kind`, the program vouches for that.
    #[inline(always)]
    pub fn lock(&self, rank: usize, kind: Option<LockKind>) -> Result<()> {
        let is_held = self.with(|site| {
            match (site.member(rank)?.right, &mut site.epoch) {
                (Right::None, Epoch::Locked(count)) => *count += 1,
                (_, Epoch::Locked(_)) => {
                    return Err(error!(RmaSync, "rank {rank} of the window is locked already"));
                }
                (_, epoch) => epoch.require_none().map(|()| *epoch = Epoch::Locked(1))?,
            }
            Ok(site.try_lock(rank, kind))
        })?;
        if let Err(claim) = is_held {
            self.await_lock(rank, claim).inspect_err(|_| self.with(|site| site.forget_lock(rank)))?;
        }
        self.shortcuts[rank].set_locked(true);
        Ok(())
    }

    /// Begins to access all members. Unless it `is_known` that no lock is in the way, it takes a shared one
    /// at each. It does so in order of rank, or two such calls could each wait behind the other's rival.
    pub fn lock_all(&self, is_known: bool) -> Result<()> {
        self.with(|site| site.epoch.require_none().map(|()| site.epoch = Epoch::LockedAll))?;
        let kind = (!is_known).then_some(LockKind::Shared);
        let lock = |rank| self.with(|site| site.try_lock(rank, kind)).or_else(|it| self.await_lock(rank, it));
        (0..self.comm.size()).try_for_each(lock).inspect_err(|_| _ = self.unlock_all())?;
        self.shortcuts.iter().for_each(|shortcut| shortcut.set_locked(true));
        Ok(())
    }

    /// Waits for a lock that a claim has not got at once.
    #[inline(never)]
    fn await_lock(&self, rank: usize, (kind, ticket): Claim) -> Result<()> {
        if ticket.is_none() {
            self.at_desk(|desk| {
                let Member { peer, slot, .. } = desk.site.members[rank];
                let body = Body::of(&self.slot.to_ne_bytes());
                desk.links.engage(peer).order(Packet::new(Code::Lock, slot, kind as u64), body, None);
                desk.send(rank);
            });
        }
        self.wait_for(Wait::Lock(rank, kind), |site| {
            let granted = match site.members[rank].control.as_ref().zip(ticket) {
                Some((control, ticket)) => control.lock.is_due(ticket).then_some(Ok(())),
                None => site.hear(&[rank], &mut 0, Code::Grant),
            };
            // Any member may be the one that holds it.
            let outcome = granted.or_else(|| site.loss.clone().map(Err))?;
            Some(outcome.map(|()| site.members[rank].right = Right::Locked(kind)))
        })
    }

    /// Completes the accesses to one member, and ends the epoch of [`lock`](Self::lock).
    #[inline(always)]
    pub fn unlock(&self, rank: usize) -> Result<()> {
        // Whether some member sleeps and the window is served, if the lock has been given back.
        let released = self.with(|site| {
            let Member { right, is_touched, .. } = *site.member(rank)?;
            let is_locked = right.is_open() && matches!(site.epoch, Epoch::Locked(_));
            ensure!(is_locked, RmaSync, "rank {rank} of the window is not locked by MPI_Win_lock");
            self.shortcuts[rank].set_locked(false);
            let (Right::Locked(kind), Some(control), false) =
                (right, &site.members[rank].control, is_touched)
            else {
                return Ok(None);
            };
            let has_sleepers = control.lock.release(kind);
            site.forget_lock(rank);
            Result::<_>::Ok(Some((has_sleepers, site.is_served)))
        })?;
        let Some((has_sleepers, is_served)) = released else {
            return self.finish(rank..rank + 1, |site| site.forget_lock(rank));
        };
        has_sleepers.then(|| self.wake());
        self.give_way_as(is_served);
        Ok(())
    }

    /// The same for [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        let is_locked = self.with(|site| site.epoch == Epoch::LockedAll);
        ensure!(is_locked, RmaSync, "the window is not locked by MPI_Win_lock_all");
        self.shortcuts.iter().for_each(|shortcut| shortcut.set_locked(false));
        self.finish(0..self.comm.size(), |site| {
            site.members.iter_mut().for_each(|member| member.right = Right::None);
            site.epoch = Epoch::None;
        })
    }

    /// Completes the accesses to `ranks`, gives their locks back, and has `end` end the epoch. A packet that gives
    /// a lock back confirms the writes before it, so then only other accesses are waited for first.
    #[inline(never)]
    fn finish(&self, ranks: Range<usize>, end: impl FnOnce(&mut Site)) -> Result<()> {
        let mut goals = Goals::new();
        self.at_desk(|desk| {
            for rank in ranks.clone() {
                let Member { right, ref control, is_touched, .. } = desk.site.members[rank];
                if control.is_some() || right == Right::Granted || desk.site.log.is_some() {
                    desk.conclude(rank, Depth::Remote);
                }
                is_touched.then(|| goals.push(desk.send(rank)));
            }
        });
        let (completed, mut goals, mut has_sleepers) =
            (self.reach(goals, Depth::Remote), Goals::new(), false);
        self.at_desk(|desk| {
            for rank in ranks {
                match desk.site.members[rank] {
                    Member { right: Right::Locked(kind), control: Some(ref control), .. } => {
                        has_sleepers |= control.lock.release(kind);
                    }
                    Member { right: Right::Locked(kind), .. } => {
                        desk.tell(rank, Code::Unlock, kind as u64);
                        goals.push(desk.send(rank));
                    }
                    _ => fence(SeqCst),
                }
            }
            end(desk.site);
        });
        has_sleepers.then(|| self.wake());
        let released = if goals.is_empty() { Ok(()) } else { self.reach(goals, Depth::Remote) };
        self.give_way();
        completed.and(released)
    }

    /// Tells those who sleep for a lock on this host that one has been given back.
    #[cold]
    fn wake(&self) {
        let mut engine = self.comm.runtime().lock();
        let desk = self.desk(&mut engine);
        desk.site.wake(desk.links, desk.parts.requests);
        desk.links.rouse(desk.parts.wire, desk.parts.requests);
        engine.leave_work();
    }

    /// Completes the accesses to one locked member, or to all. If it `is_local`, only their buffers are freed.
    #[inline(always)]
    pub fn flush(&self, only: Option<usize>, is_local: bool) -> Result<()> {
        if !only.and_then(|rank| self.shortcuts.get(rank)).is_some_and(Shortcut::is_open) {
            return self.flush_links(only, is_local);
        }
        (!is_local).then(|| fence(SeqCst));
        self.give_way_as(false);
        Ok(())
    }

    #[inline(never)]
    fn flush_links(&self, only: Option<usize>, is_local: bool) -> Result<()> {
        let (is_touched, is_served) = self.with(|site| {
            let advice = "call MPI_Win_lock or MPI_Win_lock_all first";
            let is_locked = matches!(site.epoch, Epoch::Locked(_) | Epoch::LockedAll);
            ensure!(is_locked, RmaSync, "no rank of the window is locked; {advice}");
            let is_touched = match only {
                Some(rank) if site.member(rank)?.right.is_open() => site.members[rank].is_touched,
                Some(rank) => return Err(error!(RmaSync, "rank {rank} of the window is not locked")),
                None => !site.touched.is_empty(),
            };
            Ok((is_touched, site.is_served))
        })?;
        (!is_local).then(|| fence(SeqCst));
        // To complete accesses at their targets takes polls in any case.
        if is_local || !is_touched {
            self.give_way_as(is_served);
        }
        let depth = if is_local { Depth::Local } else { Depth::Remote };
        if is_touched { self.settle(only, depth) } else { Ok(()) }
    }

    /// Orders this rank's own loads and stores with the accesses of others (`MPI_Win_sync`).
    #[inline]
    pub fn sync(&self) {
        self.give_way();
        fence(SeqCst);
    }
}

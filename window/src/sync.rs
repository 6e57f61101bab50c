//! The calls that open and end epochs, and so the ones that wait (MPI 4.1 §12.5).

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use shrimpi_core::collective::Barrier;
use shrimpi_core::group::Group;
use shrimpi_core::{Result, error};
use smallvec::SmallVec;

use crate::conflict::Ending;
use crate::control::{LockKind, Ticket};
use crate::epoch::{Epoch, Ranks, Right};
use crate::link::{Body, Mark};
use crate::packet::{Code, Packet};
use crate::site::{Member, Signal, Site, Wait, Way};
use crate::window::{Desk, Flavor, Window};

/// Where no member needs this rank's polls for the window, one call in so many makes one.
const CALLS_PER_POLL: u8 = 16;

/// How far accesses are to be completed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// Their buffers are free.
    Local,
    /// The same, and the target learns of their end from a signal that follows them.
    Signalled,
    /// They have had their effect, and the target's own call ends them.
    Fenced,
    /// They have had their effect.
    Remote,
}

/// Members, each with what its link must pass.
type Goals = SmallVec<[(usize, Mark); 4]>;

impl Desk<'_> {
    /// Queues a signal for a member.
    #[inline]
    fn tell(&mut self, rank: usize, code: Code, word: u64) {
        let Member { peer, slot, .. } = self.site.members[rank];
        self.links.engage(peer).signal(code, slot, word);
    }

    /// Sends what is queued for a member, and gives that as a goal.
    #[inline]
    fn send(&mut self, rank: usize) -> (usize, Mark) {
        let peer = self.site.members[rank].peer;
        let link = self.links.engage(peer);
        link.pump(self.parts.wire, self.parts.requests, peer);
        (rank, link.mark())
    }

    /// Asks a member for what it takes to complete the accesses to it.
    #[inline]
    fn conclude(&mut self, rank: usize, depth: Depth, flavor: Flavor) {
        let Member { peer, way, is_touched, .. } = self.site.members[rank];
        let (link, is_checked) = (self.links.at(peer), self.site.log.is_some());
        let (is_needed, ending) = match depth {
            _ if !is_touched => return,
            Depth::Local => (is_checked, Ending::Answered),
            // Only an answer brings a complaint in time, and an adapter would overtake the packets.
            Depth::Signalled if flavor != Flavor::Dynamic && !matches!(way, Way::Adapter(_)) => {
                return link.is_trailing |= link.is_unconfirmed();
            }
            Depth::Signalled | Depth::Fenced => (link.is_unconfirmed(), Ending::Nothing),
            Depth::Remote => (link.is_unconfirmed() || is_checked, Ending::All),
        };
        if is_needed {
            self.tell(rank, Code::Flush, ending as u64);
        }
    }

    /// Once all `goals` are reached or lost, the first failure among them.
    #[inline]
    fn outcome(&mut self, goals: &mut Goals, failure: &mut Result<()>, depth: Depth) -> Option<Result<()>> {
        while let Some(&(rank, mark)) = goals.last() {
            let member = &mut self.site.members[rank];
            let (link, loss) = (self.links.at(member.peer), self.parts.wire.loss(member.peer));
            let verdict = match loss {
                Some(error) => {
                    link.lose(self.parts.requests, error);
                    Err(error.clone())
                }
                None => link.has_passed(mark).then(|| link.complaint(member.slot))?,
            };
            // Another thread may have begun more meanwhile.
            member.is_touched &= depth == Depth::Local || link.mark() != mark;
            *failure = std::mem::replace(failure, Ok(())).and(verdict);
            goals.pop();
        }
        let Site { touched, members, .. } = &mut *self.site;
        touched.retain(|&rank| members[rank].is_touched);
        Some(std::mem::replace(failure, Ok(())))
    }

    /// Takes one `signal` of each member of `group`, once all have sent one. Fails if one is lost.
    #[inline]
    fn hear(&mut self, group: &[usize], next: &mut usize, signal: Signal) -> Option<Result<()>> {
        while let Some(&rank) = group.get(*next) {
            let Member { peer, signals, .. } = self.site.members[rank];
            if signals[signal as usize] == 0 {
                return self.parts.wire.loss(peer).cloned().map(Err);
            }
            *next += 1;
        }
        group.iter().for_each(|&rank| self.site.members[rank].signals[signal as usize] -= 1);
        Some(Ok(()))
    }
}

impl Window {
    /// Waits for `goals`.
    #[inline]
    fn reach(&self, mut goals: Goals, depth: Depth) -> Result<()> {
        let mut failure = Ok(());
        self.comm.runtime().wait_until(|engine| self.desk(engine).outcome(&mut goals, &mut failure, depth))
    }

    /// Completes the accesses to one member, or to all.
    #[inline(never)]
    fn settle(&self, only: Option<usize>, depth: Depth) -> Result<()> {
        let goals = self.with(|desk| {
            let ranks: Ranks = only.map_or_else(|| desk.site.touched[..].into(), |it| [it][..].into());
            ranks.iter().for_each(|&rank| desk.conclude(rank, depth, self.flavor));
            ranks.into_iter().map(|rank| desk.send(rank)).collect()
        });
        self.reach(goals, depth)
    }

    /// Runs `work`, during which a report of a deadlock names `wait`.
    #[inline(always)]
    fn during<T>(&self, wait: Wait, work: impl FnOnce() -> T) -> T {
        let is_fence = usize::from(wait == Wait::Fence);
        self.with(|desk| {
            desk.site.waits.push(wait);
            *desk.fences += is_fence;
        });
        let output = work();
        self.with(|desk| {
            let waits = &mut desk.site.waits;
            waits.iter().position(|&it| it == wait).map(|index| waits.swap_remove(index));
            *desk.fences -= is_fence;
        });
        output
    }

    /// Waits for one `signal` from each member of `group`.
    #[inline]
    fn await_signals(&self, group: &[usize], signal: Signal) -> Result<()> {
        let mut next = 0;
        self.comm.runtime().wait_until(|engine| self.desk(engine).hear(group, &mut next, signal))
    }

    pub(crate) fn barrier(&self, wait: Wait) -> Result<()> {
        self.during(wait, || self.comm.run(&Barrier))
    }

    /// Lets other ranks and this one's messages go on. A program may do nothing but flush in a loop, until a
    /// peer has done something.
    #[inline(always)]
    pub(crate) fn give_way(&self) {
        if self.with(|desk| desk.site.is_poll_due()) {
            self.poll();
        }
    }

    #[inline(never)]
    fn poll(&self) {
        self.comm.runtime().try_once(|_| None::<()>);
    }

    /// Ends the epoch of the last fence, and unless it `is_last` begins another. Collective.
    pub fn fence(&self, is_last: bool) -> Result<()> {
        let (is_touched, is_checked) = self.with(|desk| {
            if !matches!(desk.site.epoch, Epoch::Fenced { .. }) {
                desk.site.epoch.require_none()?;
            }
            desk.site.require_unexposed()?;
            desk.site.epoch = if is_last { Epoch::None } else { Epoch::Fenced { is_used: false } };
            Result::<_>::Ok((!desk.site.touched.is_empty(), desk.site.log.is_some()))
        })?;
        // With a third member, the next epoch's accesses could overtake this one's at a target.
        let is_pair = self.comm.size() == 2 && !is_checked;
        self.during(Wait::Fence, || {
            let depth = if is_pair { Depth::Signalled } else { Depth::Fenced };
            let settled = if is_touched { self.settle(None, depth) } else { Ok(()) };
            if is_pair {
                let other = [1 - self.comm.rank()];
                return settled
                    .and(self.announce(&other, Code::Fence).and(self.await_signals(&other, Signal::Fence)));
            }
            self.comm.run(&Barrier)?;
            if is_checked {
                self.with(|desk| desk.site.log.iter_mut().for_each(|log| log.clear()));
                self.comm.run(&Barrier)?;
            }
            settled
        })
    }

    /// Sends a signal to each member of `group`, and waits until it has left.
    #[inline]
    fn announce(&self, group: &[usize], code: Code) -> Result<()> {
        self.reach(self.with(|desk| self.tell_all(desk, group, code)), Depth::Local)
    }

    #[inline]
    fn tell_all(&self, desk: &mut Desk<'_>, group: &[usize], code: Code) -> Goals {
        group.iter().for_each(|&rank| desk.tell(rank, code, self.comm.rank() as u64));
        group.iter().map(|&rank| desk.send(rank)).collect()
    }

    /// The members that `group` names.
    #[inline]
    fn ranks(&self, group: &Group) -> Result<Ranks> {
        let find = |(index, peer)| {
            let rank = self.comm.group().rank_of(peer);
            rank.ok_or_else(|| error!(Group, "rank {index} of the group is not in the window"))
        };
        group.members().enumerate().map(find).collect()
    }

    /// Exposes this rank's memory to `group`. With `is_known`, the program has told those itself.
    pub fn post(&self, group: &Group, is_known: bool) -> Result<()> {
        let (group, mut engine) = (self.ranks(group)?, self.comm.runtime().lock());
        let mut desk = self.desk(&mut engine);
        desk.site.require_unexposed()?;
        if !is_known {
            self.tell_all(&mut desk, &group, Code::Post);
        }
        desk.site.exposure = Some(group);
        if desk.links.is_busy() {
            engine.leave_work();
        }
        Ok(())
    }

    /// Begins to access `group`, once each has posted; or at once if that `is_known`.
    pub fn start(&self, group: &Group, is_known: bool) -> Result<()> {
        let group = self.ranks(group)?;
        self.with(|desk| {
            desk.site.epoch.require_none()?;
            group.iter().for_each(|&rank| desk.site.members[rank].right = Right::Granted);
            desk.site.epoch = Epoch::Started(group.clone());
            Result::<_>::Ok(())
        })?;
        if is_known { Ok(()) } else { self.during(Wait::Posts, || self.await_signals(&group, Signal::Post)) }
    }

    /// Ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let (group, is_touched) = self.with(|desk| {
            let Epoch::Started(group) = &mut desk.site.epoch else {
                return Err(error!(RmaSync, "the window has no epoch from MPI_Win_start"));
            };
            let group = std::mem::take(group);
            desk.site.epoch = Epoch::None;
            group.iter().for_each(|&rank| desk.site.members[rank].right = Right::None);
            Ok((group, !desk.site.touched.is_empty()))
        })?;
        let settled = if is_touched { self.settle(None, Depth::Signalled) } else { Ok(()) };
        settled.and(self.announce(&group, Code::Complete))
    }

    /// Ends the exposure of [`post`](Self::post) once all its origins have completed, and returns true.
    /// Unless it `waits`, it returns false until then.
    pub fn wait(&self, waits: bool) -> Result<bool> {
        let group = self.with(|desk| desk.site.exposure.clone());
        let group =
            group.ok_or_else(|| error!(RmaSync, "the window is not exposed; call MPI_Win_post first"))?;
        let outcome = match waits {
            true => Some(self.during(Wait::Completes, || self.await_signals(&group, Signal::Complete))),
            false => self
                .comm
                .runtime()
                .try_once(|engine| self.desk(engine).hear(&group, &mut 0, Signal::Complete)),
        };
        let Some(outcome) = outcome else { return Ok(false) };
        self.with(|desk| {
            desk.site.exposure = None;
            desk.site.log.iter_mut().for_each(|log| log.clear());
        });
        outcome.map(|()| true)
    }

    /// Begins to access one member, once its lock is free. With no `kind`, the program vouches for that.
    #[inline]
    pub fn lock(&self, rank: usize, kind: Option<LockKind>) -> Result<()> {
        let is_held = self.with(|desk| {
            let site = &mut *desk.site;
            if site.member(rank)?.right != Right::None && matches!(site.epoch, Epoch::Locked(_)) {
                return Err(error!(RmaSync, "rank {rank} of the window is locked already"));
            }
            let others = if let Epoch::Locked(count) = site.epoch {
                count
            } else {
                site.epoch.require_none().and(Ok(0))?
            };
            site.epoch = Epoch::Locked(others + 1);
            Ok(site.try_lock(rank, kind))
        })?;
        is_held
            .or_else(|claim| self.await_lock(rank, claim))
            .inspect_err(|_| self.with(|desk| desk.site.forget_lock(rank)))
    }

    /// Begins to access all members. Unless it `is_known` that no lock is in the way, it takes a shared one
    /// at each. It does so in order of rank, or two such calls could each wait behind the other's rival.
    pub fn lock_all(&self, is_known: bool) -> Result<()> {
        self.with(|desk| desk.site.epoch.require_none().map(|()| desk.site.epoch = Epoch::LockedAll))?;
        let kind = (!is_known).then_some(LockKind::Shared);
        let lock =
            |rank| self.with(|desk| desk.site.try_lock(rank, kind)).or_else(|it| self.await_lock(rank, it));
        (0..self.comm.size()).try_for_each(lock).inspect_err(|_| _ = self.unlock_all())
    }

    /// Waits for a lock that `claim` has not got at once.
    #[inline(never)]
    fn await_lock(&self, rank: usize, (kind, ticket): Claim) -> Result<()> {
        let (runtime, control) = (self.comm.runtime(), self.with(|desk| desk.site.members[rank].control));
        // Any member may be the one that holds it.
        let loss = |desk: &Desk<'_>| desk.site.loss.clone().map(Err);
        self.during(Wait::Lock(rank, kind), || {
            let Some((control, ticket)) = control.zip(ticket) else {
                self.with(|desk| {
                    let Member { peer, slot, .. } = desk.site.members[rank];
                    let grant = Packet::new(Code::Grant, self.slot, rank as u64).encode();
                    let body = Body::of(bytemuck::bytes_of(&[grant.0, grant.1]));
                    desk.links.engage(peer).order(Packet::new(Code::Lock, slot, kind as u64), body, None);
                    desk.send(rank);
                });
                return runtime.wait_until(|engine| {
                    let mut desk = self.desk(engine);
                    desk.hear(&[rank], &mut 0, Signal::Grant).or_else(|| loss(&desk))
                });
            };
            if runtime.wait_briefly(|| control.lock.is_due(ticket)) {
                return Ok(());
            }
            self.with(|desk| desk.site.listen(rank, true));
            let is_due = || control.lock.is_due(ticket).then_some(Ok(()));
            let outcome = runtime.wait_until(|engine| is_due().or_else(|| loss(&self.desk(engine))));
            self.with(|desk| desk.site.listen(rank, false));
            outcome
        })?;
        self.with(|desk| desk.site.members[rank].right = Right::Locked(kind));
        Ok(())
    }

    /// Completes the accesses to one member, and ends the epoch of [`lock`](Self::lock).
    #[inline]
    pub fn unlock(&self, rank: usize) -> Result<()> {
        let is_simple = self.with(|desk| {
            let Member { right, is_touched, control, .. } = *desk.site.member(rank)?;
            if !right.is_open() || !matches!(desk.site.epoch, Epoch::Locked(_)) {
                return Err(error!(RmaSync, "rank {rank} of the window is not locked by MPI_Win_lock"));
            }
            Ok(!is_touched && control.is_some())
        })?;
        let outcome = if is_simple { self.release(rank..rank + 1) } else { self.finish(rank..rank + 1) };
        self.with(|desk| desk.site.forget_lock(rank));
        self.give_way();
        outcome
    }

    /// The same for [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        if !self.with(|desk| desk.site.epoch == Epoch::LockedAll) {
            return Err(error!(RmaSync, "the window is not locked by MPI_Win_lock_all"));
        }
        let outcome = self.finish(0..self.comm.size());
        self.with(|desk| {
            desk.site.members.iter_mut().for_each(|member| member.right = Right::None);
            desk.site.epoch = Epoch::None;
        });
        self.give_way();
        outcome
    }

    /// Completes the accesses to `ranks`, and gives their locks back. A packet that does so confirms the
    /// writes before it, so only other accesses are waited for first.
    #[inline(never)]
    fn finish(&self, ranks: Range<usize>) -> Result<()> {
        let goals = self.with(|desk| {
            let mut goals = Goals::new();
            for rank in ranks.clone() {
                let Member { right, control, is_touched, .. } = desk.site.members[rank];
                if control.is_some() || right == Right::Granted || desk.site.log.is_some() {
                    desk.conclude(rank, Depth::Remote, self.flavor);
                }
                goals.extend(is_touched.then(|| desk.send(rank)));
            }
            goals
        });
        self.reach(goals, Depth::Remote).and(self.release(ranks))
    }

    /// Gives the locks of `ranks` back, and waits for the members that must be told.
    #[inline(always)]
    fn release(&self, ranks: Range<usize>) -> Result<()> {
        let (mut engine, mut goals) = (self.comm.runtime().lock(), Goals::new());
        let (mut desk, mut has_woken) = (self.desk(&mut engine), false);
        fence(SeqCst);
        for rank in ranks {
            match desk.site.members[rank] {
                Member { right: Right::Locked(kind), control: Some(_), .. } => {
                    has_woken |= desk.site.release(desk.links, desk.parts.requests, rank, kind);
                }
                Member { right: Right::Locked(kind), .. } => {
                    desk.tell(rank, Code::Unlock, kind as u64);
                    goals.push(desk.send(rank));
                }
                _ => {}
            }
        }
        if has_woken {
            desk.links.rouse(desk.parts.wire, desk.parts.requests);
            engine.leave_work();
        }
        drop(engine);
        if goals.is_empty() { Ok(()) } else { self.reach(goals, Depth::Remote) }
    }

    /// Completes the accesses to one locked member, or to all. If it `is_local`, only their buffers are freed.
    #[inline(always)]
    pub fn flush(&self, only: Option<usize>, is_local: bool) -> Result<()> {
        let (is_touched, is_poll_due) = self.with(|desk| {
            let site = &mut *desk.site;
            site.epoch.require_passive()?;
            let is_touched = match only {
                Some(rank) if site.member(rank)?.right.is_open() => site.members[rank].is_touched,
                Some(rank) => return Err(error!(RmaSync, "rank {rank} of the window is not locked")),
                None => !site.touched.is_empty(),
            };
            Ok((is_touched, site.is_poll_due()))
        })?;
        if is_touched {
            self.settle(only, if is_local { Depth::Local } else { Depth::Remote })?;
        }
        if !is_local {
            fence(SeqCst);
        }
        if is_poll_due {
            self.poll();
        }
        Ok(())
    }

    /// Frees the buffers of all accesses, in or out of an epoch.
    pub fn drain(&self) {
        if self.with(|desk| !desk.site.touched.is_empty()) {
            let _ = self.settle(None, Depth::Local);
        }
    }

    /// Orders this rank's own loads and stores with the accesses of others (`MPI_Win_sync`).
    #[inline]
    pub fn sync(&self) {
        self.give_way();
        fence(SeqCst);
    }
}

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
        let ticket = member.control.map(|control| control.lock.ask(kind));
        let is_held = member.control.zip(ticket).is_some_and(|(control, ticket)| control.lock.is_due(ticket));
        member.right = if is_held { Right::Locked(kind) } else { Right::Pending };
        if is_held { Ok(()) } else { Err((kind, ticket)) }
    }

    #[inline(always)]
    fn forget_lock(&mut self, rank: usize) {
        self.members[rank].right = Right::None;
        self.epoch =
            if let Epoch::Locked(count @ 2..) = self.epoch { Epoch::Locked(count - 1) } else { Epoch::None };
    }

    #[inline(always)]
    fn is_poll_due(&mut self) -> bool {
        self.idle_calls = (self.idle_calls + 1) % CALLS_PER_POLL;
        self.is_served || self.idle_calls == 0
    }
}

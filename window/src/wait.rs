//! What all synchronisation is made of: completing accesses, and waiting for other members.

use std::sync::atomic::Ordering::Relaxed;

use shrimpi_core::Result;
use shrimpi_core::collective::Barrier;
use smallvec::SmallVec;

use crate::epoch::{Depth, Ranks};
use crate::link::Mark;
use crate::packet::Code;
use crate::site::{Member, Site, Wait};
use crate::window::{Desk, Window};

/// Where no member needs this rank's polls for the window, one call in so many makes one,
const CALLS_PER_POLL: u8 = 64;
/// and a wait looks so often before it polls too.
const GLANCES: u32 = 100;

/// Members, each with what its link must pass.
pub type Goals = SmallVec<[(usize, Mark); 4]>;

impl Desk<'_> {
    /// Queues an order of no bytes for a member.
    #[inline(always)]
    pub fn tell(&mut self, rank: usize, code: Code, word: u64) {
        let Member { peer, slot, .. } = self.site.members[rank];
        self.links.engage(peer).signal(code, slot, word);
    }

    /// Sends what is queued for a member, and gives that as a goal.
    #[inline]
    pub fn send(&mut self, rank: usize) -> (usize, Mark) {
        let peer = self.site.members[rank].peer;
        let link = self.links.engage(peer);
        link.vigil.is_patient = self.site.waits.contains(&Wait::Fence);
        link.pump(self.parts.wire, self.parts.requests, peer, true);
        (rank, link.mark())
    }

    /// Asks a member for what it takes to complete the accesses to it.
    #[inline]
    pub fn conclude(&mut self, rank: usize, depth: Depth) {
        let Member { peer, is_touched, .. } = self.site.members[rank];
        let (link, is_checked) = (self.links.at(peer), self.site.log.is_some());
        let is_needed = depth != Depth::Local && link.is_unconfirmed || depth != Depth::Fenced && is_checked;
        if is_touched && is_needed {
            self.tell(rank, Code::Flush, depth as u64);
        }
    }

    /// Drops the `goals` that are reached or lost, and keeps the first `failure`. Gives something once none is left.
    #[inline(always)]
    fn review(&mut self, goals: &mut Goals, failure: &mut Result<()>, depth: Depth) -> Option<()> {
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
            if failure.is_ok() {
                *failure = verdict;
            }
            goals.pop();
        }
        let Site { touched, members, .. } = &mut *self.site;
        touched.retain(|&rank| members[rank].is_touched);
        Some(())
    }
}

impl Window {
    /// Waits for `goals`.
    #[inline]
    pub(crate) fn reach(&self, mut goals: Goals, depth: Depth) -> Result<()> {
        let (mut failure, mut seen) = (Ok(()), None);
        self.comm.runtime().wait_until(|engine| {
            let has_news = seen.replace(engine.events()) != Some(engine.events());
            has_news.then(|| self.desk(engine).review(&mut goals, &mut failure, depth))?
        });
        failure
    }

    /// Completes the accesses to one member, or to all.
    #[inline(never)]
    pub(crate) fn settle(&self, only: Option<usize>, depth: Depth) -> Result<()> {
        let mut goals = Goals::new();
        self.at_desk(|desk| {
            for rank in Ranks::from_slice(if only.is_some() { only.as_slice() } else { &desk.site.touched }) {
                desk.conclude(rank, depth);
                goals.push(desk.send(rank));
            }
        });
        self.reach(goals, depth)
    }

    /// Frees the buffers of all accesses, in or out of an epoch.
    pub fn drain(&self) {
        if self.with(|site| !site.touched.is_empty()) {
            let _ = self.settle(None, Depth::Local);
        }
    }

    /// Runs `work`, during which a report of a deadlock names `wait`.
    #[inline(always)]
    pub(crate) fn during<T>(&self, wait: Wait, work: impl FnOnce() -> T) -> T {
        self.with(|site| site.waits.push(wait));
        let output = work();
        self.with(|Site { waits, .. }| {
            waits.iter().position(|&it| it == wait).map(|index| waits.swap_remove(index))
        });
        output
    }

    /// Waits until `ready` gives something. That may look at shared memory, whose writers send a packet only to a
    /// rank that listens.
    #[inline(always)]
    pub(crate) fn wait_for<T>(&self, wait: Wait, mut ready: impl FnMut(&mut Site) -> Option<T>) -> T {
        let runtime = self.comm.runtime();
        for _ in 0..self.with(|site| if site.is_served { 1 } else { GLANCES }) {
            match self.with(&mut ready) {
                Some(output) => return output,
                None => std::hint::spin_loop(),
            }
        }
        self.during(wait, || {
            runtime.wait_awake(|engine| ready(self.site(engine))).unwrap_or_else(|| {
                let lock = if let Wait::Lock(rank, _) = wait { Some(rank) } else { None };
                self.with(|site| site.listen(lock, true));
                let output = runtime.wait_until(|engine| ready(self.site(engine)));
                self.with(|site| site.listen(lock, false));
                output
            })
        })
    }

    pub(crate) fn barrier(&self, wait: Wait) -> Result<()> {
        self.during(wait, || self.comm.run(&Barrier))
    }

    /// Lets other ranks and this one's messages go on. A program may do nothing but flush in a loop, until a
    /// peer has done something.
    #[inline(always)]
    pub(crate) fn give_way(&self) {
        self.give_way_as(self.with(|site| site.is_served));
    }

    /// The same, for a caller that knows whether the window `is_served`.
    #[inline(always)]
    pub(crate) fn give_way_as(&self, is_served: bool) {
        let calls = self.idle_calls.load(Relaxed).wrapping_add(1);
        self.idle_calls.store(calls, Relaxed);
        if is_served || calls.is_multiple_of(CALLS_PER_POLL) {
            self.poll();
        }
    }

    #[inline(never)]
    pub(crate) fn poll(&self) {
        self.comm.runtime().try_once(|_| None::<()>);
    }
}

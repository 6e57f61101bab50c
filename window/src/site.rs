//! One window at one rank. All of it is behind the engine's lock.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use shrimpi_core::engine::Requests;
use shrimpi_core::transport::remote::Key;
use shrimpi_core::{Error, Result, ensure};

use crate::conflict::Log;
use crate::control::{Control, Counts, LockKind, Ticket};
use crate::epoch::{Epoch, Ranks, Right};
use crate::links::Links;
use crate::memory::{Common, Shared};
use crate::packet::{Code, Packet};
use crate::regions::Regions;
use crate::update::Door;

/// A site that its window and the protocol both reach.
pub struct Guarded(pub UnsafeCell<Site>);

// SAFETY: only the holder of the engine's lock looks inside.
unsafe impl Sync for Guarded {}

impl Guarded {
    /// The site, for as long as the caller keeps the borrow that gives it the right.
    ///
    /// # Safety
    /// The caller has the site's engine, or its protocol, to itself; and takes no other reference meanwhile.
    #[inline(always)]
    pub unsafe fn open<'a>(&self) -> &'a mut Site {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.get() }
    }
}

/// How a member's memory is reached, if not by packets.
#[derive(Clone, Copy, Default)]
pub enum Way {
    #[default]
    Packets,
    /// By loads and stores from this address on. It has a control here too.
    Direct(*mut u8),
    /// By deeds of an adapter.
    Adapter(Key),
    /// By deeds, while the member does not poll.
    LastResort(Key),
}

/// What this rank knows of one member, itself included.
#[derive(Default)]
pub struct Member {
    /// Its rank in the job.
    pub peer: usize,
    /// Its number for the window.
    pub slot: u32,
    /// Its memory: the address there, the bytes, and those that a displacement counts.
    pub base: usize,
    pub size: usize,
    pub unit: usize,
    /// Its memory and its control, if they are in this process.
    pub view: Option<*mut u8>,
    pub control: Option<Shared<Control>>,
    pub way: Way,
    pub has_atomics: bool,
    pub right: Right,
    /// Whether it is in `Site::touched`.
    pub is_touched: bool,
    pub is_lost: bool,
    /// By their codes, how many signals it has sent in packets, less all that calls have taken.
    pub signals: [u32; 4],
    /// How many the two have given each other in shared memory; and which half of that is its own, and which
    /// this rank's.
    pub counts: Option<Shared<Counts>>,
    pub sides: [bool; 2],
}

impl Member {
    /// Whether it has given a `signal` that no call has taken.
    #[inline(always)]
    pub fn has_given(&self, signal: Code) -> bool {
        let theirs = self.counts.as_ref().map(|counts| &counts.by[usize::from(self.sides[0])]);
        let shared = theirs.map_or(0, |theirs| theirs[signal as usize].load(SeqCst));
        self.signals[signal as usize].wrapping_add(shared) != 0
    }

    #[inline(always)]
    pub fn note(&mut self, signal: Code, more: i32) {
        self.signals[signal as usize] = self.signals[signal as usize].wrapping_add_signed(more);
    }
}

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Lock(usize, LockKind),
    Posts,
    Completes,
    Fence,
    Free,
}

#[derive(Default)]
pub struct Site {
    /// What reports call it, unless the program names it.
    pub label: String,
    pub name: Option<String>,
    pub rank: usize,
    pub members: Vec<Member>,
    /// This member's place among how many on its host.
    pub place: (usize, usize),
    pub regions: Regions,
    pub epoch: Epoch,
    /// The members to which it is exposed, between a post and its wait.
    pub exposure: Option<Ranks>,
    /// The members whose links may carry an access that is not complete.
    pub touched: Vec<usize>,
    /// Those who have asked by packet for the lock, in order, each with its slot.
    pub petitions: Vec<(usize, Ticket, u32)>,
    pub waits: Vec<Wait>,
    /// Whether other members need this rank's polls, or its CPU.
    pub is_served: bool,
    /// Whether ranks outnumber CPUs, so that a member seldom runs while this one does.
    pub is_crowded: bool,
    pub log: Option<Log>,
    /// Why some member is lost.
    pub loss: Option<Error>,
    /// Its exposures, each with a peer of the transport that made it.
    pub keys: Vec<(usize, Key)>,
    /// Its host's plot; and for a member with none, its new memory.
    pub common: Option<Arc<Common>>,
    pub private: Vec<u8>,
}

// SAFETY: its pointers are to memory that it holds, or that the program keeps valid, for any thread.
unsafe impl Send for Site {}

impl Site {
    #[inline(always)]
    pub fn member(&mut self, rank: usize) -> Result<&mut Member> {
        let size = self.members.len();
        ensure!(rank < size, Rank, "a window of {size} ranks has no rank {}", rank as isize);
        Ok(&mut self.members[rank])
    }

    #[inline]
    pub fn require_unexposed(&self) -> Result<()> {
        let is_closed = self.exposure.is_none();
        ensure!(is_closed, RmaSync, "the window is exposed by MPI_Win_post; call MPI_Win_wait first");
        Ok(())
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.members[self.rank].control.as_deref().expect("a member has its own control")
    }

    /// The door to a member that has a control here.
    #[inline(always)]
    pub fn door(&self, rank: usize) -> Door<'_> {
        let Member { ref control, has_atomics, .. } = self.members[rank];
        Door { gate: &control.as_ref().expect("it is on this host").gate, place: self.place, has_atomics }
    }

    /// Notes that an access to `rank` has gone to its link.
    #[inline(always)]
    pub fn touch(&mut self, rank: usize) {
        if !std::mem::replace(&mut self.members[rank].is_touched, true) {
            self.touched.push(rank);
        }
    }

    /// Has signals told here by a packet too, and the releases of the `lock` of a member on this host; or no longer.
    pub fn listen(&self, lock: Option<usize>, listens: bool) {
        let step = if listens { 1 } else { u32::MAX };
        self.control().drowsy.fetch_add(step, SeqCst);
        lock.and_then(|rank| self.members[rank].control.as_ref())
            .inspect(|it| _ = it.lock.sleepers.fetch_add(step, SeqCst));
    }

    /// Tells the host's members that sleep to look at their locks. Each answers, and so is knocked for.
    #[cold]
    pub fn wake(&mut self, links: &mut Links, requests: &mut Requests) {
        requests.stir();
        let dozes =
            |it: &&Member| it.control.as_ref().is_some_and(|control| control.drowsy.load(SeqCst) != 0);
        for member in self.members[..self.rank].iter().chain(&self.members[self.rank + 1..]).filter(dozes) {
            links.engage(member.peer).signal(Code::Wake, member.slot, 0);
        }
        self.grant(links);
    }

    /// Grants the petitions whose turn has come.
    pub fn grant(&mut self, links: &mut Links) {
        let control = self.control();
        let due = self.petitions.iter().take_while(|(_, ticket, _)| control.lock.is_due(*ticket)).count();
        (0..due).for_each(|_| self.listen(Some(self.rank), false));
        for (peer, _, slot) in self.petitions.drain(..due) {
            links.engage(peer).acknowledge(Packet::new(Code::Grant, slot, self.rank as u64));
        }
    }

    /// "window 2 (from MPI_Win_create)".
    pub fn title(&self) -> String {
        self.name.as_ref().map_or_else(|| self.label.clone(), |name| format!("window {name:?}"))
    }

    /// What `wait` is for, and the ranks of the job that are known to hold it up.
    pub fn describe(&self, wait: Wait) -> (String, Vec<usize>) {
        let silent = |group: &[usize], signal: Code| {
            let members = group.iter().map(|&rank| &self.members[rank]);
            Vec::from_iter(members.filter(|it| !it.has_given(signal)).map(|it| it.peer))
        };
        let (what, peers) = match (wait, &self.epoch, &self.exposure) {
            (Wait::Lock(rank, kind), ..) => {
                let kind = if kind == LockKind::Shared { "a shared" } else { "the exclusive" };
                (format!("{kind} lock at rank {}", self.members[rank].peer), Vec::new())
            }
            (Wait::Posts, Epoch::Started(group), _) => ("MPI_Win_post".into(), silent(group, Code::Post)),
            (Wait::Completes, _, Some(group)) => ("MPI_Win_complete".into(), silent(group, Code::Complete)),
            (Wait::Free, ..) => ("all to call MPI_Win_free".into(), Vec::new()),
            _ if self.members.len() == 2 => ("MPI_Win_fence".into(), vec![self.members[1 - self.rank].peer]),
            _ => ("all to call MPI_Win_fence".into(), Vec::new()),
        };
        let by = if peers.is_empty() { String::new() } else { format!(" by {}", few(&peers)) };
        (format!("{what}{by} on {}", self.title()), peers)
    }

    /// "the lock at rank 1 on window 2 (from MPI_Win_create)", if this rank holds any.
    pub fn describe_locks(&self) -> Option<String> {
        let held = self.members.iter().filter(|member| matches!(member.right, Right::Locked(_)));
        let held = Some(Vec::from_iter(held.map(|member| member.peer))).filter(|held| !held.is_empty())?;
        Some(format!("the lock at {} on {}", few(&held), self.title()))
    }
}

fn few(ranks: &[usize]) -> String {
    match ranks {
        [only] => format!("rank {only}"),
        _ => format!("rank {} and {} more", ranks[0], ranks.len() - 1),
    }
}

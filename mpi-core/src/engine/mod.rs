//! Point-to-point messaging for one rank: plain `&mut self` code that never blocks and never calls
//! the application. The [`Runtime`](crate::Runtime) around it locks, waits and runs tasks.
//!
//! A message leaves through `send`, is described in `packet`, and comes in through `arrival`, where
//! `matching` pairs it with what `receive` has posted. Long ones take the detour in `rendezvous`,
//! and short ones that a blocking receive waits for, the short cut in `direct`.

mod arrival;
mod audit;
mod direct;
mod inspect;
mod loopback;
mod matching;
mod packet;
mod peer;
mod receive;
mod rendezvous;
mod request;
mod send;
mod task;

use std::collections::{HashMap, VecDeque};
use std::mem;

pub use packet::{Envelope, MAX_RANKS};
pub use peer::Traffic;
pub use receive::Message;
pub(crate) use request::Task;
pub use request::{Request, Status};
pub use send::SendMode;

use self::audit::Audit;
use self::loopback::Loopback;
use self::matching::Queue;
use self::packet::{Announcement, Control};
use self::peer::Peer;
use self::receive::Early;
use self::request::Operations;
use crate::pool::Pool;
use crate::transport::{Limits, Offer, Transport};
use crate::{Error, Setup};

/// The least credit that a peer gets, however many there are, unless buffering is off.
const LEAST_CREDIT: usize = 256 << 10;
/// The shortest piece that a pipelined message is cut into.
const LEAST_PIECE: usize = 16 << 10;

/// A transport, and what follows from its limits.
struct Link {
    transport: Box<dyn Transport>,
    limits: Limits,
    /// Messages shorter than this always go as one eager packet.
    short: usize,
}

impl Link {
    fn new(transport: Box<dyn Transport>, is_audited: bool) -> Self {
        let limits = transport.limits();
        let mut link = Self { transport, limits, short: 0 };
        if !is_audited {
            link.short = (link.piece(0).min(limits.eager) + 1).min(limits.offer_from.max(1));
        }
        link
    }

    /// The length of the packets that a message of `len` bytes is cut into.
    #[inline]
    fn piece(&self, len: usize) -> usize {
        let most = self.limits.packet.max(64) & !63;
        if self.limits.pipelined { (len / 2).next_multiple_of(64).max(LEAST_PIECE).min(most) } else { most }
    }
}

/// Work that needs a transport, put off while one is being polled.
enum Chore {
    Tell { peer: usize, control: Control },
    Accept { peer: usize, receive: u32, message: Announcement, offer: Option<Offer> },
    Answer { peer: usize, control: Control },
    Fetched { receive: u32, succeeded: bool },
    Withdraw { peer: usize, offer: Offer },
}

/// The state of one rank's messages.
pub struct Engine {
    rank: usize,
    /// Fastest first. Empty during a poll.
    links: Vec<Link>,
    /// By rank in the job.
    peers: Vec<Peer>,
    operations: Operations,
    /// Receives that wait for a message.
    posted: Queue<u32>,
    /// Messages that wait for a receive.
    early: Queue<Early>,
    /// How many of those are prepaid announcements.
    prepaid: usize,
    /// The credit that every rank starts with at every other.
    budget: usize,
    crowded: bool,
    /// Peers with a backlog or streams.
    busy: Vec<usize>,
    /// Sends whose transport still holds some of their bytes.
    flushing: Vec<u32>,
    chores: VecDeque<Chore>,
    /// Tasks whose request has completed.
    runnable: VecDeque<u32>,
    first_loss: Option<Error>,
    loss_hook: Option<Box<dyn FnOnce() + Send + Sync>>,
    polls: u64,
    /// Counts what a waiting thread would want to know of.
    events: u64,
    /// Temporary memory, for early messages and for the collectives.
    pub(crate) scratch: Pool,
    /// In a checked or traced job.
    audit: Option<Box<Audit>>,
    /// What the application calls its communicators, by context.
    comm_names: HashMap<u64, String>,
}

impl Engine {
    pub(crate) fn new(setup: &mut Setup) -> Self {
        let (rank, size) = (setup.rank, setup.routes.len());
        let auditor = setup.observer.clone().filter(|_| setup.checks || setup.traces);
        setup.transports.push(Box::new(Loopback::new(rank)));
        let links: Vec<_> = setup.transports.drain(..).map(|it| Link::new(it, auditor.is_some())).collect();
        let early_bytes = if setup.checks { 0 } else { setup.early_bytes };
        let budget = (early_bytes / size).max(LEAST_CREDIT.min(early_bytes));
        let peer = |(peer, &route)| {
            let link = if peer == rank { links.len() - 1 } else { route };
            Peer { link, credit: budget, ..Peer::default() }
        };
        Self {
            rank,
            peers: setup.routes.iter().enumerate().map(peer).collect(),
            links,
            operations: Operations::new(),
            posted: Queue::new(),
            early: Queue::new(),
            prepaid: 0,
            budget,
            crowded: setup.crowded,
            busy: Vec::new(),
            flushing: Vec::new(),
            chores: VecDeque::new(),
            runnable: VecDeque::new(),
            first_loss: None,
            loss_hook: setup.loss_hook.take(),
            polls: 0,
            events: 0,
            scratch: Pool::default(),
            audit: auditor.map(|observer| Box::new(Audit::new(observer, setup.checks))),
            comm_names: HashMap::new(),
        }
    }

    /// Moves what can be moved without waiting. Returns whether that was anything.
    #[inline]
    pub(crate) fn progress(&mut self) -> bool {
        self.polls += 1;
        let events = self.events;
        let mut moved = false;
        let mut links = mem::take(&mut self.links);
        for link in &mut links {
            moved |= link.transport.poll(self);
            // News goes to the caller without a look at slower transports, but they are not starved.
            if self.events != events && !self.polls.is_multiple_of(8) {
                break;
            }
        }
        mem::forget(mem::replace(&mut self.links, links));
        if self.chores.len() | self.busy.len() | self.flushing.len() | self.prepaid != 0 {
            moved |= self.catch_up(moved);
        }
        moved || self.events != events
    }

    #[inline(never)]
    fn catch_up(&mut self, arrivals: bool) -> bool {
        let mut moved = !self.chores.is_empty();
        self.do_chores();
        let mut next = 0;
        while let Some(&peer) = self.busy.get(next) {
            moved |= self.pump(peer);
            let state = &mut self.peers[peer];
            state.busy = !(state.backlog.is_empty() && state.streams.is_empty());
            if state.busy {
                next += 1;
            } else {
                self.busy.swap_remove(next);
            }
        }
        if !self.flushing.is_empty() {
            self.complete_flushed();
        }
        if self.prepaid != 0 && !arrivals && !moved {
            self.absorb();
            moved = true;
        }
        self.do_chores();
        moved
    }

    #[inline]
    fn do_chores(&mut self) {
        while let Some(chore) = self.chores.pop_front() {
            self.do_chore(chore);
        }
    }

    #[inline(never)]
    fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Tell { peer, control } => self.tell(peer, control),
            // The loss of its peer, later in the same poll, has failed the receive.
            Chore::Accept { peer, .. } if self.peers[peer].lost.is_some() => {}
            Chore::Accept { receive, message, offer, .. } => self.accept(receive, message, offer),
            Chore::Answer { peer, control } => self.hear_answer(peer, control),
            Chore::Fetched { receive, succeeded } => self.finish_fetch(receive, succeeded),
            Chore::Withdraw { peer, offer } => self.transport(peer).withdraw(offer),
        }
    }

    #[inline]
    fn transport(&mut self, peer: usize) -> &mut dyn Transport {
        &mut *self.links[self.peers[peer].link].transport
    }

    /// Every transport, fastest first.
    pub fn transports(&mut self) -> impl Iterator<Item = &mut Box<dyn Transport>> {
        self.links.iter_mut().map(|link| &mut link.transport)
    }

    /// What has passed between this rank and `peer`, and the name of the transport that carries it.
    pub fn traffic(&self, peer: usize) -> (Traffic, &'static str) {
        let state = &self.peers[peer];
        (state.traffic, self.links[state.link].transport.name(peer))
    }

    /// Grows whenever something happens that a thread may be waiting for.
    pub fn events(&self) -> u64 {
        self.events
    }
}

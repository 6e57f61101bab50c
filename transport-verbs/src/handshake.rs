//! How two ranks find a route that works, or agree that there is none.
//!
//! ```text
//!     leader (the lower rank)            follower
//!            Hello  <-------------------->  Hello       either may start, or both at once
//!   +-->   Propose  --------------------->
//!   |               <---------------------  Accept
//!   |      reads 8 bytes, then the whole probe region
//!   |       Probed  --------------------->
//!   |                    reads 8 bytes, then the whole probe region
//!   |               <=====================  a first frame on the queue pair: linked
//!   +--  Failed, from the follower at any step, or as its answer to the leader's Failed
//!          Abandon  --------------------->              when no route is left
//! ```
//!
//! After the greeting only one end has the turn, so no message crosses another. Waits on a device
//! are bounded. Waits on the peer are not, for it may be computing:
//! whoever carries the letters sees it die.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use shrimpi_core::above_streams;

use crate::host::Host;
use crate::link::Link;
use crate::route;
use crate::wire::{Card, Control, Fault, FaultKind, Route, Terms};

/// Long enough for a lost packet to be sent again twice.
const PROBE_TIME: Duration = Duration::from_millis(2500);
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A rank that has not polled for this long was busy elsewhere.
const ABSENCE: Duration = Duration::from_secs(1);
/// The largest MTU whose packets fit plain Ethernet, and most tunnels.
const SAFE_MTU: u16 = 1024;
const NOTHING_PASSES: &str = "not even a small RDMA READ gets through";

#[derive(Clone, Copy)]
enum Stage {
    /// It is the peer's turn.
    Waiting,
    /// Until this time.
    Connecting(Instant),
    /// Until this time.
    Probing(Instant),
}

/// How a handshake has ended.
pub enum Outcome {
    Linked,
    /// There is no route, for this reason.
    Abandoned(Fault),
    /// The peer has spoken out of turn, or as another version does.
    Confused,
}

pub struct Handshake {
    peer: usize,
    leads: bool,
    theirs: Card,
    /// The leader's routes; the first is being tried.
    plan: VecDeque<Route>,
    stage: Stage,
    pub link: Option<Link>,
    failures: Vec<Fault>,
    last_poll: Instant,
    /// Whether this rank kept rdma_cm waiting during the present attempt.
    was_away: bool,
}

impl Handshake {
    pub fn start(host: &mut Host, peer: usize, theirs: Card) -> Self {
        let leads = host.job.rank < peer;
        let plan = if leads { route::plan(&host.card, &theirs) } else { route::plan(&theirs, &host.card) };
        host.tell(peer, &Control::Hello);
        Self {
            peer,
            leads,
            theirs,
            plan: plan.into(),
            stage: Stage::Waiting,
            link: None,
            failures: Vec::new(),
            last_poll: Instant::now(),
            was_away: false,
        }
    }

    /// The device that the link will most likely use.
    pub fn likely_adapter(&self) -> Option<usize> {
        Some(self.plan.front()?.ends[usize::from(!self.leads)].adapter.into())
    }

    /// Acts on a message from the peer.
    pub fn hear(&mut self, host: &mut Host, message: Control) -> Option<Outcome> {
        let step = match (message, self.leads) {
            (Control::Hello, true) => return self.propose(host),
            (Control::Hello, false) => Ok(()),
            (Control::Propose(route, terms), false) => self.accept(host, route, terms),
            (Control::Accept(terms), true) => self.connect(terms),
            (Control::Probed, false) => {
                self.stage = Stage::Connecting(Instant::now() + CONNECT_TIME);
                Ok(())
            }
            (Control::Failed(fault), true) => {
                self.judge(host, fault);
                return self.propose(host);
            }
            (Control::Failed(fault), false) => {
                // What went wrong here may be why the leader heard nothing.
                let cause = self.link.as_mut().and_then(|link| link.failure.take());
                self.fail(host, cause.map_or(fault, |cause| dead(host, cause)));
                Ok(())
            }
            (Control::Abandon(reason), false) => return Some(Outcome::Abandoned(reason)),
            _ => return Some(Outcome::Confused),
        };
        if let Err(error) = step {
            self.fail(host, failed(host, error));
        }
        None
    }

    /// Looks at the device. Time runs out only when `caught_up`, with no completion left unseen.
    pub fn poll(&mut self, host: &mut Host, caught_up: bool) -> Option<Outcome> {
        let now = Instant::now();
        let is_managed = self.link.as_ref().is_some_and(|link| link.connector.is_some());
        self.was_away |= is_managed && now - self.last_poll > ABSENCE;
        self.last_poll = now;
        let is_late = |deadline| caught_up && now > deadline;
        let connected = self.is_connected();
        let fault = match (self.stage, &mut self.link, connected) {
            // What goes wrong meanwhile is told when the turn comes.
            (Stage::Waiting, ..) => return None,
            (_, _, Err(error)) => dead(host, error),
            (Stage::Connecting(_), Some(link), Ok(true)) => {
                link.stock(host.adapter(link));
                link.probe(host.adapter(link), 8);
                link.probe(host.adapter(link), u32::MAX);
                self.stage = Stage::Probing(now + PROBE_TIME);
                return None;
            }
            (Stage::Connecting(deadline), ..) if is_late(deadline) => {
                dead(host, format!("rdma_cm has not connected in {} s", CONNECT_TIME.as_secs()))
            }
            (Stage::Probing(_), Some(link), _) if link.tokens.is_empty() && self.leads => {
                host.tell(self.peer, &Control::Probed);
                self.stage = Stage::Waiting;
                return None;
            }
            (Stage::Probing(_), Some(link), _) if link.tokens.is_empty() => {
                link.greet();
                return Some(Outcome::Linked);
            }
            (Stage::Probing(deadline), Some(link), _) if link.failure.is_some() || is_late(deadline) => {
                if link.tokens.len() > 1 && !self.was_away {
                    host.dead_ends.add(&link.ends);
                }
                probe_fault(host, link)
            }
            _ => return None,
        };
        self.fail(host, fault);
        None
    }

    /// Whether the next step needs a poll that no descriptor would prompt.
    pub fn needs_polling(&self) -> bool {
        let is_probing = matches!(self.stage, Stage::Probing(_));
        let is_due = |link: &Link| is_probing && (link.tokens.is_empty() || link.failure.is_some());
        matches!(self.stage, Stage::Connecting(_))
            || self.link.as_ref().is_some_and(|it| it.connector.is_some() || is_due(it))
    }

    fn is_connected(&mut self) -> Result<bool, String> {
        let link = self.link.as_mut().ok_or("the peer's probe came without a connection")?;
        let Some(connector) = &mut link.connector else { return Ok(true) };
        if link.failure.is_none() {
            // librdmacm opens a device when an event first names it.
            match above_streams(|| connector.advance(&link.pair)) {
                Ok(connected) => return Ok(connected),
                Err(error) => link.failure = Some(error.to_string()),
            }
        }
        Err(link.failure.clone().unwrap_or_default())
    }

    /// Starts an attempt on `route`.
    fn open(&mut self, host: &mut Host, Route { mut ends, mtu }: Route) -> io::Result<&mut Link> {
        self.close(host);
        if !self.leads {
            ends.reverse();
        }
        if !host.card.endpoints.contains(&ends[0]) {
            return Err(io::Error::other("the route names no endpoint"));
        }
        (self.was_away, self.last_poll) = (false, Instant::now());
        let open =
            |host: &mut Host| Link::new(host.open_adapter(ends[0].adapter.into())?, self.peer, &ends, mtu);
        Ok(self.link.insert(host.pin(open)?))
    }

    pub fn close(&mut self, host: &mut Host) {
        self.stage = Stage::Waiting;
        if let Some(link) = self.link.take() {
            host.close(link);
        }
    }

    fn propose(&mut self, host: &mut Host) -> Option<Outcome> {
        while let Some(route) = self.plan.front().cloned() {
            if host.dead_ends.contains(&route.ends) {
                self.judge(host, dead(host, format!("{NOTHING_PASSES}, as this host has found before")));
                continue;
            }
            match self.open(host, route.clone()) {
                Ok(&mut Link { ours, .. }) => {
                    host.tell(self.peer, &Control::Propose(route, ours));
                    return None;
                }
                Err(error) => self.judge(host, failed(host, error)),
            }
        }
        let mut reason = self.failures.first().cloned().unwrap_or_else(|| {
            let cards = format!("rank {}: {}; rank {}: {}", host.job.rank, host.card, self.peer, self.theirs);
            Fault { kind: FaultKind::Dead, text: format!("no two ports can reach each other ({cards})") }
        });
        if self.failures.len() > 1 {
            reason.text += &format!(" ({} routes were tried)", self.failures.len());
        }
        host.tell(self.peer, &Control::Abandon(reason.clone()));
        Some(Outcome::Abandoned(reason))
    }

    fn accept(&mut self, host: &mut Host, route: Route, theirs: Terms) -> io::Result<()> {
        let link = self.open(host, route)?;
        link.connect(theirs, false)?;
        let acceptance = Control::Accept(link.ours);
        host.tell(self.peer, &acceptance);
        Ok(())
    }

    fn connect(&mut self, theirs: Terms) -> io::Result<()> {
        self.link.as_mut().ok_or_else(|| io::Error::other("nothing was proposed"))?.connect(theirs, true)?;
        self.last_poll = Instant::now();
        self.stage = Stage::Connecting(self.last_poll + CONNECT_TIME);
        Ok(())
    }

    /// Ends the attempt, and gives the turn away.
    fn fail(&mut self, host: &mut Host, mut fault: Fault) {
        if self.was_away {
            fault.kind = FaultKind::Away;
        }
        self.close(host);
        host.tell(self.peer, &Control::Failed(fault));
    }

    /// Decides what the leader tries after `fault`.
    fn judge(&mut self, host: &mut Host, fault: Fault) {
        self.close(host);
        let Some(Route { ends: [near, far], mtu }) = self.plan.front_mut() else { return };
        match fault.kind {
            FaultKind::Away => {}
            // With rdma_cm the MTU is not ours to choose.
            FaultKind::LargeLost if *mtu > SAFE_MTU && !near.managed => *mtu = SAFE_MTU,
            FaultKind::LargeLost | FaultKind::Dead | FaultKind::LockedMemory => {
                self.failures
                    .push(Fault { text: format!("between {near} and {far}, {}", fault.text), ..fault });
                self.plan.pop_front();
            }
        }
    }
}

fn dead(host: &Host, cause: impl std::fmt::Display) -> Fault {
    Fault { kind: FaultKind::Dead, text: format!("rank {}: {cause}", host.job.rank) }
}

fn failed(host: &Host, error: io::Error) -> Fault {
    let is_limit = error.kind() == io::ErrorKind::QuotaExceeded;
    Fault { kind: if is_limit { FaultKind::LockedMemory } else { FaultKind::Dead }, ..dead(host, error) }
}

fn probe_fault(host: &Host, link: &Link) -> Fault {
    let silence = format!("no answer in {} s", PROBE_TIME.as_secs_f32());
    let cause = link.failure.as_ref().unwrap_or(&silence);
    if link.tokens.len() > 1 {
        return dead(host, format!("{NOTHING_PASSES} ({cause})"));
    }
    let read = format!("an RDMA READ of {} bytes fails at MTU {}", link.probe_len(), link.mtu);
    let text = format!("small packets pass but large ones are lost: {read} ({cause})");
    Fault { kind: FaultKind::LargeLost, ..dead(host, text) }
}

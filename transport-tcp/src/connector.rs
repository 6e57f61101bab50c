//! Makes connections: dials peers, accepts callers, and runs their handshakes.
//!
//! Once the peer's kernel has accepted a connection there is no time-out on the rank's answer,
//! for it may compute for hours before its next call. Only callers that have shown no valid greeting
//! are hurried; a rank that is dropped by mistake dials again.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};
use rustix::rand::{GetRandomFlags, getrandom};
use shrimpi_core::transport::Job;

use crate::address::Host;
use crate::dial::{Dial, Setback};
use crate::handshake::{GREETING, Handshake, Identity, Nonce};
use crate::{Config, NAME, socket};

/// The most callers that are kept without a valid greeting, and the most accepted in one poll.
const MOST_UNKNOWN: usize = 32;
/// The listener's token in epoll. Attempts count up from the next.
const LISTENER: u64 = 0;

/// A peer, with its connection or the reason why there will be none.
pub(crate) type Outcome = (usize, Result<OwnedFd, String>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Connecting,
    Dialled,
    Accepted,
}

/// A connection that has yet to finish its handshake.
struct Attempt {
    socket: OwnedFd,
    /// The listening end.
    address: SocketAddr,
    phase: Phase,
    handshake: Handshake,
    started: Duration,
}

impl Attempt {
    /// Goes as far as the bytes that have come allow. Returns whether the handshake is done.
    fn advance(&mut self) -> Result<bool, Setback> {
        let mut verdict = Ok(());
        loop {
            // The socket's buffer is all but empty, so it takes these few bytes whole.
            let output = self.handshake.take_output();
            let sent = if output.is_empty() { Ok(0) } else { socket::send(&self.socket, &output) };
            verdict?;
            if sent? < output.len() {
                return Err(Errno::NOBUFS.into());
            }
            let bytes = &mut [0; GREETING][..self.handshake.wanted()];
            if bytes.is_empty() {
                return Ok(socket::establish(&self.socket).map(|()| true)?);
            }
            verdict = match net::recv(&self.socket, &mut *bytes, RecvFlags::empty()) {
                Ok((0, _)) => Err(Setback::Closed),
                Ok((count, _)) => self.handshake.feed(&bytes[..count]).map_err(|_| Setback::Stranger),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
                Err(errno) => Err(errno.into()),
            };
        }
    }
}

pub(crate) struct Connector {
    job: Job,
    host: Host,
    patience: Duration,
    listener: OwnedFd,
    port: u16,
    epoll: OwnedFd,
    /// Given up when descriptors run out, to turn a caller away rather than leave it waiting.
    spare: Option<OwnedFd>,
    /// By token, so oldest first.
    attempts: BTreeMap<u64, Attempt>,
    last_token: u64,
    dials: BTreeMap<usize, Dial>,
    /// The peers that have had their outcome. Each has only one.
    settled: Vec<bool>,
    outcomes: Vec<Outcome>,
    now: Duration,
    /// How many callers were dropped without a valid greeting.
    pub strangers: u64,
}

impl Connector {
    pub fn open(job: &Job, config: &Config, all_local: bool) -> io::Result<Self> {
        let host = Host::survey(config.interface.as_deref(), all_local)?;
        let listener = socket::listen(all_local, config.ports.as_ref(), job.rank)?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        Ok(Self {
            job: job.clone(),
            host,
            patience: config.patience,
            port: socket::local_address(&listener)?.port(),
            listener,
            spare: Some(epoll.try_clone()?),
            epoll,
            attempts: BTreeMap::new(),
            last_token: LISTENER,
            dials: BTreeMap::new(),
            settled: vec![false; job.size],
            outcomes: Vec::new(),
            now: Duration::ZERO,
            strangers: 0,
        })
    }

    pub fn card(&self) -> Vec<u8> {
        self.host.card(self.port)
    }

    /// Readable when [`poll`](Self::poll) has work.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }

    /// Whether a connection to a peer is being made.
    #[inline]
    pub fn is_busy(&self) -> bool {
        !self.dials.is_empty() || self.has_outcome()
    }

    #[inline]
    pub fn has_outcome(&self) -> bool {
        !self.outcomes.is_empty()
    }

    pub fn next_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop()
    }

    /// Sees to it that `peer` has an outcome in time.
    #[cold]
    pub fn dial(&mut self, peer: usize) {
        if self.settled[peer] || self.dials.contains_key(&peer) {
            return;
        }
        let directory = &self.job.directory;
        let addresses = directory.card(peer, NAME).map_err(|error| error.to_string()).and_then(|card| {
            let addresses = self.host.candidates(&card, directory.is_local(peer));
            addresses.ok_or_else(|| "its addresses are garbled; do all hosts run the same version?".into())
        });
        match addresses {
            Ok(addresses) => {
                self.dials.insert(peer, Dial::new(addresses, self.now));
                self.pursue(peer);
            }
            Err(cause) => self.settle(peer, Err(cause)),
        }
    }

    /// Serves the sockets that are ready.
    pub fn poll(&mut self) {
        for event in socket::ready(&self.epoll, &mut [MaybeUninit::uninit(); 64]) {
            match event.data.u64() {
                LISTENER => self.accept(),
                token => self.advance(token),
            }
        }
    }

    /// Does what has come due.
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        let waits = |it: &Attempt| it.phase == Phase::Connecting || it.handshake.peer().is_none();
        let overdue = now.saturating_sub(self.patience / 5);
        for token in self.find(|it| waits(it) && it.started < overdue) {
            self.abandon(token, Setback::NoAnswer);
        }
        for peer in Vec::from_iter(self.dials.keys().copied()) {
            self.pursue(peer);
        }
    }

    /// Tries the addresses of `peer` that are due, or gives up if there is no hope left.
    fn pursue(&mut self, peer: usize) {
        while let Some(address) = self.dials.get_mut(&peer).and_then(|dial| dial.next(self.now)) {
            let started = socket::connect(address, self.patience).and_then(|socket| {
                let handshake = Handshake::dial(self.identity(), peer, address, nonce()?);
                self.start(socket, address, Phase::Connecting, handshake)
            });
            if let Err(errno) = started {
                self.setback(peer, address, errno.into());
            }
        }
        // A firewall may let the peer's own call through.
        if let Some(cause) = self.dials.get(&peer).and_then(Dial::failure)
            && self.find(|it| it.handshake.peer() == Some(peer)).is_empty()
        {
            self.settle(peer, Err(cause));
        }
    }

    fn accept(&mut self) {
        for _ in 0..MOST_UNKNOWN {
            match socket::accept(&self.listener) {
                // A caller that cannot be served is dropped, and reports that itself.
                Ok(socket) => drop(self.admit(socket)),
                Err(Errno::MFILE | Errno::NFILE) if !self.shed_unknown(0) => {
                    self.spare = None;
                    drop(socket::accept(&self.listener));
                    self.spare = self.epoll.try_clone().ok();
                    return;
                }
                Err(Errno::AGAIN) => return,
                Err(_) => {}
            }
        }
    }

    fn admit(&mut self, socket: OwnedFd) -> Result<(), Errno> {
        let address = socket::local_address(&socket)?;
        if !self.host.serves(address.ip()) {
            self.strangers += 1;
            return Ok(());
        }
        socket::tune(&socket, self.patience)?;
        if address.ip().is_loopback() {
            socket::stop_pacing(&socket);
        }
        let handshake = Handshake::accept(self.identity(), address, nonce()?);
        self.start(socket, address, Phase::Accepted, handshake)?;
        self.advance(self.last_token);
        self.shed_unknown(MOST_UNKNOWN);
        Ok(())
    }

    /// Drops the oldest unknown caller if there are more than `most`, and returns whether there were.
    fn shed_unknown(&mut self, most: usize) -> bool {
        let unknown = self.find(|it| it.handshake.peer().is_none());
        if unknown.len() > most {
            self.abandon(unknown[0], Setback::NoAnswer);
        }
        unknown.len() > most
    }

    fn start(
        &mut self,
        socket: OwnedFd,
        address: SocketAddr,
        phase: Phase,
        handshake: Handshake,
    ) -> Result<(), Errno> {
        self.last_token += 1;
        let flags = if phase == Phase::Connecting { EventFlags::OUT } else { EventFlags::IN };
        epoll::add(&self.epoll, &socket, EventData::new_u64(self.last_token), flags)?;
        self.attempts
            .insert(self.last_token, Attempt { socket, address, phase, handshake, started: self.now });
        Ok(())
    }

    fn advance(&mut self, token: u64) {
        let Some(attempt) = self.attempts.get_mut(&token) else { return };
        if attempt.phase == Phase::Connecting {
            // If connecting failed, sending the greeting tells why.
            attempt.phase = Phase::Dialled;
            if let Err(errno) =
                epoll::modify(&self.epoll, &attempt.socket, EventData::new_u64(token), EventFlags::IN)
            {
                return self.abandon(token, errno.into());
            }
        }
        let was_unknown = attempt.handshake.peer().is_none();
        match (attempt.advance(), attempt.handshake.peer()) {
            (Err(setback), _) => self.abandon(token, setback),
            (_, Some(peer)) if self.settled[peer] => drop(self.remove(token)),
            (Ok(true), Some(peer)) => {
                let socket = self.remove(token).expect("the attempt was just advanced").socket;
                self.settle(peer, Ok(socket));
            }
            (Ok(false), Some(peer)) if was_unknown => {
                // A rank calls an address once at a time, so a replayed greeting holds one descriptor.
                let call = (Phase::Accepted, attempt.address, Some(peer));
                for other in self.find(|it| (it.phase, it.address, it.handshake.peer()) == call) {
                    if other != token {
                        self.remove(other);
                    }
                }
            }
            _ => {}
        }
    }

    fn abandon(&mut self, token: u64, setback: Setback) {
        let Some(attempt) = self.remove(token) else { return };
        match attempt.handshake.peer() {
            None => self.strangers += 1,
            Some(_) if attempt.phase == Phase::Accepted => {}
            Some(peer) => self.setback(peer, attempt.address, setback),
        }
    }

    fn setback(&mut self, peer: usize, address: SocketAddr, setback: Setback) {
        if let Some(dial) = self.dials.get_mut(&peer) {
            dial.setback(address, setback, self.now, self.patience * 2 / 5);
        }
    }

    fn settle(&mut self, peer: usize, outcome: Result<OwnedFd, String>) {
        self.settled[peer] = true;
        self.dials.remove(&peer);
        for token in self.find(|it| it.handshake.peer() == Some(peer)) {
            self.remove(token);
        }
        self.outcomes.push((peer, outcome));
    }

    fn remove(&mut self, token: u64) -> Option<Attempt> {
        let attempt = self.attempts.remove(&token)?;
        // Closing is not enough: the socket may become a link, or live on in a forked child.
        let _ = epoll::delete(&self.epoll, &attempt.socket);
        Some(attempt)
    }

    fn find(&self, test: impl Fn(&Attempt) -> bool) -> Vec<u64> {
        self.attempts.iter().filter(|(_, attempt)| test(attempt)).map(|(&token, _)| token).collect()
    }

    fn identity(&self) -> Identity {
        Identity { rank: self.job.rank, size: self.job.size, secret: self.job.secret }
    }
}

fn nonce() -> Result<Nonce, Errno> {
    let mut nonce = Nonce::default();
    getrandom(&mut nonce, GetRandomFlags::empty())?;
    Ok(nonce)
}

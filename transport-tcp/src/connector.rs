//! Makes connections: dials peers, accepts callers, and runs their handshakes.
//!
//! Once the peer's kernel has accepted a connection there is no time-out on the rank's answer,
//! for it may compute for hours before its next call. Only callers that have shown no valid greeting
//! are hurried; a rank that is dropped by mistake dials again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::mem::take;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use shrimpi_core::random;
use shrimpi_core::transport::Job;

use crate::apology::Apologies;
use crate::attempt::{Attempt, Phase};
use crate::clock::Clock;
use crate::dial::{Dial, Setback};
use crate::handshake::{Handshake, Identity, Nonce, VERSION};
use crate::knock::{self, Knocks};
use crate::listener::{self, Listener};
use crate::{Config, LEAST_PATIENCE, Loss, NAME, Shortage, socket};

/// The most callers that are kept without a valid greeting, and the most accepted in one poll.
const MOST_UNKNOWN: usize = 32;
/// The most callers that wait at a listener, unless the host's `net.core.somaxconn` was raised.
const MOST_WAITING: usize = 4096;
/// How often a peer that leaves a call unanswered is knocked for. It may have accepted the call just
/// before it left MPI, and then nothing else wakes its helper thread.
const REMINDER: Duration = Duration::from_millis(100);
/// The listener's token in epoll. Attempts count up from the next, and a link's is its peer's rank.
pub(crate) const LISTENER: u64 = 1 << 62;
/// That of the directory's descriptor.
const DIRECTORY: u64 = knock::TOKEN - 1;

/// What has become of a peer.
pub(crate) enum Outcome {
    Connected(OwnedFd),
    /// There will be no connection, for this reason.
    Failed(Loss),
    /// It has given up the connection of its first outcome, if that is still there.
    Withdrawn(Shortage),
}

pub(crate) struct Connector {
    pub job: Job,
    pub patience: Duration,
    /// Whether this rank may be silent because its queue of callers is full.
    may_overflow: bool,
    listener: Listener,
    /// The set of all the transport's descriptors.
    pub epoll: OwnedFd,
    /// By token, so oldest first.
    attempts: BTreeMap<u64, Attempt>,
    last_token: u64,
    dials: BTreeMap<usize, Dial>,
    knocks: Knocks,
    apologies: Apologies,
    /// The peers that have connected or failed to. Each does so once.
    settled: BTreeSet<usize>,
    pub outcomes: VecDeque<(usize, Outcome)>,
    /// The peers to dial once their cards have come.
    unlisted: BTreeSet<usize>,
    /// The outcomes of ranks that called before this one knew that they had joined, or had their cards.
    /// So whoever hears of a peer can name its host, and knock there.
    early: Vec<(usize, Outcome)>,
    pub clock: Clock,
    next_reminder: Duration,
    /// How many callers were dropped without a valid greeting.
    pub strangers: u64,
}

impl Connector {
    pub fn open(job: &Job, config: &Config, all_local: bool) -> io::Result<Self> {
        let listener = Listener::open(config, all_local, job.rank)?;
        let epoll =
            socket::with_descriptor(|| epoll::create(CreateFlags::CLOEXEC)).map_err(socket::failure)?;
        let add = |fd, token, flags| epoll::add(&epoll, fd, EventData::new_u64(token), flags);
        add(listener.socket.as_fd(), LISTENER, EventFlags::IN).map_err(socket::failure)?;
        if let Some(fd) = job.directory.collect() {
            // SAFETY: the directory keeps it open, and `job` keeps the directory.
            let fd = unsafe { BorrowedFd::borrow_raw(fd) };
            // By its edges, or it would be ready for ever once the launcher is gone.
            add(fd, DIRECTORY, EventFlags::IN | EventFlags::ET).map_err(socket::failure)?;
        }
        Ok(Self {
            job: job.clone(),
            patience: config.patience.max(LEAST_PATIENCE),
            // Each peer may take two places: for its call, and for a knock.
            may_overflow: config.is_unattended && 2 * job.size > listener::queue_length(),
            listener,
            epoll,
            attempts: BTreeMap::new(),
            last_token: LISTENER,
            dials: BTreeMap::new(),
            knocks: Knocks::default(),
            apologies: Apologies::default(),
            settled: BTreeSet::new(),
            outcomes: VecDeque::new(),
            unlisted: BTreeSet::new(),
            early: Vec::new(),
            clock: Clock::default(),
            next_reminder: Duration::ZERO,
            strangers: 0,
        })
    }

    /// The listener's card, the version and a flag. A rank of another version is thus refused without a call.
    pub fn card(&self) -> Vec<u8> {
        [&self.listener.card[..], &[VERSION, self.may_overflow.into()]].concat()
    }

    /// Accepts the callers that wait, and gives the descriptor that the next makes readable.
    pub fn door(&mut self) -> BorrowedFd<'_> {
        self.accept(MOST_WAITING);
        self.listener.socket.as_fd()
    }

    /// Whether a connection to a peer is being made.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.dials.len() + self.unlisted.len() + self.early.len() + self.outcomes.len() > 0
    }

    /// Sees to it that `peer` has an outcome in time.
    #[cold]
    pub fn dial(&mut self, peer: usize) {
        if self.settled.contains(&peer) || self.dials.contains_key(&peer) {
            return;
        }
        if !self.job.directory.request(peer) {
            self.unlisted.insert(peer);
            return;
        }
        match self.addresses(peer, None) {
            Ok(addresses) => {
                self.dials.insert(peer, Dial::new(addresses, self.clock.now));
                self.pursue(peer);
            }
            Err(cause) => self.settle(peer, Outcome::Failed(Loss::Unreachable(cause))),
        }
    }

    /// Makes the door of `peer` readable. `link` is the connection to it, if there is one.
    pub fn knock(&mut self, peer: usize, link: Option<&OwnedFd>) {
        let addresses = if link.is_some() {
            self.addresses(peer, link).unwrap_or_default()
        } else {
            // A new call is as good as a knock. One that has got through may have been put aside.
            self.dial(peer);
            let is_through = |it: &&Attempt| it.phase == Phase::Dialled && it.handshake.peer == Some(peer);
            self.attempts.values().filter(is_through).map(|it| it.address).collect()
        };
        self.knocks.knock(&self.epoll, peer, &addresses, self.clock.now);
    }

    /// Gives `peer` up, and ends the `link` to it if there is one. It is told of a shortage.
    pub fn hang_up(&mut self, peer: usize, link: Option<OwnedFd>, loss: &Loss) {
        self.knocks.forget(&self.epoll, peer);
        let &Loss::Short(shortage) = loss else { return link.into_iter().for_each(socket::close) };
        for address in self.addresses(peer, link.as_ref()).unwrap_or_default() {
            // No answer is read, so there is nothing for a nonce to keep fresh.
            let mut apology = Handshake::dial(self.identity(Some(shortage)), peer, address, Nonce::default());
            self.apologies.owed.push_back((address, apology.take_output()));
        }
        self.apologies.links.extend(link.map(|link| (link, self.clock.now + self.patience / 5)));
        self.apologies.advance(&mut self.listener, self.clock.now, self.patience / 5);
    }

    /// Serves the descriptor that epoll has reported under `token`.
    pub fn serve(&mut self, token: u64) {
        match token {
            LISTENER => self.accept(MOST_UNKNOWN),
            DIRECTORY => {
                // Goes on with the peers whose cards have come.
                self.job.directory.collect();
                take(&mut self.early).into_iter().for_each(|(peer, outcome)| self.report(peer, outcome));
                take(&mut self.unlisted).into_iter().for_each(|peer| self.dial(peer));
            }
            knock::TOKEN.. => self.knocks.advance(&self.epoll, (token - knock::TOKEN) as usize),
            _ => self.advance(token),
        }
    }

    /// Does what has come due.
    pub fn tick(&mut self) {
        let now = self.clock.now;
        // Epoll may have had no room for these.
        for token in self.find(|it| it.handshake.me.shortage.is_some()) {
            self.advance(token);
        }
        let waits = |it: &Attempt| it.phase == Phase::Connecting || it.handshake.peer.is_none();
        let overdue = now.saturating_sub(self.patience / 5);
        for token in self.find(|it| waits(it) && it.started < overdue) {
            self.abandon(token, Setback::NoAnswer);
        }
        for peer in Vec::from_iter(self.dials.keys().copied()) {
            self.pursue(peer);
        }
        if now >= self.next_reminder {
            self.next_reminder = now + REMINDER;
            let is_late = |it: &&Attempt| it.phase == Phase::Dialled && it.started + REMINDER < now;
            let late = self.attempts.values().filter(is_late).filter_map(|it| it.handshake.peer);
            Vec::from_iter(late).into_iter().for_each(|peer| self.knock(peer, None));
        }
        self.apologies.advance(&mut self.listener, now, self.patience / 5);
    }

    /// Where `peer` may listen. If `link` leads to one of these addresses, that alone.
    fn addresses(&self, peer: usize, link: Option<&OwnedFd>) -> Result<Vec<SocketAddr>, String> {
        let card = self.job.directory.card(peer, NAME).map_err(|error| error.to_string())?;
        let all = match card.split_last_chunk() {
            Some((card, [VERSION, _])) => {
                self.listener.host.candidates(card, self.job.directory.is_local(peer))
            }
            _ => None,
        };
        let all = all.ok_or("its addresses are garbled; do all hosts run the same version?")?;
        let known = link.and_then(socket::remote_ip);
        Ok(all.iter().find(|it| Some(it.ip()) == known).map(|&address| vec![address]).unwrap_or(all))
    }

    /// Tries the addresses of `peer` that are due, or gives up if there is no hope left.
    fn pursue(&mut self, peer: usize) {
        while let Some(address) = self.dials.get_mut(&peer).and_then(|dial| dial.next(self.clock.now)) {
            if let Err(errno) = self.call(peer, address) {
                self.setback(peer, address, errno.into());
            }
        }
        // A firewall may let the peer's own call through.
        if let Some(loss) = self.dials.get(&peer).and_then(Dial::failure)
            && self.find(|it| it.handshake.peer == Some(peer)).is_empty()
        {
            self.hang_up(peer, None, &loss);
            self.settle(peer, Outcome::Failed(loss));
        }
    }

    fn call(&mut self, peer: usize, address: SocketAddr) -> Result<(), Errno> {
        let socket = match socket::connect(address) {
            Err(Errno::MFILE) if self.make_way() => socket::connect(address),
            socket => socket,
        }?;
        socket::tune(&socket, self.patience)?;
        let handshake = Handshake::dial(self.identity(None), peer, address, random());
        self.watch(&socket, socket::CALL)?;
        self.keep(socket, address, Phase::Connecting, handshake);
        Ok(())
    }

    fn accept(&mut self, most: usize) {
        for _ in 0..most {
            // A caller that cannot be admitted is dropped, and reports that itself.
            match self.listener.accept().map_err(|errno| (errno, Shortage::of(errno))) {
                Ok(socket) => drop(self.admit(socket, None)),
                Err((Errno::AGAIN, _)) => break,
                Err((_, None)) => {}
                Err(_) if self.make_way() => {}
                Err((_, shortage)) => {
                    self.listener.free_spare();
                    match self.listener.accept() {
                        Ok(socket) => drop(self.admit(socket, shortage)),
                        Err(Errno::AGAIN) => break,
                        // The spare descriptor is about to come back.
                        Err(_) if self.apologies.call.is_some() => break,
                        Err(_) => drop(self.listener.turn_away()),
                    }
                    break;
                }
            }
        }
        self.listener.restock();
    }

    /// With a `shortage`, the caller is kept only to be told of it.
    fn admit(&mut self, socket: OwnedFd, shortage: Option<Shortage>) -> Result<(), Errno> {
        let address = socket::local_address(&socket)?;
        if !self.listener.host.serves(address.ip()) {
            self.strangers += 1;
            return Ok(());
        }
        socket::tune(&socket, self.patience)?;
        if address.ip().is_loopback() {
            socket::stop_pacing(&socket);
        }

        let shortage = match self.watch(&socket, EventFlags::IN) {
            Ok(()) => shortage,
            Err(errno) => Some(Shortage::of(errno).ok_or(errno)?),
        };
        let handshake = Handshake::accept(self.identity(shortage), address, random());
        self.keep(socket, address, Phase::Accepted, handshake);
        self.advance(self.last_token);
        self.shed_unknown(MOST_UNKNOWN);
        Ok(())
    }

    /// Frees a descriptor that no connection depends on, and returns whether there was one.
    fn make_way(&mut self) -> bool {
        let is_freed = self.knocks.make_way(&self.epoll) || self.shed_unknown(0);
        // The spare descriptor comes first, or there might be no way to tell the next peer.
        self.listener.restock();
        is_freed
    }

    /// Drops the oldest unknown caller if there are more than `most`, and returns whether there were.
    fn shed_unknown(&mut self, most: usize) -> bool {
        let unknown = self.find(|it| it.handshake.peer.is_none());
        if unknown.len() > most {
            // It may have spoken since the last look.
            self.advance(unknown[0]);
            if self.attempts.get(&unknown[0]).is_some_and(|it| it.handshake.peer.is_none()) {
                self.abandon(unknown[0], Setback::NoAnswer);
            }
        }
        unknown.len() > most
    }

    /// Takes the token for a new attempt, under which epoll reports `socket`.
    fn watch(&mut self, socket: &OwnedFd, flags: EventFlags) -> Result<(), Errno> {
        self.last_token += 1;
        epoll::add(&self.epoll, socket, EventData::new_u64(self.last_token), flags)
    }

    fn keep(&mut self, socket: OwnedFd, address: SocketAddr, phase: Phase, handshake: Handshake) {
        let attempt = Attempt { socket, address, phase, handshake, started: self.clock.now };
        self.attempts.insert(self.last_token, attempt);
    }

    fn advance(&mut self, token: u64) {
        let Some(attempt) = self.attempts.get_mut(&token) else { return };
        if attempt.phase == Phase::Connecting {
            // If connecting failed, sending the greeting tells why.
            attempt.phase = Phase::Dialled;
        }
        let was_unknown = attempt.handshake.peer.is_none();
        match (attempt.advance(), attempt.handshake.peer) {
            (Err(setback), _) => self.abandon(token, setback),
            (Ok(true), Some(peer)) => self.conclude(token, peer),
            (_, Some(peer)) if self.settled.contains(&peer) => drop(self.remove(token)),
            (_, Some(peer)) if was_unknown => {
                // A rank calls an address once at a time, so a replayed greeting holds one descriptor.
                let call = (Phase::Accepted, attempt.address, Some(peer));
                let twins = self.find(|it| (it.phase, it.address, it.handshake.peer) == call);
                twins.into_iter().filter(|&twin| twin != token).for_each(|twin| drop(self.remove(twin)));
            }
            _ => {}
        }
        self.listener.restock();
    }

    fn conclude(&mut self, token: u64, peer: usize) {
        let Some(Attempt { socket, handshake, .. }) = self.remove(token) else { return };
        match (self.settled.contains(&peer), handshake.peers_shortage, handshake.me.shortage) {
            (true, Some(shortage), _) => self.report(peer, Outcome::Withdrawn(shortage)),
            (true, None, _) => {}
            (false, Some(shortage), _) => self.settle(peer, Outcome::Failed(Loss::PeerShort(shortage))),
            (false, None, Some(shortage)) => self.settle(peer, Outcome::Failed(Loss::Short(shortage))),
            (false, None, None) => self.settle(peer, Outcome::Connected(socket)),
        }
    }

    fn abandon(&mut self, token: u64, setback: Setback) {
        let Some(attempt) = self.remove(token) else { return };
        match attempt.handshake.peer {
            None if setback == Setback::Knock => socket::reset_on_close(&attempt.socket),
            None => self.strangers += 1,
            Some(_) if attempt.phase == Phase::Accepted => {}
            Some(peer) => self.setback(peer, attempt.address, setback),
        }
    }

    fn setback(&mut self, peer: usize, address: SocketAddr, setback: Setback) {
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        let may_overflow = || self.job.directory.card(peer, NAME).is_ok_and(|card| card.ends_with(&[1]));
        let is_endless = setback.is_silence() && may_overflow();
        let patience = if is_endless { Duration::MAX } else { self.patience * 2 / 5 };
        dial.setback(address, setback, self.clock.now, patience);
    }

    fn settle(&mut self, peer: usize, outcome: Outcome) {
        self.settled.insert(peer);
        self.dials.remove(&peer);
        self.knocks.forget(&self.epoll, peer);
        for token in self.find(|it| it.handshake.peer == Some(peer)) {
            self.remove(token);
        }
        self.report(peer, outcome);
    }

    fn report(&mut self, peer: usize, outcome: Outcome) {
        match peer < self.job.size && self.job.directory.request(peer) {
            true => self.outcomes.push_back((peer, outcome)),
            false => self.early.push((peer, outcome)),
        }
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

    fn identity(&self, shortage: Option<Shortage>) -> Identity {
        Identity { rank: self.job.rank, secret: self.job.secret, shortage }
    }
}

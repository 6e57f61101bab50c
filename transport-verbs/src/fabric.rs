//! The state of every peer, and what completions and letters do to it.

use rustc_hash::FxHashMap;
use shrimpi_core::transport::{Flow, Sink};
use shrimpi_core::{Error, above_streams, error};

use crate::adapter::RECEIVE;
use crate::deeds::Order;
use crate::handshake::{Handshake, Outcome};
use crate::host::Host;
use crate::link::Link;
use crate::sys::{Completion, Queues};
use crate::wire::{Card, Control, Fault};
use crate::{Event, NAME, Path};

/// Ends the text of a fault.
pub const DOCTOR: &str = "`shrimpi doctor` checks the ports and the path between hosts";

/// How far this rank has got with a peer.
pub enum Peer {
    Meeting(Box<Handshake>),
    Linked(Box<Link>),
    /// It has been declined, or reported lost after so many deeds had ended.
    Gone(u64),
}

impl Peer {
    fn link(&mut self) -> Option<&mut Link> {
        match self {
            Self::Linked(link) => Some(link),
            Self::Meeting(handshake) => handshake.link.as_mut(),
            Self::Gone(_) => None,
        }
    }
}

pub struct Fabric {
    /// By rank in the job. A stranger, with whom nothing has passed, takes no memory.
    // Dropped first: queue pairs go before the buffers that they use.
    pub peers: FxHashMap<usize, Peer>,
    pub host: Host,
    /// The peers that are [`Peer::Meeting`].
    pub meeting: Vec<usize>,
    /// Peers to report lost, once what they sent before has been delivered.
    pub doomed: Vec<(usize, Error)>,
    /// The peers whose deeds have requests still to be posted.
    busy: Vec<usize>,
}

impl Fabric {
    pub fn new(host: Host) -> Self {
        Self { peers: FxHashMap::default(), host, meeting: Vec::new(), doomed: Vec::new(), busy: Vec::new() }
    }

    /// Starts the handshake with a stranger, once its card has come.
    #[cold]
    pub fn introduce(&mut self, peer: usize) {
        if self.is_doomed(peer) || !self.host.job.directory.request(peer) {
            return;
        }
        let card = match self.host.job.directory.card(peer, NAME) {
            // A peer with an empty card has no RDMA at all, and sends no letters.
            Ok(bytes) if bytes.is_empty() => return self.decline(peer, None),
            Ok(bytes) => Card::decode(&bytes),
            Err(error) => return self.doom(peer, error),
        };
        let Some(card) = card else { return self.settle(peer, Some(Outcome::Confused)) };
        self.peers.insert(peer, Peer::Meeting(Box::new(Handshake::start(&mut self.host, peer, card))));
        self.meeting.push(peer);
    }

    /// Acts on a letter.
    pub fn hear(&mut self, peer: usize, bytes: &[u8]) {
        let outcome = match (self.peers.get_mut(&peer), Control::decode(bytes)) {
            (Some(Peer::Gone(_)), _) => None,
            (_, Some(Control::Broken(text))) => return self.doom(peer, error!(ProcAborted, "{text}")),
            (Some(Peer::Meeting(handshake)), Some(message)) => {
                above_streams(|| handshake.hear(&mut self.host, message))
            }
            _ => Some(Outcome::Confused),
        };
        self.settle(peer, outcome);
    }

    /// Starts a deed, if `peer` is linked. Gives its number.
    pub fn start(&mut self, peer: usize, order: Order) -> Option<u64> {
        let Some(Peer::Linked(link)) = self.peers.get_mut(&peer) else { return None };
        let (was_busy, number) = (link.deeds.is_busy(), link.deeds.push(order));
        link.post_deeds(self.host.adapter(link));
        if link.deeds.is_busy() && !was_busy && !self.busy.contains(&peer) {
            self.busy.push(peer);
        }
        self.examine(peer);
        Some(number)
    }

    /// Posts what deeds have left to post. Whatever is left even then waits for some completion.
    #[inline]
    pub fn press_on(&mut self) {
        for place in (0..self.busy.len()).rev() {
            let (peer, mut is_busy) = (self.busy[place], false);
            if let Some(Peer::Linked(link)) = self.peers.get_mut(&peer) {
                let adapter = self.host.adapter(link);
                link.post_deeds(adapter);
                link.trail_deeds(adapter);
                is_busy = link.deeds.is_busy();
            }
            if !is_busy {
                self.busy.swap_remove(place);
            }
            self.examine(peer);
        }
        // Links take turns at being first to the bounce buffers.
        if self.busy.len() > 1 {
            self.busy.rotate_left(1);
        }
    }

    /// How many deeds for `peer` have ended.
    pub fn ended(&self, peer: usize) -> u64 {
        match self.peers.get(&peer) {
            Some(Peer::Linked(link)) => link.deeds.ended,
            Some(Peer::Gone(ended)) => *ended,
            Some(Peer::Meeting(_)) | None => 0,
        }
    }

    /// Acts on a batch of each device's completions. Returns whether there were any.
    pub fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let (mut moved, mut caught_up) = (false, true);
        self.press_on();
        for number in 0..self.host.adapters.len() {
            let Some(adapter) = &mut self.host.adapters[number] else { continue };
            caught_up &= adapter.completions.is_empty();
            if adapter.completions.is_empty()
                && let Err(error) = adapter.queues.poll(&mut adapter.completions)
            {
                let peers: Vec<_> = adapter.peers.values().copied().collect();
                peers.into_iter().for_each(|peer| self.fail(peer, error.to_string()));
                continue;
            }
            caught_up &= adapter.completions.len() < Queues::BATCH;
            while let Some(completion) =
                self.host.adapters[number].as_mut().and_then(|it| it.completions.pop_front())
            {
                moved = true;
                if self.complete(number, completion, sink) == Flow::Stop {
                    return true;
                }
            }
        }
        for place in (0..self.meeting.len()).rev() {
            let peer = self.meeting[place];
            if let Some(Peer::Meeting(handshake)) = self.peers.get_mut(&peer) {
                let outcome = handshake.poll(&mut self.host, caught_up);
                moved |= outcome.is_some();
                self.settle(peer, outcome);
            }
        }
        while caught_up && let Some((peer, error)) = self.doomed.pop() {
            self.replace(peer, Peer::Gone(self.ended(peer)));
            sink.lost(peer, error);
            moved = true;
        }
        moved
    }

    #[inline]
    fn complete(&mut self, number: usize, completion: Completion, sink: &mut dyn Sink) -> Flow {
        let Some(adapter) = &mut self.host.adapters[number] else { return Flow::Continue };
        let owner = adapter.peers.get(&completion.queue_pair).copied();
        let Some((peer, link)) = owner.and_then(|peer| Some((peer, self.peers.get_mut(&peer)?.link()?)))
        else {
            // The link is closed, but a shared receive buffer is still everyone's.
            if let Some(buffer) = adapter.buffer(completion.id, None) {
                // SAFETY: it is next touched after its completion.
                let _ = unsafe { adapter.queues.post_receive(None, completion.id, buffer) };
            }
            return Flow::Continue;
        };
        if completion.id & RECEIVE == 0 {
            if let Some(token) = link.complete(adapter, completion) {
                sink.fetched(token, true);
            }
            self.examine(peer);
            return Flow::Continue;
        }
        let flow = link.receive(adapter, completion, |header, payload| sink.deliver(peer, header, payload));
        // The follower's first frame is its last word in the handshake.
        if flow.is_some() && matches!(self.peers.get(&peer), Some(Peer::Meeting(_))) {
            self.adopt(peer);
        }
        self.examine(peer);
        flow.unwrap_or(Flow::Continue)
    }

    #[cold]
    fn fail(&mut self, peer: usize, cause: String) {
        if let Some(link) = self.peers.get_mut(&peer).and_then(Peer::link) {
            link.failure.get_or_insert(cause);
        }
        self.examine(peer);
    }

    /// Gives `peer` up if its link has failed. A handshake minds its own link.
    #[inline]
    pub fn examine(&mut self, peer: usize) {
        if matches!(self.peers.get(&peer), Some(Peer::Linked(link)) if link.failure.is_some()) {
            self.mourn(peer);
        }
    }

    #[cold]
    fn mourn(&mut self, peer: usize) {
        let Some(Peer::Linked(link)) = self.peers.get(&peer) else { return };
        if self.is_doomed(peer) {
            return;
        }
        let (job, [near, far]) = (&self.host.job, &link.ends);
        let text = format!(
            "{} has lost its RDMA link to {}, from {near} to {far}: {}. Check the cables, the switches and \
             whether that rank still runs; {DOCTOR}",
            job.describe(job.rank),
            job.describe(peer),
            link.failure.as_deref().unwrap_or_default(),
        );
        self.doom(peer, error!(ProcAborted, "{text}"));
        self.host.tell(peer, &Control::Broken(text));
    }

    fn is_doomed(&self, peer: usize) -> bool {
        self.doomed.iter().any(|(doomed, _)| *doomed == peer)
    }

    /// Has `peer` reported lost, with the first error that it is given.
    pub fn doom(&mut self, peer: usize, error: Error) {
        if !matches!(self.peers.get(&peer), Some(Peer::Gone(_))) && !self.is_doomed(peer) {
            self.doomed.push((peer, error));
        }
    }

    fn settle(&mut self, peer: usize, outcome: Option<Outcome>) {
        match outcome {
            None => {}
            Some(Outcome::Linked) => self.adopt(peer),
            Some(Outcome::Abandoned(reason)) => self.decline(peer, Some(reason)),
            Some(Outcome::Confused) => {
                let job = &self.host.job;
                let ends = format!("{} and {}", job.describe(job.rank), job.describe(peer));
                let error = error!(Intern, "{ends} disagree on how to set up RDMA: do they run one version?");
                self.doom(peer, error);
            }
        }
    }

    #[cold]
    fn adopt(&mut self, peer: usize) {
        let Some(Peer::Meeting(handshake)) = self.peers.get_mut(&peer) else { return };
        let Some(link) = handshake.link.take() else { return };
        let (mtu, allowed_mtu) = (link.mtu, link.ends[0].mtu.min(link.ends[1].mtu));
        let ends = link.ends.each_ref().map(ToString::to_string);
        self.host.events.push_back((peer, Event::Linked(Path { ends, mtu, allowed_mtu })));
        self.replace(peer, Peer::Linked(Box::new(link)));
        self.examine(peer);
    }

    fn decline(&mut self, peer: usize, why: Option<Fault>) {
        // A peer is either lost or declined.
        if !self.is_doomed(peer) {
            self.host.events.push_back((peer, Event::Declined(why)));
        }
        self.replace(peer, Peer::Gone(0));
    }

    fn replace(&mut self, peer: usize, state: Peer) {
        match self.peers.insert(peer, state) {
            Some(Peer::Meeting(mut handshake)) => {
                handshake.close(&mut self.host);
                self.meeting.retain(|&other| other != peer);
            }
            Some(Peer::Linked(link)) => self.host.close(*link),
            _ => {}
        }
    }
}

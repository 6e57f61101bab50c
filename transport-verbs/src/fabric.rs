//! The state of every peer, and what completions and control messages do to it.

use std::mem;

use shrimpi_core::transport::{Flow, Sink};
use shrimpi_core::{Error, error};

use crate::adapter::RECEIVE;
use crate::handshake::{Handshake, Outcome};
use crate::host::Host;
use crate::link::Link;
use crate::sys::{Completion, Queues};
use crate::wire::{Card, Control, Frame};
use crate::{NAME, Notice};

const DOCTOR: &str = "`shrimpi doctor` checks the ports and the path between hosts";

#[derive(Default)]
pub enum Peer {
    /// Nothing has passed between the two ranks.
    #[default]
    Stranger,
    Meeting(Box<Handshake>),
    Linked(Box<Link>),
    /// The side channel carries the engine's packets, and no more control messages.
    Side,
    Lost,
}

impl Peer {
    fn link(&mut self) -> Option<&mut Link> {
        match self {
            Self::Linked(link) => Some(link),
            Self::Meeting(handshake) => handshake.link.as_mut(),
            _ => None,
        }
    }
}

pub struct Fabric {
    // Dropped first: queue pairs go before the buffers that they use.
    pub peers: Vec<Peer>,
    pub host: Host,
    /// The peers that are [`Peer::Meeting`].
    pub meeting: Vec<usize>,
    /// Whether any peer is [`Peer::Side`].
    pub side_has_traffic: bool,
    /// Peers to report lost, once what they sent before has been delivered.
    pub doomed: Vec<(usize, Error)>,
}

impl Fabric {
    pub fn new(host: Host) -> Self {
        let peers = (0..host.job.size).map(|_| Peer::Stranger).collect();
        Self { peers, host, meeting: Vec::new(), side_has_traffic: false, doomed: Vec::new() }
    }

    /// The state of `peer`, who is a stranger no longer.
    #[inline]
    pub fn meet(&mut self, peer: usize) -> &mut Peer {
        if matches!(self.peers[peer], Peer::Stranger) {
            self.introduce(peer);
        }
        &mut self.peers[peer]
    }

    #[cold]
    fn introduce(&mut self, peer: usize) {
        let bytes = match self.host.job.directory.card(peer, NAME) {
            Ok(bytes) => bytes,
            Err(error) => {
                self.doom(peer, error);
                return self.replace(peer, Peer::Lost);
            }
        };
        match Card::decode(&bytes) {
            Some(card) => {
                self.peers[peer] = Peer::Meeting(Box::new(Handshake::start(&mut self.host, peer, card)));
                self.meeting.push(peer);
            }
            // A peer with an empty card has no RDMA at all, and sends no control messages.
            None => self.abandon(peer, &format!("rank {peer} has no RDMA device or library"), false),
        }
    }

    /// Acts on a message that came on the side channel.
    pub fn hear(&mut self, peer: usize, bytes: &[u8]) {
        let outcome = match (&mut self.peers[peer], Control::decode(bytes)) {
            (Peer::Lost, _) => None,
            (_, Some(Control::Broken(text))) => return self.doom(peer, error!(ProcAborted, "{text}")),
            (Peer::Meeting(handshake), Some(message)) => handshake.hear(&mut self.host, message),
            _ => Some(Outcome::Confused),
        };
        self.settle(peer, outcome);
    }

    /// Acts on a batch of each device's completions. Returns whether there were any.
    pub fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let (mut moved, mut caught_up) = (false, true);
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
            if let Peer::Meeting(handshake) = &mut self.peers[peer] {
                let outcome = handshake.poll(&mut self.host, caught_up);
                moved |= outcome.is_some();
                self.settle(peer, outcome);
            }
        }
        while caught_up && let Some((peer, error)) = self.doomed.pop() {
            // The side channel refuses its own lost peers, and still names what carried their traffic.
            if !matches!(self.peers[peer], Peer::Side) {
                self.replace(peer, Peer::Lost);
            }
            sink.lost(peer, error);
            moved = true;
        }
        moved
    }

    #[inline]
    fn complete(&mut self, number: usize, completion: Completion, sink: &mut dyn Sink) -> Flow {
        let Some(adapter) = &mut self.host.adapters[number] else { return Flow::Continue };
        let owner = adapter.peers.get(&completion.queue_pair).copied();
        let Some((peer, link)) = owner.and_then(|peer| Some((peer, self.peers[peer].link()?))) else {
            // The link is closed, but a receive buffer is still everyone's.
            if completion.id & RECEIVE != 0 {
                let _ = adapter.consume(completion, |_| ());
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
        let outcome = adapter.consume(completion, |bytes| {
            completion.failure().map_or(Ok(()), Err)?;
            let frame = Frame::decode(bytes).ok_or("the frame is malformed")?;
            link.count(&frame);
            Ok::<_, String>(match frame {
                Frame::Credit => Flow::Continue,
                Frame::Packet { header, payload, .. } => sink.deliver(peer, header, payload),
            })
        });
        match outcome.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(flow) => {
                link.advance();
                // The follower's first frame is its last word in the handshake.
                if matches!(self.peers[peer], Peer::Meeting(_)) {
                    self.settle(peer, Some(Outcome::Linked));
                }
                self.examine(peer);
                flow
            }
            Err(cause) => {
                self.fail(peer, format!("a receive failed: {cause}"));
                Flow::Continue
            }
        }
    }

    #[cold]
    fn fail(&mut self, peer: usize, cause: String) {
        if let Some(link) = self.peers[peer].link() {
            link.failure.get_or_insert(cause);
        }
        self.examine(peer);
    }

    /// Gives `peer` up if its link has failed. A handshake minds its own link.
    #[inline]
    pub fn examine(&mut self, peer: usize) {
        if matches!(&self.peers[peer], Peer::Linked(link) if link.failure.is_some()) {
            self.mourn(peer);
        }
    }

    #[cold]
    fn mourn(&mut self, peer: usize) {
        let Peer::Linked(link) = &self.peers[peer] else { return };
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
        if !matches!(self.peers[peer], Peer::Lost) && !self.is_doomed(peer) {
            self.doomed.push((peer, error));
        }
    }

    fn settle(&mut self, peer: usize, outcome: Option<Outcome>) {
        match outcome {
            None => {}
            Some(Outcome::Linked) => self.adopt(peer),
            Some(Outcome::Abandoned(reason)) => self.abandon(peer, &reason, true),
            Some(Outcome::Confused) => {
                let ends = self.both(peer);
                self.doom(
                    peer,
                    error!(Intern, "{ends} disagree on how to set up RDMA: do they run one version?"),
                );
            }
        }
    }

    fn adopt(&mut self, peer: usize) {
        let Peer::Meeting(handshake) = &mut self.peers[peer] else { return };
        let (Some(link), [mtu, allowed]) = (handshake.link.take(), handshake.mtu()) else { return };
        let [near, far] = &link.ends;
        (self.host.notify)(Notice::Detail(format!(
            "reaches rank {peer} by verbs, from {near} to {far}, MTU {mtu}"
        )));
        if mtu < allowed {
            let ends = self.both(peer);
            let text = format!(
                "large RDMA packets are lost between {ends}, from {near} to {far}; using MTU {mtu} instead of \
                 {allowed}. Give the switches the hosts' MTU, or set SHRIMPI_VERBS_MTU={mtu}"
            );
            self.warn(peer, text);
        }
        self.replace(peer, Peer::Linked(Box::new(link)));
        self.examine(peer);
    }

    fn abandon(&mut self, peer: usize, reason: &str, is_fault: bool) {
        let text = format!("RDMA does not work between {}: {reason}", self.both(peer));
        if self.host.required {
            let advice = "Add tcp to SHRIMPI_TRANSPORTS to go on without it";
            self.doom(peer, error!(ProcAborted, "{text}. {advice}; {DOCTOR}"));
            return self.replace(peer, Peer::Lost);
        }
        (self.host.notify)(Notice::Detail(format!("reaches rank {peer} by tcp: {reason}")));
        if is_fault {
            self.warn(peer, format!("{text}. Using TCP instead; {DOCTOR}"));
        }
        self.side_has_traffic = true;
        self.replace(peer, Peer::Side);
    }

    /// Both ends call this. For any two hosts, the same host speaks.
    fn warn(&self, peer: usize, text: String) {
        let job = &self.host.job;
        if (job.directory.host_name(job.rank), job.rank) < (job.directory.host_name(peer), peer) {
            (self.host.notify)(Notice::Warning(text));
        }
    }

    fn both(&self, peer: usize) -> String {
        let job = &self.host.job;
        format!("{} and {}", job.describe(job.rank), job.describe(peer))
    }

    fn replace(&mut self, peer: usize, state: Peer) {
        match mem::replace(&mut self.peers[peer], state) {
            Peer::Meeting(mut handshake) => {
                handshake.close(&mut self.host);
                self.meeting.retain(|&other| other != peer);
            }
            Peer::Linked(link) => self.host.close(*link),
            _ => {}
        }
    }
}

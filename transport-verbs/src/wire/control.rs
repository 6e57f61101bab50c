//! What two ranks say in their letters.

use bytemuck::{Pod, Zeroable};

use super::{Reader, Writer};

/// One way to join two ranks. The lower rank leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Route {
    /// The place of the leader's endpoint on its card.
    pub leader: u8,
    /// The place of the follower's endpoint on its card.
    pub follower: u8,
    /// The most bytes in a packet.
    pub mtu: u16,
}

/// What one end tells the other about its half of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Terms {
    /// A random number: the first packet sequence number, and the password for rdma_cm.
    pub nonce: u64,
    /// The address of the region that a probe reads.
    pub probe_address: u64,
    /// The remote key of that region.
    pub probe_key: u32,
    /// The length of that region.
    pub probe_len: u32,
    /// The queue pair's number.
    pub queue_pair: u32,
    /// The most bytes in one read.
    pub max_read: u32,
    /// How many packets may be on their way to this end: an even number.
    pub window: u32,
    /// How many reads this end serves at once.
    pub read_depth: u16,
    /// Where this end listens, with rdma_cm.
    pub listen_port: u16,
}

impl Terms {
    fn is_sane(&self) -> bool {
        self.probe_len > 0 && self.max_read > 0 && self.window > 0 && self.window.is_multiple_of(2)
    }
}

/// How an attempt on a route failed, which decides what is tried next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The route does not work.
    Dead,
    /// Small packets pass and full-size ones do not.
    LargeLost,
    /// A rank was busy outside the library while its peer's clock ran.
    Away,
    /// The packet buffers do not fit a rank's locked-memory limit.
    LockedMemory,
}

/// A failed attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// How it failed.
    pub kind: FaultKind,
    /// The same, for people.
    pub text: String,
}

impl Fault {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let kinds = [FaultKind::Dead, FaultKind::LargeLost, FaultKind::Away, FaultKind::LockedMemory];
        Some(Self { kind: *kinds.get(usize::from(reader.pod::<u8>()?))?, text: reader.text()? })
    }
}

/// A letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    /// Each end's first word.
    Hello,
    /// The leader wants to try this route.
    Propose(Route, Terms),
    /// The follower is ready on it.
    Accept(Terms),
    /// The leader's probe has passed; now the follower probes.
    Probed,
    /// The attempt is over. The follower answers the leader's with its own.
    Failed(Fault),
    /// The leader has nothing left to try, for this reason. It is the last letter.
    Abandon(Fault),
    /// A connection that had worked has failed, for this reason.
    Broken(String),
}

impl Control {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let tag = |tag: u8| Writer::default().pod(tag);
        let writer = match self {
            Self::Hello => tag(0),
            Self::Propose(route, terms) => tag(1).pod(*route).pod(*terms),
            Self::Accept(terms) => tag(2).pod(*terms),
            Self::Probed => tag(3),
            Self::Failed(fault) => tag(4).pod(fault.kind as u8).text(&fault.text),
            Self::Abandon(fault) => tag(5).pod(fault.kind as u8).text(&fault.text),
            Self::Broken(text) => tag(6).text(text),
        };
        writer.0
    }

    /// The message that `bytes` hold.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let message = match reader.pod::<u8>()? {
            0 => Self::Hello,
            1 => Self::Propose(reader.pod()?, reader.pod().filter(Terms::is_sane)?),
            2 => Self::Accept(reader.pod().filter(Terms::is_sane)?),
            3 => Self::Probed,
            4 => Self::Failed(Fault::read(&mut reader)?),
            5 => Self::Abandon(Fault::read(&mut reader)?),
            6 => Self::Broken(reader.text()?),
            _ => return None,
        };
        reader.finish(message)
    }
}

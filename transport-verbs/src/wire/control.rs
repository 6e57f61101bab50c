//! What two ranks say in their letters.

use serde::{Deserialize, Serialize};

use super::Endpoint;

/// One way to join two ranks. The lower rank leads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The leader's endpoint, then the follower's.
    pub ends: [Endpoint; 2],
    /// The most bytes in a packet.
    pub mtu: u16,
}

/// Somewhere in a rank's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The address.
    pub address: u64,
    /// The remote key of its region.
    pub key: u32,
}

/// What one end tells the other about its half of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// A random number: the first packet sequence number, and the password for rdma_cm.
    pub nonce: u64,
    /// The region that a probe reads.
    pub probe: Place,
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

/// How an attempt on a route failed, which decides what is tried next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// How it failed.
    pub kind: FaultKind,
    /// The same, for people.
    #[serde(serialize_with = "super::cut")]
    pub text: String,
}

/// A letter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    Broken(#[serde(serialize_with = "super::cut")] String),
}

impl Control {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        super::encode(self)
    }

    /// The message that `bytes` hold.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        super::decode(bytes).filter(|message| match message {
            Self::Propose(_, terms) | Self::Accept(terms) => {
                terms.probe_len > 0
                    && terms.max_read > 0
                    && terms.window > 0
                    && terms.window.is_multiple_of(2)
            }
            _ => true,
        })
    }
}

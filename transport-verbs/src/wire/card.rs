//! What a rank publishes at the start: where it can be reached.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

/// How a card starts: with the version of the cards, the letters and the frames.
const VERSION: [u8; 2] = *b"v2";

/// The kind of fabric behind an endpoint, best first. Only like kinds reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// Addressed by LID.
    InfiniBand,
    /// InfiniBand's packets in UDP.
    RoceV2,
    /// InfiniBand's packets in Ethernet frames.
    RoceV1,
    /// RDMA over TCP.
    Iwarp,
}

/// One address of one active port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The device's name.
    #[serde(serialize_with = "super::cut")]
    pub device: String,
    /// The device's place in its host's list.
    pub adapter: u8,
    /// The port's number, from 1.
    pub port: u8,
    /// The kind of fabric.
    pub kind: Kind,
    /// Whether it connects through rdma_cm.
    pub managed: bool,
    /// The GID, or the IP address of a managed endpoint.
    pub address: Ipv6Addr,
    /// The GID's place in the port's table.
    pub gid_index: u8,
    /// The port's LID, on InfiniBand.
    pub lid: u16,
    /// The most bytes in a packet.
    pub mtu: u16,
    /// Megabits per second.
    pub speed: u32,
    /// What its packets must carry to get through.
    pub lane: Lane,
}

/// What a fabric may demand of a packet, beyond its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    /// The partition's key. Its top bit is set for a full member.
    pub key: u16,
    /// The key's place in the port's table.
    pub key_index: u16,
    /// From 0 to 15.
    pub service_level: u8,
    /// On RoCE v2, the IP header's byte for DSCP and ECN.
    pub traffic_class: u8,
    /// Whether packets need a global route header.
    pub is_global: bool,
}

impl Lane {
    /// That of a fabric on which nothing is set up.
    pub const PLAIN: Self =
        Self { key: 0xffff, key_index: 0, service_level: 0, traffic_class: 0, is_global: true };

    /// Whether it reaches the limited members of its partition too.
    pub fn is_full_member(&self) -> bool {
        self.key & 0x8000 != 0
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = ["InfiniBand", "RoCE v2", "RoCE v1", "iWARP"][self.kind as usize];
        let address = self.address.to_canonical();
        write!(f, "{} port {} ({kind}, ", self.device, self.port)?;
        match self.kind {
            _ if self.managed => write!(f, "rdma_cm at {address}"),
            Kind::InfiniBand => write!(f, "LID {}", self.lid),
            _ => write!(f, "GID {} = {address}", self.gid_index),
        }?;
        let Lane { key, service_level, traffic_class, .. } = self.lane;
        if key != Lane::PLAIN.key {
            let limited = if self.lane.is_full_member() { "" } else { "limited in " };
            write!(f, ", {limited}partition {key:#06x}")?;
        }
        for (name, value) in [("service level", service_level), ("traffic class", traffic_class)] {
            if value != 0 {
                write!(f, ", {name} {value}")?;
            }
        }
        f.write_str(")")
    }
}

/// A rank's endpoints. A rank whose host has no RDMA at all publishes no bytes instead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// At most [`Card::MAX_ENDPOINTS`].
    pub endpoints: Vec<Endpoint>,
    /// Why other ports cannot be used.
    #[serde(serialize_with = "super::cut")]
    pub problems: String,
}

impl Card {
    /// The most endpoints on a card.
    pub const MAX_ENDPOINTS: usize = 64;

    /// The card's bytes.
    pub fn encode(&self) -> Vec<u8> {
        super::encode(&(VERSION, self))
    }

    /// The card that `bytes` hold, if it is of this version.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        super::decode(bytes.strip_prefix(&VERSION)?)
            .filter(|card: &Self| card.endpoints.len() <= Self::MAX_ENDPOINTS)
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.endpoints.iter().take(4).map(Endpoint::to_string).collect();
        parts.extend((!self.problems.is_empty()).then(|| self.problems.clone()));
        f.write_str(&parts.join(", "))
    }
}

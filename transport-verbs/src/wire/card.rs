//! What a rank publishes at the start: where it can be reached.

use std::fmt;
use std::net::Ipv6Addr;

use super::{Reader, Writer};

/// The kind of fabric behind an endpoint, best first. Only like kinds reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl Kind {
    const ALL: [Self; 4] = [Self::InfiniBand, Self::RoceV2, Self::RoceV1, Self::Iwarp];
}

/// One address of one active port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The device's name.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            write!(
                f,
                ", {}partition {key:#06x}",
                if self.lane.is_full_member() { "" } else { "limited in " }
            )?;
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Card {
    /// At most [`Card::MAX_ENDPOINTS`].
    pub endpoints: Vec<Endpoint>,
    /// Why other ports cannot be used.
    pub problems: String,
}

impl Card {
    /// The most endpoints on a card.
    pub const MAX_ENDPOINTS: usize = 64;

    /// The card's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default().text(&self.problems).pod(self.endpoints.len() as u8);
        for end in &self.endpoints {
            writer = writer
                .text(&end.device)
                .pod([end.adapter, end.port, end.kind as u8, end.managed.into(), end.gid_index])
                .pod(end.address.octets())
                .pod([end.lane.service_level, end.lane.traffic_class, end.lane.is_global.into()])
                .pod([end.lid, end.mtu, end.lane.key, end.lane.key_index])
                .pod(end.speed);
        }
        writer.0
    }

    /// The card that `bytes` hold.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let problems = reader.text()?;
        let count = reader.pod::<u8>().filter(|&count| usize::from(count) <= Self::MAX_ENDPOINTS)?;
        let endpoints = (0..count).map(|_| endpoint(&mut reader)).collect::<Option<_>>()?;
        reader.finish(Self { endpoints, problems })
    }
}

fn endpoint(reader: &mut Reader<'_>) -> Option<Endpoint> {
    let device = reader.text()?;
    let [adapter, port, kind, managed, gid_index] = reader.pod::<[u8; 5]>()?;
    let kind = *Kind::ALL.get(usize::from(kind))?;
    let managed = (managed <= 1).then_some(managed == 1)?;
    let address = reader.pod::<[u8; 16]>()?.into();
    let [service_level, traffic_class, is_global] = reader.pod().filter(|it: &[u8; 3]| it[2] <= 1)?;
    let [lid, mtu, key, key_index] = reader.pod()?;
    let lane = Lane { key, key_index, service_level, traffic_class, is_global: is_global == 1 };
    let speed = reader.pod()?;
    Some(Endpoint { device, adapter, port, kind, managed, address, gid_index, lid, mtu, speed, lane })
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.endpoints.iter().take(4).map(Endpoint::to_string).collect();
        parts.extend((!self.problems.is_empty()).then(|| self.problems.clone()));
        f.write_str(&parts.join(", "))
    }
}

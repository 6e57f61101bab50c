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
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = ["InfiniBand", "RoCE v2", "RoCE v1", "iWARP"][self.kind as usize];
        let address = self.address.to_canonical();
        write!(f, "{} port {} ({kind}, ", self.device, self.port)?;
        match self.kind {
            _ if self.managed => write!(f, "rdma_cm at {address})"),
            Kind::InfiniBand => write!(f, "LID {})", self.lid),
            _ => write!(f, "GID {} = {address})", self.gid_index),
        }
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
                .pod([end.lid, end.mtu])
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
    let [lid, mtu] = reader.pod()?;
    let speed = reader.pod()?;
    Some(Endpoint { device, adapter, port, kind, managed, address, gid_index, lid, mtu, speed })
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.endpoints.iter().take(4).map(Endpoint::to_string).collect();
        parts.extend((!self.problems.is_empty()).then(|| self.problems.clone()));
        f.write_str(&parts.join(", "))
    }
}

//! What mpiexec's model of a cluster and the ranks of `--simulate` say to each other.
//!
//! One rank has the turn at a time. It runs until it has nothing to do, and then reports what it has sent.
//! Times are nanoseconds on the model's clock.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The variable with the abstract name of the model's socket.
pub const SOCKET: &str = "SHRIMPI_INTERNAL_SIMULATION";

/// The model's answer to a rank's first words, which are its [format](crate::FORMAT) and its number.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    /// For each rank, the number of its host.
    pub hosts: Vec<u32>,
    pub host_name: String,
    /// What it costs to send, within a host and beyond.
    pub overheads: [u64; 2],
    /// How much modelled time passes for each nanosecond of a turn.
    pub compute: f64,
}

/// To a rank.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// It has the turn. If it `is_released`, every rank had finished.
    Go { time: u64, is_released: bool },
    /// No rank has the turn, and nothing is on its way.
    Rest,
}

/// From a rank: its turn ends at this time, and this is when it wants the next.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Then {
    /// At its next packet.
    Wait,
    /// Likewise, or when all have said this.
    Finish,
    /// After so long.
    Pause(u64),
    /// Never.
    Leave,
    /// At once. This alone is said out of turn, and ends none.
    Knock,
}

/// A packet to or from `peer`, and when it was sent.
#[derive(Serialize, Deserialize)]
pub struct Packet {
    pub peer: usize,
    pub time: u64,
    pub header: [u64; 2],
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
}

/// Writes a message, and the packets that go with it.
pub fn write(mut socket: &UnixStream, message: &impl Serialize, packets: &[Packet]) -> io::Result<()> {
    let bytes = crate::encode(&(message, packets));
    socket.write_all(&[&bytes.len().to_ne_bytes(), &bytes[..]].concat())
}

/// Reads the same. Both ends are processes of one user, so lengths are believed.
pub fn read<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<Packet>)> {
    let mut len = [0; size_of::<usize>()];
    socket.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

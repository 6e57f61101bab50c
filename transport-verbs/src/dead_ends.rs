//! The routes that have passed nothing, so that a host spends a probe's time-out on each only once.
//!
//! A rank tells its neighbours by holding an abstract socket name, which leaves nothing behind.

use std::collections::HashSet;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use shrimpi_core::transport::Job;
use shrimpi_core::{above_streams, digest};

use crate::wire::Endpoint;

/// The most descriptors that a rank spends on it. What it learns later it keeps to itself.
const MOST_SHARED: usize = 64;

pub struct DeadEnds {
    /// Keeps jobs apart, and the names from being guessed.
    job: u64,
    known: HashSet<u64>,
    shared: Vec<UnixDatagram>,
}

fn name(key: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("shrimpi-dead-end-{key:x}"))
}

impl DeadEnds {
    pub fn new(job: &Job) -> Self {
        Self { job: digest(job.secret), known: HashSet::new(), shared: Vec::new() }
    }

    fn key(&self, ends: &[Endpoint; 2]) -> u64 {
        digest((self.job, ends.each_ref().map(|end| (end.kind as u8, end.address, end.lane.key))))
    }

    pub fn add(&mut self, ends: &[Endpoint; 2]) {
        let key = self.key(ends);
        if self.known.insert(key) && self.shared.len() < MOST_SHARED {
            self.shared.extend(above_streams(|| UnixDatagram::bind_addr(&name(key)?)));
        }
    }

    pub fn contains(&self, ends: &[Endpoint; 2]) -> bool {
        let key = self.key(ends);
        self.known.contains(&key)
            || above_streams(|| UnixDatagram::unbound()?.connect_addr(&name(key)?)).is_ok()
    }
}

//! The routes that have passed nothing, so that a host spends a probe's time-out on each only once.
//!
//! A rank tells its neighbours by holding an abstract socket name, which leaves nothing behind.

use std::collections::HashSet;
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
    known: HashSet<String>,
    shared: Vec<UnixDatagram>,
}

impl DeadEnds {
    pub fn new(job: &Job) -> Self {
        Self { job: digest(job.secret), known: HashSet::new(), shared: Vec::new() }
    }

    fn name(&self, ends: &[Endpoint; 2]) -> String {
        let route = ends.each_ref().map(|end| (end.kind as u8, end.address, end.lane.key));
        format!("shrimpi-dead-end-{:x}", digest((self.job, route)))
    }

    pub fn add(&mut self, ends: &[Endpoint; 2]) {
        if self.known.insert(self.name(ends)) && self.shared.len() < MOST_SHARED {
            let name = SocketAddr::from_abstract_name(self.name(ends));
            self.shared.extend(above_streams(|| UnixDatagram::bind_addr(&name?)));
        }
    }

    pub fn contains(&self, ends: &[Endpoint; 2]) -> bool {
        let name = self.name(ends);
        let call = || UnixDatagram::unbound()?.connect_addr(&SocketAddr::from_abstract_name(&name)?);
        self.known.contains(&name) || above_streams(call).is_ok()
    }
}

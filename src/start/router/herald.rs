//! Puts the router's choices into words.

use std::io::ErrorKind;
use std::sync::OnceLock;

use shrimpi_core::transport::Job;
use shrimpi_core::{Error, digest, error};
use shrimpi_verbs::wire::{Fault, FaultKind};
use shrimpi_verbs::{DOCTOR, Path};

use crate::start::report::say;

/// For the doctor: the first fault of RDMA that this rank has met in setting up a link. Both ends note it.
pub static FIRST_FAULT: OnceLock<FaultKind> = OnceLock::new();

/// Tells the user what the router has chosen.
pub struct Herald {
    /// Whose router it is.
    pub job: Job,
    /// Whether to print what carries the traffic with each peer, and why.
    pub debug: bool,
    /// Hears that the job goes on, but slower than its hardware promises. One end of a connection says so.
    pub warn: Box<dyn Fn(String) + Send>,
}

impl Herald {
    /// One that prints warnings. One fault is met by every pair of ranks on two hosts, and one warning is enough.
    pub(crate) fn new(job: &Job, debug: bool) -> Self {
        let (rank, host) = (job.rank, digest((job.secret, job.directory.host_name(job.rank))));
        let warn = move |text| {
            if !shrimpi_meeting::claim(host)
                .map(std::mem::forget)
                .is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
            {
                say(rank, &format!("warning: {text}"));
            }
        };
        Self { job: job.clone(), debug, warn: Box::new(warn) }
    }

    pub(super) fn linked(&self, peer: usize, Path { ends: [near, far], mtu, allowed_mtu }: &Path) {
        self.reaches(peer, &format!("verbs, from {near} to {far}, MTU {mtu}"));
        if mtu < allowed_mtu {
            _ = FIRST_FAULT.set(FaultKind::LargeLost);
            let ends = self.both(peer);
            let text = format!(
                "large RDMA packets are lost between {ends}, from {near} to {far}; using MTU {mtu} instead of \
                 {allowed_mtu}. Give the switches the hosts' MTU, or set SHRIMPI_VERBS_MTU={mtu}"
            );
            self.warn(peer, text);
        }
    }

    pub(super) fn falls_back(&self, peer: usize, why: &Option<Fault>) {
        self.reaches(peer, &format!("tcp: {}", reason(peer, why)));
        if why.is_some() {
            self.warn(peer, format!("{}. Using TCP instead; {DOCTOR}", self.failure(peer, why)));
        }
    }

    /// The error for a declined peer that may not fall back.
    pub(super) fn refuses(&self, peer: usize, why: &Option<Fault>) -> Error {
        let failure = self.failure(peer, why);
        error!(ProcAborted, "{failure}. Add tcp to SHRIMPI_TRANSPORTS to go on without it; {DOCTOR}")
    }

    fn reaches(&self, peer: usize, way: &str) {
        self.debug.then(|| say(self.job.rank, &format!("reaches rank {peer} by {way}")));
    }

    fn failure(&self, peer: usize, why: &Option<Fault>) -> String {
        if let Some(fault) = why {
            _ = FIRST_FAULT.set(fault.kind);
        }
        format!("RDMA does not work between {}: {}", self.both(peer), reason(peer, why))
    }

    /// Both ends call this. For any two hosts, the same host speaks.
    fn warn(&self, peer: usize, text: String) {
        let job = &self.job;
        if (job.directory.host_name(job.rank), job.rank) < (job.directory.host_name(peer), peer) {
            (self.warn)(text);
        }
    }

    fn both(&self, peer: usize) -> String {
        format!("{} and {}", self.job.describe(self.job.rank), self.job.describe(peer))
    }
}

fn reason(peer: usize, why: &Option<Fault>) -> String {
    why.as_ref().map_or(format!("rank {peer} has no RDMA device or library"), |fault| fault.text.clone())
}

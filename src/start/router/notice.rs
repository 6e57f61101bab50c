//! Puts the router's choices into words.

use std::sync::OnceLock;

use shrimpi_core::transport::Job;
use shrimpi_core::{Error, error};
use shrimpi_verbs::wire::FaultKind;
use shrimpi_verbs::{DOCTOR, Decline, Path};

/// For the doctor: the first fault of RDMA that this rank has met in setting up a link. Both ends note it.
pub static FIRST_FAULT: OnceLock<FaultKind> = OnceLock::new();

/// Something that the user should know. The router itself prints nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The job goes on, but slower than its hardware promises. One end of a connection gives it.
    Warning(String),
    /// What carries the traffic with a peer, and why.
    Detail(String),
}

pub struct Herald {
    pub job: Job,
    pub notify: Box<dyn Fn(Notice) + Send>,
}

impl Herald {
    pub fn linked(&self, peer: usize, Path { ends: [near, far], mtu, allowed_mtu }: &Path) {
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

    pub fn falls_back(&self, peer: usize, why: &Decline) {
        self.reaches(peer, &format!("tcp: {}", reason(peer, why)));
        if matches!(why, Decline::Failed(_)) {
            self.warn(peer, format!("{}. Using TCP instead; {DOCTOR}", self.failure(peer, why)));
        }
    }

    /// The error for a declined peer that may not fall back.
    pub fn refuses(&self, peer: usize, why: &Decline) -> Error {
        let failure = self.failure(peer, why);
        error!(ProcAborted, "{failure}. Add tcp to SHRIMPI_TRANSPORTS to go on without it; {DOCTOR}")
    }

    fn reaches(&self, peer: usize, way: &str) {
        (self.notify)(Notice::Detail(format!("reaches rank {peer} by {way}")));
    }

    fn failure(&self, peer: usize, why: &Decline) -> String {
        if let Decline::Failed(fault) = why {
            _ = FIRST_FAULT.set(fault.kind);
        }
        format!("RDMA does not work between {}: {}", self.both(peer), reason(peer, why))
    }

    /// Both ends call this. For any two hosts, the same host speaks.
    fn warn(&self, peer: usize, text: String) {
        let job = &self.job;
        if (job.directory.host_name(job.rank), job.rank) < (job.directory.host_name(peer), peer) {
            (self.notify)(Notice::Warning(text));
        }
    }

    fn both(&self, peer: usize) -> String {
        format!("{} and {}", self.job.describe(self.job.rank), self.job.describe(peer))
    }
}

fn reason(peer: usize, why: &Decline) -> String {
    match why {
        Decline::Absent => format!("rank {peer} has no RDMA device or library"),
        Decline::Failed(fault) => fault.text.clone(),
    }
}
